"""One elimination under one case's evidence: compiled for which variables are observed, and run on their values."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Collection
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from bnlang.inference.cases.priors import absorbed
from bnlang.inference.cases.tracing import trace
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence, logs_of
from bnlang.inference.lowering import Factor
from bnlang.inference.planning.backward import Backward
from bnlang.inference.planning.ordering import Schedule, greedy, table_size
from bnlang.inference.planning.plan import Plan, check_memory
from bnlang.inference.reals import measurements
from bnlang.inference.running.contraction import LOGS, PLAIN, Arithmetic
from bnlang.inference.running.execution import TRUSTED, run, trace_back
from bnlang.inference.running.folding import FOLDING_BYTES, fold

_ALL = repeat(slice(None))
_WORTH_REORDERING = 1000  # cells for each variable
_FEW_OWNERS = 8  # up to here a plan is a step or two, and absorbing priors saves nothing
_FOLD_BUDGET = 2**16  # cells


class Outcome(NamedTuple):
    """A plan, run. `values` are short of the true ones by the factor e ** log_scale."""

    values: np.ndarray
    slots: list[Any]
    arithmetic: Arithmetic
    log_scale: float

    @property
    def log_total(self) -> float:
        if self.arithmetic.in_logs:
            return float(np.logaddexp.reduce(self.values, None)) + self.log_scale
        return math.log(self.values.sum()) + self.log_scale

    @property
    def logs(self) -> np.ndarray:
        return self.values if self.arithmetic.in_logs else logs_of(self.values)

    def backwards(self, plan: Backward, wanted: list[int], log_total: float | None = None) -> list[np.ndarray]:
        """These slots of a backward pass as plain numbers, divided by the total: this outcome's own by default."""
        log_seed = self.log_scale - (self.log_total if log_total is None else log_total)
        in_logs = self.arithmetic.in_logs
        slots: list[Any] = [
            *self.slots,
            np.float64(log_seed if in_logs else math.exp(log_seed)),
            *[None] * len(plan.steps),
        ]
        run(plan, slots, self.arithmetic, frees=False)
        with np.errstate(over="ignore"):
            return [np.exp(slots[slot]) if in_logs else slots[slot] for slot in wanted]


def total(values: np.ndarray) -> float:
    return sum(values.ravel().tolist()) if values.size < 32 else values.sum()


