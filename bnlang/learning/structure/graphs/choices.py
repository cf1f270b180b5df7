"""The sets of parents worth considering for one variable. The list grows only where a search goes."""

from __future__ import annotations

import math
from bisect import insort

from bnlang.learning.structure.scoring.families import Families, members

Choice = tuple[float, int]  # a cost, which is the score negated, and a mask of parents


class Choices:
    """`ranked` is cheapest first, and `using` has the same by parent. A set that a subset beats is of no use."""

    def __init__(self, families: Families, child: int) -> None:
        self.families, self._child, self._required = families, child, families.rules.required[child]
        self.ranked: list[Choice] = []
        self.using: dict[int, list[Choice]] = {}
        self._offered: set[int] = set()
        self._extended: set[int] = set()
        self._explored: set[int] = set()
        self._extend(self._required)

    def best(self, allowed: int) -> Choice:
        barred = ~allowed
        for choice in self.ranked:
            if not choice[1] & barred:
                return choice
        return math.inf, 0

    def saving(self, parent: int, allowed: int, cost: float) -> float:
        """How far below `cost` the best allowed set with this parent is."""
        barred = ~allowed
        for lower, parents in self.using[parent]:
            if lower >= cost:
                break
            if not parents & barred:
                return cost - lower
        return 0.0

    def explored_best(self, allowed: int) -> Choice:
        """The best allowed set, once every set one parent more, less or other than it has been scored."""
        while (choice := self.best(allowed))[1] not in self._explored:
            parents = choice[1]
            self._explored.add(parents)
            for fewer in [*(parents ^ 1 << parent for parent in members(parents & ~self._required)), parents]:
                self._extend(fewer)
        return choice

    def offer(self, parents: int, score: float) -> None:
        if parents not in self._offered:
            self._offered.add(parents)
            cost = -round(score / self.families.tie) * self.families.tie  # so that rounding does not rank equals
            self.families.work += 3_000 + 30 * len(self.ranked)
            if cost < self.best(parents)[0]:
                insort(self.ranked, (cost, parents))
                for parent in members(parents):
                    insort(self.using.setdefault(parent, []), (cost, parents))

    def _extend(self, parents: int) -> None:
        if parents not in self._extended:
            self._extended.add(parents)
            scores, own = self.families.extensions(self._child, parents), self.families.score(self._child, parents)
            self.offer(parents, own)
            for parent in (scores > own + self.families.tie).nonzero()[0].tolist():
                self.offer(parents | 1 << parent, float(scores[parent]))
