"""Weights by ordered key, in bounded memory: the ground for quantiles and for ranking scores."""

from __future__ import annotations

import numpy as np


class Histogram:
    """Exact up to `capacity` distinct keys. Past that it drops the fewest low bits of each key that make them fit.

    So what it holds depends on the keys alone, and not on the order in which they came.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.shift = 0  # bits dropped
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []
        self._waiting = 0

    def add(self, keys: np.ndarray, weights: np.ndarray) -> None:
        """Keys are int64. Complex weights keep two sums at once."""
        self._parts.append(_summed(keys >> self.shift, weights, None))
        self._waiting += len(self._parts[-1][0])
        if 2 * self._waiting > self.capacity:
            self._merge()

    def buckets(self) -> tuple[np.ndarray, np.ndarray]:
        """The least key of each bucket, rising, and its weight."""
        self._merge()
        keys, weights = self._parts[0]
        return keys << self.shift, weights

    def _merge(self) -> None:
        keys, weights = (np.concatenate(arrays) for arrays in zip(*self._parts))
        self._parts.clear()
        keys, weights = _summed(keys, weights, "stable")  # this sort merges sorted runs
        if len(keys) > self.capacity:
            # Neighbours fall together once all the bits in which they differ are gone.
            differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
            bits = int(np.partition(differences, -self.capacity)[-self.capacity]).bit_length()
            self.shift += bits
            keys, weights = _summed(keys >> bits, weights, "stable")
        self._parts, self._waiting = [(keys, weights)], 0


def _summed(keys: np.ndarray, weights: np.ndarray, sort: str | None) -> tuple[np.ndarray, np.ndarray]:
    if not len(keys):
        return keys, weights
    order = np.argsort(keys, kind=sort)  # type: ignore[arg-type]
    keys = keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return keys[starts], np.add.reduceat(weights[order], starts)
