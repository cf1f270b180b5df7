"""An answer that is a number, or a number for each state of the variables left open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product, repeat
from typing import Any, Self

import numpy as np

from bnlang.core import Variable
from bnlang.errors import BnError, stated
from bnlang.queries.common.query import Answer, Quantity
from bnlang.results import digits, present
from bnlang.results.blocks import Bar, Block, Row, combinations, left_off
from bnlang.results.panels import Frame

IMPOSSIBLE = "impossible"


@dataclass(eq=False, repr=False)
class Value(Answer):
    value: float
    error: float | None = field(default=None, kw_only=True)  # an estimate's standard error

    def __float__(self) -> float:
        return self.value

    def stacked(self, given: tuple[Variable, ...], rows: Sequence[Self | None]) -> Values:
        """Answers like this one, for each state of the given variables, as one."""
        values, errors = (stacked(given, rows, name) for name in ("value", "error"))
        result = Values(given, values, tuple(axis.name for axis in given), errors)
        result.measure = self.measure
        return result

    def set_zero_errors(self) -> None:
        self.error = 0.0

    def fields(self) -> dict[str, Any]:
        return {"value": self.value} | present(error=self.error)

    def answer_blocks(self) -> list[Block]:
        return [Block(f"{self.title} = {' '.join(_cells(self.value, self.error, self.measure))}")]

    def quantities(self) -> dict[str, Quantity]:
        return self.measured({"": self.value}, {"": self.error})

    def numbers(self) -> np.ndarray:
        return np.array([self.value])

    def answer_frame(self) -> Frame:
        return Frame((), [()], self.numbers(), self.measure, None if self.error is None else np.array([self.error]))


@dataclass(eq=False, repr=False)
class Values(Answer):
    """Numbers with an axis for each variable, the `given` ones first. NaN where those states are impossible.

    It is indexed by the states, so `dict` takes it.
    """

    axes: tuple[Variable, ...]
    values: np.ndarray
    given: tuple[str, ...] = ()
    errors: np.ndarray | None = None  # an estimate's standard errors

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def states(self) -> tuple[tuple[str, ...], ...]:
        return tuple(axis.states for axis in self.axes)

    def __getitem__(self, labels: Any) -> float:
        labels = labels if isinstance(labels, tuple) else (labels,)
        if len(labels) != len(self.axes):
            raise BnError(f"this answer needs a state for each of {', '.join(self.variables)}")
        return float(self.values[tuple(axis.index(label) for axis, label in zip(self.axes, labels))])

    __iter__ = None  # or Python would iterate by trying 0, 1, 2 as labels

    def keys(self) -> list[Any]:
        """The states; or with several variables, tuples of them."""
        return list(product(*self.states) if len(self.axes) > 1 else self.states[0])

    def items(self) -> list[tuple[Any, float]]:
        return list(zip(self.keys(), self.values.ravel().tolist()))

    def stacked(self, given: tuple[Variable, ...], rows: Sequence[Self | None]) -> Self:
        values, errors = (stacked(given, rows, name) for name in ("values", "errors"))
        return type(self)(given + self.axes, values, tuple(axis.name for axis in given), errors)

    def set_zero_errors(self) -> None:
        self.errors = 0 * self.values

    def fields(self) -> dict[str, Any]:
        always = {"variables": self.variables, "states": self.states, "values": self.values}
        return always | present(given=self.given or None, errors=self.errors)

    def interval_fields(self, bounds: np.ndarray) -> dict[str, Any]:
        return {"intervals": bounds.reshape(*self.values.shape, 2)}

    def answer_blocks(self) -> list[Block]:
        rows = self.rows()
        return [Block(self.title, [*self.variables, self.measure], rows, left_off(self.values.size, len(rows)))]

    def rows(self) -> list[Row]:
        """One for each number, with a bar if that is a probability."""
        has_bars = self.measure == "probability"
        return [
            [*key, IMPOSSIBLE] if np.isnan(value) else [*key, *cells, *[Bar(value)] * has_bars]
            for key, value, cells in zip(combinations(self.axes), self.values.flat, self.cells())
        ]

    def cells(self) -> Iterator[list[str]]:
        """For each number, its text and that of any error."""
        errors = repeat(None) if self.errors is None else self.errors.flat
        return map(_cells, map(float, self.values.flat), errors, repeat(self.measure))

    def quantities(self) -> dict[str, Quantity]:
        labels = list(map(", ".join, stated_combinations(self.axes)))
        errors = None if self.errors is None else dict(zip(labels, self.errors.ravel().tolist()))
        return self.measured(dict(zip(labels, self.values.ravel().tolist())), errors)

    def answer_frame(self) -> Frame:
        errors = None if self.errors is None else self.errors.ravel()
        frame = Frame(self.variables, list(product(*self.states)), self.values.ravel(), self.measure, errors)
        return frame._replace(is_ordered=self.axes[-1].is_ordered)


def _cells(value: float, error: float | None, measure: str) -> list[str]:
    text = digits.mean(value, 10 * error) if error and measure != "probability" else digits.probability(value)
    return [text, *digits.standard_error(error)]


def stated_combinations(axes: Sequence[Variable]) -> Iterator[tuple[str, ...]]:
    """Every combination of their states, as in `("a=yes", "b=low")`."""
    return product(*([stated(axis.name, state) for state in axis.states] for axis in axes))


def stacked(axes: Sequence[Variable], answers: Sequence[Any], name: str) -> Any:
    """One field of the answer for each combination of states, under these axes. None if no answer has it.

    It is NaN where there is no answer, and 0 where only others have the field, as an exact one has no error.
    """
    parts = [np.nan if answer is None else getattr(answer, name) for answer in answers]
    if all(part is None for part, answer in zip(parts, answers) if answer is not None):
        return None
    rows = np.array(np.broadcast_arrays(*(0.0 if part is None else part for part in parts)))
    return rows.reshape(*(len(axis.states) for axis in axes), *rows.shape[1:])
