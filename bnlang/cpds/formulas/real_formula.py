"""A real variable with any formula of its parents and of draws. A linear normal one becomes a `LinearGaussianCPD`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnlang.core import CPD, Kind, Network, Variable
from bnlang.core.cpd import ClosedForm, Mechanism
from bnlang.core.expressions import (
    Draw,
    Expression,
    Real,
    Values,
    evaluate,
    grid,
    uniform_count,
    variables_in,
    why_undefined,
)
from bnlang.core.probabilities import MAX_PARENTS
from bnlang.cpds.formulas.closed_forms import NoClosedForm, affine_form, log_probability, normal_variance
from bnlang.cpds.formulas.discrete_formula import MOST_CHECKED, FormulaCPD
from bnlang.cpds.formulas.mechanisms import new_name, solved, standardised, with_noise
from bnlang.cpds.formulas.point_masses import constant_outcomes, continuous_inputs, is_among
from bnlang.cpds.formulas.row_choice import RowChoice, first_case, report, wrong_cell
from bnlang.cpds.gaussian.linear_gaussian import LinearGaussianCPD
from bnlang.cpds.gaussian.normal import check_variance
from bnlang.errors import clipped

_VALUE = "\0"  # among the parents' values, the child's; and with a number after it, a column of uniform numbers


@dataclass(frozen=True, eq=False, repr=False)
class RealFormulaCPD(FormulaCPD):
    is_real = True

    formulas: tuple[Expression, ...]  # one for each row

    @cached_property
    def uniform_count(self) -> int:
        return uniform_count(*self.formulas)

    def draw(self, network: Network, parents: Values, uniforms: np.ndarray) -> np.ndarray:
        shape = uniforms.shape[:-1]
        columns = {f"{_VALUE}{column}": uniforms[..., column] for column in range(self.uniform_count)}
        return self._drawn(self.by_own_names(parents) | columns | {_VALUE: np.broadcast_to(0.0, shape)})

    @cached_property
    def closed_form(self) -> ClosedForm:
        masses = {mass for formula in self.formulas for mass in constant_outcomes(formula)}
        inputs = {one for formula in self.formulas for one in continuous_inputs(formula)}
        masses.update(self._certain_values() if inputs else ())
        parents = [name for own, name in zip(self.named, self.parents) if Real(own.name) in inputs]
        is_count = not inputs and self.uniform_count > 0
        log_tail = self._log if self._has_closed_form("<") else None
        has_density = bool(log_tail) if is_count else self._has_closed_form("=")
        return ClosedForm(has_density, log_tail, None, sorted(masses), parents if len(parents) == len(inputs) else None)

    @np.errstate(all="ignore")
    def _certain_values(self) -> list[float]:
        """Those that it takes in states that scale all its unknowns by 0, as `failed*lognormal(...)` does."""
        states = self._states(1)
        if states is None or not states.keys() >= {*variables_in(*self.choice.axes)}:
            return []

        def certain(row: int, values: Values) -> np.ndarray:
            try:
                form = affine_form(self.formulas[row], values)
            except NoClosedForm:
                return np.array(np.nan)
            return np.where(sum(map(abs, form.slopes.values())) == 0, form.offset, np.nan)

        found = self.choice.each(states, certain)
        return list(np.unique(found[np.isfinite(found)]))

    def _has_closed_form(self, relation: str) -> bool:
        try:
            for formula in self.formulas:
                log_probability(formula, relation, 0.0, {parent.name: 0 for parent in self.named})
        except NoClosedForm:
            return False
        return True

    def log_density(self, network: Network, parents: Values, value: np.ndarray | float) -> np.ndarray:
        """At a point mass, such as a loss of 0 or any value of a count, it is that one's probability."""
        if self.closed_form.continuous_in == []:
            return self._log_mass(network, parents, value)
        logs, is_mass = self._log(network, parents, "=", value), is_among(value, self.closed_form.point_masses)
        return np.where(is_mass, self._log_mass(network, parents, value), logs) if is_mass.any() else logs

    def _log_mass(self, network: Network, parents: Values, value: np.ndarray | float) -> np.ndarray:
        """A difference within the nearer tail, to keep its digits."""
        below, at_most, above, at_least = (
            np.exp(self._log(network, parents, relation, value)) for relation in ("<", "<=", ">", ">=")
        )
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(np.where(below < 0.5, at_most - below, at_least - above), 0))

    def with_observed(self, network: Network, observed: Mapping[str, float], moments_only: bool = False) -> CPD | None:
        known = {name: observed[name] for name in self.real_parents if name in observed}
        gaussian = self.as_linear_gaussian(self.by_own_names(known), may_be_certain=moments_only)
        return gaussian and self.without(known, gaussian)

    @np.errstate(all="ignore")
    def as_linear_gaussian(self, known: Mapping[str, float], may_be_certain: bool = False) -> LinearGaussianCPD | None:
        """Under the formulas' names, given these real parents. A row that is one certain number is no normal."""
        real = tuple(parent.name for parent in self.named if parent.is_real and parent.name not in known)
        states = self._states(len(real) + 2)
        if states is None or not set(real).isdisjoint(variables_in(*self.choice.axes)):
            return None

        def parameters(row: int, values: Values) -> np.ndarray:
            form = affine_form(self.formulas[row], values)
            slopes, variance = [form.slopes.get(Real(name), 0.0) for name in real], normal_variance(form)
            for unknown, sd in form.slopes.items():
                if isinstance(unknown, Draw) and not known:
                    check_variance(self.children[0], variance, abs(sd) > 0)
            return np.stack(np.broadcast_arrays(form.offset, variance, *slopes), -1)

        try:
            found = self.choice.each({**states, **known}, parameters, len(real) + 2)
        except NoClosedForm:
            return None
        if not (np.isfinite(found).all() and (may_be_certain or found[..., 1:].any(-1).all())):
            return None
        parents = tuple(parent.name for parent in self.named if parent.name not in known)
        mean, slopes, cov = found[..., :1].copy(), found[..., None, 2:].copy(), found[..., None, 1:2].copy()
        n = np.full(found.shape[:-1], np.nan)
        return LinearGaussianCPD(self.children, parents, real, mean, slopes, cov, n, is_derived=True)

    def mechanism(self, network: Network, changed: Set[str]) -> Mechanism | None:
        formulas = list(map(standardised, self.formulas))
        if (draws := self.kept_draws(formulas, changed)) is None:
            return None
        child = Variable(new_name(network, self.children[0], "value"), Kind.REAL)
        noise, values = self.drawn_noise(network, draws)
        inverses = [[solved(formula, draw, Real(child.name)) for formula in formulas] for draw in draws]
        is_residual = all(variable.is_real and all(rows) for (variable, _), rows in zip(noise, inverses))
        if is_residual:
            noise = [
                (variable, real_cpd(variable.name, [*filter(None, rows)], self.choice, [*self.named, child]))
                for (variable, _), rows in zip(noise, inverses)
            ]
        parents = [*self.named, *(variable for variable, _ in noise)]
        function = real_cpd(child.name, [with_noise(formula, values) for formula in formulas], self.choice, parents)
        return self.as_mechanism(network, noise, function, is_residual)

    def check(self) -> None:
        """Refuse a formula that is undefined for some states. With real parents, only their draws can show that."""
        if not self.real_parents and (states := self._states(1)) is not None:
            self._drawn(states | {f"{_VALUE}{column}": 0.4321 for column in range(self.uniform_count)})

    def _states(self, width: int) -> dict | None:
        """Every combination of the discrete parents, unless they are too many."""
        sizes = {parent.name: len(parent.states) for parent in self.named if not parent.is_real}
        fits = len(sizes) <= MAX_PARENTS and math.prod(sizes.values()) * width <= MOST_CHECKED
        return grid(sizes, sizes.values()) if fits else None

    def _drawn(self, values: Values) -> np.ndarray:
        found = self.choice.each(values, lambda row, cases: evaluate(self.formulas[row], cases, self._uniforms(cases)))
        return self._defined(found, values)

    def _uniforms(self, values: Values) -> np.ndarray | None:
        columns = [values.get(f"{_VALUE}{column}", 0.5) for column in range(self.uniform_count)]
        return np.stack(columns, -1) if columns else None

    def _log(self, network: Network, parents: Values, relation: str, value: np.ndarray | float) -> np.ndarray:
        values = self.by_own_names(parents) | {_VALUE: value}
        found = self.choice.each(
            values, lambda row, cases: log_probability(self.formulas[row], relation, cases[_VALUE], cases)
        )
        return self._defined(found, values)

    def _defined(self, found: np.ndarray, values: Values) -> np.ndarray:
        if not np.isnan(found).any():
            return found
        case = first_case(np.isnan(found), values)
        row = int(self.choice.rows(case))
        named = set(variables_in(self.formulas[row]))
        shown = {parent: case[parent.name] for parent in self.named if parent.name in named}
        complaint = why_undefined(self.formulas[row], case, self._uniforms(case))[1]
        report(wrong_cell(clipped(self.children[0]), complaint, shown, row))
        return found


def real_cpd(child: str, formulas: Sequence[Expression], choice: RowChoice, parents: Sequence[Variable]) -> CPD:
    names, real = tuple(one.name for one in parents), tuple(one.name for one in parents if one.is_real)
    cpd = RealFormulaCPD((child,), names, tuple(parents), choice, tuple(formulas), real_parents=real)
    if gaussian := cpd.as_linear_gaussian({}):
        return replace(gaussian, draws_from=cpd if cpd.uniform_count else None)
    cpd.check()
    return cpd
