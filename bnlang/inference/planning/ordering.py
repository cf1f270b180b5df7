"""Elimination orders from scopes and sizes alone, searched with effort in proportion to the work at stake."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from heapq import heapify, heappop, heappush
from random import Random
from typing import NamedTuple

Graph = dict[str, set[str]]
Score = Callable[[str, Graph, Mapping[str, int]], float]

# Prices for each variable, in the cells that a contraction gets through in that time.
WORTH_A_SEARCH = 50_000
_CAREFUL_PASS = 40_000
_MOST_RETRIES = 20
_HOPELESS = 10**13  # cells: no retry will bring this within reach, and each one that fails lowers the bar
_CLUSTER_CELLS = 512
_BARS = [30 * 3**power for power in range(9)]  # cells of the table that a turn leaves
_WIDEST = 40  # a variable with more neighbours makes a table that no machine holds, so it is not worth scoring


class Order(NamedTuple):
    variables: list[str]
    cost: float  # cells
    neighbours: Graph  # of each variable when its turn came


class Schedule(NamedTuple):
    turns: list[str]  # each a variable, or several that go in one step if that is small
    rank: dict[str, int]  # each variable's turn: the last that names it

    @classmethod
    def of(cls, turns: list[str], first: int = 0) -> Schedule:
        return cls(turns, {variable: index for index, turn in enumerate(turns, first) for variable in turn})


def table_size(variable: str, graph: Graph, sizes: Mapping[str, int]) -> float:
    return math.prod(map(sizes.__getitem__, graph[variable]))


def weighted_fill(variable: str, graph: Graph, sizes: Mapping[str, int]) -> float:
    """The edges that eliminating it would add, each weighing the product of its ends' sizes."""
    near, size = graph[variable], sizes.__getitem__
    return sum([size(one) * (sum(map(size, near - graph[one])) - size(one)) for one in near])


def fill(variable: str, graph: Graph, sizes: Mapping[str, int]) -> float:
    near = graph[variable]
    return sum([len(near - graph[one]) for one in near]) - len(near)


def search(scopes: list[str], sizes: Mapping[str, int], stages: list[list[str]], runs: float = 1) -> Order:
    """An order for the variables of each stage in turn, for a plan that will be run about `runs` times."""
    best = greedy(scopes, sizes, stages, table_size)
    price = len(best.variables) * _CAREFUL_PASS
    for attempt, (score, noise) in enumerate(_attempts(scopes, sizes, stages), 1):
        if best.cost * runs < price * max(attempt - 2, 1) * 2 or (attempt > 3 and best.cost * attempt**3 > _HOPELESS):
            break
        order = greedy(scopes, sizes, stages, score, noise, min(best.cost, 100 * _HOPELESS))
        best = order if order.cost < best.cost else best
    return best


def hasty(scopes: list[str], sizes: Mapping[str, int], variables: list[str]) -> list[str] | None:
    """An order for a sparse question, in half of `greedy`'s time: each sweep takes whatever is under a rising bar.

    None if the tables get large.
    """
    graph, order, waiting = _interactions(scopes), [], sorted(variables)
    for bar in _BARS:
        passed = []
        for variable in waiting:
            if len(graph[variable]) >= _WIDEST or table_size(variable, graph, sizes) > bar:
                passed.append(variable)
            else:
                order.append(variable)
                _eliminate(graph, variable, counts_fill=False)
        if not (waiting := passed):
            return order
    return None


def _attempts(
    scopes: list[str], sizes: Mapping[str, int], stages: list[list[str]]
) -> Iterator[tuple[Score, Random | None]]:
    variables = sorted(variable for stage in stages for variable in stage)
    # Among equal sizes the two rank alike, and plain fill is three times as quick.
    weighted = weighted_fill if len(set(map(sizes.__getitem__, set("".join(scopes))))) > 1 else fill
    yield weighted, None
    # On a grid or a network unrolled in time, greed opens many fronts that later meet. A sweep keeps to one.
    for sweep in (variables, _breadth_first(_interactions(scopes), variables)):
        yield partial(_place, {variable: index for index, variable in enumerate(sweep)}), None
    if weighted is not fill:
        yield fill, None
    for seed in range(_MOST_RETRIES):
        yield fill if seed % 2 else weighted, Random(seed)


def _place(places: Mapping[str, int], variable: str, graph: Graph, sizes: Mapping[str, int]) -> float:
    return places[variable]


