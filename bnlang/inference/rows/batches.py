"""One elimination for many rows, which are one more axis of its plan."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bnlang.inference.engine import Engine
from bnlang.inference.lowering import ROW, Factor, Lowered
from bnlang.inference.planning.ordering import Schedule
from bnlang.inference.planning.plan import Plan, Shapes, check_memory
from bnlang.inference.reals import measurements
from bnlang.inference.reals.gaussians import Equations
from bnlang.inference.rows.chunks import Chunk, Columns, Gather, Possibility, Program
from bnlang.inference.running.contraction import LOGS, PLAIN, Arithmetic
from bnlang.inference.running.execution import TRUSTED
from bnlang.inference.running.folding import FOLDING_BYTES, fold
from bnlang.threads import MOST_WORKERS, WORKERS, even_slices, in_parallel

_CACHE_CELLS = 2**20  # for what one step works on: less would suit the cache, but threads then queue for Python
_CHUNK_CELLS = 2**21  # for all that a chunk holds at once
_ROWS_A_CELL = 16  # in a check of possibility, whose leaves take a byte a row and whose steps a bit
_FEWEST_ROWS, _MOST_ROWS = 32, 2**15


class Pattern(NamedTuple):
    """How a batch's columns are observed."""

    complete: str  # discrete or real, with no cell missing
    padded: str  # discrete and childless, with gaps: a slice of ones in its table stands for a missing cell
    partial: str  # others that may have gaps

    @classmethod
    def of(cls, lowered: Lowered, columns: Columns) -> Pattern:
        complete = padded = partial = ""
        for symbol, column in columns.items():
            childless = len(lowered.touching[symbol]) == 1
            if symbol in lowered.sizes:
                if column.min() >= 0:
                    complete += symbol
                elif childless:
                    padded += symbol
                else:
                    partial += symbol
            elif (
                childless or symbol in lowered.constants or _shares_one_table(lowered, symbol) or np.isnan(column).any()
            ):
                partial += symbol  # looking for gaps is a pass over the data, which only pays if it splits a group
            else:
                complete += symbol
        return cls(complete, padded, partial)


