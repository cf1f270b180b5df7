"""Importance sampling where real variables must be drawn, with a proposal that is led to the posterior in rounds.

Each round fits the proposal to the last one's draws (the cross-entropy method, Rubinstein 1997). Their weights are
tempered so that enough of them count, and while too few fit the evidence, its thresholds are eased. No draw of these
rounds enters an estimate, so that the draws which do are independent and their errors are the plain ones.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bnlang.core.bags import Bags
from bnlang.inference.batch.batches import Pattern
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.execution.underflow import log_sum
from bnlang.inference.forward import generator, pick, upper_bounds
from bnlang.inference.sampling.draws import Draws, Sample
from bnlang.inference.sampling.fitted_proposal import MixtureProposal, Proposed
from bnlang.inference.sampling.particles import Particles, Unestimable, effective, resampled, weights_of
from bnlang.system.threads import blas

_MOST_ROUNDS = 40
_GOOD_SHARE = 0.5  # of the draws being effective, past which a better fit would not repay its rounds
_FITTED_DRAWS = 3000
_NEAREST = (0.1, 0.3, 0.6, 0.9)  # shares of the draws that count as inside a threshold, to be tried in turn
_MOST_UNDEFINED = 1e-4  # of the posterior may lie where a formula fails, as the far tail of a normal under a root does
_FARTHEST_SCORE = 36  # past this, a tail's probability underflows


class AdaptiveSampler:
    def __init__(
        self, engine: Engine, owners: str, targets: str, evidence: Evidence, seed: int, is_strict: bool = True
    ) -> None:
        """Unless it `is_strict`, the draws for which a formula fails are left out however much they would weigh."""
        self._evidence, self._is_strict = evidence, is_strict
        self._columns: dict[str, Any] = {one: np.array([value]) for one, value in evidence.states.items()} | {
            one: value if isinstance(value, Bags) else np.array([value]) for one, value in evidence.values.items()
        }
        draws = self._draws = Draws(engine, owners, Pattern(evidence.known, "", ""), targets, evidence.likelihoods)
        draws.require_densities({real: value for real, value in evidence.values.items() if real in owners})
        with blas.on_one_thread():
            self._proposal = self._adapted(generator(seed, 2**16))

    @property
    def work(self) -> float:
        """For each draw, in cells."""
        draws = self._draws
        return draws.work + (3 + len(self._proposal.parts)) * (30 + 5 * draws.dimensions + 15 * len(draws.chosen))

    def draw(self, count: int, rng: np.random.Generator) -> Particles:
        draws, lowered = self._draws, self._draws.lowered
        _, sample, corrections = self._propose(self._proposal, count, rng)
        joint = draws.weigh(sample)
        particles = Particles(count, rng, self._evidence.log_scale)
        particles.weigh((totals := log_sum(joint)) + corrections)
        if sample.errors and self._is_strict:
            with_undefined = log_sum(log_sum(draws.weigh(sample, undefined=0.0)) + corrections)
            if with_undefined > log_sum(totals + corrections) + _MOST_UNDEFINED:
                raise sample.errors[0]
        particles.columns = {real: lowered.centres[real] for real in lowered.constants} | sample.columns
        if draws.kept:
            chances = np.where(totals > -np.inf, np.exp(joint - np.maximum(totals, -1e300)), 1)
            states = pick(upper_bounds(chances.T), np.arange(count), rng.random(count))
            particles.columns |= zip(draws.kept, np.unravel_index(states, [lowered.sizes[one] for one in draws.kept]))
        return particles

    def _propose(
        self, proposal: MixtureProposal, count: int, rng: np.random.Generator
    ) -> tuple[Proposed, Sample, np.ndarray]:
        proposed = Proposed(proposal, self._draws.dimensions, self._draws.switches, count, rng)
        sample = self._draws.draw(self._columns, 1, proposed.scores, proposed.choose)
        return proposed, sample, proposed.log_weights()

    def _adapted(self, rng: np.random.Generator) -> MixtureProposal:
        draws, proposal = self._draws, MixtureProposal()
        count = min(max(400 * draws.dimensions, 2**13), 2**15, max(2**23 // (len(draws.drawn) + 1), 2**10))
        best, stale = 0.0, 0
        for _ in range(_MOST_ROUNDS):
            proposed, sample, corrections = self._propose(proposal, count, rng)
            logs = log_sum(draws.weigh(sample)) + corrections
            found = effective(weights_of(logs))
            stale = stale + 1 if found < 1.15 * best and best > count / 100 else 0
            best = max(best, found)
            for nearest in _NEAREST:
                if np.count_nonzero(logs > -np.inf) < count / 40:
                    logs = log_sum(draws.weigh(sample, nearest=nearest)) + corrections
            weights = _tempered(logs, count / 12)
            if weights @ (abs(proposed.scores) > _FARTHEST_SCORE).any(1) > weights.sum() / 10:
                raise Unestimable("the evidence is too far in the tail of a distribution to estimate", "check its unit")
            if found > _GOOD_SHARE * count or not weights.any():
                break
            kept, copies = np.unique(resampled(weights, max(_FITTED_DRAWS, count // 4), rng), return_counts=True)
            choices = {variable: choice.take(kept) for variable, choice in proposed.choices.items()}
            proposal = MixtureProposal.fitted(proposed.scores[kept], choices, copies.astype(float), rng)
            if stale == 2:
                break
        return proposal


def _tempered(logs: np.ndarray, wanted: float) -> np.ndarray:
    """The weights to the highest power, up to 1, that leaves so many of them effective, or half of those above 0."""
    wanted = min(wanted, np.count_nonzero(logs > -np.inf) / 2)
    if effective(weights := weights_of(logs)) >= wanted:
        return weights
    low, high = -100.0, 0.0  # the log of the power
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (middle, high) if effective(weights_of(logs * math.exp(middle))) >= wanted else (low, middle)
    return weights_of(logs * math.exp(low))
