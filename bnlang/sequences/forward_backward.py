"""The forward and backward passes over steps that all have one transition.

Python pays for each step that must wait for the last, so the cases run side by side as rows, and a long case is cut
into pieces that are rows too. A piece does not know the belief that it starts from. But most chains forget that: so
each piece runs from a guess, and then again from the end of its neighbour, only until the two runs agree to rounding.
Nonnegative matrices never widen such a gap (Birkhoff 1957), so the rest of the first run is right. Where a chain does
not forget, each piece runs from every state, and the resulting matrices are multiplied in order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from bnlang.sequences.transitions import Logs, Transition

_BELIEF_CELLS = 2**13  # in one step's rows: enough to dwarf the cost of a call, and few enough to stay in the cache
_SHORTEST_PIECE = 64
_STEPS_TO_FORGET = 128  # a chain is given at least so many, which may take it through two pieces
_MOST_STATES_CUT = 32  # past this, running from every state would cost more than taking the steps one by one
_CHECK_EVERY = 4


def piece_length(steps: int, states: int) -> int | None:
    """For so many steps in all. None if no case should be cut."""
    return max(steps * states // _BELIEF_CELLS, _SHORTEST_PIECE) if states <= _MOST_STATES_CUT else None


class Pieces:
    """Runs of steps, the longest first. Their steps are numbered across: all the first ones, then all the second."""

    def __init__(self, starts: np.ndarray, lengths: np.ndarray, longest: int | None) -> None:
        """Of cases: where each starts among the cells, and its number of steps, which do not rise."""
        self.cases = len(starts)
        self.case = self.firsts = self.lasts = np.arange(self.cases)  # of each piece; and of each case, two pieces
        self.earlier = self.later = np.zeros(0, int)  # pairs of neighbours, in the order of time
        if longest and lengths[0] > 2 * longest:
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
        self.positions = np.empty(self.size, np.intp)
        for step, rows in enumerate(self.rows):
            np.add(starts[: self.counts[step]], step, out=self.positions[rows])

    def runs(self, width: int) -> Iterator[tuple[range, slice]]:
        """Several steps at a time with their rows, for work that waits for nothing and has this many cells a row."""
        length = max(4 * _BELIEF_CELLS // (width * self.counts[0]), 1)
        for start in range(0, len(self.counts), length):
            steps = range(len(self.counts))[start : start + length]
            yield steps, slice(self.rows[start].start, self.rows[steps[-1]].stop)

    def of_each_step(self, by_case: np.ndarray) -> np.ndarray:
        by_piece = by_case[self.case]
        return np.concatenate([by_piece[:count] for count in self.counts])


class Pass:
    """One direction. `beliefs` has for each step the normalised message at its far end: α_t, or β_t."""

    def __init__(self, pieces: Pieces, transition: Transition, entering: np.ndarray, is_forward: bool) -> None:
        """`entering` is (states, cases), and so is `leaving`."""
        self._pieces, self._arithmetic, self._is_forward = pieces, transition.arithmetic, is_forward
        self._apply: Callable = transition.forward if is_forward else transition.backward
        self._order = range(len(pieces.counts))[:: 1 if is_forward else -1]
        self.beliefs = np.empty((transition.sizes[1], pieces.size))  # one large array costs few page faults
        self.totals = np.empty(pieces.size)  # by which each step's result was divided
        first, last = (pieces.firsts, pieces.lasts)[:: 1 if is_forward else -1]
        source, self._sink = (pieces.earlier, pieces.later)[:: 1 if is_forward else -1]
        self.entries = np.full((len(entering), len(pieces.case)), self._arithmetic.one)
        self.entries[:, first] = entering
        self._exits = np.empty((transition.sizes[is_forward], len(pieces.case)))
        self._run()
        if len(source):
            for _ in range(0, _STEPS_TO_FORGET, len(pieces.counts)):
                self.entries[:, self._sink] = self._exits[:, source]
                if self._run(until_same=True):
                    break
            else:
                self._join(source)
                self._run()
        self.leaving = self._exits[:, last]

    def _steps(self, entries: np.ndarray, exits: np.ndarray, copies: int = 1) -> Iterator[tuple]:
        """Each step, with what went in, what came out, and the totals. A piece has this many rows side by side."""
        counts, belief = self._pieces.counts, entries[:, :0]
        for step in self._order:
            rows, width, had = self._pieces.rows[step], counts[step] * copies, belief.shape[1]
            if width < had:
                exits[:, width:had], belief = belief[:, width:], belief[:, :width]
            elif width > had:
                belief = np.concatenate([belief, entries[:, had:width]], 1)
            result = self._apply(belief, rows if copies == 1 else np.arange(rows.start, rows.stop).repeat(copies))
            yield step, belief, result, self._arithmetic.normalise(result)
            belief = result
        exits[:, : belief.shape[1]] = belief

    def _run(self, until_same: bool = False) -> bool:
        for number, (step, entered, result, totals) in enumerate(self._steps(self.entries, self._exits)):
            rows, new = self._pieces.rows[step], result if self._is_forward else entered
            is_checked = until_same and number % _CHECK_EVERY == 1
            is_same = is_checked and self._arithmetic.are_close(new, self.beliefs[:, rows])
            self.beliefs[:, rows], self.totals[rows] = new, totals
            if is_same:
                return True
        return False

    def _join(self, source: np.ndarray) -> None:
        """Set each piece's entry from the transfer matrices of those on the way to it."""
        arithmetic, (states, count) = self._arithmetic, self.entries.shape
        identities = np.tile(np.where(np.eye(states), arithmetic.one, arithmetic.zero), count)
        exits, scales = np.empty(identities.shape), np.zeros(states * count)
        for *_, totals in self._steps(identities, exits, states):
            scales[: len(totals)] += arithmetic.logs(totals)
        transfers = (arithmetic.logs(exits) + scales).T.reshape(count, states, states)  # piece, from, to
        transfers = transfers - np.maximum(transfers.max((1, 2), keepdims=True), -1e300)
        logs, order = arithmetic.logs(self.entries).T.copy(), slice(None, None, 1 if self._is_forward else -1)
        for earlier, later in zip(source[order].tolist(), self._sink[order].tolist()):
            np.logaddexp.reduce(transfers[earlier] + logs[earlier, :, None], 0, out=logs[later])
        Logs.normalise(logs.T)
        self.entries = arithmetic.from_logs(np.ascontiguousarray(logs.T))

    def joined_before(self, steps: range) -> np.ndarray:
        """In the forward pass, the beliefs that went into these steps."""
        earlier = (self.beliefs[:, self._pieces.rows[step - 1]] if step else self.entries for step in steps)
        return np.concatenate([one[:, : self._pieces.counts[step]] for step, one in zip(steps, earlier)], 1)

    def has_tiny_entries(self, least: float) -> bool:
        """Whether a belief in plain numbers has an entry that is not 0, and is too small to be safe."""
        return bool(((self.beliefs < least) & (self.beliefs > 0)).any())
