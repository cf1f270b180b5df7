"""A model's answers for each row of some data."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from bnlang.core import Network, Variable, most_probable
from bnlang.core.graph import reachable
from bnlang.data import Batch, Dataset, Source, describe_missing, labelled, plain_code, to_array
from bnlang.errors import BnError, DataError, ImpossibleEvidence, Place, clipped, listing
from bnlang.inference import Engine
from bnlang.inference.batch import prediction
from bnlang.system.reporting import notes

INTERVAL = (0.05, 0.95)  # the quantiles that bound a real target's prediction
_ANSWER_CELLS = 2**20  # the probabilities that are held at once, however many states the target has


def quick_proba(engine: Engine, data: Any, target: Any) -> np.ndarray | None:
    """The fast path for one complete row, as a dict of one-item lists. None for any other data."""
    variables = engine.network.variables
    if type(data) is not dict or not 0 < len(data) == len(variables) - 1 or {*map(type, data.values())} != {list}:
        return None
    try:
        codes = [plain_code(variables[name], cell) for name, (cell,) in data.items()]
        is_plain = variables[target].states and target not in data and None not in codes
    except (KeyError, TypeError, ValueError):
        return None
    return (
        prediction.lone_posterior(engine, target, tuple(data), codes)
        if is_plain and not engine.network.decisions
        else None
    )


def predict_proba(engine: Engine, source: Source, target: str, unknown: str = "error") -> np.ndarray:
    variable = target_variable(engine.network, target)
    batches = reported(evidence(engine.network, source, variable.name, unknown), "predicting")
    return _joined([posteriors(engine, variable.name, batch) for batch in batches])


def predict(engine: Engine, source: Source, target: str, unknown: str = "error") -> np.ndarray:
    variable = target_variable(engine.network, target, may_be_real=True)
    batches = reported(evidence(engine.network, source, variable.name, unknown), "predicting")
    if variable.is_real:
        return _joined([estimates(engine, variable, batch, ())[0] for batch in batches])
    codes = [most_probable(found) for batch in batches for _, found in in_slices(engine, variable, batch)]
    return np.array(variable.states, object)[_joined(codes)]


def predictions(engine: Engine, source: Source, target: str, unknown: str = "error") -> Iterator[pa.Table]:
    """The data's columns, then the most probable state, each state's probability, and any action.

    For a real target they are its mean, its sd and the ends of its interval.
    """
    variable = target_variable(engine.network, target, may_be_real=True)
    dataset = evidence(engine.network, source, variable.name, unknown)
    name, loss = variable.name, engine.network.losses.get(variable.name)
    added = [f"{name}_predicted", *(f"P({name}={state})" for state in variable.states)]
    added += [f"{name}_{part}" for part in ("sd", "low", "high")] if variable.is_real else []
    added += [f"{name}_action"] if loss else []
    names = [*renamed_inputs(dataset.selection.columns, added), *added]

    def answers(batch: Batch) -> Iterator[tuple[slice, list[pa.Array]]]:
        if variable.is_real:
            yield slice(None), list(map(to_array, estimates(engine, variable, batch)))
            return
        for part, found in in_slices(engine, variable, batch):
            actions = [labelled(loss.best(found), loss.actions)] if loss else []
            yield part, [labelled(most_probable(found), variable.states), *map(to_array, found.T), *actions]

    def tables() -> Iterator[pa.Table]:
        for batch, stored in reported_with_stored(dataset, "predicting"):
            for part, found in answers(batch):
                yield pa.Table.from_arrays([*(column[part] for column in stored), *found], names)

    return tables()


def log_likelihood(engine: Engine, source: Source, unknown: str = "error") -> np.ndarray:
    engine.network.require_tables()
    batches = reported(evidence(engine.network, source, None, unknown), "scoring")
    return _joined([prediction.log_likelihoods(engine, batch.columns, batch.count) for batch in batches])


def target_variable(network: Network, name: str, *, may_be_real: bool = False) -> Variable:
    """The variable to predict. The model must have all of its tables."""
    variable = network.variable(name)
    variable.refuse_text()
    if not may_be_real:
        refuse_real_target(variable)
    network.require_tables()
    return variable


def refuse_real_target(variable: Variable) -> None:
    if variable.is_real:
        name = clipped(variable.name)
        mend = f"declare `var {name} in bins 5`, write `= ?` for the numbers of each table that names it, and learn"
        raise BnError(f"{name} is real, and here the target must have states", mend)


def evidence(
    network: Network,
    source: Source,
    target: str | None,
    unknown: str,
    *,
    with_target: bool = False,
    weight: str | None = None,
    hidden: Sequence[str] = (),
) -> Dataset:
    """The data as evidence. The `hidden` variables are unobserved, and so are those with no column, with a note."""
    if unknown == "add":
        raise BnError("only learning can add states", "use --unknown missing, or learn with --update --unknown add")
    hidden = [*hidden, *filter(network.is_hidden, network.variables)] if network.hidden else hidden
    unread = [name for name in hidden if name != target] + ([] if with_target or target is None else [target])
    dataset = Dataset(source, network.variables, weight=weight, unknown=unknown, unread=unread)
    absent = [name for name in dataset.absent if name != target and name not in hidden]
    if len(dataset.variables) == (target in dataset.variables) and (absent or not with_target):
        mend = f"the columns are {listing(dataset.selection.columns)}, and the variables {listing(network.variables)}"
        beside = "" if target is None else f" other than the target, {clipped(target)}"
        raise DataError(f"no column matches a variable{beside}", mend, Place(source.name))
    _require_decisions(network, [name for name in dataset.variables if name != target], target)
    if source.is_split:
        return dataset
    # A column may be misspelt, so this is a warning, which shows in Python too.
    if absent and (unused := [column for column in dataset.unused if column not in source.keys]):
        notes.warning(f"unobserved, having no column: {listing(absent)} (columns not in the model: {listing(unused)})")
    elif absent and notes.isEnabledFor(logging.INFO):
        notes.info("unobserved, having no column: %s", listing(absent))
    return dataset


def _require_decisions(network: Network, columns: Sequence[str], target: str | None) -> None:
    """A row records what was decided, and the tables give that no probability."""
    if network.decisions:
        parents = {**network.parents, **dict.fromkeys(network.decisions, ())}
        causes = reachable(parents, [*columns, *filter(None, [target])]).difference(columns)
        if lacking := [name for name in network.decisions if name in causes]:
            cause = f"the rows must say what was decided, and they do not give {listing(lacking)}"
            raise DataError(cause, "add a column for each, and choose another target; `decide(*)` gives the policies")


def reported(dataset: Dataset, label: str) -> Iterator[Batch]:
    """The batches, and after them a note on their missing cells."""
    missing: Counter[tuple[str, str]] = Counter()
    for batch in dataset.batches(label):
        if batch.missing:
            missing.update(batch.missing)
        yield batch
    if not dataset.selection.source.is_split:
        _note_missing(missing)


def reported_with_stored(dataset: Dataset, label: str) -> Iterator[tuple[Batch, list[pa.Array]]]:
    """As `reported`, with each batch beside its columns as they were typed."""
    missing: Counter[tuple[str, str]] = Counter()
    for batch, stored in dataset.with_stored_columns(label):
        missing.update(batch.missing)
        yield batch, stored
    _note_missing(missing)


def posteriors(engine: Engine, target: str, batch: Batch) -> np.ndarray:
    with _naming_rows(batch):
        return prediction.posteriors(engine, target, batch.columns, batch.count)


def estimates(engine: Engine, target: Variable, batch: Batch, levels: Sequence[float] = INTERVAL) -> np.ndarray:
    """(2 + levels, rows): a real target's mean, its sd and these quantiles."""
    from bnlang.inference.batch.cells import real_posterior_parts

    found = np.empty((2 + len(levels), batch.count))
    with _naming_rows(batch):
        for rows, mixture in real_posterior_parts(engine, target.name, batch.columns, batch.count):
            found[:, rows] = [mixture.mean, mixture.sd, *(mixture.quantiles(levels) if levels else ())]
    return found


