"""The one scoring routine: each method asks it what a variable scores with some parents, and with one more."""

from __future__ import annotations

from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from bnlang.learning.structure.sample import Sample
from bnlang.learning.structure.scoring import fits
from bnlang.learning.structure.scoring.counting import Counter
from bnlang.learning.structure.scoring.scores import Score

Graph = list[int]  # each variable's parents, as a mask with a bit for each

MAX_CELLS = 2**20  # of a table that a search builds
_CHUNK_CELLS = 2**20


class Rules(NamedTuple):
    required: Graph
    allowed: np.ndarray  # [child, parent]: whether this edge may be added
    max_parents: int


def members(mask: int) -> list[int]:
    found = []
    while mask:
        found.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return found


def parents_first(graph: Graph) -> list[int]:
    return list(TopologicalSorter(dict(enumerate(map(members, graph)))).static_order())


class Families:
    """Scores on a complete sample, each worked out once. `work` is their cost so far, roughly in nanoseconds."""

    def __init__(self, sample: Sample, rules: Rules, score: Score) -> None:
        self.sample, self.rules, self.size = sample, rules, len(sample.columns)
        self.tie = max(1e-4, 1e-9 * sample.total)  # far above rounding, which differs between machines
        self.work = 0.0
        self._score = score
        # Real columns have nothing to count. One more such column stands for "no extra parent".
        nothing = np.zeros(sample.rows, np.int8)
        codes = [column.values if column.size else nothing for column in sample.columns]
        self._counter = Counter(
            [*codes, nothing], [*(column.size or 1 for column in sample.columns), 1], sample.weights
        )
        self._varies = np.array([column.values.min() < column.values.max() for column in sample.columns])
        self._max_cells = min(max(4 * sample.total, 2**12), MAX_CELLS)
        self._extensions: dict[tuple[int, int], np.ndarray] = {}
        self._scores: dict[tuple[int, int], float] = {}

    def score(self, child: int, parents: int) -> float:
        if (child, parents) not in self._scores:
            self._scores[child, parents] = self._recalled(child, parents)
        return self._scores[child, parents]

    def extensions(self, child: int, parents: int) -> np.ndarray:
        """The score with each variable as one more parent; -inf where it may not be one."""
        if (child, parents) not in self._extensions:
            scores = np.full(self.size + 1, -np.inf)
            candidates = self._candidates(child, members(parents))
            if len(candidates) > 1:
                scores[candidates] = self._scored(child, members(parents), candidates)
                self._scores.setdefault((child, parents), float(scores[-1]))
            self._extensions[child, parents] = scores[:-1]
        return self._extensions[child, parents]

    def gains(self, child: int, parents: int) -> np.ndarray:
        return self.extensions(child, parents) - self.score(child, parents)

    def _recalled(self, child: int, parents: int) -> float:
        """From a smaller family's extensions if they have it, and otherwise counted."""
        for parent in members(parents):
            known = self._extensions.get((child, parents ^ 1 << parent))
            if known is not None and known[parent] > -np.inf:
                return float(known[parent])
        if self._counter.cells([*members(parents), child]) > MAX_CELLS:
            return 0.0  # the start model's, and too large to gain a parent: any constant will do
        return float(self._scored(child, members(parents), np.array([self.size]))[0])

    def _candidates(self, child: int, parents: list[int]) -> np.ndarray:
        room = self._max_cells // min(self._counter.cells([*parents, child]), 2 * MAX_CELLS)
        fit = self.rules.allowed[child] & self._varies & (self._counter.sizes[:-1] <= room)
        fit &= self._varies[child] & (len(parents) < self.rules.max_parents)
        fit[parents] = False
        return np.append(fit.nonzero()[0], self.size)

    def _scored(self, child: int, parents: list[int], candidates: np.ndarray) -> np.ndarray:
        scored = self._regressed if self.sample.columns[child].variable.is_real else self._counted
        return scored(child, parents, candidates) - self._score.edge_price * (len(parents) + (candidates < self.size))

    def _counted(self, child: int, parents: list[int], candidates: np.ndarray) -> np.ndarray:
        cells = min(self._counter.cells([*parents, child]), self.sample.rows) * int(
            self._counter.sizes[candidates].sum()
        )
        scores = []
        step = max(len(candidates) * _CHUNK_CELLS // cells, 1)
        for start in range(0, len(candidates), step):
            counts = self._counter.family(child, parents, candidates[start : start + step])
            scores.append(self._score.of_counts(counts))
            self.work += 300_000 + counts.work + self._score.work * counts.cells.size
        return np.concatenate(scores)

    def _regressed(self, child: int, parents: list[int], candidates: np.ndarray) -> np.ndarray:
        columns, scores = self.sample.columns, []
        for candidate in candidates:
            family = [columns[index] for index in (*parents, candidate, child) if index < self.size]
            fit, parameters = fits.log_likelihood(family, self.sample.weights)
            scores.append(fit - self._score.parameter_price * parameters)
            self.work += 200_000 + 5 * self.sample.rows * len(family) ** 2
        return np.array(scores)
