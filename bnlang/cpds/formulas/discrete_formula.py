"""A discrete variable whose cells are formulas. If they come to a small table, it becomes a `TabularCPD`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnlang.core import CPD, Factor, Network, Variable
from bnlang.core.cpd import Mechanism
from bnlang.core.cpd.listings import LabelledArray, Listing
from bnlang.core.expressions import Draw, Expression, Lookup, Real, Values, draws_in, grid, variables_in
from bnlang.core.probabilities import MAX_PARENTS, check_table_size
from bnlang.cpds.formulas.closed_forms import NoClosedForm
from bnlang.cpds.formulas.decomposition import SMALL, Lowering, aligned, expanded
from bnlang.cpds.formulas.formula_cells import MOST_LOST, Cell, Valued
from bnlang.cpds.formulas.mechanisms import kept_draws, new_name, standardised, with_noise
from bnlang.cpds.formulas.row_choice import RowChoice, first_case, report, wrong_cell
from bnlang.cpds.tabular import TabularCPD
from bnlang.cpds.terms.term_cpd import chain_links
from bnlang.errors import BnError, TooLarge, clipped

MOST_CHECKED = 4_000_000  # cells of a full table that is made only to see which values can occur


@dataclass(frozen=True, eq=False, repr=False)
class FormulaCPD(CPD):
    """What discrete and real formulas share. It is saved and shown as the text of its `origin`."""

    kind = "formula"
    takes_real_parents = True

    named: tuple[Variable, ...]  # the parents as the formulas name them: an indexed variable's members share formulas
    choice: RowChoice

    @property
    def is_learnable(self) -> bool:
        return False

    def by_own_names(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The parents' values, under the names that the formulas use."""
        return {own.name: values[name] for name, own in zip(self.parents, self.named) if name in values}

    def without(self, observed: Mapping[str, float], cpd: CPD) -> CPD:
        """Rename a CPD that was built from the formulas to this one's variables, less the observed parents."""
        parents = tuple(name for name in self.parents if name not in observed)
        real = tuple(name for name in self.real_parents if name not in observed)
        return replace(cpd, children=self.children, parents=parents, real_parents=real, origin=self.origin)

    def kept_draws(self, formulas: Sequence[Expression], changed: Set[str]) -> list[Draw] | None:
        return kept_draws(formulas, self.choice.axes, self.by_own_names(dict.fromkeys(changed)).keys())

    def drawn_noise(
        self, network: Network, draws: Sequence[Draw]
    ) -> tuple[list[tuple[Variable, CPD]], dict[Draw, Expression]]:
        """A variable for each draw, under the formulas' names, and what stands for each in a formula."""
        from bnlang.cpds.formulas.define import define  # which is built on this module

        names = (new_name(network, self.children[0], f"noise {at}") for at in range(1, len(draws) + 1))
        variables = {parent.name: parent for parent in self.named}
        noise = [define(name, draw, False, variables) for name, draw in zip(names, draws)]
        values = (Real(one.name) if one.is_real else Lookup(one.name, one.numbers) for one, _ in noise)
        return noise, dict(zip(draws, values))

    def as_mechanism(
        self, network: Network, noise: Sequence[tuple[Variable, CPD]], function: CPD, is_residual: bool = False
    ) -> Mechanism:
        """Rename the noise and the function, which use the formulas' names, to this CPD's variables."""
        (child,) = self.children
        names = {own.name: name for own, name in zip(self.named, self.parents)} | {function.children[0]: child}
        steps = [(network.variables[child], function.renamed(names))]
        return Mechanism([(variable, cpd.renamed(names)) for variable, cpd in noise], steps, is_residual)

    def listing(self, network: Network) -> Listing:
        return Listing([], [], 0, {"formula": self.origin.text if self.origin else ""})

    def labelled_arrays(self, network: Network) -> dict[str, LabelledArray]:
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class DiscreteFormulaCPD(FormulaCPD):
    """A formula with real parents, or with too many discrete ones to be a full table."""

    row_cells: tuple[Cell, ...]
    lowered: tuple[Factor, ...] = ()  # under the formulas' names; none if it has real parents
    stored: int = 0  # the cells of those factors

    @property
    def cells(self) -> int:
        return self.stored

    def factors(self, network: Network) -> list[Factor]:
        self._refuse_real_parents()
        links = chain_links(network, self.children[0], len(self.lowered) - 1)
        names = {own.name: name for own, name in zip(self.named, self.parents)}
        names |= zip((scope[-1] for scope, _ in self.lowered), links)
        return [(tuple([names[name] for name in scope]), values) for scope, values in self.lowered]

    def table(self, network: Network) -> np.ndarray:
        self._refuse_real_parents()
        shape = network.shape(self.parents + self.children)
        check_table_size(self.children[0], shape)
        return np.broadcast_to(expanded(self.factors(network), self.parents + self.children), shape)

    def probabilities_given(self, network: Network, parents: Values) -> np.ndarray:
        if not self.real_parents and draws_in(*self.row_cells[0].formulas):
            return super().probabilities_given(network, parents)
        return tabulated(self.row_cells, self.choice, self.named, self.by_own_names(parents))

    def log_density(self, network: Network, parents: Values, value: Any) -> np.ndarray:
        """A count with many states need not work out all the others."""
        cell = self.row_cells[0]
        if isinstance(cell, Valued) and cell.is_count and not self.choice.axes:
            found = cell.log_mass(value, self.by_own_names(parents))
            if not np.isnan(found).any():
                return found
        return super().log_density(network, parents, value)

    def with_observed(self, network: Network, observed: Mapping[str, float], moments_only: bool = False) -> CPD | None:
        if not self.real_parents:
            return self
        if not all(name in observed for name in self.real_parents):
            return None
        known = {name: observed[name] for name in self.real_parents}
        values, discrete = self.by_own_names(known), [parent for parent in self.named if not parent.is_real]
        names, shape = [parent.name for parent in discrete], [len(parent.states) for parent in discrete]
        if not self.choice.axes and math.prod(shape) > SMALL:
            declared = sorted(self.discrete_parents, key=network.positions.__getitem__)
            order = list(self.by_own_names(dict(zip(declared, range(len(declared))))).items())
            return self.without(known, formula_cpd(self.row_cells[0].given(values), discrete, dict(order)))
        table = tabulated(self.row_cells, self.choice, self.named, values | grid(names, shape))
        return self.without(known, TabularCPD(self.children, (), table))

    def is_certain(self, network: Network, known: Mapping[str, float]) -> bool:
        if self.real_parents:
            return all(cell.is_certain or cell.is_one_state for cell in self.row_cells)
        return super().is_certain(network, known)

    def mechanism(self, network: Network, changed: Set[str]) -> Mechanism | None:
        if not all(cell.is_certain or cell.is_one_state or draws_in(*cell.formulas) for cell in self.row_cells):
            return None
        draws = self.kept_draws([standardised(cell.formulas[0]) for cell in self.row_cells], changed)
        if draws is None:
            return None
        noise, values = self.drawn_noise(network, draws)
        cells = [
            replace(cell, formulas=tuple(with_noise(standardised(formula), values) for formula in cell.formulas))
            for cell in self.row_cells
        ]
        parents = [*self.named, *(variable for variable, _ in noise)]
        if self.real_parents:
            return self.as_mechanism(network, noise, with_real_parents(cells, self.choice, parents))
        positions = {parent.name: at for at, parent in enumerate(parents)}
        return self.as_mechanism(network, noise, formula_cpd(cells[0], parents, positions))

    def _refuse_real_parents(self) -> None:
        if self.real_parents:
            cause = f"{clipped(self.children[0])} has the real parent {clipped(self.real_parents[0])}"
            raise BnError(f"{cause}, so it has no table of probabilities", "declare that parent `in bins [CUT, ...]`")


