"""Fast numpy kernels on columns of data, shared by reading, learning and prediction: stacking, and counting."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

_FEW_ROWS = 512  # below this, checking for the fast case costs more than it saves


def is_blank(cells: np.ndarray) -> np.ndarray:
    """A missing number is NaN, and a missing state -1."""
    return np.isnan(cells) if cells.dtype.kind == "f" else cells < 0


def blanks(like: np.ndarray, count: int) -> np.ndarray:
    return np.full(count, np.nan if like.dtype.kind == "f" else -1, like.dtype)


def as_matrix(columns: Sequence[np.ndarray]) -> np.ndarray | None:
    """A (columns, rows) view, if these are adjacent columns of one row-major matrix, and else None."""
    first = columns[0]
    if len(columns) < 2 or np.size(first) < _FEW_ROWS or first.base is None:
        return None
    start, form = first.ctypes.data, (first.shape, first.strides, first.dtype)
    for index, column in enumerate(columns):
        is_alike = (column.shape, column.strides, column.dtype) == form
        if not is_alike or column.ctypes.data != start + index * first.itemsize:  # so they share one allocation
            return None
    shape, strides = (len(columns), len(first)), (first.itemsize, *first.strides)
    return np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)


def centred(columns: Sequence[np.ndarray | float], centres: np.ndarray, rows: int) -> np.ndarray:
    """(columns, rows): a new array of each column less its centre. For one row, a column may be a number."""
    matrix = as_matrix(columns) if rows > 1 else None  # type: ignore[arg-type]
    if matrix is not None:
        return matrix - centres
    stacked = np.array(columns, float).reshape(len(columns), rows)
    stacked -= centres
    return stacked


def occurrences(codes: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """`numpy.bincount` of codes under `size`. Small codes are counted two at a time, as the bytes of one number."""
    if weights is not None or codes.itemsize > 1 or len(codes) < 8 * _FEW_ROWS + 1024 * size:
        return np.bincount(codes, weights, size)
    even = len(codes) & ~1
    pairs = np.bincount(np.ascontiguousarray(codes[:even]).view(np.uint16), None, 256 * size).reshape(size, 256)
    counts = pairs[:, :size].sum(0) + pairs[:, :size].sum(1)
    counts[codes[even:]] += 1
    return counts
