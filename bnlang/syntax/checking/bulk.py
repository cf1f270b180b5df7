"""Decoding a table of plain rows straight from its text, many times faster than through the tree.

It finds no fault: on any doubt it gives None, and the rows are parsed and checked one by one.
"""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Hashable, Sequence
from itertools import product, repeat

import numpy as np

from bnlang.network import Variable
from bnlang.network.tables import bad_rows, rescaled
from bnlang.syntax.checking.cells import left_over
from bnlang.syntax.parsing.tree import Word
from bnlang.syntax.spelling import spell

Fields = tuple[np.ndarray, ...]  # those of a kind of cell, each as an array over many cells

_ROW = re.compile(r'\n *([^:"]*(?:"[^"]*"[^:"]*)*): *((?:counts )?\[[^\]]*|normal\([^)]*|"[^"]*"|[^\s#]+)')
_MAY_UNDERFLOW = re.compile(r"e-0*(?:[2-9]|[1-9][0-9])[0-9][0-9]")
_ZEROS = "0" * 100
_SPARSEST = 300  # combinations a row: beyond that, parsing each row beats spelling out each combination
_ROUNDING = 4e-16  # for each entry: a row whose sum is this near to 1 is one that `rescaled` keeps


class BulkDecoder:
    """For one text. Large networks repeat tables, as for each step in time, and those are decoded once."""

    def __init__(self) -> None:
        self._decoded: dict[Hashable, Fields | None] = {}
        self._spelled: dict[tuple[str, ...], dict[str, int]] = {}

    def decode(self, rows: str, child: Variable, parents: Sequence[Variable]) -> Fields | None:
        """Each field of the cells, with an axis for each parent in front. `rows` is the text of ROWS tokens."""
        key = (rows, child.states, *[parent.states for parent in parents])
        if key not in self._decoded:
            try:
                self._decoded[key] = self._fields(rows, child, parents)
            except (KeyError, ValueError):
                self._decoded[key] = None
        return self._decoded[key]

    def _fields(self, text: str, child: Variable, parents: Sequence[Variable]) -> Fields:
        if _MAY_UNDERFLOW.search(text) or _ZEROS in text:
            raise ValueError
        cells: dict[str, int] = {}
        rows = [(key, cells.setdefault(cell, len(cells))) for key, cell in _ROW.findall(text)]
        taken = _taken(rows, [self._indices(parent) for parent in parents])
        if child.is_real:
            return tuple(field.take(taken, axis=0) for field in _normals(cells))
        values, counted = _distributions(cells, self._indices(child))
        return values.take(taken, axis=0), np.array(counted)

    def _indices(self, variable: Variable) -> dict[str, int]:
        if variable.states not in self._spelled:
            self._spelled[variable.states] = {spell(state): index for index, state in enumerate(variable.states)}
        return self._spelled[variable.states]


def _taken(rows: list[tuple[str, int]], axes: list[dict[str, int]]) -> np.ndarray:
    """Each combination's cell."""
    shape = [len(axis) for axis in axes]
    size, other = math.prod(shape), rows.pop()[1] if rows[-1][0] == "else" else None
    unused = dict(rows)
    if len(unused) < len(rows) or size > _SPARSEST * (len(rows) + 1) or (other is None) != (len(rows) == size):
        raise ValueError
    taken = np.fromiter(map(unused.pop, map(", ".join, product(*axes)), repeat(other or 0)), np.intp, size)
    if unused or (other is not None and any('"else"' in axis for axis in axes)):
        raise ValueError
    return taken.reshape(shape)


def _distributions(cells: dict[str, int], states: dict[str, int]) -> tuple[np.ndarray, bool]:
    """A row for each cell, and whether they are counts: all, or else none."""
    numbers, width = array("d"), len(states)
    counted, exact = next(iter(cells)).startswith("counts ["), True
    opening = "counts [" if counted else "["
    for cell in cells:
        if cell.startswith(opening):
            entries = cell[len(opening) :].split(",")
            row = _with_rest(entries) if "rest" in cell and not counted else [*map(float, entries)]
            total = sum(row)
            if len(row) != width or total == math.inf or ("-" in cell and min(row) < 0):
                raise ValueError
            exact = exact and abs(total - 1) <= _ROUNDING * width
        elif counted:
            raise ValueError
        else:
            row = [0.0] * width
            row[states[cell]] = 1
        numbers.fromlist(row)
    values = np.frombuffer(numbers).reshape(-1, width)
    if counted or exact:
        return values, counted
    if bad_rows(values).any():
        raise ValueError
    return rescaled(values), False


def _with_rest(entries: list[str]) -> list[float]:
    entries = [entry.strip() for entry in entries]
    position = entries.index("rest")
    del entries[position]
    row = [*map(float, entries)]
    if not all(0 <= number <= 1 for number in row):
        raise ValueError
    row.insert(position, left_over([Word(0, 0, "number", entry) for entry in entries]))
    return row


def _normals(cells: dict[str, int]) -> Fields:
    """Of one variable, with no real parents."""
    if not all(cell.startswith("normal(") for cell in cells):
        raise ValueError
    arguments = (f"{cell}, n=nan".split(",")[:3] for cell in cells)
    rows = np.array([[float(argument.partition("=")[2]) for argument in cell] for cell in arguments])
    if np.isinf(rows).any() or (rows[:, 1:] < 0).any():
        raise ValueError
    return rows[:, :1], np.empty((len(rows), 1, 0)), rows[:, 1:2, None], rows[:, 2]
