"""Greedy hill climbing: add, remove or reverse the edge that gains most, until none gains."""

from __future__ import annotations

import heapq
from itertools import pairwise
from typing import NamedTuple

from bnlang.learning.structure.scoring import Scorer
from bnlang.learning.structure.search_space import Graph, members, path_up
from bnlang.system.reporting import progress

_LEAST_GAIN = 2  # in multiples of the scorer's tolerance


class _Move(NamedTuple):
    """Moves sort best first. Of those that tie, the one whose parent comes first wins."""

    loss: float  # the gain, negated
    reverses: bool  # or else it adds the edge, or removes it if it is there
    parent: int
    child: int
    child_parents: int  # the families that the gain was computed for: it is out of date once they change
    parent_parents: int


def hill_climb(scorer: Scorer, start: Graph | None = None) -> Graph:
    climb = _Climb(scorer, list(start or scorer.space.required))
    with progress("scoring edges", scorer.size) as advance:
        for child in range(scorer.size):
            climb.rescore(child)
            advance(1)
    with progress("hill climbing", unit=" moves") as advance:
        while climb.queue:
            if climb.attempt(heapq.heappop(climb.queue)):
                advance(1)
    return climb.graph


class _Climb:
    """A queue of the moves that gain. A move changes one or two families, so only their moves are scored again."""

    def __init__(self, scorer: Scorer, graph: Graph) -> None:
        self.graph, self._scorer = graph, scorer
        self.queue: list[_Move] = []
        self._children: list[set[int]] = [set() for _ in graph]
        for child, parents in enumerate(graph):
            for parent in members(parents):
                self._children[parent].add(child)
        # A move that would close a cycle waits here, under each (parent, child) on that cycle, until one goes.
        self._blocked: dict[tuple[int, int], list[_Move]] = {}

    def rescore(self, child: int) -> None:
        """Queue the moves that change this variable's parents."""
        parents, candidates = self.graph[child], self._scorer.space.candidates[child]
        gains = self._scorer.gains(child, parents)
        gaining = gains > _LEAST_GAIN
        for gain, parent in zip(gains[gaining].tolist(), candidates[gaining].tolist()):
            heapq.heappush(self.queue, _Move(-gain, False, parent, child, parents, 0))
        for parent in members(parents):
            self._queue_removal(parent, child, reverses=False)
            self._queue_removal(parent, child, reverses=True)
        for below in self._children[child]:
            self._queue_removal(child, below, reverses=True)

    def attempt(self, move: _Move) -> bool:
        """Make the move, unless it is out of date or would close a cycle."""
        graph, (_, reverses, parent, child, child_parents, parent_parents) = self.graph, move
        if graph[child] != child_parents or (reverses and graph[parent] != parent_parents):
            return False
        if path := self._path_against(move):
            for edge in pairwise(path):
                self._blocked.setdefault(edge, []).append(move)
            return False
        switched = [(parent, child), (child, parent)][: 1 + reverses]
        for above, below in switched:
            graph[below] ^= 1 << above
            self._children[above] ^= {below}
            for waiting in self._blocked.pop((above, below), ()):
                heapq.heappush(self.queue, waiting)
        for _, below in switched:
            self.rescore(below)
        return True

    def _path_against(self, move: _Move) -> list[int]:
        """A directed path with which the move's new edge would form a cycle, or []."""
        parent, child = move.parent, move.child
        if move.reverses:
            path = path_up(self.graph, move.child_parents ^ 1 << parent, parent)
            return path and [*path, child]
        is_harmless = child in self._children[parent] or not self._children[child]  # a removal, or an edge to a leaf
        return [] if is_harmless else path_up(self.graph, 1 << parent, child)

    def _queue_removal(self, parent: int, child: int, reverses: bool) -> None:
        scorer, parents = self._scorer, self.graph[child]
        if scorer.space.required[child] >> parent & 1:
            return
        gain = (scorer.score(child, parents ^ 1 << parent) - scorer.score(child, parents)) / scorer.tolerance
        if reverses:
            if (at := scorer.space.position(child, parent)) is None:
                return
            above = self.graph[parent]
            gain += (scorer.extensions(parent, above)[at] - scorer.score(parent, above)) / scorer.tolerance
        if gain > _LEAST_GAIN:
            heapq.heappush(self.queue, _Move(-round(gain), reverses, parent, child, parents, self.graph[parent]))
