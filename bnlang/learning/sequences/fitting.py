"""Learning a model with time. Each step of each case is a row for that step's tables, and EM fills in the interface."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, cast

import numpy as np

from bnlang.core import CPD, Estimator, Network
from bnlang.core.columns import blanks, is_blank
from bnlang.core.cpd.regression import RegressionEstimator
from bnlang.core.plates import like
from bnlang.data import Dataset, Source, open_source, to_array, to_arrow
from bnlang.errors import BnError, ImpossibleEvidence, clipped
from bnlang.inference import DEFAULT_POLICY
from bnlang.learning.em.completed_rows import completions, log_probabilities
from bnlang.learning.em.e_step import EStep, Expected, Parameters
from bnlang.learning.missing import Rows, incomplete_rows, with_blanks
from bnlang.learning.parameters import hidden_variables, learn, settled
from bnlang.learning.regressions import beyond_exact_em
from bnlang.learning.settings import Settings
from bnlang.learning.statistics import (
    NetworkTally,
    Statistics,
    Total,
    estimators_of,
    shared_estimators,
    summed,
    tallied,
)
from bnlang.learning.streaming import LocalBackend, Summary
from bnlang.sequences.cases import Cases
from bnlang.sequences.chain import Chain, StepEvidence, chains, timeline_for
from bnlang.sequences.forward_backward import Beliefs
from bnlang.sequences.kalman import Kalman
from bnlang.sequences.long_table import LongTable
from bnlang.sequences.potentials import StepPotential, window
from bnlang.sequences.timeline import StepGroup


def learn_sequences(network: Network, source: Source, settings: Settings) -> Network:
    """As `learn`, from a `LongTable`. Tables with a term for each parent go first, and then stay as they are."""
    settings.check()
    if settings.cluster:
        raise BnError("a model with time is learned on one machine", "leave --cluster out")
    network, dataset = settled(network, source, settings, hidden_variables(network, settings))
    regressions: dict[str, CPD] = {}
    for one in shared_estimators(network):
        if isinstance(one, RegressionEstimator):
            cpd = _regression(network, dataset, one.cpd, settings)
            regressions.update({member.name: like(cpd, member.cpd) for member in (one, *one.copies)})
    held = {name: replace(cpd, fixed=True) for name, cpd in regressions.items()}
    backend = SequenceBackend()
    learned = learn(
        replace(network, tables={**network.tables, **held}), source, settings, False, backend, backend.expected
    )
    return replace(learned, tables={**learned.tables, **regressions})


def _regression(network: Network, dataset: Dataset, first: CPD, settings: Settings) -> CPD:
    """Learned from an ordinary table, with a row for each step at which a member is observed."""
    names, parts = first.parents + first.children, []
    for block in cast(LongTable, dataset.selection.source).blocks(network, dataset, "learning"):
        evidence = StepEvidence(timeline := timeline_for(network, block.cases), block.cases)
        for number in evidence.stages():
            pieces = evidence.pieces(number)
            cases = pieces.of_each_step(np.arange(pieces.cases))
            for cpd in timeline.tables[number]:
                if timeline.network.sharing(cpd.children[0])[0] == first.children[0]:
                    cells = (
                        evidence.cells(name, number, pieces.positions, cases) for name in cpd.parents + cpd.children
                    )
                    rows = Rows(dict(zip(names, cells)), evidence.cases.weights[cases])
                    parts.append(rows.take(~np.any([*map(is_blank, rows.columns.values())], 0)))
    if not sum(part.length for part in parts):
        cause = f"no step observes all the variables of {network.as_written(first)}, as a table of its kind needs"
        raise BnError(cause, "give them columns, or ask for a full table with `= ?`")
    rows = Rows.joined(parts)
    alone = window(network, StepGroup(first.children, (), names), rows.columns)
    table = to_arrow(alone.variables, rows.columns).append_column(
        weight := f"weight of {clipped(names[-1])}", to_array(rows.weights)
    )
    chosen = Settings(
        settings.update, settings.confidence, weight=weight if (rows.weights != 1).any() else None, seed=settings.seed
    )
    data = open_source(table if chosen.weight else table.drop_columns(weight))
    return learn(alone, data, chosen).tables[first.children[0]]


class SequenceBackend(LocalBackend):
    """Keeps the blocks of cases that need EM, and the plan for the first."""

    def read(self, network: Network, estimators: Sequence[Estimator], dataset: Dataset) -> Summary:
        self._network, self._dataset, self._plans = network, dataset, list[_Plan]()
        nothing = Rows(dict(with_blanks(network, {}, 1)), np.ones(1))
        summary = Summary(tallied(estimators, nothing), 0, 0.0, 0, Counter())
        for number, block in enumerate(self._read_blocks()):
            plans = [_Plan(chain) for chain in chains(network, block.cases, DEFAULT_POLICY)]
            needs_em = any(plan.needs_em for plan in plans)
            if needs_em:
                self._plans = self._plans or plans
                self._keep(cast(Rows, (number, block.cases)))
            weight = block.count if block.weights is None else float(block.weights.sum())
            complete = summed(plan.complete for plan in plans)
            summary = summary.merged(Summary(complete, block.count, weight, block.count * needs_em, block.missing))
        return summary

    def _read_blocks(self) -> Iterator[Any]:
        return cast(LongTable, self._dataset.selection.source).blocks(self._network, self._dataset, "learning")

    def total(self, job: Callable[[Rows], Total], every_row: bool = False) -> Total:
        """For EM's starts only, since a step is in several of these rows."""
        return summed(job(_windows(self._network, cast(Cases, cases))) for _, cases in self._blocks())

    def expected(self, parameters: Parameters) -> Expected:
        return summed(self._expected(parameters, at, *block) for at, block in enumerate(self._blocks()))

    def _expected(self, parameters: Parameters, at: int, number: Any, cases: Any) -> Expected:
        plans = map(_Plan, chains(self._network, cases, DEFAULT_POLICY)) if at else self._plans
        try:
            return summed(plan.run(parameters) for plan in plans)
        except ImpossibleEvidence as error:
            block = next(islice(self._read_blocks(), number, None))
            raise block.impossible(error.row, "correct it, or the zeros of the tables that learning leaves") from None


