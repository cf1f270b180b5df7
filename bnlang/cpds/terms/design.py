"""What learning `logistic` and `linear` share: the terms to fit, their design matrix, and draws of coefficients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bnlang.core import CPD, Moments, Network, Variable
from bnlang.core.cpd.parameter_draws import Posterior
from bnlang.core.cpd.regression import FamilyRows, Passes
from bnlang.core.cpd.written import Term
from bnlang.cpds.terms.additive import AdditiveCPD, real_feature, state_features
from bnlang.cpds.terms.term_cpd import TermEstimator
from bnlang.errors import DataError, clipped


class Coefficients(NamedTuple):
    n: np.ndarray  # (): the number of cases
    values: np.ndarray


class AdditiveEstimator(TermEstimator[Any]):
    @cached_property
    def terms(self) -> list[Term]:
        """A slope for a real parent, and a term for each state of a discrete one but its first.

        A table that is learned again keeps the keys of its real parents, such as `age >= 65`.
        """
        held = [term for term in self.cpd.terms if not term.is_own] if isinstance(self.cpd, AdditiveCPD) else []
        terms = []
        for parent in self.parents:
            if parent.is_real:
                kept = [term for term in held if term.name == parent.name and not term.states]
                terms += kept or [Term(parent.name, [], 0.0)]
            else:
                terms += [Term(parent.name, [state], 0.0) for state in range(1, len(parent.states)) or [0]]
        return terms

    def features(self, cases: FamilyRows) -> np.ndarray:
        return design_matrix(self.terms, self.parents, cases)

    def with_numbers(self, cells: Sequence[Any], own: Sequence[Term], cases: float) -> CPD:
        """`cells` are the intercept's, and then each term's."""
        terms = (term._replace(value=cell) for term, cell in zip(self.terms, cells[1:]))
        return self.learned([Term("intercept", [], cells[0], is_own=True), *terms, *own], cases)

    def check_moments(self, moments: Moments) -> None:
        if not np.isfinite(moments.scatter).all():
            cause = f"the table of {clipped(self.name)} has values too large for a float to hold their variance"
            raise DataError(cause, "measure them in larger units")

    def nonnegative(self, statistic: Coefficients) -> Coefficients:
        return Coefficients(np.array(True), np.zeros(statistic.values.shape, bool))


def design_matrix(terms: Sequence[Term], parents: Sequence[Variable], cases: FamilyRows) -> np.ndarray:
    """(1 + terms, rows): a row of ones, and then each term's feature."""
    columns = {parent.name: (parent, column) for parent, column in zip(parents, cases.columns)}
    features = np.empty((1 + len(terms), len(cases.weights)))
    features[0] = 1
    for row, term in enumerate(terms, 1):
        features[row] = _feature(term, *columns[term.name])
    return features


def _feature(term: Term, parent: Variable, values: Any) -> Any:
    if parent.is_real:
        return real_feature(term, np.asarray(values))
    return values == term.states[0] if len(term.states) == 1 else state_features(term, parent)[values]


@np.errstate(over="ignore", invalid="ignore")
def moments_of(columns: np.ndarray, weights: np.ndarray) -> Moments:
    """Weighted moments of (..., columns, rows), which it overwrites. A constant column has a scatter of exactly 0."""
    n = weights.sum()
    if not n:
        return Moments.empty(columns.shape[:-2], columns.shape[-2])
    anchor = columns[..., weights.argmax()].copy()
    columns -= anchor[..., None]
    shift = columns @ weights / n
    columns -= shift[..., None]
    columns *= np.sqrt(weights)
    return Moments(np.full(columns.shape[:-2], n), anchor + shift, columns @ columns.mT)


class AdditivePosterior(Posterior):
    """Coefficients are (*draws, 1 + terms, width), with the intercept first."""

    cpd: Any

    def __init__(self, cpd: AdditiveCPD, network: Network, passes: Passes) -> None:
        super().__init__(cpd, network)
        self.terms = [term for term in cpd.terms if not term.is_own]
        cells = [cpd.own("intercept"), *(term.value for term in self.terms)]
        self.fitted = np.array([np.zeros(cpd.width) + cell for cell in cells])
        self.moments = passes(lambda cases: cases.summed(self._moments, len(cells)))
        self.sds = np.sqrt(np.diagonal(self.moments.scatter) / self.moments.n)

    def _moments(self, cases: FamilyRows) -> Moments:
        return moments_of(self.features(cases)[1:], cases.weights)

    def features(self, cases: FamilyRows) -> np.ndarray:
        return design_matrix(self.terms, [self.network.variables[name] for name in self.cpd.parents], cases)

    def sums(self, coefficients: np.ndarray, observed: Mapping[str, float]) -> np.ndarray:
        """(draws, *unobserved discrete parents, width), without the terms of unobserved real parents."""
        free = [name for name in self.cpd.discrete_parents if name not in observed]
        shape, variables = self.network.shape(free), self.network.variables
        values = {**observed, **dict(zip(free, np.indices(shape, sparse=True)))}
        features = np.zeros((1 + len(self.terms), *shape))
        features[0] = 1
        for row, term in enumerate(self.terms, 1):
            features[row] = _feature(term, variables[term.name], values[term.name]) if term.name in values else 0
        return np.moveaxis(np.tensordot(coefficients, features, (1, 0)), 1, -1)

    def with_cells(self, coefficients: np.ndarray, *own: Any) -> CPD:
        intercept, *cells = (coefficients if self.cpd.width > 1 else coefficients[:, 0]).tolist()
        first = self.cpd.terms[0]._replace(name="intercept", states=[], value=intercept, is_own=True, region=None)
        return replace(self.cpd, terms=(first, *(one._replace(value=v) for one, v in zip(self.terms, cells)), *own))
