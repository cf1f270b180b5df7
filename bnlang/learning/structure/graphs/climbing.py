"""Hill climbing: add, remove or reverse the edge that gains most, until none gains."""

from __future__ import annotations

import numpy as np

from bnlang.learning.structure.scoring.families import Families, Graph, members, parents_first


def climb(families: Families, start: Graph | None = None) -> Graph:
    graph, size = list(start or families.rules.required), families.size
    edges = np.zeros((size, size), bool)  # each matrix here is [child, parent]
    gains = np.empty((size, size))  # of adding the edge, or of removing it if it is there
    for child in range(size):
        edges[child, members(graph[child])] = True
        gains[child] = _gains(families, child, graph[child])
    ancestors = ancestry(graph)
    while move := _best_move(gains, edges, ancestors, families.tie):
        for child, parent in move:
            graph[child] ^= 1 << parent
            edges[child, parent] ^= True
            gains[child] = _gains(families, child, graph[child])
        child, parent = move[0]
        if edges[child, parent]:
            ancestors[ancestors[:, child]] |= ancestors[parent]
        else:
            ancestors = ancestry(graph)
    return graph


def ancestry(graph: Graph) -> np.ndarray:
    """[variable, ancestor], with each variable among its own."""
    masks = [1 << child for child in range(len(graph))]
    for child in parents_first(graph):
        for parent in members(graph[child]):
            masks[child] |= masks[parent]
    packed = np.frombuffer(b"".join(mask.to_bytes(len(graph) // 8 + 1, "little") for mask in masks), np.uint8)
    return np.unpackbits(packed.reshape(len(graph), -1), axis=1, count=len(graph), bitorder="little").view(bool)


def _gains(families: Families, child: int, parents: int) -> np.ndarray:
    scores = families.extensions(child, parents).copy()
    for parent in members(parents & ~families.rules.required[child]):
        scores[parent] = families.score(child, parents ^ 1 << parent)
    return scores - families.score(child, parents)


def _best_move(gains: np.ndarray, edges: np.ndarray, ancestors: np.ndarray, tie: float) -> list[tuple[int, int]]:
    """The edges to switch. Of moves that tie, the one whose parent comes first wins, whatever the rounding."""
    switches = np.where(ancestors.T, -np.inf, gains)
    children, parents = edges.nonzero()
    only_path = (edges[children] & ancestors.T[parents]).sum(1) == 1
    reversals = np.where(only_path, gains[children, parents] + gains[parents, children], -np.inf)
    moves = np.concatenate([switches.T.ravel(), reversals])
    best = moves.max()
    if best <= 2 * tie:
        return []
    move = int((moves >= best - tie).argmax())
    if move < gains.size:
        return [(move % len(gains), move // len(gains))]
    child, parent = int(children[move - gains.size]), int(parents[move - gains.size])
    return [(child, parent), (parent, child)]
