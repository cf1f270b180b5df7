"""What every kind of file and frame has in common: named columns, read a chunk of rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnlang.data.conversion import Cells, take
from bnlang.data.notation import DecimalMark
from bnlang.errors import BnError, DataError, Place, clipped


class ReadOptions(NamedTuple):
    """How to read data files. Each field is an option of every command and method that takes data."""

    sheet: str | int | None = None
    encoding: str | None = None
    columns: str | Sequence[str] | None = None  # names for files that have no header


class RowNumbers(NamedTuple):
    """The file and row numbers of some rows, for placing an error in one of them."""

    file: str
    first: int
    offsets: np.ndarray | None = None  # each row's number less `first`, unless the rows are consecutive

    def take(self, rows: np.ndarray) -> RowNumbers:
        return self._replace(offsets=rows if self.offsets is None else self.offsets[rows])

    def error(
        self, row: int, cause: str, mend: str = "", kind: type[BnError] = DataError, column: str | None = None
    ) -> BnError:
        number = self.first + int(row if self.offsets is None else self.offsets[row])
        where = f"row {number}" if column is None else f"row {number}, column {clipped(column)}"
        return kind(f"{where}: {cause}", mend, Place(self.file))


class Chunk(NamedTuple):
    """Rows as they are stored, before any variable is matched to them."""

    cells: Mapping[Any, Cells]  # a reader keys them by position, and a source by the name asked for
    length: int
    rows: RowNumbers
    decimal: DecimalMark = ""  # the file's
    weights: np.ndarray | None = None
    marks: Mapping[Any, DecimalMark] = {}  # each column's decimal mark, keyed as the cells are
    as_typed: Sequence[Any] = ()  # on request, all of the columns as Arrow arrays, to be written out again

    def take(self, rows: np.ndarray) -> Chunk:
        cells = {key: take(column, rows) for key, column in self.cells.items()}
        weights = None if self.weights is None else self.weights[rows]
        return Chunk(cells, len(rows), self.rows.take(rows), self.decimal, weights, self.marks)

    def without_zero_weights(self) -> Chunk:
        """Without the rows of weight 0, which count as no rows."""
        return self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights))


class ReadTask(NamedTuple):
    """The work of reading one chunk, which any thread may do."""

    read: Callable[[], Chunk]
    size: float  # its share of the reader's size


class Reader:
    """One file or frame."""

    name: str
    columns: tuple[str, ...]
    size: float  # in bytes, for progress bars
    is_empty = False  # whether it is known to have no rows
    guards_formulas = False  # whether its text may carry the apostrophe that bnlang puts before a formula

    def tasks(self, positions: Sequence[int]) -> Iterator[ReadTask]:
        """A task for each chunk, in row order. A chunk has the columns at these positions, and perhaps others."""
        raise NotImplementedError

    def single_chunk(self, positions: Sequence[int]) -> Chunk | None:
        """All of its rows, if they are in memory and fit one chunk. A lone row may hold bare texts and numbers."""
        return None

    def parts(self, positions: Sequence[int]) -> list[Reader]:
        """Disjoint readers that can be sent to other processes. By default they carry their rows with them."""
        chunks = (task.read() for task in self.tasks(positions))
        return [ChunkReader(self, chunk, {at: at for at in positions}) for chunk in chunks if chunk.length]

    def with_header_for(self, names: Collection[str]) -> Reader:
        """A reader of the same file under another header, if that one has some of these names and this one none."""
        return self

    def check_header(self) -> None:
        """Raise if the row that was taken for the header seems to be data."""

    def categories(self, position: int) -> Sequence[str]:
        """The labels that the file or frame declares for a column, in their order, if it declares any."""
        return ()


class ChunkReader(Reader):
    """One chunk of another reader, in memory. `positions` maps the keys of its cells to that reader's columns."""

    def __init__(self, reader: Reader, chunk: Chunk, positions: Mapping[Any, int]) -> None:
        self.name, self.columns, self.size = reader.name, reader.columns, 0
        cells = {at: chunk.cells[key] for key, at in positions.items() if key in chunk.cells}
        marks = {at: chunk.marks[key] for key, at in positions.items() if key in chunk.marks}
        rows = np.arange(chunk.length)  # taking them makes a copy: a slice would pickle its whole column
        self.chunk = chunk._replace(cells=cells, marks=marks).take(rows)

    def tasks(self, positions: Sequence[int]) -> Iterator[ReadTask]:
        yield ReadTask(lambda: self.chunk, 0)
