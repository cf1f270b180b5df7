"""A formula of discrete variables as small factors over helper variables, so that gates and sums are never expanded.

A part that is small stays whole. An associative operation becomes a chain, whose links hold the result so far
(Heckerman 1993), and the operands of any other become helpers where that makes its factor smaller.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from bnlang.core import Factor, Variable
from bnlang.core.expressions import (
    ASSOCIATIVE,
    COMPARISONS,
    MIRRORED,
    ROUNDING,
    Apply,
    Draw,
    Expression,
    Lookup,
    Values,
    applied,
    are_equal,
    draws_in,
    evaluate,
    grid,
    is_applied,
    operands_of,
    parts_of,
    variables_in,
)
from bnlang.core.expressions.distributions import DISTRIBUTIONS
from bnlang.core.probabilities import MAX_CELLS, MAX_PARENTS
from bnlang.core.variables import MAX_STATES
from bnlang.errors import TooLarge, clipped

SMALL = 256  # combinations of states, up to which a formula is one table
MAX_SPAN = 10**9  # cells in all of a formula's factors, counting those of a sum that share their memory


class Lowering:
    """Takes one variable's formulas apart. `factors` gains one for each helper, whose name no variable can have."""

    def __init__(self, child: str, parents: Sequence[Variable]) -> None:
        """`parents` are in the order declared, so that all chains take their inputs in one order."""
        self.child = child
        self.sizes = {parent.name: len(parent.states) for parent in parents}
        self.factors: list[Factor] = []
        self._positions = {name: position for position, name in enumerate(self.sizes)}
        self._names = (name for number in count() if (name := f"\0{number}") not in self._positions)
        self._reduced: dict[Expression, Expression] = {}
        self._helpers: dict[Expression, Lookup] = {}
        self._links: dict[tuple, tuple[np.ndarray, tuple[float, ...]]] = {}  # a table, and its helper's values
        self._uses: Counter[Expression] = Counter()
        self._span = self.stored = 0

    def reduced(self, formulas: Sequence[Expression]) -> tuple[Expression, ...]:
        """The same values, as formulas of few parents and helpers."""
        if self.size(*formulas) > SMALL:
            self._uses.update(part for part in parts_of(*formulas) if is_applied(part, "sum"))
        elif not draws_in(*formulas):
            return tuple(formulas)
        return self._fitted([*map(self._reduce, formulas)])

    def scope(self, *formulas: Expression) -> tuple[str, ...]:
        return tuple(name for name in variables_in(*formulas) if name in self.sizes)

    def size(self, *formulas: Expression) -> int:
        return math.prod(map(self.sizes.__getitem__, self.scope(*formulas)))

    def grid(self, scope: Sequence[str], states: int = 1) -> Values:
        shape = [self.sizes[name] for name in scope]
        if len(shape) > MAX_PARENTS or math.prod(shape) * states > MAX_CELLS:
            raise self._too_large()
        return grid(scope, shape)

    def shape(self, scope: Iterable[str]) -> tuple[int, ...]:
        return tuple(map(self.sizes.__getitem__, scope))

    def certain_factor(self, scope: tuple[str, ...], name: str, outcomes: np.ndarray, states: int) -> Factor:
        """The factor in which each combination of the scope has one outcome."""
        outcomes = np.broadcast_to(outcomes, self.shape(scope))
        self._span += outcomes.size * states
        first = len(outcomes) if outcomes.ndim else 1
        shifts = outcomes.size * states > 4096 and first > 1 and (np.diff(outcomes, axis=0) == 1).all()
        self.stored += outcomes[0].size * (first + states) if shifts else outcomes.size * states
        if self._span > MAX_SPAN or self.stored > MAX_CELLS or states > MAX_STATES:
            raise self._too_large()
        if not shifts:
            return ((*scope, name), (outcomes[..., None] == np.arange(states)).astype(float))
        # A running total: each row is the one above, moved along by one. So all are windows on the first.
        line = (outcomes[0, ..., None] == np.arange(1 - first, states)).astype(float)
        windows = np.lib.stride_tricks.sliding_window_view(line, states, axis=-1)
        return ((*scope, name), np.moveaxis(windows[..., ::-1, :], -2, 0))

    def parents_behind(self, states: Mapping[str, int]) -> dict[str, int]:
        """States of the parents that lead to these states of parents and helpers, if none is named twice."""
        found = dict(states)
        for (*scope, helper), values in reversed(self.factors):
            if helper in found:
                leads = values[..., found.pop(helper)] > 0
                agrees = leads.copy()
                for name, column in grid(scope, leads.shape).items():
                    agrees &= column == found.get(name, column)
                row = np.unravel_index((agrees if agrees.any() else leads).argmax(), leads.shape)
                found |= zip(scope, map(int, row))
        return found

    def _reduce(self, formula: Expression) -> Expression:
        if not isinstance(formula, Apply | Draw) or (self.size(formula) <= SMALL and not draws_in(formula)):
            return formula
        if formula not in self._reduced:
            self._reduced[formula] = self._reduce_anew(formula)
        return self._reduced[formula]

    def _reduce_anew(self, formula: Apply | Draw) -> Expression:
        operands = formula.operands
        if isinstance(formula, Draw):
            return self._drawn(formula._replace(operands=self._fitted([*map(self._reduce, operands)])))
        if formula.operator in ASSOCIATIVE:
            return self._chain(formula)
        if formula.operator in COMPARISONS and (counted := self._against_threshold(formula)):
            return counted
        if formula.operator == "if" and len(operands) > 3:
            rest = self._reduce(operands[-1])
            for condition, value in zip(operands[-3::-2], operands[-2::-2]):
                rest = Apply("if", self._fitted([self._reduce(condition), self._reduce(value), rest]))
            return rest
        return Apply(formula.operator, self._fitted([*map(self._reduce, operands)]))

    def _is_plain(self, formula: Expression) -> bool:
        """Whether it is a function of parents and helpers alone, so that a helper can stand for it."""
        return not draws_in(formula) and all(name in self.sizes for name in variables_in(formula))

    def _fitted(self, operands: list[Expression]) -> tuple[Expression, ...]:
        """A helper replaces an operand if it has fewer states than the variables that only that operand names."""
        if self.size(*operands) > SMALL:
            scopes = [self.scope(operand) for operand in operands]
            users = Counter(name for scope in dict(zip(operands, scopes)).values() for name in scope)
            for at, (operand, scope) in enumerate(zip(operands, scopes)):
                own = math.prod(self.sizes[name] for name in scope if users[name] == 1)
                if own > 2 and self._is_plain(operand) and len(distinct(self._values(operand))[0]) < own:
                    operands[at] = self._helper(operand)
        return tuple(operands)

    def _against_threshold(self, comparison: Apply) -> Expression | None:
        """A sum that is only compared with a constant need not tell apart the totals that have settled the matter."""
        (left, right), operator = comparison.operands, comparison.operator
        if is_applied(right, "sum") and not is_applied(left, "sum"):
            left, right, operator = right, left, MIRRORED[operator]
        if not isinstance(left, Apply) or self._uses[left] != 1 or variables_in(right) or draws_in(comparison):
            return None
        if not self._is_plain(left):
            return None
        return applied(operator, self._chain(left, (operator, float(evaluate(right)))), right)

    def _chain(self, formula: Apply, comparison: tuple[str, float] | None = None) -> Expression:
        operator = formula.operator
        groups: dict[tuple[str, ...], list[Expression]] = {}  # operands of the same variables are one link
        others = []
        for operand in map(self._reduce, _flattened(formula, self._uses)):
            if self._is_plain(operand):
                groups.setdefault(self.scope(operand), []).append(operand)
            else:
                others.append(operand)
        order = sorted(groups, key=lambda scope: max(map(self._positions.__getitem__, scope), default=-1))
        terms = [groups[scope][0] if len(groups[scope]) == 1 else applied(operator, *groups[scope]) for scope in order]
        if comparison:
            bounds = np.array([_bounds(self._values(term)) for term in terms])
            to_come = np.cumsum(bounds[::-1], 0)[::-1]
        result = terms[:1]
        for at, term in enumerate(terms[1:], 1):
            if at > 1 or self.size(*result, term) > SMALL:
                if comparison:
                    totals = _merged(self._values(result[0]), *comparison, *to_come[at])
                    result = [self._new_helper(self.scope(*result), totals)]
                else:
                    result = [self._link(result[0])]
            link = self._fitted([*result, term]) if len(self.scope(term)) > 1 else (*result, term)
            result = [Apply(operator, link)]
        return Apply(operator, self._fitted([*result, *others])) if others else result[0]

    def _link(self, formula: Expression) -> Lookup:
        """A helper for a chain's result so far. The links of a gate are alike, and share the first one's table."""
        scope, lookups = self.scope(formula), [one for one in operands_of(formula) if isinstance(one, Lookup)]
        if not (isinstance(formula, Apply) and len(scope) == len(lookups) == len(formula.operands)):
            return self._new_helper(scope, self._values(formula))
        key = formula.operator, *(one.values for one in lookups)
        if key in self._links:
            table, numbers = self._links[key]
            self._span += table.size
            return self._added(((*scope, next(self._names)), table), np.array(numbers))
        helper = self._new_helper(scope, self._values(formula))
        self._links[key] = self.factors[-1][1], helper.values
        return helper

    def _drawn(self, draw: Draw) -> Expression:
        """A draw of a whole number becomes a helper that is not certain."""
        distribution = DISTRIBUTIONS[draw.distribution]
        if not (distribution.is_discrete and all(map(self._is_plain, draw.operands))):
            return draw
        scope = self.scope(*draw.operands)
        parameters = [evaluate(operand, self.grid(scope))[..., None] for operand in draw.operands]
        # A Poisson count has no end: beyond this one lies less than 1e-30 of it.
        most = parameters[0] + (0 if draw.distribution == "binomial" else 12 * abs(parameters[0]) ** 0.5 + 40)
        states = int(np.nan_to_num(most).max(initial=0)) + 1
        if states > MAX_STATES:
            raise self._too_large()
        self.grid(scope, states)
        rows = np.exp(distribution.log_density(np.arange(states), parameters))
        rows = np.broadcast_to(rows, (*self.shape(scope), states))
        numbers, is_invalid = np.arange(states, dtype=float), np.isnan(rows[..., :1])
        if is_invalid.any():
            numbers, rows = np.append(numbers, np.nan), np.concatenate([np.nan_to_num(rows), is_invalid], -1)
        return self._added(((*scope, next(self._names)), rows), numbers)

    def _values(self, formula: Expression) -> np.ndarray:
        return evaluate(formula, self.grid(self.scope(formula)))

    def _helper(self, formula: Expression) -> Lookup:
        if formula not in self._helpers:
            self._helpers[formula] = self._new_helper(self.scope(formula), self._values(formula))
        return self._helpers[formula]

    def _new_helper(self, scope: tuple[str, ...], values: np.ndarray) -> Lookup:
        numbers, outcomes = distinct(values)
        return self._added(self.certain_factor(scope, next(self._names), outcomes, len(numbers)), numbers)

    def _added(self, factor: Factor, numbers: np.ndarray) -> Lookup:
        (*scope, name), _ = factor
        self.factors.append(factor)
        self.sizes[name] = len(numbers)
        self._positions[name] = max(map(self._positions.__getitem__, scope), default=-1)
        return Lookup(name, tuple(numbers.tolist()))

    def _too_large(self) -> TooLarge:
        cause = f"the formula of {clipped(self.child)} has too many values on the way to be held in tables"
        return TooLarge(cause, "round its terms to a coarser step, or compare its sum with a threshold")


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values that occur, rising and with any NaN last, and the index of each entry among them."""
    numbers, outcomes = np.unique(values + 0.0, return_inverse=True)
    if (numbers % 1 > 0).any():  # fractions may differ by rounding alone
        is_new = np.append(True, ~are_equal(numbers[:-1], numbers[1:]))
        numbers, outcomes = numbers[is_new], (np.cumsum(is_new) - 1)[outcomes]
        short = np.array([float(f"{number:.12g}") for number in numbers.tolist()])
        numbers = np.where(abs(short - numbers) <= ROUNDING / 10 * abs(numbers), short, numbers)
    return numbers, outcomes.reshape(values.shape)


def _flattened(formula: Apply, uses: Counter[Expression]) -> Iterable[Expression]:
    """Its operands, with those of any like operation in it that stands nowhere else."""
    for operand in formula.operands:
        if isinstance(operand, Apply) and operand.operator == formula.operator and uses[operand] <= 1:
            yield from _flattened(operand, uses)
        else:
            yield operand


def _bounds(values: np.ndarray) -> tuple[float, float]:
    return np.fmin.reduce(values, None), np.fmax.reduce(values, None)


def _merged(totals: np.ndarray, operator: str, threshold: float, least: float, most: float) -> np.ndarray:
    """Merge the totals that must end above the threshold, whatever is still added, and likewise those below it."""
    is_high = COMPARISONS[">=" if operator in (">=", "<") else ">"](totals + least, threshold) == 1
    is_low = COMPARISONS["<=" if operator in ("<=", ">") else "<"](totals + most, threshold) == 1
    high, low = totals.min(where=is_high, initial=np.inf), totals.max(where=is_low, initial=-np.inf)
    return np.where(is_high, high, np.where(is_low, low, totals))


def expanded(factors: Sequence[Factor], variables: tuple[str, ...]) -> np.ndarray:
    """Their product with the helpers summed out, with an axis for each of these variables, which may have length 1."""
    last_use = {name: at for at, (names, _) in enumerate(factors) for name in names}
    scope: list[str] = []
    product: Any = np.ones(())
    for at, (names, values) in enumerate(factors):
        axes = {name: axis for axis, name in enumerate(dict.fromkeys([*scope, *names]))}
        kept = [name for name in axes if name in variables or last_use[name] > at]
        subscripts: list[Any] = [[axes[name] for name in one] for one in (scope, names, kept)]
        scope, product = kept, np.einsum(product, subscripts[0], values, *subscripts[1:], optimize=True)
    return aligned(product, scope, variables)


def aligned(values: np.ndarray, scope: Sequence[str], variables: Sequence[str]) -> np.ndarray:
    """With the axes in the order of `variables`, and one of length 1 for each that the scope lacks."""
    values = values.transpose([scope.index(name) for name in variables if name in scope])
    return np.expand_dims(values, [axis for axis, name in enumerate(variables) if name not in scope])
