"""Integrating out gaps that differ from row to row, for all the rows at once.

`Group.solve` takes a pass over the tables for each pattern of gaps. Where nearly every row has its own, it is far
quicker to stack the group's equations in one matrix, and solve each row's few normal equations in one batched call.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bnlang.inference.gaussian.integration import HALF_LOG_TAU, Group
from bnlang.system.threads import blas

_LEAST_PIVOT = 1e-6  # normal equations square the condition number, so below this they would lose digits


class RowIntegral(NamedTuple):
    """As an `Integral`, with a variance for each row."""

    logs: np.ndarray  # (configurations, rows)
    means: dict[str, np.ndarray]  # each (configurations, rows)
    variances: dict[str, np.ndarray]

    def covariance(self, variable: str) -> np.ndarray:
        return self.variances[variable][:, None]


@blas.on_one_thread()
def solve_rows(group: Group, states: Mapping[str, Any], centred: np.ndarray) -> RowIntegral | None:
    """For rows that agree in their known states. None if that would lose digits, as it does beside a definition."""
    weights, bias, log_scale = _stacked(group, states)
    is_gap = np.isnan(centred)
    means = np.repeat(np.where(is_gap, 0, centred)[None], group.configurations, 0)
    precision, pulls = weights.mT @ weights, weights.mT @ (weights @ means + bias)
    variances, logs, counts = np.zeros(means.shape), log_scale.repeat(len(centred.T), 1), is_gap.sum(0)
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)[:, None]
        gaps = is_gap.T[rows[:, 0]].nonzero()[1].reshape(-1, count)
        blocks = precision[:, gaps[..., None], gaps[:, None]]  # (configurations, rows, gaps, gaps)
        try:
            pivots = np.linalg.diagonal(np.linalg.cholesky(blocks))
        except np.linalg.LinAlgError:
            return None
        if not (pivots**2 > _LEAST_PIVOT * np.linalg.diagonal(blocks)).all():
            return None
        covariances = np.linalg.inv(blocks)
        means[:, gaps, rows] = -(covariances @ pulls[:, gaps, rows, None])[..., 0]
        variances[:, gaps, rows] = np.linalg.diagonal(covariances)
        logs[:, rows[:, 0]] += (HALF_LOG_TAU - np.log(pivots)).sum(-1)
    logs -= ((weights @ means + bias) ** 2).sum(1) / 2
    return RowIntegral(logs, *(dict(zip(group.reals, one.swapaxes(0, 1))) for one in (means, variances)))


def _stacked(group: Group, states: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights (configurations, equations, reals), bias (configurations, equations, 1), and the summed log scales."""
    ends = np.cumsum([0, *(table.bias.shape[-1] for table in group.tables)])
    weights = np.zeros((group.configurations, ends[-1], len(group.reals)))
    bias, log_scales = np.zeros((2, *weights.shape[:2]))
    for table, columns, start, end in zip(group.tables, group.columns, ends, ends[1:]):
        index = group.index(table, states)
        weights[:, start:end, columns] = table.weights[index]
        bias[:, start:end], log_scales[:, start:end] = table.bias[index], table.log_scales[index]
    return weights, bias[..., None], log_scales.sum(1, keepdims=True)
