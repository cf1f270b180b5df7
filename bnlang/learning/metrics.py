"""The scores of predictions, summed over batches in bounded memory."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from bnlang.core import Loss, Variable, most_probable
from bnlang.core.normals import Moments
from bnlang.core.probabilities import MAX_CELLS
from bnlang.cpds.terms.design import moments_of
from bnlang.data import Histogram
from bnlang.errors import TooLarge, clipped
from bnlang.learning.predict import INTERVAL
from bnlang.learning.scorecard import Evaluation, RealEvaluation

RANKED_SCORES = 2**20  # distinct probabilities that AUC tells apart, over all classes; past that, the nearest tie

_HALF = np.float64(0.5).view(np.int64)


class Scores:
    def __init__(self, target: Variable, loss: Loss | None) -> None:
        classes = len(target.states)
        if classes**2 > MAX_CELLS:
            cause = f"{clipped(target.name)} has {classes:,} states, and a confusion matrix may have 10^8 cells"
            raise TooLarge(cause, "group its labels, or score the output of `predict`")
        self.classes, self.loss = target.states, loss
        self.confusion = np.zeros((classes, classes))
        self.rankings = [Histogram(max(RANKED_SCORES // classes, 2**10)) for _ in range(classes)]
        self.model, self.baseline = np.zeros((2, 3))  # sums of log-loss, of hits and of loss

    def add(self, truth: np.ndarray, probabilities: np.ndarray, logs: np.ndarray, weights: np.ndarray) -> None:
        """`logs` are those of the true classes' probabilities, which may themselves have underflowed."""
        np.add.at(self.confusion, (truth, most_probable(probabilities)), weights)
        self.model += self._sums(truth, probabilities, logs, weights)
        for label, ranking in enumerate(self.rankings):
            # The real part sums the weight of this class, and the imaginary part that of the others.
            ranking.add(_rank_keys(probabilities[:, label]), np.where(truth == label, weights, weights * 1j))

    def add_baseline(self, totals: np.ndarray, prior: np.ndarray) -> None:
        """Score always predicting the prior, on rows whose classes have these total weights."""
        truth = np.flatnonzero(totals)
        with np.errstate(divide="ignore"):
            self.baseline += self._sums(truth, prior[None], np.log(prior[truth]), totals[truth])

    @property
    def totals(self) -> np.ndarray:
        return self.confusion.sum(1)

    def evaluation(self, unlabelled: float) -> Evaluation:
        totals = self.totals
        (log_loss, _, mean_loss), baseline = (sums / totals.sum() for sums in (self.model, self.baseline))
        present = np.flatnonzero(totals)  # a class that has no rows, or all of them, has no curve
        areas = [_area(self.rankings[label]) for label in present if len(present) > 1]
        is_whole = totals.sum() < 2**53 and not (self.confusion % 1).any()
        return Evaluation(
            self.classes,
            self.confusion.astype(np.int64) if is_whole else self.confusion,
            float(log_loss),
            sum(areas) / len(areas) if areas else math.nan,
            baseline_accuracy=float(baseline[1]),
            baseline_log_loss=float(baseline[0]),
            unlabelled=_amount(unlabelled),
            mean_loss=float(mean_loss) if self.loss else None,
            baseline_mean_loss=float(baseline[2]) if self.loss else None,
        )

    def _sums(self, truth: np.ndarray, probabilities: np.ndarray, logs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        losses = self.loss.costs[self.loss.best(probabilities), truth] if self.loss else 0
        return np.array([(values * weights).sum() for values in (-logs, most_probable(probabilities) == truth, losses)])


class RealScores:
    def __init__(self) -> None:
        self.model, self.baseline = np.zeros((2, 4))  # sums of squared errors, of errors, of log-loss and of hits
        self._truth = Moments.empty((), 1)

    @property
    def totals(self) -> np.ndarray:
        return self._truth.n

    def add(
        self, truth: np.ndarray, means: np.ndarray, ends: np.ndarray, logs: np.ndarray, weights: np.ndarray
    ) -> None:
        """`ends` are (2, rows), of the intervals, and `logs` the log-densities of the true values."""
        self._truth = self._truth.merged(moments_of(np.array([truth]), weights))
        self.model += self._sums(truth, means, ends, logs) @ weights

    def add_baseline(self, truth: np.ndarray, mean: float, sd: float, weights: np.ndarray) -> None:
        """Score always predicting this normal."""
        ends = mean + sd * np.array([NormalDist().inv_cdf(level) for level in INTERVAL])
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = -0.5 * ((truth - mean) / sd) ** 2 - np.log(sd * math.sqrt(math.tau))
        self.baseline += self._sums(truth, np.array(mean), ends, logs) @ weights

    @staticmethod
    def _sums(truth: np.ndarray, means: np.ndarray, ends: np.ndarray, logs: np.ndarray) -> np.ndarray:
        return np.array([(truth - means) ** 2, abs(truth - means), -logs, (ends[0] <= truth) & (truth <= ends[1])])

    def evaluation(self, unlabelled: float) -> RealEvaluation:
        rows, variance = float(self.totals), self._truth.scatter.item() / float(self.totals)

        def scores(sums: np.ndarray) -> dict[str, float]:
            squared, mae, log_loss, coverage = (sums / rows).tolist()
            r2 = 1 - squared / variance if variance else math.nan
            return {"rmse": math.sqrt(squared), "mae": mae, "r2": r2, "log_loss": log_loss, "coverage": coverage}

        return RealEvaluation(_amount(rows), _amount(unlabelled), scores(self.baseline), **scores(self.model))


def _amount(weight: float) -> float:
    return float(weight) if weight % 1 else int(weight)


def _rank_keys(probabilities: np.ndarray) -> np.ndarray:
    """Integers in the order of the probabilities. Without their low bits, they are as fine near 1 as near 0."""
    nearer = np.minimum(probabilities, abs(1 - probabilities)).view(np.int64)
    return np.where(probabilities <= 0.5, nearer, 2 * _HALF - nearer)


def _area(ranking: Histogram) -> float:
    """The AUC: the chance that a row of the class outranks one of the rest, with a tie counting half."""
    _, weights = ranking.buckets()
    inside, outside = weights.real / weights.real.sum(), weights.imag / weights.imag.sum()
    return min(float((inside * (np.cumsum(outside) - outside / 2)).sum()), 1.0)
