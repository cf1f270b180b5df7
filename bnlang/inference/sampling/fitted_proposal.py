"""A proposal that is fitted to weighted draws: a mixture of normals over scores, each with a tilt of discrete tables.

Fixed parts always share the draws with the fitted ones (defensive sampling, Hesterberg 1995): the prior, which bounds
the weights; a wider one; and one that sends a single variable far astray, as in most extremes of a heavy-tailed sum.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnlang.inference.execution.underflow import log_sum
from bnlang.inference.forward import pick, upper_bounds
from bnlang.inference.sampling.particles import effective

_UNFITTED, _DEFENSIVE = (0.6, 0.15, 0.25), (0.05, 0.05, 0.1)  # the shares of the prior, the wide part and the strays
_STRAY_SD = 3.5
_STRAY_EVENNESS = 0.7  # the chance that one of a stray score's switches is drawn evenly from its states
_TAIL_SHARE, _TAIL_WIDTH = 0.15, 3.0  # of each fitted part is drawn wider, since few posteriors have a normal's tails
_MOST_PARTS, _MOST_EXTREMES = 10, 200
_FAR = 3.0  # a score beyond this is extreme
_EM_STEPS = 5
_MANY_DIMENSIONS = 8


class Choice(NamedTuple):
    """A discrete variable's draws."""

    states: np.ndarray  # (draws,)
    chances: np.ndarray  # (draws, states), under its own table

    def take(self, draws: np.ndarray) -> Choice:
        return Choice(self.states[draws], self.chances[draws])


