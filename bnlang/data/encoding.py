"""Encoding a column for a variable: as state indices with -1 for missing, or as floats with NaN."""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from bnlang.core import Kind, Variable
from bnlang.core.labels import normal_name
from bnlang.core.variables import code_type
from bnlang.data.conversion import (
    Cells,
    CodedLabels,
    Finite,
    as_labels,
    as_numbers,
    first_in_other_unit,
    labels_of,
    take,
    texts_of,
)
from bnlang.data.decimal_marks import column_mark
from bnlang.data.free_text import as_bags
from bnlang.data.notation import (
    MARK_ADVICE,
    DecimalMark,
    cleaned,
    folded,
    is_ambiguous,
    is_infinite,
    is_missing,
    plain_number,
    quoted,
)
from bnlang.data.readers.reader import Chunk, RowNumbers
from bnlang.errors import BnError, clipped, listing, suggestion

MISSING, UNKNOWN, INVALID = -1, -2, -3  # codes of cells that are no state; --unknown missing forgives UNKNOWN

ANY_UNKNOWN = "unknown"  # the one spelling under which all unknown labels are counted, which bounds the memory

# Globals are quicker to look up, when one row is predicted.
_DISCRETE, _WORDS, _LARGEST = Kind.DISCRETE, Kind.WORDS, sys.float_info.max

Missing = Counter[tuple[str, str]]  # cells, by variable and spelling


def encoded_directly(variable: Variable, cells: Cells) -> np.ndarray | None:
    """A column that needs no `Encoder`: the states' exact spellings, or finite numbers, with none missing."""
    if type(cells) is CodedLabels:
        codes, table = cells.codes, [*map(variable.positions.get, cells.texts)]
        is_plain = variable.kind is _DISCRETE and None not in table and codes[codes.argmin()] >= 0  # `min` is slower
        return _recoded(codes, table, variable) if is_plain else None
    if type(cells) is Finite:
        return np.asarray(cells) if variable.is_real else None
    code = plain_code(variable, cells)
    return None if code is None else np.array([code])


def _recoded(codes: np.ndarray, table: list[Any], variable: Variable) -> np.ndarray:
    """The entry of the table for each code. An empty cell is missing, unless the variable has a state for it."""
    dtype = code_type(len(variable.states))
    if table == [*range(len(table))] and "" not in variable.positions:
        return codes if codes.dtype == dtype else codes.astype(dtype)
    return np.array([*table, variable.positions.get("", MISSING)], dtype).take(codes)


def plain_code(variable: Variable, cell: Any) -> float | None:
    """The encoding of a cell that is a state's exact spelling or a finite number. None for any other cell."""
    form = type(cell)
    if variable.kind is _WORDS:
        return None
    if variable.kind is not _DISCRETE and (form is float or form is int) and abs(cell) <= _LARGEST:
        return bisect_right(variable.cuts, cell) if variable.states else float(cell)
    if form is int and abs(cell) <= _LARGEST:
        return variable.positions.get(str(cell))
    return variable.positions.get(cell) if form is str else None


