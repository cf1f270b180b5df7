"""The learning side of the CPD interface: which statistics a CPD needs, and how it is fitted to them.

Sufficient statistics add. So streaming, updates, folds, Dask and EM are written once, in `bnlang.learning`, and work
for any kind of CPD that has an `Estimator`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

if TYPE_CHECKING:
    from bnlang.core.cpd import CPD
    from bnlang.core.network import Network

Columns = Mapping[str, np.ndarray]  # state indices with -1 for a missing cell, or floats with NaN
Marginals = Mapping[str, np.ndarray]  # by variable: the count of each state, or else its mean and variance


def set_key(name: str) -> str:
    """Among columns, the key of the mask of the rows in which an experiment set this variable."""
    return f"e\u0301 set {name}"  # clashes with no variable, whose names are all in Unicode's composed form (NFC)


class Cases(NamedTuple):
    """What a learned CPD keeps of its data."""

    total: float
    by_row: np.ndarray | None = None  # (*discrete parents), NaN in a written row. None if it keeps only its fit
    counts: np.ndarray | None = None  # (*discrete parents, outcomes), where each case adds 1 to one of them
    own_prior: np.ndarray | bool = False  # the rows whose counts are mixed with an expert's numbers

    @classmethod
    def in_rows(cls, by_row: np.ndarray, counts: np.ndarray | None, own_prior: np.ndarray | bool = False) -> Cases:
        return cls(float(np.nansum(by_row)), by_row, counts, own_prior)

    @property
    def has_own_prior(self) -> bool:
        """Whether the data alone would not give the CPD again."""
        return bool(np.any(self.own_prior))

    @property
    def has_fractions(self) -> bool:
        """Whether it counts fractions of cases, as EM and weights leave."""
        if self.counts is None or self.by_row is None:
            return False
        return bool(((self.counts % 1 > 0).any(-1) & ~np.isnan(self.by_row) & np.logical_not(self.own_prior)).any())


class SufficientStatistic(Protocol):
    """One CPD's sufficient statistics: a named tuple of arrays, whose first axes are the discrete parents."""

    @property
    def n(self) -> np.ndarray:
        """The number of cases in each row."""

    def merged(self, other: Self) -> Self: ...
    def __iter__(self) -> Iterator[np.ndarray]: ...


S = TypeVar("S", bound=SufficientStatistic)


class Tally(Protocol):
    """Running statistics of several CPDs of one kind. Each takes the rows in which its own columns are observed."""

    def count(self, columns: Columns, weights: np.ndarray | None, has_missing: bool) -> Any:
        """What these rows would add. It changes nothing, so any thread may call it."""

    def add(self, counted: Any) -> None:
        """Takes the results of `count`, in row order."""

    def statistics(self) -> Mapping[str, SufficientStatistic]: ...