class _Plan:
    """Counts what needs no EM, and takes that out of the chain."""

    def __init__(self, chain: Chain) -> None:
        self._chain, network = chain, chain.timeline.network
        self.complete, self._tables = Statistics(), dict[StepPotential, _GroupRows]()
        for stage in chain.stages:
            weights, kept = stage.weights, []
            for potential in stage.potentials:
                rows = _GroupRows(network, potential)
                if not (potential.group.scope or rows.are_incomplete):
                    totals = (
                        weights.sum(keepdims=True)
                        if potential.index is None
                        else np.bincount(potential.index, weights, potential.count)
                    )
                    self.complete = self.complete.merged(rows.counted(totals))
                else:
                    kept.append(potential)
                    self._tables.update({potential: rows} if rows.estimators else {})
            stage.potentials = kept
        self.needs_em = bool(self._tables) or chain.evidence.needs_kalman

    def run(self, parameters: Parameters) -> Expected:
        chain, statistics = self._chain, Statistics()
        network = chain.timeline.extend(parameters.network)
        beliefs = Beliefs(chain, network)
        step_logs: list[tuple[Any, np.ndarray]] = [*beliefs.step_logs()]
        for potential, weights in beliefs.posteriors():
            if rows := self._tables.get(potential):
                statistics = statistics.merged(rows.expected(weights.ravel(), network, parameters))
        if chain.evidence.needs_kalman:
            kalman = Kalman(chain.evidence, network, smooths=True)
            step_logs += kalman.step_logs()
            for cpd, moments in kalman.moments():
                statistics = statistics.merged({network.sharing(cpd.children[0])[0]: moments})
        # With `@`, BLAS would wake its threads and take longer than both passes.
        return Expected(sum(float(np.einsum("i,i", logs, stage.weights)) for stage, logs in step_logs), statistics)


class _GroupRows:
    """A potential as rows of data for its own tables: one for each pattern and each state of its scope."""

    def __init__(self, network: Network, potential: StepPotential) -> None:
        self._potential, alone = potential, window(network, potential.group, potential.patterns)
        self._columns = dict(with_blanks(alone, potential.columns(), potential.count * potential.size))
        self.estimators = estimators_of(alone)
        self.are_incomplete = bool(incomplete_rows(alone, self._columns).any())
        self._shared = {one.name: network.sharing(one.name)[0] for one in self.estimators}

    def counted(self, weights: np.ndarray) -> Statistics:
        return self._pooled(tallied(self.estimators, self._rows(weights))) if weights.any() else Statistics()

    def expected(self, weights: np.ndarray, network: Network, parameters: Parameters) -> Statistics:
        if not self.are_incomplete:
            return self.counted(weights)
        alone = window(network, self._potential.group, self._potential.patterns)
        if beyond_exact_em(alone):
            tally = NetworkTally(self.estimators)
            for part in completions(alone, alone, self._rows(weights), seed=0):
                tally.add(tally.count(part.columns, part.weighted(log_probabilities(alone, part.columns))[1]))
            return self._pooled(tally.statistics())
        values = {name: parameters.values[first] for name, first in self._shared.items()}
        return self._pooled(EStep()(Parameters(alone, values), self._rows(weights)).statistics)

    def _rows(self, weights: np.ndarray) -> Rows:
        rows = Rows(self._columns, weights)
        return rows if weights.all() else rows.take(weights > 0)

    def _pooled(self, statistics: Statistics) -> Statistics:
        return summed([Statistics(), *(Statistics({self._shared[name]: one}) for name, one in statistics.items())])


def _windows(network: Network, cases: Cases) -> Rows:
    """A row for each step, in which the network's last members are that step, and its earlier ones those before."""
    case = np.arange(len(cases.lengths)).repeat(cases.lengths)
    since = np.arange(len(case)) - cases.offsets[case]
    columns = {name: column[case] for name, column in cases.constants.items()}
    for name, (series, step) in network.steps.items():
        if (cells := cases.series.get(series.name)) is not None:
            lag = network.horizon - step
            columns[name] = np.where(since >= lag, np.roll(cells, lag), blanks(cells, 1))
    return Rows(dict(with_blanks(network, columns, len(case))), cases.weights[case])
