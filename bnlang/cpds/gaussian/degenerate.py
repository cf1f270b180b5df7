"""Covariances for the rows of a table whose cases show no spread. `overall` has each child's variance over all rows."""

from __future__ import annotations

import numpy as np

from bnlang.core.normals import VARIANCE_FLOOR

ENOUGH_SPARE_CASES = 30  # so many values do not tie by chance
_SPARE_CASES_FOR_A_LINE = 3  # with fewer, the log-loss of a new case under least squares has no finite mean
_ROUNDING = 1e-12  # as a share of the overall sd in a value, or of the variance after solving for a line


def widened(cov: np.ndarray, n: np.ndarray, real_parents: int, overall: np.ndarray) -> np.ndarray:
    """A few values that tie, or lie on a line, do not show that the next one will.

    Such a row gets one imagined case with the mean covariance of the table's rows, as a count gets one from Laplace's
    rule. Where no row varies, that mean is 0 and the relation stays exact. `n` is NaN in a row that was written.
    """
    width = len(overall)
    spare = np.maximum(n - real_parents - width, 0)[..., None, None]  # cases beyond those that always fit exactly
    has_few = (spare < ENOUGH_SPARE_CASES) & (n >= real_parents + 2)[..., None, None]
    if not has_few.any():
        return cov
    cases = np.nan_to_num(n).ravel()
    pooled = (cases / cases.sum() @ cov.reshape(-1, width**2)).reshape(width, width)
    if width == 1:
        is_flat = cov <= _ROUNDING**2 * overall
        if real_parents:
            is_flat = (cov <= _ROUNDING * overall) | (spare < _SPARE_CASES_FOR_A_LINE)
        return np.where(has_few & is_flat, np.maximum(cov, pooled / (spare + 1)), cov)
    if np.maximum(cases - 1, 0).sum() < width:  # even all the rows together are too few to give the correlations
        pooled = np.diag(np.diagonal(pooled))
    units = np.outer(np.sqrt(overall), np.sqrt(overall))
    values, vectors = np.linalg.eigh(cov / units)
    onto_flat = (vectors * (values <= _ROUNDING)[..., None, :]) @ vectors.mT
    return np.where(has_few, cov + onto_flat @ (pooled / units) @ onto_flat * units / (spare + 1), cov)


def floored(cov: np.ndarray, overall: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """Lift eigenvalues to the floor, in units of the overall variances. A written density stays unless singular."""
    if cov.shape[-1] == 1:
        return np.where(sampled[..., None, None] | (cov == 0), np.maximum(cov, VARIANCE_FLOOR * overall), cov)
    variances = np.diagonal(cov, axis1=-2, axis2=-1)
    sds = np.sqrt(np.where(sampled[..., None] | (variances == 0), overall, variances))
    units = sds[..., :, None] * sds[..., None, :]
    values, vectors = np.linalg.eigh(cov / units)
    lifted = (vectors * np.maximum(values, VARIANCE_FLOOR)[..., None, :]) @ vectors.swapaxes(-1, -2)
    return np.where(values[..., :1, None] < VARIANCE_FLOOR, lifted * units, cov)
