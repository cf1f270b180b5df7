"""Variable elimination for one case: planned for which variables are observed, and run on their values."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bnlang.inference.computation import Computation
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.execution.executor import run
from bnlang.inference.execution.folding import FOLDING_BYTES, fold
from bnlang.inference.execution.underflow import (
    PLAIN,
    Underflow,
    Weights,
    cannot_underflow,
    first_arithmetic,
    is_trusted,
    least_power,
    logs_of,
)
from bnlang.inference.lowering import Factor
from bnlang.inference.planning.plan import Plan
from bnlang.inference.planning.planner import TOTAL, Goal, make_plan, narrow_plan, ordered_plan
from bnlang.inference.policy import Intractable
from bnlang.inference.solution import Solution

if TYPE_CHECKING:
    from bnlang.inference.absorption import Absorbed
    from bnlang.inference.gaussian.likelihoods import Likelihood
    from bnlang.inference.wide.problem import WideProblem

_FOLD_BUDGET = 2**16  # cells
_POINTWISE_CELLS = 2**22
_PLANNING_WORK = 10_000  # for each leaf, in cells
_ONE: Factor = "", np.ones(())


class Leaves:
    """Some variables' factors under a pattern of evidence, as the leaves of a plan.

    The discrete factors come first, then the likelihoods of discrete variables, and then those of groups of real ones.
    """

    def __init__(
        self, engine: Engine, owners: str, evidence: Evidence, asked: str = "", keep: str | None = None
    ) -> None:
        """`asked` are the real variables whose posteriors are wanted. Given `keep`, others may be summed out ahead."""
        self.engine, lowered, values = engine, engine.lowered, evidence.values
        self.densities: list[Likelihood] = []
        self.weighted = [variable for variable in evidence.likelihoods if variable in owners]
        if lowered.centres or lowered.general:
            from bnlang.inference.pointwise import Known, likelihoods_of

            known = Known(evidence.states, values, values, asked)
            self.densities = likelihoods_of(lowered, owners, engine.equations, known, _POINTWISE_CELLS)
            owners = "".join([owner for owner in owners if owner in lowered.factors])
            engine.policy.check_memory(max([one.fixed_cells + one.row_cells for one in self.densities], default=0))
        self._absorbed: dict[str, Absorbed] = {}
        if keep is not None and not self.densities:
            from bnlang.inference.absorption import absorbed

            owners, self._absorbed = absorbed(engine, owners, {*keep, *evidence.mentioned})
        self.owners, taken = owners, self._absorbed
        self.factors = [taken[one].factor if one in taken else lowered.factors[one] for one in owners] or [_ONE]
        self.other_scopes = self.weighted + [density.scope for density in self.densities]
        self.scopes = evidence.unobserved(self.factors) + self.other_scopes

    @cached_property
    def least_powers(self) -> list[float]:
        """A bound on each factor's entries, from which to prove that nothing underflows."""
        taken, least_power = self._absorbed, self.engine.least_power
        return [taken[one].least_power if one in taken else least_power(one) for one in self.owners] or [0.0]

    def likelihood_logs(self, evidence: Evidence) -> tuple[list[np.ndarray], float]:
        """The leaves after the factors, none of whose logs is above 0; and the log of what was taken out of them."""
        if not self.other_scopes:
            return [], evidence.log_scale
        logs, log_scale = [evidence.likelihoods[variable] for variable in self.weighted], evidence.log_scale
        if self.densities:
            from bnlang.inference.real_leaves import density_logs

            own, largest = density_logs(self.engine.lowered, self.densities, evidence)
            logs, log_scale = logs + own, log_scale + largest
        return logs, log_scale

    def in_logs(self, evidence: Evidence) -> tuple[list[Factor], float]:
        """Every leaf with its scope, and the log of what was taken out of them."""
        logs, log_scale = self.likelihood_logs(evidence)
        return list(zip(self.scopes, [*map(logs_of, evidence.sliced(self.factors, self.scopes)), *logs])), log_scale

    def simplified(self, evidence: Evidence, goal: Goal) -> WideProblem:
        from bnlang.inference.wide.problem import WideProblem

        return WideProblem(*self.in_logs(evidence), self.engine.lowered.sizes, goal, self.engine.policy)


