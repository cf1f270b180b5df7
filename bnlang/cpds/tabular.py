"""A full table: a row of probabilities, or of counts, for each combination of the parents' states."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np

from bnlang.core import Network
from bnlang.core.columns import occurrences
from bnlang.core.cpd import CPD, Factor, Mechanism
from bnlang.core.cpd.estimators import Cases, Columns, Estimator, Marginals
from bnlang.core.cpd.free_parameters import Parameter, Parameters
from bnlang.core.cpd.parameter_draws import DrawRequest, Posterior, rows_at
from bnlang.core.cpd.regression import Passes
from bnlang.core.cpd.written import DiscreteRows
from bnlang.core.labels import NUMBER
from bnlang.core.plates import like
from bnlang.core.probabilities import NO_PRIOR, Prior
from bnlang.cpds.counts import padded, short_counts, without_crumbs

_OFF_DIAGONAL = 1 - np.eye(32)


@dataclass(frozen=True, eq=False, repr=False)
class TabularCPD(CPD):
    kind = "discrete"

    values: np.ndarray  # (*parents, child): probabilities, or counts in the rows that `counted` marks
    counted: np.ndarray | bool = False  # one flag for all rows, or (*parents)
    dirichlet: np.ndarray | bool = False  # likewise, the counted rows that hold their own prior, so get no other
    short_state: int | None = field(default=None, kw_only=True)  # the one written, as in `P(x=yes) = 0.9`
    draws_from: CPD | None = field(default=None, kw_only=True)  # the formula behind its numbers, if that holds draws

    @property
    def cells(self) -> int:
        return self.values.size

    @property
    def free_parameters(self) -> int:
        if self.is_defined:
            return 0
        return self.values.size - math.prod(self.values.shape[:-1])

    def table(self, network: Network) -> np.ndarray:
        if self.counted is False:
            return self.values
        if self.counted is True and self.dirichlet is False:
            return network.prior.smooth(self.values)
        return self.probabilities_at(network.prior, ...)

    def factors(self, network: Network) -> list[Factor]:
        """The default, less one call: a model's first question asks this of every table that it needs."""
        return [(self.parents + self.children, self.values if self.counted is False else self.table(network))]

    def probabilities_at(self, prior: Prior, rows: Any) -> np.ndarray:
        """Of the rows at this index."""
        counted, dirichlet = (
            np.broadcast_to(flags, self.values.shape[:-1])[rows][..., None] for flags in (self.counted, self.dirichlet)
        )
        values = self.values[rows]
        smoothed = np.where(dirichlet, NO_PRIOR.smooth(values), prior.smooth(values, self.values.size))
        return np.where(counted, smoothed, values)

    def written(self, network: Network) -> DiscreteRows:
        return DiscreteRows(self.values, self.counted, self.dirichlet)

    def mechanism(self, network: Network, changed: Set[str]) -> Mechanism | None:
        return like(self.draws_from, self).mechanism(network, changed) if self.draws_from else None

    @property
    def cases(self) -> Cases | None:
        if self.counted is False or not np.any(self.counted):
            return None
        return Cases.in_rows(np.where(self.counted, self.values.sum(-1), np.nan), self.values, self.dirichlet)

    def parameters(self, network: Network) -> Parameters:
        return Entries(self, network)

    def posterior(self, network: Network, passes: Passes) -> Posterior:
        return Dirichlet(self, network)


