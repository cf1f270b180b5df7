"""CSV and TSV. Arrow parses each block; one that is untidy is first written again, row by row."""

from __future__ import annotations

import copy
import csv
import io
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bnlang.data import layout
from bnlang.data.arrays import whole
from bnlang.data.blocks import Block, Spool, Text, line_ends
from bnlang.data.chunks import Chunk, Origin, Piece, Rows
from bnlang.data.spelling import decimal_mark

BLOCK_BYTES = 2**21
PART_BYTES = 2**25
KEPT_BYTES = 2**24  # a file up to this size is parsed once, however often it is read
_HEAD_BYTES = 2**15
_HEAD_ROWS = 500
_CODED = pa.dictionary(pa.int32(), pa.string())


class Delimited(Origin):
    guards_formulas = True

    def __init__(self, text: Text, spool: Spool | None = None) -> None:
        self.text, self.name, self.spool, self.size = text, text.name, spool, os.path.getsize(text.path)
        start = self._start()
        stated = re.match(r'"?sep=([^\w\s"]|\t)"?[,;\t]*(?=[\r\n])', start, re.ASCII)  # a hint that Excel takes
        self.separator = stated[1] if stated and stated[1].isascii() else layout.find_separator(start)
        self.head = list(islice(layout.records(start[stated.end() if stated else 0 :], self.separator), _HEAD_ROWS))
        self._lay_out(layout.find_header(self.head, self.name))

    def expecting(self, names: Collection[str]) -> Origin:
        index = layout.find_header(self.head, self.name, names) if self.head else None
        if index is None or self.head[index] is self.header:
            return self
        other = copy.copy(self)
        other._lay_out(index)
        return other

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        done = 0
        for block in self._blocks():
            yield Piece(partial(self._read, block, positions), block.progress - done)
            done = block.progress

    def parts(self, positions: Sequence[int]) -> list[Origin]:
        if self.spool:
            return super().parts(positions)
        spans = [self.text]
        if self.text.is_plain:
            starts = {0: self.text}
            for block in self._blocks():
                starts.setdefault(block.start // PART_BYTES, self.text._replace(start=block.start, line=block.line))
            *_, last = starts.values()
            spans = [*(span._replace(stop=following.start) for span, following in pairwise(starts.values())), last]
        parts: list[Any] = [copy.copy(self) for _ in spans]
        for part, span in zip(parts, spans):
            part.text, part.head, part.kept = span._replace(path=os.path.abspath(span.path)), [], None
        return parts

    def _start(self) -> str:
        """The first lines of the text: enough to show its layout, however wide its rows are."""
        content = bytearray()
        for more, _ in self.text.reads(_HEAD_BYTES):
            content += more
            lines = max(content.count(b"\n"), content.count(b"\r")) if b"\n" in more or b"\r" in more else 0
            if lines > 40 or (lines > 4 and len(content) > 2**20) or len(content) > layout.MAX_ROW_BYTES:
                content = content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1 or None]
                break
        return self.text.decoded(bytes(content), 1).removeprefix("\ufeff")

    def _lay_out(self, index: int) -> None:
        self.header, rows = self.head[index], self.head[index + 1 :]
        self.columns = layout.column_names(self.header, rows)
        usual_width = Counter(len(row.cells) for row in rows or [self.header]).most_common(1)[0][0]
        self.width = max(usual_width, len(self.columns))  # rows may end in separators
        cells = chain.from_iterable(row.cells for row in rows)
        self.decimal = decimal_mark(cells, "," if self.separator == ";" else "")
        # Arrow codes a column as it parses, which pays unless most cells differ.
        samples = zip(*(row.cells for row in rows if len(row.cells) >= len(self.columns)))
        self.varied = {at for at, sample in enumerate(samples) if 2 * len(set(sample)) > max(len(sample), 20)}
        self.kept: dict[int, Chunk] | None = {} if self.size <= KEPT_BYTES and not self.text.is_packed else None

    def _blocks(self) -> Iterator[Block]:
        # Wide rows get larger blocks, since each column of each block has a fixed cost.
        return self.text.blocks(self.separator, min(max(BLOCK_BYTES, 2**13 * self.width), 8 * BLOCK_BYTES))

    def _read(self, block: Block, positions: Sequence[int]) -> Chunk:
        if self.kept is None:
            return self._chunk(block, positions)
        if block.start not in self.kept:
            self.kept[block.start] = self._chunk(block, range(len(self.columns)))
        return self.kept[block.start]

    def _chunk(self, block: Block, positions: Sequence[int]) -> Chunk:
        if not block.content.isascii():
            self.text.decoded(block.content, block.line)
        starts = np.append(0, np.flatnonzero(line_ends(block.content)) + 1)
        # The title and the header end on this line, counted from the block's first.
        above = max(self.header.line + len(re.findall(r"\r\n?|\n", ",".join(self.header.cells))) + 1 - block.line, 0)
        stop = len(block.content)
        while stop and block.content[stop - 1] in b"\r\n":
            stop -= 1
        starts = starts[above : np.searchsorted(starts, stop)]
        rows = Rows(self.name, block.line + above)
        if not len(starts):
            return Chunk({}, 0, rows)
        body = pa.py_buffer(block.content)[int(starts[0]) :]
        cells = self._parsed(body, self.width, positions, len(starts)) if self._is_tidy(block, starts) else None
        if cells is not None:
            return Chunk(cells, len(starts), rows, self.decimal)
        return self._tidied(body.to_pybytes().decode(), rows.first, block, positions)

    def _is_tidy(self, block: Block, starts: np.ndarray) -> bool:
        """Whether it has no empty row, no space before a quoted cell, and no row of totals."""
        content, mark = block.content, self.separator.encode()
        if b'"' in content and b' "' in content and layout.pads(content.decode(), self.separator):
            return False
        if block.is_last and re.match(f'[" ]*(?:{layout.TOTAL})', content[starts[-1] :].decode(), re.IGNORECASE):
            return False
        data, is_filler = np.frombuffer(content, np.uint8), np.zeros(256, bool)
        is_filler[list(b' \t"' + mark)] = True
        while len(starts):  # follow all lines at once, for as long as they show nothing
            if starts[-1] == len(data) or np.isin(found := data[starts], list(b"\r\n")).any():
                return False
            starts = starts[is_filler[found]] + 1
        return True

    def _tidied(self, text: str, line: int, block: Block, positions: Sequence[int]) -> Chunk:
        found, width = list(layout.records(text, self.separator, line)), len(self.columns)
        found = [record for record in found if width == 1 or record.cells != [""]]
        for record in found:
            layout.check_width(record, width, self.name)
        if block.is_last:
            layout.refuse_totals(found, self.decimal, self.name, are_all=block.line == 1)
        rows = Rows(self.name, 0, np.array([record.line for record in found]))
        if not found:
            return Chunk({}, 0, rows)
        tidy = io.StringIO()
        csv.writer(tidy, delimiter=self.separator).writerows(record.cells[:width] for record in found)
        cells = self._parsed(pa.py_buffer(tidy.getvalue().encode()), width, positions, len(found))
        assert cells is not None
        return Chunk(cells, len(found), rows, self.decimal)

    def _parsed(self, body: pa.Buffer, width: int, positions: Sequence[int], count: int) -> dict[int, Any] | None:
        """The columns, if there are just `count` rows of `width` cells, with nothing beyond the header's."""
        surplus = range(len(self.columns), width)
        types = {str(at): pa.string() if at in self.varied else _CODED for at in [*positions, *surplus] or [0]}
        names = list(map(str, range(width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(body) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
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
        cells = {int(name): whole(column) for name, column in zip(types, table.columns)}
        return cells if len(table) == count and all(cells[at].null_count == count for at in surplus) else None
