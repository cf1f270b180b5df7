"""The interface for learning a CPD that has a term for each parent, and so no small sufficient statistics.

Its gradient or its expected counts do add over rows, but they depend on the current fit. So it takes several passes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from bnlang.core.columns import is_blank
from bnlang.core.cpd import CPD
from bnlang.core.cpd.estimators import Columns, Estimator, S

_CHUNK_CELLS = 2**17  # of a design matrix, so that it stays in the processor's cache
_MIN_CHUNK_ROWS = 2**10


class FamilyRows(NamedTuple):
    """Rows in which a whole family is observed."""

    columns: list[np.ndarray]  # of the parents, and then the child
    weights: np.ndarray

    @classmethod
    def joined(cls, parts: list[FamilyRows]) -> FamilyRows:
        if len(parts) == 1:
            return parts[0]
        columns = [np.concatenate(pieces) for pieces in zip(*(part.columns for part in parts))]
        return cls(columns, np.concatenate([part.weights for part in parts]))

    def take(self, rows: np.ndarray | slice) -> FamilyRows:
        return FamilyRows([column[rows] for column in self.columns], self.weights[rows])

    def complete(self) -> FamilyRows:
        """Without any rows that have a missing cell."""
        masks = [mask for mask in map(is_blank, self.columns) if mask.any()]
        return self.take(~np.any(masks, axis=0)) if masks else self

    def summed(self, job: Callable[[FamilyRows], Any], features: int) -> Any:
        """The sum, by `merged`, of a job over chunks of the rows, each of which has a design matrix of this width."""
        step = max(_CHUNK_CELLS // features, _MIN_CHUNK_ROWS)
        chunks = (self.take(slice(start, start + step)) for start in range(0, len(self.weights) or 1, step))
        return reduce(lambda total, part: total.merged(part), map(job, chunks))


class Passes(Protocol):
    def __call__(self, job: Callable[[FamilyRows], Any]) -> Any:
        """The sum, by `merged`, of a picklable job over all the cases."""


class FitSums(NamedTuple):
    """What some cases say about the current fit."""

    log_likelihood: float
    parts: Any  # has `merged`

    def merged(self, other: FitSums) -> FitSums:
        return FitSums(self.log_likelihood + other.log_likelihood, self.parts.merged(other.parts))


class RegressionEstimator(Estimator[S]):
    """Its statistic is the current fit, which `sums` and `improved` take one step further."""

    start_is_best = True  # whether, with no cell missing, `start` leaves nothing to improve

    def cases(self, columns: Columns, weights: np.ndarray) -> FamilyRows:
        """The rows in which its family is observed. A shared table gets those of all its members."""
        members = (
            FamilyRows([one.column(columns, name) for name in one.columns], weights) for one in (self, *self.copies)
        )
        return FamilyRows.joined(list(members)).complete()

    def held(self, confidence: float) -> None:
        return None

    def start(self, passes: Passes) -> S:
        raise NotImplementedError

    def sums(self, statistic: S, cases: FamilyRows) -> FitSums:
        raise NotImplementedError

    def improved(self, statistic: S, parts: Any) -> S:
        """The next fit, from the `parts` of the sums over all the cases."""
        raise NotImplementedError

    def log_prior(self, statistic: S) -> float:
        return 0.0


def takes_passes(cpd: CPD) -> bool:
    return cpd.is_learnable and issubclass(cpd.estimator or Estimator, RegressionEstimator)
