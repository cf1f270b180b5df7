"""`P(* | p=0)`: every variable's posterior, from one pass forwards and one back."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from bnlang.errors import TooLarge
from bnlang.inference.answers.distributions import mixture
from bnlang.inference.cases.elimination import Elimination, total
from bnlang.inference.cases.questions import possible
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.planning.backward import Backward
from bnlang.inference.planning.pruning import ancestry
from bnlang.inference.running.execution import TRUSTED
from bnlang.inference.whole.choice import junction_tree, standing
from bnlang.queries import MarginalsQuery
from bnlang.results import Distribution, Marginals, RealDistribution


class Sweep:
    """A plan for the posteriors of many variables: arrays for discrete ones, and (mean, sd) for real ones."""

    def __init__(self, engine: Engine, targets: str, evidence: Evidence, runs: float = 3) -> None:
        lowered = engine.lowered
        owners = ancestry(lowered, targets + evidence.known + "".join(evidence.weights), evidence.intervened)
        self.elimination = Elimination(engine, "".join(sorted(owners)), evidence, holds_slots=True, runs=runs)
        self.backward = Backward(self.elimination.plan)
        self.discrete = [target for target in targets if target in lowered.sizes]
        self.reals = set(targets).intersection(lowered.reals)
        groups = self.elimination.groups
        self.groups = {slot: group for slot, group in groups.items() if self.reals.intersection(group.reals)}
        self.wanted = self.backward.marginals(self.discrete)
        self.wanted += [self.backward.posterior(slot, group.scope) for slot, group in self.groups.items()]
        engine.check_fits(self.backward)

    def run(self, evidence: Evidence) -> dict[str, Any]:
        arrays = possible(self.elimination, evidence).backwards(self.backward, self.wanted)
        found = _normalised(self.discrete, arrays[: len(self.discrete)])
        for group, weights in zip(self.groups.values(), arrays[len(self.discrete) :]):
            solution = group.given(evidence.states, evidence.values)
            for real in self.reals.intersection(group.reals):
                mean, sd = mixture(weights / weights.sum(), solution, real, group.shape)
                found[real] = float(mean) + group.centres[real], float(sd)
        return found


def marginals(engine: Engine, query: MarginalsQuery) -> Marginals:
    lowered = engine.lowered
    evidence = Evidence.of(lowered, query.evidence)
    given = {
        finding.variable for finding in query.evidence if lowered.symbols[finding.variable] not in evidence.weights
    }
    asked = {
        lowered.symbols[name]: variable for name, variable in engine.network.variables.items() if name not in given
    }
    found = posteriors(engine, "".join(asked), evidence)
    return Marginals(
        {
            variable.name: Distribution((variable,), found[symbol])
            if variable.states
            else RealDistribution(variable.name, *found.get(symbol, (lowered.centres[symbol], 0.0)))
            for symbol, variable in asked.items()
        }
    )


def posteriors(engine: Engine, targets: str, evidence: Evidence) -> dict[str, Any]:
    """At least these unobserved variables' posteriors. If they do not fit in one plan, each half prunes its own."""
    if targets and (whole := junction_tree(engine, evidence) or standing(engine, evidence)):
        joints = whole.joints(targets, evidence.states)
        if total(joints[0]) > TRUSTED:
            return _normalised(targets, joints)
    key = Sweep, targets, *evidence.pattern
    try:
        sweep = engine.compiled.get(key)
        if sweep is None:
            sweep = Sweep(engine, targets, evidence)
            engine.keep(key, sweep, 3 * sweep.elimination.size)
    except TooLarge:
        if len(targets) < 2:
            raise
        ordered, half = "".join(sorted(targets)), len(targets) // 2
        posteriors(engine, ordered[-1], evidence)  # if the deepest does not fit alone, say so before many searches
        return posteriors(engine, ordered[half:], evidence) | posteriors(engine, ordered[:half], evidence)
    return sweep.run(evidence)


def _normalised(targets: Sequence[str], arrays: list[np.ndarray]) -> dict[str, Any]:
    """All in one go, each to a sum of 1, so that certainty is exactly that."""
    if not targets:
        return {}
    sizes = list(map(len, arrays))
    starts, flat = [0, *accumulate(sizes)], np.concatenate(arrays)
    flat /= np.add.reduceat(flat, starts[:-1]).repeat(sizes)
    return {target: flat[start:stop] for target, start, stop in zip(targets, starts, starts[1:])}
