"""Chow-Liu trees: the best graph that gives each variable one more parent at most."""

from __future__ import annotations

import numpy as np

from bnlang.learning.structure.climbing import ancestry
from bnlang.learning.structure.families import Families, Graph


def tree(families: Families, root: int = 0, hub: int = 0) -> Graph:
    """A tree over the required edges. Parents in the mask `hub` do not count as a variable's one: TAN's target."""
    graph, size = list(families.rules.required), families.size
    gains = np.full((size, size), -np.inf)
    for child, parents in enumerate(graph):
        if parents & ~hub:
            gains[child, (parents & ~hub).bit_length() - 1] = 2.0**40
        else:
            gains[child] = np.round(families.gains(child, parents) / families.tie)  # so that rounding breaks no tie
    ancestors = ancestry(graph)
    gains[ancestors.T] = -np.inf
    rootward = 0.5 / (2 + np.arange(size))  # where any root would do, the chosen one, or else the first column
    rootward[root] = 0.5
    for child, parent in _branching(np.column_stack([gains, rootward])).items():
        if parent < size and not ancestors[parent, child]:  # a second required parent can still close a cycle
            graph[child] |= 1 << parent
            ancestors[ancestors[:, child]] |= ancestors[parent]
    return graph


def _branching(weights: np.ndarray) -> dict[int, int]:
    """Each child's parent in the heaviest tree, by Chu, Liu and Edmonds. The last column of [child, parent] is its root.

    A spanning tree would not do, as constraints make an edge's two directions differ.
    """
    size = len(weights)
    entering = {child: (weights[child].copy(), np.full(size + 1, child)) for child in range(size)}
    groups = np.arange(size + 1)  # each cycle is merged into a new group
    merged_into: dict[int, int] = {}
    chosen: dict[int, tuple[int, int]] = {}
    waiting = list(range(size))
    while waiting:
        group = waiting.pop()
        offers, children = entering[group]
        offers[groups == group] = -np.inf
        parent = int(offers.argmax())
        chosen[group] = int(children[parent]), parent
        offers -= offers[parent]
        path = [group]
        while (above := int(groups[chosen[path[-1]][1]])) in chosen and above != group:
            path.append(above)
        if above == group:
            cycle = size + 1 + len(chosen)
            offers, children = map(np.array, zip(*map(entering.pop, path)))
            entering[cycle] = offers.max(0), children[offers.argmax(0), np.arange(size + 1)]
            groups[np.isin(groups, path)] = cycle
            merged_into.update(dict.fromkeys(path, cycle))
            waiting.append(cycle)
    parents: dict[int, int] = {}
    entered: set[int] = set()
    for group, (child, parent) in reversed(chosen.items()):  # the edge into a cycle displaces one of the cycle's own
        if group not in entered:
            parents[child] = parent
            inner = child
            while inner != group:
                entered.add(inner)
                inner = merged_into[inner]
    return parents
