"""`E(3*a + b | c=x)`: the mean of a formula, as the sum of its terms' means, so that no sum is ever tabulated."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnlang.core.expressions import (
    Expression,
    Real,
    applied,
    draws_in,
    evaluate,
    is_applied,
    operands_of,
    variables_in,
)
from bnlang.core.findings import Finding
from bnlang.errors import BnError
from bnlang.inference import Engine, conditioning, posteriors
from bnlang.inference.policy import NeedsDraws
from bnlang.language.calls import CheckedCall
from bnlang.queries.common.open_variables import for_each_state
from bnlang.queries.common.query import Query, unobserved
from bnlang.queries.common.values import Value

if TYPE_CHECKING:
    from bnlang.inference.sampling.estimation import Columns, Estimate


class Summand(NamedTuple):
    """A function of one variable, which may be a temporary one."""

    variable: str
    values: Any  # by state; or for a real variable, the number that it is multiplied by

    def at(self, value: Any) -> Any:
        return self.values[value] if np.ndim(self.values) else self.values * value


def read(call: CheckedCall) -> Query:
    if call.given:
        return for_each_state(call, read)
    return MeanQuery(call, *terms_of(call, summands(call.formula().expression)), call.evidence)


def summands(formula: Expression, scale: float = 1.0) -> Iterator[tuple[float, Expression]]:
    """Parts that add up to the formula, each with the number that it is multiplied by."""
    operands = operands_of(formula)
    varying = [one for one in operands if variables_in(one) or draws_in(one)]
    if is_applied(formula, "sum") or is_applied(formula, "negative"):
        for operand in operands:
            yield from summands(operand, scale if is_applied(formula, "sum") else -scale)
    elif is_applied(formula, "product") and len(varying) == 1:
        factor = float(evaluate(applied("product", *(one for one in operands if one is not varying[0]))))
        yield from [(scale, formula)] if np.isnan(factor) else summands(varying[0], scale * factor)
    else:
        yield scale, formula


def terms_of(call: CheckedCall, parts: Any) -> tuple[float, tuple[Summand, ...]]:
    """The constant among these summands, and the others as terms: one for each variable."""
    constant, found = 0.0, dict[str, Any]()
    for scale, part in parts:
        names = variables_in(part)
        values: Any = np.nan
        if isinstance(part, Real):
            values = 1.0
        elif len(names) <= 1 and not draws_in(part) and not any(call.variable(name).is_real for name in names):
            values = evaluate(part, {name: np.arange(len(call.variable(name).states)) for name in names})
        if np.isnan(values).any():  # defining it also says where it is undefined
            names = (call.define(part, len(found)),)
            values = np.array(call.variable(names[0]).numbers or 1.0)
        if names:
            try:
                with np.errstate(over="raise"):
                    found[names[0]] = found.get(names[0], 0.0) + scale * values
            except FloatingPointError:
                raise BnError("this formula comes to a number that is too large", "use a larger unit") from None
        else:
            constant += scale * float(values)
    return constant, tuple(map(Summand, found, found.values()))


def mean_by_draw(engine: Engine, axis: str, name: str, evidence: Sequence[Finding], values: Any) -> np.ndarray:
    """A summand's mean under each draw of the parameters. Its `values` may have a first axis for the draws."""
    if engine.network.variables[name].is_real:
        return posteriors.mixture(engine, name, [axis], evidence).mean * values
    return (posteriors.joint(engine, [axis, name], evidence, 1) * values).sum(1)


@dataclass
class MeanQuery(Query):
    constant: float
    terms: tuple[Summand, ...]
    evidence: tuple[Finding, ...] = ()

    gives = float
    can_estimate = True

    @property
    def asked(self) -> list[str]:
        return [term.variable for term in self.terms]

    def solve(self, engine: Engine) -> Value:
        constant, rest = self.constant, self
        if engine.network.utilities:
            from bnlang.inference.decisions.means import utility_means

            means = utility_means(engine, self.asked, self.evidence)
            constant += sum(means[name] * scale for name, scale in self.terms if name in means)
            rest = replace(self, terms=tuple(term for term in self.terms if term.variable not in means))
        return Value(constant + sum(rest.means(rest.posteriors(engine, self.evidence))))

    def by_draw(self, engine: Engine, axis: str) -> np.ndarray:
        return self.constant + sum(
            (mean_by_draw(engine, axis, name, self.evidence, values) for name, values in self.terms),
            np.zeros(engine.network.shape([axis])),
        )

    def estimate(self, engine: Engine, samples: int | None, seed: int) -> Value:
        centre = self.centre(engine)
        found = self.sampled(engine, lambda columns: self.total(columns) - centre, samples, seed)
        mean, error = found.sums[0].means.item(), found.sums[0].errors.item()
        error = max(error, self.span() * self.unseen(found))
        return Value(self.constant + centre + mean, error=error).estimated_from(found.effective)

    def posteriors(self, engine: Engine, evidence: Sequence[Finding]) -> list[Any]:
        """For each term, its variable's probabilities, or a real one's `Mixture`."""
        try:
            return self._posteriors(engine, evidence)
        except NeedsDraws:
            if not (linear := conditioning.for_moments(engine, self.asked, evidence)):
                raise
        return self._posteriors(linear, evidence)

    def _posteriors(self, engine: Engine, evidence: Sequence[Finding]) -> list[Any]:
        free = unobserved(self.asked, evidence)
        found = dict(zip(free, posteriors.marginals(engine, free, evidence))) if len(free) > 1 else {}
        for name in self.asked:
            if name not in found and engine.network.variables[name].is_real:
                found[name] = posteriors.mixture(engine, name, (), evidence)
            elif name not in found:
                found[name] = posteriors.joint(engine, [name], evidence)
        if not found:
            posteriors.probability(engine, (), evidence)  # which may be impossible
        return [found[name] for name in self.asked]

    def means(self, distributions: Sequence[Any]) -> list[float]:
        return [
            float(found @ term.values if isinstance(found, np.ndarray) else found.mean * term.values)
            for term, found in zip(self.terms, distributions)
        ]

    def sampled(self, engine: Engine, value: Any, samples: int | None, seed: int) -> Estimate:
        from bnlang.inference.sampling.estimation import Statistic, estimate

        return estimate(engine, self.asked, self.evidence, [Statistic(value=value)], samples, seed)

    def total(self, columns: Columns) -> Any:
        return sum(term.at(columns[term.variable]) for term in self.terms)

    def centre(self, engine: Engine) -> float:
        """A number near the total. Samples are summed about it, so that a large offset costs their spread no digits."""
        lowered = engine.lowered
        return float(sum(term.at(lowered.centres.get(lowered.symbols[term.variable], 0)) for term in self.terms))

    def span(self) -> float:
        """The most that one discrete term can move the total."""
        return max((float(np.ptp(term.values)) for term in self.terms), default=0.0)

    @staticmethod
    def unseen(found: Estimate) -> float:
        """The standard error of the probability of a state that no sample had, and that may yet matter the most."""
        return 2**0.5 / (found.effective + 4)
