"""One elimination for many rows, which are one more axis of its plan."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bnlang.inference.batch.chunks import BatchRun, Cells, Columns, Gather, Program, is_all_possible
from bnlang.inference.batch.shared_steps import with_shared_steps
from bnlang.inference.elimination import Elimination
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.execution.folding import FOLDING_BYTES, fold
from bnlang.inference.execution.underflow import ARITHMETICS, Underflow, first_arithmetic, least_power, reliably
from bnlang.inference.gaussian import likelihoods
from bnlang.inference.gaussian.equations import Equations
from bnlang.inference.lowering import ROW, Factor, Lowered
from bnlang.inference.planning.plan import Plan, Shapes
from bnlang.inference.planning.planner import Goal, make_plan, narrow_plan, ordered_plan
from bnlang.inference.pointwise import Known, likelihoods_of
from bnlang.inference.policy import SECONDS_PER_CELL, STEP_WORK, Intractable
from bnlang.inference.solution import Solution
from bnlang.system.reporting import progress
from bnlang.system.threads import MOST_WORKERS, WORKERS, even_slices, in_parallel

_CACHE_CELLS = 2**20  # for what one step works on: less would suit the cache, but threads then queue for Python
_CHUNK_CELLS = 2**21  # for all that a chunk holds at once
_POINTWISE_CELLS = 2**9  # for each row, in the factor of a CPD that is worked out row by row
_ROWS_A_CELL = 16  # in a check of possibility, whose leaves take a byte a row and whose steps a bit
_FEWEST_ROWS, _PLANNED_ROWS = 32, 256
EM_PASSES = 30  # about how often EM comes back to the same rows


class Pattern(NamedTuple):
    """How a batch's columns are observed."""

    complete: str  # discrete or real, with no cell missing
    padded: str  # discrete and childless, with gaps: a slice of ones in its table stands for a missing cell
    partial: str  # others that may have gaps

    @classmethod
    def of(cls, lowered: Lowered, columns: Columns) -> Pattern:
        lowered.lower_all()
        complete = padded = partial = ""
        for symbol, column in columns.items():
            if symbol not in lowered.sizes:
                # Looking for gaps is a pass over the data, which pays only if it splits a group.
                is_alone = all(lowered.reals.get(child) is lowered.reals[symbol] for child in lowered.children[symbol])
                if (is_alone and symbol not in lowered.functions) or np.isnan(column).any():
                    partial += symbol
                else:
                    complete += symbol
            elif column.min() >= 0:
                complete += symbol
            elif lowered.children[symbol] or symbol in lowered.general:
                partial += symbol
            else:
                padded += symbol
        return cls(complete, padded, partial)


