"""A sheet of a workbook, read as the text that a faithful CSV of it would hold."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial

import fastexcel
import numpy as np

from bnlang.core.labels import name_text
from bnlang.data.arrow import strings
from bnlang.data.notation import folded
from bnlang.data.readers.frames import chunk_rows
from bnlang.data.readers.headers import HeaderReader
from bnlang.data.readers.reader import Chunk, ReadTask, RowNumbers
from bnlang.data.readers.text_rows import Record
from bnlang.data.readers.totals import TotalsCheck
from bnlang.errors import DataError, Place, clipped, listing, suggestion
from bnlang.system.reporting import notes

_DAY_ZERO = re.compile("^(?:1899-12-31|1904-01-01) ")  # fastexcel's date for a time of day, in Excel's two calendars
_ERRORS = {"NA": "#N/A", "Div0": "#DIV/0!", "Name": "#NAME?"}  # the others are spelled as #REF! is


class Sheet(HeaderReader):
    def __init__(self, path: str, sheet: str | int | None, names: Sequence[str] = ()) -> None:
        try:
            book = fastexcel.read_excel(path)
            chosen = _first_table(book, path) if sheet is None else _named(book.sheet_names, sheet, path)
            rows = _records(book, chosen)
        except fastexcel.FastExcelError as error:
            cause = f"cannot read this as a workbook: {clipped(str(error).splitlines()[0], 200)}"
            raise DataError(cause, place=Place(path)) from None
        self.size = os.path.getsize(path)
        super().__init__(path if len(book.sheet_names) == 1 else f"{path}, sheet {chosen}", rows, names)

    def tasks(self, positions: Sequence[int]) -> Iterator[ReadTask]:
        totals = TotalsCheck(self.below, len(self.columns))
        if totals.candidates(self._chunk(self.below, totals.labelled)):
            totals.check(self._chunk(self.below, totals.labelled + totals.summed), is_whole_table=True)
        below = self.below
        if len(self.columns) == 1 and below:  # an empty row is then a missing cell
            filled = {row.line: row for row in below}
            below = [filled.get(line, Record(line, [""])) for line in range(self.header.line + 1, below[-1].line + 1)]
        step = chunk_rows(len(positions))
        for start in range(0, len(below), step):
            rows = below[start : start + step]
            yield ReadTask(partial(self._chunk, rows, positions), self.size * len(rows) / len(below))

    def _chunk(self, rows: Sequence[Record], positions: Sequence[int]) -> Chunk:
        cells = {at: strings([row.cells[at] for row in rows]) for at in positions}
        return Chunk(cells, len(rows), RowNumbers(self.name, 0, np.array([row.line for row in rows])))


def _first_table(book: fastexcel.ExcelReader, path: str) -> str:
    """The first visible sheet with several rows and columns. A cover has a line, or one column of notes."""
    names = book.sheet_names
    if len(names) == 1:
        return names[0]
    sheets = [book.load_sheet(name, header_row=None, n_rows=1, dtypes="string") for name in names]
    chosen = max(sheets, key=lambda one: (one.visible == "visible", one.total_height > 1, one.width > 1)).name
    notes.info("%s has the sheets %s: reading %s (--sheet picks another)", path, listing(names), chosen)
    return chosen


def _named(names: list[str], sheet: str | int, path: str) -> str:
    """A sheet by its name, or else by its number, from 1."""
    by_key = {str(number): name for number, name in enumerate(names, 1)} | {folded(name): name for name in names}
    if folded(name := name_text(sheet)) not in by_key:
        raise DataError(f"there is no sheet {clipped(name)}", suggestion(name, names, "sheets"), Place(path))
    return by_key[folded(name)]


def _records(book: fastexcel.ExcelReader, sheet: str) -> list[Record]:
    """fastexcel gives a column one type, and rounds numbers to nine places as text. So the sheet is read both ways."""
    load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
    texts, errors = load(dtypes="string").to_arrow_with_errors()
    numbers = load(dtypes="float").to_arrow()
    columns = [list(map(_text, *(column.to_pylist() for column in pair))) for pair in zip(texts, numbers)]
    for error in errors.errors if errors else ():
        row, column = error.offset_position
        kind = re.search(r"Error\((\w+)\)", error.detail)
        columns[column][row] = _ERRORS.get(kind[1], f"#{kind[1].upper()}!") if kind else "#VALUE!"
    rows = enumerate(map(list, zip(*columns)), 1)
    return [Record(line, cells) for line, cells in rows if "".join(cells).strip()]


def _text(text: str | None, number: float | None) -> str:
    if number is not None and number % 1 and text == f"{number:.9f}".rstrip("0").rstrip("."):
        return repr(number)
    return _DAY_ZERO.sub("", text or "").removesuffix(" 00:00:00")
