"""The difference between two models, as `diff` reports it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from bnlang.render import numbers
from bnlang.render.blocks import Block, Row, left_off
from bnlang.render.describe import MOST_RANKED, describe
from bnlang.results import Result

MOST_ROWS = 10  # of one table
ROUNDING = 1e-11  # relative: a smaller difference comes of float arithmetic, not of an edit


class Edit(NamedTuple):
    """A variable, an edge or a statement, as the language writes it: None on the side that lacks it."""

    old: str | None
    new: str | None


class RowChange(NamedTuple):
    given: dict[str, str]
    old: list[float]
    new: list[float]


class TableChange(NamedTuple):
    table: str
    columns: list[str]
    changed: int  # how many rows
    rows: list[RowChange]  # largest change first


class Move(NamedTuple):
    """The part of an answer that moved most. For a probability, `size` is the difference."""

    query: str
    part: str
    old: float | str | None
    new: float | str | None
    size: float


@dataclass(eq=False, repr=False)
class Changes(Result):
    variables: list[Edit]
    edges: list[Edit]
    statements: list[Edit]
    tables: list[TableChange]
    marginals: list[Move]  # largest first
    queries: list[Move]  # largest first

    def fields(self) -> dict[str, Any]:
        groups = ("variables", "edges", "statements", "marginals", "queries")
        tables = [table._asdict() | {"rows": [row._asdict() for row in table.rows]} for table in self.tables]
        return {group: [one._asdict() for one in getattr(self, group)] for group in groups} | {"tables": tables}


@describe.register(Changes)
def _changes(result: Changes) -> list[Block]:
    found = [
        _edits("Variables", result.variables),
        _edits("Edges", result.edges),
        _edits("Statements", result.statements),
        *map(_table, result.tables),
        _moves("Marginals that moved", result.marginals, MOST_RANKED),
        _moves("Queries that moved", result.queries, len(result.queries)),
    ]
    return [block for block in found if block.rows] or [
        Block("The models do not differ in structure or probabilities.")
    ]


def _edits(title: str, edits: list[Edit]) -> Block:
    return Block(title, (), [[sign, text] for edit in edits for sign, text in zip("-+", edit) if text is not None])


def _table(change: TableChange) -> Block:
    rows: list[Row] = []
    for given, old, new in change.rows[:MOST_ROWS]:
        before, after = zip(*map(_told_apart, old, new))
        rows += [["-", *given.values(), *before], ["+", *given.values(), *after]]
    header = ["", *change.rows[0].given, *change.columns]
    return Block(change.table, header, rows, left_off(change.changed, len(rows) // 2))


def _told_apart(old: float, new: float) -> tuple[str, str]:
    """With more digits than four, where a change would not show in those."""
    texts, digits = (numbers.probability(old), numbers.probability(new)), 4
    while texts[0] == texts[1] and not math.isclose(old, new, rel_tol=ROUNDING):
        digits += 1
        texts = numbers.number(old, digits), numbers.number(new, digits)
    return texts


def _moves(title: str, moves: list[Move], most: int) -> Block:
    rows = []
    for query, part, old, new, _ in moves[:most]:
        if isinstance(old, float) and isinstance(new, float):
            cells = [*_told_apart(old, new), numbers.signed(new - old)]
        else:
            cells = [numbers.probability(value) if isinstance(value, float) else value or "-" for value in (old, new)]
        rows.append([f"{query}: {part}" if part else query, *cells])
    return Block(title, ["", "old", "new", "change"], rows, left_off(len(moves), len(rows)))
