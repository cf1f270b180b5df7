"""Schema inference: the kinds, states and cuts that a model leaves open, and for `discover` the variables too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from bnlang.core import Kind, Variable
from bnlang.core.labels import name_text
from bnlang.core.variables import MAX_STATES
from bnlang.data.conversion import as_labels
from bnlang.data.dataset import Dataset, check_unknown
from bnlang.data.encoding import UNKNOWN, Encoder
from bnlang.data.notation import cleaned, folded, is_missing, quoted
from bnlang.data.quantiles import streamed_cuts
from bnlang.data.schema.identifiers import is_free_text, useless
from bnlang.data.schema.profiles import MOST_NUMBERS, Contents, Profile, number_in, profile_columns
from bnlang.data.sources import Source
from bnlang.errors import BnError, DataError, Place, TooLarge, clipped, listing
from bnlang.system.reporting import notes

_DITTO_MARKS = ('"', "''", "〃", "”", "“", "„")


class Schema(NamedTuple):
    """The variables that `discover` models, and the columns that it does not."""

    variables: dict[str, Variable]
    left_out: dict[str, str]  # the reason, by column
    target: str | None


def infer_schema(
    source: Source,
    variables: Mapping[str, Variable],
    *,
    weight: str | None = None,
    unknown: str = "error",
    target: str | None = None,
    pools: Mapping[str, Sequence[str]] = {},
) -> dict[str, Variable]:
    """The variables with their kinds, states and cuts. One with no column, or an empty one, stays as it is.

    Each pool names variables that must have one domain, as the members of an indexed variable do.
    """
    check_unknown(unknown)
    if unknown != "add" and all(variable.has_domain for variable in variables.values()) and not pools:
        return dict(variables)
    pool_of = {member: name for name, members in pools.items() for member in members}
    groups: dict[str, list[Variable]] = {}
    for name, variable in variables.items():
        groups.setdefault(pool_of.get(name, name), []).append(variable)
    shared = {name: _renamed(max(group, key=lambda one: one.has_domain), name) for name, group in groups.items()}
    if unknown == "add" or not all(variable.has_domain for variable in shared.values()):
        present = set(source.select(variables, weight).names)
        columns = {name: tuple(one.name for one in group if one.name in present) for name, group in groups.items()}
        shared, _ = _infer(_Columns(source, weight, columns), shared, unknown, target, ())
    return {name: _renamed(shared[pool_of.get(name, name)], name) for name in variables}


def discover_schema(
    source: Source,
    declared: Mapping[str, Variable],
    *,
    weight: str | None = None,
    unknown: str = "error",
    target: str | None = None,
    ignore: Iterable[str] = (),
) -> Schema:
    """The declared variables, as `infer_schema` gives them, and then one for each other usable column."""
    check_unknown(unknown)
    ignored = [name_text(name) for name in ignore]
    target = None if target is None else name_text(target)
    if target is not None and target not in declared:
        target = next((name for name in declared if folded(name) == folded(target)), target)
    named = dict.fromkeys([*declared, *ignored, *filter(None, [target])])
    selection = source.select(named, weight)
    for reader, _ in selection.matches:
        reader.check_header()
    reader, positions = selection.reader, selection.positions
    for name in named:
        if name not in positions and (name not in declared or name == target):
            raise selection.no_column(name, " for the target" if name == target else " to ignore")
        if name in ignored and (name in declared or name == target):
            raise BnError(f"{clipped(name)} is both ignored and {'the target' if name == target else 'declared'}")

    if target is not None and target not in declared:
        target = reader.columns[positions[target]]
    unused = set(selection.unused)
    optional = {column: Variable(column) for column in reader.columns if column and column in unused}
    further = {column: Variable(column) for column in reader.columns if column in optional or column == target}
    variables = {**declared, **{name: variable for name, variable in further.items() if name not in declared}}
    columns = _Columns(source, weight, {name: (name,) for name in source.select(variables, weight).names})
    complete, left_out = _infer(columns, variables, unknown, target, optional)
    if target is not None and complete[target].kind is Kind.OPEN:
        raise DataError(f"the target's column, {clipped(target)}, is empty", place=Place(source.name))
    left_out |= {reader.columns[positions[name]]: "ignored" for name in ignored}
    left_out |= {f"column {at + 1}": "it has no name" for at, column in enumerate(reader.columns) if not column}
    if left_out and not source.is_split:
        notes.info("columns left out: %s", listing([f"{name} ({reason})" for name, reason in left_out.items()]))
        source.left_out.update(left_out)
    return Schema(complete, left_out, target)


def _renamed(variable: Variable, name: str) -> Variable:
    return variable if variable.name == name else replace(variable, name=name)


class _Columns(NamedTuple):
    """The data from which variables are inferred. A variable has one column or none, and a pool may have several."""

    source: Source
    weight: str | None
    by_name: Mapping[str, tuple[str, ...]]

    def profiles(self, names: Iterable[str], listed: Collection[str]) -> dict[str, Profile]:
        return profile_columns(self.source, {name: self.by_name[name] for name in names}, listed, self.weight)

    def mistake(self, name: str, labels: Collection[str], cause: str, mend: str) -> BnError:
        """An error at the first cell with one of these labels. A profile keeps no row numbers, so this reads again."""
        for chunk in self.source.unsplit.select(self.by_name[name]).chunks("reading"):
            for column, cells in chunk.cells.items():
                cells = as_labels(cells)
                texts = [*map(cleaned, cells.texts), ""]
                for row in np.flatnonzero(np.array([text in labels for text in texts])[cells.codes])[:1]:
                    return chunk.rows.error(row, f"{quoted(texts[cells.codes[row]])} {cause}", mend, column=column)
        return DataError(f"in the column {clipped(name)}, {listing(labels)} {cause}", mend, Place(self.source.name))


def _infer(
    columns: _Columns, variables: Mapping[str, Variable], unknown: str, target: str | None, optional: Collection[str]
) -> tuple[dict[str, Variable], dict[str, str]]:
    """The inferred variables, less any `optional` ones that are of no use, and the reason for leaving each out."""
    present = [name for name in variables if columns.by_name.get(name)]
    growing = [name for name in present if unknown == "add" and variables[name].kind is Kind.DISCRETE]
    opened = [name for name in present if variables[name].kind is Kind.OPEN]
    selection = columns.source.select(dict.fromkeys(column for name in opened for column in columns.by_name[name]))
    declared = {name: _usable(chain(*map(selection.categories, columns.by_name[name]))) for name in opened}
    categories = {name: labels for name, labels in declared.items() if labels}
    profiles = columns.profiles([*opened, *growing], {*growing, *categories, *filter(None, [target])})
    contents = {name: Contents(profiles[name]) for name in opened}
    mixed = [name for name in opened if profiles[name].unlisted and not contents[name].is_numeric]
    contents |= {name: Contents(profile) for name, profile in columns.profiles(mixed, set(mixed)).items()}
    if opened == present:  # a declared variable would refuse its own name
        _refuse_repeated_header(columns, contents)

    texts = {name: Variable(name, Kind.WORDS) for name in opened if name in optional and is_free_text(contents[name])}
    opened = [name for name in opened if name not in texts]
    left_out = useless(columns.source, {name: contents[name] for name in opened if name in optional}, columns.weight)
    kept = (name for name in opened if name not in left_out and not contents[name].is_empty)
    inferred = {
        name: _grown(Variable.discrete(name, categories[name]), profiles[name], columns)
        if name in categories
        else _inferred(name, contents[name], columns, is_target=name == target)
        for name in kept
    } | texts
    grown = {name: _grown(variables[name], profiles[name], columns) for name in growing}
    binned = _binned(columns, [variables[name] for name in present if not variables[name].has_domain], unknown)
    if not columns.source.is_split:
        _report(inferred.values(), {name: grown[name].states[len(variables[name].states) :] for name in grown})
    complete = {**variables, **inferred, **grown, **binned}
    return {name: variable for name, variable in complete.items() if name not in left_out}, left_out


def _refuse_repeated_header(columns: _Columns, contents: Mapping[str, Contents]) -> None:
    """Files that were joined end to end leave each column's name among its labels, and as often as the others'."""
    own = {name: one.weight_of(columns.by_name[name][0]) for name, one in contents.items()}
    if len(own) > 1 and len(set(own.values())) == 1:
        name, weight = own.popitem()
        if 0 < 2 * weight < contents[name].weight:
            mend = "remove the row; if it is a case, declare the variables"
            raise columns.mistake(name, columns.by_name[name], "repeats the header", mend)


def _usable(categories: Iterable[str]) -> list[str]:
    """The declared categories, less those that spell a missing cell. Many fractions are measurements instead."""
    labels = [label for label in dict.fromkeys(map(cleaned, categories)) if not is_missing(label)]
    numbers = [number_in(label, ".") for label in labels]
    are_measurements = all(numbers) and any(float(number or 0) % 1 for number in numbers)
    return [] if are_measurements and len(labels) > MOST_NUMBERS else labels


def _inferred(name: str, contents: Contents, columns: _Columns, *, is_target: bool) -> Variable:
    if not is_target and contents.has_faulty_numbers:
        return Variable(name, Kind.REAL)
    is_real = contents.has_measurements if is_target else contents.has_real_numbers
    if not (contents.is_mostly_numbers and is_real):
        return _discrete(name, (), contents, columns)
    if contents.words:
        mend = f"correct the cell, or {_declare(name, 'real')}"
        raise columns.mistake(name, contents.words, "is a word in a column of numbers", mend)
    return Variable(name, Kind.REAL)


def _grown(variable: Variable, profile: Profile, columns: _Columns) -> Variable:
    """The variable with a further state for each label that matches none of its own."""
    encoder = Encoder(variable)
    new = Counter({key: weight for key, weight in profile.texts.items() if encoder.code(*key) == UNKNOWN})
    if not new and not profile.overflow:
        return variable
    return _discrete(variable.name, variable.states, Contents(Profile(new, overflow=profile.overflow)), columns)


def _discrete(name: str, states: tuple[str, ...], contents: Contents, columns: _Columns) -> Variable:
    labels = contents.labels
    if contents.profile.overflow or len(states) + len(labels) > MAX_STATES:
        cause = f"the column {clipped(name)} has more labels than the limit of {MAX_STATES:,} states"
        raise TooLarge(cause, "group its labels, or leave the variable out", Place(columns.source.name))
    if dittos := [label for label in _DITTO_MARKS if label in contents.words]:
        raise columns.mistake(name, dittos, "is a ditto mark", f"write the value out, or {_declare(name, '{...}')}")
    mend = f"{_declare(name, '{...}')}, with one spelling or with both"
    if len(labels) < len(contents.numbers):  # versions such as 1.1 and 1.10, or one number typed in two ways
        spellings: dict[str, str] = {}
        for label, number in contents.numbers.items():
            if (other := spellings.setdefault(number, label)).replace(",", ".") != label.replace(",", "."):
                typed = label if label != number else other
                cause = f"is the same number as {quoted(other if typed == label else label)}, spelt otherwise"
                raise columns.mistake(name, [typed], cause, mend)
    labels = _merged_spacings(labels)
    seen = {"na": "NA"} if "na" in labels and any(cleaned(text) == "NA" for text, _ in contents.profile.texts) else {}
    for label in labels:
        if (other := seen.setdefault(folded(label), label)) != label:
            how = "case" if label.casefold().split() == other.casefold().split() else "the form of its letters"
            raise columns.mistake(name, [label], f"differs only in {how} from {quoted(other)}", mend)
    return Variable.discrete(name, [*states, *labels])


def _merged_spacings(labels: list[str]) -> list[str]:
    """Labels that differ only in their spaces are one state, spelt with single spaces."""
    merged: dict[str, str] = {}
    for label in labels:
        spaced = " ".join(label.split())
        merged[spaced] = spaced if spaced in merged else label
    return list(merged.values())


def _binned(columns: _Columns, variables: list[Variable], unknown: str) -> dict[str, Variable]:
    bins = {variable.name: variable.wanted_bins for variable in variables if variable.kind is Kind.BINS}
    if not bins:
        return {}
    reals = {column: Variable(column, Kind.REAL) for name in bins for column in columns.by_name[name]}
    numbers = Dataset(columns.source, reals, weight=columns.weight, unknown=unknown)

    def read() -> Iterator[tuple[str, np.ndarray, np.ndarray | None]]:
        for batch in numbers.map(lambda batch: batch, "finding cuts"):
            yield from ((name, batch.columns[one], batch.weights) for name in bins for one in columns.by_name[name])

    return {name: Variable.binned(name, edges) for name, edges in streamed_cuts(read, bins).items()}


def _declare(name: str, kind: str) -> str:
    written = clipped(name) if name.isidentifier() else quoted(name)
    return f"declare the variable in the model (for discover, the one of --start), as in `var {written} in {kind}`"


def _report(inferred: Collection[Variable], added: Mapping[str, tuple[str, ...]]) -> None:
    real = [variable.name for variable in inferred if variable.is_real]
    discrete = [f"{variable.name} ({len(variable.states)})" for variable in inferred if variable.states]
    if real:
        notes.info("inferred as real: %s", listing(real))
    if texts := [variable.name for variable in inferred if variable.is_text]:
        notes.info("inferred as words: %s", listing(texts))
    if discrete:
        notes.info("inferred as discrete (states): %s", listing(discrete))
    for name, states in added.items():
        if states:
            notes.info("new states of %s: %s", clipped(name), listing(states))
