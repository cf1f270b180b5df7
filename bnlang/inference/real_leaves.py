"""Real variables in one case's elimination: their likelihoods go in as leaves, and their posteriors come out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bnlang.inference.evidence import Evidence
from bnlang.inference.gaussian.groups import Group
from bnlang.inference.gaussian.likelihoods import Likelihood, scaled_logs
from bnlang.inference.gaussian.mixtures import Mixture
from bnlang.inference.lowering import Lowered
from bnlang.inference.planning.planner import Goal
from bnlang.inference.solution import Solution


def density_logs(
    lowered: Lowered, densities: Sequence[Likelihood], evidence: Evidence
) -> tuple[list[np.ndarray], float]:
    """Each one's logs, none of which is above 0; and the log of what was taken out of them."""
    logs, log_scale = [], 0.0
    for density in densities:
        own, largest = scaled_logs(density, evidence.states, evidence.values, 1)
        logs.append(own[..., 0])
        log_scale += float(largest[0])
    return logs, log_scale


def groups_of(reals: str, densities: Sequence[Likelihood]) -> list[Group]:
    asked = set(reals)
    return [one for one in densities if isinstance(one, Group) and not asked.isdisjoint(one.reals)]


def with_mixtures(
    solution: Solution, asked: Goal, planned: Goal, densities: Sequence[Likelihood], evidence: Evidence
) -> Solution:
    """`planned` is the goal that was `asked`, with the posterior of each group's switches too."""
    given, reals, mixtures = len(asked.keep), set(asked.reals), {}
    for place, group in enumerate(groups_of(asked.reals, densities), len(asked.posteriors)):
        if planned.posteriors:
            weights, scope = solution.posteriors[place].reshape(group.shape), group.scope
        else:
            weights, scope = solution.joint.normalised(tuple(range(given, len(planned.keep)))), planned.keep
        integral = group.given(evidence.states, evidence.values)
        for real in reals.intersection(group.reals):
            mixtures[real] = Mixture.of(real, group, integral, np.asarray(weights), scope, given)
    return solution._replace(mixtures=mixtures)
