"""Seeded, stratified holdouts and folds. Each side is a `Source` that keeps nothing per row, and so can stream.

The cases of each class are numbered in row order, shuffled, and dealt out in turn. A row of a whole-number weight is
that many cases, which may fall on both sides of a split. If any weight has a fraction, rows stay whole.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from bnlang.core import Variable
from bnlang.data.dataset import Dataset
from bnlang.data.encoding import Encoder
from bnlang.data.readers.reader import Chunk
from bnlang.data.sources import Source
from bnlang.errors import DataError, Place

Dealt = Callable[[np.ndarray], np.ndarray]  # how many of the first n cases are dealt to the test side

_STREAM = 5  # makes the shuffle independent of `default_rng(seed)`, which may have generated the data
_SHUFFLED = 2**12  # cases of a class that are shuffled together


class Strata:
    """The size of each class of a source. Rows with no label are in none, and are never tested on."""

    def __init__(self, source: Source, target: Variable, weight: str | None, unknown: str, seed: int) -> None:
        self.source, self.weight, self.seed, self.encoder = source, weight, seed, Encoder(target, unknown)
        dataset = Dataset(source, {target.name: target}, weight=weight, unknown=unknown)
        rows, weights = np.zeros((2, len(target.states) + 1))
        self.splits_rows = True
        for batch in dataset.batches("counting classes"):
            classes = np.add(batch.columns[target.name], 1, dtype=np.intp)
            rows += np.bincount(classes, minlength=len(rows))
            weights += np.bincount(classes, batch.weights, len(rows))
            self.splits_rows &= batch.weights is None or not (batch.weights % 1).any()
        self.splits_rows &= weights.sum() < 2**50
        self.unlabelled = weights[0]
        self.sizes = (weights if self.splits_rows else rows)[1:].astype(np.int64)
        self.starts = np.cumsum(self.sizes) - self.sizes

    @property
    def cases(self) -> int:
        return int(self.sizes.sum())

    def holdout(self, share: float) -> tuple[Source, Source]:
        """The rows to learn from, and those to test on."""
        if not 0.5 <= self.cases * share < self.cases - 0.5:
            raise self._too_few(f"a holdout of {share:g}")
        return self._sides(lambda count: np.floor(count * share + 0.5).astype(np.int64))

    def folds(self, folds: int) -> list[tuple[Source, Source]]:
        if folds > self.cases:
            raise self._too_few(f"{folds:,} folds")

        def dealt(index: int, count: np.ndarray) -> np.ndarray:
            return (count + folds - 1 - index) // folds

        return [self._sides(partial(dealt, index)) for index in range(folds)]

    def _too_few(self, split: str) -> DataError:
        return DataError(f"too few rows have a label for {split}: {self.cases:,}", place=Place(self.source.name))

    def _sides(self, dealt: Dealt) -> tuple[Source, Source]:
        return Side(self, dealt, is_test=False), Side(self, dealt, is_test=True)

    def test_weights(self, chunk: Chunk, seen: np.ndarray, dealt: Dealt) -> np.ndarray:
        """Each row's weight on the test side. `seen`, the cases of each class in earlier chunks, is advanced."""
        weights = np.ones(chunk.length) if chunk.weights is None else chunk.weights
        classes = self.encoder.encode(chunk, Counter())
        cases = weights.astype(np.int64) if self.splits_rows else np.ones(chunk.length, np.int64)
        tested = np.zeros(chunk.length)
        for label, rows in _groups(classes):
            if label >= 0:
                bounds = seen[label] + np.append(0, np.cumsum(cases[rows]))
                tested[rows] = np.diff(self._tested_before(label, bounds, dealt))
                seen[label] = bounds[-1]
        return tested * (weights / cases)

    def _tested_before(self, label: int, bounds: np.ndarray, dealt: Dealt) -> np.ndarray:
        """How many of a class's first n cases are on the test side (plus a constant), for each n of `bounds`."""
        counts = np.empty(len(bounds), np.int64)
        for block, rows in _groups(bounds // _SHUFFLED):
            first = block * _SHUFFLED
            before = dealt(self.starts[label] + np.arange(first, min(first + _SHUFFLED, self.sizes[label]) + 1))
            is_tested = np.random.default_rng([self.seed, label, block, _STREAM]).permutation(np.diff(before))
            counts[rows] = np.cumsum(np.append(before[0], is_tested))[bounds[rows] - first]
        return counts


class Side(Source):
    """The training or the test rows of one split."""

    def __init__(self, strata: Strata, dealt: Dealt, *, is_test: bool) -> None:
        super().__init__(strata.source.readers)
        self.whole, self.strata, self.dealt, self.is_test = strata.source, strata, dealt, is_test

    def side_chunks(self, names: Sequence[str], weight: str | None, label: str) -> Iterator[Chunk]:
        strata, seen = self.strata, np.zeros_like(self.strata.sizes)
        selection = strata.source.select(dict.fromkeys([*names, strata.encoder.variable.name]), strata.weight)
        for chunk in selection.chunks(label):
            tested = strata.test_weights(chunk, seen, self.dealt)
            weights = tested if self.is_test else (1 if chunk.weights is None else chunk.weights) - tested
            kept = chunk._replace(weights=weights).without_zero_weights()
            if kept.length:
                yield kept._replace(weights=None) if chunk.weights is None else kept


def _groups(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct key, with its rows in order."""
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else ():
        yield int(keys[rows[0]]), rows
