"""Means and scatters of real columns, for each group of rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from bnlang.core import Moments
from bnlang.core.columns import as_matrix
from bnlang.core.cpd.estimators import Columns, Estimator

BUNDLE_COLUMNS = 64
CHUNK_CELLS = 2**19  # few enough to fit the processor's cache, and enough that threads seldom wait for the GIL
MIN_CHUNK_ROWS = 2**10
_LONG_RUN = 2**13  # with this many cells in the average group, a call for each group beats a pass over them all


class MomentTally:
    """CPDs with the same discrete parents and as many real columns, as in a naive Bayes, are counted as one bundle."""

    def __init__(self, estimators: Sequence[Estimator]) -> None:
        alike: dict[tuple[tuple[str, ...], int], list[Estimator]] = {}
        for estimator in estimators:
            alike.setdefault((estimator.discrete, len(estimator.real)), []).append(estimator)
        self._bundles: list[list[Estimator]] = []
        for (_, width), members in alike.items():
            step = max(BUNDLE_COLUMNS // width, 1)
            self._bundles += (members[start : start + step] for start in range(0, len(members), step))
        self._totals = [Moments.empty((len(one), one[0].size), len(one[0].real)) for one in self._bundles]

    def count(
        self, columns: Columns, weights: np.ndarray | None, has_missing: bool
    ) -> list[tuple[int, np.ndarray, Moments]]:
        counted = []
        for index, bundle in enumerate(self._bundles):
            groups, observed = bundle[0].configurations(columns, has_missing)
            reals = [estimator.column(columns, name) for estimator in bundle for name in estimator.real]
            chunks = _chunked_moments(reals, len(bundle), groups, observed, weights, has_missing)
            counted += [(index, *chunk) for chunk in chunks]
        return counted

    @np.errstate(over="ignore", invalid="ignore")  # overflow is refused later, by the variable's name
    def add(self, counted: list[tuple[int, np.ndarray, Moments]]) -> None:
        for index, groups, found in counted:
            totals = self._totals[index]
            merged = Moments(*(part[:, groups] for part in totals)).merged(found)
            for total, part in zip(totals, merged):
                total[:, groups] = part

    def statistics(self) -> dict[str, Moments]:
        return {
            estimator.name: Moments(*(part[place].reshape(estimator.shape + part.shape[2:]) for part in totals))
            for bundle, totals in zip(self._bundles, self._totals)
            for place, estimator in enumerate(bundle)
        }


def _chunked_moments(
    columns: list[np.ndarray],
    cpds: int,
    groups: np.ndarray,
    observed: np.ndarray | None,
    weights: np.ndarray | None,
    has_missing: bool,
) -> Iterator[tuple[np.ndarray, Moments]]:
    """For each chunk of the rows that are `observed`, the groups that occur and their moments: (cpds, groups)."""
    matrix, step = as_matrix(columns), max(CHUNK_CELLS // len(columns), MIN_CHUNK_ROWS)
    # One buffer serves all chunks: blocks of this size go back to the system when freed, and fresh pages are slow.
    buffer = np.empty((2, len(columns) * min(len(groups), step)))
    for start in range(0, len(groups), step):
        chunk = slice(start, start + step)
        order = groups[chunk].argsort(kind="stable")
        order = order if observed is None else order[observed[chunk][order]]
        if not len(order):
            continue
        out = buffer[0, : len(columns) * len(order)]  # `take` writes straight into it only with mode="clip"
        if matrix is not None:
            block = matrix.T[chunk].take(order, 0, out.reshape(len(order), -1), mode="clip").T
        else:
            pieces = [column[chunk] for column in columns]
            whole = np.concatenate(pieces, out=buffer[1, : len(pieces) * len(pieces[0])]).reshape(len(pieces), -1)
            block = whole.take(order, 1, out.reshape(len(pieces), -1), mode="clip")
        runs, shares = _Runs(groups[chunk][order], len(columns)), None if weights is None else weights[chunk][order]
        yield runs.groups, _moments(block.reshape(cpds, -1, len(order)), runs, shares, has_missing)


class _Runs:
    """Arithmetic by group on arrays whose last axis has the rows, sorted by group."""

    def __init__(self, groups: np.ndarray, columns: int) -> None:
        self.starts = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1]]))
        self.groups, self.sizes = groups[self.starts], np.diff(self.starts, append=len(groups))
        self._are_long = columns * len(groups) >= _LONG_RUN * len(self.starts)

    def sums(self, values: np.ndarray) -> np.ndarray:
        if not self._are_long:
            return np.add.reduceat(values, self.starts, axis=-1)
        sums = [part @ np.ones(part.shape[-1]) for part in self._parts(values.reshape(-1, values.shape[-1]))]
        return np.stack(sums, -1).reshape(*values.shape[:-1], -1)

    def subtract(self, block: np.ndarray, amounts: np.ndarray) -> None:
        if self._are_long:
            for index, part in enumerate(self._parts(block)):
                part -= amounts[..., index, None]
        else:
            block -= amounts.repeat(self.sizes, -1)

    def products(self, block: np.ndarray) -> np.ndarray:
        """(cpds, groups, columns, columns), from (cpds, columns, rows). It may overwrite the block."""
        if block.shape[1] > 1:
            return np.stack([part @ part.mT for part in self._parts(block)], axis=1)
        if self._are_long:
            return np.stack([np.einsum("fir,fir->fi", part, part) for part in self._parts(block)], axis=1)[..., None]
        return self.sums(np.square(block, out=block)).mT[..., None]

    def _parts(self, values: np.ndarray) -> Iterator[np.ndarray]:
        return (values[..., start:stop] for start, stop in pairwise([*self.starts, None]))


@np.errstate(over="ignore", invalid="ignore")
def _moments(block: np.ndarray, runs: _Runs, weights: np.ndarray | None, has_missing: bool) -> Moments:
    """Overwrites `block`: (cpds, columns, rows)."""
    # Measuring from a member of the group keeps a large offset out of the sums, and makes a constant exactly 0.
    anchor = block[..., runs.starts]
    if has_missing and (blank := np.isnan(block).any(1, keepdims=True)).any():
        np.copyto(block, -np.inf, where=blank)
        anchor = np.nan_to_num(np.maximum.reduceat(block, runs.starts, axis=-1), neginf=0.0)
        np.copyto(block, anchor.repeat(runs.sizes, -1), where=blank)
        weights = np.where(blank, 0.0, 1.0 if weights is None else weights)
    n = np.broadcast_to(runs.sizes if weights is None else runs.sums(weights), (len(block), 1, len(runs.sizes)))
    runs.subtract(block, anchor)
    shift = runs.sums(block if weights is None else block * weights) / np.where(n > 0, n, 1)
    left = shift  # the mean that the block still has, too small to cost digits
    if weights is not None:  # an anchor of tiny weight can lie far from the mean, so centre exactly
        runs.subtract(block, shift)
        block *= np.sqrt(weights)
        left = 0 * shift
    scatter = runs.products(block) - np.einsum("fg,fig,fjg->fgij", n[:, 0], left, left)
    return Moments(n[:, 0], (anchor + shift).mT, scatter)
