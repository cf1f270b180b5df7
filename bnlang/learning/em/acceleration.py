"""Following EM to its fixed point in few steps, by safeguarded Anderson acceleration (Walker and Ni 2011)."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from bnlang.core import Estimator
from bnlang.core.cpd.estimators import SufficientStatistic
from bnlang.learning.em.e_step import Expected
from bnlang.learning.statistics import Statistics
from bnlang.learning.streaming import Summary

HISTORY = 10  # past steps that predict the next; fewer if they would exceed HISTORY_CELLS
HISTORY_CELLS = 2**21
STEPS_PER_JUMP = 100  # about the most plain steps that one extrapolation stands for


class Run:
    """One run of EM, which can be paused. Its `statistics` always come straight from an E-step."""

    def __init__(
        self,
        estimators: Sequence[Estimator],
        step: Callable[[Statistics], Expected],
        start: Statistics,
        summary: Summary,
        tolerance: float,
    ) -> None:
        self.objective, self.statistics = -np.inf, start
        self.steps, self.converged = 0, False
        self._estimators = estimators
        self._iterations = self._iterate(step, min(1, summary.weight / summary.rows), tolerance)

    def advance(self, until: int) -> Self:
        while not self.converged and self.steps < until:
            self.converged = next(self._iterations)
            self.steps += 1
        return self

    def collapsed_directions(self) -> int:
        return sum(one.collapsed_directions(statistic) for one, statistic in self._pairs())

    def _iterate(self, step: Callable[[Statistics], Expected], case: float, tolerance: float) -> Iterator[bool]:
        """After each step, whether it has converged. `case` is the weight of a typical row of data."""
        self.objective, self.statistics = step(self.statistics)
        yield False
        point = plain = _vector(statistic for _, statistic in self._pairs())
        nonnegative = _vector(one.nonnegative(statistic) for one, statistic in self._pairs())
        # A jump that lowers the objective is undone. But a row of few cases takes the overall variance, and not its
        # likeliest one, so even a plain step may lose a little. A jump may lose `slack`, in proportion to that.
        jumped, slack = False, 0.0
        past: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=min(max(HISTORY_CELLS // point.size, 2), HISTORY))
        while True:
            objective, statistics = step(self._unflattened(point))
            slack = slack * 0.9 if jumped else STEPS_PER_JUMP * max(self.objective - objective, 0)
            if jumped and objective < self.objective - slack - 1e-12 * abs(self.objective):  # take the plain step
                point, jumped = plain, False
                past = deque([past[-1]], past.maxlen)
                yield False
                continue
            self.objective, self.statistics = objective, statistics
            plain = _vector(statistic for _, statistic in self._pairs())
            units = _vector(one.units(statistic, case) for one, statistic in self._pairs())
            units, move = np.where(units > 0, units, np.inf), plain - point
            past.append((plain, move))
            jumped = len(past) > 1
            point = plain + _jump(past, units) if jumped else plain
            point = np.where(nonnegative, np.maximum(point, plain / 10), point)  # a count of 0 could never grow again
            yield jumped and max(abs(move / units).max(), abs((point - plain) / units).max()) < tolerance

    def _pairs(self) -> Iterator[tuple[Estimator, SufficientStatistic]]:
        return ((one, self.statistics[one.name]) for one in self._estimators)

    def _unflattened(self, vector: np.ndarray) -> Statistics:
        statistics, end = Statistics(), 0
        for estimator, like in self._pairs():
            parts = []
            for part in like:
                parts.append(vector[end : end + part.size].reshape(part.shape))
                end += part.size
            statistics[estimator.name] = like._make(parts)  # type: ignore[attr-defined]
        return statistics


def _vector(statistics: Iterable[SufficientStatistic]) -> np.ndarray:
    return np.concatenate([part for statistic in statistics for part in statistic], axis=None)


def _jump(past: deque[tuple[np.ndarray, np.ndarray]], units: np.ndarray) -> np.ndarray:
    """From the latest point to the mixture of the past ones whose moves most nearly cancel."""
    points, moves = map(np.array, zip(*past))
    moves /= units
    jump = -np.linalg.lstsq(np.diff(moves, axis=0).T, moves[-1], rcond=1e-7)[0] @ np.diff(points, axis=0)
    return jump if (jump / units) @ moves[-1] >= 0 else -jump  # a fixed point behind us is a saddle: leave it
