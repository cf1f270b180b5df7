"""Whole rows under a model: their missing cells filled in, and how well each row and each of its cells fits."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnlang.core import Network, Variable, most_probable
from bnlang.core.columns import blanks, is_blank
from bnlang.core.cpd.estimators import Columns
from bnlang.data import Batch, Dataset, Source, labelled, to_array
from bnlang.data.arrow import strings
from bnlang.errors import DataError, ImpossibleEvidence, TooLarge
from bnlang.inference import Engine
from bnlang.inference.batch.cells import real_posterior_parts
from bnlang.inference.batch.prediction import are_possible, log_likelihoods, posteriors
from bnlang.inference.forward import pick, upper_bounds
from bnlang.inference.gaussian.mixtures import Mixture
from bnlang.learning.predict import evidence, renamed_inputs, reported_with_stored
from bnlang.learning.provenance import Provenance

_CELLS = 2**21  # of data, or of posteriors, that are worked on at once
_MOST_NETWORKS = 100  # draws of the tables, which further imputations take by turns
_DIGITS = 12  # of a filled number: the rest is rounding error


def imputations(
    engine: Engine, source: Source, unknown: str, draws: int | None, seed: int, record: Callable[[], Provenance]
) -> Iterator[pa.Table]:
    """With `draws`, each row comes that many times, and a last column numbers them from 1."""
    dataset, rng = _dataset(engine, source, unknown), np.random.default_rng(seed)
    if not draws:
        return filled_tables(dataset, lambda batch: _filled(engine, batch, None))
    engines = cache(lambda: _drawn_engines(engine, source, record(), min(draws, _MOST_NETWORKS), rng))

    def fill(batch: Batch) -> Columns:
        if not batch.missing:
            return batch.columns
        filled = {
            name: column if name in engine.network.texts else column.copy() for name, column in batch.columns.items()
        }
        which = np.arange(batch.count) % draws % len(engines())
        for number, drawn in enumerate(engines()):
            rows = np.flatnonzero(which == number)
            for name, cells in _filled(drawn, batch.take(rows), rng).items():
                if name not in engine.network.texts:
                    filled[name][rows] = cells
        return filled

    return filled_tables(dataset, fill, draws)


def _drawn_engines(
    engine: Engine, source: Source, record: Provenance, count: int, rng: np.random.Generator
) -> list[Engine]:
    """Each imputation has its own draw of the learned tables, or Rubin's rules would understate the variance."""
    from bnlang.learning.resampling import TrainingData
    from bnlang.queries.uncertainty.intervals import network_sampler

    network = engine.network
    if not any(cpd.cases for cpd in network.families):
        return [engine]
    if record.overstated_tables(network):
        with suppress(DataError):  # unless these are the rows that it was learned from
            data = TrainingData(network, source, record)
            return [Engine(data.resampled(rng)[0], engine.policy) for _ in range(count)]
    drawn = network_sampler(engine)
    return [Engine(drawn(rng), engine.policy) for _ in range(count)]


def filled_tables(dataset: Dataset, fill: Callable[[Batch], Columns], draws: int | None = None) -> Iterator[pa.Table]:
    """The rows as they were typed, with what `fill` has for each batch in their gaps."""
    added, places, times = ["draw"] if draws else [], dataset.selection.positions, draws or 1
    names = [*renamed_inputs(dataset.selection.columns, added), *added]

    @cache
    def with_gaps() -> set[str]:
        """A column that is not text may need another type, which all the batches must share."""
        return {name for batch in dataset.batches() for name, _ in batch.missing}

    def tables() -> Iterator[pa.Table]:
        for batch, stored in _batches(dataset, "imputing", times):
            filled = fill(batch)
            for name, variable in dataset.variables.items():
                if variable.is_text:
                    continue
                column, is_gap = stored[places[name]], is_blank(batch.columns[name])
                if is_gap.any() or not (pa.types.is_string(column.type) or name not in with_gaps()):
                    stored[places[name]] = _with_cells(column, variable, filled[name], is_gap)
            numbers = [to_array(np.arange(batch.count) % times + 1)] if draws else []
            yield pa.Table.from_arrays([*stored, *numbers], names)

    return tables()


