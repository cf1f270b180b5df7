"""One run of a plan, for some rows.

An observed cell is a gather from its table, a missing one a vector of ones, and a real one a likelihood.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bnlang.errors import ImpossibleEvidence
from bnlang.inference.execution.executor import outputs, run
from bnlang.inference.execution.kernels import CONJUNCTIONS
from bnlang.inference.execution.underflow import Arithmetic, Weights, logs_of
from bnlang.inference.gaussian.likelihoods import Likelihood, scaled_logs
from bnlang.inference.lowering import ROW, Factor
from bnlang.inference.planning.plan import Plan

Columns = Mapping[str, np.ndarray]


class Cells(dict[str, np.ndarray]):
    """Some rows of each column: for a discrete variable, as indices into its table."""

    def __init__(self, columns: Columns, rows: Any, padded: set[str], reals: list[str]) -> None:
        """`rows` is a slice, or an array of indices."""
        self.columns, self.rows, self.padded = columns, rows, padded
        self.count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        self.reals = {real: columns[real][rows] for real in reals}

    def __missing__(self, variable: str) -> np.ndarray:
        codes = self.columns[variable][self.rows].astype(np.int32)
        return codes + 1 if variable in self.padded else codes

    def fits(self, variable: str, states: int) -> np.ndarray:
        """(states, rows): whether each row allows each state."""
        codes = self[variable]
        return (np.arange(states)[:, None] == codes) | (codes < 0)


class Gather:
    """A table with its observed axes last and flat, from which each row takes its own slice."""

    def __init__(self, factor: Factor, observed: Mapping[str, int]) -> None:
        scope, values = factor
        self.keys = [(variable, observed[variable]) for variable in scope if variable in observed]
        free = "".join(variable for variable in scope if variable not in observed)
        self.order = [scope.index(variable) for variable in free + "".join(variable for variable, _ in self.keys)]
        self.scope = free + ROW * bool(self.keys)
        moved = values.transpose(self.order)
        self.values = np.ascontiguousarray(moved.reshape(*moved.shape[: len(free)], -1)) if self.keys else values
        self._leaves: dict[Arithmetic, Any] = {}

    @cached_property
    def allowed(self) -> np.ndarray:
        return self.values > 0

    def index(self, cells: Columns) -> np.ndarray:
        index = cells[self.keys[0][0]]
        for variable, size in self.keys[1:]:
            index = index * size
            index += cells[variable]
        return index

    def leaf(self, cells: Columns, arithmetic: Arithmetic) -> Any:
        if arithmetic not in self._leaves:
            self._leaves[arithmetic] = arithmetic.leaf(self.values)
        whole = self._leaves[arithmetic]
        return (
            arithmetic.part(whole, lambda table: table.take(self.index(cells), -1, mode="clip")) if self.keys else whole
        )


class Program(NamedTuple):
    """A plan and its leaves: tables, the indicators of partly observed variables, likelihoods, and perhaps ones."""

    gathers: list[Gather]
    partial: list[str]
    densities: list[Likelihood]
    plan: Plan
    shared: Mapping[int, Any] = {}  # by slot: tables that stand for some of the plan's steps (see `shared_steps`)

    def leaf(self, slot: int, cells: Cells, arithmetic: Arithmetic) -> Any:
        """One that depends on discrete columns alone."""
        if (at := slot - len(self.gathers)) < 0 or slot in self.shared:
            return (self.gathers[slot] if at < 0 else self.shared[slot]).leaf(cells, arithmetic)
        states = self.plan.sliced.get(self.partial[at]) or self.plan.shapes.sizes[self.partial[at]]
        return arithmetic.leaf(cells.fits(self.partial[at], states).astype(float))


class LazySlots(dict[int, Any]):
    """A leaf is made when a step first reads it, so few are in memory at once."""

    def __init__(self, plan: Plan, make: Callable[[int], Any]) -> None:
        self._reread, self._make = plan.needed_until or (), make

    def __missing__(self, slot: int) -> Any:
        leaf = self._make(slot)
        if slot in self._reread:
            self[slot] = leaf
        return leaf


class BatchRun:
    """`joint` is (*kept, rows). Each of `posteriors` is a leaf's, times the rows' weights; summed if it has no rows."""

    def __init__(self, program: Program, cells: Cells, arithmetic: Arithmetic, weights: np.ndarray | None) -> None:
        self.program, self.cells, self.arithmetic, self._weights = program, cells, arithmetic, weights
        self._log_scales: dict[int, np.ndarray] = {}  # what was taken out of each likelihood
        plan = program.plan
        for table in program.shared.values():  # in order, as each may read earlier ones
            table.work_out(arithmetic)
        slots = self._slots = LazySlots(plan, self._leaf)
        if plan.sliced and plan.seed is not None:  # the seed needs the total of all the slices first
            unseeded = LazySlots(plan, self._leaf)
            unseeded[plan.seed] = arithmetic.leaf(np.ones(cells.count))
            slots[plan.seed] = self._seed(outputs(plan, unseeded, arithmetic)[0])
        try:
            joint, *others = outputs(plan, slots, arithmetic)
        finally:
            del self._slots  # they refer back to this, and so would wait for the garbage collector
        arithmetic.check(joint.values, tuple(range(joint.values.ndim - 1)))
        self.joint = joint.scaled(sum(self._log_scales.values()))
        self.posteriors = [table.plain for table in others]

    def _leaf(self, slot: int) -> Any:
        (gathers, partial, densities, plan, shared), cells, arithmetic = self.program, self.cells, self.arithmetic
        if (at := slot - len(gathers) - len(partial)) < 0 or slot in shared:
            return self.program.leaf(slot, cells, arithmetic)
        if slot == plan.seed:
            return self._seed(arithmetic.weights(self._slots[plan.outputs[0]]))
        if at < len(densities):
            logs, self._log_scales[slot] = scaled_logs(densities[at], cells, cells.reals, cells.count)
            return arithmetic.leaf_of_logs(logs)
        return arithmetic.leaf(np.ones(cells.count))

    def _seed(self, total: Weights) -> Any:
        """Each row's weight over its total, which turns the derivatives into weighted posteriors."""
        assert self._weights is not None
        self.arithmetic.check(total.values, ())
        logs = total.logs
        require_possible(logs, self.cells.rows.start)
        return self.arithmetic.leaf_of_logs(logs_of(self._weights[self.cells.rows]) - logs)


def require_possible(logs: np.ndarray, first_row: int) -> None:
    if logs.min() == -np.inf:
        error = ImpossibleEvidence("this row is impossible: the model gives it probability 0")
        error.row = first_row + int(logs.argmin())
        raise error


def is_all_possible(program: Program, cells: Cells) -> bool:
    """By the same plan, run on whether entries are above 0, with 64 rows to a word."""
    gathers, partial, _, plan, _ = program
    everyone = _words(np.ones(cells.count, bool))

    def leaf(slot: int) -> np.ndarray:
        if (at := slot - len(gathers)) >= 0:
            return _words(cells.fits(partial[at], plan.shapes.sizes[partial[at]])) if at < len(partial) else everyone
        if gathers[slot].keys:
            return _words(gathers[slot].allowed.take(gathers[slot].index(cells), -1, mode="clip"))
        return np.where(gathers[slot].allowed, np.int64(-1), np.int64(0))

    slots = LazySlots(plan, leaf)
    run(plan.steps, slots, CONJUNCTIONS, plan.needed_until)
    return np.array_equal(slots[plan.outputs[0]], everyone)


def _words(flags: np.ndarray) -> np.ndarray:
    words = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64)), np.int64)
    packed = np.packbits(flags, -1)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words
