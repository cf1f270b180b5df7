"""Checked formulas, and their one evaluator, which serves constants, cells, keys, events and draws.

Every value is a float: a condition is 1 or 0, a state is its index, and NaN stands for undefined.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bnlang.core.expressions.distributions import DISTRIBUTIONS
from bnlang.core.labels import number_label

ROUNDING = 1e-13  # fractions that differ by less than this share are equal, as 0.1 + 0.2 and 0.3 are

# By variable, its value in each of many rows: a state's index, or a real variable's number. The arrays broadcast.
Values = Mapping[str, Any]
_NO_VALUES: Values = {}


class Number(NamedTuple):
    value: float


class Real(NamedTuple):
    """A real variable's value."""

    name: str


class Lookup(NamedTuple):
    """A function of one discrete variable, such as its numeric value or `risk > low`."""

    name: str
    values: tuple[float, ...]  # by state


class Apply(NamedTuple):
    """An operator of `OPERATORS`. `a - b` is `sum(a, negative(b))`, and `a/b` is `product(a, reciprocal(b))`."""

    operator: str
    operands: tuple[Expression, ...]


class Draw(NamedTuple):
    """A draw from one of `DISTRIBUTIONS`, independent of all others."""

    distribution: str
    operands: tuple[Expression, ...]  # its parameters
    column: int  # which of a row's uniform numbers it takes


Expression = Number | Real | Lookup | Apply | Draw
_COMPOUND, _VARIABLE = (Apply, Draw), (Lookup, Real)  # as `A | B` is built anew at each use
ZERO, ONE = Number(0.0), Number(1.0)


def _sum(*terms: Any) -> Any:
    """Where varying terms cancel but for rounding, as in 0.1 + 0.2 - 0.3, the sum is 0."""
    total = reduce(np.add, terms)
    if not np.ndim(total):
        return total
    return np.where(abs(total) <= 4e-16 * reduce(np.maximum, map(abs, terms)), 0.0, total)


def are_equal(left: Any, right: Any) -> Any:
    gap = abs(left - right)
    return (gap <= ROUNDING * abs(right)) & (gap < 1)


def _logistic(x: Any) -> Any:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _choice(*operands: Any) -> Any:
    """Conditions and values in turn, and then the value that is left."""
    value = operands[-1]
    for condition, chosen in zip(operands[-3::-2], operands[-2::-2]):
        value = np.where(condition == 1, chosen, np.where(condition == 0, value, np.nan))
    return value


def _any(*conditions: Any) -> Any:
    """A condition that holds settles the result, so that `n = 0 or x/n > 2` is defined."""
    return np.where(reduce(np.fmax, conditions) == 1, 1.0, reduce(np.maximum, conditions))


def _all(*conditions: Any) -> Any:
    return np.where(reduce(np.fmin, conditions) == 0, 0.0, reduce(np.minimum, conditions))


def _strict(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: np.where(np.isnan(left) | np.isnan(right), np.nan, function(left, right))


COMPARISONS: dict[str, Callable[..., Any]] = {
    "=": _strict(are_equal),
    "!=": _strict(lambda left, right: ~are_equal(left, right)),
    "<": _strict(lambda left, right: (left < right) & ~are_equal(left, right)),
    "<=": _strict(lambda left, right: (left < right) | are_equal(left, right)),
    ">": _strict(lambda left, right: (left > right) & ~are_equal(left, right)),
    ">=": _strict(lambda left, right: (left > right) | are_equal(left, right)),
}
MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}  # with the sides swapped
ASSOCIATIVE = frozenset(["sum", "product", "min", "max", "any", "all"])
OPERATORS: dict[str, Callable[..., Any]] = COMPARISONS | {
    "sum": _sum,
    "min": lambda *operands: reduce(np.minimum, operands),
    "max": lambda *operands: reduce(np.maximum, operands),
    "any": _any,
    "all": _all,
    "not": lambda condition: 1 - condition,
    "if": _choice,
    "negative": lambda x: 0 - x,
    "reciprocal": np.reciprocal,
    "power": _strict(np.power),
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": np.floor,
    "round": lambda x: np.copysign(np.floor(abs(x) + 0.5), x) + 0.0,  # halves go away from 0, as on paper
    "logistic": _logistic,
}


def evaluate(expression: Expression, values: Values = _NO_VALUES, uniforms: np.ndarray | None = None) -> np.ndarray:
    """Its value in each row. `uniforms` are (*rows, draws), if it holds any draws."""
    with np.errstate(all="ignore"):
        return np.asarray(_value(expression, values, uniforms))


