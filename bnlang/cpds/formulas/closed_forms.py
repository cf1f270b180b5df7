"""The exact distribution of a formula that holds draws, given its variables, wherever it has a simple one."""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bnlang.core.expressions import (
    COMPARISONS,
    ONE,
    ZERO,
    Apply,
    Draw,
    Expression,
    Number,
    Real,
    Values,
    applied,
    draws_in,
    evaluate,
    is_applied,
    operands_of,
    parts_of,
    variables_in,
)
from bnlang.core.expressions.distributions import DISTRIBUTIONS


class NoClosedForm(Exception):
    """The formula's distribution is not one that is worked out here."""


class Affine(NamedTuple):
    """`offset + the sum of slope × unknown`, for rows. An unknown is a draw, or a real variable that has no value."""

    offset: Any
    slopes: dict[Real | Draw, Any]

    def scaled(self, factor: Any, divisor: Any = 1.0) -> Affine:
        slopes = {unknown: slope * factor / divisor for unknown, slope in self.slopes.items()}
        return Affine(self.offset * factor / divisor, slopes)


@np.errstate(all="ignore")
def affine_form(expression: Expression, values: Values) -> Affine:
    """A normal draw is taken apart into its mean and `sd × a standard normal`, so its mean may hold unknowns."""
    return _affine(expression, values)


def _affine(expression: Expression, values: Values) -> Affine:
    if isinstance(expression, Number):
        return Affine(np.float64(expression.value), {})
    if isinstance(expression, Real) and expression.name not in values:
        return Affine(0.0, {expression: 1.0})
    is_linear = isinstance(expression, Apply) and expression.operator in ("sum", "product", "negative")
    if (values or not is_linear) and not any(
        isinstance(one, Draw) or (isinstance(one, Real) and one.name not in values) for one in parts_of(expression)
    ):
        return Affine(evaluate(expression, values), {})
    if isinstance(expression, Draw) and expression.distribution == "normal":
        mean, sd = (_affine(operand, values) for operand in expression.operands)
        standard = expression._replace(operands=(ZERO, ONE))
        return Affine(mean.offset, mean.slopes | {standard: np.where(_known(sd) >= 0, sd.offset, np.nan)})
    if isinstance(expression, Draw):
        return Affine(0.0, {expression: 1.0})
    operands = operands_of(expression)
    if is_applied(expression, "negative"):
        return _affine(operands[0], values).scaled(-1.0)
    if is_applied(expression, "product"):
        return reduce(lambda form, factor: _times(form, factor, values), operands, Affine(1.0, {}))
    forms = [_affine(operand, values) for operand in operands]
    if is_applied(expression, "sum"):
        slopes: dict[Real | Draw, Any] = {}
        for form in forms:
            slopes |= {unknown: slopes.get(unknown, 0.0) + slope for unknown, slope in form.slopes.items()}
        return Affine(sum(form.offset for form in forms), slopes)
    if not is_applied(expression, "if"):
        raise NoClosedForm
    result = forms[-1]
    for condition, form in zip(map(_known, forms[-3::-2]), forms[-2::-2]):
        slopes = {
            unknown: _either(condition, form.slopes.get(unknown, 0.0), result.slopes.get(unknown, 0.0))
            for unknown in form.slopes | result.slopes
        }
        result = Affine(_either(condition, form.offset, result.offset), slopes)
    return result


def _times(form: Affine, factor: Expression, values: Values) -> Affine:
    if is_applied(factor, "reciprocal"):
        return form.scaled(1.0, _known(_affine(operands_of(factor)[0], values)))
    other = _affine(factor, values)
    return form.scaled(_known(other)) if form.slopes else other.scaled(form.offset)


def _known(form: Affine) -> Any:
    if form.slopes:
        raise NoClosedForm
    return form.offset


def _either(chance: Any, first: Any, second: Any) -> Any:
    """The first with this probability, and else the second. One whose probability is 0 may be undefined."""
    return np.where(chance == 0, 0.0, chance * first) + np.where(chance == 1, 0.0, (1 - chance) * second)


def normal_variance(form: Affine) -> Any:
    """The variance that its draws add up to. They must all be normal."""
    draws = {unknown: slope for unknown, slope in form.slopes.items() if isinstance(unknown, Draw)}
    if any(draw.distribution != "normal" for draw in draws):
        raise NoClosedForm
    return sum(np.square(slope) for slope in draws.values())


