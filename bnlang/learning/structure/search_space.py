"""The graphs that a search may visit. A variable is the index of its column, and a set of them is a bit mask."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from bnlang.core import Network
from bnlang.learning.structure.subsample import Column, Subsample
from bnlang.system.reporting import progress

Graph = list[int]  # each variable's parents, as a mask

MAX_CANDIDATES = 64
_UNSCREENED = 4  # among more than this many times as many variables, each keeps only those candidate parents
_MAX_CONTRASTS = 4  # by which screening compares a categorical column
_BLOCK = 256  # columns that are screened at once


class SearchSpace(NamedTuple):
    required: Graph
    candidates: list[np.ndarray]  # for each child, the parents that it may gain, ascending. The child may be listed.
    max_parents: int

    @classmethod
    def unconstrained(cls, size: int) -> SearchSpace:
        return cls([0] * size, [np.arange(size)] * size, size)

    def position(self, parent: int, child: int) -> int | None:
        """Where the parent stands among the child's candidates, if it is one."""
        candidates = self.candidates[child]
        at = int(candidates.searchsorted(parent))
        return at if at < len(candidates) and candidates[at] == parent else None


def members(mask: int) -> list[int]:
    """The variables in a mask, ascending."""
    found = []
    while mask:
        found.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return found


def mask_of(variables: Iterable[int]) -> int:
    return sum(1 << variable for variable in variables)


def path_up(graph: Graph, starts: int, goal: int) -> list[int]:
    """A path of variables from `goal` down to one in the mask `starts`, or [] if `goal` is an ancestor of none."""
    child_of: dict[int, int | None] = dict.fromkeys(members(starts))
    waiting, unseen = list(child_of), ~starts
    while waiting and goal not in child_of:
        child = waiting.pop()
        if parents := graph[child] & unseen:
            unseen ^= parents
            for parent in members(parents):
                child_of[parent] = child
                waiting.append(parent)
    path = [goal] if goal in child_of else []
    while path and (below := child_of[path[-1]]) is not None:
        path.append(below)
    return path


def with_parents(network: Network, parents: Mapping[str, tuple[str, ...]]) -> Network:
    """With these variables' parents replaced, and without the tables that no longer fit."""
    changed = {name: new for name, new in parents.items() if set(new) != set(network.parents[name])}
    tables = {name: table for name, table in network.tables.items() if name not in changed}
    return replace(network, parents={**network.parents, **changed}, tables=tables)


def with_graph(network: Network, graph: Graph) -> Network:
    """With the edges that a search has found. A variable's new parents come after its old ones."""
    names = list(network.variables)
    found = {name: [names[parent] for parent in members(mask)] for name, mask in zip(names, graph)}
    return with_parents(network, {name: tuple(dict.fromkeys([*network.parents[name], *found[name]])) for name in names})


def with_copies_as_leaves(space: SearchSpace, sample: Subsample) -> SearchSpace:
    """Link a column that repeats an earlier one, under any labels, to that one alone, if the constraints allow.

    The two score alike everywhere, so their edges would be dealt between them by chance.
    """
    originals, firsts = np.arange(len(sample.columns)), dict[bytes, int]()
    for at, column in enumerate(sample.columns):
        if column.size and column.intervened is None and not space.required[at]:
            first_rows = np.full(column.size + 1, sample.rows, np.int32)
            np.minimum.at(first_rows, column.values, np.arange(sample.rows, dtype=np.int32))
            first = firsts.setdefault(blake2b(first_rows[column.values].data).digest(), at)
            is_free = first != at and np.isin(space.candidates[at], space.candidates[first]).all()
            originals[at] = first if is_free and space.position(first, at) is not None else at
    if not (is_copy := originals != np.arange(len(originals))).any():
        return space
    kept = [
        originals[[child]] if is_copy[child] else others[~(is_copy[others] & np.isin(originals[others], others))]
        for child, others in enumerate(space.candidates)
    ]
    return space._replace(candidates=kept)


def screened(space: SearchSpace, sample: Subsample, most: int | None = None) -> SearchSpace:
    """In a wide table, keep as each variable's candidates only those on which it depends most.

    This is the sparse candidate method (Friedman, Nachman and Pe'er 1999), and makes a search linear in the columns.
    Dependence is Pearson's chi-squared, which matrix products give for all pairs at once. The sample is complete.
    """
    size, most = len(sample.columns), most or MAX_CANDIDATES
    if size <= _UNSCREENED * most:
        return space
    blocks = [_contrasts(column, sample.weights) for column in sample.columns]
    widths = np.array([len(block) for block in blocks])
    contrasts, edges = np.concatenate(blocks), np.append(0, widths.cumsum())
    del blocks
    kept = []
    with progress("screening columns", size) as advance:
        for first in range(0, size, _BLOCK):
            rows = edges[first : first + _BLOCK + 1]
            squares = np.square(contrasts[rows[0] : rows[-1]] @ contrasts.T)
            by_child = np.array([part.sum(0) for part in np.split(squares, rows[1:-1] - rows[0])])
            for child, statistics in enumerate(np.add.reduceat(by_child, edges[:-1], axis=1), first):
                others = space.candidates[child][space.candidates[child] != child]
                if len(others) > most:
                    # Chance alone gives a pair about its degrees of freedom. Rounding keeps machines from differing.
                    excess = np.round(sample.total * statistics[others] - 2 * widths[child] * widths[others], 1)
                    cut = np.partition(excess, -most)[-most]
                    others = np.sort(np.append(others[excess > cut], others[excess == cut])[:most])
                kept.append(others)
            advance(len(rows) - 1)
    return space._replace(candidates=kept)


def _contrasts(column: Column, weights: np.ndarray | None) -> np.ndarray:
    """(contrasts, rows): orthonormal functions of the column, each with mean 0.

    For two columns, their squared inner products add up to chi-squared over the number of rows. Numbers get a linear
    and a quadratic contrast, and categories random ones, which span all contrasts unless the states are many.
    """
    column = column.binned(10, weights) if column.variable.is_real else column
    totals = np.bincount(column.values, weights)
    states = totals.nonzero()[0]
    if len(states) == 1:
        return np.zeros((1, len(column.values)), np.float32)
    if column.variable.cuts:
        basis = np.vander(states.astype(float), 3, increasing=True)
    else:
        basis = np.random.default_rng(0).normal(size=(len(states), 1 + _MAX_CONTRASTS))
        basis[:, 0] = 1
    roots = np.sqrt(totals[states])[:, None]
    by_state = np.zeros((min(basis.shape) - 1, len(totals)), np.float32)
    by_state[:, states] = (np.linalg.qr(basis * roots)[0][:, 1:] / roots).T
    found = by_state.take(column.values, axis=1)
    return found if weights is None else found * np.sqrt(weights, dtype=np.float32)
