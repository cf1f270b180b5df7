"""What a real variable's posterior is: a mixture, with one normal for each configuration of some discrete variables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnlang.inference.gaussian.groups import Group
from bnlang.inference.gaussian.integration import Integral


class Mixture(NamedTuple):
    """Arrays are (*any given variables, components)."""

    weights: np.ndarray  # which sum to 1
    centre: float  # kept apart, so that a large offset costs the spread no digits
    means: np.ndarray  # about the centre
    variances: np.ndarray

    @classmethod
    def of(cls, real: str, group: Group, integral: Integral, weights: np.ndarray, scope: str, given: int) -> Mixture:
        """`weights` has the axes of `scope`: so many given variables, and the rest of the group's switches."""
        order = [group.scope.index(variable) for variable in scope if variable in group.scope]
        index = tuple(slice(None) if variable in group.scope else None for variable in scope)
        means, variances = (
            np.broadcast_to(part.reshape(group.shape).transpose(order)[index], weights.shape)
            for part in (integral.means[real], group.variance(integral, real))
        )
        shape = (*weights.shape[:given], -1)
        return cls(weights.reshape(shape), group.centres[real], means.reshape(shape), variances.reshape(shape))

    @classmethod
    def point(cls, value: float, weights: np.ndarray) -> Mixture:
        """A variable with one value. `weights` is 1, or NaN where the given variables' states are impossible."""
        return cls(weights[..., None], value, np.zeros(1), np.zeros(1))

    @property
    def mean(self) -> np.ndarray:
        return self.centre + (self.weights * self.means).sum(-1)

    @property
    def sd(self) -> np.ndarray:
        offsets = self.means - (self.weights * self.means).sum(-1, keepdims=True)
        return np.sqrt((self.weights * (self.variances + offsets**2)).sum(-1))

    def quantiles(self, levels: Sequence[float]) -> np.ndarray:
        """(levels, *given). Weighted samples are a mixture too, of normals with no variance."""
        arrays = np.broadcast_arrays(self.weights, self.means, np.sqrt(self.variances))
        weights, means, sds = (array.reshape(-1, array.shape[-1]) for array in arrays)
        found = np.array([_quantiles(level, weights, means, sds) for level in levels])
        return self.centre + found.reshape(len(levels), *arrays[0].shape[:-1])

    def case(self, index: tuple[int, ...]) -> Mixture:
        """Given one combination of states."""
        weights, means, variances = np.broadcast_arrays(self.weights, self.means, self.variances)
        return Mixture(weights[index], self.centre, means[index], variances[index])

    def histogram(self, bins: int, tail: float = 0.001) -> tuple[np.ndarray, np.ndarray]:
        """With nothing given: the edges of equal bins over all but each `tail`, and the mean density in each.

        Both are empty if that leaves a single value.
        """
        from scipy.special import ndtr

        low, high = self.quantiles([tail, 1 - tail])
        if not low < high:
            return np.zeros(0), np.zeros(0)
        edges, sds = np.linspace(low, high, bins + 1), np.sqrt(self.variances)
        cuts = edges - self.centre
        cuts[[0, -1]] += np.array([-1e-9, 1e-9]) * (high - low)  # a value at either end counts
        with np.errstate(divide="ignore", invalid="ignore"):
            below = [np.sum(self.weights * np.nan_to_num(ndtr((cut - self.means) / sds))) for cut in cuts]
        return edges, np.diff(below) / np.diff(edges)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """At a value for each row. Samples have no density, so they get that of a normal with their mean and sd."""
        is_sample = ~self.variances.any(-1, keepdims=True)
        means = np.where(is_sample, self.mean[..., None] - self.centre, self.means)
        variances = np.where(is_sample, self.sd[..., None] ** 2, self.variances)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            squares = ((values - self.centre)[..., None] - means) ** 2 / variances
            logs = np.log(self.weights) - (squares + np.log(math.tau * variances)) / 2
            return np.logaddexp.reduce(np.where(self.weights > 0, logs, -np.inf), -1)


def _quantiles(level: float, weights: np.ndarray, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """For each row, by bisection between its components' own quantiles."""
    from statistics import NormalDist

    matters = weights > 1e-15
    own = means + sds * NormalDist().inv_cdf(level)
    low, high = own.min(1, initial=np.inf, where=matters), own.max(1, initial=-np.inf, where=matters)
    found, is_sample = np.where(matters.any(1), high, np.nan), ~(matters & (sds > 0)).any(1)
    if len(rows := np.flatnonzero(is_sample & (low < high))):
        order = means[rows].argsort(1)
        places = (np.take_along_axis(weights[rows], order, 1).cumsum(1) >= level).argmax(1)
        found[rows] = means[rows, order[np.arange(len(rows)), places]]
    if len(rows := np.flatnonzero(~is_sample & (low < high))):
        if len(rows) * weights.shape[1] > 100:
            from scipy.special import erfc
        else:  # importing scipy would take longer than all the rest of a query
            erfc = np.vectorize(math.erfc)
        low, high, weights, means = low[rows], high[rows], weights[rows], np.where(matters, means, 0)[rows]
        scales = np.where(matters, np.maximum(sds, 1e-300), 1)[rows] * math.sqrt(2)
        for _ in range(52):
            middle = (low + high) / 2
            with np.errstate(over="ignore"):
                is_past = (erfc((means - middle[:, None]) / scales) * weights).sum(1) >= 2 * level
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        found[rows] = high
    return found