class Part(NamedTuple):
    """A normal that has sd 1 except along some axes, and a factor for each state of each discrete variable."""

    mean: np.ndarray  # (dimensions,)
    axes: np.ndarray  # (dimensions, axes), orthonormal
    sds: np.ndarray  # (axes,)
    tilts: Mapping[str, np.ndarray]

    @classmethod
    def fitted(cls, scores: np.ndarray, choices: Mapping[str, Choice], weights: np.ndarray, is_extreme: bool) -> Part:
        """It leaves the prior only in ways that are too large to be noise, as each needless one costs efficiency.

        A part that `is_extreme` is expected to differ from the prior mainly in a few scores.
        """
        own = np.flatnonzero(weights > 1e-4 * weights.max())
        weights = weights[own] / weights[own].sum()
        count = effective(weights)
        mean, axes, sds = _normal(scores[own], weights, count, is_extreme and count < 10 * scores.shape[1])
        return cls(mean, axes, sds, {name: _tilt(choice.take(own), weights, count) for name, choice in choices.items()})

    @property
    def tail_sds(self) -> np.ndarray:
        return np.maximum(self.sds, np.minimum(_TAIL_WIDTH * self.sds, 1))

    def shifted(self, normals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sds = np.where(rng.random((len(normals), 1)) < _TAIL_SHARE, self.tail_sds, self.sds)
        return self.mean + normals + (normals @ self.axes * (sds - 1)) @ self.axes.T

    def log_ratios(self, scores: np.ndarray, choices: Mapping[str, Choice]) -> np.ndarray:
        """Of its density to the prior's."""
        squares = np.square(scores @ self.axes - self.mean @ self.axes)
        core, tail = (
            squares @ (0.5 - 0.5 / sds**2) + (math.log(share) - np.log(sds).sum())
            for sds, share in ((self.sds, 1 - _TAIL_SHARE), (self.tail_sds, _TAIL_SHARE))
        )
        logs = log_sum(np.array([core, tail])) + scores @ self.mean - self.mean @ self.mean / 2
        for variable, (states, chances) in choices.items():
            logs += np.log(self.tilts[variable][states] / (chances @ self.tilts[variable]))
        return logs


class MixtureProposal(NamedTuple):
    parts: Sequence[Part] = ()
    shares: Sequence[float] = _UNFITTED  # of the three fixed parts, and then of these

    @classmethod
    def fitted(
        cls, scores: np.ndarray, choices: Mapping[str, Choice], weights: np.ndarray, rng: np.random.Generator
    ) -> MixtureProposal:
        """By EM from several starts on half of the draws. The other half picks the best, which then gets them all."""
        enough = 20 + 6 * scores.shape[1]  # effective draws for a part that has any shape
        count = min(int(effective(weights) / enough), _MOST_PARTS)
        starts = [(np.ones((1, len(weights))), False)]  # memberships, and whether they are by extreme
        if count > 1:
            starts.append((_clusters(scores, choices, weights, count, rng), False))
        if scores.shape[1] > 2 and len(by_extreme := _by_extreme(scores, weights)) > 1:
            starts.append((by_extreme, True))

        def step(memberships: np.ndarray, weights: np.ndarray, is_extreme: bool) -> tuple[list[Part], np.ndarray]:
            """The parts and their shares."""
            fewest = 0 if is_extreme else enough / 8
            owned = [own for own in memberships * weights if effective(own) > fewest] or [weights]
            return [Part.fitted(scores, choices, own, is_extreme) for own in owned], np.sum(owned, 1) / np.sum(owned)

        half, tried = weights * (np.arange(len(weights)) % 2 == 0), []
        for start, is_extreme in starts:
            memberships = start
            for _ in range(_EM_STEPS if 1 < len(start) <= _MOST_PARTS else 1):
                parts, shares = step(memberships, half, is_extreme)
                logs = np.array([part.log_ratios(scores, choices) for part in parts]) + np.log(shares)[:, None]
                memberships = np.exp(logs - (totals := log_sum(logs)))
            if is_extreme and len(memberships) < len(start):  # a mode had no draw in this half
                memberships = start
            tried.append(((weights - half) @ np.maximum(totals, math.log(_DEFENSIVE[0])), memberships, is_extreme))
        _, memberships, is_extreme = max(tried, key=lambda one: one[0])
        parts, shares = step(memberships, weights, is_extreme)
        shares = 0.85 * shares / shares.sum() + 0.15 / len(shares)  # so that no small mode dies out
        return cls(parts, [*_DEFENSIVE, *shares * (1 - sum(_DEFENSIVE))])


class Proposed:
    """Draws from a proposal: the scores at once, and each discrete variable's states when its parents are known."""

    def __init__(
        self,
        proposal: MixtureProposal,
        dimensions: int,
        discrete: Mapping[str, np.ndarray],
        count: int,
        rng: np.random.Generator,
    ) -> None:
        """`discrete` has each variable that is chosen, with a flag for each dimension that it is a switch of."""
        shares = _STRAY_EVENNESS / np.maximum(sum(discrete.values(), np.zeros(dimensions)), 1)
        self._beside = {variable: flags * shares for variable, flags in discrete.items() if flags.any()}
        self._proposal, self._rng, self._count = proposal, rng, count
        self._places = {variable: place for place, variable in enumerate(discrete, dimensions)}
        bounds = np.cumsum([0, *rng.multinomial(count, proposal.shares)])
        _, self._wide, self._strays, *self._fitted = map(slice, bounds, bounds[1:])
        self._wide_sd, self._evenness = 1 + 2 / math.sqrt(dimensions or 1), min(2 / (len(discrete) or 1), 0.7)
        self._astray = rng.integers(dimensions + len(discrete) or 1, size=bounds[3] - bounds[2])
        self.choices: dict[str, Choice] = {}
        scores = self.scores = rng.standard_normal((count, dimensions))
        scores[self._wide] *= self._wide_sd
        scores[self._strays] *= np.where(self._astray[:, None] == np.arange(dimensions), _STRAY_SD, 1)
        for part, draws in zip(proposal.parts, self._fitted):
            scores[draws] = part.shifted(scores[draws], rng)

    def choose(self, variable: str, chances: np.ndarray) -> np.ndarray:
        tilted, wide, strays = chances.copy(), self._wide, self._strays
        tilted[wide] += self._evenness * (_even(chances[wide]) - chances[wide])
        tilted[strays] = np.where(self._astray[:, None] == self._places[variable], chances[strays] > 0, chances[strays])
        if (beside := self._beside.get(variable)) is not None:
            evenness = np.append(beside, 0)[np.minimum(self._astray, len(beside)), None]
            tilted[strays] += evenness * (_even(chances[strays]) - chances[strays])
        for part, draws in zip(self._proposal.parts, self._fitted):
            tilted[draws] *= part.tilts[variable]
        states = pick(upper_bounds(tilted), np.arange(self._count), self._rng.random(self._count))
        self.choices[variable] = Choice(states, chances)
        return states

    def log_weights(self) -> np.ndarray:
        """Of the prior's density to the whole mixture's."""
        squares, everywhere = np.square(self.scores.T, order="C") / 2, np.arange(self._count)
        wide = squares.sum(0) * (1 - self._wide_sd**-2) - len(squares) * math.log(self._wide_sd)
        strays = [*(squares * (1 - _STRAY_SD**-2) - math.log(_STRAY_SD))]
        for variable, (states, chances) in self.choices.items():
            ratios = 1 / np.maximum(((chances > 0) @ np.ones(chances.shape[1])) * chances[everywhere, states], 1e-300)
            wide += np.log1p(self._evenness * (ratios - 1))
            strays.append(np.log(ratios))
            if (beside := self._beside.get(variable)) is not None:
                for evenness in np.unique(beside[beside > 0]):
                    logs = np.log1p(evenness * (ratios - 1))
                    for dimension in np.flatnonzero(beside == evenness):
                        strays[dimension] += logs
        stray = log_sum(np.array(strays)) - math.log(len(strays)) if strays else 0 * wide
        fitted = [part.log_ratios(self.scores, self.choices) for part in self._proposal.parts]
        return -log_sum(np.array([0 * wide, wide, stray, *fitted]) + np.log(self._proposal.shares)[:, None])


def _normal(scores: np.ndarray, weights: np.ndarray, count: float, is_sparse: bool) -> tuple[np.ndarray, ...]:
    """The mean, axes and sds of a part, from so many effective draws.

    The axes are the eigenvectors whose variance is beyond Marchenko and Pastur's bounds for noise. If it `is_sparse`,
    they are the single scores whose mean is clearly not 0, for which even one draw is enough.
    """
    mean = weights @ scores
    offsets, dimensions = scores - mean, len(mean)
    if is_sparse:
        variances, axes, noise = weights @ offsets**2 + 1 / count**2, np.eye(dimensions), math.sqrt(5 / count)
        sds, is_clear = np.sqrt(variances), abs(mean) > min(4 / math.sqrt(count), _FAR)
        across = ~is_clear * (mean - mean @ ~is_clear / max(np.count_nonzero(~is_clear), 1))
    else:
        variances, axes = np.linalg.eigh((offsets.T * weights) @ offsets)
        sds, noise = np.sqrt(np.maximum(variances, 1e-16)), math.sqrt((dimensions + 4) / count)
        typical = np.median(sds) if _MANY_DIMENSIONS <= dimensions < count / 4 else 1.0
        is_clear = abs(sds - typical) > 1.2 * noise * typical
        across = mean - axes[:, is_clear] @ (mean @ axes[:, is_clear])
    # In the other directions the mean is shrunk, as by James and Stein, and they share one variance.
    mean -= across * min(np.count_nonzero(~is_clear) / count / (across @ across + 1e-300), 1)
    others = variances[~is_clear] * count / max(count - 1, 1)
    if abs(others.sum() - len(others)) > 3 * math.sqrt(2 * len(others) / count) and not (is_sparse and count < 10):
        sds[~is_clear], is_clear[:] = math.sqrt(max(others.mean(), 1e-16)), True
    return mean, axes[:, is_clear], np.where(sds < 1, np.minimum(sds / (1 - min(noise, 0.8)), 1), sds)[is_clear]


def _tilt(choice: Choice, weights: np.ndarray, count: float) -> np.ndarray:
    """By iterative proportional fitting. It is shrunk towards no tilt as far as chance could explain it."""
    states, chances = choice
    found, tilt = np.bincount(states, weights, chances.shape[1]), np.ones(chances.shape[1])
    for _ in range(3):
        expected = (weights / (chances @ tilt)) @ chances
        tilt = np.divide(found, expected, out=np.zeros(len(found)), where=expected > 1e-200) + 2 / count
    expected = weights @ chances
    chi_square = count * ((found - expected) ** 2 / np.maximum(expected, 1e-200)).sum()
    return 1 + (tilt - 1) * max(1 - 2 * len(found) / (chi_square + 1e-9), 0)


def _even(chances: np.ndarray) -> np.ndarray:
    return (chances > 0) / np.count_nonzero(chances, 1, keepdims=True)


def _by_extreme(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(clusters, draws): by which score is the farthest out and on which side, where one is far."""
    sides = np.hstack([scores, -scores, np.full((len(scores), 1), _FAR)]).argmax(1)
    shares = np.bincount(sides, weights)
    return sides == np.argsort(-shares)[: min(np.count_nonzero(shares), _MOST_EXTREMES), None]


def _clusters(
    scores: np.ndarray, choices: Mapping[str, Choice], weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(clusters, draws): whether each draw is nearest to each of some centres, which are picked to lie far apart."""
    distances, nearest = list[np.ndarray](), np.ones(len(weights))
    while len(distances) < count and (odds := weights * nearest).any():
        centre = rng.choice(len(weights), p=odds / odds.sum())
        distance = np.square(scores - scores[centre]).sum(1)
        distances.append(sum((4.0 * (states != states[centre]) for states, _ in choices.values()), distance))
        nearest = np.min(distances, 0)
    return np.argmin(distances, 0) == np.arange(len(distances))[:, None]
