"""Annealing over orders of the variables, in which each takes its best parents among those before it.

Moving one variable in the order can turn many edges at once, which is what gets a search out of the local optima of
hill climbing.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from graphlib import CycleError
from itertools import cycle, islice

import numpy as np

from bnlang.learning.structure.graphs.choices import Choices
from bnlang.learning.structure.graphs.climbing import climb
from bnlang.learning.structure.scoring.families import Families, Graph, members, parents_first
from bnlang.reporting import progress

_WORK = 3e9  # what Families counts: a few seconds
_ROUNDS, _PATIENCE = 60, 18  # at most, and at most in a row without a gain
_SWEEPS = 12  # in a round, each moving every variable once


def anneal(families: Families, rng: np.random.Generator) -> Graph:
    """Heat the best graph so far, cool it, and keep the parts that came out better. No worse than hill climbing."""
    with progress("searching", 100, "%") as advance:
        best = climb(families)
        limit = max(_WORK, families.work + _WORK / 2)
        choices = [Choices(families, child) for child in range(families.size)]
        # In nats. The barriers between optima range from one edge's price to a share of the whole likelihood.
        hottest = max(families.sample.total / 64, 8)
        fruitless = 0
        for heat in islice(cycle([8, math.sqrt(8 * hottest), hottest]), _ROUNDS):
            order, spent = _Order(choices, best), families.work
            for temperature in np.geomspace(heat, 1, _SWEEPS).tolist():
                for variable in rng.permutation(families.size).tolist():
                    if families.work < limit:
                        order.move(variable, temperature, rng.random())
                        families.work += 25_000 + 300 * families.size
            best, last = _crossed(families, best, order.graph()), best
            fruitless = 0 if _gain(families, last, best, range(families.size)) > families.tie else fruitless + 1
            advance(int(100 * (families.work - spent) / limit))
            if fruitless == _PATIENCE or families.work >= limit:
                break
        return climb(families, best)


def _gain(families: Families, old: Graph, new: Graph, children: Iterable[int]) -> float:
    return sum(families.score(child, new[child]) - families.score(child, old[child]) for child in children)


def _crossed(families: Families, best: Graph, other: Graph) -> Graph:
    """`best`, with the parents from `other` in each connected region of differences where those score no lower."""
    changed = sum(1 << child for child in range(families.size) if best[child] != other[child])
    regions: list[int] = []
    for child in members(changed):
        region = 1 << child | (best[child] ^ other[child]) & changed
        touching = sum(found for found in regions if found & region)
        regions = [*(found for found in regions if not found & region), region | touching]
    for region in [*regions, changed]:
        if _gain(families, best, other, members(region)) > -families.tie:
            crossed = [other[child] if region >> child & 1 else parents for child, parents in enumerate(best)]
            with suppress(CycleError):
                parents_first(crossed)
                best = crossed
    return best


class _Order:
    def __init__(self, choices: list[Choices], graph: Graph) -> None:
        self._choices = choices
        self._order = parents_first(graph)
        self._before = [0] * len(graph)  # for each variable, a mask of those before it
        mask = 0
        for child in self._order:
            choices[child].offer(graph[child], choices[child].families.score(child, graph[child]))
            self._before[child] = mask
            mask |= 1 << child
        self._current = [its.explored_best(before) for its, before in zip(choices, self._before)]

    def graph(self) -> Graph:
        return [parents for _, parents in self._current]

    def move(self, variable: int, temperature: float, luck: float) -> None:
        """Put a variable in a new place, drawn with odds that fall exponentially with its cost."""
        order, before = self._order, self._before
        old = order.index(variable)
        del order[old]
        savings = self._savings(variable)
        costs = self._own_costs(variable) + np.cumsum([0.0, *savings])
        odds = np.exp((costs.min() - costs) / temperature).cumsum()
        new = int(odds.searchsorted(luck * odds[-1], "right"))
        for place in range(min(old, new), max(old, new)):
            child = order[place]
            before[child] ^= 1 << variable
            before[variable] ^= 1 << child
            if savings[place] or self._current[child][1] >> variable & 1:  # a parent with a twin saves nothing
                self._current[child] = self._choices[child].explored_best(before[child])
        order.insert(new, variable)
        self._current[variable] = self._choices[variable].explored_best(before[variable])

    def _savings(self, variable: int) -> list[float]:
        """In order, what each of the others saves by coming after this variable."""
        bit, savings = 1 << variable, []
        for child in self._order:
            (cost, parents), before, choices = self._current[child], self._before[child], self._choices[child]
            if parents & bit:
                savings.append(choices.best(before ^ bit)[0] - cost)
            elif before & bit or variable not in choices.using:
                savings.append(0.0)
            else:
                savings.append(choices.saving(variable, before | bit, cost))
        return savings

    def _own_costs(self, variable: int) -> np.ndarray:
        """At each place among the others."""
        places = dict(zip(self._order, range(1, len(self._order) + 1)))
        costs = np.full(len(self._order) + 1, math.inf)
        barred, end = 0, len(costs)
        for cost, parents in self._choices[variable].ranked:
            if not parents & barred:
                first = max(map(places.__getitem__, members(parents)), default=0)
                costs[first:end] = cost
                if first:
                    barred, end = ~self._before[self._order[first - 1]], first
        return costs
