"""Counting a family with each of many extra parents at once, which is where a search spends its time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_LANE = 255  # the rows that one byte can count
_MAX_LANE_BYTES = 2**27


class Counts(NamedTuple):
    """A family's counts, split by the state of each candidate. Only the configurations that occur have a row."""

    cells: np.ndarray  # (configurations of the parents and the child, all the candidates' states)
    totals: np.ndarray  # (configurations of the parents, all the candidates' states)
    shares: np.ndarray  # (len(cells),): how much of the data has the child's state of that row
    starts: np.ndarray  # (candidates,): where each candidate's states begin
    rows: np.ndarray  # (candidates,): the rows of the full table with that candidate as a parent too
    states: int  # of the child
    work: int  # that counting took, roughly in nanoseconds


class Counter:
    """Complete columns of codes. A column of one state, as a candidate, counts the family as it is."""

    def __init__(self, codes: Sequence[np.ndarray], sizes: Sequence[int], weights: np.ndarray | None) -> None:
        self.codes, self.sizes, self.weights = codes, np.array(sizes), weights
        self.count = len(codes[0])
        self.total = float(self.count if weights is None else weights.sum())
        self.starts = self.sizes.cumsum() - self.sizes
        self.margins = [np.bincount(column, weights, size) for column, size in zip(codes, sizes)]
        fits = weights is None and 0 < self.count * (sum(sizes) - len(sizes)) <= _MAX_LANE_BYTES
        self._lanes = _Lanes(self) if fits else None

    def keys(self, family: Sequence[int]) -> np.ndarray:
        """Each row's configuration of these columns, as the narrowest integer, which sorts fastest."""
        keys = np.zeros(self.count, np.min_scalar_type(int(self.sizes[list(family)].prod())))
        for column in family:
            keys *= int(self.sizes[column])
            np.add(keys, self.codes[column], out=keys, casting="unsafe")
        return keys

    def family(self, child: int, parents: Sequence[int], candidates: np.ndarray) -> Counts:
        keys = self.keys([*parents, child])
        lengths = np.bincount(keys)
        occurring = lengths.nonzero()[0]
        sizes = self.sizes[candidates]
        starts = sizes.cumsum() - sizes
        work = 3 * self.count * len(candidates)
        if self._lanes and (by_lanes := self._lanes.work(len(occurring))) < work:
            work = by_lanes
            wanted = np.arange(sizes.sum()) + (self.starts[candidates] - starts).repeat(sizes)
            cells = self._lanes.count(keys, lengths[occurring])[:, wanted]
        else:
            cells = self._one_by_one((lengths > 0).cumsum()[keys] - 1, len(occurring), candidates)
        states = int(self.sizes[child])
        configuration, state = np.divmod(occurring, states)
        totals = np.add.reduceat(cells, configuration.searchsorted(np.unique(configuration)))
        rows = sizes * float(self.sizes[list(parents)].prod())
        return Counts(cells, totals, self.margins[child][state] / self.total, starts, rows, states, work)

    def _one_by_one(self, keys: np.ndarray, height: int, candidates: np.ndarray) -> np.ndarray:
        blocks = [
            np.bincount(keys * size + self.codes[column], self.weights, height * size).reshape(height, size)
            for column, size in zip(candidates, self.sizes[candidates])
        ]
        return np.concatenate(blocks, axis=1, dtype=float)


class _Lanes:
    """The rows with a byte for each state of each column, so that one addition of words counts eight states.

    Each column's first state and the commonest configuration are never counted: they are what is left of the totals.
    """

    def __init__(self, counter: Counter) -> None:
        self.starts, self.margin = counter.starts, np.concatenate(counter.margins)
        self.later = np.delete(np.arange(len(self.margin)), self.starts)
        flags = np.zeros((-(-len(self.later) // 8), 8, counter.count), np.uint8)
        lanes = iter(flags.reshape(-1, counter.count).view(bool))
        for column, size in zip(counter.codes, counter.sizes.tolist()):
            for state in range(1, size):
                np.equal(column, state, out=next(lanes))
        self.words = np.ascontiguousarray(flags.transpose(2, 0, 1)).reshape(counter.count, -1).view(np.uint64)

    def work(self, configurations: int) -> int:
        rows, words = self.words.shape
        return (3 + words) * (rows + 32 * configurations)

    def count(self, keys: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The counts of all states in each configuration. `lengths` are the sizes of those that occur, in order."""
        commonest, ends = lengths.argmax(), lengths.cumsum()
        order = keys.argsort(kind="stable")
        order = np.concatenate([order[: ends[commonest] - lengths[commonest]], order[ends[commonest] :]])
        others = np.arange(len(lengths)) != commonest
        firsts = lengths[others].cumsum() - lengths[others]
        cuts = np.union1d(firsts, np.arange(0, len(order), _LANE))
        pieces = np.add.reduceat(self.words.take(order, axis=0), cuts).view(np.uint8)[:, : len(self.later)]
        counted = np.zeros((len(firsts), len(self.margin)))
        counted[:, self.later] = np.add.reduceat(pieces, cuts.searchsorted(firsts), dtype=float)
        counted[:, self.starts] = lengths[others, None] - np.add.reduceat(counted, self.starts, axis=1)
        return np.concatenate([counted[:commonest], [self.margin - counted.sum(0)], counted[commonest:]])
