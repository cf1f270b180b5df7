"""`x := FORMULA` where x is not declared, so that the formula decides its kind and its states."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bnlang.core import CPD, Kind, Variable
from bnlang.core.expressions import Expression, Lookup, draws_in, evaluate, parts_of, variables_in
from bnlang.core.labels import number_label
from bnlang.core.variables import check_state_count
from bnlang.cpds.formulas.decomposition import Lowering, distinct, expanded
from bnlang.cpds.formulas.discrete_formula import MOST_CHECKED, formula_cpd, lowered_cpd
from bnlang.cpds.formulas.formula_cells import Condition, Valued
from bnlang.cpds.formulas.real_formula import real_cpd
from bnlang.cpds.formulas.row_choice import RowChoice


def define(
    name: str,
    formula: Expression,
    is_condition: bool,
    variables: Mapping[str, Variable],
    positions: Mapping[str, int] | None = None,
) -> tuple[Variable, CPD]:
    """A new variable and its CPD. `positions` gives the order of `variables`, where the caller has it at hand."""
    positions = positions or {one: position for position, one in enumerate(variables)}
    parents = [variables[parent] for parent in variables_in(formula)]
    if is_condition:
        child = Variable(name, Kind.DISCRETE, ("no", "yes"))
        return child, formula_cpd(Condition(child, (formula,), 1), parents, positions)
    if any(parent.is_real for parent in parents) or any(draw.distribution != "binomial" for draw in draws_in(formula)):
        return Variable(name, Kind.REAL), real_cpd(name, [formula], RowChoice(), parents)
    lowering = Lowering(name, sorted(parents, key=lambda parent: positions[parent.name]))
    reduced = lowering.reduced([formula])
    numbers = _possible_values(formula, reduced[0], lowering).tolist()
    check_state_count(name, len(numbers))
    child = Variable(name, Kind.DISCRETE, tuple(map(number_label, numbers)))
    return child, lowered_cpd(Valued(child, (formula,), tuple(numbers)), reduced, lowering, parents)


def _possible_values(formula: Expression, reduced: Expression, lowering: Lowering) -> np.ndarray:
    """In rising order. A wide formula that names a variable twice may also get values whose probability is 0."""
    scope, names = lowering.scope(reduced), lowering.scope(formula)
    numbers, outcomes = distinct(evaluate(reduced, lowering.grid(scope)))
    is_tangled = len(names) < sum(isinstance(part, Lookup) for part in parts_of(formula)) or draws_in(formula)
    if lowering.factors and is_tangled and lowering.size(formula) * max(lowering.sizes.values()) <= MOST_CHECKED:
        last = lowering.certain_factor(scope, lowering.child, outcomes, len(numbers))
        possible = [(names, np.sign(values)) for names, values in (*lowering.factors, last)]
        numbers = numbers[expanded(possible, (lowering.child,)) > 0]
    defined = numbers[~np.isnan(numbers)]
    return defined if len(defined) else np.zeros(1)  # the cell then says why it has no value
