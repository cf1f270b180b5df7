"""Tables in memory: pandas, Polars and Arrow tables, dicts of columns, and matrices."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bnlang.data.arrays import whole
from bnlang.data.cells import FEW, Cells, Finite, Labels, labels_of, text_of
from bnlang.data.chunks import Chunk, Origin, Piece, Rows
from bnlang.data.spelling import cleaned
from bnlang.errors import DataError, clipped

NAME = "<data>"
CHUNK_CELLS = 2**21


class Frame(Origin):
    """Rows are numbered by position, from 0."""

    def __init__(self, names: Iterable[object], column: Callable[[int], Cells], length: int) -> None:
        self.name, self.length, self.column = NAME, length, column
        self.columns = tuple([name if type(name) is str and _is_plain(name) else _name(name) for name in names])
        self.size = 8 * length * len(self.columns)
        self.converted: dict[int, Cells] = {}

    def pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        for at in positions:
            if at not in self.converted:
                self.converted[at] = self.column(at)
        step = chunk_rows(len(positions))
        for start in range(0, self.length, step):
            length = min(step, self.length - start)
            yield Piece(partial(self._chunk, positions, start, length), self.size * length / self.length)

    def _chunk(self, positions: Sequence[int], start: int, length: int) -> Chunk:
        cells = {at: self.converted[at] for at in positions}
        if length < self.length:
            cells = {at: column[start : start + length] for at, column in cells.items()}
        for at, column in cells.items():
            if isinstance(column, pa.ChunkedArray):
                cells[at] = whole(column)
        return Chunk(cells, length, Rows(self.name, start))


def chunk_rows(columns: int) -> int:
    return max(CHUNK_CELLS // max(columns, 8), 2**10)


def frame_of(data: Any) -> Frame:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if isinstance(data, Mapping):
        return _from_columns(list(data), [_checked(name, column) for name, column in data.items()])
    if pandas and isinstance(data, pandas.DataFrame):
        return _from_pandas(data)
    if polars and isinstance(data, polars.LazyFrame):
        data = data.collect()
    if polars and isinstance(data, polars.DataFrame):
        return Frame(data.columns, lambda at: _cells(data.to_series(at)), len(data))
    if hasattr(data, "__arrow_c_stream__") and not _is_column(data):
        table = pa.table(data)
        return Frame(table.column_names, table.column, len(table))
    mend = "give a file's path, a pandas, Polars or Arrow table, or a dict of columns"
    raise DataError(f"cannot take {type(data).__name__} as data", mend)


def matrix_frame(matrix: np.ndarray, names: Sequence[str], others: Mapping[str, Any]) -> Frame:
    """Checks run over the whole matrix: a pass down one of its columns would fetch all of it from memory."""
    columns: list[Any] = list(matrix.T)
    if matrix.dtype.kind == "f":
        matrix = matrix.astype(float, copy=False)
        flat = matrix.ravel("K")
        # NaN and infinity survive a product, which is the fastest pass there is. An overflow only costs the short cut.
        columns = list(map(Finite, matrix.T)) if np.vdot(flat, flat) < np.inf else list(matrix.T)
    elif matrix.dtype.kind in "iu" and len(matrix) > FEW and (narrow := _narrowed(matrix)) is not None:
        columns = list(narrow)
    return _from_columns([*names, *others], [*columns, *(_checked(*other) for other in others.items())])


def _narrowed(matrix: np.ndarray) -> np.ndarray | None:
    """Its columns as rows of bytes, if they fit. Each block stays in the cache from its check to its copy."""
    narrow = np.empty(matrix.shape[::-1], np.int8)
    step = max(2**16 // matrix.shape[1], 64)
    for start in range(0, len(matrix), step):
        block = matrix[start : start + step]
        if not 0 <= np.bitwise_or.reduce(block, axis=None) < 128:
            return None
        narrow[:, start : start + step] = block.T
    return narrow


def _from_columns(names: Sequence[object], columns: Sequence[Any]) -> Frame:
    length = len(columns[0]) if columns else 0
    for name, column in zip(names, columns):
        if len(column) != length:
            first, other = clipped(str(names[0])), clipped(str(name))
            raise DataError(f"the columns differ in length: {first} has {length:,} cells, and {other} {len(column):,}")
    return Frame(names, lambda at: _cells(columns[at]), length)


def _from_pandas(frame: Any) -> Frame:
    """A named level of the index counts as a column. The rest of the index means nothing."""
    names = frame.columns.tolist()
    levels = [at for at, name in enumerate(frame.index.names) if name is not None and name not in names]
    is_unique = frame.columns.is_unique and frame.columns.nlevels == 1

    def column(at: int) -> Cells:
        if at >= len(names):
            return _cells(frame.index.get_level_values(levels[at - len(names)]))
        return _cells(frame[names[at]] if is_unique else frame.iloc[:, at])  # by name is the faster

    return Frame([*names, *(frame.index.names[at] for at in levels)], column, len(frame))


def _is_column(data: Any) -> bool:
    return isinstance(data, pa.ChunkedArray) or len(getattr(data, "shape", ())) == 1


def _checked(name: object, column: Any) -> Any:
    if isinstance(column, list | tuple | range | pa.Array) or _is_column(column):
        return column
    raise DataError(
        f"the column {clipped(str(name))} must be a list or a flat array of cells, not {type(column).__name__}",
        "a single row is a dict of lists too, each of one cell",
    )


def _cells(column: Any) -> Cells:
    if isinstance(column, Finite | pa.Array | pa.ChunkedArray):
        return column
    if type(column) is np.ndarray:
        return _from_numpy(column)
    library = type(column).__module__.partition(".")[0]
    if library == "pandas":
        return _from_pandas_array(getattr(column, "array", column))
    if library == "polars" and not column.dtype.is_object():
        return column.to_arrow()
    return _from_values(column.tolist() if isinstance(column, np.ndarray) else list(column))


def _from_pandas_array(array: Any) -> Cells:
    dtype = array.dtype
    if hasattr(dtype, "categories"):
        categories = dtype.categories
        values = categories.array.to_numpy() if categories.dtype == np.float32 else categories.array.tolist()
        return Labels(array.codes, [value if type(value) is str else text_of(value) for value in values])
    if hasattr(array, "__arrow_array__"):  # nullable numbers, and text
        return pa.array(array)
    return _from_numpy(np.asarray(array))


def _from_numpy(values: np.ndarray) -> Cells:
    if values.dtype.kind == "f" and values.dtype not in (np.float32, np.float64):
        return values.astype(str).astype(float)
    if values.dtype.kind in "biuf":
        return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())
    return _from_values(values.astype("M8[us]").tolist() if values.dtype.kind == "M" else values.tolist())


def _from_values(values: list[Any]) -> Cells:
    kinds = set(map(type, values))
    if kinds == {float} or kinds == {float, type(None)}:
        return np.array(values, float)
    if kinds == {int} and min(values) >= -(2**63) and max(values) < 2**63:
        return np.array(values)
    return labels_of(values)


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _name(name: object) -> str:
    return cleaned(text_of(name))
