"""Simulated annealing over orders of the variables, in which each takes its best parents among those before it.

Moving one variable in the order can reverse many edges at once, which gets a search out of the local optima of hill
climbing (Teyssier and Koller 2005). A cost is a score negated, and sets of variables are masks.
"""

from __future__ import annotations

import math
from bisect import bisect, insort
from collections.abc import Iterable
from graphlib import TopologicalSorter
from itertools import accumulate, cycle, islice
from operator import add

import numpy as np

from bnlang.learning.structure.hill_climbing import hill_climb
from bnlang.learning.structure.scoring import Scorer
from bnlang.learning.structure.search_space import Graph, mask_of, members, path_up
from bnlang.system.reporting import progress

_WORK, _CLIMBS = 3e9, 3  # the budget: a few seconds of `Scorer.work`, and this many times the work of hill climbing
_ROUNDS, _PATIENCE = 60, 9  # at most, and at most in a row without a gain
_LINEAR_PATIENCE = 3  # where all variables are real, as the first round or two then find the best graph
_SWEEPS = 12  # in a round, each moving every variable once
_COOL = 8.0  # nats, about the price of an edge. Hotter graphs are too poor for new parents to be worth seeking.
_MOST_GROWN = 3  # edges, beyond which a variable's run of reversals is not followed
_MOST_OFFERED = 2  # extensions of a set of parents: while a parent is missing, nearly any column helps


def anneal(scorer: Scorer, rng: np.random.Generator, effort: float = 1.0) -> Graph:
    """Heat the best graph so far, cool it, and keep the parts that came out better. No worse than hill climbing."""
    best = hill_climb(scorer)
    budget = effort * (_WORK + _CLIMBS * scorer.work)
    limit, order = scorer.work + budget, _Order(scorer, rng)
    # The barriers between optima range from one edge's price to a share of the whole likelihood.
    hottest = max(scorer.sample.total / 64, _COOL)
    fruitless, patience = 0, _LINEAR_PATIENCE if scorer.linear.bit_count() == scorer.size else _PATIENCE
    with progress("annealing", 100, "%") as advance:
        for heat in islice(cycle([_COOL, math.sqrt(_COOL * hottest), hottest]), _ROUNDS):
            order.start_from(best)
            for temperature in np.geomspace(heat, 1, _SWEEPS).tolist():
                spent = scorer.work
                for variable in rng.permutation(scorer.size).tolist():
                    if scorer.work < limit:
                        order.move(variable, temperature)
                advance(100 * (scorer.work - spent) / budget)
            best, last = _recombined(scorer, best, order.graph()), best
            for sets, parents in zip(order.parent_sets, best):
                if scorer.work < limit:
                    sets.offer_swaps(parents)
            fruitless = 0 if _gain(scorer, last, best, range(scorer.size)) > scorer.tolerance else fruitless + 1
            if fruitless == patience or scorer.work >= limit:
                break
    return hill_climb(scorer, best)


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

    def __init__(self, scorer: Scorer, child: int, related: list[set[int]]) -> None:
        self._scorer, self._child, self._related = scorer, child, related
        self.ranked: list[tuple[float, int]] = []  # cheapest first
        self.containing: dict[int, list[tuple[float, int]]] = {}  # the same, for each parent
        self._offered: set[int] = set()
        self._helpful: dict[int, list[int]] = {}
        self.offer(scorer.space.required[child])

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
        """The best allowed set, once it gains nothing by taking another allowed parent or by dropping one."""
        while True:
            _, parents = entry = self.best(allowed)
            for parent in self._helpful_to(parents):
                if allowed >> parent & 1:
                    self.offer(parents | 1 << parent)
                    break
            if self.best(allowed) is entry:
                return entry

    def offer(self, parents: int) -> None:
        if parents not in self._offered:
            self._offered.add(parents)
            scorer = self._scorer
            cost = -round(scorer.score(self._child, parents) / scorer.tolerance) * scorer.tolerance  # ties are exact
            if cost < self.best(parents)[0]:
                insort(self.ranked, (cost, parents))
                for parent in members(parents):
                    insort(self.containing.setdefault(parent, []), (cost, parents))
                    self._related[parent].add(self._child)
                    self._related[self._child].add(parent)

    def offer_swaps(self, parents: int) -> None:
        """Offer the best stand-ins for each parent. A large table may have no room for both at once."""
        for parent in members(parents & ~self._scorer.space.required[self._child]):
            self._helpful_to(parents ^ 1 << parent)

    def _helpful_to(self, parents: int) -> list[int]:
        """The further parents that raise this set's score, best first. The best sets close to it are offered."""
        if parents not in self._helpful:
            scorer, child = self._scorer, self._child
            gains = scorer.gains(child, parents)
            ranked = scorer.space.candidates[child][np.argsort(-gains, kind="stable")]
            self._helpful[parents] = helpful = ranked[: np.count_nonzero(gains > 1)].tolist()
            for near in (parents, scorer.pruned(child, parents), *(parents | 1 << p for p in helpful[:_MOST_OFFERED])):
                self.offer(near)
        return self._helpful[parents]


