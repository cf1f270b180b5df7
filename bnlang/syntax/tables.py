"""Tables and loss blocks, checked against their variables."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from bnlang.errors import clipped, listing, suggestion
from bnlang.network import DiscreteTable, GaussianTable, Kind, Loss, NoisyOr, OpenTable, Table, Variable
from bnlang.network.labels import canonical_label
from bnlang.network.tables import check_table_size
from bnlang.syntax import cells
from bnlang.syntax.bulk import decode_rows
from bnlang.syntax.headers import Header
from bnlang.syntax.keys import match_rows, parent_named
from bnlang.syntax.parser import parsed_rows
from bnlang.syntax.source import Mistake, Silenced, Source, Span
from bnlang.syntax.tree import Block, Call, LossText, Node, PlainRows, Relation, Row, Tagged, Word, is_word
from bnlang.syntax.values import Scope, counted, label_of, matching_states, number_of, per_state, shown, state_of

Cell = TypeVar("Cell", cells.DiscreteCell, cells.NormalCell)


def read_table(source: Source, scope: Scope, header: Header) -> Table:
    if header.is_open:
        return _open_table(scope, header)
    found = [source.attempt(word, _settled, scope, word, header) for word in (*header.children, *header.parents)]
    variables = [variable for variable in found if variable]
    if len(variables) < len(found):
        raise Silenced
    children, parents = variables[: len(header.children)], variables[len(header.children) :]
    _check_joint(scope, header)
    if not children[0].is_real and any(parent.is_real for parent in parents):
        raise Silenced  # the edge is at fault
    state = None if header.state is None else _named_state(children[0], header.state)
    if header.table.noisy:
        return _noisy_or(source, header, children[0], parents, state)
    if children[0].is_real:
        return _gaussian_table(source, header, children, parents)
    return _discrete_table(source, header, children[0], parents, state)


def read_loss(source: Source, scope: Scope, text: LossText) -> Loss:
    variable = _settled(scope, text.name, None)
    if variable.is_real:
        raise Mistake(
            text.name, f"{shown(variable.name)} is real, and costs are given by state", "declare it `in bins`"
        )
    actions: dict[str, tuple[str, list[float]]] = {}
    rows = list(parsed_rows(source, text.body))
    for row in rows:
        source.attempt(row, _add_action, variable, row, actions)
    if len(actions) < len(rows) or not text.body.whole:
        raise Silenced
    if not rows:
        raise Mistake(text.name, "this loss block has no actions", "write a row for each, as `ACTION: [COST, ...]`")
    names, costs = zip(*actions.values())
    return Loss(names, np.array(costs))


def _add_action(variable: Variable, row: Row, actions: dict[str, tuple[str, list[float]]]) -> None:
    if len(row.key) > 1:
        raise Mistake(row.key[1], "a row of costs is for one action", "write a row for each")
    name = label_of(row.key[0])
    if canonical_label(name) in actions:
        raise Mistake(row.key[0], f"the action {clipped(name)} is here twice", "keep one of them")
    entries = per_state(variable, row.cell)
    costs = [number_of(entries[index]) if index in entries else 0.0 for index in range(len(variable.states))]
    actions[canonical_label(name)] = (name, costs)


def _settled(scope: Scope, word: Word, header: Header | None) -> Variable:
    """A variable that numbers can be written for."""
    variable, name = scope.variables.get(word.text), shown(word.text)
    if variable and variable.is_settled:
        return variable
    if word.text in scope.doubtful:
        raise Silenced
    if variable and variable.kind is Kind.BINS:
        raise Mistake(
            word, f"learning has yet to pick the bins of {name}", f"give its cuts: `var {name} in bins [1, 2]`"
        )
    is_real = header and word in header.children and _holds_normals(header.table.body)
    mend = f"add `var {name} in {'real' if is_real else '{STATE, ...}'}`"
    if variable is None and (near := suggestion(word.text, scope.variables, "variables")).startswith("did you"):
        raise Mistake(word, f"there is no variable {name}", f"{near.partition('? ')[0]}? If it is new, {mend}")
    cause = f"{name} is not declared real" if is_real else f"the states of {name} are not declared"
    raise Mistake(word, f"{cause}, so these numbers have nothing to go by", mend)


def _holds_normals(body: Node | Block) -> bool:
    cell = body.rows[0].cell if isinstance(body, Block) and body.rows and isinstance(body.rows[0], Row) else body
    return isinstance(cell, Call)


def _names(header: Header) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return tuple(word.text for word in header.children), tuple(word.text for word in header.parents)


def _open_table(scope: Scope, header: Header) -> Table:
    if header.table.fixed:
        raise Mistake(
            header.table, "`fixed` keeps learning from a table, and `?` asks it to fill one in", "drop one of them"
        )
    if header.state is not None:
        raise Mistake(header.state, "learning fills in all of a table's states", "take the state out of the header")
    _check_joint(scope, header)
    return OpenTable(*_names(header))


def _check_joint(scope: Scope, header: Header) -> None:
    if len(header.children) == 1:
        return
    for word in header.children:
        if not scope.variable(word).is_real:
            mend = "write a table for each, with the earlier ones as parents"
            raise Mistake(word, f"a joint table is for real variables, and {shown(word.text)} is discrete", mend)
    for word in header.parents:
        if scope.variable(word).is_real:
            mend = "make it a member of the table, or write a table for each member"
            raise Mistake(word, f"a joint table has discrete parents, and {shown(word.text)} is real", mend)


def _named_state(child: Variable, node: Node) -> int:
    if len(child.states) != 2:
        has = "is real" if child.is_real else f"has {counted(len(child.states), 'state')}"
        cause = f"a header names a state only where there are two, and {shown(child.name)} {has}"
        raise Mistake(node, cause, "take it out, and write each cell in full")
    return state_of(child, node)


def _discrete_table(
    source: Source, header: Header, child: Variable, parents: list[Variable], state: int | None
) -> Table:
    check_table_size(child.name, [len(variable.states) for variable in (*parents, child)])
    text, body = header.table, header.table.body
    decoded = None
    if isinstance(body, Block) and parents and state is None and _is_plain(body):
        decoded = decode_rows("".join(source.plain[row.start : row.end] for row in body.rows), parents, child)
    if decoded is None:
        read = partial(cells.discrete_cell, child) if state is None else partial(cells.short_cell, state)
        decoded = _spread(source, header, parents, read)
    values, marks = decoded
    counts = bool(marks.all()) or (marks.copy() if marks.any() else False)
    if text.fixed and counts is not False:
        raise _fixed_statistics(header, "counts")
    return DiscreteTable(*_names(header), values, counts, text.fixed)


def _is_plain(block: Block) -> bool:
    return block.whole and bool(block.rows) and all(isinstance(row, PlainRows) for row in block.rows)


def _gaussian_table(source: Source, header: Header, children: list[Variable], parents: list[Variable]) -> Table:
    discrete = [parent for parent in parents if not parent.is_real]
    real = {parent.name: index for index, parent in enumerate(parents) if parent.is_real}
    width = len(children) * max(len(children), len(real))
    check_table_size(children[0].name, [*(len(parent.states) for parent in discrete), width])
    mean, slopes, cov, n = _spread(source, header, discrete, partial(cells.normal_cell, children, real))
    if header.table.fixed and not np.isnan(n).all():
        raise _fixed_statistics(header, "n")
    return GaussianTable(*_names(header), tuple(real), mean, slopes, cov, n, header.table.fixed)


def _fixed_statistics(header: Header, word: str) -> Mistake:
    cause = f"a fixed table cannot hold `{word}`, whose meaning changes with the model's prior and variance statements"
    mend = f"drop `fixed`, or write {'the probabilities' if word == 'counts' else 'the density without `n`'}"
    return Mistake(Span(header.table.start, header.table.start + len("fixed")), cause, mend)


def _spread(
    source: Source, header: Header, parents: Sequence[Variable], read: Callable[[Node], Cell]
) -> tuple[np.ndarray, ...]:
    """Each field of the cells as an array, with an axis for each parent in front."""
    body, shape = header.table.body, tuple(len(parent.states) for parent in parents)
    if not isinstance(body, Block):
        cell = source.attempt(body, read, body)
        if cell is None:
            raise Silenced
        fields = [np.asarray(field) for field in cell]
        return tuple(np.broadcast_to(field, shape + field.shape) if shape else field for field in fields)
    rows = list(parsed_rows(source, body))
    if not parents and not (len(rows) == 1 and is_word(rows[0].key[0], "else")):
        if not body.whole:
            raise Silenced
        mend = "write `= CELL`, as in `P(x) = {no: 0.3, yes: 0.7}`"
        raise Mistake(header.table.header, "a table with no discrete parents has one cell, and no rows", mend)
    found = [source.attempt(row.cell, read, row.cell) for row in rows]
    taken = match_rows(source, header.table.header, parents, rows, body.whole)
    if any(cell is None for cell in found):
        raise Silenced
    return tuple(np.array(field)[taken.ravel()].reshape(shape + np.shape(field[0])) for field in zip(*found))


def _noisy_or(source: Source, header: Header, child: Variable, parents: list[Variable], state: int | None) -> Table:
    if state is None:
        mend = f"write `P({shown(child.name)}=STATE | ...)`; the effect must have two states"
        raise Mistake(header.children[0], "a noisy-OR names the state that its causes bring about", mend)
    body = header.table.body
    assert isinstance(body, Block)
    causes = _Causes(parents)
    rows = list(parsed_rows(source, body))
    if not all([source.attempt(row, causes.add, row) for row in rows]) or not body.whole:
        raise Silenced
    for word, strength in zip(header.parents, causes.strengths):
        if np.isnan(strength).all():
            mend = f"add a row `{shown(word.text)}=STATE: STRENGTH`, or take it out of the header"
            source.complain(word, f"no row gives {shown(word.text)} a strength", mend)
    strengths = tuple(np.where(np.isnan(strength), 0.0, strength) for strength in causes.strengths)
    return NoisyOr(*_names(header), state, strengths, causes.leak or 0.0)


class _Causes:
    """The rows of a noisy-OR so far."""

    def __init__(self, parents: list[Variable]) -> None:
        self.parents = parents
        self.names = [parent.name for parent in parents]
        self.positions = {name: axis for axis, name in enumerate(self.names)}
        self.strengths = [np.full(len(parent.states), math.nan) for parent in parents]
        self.leak: float | None = None

    def add(self, row: Row) -> bool:
        key = row.key[0]
        if len(row.key) == 1 and is_word(key, "leak"):
            if self.leak is not None:
                raise Mistake(key, "the leak is here twice", "keep one of them")
            self.leak = cells.probability_of(row.cell)
            return True
        if len(row.key) > 1 or not (isinstance(key, Relation) and key.operator in ("=", "!=", "in")):
            cause = "a row of a noisy-OR is one cause in its state, or the leak"
            raise Mistake(Span(key.start, row.key[-1].end), cause, "write `burglary=yes: 0.9` or `leak: 0.01`")
        axis = parent_named(self.names, self.positions, key.left)
        strength = self.strengths[axis]
        states = [state for state in matching_states(self.parents[axis], key) if math.isnan(strength[state])]
        if not states:
            raise Mistake(key, "this row can never match", "give each cause's state one strength")
        strength[states] = cells.probability_of(row.cell)
        return True
