"""Which row of a table applies, where the cells are formulas and so cannot be laid out as one array."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from bnlang.core import Variable
from bnlang.core.expressions import Expression, Values, evaluate
from bnlang.errors import BnError, listing, stated


class RowChoice(NamedTuple):
    """With no axes, there is one row."""

    axes: tuple[Expression, ...] = ()  # a parent's state, or where a real one lies among the numbers in the keys
    matches: np.ndarray = np.zeros((), int)  # (*axes): the number of the first row that matches

    def rows(self, values: Values) -> np.ndarray:
        return self.matches[tuple(evaluate(axis, values).astype(int) for axis in self.axes)]

    def each(self, values: Values, function: Callable[[int, Values], np.ndarray], *trailing: int) -> np.ndarray:
        """(*cases, *trailing): for each case in `values`, what `function` gives for its row."""
        shape = np.broadcast_shapes(*map(np.shape, values.values()))
        if not self.axes:
            return np.broadcast_to(function(0, values), (*shape, *trailing))
        rows = np.broadcast_to(self.rows(values), shape).ravel()
        columns = {name: np.broadcast_to(column, shape).ravel() for name, column in values.items()}
        result = np.empty((len(rows), *trailing))
        order = np.argsort(rows, kind="stable")
        for cases in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1) if len(rows) else ():
            result[cases] = function(int(rows[cases[0]]), {name: column[cases] for name, column in columns.items()})
        return result.reshape((*shape, *trailing))


class WrongCell(BnError):
    """A formula fails for some values of its variables. `row` is the number of the row that it is in."""

    row = 0


_COLLECTED: ContextVar[list[BnError] | None] = ContextVar("wrong cells", default=None)


@contextmanager
def collecting(errors: list[BnError]) -> Iterator[None]:
    """Within this, a formula is NaN where it fails, and the error joins the list. A sampler strays into such cases."""
    token = _COLLECTED.set(errors)
    try:
        yield
    finally:
        _COLLECTED.reset(token)


def report(error: BnError) -> None:
    if (errors := _COLLECTED.get()) is None:
        raise error
    errors.append(error)


def first_case(is_wrong: np.ndarray, values: Values) -> dict[str, Any]:
    shape = np.broadcast_shapes(is_wrong.shape, *map(np.shape, values.values()))
    at = np.unravel_index(np.broadcast_to(is_wrong, shape).argmax(), shape)
    return {name: np.broadcast_to(column, shape)[at] for name, column in values.items()}


def wrong_cell(child: str, complaint: str, case: Mapping[Variable, Any], row: int = 0) -> WrongCell:
    findings = [stated(one.name, one.states[at] if one.states else f"{at:.6g}") for one, at in case.items()]
    where = f"where {listing(findings)}, " if findings else ""
    error = WrongCell(
        f"{where}the formula of {child} {complaint}", "give that case its own value, with `if`" * bool(case)
    )
    error.row = row
    return error
