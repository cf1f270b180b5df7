"""A table whose keys are states in order, and whose cells are numbers, decoded straight from its text."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Sequence
from itertools import count, product, repeat
from struct import Struct
from typing import Any

import numpy as np

from bnlang.core.probabilities import bad_rows, rescaled
from bnlang.language.spelling import spell

States = tuple[str, ...]
Fields = tuple[Any, ...]  # the fields of `DiscreteCell` or of `NormalCell`, each as an array over all rows

_ROW = re.compile(  # a key is checked by looking it up, as is a cell that is a state
    r'\n *+([^:"\n]*+(?:"[^"\n]*+"[^:"\n]*+)*): *+'
    r"((?:counts )?\[[-+0-9.rest, ]*+\]|normal\(mean=[-+0-9.e]++, var=[-+0-9.e]++(?:, n=[-+0-9.e]++)?\)"
    r'|"[^"\n]*+"|[^\s#(\[]++) *+(?:#.*+)?(?![^\n])'
)
_MAY_UNDERFLOW = re.compile(r"e-0*(?:[2-9]|[1-9][0-9])[0-9][0-9]")
_ZEROS = "0" * 100
_SPARSEST = 300  # combinations for each written row; beyond that, parsing the rows is quicker than listing them
_MOST_KEPT = 2**16  # decoded cells remembered for each set of states
ROUNDING = 4e-16  # for each entry: a row whose sum is this near to 1 is one that `rescaled` keeps


class BulkDecoder:
    """For one text. Large networks repeat rows and whole tables, as for each step in time: each is decoded once."""

    def __init__(self) -> None:
        self._decoded: dict[Hashable, Fields] = {}
        self._spelled = _Spelled()
        self._packed: dict[tuple[States, bool], _PackedCells] = {}

    def decode(self, rows: str, states: States, axes: Sequence[States]) -> Fields | None:
        """Each field of the cells, with an axis for each parent in front. In `rows`, each starts with a line end."""
        key = (rows, states, *axes)
        fields = self._decoded.get(key)
        if fields is None:
            try:
                fields = self._decoded[key] = self._fields(rows, states, axes)
            except (KeyError, ValueError):
                return None
        return fields

    def _fields(self, text: str, states: States, axes: Sequence[States]) -> Fields:
        rows, shape = _ROW.findall(text), [*map(len, axes)]
        if len(rows) != text.count("\n") or ("e-" in text and _MAY_UNDERFLOW.search(text)) or _ZEROS in text:
            raise ValueError
        cells = _in_order(rows, [*map(self._spelled.__getitem__, axes)], math.prod(shape))
        if not states:
            return _normals(cells, shape)
        kind = _, counted = states, cells[0].startswith("counts [")
        packed = self._packed.get(kind)
        if packed is None or len(packed) > _MOST_KEPT:
            packed = self._packed[kind] = _PackedCells(self._spelled[states], counted)
        values = np.ndarray((*shape, len(states)), float, b"".join(map(packed.__getitem__, cells)))
        if packed.rounded and not packed.rounded.isdisjoint(cells):
            if bad_rows(values).any():
                raise ValueError
            values = rescaled(values)
        return values, counted


class _Spelled(dict[States, dict[str, int]]):
    """A cache: for a tuple of states, each one's index by its spelling."""

    def __missing__(self, states: States) -> dict[str, int]:
        found = self[states] = dict(zip(map(spell, states), count()))
        return found


class _PackedCells(dict[str, bytes]):
    """A cache: for a cell's text, its numbers as packed doubles. The cells are all counts, or else none is."""

    def __init__(self, states: dict[str, int], counted: bool) -> None:
        self.rounded: set[str] = set()  # the cells whose probabilities do not quite sum to 1
        self._states, self._counted, self._opening = states, counted, "counts [" if counted else "["
        self._pack = Struct(f"{len(states)}d").pack

    def __missing__(self, cell: str) -> bytes:
        width = len(self._states)
        if cell.startswith(self._opening):
            entries = cell[len(self._opening) : -1].split(",")
            row = _with_rest(entries) if "rest" in cell and not self._counted else [*map(float, entries)]
            total = sum(row)
            if len(row) != width or total == math.inf or ("-" in cell and min(row) < 0):
                raise ValueError
            if not (self._counted or abs(total - 1) <= ROUNDING * width):
                self.rounded.add(cell)
        elif self._counted:
            raise ValueError
        else:
            row = [0.0] * width
            row[self._states[cell]] = 1
        packed = self[cell] = self._pack(*row)
        return packed


def _in_order(rows: list[tuple[str, str]], axes: list[dict[str, int]], size: int) -> Sequence[str]:
    """The cell for each combination of the parents' states, from (key, cell) pairs."""
    keys, cells = zip(*rows)
    if len(rows) == size and keys == (*map(", ".join, product(*axes)),):  # every row in turn, as most tables have
        return cells
    other = rows.pop()[1] if keys[-1] == "else" else ""
    unused = dict(rows)
    if len(unused) < len(rows) or size > _SPARSEST * (len(rows) + 1) or bool(other) == (len(rows) == size):
        raise ValueError
    cells = (*map(unused.pop, map(", ".join, product(*axes)), repeat(other)),)
    if unused or (other and any('"else"' in axis for axis in axes)):
        raise ValueError
    return cells


def _with_rest(entries: list[str]) -> list[float]:
    from bnlang.language.checker.number_reader import complement

    entries = [entry.strip() for entry in entries]
    position = entries.index("rest")
    del entries[position]
    row = [*map(float, entries)]
    if not all(0 <= number <= 1 for number in row):
        raise ValueError
    row.insert(position, complement(entries))
    return row


def _normals(cells: Sequence[str], shape: list[int]) -> Fields:
    """The cells of one real variable that has no real parents."""
    distinct = dict(zip(dict.fromkeys(cells), count()))
    if not all(cell.startswith("normal(") for cell in distinct):
        raise ValueError
    arguments = (f"{cell[:-1]}, n=nan".split(",")[:3] for cell in distinct)
    decoded = np.array([[float(argument.partition("=")[2]) for argument in cell] for cell in arguments])
    if np.isinf(decoded).any() or (decoded[:, 1:] < 0).any():
        raise ValueError
    mean, variance, n = decoded.T.take([*map(distinct.__getitem__, cells)], 1).reshape(3, *shape, 1)
    return mean, np.empty((*shape, 1, 0)), variance[..., None], n[..., 0]
