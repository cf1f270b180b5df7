"""A utility of an influence diagram, as a table or a formula. It is a variable, so that any query can name it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from bnlang.core import CPD, Factor, Kind, Network, Variable
from bnlang.core.cpd import ClosedForm
from bnlang.core.cpd.listings import LabelledArray, Listing
from bnlang.core.cpd.written import Amounts
from bnlang.core.expressions import (
    Expression,
    Real,
    Values,
    evaluate,
    grid,
    is_applied,
    operands_of,
    substituted,
    variables_in,
)
from bnlang.core.labels import number_label
from bnlang.core.probabilities import check_table_size
from bnlang.cpds.formulas.closed_forms import NoClosedForm, affine_form
from bnlang.cpds.formulas.decomposition import Lowering, distinct
from bnlang.cpds.formulas.discrete_formula import MOST_CHECKED
from bnlang.cpds.formulas.real_formula import RealFormulaCPD
from bnlang.cpds.formulas.row_choice import RowChoice
from bnlang.errors import BnError, clipped, listing

_MOST_TABULATED = 2**16  # combinations of parents, up to which one formula becomes a table


class UtilityTerm(NamedTuple):
    """One of the parts that add up to a utility."""

    variables: tuple[str, ...]  # discrete
    values: np.ndarray  # an axis for each variable
    real: str | None = None  # a real variable, of which the values are the coefficient


class NotLinear(BnError):
    """A utility's expectation does not follow from the means of its real parents."""


