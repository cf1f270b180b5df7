"""Chow-Liu trees: the best graph that gives each variable one more parent at most."""

from __future__ import annotations

import numpy as np

from bnlang.core.graph import reachable
from bnlang.learning.structure.scoring import Scorer
from bnlang.learning.structure.search_space import Graph, members
from bnlang.system.reporting import progress


def chow_liu(scorer: Scorer, root: int = 0, exempt: int = 0) -> Graph:
    """A tree that keeps the required edges. Parents in the mask `exempt`, such as TAN's class, are no part of it."""
    graph, size = scorer.space.required, scorer.size
    gains = np.full((size, size + 1), -np.inf)
    # A variable's first required parent is its edge in the tree. Any others, and their ancestors, gain no parent,
    # so that no cycle can close through an edge outside the tree.
    outside = exempt
    with progress("scoring edges", size) as advance:
        for child, parents in enumerate(graph):
            if others := members(parents & ~exempt):
                gains[child, others[0]] = 2.0**40
                outside |= parents ^ 1 << others[0]
            else:
                gains[child, scorer.space.candidates[child]] = scorer.gains(child, parents)
            advance(1)
    gains[list(reachable(dict(enumerate(map(members, graph))), members(outside)))] = -np.inf
    # The last column stands for having no parent. Gains are whole numbers, so these only break ties among roots.
    gains[:, size] = 0.5 / (2 + np.arange(size))
    gains[root, size] = 0.5
    parent_of = arborescence(gains)
    return [parents | (parent_of[child] < size) << parent_of[child] for child, parents in enumerate(graph)]


def arborescence(weights: np.ndarray) -> dict[int, int]:
    """Each child's parent in the heaviest directed tree, by the Chu-Liu/Edmonds algorithm.

    `weights` is (children, parents), and its last column is the root. An undirected spanning tree would not do,
    as constraints make an edge's two directions differ.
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
