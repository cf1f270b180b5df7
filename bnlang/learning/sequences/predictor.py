"""A model's answers for each row of a long table, and their scores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa

from bnlang.core import Loss, Moments, Network, Variable, most_probable
from bnlang.core.columns import is_blank
from bnlang.core.cpd.estimators import Columns
from bnlang.core.labels import name_text
from bnlang.cpds.terms.design import moments_of
from bnlang.data import Batch, Dataset, Source, describe_missing, infer_schema, labelled, to_array
from bnlang.errors import BnError, DataError, ImpossibleEvidence, Place, as_given, clipped, suggestion
from bnlang.inference import Policy
from bnlang.inference.execution.underflow import logs_of
from bnlang.learning import predict
from bnlang.learning.evaluation import Split
from bnlang.learning.metrics import RealScores, Scores
from bnlang.learning.provenance import Provenance
from bnlang.learning.records import filled_tables
from bnlang.learning.relearning import Relearner, with_recorded
from bnlang.learning.scorecard import Evaluation, RealEvaluation
from bnlang.learning.sequences.fitting import learn_sequences
from bnlang.learning.settings import Settings
from bnlang.sequences.cases import column_variables
from bnlang.sequences.long_table import CaseBlock, LongTable
from bnlang.sequences.smoothed import filled, step_log_likelihoods, target_posteriors
from bnlang.system.reporting import notes, progress


class SequencePredictor:
    """It smooths, or if it `filters` uses no later row for any answer."""

    def __init__(self, network: Network, policy: Policy, source: Source, unknown: str, filters: bool = False) -> None:
        if not isinstance(filters, bool):
            raise BnError(f"filter must be True or False, not {as_given(filters)}")
        self.network, self.policy, self.table = network, policy, cast(LongTable, source)
        self.unknown, self.filters = unknown, filters

    def probabilities(self, target: str) -> np.ndarray:
        predict.refuse_real_target(variable := _target(self.network, target))
        return self._joined(variable)

    def predict(self, target: str) -> np.ndarray:
        """The most probable states, or the means."""
        found = self._joined(variable := _target(self.network, target))
        return found[:, 0] if variable.is_real else np.array(variable.states, object)[most_probable(found)]

    def predictions(self, target: str) -> Iterator[pa.Table]:
        variable = _target(self.network, target)
        name, loss, dataset = variable.name, _loss(self.network, variable), self._dataset(variable.name)
        added = [f"{name}_predicted", *(f"P({name}={state})" for state in variable.states)]
        added += [f"{name}_{part}" for part in ("sd", "low", "high")] if variable.is_real else []
        added += [f"{name}_action"] if loss else []
        answers = (found for _, found in self.answers(variable, dataset, predict.INTERVAL))
        return _beside(dataset, added, answers, lambda found: _answer_columns(variable, loss, found))

    def log_likelihood(self) -> np.ndarray:
        """Of each row, given the earlier ones of its case."""
        return np.concatenate(list(self._log_likelihoods(self._dataset(None))))

    def scores(self) -> Iterator[pa.Table]:
        dataset = self._dataset(None)
        return _beside(dataset, ["log_likelihood"], self._log_likelihoods(dataset), lambda found: [to_array(found)])

    def imputations(self, draws: int | None) -> Iterator[pa.Table]:
        if draws:
            mend = "leave --draws out; `sample --given` draws the steps of one case"
            raise BnError("a long table is filled with best guesses only", mend)
        network, dataset = self.network, self._dataset(None)

        def blocks() -> Iterator[np.ndarray]:
            for block in self.table.blocks(network, dataset, "imputing"):
                with _naming_rows(block):
                    columns = [
                        filled(network, block.cases, name, self.policy)[block.positions]
                        if is_blank(column).any()
                        else column
                        for name, column in block.columns.items()
                    ]
                yield np.array(columns, float).T

        queue = _Queue(blocks())

        def fill(batch: Batch) -> Columns:
            pairs = zip(batch.columns.items(), queue.take(batch.count).T)
            return {name: found.astype(column.dtype) for (name, column), found in pairs}

        return filled_tables(dataset, fill)

    def _log_likelihoods(self, dataset: Dataset) -> Iterator[np.ndarray]:
        for block in self._blocks(dataset, None):
            logs = step_log_likelihoods(self.network, block.cases, self.policy)
            if not isinstance(block.positions, slice):  # steps without a row go to the next that has one
                rows = np.sort(block.positions)
                first_steps = np.concatenate([[0], rows[:-1] + 1])
                logs = np.add.reduceat(logs[: rows[-1] + 1], first_steps)[np.searchsorted(rows, block.positions)]
            yield logs

    def answers(
        self, target: Variable, dataset: Dataset, levels: Sequence[float] = ()
    ) -> Iterator[tuple[CaseBlock, np.ndarray]]:
        scores_values = target.is_real and target.name in dataset.variables
        for block in self._blocks(dataset, name := target.name):
            with _naming_rows(block):
                cases, truths = block.cases.without(name), block.cases.cells(name) if scores_values else None
                found = target_posteriors(self.network, cases, name, not self.filters, self.policy, levels, truths)
            yield block, found if isinstance(block.positions, slice) else found.take(block.positions, 0)

    def score(self, target: Variable, settings: Settings, scores: Scores | RealScores) -> float:
        """Add the answers to the scores, and return the weight of the rows that have no label.

        The model's prior is another one at each step, so the baseline is the target's distribution over the rows.
        """
        name, dataset = target.name, self._dataset(target.name, True, settings.weight, settings.hidden)
        dataset.require([name], f"the scores need the true {'values' if target.is_real else 'classes'}")
        before, unlabelled, values = scores.totals, 0.0, Moments.empty((), 1)

        def labels(rows: Batch | CaseBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """Which rows have one, those labels, and the weights of all the rows."""
            has_label = ~is_blank(rows.columns[name])
            return (
                has_label,
                rows.columns[name][has_label],
                np.ones(rows.count) if rows.weights is None else rows.weights,
            )

        for block, found in self.answers(target, dataset, predict.INTERVAL):
            has_label, truth, weights = labels(block)
            unlabelled += weights[~has_label].sum()
            found, weights = found[has_label], weights[has_label]
            if isinstance(scores, RealScores):
                scores.add(truth, found[:, 0], found[:, 2:4].T, found[:, 4], weights)
                values = values.merged(moments_of(np.array([truth]), weights))
            else:
                scores.add(truth, found, logs_of(found[np.arange(len(truth)), truth]), weights)
        if isinstance(scores, RealScores):
            mean, variance = values.overall(0)
            for has_label, truth, weights in map(labels, dataset.batches("scoring")):
                scores.add_baseline(truth, mean, np.sqrt(variance), weights[has_label])
        elif (totals := scores.totals - before).any():
            scores.add_baseline(totals, totals / totals.sum())
        return unlabelled

    def _joined(self, target: Variable) -> np.ndarray:
        parts = [found for _, found in self.answers(target, self._dataset(target.name))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _dataset(
        self, target: str | None, with_target: bool = False, weight: str | None = None, hidden: Sequence[str] = ()
    ) -> Dataset:
        network = self.network
        network.require_tables()
        variables = self.table.variables(network)
        unread = [network.column_of(member) for name in (*hidden, *network.hidden) for member in network.members(name)]
        columns = Network(variables, dict.fromkeys(variables, ()))
        return predict.evidence(
            columns, self.table, target, self.unknown, with_target=with_target, weight=weight, hidden=unread
        )

    def _blocks(self, dataset: Dataset, target: str | None) -> Iterator[CaseBlock]:
        missing: Counter[tuple[str, str]] = Counter()
        for block in self.table.blocks(self.network, dataset, "predicting", [target] if target else []):
            missing.update(block.missing)
            yield block
        if missing and not self.table.is_split:
            notes.info(describe_missing(missing))


class _Queue:
    """Answers that come a block of cases at a time, and are taken a chunk of the file at a time."""

    def __init__(self, answers: Iterator[np.ndarray]) -> None:
        self._answers, self._waiting = answers, np.zeros(0)

    def take(self, count: int) -> np.ndarray:
        while len(self._waiting) < count:
            more = next(self._answers)
            self._waiting = np.concatenate([self._waiting, more]) if len(self._waiting) else more
        found, self._waiting = self._waiting[:count], self._waiting[count:]
        return found


def _beside(
    dataset: Dataset, added: list[str], answers: Iterator[np.ndarray], columns: Callable[[np.ndarray], list[pa.Array]]
) -> Iterator[pa.Table]:
    """The rows as they were typed, and then the `added` columns of their answers."""
    selection, queue = dataset.selection, _Queue(answers)
    names = [*predict.renamed_inputs(selection.columns, added), *added]
    for stored in selection.map_all(lambda chunk: chunk.as_typed, "writing", as_typed=True):
        if count := len(stored[0]):
            yield pa.Table.from_arrays([*stored, *columns(queue.take(count))], names)
    next(answers, None)  # which ends with a note


@contextmanager
def _naming_rows(block: CaseBlock) -> Iterator[None]:
    try:
        yield
    except ImpossibleEvidence as error:
        raise block.impossible(error.row or 0, "correct it, or learn with a prior above 0") from None


def evaluate(
    predictor: SequencePredictor, target: str, settings: Settings, split: Split, provenance: Callable[[], Provenance]
) -> Evaluation | RealEvaluation:
    """As for a model without time, except that a split keeps each case whole."""
    settings.check()
    split.check()
    if split.method:
        raise BnError("discovery finds no models with time", "leave --method out")
    network, table = predictor.network, predictor.table
    variable = _target(network, target)
    if split.holdout is None and split.folds is None:
        network.require_tables()
        scores = _no_scores(network, variable)
        unlabelled = predictor.score(variable, settings, scores)
    else:
        record = Provenance() if split.keep_structure else provenance()
        settings = with_recorded(settings, record, network, table)
        network, variable = _with_classes(network, variable, table, settings)
        relearn = Relearner(
            network, record, table, network.members(variable.name)[0], settings, None, (), learn_sequences
        )
        scores, unlabelled = _no_scores(network, variable), 0.0
        splits = table.splits(split.holdout, split.folds, settings.seed)
        with progress("folds", len(splits)) as advance:
            for training, test in splits:
                learned, wider = relearn(training)
                unknown = "missing" if wider else "error" if settings.unknown == "add" else settings.unknown
                unlabelled += SequencePredictor(learned, predictor.policy, test, unknown, predictor.filters).score(
                    variable, settings, scores
                )
                advance(1)
        where = f"each of {len(splits)} folds" if split.folds else f"all but {split.holdout:g} of the cases"
        notes.info("learned %s again on %s (whole cases, seed %d)", relearn.description, where, settings.seed)
    if not scores.totals.sum():
        raise DataError(f"no row has a label for {clipped(variable.name)}", place=Place(table.name))
    return scores.evaluation(unlabelled)


def _with_classes(network: Network, target: Variable, table: LongTable, settings: Settings) -> tuple[Network, Variable]:
    """The target's states are read from all the cases, so that every split has the same."""
    if not table.select([target.name]).names:
        raise table.select([target.name]).no_column(target.name, " for the target")
    name = target.name
    found = infer_schema(table, {name: target}, weight=settings.weight, unknown=settings.unknown, target=name)[name]
    if not found.has_domain:
        raise DataError(f"no row has a label for {clipped(target.name)}", place=Place(table.name))
    members = {} if target.has_domain else {name: replace(found, name=name) for name in network.members(target.name)}
    return replace(network, variables={**network.variables, **members}), found


def _target(network: Network, name: object) -> Variable:
    columns, text = column_variables(network), name_text(name)
    if text not in columns:
        member = network.steps.get(text)
        mend = f"name it without its step: {member[0].name}" if member else suggestion(text, columns, "variables")
        raise BnError(f"there is no variable {clipped(text)} to predict at each step", mend)
    return columns[text]


def _loss(network: Network, target: Variable) -> Loss | None:
    return network.losses.get(network.members(target.name)[-1])


def _no_scores(network: Network, target: Variable) -> Scores | RealScores:
    return RealScores() if target.is_real else Scores(target, _loss(network, target))


def _answer_columns(target: Variable, loss: Loss | None, found: np.ndarray) -> list[pa.Array]:
    if target.is_real:
        return [*map(to_array, found.T)]
    actions = [labelled(loss.best(found), loss.actions)] if loss else []
    return [labelled(most_probable(found), target.states), *map(to_array, found.T), *actions]
