"""The keys of rows: which of the parents' states each row is for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, TypeGuard

import numpy as np

from bnlang.core import Kind, Variable
from bnlang.core.expressions import (
    COMPARISONS,
    Apply,
    Draw,
    Expression,
    Lookup,
    Number,
    Real,
    applied,
    draws_in,
    evaluate,
    grid,
    parts_of,
    variables_in,
    why_undefined,
)
from bnlang.core.labels import number_label
from bnlang.core.plates import split_member
from bnlang.core.probabilities import check_table_size
from bnlang.cpds.formulas.row_choice import RowChoice, first_case
from bnlang.errors import clipped, counted, listing, suggestion
from bnlang.language.checker.formula_reader import FormulaReader
from bnlang.language.checker.number_reader import Constants, set_items
from bnlang.language.checker.scope import Scope, name_of, state_of
from bnlang.language.diagnostics import AlreadyReported, MissingState, SourceError, SourceFile, Span, Spanned
from bnlang.language.spelling import shown, spell
from bnlang.language.tree import (
    Braces,
    Bracketed,
    Call,
    Node,
    Operation,
    Prefix,
    Relation,
    Row,
    Word,
    is_number,
    is_word,
)

# The states that it allows, by the parent's position, and any for a parent left out; or else a mask over all parents.
Key = dict[int, list[int]] | np.ndarray


def match_rows(
    source: SourceFile, header: Spanned, scope: Scope, parents: Sequence[Variable], rows: list[Row], is_intact: bool
) -> RowChoice:
    """The first matching row, with an axis for each discrete parent, and then for each real one that a key compares.

    Combinations that no row matches are reported only if the block `is_intact`: no row was lost to a syntax error.
    """
    keys = _Keys(source, scope, parents, rows)
    taken = np.full([len(axis.states) for axis in keys.axes], -1, np.int32)
    for number, row in enumerate(rows):
        span = Span(row.start, row.key[-1].end)
        key = source.attempt(span, keys.read, row.key)
        if key is not None and not _take(taken, key, number):
            source.error(span, "this row can never match", _why_unmatched(source, rows, taken, key))
            is_intact = is_intact and not len(key)  # it is likely a slip for the row that is missing
        is_intact = is_intact and key is not None
    if not is_intact:
        raise AlreadyReported
    if taken.min() < 0:
        raise MissingRows(header, keys.axes, taken < 0)
    return RowChoice(keys.indices(), taken)


class _Keys:
    """Reads a table's keys over `axes`: its discrete parents, and each real one cut where the keys compare it."""

    def __init__(self, source: SourceFile, scope: Scope, parents: Sequence[Variable], rows: list[Row]) -> None:
        self._scope, self._parents = scope, {parent.name: parent for parent in parents}
        self._discrete = [parent for parent in parents if not parent.is_real]
        self._cuts: dict[str, set[float]] = {}  # the numbers that each real parent is compared with
        conditions = (item for row in rows for item in row.key if _is_condition(item))
        items = (item for item in conditions if not is_plain_condition(item, self._parents, scope.constants))
        self._formulas = {id(item): source.attempt(item, self._formula, item) for item in items}
        self.axes = [*self._discrete, *(_pieces(name, sorted(cuts)) for name, cuts in self._cuts.items())]
        if self._cuts:
            check_table_size(next(iter(self._cuts)), [len(axis.states) for axis in self.axes])

    def indices(self) -> tuple[Expression, ...]:
        states = [Lookup(parent.name, tuple(range(len(parent.states)))) for parent in self._discrete]
        passed = (
            [applied(operator, Real(name), Number(cut)) for cut in cuts for operator in (">=", ">")]
            for name, cuts in self._cuts.items()
        )
        return (*states, *(applied("sum", *comparisons) for comparisons in passed))

    def read(self, items: list[Node]) -> Key:
        for parent in self._discrete:
            if "else" in parent.positions and (word := next((item for item in items if is_word(item, "else")), None)):
                mend = 'write "else" in quotes for the state, and name the other states for what is left'
                cause = f"`else` could mean two things here, as {shown(parent.name)} has a state else"
                raise SourceError(word, cause, mend)
        if len(items) == 1 and is_word(items[0], "else"):
            return {}
        bare = [item for item in items if not _is_condition(item)]
        if len(bare) == len(items):
            return _ordered_key(self._discrete, items)
        if bare:
            cause = "a key has either states in order or conditions by name, not both"
            raise SourceError(bare[0], cause, "write `PARENT=STATE`")
        key = _named_key(self._discrete, [item for item in items if id(item) not in self._formulas])
        others = [item for item in items if id(item) in self._formulas]
        return self._mask(key, others) if others else key

    def _formula(self, item: Node) -> Expression:
        formula = FormulaReader(self._scope, self._parents).condition(item)
        compared = 0
        for part in parts_of(formula):
            if isinstance(part, Apply) and part.operator in COMPARISONS:
                for one, other in (part.operands, part.operands[::-1]):
                    if isinstance(one, Real) and not (variables_in(other) or draws_in(other)):
                        self._cuts.setdefault(one.name, set()).add(float(np.nan_to_num(evaluate(other))))
                        compared += 1
        if compared < sum(isinstance(part, Real | Draw) for part in parts_of(formula)):
            mend = "put this condition in the cell, as `A if CONDITION else B`"
            raise SourceError(item, "a key takes no draws, and compares a real parent only with constants", mend)
        return formula

    def _mask(self, key: dict[int, list[int]], items: list[Node]) -> np.ndarray:
        values = grid([axis.name for axis in self.axes], [len(axis.states) for axis in self.axes])
        mask = np.ones([1] * len(self.axes), bool)
        for axis, states in key.items():
            mask = mask & np.isin(values[self.axes[axis].name], states)
        for name, cuts in self._cuts.items():
            values[name] = _inside_each_piece(sorted(cuts))[values[name]]
        for item in items:
            if (formula := self._formulas[id(item)]) is None:
                raise AlreadyReported
            holds = evaluate(formula, values)
            if (is_undefined := np.isnan(holds) & mask).any():
                raise SourceError(item, f"this {why_undefined(formula, first_case(is_undefined, values))[1]}")
            mask = mask & (holds == 1)
        return mask


