"""Logistic regression: terms add up to the log-odds of a state, or to those of each state (softmax)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bnlang.core.cpd import CPD
from bnlang.core.cpd.parameter_draws import DrawRequest, Posterior
from bnlang.core.cpd.regression import FamilyRows, FitSums, Passes
from bnlang.core.cpd.written import Term
from bnlang.core.network import Network
from bnlang.core.normals import Moments
from bnlang.core.variables import Variable
from bnlang.cpds.tabular import TabularCPD
from bnlang.cpds.terms.additive import AdditiveCPD, DiscreteAdditiveCPD, check_slope, state_features
from bnlang.cpds.terms.design import AdditiveEstimator, AdditivePosterior, Coefficients, moments_of
from bnlang.cpds.terms.term_cpd import TermEstimator, described, root_of_inverse
from bnlang.errors import BnError, clipped, listing, stated

PRECISION = 0.1  # of the prior on a standardised term's log-odds: an sd of about 3
INTERCEPT_PRECISION = 0.01  # just enough to keep a state that never occurs at a finite log-odds
_SAMPLE = 2**14  # cases, from which Newton's method takes its first steps
MAX_STEPS = 200
_LAST_STEP = 1e-4  # in standardised log-odds. The error after a step of Newton's is about the square of its size


class LogisticCPD(DiscreteAdditiveCPD):
    kind = keyword = "logistic"
    own_rows = ("intercept",)
    example_row = "{}=STATE: LOG_ODDS"

    @classmethod
    def check_header(cls, child: Variable, state: int | None) -> None:
        if len(child.states) < 2:
            mend = "use `linear`" if child.is_real else ""
            raise BnError(f"a logistic table is for two or more states, and {described(child)}", mend)
        if state is not None and len(child.states) > 2:
            cause = f"a logistic header names a state only where there are two, and {described(child)}"
            raise BnError(cause, "take it out, and write each cell as a list of log-odds by state")

    @classmethod
    def check_term(cls, term: Term, child: Variable, parent: Variable | None, state: int | None) -> None:
        check_slope(term, parent)
        if state is not None and isinstance(term.value, list):
            mend = "write one number, or take the state out of the header"
            raise BnError("the header names a state, so each cell adds to that state's log-odds", mend)
        if state is None and not isinstance(term.value, list):
            name = clipped(child.name)
            short = f", or name a state in the header: `P({name}=STATE | ...)`" * (len(child.states) == 2)
            cause = f"a lone number does not say which state of {name} it is for"
            raise BnError(cause, f"list a log-odds each for {listing(child.states)}{short}")

    def link(self, network: Network, sums: np.ndarray) -> np.ndarray:
        if self.state is not None:  # the other state's log-odds are the opposite
            with np.errstate(over="ignore"):
                return 1 / (1 + np.exp(sums * ([1, -1] if self.state else [-1, 1])))
        odds = np.exp(sums - sums.max(-1, keepdims=True))
        return odds / odds.sum(-1, keepdims=True)

    def with_observed(self, network: Network, observed: Mapping[str, float], moments_only: bool = False) -> CPD | None:
        if self.has_factors(network):
            return self
        return left if (left := self.without(network, observed)).has_factors(network) else None

    def term_derivatives(self, network: Network, gradient: np.ndarray) -> np.ndarray:
        table = self.table(network)
        gradient = gradient - np.take_along_axis(gradient, table.argmax(-1, keepdims=True), -1)  # or 1 - p loses digits
        by_sum = table * (gradient - (table * gradient).sum(-1, keepdims=True))
        by_sum = by_sum if self.state is None else by_sum[..., [self.state]]
        by_parent, overall = self.by_parent(by_sum), by_sum.reshape(-1, self.width).sum(0)
        return np.array(
            [
                overall if term.is_own else state_features(term, network.variables[term.name]) @ by_parent[term.name]
                for term in self.terms
            ]
        )

    def _columns(self, network: Network) -> Sequence[str]:
        child = network.variables[self.children[0]]
        if self.state is None:
            return [stated(child.name, state) for state in child.states]
        return [f"log-odds of {stated(child.name, child.states[self.state])}"]

    def posterior(self, network: Network, passes: Passes) -> Posterior:
        return LogisticLaplace(self, network, passes)

    @classmethod
    def learner(cls) -> type[TermEstimator]:
        return LogisticEstimator


class _Survey(NamedTuple):
    """What a first pass finds: each feature's moments, and an evenly spread sample of the cases."""

    moments: Moments
    sample: FamilyRows
    keys: np.ndarray  # the sample is the cases with the smallest

    def merged(self, other: _Survey) -> _Survey:
        cases, keys = FamilyRows.joined([self.sample, other.sample]), np.concatenate([self.keys, other.keys])
        kept = keys.argpartition(_SAMPLE)[:_SAMPLE] if len(keys) > _SAMPLE else slice(None)
        return _Survey(self.moments.merged(other.moments), cases.take(kept), keys[kept])


