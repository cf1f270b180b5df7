"""A discrete or binned column as a predictor of the class: its terms, and tests of it alone and in pairs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, xlogy

from bnlang.core import Variable
from bnlang.learning.structure.auto.log_odds import Labels, Predictor
from bnlang.learning.structure.subsample import Column

_STEP_SD, _LABEL_SD = 1.0, 1.5  # of the priors, relative to that of a standardised slope
_BEYOND_CHANCE = 3  # standard deviations, by which a dependence must exceed what chance gives
_READABLE_CELLS = 150  # beyond which each cell of a table costs a nat
_MOST_PAIRED_STATES, _MOST_INTERACTING_STATES = 64, 16


class Feature:
    def __init__(self, column: Column, numbers: np.ndarray | None, labels: Labels) -> None:
        """`numbers` are the cells before they were binned."""
        self.variable, self.codes, self.size = column.variable, column.values.astype(np.intp), column.size
        self.name, self._labels, self._numbers = column.variable.name, labels, numbers
        self.counts = self.counts_with(None)[0]
        self.shares = (self.counts.sum(1) + 1e-9) / (self.counts.sum() + 1e-9 * self.size)

    def counts_with(self, parent: Feature | None) -> np.ndarray:
        """(the parent's states, its own, classes), in the rows that have both."""
        labels, rows = self._labels, parent.size if parent else 1
        cells = (parent.codes * self.size if parent else 0) + self.codes
        known = (self.codes >= 0) & (cells >= 0)
        places = (cells * labels.classes + labels.codes)[known]
        return np.bincount(places, labels.weights[known], rows * self.size * labels.classes).reshape(
            rows, self.size, -1
        )

    @cached_property
    def slope(self) -> np.ndarray | None:
        """Each state's standardised value, if they have any. A blank has the mean."""
        valued = self.size - self.variable.has_blank
        values = np.array(Variable.discrete(self.name, self.variable.states[:valued]).numbers if valued else ())
        if self._numbers is not None:
            known = self.codes >= 0
            codes, weights = self.codes[known], self._labels.weights[known]
            values = np.bincount(codes, weights * self._numbers[known], self.size) / (self.counts.sum(1) + 1e-300)
        elif self.variable.cuts:
            values = np.arange(valued, dtype=float)
        if not 2 < len(values) <= _MOST_PAIRED_STATES:
            return None
        values = values / (abs(values).max() or 1)
        values = np.pad(values - np.average(values, weights=self.shares[:valued]), (0, self.size - valued))
        return values / (math.sqrt(self.shares @ values**2) or 1)

    @cached_property
    def contrasts(self) -> np.ndarray:
        """(states, states - 1): uncorrelated features, the largest first, of steps in order or else of labels."""
        if self.slope is None:
            basis = np.eye(self.size) * _LABEL_SD
        else:
            basis = (self.slope[:, None] >= np.sort(self.slope)[1:]) * _STEP_SD * 2 / math.sqrt(self.size)
            if self.variable.has_blank:  # which need not be like the middle values
                basis = np.column_stack([basis, np.eye(self.size)[-1] * _LABEL_SD])
        basis -= self.shares @ basis
        return basis @ np.linalg.eigh(basis.T * self.shares @ basis)[1][:, : -self.size : -1]

    @cached_property
    def p_value(self) -> float:
        """Of independence from the class, by chi-squared over all the states, or over the slope alone."""
        counts = self.counts[:, self.counts.any(0)]
        totals, expected = counts.sum(0), np.outer(self.shares, counts.sum(0))
        states, others = np.count_nonzero(counts.any(1)) - 1, len(totals) - 1
        if states < 1 or others < 1:
            return 1.0
        found = chdtrc(states * others, ((counts - expected) ** 2 / expected).sum())
        if self.slope is not None:
            found = 2 * min(found, chdtrc(others, ((self.slope @ counts) ** 2 / totals).sum()))
        return min(float(found), 1.0)

    @cached_property
    def information(self) -> float:
        return float(_dependence(self.counts))

    def share_kept(self, effects: np.ndarray) -> float:
        """How much of its effect alone it keeps in these (states, classes) log-odds: their slope on its counts' own."""
        counts = self.counts + self.shares[:, None]
        alone = np.log(counts / counts.sum(0))
        alone -= self.shares @ alone
        alone -= alone.mean(1, keepdims=True)
        return float(self.shares @ (alone * effects).sum(1) / (self.shares @ (alone**2).sum(1) + 1e-12))

    @cached_property
    def indicators(self) -> sparse.csr_array:
        """(rows, states), with no entry for a missing cell."""
        return _indicators(self.codes, self.size)

    def indicators_with(self, parent: Feature | None) -> sparse.csr_array:
        """(rows, the parent's states times its own), with no entry for a row that lacks either."""
        if parent is None:
            return self.indicators
        cells = np.where((parent.codes < 0) | (self.codes < 0), -1, parent.codes * self.size + self.codes)
        return _indicators(cells, parent.size * self.size)

    def predictor(self, stand_in: Feature | None) -> Predictor:
        """A missing cell gets the states' probabilities given `stand_in`, another feature (regression calibration)."""
        states = self.indicators
        if (missing := self.codes < 0).any():
            given = stand_in.counts_with(self).sum(-1).T if stand_in else np.zeros((0, self.size))
            chances = np.vstack([given, np.zeros(self.size)]) + self.shares
            chances *= chances >= np.sort(chances)[:, -_MOST_PAIRED_STATES:][:, :1]  # the likeliest, to stay sparse
            chances /= chances.sum(1, keepdims=True)
            keys = stand_in.codes % len(chances) if stand_in else 0
            states = states + _indicators(np.where(missing, keys, -1), len(chances)) @ sparse.csr_array(chances)
        if not 1 < self.size <= _MOST_PAIRED_STATES:
            return Predictor(states, [sparse.eye_array(self.size) * _LABEL_SD])
        return Predictor(states, [self.contrasts] if self.slope is None else [self.slope[:, None], self.contrasts])


def pair_predictor(one: Feature, other: Feature) -> Predictor:
    return Predictor(other.indicators_with(one), [np.kron(one.contrasts, other.contrasts)])


def dependences(features: Sequence[Feature], labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """(features, features) twice: the log-likelihood that each pair gains by being dependent, less what chance gives.

    The first ignores the class. The second counts only what the class does not explain, as Mantel and Haenszel do.
    """
    found, rows, tested = np.zeros((2, len(features), len(features))), labels.folds >= 0, labels.tested
    small = [index for index, one in enumerate(features) if one.size <= _MOST_PAIRED_STATES]
    if small:
        states = sparse.hstack([features[index].indicators for index in small], "csr")[rows]
        counts = (states.T @ (states * tested.weights[:, None])).toarray()
        sizes = [features[index].size for index in small]
        firsts, owners = np.cumsum([0, *sizes])[:-1], np.arange(len(small)).repeat(sizes)
        by_class, totals = states.T @ (tested.indicators * tested.weights).T, _block_sums(counts, firsts)
        free = np.add.reduceat((np.add.reduceat(counts, firsts, 1) > 0).astype(int), firsts) - 1
        free = abs(free * free.T)
        costs = free / 2 + _BEYOND_CHANCE * np.sqrt(free / 2) + (free - _READABLE_CELLS).clip(0)
        for gains, margins in zip(found, (by_class.sum(1, keepdims=True), by_class)):
            shares = margins / (np.add.reduceat(margins, firsts)[owners] + 1e-300)
            expected = shares * margins.sum(0) @ shares.T
            expected *= (totals / (_block_sums(expected, firsts) + 1e-300))[np.ix_(owners, owners)]
            ratios = xlogy(counts, counts) - xlogy(counts, expected + 1e-300)
            gains[np.ix_(small, small)] = _block_sums(ratios, firsts) - costs
            np.fill_diagonal(gains, 0)
    return found[0], found[1]


def interactions(features: Sequence[Feature], labels: Labels, held_out: np.ndarray) -> np.ndarray:
    """(features, features): for the pairs that explain more of the residuals than chance could, by how much.

    It is a score test of each pair's prior variance, as a z-score.
    """
    found, rows, tested = np.zeros((len(features),) * 2), labels.folds >= 0, labels.tested
    small = [index for index, one in enumerate(features) if 1 < one.size <= _MOST_INTERACTING_STATES]
    if len(small) < 2:
        return found
    parts = [features[index] for index in small]
    columns = [one.indicators[rows] @ one.contrasts[:, : None if one.slope is None else 3] for one in parts]
    design, firsts = np.hstack(columns, dtype=np.float32), np.cumsum([0, *(one.shape[1] for one in columns)])[:-1]
    residuals = (tested.weights * (tested.indicators - np.exp(held_out))).astype(np.float32)
    excess = spread = np.zeros((design.shape[1],) * 2, np.float32)
    for residual, chances in zip(residuals[1:] if len(residuals) == 2 else residuals, np.exp(held_out)):
        noise = (residual**2 / np.maximum(tested.weights, 1) + tested.weights * chances * (1 - chances)) / 2
        scaled = design**2 * np.sqrt(noise, dtype=np.float32)[:, None]
        variances = scaled.T @ scaled
        excess, spread = excess + (design.T * residual @ design) ** 2 - variances, spread + 2 * variances**2
    scores = _block_sums(excess, firsts) / np.sqrt(_block_sums(spread, firsts) + 1e-12)
    found[np.ix_(small, small)] = np.where(scores > 2 + math.log(math.comb(len(small), 2)), scores, 0)
    return np.triu(found, 1) + np.triu(found, 1).T


def _dependence(counts: np.ndarray) -> float:
    """The log-likelihood that a table's two variables gain by being dependent, less what chance gives."""
    rows, columns, total = counts.sum(1), counts.sum(0), counts.sum()
    gain = xlogy(counts, counts).sum() - xlogy(rows, rows).sum() - xlogy(columns, columns).sum() + xlogy(total, total)
    return gain - (np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1) / 2


def _block_sums(matrix: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(np.add.reduceat(matrix, firsts, 1), firsts)


def _indicators(codes: np.ndarray, size: int) -> sparse.csr_array:
    known = codes >= 0
    return sparse.csr_array((np.ones(known.sum()), codes[known], np.append(0, known.cumsum())), (len(codes), size))
