"""Simulated annealing over orders of the variables, in which each takes its best parents among those before it.

Moving one variable in the order can reverse many edges at once, which gets a search out of the local optima of hill
climbing (Teyssier and Koller 2005). A cost is a score negated, and sets of variables are masks.
"""

from __future__ import annotations

import math
from bisect import insort
from collections.abc import Iterable
from graphlib import TopologicalSorter
from itertools import cycle, islice

import numpy as np

from bnlang.learning.structure.hill_climbing import hill_climb
from bnlang.learning.structure.scoring import Scorer
from bnlang.learning.structure.search_space import Graph, mask_of, members, path_up
from bnlang.system.reporting import progress

_WORK = 3e9  # in the units of `Scorer.work`: a few seconds
_ROUNDS, _PATIENCE = 60, 18  # at most, and at most in a row without a gain
_SWEEPS = 12  # in a round, each moving every variable once

_LINEAR_PATIENCE = 4  # where all variables are real, as the first round or two then find the best graph
_MOST_GROWN = 3  # edges, beyond which a variable's run of reversals is not followed
_MOST_OFFERED = 4  # extensions of a real variable's parents: while a parent is missing, nearly any column helps


def anneal(scorer: Scorer, rng: np.random.Generator, effort: float = 1.0) -> Graph:
    """Heat the best graph so far, cool it, and keep the parts that came out better. No worse than hill climbing."""
    best = hill_climb(scorer)
    limit = max(effort * _WORK, scorer.work + effort * _WORK / 2)
    parent_sets = [_ParentSets(scorer, child, limit) for child in range(scorer.size)]
    neighbours = _neighbours(scorer)
    # In nats. The barriers between optima range from one edge's penalty to a share of the whole likelihood.
    hottest = max(scorer.sample.total / 64, 8)
    fruitless, patience = 0, _LINEAR_PATIENCE if scorer.linear.bit_count() == scorer.size else _PATIENCE
    with progress("annealing", 100, "%") as advance:
        for heat in islice(cycle([8, math.sqrt(8 * hottest), hottest]), _ROUNDS):
            order, spent = _Order(scorer, parent_sets, neighbours, best), scorer.work
            for temperature in np.geomspace(heat, 1, _SWEEPS).tolist():
                for variable in rng.permutation(scorer.size).tolist():
                    if scorer.work < limit:
                        order.move(variable, temperature, rng.random())
                        scorer.work += 25_000 + 300 * len(neighbours[variable])
                advance(100 * (scorer.work - spent) / limit)
                spent = scorer.work
            best, last = _recombined(scorer, best, order.graph()), best
            fruitless = 0 if _gain(scorer, last, best, range(scorer.size)) > scorer.tolerance else fruitless + 1
            if fruitless == patience or scorer.work >= limit:
                break
    return hill_climb(scorer, best)


def _neighbours(scorer: Scorer) -> list[np.ndarray]:
    """For each variable, those that could be its parent or child. Its order relative to any other does not matter."""
    found: list[set[int]] = [set() for _ in range(scorer.size)]
    for child, (candidates, required) in enumerate(zip(scorer.space.candidates, scorer.space.required)):
        for parent in {*candidates.tolist(), *members(required)} - {child}:
            found[child].add(parent)
            found[parent].add(child)
    return [np.fromiter(others, np.intp) for others in found]


def _gain(scorer: Scorer, old: Graph, new: Graph, children: Iterable[int]) -> float:
    return sum(scorer.score(child, new[child]) - scorer.score(child, old[child]) for child in children)


def _recombined(scorer: Scorer, best: Graph, other: Graph) -> Graph:
    """`best`, with the parents from `other` in each connected region of differences where those score no lower."""
    changed = mask_of(child for child in range(scorer.size) if best[child] != other[child])
    regions: list[int] = []
    for child in members(changed):
        region = 1 << child | (best[child] ^ other[child]) & changed
        touching = sum(found for found in regions if found & region)
        regions = [*(found for found in regions if not found & region), region | touching]
    for children in map(members, regions):
        if _gain(scorer, best, other, children) > -scorer.tolerance:
            mixed = list(best)
            for child in children:
                mixed[child] = other[child]
            if not any(path_up(mixed, other[child] & ~best[child], child) for child in children):
                best = mixed
    return other if _gain(scorer, best, other, members(changed)) > -scorer.tolerance else best


