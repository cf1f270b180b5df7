"""Which missing cells need EM.

A missing cell with nothing observed below it is *barren*: it sums out to 1 whatever the parameters are, so leaving it
out of the statistics is exact. Only a row with any other missing cell in a learnable table is *incomplete*.
"""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.bags import Bags
from bnlang.core.columns import is_blank
from bnlang.core.cpd.estimators import Columns
from bnlang.core.variables import code_type

_MOST_CELLS = 10**6  # of probabilities, held at once


class Rows(NamedTuple):
    """Rows with a column for every variable of the network."""

    columns: dict[str, np.ndarray]
    weights: np.ndarray

    @classmethod
    def joined(cls, parts: list[Rows]) -> Rows:
        columns = {name: _joined([part.columns[name] for part in parts]) for name in parts[0].columns}
        return cls(columns, np.concatenate([part.weights for part in parts]))

    @property
    def length(self) -> int:
        return len(self.weights)

    @property
    def row_bytes(self) -> int:
        return self.weights.itemsize + sum(column.itemsize for column in self.columns.values())

    def take(self, rows: np.ndarray | slice) -> Rows:
        return Rows({name: column[rows] for name, column in self.columns.items()}, self.weights[rows])

    def distinct(self) -> Rows:
        """Identical rows as one, with their total weight. Rows with real values seldom repeat, so they are left."""
        if any(column.dtype.kind == "f" for column in self.columns.values()):
            return self
        codes = np.stack(list(self.columns.values()), axis=1)
        _, first, places = np.unique(codes.view(f"V{codes[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
        return Rows(self.take(first).columns, np.bincount(places, self.weights))


def _joined(parts: list[Any]) -> Any:
    return Bags.joined(parts) if isinstance(parts[0], Bags) else np.concatenate(parts)


class CompleteRows(Rows):
    """Rows that need no EM, which are kept only for the CPDs that take several passes."""


def with_defined(network: Network, columns: Columns, count: int, *, leaves: bool = False) -> Columns:
    """With a column for each variable that its parents' columns determine, if it has children or `leaves` count."""
    if len(columns) == len(network.variables):
        return columns
    found = dict(columns)
    for cpd in network.families:
        name, is_known = cpd.children[0], all(parent in found for parent in cpd.parents)
        if not (cpd.is_defined and is_known and name not in found and (leaves or network.children[name])):
            continue
        if cpd.is_real and cpd.uniform_count:
            continue
        blank = blank_cells({parent: found[parent] for parent in cpd.parents}).values()
        rows = np.flatnonzero(~reduce(np.logical_or, blank, np.zeros(count, bool)))
        states = len(network.variables[name].states)
        column = found[name] = np.full(count, np.nan) if cpd.is_real else np.full(count, -1, code_type(states))
        for part in np.array_split(rows, 1 + len(rows) * states // _MOST_CELLS):
            column[part] = _determined(network, cpd, {parent: found[parent][part] for parent in cpd.parents}, len(part))
    return found


def _determined(network: Network, cpd: CPD, parents: Columns, count: int) -> np.ndarray:
    """The child's cells. One that depends on a draw is missing."""
    if cpd.is_real:
        return cpd.draw(network, parents, np.full((count, cpd.uniform_count), 0.5))
    rows = cpd.probabilities_given(network, parents)
    return np.where(np.count_nonzero(rows, -1) == 1, rows.argmax(-1), -1)


def with_blanks(network: Network, columns: Columns, count: int) -> Columns:
    """With a column of missing cells, which takes no memory, for each variable that has none."""
    absent = (variable for name, variable in network.variables.items() if name not in columns)
    blanks = {one.name: np.broadcast_to(np.int8(-1) if one.states else np.nan, count) for one in absent}
    return {**columns, **blanks}


def blank_cells(columns: Columns) -> dict[str, np.ndarray]:
    """A mask for each column that has missing cells."""
    masks = ((name, is_blank(column)) for name, column in columns.items())
    return {name: mask for name, mask in masks if mask.any()}


def barren_cells(network: Network, blank: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A mask for each variable that has barren cells. A joint table is barren where its first member is."""
    barren: dict[str, np.ndarray] = {}
    for name in reversed(network.order):
        children = network.children[name]
        if name in blank and all(child in barren for child in children):
            mask = reduce(np.logical_and, (barren[child] for child in children), blank[name])
            if mask.any():
                barren[name] = mask
    return barren


def incomplete_rows(network: Network, columns: Columns) -> np.ndarray:
    """A mask of the rows that need EM."""
    blank = blank_cells(columns)
    barren = barren_cells(network, blank)
    incomplete = np.zeros(len(next(iter(columns.values()))), bool)
    for cpd in network.families:
        if cpd.is_learnable and (masks := [blank[name] for name in cpd.parents + cpd.children if name in blank]):
            name, has_missing = cpd.children[0], reduce(np.logical_or, masks)
            incomplete |= has_missing & ~barren[name] if name in barren else has_missing
    return incomplete
