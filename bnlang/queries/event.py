"""`P(r=0, length > 4 | p=0)`: the probability or density of an event, as the ratio of two totals."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from bnlang.core.findings import Event, Finding, Observed
from bnlang.cpds.formulas.point_masses import has_mass_at
from bnlang.inference import Engine, posteriors
from bnlang.inference.conditioning import conditioned
from bnlang.language.calls import CheckedCall
from bnlang.queries.common.open_variables import for_each_state
from bnlang.queries.common.query import Quantity, Query
from bnlang.queries.common.values import Value
from bnlang.results import digits, present
from bnlang.results.blocks import Block
from bnlang.system.reporting import notes

_LEAST_HITS = 100  # effective samples in the event: with fewer, a second run that takes it as evidence does better


def read(call: CheckedCall) -> Query:
    if call.given:
        return for_each_state(call, read)
    return EventQuery(call, call.event(), call.evidence)


@dataclass
class EventQuery(Query):
    """`P(r=0, f!=1 | p=0)`. With a real variable at a number, it is a density."""

    event: Event
    evidence: tuple[Finding, ...] = ()

    gives = float
    can_estimate = True

    def solve(self, engine: Engine) -> Probability:
        value, log = posteriors.probability(engine, self.event, self.evidence)
        if self._is_density(engine):
            return Probability(value, log, is_density=True)
        return Probability(min(value, 1.0), min(log, 0.0))

    def by_draw(self, engine: Engine, axis: str) -> np.ndarray:
        """By Bayes' rule: P(event | draw) = P(draw | event) P(event) / P(draw), all given the evidence."""
        _, log = posteriors.probability(engine, self.event, self.evidence)
        if log == -math.inf:
            return np.zeros(engine.network.shape([axis]))
        before = posteriors.log_weights(engine, axis, self.evidence)
        after = posteriors.log_weights(engine, axis, [*self.evidence, *self.event])
        with np.errstate(invalid="ignore"):
            values = np.exp(log + (after - np.logaddexp.reduce(after)) - (before - np.logaddexp.reduce(before)))
        return values if self._is_density(engine) else np.minimum(values, 1)

    def estimate(self, engine: Engine, samples: int | None, seed: int) -> Probability:
        """The share of the samples that the event holds in; or for a rare one, P(event, evidence) / P(evidence)."""
        from bnlang.inference.sampling import estimation
        from bnlang.inference.sampling.particles import Unestimable

        is_density = self._is_density(engine)
        posteriors.require_density(engine, self.event, self.evidence)
        names = [part.variable for part in self.event]

        def holds(columns: Mapping[str, Any]) -> Any:
            return reduce(np.logical_and, [part.holds(columns[part.variable]) for part in self.event], True)

        whole = estimation.estimate(engine, names, self.evidence, [estimation.Statistic(2, holds)], samples, seed)
        value, error = float(whole.sums[0].means[0, 1]), float(whole.sums[0].share_errors[0, 1])
        result = Probability(value, math.log(value) if value else -math.inf, error=error)
        is_rare = value * whole.effective < _LEAST_HITS if samples else value < estimation.RARE
        if is_rare or is_density:
            try:
                log, relative = estimation.by_ratio(engine, names, self.evidence, self.event, whole, samples, seed + 1)
                log = log if is_density else min(log, 0.0)
                result = Probability(math.exp(log), log, is_density, error=math.exp(log) * relative)
            except Unestimable:
                if samples or is_density:
                    raise
                notes.warning(f"hardly any sample fits {self.text}: it may be impossible, and the error is a bound")
        return result.estimated_from(whole.effective)

    def _is_density(self, engine: Engine) -> bool:
        variables = engine.network.variables
        reals = [part for part in self.event if isinstance(part, Observed) and variables[part.variable].is_real]

        def are_masses(engine: Engine) -> bool:
            return all(has_mass_at(engine.network, part.variable, part.value) for part in reals)

        # The evidence may leave a table only its normal rows.
        return bool(reals) and not (are_masses(engine) and are_masses(conditioned(engine, self.evidence)[0]))


@dataclass(eq=False, repr=False)
class Probability(Value):
    """A probability or a density. `log` stays right where `value` underflows."""

    log: float
    is_density: bool = False

    def __post_init__(self) -> None:
        self.measure = "density" if self.is_density else "probability"

    def fields(self) -> dict[str, Any]:
        return {"density" if self.is_density else "value": self.value, "log": self.log} | present(error=self.error)

    def answer_blocks(self) -> list[Block]:
        parts = [digits.from_log(self.value, self.log), *digits.standard_error(self.error)]
        return [Block(f"{self.title} = {' '.join(parts)}{'  (a density)' * self.is_density}")]

    def quantities(self) -> dict[str, Quantity]:
        has_underflowed = self.value == 0 and math.isfinite(self.log)
        return self.measured({"log": self.log}) if has_underflowed else super().quantities()
