"""Rows -> statistics. A family takes every row in which all of its own columns are observed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnlang.learning.statistics import Family, Statistics, no_moments
from bnlang.network import Moments

Columns = Mapping[str, np.ndarray]

CHUNK_ROWS = 2**13  # with BUNDLE_COLUMNS, a block of reals that stays in the processor's cache
BUNDLE_COLUMNS = 64


class Findings(NamedTuple):
    """What some rows add to a tally. It grows with the rows, however large the tables are."""

    counts: list[tuple[np.ndarray | slice, np.ndarray]]  # for each discrete family: which cells, and how much
    moments: list[tuple[int, np.ndarray, Moments]]  # a bundle's index, configurations, and (families, configurations)


class Tally:
    """Running totals. `count` changes nothing, so any thread may call it; `add` takes its results in row order."""

    def __init__(self, families: Sequence[Family]) -> None:
        self._discrete = [family for family in families if not family.real]
        self._bundles = list(_bundles([family for family in families if family.real]))
        self._counts = [np.zeros(family.size) for family in self._discrete]
        self._moments = [no_moments((len(one), one[0].size), len(one[0].real)) for one in self._bundles]

    def count(self, columns: Columns, weights: np.ndarray | None, *, gaps: bool = True) -> Findings:
        """`gaps=False` promises that no cell is missing."""
        counts = [_counts(*_cells(family, columns, gaps), family.size, weights) for family in self._discrete]
        moments = []
        for index, bundle in enumerate(self._bundles):
            groups, seen = _cells(bundle[0], columns, gaps)
            reals = [columns[name] for family in bundle for name in family.real]
            # Used again for each chunk: the system takes back freed blocks of this size, and fresh pages are slow.
            room = np.empty((2, len(reals) * min(len(groups), CHUNK_ROWS)))
            for start in range(0, len(groups), CHUNK_ROWS):
                chunk = slice(start, start + CHUNK_ROWS)
                order = groups[chunk].argsort(kind="stable")
                order = order if seen is None else order[seen[chunk][order]]
                if len(order):
                    block = _gathered([real[chunk] for real in reals], order, room).reshape(len(bundle), -1, len(order))
                    shares = None if weights is None else weights[chunk][order]
                    moments.append((index, *_grouped_moments(block, groups[chunk][order], shares, gaps)))
        return Findings(counts, moments)

    def add(self, findings: Findings) -> None:
        with np.errstate(over="ignore", invalid="ignore"):  # overflow is refused later, by the variable's name
            for total, (cells, amounts) in zip(self._counts, findings.counts):
                total[cells] += amounts
            for index, groups, found in findings.moments:
                totals = self._moments[index]
                merged = Moments(*(part[:, groups] for part in totals)).merged(found)
                for total, part in zip(totals, merged):
                    total[:, groups] = part

    def statistics(self) -> Statistics:
        counts = {family.name: total.reshape(family.shape) for family, total in zip(self._discrete, self._counts)}
        moments = {
            family.name: Moments(*(part[place].reshape(family.shape + part.shape[2:]) for part in totals))
            for bundle, totals in zip(self._bundles, self._moments)
            for place, family in enumerate(bundle)
        }
        return Statistics(counts, moments)


def _bundles(families: list[Family]) -> Iterator[list[Family]]:
    """Real families of one width and the same discrete parents, such as a naive Bayes's, are counted together."""
    alike: dict[tuple[tuple[str, ...], int], list[Family]] = {}
    for family in families:
        alike.setdefault((family.discrete, len(family.real)), []).append(family)
    for (_, width), members in alike.items():
        step = max(BUNDLE_COLUMNS // width, 1)
        yield from (members[start : start + step] for start in range(0, len(members), step))


def _cells(family: Family, columns: Columns, gaps: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's flat index into the family's discrete columns, and which rows have them all, unless all do."""
    kind = np.min_scalar_type(family.size)  # the narrower, the more cells in one instruction
    cells, seen = np.zeros(len(columns[family.name]), kind), None
    for name, size in zip(family.discrete, family.shape):
        codes = columns[name]
        cells *= size
        np.add(cells, codes, out=cells, dtype=kind, casting="unsafe")
        if gaps and codes.min() < 0:
            seen = codes >= 0 if seen is None else seen & (codes >= 0)
    return cells, seen


def _gathered(columns: list[np.ndarray], rows: np.ndarray, room: np.ndarray) -> np.ndarray:
    """(columns, rows), in the second half of `room`. The mode `raise` would take them through a buffer."""
    whole = np.concatenate(columns, out=room[0, : len(columns) * len(columns[0])]).reshape(len(columns), -1)
    return whole.take(rows, 1, room[1, : len(columns) * len(rows)].reshape(len(columns), -1), mode="clip")


def _counts(
    cells: np.ndarray, seen: np.ndarray | None, size: int, weights: np.ndarray | None
) -> tuple[np.ndarray | slice, np.ndarray]:
    if seen is not None:
        cells, weights = cells[seen], None if weights is None else weights[seen]
    if size <= 16 * len(cells):
        return slice(None), np.bincount(cells, weights, size)
    found, places = np.unique(cells, return_inverse=True)
    return found, np.bincount(places, weights)


@np.errstate(over="ignore", invalid="ignore")
def _grouped_moments(
    block: np.ndarray, groups: np.ndarray, weights: np.ndarray | None, gaps: bool
) -> tuple[np.ndarray, Moments]:
    """The groups that occur, and their moments. Uses up `block`: (families, columns, rows sorted by group)."""
    starts = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1]]))
    sizes = np.diff(starts, append=len(groups))

    def sums(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts, axis=-1)

    # Measuring from a member of the group keeps a large offset out of the sums, and makes a constant exactly 0.
    anchor = block[..., starts]
    if gaps and (blank := np.isnan(block).any(1, keepdims=True)).any():
        np.copyto(block, -np.inf, where=blank)
        anchor = np.nan_to_num(np.maximum.reduceat(block, starts, axis=-1), neginf=0.0)
        np.copyto(block, anchor.repeat(sizes, -1), where=blank)
        weights = np.where(blank, 0.0, 1.0 if weights is None else weights)
    n = np.broadcast_to(sizes if weights is None else sums(weights), (len(block), 1, len(starts)))
    block -= anchor.repeat(sizes, -1)
    shift = sums(block if weights is None else block * weights) / np.where(n > 0, n, 1)
    left = shift  # the mean that the block still has. A member is never far enough out for that to cost digits,
    if weights is not None:  # unless it weighs next to nothing
        block -= shift.repeat(sizes, -1)
        block *= np.sqrt(weights)
        left = 0 * shift
    if block.shape[1] == 1:
        scatter = sums(np.square(block, out=block)).mT[..., None]
    else:
        parts = (block[..., start:stop] for start, stop in pairwise([*starts, None]))
        scatter = np.stack([part @ part.mT for part in parts], axis=1)
    scatter -= np.einsum("fg,fig,fjg->fgij", n[:, 0], left, left)
    return groups[starts], Moments(n[:, 0], (anchor + shift).mT, scatter)
