"""The rows that a model was learned from, and the networks that they give when each case is weighted at random.

Expected counts from EM, and weights that are shares, overstate what the data knows, so a table's own posterior is too
narrow. The Bayesian bootstrap (Rubin 1981) allows for both. With the prior's pseudocounts drawn too (Newton, Polson and
Xu 2021), it is exactly the Dirichlet posterior on complete rows, and it leaves a row that had no data as open as it is.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.cpd import unlearned
from bnlang.core.cpd.estimators import Columns
from bnlang.core.cpd.parameter_draws import DrawRequest
from bnlang.core.plates import with_shared_tables
from bnlang.cpds import TabularCPD
from bnlang.data import Dataset, Source
from bnlang.data.experiments import Experiments
from bnlang.errors import DataError
from bnlang.learning.em.algorithm import EMOptions, naming_impossible_rows
from bnlang.learning.em.completed_rows import COMPLETIONS
from bnlang.learning.em.e_step import EStep
from bnlang.learning.missing import CompleteRows, Rows, incomplete_rows, with_blanks
from bnlang.learning.parameters import Fitted, Fitter, hidden_variables, settled
from bnlang.learning.provenance import Provenance
from bnlang.learning.settings import Settings
from bnlang.learning.statistics import Statistics, Total, held_statistics, shared_estimators, summed, tallied
from bnlang.learning.streaming import Summary, chosen_blocks, known_columns
from bnlang.system.reporting import quiet

_AGREEMENT = 0.02  # between a table's statistic and the one that this data gives, as a share of its largest number
_TOLERANCE = 0.1  # of EM in a resample, as a share of 1 / √cases, which is about the least standard error
# Work, in the planner's cells: of one pass for each variable, and for each cell of a complete row and of any other.
_PASS_WORK, _COMPLETE_WORK, _INCOMPLETE_WORK = 100_000, 15, 100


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
        return ((known_columns(network, batch), batch.weights) for batch in dataset.batches())

    def resampled(self, rng: np.random.Generator) -> tuple[Network, float]:
        """One draw of all the learned tables, and the work that it took."""
        network, rows, options = self._checked
        tables = (_drawn_prior(network, cpd, rng) for cpd in self._network.distinct_families if _is_learned(cpd))
        rows.reweight(rng)
        return rows.fit(Fitter(with_shared_tables(network, tables), confidence=0.0), options).network, rows.work

    @cached_property
    def _checked(self) -> tuple[Network, _HeldRows, EMOptions]:
        """It is an error if this data does not give the model's own tables.

        Each resample starts where EM ends on the data itself, which keeps hidden states in their order.
        """
        families = (cpd for cpd in self._network.distinct_families if cpd.is_learnable)
        written = (replace(cpd, fixed=True) for cpd in families if not cpd.cases or cpd.cases.has_own_prior)
        network, seed = with_shared_tables(self._network, written), self._settings.seed
        hidden = hidden_variables(network, self._settings)
        with quiet():
            _, dataset = settled(network, self._source, self._settings, hidden)
        with naming_impossible_rows(dataset):
            rows = _HeldRows(network, dataset)
            found = rows.fit(Fitter(network, confidence=None), EMOptions(seed, hidden))
        for own, again in zip(shared_estimators(network), shared_estimators(found.network)):
            totals = [cases.total if cases else 0 for cases in (own.cpd.cases, again.cpd.cases)]
            pairs = [totals, *zip(own.held(0) or (), again.held(0) or ())]
            if not all(_agree(*pair) for pair in pairs):
                cause = f"this data does not give the numbers that the model has in {network.as_written(own.cpd)}"
                mend = "give --data all the rows that it was learned from, or learn it again from these"
                raise DataError(cause, mend)
        tolerance = _TOLERANCE / math.sqrt(rows.summary.weight)
        return network, rows, EMOptions(seed, start=found.statistics, tolerance=tolerance)


class _HeldRows:
    """The data in memory, with identical rows merged. It is read and planned once, however often it is reweighted."""

    def __init__(self, network: Network, dataset: Dataset) -> None:
        parts, variances = [], []
        for batch in dataset.batches():
            weights = np.ones(batch.count) if batch.weights is None else batch.weights
            parts.append(Rows(dict(with_blanks(network, known_columns(network, batch), batch.count)), weights))
            # Each case gets an exponential weight. A share is one case, and a whole weight is that many.
            variances.append(weights**2 if dataset.selection.weight_totals.are_shares else weights)
        if not parts:
            raise DataError("the data has no rows", "give --data the rows that the model was learned from")
        every = Rows.joined(parts)
        rows, variance = every.distinct(), Rows(every.columns, np.concatenate(variances)).distinct().weights
        needs_em = incomplete_rows(network, rows.columns)
        sides = [(kind, side) for kind, side in ((CompleteRows, ~needs_em), (Rows, needs_em)) if side.any()]
        self._blocks = [kind(*rows.take(side)) for kind, side in sides]
        self._moments = [(rows.weights[side], variance[side]) for _, side in sides]  # of each block's random weights
        self._e_step, self.work = EStep(), 0.0
        self.summary = Summary(Statistics(), every.length, every.weights.sum(), needs_em.sum(), Counter())

    def reweight(self, rng: np.random.Generator) -> None:
        drawn = (rng.gamma(mean**2 / variance, variance / mean) for mean, variance in self._moments)
        self._blocks = [block._replace(weights=weights) for block, weights in zip(self._blocks, drawn)]

    def fit(self, fitter: Fitter, options: EMOptions) -> Fitted:
        """Sets `work`."""
        first, self.work = self._blocks[0], 0.0
        complete = first if isinstance(first, CompleteRows) else Rows(first.take(slice(1)).columns, np.zeros(1))
        self._count_work(complete, _COMPLETE_WORK)
        known = tallied(fitter.estimators, complete)
        known = held_statistics(fitter.estimators, 0.0).merged(known) if options.start else known
        options = options._replace(expect=lambda parameters: self.total(partial(self._e_step, parameters)))
        with quiet():
            return fitter.fit(self, self.summary, known, options)

    def total(self, job: Callable[[Rows], Total], every_row: bool = False) -> Total:
        """The passes over every row are those of regressions, which complete each incomplete one in many ways."""
        blocks = list(chosen_blocks(self._blocks, every_row))
        incomplete = _COMPLETE_WORK * COMPLETIONS if every_row else _INCOMPLETE_WORK
        for block in blocks:
            self._count_work(block, _COMPLETE_WORK if isinstance(block, CompleteRows) else incomplete)
        return summed(map(job, blocks))

    def _count_work(self, rows: Rows, cell_work: float) -> None:
        self.work += len(rows.columns) * (_PASS_WORK + rows.length * cell_work)


def _is_learned(cpd: CPD) -> bool:
    return cpd.is_learnable and cpd.cases is not None


def _drawn_prior(network: Network, cpd: CPD, rng: np.random.Generator) -> CPD:
    """What the weighted cases are added to: a draw of the pseudocounts, for a table that takes the model's prior."""
    if cpd.is_real or not cpd.cases or (counts := cpd.cases.counts) is None:
        return unlearned(cpd)
    if cpd.cases.has_own_prior:  # which no data gives again, so the table is drawn as it stands
        return replace(cpd.posterior(network, lambda job: None).draw(DrawRequest(rng)), fixed=True)
    pseudocount = network.prior.pseudocount(counts.size)
    drawn = rng.gamma(pseudocount, size=counts.shape) + 1e-12 * pseudocount  # a small one may underflow
    return TabularCPD(cpd.children, cpd.parents, drawn, counted=True, dirichlet=True)


def _agree(own: Any, again: Any) -> bool:
    if np.shape(own) != np.shape(again):
        return False
    return np.abs(own - again).max(initial=0) <= _AGREEMENT * np.abs(own).max(initial=0)
