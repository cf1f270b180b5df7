"""Scoring a model's predictions: as it stands, or learned again on a part of the data and tested on the rest."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnlang.core import Variable
from bnlang.core.columns import is_blank
from bnlang.data import Batch, Source, Strata, infer_schema
from bnlang.errors import BnError, DataError, Place, TooLarge, as_given, clipped, listing
from bnlang.inference import Engine
from bnlang.inference.batch.prediction import log_likelihoods, posteriors
from bnlang.learning import predict
from bnlang.learning.metrics import RealScores, Scores
from bnlang.learning.provenance import Provenance
from bnlang.learning.relearning import Relearner, learner, with_recorded
from bnlang.learning.scorecard import Evaluation, RealEvaluation
from bnlang.learning.settings import Settings
from bnlang.system.reporting import notes, progress

Labelled = Iterator[tuple[Batch, np.ndarray]]  # rows that have the target, and their weights


class Split(NamedTuple):
    """How to split the rows, and what to learn again. By default the model is scored as it stands, on all of them."""

    holdout: float | None = None
    folds: int | None = None
    keep_structure: bool = False  # learn only the tables again
    method: str | None = None  # discover the structure with this, whatever the model's own came from
    ignore: tuple[str, ...] = ()

    def check(self) -> None:
        holdout, folds, keep_structure, method, ignore = self
        if holdout is not None and folds is not None:
            raise BnError("--holdout and --folds are two ways to split the data", "give one of them")
        if holdout is not None and not (isinstance(holdout, numbers.Real) and 0 < holdout < 1):
            raise BnError(f"holdout must be a share between 0 and 1, such as 0.2, not {as_given(holdout)}")
        if method is not None and not isinstance(method, str):
            raise BnError(f"method must be a name, such as tan, not {as_given(method)}")
        if method is not None and holdout is None and folds is None:
            raise BnError("--method discovers the structure again in each split", "add --folds 10 or --holdout 0.2")
        if ignore and method is None:
            raise BnError("--ignore keeps columns from --method", "add --method, or leave it out")
        if not isinstance(keep_structure, bool):
            raise BnError(f"keep_structure must be True or False, not {as_given(keep_structure)}")
        if keep_structure and method is not None:
            raise BnError("--method discovers the structure again, and --keep-structure keeps it", "give one of them")


def evaluate(
    engine: Engine, source: Source, target: str, settings: Settings, split: Split, provenance: Callable[[], Provenance]
) -> Evaluation | RealEvaluation:
    """`provenance` reads the model's record, which only a split needs."""
    settings.check()
    split.check()
    holdout, folds, keep_structure, method, ignore = split
    network = engine.network
    if holdout is None and folds is None:
        if network.missing_tables:
            cause = f"the model lacks these tables: {listing(network.missing_tables)}"
            raise BnError(cause, "learn it first, or score it as it is learned with --folds 10 or --holdout 0.2")
        variable = predict.target_variable(network, target, may_be_real=True)
        scores = RealScores() if variable.is_real else Scores(variable, network.losses.get(variable.name))
        unlabelled = _score(engine, source, variable, settings, scores, {})
        _require_labels(scores.totals.sum(), variable, source)
        return scores.evaluation(unlabelled)

    record = Provenance()
    with suppress(BnError) if keep_structure else nullcontext():  # which is the way out of a damaged record
        record = provenance()
    learn, record = learner(record, network), Provenance() if keep_structure else record
    settings = with_recorded(settings, record, network, source)
    variable = _settled_target(network.variable(target), source, settings)
    if not network.variables[variable.name].has_domain:  # or each fold might find cuts of its own
        network = replace(network, variables={**network.variables, variable.name: variable})
    classes = Variable.binned(variable.name, ()) if variable.is_real else variable
    strata = Strata(source, classes, settings.weight, settings.unknown, settings.seed)
    _require_labels(strata.cases, variable, source)
    splits = [strata.holdout(holdout)] if holdout else strata.folds(int(folds or 0))
    relearn = Relearner(network, record, source, variable.name, settings, method, ignore, learn)
    testing = settings._replace(unknown="error") if settings.unknown == "add" else settings
    scores = RealScores() if variable.is_real else Scores(variable, network.losses.get(variable.name))
    with progress("folds", len(splits)) as advance:
        for training, test in splits:
            learned, wider = relearn(training)
            _score(Engine(learned, engine.policy), test, variable, testing, scores, wider)
            advance(1)
    where = f"each of {len(splits)} folds" if folds else f"all but {holdout:g} of the rows"
    how = "stratified, " * (not variable.is_real)
    notes.info("learned %s again on %s (%sseed %d)", relearn.description, where, how, settings.seed)
    return scores.evaluation(strata.unlabelled)


