"""Expectation-maximisation for incomplete rows, from several starts where a variable is never observed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from bnlang.data import Dataset
from bnlang.errors import ImpossibleEvidence
from bnlang.learning.ascent import Ascent
from bnlang.learning.estimates import check_finite, estimated, has_collapsed
from bnlang.learning.expected import EStep, Expected, ImpossibleRow, Parameters
from bnlang.learning.reading import Machines, Summary
from bnlang.learning.starts import Starts
from bnlang.learning.statistics import Statistics
from bnlang.network import Moments, Network, Normals
from bnlang.reporting import progress

MOST_STEPS = 2000
STARTS = 8
TRIAL_STEPS = 12  # in the first round; each later one has half the starts and twice the steps
TIE = 1e-6  # log-likelihood a row. Relabelled states tie, and rounding must not choose between them


class Outcome(NamedTuple):
    statistics: Statistics
    converged: bool
    steps: int
    starts: int


def maximise(
    network: Network, machines: Machines, known: Statistics, summary: Summary, unobserved: Collection[str], seed: int
) -> Outcome:
    """`known`, from complete rows and any update, with the expected statistics of the incomplete rows."""
    starts = Starts(network, machines, known, unobserved)
    better = partial(_better, TIE * summary.weight)
    with progress("EM", unit=" steps") as advance:
        step = _Step(network, machines, known, advance)
        ascent = partial(Ascent, step, min(1, summary.weight / summary.rows))
        entrants = [*map(ascent, starts.random(STARTS, seed))] or [ascent(starts.available)]
        favoured = [*map(ascent, starts.written())]
        best = reduce(better, (one.climb(MOST_STEPS) for one in [*favoured, _knockout(entrants, better)]))
    return Outcome(best.statistics, best.converged, best.steps, len(entrants) + len(favoured))


@contextmanager
def naming_impossible_rows(dataset: Dataset) -> Iterator[None]:
    """Reads the data again to find the row that EM stopped at."""
    try:
        yield
    except ImpossibleRow as error:
        (cells,) = error.args
        cause = "this row is impossible under the tables that learning leaves as they are"
        mend = "correct the row, or the zeros of those tables"
        for batch in dataset.batches():
            same = [np.isclose(column, cells[name], 0, 0, equal_nan=True) for name, column in batch.columns.items()]
            for row in np.flatnonzero(np.all(same, axis=0))[:1]:
                raise batch.error(row, cause, mend, kind=ImpossibleEvidence) from None
        raise ImpossibleEvidence(cause, mend) from None


class _Step:
    """From statistics to parameters (M), and from those to the statistics that the rows are expected to have (E)."""

    def __init__(
        self, network: Network, machines: Machines, known: Statistics, advance: Callable[[int], object]
    ) -> None:
        self._network = replace(network, unbiased=False)  # EM climbs the likelihood; the divisor comes afterwards
        self._machines, self._known, self._advance = machines, known, advance
        self._expect = EStep()

    def __call__(self, statistics: Statistics) -> Expected:
        """With the log posterior, up to a constant, of the parameters that the given statistics make."""
        network = estimated(self._network, statistics)
        probabilities = {name: network.probabilities(name) for name in statistics.counts}
        normals = {name: network.normals[name] for name in statistics.moments}
        objective, expected = self._machines.total(partial(self._expect, Parameters(network, probabilities, normals)))
        for name, table in probabilities.items():
            counts = self._known.counts[name] + network.prior.pseudocount(table.size)
            objective += np.vdot(counts, np.log(np.maximum(table, np.finfo(float).tiny)))
        objective += sum(_log_density(self._known.moments[name], normals[name]) for name in normals)
        improved = self._known.merged(expected)
        check_finite(improved)
        self._advance(1)
        return Expected(float(objective), improved)


def _log_density(moments: Moments, normals: Normals) -> float:
    """Of the cases behind these moments, up to a constant."""
    n, mean, scatter = moments
    identity = np.broadcast_to(np.eye(normals.mean.shape[-1]), normals.cov.shape)
    residual = np.concatenate([-normals.slopes, identity], axis=-1)
    offset = np.where(n[..., None, None] > 0, residual @ mean[..., None] - normals.mean[..., None], 0)
    squares = residual @ scatter @ residual.mT + n[..., None, None] * offset * offset.mT
    distances = np.linalg.trace(np.linalg.solve(normals.cov, squares))
    return -0.5 * float(np.sum(n * np.linalg.slogdet(normals.cov).logabsdet + distances))


def _knockout(entrants: list[Ascent], better: Callable[[Ascent, Ascent], Ascent]) -> Ascent:
    steps = TRIAL_STEPS
    while len(entrants) > 1:
        entrants = [better(one.climb(steps), other.climb(steps)) for one, other in zip(entrants[::2], entrants[1::2])]
        steps *= 2
    return entrants[0]


def _better(margin: float, first: Ascent, second: Ascent) -> Ascent:
    collapsed = has_collapsed(first.statistics)
    if collapsed != has_collapsed(second.statistics):  # a state that shrinks onto equal values has any likelihood
        return second if collapsed else first
    return second if second.objective > first.objective + margin else first