def tabulated(cells: Sequence[Cell], choice: RowChoice, parents: Sequence[Variable], values: Values) -> np.ndarray:
    """(*cases, states), or an error that names the first case for which a cell is wrong."""
    child = cells[0].child
    try:
        rows = choice.each(values, lambda row, cases: cells[row].probabilities(cases), len(child.states))
    except NoClosedForm:
        raise _no_closed_form(child) from None
    if (is_wrong := np.isnan(rows).any(-1)).any():
        case = first_case(is_wrong, values)
        row = int(choice.rows(case))
        report(_wrong(cells[row], parents, case, row))
    return rows


def with_real_parents(cells: Sequence[Cell], choice: RowChoice, parents: Sequence[Variable]) -> CPD:
    try:
        for cell in cells:
            cell.probabilities({parent.name: 0 for parent in parents})
    except NoClosedForm:
        raise _no_closed_form(cells[0].child) from None
    names, real = tuple(one.name for one in parents), tuple(one.name for one in parents if one.is_real)
    return DiscreteFormulaCPD((cells[0].child.name,), names, tuple(parents), choice, tuple(cells), real_parents=real)


def formula_cpd(cell: Cell, parents: Sequence[Variable], positions: Mapping[str, int]) -> CPD:
    """The CPD that has one cell for all cases. `positions` are the parents' in the order declared."""
    if any(parent.is_real for parent in parents):
        return with_real_parents([cell], RowChoice(), parents)
    lowering = Lowering(cell.child.name, sorted(parents, key=lambda parent: positions[parent.name]))
    first = cell.formulas[0]
    if isinstance(first, Draw):  # its probabilities are the cell's, so it needs no helper
        return lowered_cpd(cell, (first._replace(operands=lowering.reduced(first.operands)),), lowering, parents)
    return lowered_cpd(cell, lowering.reduced(cell.formulas), lowering, parents)