class Entries(Parameters):
    cpd: TabularCPD

    def are_ranked(self) -> np.ndarray:
        """Those that somebody wrote: not a rule's zeros and ones, nor what a formula works out.

        In a row of two entries, one stands for both.
        """
        cpd, network = self.cpd, self.network
        table = cpd.table(network)
        is_written = np.ones(1, bool)
        if cpd.parents and not table.all():
            is_written = np.count_nonzero(table, -1, keepdims=True) > 1
        if cpd.origin:
            numbers = re.findall(rf"(?<![\w.]){NUMBER.pattern}", cpd.origin.text)
            is_written = is_written & np.isin(table, [abs(float(number)) for number in numbers])
        if table.shape[-1] != 2:
            return np.broadcast_to(is_written, table.shape).ravel()
        is_written = np.broadcast_to(is_written, table.shape)
        prefers_first = table[..., 0] < table[..., 1] if cpd.short_state is None else cpd.short_state == 0
        is_first = is_written[..., 0] & (prefers_first | ~is_written[..., 1])
        return np.stack([is_first, is_written[..., 1] & ~is_first], -1).ravel()

    def derivatives(self, gradients: Sequence[np.ndarray]) -> np.ndarray:
        return derivatives_in_rows(self.cpd.table(self.network), gradients[0]).ravel()

    def described(self, index: int, derivative: float) -> Parameter:
        cpd, network = self.cpd, self.network
        cell = np.unravel_index(index, cpd.values.shape)
        *row, state = (network.variables[name].states[at] for name, at in zip(cpd.parents + cpd.children, cell))
        value = cpd.values[cell] if cpd.counted is False else cpd.probabilities_at(network.prior, cell[:-1])[cell[-1]]
        return Parameter(cpd.children[0], state, dict(zip(cpd.parents, row)), float(value), derivative)