class Estimator(Generic[S]):
    """Learns one CPD of a network whose variables all have their kinds and states."""

    has_written_rows = False  # whether the CPD holds numbers that do not say how many cases they stand for
    update_obstacle = ""  # why data cannot be added to the CPD, if it cannot
    update_mend = "learn again from all the data, or mark it `fixed`"
    copies: Sequence[Estimator] = ()  # for the other CPDs of a shared table, whose statistics are added to its own

    def __init__(self, cpd: CPD, network: Network, confidence: float | None = None) -> None:
        """In an update a written row counts as `confidence` cases. With None, the CPD's numbers are replaced."""
        self.cpd, self.prior, self.confidence = cpd, network.prior, confidence
        self.name, self.columns = cpd.children[0], cpd.parents + cpd.children
        self.discrete = tuple(name for name in self.columns if not network.variables[name].is_real)
        self.real = tuple(name for name in self.columns if network.variables[name].is_real)
        self.shape = network.shape(self.discrete)
        self.size = math.prod(self.shape)

    # From complete data

    @property
    def statistic_shape(self) -> tuple[int, ...]:
        """The shape of the largest array in its statistic, to be checked against the limit on tables."""
        return self.shape

    @classmethod
    def tally(cls, estimators: Sequence[Self]) -> Tally:
        raise NotImplementedError

    def held(self, confidence: float) -> S | None:
        """The CPD's own numbers as a statistic, with each written row as this many cases. None if it has none."""
        raise NotImplementedError

    def check(self, statistic: S) -> None:
        """Raise if no CPD can be fitted to it."""

    def fit(self, statistic: S) -> CPD:
        raise NotImplementedError

    def corrected(self, fitted: Network, statistic: S) -> CPD | None:
        """A replacement for the fitted CPD, if it is wrong beside the network's other CPDs."""
        return None

    def column(self, columns: Columns, name: str) -> np.ndarray:
        """Where an experiment set the child, its cell is missing to its own CPD, which so skips the row."""
        if name != self.name or (is_set := columns.get(set_key(name))) is None:
            return columns[name]
        return np.where(is_set, np.nan if name in self.real else np.int8(-1), columns[name])

    def configurations(self, columns: Columns, has_missing: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's flat index into `shape`, and a mask of the rows that have one (None if all do)."""
        dtype = np.min_scalar_type(self.size)  # narrow integers are faster
        indices, observed = np.zeros(len(columns[self.name]), dtype), None
        for name, size in zip(self.discrete, self.shape):
            codes = self.column(columns, name)
            indices *= size
            np.add(indices, codes, out=indices, dtype=dtype, casting="unsafe")
            if has_missing and codes.min() < 0:
                observed = codes >= 0 if observed is None else observed & (codes >= 0)
        return indices, observed

    # Where EM starts

    def marginals(self, incomplete: Mapping[str, Any], complete: S) -> Marginals:
        """The children's marginals, from their own statistics in the incomplete rows and the CPD's in the rest."""
        raise NotImplementedError

    def smoothing(self, marginals: Marginals) -> S:
        """A few cases in every row, so that the start rules nothing out."""
        raise NotImplementedError

    def guess(self, marginals: Marginals, cases: float, noise: float, generator: np.random.Generator) -> S:
        """So many cases in every row, drawn about the marginals. `noise` is in log-odds or standard deviations."""
        raise NotImplementedError

    # In each step of EM. A run has its own copy of the estimator, which may remember earlier steps.

    def parameters(self, fitted: Network, statistic: S) -> Any:
        """What the E-step is to use: the full table, or `Normals` for real children."""
        raise NotImplementedError

    def with_idle_parent(self, name: str) -> CPD:
        """Its fitted CPD with a further first parent, of two states, that changes nothing."""
        raise NotImplementedError

    def expected(self, found: Any) -> S:
        """The E-step's result as a statistic. It finds counts shaped like the full table, or `Moments`."""
        return found

    def log_posterior(self, parameters: Any, statistic: S) -> float:
        """The log prior of the parameters plus the log-likelihood of these cases, up to a constant."""
        raise NotImplementedError

    def units(self, statistic: S, case: float) -> S:
        """For each number, the change that moves the CPD by about 1. `case` is the weight of a typical row of data."""
        raise NotImplementedError

    def nonnegative(self, statistic: S) -> S:
        """Masks of the numbers that cannot be negative."""
        return statistic._make([np.ones(part.shape, bool) for part in statistic])  # type: ignore[attr-defined]

    def collapsed_directions(self, statistic: S) -> int:
        """In how many directions a row has shrunk to no variance, which buys a likelihood without bound."""
        return 0

    def repaired(self, statistic: S) -> S:
        """EM's result, rid of any rounding error that a model file may not hold, and of digits that mean nothing."""
        return statistic

    def tidied(self, statistic: S) -> S:
        """Without the rounding error that adding fractions leaves, as in 0.1 + 0.2, so that a person can read it."""
        return statistic
