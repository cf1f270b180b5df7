"""Refusing rows of totals, which would pass for cases. Such a row holds sums, and is labelled so or comes last."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from bnlang.data.arrow import holds, strings, view
from bnlang.data.conversion import FEW, Cells, CodedLabels, as_numbers, texts_of
from bnlang.data.decimal_marks import column_mark
from bnlang.data.notation import quoted
from bnlang.data.readers.reader import Chunk
from bnlang.data.readers.text_rows import Record, is_number

# For both Python's engine and Arrow's. Each word has one of the letters, which are far quicker to look for.
_LABEL = (
    r"(?i)(^|[\s-])(sub|grand)?total[es]?([\s:]|$)|(合|总|總|小)(计|計)"
    r"|^\s*(sum|(zwischen|gesamt)?summe|gesamt(ergebnis)?|(sub)?totaal|(?-i:All))[\s:]*$"
)
_LETTERS = "lLmM计計"
_UNLABELLED_TERMS = 4  # a case may be the sum of fewer by chance


class TotalsCheck:
    """For a table that starts with these rows."""

    def __init__(self, head: Sequence[Record], width: int) -> None:
        self.head = [row.cells for row in head if len(row.cells) >= width]
        samples = list(zip(*self.head[:20]))[:width]
        self.summed = [at for at, sample in enumerate(samples) if any(map(is_number, set(sample)))]
        self.texts = sorted(set(range(len(samples))) - set(self.summed))[:3]
        self.labelled = sorted({0, *self.texts}) if self.summed else []  # the columns in which to look for a label

    def candidates(self, chunk: Chunk, is_last: bool = True) -> dict[int, np.ndarray]:
        """For each of the `labelled` columns that says "total" or the like, the rows in which it does.

        Failing that, a table's last row if it has no label, as when sums are put under a spreadsheet's columns.
        """
        found = {at: rows for at in self.labelled if len(rows := _says_total(chunk.cells[at]))}
        if found or not (is_last and self.summed and self.texts and chunk.length):
            return found
        is_labelled = any(_label(chunk, at, chunk.length - 1) for at in self.texts)
        return {} if is_labelled else {self.texts[0]: np.array([chunk.length - 1])}

    def check(self, chunk: Chunk, *, is_whole_table: bool) -> None:
        """Raise if, in one of the `summed` columns, most of the candidates hold the sums of their neighbours."""
        for labelled, rows in self.candidates(chunk).items():
            for at in self.summed:
                values = np.nan_to_num(as_numbers(chunk.cells[at], column_mark(chunk.cells[at], chunk.decimal)))
                totals, cases = values[rows], np.delete(values, rows)
                is_sum, terms = _sums(totals, cases, rows - np.arange(len(rows)))
                is_sure = is_sum & (terms >= (2 if _label(chunk, labelled, rows[0]) else _UNLABELLED_TERMS))
                if not is_whole_table:  # its terms may be in other chunks, so a number that dwarfs the rest counts
                    head = [cells[at] for cells in self.head if not re.search(_LABEL, cells[labelled])]
                    largest = np.nanmax(abs(np.r_[0, cases, as_numbers(strings(head), chunk.decimal)]))
                    is_sure |= abs(totals) > max(2 * largest, abs(cases.sum()) / 2)
                if is_sure.any() and 2 * (is_sum | is_sure).sum() > len(rows):
                    row = int(rows[is_sure.argmax()])
                    label = quoted(text) if (text := _label(chunk, labelled, row)) else "with no label"
                    mend = "remove the rows of totals; if they are cases, give them another label"
                    raise chunk.rows.error(row, f"this is a row of totals ({label}), not a case", mend)


def _label(chunk: Chunk, column: int, row: int) -> str:
    return "".join(texts_of(chunk.cells[column][row : row + 1])).strip()


def _says_total(cells: Cells) -> np.ndarray:
    if not isinstance(cells, CodedLabels):
        return np.flatnonzero(view(pc.match_substring_regex(cells, _LABEL)) if holds(cells, _LETTERS) else ())
    if len(cells.texts) > FEW:
        codes = _says_total(strings(cells.texts)).tolist()
    else:  # Arrow would compile the pattern again for each call
        codes = [code for code, text in enumerate(cells.texts) if re.search(_LABEL, text)]
    return np.flatnonzero(np.isin(cells.codes, codes) if codes else ())


def _sums(totals: np.ndarray, cases: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each total is the sum of the group above it, of the group below, or of all; and of how many terms.

    `places` has the number of cases above each total.
    """
    bounds = np.r_[0, places, len(cases)]
    starts = np.stack([bounds[:-2], places, np.zeros_like(places)])
    stops = np.stack([places, bounds[2:], np.full_like(places, len(cases))])
    with np.errstate(all="ignore"):
        sums, counts = np.r_[0, cases.cumsum()], np.r_[0, np.cumsum(cases != 0)]
        matches = np.isclose(sums[stops] - sums[starts], totals, rtol=1e-3, atol=0) & (totals != 0)
    return matches.any(0), (matches * (counts[stops] - counts[starts])).max(0)