class _Order:
    """An order of the variables, and each one's best parents in it."""

    def __init__(self, scorer: Scorer, rng: np.random.Generator) -> None:
        self._scorer, self._rng = scorer, rng
        # Two variables are related if one is in a parent set of the other. The order of any other two does not matter.
        self._related: list[set[int]] = [set() for _ in range(scorer.size)]
        self.parent_sets = [_ParentSets(scorer, child, self._related) for child in range(scorer.size)]
        self._order = list(range(scorer.size))
        self._places, self._before = [0] * scorer.size, [0] * scorer.size  # of each variable, and those before it
        self._current: list[tuple[float, int]] = []

    def start_from(self, graph: Graph) -> None:
        self._rearrange(0, list(TopologicalSorter(dict(enumerate(map(members, graph)))).static_order()))
        for sets, parents in zip(self.parent_sets, graph):
            sets.offer(parents)
        self._current = [sets.best(before) for sets, before in zip(self.parent_sets, self._before)]

    def graph(self) -> Graph:
        return [parents for _, parents in self._current]

    def move(self, variable: int, temperature: float) -> None:
        """A Gibbs step: draw its place among the related variables, with odds that fall exponentially with cost."""
        children = sorted(other for other in self._related[variable] if self._current[other][1] >> variable & 1)
        if len(children) > 1:
            self._bring_forward(children[int(self._rng.random() * len(children))], variable)
        others, old = self._related_in_order(variable)
        self._offer_reversals(variable, others[:old][::-1], others[old:])
        others, old = self._related_in_order(variable)
        savings = self._savings(variable, others)
        costs = list(map(add, self._own_costs(variable, others), accumulate(savings, initial=0.0)))
        least = min(costs)
        odds = list(accumulate(math.exp((least - cost) / temperature) for cost in costs))
        new = bisect(odds, self._rng.random() * odds[-1])
        first = self._places[others[new - 1]] + (new <= old) if new else 0
        last = self._places[others[new]] - (new >= old) if new < len(others) else len(self._order) - 1
        self._put(variable, first + int(self._rng.random() * (last - first + 1)))
        passed = range(min(old, new), max(old, new))
        # A parent that has a copy saves nothing, and yet its child must give it up.
        for child in [*(others[at] for at in passed if savings[at] or others[at] in children), variable]:
            sets = self.parent_sets[child]
            self._current[child] = (sets.best if temperature > _COOL else sets.explored_best)(self._before[child])
        self._scorer.work += 40_000 + 3_000 * len(others)

    def _related_in_order(self, variable: int) -> tuple[list[int], int]:
        """And how many of them come before it."""
        others = sorted(self._related[variable], key=self._places.__getitem__)
        return others, bisect(others, self._places[variable], key=self._places.__getitem__)

    def _put(self, variable: int, new: int) -> None:
        if new < (old := self._places[variable]):
            self._rearrange(new, [variable, *self._order[new:old]])
        else:
            self._rearrange(old, [*self._order[old + 1 : new + 1], variable])

    def _bring_forward(self, child: int, parent: int) -> None:
        """Leave only the child's ancestors between the two, so that the parent can pass this child before its others.

        No edge changes. This is the "tuck" of Lam, Andrews and Ramsey (2022), short of the reversal itself.
        """
        start = self._places[parent] + 1
        between, needed = self._order[start : self._places[child] + 1], 1 << child
        for variable in reversed(between):
            if needed >> variable & 1:
                needed |= self._current[variable][1]
        self._rearrange(start, sorted(between, key=lambda variable: not needed >> variable & 1))

    def _rearrange(self, start: int, variables: list[int]) -> None:
        """Put the variables from this place onwards in a new order."""
        earlier = self._before[self._order[start]]
        self._order[start : start + len(variables)] = variables
        for place, variable in enumerate(variables, start):
            self._places[variable], self._before[variable] = place, earlier
            earlier |= 1 << variable
        self._scorer.work += 250 * len(variables)

    def _offer_reversals(self, variable: int, earlier: list[int], later: list[int]) -> None:
        """Offer the parents that variables need once this one has moved past them, nearest first.

        Judged by the sets found so far, a reversal would look too dear ever to be tried. But a reversed edge fits as
        well if each end inherits the other's parents (Shachter 1986), of which some can then go.
        """
        for others in (earlier, later):
            own, grown = self._current[variable][1], 0
            for other in others:
                theirs = self._current[other][1]
                if not (own >> other & 1 or theirs >> variable & 1):
                    continue
                shared = (own | theirs) & ~(1 << variable | 1 << other)
                grown -= own.bit_count() + theirs.bit_count()
                own = self._scorer.pruned(variable, shared | (others is later) << other)
                theirs = self._scorer.pruned(other, shared | (others is earlier) << variable)
                grown += own.bit_count() + theirs.bit_count()
                if grown > _MOST_GROWN:
                    break
                self.parent_sets[variable].offer(own)
                self.parent_sets[other].offer(theirs)

    def _savings(self, variable: int, others: list[int]) -> list[float]:
        """What each of the others saves by coming after this variable."""
        bit, savings = 1 << variable, []
        for child in others:
            (cost, parents), before, sets = self._current[child], self._before[child], self.parent_sets[child]
            if variable not in sets.containing:
                savings.append(0.0)
            elif parents & bit:
                savings.append(sets.best(before ^ bit)[0] - cost)
            else:
                savings.append(0.0 if before & bit else sets.saving(variable, before | bit, cost))
        return savings

    def _own_costs(self, variable: int, others: list[int]) -> list[float]:
        """The cost of its best parents at each place among the others."""
        places = dict(zip(others, range(1, len(others) + 1)))
        costs = [math.inf] * (len(others) + 1)
        barred, end = 0, len(costs)
        for cost, parents in self.parent_sets[variable].ranked:
            if not parents & barred:
                first = max(map(places.__getitem__, members(parents)), default=0)
                costs[first:end] = [cost] * (end - first)
                if not first:
                    break
                barred, end = barred | mask_of(others[first - 1 : end - 1]), first  # a dearer set must fit earlier
        return costs