class _ParentSets:
    """The sets of parents worth considering for one variable, as (cost, parents). They grow where the search goes.

    A set is left out if one of its subsets costs no more, as that subset is allowed wherever the set is.
    """

    def __init__(self, scorer: Scorer, child: int, work_limit: float) -> None:
        self._work_limit = work_limit
        self._scorer, self._child, self._required = scorer, child, scorer.space.required[child]
        self.ranked: list[tuple[float, int]] = []  # cheapest first
        self.containing: dict[int, list[tuple[float, int]]] = {}  # the same, for each parent
        self._offered: set[int] = set()
        self._extended: set[int] = set()
        self._explored: set[int] = set()
        self.offer(self._required, scorer.score(child, self._required))
        self._extend(self._required)

    def best(self, allowed: int) -> tuple[float, int]:
        barred = ~allowed
        for entry in self.ranked:
            if not entry[1] & barred:
                return entry
        return math.inf, 0

    def saving(self, parent: int, allowed: int, cost: float) -> float:
        """How far below `cost` the best allowed set with this parent is."""
        barred = ~allowed
        for lower, parents in self.containing[parent]:
            if lower >= cost:
                break
            if not parents & barred:
                return cost - lower
        return 0.0

    def explored_best(self, allowed: int) -> tuple[float, int]:
        """The best allowed set, once all the sets that add, drop or swap one of its parents have been scored."""
        while (entry := self.best(allowed))[1] not in self._explored:
            parents = entry[1]
            self._explored.add(parents)
            for fewer in [*(parents ^ 1 << parent for parent in members(parents & ~self._required)), parents]:
                self._extend(fewer)
        return entry

    def offer(self, parents: int, score: float) -> None:
        if parents not in self._offered:
            self._offered.add(parents)
            cost = -round(score / self._scorer.tolerance) * self._scorer.tolerance  # so that ties are exact
            self._scorer.work += 3_000 + 30 * len(self.ranked)
            if cost < self.best(parents)[0]:
                insort(self.ranked, (cost, parents))
                for parent in members(parents):
                    insort(self.containing.setdefault(parent, []), (cost, parents))

    def _extend(self, parents: int) -> None:
        """Offer this set, and each with one more parent that scores higher, while the work limit allows."""
        if parents not in self._extended and self._scorer.work < self._work_limit:
            self._extended.add(parents)
            scorer, child = self._scorer, self._child
            scores, own = scorer.extensions(child, parents), scorer.score(child, parents)
            self.offer(parents, own)
            better = np.flatnonzero(scores > own + scorer.tolerance)
            if scorer.linear >> child & 1:
                better = better[np.argsort(-scores[better].round(3), kind="stable")[:_MOST_OFFERED]]
            for parent, score in zip(scorer.space.candidates[child][better].tolist(), scores[better].tolist()):
                self.offer(parents | 1 << parent, score)


