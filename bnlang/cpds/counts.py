"""Arrays of counts as a learned table keeps them: grown for new states, and rounded for a person to read."""

from __future__ import annotations

import numpy as np


def padded(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Grown to this shape on its first axes, with zeros for the states that the data has added."""
    grown = np.zeros(shape + values.shape[len(shape) :], values.dtype)
    grown[tuple(map(slice, values.shape))] = values
    return grown


def short_counts(counts: np.ndarray, pseudocounts: np.ndarray | float) -> np.ndarray:
    """EM stops within 1e-5 of its answer, so a row needs only seven digits of its total, and four decimals.

    A count that no prior stands beside keeps two digits however small it is, or it would rule its state out.
    """
    decimals = np.maximum(6 - _magnitude(counts.sum(-1, keepdims=True)), 4)
    return _rounded(counts, np.maximum(decimals, np.where(pseudocounts < 1e-3, 1 - _magnitude(counts), 0)))


def without_crumbs(counts: np.ndarray) -> np.ndarray:
    return _rounded(counts, 12 - _magnitude(counts))


def _magnitude(values: np.ndarray) -> np.ndarray:
    return np.floor(np.log10(np.where(values > 0, values, 1)))


def _rounded(values: np.ndarray, decimals: np.ndarray) -> np.ndarray:
    """Only powers of ten up to 10^22 are exact, and whole numbers need no rounding."""
    scale = 10.0 ** np.clip(decimals, 0, 22)
    return np.where((decimals > 0) & (decimals <= 22), np.round(values * scale) / scale, values)
