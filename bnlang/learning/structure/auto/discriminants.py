"""Columns of real numbers as a normal in each class, which beats bins where it fits and the classes are tight."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.normals import VARIANCE_FLOOR, Moments
from bnlang.cpds import estimator_for
from bnlang.cpds.terms.design import moments_of
from bnlang.learning.structure.auto.log_odds import Labels
from bnlang.learning.structure.subsample import Column

_MOST_SKEW = 0.4  # within the classes, beyond two standard errors


def suits_a_normal(column: Column, labels: Labels) -> bool:
    """A normal that is fitted to a long tail, or to one value with few exceptions, is too sure of the next outlier."""
    known = ~column.missing
    values, codes, weights = column.standardised().values[known], labels.codes[known], labels.weights[known]
    n = np.bincount(codes, weights, labels.classes)[codes]
    residuals = values - np.bincount(codes, weights * values)[codes] / n
    squares = residuals**2
    variances = np.bincount(codes, weights * squares)[codes] / n
    farthest = 1.5 + np.sqrt(2 * np.log(np.maximum(n, 1)))  # in standard deviations, well beyond a normal's
    _, ties = np.unique(values + 4 * codes, return_inverse=True)
    is_odd = (squares > farthest**2 * variances) | (np.bincount(ties, weights)[ties] > 0.75 * n)
    skewness = np.average((residuals / np.sqrt(variances + 1e-30)) ** 3, weights=weights)
    return not (is_odd & (n >= 2)).any() and abs(skewness) < _MOST_SKEW + 2 * np.sqrt(6 / weights.sum())


class Shrinkage(NamedTuple):
    """Of a joint normal's covariances, as in regularised discriminant analysis (Friedman 1989)."""

    pooling: float  # the share of the covariance that all classes have together
    diagonal: float  # the share that is taken off each correlation

    def of(self, moments: Moments) -> Moments:
        pooled = moments.scatter.sum(0) * (moments.n / (moments.n.sum() or 1))[:, None, None]
        scatter = moments.scatter + self.pooling * (pooled - moments.scatter)
        return moments._replace(scatter=scatter * (1 - self.diagonal * (1 - np.eye(scatter.shape[-1]))))

    def of_table(self, table: CPD, network: Network) -> CPD:
        estimator = estimator_for(table, network)
        return estimator.fit(self.of(cast(Moments, estimator.held(0))))


SHRINKAGES = [Shrinkage(pooling, diagonal) for pooling in (1, 0.5, 0) for diagonal in (0.25, 0)]


def held_out_densities(columns: Sequence[Column], labels: Labels, shrinkage: Shrinkage | None) -> np.ndarray:
    """(classes, rows): each row's log-density under the normals of the other folds, less the largest.

    With a `shrinkage` the normal is joint, and no cell may be missing.
    """
    values = np.array([column.standardised().values for column in columns])
    values = (values - np.nanmean(values, 1, keepdims=True)) / np.nanstd(values, 1, keepdims=True)
    if shrinkage:
        logs = _joint_densities(values, labels, shrinkage)
    else:
        logs = np.zeros((labels.classes, len(labels.codes)))
        for column, known in zip(values, ~np.isnan(values)):
            logs[:, known] += _joint_densities(column[None, known], labels.taken(known), Shrinkage(0, 0))
    return logs - logs.max(0)


def _joint_densities(values: np.ndarray, labels: Labels, shrinkage: Shrinkage) -> np.ndarray:
    logs, unit = np.empty((labels.classes, len(labels.codes))), np.eye(len(values))
    for fold in np.unique(labels.folds):
        tested = labels.folds == fold
        learned = labels.indicators & ~(tested & (fold >= 0))
        by_class = zip(*(moments_of(values[:, rows], labels.weights[rows]) for rows in learned))
        n, means, scatter = shrinkage.of(Moments(*map(np.array, by_class)))
        counts = n[:, None, None]
        factors = np.linalg.cholesky(
            np.where(counts < 2, unit, scatter / np.maximum(counts, 2) + VARIANCE_FLOOR * unit)
        )
        residuals = np.linalg.inv(factors) @ (values[:, tested] - means[..., None])
        logs[:, tested] = (residuals**2).sum(1) / -2 - np.log(factors.diagonal(0, 1, 2)).sum(1, keepdims=True)
    return logs