@contextmanager
def _naming_rows(batch: Batch) -> Iterator[None]:
    try:
        yield
    except ImpossibleEvidence as error:
        cause = "this row is impossible: the model gives it probability 0"
        named = batch.error(error.row or 0, cause, "correct it, or learn with a prior above 0", ImpossibleEvidence)
        raise named from None


def in_slices(engine: Engine, target: Variable, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
    """A batch's posteriors, for as many rows at a time as keeps them small."""
    step = max(_ANSWER_CELLS // len(target.states), 1)
    for start in range(0, batch.count, step):
        part = slice(start, start + step)
        yield part, posteriors(engine, target.name, batch.take(part) if step < batch.count else batch)


def renamed_inputs(columns: Sequence[str], added: Sequence[str]) -> list[str]:
    """The input's names, with those that the answers need changed, as when a file is predicted twice."""
    names, answers, taken = list(columns), set(added), {*columns, *added}
    for at, column in enumerate(columns):
        if column in answers:
            while names[at] in taken:
                names[at] += " (input)"
            taken.add(names[at])
    if renamed := [name for name, column in zip(names, columns) if name != column]:
        notes.info("columns of the input that are renamed: %s", listing(renamed))
    return names


def _note_missing(missing: Counter[tuple[str, str]]) -> None:
    if missing:
        notes.info("%s", describe_missing(missing))


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
