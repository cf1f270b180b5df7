"""Linear regression: a normal whose mean is the sum of the terms."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Set

import numpy as np

from bnlang.core.cpd import CPD, Mechanism
from bnlang.core.cpd.parameter_draws import DrawRequest, Posterior
from bnlang.core.cpd.regression import FamilyRows, FitSums, Passes
from bnlang.core.cpd.written import Term
from bnlang.core.expressions import Draw, Expression, Lookup, Number, Real, Values, applied
from bnlang.core.network import Network
from bnlang.core.normals import VARIANCE_FLOOR, Moments, Normals
from bnlang.core.variables import Variable
from bnlang.cpds.formulas.real_formula import RealFormulaCPD
from bnlang.cpds.formulas.row_choice import RowChoice
from bnlang.cpds.gaussian.linear_gaussian import LinearGaussianCPD
from bnlang.cpds.gaussian.normal import LeastSquaresFit, NormalCPD, check_variance
from bnlang.cpds.terms.additive import LARGE_TABLE, AdditiveCPD, check_sd, check_slope, require_sd, state_features
from bnlang.cpds.terms.design import AdditiveEstimator, AdditivePosterior, Coefficients, moments_of
from bnlang.cpds.terms.term_cpd import TermEstimator, described
from bnlang.errors import BnError


class LinearCPD(AdditiveCPD, NormalCPD):
    kind = keyword = "linear"
    own_rows = ("intercept", "sd")
    example_row = "{}=STATE: NUMBER"

    @classmethod
    def check_header(cls, child: Variable, state: int | None) -> None:
        if not child.is_real:
            raise BnError(
                f"a linear table is for a real variable, and {described(child)}", "use `logistic` or `ranked`"
            )

    @classmethod
    def check_term(cls, term: Term, child: Variable, parent: Variable | None, state: int | None) -> None:
        check_slope(term, parent)
        if isinstance(term.value, list):
            raise BnError("a row of a linear table gives one number")
        if not parent and term.name == "sd":
            check_sd(term)

    @classmethod
    def from_terms(cls, child: Variable, parents: Sequence[Variable], state: int | None, terms: list[Term]) -> CPD:
        require_sd(child, terms)
        return super().from_terms(child, parents, state, terms)

    @property
    def is_linear_gaussian(self) -> bool:
        """Not if it is too large to hold a mean for each row, as `densities` would."""
        return math.prod(self.sizes) <= LARGE_TABLE and all(term.region is None for term in self.terms)

    def with_observed(self, network: Network, observed: Mapping[str, float], moments_only: bool = False) -> CPD | None:
        left = self if self.is_linear_gaussian else self.without(network, observed)
        return left if left.is_linear_gaussian else None

    def densities(self, network: Network, parent_means: np.ndarray, parent_variances: np.ndarray) -> Normals:
        shape, variance = network.shape(self.discrete_parents), self.own("sd") ** 2
        written = {term.name: term.value for term in self.terms if not term.is_own}
        mean, slopes = self.all_sums(network), np.array([written[name] for name in self.real_parents], float)
        with np.errstate(all="ignore"):
            centre, spread = mean.mean() + slopes @ parent_means, mean.var() + slopes**2 @ parent_variances + variance
        check_variance(self.children[0], spread)
        rows = np.broadcast_to(slopes, (*shape, 1, len(slopes))), np.broadcast_to(variance, (*shape, 1, 1))
        return Normals(mean, *rows, np.zeros(1, bool), np.array([centre]), np.array([spread]))

    def mean_and_sd(self, network: Network, parents: Values) -> tuple[np.ndarray, float]:
        return self.sums(network, parents)[..., 0], self.own("sd")

    def posterior(self, network: Network, passes: Passes) -> Posterior:
        return LinearPosterior(self, network, passes)

    def mechanism(self, network: Network, changed: Set[str]) -> Mechanism | None:
        parts: list[Expression] = [Lookup(name, tuple(rows[:, 0])) for name, rows in self.addends(network).items()]
        for term in self.terms:
            if not term.is_own and term.name in self.real_parents:
                feature = Real(term.name) if term.region is None else term.region.condition(term.name)
                parts.append(applied("product", Number(float(np.ravel(term.value)[0])), feature))
        normal = Draw("normal", (applied("sum", Number(self.own("intercept")), *parts), Number(self.own("sd"))), 0)
        named = tuple(network.variables[name] for name in self.parents)
        formula = RealFormulaCPD(self.children, self.parents, named, RowChoice(), (normal,))
        return formula.mechanism(network, changed)

    @classmethod
    def learner(cls) -> type[TermEstimator]:
        return LinearEstimator


class LinearEstimator(AdditiveEstimator):
    """Least squares, from the moments of the features and the child. Its values end with the log of the sd."""

    def __init__(self, cpd: CPD, network: Network, confidence: float | None = None) -> None:
        super().__init__(cpd, network, confidence)
        self._is_unbiased = network.unbiased
        self.update_mend += "; or write `= ?` in its place and learn again, for a full table that can be updated"

    @property
    def statistic_shape(self) -> tuple[int, ...]:
        return (len(self.terms) + 1,) * 2

    def start(self, passes: Passes) -> Coefficients:
        moments = passes(self.moments)
        self.check_moments(moments)
        sds = np.sqrt(np.diagonal(moments.scatter) / (moments.n or 1))
        self._sds = np.where(sds > 0, sds, 1.0)  # of each feature, and then the child
        return self._least_squares(moments)

    def moments(self, cases: FamilyRows) -> Moments:
        def of_chunk(chunk: FamilyRows) -> Moments:
            return moments_of(np.vstack([self.features(chunk)[1:], chunk.columns[-1]]), chunk.weights)

        return cases.summed(of_chunk, len(self.terms) + 1)

    def _least_squares(self, moments: Moments) -> Coefficients:
        """With too few cases to leave a residual, the sd is the child's overall one."""
        intercept, slopes, residual = moments.regression(len(self.terms))
        overall, spare = self._sds[-1] ** 2, moments.n - 1 - np.count_nonzero(slopes)
        variance = residual.item() * (moments.n / spare if self._is_unbiased else 1) if spare >= 1 else overall
        log_sd = 0.5 * math.log(max(variance, VARIANCE_FLOOR * overall))
        return Coefficients(np.array(moments.n), np.concatenate([intercept, slopes[0], [log_sd]]))

    def sums(self, statistic: Coefficients, cases: FamilyRows) -> FitSums:
        n, mean, scatter = moments = self.moments(cases)
        intercept, *slopes, log_sd = statistic.values
        residual = np.append(np.negative(slopes), 1)  # maps the columns to the child's noise, plus the intercept
        squares = residual @ scatter @ residual + n * (residual @ mean - intercept) ** 2
        return FitSums(float(-n * log_sd - 0.5 * squares / math.exp(2 * log_sd)), moments)

    def improved(self, statistic: Coefficients, parts: Moments) -> Coefficients:
        return self._least_squares(parts)

    def units(self, statistic: Coefficients, case: float) -> Coefficients:
        return Coefficients(statistic.n + case, np.concatenate([self._sds[-1:], self._sds[-1] / self._sds[:-1], [1]]))

    def fit(self, statistic: Coefficients) -> CPD:
        *cells, log_sd = statistic.values.tolist()
        return self.with_numbers(cells, [Term("sd", [], math.exp(log_sd), is_own=True)], float(statistic.n))