def _pieces(name: str, cuts: list[float]) -> Variable:
    """A real variable as the intervals and points into which these cuts part the line."""
    texts = [*map(number_label, cuts)]
    above = [*(f"{low}..{high}" for low, high in pairwise(texts)), f">{texts[-1]}"]
    return Variable(name, Kind.DISCRETE, (f"<{texts[0]}", *chain(*zip(texts, above))))


def _inside_each_piece(cuts: list[float]) -> np.ndarray:
    above = [*(low / 2 + high / 2 for low, high in pairwise(cuts)), cuts[-1] + abs(cuts[-1]) + 1]
    return np.array([cuts[0] - abs(cuts[0]) - 1, *chain(*zip(cuts, above))])


def _is_condition(item: Node) -> bool:
    if isinstance(item, Operation):
        return item.operators[0] in ("and", "or")
    return isinstance(item, (Relation, Prefix, Bracketed, Call))


def is_plain_condition(item: Node, parents: Mapping[str, Variable], constants: Constants) -> TypeGuard[Relation]:
    """Whether it is `a=x`, `a!=x` or `a in {x, y}`, or a slip for one of these, with no formula in it."""
    if not (isinstance(item, Relation) and isinstance(item.left, Word)) or item.operator in ("<", "<=", ">", ">="):
        return False
    left, right = item.left, item.right
    parent = parents.get(left.text)
    if parent is None:
        return left.text not in constants and not is_number(left)
    if isinstance(right, Word) and right.text in parent.positions:
        return True
    return not parent.is_real and all(
        isinstance(one, Word) and (parent.matches(one.text) or not (one.text in parents or one.text in constants))
        for one in (right.items if isinstance(right, Braces) else [right])
    )


def states_named(parents: Mapping[str, Variable], condition: Relation) -> tuple[str, list[int]]:
    """The discrete parent that a plain condition is about, and the states that it allows, in order."""
    name = name_of(condition.left)
    if name not in parents:
        mend = suggestion(name, parents, "discrete parents")
        raise SourceError(condition.left, f"{shown(name)} is not a discrete parent in this table's header", mend)
    if condition.operator in ("~", "~="):
        raise SourceError(condition, f"a key cannot use `{condition.operator}`", "write `=`, `!=`, `<` or `in {a, b}`")
    if condition.operator == "in":
        return name, sorted({state_of(parents[name], item) for item in set_items(condition)})
    state = state_of(parents[name], condition.right)
    if condition.operator == "=":
        return name, [state]
    return name, [other for other in range(len(parents[name].states)) if other != state]


