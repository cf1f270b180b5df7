"""Finding the header of a text file or a sheet: below any title, and not mistaking a row of data for it."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Sequence

from bnlang.data.notation import cleaned, folded, is_date, is_missing, plain_number
from bnlang.data.readers.reader import Reader, RowNumbers
from bnlang.data.readers.text_rows import Record, is_number
from bnlang.errors import DataError, Place, listing
from bnlang.system.reporting import notes

_TITLE_ROWS = 30  # the header is among this many rows that are not empty
_PREAMBLE_ROWS = 3


class HeaderReader(Reader):
    """A reader whose header is one of its rows. `head` has the first rows that are not empty, or all of them."""

    def __init__(self, name: str, head: list[Record], names: Sequence[str] = ()) -> None:
        """`names` are those of --columns, for a table that has no header."""
        if not head:
            raise DataError("there is nothing in this table", "it needs a header, and rows below it", Place(name))
        self.name, self.head, self.names, self.has_sure_header = name, head, names, bool(names)
        self.alternatives: dict[int, HeaderReader] = {}  # by the index of their header
        index = self.find_header()
        if names and [folded(cleaned(cell)) for cell in head[index].cells[: len(names)]] != [*map(folded, names)]:
            self.head, index = self._under(names), 0
        self.lay_out(index)

    def find_header(self) -> int:
        """The index in `head` of the first row that is no title."""
        return next((at for at in range(len(self.head[:_TITLE_ROWS])) if not _is_title(self.head, at)), 0)

    def _under(self, names: Sequence[str]) -> list[Record]:
        """The head with these names for a header. A row with a cell for each of them is data, however empty."""
        titles = self.head[: self.find_header()]
        start = next((at for at, row in enumerate(titles) if len(row.cells) >= len(names)), len(titles))
        first, *below = rows = self.head[start:]
        if len(first.cells) < len(names) or _filled(first.cells[len(names) :]):
            cause = f"it has {len(first.cells):,} cells, and --columns has {len(names):,} names"
            raise RowNumbers(self.name, first.line).error(0, cause, "name every column, in order")
        if len(names) > 1 and len(below) >= 10 and all(like < 0 for like in _likeness(first, below)):
            mend = "leave out --columns, which is for files that have none, or remove this row"
            raise RowNumbers(self.name, first.line).error(0, "this seems to be a header", mend)
        if start:
            notes.info("%s: the data starts at row %d, and what is above it is skipped", self.name, first.line)
        return [Record(first.line - 1, list(names)), *rows]

    def check_header(self) -> None:
        header, below = self.header, self.below
        if self.has_sure_header or _are_numbered(header.cells) or _heads_numbers(header, below):
            return
        if sum(_likeness(header, [row for row in below if row.cells != header.cells])) > 0:
            cause = f"this looks like data, not a header: {listing(header.cells, 6)}"
            mend = "name the columns, as in --columns a,b,c; if this row does name them, give its own cells there"
            raise RowNumbers(self.name, header.line).error(0, cause, mend)

    def lay_out(self, index: int) -> None:
        """Take this row of `head` for the header. Trailing columns with no name and no value are dropped."""
        self.header, self.below = self.head[index], self.head[index + 1 :]
        names = [cleaned(cell) for cell in self.header.cells]
        while len(names) > 1 and not names[-1] and not any(_filled(row.cells[len(names) - 1 :]) for row in self.below):
            names.pop()
        self.columns = tuple(names)
        if index:
            notes.info("%s: the header is row %d, and what is above it is skipped", self.name, self.header.line)

    def with_header_for(self, names: Collection[str]) -> Reader:
        keys, rows = set(map(folded, names)), self.head[:_TITLE_ROWS]
        matches = [self._matches(row, keys) for row in rows]
        if self.has_sure_header or not any(matches):
            return self
        index = matches.index(max(matches))
        if index not in self.alternatives:
            other = copy.copy(self)
            other.lay_out(index)
            self.alternatives[index] = other
        return self.alternatives[index]

    def _matches(self, row: Record, keys: set[str]) -> int:
        """How many of a row's cells are these names. A cell that recurs in its column is a label, and not a name."""
        if row.line > self.header.line and not _are_names(row.cells):
            return 0
        others = [other.cells for other in self.head if other is not row]
        named = (at for at, cell in enumerate(row.cells) if folded(cleaned(cell)) in keys)
        return sum(all(cells[at : at + 1] != [row.cells[at]] for cells in others) for at in named)


