"""`information(fault | flow=none)`: what to observe next, by its mutual information with a variable."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from bnlang.core.findings import Finding, Observed
from bnlang.core.labels import ByName
from bnlang.inference import Engine, posteriors
from bnlang.language.calls import CheckedCall
from bnlang.queries.common.query import Answer, Quantity, Query, unobserved
from bnlang.results import digits, present
from bnlang.results.blocks import MOST_RANKED, Bar, Block, Row, left_off

NOISE_BITS = 1e-14  # what rounding leaves of no information


def read(call: CheckedCall) -> InformationQuery:
    call.refuse_counterfactual("ranks what can be observed")
    name = call.discrete_name("information is measured between variables with states")
    return InformationQuery(call, name, call.evidence)


@dataclass
class InformationQuery(Query):
    variable: str
    evidence: tuple[Finding, ...] = ()

    can_draw = True

    def solve(self, engine: Engine) -> Information:
        """I(x; y) is the mean, over x's states, of how far each moves y's posterior: one sweep a state, for every y."""
        others = self._others(engine)
        chances = posteriors.joint(engine, [self.variable], self.evidence)
        starts = np.cumsum([0, *engine.network.shape(others)])
        overall, own = np.zeros(starts[-1]), np.zeros(starts[-1])
        for state in np.flatnonzero(chances).tolist() if others else ():
            supposed = (*self.evidence, Observed("", self.variable, state))
            flat = np.concatenate(posteriors.marginals(engine, others, supposed))
            overall += chances[state] * flat
            own += chances[state] * entropy_terms(flat)
        bits = np.add.reduceat(entropy_terms(overall) - own, starts[:-1]) if others else np.zeros(0)
        bits[bits < NOISE_BITS] = 0
        ranked = sorted(zip(others, bits.tolist()), key=lambda pair: -round(pair[1], 13))
        return Information(dict(ranked), float(entropy_terms(chances).sum()))

    def estimate(self, engine: Engine, samples: int | None, seed: int) -> Information:
        """From each pair's joint distribution. The error is that of a mean of log ratios, plus their bias."""
        from bnlang.inference.sampling.estimation import distribution_of, estimate

        name, others = self.variable, self._others(engine)
        pairs = [distribution_of(engine, [name, *other]) for other in ([], *([one] for one in others))]
        found = estimate(engine, [name, *others], self.evidence, pairs, samples, seed)
        bits, errors = {}, {}
        for other, sums in zip(others, found.sums[1:]):
            joint = sums.means.reshape(engine.network.shape([name, other]))
            seen, apart = joint[joint > 0], np.outer(joint.sum(1), joint.sum(0))[joint > 0]
            ratios = np.log2(seen / apart)
            bits[other] = max(float(seen @ ratios), 0.0)
            spread = math.sqrt(seen @ (ratios - bits[other]) ** 2 / found.effective)
            errors[other] = spread + joint.size / found.effective
        ranked = dict(sorted(bits.items(), key=lambda pair: -pair[1]))
        entropy = float(entropy_terms(found.sums[0].means).sum())
        return Information(ranked, entropy, errors).estimated_from(found.effective)

    def _others(self, engine: Engine) -> list[str]:
        variables = engine.network.variables.items()
        return unobserved((name for name, one in variables if one.states and name != self.variable), self.evidence)


@dataclass(eq=False, repr=False)
class Information(Answer):
    bits: dict[str, float]  # largest first
    entropy: float  # of the variable asked about: the most that any observation can tell
    errors: dict[str, float] | None = None

    part, measure = "variable", "bits"

    def __post_init__(self) -> None:
        self.bits = ByName(self.bits)

    def fields(self) -> dict[str, Any]:
        return {"bits": self.bits, "entropy": self.entropy} | present(errors=self.errors)

    def answer_blocks(self) -> list[Block]:
        errors = self.errors or {}
        rows: list[Row] = [
            [name, digits.number(bits), *digits.standard_error(errors.get(name)), Bar(bits / (self.entropy or 1))]
            for name, bits in islice(self.bits.items(), MOST_RANKED)
        ]
        notes = left_off(len(self.bits), len(rows), "variable") if rows else ["there is nothing left to observe"]
        notes.append(f"{digits.number(self.entropy)} bits would settle it")
        return [Block(self.title, ["observe", "bits"], rows, notes)]

    def quantities(self) -> dict[str, Quantity]:
        return self.measured(self.bits, self.errors)


def entropy_terms(probabilities: np.ndarray) -> np.ndarray:
    """-p log2 p, which is 0 at p = 0."""
    return 0.0 - probabilities * np.log(np.where(probabilities > 0, probabilities, 1)) / math.log(2)
