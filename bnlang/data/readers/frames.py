"""Tables in memory: any data frame that narwhals knows, Arrow tables, dicts of columns, and matrices."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bnlang.core.bags import Bags
from bnlang.data.arrow import contiguous
from bnlang.data.conversion import Cells, CodedLabels, Finite, labels_of, text_of, texts_of
from bnlang.data.notation import cleaned
from bnlang.data.readers.reader import Chunk, Reader, ReadTask, RowNumbers
from bnlang.errors import DataError, clipped
from bnlang.system.threads import even_slices, in_parallel

CHUNK_CELLS = 2**21


class FrameReader(Reader):
    """Rows are numbered by position, from 0.

    `fetch` gives a column as its library holds it. `ready` has the first columns, if they need no conversion.
    """

    name = "<data>"

    def __init__(
        self, names: Sequence[Any], length: int, fetch: Callable[[int], Any], ready: Iterable[Cells] = ()
    ) -> None:
        self.columns, self.length, self.size = _names(names), length, 8 * length * len(names)
        self.fetch, self.converted = fetch, dict(enumerate(ready))
        self._is_ready = bool(self.converted)  # then nothing is copied, so chunks may be longer

    def tasks(self, positions: Sequence[int]) -> Iterator[ReadTask]:
        columns = {at: self._column(at) for at in positions}

        def read(rows: slice) -> Chunk:
            cells = {at: contiguous(column[rows]) for at, column in columns.items()}
            return Chunk(cells, rows.stop - rows.start, RowNumbers(self.name, rows.start))

        for rows in even_slices(self.length, chunk_rows(len(positions)) * (2 if self._is_ready else 1)):
            yield ReadTask(partial(read, rows), self.size * (rows.stop - rows.start) / self.length)

    def single_chunk(self, positions: Sequence[int]) -> Chunk | None:
        if self.length == 1:
            cells = {at: _only_cell(self.fetch(at)) for at in positions}
        elif self._is_ready or 0 < self.length <= chunk_rows(len(positions)):
            cells = {at: contiguous(self._column(at)) for at in positions}
        else:
            return None
        return Chunk(cells, self.length, RowNumbers(self.name, 0))

    def categories(self, position: int) -> Sequence[str]:
        return declared_categories(self.fetch(position))

    def _column(self, position: int) -> Cells:
        if position not in self.converted:
            self.converted[position] = _cells(self.fetch(position))
        return self.converted[position]


def chunk_rows(columns: int) -> int:
    return max(CHUNK_CELLS // max(columns, 8), 2**10)


def frame_of(data: Any) -> FrameReader:
    if isinstance(data, Mapping):
        return _from_columns(data)
    if _is_pandas(data, "DataFrame"):  # narwhals has no index, and refuses any repeated name
        return _from_pandas(data)
    if not isinstance(data, pa.Table):
        import narwhals.stable.v2 as nw

        frame = nw.from_native(data, pass_through=True)
        if isinstance(frame, nw.DataFrame | nw.LazyFrame):
            eager = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
            return FrameReader(eager.columns, len(eager), lambda at: _unindexed(eager[:, at].to_native()))
    if hasattr(data, "__arrow_c_stream__") and not _is_column(data):
        table = pa.table(data)
        return FrameReader(table.column_names, len(table), partial(arrow_column, table))
    mend = "give a file's path, a data frame, a dict of columns, or a 2-D array with a name for each in `columns`"
    raise DataError(f"cannot take {type(data).__name__} as data", mend)


def declared_categories(column: Any) -> Sequence[str]:
    """Those of pandas' Categorical, Polars' Enum or an ordered dictionary. Other dictionaries only store text."""
    if _is_pandas(column, "Categorical"):
        return _cells(column).texts
    if str(getattr(column, "dtype", "")).startswith("Enum"):
        return texts_of(contiguous(column[:1].to_arrow()).dictionary)
    is_declared = _is_arrow(column) and pa.types.is_dictionary(column.type) and column.type.ordered
    return texts_of(contiguous(column).dictionary) if is_declared else ()


def arrow_column(table: pa.Table | pa.RecordBatch, position: int) -> Any:
    """A column of an Arrow table, with what its writer noted: that it is categorical, or periods or intervals."""
    column, field = table.column(position), table.schema.field(position)
    if not (pa.types.is_dictionary(field.type) or field.metadata or isinstance(field.type, pa.BaseExtensionType)):
        return column
    noted = (table.schema.pandas_metadata or {}).get("columns", ())
    note: dict[str, Any] = next((one for one in noted if one.get("field_name") == field.name), {})
    # Older releases of Polars mark an Enum only here, and leave its dictionary unordered.
    is_enum = any(key.startswith(b"_PL_ENUM") or value == b"ENUM" for key, value in (field.metadata or {}).items())
    if (is_enum or note.get("pandas_type") == "categorical") and pa.types.is_dictionary(field.type):
        return column.cast(pa.dictionary(field.type.index_type, field.type.value_type, ordered=True))
    if not note.get("numpy_type", "").startswith(("period", "interval")):
        return column
    try:
        import pandas
    except ImportError:
        raise DataError(f"reading the column {clipped(field.name)} needs pandas", "pip install pandas") from None
    return _cells(pandas.api.types.pandas_dtype(note["numpy_type"]).__from_arrow__(column))


def matrix_frame(matrix: np.ndarray, names: Sequence[str], others: Mapping[str, Any]) -> FrameReader:
    """The matrix is checked as a whole, since a pass down each column would fetch all of it from memory each time."""
    matrix = matrix.astype(float, copy=False) if matrix.dtype.kind == "f" else matrix
    columns = [*matrix.T, *(_checked(name, column, len(matrix)) for name, column in others.items())]
    return FrameReader([*names, *others], len(matrix), columns.__getitem__, _ready(matrix) if len(matrix) > 1 else ())


def _ready(matrix: np.ndarray) -> Iterable[Cells]:
    """The matrix's columns in a form that needs no further check, or nothing if some cell rules that out."""
    if matrix.dtype.kind == "f":
        flat = matrix.ravel("K")
        # NaN and infinity survive a product, and einsum's wakes no BLAS threads. An overflow only costs the short cut.
        squares = in_parallel(lambda part: np.einsum("i,i", flat[part], flat[part]), even_slices(len(flat), 2**22))
        return matrix.T.view(Finite) if sum(map(float, squares)) < np.inf else ()
    return _narrowed(matrix) if matrix.dtype.kind in "iu" else ()


