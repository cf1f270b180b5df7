"""The cuts of `bins N`: exact weighted quantiles, in bounded memory.

Each cut is a value of the data, the one below which the weight is nearest to its share. Ties may leave fewer bins.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import numpy as np

CAPACITY = 2**20  # buckets, over all columns

Pieces = Iterable[tuple[str, np.ndarray, np.ndarray | None]]  # a column's name, some of its floats, and their weights


def quantile_cuts(values: np.ndarray, weights: np.ndarray | None, bins: int) -> tuple[float, ...]:
    """The cuts of one column in memory, in which NaN is missing."""
    return streamed_cuts(lambda: [("", values, weights)], {"": bins}).get("", ())


def streamed_cuts(read: Callable[[], Pieces], bins: Mapping[str, int]) -> dict[str, tuple[float, ...]]:
    """The cuts of each column that has any number. Where one pass is too coarse, the next looks closer."""
    cuts = {}
    windows = dict.fromkeys(bins, np.array([np.iinfo(np.int64).min]))
    while windows:
        histograms = {name: Histogram(max(CAPACITY // len(windows), 2**10, 32 * bins[name])) for name in windows}
        for name, values, weights in read():
            if name in histograms:
                shares = np.ones(len(values)) if weights is None else weights
                present = ~np.isnan(values) & (shares > 0)
                histograms[name].add(_focused(_keys(values[present]), windows[name]), shares[present])
        windows = {}
        for name, histogram in histograms.items():
            keys, totals = histogram.buckets()
            if histogram.shift:
                windows[name] = _windows(keys, totals, bins[name], 1 << histogram.shift)
            elif len(keys):
                cuts[name] = tuple(_flipped(keys[_first_in_bins(totals, bins[name])]).view(float).tolist())
    return cuts


def _keys(values: np.ndarray) -> np.ndarray:
    """Integers that sort as these floats do, so that dropping low bits merges neighbouring values."""
    return _flipped((values + 0.0).view(np.int64))


def _flipped(bits: np.ndarray) -> np.ndarray:
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


def _holding_quantiles(totals: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """The bucket that holds each quantile, and whether the quantile is in its upper half."""
    sums = np.cumsum(totals)
    shares = np.arange(1, bins) * sums[-1] / bins
    holding = np.searchsorted(sums, shares)
    return holding, shares > sums[holding] - totals[holding] / 2


def _first_in_bins(totals: np.ndarray, bins: int) -> np.ndarray:
    holding, in_upper_half = _holding_quantiles(totals, bins)
    firsts = np.unique(np.clip(holding + in_upper_half, 1, len(totals) - 1))
    return firsts[firsts > 0]


def _windows(keys: np.ndarray, totals: np.ndarray, bins: int, width: int) -> np.ndarray:
    """The starts of ranges of keys. Even ranges may hold a cut and get a closer look; odd ones cannot."""
    holding, _ = _holding_quantiles(totals, bins)
    near = keys[np.unique(np.minimum([holding, holding + 1], len(keys) - 1))]
    edges = np.stack([near, near + width], axis=1).ravel()
    return np.append([np.iinfo(np.int64).min] * 2, edges)


def _focused(keys: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The keys, with each range that holds no cut collapsed to one key."""
    if len(windows) == 1:
        return keys
    stretch = np.searchsorted(windows, keys, "right") - 1
    return np.where(stretch % 2, windows[stretch], keys)


class Histogram:
    """Weights by integer key, in bounded memory, for quantiles and for ranking scores.

    It is exact up to `capacity` distinct keys. Past that it drops the fewest low bits of each key that make them fit,
    so what it holds does not depend on the order in which they came.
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