class Utility(CPD):
    """What the kinds of `U` table share."""

    kind = role = "utility"
    takes_real_parents = True

    def __repr__(self) -> str:
        return "U" + super().__repr__()[1:]

    def terms(self, observed: Mapping[str, float]) -> tuple[list[UtilityTerm], list[Factor]]:
        """Its terms, once these real variables have these values; and the factors of any helpers that they name."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class UtilityTable(Utility):
    """Its variable is discrete, and the states are the values that it can take."""

    values: np.ndarray  # (*parents)

    @property
    def cells(self) -> int:
        return self.values.size

    def terms(self, observed: Mapping[str, float]) -> tuple[list[UtilityTerm], list[Factor]]:
        return [UtilityTerm(self.parents, self.values)], []

    def table(self, network: Network) -> np.ndarray:
        numbers, outcomes = distinct(self.values)
        return (outcomes[..., None] == np.arange(len(numbers))).astype(float)

    def written(self, network: Network) -> Amounts:
        return Amounts(self.values)

    def listing(self, network: Network) -> Listing:
        keys = product(*network.states(self.parents).values())
        rows = ([*key, value] for key, value in zip(keys, self.values.flat))
        return Listing([*self.parents, "utility"], rows, self.values.size, {"values": self.values})

    def labelled_arrays(self, network: Network) -> dict[str, LabelledArray]:
        return {self.children[0]: LabelledArray(network.states(self.parents), ["utility"], self.values[..., None])}


class RealUtilityTable(UtilityTable):
    """A table with so many different values that its variable is real, rather than having a state for each."""

    is_real = True
    uniform_count = 0
    closed_form = ClosedForm(continuous_in=())

    def draw(self, network: Network, parents: Values, uniforms: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.values[tuple(parents[name] for name in self.parents)], uniforms.shape[:-1])


class UtilityFormula(Utility, RealFormulaCPD):
    """A utility with real parents, or with too many discrete ones for a table. Its variable is real."""

    def terms(self, observed: Mapping[str, float]) -> tuple[list[UtilityTerm], list[Factor]]:
        known = self.by_own_names(observed)
        discrete = [parent for parent in self.named if not parent.is_real]
        reals = [parent.name for parent in self.named if parent.is_real and parent.name not in known]
        lowering = Lowering(self.children[0], discrete)
        if self.choice.axes:
            terms = self._affine_terms(self.formulas, self.choice, tuple(lowering.sizes), lowering, known, reals)
        else:
            terms = []
            for part in _summands(substituted(self.formulas[0], known)):
                unknown = [name for name in variables_in(part) if name in reals]
                formulas = (part,) if unknown else lowering.reduced([part])
                terms += self._affine_terms(formulas, self.choice, lowering.scope(*formulas), lowering, {}, unknown)
        names = {own.name: name for own, name in zip(self.named, self.parents)}
        names |= {helper: self.children[0] + helper for *_, helper in (scope for scope, _ in lowering.factors)}
        terms = [
            UtilityTerm(tuple(map(names.__getitem__, scope)), values, real and names[real])
            for scope, values, real in terms
        ]
        return terms, [(tuple(map(names.__getitem__, scope)), values) for scope, values in lowering.factors]

    def _affine_terms(
        self,
        formulas: Sequence[Expression],
        choice: RowChoice,
        scope: tuple[str, ...],
        lowering: Lowering,
        known: Mapping[str, float],
        reals: Sequence[str],
    ) -> list[UtilityTerm]:
        def coefficients(row: int, values: Values) -> np.ndarray:
            form = affine_form(formulas[row], values)
            return np.stack(np.broadcast_arrays(form.offset, *(form.slopes.get(Real(one), 0.0) for one in reals)), -1)

        try:
            if not set(reals).isdisjoint(variables_in(*choice.axes)):
                raise NoClosedForm
            found = choice.each({**lowering.grid(scope, len(reals) + 1), **known}, coefficients, len(reals) + 1)
        except NoClosedForm:
            cause = f"{self} is not linear in {listing(reals)}, so its expectation has no exact value"
            raise NotLinear(cause, "give that variable's value, or declare it with a few numbers for states") from None
        if np.isnan(found).any():
            cause = f"the formula of {clipped(self.children[0])} is undefined for some values of its parents"
            raise BnError(cause, "give those cases their own value, with `if`")
        return [UtilityTerm(scope, found[..., at], real) for at, real in enumerate([None, *reals])]


def utility_table(name: str, parents: Sequence[str], values: np.ndarray) -> tuple[Variable, Utility]:
    """A utility's variable and its CPD, from a value for each combination of the parents' states."""
    numbers = distinct(values)[0].tolist()
    if len(numbers) * values.size > MOST_CHECKED:
        return Variable(name, Kind.REAL), RealUtilityTable((name,), tuple(parents), values)
    variable = Variable(name, Kind.DISCRETE, tuple(map(number_label, numbers)))
    return variable, UtilityTable((name,), tuple(parents), values)


def utility(
    name: str, formulas: Sequence[Expression], choice: RowChoice, parents: Sequence[Variable]
) -> tuple[Variable, Utility]:
    """A utility's variable and its CPD, from a formula for each row. It becomes a table unless that is too wide."""
    names, real = tuple(one.name for one in parents), tuple(one.name for one in parents if one.is_real)
    cpd = UtilityFormula((name,), names, tuple(parents), choice, tuple(formulas), real_parents=real)
    shape = [len(parent.states) for parent in parents]
    if real or (not choice.axes and (len(shape) > 30 or np.prod(shape, dtype=float) > _MOST_TABULATED)):
        if not real:
            cpd.terms({})  # which refuses a formula that is undefined
        return Variable(name, Kind.REAL), cpd
    check_table_size(name, [*shape, 1])
    if variables_in(*formulas):
        values = cpd.draw(None, grid(names, shape), np.zeros((*shape, 0)))  # type: ignore[arg-type]
    else:
        values = np.array([evaluate(formula) for formula in formulas])[choice.matches]
    return utility_table(name, names, np.broadcast_to(values + 0.0, shape))


def _summands(formula: Expression) -> list[Expression]:
    if not is_applied(formula, "sum"):
        return [formula]
    return [part for operand in operands_of(formula) for part in _summands(operand)]
