"""Integrating unobserved real variables out of linear equations whose residuals are standard normal.

They are eliminated one at a time by QR (the square-root information filter), which is linear in a chain's length and
loses no digits to units or offsets. Arrays have the configurations of the discrete parents first and the rows last.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bnlang.inference.gaussian.equations import HALF_LOG_TAU
from bnlang.inference.planning import ordering
from bnlang.system.threads import blas

_LEAST_PIVOT = 1e-6  # normal equations square the condition number, so below this they would lose digits


class ConditionalNormal(NamedTuple):
    """variable = gains @ others + offset + sd × noise, about the centres."""

    others: str
    gains: np.ndarray  # (configurations, 1, others)
    offset: np.ndarray  # (configurations, rows)
    sd: np.ndarray  # (configurations,)


class Integral:
    """A group whose unobserved variables have been integrated out, under one pattern of evidence."""

    def __init__(self, logs: np.ndarray, conditionals: dict[str, ConditionalNormal]) -> None:
        self.logs = logs  # (configurations, rows): the density of what is observed
        self.conditionals = conditionals  # of the unobserved variables, the last eliminated first

    @cached_property
    def means(self) -> dict[str, np.ndarray]:
        """Each (configurations, rows), about the variable's centre."""
        means: dict[str, np.ndarray] = {}
        for variable, (others, gains, offset, _) in self.conditionals.items():
            means[variable] = offset + (gains @ np.stack([means[one] for one in others], 1))[:, 0] if others else offset
        return means

    def draw(self, configurations: Any, rows: Any, scores: Callable[[str], np.ndarray]) -> dict[str, np.ndarray]:
        """The unobserved variables about their centres, from standard normal scores for each."""
        drawn: dict[str, np.ndarray] = {}
        for variable, (others, gains, offset, sd) in self.conditionals.items():
            start = offset[configurations, rows] + sd[configurations] * scores(variable)
            drawn[variable] = sum((gains[configurations, 0, at] * drawn[one] for at, one in enumerate(others)), start)
        return drawn

    def covariance(self, variables: str) -> np.ndarray:
        """(configurations, variables, variables), of unobserved variables that share a table."""
        return _block(self._cliques, variables)

    @cached_property
    def _cliques(self) -> dict[str, tuple[int, str, np.ndarray]]:
        """Takahashi's recursion: each variable's covariance with those that it was eliminated among."""
        cliques: dict[str, tuple[int, str, np.ndarray]] = {}
        for variable, (others, gains, _, sd) in self.conditionals.items():
            cov = np.zeros((len(sd), len(others) + 1, len(others) + 1))
            if others:
                cov[:, 1:, 1:] = _block(cliques, others)
                cov[:, 0, 1:] = cov[:, 1:, 0] = (gains @ cov[:, 1:, 1:])[:, 0]
            passed_on = (gains[:, 0] * cov[:, 0, 1:]).sum(1)
            rounding = 1e-14 * (gains[:, 0] ** 2 * np.linalg.diagonal(cov)[:, 1:]).sum(1)  # where the terms cancel
            cov[:, 0, 0] = sd**2 + passed_on * (passed_on > rounding)
            cliques[variable] = len(cliques), variable + others, cov
        return cliques


class RowIntegral(NamedTuple):
    """As an `Integral`, with a variance for each row."""

    logs: np.ndarray  # (configurations, rows)
    means: dict[str, np.ndarray]  # each (configurations, rows)
    variances: dict[str, np.ndarray]

    def covariance(self, variable: str) -> np.ndarray:
        return self.variances[variable][:, None]


_System = tuple[str, np.ndarray, np.ndarray]  # unobserved variables, their weights, and the rest of the residuals


def integrate(systems: list[_System], logs: np.ndarray) -> Integral:
    """Integrate out every unobserved variable, adding what that leaves to `logs`."""
    if not systems:
        return Integral(logs, {})
    variables = list(dict.fromkeys("".join(scope for scope, _, _ in systems)))
    scopes = [scope for scope, _, _ in systems]
    order = ordering.greedy(scopes, dict.fromkeys(variables, 2), [variables], ordering.min_size).variables
    rank = {variable: index for index, variable in enumerate(order)}.__getitem__
    buckets = defaultdict(list)
    for system in systems:
        buckets[min(system[0], key=rank)].append(system)
    conditionals = {}
    for variable in order:
        bucket = buckets.pop(variable)
        scope = "".join(sorted(set("".join(system[0] for system in bucket)), key=rank))
        weights, residuals = _triangular(scope, bucket)
        pivot = weights[:, 0, :1]
        gains = -weights[:, :1, 1:] / pivot[..., None]
        conditionals[variable] = ConditionalNormal(scope[1:], gains, -residuals[:, 0] / pivot, 1 / abs(pivot[:, 0]))
        logs += HALF_LOG_TAU - np.log(abs(pivot)) - half_squares(residuals[:, weights.shape[1] :])
        if scope[1:]:
            buckets[scope[1]].append((scope[1:], weights[:, 1:, 1:], residuals[:, 1 : weights.shape[1]]))
    return Integral(logs, dict(reversed(conditionals.items())))


@blas.on_one_thread()
def integrate_rows(
    reals: str, weights: np.ndarray, bias: np.ndarray, log_scale: np.ndarray, centred: np.ndarray
) -> RowIntegral | None:
    """Where nearly every row has its own gaps, it is far quicker to solve all their normal equations in batched calls.

    `weights` is (configurations, equations, reals). The result is None if it would lose digits, as beside a definition.
    """
    is_gap = np.isnan(centred)
    means = np.repeat(np.where(is_gap, 0, centred)[None], len(weights), 0)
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
    logs -= half_squares(weights @ means + bias)
    return RowIntegral(logs, *(dict(zip(reals, one.swapaxes(0, 1))) for one in (means, variances)))


def _triangular(scope: str, systems: list[_System]) -> tuple[np.ndarray, np.ndarray]:
    """The systems stacked and rotated: triangular weights, and residuals whose extra rows no variable can move."""
    residuals = np.concatenate([system[2] for system in systems], 1)
    weights = np.zeros((*residuals.shape[:2], len(scope)))
    row = 0
    for variables, block, _ in systems:
        weights[:, row : row + block.shape[1], [scope.index(variable) for variable in variables]] = block
        row += block.shape[1]
    # Householder reflections keep the small rows' digits only if the large rows come first.
    heaviest = np.argsort(-abs(weights[..., :1]), axis=1, kind="stable")
    weights, residuals = np.take_along_axis(weights, heaviest, 1), np.take_along_axis(residuals, heaviest, 1)
    basis, triangle = np.linalg.qr(weights)
    along = basis.swapaxes(1, 2) @ residuals
    if row <= len(scope):
        return triangle, along
    return triangle, np.concatenate([along, residuals - basis @ along], 1)


def half_squares(residuals: np.ndarray) -> np.ndarray:
    return np.einsum("cer,cer->cr", residuals, residuals) / 2


def _block(cliques: Mapping[str, tuple[int, str, np.ndarray]], variables: str) -> np.ndarray:
    _, scope, cov = max((cliques[variable] for variable in variables), key=lambda clique: clique[0])
    columns = [scope.index(variable) for variable in variables]
    return cov[:, columns][:, :, columns]