def _is_title(head: Sequence[Record], index: int) -> bool:
    """Whether a row stands above the header: a lone cell, or a row that is short or set apart, with names below it."""
    cells, below = head[index].cells, head[index + 1 : index + _TITLE_ROWS]
    filled, usual = _filled(cells), sorted([_filled(row.cells) for row in below] or [0])[len(below) // 2]
    if filled >= usual:
        return _opens_preamble(head[index:][:_TITLE_ROWS])
    is_last_filled = len(cells) >= usual and cells[-1].strip()  # as when a frame's index is saved with no names
    if filled == usual - 1 and not cells[0].strip():
        return False
    if (filled <= 1 and not is_last_filled) or cells[0].startswith("# "):
        return True
    for row, following in zip(head[index:], below):  # the rest of its paragraph is short too
        if _filled(following.cells) >= usual:
            is_set_apart = following.line > row.line + 1
            return _are_names(following.cells) and (is_set_apart or _heads_numbers(following, below))
    return False


def _opens_preamble(rows: Sequence[Record]) -> bool:
    """Whether a few lines as wide as the table, such as `Catch log, 2024`, stand apart above names over numbers."""
    gaps = [at for at in range(1, len(rows)) if rows[at].line > rows[at - 1].line + 1]
    if not gaps or gaps[0] > _PREAMBLE_ROWS or gaps[0] + 1 in gaps:
        return False
    above, (header, *below) = rows[: gaps[0]], rows[gaps[0] :]
    if len(below) < 2 or any(row.cells == header.cells for row in above) or _heads_numbers(above[0], above):
        return False  # what is above may be a table itself
    return _filled(header.cells) == len(header.cells) and _are_names(header.cells) and _heads_numbers(header, below)


def _likeness(first: Record, below: Sequence[Record]) -> Iterator[int]:
    """For each column: 1 if the first row's cell is like those below it, -1 if it stands out, and 0 if in doubt."""
    for cell, *others in zip(first.cells, *(row.cells for row in below[:100] if len(row.cells) >= len(first.cells))):
        cell, others = cell.strip(), [other.strip() for other in others if not is_missing(other.strip())]
        distinct = set(others)
        if is_missing(cell) or not others:
            yield 0
        elif all(map(is_number, distinct)):
            values = [*map(_value, distinct)]
            reach = 2 * max(map(abs, values)) + 1
            yield 1 if is_number(cell) and min(values) - reach <= _value(cell) <= max(values) + reach else -1
        elif (cell in distinct and len(distinct) > 1) or (is_date(cell) and is_date(others[0])):
            yield 1
        else:
            yield -1 if 2 * len(distinct) <= len(others) and cell not in distinct else 0


def _value(cell: str) -> float:
    return float(plain_number(cell, ".") or plain_number(cell, ",") or 0)


def _are_numbered(cells: Sequence[str]) -> bool:
    """Whether the numbers among these are names: 0, 1, 2 as pandas writes them, or rising years."""
    numbers = [_value(cell.strip()) for cell in cells if is_number(cell)]
    are_years = len(numbers) > 1 and numbers == sorted(set(numbers) & set(range(1900, 2101)))
    return are_years or (len(numbers) > 2 and numbers == list(range(len(numbers))))


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _are_names(cells: Sequence[str]) -> bool:
    return len(set(filter(None, map(str.strip, cells)))) == _filled(cells) and not any(map(is_number, cells))


def _heads_numbers(header: Record, rows: Sequence[Record]) -> bool:
    """Whether the header has a word over a column of numbers."""
    columns = zip(header.cells, *(row.cells for row in rows if row.line > header.line))
    words = (cells for name, *cells in columns if not (is_missing(name.strip()) or is_number(name)))
    return any(cells and all(map(is_number, cells)) for cells in words)