def _value(expression: Expression, values: Values, uniforms: Any) -> Any:
    if isinstance(expression, Number):
        return np.float64(expression.value)
    if isinstance(expression, Lookup):
        return np.array(expression.values)[values[expression.name]]
    if isinstance(expression, Real):
        return np.asarray(values[expression.name], float)
    if isinstance(expression, Draw):
        parameters = [_value(operand, values, uniforms) for operand in expression.operands]
        result: Any = DISTRIBUTIONS[expression.distribution].quantile(uniforms[..., expression.column], parameters)
    elif expression.operator == "product":
        result = np.float64(1)
        for factor in expression.operands:
            if is_applied(factor, "reciprocal"):  # dividing rounds once, and multiplying by a reciprocal twice
                result = result / _value(operands_of(factor)[0], values, uniforms)
            else:
                result = result * _value(factor, values, uniforms)
    else:
        result = OPERATORS[expression.operator](*[_value(operand, values, uniforms) for operand in expression.operands])
    if isinstance(result, float):  # numpy takes many times longer over one number
        return np.float64(np.nan) if math.isinf(result) else result
    is_infinite = np.isinf(result)
    return np.where(is_infinite, np.nan, result) if is_infinite.any() else result


def applied(operator: str, *operands: Expression) -> Apply:
    return Apply(operator, operands)


def is_applied(expression: Expression, operator: str) -> bool:
    return isinstance(expression, Apply) and expression.operator == operator


def operands_of(expression: Expression) -> tuple[Expression, ...]:
    return expression.operands if isinstance(expression, _COMPOUND) else ()


def mapped(function: Callable[[Expression], Expression], expression: Expression) -> Expression:
    """With the function applied to each of its operands, if it has any."""
    if isinstance(expression, _COMPOUND):
        return expression._replace(operands=tuple(map(function, expression.operands)))
    return expression


def parts_of(*expressions: Expression) -> Iterator[Expression]:
    """These and all that lie under them, from left to right."""
    pending = list(reversed(expressions))
    while pending:
        yield (part := pending.pop())
        if isinstance(part, _COMPOUND):
            pending += part.operands[::-1]


def variables_in(*expressions: Expression) -> tuple[str, ...]:
    return tuple({part.name: None for part in parts_of(*expressions) if isinstance(part, _VARIABLE)})


def draws_in(*expressions: Expression) -> list[Draw]:
    return [part for part in parts_of(*expressions) if isinstance(part, Draw)]


def is_constant(expression: Expression) -> bool:
    if isinstance(expression, Apply):
        return all(map(is_constant, expression.operands))
    return isinstance(expression, Number)


def uniform_count(*expressions: Expression) -> int:
    return max((draw.column + 1 for draw in draws_in(*expressions)), default=0)


def substituted(expression: Expression, values: Mapping[str, float]) -> Expression:
    """With these variables fixed, each at a state's index or a real number."""
    if not (isinstance(expression, _VARIABLE) and expression.name in values):
        return mapped(lambda operand: substituted(operand, values), expression)
    value = values[expression.name]
    return Number(expression.values[int(value)] if isinstance(expression, Lookup) else float(value))


def grid(names: Iterable[str], shape: Iterable[int]) -> dict[str, np.ndarray]:
    """Every combination of these variables' states, with an axis for each."""
    return dict(zip(names, np.indices(tuple(shape), sparse=True)))


def one_minus(expression: Expression) -> Expression:
    """`1 - expression`, in a form that keeps the digits of a small result, as in `1 - exp(-1e-12)`."""
    operands = operands_of(expression)
    if is_applied(expression, "exp"):
        return applied("negative", applied("expm1", *operands))
    if is_applied(expression, "logistic"):
        return applied("logistic", applied("negative", *operands))
    if is_applied(expression, "negative") and is_applied(operands[0], "expm1"):
        return applied("exp", *operands_of(operands[0]))
    if is_applied(expression, "if"):
        last = len(operands) - 1
        return applied("if", *[one_minus(one) if at % 2 or at == last else one for at, one in enumerate(operands)])
    return applied("sum", ONE, applied("negative", expression))


def why_undefined(
    expression: Expression, values: Values = _NO_VALUES, uniforms: np.ndarray | None = None
) -> tuple[Expression, str]:
    """For one row in which it is undefined: the part at fault, and what that does, as in "this divides by zero"."""
    operands = operands_of(expression)
    uniforms = np.full(uniform_count(expression), 0.5) if uniforms is None else uniforms
    if is_applied(expression, "if"):
        taken = (at for at in range(0, len(operands) - 1, 2) if evaluate(operands[at], values, uniforms) != 0)
        at = next(taken, len(operands) - 1)
        operands = operands[at : at + 2]
    numbers = [float(evaluate(operand, values, uniforms)) for operand in operands]
    for operand, number in zip(operands, numbers):
        if math.isnan(number):
            return why_undefined(operand, values, uniforms)
    if isinstance(expression, Lookup):
        return expression, f"gives a state of {expression.name} that it does not have itself"
    if isinstance(expression, Draw):
        return expression, DISTRIBUTIONS[expression.distribution].complaint(numbers)
    operator = expression.operator if isinstance(expression, Apply) else ""
    if operator in ("reciprocal", "power") and numbers[0] == 0:
        return expression, "divides by zero"
    if operator in ("log", "sqrt") or (operator == "power" and numbers[0] < 0 and numbers[1] % 1):
        return expression, f"takes the {'log' if operator == 'log' else 'root'} of {number_label(numbers[0])}"
    return expression, "comes to a number that is too large"
