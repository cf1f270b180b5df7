"""The leaves of a plan for some rows.

An observed cell is a gather from its table, a missing one a vector of ones, and a real one a likelihood.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnlang.inference.evidence import logs_of
from bnlang.inference.lowering import ROW, Factor
from bnlang.inference.planning.plan import Plan
from bnlang.inference.reals import measurements
from bnlang.inference.running.contraction import BITS, Arithmetic
from bnlang.inference.running.execution import run

if TYPE_CHECKING:
    from bnlang.inference.rows.batches import Batch

Columns = Mapping[str, np.ndarray]


class Gather:
    """A table with its observed axes last and flat, from which each row takes its own slice."""

    def __init__(self, factor: Factor, observed: Mapping[str, int]) -> None:
        axes, values = factor
        self.keys = [(variable, observed[variable]) for variable in axes if variable in observed]
        free = "".join(variable for variable in axes if variable not in observed)
        self.order = [axes.index(variable) for variable in free + "".join(variable for variable, _ in self.keys)]
        self.scope = free + ROW * bool(self.keys)
        moved = values.transpose(self.order)
        self.values = np.ascontiguousarray(moved.reshape(*moved.shape[: len(free)], -1)) if self.keys else values

    @cached_property
    def logs(self) -> np.ndarray:
        return logs_of(self.values)

    @cached_property
    def allowed(self) -> np.ndarray:
        return self.values > 0

    def index(self, codes: Columns) -> np.ndarray:
        index = codes[self.keys[0][0]]
        for variable, size in self.keys[1:]:
            index = index * size
            index += codes[variable]
        return index


class Program(NamedTuple):
    """A plan whose leaves are tables, then the partly observed variables' indicators, then likelihoods, then ones."""

    gathers: list[Gather]
    plan: Plan


class Chunk(dict[int, Any]):
    """The slots for some rows. A leaf is made when a step first reads it, so few are in memory at once."""

    def __init__(self, batch: Batch, program: Program, columns: Columns, rows: slice, arithmetic: Arithmetic) -> None:
        self.batch, self.program, self.arithmetic = batch, program, arithmetic
        self.count = rows.stop - rows.start
        self.cells = _Cells(batch, columns, rows)
        self.log_scale: Any = 0.0
        self.result = run(program.plan, self, arithmetic, not batch.holds_slots)

    def __missing__(self, slot: int) -> np.ndarray:
        leaf = self._leaf(slot)
        if self.batch.holds_slots:
            self[slot] = leaf
        return leaf

    def _leaf(self, slot: int) -> np.ndarray:
        batch, gathers, in_logs = self.batch, self.program.gathers, self.arithmetic.in_logs
        if slot < len(gathers):
            gather = gathers[slot]
            table = gather.logs if in_logs else gather.values
            return table.take(gather.index(self.cells), -1, mode="clip") if gather.keys else table
        slot -= len(gathers)
        if slot < len(batch.partial):
            fits = self._fits(batch.partial[slot])
            return np.where(fits, 0.0, -np.inf) if in_logs else fits.astype(float)
        slot -= len(batch.partial)
        if slot < len(batch.likelihoods):
            logs, largest = measurements.scaled_logs(batch.likelihoods[slot], self.cells, self.reals, self.count)
            self.log_scale = self.log_scale + largest
            return logs if in_logs else np.exp(logs, out=logs)
        return np.full(self.count, 0.0 if in_logs else 1.0)

    def _fits(self, variable: str) -> np.ndarray:
        codes = self.cells[variable]
        return (np.arange(self.batch.sizes[variable])[:, None] == codes) | (codes < 0)

    @cached_property
    def reals(self) -> dict[str, np.ndarray]:
        return {real: self.cells.columns[real][self.cells.rows] for real in self.batch.reals}

    def totals(self) -> np.ndarray:
        """Each row's sum over the kept variable, in this chunk's arithmetic."""
        if self.result.ndim == 1:
            return self.result
        return np.logaddexp.reduce(self.result) if self.arithmetic.in_logs else self.result.sum(0)

    def row_logs(self) -> np.ndarray:
        return (self.totals() if self.arithmetic.in_logs else np.log(self.totals())) + self.log_scale


class Possibility(Chunk):
    """Only whether each row is possible, 64 rows to a word. It is for discrete variables."""

    def __init__(self, batch: Batch, program: Program, columns: Columns, rows: slice) -> None:
        super().__init__(batch, program, columns, rows, BITS)

    def _leaf(self, slot: int) -> np.ndarray:
        gathers, partial = self.program.gathers, self.batch.partial
        if slot >= len(gathers):
            slot -= len(gathers)
            return _words(self._fits(partial[slot]) if slot < len(partial) else np.ones(self.count, bool))
        gather = gathers[slot]
        if gather.keys:
            return _words(gather.allowed.take(gather.index(self.cells), -1, mode="clip"))
        return np.where(gather.allowed, np.int64(-1), np.int64(0))

    def holds(self) -> bool:
        return np.array_equal(self.result, _words(np.ones(self.count, bool)))


def _words(flags: np.ndarray) -> np.ndarray:
    words = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64)), np.int64)
    packed = np.packbits(flags, -1)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words


class _Cells(dict[str, np.ndarray]):
    """Some rows of each discrete column, as indices into the tables."""

    def __init__(self, batch: Batch, columns: Columns, rows: slice) -> None:
        self.padded, self.columns, self.rows = batch.padded, columns, rows

    def __missing__(self, variable: str) -> np.ndarray:
        codes = self.columns[variable][self.rows].astype(np.int32)
        return codes + 1 if variable in self.padded else codes