def derivatives_in_rows(rows: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """As an entry grows, the rest of its row shrinks in proportion (Chan and Darwiche 2002), or evenly if all 0."""
    width = rows.shape[-1]
    if width <= 2:  # the other entry, if there is one, makes all the room
        return gradient - gradient[..., ::-1]
    rows, gradient = rows.reshape(-1, width), gradient.reshape(-1, width)
    rest, weighted, plain = _sums_of_others(np.array([rows, rows * gradient, gradient]))
    return gradient - np.divide(weighted, rest, out=plain / (width - 1), where=rest > 0)


def _sums_of_others(rows: np.ndarray) -> np.ndarray:
    """For each entry, the sum of the others in its row. Subtracting an entry near 1 from the total would lose it."""
    if rows.shape[-1] <= len(_OFF_DIAGONAL):  # several times quicker on short rows
        return rows @ _OFF_DIAGONAL[: rows.shape[-1], : rows.shape[-1]]
    sums = np.zeros(rows.shape)
    np.add.accumulate(rows[..., :-1], -1, out=sums[..., 1:])
    sums[..., -2::-1] += np.add.accumulate(rows[..., :0:-1], -1)
    return sums


class Counts(NamedTuple):
    values: np.ndarray  # (*parents, child)

    @property
    def n(self) -> np.ndarray:
        return self.values.sum(-1)

    def merged(self, other: Counts) -> Counts:
        return Counts(self.values + other.values)


class TabularEstimator(Estimator[Counts]):
    """Keeps the counts as they are: the prior is added when the table is used."""

    def __init__(self, cpd: CPD, network: Network, confidence: float | None = None) -> None:
        super().__init__(cpd, network, confidence)
        self._written = cpd if isinstance(cpd, TabularCPD) else None
        self._dirichlet: np.ndarray | bool = False  # the rows whose prior is an expert's numbers, not the model's
        if self._written and confidence is not None:
            is_written = np.logical_not(self._written.counted)
            self.has_written_rows = bool(is_written.any())
            own = self._written.dirichlet | (is_written & (confidence > 0))
            if own.any():
                self._dirichlet = padded(np.broadcast_to(own, self._written.values.shape[:-1]), self.shape[:-1])

    @cached_property
    def _pseudocounts(self) -> np.ndarray:
        return np.where(self._dirichlet, 0.0, self.prior.pseudocount(self.size))[..., None]

    @classmethod
    def tally(cls, estimators: Sequence[Self]) -> _CountTally:
        return _CountTally(estimators)

    def held(self, confidence: float) -> Counts | None:
        if self._written is None:
            return None
        cases = np.where(self._written.counted, 1.0, confidence)
        return Counts(padded(self._written.values * cases[..., None], self.shape))

    def fit(self, statistic: Counts) -> CPD:
        return TabularCPD(self.cpd.children, self.cpd.parents, statistic.values, True, self._dirichlet)

    def marginals(self, incomplete: Mapping[str, Any], complete: Counts) -> Marginals:
        return {self.name: incomplete[self.name].values} if self.name in incomplete else {}

    def smoothing(self, marginals: Marginals) -> Counts:
        return Counts(np.broadcast_to(np.maximum(0.5 - self._pseudocounts, 0), self.shape))

    def guess(self, marginals: Marginals, cases: float, noise: float, generator: np.random.Generator) -> Counts:
        shares = (marginals[self.name] + 1) * generator.lognormal(0, noise, self.shape)
        return Counts(cases * shares / shares.sum(-1, keepdims=True))

    def parameters(self, fitted: Network, statistic: Counts) -> np.ndarray:
        return fitted.probabilities(self.name)

    def with_idle_parent(self, name: str) -> CPD:
        cpd = cast(TabularCPD, self.cpd)
        return TabularCPD(cpd.children, (name, *cpd.parents), np.array([cpd.values] * 2), cpd.counted, cpd.dirichlet)

    def expected(self, found: np.ndarray) -> Counts:
        return Counts(found)

    def log_posterior(self, parameters: np.ndarray, statistic: Counts) -> float:
        logs = np.log(np.maximum(parameters, np.finfo(float).tiny))
        return float(np.vdot(statistic.values + self._pseudocounts, logs))

    def units(self, statistic: Counts, case: float) -> Counts:
        return Counts((statistic.n[..., None] + case).repeat(self.shape[-1], -1))

    def repaired(self, statistic: Counts) -> Counts:
        return Counts(short_counts(statistic.values, self._pseudocounts))

    def tidied(self, statistic: Counts) -> Counts:
        return Counts(without_crumbs(statistic.values))


class _CountTally:
    def __init__(self, estimators: Sequence[Estimator]) -> None:
        self._estimators = estimators
        self._totals = [np.zeros(estimator.size) for estimator in estimators]

    def count(self, columns: Columns, weights: np.ndarray | None, has_missing: bool) -> list[Any]:
        return [_counted(*one.configurations(columns, has_missing), one.size, weights) for one in self._estimators]

    def add(self, counted: list[Any]) -> None:
        for total, (cells, amounts) in zip(self._totals, counted):
            total[cells] += amounts

    def statistics(self) -> dict[str, Counts]:
        return {one.name: Counts(total.reshape(one.shape)) for one, total in zip(self._estimators, self._totals)}


def _counted(
    cells: np.ndarray, observed: np.ndarray | None, size: int, weights: np.ndarray | None
) -> tuple[np.ndarray | slice, np.ndarray]:
    """Which cells of a table gain how much. Where the table is far larger than the batch, only those that occur."""
    if observed is not None:
        cells, weights = cells[observed], None if weights is None else weights[observed]
    if size <= 16 * len(cells):
        return slice(None), occurrences(cells, size, weights)
    found, places = np.unique(cells, return_inverse=True)
    return found, np.bincount(places, weights)


class Dirichlet(Posterior):
    """A row of counts has a Dirichlet posterior. A row of written probabilities is certain."""

    cpd: TabularCPD

    def draw(self, draws: DrawRequest) -> CPD:
        cpd, rows = self.cpd, rows_at(self.cpd, draws.observed)
        counted, has_own_prior = (
            np.broadcast_to(flags, cpd.values.shape[:-1])[rows][..., None] for flags in (cpd.counted, cpd.dirichlet)
        )
        values = cpd.values[rows]
        weights = values + np.where(has_own_prior, 0, self.network.prior.pseudocount(cpd.values.size))
        drawn = draw_dirichlet(np.where(counted, weights, 1.0), draws)
        return TabularCPD(cpd.children, draws.parents(cpd.parents), np.where(counted, drawn, values))


def draw_dirichlet(weights: np.ndarray, draws: DrawRequest) -> np.ndarray:
    """Along the last axis. A row of zeros counts as one of ones."""
    weights = np.where(weights.any(-1, keepdims=True), weights, 1.0)
    shape = draws.shape + weights.shape
    if (weights >= 0.1).all():
        gammas = draws.rng.standard_gamma(weights, shape)
    else:  # a whole row could underflow. A gamma(a) is a gamma(a + 1) times a uniform to the power 1 / a.
        with np.errstate(divide="ignore", over="ignore"):
            logs = np.log(draws.rng.standard_gamma(weights + 1, shape)) - draws.rng.exponential(size=shape) / weights
        gammas = np.where(weights > 0, np.exp(np.maximum(logs - logs.max(-1, keepdims=True), -200)), 0)
    return gammas / (gammas @ np.ones(shape[-1]))[..., None]
