"""Formulas with draws, as functions of the parents and of noise that two worlds share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set

from bnlang.core import Network
from bnlang.core.expressions import (
    ONE,
    ZERO,
    Draw,
    Expression,
    applied,
    draws_in,
    is_applied,
    mapped,
    operands_of,
    variables_in,
)


def new_name(network: Network, name: str, role: str) -> str:
    """`pay (noise 1)`, or the like if the network has a variable of that name."""
    while (found := f"{name} ({role})") in network.variables:
        role += "'"
    return found


def standardised(formula: Expression) -> Expression:
    """With each normal draw written as `mean + sd × a standard normal`."""
    formula = mapped(standardised, formula)
    if not (isinstance(formula, Draw) and formula.distribution == "normal"):
        return formula
    mean, sd = formula.operands
    return applied("sum", mean, applied("product", sd, formula._replace(operands=(ZERO, ONE))))


def kept_draws(formulas: Sequence[Expression], axes: Sequence[Expression], changed: Set[str]) -> list[Draw] | None:
    """The outermost draws in the rows of a table, or None if a change to these parents would change one.

    `axes` choose the row.
    """
    by_row = [_outermost(formula) for formula in formulas]
    draws = list(dict.fromkeys(draw for row in by_row for draw in row))
    swaps_draws = not changed.isdisjoint(variables_in(*axes)) and len({*map(frozenset, filter(None, by_row))}) > 1
    return None if swaps_draws or not changed.isdisjoint(variables_in(*draws)) else draws


def _outermost(formula: Expression) -> list[Draw]:
    return (
        [formula] if isinstance(formula, Draw) else [one for part in operands_of(formula) for one in _outermost(part)]
    )


def with_noise(formula: Expression, noise: Mapping[Draw, Expression]) -> Expression:
    return noise[formula] if isinstance(formula, Draw) else mapped(lambda part: with_noise(part, noise), formula)


def solved(formula: Expression, draw: Draw, value: Expression) -> Expression | None:
    """What a draw must have been for the formula to have this value, or the draw itself where it played no part.

    None unless the formula only shifts and scales it, and no other draw is mixed with it.
    """
    operands = operands_of(formula)
    if formula == draw:
        return value
    if draw not in draws_in(formula):
        return draw
    if is_applied(formula, "if") and not draws_in(*operands[:-1:2]):
        last = len(operands) - 1
        parts = [solved(one, draw, value) if at % 2 or at == last else one for at, one in enumerate(operands)]
        return None if None in parts else applied("if", *filter(None, parts))
    inner, *mixed = (operand for operand in operands if draws_in(operand))
    others = [operand for operand in operands if operand is not inner]
    if mixed:
        return None
    if is_applied(formula, "negative"):
        return solved(inner, draw, applied("negative", value))
    if is_applied(formula, "sum"):
        return solved(inner, draw, applied("sum", value, *(applied("negative", other) for other in others)))
    if is_applied(formula, "product"):
        scale = applied("product", *others)
        found = solved(inner, draw, applied("product", value, applied("reciprocal", scale)))
        return applied("if", applied("=", scale, ZERO), draw, found) if found and variables_in(scale) else found
    return None
