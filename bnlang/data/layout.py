"""Where the table lies among the rows of a text file or a sheet: its separator, its header and its end."""

from __future__ import annotations

import csv
import io
import math
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from bnlang.data.chunks import Rows
from bnlang.data.spelling import Decimal, cleaned, folded, is_missing, plain_number
from bnlang.errors import DataError, Place

MAX_ROW_BYTES = 2**26
TOTAL = r"(?:grand )?totals?:?|sum:?|summe|gesamt|合计|总计|合計"
_TITLE_ROWS = 30  # the header is among this many rows that are not empty


class Record(NamedTuple):
    line: int  # on which it starts
    cells: list[str]


def records(text: str, separator: str, first_line: int = 1) -> Iterator[Record]:
    """The rows of some text that are not empty. A lone pair of quotes is a missing cell, as pandas writes it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=pads(text, separator))
    line = first_line
    for cells in reader:
        if "".join(cells).strip() or (cells == [""] and '""' in text):
            yield Record(line, cells)
        line = first_line + reader.line_num


def pads(text: str, separator: str) -> bool:
    """Whether spaces stand before a quoted cell, as in `1, "a"`. A doubled quote inside a cell opens none."""
    mark = re.escape(separator)
    return ' "' in text and bool(re.search(f'{mark} +"(?!"[^{mark}\\r\\n])', text))


def find_separator(text: str) -> str:
    """The one that gives most rows the same number of cells, more than one."""
    scores = {}
    for separator in "\t;,":  # a tie goes to the first: commas are the likeliest to be text, or decimal marks
        rows = [record.cells for record in islice(records(text, separator), 2 * _TITLE_ROWS)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        scores[separator] = max(widths.values(), default=0)
    best = max(scores, key=scores.__getitem__)
    if best == "," and len(rows[0]) == 1 and all(_is_number(",".join(cells)) for cells in rows if len(cells) > 1):
        return ";"  # one column, with decimal commas
    return best if scores[best] else ","


def find_header(head: Sequence[Record], file: str, names: Collection[str] = ()) -> int:
    """Which of a table's first rows is its header. If the likeliest has none of `names`, one that has some is."""
    if not head:
        raise DataError("there is nothing in this table", "it needs a header, and rows below it", Place(file))
    candidates = range(min(len(head), _TITLE_ROWS))
    likeliest = next((index for index in candidates if not _is_title(head, index)), 0)
    if names:
        keys = set(map(folded, names))
        matches = [len(keys.intersection(folded(cleaned(cell)) for cell in head[at].cells)) for at in candidates]
        if not matches[likeliest] and any(matches):
            return matches.index(max(matches))
    return likeliest


def column_names(header: Record, rows: Sequence[Record]) -> tuple[str, ...]:
    """The header's names, less the columns at its end that have neither a name nor a value."""
    names = [cleaned(cell) for cell in header.cells]
    while len(names) > 1 and not names[-1] and not any("".join(row.cells[len(names) - 1 :]).strip() for row in rows):
        names.pop()
    return tuple(names)


def check_width(record: Record, width: int, file: str) -> None:
    found = len(record.cells)
    if found < width or (found > width and "".join(record.cells[width:]).strip()):
        cause = f"it has {found} cell{'s' * (found != 1)}, and the header has {width}"
        mend = "put quotes around a cell that holds the separator" if found > width else "fill it up, or remove it"
        raise Rows(file, record.line).error(0, cause, mend)


def refuse_totals(rows: Sequence[Record], decimal: Decimal, file: str, *, are_all: bool) -> None:
    """Stop at a last row that sums up the others, since it would pass for one more case."""
    if len(rows) < 3 or not re.fullmatch(TOTAL, rows[-1].cells[0].strip(), re.IGNORECASE):
        return
    *above, last = rows
    if any(row.cells[0] == last.cells[0] for row in above):
        return

    def value(cell: str) -> float:
        return float(plain_number(cell.strip(), decimal) or 0)

    for total, *cells in zip(last.cells, *(row.cells for row in above)):
        if value(total) and (not are_all or math.isclose(value(total), sum(map(value, cells)), rel_tol=1e-3)):
            raise Rows(file, last.line).error(0, "this is a row of totals, not a case", "remove it")


def _is_title(head: Sequence[Record], index: int) -> bool:
    """Whether a row stands above the header: a lone cell, or a short row that is set apart or has names below it."""
    cells, below = head[index].cells, head[index + 1 : index + _TITLE_ROWS]
    filled, usual = _filled(cells), statistics.median_high([_filled(row.cells) for row in below] or [0])
    if filled >= usual or (filled == usual - 1 and not cells[0].strip()):  # a frame's index is saved with no name
        return False
    if filled <= 1 or cells[0].startswith("# "):
        return True
    for row, following in zip(head[index:], below):  # the rest of its paragraph is short too
        if _filled(following.cells) >= usual:
            is_set_apart = following.line > row.line + 1
            return _are_names(following.cells) and (is_set_apart or _heads_numbers(following, below))
    return False


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _is_number(cell: str) -> bool:
    return plain_number(cell.strip(), ",") is not None or plain_number(cell.strip(), ".") is not None


def _are_names(cells: Sequence[str]) -> bool:
    return len(set(filter(None, map(str.strip, cells)))) == _filled(cells) and not any(map(_is_number, cells))


def _heads_numbers(header: Record, rows: Sequence[Record]) -> bool:
    """Whether it has a word over a column of numbers."""
    columns = zip(header.cells, *(row.cells for row in rows if row.line > header.line))
    return any(cells and not is_missing(name.strip()) and all(map(_is_number, cells)) for name, *cells in columns)