def _breadth_first(graph: Graph, variables: list[str]) -> list[str]:
    """The variables by their distance from the first, which is a root. The farthest come first."""
    waiting, found = set(variables), []
    for start in variables:
        if start in waiting:
            waiting.remove(start)
            component = [start]
            for variable in component:
                component += sorted(graph[variable] & waiting)
                waiting -= graph[variable]
            found += component
    return found[::-1]


def greedy(
    scopes: Iterable[str],
    sizes: Mapping[str, int],
    stages: list[list[str]],
    score: Score,
    noise: Random | None = None,
    to_beat: float = 100 * _HOPELESS,
) -> Order:
    """Always eliminate the variable of least score. Once it cannot win, the rest follow as they come, at cost inf."""
    graph = _interactions(scopes)
    order = Order([], 0, {})
    cost = 0.0
    for stage in stages:
        bias = {variable: 1 + noise.random() if noise else 1 for variable in stage}

        def entry(variable: str, bias: Mapping[str, float] = bias) -> tuple[float, float, str]:
            if len(graph[variable]) > _WIDEST:
                return math.inf, math.inf, variable
            size = table_size(variable, graph, sizes)
            return (size if score is table_size else score(variable, graph, sizes)) * bias[variable], size, variable

        current = {variable: entry(variable) for variable in stage}
        heap = list(current.values())
        heapify(heap)
        while current and cost < to_beat:
            _, size, variable = best = heappop(heap)
            if current.get(variable) is not best:
                continue
            del current[variable]
            cost += size * sizes[variable]
            order.variables.append(variable)
            order.neighbours[variable] = graph[variable]
            for other in _eliminate(graph, variable, score in (fill, weighted_fill)):
                if other in current:
                    current[other] = entry(other)
                    heappush(heap, current[other])
        order.variables.extend(current)
    return order._replace(cost=cost if cost < to_beat else math.inf)


class EliminationTree:
    """One good order for a whole network, which serves any part of it and any target without another search.

    Variables whose tables are small together form a cluster, which a plan may eliminate in one step.
    """

    def __init__(self, order: Order, sizes: Mapping[str, int]) -> None:
        self.order, self.cost = order.variables, order.cost
        rank = {variable: index for index, variable in enumerate(order.variables)}
        self._home: dict[str, str] = {}  # clusters go by the variable that they eliminate last
        self._members: dict[str, str] = {}  # the last first
        self._above: dict[str, str] = {}  # the variables that a cluster passes on, the next to go first
        for variable in reversed(order.variables):
            above = "".join(sorted(order.neighbours[variable], key=rank.__getitem__))
            home = self._home[above[0]] if above else ""
            together = variable + self._members.get(home, "") + self._above.get(home, "")
            if not home or len(together) > 12 or math.prod(map(sizes.__getitem__, together)) > _CLUSTER_CELLS:
                home = variable
                self._above[home] = above
            self._home[variable] = home
            self._members[home] = self._members.get(home, "") + variable
        self._clusters = Schedule.of([members[::-1] for members in reversed(self._members.values())])

    def towards(self, target: str) -> Schedule:
        """Clusters in an order that ends at `target`, if there is one, and makes no wider table.

        The stretch from the target to the tree's root comes again at the end, backwards.
        """
        path, passed = [], target
        while target:
            home = self._home[target]
            above = self._above[home]
            path.append("".join([v for v in self._members[home] + above if v not in passed])[::-1])
            target, passed = above[:1], above
        turns, rank = self._clusters
        stretch = Schedule.of(path[::-1], len(turns))
        return Schedule(turns + stretch.turns, rank | stretch.rank)


def _interactions(scopes: Iterable[str]) -> Graph:
    graph: Graph = defaultdict(set)
    for members in map(set, scopes):
        for variable in members:
            graph[variable] |= members
    for variable, near in graph.items():
        near.remove(variable)
    return dict(graph)


def _eliminate(graph: Graph, variable: str, counts_fill: bool) -> set[str]:
    """Join its neighbours. Returns the variables whose scores may have changed."""
    near = graph.pop(variable)
    changed = set(near)
    for one in near:
        others = graph[one]
        others.remove(variable)
        if counts_fill and len(others) <= _WIDEST:
            for joined in near - others - {one}:
                changed |= others & graph[joined]
        others |= near
        others.remove(one)
    return changed
