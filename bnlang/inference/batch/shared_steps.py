"""Steps that many rows have in common.

A step depends only on the columns of the leaves below it. Rows that all differ often agree on those few, so the step is
taken once for each combination that occurs, and its result is gathered like a table.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bnlang.inference.batch.chunks import Cells, LazySlots, Program
from bnlang.inference.execution.executor import run
from bnlang.inference.execution.underflow import Arithmetic
from bnlang.inference.lowering import ROW
from bnlang.inference.planning.plan import Step
from bnlang.system.threads import even_slices, in_parallel

_ALL_CELLS = 2**23  # in all the shared tables together
_CACHE_CELLS = 2**18  # for what one step works on
_FEWEST_ROWS = 8  # in a chunk
_STORE_WORK, _GATHER_WORK = 10, 3  # for each cell that is put in a table, and each that a row takes from it
_MOSTLY_DISTINCT = 0.5  # with more groups than this to a row, too little is shared


class _Groups(NamedTuple):
    """Rows that agree on some columns."""

    columns: frozenset[str]
    of_rows: np.ndarray  # each row's group
    members: np.ndarray  # one row of each group

    def split(self, sizes: Mapping[str, int], cells: Cells) -> _Groups:
        """By more columns, which have so many states."""
        codes, span = self.of_rows, len(self.members)
        for column, size in sizes.items():
            if span > cells.count:
                codes, members = _renumbered(codes, span)
                span = len(members)
            codes, span = codes * (size + 1) + (cells[column] + 1), span * (size + 1)  # a missing cell is -1
        return _Groups(self.columns.union(sizes), *_renumbered(codes, span))


def _renumbered(codes: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    """Each code's rank among those that occur, and a place where each of them does. All are below `span`."""
    if span > 32 * len(codes):
        _, places, ranks = np.unique(codes, return_index=True, return_inverse=True)
        return ranks, places
    table = np.full(span, -1)  # several times quicker than sorting
    table[codes] = np.arange(len(codes))
    occurring = np.flatnonzero(table >= 0)
    places, table[occurring] = table[occurring], np.arange(len(occurring))
    return table[codes], places


@dataclass
class _Branch:
    """The steps below a slot that are not yet in a shared table."""

    sizes: dict[str, int]  # of the columns that the slot depends on
    groups: _Groups | None  # None if it takes a real column, or if its rows are mostly distinct
    steps: list[Step] = field(default_factory=list)
    work: float = 0  # for each row
    widest: int = 0  # cells for each row, in one step's operands and result

    def take(self, other: _Branch) -> None:
        shorter, self.steps = sorted([self.steps, other.steps], key=len)
        self.steps += shorter
        self.work, self.widest = self.work + other.work, max(self.widest, other.widest)


class SharedTable:
    """A branch's result for one row of each group."""

    def __init__(self, program: Program, branch: _Branch, groups: _Groups, cells: Cells) -> None:
        self._program, self._steps = program, sorted(branch.steps)
        self._of_rows = groups.of_rows.astype(np.min_scalar_type(len(groups.members)))
        parts = even_slices(len(groups.members), max(_CACHE_CELLS // branch.widest, _FEWEST_ROWS))
        self._chunks = [Cells(cells.columns, groups.members[part], cells.padded, []) for part in parts]
        self._has_rows = ROW in program.plan.scopes[self._steps[-1][0]]
        self._tables: dict[Arithmetic, Any] = {}

    def work_out(self, arithmetic: Arithmetic) -> None:
        def part(cells: Cells) -> Any:
            slots = LazySlots(self._program.plan, lambda slot: self._program.leaf(slot, cells, arithmetic))
            run(self._steps, slots, arithmetic.kernels, {})
            return slots[self._steps[-1][0]]

        if arithmetic not in self._tables:
            parts = list(in_parallel(part, self._chunks))
            self._tables[arithmetic] = arithmetic.joined(parts) if self._has_rows else parts[0]

    def leaf(self, cells: Cells, arithmetic: Arithmetic) -> Any:
        whole = self._tables[arithmetic]
        if not self._has_rows:
            return whole
        return arithmetic.part(whole, lambda table: table.take(self._of_rows[cells.rows], -1, mode="clip"))


def with_shared_steps(program: Program, cells: Cells, least_saving: float) -> Program:
    """The same program for just these rows, with a table in place of each branch that saves so much work."""
    plan, room = program.plan, _ALL_CELLS
    everyone = _Groups(frozenset(), np.zeros(cells.count, np.intp), np.zeros(1, np.intp))
    branches = [_Branch(dict(gather.keys), everyone) for gather in program.gathers]
    branches += [_Branch({variable: plan.shapes.sizes[variable]}, everyone) for variable in program.partial]
    branches += [_Branch({}, None) for _ in range(plan.leaves - len(branches))]
    row_cells = [plan.cells(scope.replace(ROW, "")) for scope in plan.scopes]

    def share(slot: int, rows: int) -> None:
        """If that pays, where the slot is otherwise worked out for so many rows."""
        nonlocal room, program
        branch = branches[slot]
        if not (branch.steps and branch.groups):
            return
        distinct = len(branch.groups.members)
        saving = (rows - distinct) * branch.work - (_STORE_WORK * distinct + _GATHER_WORK * rows) * row_cells[slot]
        if saving > least_saving and max(distinct * row_cells[slot], _FEWEST_ROWS * branch.widest) <= room:
            table = SharedTable(program, branch, branch.groups, cells)
            program = program._replace(shared={**program.shared, slot: table})
            room -= distinct * row_cells[slot]
            branches[slot] = _Branch({}, None)

    for step in plan.steps:
        slot, inputs = step[:2]
        branch = _joined([branches[one] for one in inputs], cells)
        branch.steps, branch.work = [step], plan.step_work(step) / plan.shapes.sizes[ROW]
        branch.widest = sum([row_cells[one] for one in (slot, *inputs)])
        for one in inputs:
            share(one, len(branch.groups.members) if branch.groups else cells.count)
            branch.take(branches[one])
            branches[one].groups = None  # which frees them
        branches.append(branch)
    share(plan.outputs[0], cells.count)
    return program._replace(plan=plan.having(sorted(branches[plan.outputs[0]].steps)))


def _joined(branches: list[_Branch], cells: Cells) -> _Branch:
    """With the columns of all of these, and no steps yet."""
    finest = branches[0].groups
    sizes: dict[str, int] = {}
    for branch in branches:
        if not (finest and branch.groups):
            return _Branch({}, None)
        finest = max(finest, branch.groups, key=lambda groups: len(groups.columns))
        sizes |= branch.sizes
    assert finest
    if others := {column: size for column, size in sizes.items() if column not in finest.columns}:
        finest = finest.split(others, cells)
    return _Branch(sizes, finest if len(finest.members) <= _MOSTLY_DISTINCT * cells.count else None)
