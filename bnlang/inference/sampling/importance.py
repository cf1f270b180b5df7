"""Importance sampling under evidence, for questions that have no exact answer within the limits."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from bnlang.inference.elimination import Leaves
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.forward import ForwardSampler
from bnlang.inference.sampling.bucket_proposal import Proposal
from bnlang.inference.sampling.particles import Particles, Sampler
from bnlang.inference.wide.minibuckets import candidate_orders
from bnlang.inference.wide.simplification import Simplified

_LEAST_CELLS, _MOST_CELLS = 2**19, 2**23  # in a proposal's tables
_BYTES_A_CELL = 32  # for two proposals, each with its messages


def importance_samplers(engine: Engine, targets: str, evidence: Evidence, samples: int) -> list[Sampler]:
    """One for each elimination order that is worth trying, or a single one that is exact.

    The discrete ancestors of the evidence come from a proposal, and every other variable from its own CPD. An observed
    real variable with unobserved real parents then weighs the samples. Any other is part of the proposal.
    """
    lowered, policy, forward = engine.lowered, engine.policy, ForwardSampler(engine.lowered)
    hidden = lowered.reals.keys() - evidence.values
    weighing = {
        real for real in evidence.values if real not in evidence.intervened and hidden & {*lowered.parents[real]}
    }
    starts = [variable for variable in evidence.mentioned if variable not in weighing]
    owners = lowered.ancestors(starts, [*evidence.intervened, *weighing])
    later = lowered.in_order(lowered.ancestors(targets + evidence.mentioned, evidence.intervened) - owners)
    factors, log_scale = Leaves(engine, lowered.in_order(owners), evidence).in_logs(evidence)
    simple = Simplified(factors, lowered.sizes)
    if simple.log_scale == -math.inf:
        raise evidence.impossible(lowered)

    def draw(proposal: Proposal, count: int, rng: np.random.Generator) -> Particles:
        particles, to_weigh = proposal.draw(count, rng), len(weighing)
        particles.weigh(log_scale + simple.log_scale)
        particles.columns |= {**evidence.states, **evidence.values}
        for owner in later:
            if owner in weighing:
                particles.weigh(forward.log_density(owner, particles.columns))
                if to_weigh := to_weigh - 1:
                    particles.resample_if_uneven()
            else:
                particles.columns[owner] = forward.draw(owner, particles.columns, rng, count)
        return particles

    cells = min(max(samples * len(factors), _LEAST_CELLS), _MOST_CELLS, policy.max_memory // _BYTES_A_CELL)
    samplers: list[Sampler] = []
    for order in candidate_orders(simple.factors, simple.sizes):
        samplers.append(partial(draw, proposal := Proposal(simple, order, policy, cells)))
        if proposal.is_exact:
            return samplers[-1:]
    return samplers
