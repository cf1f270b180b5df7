"""Weighted samples that are built up a variable at a time (sequential Monte Carlo)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bnlang.errors import BnError
from bnlang.inference.forward import Drawn

_LEAST_SHARE = 1 / 3  # of the particles that must be effective, or else they are resampled


class Unestimable(BnError):
    """The samples cannot tell."""


class Particles:
    """The mean of their weights is an unbiased estimate of P(evidence)."""

    def __init__(self, count: int, rng: np.random.Generator, log_weight: float) -> None:
        self.count, self.rng = count, rng
        self.columns: Drawn = {}
        self.logs = np.full(count, log_weight)
        self.lineages: np.ndarray | None = None  # after resampling: the first particle that each one descends from

    def weigh(self, logs: Any) -> None:
        self.logs = self.logs + logs

    def resample_if_uneven(self) -> None:
        """Spend the particles where the weight is, by systematic resampling. Call it only if more weights will come."""
        if 0 < effective(weights := weights_of(self.logs)) < _LEAST_SHARE * self.count:
            chosen = resampled(weights, self.count, self.rng)
            self.columns.update({one: cells[chosen] for one, cells in self.columns.items() if np.ndim(cells)})
            self.lineages = chosen if self.lineages is None else self.lineages[chosen]
            self.logs = np.full(self.count, self.logs.max() + np.log(weights.mean()))


Sampler = Callable[[int, np.random.Generator], Particles]  # draws so many


def weights_of(logs: np.ndarray) -> np.ndarray:
    """The largest along the last axis is 1, unless all are 0."""
    return np.exp(logs - logs.max(-1, keepdims=True, initial=-1e300))


def effective(weights: np.ndarray) -> float:
    """Kish's effective number of samples."""
    largest = weights.max()
    return float((weights / largest).sum() ** 2 / np.square(weights / largest).sum()) if largest else 0.0


def resampled(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices, each about as often as its share of the weight says (systematic resampling)."""
    bounds = weights.cumsum()
    return np.searchsorted(bounds[:-1] / bounds[-1], (np.arange(count) + rng.random()) / count, "right")
