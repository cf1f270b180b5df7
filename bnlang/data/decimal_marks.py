"""Whether `1,234` is 1234 or 1.234.

Each chunk of a column is read with the decimal mark that its own numbers show, or else with its file's. Chunks are
read independently, so they can disagree. `check_marks` then looks for a cell that was read wrongly as a result.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnlang.data.arrow import holds, strings, view
from bnlang.data.conversion import FEW, Cells, CodedLabels, as_arrow, texts_of
from bnlang.data.notation import EITHER_WAY, MARK_ADVICE, DecimalMark, cleaned, plain_number, quoted, without_unit
from bnlang.data.readers.reader import Chunk, RowNumbers

# Patterns for Arrow, with {0} for a point or a comma: numbers that may show their decimal mark, and those that cannot.
_TELLING = r"\d{{4}}[{0}]\d|(^|\D)0?[{0}]\d|[{0}](\d{{1,2}}|\d{{4,}})(\D|$)|[.,]\d+[.,]\d"
_AMBIGUOUS = r"^[^\d.,]*[1-9]\d{{0,2}}[{0}]\d{{3}}[^\d.,]*$"


def shown_marks(cells: Collection[str]) -> set[DecimalMark]:
    """The decimal marks of those numbers that can be read one way only. The first few with each sign are enough."""
    marks: set[DecimalMark] = set()
    joined = "".join(cells)
    has_only_points = joined.isascii() and "," not in joined
    for sign in filter(joined.__contains__, ".,"):
        for cell in islice((cell for cell in cells if sign in cell), 64):
            if marks and has_only_points:
                break
            text = without_unit(cell.strip())
            if EITHER_WAY.fullmatch(text) or not (number := plain_number(text, "")):
                continue
            if "." not in number or text.rfind(".") > text.rfind(","):  # 1,234,567 or 0.5
                marks.add(".")
            else:
                marks.add(".," if "." in text else ",")
    return marks


def chosen_mark(shown: set[DecimalMark], default: DecimalMark) -> DecimalMark:
    """The decimal mark for numbers that show these. Where they show both, it is not known."""
    if "." in shown:
        return "." if len(shown) == 1 else ""
    return ".," if ".," in (*shown, default) else "," if shown else default


def column_mark(cells: Cells, file_mark: DecimalMark) -> DecimalMark:
    """The decimal mark with which to read a chunk of a column."""
    if isinstance(cells, CodedLabels):
        has_commas = "," in "".join(cells.texts)
    elif isinstance(cells, pa.StringArray):
        has_commas = holds(cells, ",")
    else:
        return file_mark
    return _mark(_shown(cells), file_mark) if has_commas or "," in file_mark else file_mark


def has_guessed_number(chunk: Chunk) -> bool:
    """Whether a cell such as `1,234` is read with a mark that its column does not show."""
    return any(not _shown(chunk.cells[name]) and any(_ambiguous(chunk, name, ",")) for name in chunk.marks)


def check_marks(chunks: Iterable[Chunk], names: Iterable[str]) -> None:
    """Raise if any cell of these columns was read otherwise than its whole column says."""
    shown: dict[str, dict[str, set[DecimalMark]]] = {name: {} for name in names}  # by column and file
    cells: dict[str, list[_Cell]] = {name: [] for name in shown}
    for chunk in chunks:
        for name, by_file in shown.items():
            by_file.setdefault(chunk.rows.file, set()).update(_shown(chunk.cells[name]))
            cells[name] += _ambiguous(chunk, name, ".,")
    for name, by_file in shown.items():
        for cell in cells[name]:
            mark = _mark(by_file[cell.rows.file], cell.file_mark) if by_file[cell.rows.file] else ""
            if plain_number(cell.text, cell.mark) != plain_number(cell.text, mark):
                cause = f"{quoted(cell.text)} is ambiguous: the decimal mark is not the same throughout this column"
                raise cell.rows.error(0, cause, MARK_ADVICE, column=name)


class _Cell(NamedTuple):
    text: str
    mark: DecimalMark  # with which it was read
    file_mark: DecimalMark
    rows: RowNumbers


def _mark(shown: set[DecimalMark], file_mark: DecimalMark) -> DecimalMark:
    """Points separate thousands only if a text file's first rows say so. In a sheet, 1.234 may be a numeric cell."""
    mark = chosen_mark(shown, file_mark)
    return "," if mark == ".," and file_mark != mark else mark


def _shown(cells: Cells) -> set[DecimalMark]:
    if isinstance(cells, CodedLabels):
        if len(cells.texts) <= FEW:
            return shown_marks(cells.texts)
        cells = strings(cells.texts)
    if not isinstance(cells, pa.StringArray):
        return set()
    sample: list[str] = []
    for sign in filter(lambda sign: holds(cells, sign), ".,"):
        for part in (cells[:FEW], cells):  # the first cells nearly always tell
            if telling := texts_of(part.filter(pc.match_substring_regex(part, _TELLING.format(sign)))[:FEW]):
                sample += telling
                break
    return shown_marks(sample)


def _ambiguous(chunk: Chunk, name: str, signs: str) -> Iterator[_Cell]:
    """For each sign, the first cell in which it may be either a decimal mark or a thousands separator."""
    texts = as_arrow(chunk.cells[name])
    for sign in signs if pa.types.is_string(texts.type) else ():
        for row in np.flatnonzero(view(pc.match_substring_regex(texts, _AMBIGUOUS.format(sign))))[:1].tolist():
            rows = chunk.rows.take(np.array([row]))
            yield _Cell(cleaned(texts[row].as_py()), chunk.marks[name], chunk.decimal, rows)
