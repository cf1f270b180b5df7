"""A pass along many cases at once, for discrete and Gaussian beliefs alike.

Python pays for each step that must wait for the last. So the cases run side by side, as the last axis of every array,
and a long case is cut into pieces that run side by side too. A piece does not know the belief that it starts from, and
there are three ways to find it:

- Most chains forget their start. Each piece runs from a guess, and then again from the end of its neighbour, only
  until the two runs agree to rounding.
- Each piece is summed up as a function of its start, and these functions are composed (a parallel prefix scan).
- The pieces of a case wait for each other, as if it had not been cut.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

Rows = slice | np.ndarray  # some of the steps of the pieces
Advance = Callable[[np.ndarray, Rows], np.ndarray]  # takes beliefs through these steps, one each

_RUN_CELLS = 2**15  # enough to dwarf the cost of a call, and few enough to stay in the cache


class Pieces:
    """Runs of steps, the longest first. Their steps are numbered across: all the first ones, then all the second."""

    def __init__(self, starts: np.ndarray, lengths: np.ndarray, longest: int) -> None:
        """Cuts up cases, given where each starts among the cells and its number of steps. The longest come first."""
        self.cases = len(starts)
        self.case = np.arange(self.cases)  # for each piece
        self.firsts = self.lasts = self.case  # each case's first and last piece
        self.earlier = self.later = np.zeros(0, int)  # pairs of neighbouring pieces, in the order of time
        if lengths[0] > 2 * longest:
            counts = -(-lengths // longest)
            ends, case = np.cumsum(counts), np.repeat(self.case, counts)
            rank = np.arange(len(case)) - (ends - counts)[case]
            starts, lengths = starts[case] + rank * longest, np.minimum(lengths[case] - rank * longest, longest)
            order = np.argsort(-lengths, kind="stable")
            place, later = np.argsort(order), np.flatnonzero(rank)
            self.earlier, self.later = place[later - 1], place[later]
            self.firsts, self.lasts = place[ends - counts], place[ends - 1]
            self.case, starts, lengths = case[order], starts[order], lengths[order]
        self.counts: list[int] = np.searchsorted(-lengths, -np.arange(lengths[0])).tolist()  # of pieces, by step
        bounds = np.cumsum([0, *self.counts]).tolist()
        self.rows = list(map(slice, bounds, bounds[1:]))
        self.size: int = bounds[-1]
        self.positions = np.empty(self.size, np.intp)  # of each step, among the cells
        for step, rows in enumerate(self.rows):
            np.add(starts[: self.counts[step]], step, out=self.positions[rows])

    def runs(self, cells: int) -> Iterator[tuple[range, slice]]:
        """Several steps at a time with their rows, for work that waits for nothing and has this many cells a row."""
        length = max(_RUN_CELLS // (cells * self.counts[0]), 1)
        for start in range(0, len(self.counts), length):
            steps = range(len(self.counts))[start : start + length]
            yield steps, slice(self.rows[start].start, self.rows[steps[-1]].stop)

    def of_each_step(self, by_case: np.ndarray) -> np.ndarray:
        by_piece = by_case[self.case]
        return np.concatenate([by_piece[:count] for count in self.counts])


class Pass:
    """One direction through the pieces. `advance` may meet a step several times, and the last time is the right one."""

    def __init__(
        self,
        pieces: Pieces,
        is_forward: bool,
        entries: np.ndarray,
        advance: Advance,
        are_close: Callable[[np.ndarray, np.ndarray], bool],
    ) -> None:
        """`entries` has a belief for each piece. It is only a guess unless the pass enters a case there."""
        way = 1 if is_forward else -1
        self._pieces, self._advance, self._are_close = pieces, advance, are_close
        self._rows = pieces.rows[::way]
        self._first, self._last = (pieces.firsts, pieces.lasts)[::way]
        self.sources, self.sinks = (pieces.earlier[::way], pieces.later[::way])[::way]  # a sink follows its source
        self.entries = self.exits = entries
        self._checkpoints: dict[int, np.ndarray] = {}  # the beliefs of the latest run, after some of its steps

    @property
    def leaving(self) -> np.ndarray:
        """For each case."""
        return self.exits[..., self._last]

    def through(self, entries: np.ndarray, advance: Advance) -> np.ndarray:
        """Takes any other beliefs through all the steps."""
        self._checkpoints.clear()  # in case this `advance` overwrites what the last run kept
        beliefs = entries.copy()
        for rows in self._rows:
            own = beliefs[..., : rows.stop - rows.start]
            own[...] = advance(own, rows)
        return beliefs

    def run(self) -> None:
        """From the entries. It stops once it agrees with the run before, since the rest of that one is then right."""
        if len(self._rows) == 1:  # only then may the beliefs change their shape
            self.exits = self._advance(self.entries, self._rows[0])
            return
        beliefs = self.entries.copy()
        for number, rows in enumerate(self._rows, 1):
            own = beliefs[..., : rows.stop - rows.start]
            own[...] = result = self._advance(own, rows)
            if len(self.sinks) and math.isqrt(number) ** 2 == number:  # ever more seldom, as a check takes time
                if number in self._checkpoints and self._are_close(result, self._checkpoints[number]):
                    return
                self._checkpoints[number] = result
        self.exits = beliefs

    def settles(self, attempts: int = 0) -> bool:
        """Whether each piece starts where its neighbour ends, after up to so many more runs from those ends."""
        while len(self.sinks) and not self._are_close(self.exits[..., self.sources], self.entries[..., self.sinks]):
            if (attempts := attempts - 1) < 0:
                return False
            self.entries[..., self.sinks] = self.exits[..., self.sources]
            self.run()
        return True

    def composed(self, transfers: np.ndarray, then: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """For each sink, the transfers of all the pieces of its case on the way to it, joined by `then`."""
        return _scanned(transfers[..., self.sources], np.isin(self.sources, self._first), then)

    def run_in_turn(self) -> None:
        """The first piece of each case, then the second, and so on."""
        following, turn = np.full(self.entries.shape[-1], -1), self._first
        following[self.sources], self.exits = self.sinks, self.entries.copy()
        while len(turn := np.sort(turn[turn >= 0])):
            beliefs = self.entries[..., turn]
            for rows, count in zip(self._rows, turn.searchsorted([one.stop - one.start for one in self._rows])):
                if count:
                    beliefs[..., :count] = self._advance(beliefs[..., :count], rows.start + turn[:count])
            self.exits[..., turn], turn = beliefs, following[turn]
            self.entries[..., turn[turn >= 0]] = beliefs[..., turn >= 0]


def _scanned(items: np.ndarray, restarts: np.ndarray, then: Callable) -> np.ndarray:
    """Each item joined to all those before it, back to one that `restarts`. It works in place, by halving."""

    def joined(earlier: np.ndarray, later: slice) -> np.ndarray:
        return np.where(restarts[later], items[..., later], then(earlier, items[..., later]))

    if (count := len(restarts)) > 1:
        even, odd, other_even = slice(0, count - 1, 2), slice(1, None, 2), slice(2, None, 2)
        items[..., odd] = _scanned(joined(items[..., even], odd), restarts[even] | restarts[odd], then)
        if count > 2:
            items[..., other_even] = joined(items[..., 1:-1:2], other_even)
    return items
