"""The cells of a discrete variable that are formulas. Each gives a row of probabilities for its variables' values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bnlang.core import Kind, Variable
from bnlang.core.expressions import (
    ONE,
    ZERO,
    Draw,
    Expression,
    Values,
    are_equal,
    draws_in,
    evaluate,
    substituted,
    uniform_count,
    why_undefined,
)
from bnlang.core.expressions.distributions import DISTRIBUTIONS
from bnlang.core.probabilities import ROW_TOLERANCE, bad_rows, rescaled
from bnlang.cpds.formulas.closed_forms import NoClosedForm, chances, shares
from bnlang.errors import clipped, listing

MOST_LOST = 1e-6  # of a distribution's mass, outside the states


@dataclass(frozen=True)
class Cell:
    child: Variable
    formulas: tuple[Expression, ...]

    def probabilities(self, values: Values) -> np.ndarray:
        """(*rows, states), with NaN in a row for which the cell is wrong."""
        outcomes = self.outcomes(values)
        rows = (outcomes[..., None] == np.arange(len(self.child.states))).astype(float)
        rows[outcomes < 0] = np.nan
        return rows

    @property
    def is_certain(self) -> bool:
        """Whether it has `outcomes`."""
        return False

    @property
    def is_one_state(self) -> bool:
        """Whether its formulas are the plain probabilities 0 and 1."""
        return {*self.formulas} <= {ZERO, ONE}

    def outcomes(self, values: Values) -> np.ndarray:
        """(*rows): the index of the one state that has all the probability, or -1 where the cell is wrong."""
        raise NotImplementedError

    def complaint(self, values: Values) -> str:
        """For one row in which it is wrong: what it does, as in "this divides by zero"."""
        for formula in self.formulas:
            uniforms = np.full(uniform_count(formula), 0.5)
            if np.isnan(evaluate(formula, values, uniforms)):
                return why_undefined(formula, values)[1]
        try:
            return self._wrong_value(values)
        except NoClosedForm:
            return f"can draw a value that is no state of {clipped(self.child.name)}"

    def _wrong_value(self, values: Values) -> str:
        return "is undefined"

    def given(self, values: Mapping[str, float]) -> Self:
        return replace(self, formulas=tuple(substituted(formula, values) for formula in self.formulas))


@dataclass(frozen=True)
class Listed(Cell):
    """A probability for each state."""

    def probabilities(self, values: Values) -> np.ndarray:
        rows = self._entries(values)
        rows[(rows < 0) & (rows > -1e-15)] = 0  # `rest`, when the others sum to 1 but for rounding
        with np.errstate(all="ignore"):
            return np.where(bad_rows(rows)[..., None], np.nan, rescaled(rows))

    def _entries(self, values: Values) -> np.ndarray:
        return np.stack(np.broadcast_arrays(*(evaluate(formula, values) for formula in self.formulas)), -1)

    def _wrong_value(self, values: Values) -> str:
        row = self._entries(values)
        if row.max() > 1 + ROW_TOLERANCE or row.min() < 0:
            worst = row.max() if row.max() > 1 + ROW_TOLERANCE else row.min()
            return f"gives a probability of {worst:.12g}, which is not between 0 and 1"
        return f"gives probabilities that sum to {row.sum():.10g}, not 1"


@dataclass(frozen=True)
class Binary(Listed):
    """The probability of one of two states, and that of the other. Only the first was written."""

    state: int

    def _entries(self, values: Values) -> np.ndarray:
        return super()._entries(values)[..., :: -1 if self.state else 1]

    def _wrong_value(self, values: Values) -> str:
        return f"gives a probability of {evaluate(self.formulas[0], values):.12g}, which is not between 0 and 1"


@dataclass(frozen=True)
class Proportional(Cell):
    """A weight, as a formula that may name the child."""

    def probabilities(self, values: Values) -> np.ndarray:
        weights = self._weights(values)
        with np.errstate(all="ignore"):
            weights = np.where(weights < 0, np.nan, weights / weights.max(-1, keepdims=True))
            return weights / weights.sum(-1, keepdims=True)

    def _weights(self, values: Values) -> np.ndarray:
        rows = {name: np.asarray(column)[..., None] for name, column in values.items()}
        states = np.arange(len(self.child.states))
        return evaluate(self.formulas[0], rows | {self.child.name: states}) + np.zeros(len(states))

    def complaint(self, values: Values) -> str:
        weights = self._weights(values)
        if np.isnan(weights).any():
            return super().complaint({**values, self.child.name: np.isnan(weights).argmax()})
        return f"gives a negative weight, {weights.min():.12g}" if weights.any() else "gives every state the weight 0"


@dataclass(frozen=True)
class Condition(Cell):
    """A condition, for a child of two states."""

    state: int  # the one that it takes if the condition holds

    @property
    def is_certain(self) -> bool:
        return not draws_in(*self.formulas)

    def outcomes(self, values: Values) -> np.ndarray:
        holds = evaluate(self.formulas[0], values)
        return np.where(holds == 1, self.state, np.where(holds == 0, 1 - self.state, -1))

    def probabilities(self, values: Values) -> np.ndarray:
        pair = np.broadcast_arrays(*chances(self.formulas[0], values))
        return np.stack(pair if self.state else pair[::-1], -1)


@dataclass(frozen=True)
class Valued(Cell):
    """A number that picks the state: it falls into a bin, or else equals one of `numbers`."""

    numbers: tuple[float, ...] = ()  # by state

    @property
    def is_certain(self) -> bool:
        return not draws_in(*self.formulas)

    def outcomes(self, values: Values) -> np.ndarray:
        found = evaluate(self.formulas[0], values)
        is_binned = self.child.kind is Kind.BINS and not self.numbers
        order = np.argsort(self.child.cuts if is_binned else self.numbers, kind="stable")
        marks = np.array(self.child.cuts if is_binned else self.numbers)[order]
        if not len(marks):
            return np.where(np.isnan(found), -1, 0)
        below = np.searchsorted(marks, found, "right")
        below = below + ((below < len(marks)) & are_equal(found, marks[np.minimum(below, len(marks) - 1)]))
        if is_binned:
            return np.where(np.isnan(found), -1, below)
        return np.where(are_equal(found, marks[below - 1]), order[below - 1], -1)

    def probabilities(self, values: Values) -> np.ndarray:
        if self.is_certain:
            return super().probabilities(values)
        rows = self._masses(values)
        total = rows.sum(-1, keepdims=True)
        with np.errstate(all="ignore"):
            return np.where(total >= 1 - MOST_LOST, rescaled(rows), np.nan)

    @property
    def is_count(self) -> bool:
        """Whether it is one plain draw of a whole number, so that it has a `log_mass`."""
        draw = self.formulas[0]
        is_plain = isinstance(draw, Draw) and DISTRIBUTIONS[draw.distribution].is_discrete
        return is_plain and bool(self.numbers) and len(draws_in(draw)) == 1

    def log_mass(self, states: np.ndarray, values: Values) -> np.ndarray:
        (draw,) = draws_in(*self.formulas)
        parameters = [evaluate(operand, values) for operand in draw.operands]
        return DISTRIBUTIONS[draw.distribution].log_density(np.array(self.numbers)[states], parameters)

    def _masses(self, values: Values) -> np.ndarray:
        if not self.numbers:
            return shares(self.formulas[0], np.array(self.child.cuts), values) if self.child.cuts else np.ones(1)
        if self.is_count:
            rows = {name: np.asarray(column)[..., None] for name, column in values.items()}
            return np.exp(self.log_mass(np.arange(len(self.numbers)), rows))
        order = np.argsort(self.numbers)
        around = (np.array(self.numbers)[order, None] + [-1e-7, 1e-7]).ravel()
        return shares(self.formulas[0], around, values)[..., 1::2][..., np.argsort(order)]

    def _wrong_value(self, values: Values) -> str:
        name, states = clipped(self.child.name), listing(self.child.states)
        if self.is_certain:
            return f"gives {evaluate(self.formulas[0], values):.12g}, which is no state of {name} ({states})"
        lost = 1 - self._masses(values).sum()
        return f"puts {lost:.3g} of its probability outside the states of {name} ({states})"
