"""Learning the CPDs that have a term for each parent, in several passes over rows that are kept.

The other CPDs are learned first, with the edges into these cut. That is final unless a cell is missing in the family
of one of these: then EM goes on with all the CPDs together, on completions of the incomplete rows. A written CPD
that exact EM cannot take, such as a logistic one with a real parent, is cut in the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from bnlang.core import CPD, Estimator, Network, UnlearnedCPD
from bnlang.core.cpd.regression import FamilyRows, FitSums, RegressionEstimator, takes_passes
from bnlang.core.cpd.written import Term
from bnlang.cpds import TabularCPD
from bnlang.cpds.terms.linear import LinearCPD
from bnlang.learning.em.acceleration import Run
from bnlang.learning.em.algorithm import MAX_STEPS, EMOptions, EMResult, at_maximum_likelihood
from bnlang.learning.em.completed_rows import completions, log_probabilities, needed_cells
from bnlang.learning.em.e_step import Expected
from bnlang.learning.missing import CompleteRows, Rows, blank_cells
from bnlang.learning.statistics import NetworkTally, Statistics, fitted, summed
from bnlang.learning.streaming import KeptRows, Summary
from bnlang.system.reporting import progress
from bnlang.system.threads import blas


def beyond_exact_em(network: Network) -> list[CPD]:
    """The CPDs for which the exact E-step has no factors, or no expected statistics."""
    return [
        cpd
        for cpd in network.families
        if (takes_passes(cpd) if cpd.is_learnable else cpd.with_observed(network, {}) is not cpd)
    ]


def with_edges_cut(network: Network) -> Network:
    """The network with a root in the place of each CPD that is `beyond_exact_em`. It is learnable if that one is."""
    roots: dict[str, CPD] = {}
    for cpd in beyond_exact_em(network):
        (name,), (size,) = cpd.children, network.shape(cpd.children)
        if cpd.is_learnable:
            roots[name] = UnlearnedCPD((name,), ())
        elif size:
            roots[name] = TabularCPD((name,), (), np.full(size, 1 / size), fixed=True)
        else:
            roots[name] = LinearCPD((name,), (), (Term("sd", [], 1.0, is_own=True),))
    parents = {**network.parents, **dict.fromkeys(roots, ())}
    return replace(network, parents=parents, tables={**network.tables, **roots}) if roots else network


class _Count(int):
    def merged(self, other: int) -> _Count:
        return _Count(self + other)


class CutFit(NamedTuple):
    """What was learned with the edges cut."""

    network: Network
    estimators: Sequence[Estimator]
    statistics: Statistics
    known: Statistics  # the part of them that needed no EM
    em: EMResult | None


def learn_regressions(
    network: Network,
    regressions: Sequence[RegressionEstimator],
    first: CutFit,
    backend: KeptRows,
    summary: Summary,
    options: EMOptions,
) -> tuple[Network, EMResult | None]:
    """The whole learned network, and how EM went if it was needed."""
    names = {one.name for one in regressions}
    others = [one for one in first.estimators if one.name not in names]
    cut = beyond_exact_em(network)
    written = {cpd.children[0]: cpd for cpd in cut if not cpd.is_learnable}
    parents, tables = {name: cpd.parents for name, cpd in written.items()}, {**first.network.tables, **written}
    proposal = replace(first.network, parents={**first.network.parents, **parents}, tables=tables)
    network = replace(network, tables=tables)
    gaps = backend.total(partial(_count_gaps, network, cut)) if summary.incomplete else 0
    rows = _RowSource(network, proposal if gaps else None, options.seed)

    def passes(regression: RegressionEstimator, job: Callable[[FamilyRows], Any]) -> Any:
        advance(1)
        return backend.total(partial(rows.at_start, regression, job), every_row=True)

    def step(statistics: Statistics) -> Expected:
        """An M-step and then an E-step. The objective is the log posterior of the M-step's parameters."""
        advance(1)
        current = fitted(climbed, everyone, Statistics({**starts, **statistics}))
        job = partial(replace(rows, network=current).expected, moving, others, statistics)
        objective, found = backend.total(job, every_row=True)
        objective += sum(one.log_prior(statistics[one.name]) for one in moving)
        for one in others:
            objective += one.log_posterior(one.parameters(current, statistics[one.name]), first.known[one.name])
        improved = {
            one.name: one.improved(statistics[one.name], cast(FitSums, found[one.name]).parts) for one in moving
        }
        expected = first.known.merged({one.name: found[one.name] for one in others})
        return Expected(objective, Statistics({**expected, **starts, **improved}))

    with blas.on_one_thread(), progress("fitting", unit=" passes") as advance:
        starts = {one.name: one.start(partial(passes, one)) for one in regressions}
        moving, others = [one for one in regressions if gaps or not one.start_is_best], others if gaps else []
        everyone, statistics = [*others, *regressions], Statistics({**first.statistics, **starts})
        if not (moving or others):
            return fitted(network, everyone, statistics), first.em
        climbed = at_maximum_likelihood(network)
        run = Run([*others, *moving], step, statistics, summary, options.tolerance).advance(MAX_STEPS)
    subject = f"completions of {summary.incomplete:,} incomplete rows" if gaps else "the draws of the causes"
    em = EMResult.of(run, everyone, subject)
    return fitted(network, everyone, em.statistics), first.em if first.em and run.converged and not gaps else em