def _ordered_key(parents: Sequence[Variable], items: list[Node]) -> Key:
    for item in items:
        if is_word(item, "*") or is_word(item, "else"):
            mend = "name the parents that matter, as in `a=low`: the others may then be anything"
            raise SourceError(item, "a key of states has no wildcard", mend)
    if len(items) != len(parents):
        cause = (
            f"this key has {counted(len(items), 'state')}, but the table has {counted(len(parents), 'discrete parent')}"
        )
        mend = f"give one each for {listing([parent.name for parent in parents])}, or write `PARENT=STATE`"
        raise SourceError(Span(items[0].start, items[-1].end), cause, mend)
    return {axis: [state_of(parent, item)] for axis, (parent, item) in enumerate(zip(parents, items))}


def _named_key(parents: Sequence[Variable], conditions: list[Any]) -> dict[int, list[int]]:
    by_name = {parent.name: parent for parent in parents}
    allowed: dict[str, list[int]] = {}
    for condition in conditions:
        name, states = states_named(by_name, condition)
        allowed[name] = sorted(set(states).intersection(allowed.get(name, states)))
        if not allowed[name]:
            raise SourceError(condition, f"this row can never match: it leaves {shown(name)} no state")
    return {axis: allowed[name] for axis, name in enumerate(by_name) if name in allowed}


def _region(taken: np.ndarray, key: Key) -> tuple[np.ndarray, np.ndarray | bool]:
    """The smallest box around a key's combinations, as a view, and which of its entries they are."""
    if isinstance(key, np.ndarray):
        return taken, key
    box: list[Any] = [*[slice(None)] * taken.ndim, ...]  # with no axes, the ellipsis keeps it a view
    inside: np.ndarray | bool = True
    for axis, states in key.items():
        box[axis] = slice(states[0], states[-1] + 1)
        if len(states) <= states[-1] - states[0]:
            chosen = np.isin(np.arange(states[0], states[-1] + 1), states)
            inside = inside & chosen.reshape(-1, *[1] * (taken.ndim - axis - 1))
    return taken[tuple(box)], inside


def _take(taken: np.ndarray, key: Key, number: int) -> bool:
    """Give a row the combinations that its key matches and no earlier row has. Returns whether there are any."""
    if isinstance(key, dict) and len(key) == taken.ndim == sum(map(len, key.values())):  # one combination, as in most
        combination = tuple([key[axis][0] for axis in range(taken.ndim)])
        if is_free := taken[combination] < 0:
            taken[combination] = number
        return bool(is_free)
    box, inside = _region(taken, key)
    free = (box < 0) & inside
    np.copyto(box, number, where=free)
    return bool(free.any())


def _why_unmatched(source: SourceFile, rows: list[Row], taken: np.ndarray, key: Key) -> str:
    box, inside = _region(taken, key)
    earlier = np.flatnonzero(np.bincount(box[np.broadcast_to(inside, box.shape)]))
    if not len(earlier):
        return "its conditions never hold together"
    if not len(key):
        return "the rows above leave nothing for it: remove it"
    if len(earlier) > 1:
        return "the rows above match all that it does, and the first match wins: remove it, or move it up"
    return f"the row on line {source.line_number(rows[earlier[0]].start)} comes first, and matches all that it does"


class MissingRows(MissingState):
    """`unmatched` has an axis for each of `axes`. If some `states` of one have no row at all, that one is blamed."""

    def __init__(self, header: Spanned, axes: Sequence[Variable], unmatched: np.ndarray) -> None:
        first = np.unravel_index(unmatched.argmax(), unmatched.shape)
        conditions = [f"{shown(axis.name)}={clipped(spell(axis.states[state]))}" for axis, state in zip(axes, first)]
        others = int(unmatched.sum()) - 1
        more = f", nor {counted(others, 'other combination')}" if others else ""
        cause = f"no row matches {listing(conditions) or 'anything'}{more}"
        super().__init__(header, cause, "add a row for it, or end with `else`")
        self.axes, self.unmatched, self.states = axes, unmatched, list[int]()
        for position, axis in enumerate(axes):
            is_absent = unmatched.all(tuple(other for other in range(len(axes)) if other != position))
            if is_absent.any() and not is_absent.all():
                self.name, self.states = split_member(axis.name)[0], np.flatnonzero(is_absent).tolist()
                break