class Elimination:
    """The product of some variables' families, summed down to `keep`.

    Its leaves are the discrete owners' tables, and then a likelihood for each group of real variables.
    """

    def __init__(
        self,
        engine: Engine,
        owners: str,
        evidence: Evidence,
        keep: str = "",
        *,
        maximised: Collection[str] = (),
        holds_slots: bool = False,
        stepwise: bool = False,
        runs: float = 1,
        beside: str = "",
    ) -> None:
        """`beside` names a real variable whose group's discrete parents are kept too."""
        self.engine, self.holds_slots = engine, holds_slots
        lowered = engine.lowered
        self.owners = owners
        self.likelihoods: list[measurements.Likelihood] = []
        if lowered.centres:
            self._add_reals(evidence)
            switches = (group.scope for group in self.groups.values() if beside and beside in group.reals)
            keep = "".join(dict.fromkeys(keep + "".join(switches)))
        self.keep = keep
        if len(owners) > _FEW_OWNERS and not (holds_slots or lowered.centres or engine.is_watched):
            left = absorbed(engine, owners, {*keep, *evidence.states, *evidence.weights})
            self.owners, self.factors = "".join(left), list(left.values())
        else:
            self.factors = [lowered.factors[owner] for owner in self.owners]
        scopes = _unobserved(self.factors, evidence) + [likelihood.scope for likelihood in self.likelihoods]
        if not scopes:
            self.factors, scopes = [("", np.ones(()))], [""]
        variables = [variable for variable in dict.fromkeys("".join(scopes)) if variable not in keep]
        self.plan = engine.plan(scopes, variables, keep, maximised=maximised, runs=runs, stepwise=stepwise)
        engine.check_fits(self.plan, not holds_slots, self._real_cells())
        self._quick = self.factors, self.plan

    @property
    def size(self) -> int:
        """Bytes, roughly."""
        return 600 * len(self.plan.scopes)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {owner: slot for slot, owner in enumerate(self.owners)}

    @property
    def groups(self) -> dict[int, measurements.Measurements]:
        """By slot."""
        numbered = enumerate(self.likelihoods, len(self.owners))
        return {slot: group for slot, group in numbered if isinstance(group, measurements.Measurements)}

    def folded(self, evidence: Evidence) -> Elimination:
        """The same, with the work done ahead that new states of the same variables would repeat."""
        engine, order = self.engine, self.plan.order
        if not order or evidence.weights or self.likelihoods or engine.max_memory < FOLDING_BYTES:
            return self
        if self.plan.cost > _WORTH_REORDERING * len(order):  # the plan had the whole network's order, not its own
            scopes, sizes = self.plan.scopes[: self.plan.leaves], engine.lowered.sizes
            own = greedy(scopes, sizes, [order], table_size, to_beat=self.plan.cost / 2)
            order = own.variables if own.cost < math.inf else order
        factors, left = fold(self.factors, order, evidence.states, engine.shapes, _FOLD_BUDGET)
        plan, other = Plan(_unobserved(factors, evidence), engine.shapes), copy.copy(self)
        other._quick = factors, plan.in_one_step(left, self.keep) or plan.eliminate(Schedule.of(left), self.keep)
        engine.hold(sum(values.nbytes for _, values in factors if values.flags.writeable))
        return other

    def all_by(self, maximum: bool) -> Elimination:
        """The same steps, all maximising or all summing."""
        other = copy.copy(self)
        other.plan, other.holds_slots = copy.copy(self.plan), maximum  # only a maximum is traced back
        other._quick = self.factors, other.plan
        other.plan.first_max = self.plan.leaves if maximum else len(self.plan.scopes)
        return other

    def run(
        self, evidence: Evidence, weakest: Callable[[np.ndarray], float] = total, extra: dict[int, Any] | None = None
    ) -> Outcome:
        """`weakest` gives the least of the sums that the caller will divide by. `extra` logs multiply some leaves."""
        if not (evidence.weights or self.likelihoods or self.holds_slots or self.engine.traces is not None):
            factors, plan = self._quick
            slots = _sliced(factors, plan, evidence)
            values = run(plan, slots)
            if weakest(values) > TRUSTED:
                return Outcome(values, slots, PLAIN, evidence.log_scale)
            return self._run(evidence, LOGS, extra)
        outcome = self._run(evidence, PLAIN, extra)
        if not weakest(outcome.values) > TRUSTED:
            outcome = self._run(evidence, LOGS, extra)
        if self.engine.traces is not None:
            self.engine.traces.append(trace(self, evidence, outcome))
        return outcome

    def best(self, evidence: Evidence) -> tuple[dict[str, Any], float]:
        """The states of the maximised variables that give the largest total, and its log."""
        outcome, plan = self.run(evidence), self.plan
        return trace_back(plan, outcome.slots, outcome.arithmetic, plan.first_max, np.ndarray.argmax), outcome.log_total

    def _run(self, evidence: Evidence, arithmetic: Arithmetic, extra: dict[int, Any] | None) -> Outcome:
        slots = _sliced(self.factors, self.plan, evidence)
        in_logs, log_scale = arithmetic.in_logs, evidence.log_scale
        if in_logs:
            with np.errstate(divide="ignore"):
                slots[: len(self.factors)] = map(np.log, slots[: len(self.factors)])
        for slot, likelihood in enumerate(self.likelihoods, len(self.owners)):
            logs, largest = measurements.scaled_logs(likelihood, evidence.states, evidence.values, 1)
            logs = logs[..., 0] + extra[slot] if extra and slot in extra else logs[..., 0]
            slots[slot] = logs if in_logs else np.exp(logs)
            log_scale += float(largest[0])
        for variable, logs in evidence.weights.items():
            if variable in self.positions:
                slot = self.positions[variable]
                slots[slot] = slots[slot] + logs if in_logs else slots[slot] * np.exp(logs)
        frees = not self.holds_slots and self.engine.traces is None
        return Outcome(run(self.plan, slots, arithmetic, frees), slots, arithmetic, log_scale)

    def _add_reals(self, evidence: Evidence) -> None:
        lowered = self.engine.lowered
        reals = [owner for owner in self.owners if owner in lowered.reals]
        self.owners = "".join(owner for owner in self.owners if owner in lowered.factors)
        observed = (real for real in reals if real in evidence.values)
        leaves, taken = measurements.plain_leaves(lowered, observed, evidence.states)
        others = (real for real in reals if real not in taken)
        groups = measurements.groups(lowered, others, self.engine.equations, evidence.states, evidence.values)
        self.likelihoods = [*leaves, *groups]
        check_memory(self._real_cells(), self.engine.max_memory)

    def _real_cells(self) -> int:
        return max([one.fixed_cells + one.row_cells for one in self.likelihoods]) if self.likelihoods else 0


def _unobserved(factors: list[Factor], evidence: Evidence) -> list[str]:
    scopes = ",".join([axes for axes, _ in factors])
    if len(evidence.states) > 50:
        scopes = scopes.translate(dict.fromkeys(map(ord, evidence.states)))
    else:  # a pass for each, but ten times as fast
        for variable in evidence.states:
            scopes = scopes.replace(variable, "")
    return scopes.split(",") if factors else []


def _sliced(factors: list[Factor], plan: Plan, evidence: Evidence) -> list[Any]:
    """The plan's slots, with these tables in the first of them, each cut down to the observed states."""
    state = evidence.states.get
    slots: list[Any] = [
        values if axes == scope else values[tuple(map(state, axes, _ALL))]
        for (axes, values), scope in zip(factors, plan.scopes)
    ]
    return slots + [None] * (len(plan.scopes) - len(slots))
