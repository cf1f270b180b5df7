"""Counting a family with each of many extra parents at once, which is where a search spends its time.

There are three ways, and the cheapest is taken. Work is in rough nanoseconds.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

_LANE = 255  # the rows that one byte can count
_MAX_FLAGS = 2**27
_WORDS_AT_ONCE = 2**17


class Counts(NamedTuple):
    """A family's counts, split by the state of each candidate. Only the configurations that occur have a row."""

    cells: np.ndarray  # (configurations of the parents and the child, all the candidates' states)
    totals: np.ndarray  # (configurations of the parents, all the candidates' states)
    shares: np.ndarray  # (len(cells),): how much of the data has the child's state of that row
    starts: np.ndarray  # (candidates,): where each candidate's states begin
    rows: np.ndarray  # (candidates,): the rows of the full table with that candidate as a parent too
    states: int  # of the child
    work: int


class Counter:
    """Complete columns of codes. A column of one state, as a candidate, counts the family as it is."""

    def __init__(self, codes: Sequence[np.ndarray], sizes: Sequence[int], weights: np.ndarray | None) -> None:
        self.sizes = np.array(sizes)
        self._codes, self._weights, self._rows = codes, weights, len(codes[0])
        self._flags = _Flags(codes, self.sizes) if weights is None and self._rows * sum(sizes) <= _MAX_FLAGS else None

    def family(self, child: int, parents: Sequence[int], candidates: np.ndarray) -> Counts:
        family, sizes = [*parents, child], self.sizes[candidates]
        starts, states, cells = sizes.cumsum() - sizes, int(self.sizes[child]), self.cells(family)
        work = 3 * self._rows * len(candidates)
        if (flags := self._flags) and min(by_bits := flags.bit_work(cells), by_bytes := flags.byte_work(cells)) < work:
            work = min(by_bits, by_bytes)
            occurring, counts = flags.by_bits(family) if work == by_bits else flags.by_bytes(self._keys(family))
            counts = counts.take(np.arange(sizes.sum()) + (flags.starts[candidates] - starts).repeat(sizes), axis=1)
        else:
            occurring, counts = self._one_by_one(self._keys(family), candidates)
        configuration, state = np.divmod(occurring, states)
        totals = np.add.reduceat(counts, _firsts(configuration))
        margin = np.bincount(state, counts[:, : sizes[0]].sum(1))
        return Counts(counts, totals, margin[state] / margin.sum(), starts, sizes * (cells / states), states, work)

    def cells(self, family: Sequence[int]) -> int:
        return math.prod(self.sizes[list(family)].tolist())

    def _keys(self, family: Sequence[int]) -> np.ndarray:
        """Each row's configuration of these columns, as the narrowest integer, which sorts fastest."""
        keys = np.zeros(self._rows, np.min_scalar_type(self.cells(family)))
        for column in family:
            keys *= int(self.sizes[column])
            keys += self._codes[column].astype(keys.dtype)
        return keys

    def _one_by_one(self, keys: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For weights, few candidates, or very many states."""
        occurs = np.bincount(keys) > 0
        ranks, height = (occurs.cumsum() - 1)[keys], np.count_nonzero(occurs)
        blocks = [
            np.bincount(ranks * size + self._codes[column], self._weights, height * size).reshape(height, size)
            for column, size in zip(candidates, self.sizes[candidates])
        ]
        return occurs.nonzero()[0], np.concatenate(blocks, axis=1, dtype=float)


class _Flags:
    """Whether each row has each state of each column, laid out so that one operation on a word counts many.

    Each column's first state and the commonest configuration are never counted: they are what is left of the totals.
    """

    def __init__(self, codes: Sequence[np.ndarray], sizes: np.ndarray) -> None:
        self.starts, self._ends, self._rows = sizes.cumsum() - sizes, sizes.cumsum(), len(codes[0])
        flags = np.zeros((sizes.sum(), -(-self._rows // 64) * 64), bool)
        for column, start, size in zip(codes, self.starts, sizes):
            np.equal(column, np.arange(size).astype(column.dtype)[:, None], out=flags[start:][:size, : self._rows])
        self._later = np.delete(np.arange(len(flags)), self.starts)
        self._bits = np.packbits(flags, axis=1).view(np.uint64)  # (states, words of rows)
        self._later_bits, self._margin = self._bits[self._later], _ones(self._bits)
        self._words = -(-len(self._later) // 8)

    @cached_property
    def _bytes(self) -> np.ndarray:
        """(rows, words of states). A search among few variables never needs it."""
        lanes = np.zeros((self._rows, 8 * self._words), np.uint8)
        lanes[:, : len(self._later)] = np.unpackbits(self._later_bits.view(np.uint8), 1, self._rows).T
        return lanes.view(np.uint64)

    def bit_work(self, cells: int) -> int:
        return cells * (self._later_bits.size + self._bits.shape[1] + 5_000)

    def byte_work(self, cells: int) -> int:
        return (8 + self._words) * (self._rows + 64 * min(cells, self._rows)) + 100_000

    def by_bits(self, family: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The configurations that occur, and all states' counts in each. For few: intersect their sets of rows."""
        sets, *later = (self._bits[self.starts[column] : self._ends[column]] for column in family)
        for states in later:
            sets = (sets[:, None] & states).reshape(-1, sets.shape[1])
        lengths = _ones(sets)
        occurring, commonest = lengths.nonzero()[0], lengths.argmax()
        others, step = sets[occurring[occurring != commonest], None], _WORDS_AT_ONCE // (self._later_bits.size + 1) + 1
        counts = [_ones(self._later_bits & others[start : start + step]) for start in range(0, len(others) or 1, step)]
        return occurring, self._completed(np.concatenate(counts), lengths[occurring])

    def by_bytes(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For many: sort the rows by configuration and add them up, eight states to a word."""
        lengths = np.bincount(keys)
        occurring, commonest = lengths.nonzero()[0], lengths.argmax()
        order, start = keys.argsort(kind="stable"), lengths[:commonest].sum()
        order = np.concatenate([order[:start], order[start + lengths[commonest] :]])
        others = lengths[occurring[occurring != commonest]]
        firsts = others.cumsum() - others
        cuts = np.sort(np.concatenate([firsts, np.arange(0, len(order), _LANE)]))
        cuts = cuts[_firsts(cuts)]
        pieces = np.add.reduceat(self._bytes.take(order, axis=0), cuts).view(np.uint8)[:, : len(self._later)]
        counts = np.add.reduceat(pieces.astype(np.int32), cuts.searchsorted(firsts), dtype=np.int32)
        return occurring, self._completed(counts, lengths[occurring])

    def _completed(self, counted: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        counts, commonest = np.zeros((len(lengths), len(self._margin))), lengths.argmax()
        counts[:commonest, self._later] = counted[:commonest]
        counts[commonest + 1 :, self._later] = counted[commonest:]
        counts[:, self.starts] = lengths[:, None] - np.add.reduceat(counts, self.starts, axis=1)
        counts[commonest] += self._margin - counts.sum(0)
        return counts


def _firsts(ascending: np.ndarray) -> np.ndarray:
    """Where each distinct value first stands."""
    is_first = np.ones(len(ascending), bool)
    np.not_equal(ascending[1:], ascending[:-1], out=is_first[1:])
    return is_first.nonzero()[0]


def _ones(bits: np.ndarray) -> np.ndarray:
    return np.add.reduce(np.bitwise_count(bits), -1, np.min_scalar_type(64 * bits.shape[-1]))