@np.errstate(all="ignore")
def log_probability(expression: Expression, relation: str, x: Any, values: Values) -> np.ndarray:
    """log P(expression RELATION x) for `<`, `<=`, `>` and `>=`, or the log of its density for `=`.

    It must be a shifted and scaled draw, a sum of normal ones, or a choice among such.
    """
    operands = operands_of(expression)
    if is_applied(expression, "if"):
        result = log_probability(operands[-1], relation, x, values)
        for condition, branch in zip(operands[-3::-2], operands[-2::-2]):
            fails, holds = chances(condition, values)
            chosen = log_probability(branch, relation, x, values)
            result = np.logaddexp(_weighed(holds, chosen), _weighed(fails, result))
        return result
    form = affine_form(expression, values)
    if not form.slopes and relation == "=" and variables_in(expression):
        raise NoClosedForm
    certain = np.log(COMPARISONS[relation](form.offset, np.asarray(x, float)))
    if not form.slopes:
        return certain
    draw, scale = next(iter(form.slopes.items()))
    scale = scale if len(form.slopes) == 1 else np.sqrt(normal_variance(form))
    if not isinstance(draw, Draw) or draws_in(*draw.operands):
        raise NoClosedForm
    distribution, z = DISTRIBUTIONS[draw.distribution], (x - form.offset) / scale
    parameters = [evaluate(operand, values) for operand in draw.operands]
    if relation == "=":
        if distribution.is_discrete:
            raise NoClosedForm
        spike = np.where(certain == 0, np.inf, certain)  # a probability of 1 must not pass for a density of 1
        return np.where(scale == 0, spike, distribution.log_density(z, parameters) - np.log(abs(scale)))
    is_below = np.equal("<" in relation, np.asarray(scale) > 0)
    if distribution.is_discrete:  # the last whole number that lies on the lower side
        z = np.where(is_below == ("=" in relation), np.floor(z + 1e-9), np.ceil(z - 1e-9) - 1)
    if is_below.all() or not is_below.any():
        found = distribution.log_tail(z, not is_below.all(), parameters)
    else:
        found = np.where(is_below, *(distribution.log_tail(z, upper, parameters) for upper in (False, True)))
    return np.where(scale == 0, certain, found)


def _weighed(chance: Any, log: Any) -> Any:
    return np.where(chance == 0, -np.inf, np.log(chance) + log)


@np.errstate(all="ignore")
def chances(condition: Expression, values: Values) -> tuple[Any, Any]:
    """The probabilities that a condition fails and that it holds.

    Each is worked out by itself, as 1 minus the other would lose a small one.
    No draw stands in two places, so the parts of a condition are independent given the variables.
    """
    if not (isinstance(condition, Apply) and draws_in(condition)):
        if isinstance(condition, Draw):
            raise NoClosedForm
        holds = evaluate(condition, values)
        return 1 - holds, holds
    operator, operands = condition
    if operator in COMPARISONS:
        left, right = operands
        if draws_in(right):
            left, right = applied("sum", left, applied("negative", right)), ZERO
        x = evaluate(right, values)
        if operator in ("=", "!="):
            below, above = (np.exp(log_probability(left, side, x, values)) for side in "<>")
            at_most, at_least = (np.exp(log_probability(left, side, x, values)) for side in ("<=", ">="))
            equal = np.where(below < 0.5, at_most - below, at_least - above)
            return (below + above, equal) if operator == "=" else (equal, below + above)
        opposite = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}[operator]
        return np.exp(log_probability(left, opposite, x, values)), np.exp(log_probability(left, operator, x, values))
    parts = [chances(operand, values) for operand in operands]
    if operator == "not":
        return parts[0][::-1]
    if operator == "if":
        branches = [*zip(parts[-3::-2], parts[-2::-2])]
    elif operator == "any":
        branches = [(part, (0.0, 1.0)) for part in parts[-2::-1]]
    elif operator == "all":
        branches = [(part[::-1], (1.0, 0.0)) for part in parts[-2::-1]]
    else:
        raise NoClosedForm
    result: Any = parts[-1]
    for (fails, holds), chosen in branches:
        result = [
            np.where(holds == 0, 0, holds * a) + np.where(fails == 0, 0, fails * b) for a, b in zip(chosen, result)
        ]
    return result[0], result[1]


def shares(expression: Expression, cuts: np.ndarray, values: Values) -> np.ndarray:
    """(*rows, cuts + 1): the probability of each bin. It is a difference within the nearer tail, to keep its digits."""
    rows = {name: np.asarray(column)[..., None] for name, column in values.items()}
    below, above = np.broadcast_arrays(*(np.exp(log_probability(expression, side, cuts, rows)) for side in ("<", ">=")))
    from_below, from_above = np.diff(below, prepend=0, append=1), -np.diff(above, prepend=1, append=0)
    is_low = np.concatenate([below <= 0.5, np.zeros((*below.shape[:-1], 1), bool)], -1)
    return np.maximum(np.where(is_low, from_below, from_above), 0.0)
