"""Between Arrow and numpy. pyarrow's own converters import pandas if it is installed, which doubles a short command."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa


def view(array: pa.Array, null: float = 0) -> np.ndarray:
    """An array of numbers or booleans, with `null` where it has none."""
    if pa.types.is_boolean(array.type):
        return view(array.cast(pa.uint8()), null).view(bool)
    kind = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    width = array.type.bit_width // 8
    values = np.frombuffer(array.buffers()[1] or b"", f"{kind}{width}", len(array), array.offset * width)
    return np.where(view(array.is_null()), null, values) if array.null_count else values


def to_array(values: np.ndarray, nulls: np.ndarray | None = None) -> pa.Array:
    """An array of numbers or booleans, null where `nulls` is set."""
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    validity = _bits(~nulls) if nulls is not None and nulls.any() else None
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def strings(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def labelled(codes: np.ndarray, labels: Sequence[str]) -> pa.Array:
    """A dictionary array, null where a code is negative."""
    return pa.DictionaryArray.from_arrays(to_array(codes, codes < 0), strings(labels), safe=False)


def contiguous(column: Any) -> Any:
    """An Arrow column as one array, with one type for all text. Any other column stays as it is."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.cast(pa.string()) if isinstance(column, (pa.LargeStringArray, pa.StringViewArray)) else column


def joined_text(array: pa.Array) -> pa.Buffer:
    """The bytes of all of a string array's cells, end to end."""
    if array.null_count == len(array):
        return pa.py_buffer(b"")
    start, stop = offsets_of(array)[[0, -1]].tolist()
    return array.buffers()[2][start:stop]


def offsets_of(array: pa.Array) -> np.ndarray:
    """Where each of a string array's cells starts among its bytes, and where the last one ends."""
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)


def holds(array: pa.Array, characters: str) -> bool:
    """False if no cell has any of these characters. It looks for their first bytes, far faster than cell by cell."""
    content = joined_text(array).to_pybytes()
    return any(character.encode()[0] in content for character in characters)


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
