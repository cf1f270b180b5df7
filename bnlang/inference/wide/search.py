"""The most probable states of some variables with the others summed, by branch and bound (Park and Darwiche 2003).

An exact elimination would have to sum before it maximises, which can make it far wider than the network. Eliminating in
any order, and by mini-buckets, gives an upper bound instead. A beam search goes back along that order, with its partial
assignments as rows, and drops those whose bound is no better than the best so far. The beam widens until nothing that
it had no room for could have won.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Set
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from bnlang.inference.execution.executor import outputs
from bnlang.inference.execution.underflow import LOGS, log_sum
from bnlang.inference.lowering import ROW, Factor
from bnlang.inference.planning.plan import Shapes
from bnlang.inference.planning.planner import Goal, make_plan
from bnlang.inference.policy import SECONDS_PER_CELL, Intractable, Policy
from bnlang.inference.wide import minibuckets
from bnlang.inference.wide.minibuckets import Buckets, MiniBucket
from bnlang.system.reporting import progress

_TIE = 1e-10  # logs this close are equal
_GROWTH = 8  # of the beam and of the mini-buckets, from one round to the next
_ROW_WORK = 5  # for each cell that a row has, at each variable


def search(
    factors: list[Factor], sizes: Mapping[str, int], maximised: Set[str], policy: Policy, most_work: float
) -> tuple[dict[str, Any], float]:
    """The best states and the log of their weight. It gives up when its next round would pass a limit."""
    orders = minibuckets.candidate_orders(factors, sizes)
    best, log_best, spent, largest = dict[str, Any](), -math.inf, 0.0, 0
    for attempt in count():
        if largest < policy.bucket_cells:
            largest = min(2**11 * _GROWTH**attempt, policy.bucket_cells)
            total = min(64 * largest, policy.max_memory // 64)
            bounded = (minibuckets.partition(factors, sizes, order, largest, total) for order in orders)
            buckets = min(bounded, key=lambda one: minibuckets.eliminate(one, partial(_send_bounds, maximised)))
        beam = _Beam(buckets, sizes, maximised, policy, 2 * _GROWTH**attempt, log_best)
        if found := beam.run():
            best, log_best = found
        if beam.log_dropped <= log_best + _TIE:
            return best, log_best
        spent += beam.work
        next_work = spent + _GROWTH * beam.work
        if next_work > most_work or not policy.allows(next_work) or _GROWTH * beam.peak_bytes > policy.max_memory:
            way = "raise --max-memory" if policy.allows(next_work) else "raise --max-time"
            cause = (
                f"after about {spent * SECONDS_PER_CELL:.2g} s of search, a case might still be up to "
                f"{math.exp(min(beam.log_dropped - log_best, 700)):.3g} times as probable as the best one found"
            )
            raise Intractable(cause, [way, "ask for the MAP of fewer variables"])
    raise AssertionError("unreachable")


def _send_bounds(maximised: Set[str], bucket: list[MiniBucket]) -> None:
    """A summed variable is summed in one part and maximised in the others.

    The parts of a maximised one first match their max-marginals, which tightens the bound (Ihler et al. 2012).
    """
    shifts: Any = np.zeros((len(bucket), 1))
    is_maximised = bucket[0].variable in maximised
    if is_maximised and len(bucket) > 1:
        marginals = np.array([one.table.reshape(len(one.table), -1).max(1) for one in bucket])
        shifts = marginals.mean(0) - np.maximum(marginals, -1e300)
    for one, shift in zip(bucket, shifts):
        table = (one.table.T + shift).T
        one.message = table.max(0) if is_maximised or one is not bucket[0] else log_sum(table, 0)
        one.table = None


class _Beam:
    """One pass of the search, which keeps at most `width` rows and only those that might beat `log_best`."""

    def __init__(
        self,
        buckets: Buckets,
        sizes: Mapping[str, int],
        maximised: Set[str],
        policy: Policy,
        width: int,
        log_best: float,
    ) -> None:
        self.buckets, self.sizes, self.maximised, self.policy = buckets, sizes, maximised, policy
        self.width, self.log_best = width, log_best
        self.log_dropped = -math.inf  # the largest bound of a row that there was no room for
        self.work, self.peak_bytes = 0.0, 0
        self._states: dict[str, np.ndarray] = {}  # in each row, of the maximised variables that later factors have
        # The factors so far, over the rows and the summed variables that later factors have.
        self._past: list[Factor] = [(ROW, np.zeros(1))]
        self._choices: list[tuple[str, np.ndarray]] = []  # at each branching, the rows of the one before that were kept
        self._rng = np.random.default_rng(0)

    def run(self) -> tuple[dict[str, Any], float] | None:
        every = [one for bucket in self.buckets.values() for one in bucket]
        uses = Counter("".join([scope for one in every for scope, _ in one.factors]))
        pending = dict.fromkeys(one for one in every if not one.scope)  # messages that stand for what is still to come
        with progress(f"searching {self.width:,} at a time", len(self.buckets), " variables") as advance:
            for variable in _depth_first(self.buckets):
                if variable in self.maximised and not self._branch(variable, list(pending)):
                    return None
                for one in self.buckets[variable]:
                    del pending[one]
                    pending.update(dict.fromkeys(one.sources))
                    self._past += [self._in_rows(*factor) for factor in one.factors]
                    uses.subtract("".join([scope for scope, _ in one.factors]))
                self._forget(uses)
                advance(1)
        logs = self._product(self._past, ROW)
        row, best = int(logs.argmax()), {}
        log = float(logs[row])
        for variable, kept in reversed(self._choices):
            row, best[variable] = divmod(row, self.sizes[variable])
            row = int(kept[row])
        return (best, log) if log > self.log_best else None

    @property
    def _rows(self) -> int:
        return len(self._past[0][1])

    def _branch(self, variable: str, pending: list[MiniBucket]) -> bool:
        """Keep the rows that are worth it, and repeat each for every state of the variable. False if none is."""
        terms = self._past + [self._in_rows(one.scope, one.message) for one in pending]
        bounds = self._product(terms, ROW)
        kept = np.flatnonzero(bounds > self.log_best + _TIE)
        kept = kept[np.argsort(-bounds[kept], kind="stable")]
        kept = kept[np.sort(np.unique(self._signatures()[kept], return_index=True)[1])]
        if len(kept) > self.width:
            self.log_dropped, kept = max(self.log_dropped, bounds[kept[self.width]]), kept[: self.width]
        rows = kept.repeat(self.sizes[variable])
        self._choices.append((variable, kept.astype(np.int32)))
        self._past = [(scope, logs[..., rows] if ROW in scope else logs) for scope, logs in self._past]
        self._states = {other: states[rows] for other, states in self._states.items()}
        self._states[variable] = np.tile(np.arange(self.sizes[variable]), len(kept))
        cells = sum(logs.size for scope, logs in terms if ROW in scope) + len(rows) * (len(self._states) + 8)
        self.work += _ROW_WORK * cells
        self.peak_bytes = max(self.peak_bytes, 24 * cells + 4 * self.width * len(self._choices))
        return bool(len(kept))

    def _signatures(self) -> np.ndarray:
        """A hash of all that a row's future depends on. Of rows that share it, only the best can win."""
        parts = list(self._states.values())
        for scope, logs in self._past[1:]:
            if ROW in scope:
                flat = logs.reshape(-1, self._rows)
                parts += list(np.rint(np.maximum(flat - flat.max(0, initial=-1e300), -1e6) / _TIE * 100).astype(int))
        multipliers = self._rng.integers(2**62, size=len(parts)) * 2 + 1
        return sum(map(np.multiply, parts, multipliers), np.zeros(self._rows, int))

    def _in_rows(self, scope: str, logs: Any) -> Factor:
        """A table at each row's states."""
        fixed = [variable for variable in scope if variable in self._states]
        free = "".join([variable for variable in scope if variable not in self._states])
        moved = logs.transpose([*map(scope.index, [*free, *fixed])])
        return free + ROW * bool(fixed), moved[..., *map(self._states.__getitem__, fixed)]

    def _forget(self, uses: Mapping[str, int]) -> None:
        """Drop the states, and sum out the variables, that no later factor has. Multiply like factors together."""
        self._states = {variable: states for variable, states in self._states.items() if uses[variable]}
        for variable in dict.fromkeys("".join([scope for scope, _ in self._past])):
            if variable != ROW and not uses[variable]:
                holders = [term for term in self._past if variable in term[0]]
                rest = set("".join([scope for scope, _ in holders])) - {variable, ROW}
                scope = "".join(sorted(rest)) + ROW * any(ROW in scope for scope, _ in holders)
                self._past = [term for term in self._past if variable not in term[0]]
                self._past.append((scope, self._product(holders, scope)))
        alike: dict[str, np.ndarray] = {}
        for scope, logs in self._past:
            alike[scope or ROW] = alike.get(scope or ROW, 0) + logs
        self._past = list(alike.items())

    def _product(self, terms: list[Factor], keep: str) -> Any:
        if all(scope in ("", keep) for scope, _ in terms):
            return sum([logs for _, logs in terms])
        shapes = Shapes({**self.sizes, ROW: self._rows}, self.policy.small_cells)
        plan = make_plan([scope for scope, _ in terms], shapes, Goal(keep), self.policy)
        self.work += 4 * plan.work
        self.peak_bytes = max(self.peak_bytes, 8 * plan.peak_cells(self._rows))
        return outputs(plan, [logs for _, logs in terms] + [None] * len(plan.steps), LOGS)[0].values


def _depth_first(buckets: Buckets) -> list[str]:
    """The reverse of an equivalent order, which finishes each independent part before it starts the next."""
    found: list[str] = []
    waiting = {variable: sum(bool(one.scope) for one in bucket) for variable, bucket in buckets.items()}
    ready = [variable for variable in buckets if not waiting[variable]]
    rank = {variable: index for index, variable in enumerate(buckets)}
    while ready:
        found.append(ready.pop())
        sources = [source.variable for one in buckets[found[-1]] for source in one.sources]
        for variable in sorted(sources, key=rank.__getitem__):
            waiting[variable] -= 1
            if not waiting[variable]:
                ready.append(variable)
    return found
