"""Decoding a table of plain rows straight from its text, many times faster than through the tree.

It finds no fault: on any doubt it gives up, and the rows are parsed and checked one by one.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bnlang.network import Variable
from bnlang.network.tables import bad_rows, rescaled
from bnlang.syntax.spelling import spell

_ROW = re.compile(r'\n *([^:"]*(?:"[^"]*"[^:"]*)*): *((?:counts )?\[[^\]]*|"[^"]*"|[^\s#]+)')
_KEY_PART = re.compile(r'"[^"]*"|[^ ,]+')
_MAY_UNDERFLOW = re.compile(r"e-0*[1-9][0-9][0-9]")


class _Doubt(Exception):
    pass


def decode_rows(text: str, parents: Sequence[Variable], child: Variable) -> tuple[np.ndarray, np.ndarray] | None:
    """The table's values, and which of its rows are counts."""
    keys, cells = zip(*_ROW.findall(text))
    distinct = {cell: number for number, cell in enumerate(dict.fromkeys(cells))}
    try:
        taken = _taken(keys, [distinct[cell] for cell in cells], parents)
        values, counted = _values(list(distinct), child)
    except (_Doubt, KeyError, ValueError):
        return None
    return values[taken], counted[taken]


def _taken(keys: Sequence[str], cells: list[int], parents: Sequence[Variable]) -> np.ndarray:
    """Each combination's cell."""
    shape = [len(parent.states) for parent in parents]
    has_else = keys[-1] == "else"
    count, step = len(keys) - has_else, len(parents) + 1
    joined = " : ".join([*keys[:count], ""])
    labels = _KEY_PART.findall(joined) if '"' in joined else joined.replace(",", " ").split()
    if len(labels) != count * step or (has_else and any('"else"' in _indices(parent.states) for parent in parents)):
        raise _Doubt
    flat = [0] * count
    for axis, parent in enumerate(parents):  # a key of the wrong length would bring a colon here
        indices, size = _indices(parent.states), shape[axis]
        flat = [before * size + indices[label] for before, label in zip(flat, labels[axis::step])]
    if len(set(flat)) < count or has_else == (count == math.prod(shape)):
        raise _Doubt
    taken = np.full(math.prod(shape), cells[-1], np.int32)
    taken[flat] = cells[:count]
    return taken.reshape(shape)


def _values(cells: list[str], child: Variable) -> tuple[np.ndarray, np.ndarray]:
    width = len(child.states)
    lists = [_as_list(cell, child) for cell in cells]
    joined = ",".join(lists)
    if any(text.count(",") != width - 1 for text in lists) or _MAY_UNDERFLOW.search(joined) or "0" * 200 in joined:
        raise _Doubt
    values = np.fromiter(map(float, joined.split(",")), float).reshape(-1, width)
    counted = np.array([cell.startswith("counts [") for cell in cells])
    if not 0 <= values.min() <= values.max() < math.inf:
        raise _Doubt
    if not counted.all():
        written = values[~counted]
        if bad_rows(written).any():
            raise _Doubt
        values[~counted] = rescaled(written)
    return values, counted


def _as_list(cell: str, child: Variable) -> str:
    if cell.startswith(("[", "counts [")):
        return cell.partition("[")[2]
    index = _indices(child.states)[cell]
    return "0," * index + "1" + ",0" * (len(child.states) - index - 1)


@lru_cache(maxsize=256)
def _indices(states: tuple[str, ...]) -> dict[str, int]:
    return {spell(state): index for index, state in enumerate(states)}