class Batch:
    """The product of some variables' families for each row, summed down to `keep`."""

    def __init__(
        self, engine: Engine, owners: str, pattern: Pattern, keep: str, rows: int, holds_slots: bool = False
    ) -> None:
        self.engine, self.keep, self.holds_slots = engine, keep + ROW, holds_slots
        lowered = engine.lowered
        self.owners = "".join(owner for owner in owners if owner in lowered.sizes)
        self.padded = set(pattern.padded)
        self.observed = {
            v: lowered.sizes[v] + (v in self.padded) for v in pattern.complete + pattern.padded if v in lowered.sizes
        }
        self.sizes = {**lowered.sizes, **self.observed, ROW: min(max(rows, 2), 256)}
        self.shapes = Shapes(self.sizes)
        mine = set(self.owners)
        self.partial = [variable for variable in pattern.partial if variable in mine]
        self.reals = [real for real in pattern.complete + pattern.partial if real in lowered.reals]
        self.likelihoods = self._likelihoods([owner for owner in owners if owner in lowered.reals], pattern)
        factors = [(lowered.families[owner], self.table(owner, lowered.factors[owner][1])) for owner in self.owners]
        gathers = [Gather(factor, self.observed) for factor in factors]
        scopes = self._scopes(gathers)
        variables = [variable for variable in dict.fromkeys("".join(scopes)) if variable not in self.keep]
        runs = rows / self.sizes[ROW] * (30 if holds_slots else 0.4)  # EM comes back; long steps are cheap by the cell
        plan = engine.plan(scopes, variables, self.keep, shapes=self.shapes, runs=runs, stepwise=True)
        self.careful = self.quick = Program(gathers, plan)
        self.fit(plan)
        if not holds_slots and rows >= 64 and engine.max_memory >= FOLDING_BYTES:
            self.quick = self._folded(factors, min(rows, 2**15))

    def table(self, owner: str, values: np.ndarray) -> np.ndarray:
        return np.concatenate([np.ones((*values.shape[:-1], 1)), values], -1) if owner in self.padded else values

    def fit(self, plan: Plan) -> None:
        """Size the chunks: rows enough to hide Python's overhead, and few enough for the cache and the memory limit."""
        fixed, both = (_with_rows(plan, rows).peak_cells(not self.holds_slots) for rows in (0, 1))
        fixed += max((one.fixed_cells for one in self.likelihoods), default=0)
        each = max(both - fixed, 1) + max((one.row_cells for one in self.likelihoods), default=0)
        check_memory(fixed + each, self.engine.max_memory)
        # What a mean step, or the widest likelihood, works on for each row.
        work = max(
            [plan.cost // self.sizes[ROW] // len(plan.steps), *(one.row_cells // 2 for one in self.likelihoods), 1]
        )
        wanted = max(min(_CACHE_CELLS // work, _CHUNK_CELLS // each, _MOST_ROWS), _FEWEST_ROWS)
        room = min(self.engine.max_memory // 8 - fixed, 16 * _CHUNK_CELLS) // MOST_WORKERS
        self.rows = max(min(wanted, room // each), 1)
        self.workers = WORKERS if WORKERS * (fixed + each) <= self.engine.max_memory // 8 else 1

    @property
    def size(self) -> int:
        return sum(gather.values.nbytes + 2000 for gather in self.careful.gathers + self.quick.gathers)

    def map(self, columns: Columns, count: int, finish: Callable[[Chunk, slice], Any]) -> Iterable[Any]:
        """What `finish` makes of each chunk, in order. If the first needs logs, the others start with them."""
        parts = even_slices(count, self.rows)
        if len(parts) == 1:
            return [finish(self._chunk(columns, parts[0], PLAIN), parts[0])]
        arithmetic = self._chunk(columns, slice(0, 1), PLAIN).arithmetic if len(parts) > 8 else PLAIN

        def work(rows: slice) -> Any:
            return finish(self._chunk(columns, rows, arithmetic), rows)

        return in_parallel(work, parts, self.workers)

    def seem_possible(self, columns: Columns, count: int) -> bool:
        """True only if every row is possible. False may also come of underflow in folding."""
        parts = even_slices(count, _ROWS_A_CELL * self.rows)
        return all(
            list(in_parallel(lambda rows: Possibility(self, self.quick, columns, rows).holds(), parts, self.workers))
        )

    def regrouped(self, equations: Mapping[str, Equations]) -> list[measurements.Likelihood]:
        return list(measurements.groups(self.engine.lowered, self._grouped, equations, self.observed, self._complete))

    def _chunk(self, columns: Columns, rows: slice, arithmetic: Arithmetic) -> Chunk:
        if arithmetic is PLAIN:
            chunk = Chunk(self, self.quick, columns, rows, PLAIN)
            if chunk.totals().min() > TRUSTED:
                return chunk
            del chunk
        return Chunk(self, self.careful, columns, rows, LOGS)

    def _likelihoods(self, reals: list[str], pattern: Pattern) -> list[measurements.Likelihood]:
        measured = set(self.reals)
        candidates = [] if self.holds_slots else [real for real in reals if real in measured]
        leaves, taken = measurements.plain_leaves(self.engine.lowered, candidates, self.observed)
        self._grouped, self._complete = [real for real in reals if real not in taken], set(pattern.complete)
        return [*leaves, *self.regrouped(self.engine.equations)]

    def _scopes(self, gathers: list[Gather]) -> list[str]:
        scopes = [gather.scope for gather in gathers] + [variable + ROW for variable in self.partial]
        scopes += [likelihood.scope + ROW for likelihood in self.likelihoods]
        return scopes if any(ROW in scope for scope in scopes) else [*scopes, ROW]

    def _folded(self, factors: list[Factor], budget: int) -> Program:
        moving = "".join([*self.partial, *(likelihood.scope for likelihood in self.likelihoods)])
        order = self.careful.plan.order
        folded, left = fold(factors, order, self.observed, self.shapes, budget, moving)
        gathers = [Gather(factor, self.observed) for factor in folded]
        return Program(gathers, Plan(self._scopes(gathers), self.shapes).eliminate(Schedule.of(left), self.keep))


def by_symbol(lowered: Lowered, columns: Columns) -> dict[str, np.ndarray]:
    return {lowered.symbols[name]: column for name, column in columns.items()}


def _shares_one_table(lowered: Lowered, real: str) -> bool:
    return all(lowered.reals[other] is lowered.reals[real] for other in lowered.touching[real])


def _with_rows(plan: Plan, rows: int) -> Plan:
    other = copy.copy(plan)
    other.sizes = {**plan.sizes, ROW: rows}
    return other