def _count_gaps(network: Network, cpds: Sequence[CPD], rows: Rows) -> _Count:
    """How often the family of one of these CPDs lacks a cell, other than where its child is barren."""
    blank, needed, count = blank_cells(rows.columns), needed_cells(network, rows.columns), 0
    for cpd in cpds:
        child = cpd.children[0]
        is_seen = ~blank[child] if child in blank else True
        count += int(np.sum(needed.get(child, 0)))
        count += sum(int(np.sum(blank[parent] & is_seen)) for parent in cpd.parents if parent in blank)
    return _Count(count)


@dataclass(frozen=True)
class _RowSource:
    """The jobs that run where the rows are."""

    network: Network
    proposal: Network | None  # from which missing cells are drawn; None if the regressions need none
    seed: int

    def at_start(self, regression: RegressionEstimator, job: Callable[[FamilyRows], Any], rows: Rows) -> Any:
        return summed(job(regression.cases(*part)) for part in self._guessed(rows))

    def _guessed(self, rows: Rows) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
        """Noise in the weights tells the states of a hidden variable apart, so that EM can leave its start."""
        if self.proposal is None or isinstance(rows, CompleteRows):
            yield rows
            return
        generator = np.random.default_rng([self.seed, 1])
        for part in completions(self.proposal, self.network, rows, self.seed):
            logs = log_probabilities(self.proposal, part.columns)
            yield part.columns, part.weighted(logs + generator.normal(size=len(logs)))[1]

    def expected(
        self,
        regressions: Sequence[RegressionEstimator],
        others: Sequence[Estimator],
        statistics: Statistics,
        rows: Rows,
    ) -> Expected:
        def sums(columns: dict[str, np.ndarray], weights: np.ndarray) -> dict[str, Any]:
            return {one.name: one.sums(statistics[one.name], one.cases(columns, weights)) for one in regressions}

        if self.proposal is None or isinstance(rows, CompleteRows):
            found = sums(*rows)
            return Expected(sum(one.log_likelihood for one in found.values()), Statistics(found))
        tally, total = NetworkTally(others), Expected(0.0, Statistics())
        for part in completions(self.proposal, self.network, rows, self.seed):
            log_likelihood, weights = part.weighted(log_probabilities(self.network, part.columns))
            tally.add(tally.count(part.columns, weights))
            total = total.merged(Expected(log_likelihood, Statistics(sums(part.columns, weights))))
        return total.merged(Expected(0.0, tally.statistics()))