class Encoder:
    """Encodes one variable's cells. `unknown` says whether a label that is no state is an error or missing."""

    def __init__(self, variable: Variable, unknown: str = "error") -> None:
        self.variable, self.unknown = variable, unknown

    def encode(self, chunk: Chunk, missing: Missing) -> np.ndarray:
        """The variable's column of a chunk. Its missing cells are added to `missing`."""
        variable, cells = self.variable, chunk.cells[self.variable.name]
        decimal = chunk.marks[variable.name]
        if isinstance(cells, str | int | float):  # the bare cell of a single row
            cells = labels_of([cells])
            decimal = column_mark(cells, chunk.decimal)
        if variable.is_text:
            bags, blanks = as_bags(cells)
            for text, count in blanks.items():
                missing[variable.name, cleaned(text)] += int(count)
            return bags  # type: ignore[return-value]
        if variable.kind is Kind.DISCRETE:
            return self._codes(as_labels(cells), chunk.rows, decimal, missing)
        values = as_numbers(cells, decimal)
        if (row := first_in_other_unit(cells, values)) is not None:
            cause = f"{quoted(texts_of(cells[row : row + 1])[0].strip())} is not in the unit of the numbers above it"
            raise chunk.rows.error(row, cause, "use one currency, and % on all or on none", column=variable.name)
        others = np.flatnonzero(~np.isfinite(values))
        if not variable.is_real:
            values = np.searchsorted(variable.cuts, values, "right").astype(code_type(len(variable.states)))
        if not len(others):
            return values
        codes = self._codes(as_labels(take(cells, others)).trimmed(), chunk.rows.take(others), decimal, missing)
        if not variable.is_real:
            values[others] = codes
        elif codes.max() >= 0:  # booleans. The copy spares the caller's own array
            values = values.copy()
            values[others] = np.where(codes < 0, np.nan, codes)
        return values

    def code(self, text: str, decimal: DecimalMark) -> int:
        """The index of the state that a cell means, or a negative code. For a real variable, a boolean's 0 or 1."""
        variable, label = self.variable, cleaned(text)
        for spelling in (normal_name(text), normal_name(text.strip()), label):
            if spelling in variable.positions:
                return variable.positions[spelling]
        alike = self._alike(label, decimal)
        if is_missing(label) and [variable.states[index] for index in alike] in ([], ["Na"]):  # sodium is no NA
            return variable.positions.get("", MISSING) if label.lower() == "nan" else MISSING  # a frame's empty cell
        if alike:
            return alike[0] if len(alike) == 1 else INVALID
        if label.lower() in ("false", "true"):
            truth = int(label.lower() == "true")
            return truth if variable.is_real else variable.positions.get(str(truth), UNKNOWN)
        if variable.kind is Kind.DISCRETE:
            return UNKNOWN
        return (
            INVALID if plain_number(label, decimal) or is_infinite(label) or is_ambiguous(label, decimal) else UNKNOWN
        )

    def _alike(self, label: str, decimal: DecimalMark) -> list[int]:
        """The states that differ from a label only in case or spacing, or else those that are the same number."""
        if alike := self._by_folding.get(folded(label)):
            return alike
        number = self.variable.kind is Kind.DISCRETE and plain_number(label, decimal)
        return self.variable.matches(number) if number else []

    @cached_property
    def _by_folding(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, state in enumerate(self.variable.states):
            found.setdefault(folded(state), []).append(index)
        return found

    def _codes(self, labels: CodedLabels, rows: RowNumbers, decimal: DecimalMark, missing: Missing) -> np.ndarray:
        positions = self.variable.positions
        table = [positions[text] if text in positions else self.code(text, decimal) for text in labels.texts]
        codes = _recoded(labels.codes, table, self.variable)
        if codes.min() >= 0:
            return codes
        for row in np.flatnonzero(codes < (UNKNOWN if self.unknown == "missing" else MISSING))[:1]:
            raise self._mistake(cleaned(texts_of(labels[row : row + 1])[0]), decimal, rows, row)
        for text, count in labels[codes < 0].totals().items():
            label = cleaned(text)
            missing[self.variable.name, label if is_missing(label) else ANY_UNKNOWN] += int(count)
        return np.maximum(codes, MISSING)

    def _mistake(self, label: str, decimal: DecimalMark, rows: RowNumbers, row: int) -> BnError:
        variable, shown = self.variable, quoted(label)
        if alike := self._alike(label, decimal):
            cause = f"{shown} could be any of the states {listing([variable.states[index] for index in alike])}"
            mend = "spell it as one of them"
        elif is_ambiguous(label, decimal):
            cause = f"{shown} is ambiguous: its mark may be a decimal one, or may set thousands apart"
            mend = MARK_ADVICE
        elif variable.kind is Kind.DISCRETE:
            cause = f"{shown} is not a state of {clipped(variable.name)}"
            options = "--unknown missing skips such cells, and in learning --unknown add makes them states"
            mend = f"{suggestion(label, variable.states, 'states')}; {options}"
        elif self.code(label, decimal) == INVALID:
            cause, mend = f"{shown} is not a finite number", "correct the cell, or empty it"
        else:
            cause, mend = f"{shown} is not a number", "correct the cell or empty it; --unknown missing skips such cells"
        return rows.error(row, cause, mend, column=variable.name)
