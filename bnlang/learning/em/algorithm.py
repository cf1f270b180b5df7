"""EM from end to end. Where a variable is never observed, several starts compete."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from bnlang.core import Estimator, Network
from bnlang.data import Dataset
from bnlang.errors import ImpossibleEvidence, counted
from bnlang.learning.em.acceleration import Run
from bnlang.learning.em.e_step import EStep, Expected, ImpossibleRow, Parameters
from bnlang.learning.em.starts import Starts
from bnlang.learning.statistics import Statistics, fitted, pooled
from bnlang.learning.streaming import KeptRows, Summary
from bnlang.system.reporting import progress

MAX_STEPS = 2000
STARTS = 8  # a power of 2, as they meet in pairs
TRIAL_STEPS = 12  # in the first round; each later one has half the starts and twice the steps
TIE = 1e-6  # in log-likelihood per case. Swapping hidden states gives a tie, which rounding must not decide


class EMOptions(NamedTuple):
    seed: int = 0
    unobserved: Collection[str] = ()  # variables that no row has, for which several starts compete
    start: Statistics | None = None  # the only one to try
    tolerance: float = 1e-5  # for the last step and for the distance left: in probability, or in standard deviations
    expect: Callable[[Parameters], Expected] | None = None  # the E-step, if the backend has its own


class EMResult(NamedTuple):
    statistics: Statistics
    converged: bool
    description: str

    @classmethod
    def of(cls, run: Run, estimators: Sequence[Estimator], subject: str, remark: str = "") -> EMResult:
        ending = "converged in" if run.converged else "had not converged after"
        statistics = Statistics({one.name: one.repaired(run.statistics[one.name]) for one in estimators})
        return cls(statistics, run.converged, f"EM on {subject} {ending} {run.steps:,} steps{remark}")


def run_em(
    network: Network,
    estimators: Sequence[Estimator],
    backend: KeptRows,
    known: Statistics,
    summary: Summary,
    options: EMOptions,
) -> EMResult:
    """`known`, from complete rows and any update, plus the expected statistics of the incomplete rows."""
    e_step = EStep()
    expect = options.expect or (lambda parameters: backend.total(partial(e_step, parameters)))
    better = partial(_better, TIE * summary.weight)
    network = at_maximum_likelihood(network)
    with progress("EM", unit=" steps") as advance:

        def step(own: Sequence[Estimator], statistics: Statistics) -> Expected:
            """An M-step and then an E-step. The objective is the log posterior of the M-step's parameters."""
            advance(1)
            current = fitted(network, own, statistics)
            values = {one.name: one.parameters(current, statistics[one.name]) for one in own}
            values |= {other.name: values[one.name] for one in own for other in one.copies}
            objective, expected = expect(Parameters(current, values))
            objective += sum(one.log_posterior(values[one.name], known[one.name]) for one in own)
            return Expected(objective, known.merged(pooled(own, expected)))

        def run_from(start: Statistics) -> Run:
            own = [*map(copy.copy, estimators)]
            return Run(own, partial(step, own), start, summary, options.tolerance)

        if options.start:
            rivals, written = [run_from(options.start)], []
        else:
            starts = Starts(network, estimators, backend, known, options.unobserved)
            rivals = [*map(run_from, starts.random(STARTS, options.seed))] or [run_from(starts.available_cases)]
            written = [*map(run_from, starts.written())]
        best = reduce(better, (run.advance(MAX_STEPS) for run in [*written, _tournament(rivals, better)]))
    count = len(rivals + written)
    remark = f", the best of {count} starts" * (count > 1)
    return EMResult.of(best, estimators, counted(summary.incomplete, "incomplete row"), remark)


def at_maximum_likelihood(network: Network) -> Network:
    """EM climbs the likelihood, so the rules that adjust a variance are applied only to its result."""
    return replace(network, unbiased=False, widens_ties=False)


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


def _tournament(runs: list[Run], better: Callable[[Run, Run], Run]) -> Run:
    """Successive halving: only the better run of each pair goes on."""
    steps = TRIAL_STEPS
    while len(runs) > 1:
        runs = [better(one.advance(steps), other.advance(steps)) for one, other in zip(runs[::2], runs[1::2])]
        steps *= 2
    return runs[0]


def _better(margin: float, first: Run, second: Run) -> Run:
    """A run that has collapsed onto a few values loses, however high its likelihood."""
    if excess := first.collapsed_directions() - second.collapsed_directions():
        return second if excess > 0 else first
    return second if second.objective > first.objective + margin else first
