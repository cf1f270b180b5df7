"""Regressing a real variable on its parents and each of many candidates at once: `counting.py` for real children.

There is a regression for each configuration of the discrete parents. With no discrete parent, all come from one
covariance matrix, and the rows are not read again.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from bnlang.core.normals import VARIANCE_FLOOR
from bnlang.learning.structure.local_models import cells, configurations
from bnlang.learning.structure.subsample import Column

_MOST_COVARIED = 2048  # real columns whose whole covariance matrix is kept
_CHUNK_CELLS = 2**22


class Fits(NamedTuple):
    """A family's maximum likelihood with each candidate. The arrays are (candidates,)."""

    log_likelihood: np.ndarray
    corrected: np.ndarray  # less what a regression on few cases gains by chance
    pooled: np.ndarray  # and the same with one variance for all configurations
    coefficients: np.ndarray  # how many it fits
    variances: np.ndarray
    kurtosis: float  # of the child, whatever its parents. A normal has 3
    work: int  # roughly in nanoseconds


class BatchRegression:
    """For complete, standardised columns. The candidate `len(columns)` stands for no further parent."""

    def __init__(self, columns: Sequence[Column], weights: np.ndarray | None) -> None:
        self._columns, self._weights, self._rows = columns, weights, len(columns[0].values)
        self.total = float(self._rows if weights is None else weights.sum())
        self._is_discrete = np.array([*(bool(column.size) for column in columns), False])
        self._places = (~self._is_discrete).cumsum() - 1  # in `_values`
        self._shapes: dict[int, tuple[float, float]] = {}
        self._sharing = self
        self.is_covaried = self._places[-1] < _MOST_COVARIED

    def weighted(self, weights: np.ndarray) -> BatchRegression:
        other = BatchRegression(self._columns, weights)
        other._sharing = self
        return other

    @cached_property
    def _values(self) -> np.ndarray:
        """(real columns and then zeros, rows). They are centred, so that sums of products lose few digits."""
        if self._sharing is not self:
            return self._sharing._values
        values = np.array([*(column.values for column in self._columns if not column.size), np.zeros(self._rows)])
        values -= np.average(values, 1, self._weights)[:, None]
        return values

    @cached_property
    def _scatter(self) -> np.ndarray:
        weighted = self._values if self._weights is None else self._values * self._weights
        sums = weighted.sum(1)
        return weighted @ self._values.T - np.outer(sums, sums) / self.total

    def fits(self, child: int, parents: Sequence[int], candidates: np.ndarray) -> Iterator[tuple[np.ndarray, Fits]]:
        """In parts, each with the places of its candidates."""
        discrete = [self._columns[parent] for parent in parents if self._is_discrete[parent]]
        family = self._places[[*(parent for parent in parents if not self._is_discrete[parent]), child]]
        count, is_discrete = cells(discrete), self._is_discrete[candidates]
        keys = np.broadcast_to(configurations(discrete), self._rows) if discrete or is_discrete.any() else None
        step = max(_CHUNK_CELLS // (min(count, self._rows) * (len(family) + 1) ** 2), 1)
        real = np.flatnonzero(~is_discrete)
        for places in (real[start : start + step] for start in range(0, len(real), step)):
            others = self._places[candidates[places]]
            n, scatter, work = self._with_real(family, others, keys if discrete else None)
            regressors, counts = len(family) - (candidates[places] == len(self._columns)), np.full(len(places), count)
            lengths = np.full(len(places), n.size // len(places))
            yield places, self._fitted(child, n, scatter, lengths, regressors, counts, work)
        if keys is not None and len(places := np.flatnonzero(is_discrete)):
            found = list(self._with_discrete(family, [self._columns[one] for one in candidates[places]], keys))
            n, scatter = (np.concatenate(parts) for parts in zip(*found))
            lengths = np.array([len(part) for part, _ in found])
            counts = count * np.array([self._columns[one].size for one in candidates[places]])
            work = len(places) * (40_000 + 2 * self._rows * (len(family) + 1) ** 2)
            yield places, self._fitted(child, n, scatter, lengths, np.full(len(places), len(family) - 1), counts, work)

    def pruned(self, child: int, parents: list[int], penalty: float) -> list[int]:
        """Backward elimination among real columns: drop the weakest parent while it adds less than `penalty` nats."""
        places = self._places[[*parents, child]]
        scatter, kept = self._scatter[places[:, None], places], dict(enumerate(parents))
        scatter.flat[:: len(places) + 1] = scatter.diagonal() * (1 + 1e-9) + 1e-18  # copies would make it singular
        precision, least = np.linalg.inv(scatter), -math.expm1(-2 * penalty / self.total)
        while kept:
            last, diagonal = precision[-1].tolist(), precision.diagonal().tolist()
            explained, at = min((last[at] ** 2 / diagonal[at] / last[-1], at) for at in kept)  # partial r²
            if explained > least:
                break
            precision -= precision[at, :, None] * (precision[at] / diagonal[at])
            del kept[at]
        return list(kept.values())

    def _with_real(
        self, family: np.ndarray, others: np.ndarray, keys: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """For each candidate and configuration, the cases and the scatter of the candidate and the family."""
        width, every = len(family), np.concatenate([family, others])
        if keys is None and self.is_covaried:
            n, work = np.array([self.total]), 0
            crossed, squares = self._scatter[family[:, None], every][None], self._scatter[others, others][None]
        else:
            n, crossed, squares = self._grouped(every, width, np.zeros(self._rows, int) if keys is None else keys)
            work = self._rows * (20 + len(every) * (6 + width)) + 15_000 * len(n)
        scatter = np.empty((len(others), len(n), width + 1, width + 1))
        scatter[..., 1:, 1:], scatter[..., 0, 0] = crossed[..., :width], squares.T
        scatter[..., 0, 1:] = scatter[..., 1:, 0] = crossed[..., width:].transpose(2, 0, 1)
        return np.tile(n, len(others)), scatter.reshape(-1, width + 1, width + 1), work

    def _grouped(self, every: np.ndarray, width: int, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By configuration: the cases, the first `width` columns' scatter with all, and the others' with themselves."""
        order = keys.astype(np.min_scalar_type(keys.max())).argsort(kind="stable")
        weights = np.ones(self._rows) if self._weights is None else self._weights
        order = order[weights[order] > 0]
        values, weights = self._values[every].take(order, 1), weights[order]
        found = []
        for start, end in pairwise([0, *np.flatnonzero(np.diff(keys[order])) + 1, len(order)]):
            part, shares = values[:, start:end], weights[start:end]
            part -= (part @ shares / (n := shares.sum()))[:, None]
            found.append((n, (part[:width] * shares) @ part.T, np.square(part[width:]) @ shares))
        n, crossed, squares = map(np.array, zip(*found))
        return n, crossed, squares

    def _with_discrete(
        self, family: np.ndarray, others: Sequence[Column], keys: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each candidate, the cases and the family's scatter in each configuration that occurs."""
        values = self._values[family]
        weighted = values if self._weights is None else values * self._weights
        products = {(i, j): weighted[i] * values[j] for i, j in combinations_with_replacement(range(len(family)), 2)}
        for other in others:
            split = keys * other.size + other.values
            n = np.bincount(split, self._weights)
            occurs = np.flatnonzero(n)
            n, sums = n[occurs], [np.bincount(split, column)[occurs] for column in weighted]
            scatter = np.empty((len(n), len(family), len(family)))
            for (i, j), product in products.items():
                scatter[:, i, j] = scatter[:, j, i] = np.bincount(split, product)[occurs] - sums[i] * sums[j] / n
            yield n, scatter

    def _fitted(
        self,
        child: int,
        n: np.ndarray,
        scatter: np.ndarray,
        lengths: np.ndarray,
        regressors: np.ndarray,
        counts: np.ndarray,
        work: int,
    ) -> Fits:
        """Each candidate has `lengths` of the scatters, out of `counts` configurations. The rules are learning's."""
        overall, kurtosis = self._shape(child)
        squares, starts, floor = residual_squares(scatter), lengths.cumsum() - lengths, VARIANCE_FLOOR * overall
        slopes, coefficients = regressors.repeat(lengths), counts * (regressors + 1)
        pooled = np.maximum(np.add.reduceat(squares, starts) / self.total, floor)
        variances = np.empty((2, len(n)))
        variances[0] = np.where(n < slopes + 2, overall, np.maximum(squares / n, floor))
        variances[1] = np.where(self.total > 2 * coefficients, pooled, overall).repeat(lengths)
        logs = (squares / variances + n * np.log(math.tau * variances)) / -2
        # Hurvich and Tsai's (1989) correction, but to no less than the child's own mean and variance would give.
        chance = (slopes + 2) * (slopes + 3) / np.maximum(n - slopes - 3, 1e-9)
        corrected = np.maximum(logs - chance, np.minimum(logs, n * ((1 + math.log(math.tau * overall)) / -2)))
        separate, shared = np.add.reduceat(corrected, starts, 1)
        work += 150_000 + scatter.shape[-1] * (20_000 + 2 * scatter.size)
        return Fits(np.add.reduceat(logs[0], starts), separate, shared, coefficients, counts, kurtosis, work)

    def _shape(self, child: int) -> tuple[float, float]:
        """Its variance and its kurtosis."""
        if child not in self._shapes:
            values = self._columns[child].values
            squares = (values - np.average(values, weights=self._weights)) ** 2
            variance, fourth = (float(np.average(power, weights=self._weights)) for power in (squares, squares**2))
            self._shapes[child] = (variance, fourth / variance**2) if variance > 1e-100 else (1.0, 3.0)
        return self._shapes[child]


def residual_squares(scatter: np.ndarray) -> np.ndarray:
    """What the other columns leave of the last one's sum of squares, from (regressions, columns, columns).

    This is Gaussian elimination. A column that the earlier ones determine is passed over.
    """
    least = 1e-10 * np.linalg.diagonal(scatter) + 1e-18
    for at in range(scatter.shape[-1] - 1):
        pivot, column = scatter[:, 0, 0], scatter[:, 1:, 0]
        slopes = column / np.where(pivot > least[:, at], pivot, np.inf)[:, None]
        scatter = scatter[:, 1:, 1:] - slopes[:, :, None] * column[:, None]
    return np.maximum(scatter[:, 0, 0], 0)
