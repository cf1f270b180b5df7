"""Chow-Liu trees: the best graph that gives each variable one more parent at most."""

from __future__ import annotations

import numpy as np

from bnlang.learning.structure.graphs.climbing import ancestry
from bnlang.learning.structure.scoring.families import Families, Graph, members


def tree(families: Families, root: int = 0, hub: int = 0) -> Graph:
    """A tree over the required edges. Parents in the mask `hub` do not count as a variable's one: TAN's target."""
    graph, size = families.rules.required, families.size
    gains = np.full((size, size), -np.inf)
    # One required parent is a variable's edge in the tree. Others, and all above them, take none: so no cycle closes.
    spare = hub
    for child, parents in enumerate(graph):
        if others := members(parents & ~hub):
            gains[child, others[0]] = 2.0**40
            spare |= parents ^ 1 << others[0]
        else:
            gains[child] = np.round(families.gains(child, parents) / families.tie)  # so that rounding breaks no tie
    gains[ancestry(graph)[members(spare)].any(0)] = -np.inf
    rootward = 0.5 / (2 + np.arange(size))  # where any root would do, the chosen one, or else the first column
    rootward[root] = 0.5
    parent_of = _branching(np.column_stack([gains, rootward]))
    return [parents | (parent_of[child] < size) << parent_of[child] for child, parents in enumerate(graph)]


def _branching(weights: np.ndarray) -> dict[int, int]:
    """Each child's parent in the heaviest tree, by Chu, Liu and Edmonds. The root is [child, parent]'s last column.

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
