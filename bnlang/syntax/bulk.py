"""Decoding a table of plain rows straight from its text, many times faster than through the tree.

It finds no fault: on any doubt it gives None, and the rows are parsed and checked one by one.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from bnlang.network import Variable
from bnlang.network.tables import bad_rows, rescaled
from bnlang.syntax.spelling import spell

Fields = tuple[np.ndarray, ...]  # those of a kind of cell, each as an array over many cells

_ROW = re.compile(r'\n *([^:"]*(?:"[^"]*"[^:"]*)*): *((?:counts )?\[[^\]]*|normal\([^)]*|"[^"]*"|[^\s#]+)')
_MAY_UNDERFLOW = re.compile(r"e-0*(?:[2-9]|[1-9][0-9])[0-9][0-9]")


def decode_rows(text: str, child: Variable, parents: Sequence[Variable]) -> Fields | None:
    """Each field of the cells, with an axis for each parent in front."""
    if _MAY_UNDERFLOW.search(text) or "0" * 100 in text:
        return None
    keys, cells = zip(*_ROW.findall(text))
    distinct = {cell: number for number, cell in enumerate(dict.fromkeys(cells))}
    try:
        taken = _taken(keys, [distinct[cell] for cell in cells], parents)
        fields = _normal_cells(list(distinct)) if child.is_real else _discrete_cells(child, list(distinct))
        return tuple(field.take(taken, axis=0) for field in fields)
    except (KeyError, ValueError):
        return None


def _discrete_cells(child: Variable, cells: list[str]) -> Fields:
    width = len(child.states)
    lists = {row: cell.partition("[")[2] for row, cell in enumerate(cells) if cell.startswith(("[", "counts ["))}
    counted = [cell.startswith("counts [") for cell in cells]
    if any(text.count(",") != width - 1 for text in lists.values()):
        raise ValueError
    written = _numbers(lists.values(), width)
    if all(counted):
        if not 0 <= written.min() <= written.max() < math.inf:
            raise ValueError
    elif any(counted) or bad_rows(written).any():
        raise ValueError
    else:
        written = rescaled(written)
    if len(lists) == len(cells):
        return written, np.array(counted)
    values, index = np.zeros((len(cells), width)), _indices(child.states)
    values[list(lists)] = written
    for row, cell in enumerate(cells):
        if row not in lists:
            values[row, index[cell]] = 1
    return values, np.array(counted)


def _normal_cells(cells: list[str]) -> Fields:
    """Of one variable, with no real parents."""
    if not all(cell.startswith("normal(") for cell in cells):
        raise ValueError
    whole = (cell if ", n=" in cell else f"{cell}, n=nan" for cell in cells)
    rows = _numbers((cell.replace("normal(mean=", "").replace("var=", "").replace("n=", "") for cell in whole), 3)
    if np.isinf(rows).any() or (rows[:, 1:] < 0).any():
        raise ValueError
    return rows[:, :1], np.empty((len(rows), 1, 0)), rows[:, 1:2, None], rows[:, 2]


def _taken(keys: Sequence[str], cells: list[int], parents: Sequence[Variable]) -> np.ndarray:
    """Each combination's cell."""
    indices = [_indices(parent.states) for parent in parents]
    has_else = keys[-1] == "else"
    count, step, size = len(keys) - has_else, len(parents) + 1, math.prod(map(len, indices))
    labels = " : ".join([*keys[:count], ""])
    words = re.findall(r'"[^"]*"|[^ ,]+', labels) if '"' in labels else labels.replace(",", " ").split()
    if len(words) != count * step or (has_else and any('"else"' in index for index in indices)):
        raise ValueError
    flat = [0] * count
    for axis, index in enumerate(indices):  # a key of the wrong length would bring a colon here
        states = len(index)
        flat = [before * states + index[word] for before, word in zip(flat, words[axis::step])]
    if len(set(flat)) < count or has_else == (count == size):
        raise ValueError
    taken = np.full(size, cells[-1])
    taken[flat] = cells[:count]
    return taken.reshape([len(index) for index in indices])


def _numbers(rows: Iterable[str], width: int) -> np.ndarray:
    return np.fromiter(map(float, chain.from_iterable(row.split(",") for row in rows)), float).reshape(-1, width)


@lru_cache(maxsize=256)
def _indices(states: tuple[str, ...]) -> dict[str, int]:
    return {spell(state): index for index, state in enumerate(states)}
