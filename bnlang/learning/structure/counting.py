"""Counting many families of one child at once, which is where a search spends its time.

Work is an estimate in nanoseconds. Where there are several ways to count, the one with the least work is taken.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

Sizes = Sequence[int] | np.ndarray

_BYTE_ROWS = 255  # the rows that one byte can count
_MAX_BITS = 2**27
_WORDS_AT_ONCE = 2**17
_SMALL_TABLE = 2**12  # cells: summing such a table over some axes is quicker than reading the rows again


class Counts(NamedTuple):
    """The counts above zero in several tables, end to end."""

    values: np.ndarray
    states: np.ndarray  # of the child, for each value. For the totals of rows it is 0
    starts: np.ndarray  # where each table begins


class FamilyCounts(NamedTuple):
    """The tables of one child with each of several sets of parents."""

    cells: Counts
    totals: Counts  # of the tables' rows
    rows: np.ndarray  # how many each full table has
    margin: np.ndarray  # the child's own counts
    work: int


class FamilyCounter:
    """Counts complete columns of state codes. As a candidate, a constant column counts the family as it is."""

    def __init__(self, codes: Sequence[np.ndarray], sizes: Sequence[int], weights: np.ndarray | None) -> None:
        self.sizes, self._sizes = np.array(sizes), list(sizes)
        self._codes, self._weights, self._rows = codes, weights, len(codes[0])
        fits = weights is None and self._rows * sum(sizes) <= _MAX_BITS
        self._one_hot = _OneHot.of(codes, self.sizes) if fits else None
        self._margins: dict[int, np.ndarray] = {}
        self._last: tuple[list[int], np.ndarray] = [], np.zeros(())  # the last small table, and its columns

    def cells(self, family: Iterable[int]) -> int:
        return math.prod(map(self._sizes.__getitem__, family))

    def count(self, child: int, parent_sets: Sequence[Sequence[int]]) -> FamilyCounts:
        """The child with each set of parents. It is quickest if the sets have few parents between them."""
        every = [*{parent for parents in parent_sets for parent in parents}, child]
        rows, cells = [self.cells(parents) for parents in parent_sets], self.cells(every)
        if cells > _SMALL_TABLE:
            tallies = [self._tally(self._keys([*parents, child])) for parents in parent_sets]
            return self._joined(child, tallies, rows, 6 * self._rows * len(rows))
        work = 0
        if not set(every).issubset(self._last[0]):
            table = np.bincount(self._keys(every), self._weights, cells).reshape(self.sizes[every])
            self._last, work = (every, table), 3 * self._rows
        columns, table = self._last
        axes = {column: axis for axis, column in enumerate(columns)}
        kept = ([axes[column] for column in (*parents, child)] for parents in parent_sets)
        flat = np.concatenate([np.einsum(table, range(len(axes)), some).ravel() for some in kept])
        keys = flat.nonzero()[0]
        return self._family_counts(child, keys, flat[keys], rows, work + len(rows) * (8_000 + 5 * table.size))

    def count_extensions(self, child: int, parents: Sequence[int], candidates: np.ndarray) -> FamilyCounts:
        """The child with these parents and each candidate."""
        family, sizes, states = [*parents, child], self.sizes[candidates], self._sizes[child]
        cells, rows, work = self.cells(family), sizes * self.cells(parents), (3 * self._rows + 15_000) * len(sizes)
        found = self._one_hot and self._one_hot.count(family, candidates, lambda: self._keys(family), work)
        if not found:
            keys = self._keys(family).astype(np.min_scalar_type(-cells * int(sizes.max()) - 1))
            tallies = [self._tally(self._codes[one].astype(keys.dtype) * cells + keys) for one in candidates.tolist()]
            return self._joined(child, tallies, rows, work)
        occurring, table, work = found
        starts, (configuration, state) = sizes.cumsum() - sizes, np.divmod(occurring, states)
        totals = np.add.reduceat(table, _firsts(configuration))
        parts = _sparse(table, state, starts), _sparse(totals, np.zeros(len(totals), np.intp), starts)
        return FamilyCounts(*parts, rows, self._margin(child), work + 10 * table.size)

    def _keys(self, family: Sequence[int]) -> np.ndarray:
        """Each row's configuration of these columns, as the narrowest integer, which sorts fastest."""
        keys = np.zeros(self._rows, np.min_scalar_type(-self.cells(family) - 1))
        for column in family:
            keys *= self._sizes[column]
            keys += self._codes[column]
        return keys

    def _tally(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The keys that occur, ascending, and their counts."""
        if keys.max() < (2 if self._weights is None else 32) * self._rows:
            counts = np.bincount(keys, self._weights)
            occurring = (counts > 0).nonzero()[0]
            return occurring, counts[occurring]
        if self._weights is None:
            return np.unique(keys, return_counts=True)
        occurring, places = np.unique(keys[self._weights > 0], return_inverse=True)
        return occurring, np.bincount(places, self._weights[self._weights > 0])

    def _joined(self, child: int, tallies: list[tuple[np.ndarray, np.ndarray]], rows: Sizes, work: int) -> FamilyCounts:
        keys, counts = zip(*tallies)
        offsets = (np.cumsum(rows) - rows) * self._sizes[child]
        joined = np.concatenate([some + offset for some, offset in zip(keys, offsets)])
        return self._family_counts(child, joined, np.concatenate(counts), rows, work)

    def _family_counts(self, child: int, keys: np.ndarray, counts: np.ndarray, rows: Sizes, work: int) -> FamilyCounts:
        """From the cells that occur, numbered through all the tables."""
        row, rows = keys // self._sizes[child], np.array(rows)
        firsts, starts = _firsts(row), row.searchsorted(rows.cumsum() - rows)
        cells = Counts(counts, keys - row * self._sizes[child], starts)
        totals = Counts(np.add.reduceat(counts, firsts), np.zeros(len(firsts), np.intp), firsts.searchsorted(starts))
        return FamilyCounts(cells, totals, rows, self._margin(child), work + 15 * len(keys))

    def _margin(self, child: int) -> np.ndarray:
        if child not in self._margins:
            self._margins[child] = np.bincount(self._codes[child], self._weights, self._sizes[child])
        return self._margins[child]


class _OneHot:
    """Whether each row has each state of each column, packed so that one operation on a word counts many rows.

    Each column's first state and the commonest configuration are never counted: they are what is left of the totals.
    """

    def __init__(self, bits: np.ndarray, sizes: np.ndarray, rows: int) -> None:
        self._bits, self._sizes, self._rows = bits, sizes, rows  # `bits` is (states, words of 64 rows)
        self._starts = sizes.cumsum() - sizes
        self._later = np.delete(np.arange(len(bits)), self._starts)  # the states that are not a column's first
        self._later_bits, self._margin = bits[self._later], _popcount(bits).astype(np.intp)
        self._words = -(-len(self._later) // 8)

    @classmethod
    def of(cls, codes: Sequence[np.ndarray], sizes: np.ndarray) -> _OneHot:
        rows = len(codes[0])
        packed = np.zeros((sizes.sum(), -(-rows // 64) * 8), np.uint8)
        for column, end, size in zip(codes, sizes.cumsum(), sizes):
            flags = column == np.arange(size).astype(column.dtype)[:, None]
            packed[end - size : end, : -(-rows // 8)] = np.packbits(flags, axis=1)
        return cls(packed.view(np.uint64), sizes, rows)

    def count(
        self, family: list[int], candidates: np.ndarray, keys: Callable[[], np.ndarray], most_work: int
    ) -> tuple[np.ndarray, np.ndarray, int] | None:
        """The family's configurations that occur, the candidates' counts in each, and the work; if that is worth it."""
        cells, states = math.prod(self._sizes[family].tolist()), self.states_of(candidates)
        is_few = 2 * len(states) < len(self._bits)  # then it pays to copy out their bits
        by_bits = cells * (
            (len(states) - len(candidates) if is_few else len(self._later)) * self._bits.shape[1] + 5_000
        )
        by_bytes = (8 + self._words) * (self._rows + 64 * min(cells, self._rows)) + 100_000
        if min(by_bits, by_bytes) > most_work:
            return None
        sets = self.bits_of(family)
        if by_bits <= by_bytes and is_few:
            return *_OneHot(self._bits[states], self._sizes[candidates], self._rows).by_bits(sets), by_bits
        occurring, counts = self.by_bits(sets) if by_bits <= by_bytes else self.by_bytes(keys())
        return occurring, counts.take(states, axis=1), min(by_bits, by_bytes)

    def states_of(self, columns: np.ndarray) -> np.ndarray:
        sizes = self._sizes[columns]
        return np.arange(sizes.sum()) + (self._starts[columns] - sizes.cumsum() + sizes).repeat(sizes)

    def bits_of(self, columns: list[int]) -> list[np.ndarray]:
        return [self._bits[self._starts[column] :][: self._sizes[column]] for column in columns]

    @cached_property
    def _bytes(self) -> np.ndarray:
        """(rows, words of 8 states), a byte for each flag. A search among few variables never needs it."""
        lanes = np.zeros((self._rows, 8 * self._words), np.uint8)
        lanes[:, : len(self._later)] = np.unpackbits(self._later_bits.view(np.uint8), 1, self._rows).T
        return lanes.view(np.uint64)

    def by_bits(self, family: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """For few configurations: intersect the sets of rows in the family's bits, and then those with each state's."""
        sets, *later = family
        for states in later:
            sets = (sets[:, None] & states).reshape(-1, sets.shape[1])
        lengths = _popcount(sets)
        occurring, commonest = lengths.nonzero()[0], lengths.argmax()
        others, step = sets[occurring[occurring != commonest], None], _WORDS_AT_ONCE // (self._later_bits.size + 1) + 1
        counts = [_popcount(self._later_bits & others[at : at + step]) for at in range(0, len(others) or 1, step)]
        return occurring, self._completed(np.concatenate(counts), lengths[occurring])

    def by_bytes(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For many configurations: sort the rows by configuration and add them up, eight states to a word."""
        lengths = np.bincount(keys)
        occurring, commonest = lengths.nonzero()[0], lengths.argmax()
        order, start = keys.argsort(kind="stable"), lengths[:commonest].sum()
        order = np.concatenate([order[:start], order[start + lengths[commonest] :]])
        others = lengths[occurring[occurring != commonest]]
        firsts = others.cumsum() - others
        cuts = np.sort(np.concatenate([firsts, np.arange(0, len(order), _BYTE_ROWS)]))
        cuts = cuts[_firsts(cuts)]
        pieces = np.add.reduceat(self._bytes.take(order, axis=0), cuts).view(np.uint8)[:, : len(self._later)]
        counts = np.add.reduceat(pieces.astype(np.int32), cuts.searchsorted(firsts), dtype=np.int32)
        return occurring, self._completed(counts, lengths[occurring])

    def _completed(self, counted: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """With the first states and the commonest configuration filled in, by subtraction."""
        counts, commonest = np.zeros((len(lengths), len(self._margin)), np.intp), lengths.argmax()
        counts[:commonest, self._later] = counted[:commonest]
        counts[commonest + 1 :, self._later] = counted[commonest:]
        counts[:, self._starts] = lengths[:, None].astype(np.intp) - np.add.reduceat(counts, self._starts, axis=1)
        counts[commonest] += self._margin - counts.sum(0)
        return counts


def _sparse(table: np.ndarray, states: np.ndarray, starts: np.ndarray) -> Counts:
    """From tables that stand side by side, each from its column in `starts`. Each row has one of `states`."""
    flat = table.T.ravel()
    places = (flat > 0).nonzero()[0]
    return Counts(flat[places], np.tile(states, table.shape[1])[places], places.searchsorted(starts * len(table)))


def _firsts(ascending: np.ndarray) -> np.ndarray:
    """Where each distinct value first stands."""
    is_first = np.ones(len(ascending), bool)
    np.not_equal(ascending[1:], ascending[:-1], out=is_first[1:])
    return is_first.nonzero()[0]


def _popcount(bits: np.ndarray) -> np.ndarray:
    return np.add.reduce(np.bitwise_count(bits), -1, np.min_scalar_type(64 * bits.shape[-1]))