class _Order:
    """An order of the variables, and each one's best parents in it."""

    def __init__(
        self, scorer: Scorer, parent_sets: list[_ParentSets], neighbours: list[np.ndarray], graph: Graph
    ) -> None:
        self._scorer, self._sets, self._neighbours = scorer, parent_sets, neighbours
        self._positions = np.empty(len(graph), np.int32)
        self._before = [0] * len(graph)  # for each variable, those before it; kept up to date for its neighbours
        earlier = 0
        for position, child in enumerate(TopologicalSorter(dict(enumerate(map(members, graph)))).static_order()):
            parent_sets[child].offer(graph[child], scorer.score(child, graph[child]))
            self._positions[child], self._before[child] = position, earlier
            earlier |= 1 << child
        self._current = [sets.explored_best(before) for sets, before in zip(parent_sets, self._before)]

    def graph(self) -> Graph:
        return [parents for _, parents in self._current]

    def move(self, variable: int, temperature: float, uniform: float) -> None:
        """A Gibbs step: draw the variable's place among its neighbours, with odds that fall exponentially with cost."""
        positions, before, neighbours = self._positions, self._before, self._neighbours[variable]
        theirs = positions[neighbours]
        others, old = neighbours[theirs.argsort()].tolist(), int((theirs < positions[variable]).sum())
        look_ahead = self._offer_reversals if self._scorer.linear >> variable & 1 else self._explore_reversals
        look_ahead(variable, others[:old][::-1], others[old:])
        savings = self._savings(variable, others)
        costs = self._own_costs(variable, others) + np.cumsum([0.0, *savings])
        odds = np.exp((costs.min() - costs) / temperature).cumsum()
        new = int(odds.searchsorted(uniform * odds[-1], "right"))
        if new == old:
            return
        for place in range(min(old, new), max(old, new)):
            child = others[place]
            before[child] ^= 1 << variable
            before[variable] ^= 1 << child
            if savings[place] or self._current[child][1] >> variable & 1:  # a parent that has a copy saves nothing
                self._current[child] = self._sets[child].explored_best(before[child])
        position = positions[others[new]] if new < old else positions[others[new - 1]] + 1
        positions += positions >= position  # this leaves a gap where it was, which does no harm
        positions[variable] = position
        self._current[variable] = self._sets[variable].explored_best(before[variable])

    def _explore_reversals(self, variable: int, earlier: list[int], later: list[int]) -> None:
        """Find both ends' best parents for the first edge that a move either way would reverse.

        Judged by the sets found so far, a reversal looks too dear, and so would never be tried.
        """
        required = self._scorer.space.required
        for others in (earlier, later):
            allowed = self._before[variable]
            for other in others:
                allowed ^= 1 << other
                if required[variable] >> other & 1 or required[other] >> variable & 1:
                    break
                if self._current[variable][1] >> other & 1 or self._current[other][1] >> variable & 1:
                    self._sets[variable].explored_best(allowed)
                    self._sets[other].explored_best(self._before[other] ^ 1 << variable)
                    break

    def _offer_reversals(self, variable: int, earlier: list[int], later: list[int]) -> None:
        """Offer the parents that real variables need once this one has moved past them, nearest first.

        A reversed edge fits as well if each end inherits the other's parents (Shachter 1986), of which some can then
        go. That is far quicker than exploring, so a whole run of reversals can be followed.
        """
        scorer = self._scorer
        for others in (earlier, later):
            own, grown = self._current[variable][1], 0
            for other in others:
                theirs = self._current[other][1]
                if not (own >> other & 1 or theirs >> variable & 1):
                    continue
                ends = 1 << variable | 1 << other
                if (own | theirs | ends) & ~scorer.linear:
                    break
                shared, grown = (own | theirs) & ~ends, grown - own.bit_count() - theirs.bit_count()
                own = scorer.pruned(variable, shared | (others is later) << other)
                theirs = scorer.pruned(other, shared | (others is earlier) << variable)
                if (grown := grown + own.bit_count() + theirs.bit_count()) > _MOST_GROWN:
                    break
                self._sets[variable].offer(own, scorer.score(variable, own))
                self._sets[other].offer(theirs, scorer.score(other, theirs))

    def _savings(self, variable: int, others: list[int]) -> list[float]:
        """What each of the others saves by coming after this variable."""
        bit, savings = 1 << variable, []
        for child in others:
            (cost, parents), before, sets = self._current[child], self._before[child], self._sets[child]
            if variable not in sets.containing:
                savings.append(0.0)
            elif parents & bit:
                savings.append(sets.best(before ^ bit)[0] - cost)
            else:
                savings.append(0.0 if before & bit else sets.saving(variable, before | bit, cost))
        return savings

    def _own_costs(self, variable: int, others: list[int]) -> np.ndarray:
        """The cost of its best parents at each place among the others."""
        places = dict(zip(others, range(1, len(others) + 1)))
        costs = np.full(len(others) + 1, math.inf)
        barred, end = 0, len(costs)
        for cost, parents in self._sets[variable].ranked:
            if not parents & barred:
                first = max(map(places.__getitem__, members(parents)), default=0)
                costs[first:end] = cost
                if not first:
                    break
                barred, end = barred | mask_of(others[first - 1 : end - 1]), first  # a dearer set must fit earlier
        return costs