def _settled_target(variable: Variable, source: Source, settings: Settings) -> Variable:
    name = variable.name
    if not source.select([name], settings.weight).names:
        raise source.select([name]).no_column(name, " for the target")
    found = infer_schema(source, {name: variable}, weight=settings.weight, unknown=settings.unknown, target=name)
    variable = found[name]
    _require_labels(variable.has_domain, variable, source)
    return variable


def _require_labels(found: float, target: Variable, source: Source) -> None:
    if not found:
        raise DataError(f"no row has a label for {clipped(target.name)}", place=Place(source.name))


def _score(
    engine: Engine,
    source: Source,
    target: Variable,
    settings: Settings,
    scores: Scores | RealScores,
    wider: Mapping[str, Variable],
) -> float:
    """Add a model's answers on these rows to the scores, and return the weight of the rows that have no label.

    `wider` has variables with more states than the model's own. The model takes those states as missing.
    """
    name, unlabelled, own = target.name, 0.0, engine.network.variables
    as_read = replace(engine.network, variables={**own, **wider})
    recoding = {key: _recoding(one, own[key]) for key, one in wider.items()}
    dataset = predict.evidence(
        as_read, source, name, settings.unknown, with_target=True, weight=settings.weight, hidden=settings.hidden
    )
    dataset.require([name], f"the scores need the true {'values' if target.is_real else 'classes'}")

    def labelled() -> Iterator[tuple[Batch, np.ndarray]]:
        nonlocal unlabelled
        for batch in predict.reported(dataset, "scoring"):
            batch.columns.update({key: codes[batch.columns[key]] for key, codes in recoding.items()})
            has_label = ~is_blank(batch.columns[name])
            weights = np.ones(batch.count) if batch.weights is None else batch.weights
            unlabelled += weights[~has_label].sum()
            if has_label.any():
                yield (batch if has_label.all() else batch.take(np.flatnonzero(has_label))), weights[has_label]

    if isinstance(scores, RealScores):
        _score_values(engine, target, labelled(), scores)
    else:
        _score_classes(engine, target, labelled(), scores)
    return unlabelled


def _score_classes(engine: Engine, target: Variable, batches: Labelled, scores: Scores) -> None:
    name, before = target.name, scores.totals
    for batch, weights in batches:
        for part, found in predict.in_slices(engine, target, batch):
            truth = batch.columns[name][part]
            scores.add(truth, found, _true_logs(engine, name, batch.take(part), found), weights[part])
    if (totals := scores.totals - before).any():
        scores.add_baseline(totals, _prior(engine, name, totals))


def _score_values(engine: Engine, target: Variable, batches: Labelled, scores: RealScores) -> None:
    from bnlang.inference.batch.cells import real_posteriors

    prior = real_posteriors(engine, target.name, {}, 1)
    for batch, weights in batches:
        truth, logs = batch.columns[target.name], _logs_given_the_rest(engine, target.name, batch)
        found = predict.estimates(engine, target, batch)
        scores.add(truth, found[0], found[2:], logs, weights)
        scores.add_baseline(truth, prior.mean.item(), prior.sd.item(), weights)


def _recoding(old: Variable, new: Variable) -> np.ndarray:
    """The new index of each old state or else -1, and a last -1 for a missing cell."""
    indices = {state: index for index, state in enumerate(new.states)}
    return np.array([*(indices.get(state, -1) for state in old.states), -1])


def _prior(engine: Engine, target: str, totals: np.ndarray) -> np.ndarray:
    """With no evidence there can be far more to sum out than in any row, and that must not stop the scores."""
    try:
        return posteriors(engine, target, {}, 1)[0]
    except TooLarge:
        notes.info("the model's prior is too costly to compute, so the baseline takes the classes' shares of the rows")
        return totals / totals.sum()


def _true_logs(engine: Engine, target: str, batch: Batch, probabilities: np.ndarray) -> np.ndarray:
    """The log of each true class's probability. Where that underflows, it comes from two likelihoods."""
    chosen = probabilities[np.arange(batch.count), batch.columns[target]]
    logs = np.log(np.maximum(chosen, 1e-300))
    if len(tiny := np.flatnonzero(chosen < 1e-300)):
        logs[tiny] = _logs_given_the_rest(engine, target, batch.take(tiny))
    return logs


def _logs_given_the_rest(engine: Engine, target: str, batch: Batch) -> np.ndarray:
    findings = {name: column for name, column in batch.columns.items() if name != target}
    with np.errstate(invalid="ignore"):  # an impossible row gets its error from its posterior
        return log_likelihoods(engine, batch.columns, batch.count) - log_likelihoods(engine, findings, batch.count)
