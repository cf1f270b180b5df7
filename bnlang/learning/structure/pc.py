"""PC-stable (Colombo and Maathuis 2014): drop each link that some set of neighbours explains, then direct the rest."""

from __future__ import annotations

import math
from itertools import combinations, count, islice

from bnlang.learning.structure.independence import Tester
from bnlang.learning.structure.scoring import Scorer
from bnlang.learning.structure.search_space import Graph, members
from bnlang.system.reporting import progress

_MOST_SETS = 100  # of one size, tried for one end of a link: those of its strongest neighbours
_LARGEST_SET = 8

Links = list[dict[int, float]]  # for each variable and neighbour, the log of the largest p-value so far
Separators = dict[frozenset[int], tuple[int, ...]]


def pc(scorer: Scorer, level: float) -> Graph:
    """One graph of the equivalence class that the tests point to. Scores only say what an experiment shows."""
    tester, log_level = Tester(scorer.sample), math.log(level)
    links, separators = _skeleton(scorer, tester, log_level)
    votes: dict[tuple[int, int], float] = {}  # for each arrowhead of a v-structure, the strength of its weaker link
    for middle, neighbours in enumerate(links):
        for x, y in combinations(neighbours, 2):
            given = separators.get(frozenset((x, y)), (middle,))
            # The ends of a faint chain can pass for independent too. Only a collider, once given, makes them dependent.
            if middle not in given and tester.log_p(x, y, (*given, middle)) <= log_level:
                for parent in (x, y):
                    votes[parent, middle] = max(votes.get((parent, middle), 0.0), -max(neighbours[x], neighbours[y]))
    arrows = {edge for edge, vote in votes.items() if vote > votes.get(edge[::-1], 0.0)}
    return _extended(scorer, links, arrows | _by_experiment(scorer, links, arrows))


def _skeleton(scorer: Scorer, tester: Tester, log_level: float) -> tuple[Links, Separators]:
    space, separators = scorer.space, Separators()
    links: Links = [{} for _ in range(scorer.size)]
    for child, candidates in enumerate(space.candidates):
        for parent in {*candidates.tolist(), *members(space.required[child])} - {child}:
            links[child][parent] = links[parent][child] = -math.inf
    with progress("testing links", unit=" links") as advance:
        for size in count():
            # The neighbours are fixed for each size of set, which keeps the order of the columns from mattering.
            ranked = [sorted(neighbours, key=neighbours.__getitem__) for neighbours in links]
            pairs = [(x, y) for x in range(scorer.size) for y in ranked[x] if x < y]
            for x, y in pairs:
                if space.required[x] >> y & 1 or space.required[y] >> x & 1:
                    continue
                sides = ([other for other in ranked[end] if other not in (x, y)] for end in (x, y))
                sets = {
                    tuple(sorted(one)): None for side in sides for one in islice(combinations(side, size), _MOST_SETS)
                }
                log_p, given = max(((tester.log_p(x, y, one), one) for one in sets), default=(-math.inf, ()))
                if log_p > log_level:
                    separators[frozenset((x, y))] = given
                    del links[x][y], links[y][x]
                else:
                    links[x][y] = links[y][x] = max(links[x][y], log_p)
                advance(1)
            if max(map(len, links)) <= size + 1 or size >= _LARGEST_SET:
                break
    return links, separators


def _by_experiment(scorer: Scorer, links: Links, arrows: set[tuple[int, int]]) -> set[tuple[int, int]]:
    """The better direction of each open link that has an end which was set in some rows."""

    def gain(parent: int, child: int) -> float:
        parents = sum(1 << other for other in links[child] if (other, child) in arrows)
        return scorer.score(child, parents | 1 << parent) - scorer.score(child, parents)

    ends = (at for at, column in enumerate(scorer.sample.columns) if column.intervened is not None)
    pairs = ((x, y) for x in ends for y in links[x] if (x, y) not in arrows and (y, x) not in arrows)
    return {(x, y) if (gain(x, y), y) > (gain(y, x), x) else (y, x) for x, y in pairs}


def _extended(scorer: Scorer, links: Links, arrows: set[tuple[int, int]]) -> Graph:
    """Take away, again and again, a variable that can be the child of all its neighbours (Dor and Tarsi 1992).

    The result obeys Meek's rules. Where the tests disagree no variable qualifies, and the one with fewest faults goes.
    """
    space, graph = scorer.space, list(scorer.space.required)

    def faults(child: int) -> tuple[int, ...]:
        others = links[child]
        unmet = [(a, b) for a, b in combinations(others, 2) if b not in links[a]]
        return (
            any(space.required[other] >> child & 1 for other in others),
            sum(space.position(other, child) is None and not graph[child] >> other & 1 for other in others),
            sum((child, other) in arrows for other in others),
            sum(not {(a, child), (b, child)} <= arrows for a, b in unmet),
            -child,
        )

    waiting = {child: faults(child) for child in range(scorer.size)}
    while waiting:
        child = min(waiting, key=waiting.__getitem__)
        del waiting[child]
        for parent in sorted(links[child], key=links[child].__getitem__):
            at = space.position(parent, child)
            if at is not None and scorer.extensions(child, graph[child])[at] > -math.inf:
                graph[child] |= 1 << parent
            del links[parent][child]
        waiting.update({parent: faults(parent) for parent in links[child]})
    return graph
