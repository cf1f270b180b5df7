"""The numbers at which a real variable has a probability, and not a density: a loss of 0, or any `floor(x)`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bnlang.core import Network
from bnlang.core.expressions import COMPARISONS, Apply, Draw, Expression, Real, are_equal, evaluate, is_constant
from bnlang.core.expressions.distributions import DISTRIBUTIONS

_STEPS = {*COMPARISONS, "floor", "round", "any", "all", "not"}  # operators whose values are whole numbers


def has_mass_at(network: Network, name: str, values: Any) -> np.ndarray:
    """For each of these values, whether it is one. A value that the variable never takes may count as one too."""
    pending, seen = [name], {name}
    for one in pending:
        parents = network.tables[one].closed_form.continuous_in
        if parents is None:
            return is_among(values, network.tables[name].closed_form.point_masses)
        pending += set(parents) - seen
        seen.update(parents)
    return np.ones(np.shape(values), bool)


def is_among(values: Any, masses: Sequence[float]) -> np.ndarray:
    """But for rounding, as formulas compare numbers. The masses are in rising order."""
    padded, places = np.array([np.nan, *masses, np.nan]), np.searchsorted(masses, values)
    return np.asarray(are_equal(padded[places], values) | are_equal(padded[places + 1], values))


def constant_outcomes(formula: Expression) -> list[float]:
    """The numbers among the branches of a choice, or the operands of `min` and `max`."""
    if is_constant(formula):
        return [float(evaluate(formula))]
    if not (isinstance(formula, Apply) and formula.operator in ("if", "min", "max")):
        return []
    return [number for operand in _valued_operands(formula) for number in constant_outcomes(operand)]


def continuous_inputs(formula: Expression) -> Iterator[Real | Draw]:
    """The real variables and continuous draws whose values come through, rather than being rounded or compared."""
    if isinstance(formula, Real) or (isinstance(formula, Draw) and not DISTRIBUTIONS[formula.distribution].is_discrete):
        yield formula
    elif isinstance(formula, Apply) and formula.operator not in _STEPS:
        for operand in _valued_operands(formula):
            yield from continuous_inputs(operand)


def _valued_operands(formula: Apply) -> tuple[Expression, ...]:
    """Without the conditions of a choice."""
    operands = formula.operands
    return (*operands[1::2], operands[-1]) if formula.operator == "if" else operands
