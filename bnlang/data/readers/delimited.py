"""CSV and TSV. Arrow parses each block; one with loose quotes or uneven rows is tidied by the csv module first."""

from __future__ import annotations

import copy
import csv
import io
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bnlang.data.arrow import contiguous
from bnlang.data.conversion import Cells, as_labels
from bnlang.data.decimal_marks import chosen_mark, shown_marks
from bnlang.data.readers import text_blocks, text_rows
from bnlang.data.readers.headers import HeaderReader
from bnlang.data.readers.reader import Chunk, Reader, ReadTask, RowNumbers
from bnlang.data.readers.text_blocks import TextBlock, TextFile
from bnlang.data.readers.totals import TotalsCheck

BLOCK_BYTES = 2**21
PART_BYTES = 2**25
KEPT_BYTES = 2**24  # a lone file up to this size is parsed once, however often it is read
_HEAD_ROWS = 500
_CODED = pa.dictionary(pa.int32(), pa.string())


class Delimited(HeaderReader):
    guards_formulas = True

    def __init__(
        self, text: TextFile, names: Sequence[str] = (), *, separator: str | None = None, may_keep: bool = True
    ) -> None:
        self.text, self.size = text, os.path.getsize(text.path)
        self.keeps = may_keep and self.size <= KEPT_BYTES and not text.is_packed
        start = text.first_lines()
        self.is_double_spaced = "\r\r\n" in start  # as Python's csv module may write it on Windows
        stated = re.match(r'"?sep=([\t,;|:^~])"?[,;\t]*(?=[\r\n])', start)  # a hint that Excel takes
        self.separator = stated[1] if stated else separator or text_rows.find_separator(start)
        rows = text_rows.read_records(start[stated.end() if stated else 0 :], self.separator)
        super().__init__(text.name, list(islice(rows, _HEAD_ROWS)), names)

    def lay_out(self, index: int) -> None:
        super().lay_out(index)
        rows = [row.cells for row in self.below]
        usual_width = Counter(map(len, rows or [self.header.cells])).most_common(1)[0][0]
        self.width = max(usual_width, len(self.columns))  # rows may end in separators
        self.first_line = self.header.line + text_blocks.count_lines(",".join(self.header.cells).encode()) + 1
        self.keeps_empty_rows = len(self.columns) == 1 and not self.is_double_spaced  # each is then a missing cell
        columns = list(map(dict.fromkeys, zip_longest(*rows, fillvalue="")))  # the distinct cells of each
        self.decimal = chosen_mark(set().union(*map(shown_marks, columns)), "," if self.separator == ";" else "")
        self.totals = TotalsCheck(self.below, len(self.columns))
        # Arrow can dictionary-encode a column as it parses, which pays unless most cells differ.
        self.varied = {at for at, cells in enumerate(columns) if 2 * len(cells) > max(len(rows), 20)}
        self.kept: list[ReadTask] | None = None

    def tasks(self, positions: Sequence[int]) -> Iterator[ReadTask]:
        if not self.keeps:
            return self._tasks(positions)
        if self.kept is None:
            self.kept = [task._replace(read=cache(task.read)) for task in self._tasks(range(len(self.columns)))]
        return iter(self.kept)

    def parts(self, positions: Sequence[int]) -> list[Reader]:
        if self.text.spool:
            return super().parts(positions)
        text = self.text._replace(path=os.path.abspath(self.text.path))
        starts = {0: text}
        for block in self._blocks() if text.is_plain else ():
            starts.setdefault(block.start // PART_BYTES, text._replace(start=block.start, line=block.line))
        stops = [span.start for span in starts.values()][1:]
        return [self._part(span._replace(stop=stop)) for span, stop in zip_longest(starts.values(), stops)]

    def _part(self, span: TextFile) -> Delimited:
        part = copy.copy(self)
        part.text, part.head, part.below, part.alternatives, part.kept = span, [], [], {}, None
        part.keeps = False
        return part

    def _tasks(self, positions: Sequence[int]) -> Iterator[ReadTask]:
        done = 0
        for block in self._blocks():
            yield ReadTask(partial(self._chunk, block, positions), block.progress - done)
            done = block.progress

    def _blocks(self) -> Iterator[TextBlock]:
        """Wide rows get larger blocks, as each column has a fixed cost. A small file is split evenly for 2 threads."""
        size = min(max(BLOCK_BYTES * (2 if self.width > 100 else 1), 2**13 * self.width), 8 * BLOCK_BYTES)
        if self.keeps and 4 * self.size > size:
            size = int(self.size / (2 * math.ceil(self.size / size / 2))) + 1
        return self.text.blocks(self.separator, size)

    def _chunk(self, block: TextBlock, positions: Sequence[int]) -> Chunk:
        if not block.content.isascii():
            self.text.decoded(block.content, block.line)
        starts = text_blocks.line_starts(block.content)
        first = max(self.first_line - block.line, 0)
        end = text_blocks.end_of_text(block.content, len(block.content), f"\r\n \t{self.separator}".encode())
        stop = int(np.searchsorted(starts, end))
        if first >= stop:
            return Chunk({}, 0, RowNumbers(self.name, 0))
        body = block.content[starts[first] : starts[stop] if stop < len(starts) else None]
        line, starts = block.line + first, starts[first:stop] - starts[first]

        def parse(positions: Sequence[int]) -> Chunk:
            wanted = list(dict.fromkeys([*positions, *self.totals.labelled]))
            return self._in_bulk(body, starts, line, wanted) or self._row_by_row(body.decode(), line, wanted)

        chunk = parse(positions)
        if chunk.length and self.totals.candidates(chunk, block.is_last):
            self.totals.check(parse(self.totals.summed), is_whole_table=block.line == 1 and block.is_last)
        return chunk

    def _in_bulk(self, body: bytes, starts: np.ndarray, line: int, positions: Sequence[int]) -> Chunk | None:
        """The rows of some lines, unless their quotes are loose or their widths uneven."""
        lines = text_blocks.lines_that_start_rows(body, starts, self.separator)
        if lines is None or (
            len(lines) < len(starts) and re.search(text_rows.ditto_pattern(self.separator).encode(), body)
        ):
            return None
        row_starts = starts[lines]
        if not self.keeps_empty_rows and (are_empty := text_blocks.empty_rows(body, row_starts, self.separator)).any():
            data, kept = np.frombuffer(body, np.uint8), np.repeat(~are_empty, np.diff(row_starts, append=len(body)))
            if b'"' in data[~kept].tobytes():  # between quotes, a separator is text
                return None
            body, lines = data[kept].tobytes(), lines[~are_empty]
        cells = self._parsed(body, self.width, positions, len(lines))
        rows = RowNumbers(self.name, line, None if len(lines) == len(starts) else lines)
        return None if cells is None else Chunk(cells, len(lines), rows, self.decimal)

    def _row_by_row(self, text: str, line: int, positions: Sequence[int]) -> Chunk:
        text_rows.refuse_stray_quotes(text, self.separator, len(self.columns), self.name, line)
        found = list(text_rows.read_records(text, self.separator, line, with_empty=self.keeps_empty_rows))
        width = len(self.columns)
        for record in found:
            text_rows.check_width(record, width, self.name)
        rows = RowNumbers(self.name, 0, np.array([record.line for record in found]))
        if not found:
            return Chunk({}, 0, rows)
        tidy = io.StringIO(newline="")
        writer = csv.writer(tidy, delimiter=self.separator, quoting=csv.QUOTE_ALL)
        writer.writerows(record.cells[:width] for record in found)
        cells = self._parsed(tidy.getvalue().encode(), width, positions, len(found))
        assert cells is not None
        return Chunk(cells, len(found), rows, self.decimal)

    def _parsed(self, body: bytes, width: int, positions: Sequence[int], count: int) -> dict[int, Cells] | None:
        """The columns, if there are just `count` rows of `width` cells, with nothing beyond the header's."""
        surplus = range(len(self.columns), width)
        types = {str(at): pa.string() if at in self.varied else _CODED for at in [*positions, *surplus] or [0]}
        names = list(map(str, range(width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(body) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    null_values=[""],
                    strings_can_be_null=True,
                    include_columns=list(types),
                ),
            )
        except pa.ArrowInvalid:
            return None
        cells = {int(name): contiguous(column) for name, column in zip(types, table.columns)}
        if len(table) != count or any(cells[at].null_count < count for at in surplus):
            return None
        return {at: column if at in self.varied else as_labels(column) for at, column in cells.items()}
