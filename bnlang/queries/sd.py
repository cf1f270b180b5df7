"""`sd(3*a + b | c=x)`: the standard deviation of a formula."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from bnlang.core.findings import Observed
from bnlang.errors import TooLarge
from bnlang.inference import Engine, posteriors
from bnlang.language.calls import CheckedCall
from bnlang.queries.common.open_variables import for_each_state
from bnlang.queries.common.query import Query
from bnlang.queries.common.values import Value
from bnlang.queries.mean import MeanQuery, summands, terms_of


def read(call: CheckedCall) -> Query:
    if call.given:
        return for_each_state(call, read)
    formula = call.formula().expression
    constant, terms = terms_of(call, summands(formula))
    if len(terms) > 1:
        with suppress(TooLarge):  # a discrete sum may have too many values to be one variable
            constant, terms = terms_of(call, [(1.0, formula)])
    return SdQuery(call, constant, terms, call.evidence)


class SdQuery(MeanQuery):
    """Its terms are one real variable, or any number of discrete ones."""

    def solve(self, engine: Engine) -> Value:
        """The variance is the sum of each term's covariance with the total, which takes a pass for each state."""
        distributions = self.posteriors(engine, self.evidence)
        if self.terms and not isinstance(distributions[0], np.ndarray):
            return Value(abs(float(distributions[0].sd * self.terms[0].values)))
        means, variance = self.means(distributions), 0.0
        if len(self.terms) == 1:
            deviations = np.sqrt(distributions[0]) * (self.terms[0].values - means[0])
            return Value(math.hypot(*deviations.tolist()))  # in which no square overflows
        for term, chances, mean in zip(self.terms, distributions, means):
            spreads = chances * (term.values - mean)
            for state in np.flatnonzero(spreads).tolist():
                moved = self.means(self.posteriors(engine, (*self.evidence, Observed("", term.variable, state))))
                variance += spreads[state] * math.fsum(np.subtract(moved, means))
        return Value(math.sqrt(max(variance, 0.0)))

    def by_draw(self, engine: Engine, axis: str) -> np.ndarray:
        if len(self.terms) != 1:
            return Query.by_draw(self, engine, axis)
        ((name, values),) = self.terms
        if not np.ndim(values):
            return abs(posteriors.mixture(engine, name, [axis], self.evidence).sd * values)
        chances = posteriors.joint(engine, [axis, name], self.evidence, 1)
        return np.sqrt((chances * (values - (chances @ values)[:, None]) ** 2).sum(1))

    def estimate(self, engine: Engine, samples: int | None, seed: int) -> Value:
        """From the same samples twice: for their mean, and for their squares about it."""
        mean = super().estimate(engine, samples, seed).value - self.constant
        found = self.sampled(engine, lambda columns: (self.total(columns) - mean) ** 2, samples, seed)
        variance = found.sums[0].means.item()
        error = max(found.sums[0].errors.item(), self.span() ** 2 * self.unseen(found))
        sd = math.sqrt(variance)
        return Value(sd, error=math.sqrt(variance + error) - sd).estimated_from(found.effective)
