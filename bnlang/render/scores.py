"""Rows of data with the model's probabilities for them, and the ROC and calibration curves that they give."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

CALIBRATION_BINS = 10


class Roc(NamedTuple):
    false_rate: np.ndarray
    true_rate: np.ndarray

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.true_rate, self.false_rate))


class Cases(NamedTuple):
    """In random order, so that the first few are a fair sample."""

    truth: np.ndarray  # the index of each row's class, or -1
    weights: np.ndarray
    probabilities: np.ndarray  # (rows, classes shown)
    features: dict[str, np.ndarray]

    def roc(self, column: int, positive: int) -> Roc | None:
        """One class against the rest. Rows of equal score move the curve together. None if either side has no rows."""
        scores, hits, weights = self._labelled(column, positive)
        _, rank = np.unique(-scores, return_inverse=True)
        false, true = (np.r_[0, np.bincount(rank, weights * side).cumsum()] for side in (~hits, hits))
        return Roc(false / false[-1], true / true[-1]) if false[-1] and true[-1] else None

    def calibration(self, column: int, positive: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean probability and the share of the class, in each band of probability that has rows."""
        scores, hits, weights = self._labelled(column, positive)
        bins = int(np.clip(weights.sum() ** (1 / 3), 2, CALIBRATION_BINS))
        band = np.minimum((scores * bins).astype(int), bins - 1)
        total, predicted, observed = (np.bincount(band, weights * values) for values in (1, scores, hits))
        return predicted[total > 0] / total[total > 0], observed[total > 0] / total[total > 0]

    def _labelled(self, column: int, positive: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        known = self.truth >= 0
        return self.probabilities[known, column], self.truth[known] == positive, self.weights[known]
