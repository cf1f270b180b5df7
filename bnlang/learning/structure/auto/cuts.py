"""Bins for a column of real numbers, with cuts where the classes' shares change."""

from __future__ import annotations

import heapq
import math

import numpy as np
from scipy.special import xlogy

from bnlang.learning.structure.subsample import Column

_PLACES = 256  # where a cut may go
_MOST_BINS = 12
_LOST_VARIANCE = 0.018  # the share that may stay inside the bins, which takes about nine


def binned(column: Column, target: Column, weights: np.ndarray) -> Column:
    """First the cuts where the classes' shares change beyond chance, and then even ones, so that a slope fits."""
    known = ~column.missing
    values, places = np.unique(column.values[known], return_inverse=True)
    if len(values) < 2:
        return column.cut([])
    weights, classes = weights[known], target.size
    totals = np.bincount(places, weights)
    below = totals.cumsum() - totals
    keys = below / totals.sum() * _PLACES // 1 if len(values) > _PLACES else values
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.bincount(groups[places] * classes + target.values[known], weights, len(firsts) * classes)
    counts = counts.reshape(len(firsts), -1)
    cuts = _significant(counts)
    # Halfway between the scales of rank and of value, so that neither a crowd nor a long tail is left in one bin.
    ranks = (below + totals / 2) / totals.sum()
    low, high = np.interp([0.005, 0.995], ranks, values)
    scale = (ranks + (values.clip(low, high) / 2 - low / 2) / (high / 2 - low / 2 or 1))[firsts]
    cuts = _evened(cuts, scale, counts.sum(1))
    edges = [_roundest(values[firsts[cut] - 1], values[firsts[cut]]) for cut in cuts]
    return column.cut(edges)


def _significant(counts: np.ndarray) -> list[int]:
    """Split the range where that gains most likelihood, again and again, while the gain is beyond chance."""
    sums = np.pad(counts.cumsum(0), ((1, 0), (0, 0)))

    def fit(totals: np.ndarray) -> np.ndarray:
        return xlogy(totals, totals).sum(-1) - xlogy(totals.sum(-1), totals.sum(-1))

    def offer(low: int, high: int) -> None:
        whole, left = sums[high] - sums[low], sums[low + 1 : high] - sums[low]
        if len(left):
            gains = fit(left) + fit(np.maximum(whole - left, 0)) - fit(whole)
            gain = gains.max() - (np.count_nonzero(whole) + 2 + math.log(len(left)))
            if gain > 0:
                heapq.heappush(splits, (-gain, low, low + 1 + int(gains.argmax()), high))

    splits: list[tuple[float, int, int, int]] = []
    cuts: list[int] = []
    offer(0, len(counts))
    while splits and len(cuts) < _MOST_BINS - 1:
        _, low, cut, high = heapq.heappop(splits)
        cuts.append(cut)
        offer(low, cut)
        offer(cut, high)
    return sorted(cuts)


def _evened(cuts: list[int], scale: np.ndarray, weights: np.ndarray) -> list[int]:
    """Halve the bin with the most scatter on this scale, until there are enough or the rest are narrow."""
    ends = [0, *cuts, len(scale)]
    moments = np.pad(np.cumsum([weights, weights * scale, weights * scale**2], 1), ((0, 0), (1, 0)))
    whole = moments[2, -1] - moments[1, -1] ** 2 / moments[0, -1]
    while len(ends) <= _MOST_BINS:
        n, sums, squares = np.diff(moments[:, ends])
        scatter = np.where(np.diff(ends) > 1, squares - sums**2 / n, 0)
        if scatter.max() <= 0 or scatter.sum() <= whole * _LOST_VARIANCE:
            break
        at = int(scatter.argmax())
        cut = np.searchsorted(scale, sums[at] / n[at], "right")
        ends.insert(at + 1, int(np.clip(cut, ends[at] + 1, ends[at + 1] - 1)))
    return ends[1:-1]


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    middle = low / 2 + high / 2
    shortened = (float(f"{near:.{digits}e}") for digits in range(17) for near in (middle, high))
    return next(number for number in shortened if low < number <= high)