class LogisticEstimator(AdditiveEstimator):
    """Newton's method on standardised features, under a ridge that keeps the fit to separable data finite."""

    @property
    def statistic_shape(self) -> tuple[int, ...]:
        return ((len(self.child.states) - 1) * (len(self.terms) + 1),) * 2

    def start(self, passes: Passes) -> Coefficients:
        """From the fit to a sample, all the cases take two or three passes."""
        (n, means, scatter), sample, _ = survey = passes(self._survey)
        self.check_moments(survey.moments)
        cases, sds = n[0], np.sqrt(scatter.ravel() / (n[0] or 1))
        self._means, self._scales = means, np.divide(1, sds, out=np.zeros(sds.shape), where=sds > 0)[:, None]
        self._means[0], self._scales[0] = 0, 1
        self._penalty = _ridge(len(self.terms), len(self.child.states))
        values = np.zeros((len(self.child.states) - 1, len(sds)))
        values = _maximised(partial(self._derivatives, cases=sample), values, self._penalty)
        values = _maximised(lambda values: passes(partial(self._derivatives, values)), values, self._penalty)
        return Coefficients(np.array(cases), values)

    def _survey(self, cases: FamilyRows) -> _Survey:
        moments = cases.summed(lambda one: moments_of(self.features(one)[:, None], one.weights), len(self.terms) + 1)
        keys = np.random.default_rng(len(cases.weights)).random(len(cases.weights))
        return _Survey(moments, cases, keys)

    def _derivatives(self, values: np.ndarray, cases: FamilyRows) -> FitSums:
        def of_chunk(chunk: FamilyRows) -> FitSums:
            features = self.features(chunk)
            features -= self._means
            features *= self._scales
            return _likelihood_derivatives(values, features, chunk.columns[-1], chunk.weights)

        return cases.summed(of_chunk, len(self.terms) + 1)

    def sums(self, statistic: Coefficients, cases: FamilyRows) -> FitSums:
        return self._derivatives(statistic.values, cases)

    def improved(self, statistic: Coefficients, parts: Derivatives) -> Coefficients:
        step = _newton_step(statistic.values, parts, self._penalty)
        return statistic._replace(values=statistic.values + step / max(abs(step).max(), 1))  # a long one may overshoot

    def log_prior(self, statistic: Coefficients) -> float:
        return _log_prior(statistic.values, self._penalty)

    def units(self, statistic: Coefficients, case: float) -> Coefficients:
        return Coefficients(np.array(1.0), np.ones(statistic.values.shape))

    @property
    def state(self) -> int | None:
        named = super().state
        return 1 if named is None and len(self.child.states) == 2 else named

    def fit(self, statistic: Coefficients) -> CPD:
        values = statistic.values.T * self._scales  # (1 + terms, states - 1)
        values[0] -= (values * self._means).sum(0)
        if self.state is None:
            cells = np.pad(values, ((0, 0), (1, 0)))
        else:
            cells = values[:, 0] if self.state else -values[:, 0]
        return self.with_numbers((cells + 0.0).tolist(), (), float(statistic.n))