def lowered_cpd(cell: Cell, formulas: tuple, lowering: Lowering, parents: Sequence[Variable]) -> CPD:
    """`formulas` are the cell's, as `lowering` has reduced them."""
    child, names = cell.child, tuple(parent.name for parent in parents)
    factors = (*lowering.factors, _last_factor(cell, replace(cell, formulas=formulas), lowering, parents))
    whole = DiscreteFormulaCPD((child.name,), names, tuple(parents), RowChoice(), (cell,), factors, lowering.stored)
    if len(names) > MAX_PARENTS or math.prod(lowering.shape(names)) > SMALL:
        return whole
    variables = (*names, child.name)
    table = expanded(factors, variables) if lowering.factors else aligned(*factors[0][::-1], variables)
    table = np.full((*lowering.shape(names), len(child.states)), table)
    return TabularCPD((child.name,), names, table, draws_from=whole if draws_in(*cell.formulas) else None)


def _last_factor(cell: Cell, reduced: Cell, lowering: Lowering, parents: Sequence[Variable]) -> Factor:
    scope, name, states = lowering.scope(*reduced.formulas), cell.child.name, len(cell.child.states)
    if reduced.is_certain:
        outcomes = np.broadcast_to(reduced.outcomes(lowering.grid(scope)), lowering.shape(scope))
        _require_unreachable(outcomes < 0, scope, cell, reduced, lowering, parents)
        return lowering.certain_factor(scope, name, np.maximum(outcomes, 0), states)
    try:
        rows = np.broadcast_to(reduced.probabilities(lowering.grid(scope, states)), (*lowering.shape(scope), states))
    except NoClosedForm:
        raise _no_closed_form(cell.child) from None
    _require_unreachable(np.isnan(rows).any(-1), scope, cell, reduced, lowering, parents)
    lowering.stored += rows.size
    return ((*scope, name), np.where(np.isnan(rows), 1 / states, rows))


def _require_unreachable(
    is_wrong: np.ndarray,
    scope: tuple[str, ...],
    cell: Cell,
    reduced: Cell,
    lowering: Lowering,
    parents: Sequence[Variable],
) -> None:
    """Helpers that share a parent, or that are drawn, have combinations that never occur. Only those may be wrong."""
    if not is_wrong.any():
        return
    case = first_case(is_wrong, lowering.grid(scope))
    if not lowering.factors:
        raise _wrong(cell, parents, case)
    names = lowering.scope(*cell.formulas)
    witness = dict.fromkeys(names, 0) | lowering.parents_behind(case)
    has_draws = bool(draws_in(*cell.formulas))
    if not has_draws and np.isnan(cell.probabilities(witness)).any():
        raise _wrong(cell, parents, witness)
    if lowering.size(*cell.formulas) * max(lowering.sizes.values()) > MOST_CHECKED:
        cause = f"the formula of {clipped(cell.child.name)} is too wide to check, and may be one that"
        raise TooLarge(f"{cause} {reduced.complaint(case)}", "guard that part with `if`, by the very sum that it uses")
    chance = expanded([*lowering.factors, (scope, is_wrong.astype(float))], names)
    if (chance > MOST_LOST * has_draws).any():
        witness = first_case(chance > MOST_LOST * has_draws, lowering.grid(names))
        raise _wrong(cell, parents, witness)


def _wrong(cell: Cell, parents: Sequence[Variable], case: Values, row: int = 0) -> BnError:
    named = set(variables_in(*cell.formulas))
    shown = {parent: case[parent.name] for parent in parents if parent.name in named}
    return wrong_cell(clipped(cell.child.name), cell.complaint(case), shown, row)


def _no_closed_form(child: Variable) -> BnError:
    cause = f"the probabilities of {clipped(child.name)} cannot be worked out from the draws in this formula"
    return BnError(cause, "give the draws a real variable of their own, as in `noise := gamma(shape=2, scale=1)`")
