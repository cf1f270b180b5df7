"""Following EM's steps to their fixed point in few of them, by squared extrapolation (Varadhan and Roland's SQUAREM)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from bnlang.learning.expected import Expected
from bnlang.learning.statistics import Statistics
from bnlang.network import Moments

TOLERANCE = 1e-4  # the distance left to go, in probability or in standard deviations


class Ascent:
    """One run of EM, which can be paused. `statistics` always come straight from an E-step."""

    def __init__(self, step: Callable[[Statistics], Expected], case: float, start: Statistics) -> None:
        """`case` is the weight of one row."""
        self._step = step
        self._case = case
        self.statistics = start
        self.objective = -np.inf
        self.steps = 0
        self.converged = False
        self._reach = 4.0

    def climb(self, until: int) -> Self:
        if not self.steps:
            self._advance(self.statistics)
        while not self.converged and self.steps < until:
            self._cycle()
        return self

    def _advance(self, start: Statistics) -> np.ndarray:
        self.steps += 1
        self.objective, self.statistics = self._step(start)
        return _flat(self.statistics)

    def _cycle(self) -> None:
        x0 = _flat(self.statistics)
        x1 = self._advance(self.statistics)
        x2 = self._advance(self.statistics)
        units, masses = _units(self.statistics, self._case)
        r, v = x1 - x0, x2 - x1 - (x1 - x0)
        a = min(max(np.linalg.norm(r * units) / (np.linalg.norm(v * units) or np.inf), 1), self._reach)
        if abs((x2 - x1) * units).max() * a < TOLERANCE:
            self.converged = True
            return
        kept = self.objective, self.statistics
        x = x0 + 2 * a * r + a * a * v
        self._advance(_shaped(np.where(masses, np.maximum(x, x2 / 10), x), self.statistics))
        if self.objective < kept[0]:
            self.objective, self.statistics = kept
            self._reach = max(a / 4, 2)
        elif a == self._reach:
            self._reach *= 4


def _arrays(statistics: Statistics) -> list[np.ndarray]:
    return [*statistics.counts.values(), *(part for moments in statistics.moments.values() for part in moments)]


def _flat(statistics: Statistics) -> np.ndarray:
    return np.concatenate(_arrays(statistics), axis=None)


def _shaped(vector: np.ndarray, like: Statistics) -> Statistics:
    arrays = _arrays(like)
    ends = np.cumsum([array.size for array in arrays])
    parts = (vector[end - array.size : end].reshape(array.shape) for array, end in zip(arrays, ends))
    counts = {name: next(parts) for name in like.counts}
    return Statistics(counts, {name: Moments(next(parts), next(parts), next(parts)) for name in like.moments})


def _units(statistics: Statistics, case: float) -> tuple[np.ndarray, np.ndarray]:
    units, masses = Statistics({}, {}), Statistics({}, {})
    for name, counts in statistics.counts.items():
        units.counts[name] = (1 / (counts.sum(-1, keepdims=True) + case)).repeat(counts.shape[-1], -1)
        masses.counts[name] = np.ones(counts.shape, bool)
    for name, (n, mean, scatter) in statistics.moments.items():
        cases = (n + case)[..., None]
        sds = np.sqrt(np.diagonal(scatter, axis1=-2, axis2=-1) / cases) + 1e-9 * abs(mean)
        scale = np.divide(1, sds, out=np.zeros(sds.shape), where=sds > 0)
        units.moments[name] = Moments(
            1 / cases[..., 0], scale * n[..., None] / cases, (scale / cases)[..., None] * scale[..., None, :]
        )
        masses.moments[name] = Moments(
            np.ones(n.shape, bool),
            np.zeros(mean.shape, bool),
            np.broadcast_to(np.eye(mean.shape[-1], dtype=bool), scatter.shape),
        )
    return _flat(units), _flat(masses)