def _narrowed(matrix: np.ndarray) -> Iterable[np.ndarray]:
    """The transpose as int8, if the values fit. It goes by blocks that stay in the CPU's cache throughout."""
    narrow = np.empty(matrix.shape[::-1], np.int8)
    step = max(2**16 // matrix.shape[1], 64)

    def fits(rows: slice) -> bool:
        for start in range(rows.start, rows.stop, step):
            block = matrix[start : min(start + step, rows.stop)]
            if not 0 <= np.bitwise_or.reduce(block, axis=None) < 128:
                return False
            narrow[:, start : start + len(block)] = block.T
        return True

    return narrow if all(list(in_parallel(fits, even_slices(len(matrix), 64 * step)))) else ()


def _from_columns(data: Mapping[Any, Any]) -> FrameReader:
    first = next(iter(data.values()), ())
    length = len(first) if _is_column(first) else 0
    columns = [_checked(name, column, length) for name, column in data.items()]
    return FrameReader(list(data), length, columns.__getitem__)


def _from_pandas(frame: Any) -> FrameReader:
    """A named level of the index counts as a column. The rest of the index means nothing."""
    names = frame.columns.tolist()
    levels = [at for at, name in enumerate(frame.index.names) if name is not None and name not in names]
    numbered = frame.copy(deep=False)
    numbered.columns = sys.modules["pandas"].RangeIndex(len(names))  # quicker to look up than names, or than `iloc`

    def fetch(at: int) -> Any:
        return (numbered[at] if at < len(names) else frame.index.get_level_values(levels[at - len(names)])).array

    return FrameReader([*names, *(frame.index.names[at] for at in levels)], len(frame), fetch)


def _is_pandas(data: Any, *classes: str) -> bool:
    """Whether it is of one of these classes. If pandas has not been imported, it cannot be."""
    pandas = sys.modules.get("pandas")
    return bool(pandas) and isinstance(data, tuple(getattr(pandas, name) for name in classes))


def _is_arrow(data: Any) -> bool:
    return isinstance(data, (pa.Array, pa.ChunkedArray))


def _is_column(data: Any) -> bool:
    return isinstance(data, (list, tuple, range, Bags)) or _is_arrow(data) or len(getattr(data, "shape", ())) == 1


def _checked(name: object, column: Any, length: int) -> Any:
    if not _is_column(column):
        cause = f"the column {clipped(str(name))} must be a list or a flat array, not {type(column).__name__}"
        raise DataError(cause, "a single row is a dict of lists too, each of one cell")
    if len(column) != length:
        raise DataError(f"the column {clipped(str(name))} has {len(column):,} cells, and the first has {length:,}")
    return _unindexed(column)


def _unindexed(column: Any) -> Any:
    return column.array if hasattr(column, "array") and _is_pandas(column, "Series", "Index") else column


def _only_cell(column: Any) -> Cells:
    """The text or number in a column of one row. A series' float may be a widened float32, so it is left as cells."""
    if isinstance(column, CodedLabels | Bags):
        return column
    value = column[0]
    if type(value) is str:
        return value
    if type(value) in (int, np.int64):
        return int(value)
    if type(value) in (float, np.float64) and type(column) in (list, np.ndarray):
        return float(value)
    return contiguous(_cells(column))


def _cells(column: Any) -> Cells:
    if type(column) is np.ndarray:
        return _from_numpy(column)
    if hasattr(column, "isna"):  # one of pandas' arrays
        if hasattr(column, "categories"):
            return CodedLabels(column.codes, texts_of(_cells(column.categories.array)))
        if hasattr(column, "__arrow_array__") and type(column).__name__ not in ("IntervalArray", "PeriodArray"):
            return column.__arrow_array__()  # nullable numbers, and text
        return _from_numpy(np.asarray(column))
    if _is_arrow(column) or isinstance(column, CodedLabels | Bags):
        return column
    if hasattr(column, "to_arrow") and str(column.dtype) not in ("Object", "Int128", "UInt128"):  # Arrow lacks these
        return column.to_arrow()
    return _from_values(column.tolist() if hasattr(column, "tolist") else list(column))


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
    is_mixed = int in kinds and kinds <= {int, float, type(None)}
    if is_mixed and all(abs(value) <= 2**53 for value in values if type(value) is int):  # so a float holds each
        return np.array(values, float)
    return labels_of(values)


def _names(names: Sequence[Any]) -> tuple[str, ...]:
    if set(map(type, names)) == {str} and (joined := "".join(names)).isascii() and joined.isidentifier():
        return tuple(names)  # nothing to clean, which matters when one row is predicted
    return tuple(cleaned(text_of(name)) for name in names)