class LogisticLaplace(AdditivePosterior):
    """Laplace's approximation: a normal about the fit, whose precision is the information plus the ridge."""

    def __init__(self, cpd: AdditiveCPD, network: Network, passes: Passes) -> None:
        super().__init__(cpd, network, passes)
        (states,), size = network.shape(cpd.children), len(self.fitted)
        scales = 1 / np.where(self.sds > 0, self.sds, 1.0)
        means, scales = np.append(0, self.moments.mean), np.append(1, scales)
        self._to_raw = np.diag(scales)  # from the coefficients of standardised features
        self._to_raw[0] -= means * scales
        against_first = self.fitted[:, 1:] - self.fitted[:, :1] if cpd.state is None else self.fitted
        standard = np.linalg.solve(self._to_raw, -against_first if cpd.state == 0 else against_first).T

        def derivatives(cases: FamilyRows) -> Any:
            features = (self.features(cases) - means[:, None]) * scales[:, None]
            return _likelihood_derivatives(standard, features, cases.columns[-1], cases.weights)

        found = passes(lambda cases: cases.summed(derivatives, size))
        self._root = root_of_inverse(found.parts.information + _ridge(len(self.terms), states))

    def cells(self, observed: Mapping[str, float]) -> float:
        is_table = observed.keys() >= set(self.cpd.real_parents)
        return super().cells(observed) + len(self._root) if is_table else math.inf

    def draw(self, draws: DrawRequest) -> CPD:
        cpd, noise = self.cpd, draws.rng.standard_normal((*draws.shape, len(self._root))) @ self._root.T
        coefficients = np.zeros(draws.shape + self.fitted.shape) + self.fitted
        coefficients[..., cpd.width > 1 :] += self._to_raw @ noise.reshape(*draws.shape, -1, len(self.fitted)).mT
        if not draws.axis:
            return self.with_cells(coefficients)
        table = cpd.link(self.network, self.sums(coefficients, draws.observed))
        return TabularCPD(cpd.children, draws.parents(cpd.parents), table)


class Derivatives(NamedTuple):
    """Of the log-likelihood, by the flattened coefficients. They add over rows."""

    gradient: np.ndarray
    information: np.ndarray  # minus the Hessian

    def merged(self, other: Derivatives) -> Derivatives:
        return Derivatives(self.gradient + other.gradient, self.information + other.information)


def _likelihood_derivatives(
    coefficients: np.ndarray, features: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> FitSums:
    """`coefficients` are (classes - 1, features): each class's log-odds against the first.

    `features` are (features, rows), with a row of ones for any intercept.
    """
    others, width = coefficients.shape
    logits = coefficients @ features
    largest = np.maximum(logits.max(0), 0)
    odds = np.exp(logits - largest)
    total = odds.sum(0) + np.exp(-largest)
    predicted, observed = odds / total, labels == np.arange(1, others + 1)[:, None]
    log_likelihood = weights @ ((logits * observed).sum(0) - largest - np.log(total))
    gradient, information = ((observed - predicted) * weights) @ features.T, np.empty((others, width, others, width))
    for one, share in enumerate(predicted):
        scaled = features * np.sqrt(weights * share * (1 - share))
        information[one, :, one] = scaled @ scaled.T
    for one, other in combinations(range(others), 2):
        scaled = features * np.sqrt(weights * predicted[one] * predicted[other])
        information[one, :, other] = information[other, :, one] = -(scaled @ scaled.T)
    return FitSums(float(log_likelihood), Derivatives(gradient.ravel(), information.reshape(gradient.size, -1)))


def _ridge(terms: int, classes: int) -> np.ndarray:
    """The precision matrix of the normal prior on the intercept and the standardised terms.

    A log-odds has the same prior between any two classes, so the fit does not depend on which class is first.
    """
    return np.kron(2 * (np.eye(classes - 1) - 1 / classes), np.diag([INTERCEPT_PRECISION] + [PRECISION] * terms))


def _log_prior(coefficients: np.ndarray, penalty: np.ndarray) -> float:
    return -0.5 * float(coefficients.ravel() @ penalty @ coefficients.ravel())


def _newton_step(coefficients: np.ndarray, found: Derivatives, penalty: np.ndarray) -> np.ndarray:
    step = np.linalg.solve(found.information + penalty, found.gradient - penalty @ coefficients.ravel())
    return step.reshape(coefficients.shape)


def _maximised(sums_at: Callable[[np.ndarray], FitSums], start: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """The posterior's mode. `sums_at` gives the derivatives over all rows; a step that goes downhill is halved."""
    coefficients, best, step = start, -np.inf, np.zeros(start.shape)
    for _ in range(MAX_STEPS):
        trial = coefficients + step
        log_likelihood, found = sums_at(trial)
        objective = log_likelihood + _log_prior(trial, penalty)
        if objective >= best - 1e-12 * abs(best):
            coefficients, best, step = trial, objective, _newton_step(trial, found, penalty)
        else:
            step = step / 2
        if abs(step).max() < _LAST_STEP:
            break
    return coefficients + step
