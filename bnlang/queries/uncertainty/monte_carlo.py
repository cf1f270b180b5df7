"""An answer's numbers under many draws of the tables' parameters.

The number of the draw becomes one more variable, a parent of every table that is drawn, so that one elimination answers
for all the draws. Where that cannot be done, as for an answer that is sampled, the query is asked of each draw in turn.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bnlang.core import CPD, Kind, Network, Variable
from bnlang.core.cpd.parameter_draws import DrawRequest, Posterior
from bnlang.cpds import TabularCPD
from bnlang.errors import ImpossibleEvidence, TooLarge
from bnlang.inference import Engine
from bnlang.inference.elimination import Elimination
from bnlang.inference.policy import Intractable
from bnlang.queries.common.dispatch import Options, answer
from bnlang.queries.mean import mean_by_draw
from bnlang.queries.uncertainty.subqueries import Subquery
from bnlang.system.reporting import progress

DRAWS = 10_000
FEWEST_DRAWS = 200  # however slow they are, within --max-time
FEWEST_RESAMPLES, MOST_RESAMPLES = 20, 1000  # of a bootstrap, each of which learns the model again

_AXIS = "(draw)"
# Work is counted in table cells, as the planner counts it.
_CHEAP = 5e9  # the budget for all the draws
_AT_ONCE = 2e8  # the most for one elimination
_DRAWN_CELL, _PLAN_CELL, _REAL_CELL = 40, 6, 40  # to draw a cell, to eliminate one, and to handle one of a normal
_NETWORK_WORK, _VARIABLE_WORK = 500_000, 40_000  # to make a network and plan a question: fixed, and for each variable
_SAMPLES, _ESTIMATE_WORK = 2**12, 2e7  # where the answer is sampled: the samples in each draw, and their fixed work


class MonteCarlo:
    def __init__(self, whole: Subquery, posteriors: Mapping[str, Posterior], options: Options, is_asked: bool) -> None:
        """`posteriors` are by the first child of the first CPD that shares each table."""
        self._whole, self._posteriors, self._options = whole, posteriors, options
        self._network, self._policy = whole.engine.network, whole.engine.policy._replace(compile_price=math.inf)
        self._is_asked = is_asked
        self._questions = list(whole.questions())
        # Only the rows that some question can reach are drawn. All draw the same rows, or their draws differ.
        self._common: dict[str, dict[str, float]] = {}
        for part in self._questions:
            for first, cpd in self._uncertain(part):
                states = self._observed(part, cpd, cpd.discrete_parents)
                self._common[first] = dict(self._common.get(first, states).items() & states.items())

    def numbers(self) -> np.ndarray:
        """(draws, the answer's numbers). How many draws depends on counted work alone, so it repeats."""
        with suppress(Intractable):
            if all(part.is_plain and part.answer.is_exact for part in self._questions):
                return self._together()
        return self._one_by_one(self._count(self._work_one_by_one()), lambda draw: self._drawn(self._questions, draw))

    def resampled_numbers(self, resampled: Callable[[np.random.Generator], tuple[Network, float]]) -> np.ndarray:
        """The same from networks that are learned again. The work of the first sets how many there are."""

        def learned(draw: int) -> tuple[Network, float]:
            return resampled(np.random.default_rng([self._options.seed, draw]))

        first, work = learned(0)
        work += self._work_one_by_one()
        if not self._policy.allows(work * FEWEST_RESAMPLES):
            cause = f"the interval learns the model {FEWEST_RESAMPLES} times, which would take too long"
            raise TooLarge(cause, f"raise --max-time from {self._policy.max_time:g}, or drop --interval")
        count = int(np.clip(_CHEAP / work // 10 * 10, FEWEST_RESAMPLES, MOST_RESAMPLES))
        return self._one_by_one(count, lambda draw: learned(draw)[0] if draw else first)

    def _count(self, work: float) -> int:
        """How many draws to make, at this much work for each. It raises if even the fewest would be too slow."""
        if not self._is_asked and work * FEWEST_DRAWS > _CHEAP / 2:
            raise TooLarge("an interval that nobody asked for must not keep them waiting")
        self._policy.check_time(work * FEWEST_DRAWS, None, "drop --interval")
        budget = _CHEAP if self._is_asked else _CHEAP / 20
        return int(min(max(budget / work // 100 * 100, FEWEST_DRAWS), DRAWS))

    def _work_one_by_one(self) -> float:
        return _NETWORK_WORK + sum(map(self._work_alone, self._questions))

    def _together(self) -> np.ndarray:
        work: float = _DRAWN_CELL * len(self._whole.answer.numbers())
        work += sum(map(self._work_in_plan, self._questions))
        if work > _NETWORK_WORK * len(self._questions) + sum(map(self._work_alone, self._questions)):
            raise Intractable("one draw at a time is quicker")
        count, found = self._count(work), []
        step = int(max(min(_AT_ONCE, self._policy.max_memory / 4) * len(self._questions) / work, 2))
        with progress("interval", count, " draws") as advance:
            for start in range(0, count, step):
                axis = Variable(_AXIS, Kind.DISCRETE, tuple(map(str, range(min(step, count - start)))))
                found.append(self._by_draw(self._whole, axis, start))
                advance(len(axis.states))
        return np.concatenate(found)

    def _by_draw(self, part: Subquery, axis: Variable, start: int) -> np.ndarray:
        if part.parts:
            found = [None if one.answer is None else self._by_draw(one, axis, start) for one in part.parts]
            return part.query.combine_draws([one.answer for one in part.parts], found)
        engine, query = part.on(Engine(self._drawn([part], start, axis), self._policy))
        if not (cpd := self._additive(part)):
            return query.by_draw(engine, _AXIS).reshape(len(axis.states), -1)
        first = self._network.sharing(cpd.children[0])[0]
        total, *addends = self._posteriors[first].addends(self._draws(first, start, axis, {}))
        total = total + sum(mean_by_draw(engine, _AXIS, n, query.evidence, one) for n, one in zip(cpd.parents, addends))
        return (query.constant + query.terms[0].values * total)[:, None]

    def _additive(self, part: Subquery) -> CPD | None:
        """A table whose mean is asked for, and needs only each parent's marginal, however many rows they make."""
        cpd = part.unobserved_mean
        posterior = cpd and self._posteriors.get(self._network.sharing(cpd.children[0])[0])
        return cpd if posterior and posterior.has_addends else None

    def _one_by_one(self, count: int, drawn: Callable[[int], Network]) -> np.ndarray:
        """Estimates take the same random numbers in every draw, so their own error mostly cancels, and is taken out."""
        whole, is_exact = self._whole, all(part.answer.is_exact for part in self._questions)
        options = Options(samples=None if is_exact else _SAMPLES, seed=self._options.seed)

        def numbers(network: Network) -> np.ndarray:
            return answer(Engine(network, self._policy), whole.query, options).numbers()

        found = []
        with progress("interval", count, " draws") as advance:
            for draw in range(count):
                with suppress(ImpossibleEvidence):
                    found.append(numbers(drawn(draw)))
                advance(1)
        if is_exact:
            return np.array(found)
        shifted = np.array(found) + whole.answer.numbers() - numbers(self._network)
        are_chances = (np.min(found, 0) >= 0) & (np.max(found, 0) <= 1)
        return np.where(are_chances, shifted.clip(0, 1), shifted)

    def _work_in_plan(self, part: Subquery) -> float:
        """For each draw, when all are answered in one elimination."""
        additive, cells = self._additive(part), 0.0
        elimination = part.elimination(without=additive)
        for first, cpd in {first: cpd for first, cpd in self._uncertain(part) if cpd is not additive}.items():
            cells += self._posteriors[first].cells(self._put_in(part, first, cpd))
        if elimination.plan is None:
            return math.inf
        plans = 3 if hasattr(part.query, "event") else len(additive.parents if additive else part.asked) or 1
        return _DRAWN_CELL * cells + plans * (_PLAN_CELL * elimination.plan.cost + _real_work(elimination))

    def _work_alone(self, part: Subquery) -> float:
        work = _VARIABLE_WORK * (len(self._network.variables) / 10 + 2 * len(part.tables))
        work += _DRAWN_CELL * sum(cpd.cells for _, cpd in self._uncertain(part))
        if not part.answer.is_exact:
            return work + _ESTIMATE_WORK + 100 * _SAMPLES * len(part.tables)
        if not part.is_plain:
            return work + 4 * _NETWORK_WORK
        elimination = part.elimination()
        return work + elimination.work + _real_work(elimination)

    def _uncertain(self, part: Subquery) -> list[tuple[str, CPD]]:
        pairs = ((self._network.sharing(cpd.children[0])[0], cpd) for cpd in part.tables)
        return [(first, cpd) for first, cpd in pairs if first in self._posteriors]

    def _observed(self, part: Subquery, cpd: CPD, parents: tuple[str, ...]) -> dict[str, float]:
        """The values of those of these parents that are observed, under their names in a shared table's first CPD."""
        names = dict(zip(cpd.parents, self._network.tables[self._network.sharing(cpd.children[0])[0]].parents))
        return {names[parent]: part.observed[parent] for parent in parents if parent in part.observed}

    def _put_in(self, part: Subquery, first: str, cpd: CPD) -> dict[str, float]:
        return self._common[first] | self._observed(part, cpd, cpd.real_parents)

    def _draws(self, first: str, start: int, axis: Variable | None, observed: Mapping[str, float]) -> DrawRequest:
        rng = np.random.default_rng([self._options.seed, self._network.positions[first], start])
        return DrawRequest(rng, (_AXIS,), (len(axis.states),), observed) if axis else DrawRequest(rng)

    def _drawn(self, parts: list[Subquery], start: int, axis: Variable | None = None) -> Network:
        """The network with these parts' tables drawn: once, or for each state of the axis."""
        network, tables, made = self._network, dict[str, CPD](), dict[tuple, CPD]()
        for part in parts:
            for first, cpd in self._uncertain(part):
                if axis and cpd is self._additive(part):
                    continue
                observed, original = self._put_in(part, first, cpd) if axis else {}, network.tables[first]
                if (key := (first, *observed.items())) not in made:
                    made[key] = self._posteriors[first].draw(self._draws(first, start, axis, observed))
                names = dict(zip(original.parents + original.children, cpd.parents + cpd.children))
                tables |= dict.fromkeys(cpd.children, made[key] if cpd is original else made[key].renamed(names))
        variables = network.variables
        if axis:
            variables = {**variables, _AXIS: axis}
            tables[_AXIS] = TabularCPD((_AXIS,), (), np.full(len(axis.states), 1 / len(axis.states)))
        parents = {name: cpd.parents + cpd.children[: cpd.children.index(name)] for name, cpd in tables.items()}
        parents = {**network.parents, **parents}
        return replace(network, variables=variables, parents=parents, tables={**network.tables, **tables})


def _real_work(elimination: Elimination) -> float:
    return _REAL_CELL * sum(one.fixed_cells + one.row_cells for one in elimination.densities)