class LinearPosterior(AdditivePosterior):
    def __init__(self, cpd: AdditiveCPD, network: Network, passes: Passes) -> None:
        super().__init__(cpd, network, passes)
        self._fit = LeastSquaresFit.of(
            self.moments.n, self.moments.mean, self.moments.scatter, self.sds, np.array([[cpd.own("sd") ** 2]])
        )
        self.has_addends = all(term.region is None for term in self.terms)

    def _coefficients(self, draws: DrawRequest) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the coefficients, and of the residual variance."""
        shift, tilts, cov = self._fit.draw(draws, self.network.unbiased)
        return self.fitted + np.concatenate([shift[..., None], tilts.mT], -2), cov

    def addends(self, draws: DrawRequest) -> list[np.ndarray]:
        intercept, *coefficients = self._coefficients(draws)[0][..., 0].T
        sizes = self.network.shape(self.cpd.parents)
        found = {name: np.zeros(draws.shape + (size,) * bool(size)) for name, size in zip(self.cpd.parents, sizes)}
        for term, coefficient in zip(self.terms, coefficients):
            parent = self.network.variables[term.name]
            found[term.name] += coefficient if parent.is_real else np.outer(coefficient, state_features(term, parent))
        return [intercept, *found.values()]

    def cells(self, observed: Mapping[str, float]) -> float:
        has_steps = any(term.region is not None and term.name not in observed for term in self.terms)
        return math.inf if has_steps else super().cells(observed) + len(self.terms)

    def draw(self, draws: DrawRequest) -> CPD:
        cpd, (coefficients, cov) = self.cpd, self._coefficients(draws)
        if not draws.axis:
            sd = next(term for term in cpd.terms if term.is_own and term.name == "sd")
            return self.with_cells(coefficients, sd._replace(value=math.sqrt(cov.item())))
        mean = self.sums(coefficients, draws.observed)
        real_parents = tuple(name for name in cpd.real_parents if name not in draws.observed)
        places = {term.name: place for place, term in enumerate(self.terms, 1)}
        slopes, rows = coefficients[:, [places[name] for name in real_parents]].mT, mean.shape[:-1]
        slopes, cov = (
            np.broadcast_to(np.expand_dims(part, tuple(range(1, len(rows)))), rows + part.shape[1:])
            for part in (slopes, cov)
        )
        numbers = mean, slopes, cov, np.full(rows, np.nan)
        return LinearGaussianCPD(cpd.children, draws.parents(cpd.parents), real_parents, *numbers)
