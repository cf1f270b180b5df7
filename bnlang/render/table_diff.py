"""For `diff`: the rows that differ between two networks' tables and `loss` blocks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnlang.core import Network
from bnlang.core.cpd.listings import LabelledArray
from bnlang.results import digits
from bnlang.results.blocks import MOST_ROWS, Block, Row, left_off

ROUNDING = 1e-11  # relative: a smaller difference comes of float arithmetic, not of an edit
_MOST_SHOWN = 10  # rows of one table
_MOST_COLUMNS = 20  # with more, as a table of words has, only some are shown


class RowChange(NamedTuple):
    given: dict[str, str]
    old: list[float]
    new: list[float]


class TableChange(NamedTuple):
    table: str
    columns: list[str]
    changed: int  # how many rows
    rows: list[RowChange]  # largest change first

    def block(self) -> Block:
        rows: list[Row] = []
        moves = np.max([np.abs(np.subtract(old, new)) for _, old, new in self.rows[:_MOST_SHOWN]], 0)
        shown = np.argsort(-moves, kind="stable")[:_MOST_SHOWN] if len(moves) > _MOST_COLUMNS else range(len(moves))
        for given, old, new in self.rows[:_MOST_SHOWN]:
            before, after = zip(*(told_apart(old[at], new[at]) for at in shown))
            rows += [["-", *given.values(), *before], ["+", *given.values(), *after]]
        header = ["", *self.rows[0].given, *(self.columns[at] for at in shown)]
        notes = [f"the {len(shown)} of {len(moves):,} columns that changed most"] * (len(shown) < len(moves))
        return Block(self.table, header, rows, [*left_off(self.changed, len(rows) // 2), *notes])


def table_changes(old: Network, new: Network) -> list[TableChange]:
    before, after = _sheets(old), _sheets(new)
    # Members that share a table on both sides change alike.
    distinct = {(key[0], old.sharing(key[1])[0], new.sharing(key[1])[0]): key for key in before if key in after}
    changes = ((key[1], _table_change(*before[key], *after[key])) for key in distinct.values())
    return [_as_written(old, new, name, change) for name, change in changes if change]


def _as_written(old: Network, new: Network, name: str, change: TableChange) -> TableChange:
    """Under the header of the shared table that the fewer members have."""
    network = min(new, old, key=lambda side: len(side.sharing(name)))
    cpd, written = network.cpd(name), network.as_written(network.cpd(name))
    if change.table != repr(cpd):
        return change
    names = dict(zip(cpd.parents, written.parents))
    rows = [row._replace(given={names.get(key, key): state for key, state in row.given.items()}) for row in change.rows]
    return change._replace(table=repr(written), rows=rows)


def told_apart(old: float, new: float) -> tuple[str, str]:
    """Both numbers, with more digits than four where the change would not show in those."""
    texts, count = (digits.probability(old), digits.probability(new)), 4
    while texts[0] == texts[1] and not math.isclose(old, new, rel_tol=ROUNDING):
        count += 1
        texts = digits.number(old, count), digits.number(new, count)
    return texts


def _sheets(network: Network) -> dict[tuple[str, str], tuple[str, LabelledArray]]:
    """Each table's title and numbers. The key holds its kind, as tables of two kinds cannot be compared."""
    sheets = {}
    for cpd in {cpd.children: cpd for cpd in network.tables.values()}.values():
        for child, sheet in cpd.labelled_arrays(network).items():
            sheets[cpd.kind, child] = repr(cpd) if len(cpd.children) == 1 else f"{child} in {cpd}", sheet
    for name, loss in network.losses.items():
        costs = LabelledArray({"action": loss.actions}, network.variables[name].states, loss.costs)
        sheets["loss", name] = f"loss {name}", costs
    return sheets


def _table_change(old_title: str, old: LabelledArray, new_title: str, new: LabelledArray) -> TableChange | None:
    """The rows that both have. Where one side has a parent more, the other's row stands for each of its states."""
    if old[:-1] == new[:-1] and np.array_equal(old.values, new.values):
        return None
    wide, narrow = (old, new) if len(old.axes) > len(new.axes) else (new, old)
    if not narrow.axes.keys() <= wide.axes.keys():
        return None
    axes = {name: _shared(labels, narrow.axes.get(name, labels)) for name, labels in wide.axes.items()}
    columns = list(dict.fromkeys([*new.columns, *old.columns]))
    before, after = np.broadcast_arrays(_aligned(old, axes, columns), _aligned(new, axes, columns))
    differs = ~np.isclose(before, after, rtol=ROUNDING, atol=0).all(-1)
    changed = np.flatnonzero(differs)
    if not changed.size:
        return None
    rows = []
    for flat in changed[np.argsort(-abs(after - before).max(-1).ravel()[changed], kind="stable")[:MOST_ROWS]]:
        index = np.unravel_index(flat, differs.shape)
        given = {name: labels[at] for (name, labels), at in zip(axes.items(), index)}
        rows.append(RowChange(given, before[index].tolist(), after[index].tolist()))
    return TableChange(old_title if wide is old else new_title, columns, changed.size, rows)


def _shared(labels: Sequence[str], others: Sequence[str]) -> list[str]:
    known = set(others)
    return [label for label in labels if label in known]


def _aligned(sheet: LabelledArray, axes: Mapping[str, Sequence[str]], columns: Sequence[str]) -> np.ndarray:
    """The values under these labels: 0 in a column that the sheet lacks, and length 1 along such an axis."""
    own = list(sheet.axes)
    values = sheet.values.transpose([*(own.index(name) for name in axes if name in own), len(own)])
    values = np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1)
    wanted = [*((sheet.axes[name], axes[name]) for name in axes if name in own), (sheet.columns, columns)]
    for axis, (has, wants) in enumerate(wanted):
        positions = {label: at for at, label in enumerate(has)}
        values = values.take(np.array([positions.get(label, -1) for label in wants], int), axis)
    return np.expand_dims(values, [at for at, name in enumerate(axes) if name not in own])