class Elimination(Leaves):
    """If it is narrow, it has one plan for all cases. Otherwise each case is simplified first, and planned after."""

    def __init__(self, engine: Engine, owners: str, evidence: Evidence, goal: Goal, runs: float = 1) -> None:
        absorbs = len(owners) > engine.policy.absorbed_from and engine.compiler.absorbs and not any(goal[1:])
        super().__init__(engine, owners, evidence, goal.reals, goal.keep if absorbs else None)
        self._all_owners, self._asked, policy = owners, goal, engine.policy
        if goal.reals:  # a real variable's mixture is weighted by the posterior of its switches
            from bnlang.inference.real_leaves import groups_of

            switches = [group.scope for group in groups_of(goal.reals, self.densities)]
            if goal.posteriors or len(goal.reals) > 1:
                goal = goal._replace(posteriors=[*goal.posteriors, *switches])
            else:
                goal = goal._replace(keep="".join(dict.fromkeys(goal.keep + "".join(switches))))
        if goal.maximised:
            goal = goal._replace(maximised=self._determined(goal.maximised, evidence), is_traced_back=True)
        self.goal = goal = goal._replace(derivatives=len(self.owners)) if goal.derivatives else goal
        self._only_sums = not (self.other_scopes or any(goal[1:]) or policy.trace)
        self._wide: tuple[Evidence, WideProblem] | None = None  # so that asking for its work does not plan it twice
        if goal.derivatives or policy.is_stepwise:  # a derivative by an entry of 0 needs the states that it rules out
            first = engine.lowered.spell(policy.order)
            try:
                self._adopt(make_plan(self.scopes, engine.shapes, goal, policy, runs, first))
            except Intractable as refusal:
                raise self._stepwise_refusal(refusal, evidence) if policy.is_stepwise else refusal from None
        else:
            self._adopt(narrow_plan(self.scopes, engine.shapes, goal, policy, runs))

    def _stepwise_refusal(self, refusal: Intractable, evidence: Evidence) -> Intractable:
        """Dropping --trace and --order is a way out only if a plan of any shape then fits the limits."""
        try:
            if not self.goal.maximised:  # which may be found by a search, with no plan
                free = self.engine.with_policy(trace=False, order=())
                Elimination(free, self._all_owners, evidence, self._asked).work_for(evidence)
        except Intractable as anyway:
            return Intractable(f"even without --trace and --order, {anyway.cause}", anyway.ways)
        return refusal.also("drop --trace and --order")

    def _adopt(self, plan: Plan | None) -> None:
        self.plan, self._arithmetic = plan, self.engine.policy.arithmetic
        if plan and not self._arithmetic:
            self._arithmetic = first_arithmetic(math.inf if plan.sliced else plan.cost, plan.leaves)

    @property
    def nbytes(self) -> int:
        shared = self.engine.lowered.factors.get
        own = [values for scope, values in self.factors if shared(scope[-1:], _ONE)[1] is not values]
        return sum(values.nbytes for values in own) + (self.plan.nbytes if self.plan else 100 * len(self.scopes))

    @property
    def work(self) -> float:
        """Of planning it and running it once, or the least that this can be."""
        each = _PLANNING_WORK * (2 if self.goal.posteriors else 1)
        return len(self.scopes) * each + (
            self.plan.work if self.plan else self.engine.policy.wide_work * len(self.scopes)
        )

    def fold(self, evidence: Evidence) -> None:
        """Do ahead the work that new states of the same variables would repeat. Only for a goal that just sums."""
        plan, engine = self.plan, self.engine
        if not plan or plan.sliced or engine.policy.max_memory < FOLDING_BYTES:
            return
        with suppress(Underflow):
            factors, left = fold(plan, self.factors, self.least_powers, evidence.states, _FOLD_BUDGET)
            scopes = evidence.unobserved(factors) + self.other_scopes
            folded = ordered_plan(scopes, engine.shapes, self.goal, left)
            if folded.work < plan.work and folded.fits(engine.policy.max_memory):
                self.factors, self.scopes = factors, scopes
                self.least_powers = [least_power(values) for _, values in factors]
                self._adopt(folded)

    def prepared(self, evidence: Evidence, first: int = 0) -> Computation | WideProblem:
        """With this case's numbers. Either raises `Intractable` before it runs, if it has no plan within the limits."""
        if self.plan is None:
            if self._wide is None or self._wide[0] is not evidence:
                self._wide = evidence, self.simplified(evidence, self.goal)
            return self._wide[1]
        logs, log_scale = self.likelihood_logs(evidence)
        tables = evidence.sliced(self.factors, self.scopes)
        return Computation(self.plan, tables, logs, log_scale, first or self._arithmetic, lambda: self.least_powers)

    def work_for(self, evidence: Evidence) -> float:
        """Of planning and running this case."""
        return self.work + (0 if self.plan else self.prepared(evidence).work)

    def solve(self, evidence: Evidence) -> Solution:
        """Where the joint is 0, there are no posteriors, mixtures or best states."""
        plan, first = self.plan, self._arithmetic
        if plan and self._only_sums and not first:  # most questions, which take less time than making a `Computation`
            slots: list[Any] = evidence.sliced(self.factors, self.scopes) + [None] * len(plan.steps)
            run(plan.steps, slots, PLAIN.kernels, plan.needed_until)
            if is_trusted(joint := slots[plan.outputs[0]]) or cannot_underflow(self.least_powers):
                return Solution(Weights(joint, evidence.log_scale))
            first = 1
        goal, lowered = self.goal, self.engine.lowered
        if goal.maximised and plan is None:
            return self._wide_maximum(evidence)
        prepared = self.prepared(evidence, first)
        solution, derivatives = prepared.sums(goal)
        if derivatives:
            solution = solution._replace(derivatives=self._by_whole_factors(derivatives, evidence))
        if goal.maximised and not solution.joint.is_zero:
            best, log_best = prepared.best()
            solution = solution._replace(best=best, log_best=log_best)
        if goal.reals and not solution.joint.is_zero:
            from bnlang.inference.real_leaves import with_mixtures

            solution = with_mixtures(solution, self._asked, goal, self.densities, evidence)
        if self.engine.policy.trace and isinstance(prepared, Computation):
            from bnlang.inference.traces import trace

            self.engine.traces.append(trace(lowered, self, evidence, prepared.plan, *prepared.last_run))
        return solution

    def _wide_maximum(self, evidence: Evidence) -> Solution:
        """Barren variables can make a network much wider, so the total and the maximum each leave out what they can.

        The maximum can do without one whose likeliest state is equally likely in every row, as in a logical gate.
        """
        engine, lowered, maximised = self.engine, self.engine.lowered, self.goal.maximised
        ancestors = lowered.ancestors(evidence.mentioned, evidence.intervened).intersection(self._all_owners)
        total = Elimination(engine, lowered.in_order(ancestors), evidence, TOTAL).solve(evidence)
        if total.joint.is_zero:
            return total
        needed, last, log_last = set(self._all_owners), [], 0.0
        for owner, (family, values) in reversed(list(zip(self.owners, self.factors))):
            is_barren = owner not in ancestors and needed.isdisjoint(lowered.children[owner])
            if is_barren and all(one in maximised or one in evidence.states for one in family):
                largest = values.max(-1)
                if largest.min() == largest.max():
                    needed.remove(owner)
                    last.append((family, values))
                    log_last += math.log(largest.max())
        rest = Leaves(engine, lowered.in_order(needed), evidence)
        best, log_best = rest.simplified(evidence, self.goal).best()
        best = {**evidence.states, **best}
        for family, values in reversed(last):
            best[family[-1]] = values[tuple([best[parent] for parent in family[:-1]])].argmax()
        return total._replace(best=best, log_best=log_best + log_last)

    def _determined(self, maximised: frozenset[str], evidence: Evidence) -> frozenset[str]:
        """With each variable that is a function of these and the observed ones: its one term is also its largest."""
        settled = {*maximised, *evidence.states}
        for owner, (family, values) in zip(self.owners, self.factors):
            is_open = owner not in settled and settled.issuperset(family[:-1])
            if is_open and np.count_nonzero(values) * values.shape[-1] == values.size:
                settled.add(owner)
        return frozenset(settled.difference(evidence.states))

    def _by_whole_factors(self, derivatives: list[Weights], evidence: Evidence) -> dict[str, Weights]:
        """Each derivative is by a slice of a factor, and lacks the axes along which it is constant."""
        assert self.plan
        found, slots = {}, self.plan.outputs[-len(derivatives) :]
        for (family, values), scope, slot, weights in zip(self.factors, self.scopes, slots, derivatives):
            whole = np.full(values.shape, -np.inf if weights.in_logs else 0.0)
            present = tuple([slice(None) if variable in self.plan.scopes[slot] else None for variable in scope])
            whole[tuple([evidence.states.get(variable, slice(None)) for variable in family])] = weights.values[present]
            found[family[-1]] = weights._replace(values=whole)
        return found
