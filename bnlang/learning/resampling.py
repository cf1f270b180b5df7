"""The rows that a model was learned from, and the networks that they give when each case is weighted at random.

Expected counts from EM, and weights that are shares, overstate what the data knows, so a table's own posterior is too
narrow. The Bayesian bootstrap (Rubin 1981) allows for both. With the prior's pseudocounts drawn too (Newton, Polson and
Xu 2021), it is exactly the Dirichlet posterior on complete rows, and it leaves a row that had no data as open as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.cpd import unlearned
from bnlang.core.cpd.estimators import Cases, Columns, set_key
from bnlang.core.cpd.posteriors import DrawRequest
from bnlang.core.plates import with_shared_tables
from bnlang.cpds import TabularCPD
from bnlang.data import Batch, Dataset, Source
from bnlang.data.experiments import Experiments
from bnlang.errors import DataError
from bnlang.learning.missing import with_defined
from bnlang.learning.parameters import Fitter, hidden_variables, settled
from bnlang.learning.provenance import Provenance
from bnlang.learning.settings import Settings
from bnlang.learning.statistics import Statistics, held_statistics, shared_estimators
from bnlang.learning.streaming import LocalBackend
from bnlang.system.reporting import quiet

Result = TypeVar("Result")

_AGREEMENT = 0.02  # between a table's statistic and the one that this data gives, as a share of its largest number


class TrainingData:
    """Read as the record says that it was in learning, unless `weight` or `unknown` is given."""

    def __init__(
        self,
        network: Network,
        source: Source,
        record: Provenance,
        weight: str | None = None,
        unknown: str | None = None,
    ) -> None:
        has_experiments = record.intervened and source.unsplit.select([record.intervened]).names
        self._network, self._source = network, source
        self._settings = Settings(
            hidden=tuple(name for name in record.hidden if name in network.variables),
            weight=weight or record.weight or None,
            unknown=unknown or record.unknown or "error",
            intervened=record.intervened if has_experiments else None,
            seed=record.seed,
        )

    def batches(self) -> Iterator[tuple[Columns, np.ndarray | None]]:
        """The columns, with those of defined variables and the masks of experiments; and any weights."""
        network, source, chosen = self._network, self._source, self._settings
        experiments = Experiments.read(source, chosen.intervened, network.variables) if chosen.intervened else None
        dataset = Dataset(
            source,
            network.variables,
            weight=chosen.weight,
            unknown=chosen.unknown,
            unread=chosen.hidden,
            experiments=experiments,
        )
        for batch in dataset.batches():
            masks = {set_key(name): mask for name, mask in batch.intervened.items()}
            yield {**with_defined(network, batch.columns, batch.count), **masks}, batch.weights

    def resampled(self, rng: np.random.Generator) -> Network:
        """One draw of all the learned tables. It is an error if this data does not give the model's own."""
        dataset, start = self._refitted
        network = _with_tables(self._network, partial(_drawn_prior, self._network, rng))
        fitter = Fitter(network, confidence=0.0)
        with LocalBackend() as rows, quiet():
            summary = rows.read(network, fitter.estimators, cast(Dataset, _Reweighted(dataset, rng)))
            known = held_statistics(fitter.estimators, 0.0).merged(summary.complete)
            return fitter.fit(rows, summary, known, (), self._settings.seed, start=start).network

    @cached_property
    def _refitted(self) -> tuple[Dataset, Statistics]:
        """The data, and the statistics at which EM ends on it. Starting there keeps hidden states in their order."""
        network = _with_tables(
            self._network, lambda cpd, cases: replace(cpd, fixed=True) if cases.has_own_prior else cpd
        )
        hidden, fitter = hidden_variables(network, self._settings), Fitter(network, confidence=None)
        with LocalBackend() as rows, quiet():
            _, dataset = settled(network, self._source, self._settings, hidden)
            summary = rows.read(network, fitter.estimators, dataset)
            found = fitter.fit(rows, summary, summary.complete, hidden, self._settings.seed)
        for own, again in zip(shared_estimators(network), shared_estimators(found.network)):
            totals = [cases.total if cases else 0 for cases in (own.cpd.cases, again.cpd.cases)]
            pairs = [totals, *zip(own.held(0) or (), again.held(0) or ())]
            if not all(_agree(*pair) for pair in pairs):
                cause = f"this data does not give the numbers that the model has in {network.as_written(own.cpd)}"
                raise DataError(
                    cause, "give --data all the rows that it was learned from, or learn it again from these"
                )
        return dataset, found.statistics


class _Reweighted(NamedTuple):
    """Stands for a dataset in one pass of learning."""

    dataset: Dataset
    rng: np.random.Generator

    def map(self, function: Callable[[Batch], Result], label: str) -> Iterator[Result]:
        """Each case gets an exponential weight, so a row that stands for n cases gets a gamma(n)."""
        are_shares = self.dataset.selection.weight_totals.are_shares
        for batch in self.dataset.batches(label):
            weights = np.ones(batch.count) if batch.weights is None else batch.weights
            drawn = weights * self.rng.exponential(size=batch.count) if are_shares else self.rng.gamma(weights)
            yield function(batch._replace(weights=drawn))


def _with_tables(network: Network, changed: Callable[[CPD, Cases], CPD]) -> Network:
    """With each learned table changed, and each written one fixed."""
    learnable = (cpd for cpd in network.distinct_families if cpd.is_learnable)
    return with_shared_tables(
        network, (changed(cpd, cpd.cases) if cpd.cases else replace(cpd, fixed=True) for cpd in learnable)
    )


def _drawn_prior(network: Network, rng: np.random.Generator, cpd: CPD, cases: Cases) -> CPD:
    """What the weighted cases are added to: a draw of the pseudocounts, for a table that takes the model's prior."""
    if cpd.is_real or cases.counts is None:
        return unlearned(cpd)
    if cases.has_own_prior:  # which no data gives again, so the table is drawn as it stands
        return replace(cpd.posterior(network, lambda job: None).draw(DrawRequest(rng)), fixed=True)
    pseudocount = network.prior.pseudocount(cases.counts.size)
    drawn = rng.gamma(pseudocount, size=cases.counts.shape) + 1e-12 * pseudocount  # a small one may underflow
    return TabularCPD(cpd.children, cpd.parents, drawn, counted=True, dirichlet=True)


def _agree(own: Any, again: Any) -> bool:
    return np.shape(own) == np.shape(again) and np.abs(own - again).max(initial=0) <= _AGREEMENT * np.abs(own).max(
        initial=0
    )