class BatchPlan:
    """The product of some variables' factors for each row, summed down to `keep`.

    In a wide network, each row's own zeros may simplify more than all that rows can share. Then `is_by_case` is true,
    and there may be no `program`.
    """

    def __init__(
        self,
        engine: Engine,
        owners: str,
        columns: Columns,
        pattern: Pattern,
        keep: str,
        rows: int,
        counted: Collection[str] = (),
        rival: float = math.inf,
    ) -> None:
        """Given `counted` variables, the posteriors of their families are wanted, and those of reals' switches.

        `rival` is the work for each row of going by case, if that is known.
        """
        lowered = engine.lowered
        self.engine, self.all_owners, self.keep, self._is_for_counts = engine, owners, keep, bool(counted)
        self.owners = "".join([owner for owner in owners if owner in lowered.factors])
        self.padded, self._complete = set(pattern.padded), set(pattern.complete)
        known = [variable for variable in pattern.complete + pattern.padded if variable in lowered.sizes]
        self.observed = {variable: lowered.sizes[variable] + (variable in self.padded) for variable in known}
        self.planned_rows = min(max(rows, 2), _PLANNED_ROWS)
        self.shapes = Shapes({**lowered.sizes, **self.observed, ROW: self.planned_rows}, engine.policy.small_cells)
        named = {*owners, *(parent for owner in owners for parent in lowered.parents[owner])}
        self.partial = [variable for variable in pattern.partial if variable in lowered.sizes and variable in named]
        self.reals = [real for real in pattern.complete + pattern.partial if real in lowered.reals]
        densities = self.densities(engine.equations)
        factors = [self.factor(owner, lowered.factors[owner][1]) for owner in self.owners]
        gathers = [Gather(factor, self.observed) for factor in factors]
        scopes = self._scopes(gathers, densities)
        wanted = [scope for owner, scope in zip(self.owners, scopes) if owner in counted]
        goal = Goal(keep + ROW, wanted + [density.scope + ROW for density in densities if counted])
        plan = self._plan(scopes, goal, columns, rows, rival)
        self.is_by_case = plan is None
        if plan:
            self.program = Program(gathers, self.partial, densities, plan)
            self.rows, self.workers = self._chunking(self.program)
            self.is_by_case = rival < plan.cost / self.planned_rows + STEP_WORK * len(plan.steps) / self.rows
            if not (counted or plan.sliced) and rows >= 64 and engine.policy.max_memory >= FOLDING_BYTES:
                with suppress(Underflow):
                    self.program = self._folded(factors, goal, min(rows, 2**15))

    @property
    def nbytes(self) -> int:
        return 1000 if self.is_by_case else sum(gather.values.nbytes + 2000 for gather in self.program.gathers)

    def factor(self, owner: str, values: np.ndarray) -> Factor:
        if owner in self.padded:
            values = np.concatenate([np.ones((*values.shape[:-1], 1)), values], -1)
        return self.engine.lowered.factors[owner][0], values

    def densities(self, equations: Mapping[str, Equations]) -> list[likelihoods.Likelihood]:
        known = Known(self.observed, self._complete, set(self.reals), needs_moments=self._is_for_counts)
        return likelihoods_of(self.engine.lowered, self.all_owners, equations, known, _POINTWISE_CELLS)

    def map(
        self,
        columns: Columns,
        count: int,
        finish: Callable[[BatchRun], Any],
        program: Program | None = None,
        weights: Any = None,
    ) -> Iterable[Any]:
        """What `finish` makes of each chunk of the rows, in order. The rows' `weights` multiply their posteriors."""
        chosen, policy = program or self.program, self.engine.policy
        plan, size, workers = chosen.plan, self.rows, self.workers
        if not self._is_for_counts:  # learning limits only the time of each row
            policy.check_time(plan.work * count / self.planned_rows, None, "give it fewer rows at a time")
        # Only the scaled arithmetic can tell zeros from underflow.
        has_zeros = self.keep and all(one.has_zeros for one in chosen.densities)
        work = math.inf if plan.sliced else bool(has_zeros) * plan.cost * min(count, self.rows) / self.planned_rows
        first = max(first_arithmetic(work * 10, plan.leaves), policy.arithmetic)

        if self._may_share(plan, count):
            cells = Cells(columns, slice(0, count), self.padded, [])
            chosen = with_shared_steps(chosen, cells, policy.sharing_work)
            size, workers = self._chunking(chosen)
        parts = even_slices(count, size)

        def chunk(rows: slice) -> BatchRun:
            cells = Cells(columns, rows, self.padded, self.reals)
            return reliably(lambda arithmetic: BatchRun(chosen, cells, arithmetic, weights), first)

        # If the first rows need logs, the others start with them. And shared tables are made before the threads start.
        if len(parts) > (1 if chosen.shared else 8):
            first = ARITHMETICS.index(chunk(slice(0, min(size, 16))).arithmetic)
        if len(parts) == 1:
            return [finish(chunk(parts[0]))]
        return in_parallel(lambda rows: finish(chunk(rows)), parts, workers)

    def cases(self, columns: Columns, count: int, goal: Goal) -> Iterator[tuple[np.ndarray, Evidence, Solution]]:
        """For a batch that goes by case: the indices of each set of equal rows, its evidence and its solution."""
        matrix = np.nan_to_num(np.array([np.zeros(count), *columns.values()]), nan=np.inf).T
        _, groups, sizes = np.unique(matrix, axis=0, return_inverse=True, return_counts=True)
        self.engine.policy.check_time(self._case_work * len(sizes), None, "give it fewer rows at a time")
        with progress("rows", len(sizes), " rows") as advance:
            for rows in np.split(np.argsort(groups.ravel(), kind="stable"), sizes.cumsum()[:-1]):
                evidence = self._evidence(columns, rows[0])
                yield rows, evidence, Elimination(self.engine, self.all_owners, evidence, goal).solve(evidence)
                advance(1)

    def is_all_possible(self, columns: Columns, count: int) -> bool:
        """True only if every row is known to be possible. It is for discrete variables."""
        if self.is_by_case or self.program.plan.sliced or self.program.densities:
            return False
        parts = (Cells(columns, rows, self.padded, []) for rows in even_slices(count, _ROWS_A_CELL * self.rows))
        return all(list(in_parallel(lambda cells: is_all_possible(self.program, cells), parts, self.workers)))

    def _may_share(self, plan: Plan, count: int) -> bool:
        """Whether the arithmetic outweighs a search for steps that rows have in common."""
        policy = self.engine.policy
        if self._is_for_counts or plan.sliced or policy.max_memory < FOLDING_BYTES:
            return False
        return plan.work * count / self.planned_rows > plan.leaves * policy.sharing_work * (5 + count / 400)

    def _plan(self, scopes: list[str], goal: Goal, columns: Columns, rows: int, rival: float) -> Plan | None:
        """The policy's limits are for one case, and a plan is for `planned_rows` of them."""
        engine, planned = self.engine, self.planned_rows
        runs = rows / planned * (EM_PASSES if self._is_for_counts else 0.2)  # steps are long, and often shared
        policy = engine.policy._replace(max_time=engine.policy.max_time * planned)
        if (each := rival / len(scopes)) < policy.wide_work / 100:  # so little that annealing cannot pay
            return narrow_plan(scopes, self.shapes, goal, policy._replace(wide_work=each), rows=planned)
        if plan := narrow_plan(scopes, self.shapes, goal, policy, runs, rows=planned):
            return plan
        if self._is_for_counts and len(self.owners) < len(self.all_owners):  # real variables' moments need a batch
            return make_plan(scopes, self.shapes, goal, policy, runs)
        evidence = self._evidence(columns, 0)
        first = Elimination(engine, self.all_owners, evidence, Goal(self.keep))
        self._case_work = first.work_for(evidence) * (3 if self._is_for_counts else 1)
        with suppress(Intractable):
            seconds = min(self._case_work * planned * SECONDS_PER_CELL, policy.max_time)
            return make_plan(scopes, self.shapes, goal, policy._replace(max_time=seconds), runs)
        return None

    def _evidence(self, columns: Columns, row: int) -> Evidence:
        lowered, cells = self.engine.lowered, {variable: column[row].item() for variable, column in columns.items()}
        states = {variable: cell for variable, cell in cells.items() if variable in lowered.sizes and cell >= 0}
        return Evidence(states, {real: cells[real] for real in self.reals if not math.isnan(cells[real])})

    def _chunking(self, program: Program) -> tuple[int, int]:
        """Rows enough to hide Python's overhead, and few enough for the cache and the memory limit; and the threads."""
        plan, densities, policy = program.plan, program.densities, self.engine.policy
        fixed, both = plan.peak_cells(0), plan.peak_cells(1)
        each = max(both - fixed, 1) + max((one.row_cells for one in densities), default=0)
        fixed += max((one.fixed_cells for one in densities), default=0)
        policy.check_memory(fixed + each)
        # What a mean step, or the widest likelihood, works on for each row.
        mean = plan.cost // self.planned_rows // max(len(plan.steps), 1)
        work = max([mean, *(one.row_cells // 2 for one in densities), 1])
        wanted = min(max(min(_CACHE_CELLS // work, _CHUNK_CELLS // each), _FEWEST_ROWS), policy.chunk_rows)
        room = min(policy.max_memory // 8 - fixed, 16 * _CHUNK_CELLS) // MOST_WORKERS
        return max(min(wanted, room // each), 1), WORKERS if WORKERS * (fixed + each) <= policy.max_memory // 8 else 1

    def _scopes(self, gathers: list[Gather], densities: list[likelihoods.Likelihood]) -> list[str]:
        scopes = [gather.scope for gather in gathers] + [variable + ROW for variable in self.partial]
        scopes += [density.scope + ROW for density in densities]
        return scopes if any(ROW in scope for scope in scopes) else [*scopes, ROW]

    def _folded(self, factors: list[Factor], goal: Goal, budget: int) -> Program:
        _, partial, densities, plan, _ = self.program
        folded, left = fold(plan, factors, [least_power(values) for _, values in factors], self.observed, budget)
        gathers = [Gather(factor, self.observed) for factor in folded]
        shorter = ordered_plan(self._scopes(gathers, densities), self.shapes, goal, left)
        return Program(gathers, partial, densities, shorter) if shorter.work <= plan.work else self.program


def by_symbol(lowered: Lowered, columns: Columns) -> dict[str, np.ndarray]:
    return {lowered.symbols[name]: column for name, column in columns.items()}


def with_functions(lowered: Lowered, cells: Columns) -> Columns:
    """Where all the parents of a defined real variable are observed, its value is its formula's, not its column's."""
    cells = dict(cells)
    for real, cpd in lowered.functions.items():
        parents = lowered.parents[real]
        if parents and all(parent in cells for parent in parents):
            is_known = np.all(
                [~np.isnan(cells[one]) if one in lowered.reals else cells[one] >= 0 for one in parents], 0
            )
            column = np.array(cells.get(real, np.full(len(is_known), np.nan)), float)
            if is_known.all():
                column[:] = cpd.draw(lowered.network, lowered.inputs(cpd, cells), np.zeros((len(column), 0)))
            else:
                column[is_known] = np.nan  # it says nothing that its parents do not
            cells[real] = column
            if np.isnan(column).all():
                del cells[real]
    return cells
