"""Exact samples. The evidence's ancestors are drawn back along their elimination, and the rest from their own CPDs.

Where those ancestors have no closed form, they come by rejection.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bnlang.core.variables import code_type
from bnlang.inference.computation import Draw
from bnlang.inference.conditioning import Findings, conditioned
from bnlang.inference.elimination import Elimination, Leaves
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.forward import Drawn, ForwardSampler, generator, part_sizes
from bnlang.inference.gaussian.groups import Group
from bnlang.inference.lowering import Lowered
from bnlang.inference.planning.planner import Goal
from bnlang.inference.policy import NeedsDraws
from bnlang.system.threads import WORKERS, in_parallel

_EXCESS = 1e-4  # the share of the posterior that may lie above the bound in rejection sampling


def sample(engine: Engine, count: int, findings: Findings, seed: int) -> Iterator[dict[str, np.ndarray]]:
    """Columns by name, a part of the rows at a time. Impossible evidence stops it before the first."""
    names = engine.network.variables
    engine, evidence = conditioned(engine, findings)
    lowered, forward = engine.lowered, ForwardSampler(engine.lowered)
    order, sizes = list(lowered.ranks), list(part_sizes(lowered, count))
    owners = lowered.in_order(lowered.ancestors(evidence.mentioned, evidence.intervened))
    try:
        draw, workers = _exactly(engine, owners, evidence, len(sizes))
    except NeedsDraws:
        draw, workers = _by_rejection(engine, owners, evidence, count, seed), WORKERS

    def part(numbered: tuple[int, int]) -> dict[str, np.ndarray]:
        rng, rows = generator(seed, numbered[0]), numbered[1]
        drawn = draw(rng, rows) if rows else as_columns(lowered, evidence.states, evidence, 0)
        for owner in order:
            if owner not in drawn:
                drawn[owner] = forward.draw(owner, drawn, rng, rows)
        return {name: drawn[lowered.symbols[name]] for name in names}

    return in_parallel(part, enumerate(sizes), workers)


def _exactly(engine: Engine, owners: str, evidence: Evidence, parts: int) -> tuple[Draw, int]:
    """A function that draws these variables, and how many threads may call it at once."""
    lowered = engine.lowered
    hidden = "".join([one for one in owners if one in lowered.reals and one not in evidence.values])
    if lowered.general:
        Leaves(engine, owners, evidence, hidden)  # which says if one of them has no closed form
    elimination = Elimination(engine, owners, evidence, Goal(is_traced_back=True))
    prepared = elimination.prepared(evidence)
    if prepared.is_sliced:  # then each part runs the plan again
        engine.policy.check_time(prepared.work * (parts + 1), None, "draw fewer samples")
    draw_states = prepared.sampler()
    if draw_states is None:
        raise evidence.impossible(lowered)
    groups = [density for density in elimination.densities if isinstance(density, Group)]
    integrals = [(group, group.given(evidence.states, evidence.values)) for group in groups]

    def draw(rng: np.random.Generator, rows: int) -> Drawn:
        drawn = as_columns(lowered, {**draw_states(rng, rows), **evidence.states}, evidence, rows)
        for group, integral in integrals:
            at = np.ravel_multi_index([drawn[switch] for switch in group.scope], group.shape) if group.scope else 0
            for real, centred in integral.draw(at, 0, lambda _: rng.standard_normal(rows)).items():
                drawn[real] = group.centres[real] + centred
        for real in lowered.functions.keys() - evidence.values:  # a group gives them a trace of noise
            drawn.pop(real, None)
        return drawn

    return draw, 1 if prepared.is_sliced else WORKERS


def _by_rejection(engine: Engine, owners: str, evidence: Evidence, count: int, seed: int) -> Draw:
    """Weighted draws, each kept with the probability of its weight over a bound that a trial run finds."""
    from bnlang.inference.sampling.adaptive import AdaptiveSampler
    from bnlang.inference.sampling.estimation import require_enough
    from bnlang.inference.sampling.particles import effective, weights_of

    lowered, size = engine.lowered, next(part_sizes(engine.lowered, 2**15))
    hidden = "".join([one for one in owners if one not in evidence.states and one not in evidence.values])
    sampler = AdaptiveSampler(engine, owners, hidden, evidence, seed)
    logs = np.sort(np.concatenate([sampler.draw(size, generator(seed, 1, at)).logs for at in range(4)]))[::-1]
    weights = weights_of(logs)
    require_enough(effective(weights), "the evidence")
    excess = weights.cumsum() - np.arange(1, len(weights) + 1) * weights  # the weight above each as a bound
    at = np.searchsorted(excess, _EXCESS * weights.sum(), "right") - 1
    engine.policy.check_time(sampler.work * count * weights[at] / weights.mean(), None, "draw fewer samples")

    def draw(rng: np.random.Generator, rows: int) -> Drawn:
        parts, found = [], 0
        while found < rows:
            particles = sampler.draw(size, rng)
            kept = rng.permutation(np.flatnonzero(particles.logs - logs[at] > -rng.exponential(size=size)))
            parts.append({one: particles.columns[one][kept] for one in hidden})
            found += len(kept)
        drawn = {one: np.concatenate([part[one] for part in parts])[:rows] for one in hidden}
        states = {one: column for one, column in drawn.items() if one in lowered.sizes}
        return drawn | as_columns(lowered, {**states, **evidence.states}, evidence, rows)

    return draw


def as_columns(lowered: Lowered, states: Mapping[str, Any], evidence: Evidence, rows: int) -> Drawn:
    """These states, and the observed real values, each as a column."""
    drawn = {one: np.broadcast_to(state, rows).astype(code_type(lowered.sizes[one])) for one, state in states.items()}
    return drawn | {real: np.full(rows, float(value)) for real, value in evidence.values.items()}