def scores(engine: Engine, source: Source, unknown: str) -> Iterator[pa.Table]:
    dataset, added = _dataset(engine, source, unknown), ["log_likelihood", "most_surprising"]
    names = [*renamed_inputs(dataset.selection.columns, added), *added]
    labels = [names[dataset.selection.positions[name]] for name in dataset.variables]

    def tables() -> Iterator[pa.Table]:
        for batch, stored in _batches(dataset, "scoring"):
            logs = log_likelihoods(engine, batch.columns, batch.count)
            worst = np.full(batch.count, -1, np.int32)
            for rows, measure in (logs > -np.inf, _surprises), (logs == -np.inf, _blames):
                if rows.any():
                    found = measure(engine, _taken(batch.columns, rows), int(rows.sum()))
                    worst[rows] = np.where(found.max(0) > -np.inf, found.argmax(0), -1)
            yield pa.Table.from_arrays([*stored, to_array(logs), labelled(worst, labels)], names)

    return tables()


def _dataset(engine: Engine, source: Source, unknown: str) -> Dataset:
    engine.network.require_tables()
    return evidence(engine.network, source, None, unknown)


def _batches(dataset: Dataset, label: str, times: int = 1) -> Iterator[tuple[Batch, list[pa.Array]]]:
    """Each beside its columns as typed, with every row so many times."""
    for batch, stored in reported_with_stored(dataset, label):
        if times == 1:
            yield batch, list(stored)
            continue
        step = max(_CELLS // (times * len(stored)), 1)
        for start in range(0, batch.count, step):
            rows = np.arange(start, min(start + step, batch.count)).repeat(times)
            yield batch.take(rows), [column.take(to_array(rows)) for column in stored]


def _taken(columns: Columns, rows: np.ndarray) -> Columns:
    return columns if rows.dtype == bool and rows.all() else {name: column[rows] for name, column in columns.items()}


def _for_each_row(
    engine: Engine,
    name: str,
    columns: Columns,
    is_wanted: np.ndarray,
    possible: bool,
    of_states: Callable,
    of_mixture: Callable,
) -> np.ndarray:
    """One number from the variable's posterior in each wanted row, given the rest of that row.

    Each function takes the indices of some rows, and their posteriors.
    """
    wanted, states = np.flatnonzero(is_wanted), len(engine.network.variables[name].states)
    found, step = np.empty(len(is_wanted)), max(_CELLS // (states or 1), 1)
    for rows in (wanted[start : start + step] for start in range(0, len(wanted), step)):
        cells = columns if len(rows) == len(found) else _taken(columns, rows)
        try:
            if states:
                found[rows] = of_states(rows, posteriors(engine, name, cells, len(rows), possible))
            for some, mixture in () if states else real_posterior_parts(engine, name, cells, len(rows)):
                found[rows[some]] = of_mixture(rows[some], mixture)
        except ImpossibleEvidence as error:
            error.row = int(rows[error.row or 0])
            raise
    return found[wanted]


def _filled(engine: Engine, batch: Batch, rng: np.random.Generator | None) -> Columns:
    """Each cell's best guess; or a draw that is evidence for the next, so that a row's draws are one joint sample."""

    def drawn_state(rows: np.ndarray, chances: np.ndarray) -> np.ndarray:
        return pick(upper_bounds(chances), np.arange(len(rows)), rng.random(len(rows)))  # type: ignore[union-attr]

    def drawn_value(rows: np.ndarray, mixture: Mixture) -> np.ndarray:
        at = np.arange(len(rows)), drawn_state(rows, mixture.weights)
        return mixture.centre + rng.normal(mixture.means[at], np.sqrt(mixture.variances[at]))  # type: ignore[union-attr]

    guesses = (lambda _, chances: most_probable(chances)), (lambda _, mixture: mixture.mean)
    filled, possible = dict(batch.columns), batch.count > 0 and are_possible(engine, batch.columns, batch.count)
    for name in filter(filled.__contains__, engine.network.order):
        if name not in engine.network.texts and (is_gap := is_blank(filled[name])).any():
            given, choices = (filled, (drawn_state, drawn_value)) if rng else (batch.columns, guesses)
            try:
                cells = _for_each_row(engine, name, given, is_gap, possible, *choices)
            except ImpossibleEvidence as error:
                cause, mend = "this row is impossible: the model gives it probability 0", "`score` names the cell"
                raise batch.error(error.row or 0, cause, mend, ImpossibleEvidence) from None
            filled[name] = filled[name].copy()
            filled[name][is_gap] = cells
    return filled


def _with_cells(column: pa.Array, variable: Variable, values: np.ndarray, is_gap: np.ndarray) -> pa.Array:
    """The column as it was typed, with these values in its gaps. It keeps its type if that can hold them."""
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if variable.is_real:
        cells = to_array(np.array([float(f"{value:.{_DIGITS}g}") for value in values[is_gap].tolist()], float))
        if not is_number:
            column, cells = column.cast(pa.string()), cells.cast(pa.string())
            cells = pc.replace_substring(cells, ".", ",") if _has_decimal_commas(column, values) else cells
        elif not pa.types.is_floating(column.type):
            column = column.cast(pa.float64(), safe=False)
        cells = cells.cast(column.type)
    else:
        labels = strings(variable.states)
        try:
            labels = labels.cast(column.type)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            column = column.cast(pa.string())
        cells = labels.take(to_array(values[is_gap]))
    return pc.replace_with_mask(column, to_array(is_gap), cells)


def _has_decimal_commas(column: pa.Array, values: np.ndarray) -> bool:
    """By how its first cell with a comma was read."""
    rows = pc.indices_nonzero(pc.match_substring_regex(column, r"\d,\d"))[:1].to_pylist()
    digits = [re.sub(r"\D", "", part) for row in rows for part in column[row].as_py().split(",")]
    return len(digits) == 2 and math.isclose(float(".".join(digits)), abs(values[rows[0]]))


def _surprises(engine: Engine, columns: Columns, count: int) -> np.ndarray:
    """(columns, rows): in nats, how much less likely each cell is than the best that it could be, given the rest.

    For a real cell the best is the peak of a normal of the same sd, so units do not matter, and z sds give z² / 2.
    """
    found, columns = np.full((len(columns), count), -np.inf), dict(columns)
    gaps = {name: is_blank(column) for name, column in columns.items() if name not in engine.network.texts}
    for name in gaps:  # a cell that only repeats what its parents say would leave no doubt about them
        if _is_determined(engine.network, name) and gaps.keys() >= {*(parents := engine.network.parents[name])}:
            is_needed = np.any([np.zeros(count), *(gaps[parent] for parent in parents)], 0)
            columns[name] = np.where(is_needed, columns[name], blanks(columns[name], 1))
    possible = are_possible(engine, columns, count)
    for surprises, (name, column) in zip(found, columns.items()):
        if name in engine.network.texts:  # there is no best text to compare it with
            continue

        def of_states(rows: np.ndarray, chances: np.ndarray, column: np.ndarray = column) -> np.ndarray:
            return np.log(np.maximum.reduce([*chances.T])) - np.log(chances[np.arange(len(rows)), column[rows]])

        def of_mixture(rows: np.ndarray, mixture: Mixture, column: np.ndarray = column) -> np.ndarray:
            logs = mixture.log_density(column[rows]) + np.log(mixture.sd * math.sqrt(math.tau))
            return np.where(mixture.sd > 0, -logs, 0)

        is_seen = ~is_blank(column)
        with np.errstate(divide="ignore", invalid="ignore"):
            surprises[is_seen] = _for_each_row(engine, name, columns, is_seen, possible, of_states, of_mixture)
    return found


def _is_determined(network: Network, name: str) -> bool:
    with suppress(TooLarge):
        return network.tables[name].is_defined and network.tables[name].is_certain(network, {})
    return False


def _blames(engine: Engine, columns: Columns, count: int) -> np.ndarray:
    """For impossible rows: the log-likelihood without each cell. If that mends none, the first that cannot follow."""
    without = ({other: column for other, column in columns.items() if other != name} for name in columns)
    found = np.array([log_likelihoods(engine, rest, count) if rest else np.zeros(count) for rest in without])
    waiting, so_far = found.max(0) == -np.inf, {}
    for logs, (name, column) in zip(found, columns.items()):
        so_far[name] = column
        if waiting.any():
            is_first = waiting & (log_likelihoods(engine, so_far, count) == -np.inf)
            logs[is_first], waiting = 0, waiting & ~is_first
    return found
