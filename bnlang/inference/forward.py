"""Forward sampling: drawing each variable from its own factor, given its parents, for many samples at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bnlang.core.variables import code_type
from bnlang.inference.gaussian.equations import HALF_LOG_TAU, EquationsByReal
from bnlang.inference.lowering import Lowered

Drawn = dict[str, Any]  # by symbol: states' indices or floats, a row each; or one value for all rows

_UPPER_TAIL = 4.0  # the score past which a uniform number is counted down from 1
_FEW_STATES = 6  # up to here, comparing with every bound is quicker than halving


class ForwardSampler:
    """It makes each cumulative table when that is first drawn from."""

    def __init__(self, lowered: Lowered) -> None:
        self.lowered, self._equations = lowered, EquationsByReal(lowered)
        self._bounds: dict[str, np.ndarray] = {}

    def row(self, owner: str, drawn: Mapping[str, Any]) -> Any:
        """The row of a discrete variable's table that each sample's parents pick."""
        parents = self.lowered.parents[owner]
        if not parents:
            return 0
        row = np.asarray(drawn[parents[0]]).astype(np.intp)
        for parent in parents[1:]:
            row = row * self.lowered.sizes[parent]
            row += drawn[parent]
        return row

    def probabilities(self, owner: str, drawn: Mapping[str, Any], count: int) -> np.ndarray:
        """(samples, states) of a discrete variable, given its parents."""
        lowered, states = self.lowered, self.lowered.sizes[owner]
        if cpd := lowered.general.get(owner):
            rows = cpd.probabilities_given(lowered.network, lowered.inputs(cpd, drawn))
        else:
            rows = lowered.factors[owner][1][tuple([drawn[parent] for parent in lowered.parents[owner]])]
        return np.broadcast_to(rows, (count, states))

    def state(self, owner: str, drawn: Mapping[str, Any], uniform: np.ndarray) -> np.ndarray:
        if owner in self.lowered.general:
            rows = self.probabilities(owner, drawn, len(uniform))
            return pick(upper_bounds(rows), np.arange(len(uniform)), uniform)
        if owner not in self._bounds:
            values = self.lowered.factors[owner][1]
            self._bounds[owner] = upper_bounds(values.reshape(-1, values.shape[-1]))
        return pick(self._bounds[owner], self.row(owner, drawn), uniform)

    def normal(self, real: str, drawn: Mapping[str, Any]) -> tuple[Any, Any]:
        """A real variable's mean and sd, given its parents and the earlier members of its table."""
        table, centres = self._equations[real], self.lowered.centres
        index = (*(drawn[switch] for switch in table.switches), table.children.index(real))
        own = table.reals.index(real)
        residual = table.bias[index]
        for column, other in enumerate(table.reals[:own]):
            residual = residual + table.weights[(*index, column)] * (drawn[other] - centres[other])
        sd = 1 / table.weights[(*index, own)]
        return centres[real] - residual * sd, sd

    def draw(self, owner: str, drawn: Mapping[str, Any], rng: np.random.Generator, count: int) -> np.ndarray:
        if owner in self.lowered.sizes:
            return self.state(owner, drawn, rng.random(count))
        if owner in self.lowered.constants:
            return np.full(count, self.lowered.centres[owner])
        return self.value(owner, drawn, rng.standard_normal((count, self.lowered.reals[owner].uniform_count)))

    def value(self, real: str, drawn: Mapping[str, Any], scores: np.ndarray) -> np.ndarray:
        """A real variable's values, from standard normal scores: (samples, its CPD's `uniform_count`)."""
        lowered, cpd = self.lowered, self.lowered.reals[real]
        if real in lowered.general or (len(cpd.children) == 1 and not cpd.closed_form.has_density):
            from scipy.special import ndtr

            uniforms = ndtr(np.where(scores > _UPPER_TAIL, -scores, scores)) * np.where(scores > _UPPER_TAIL, -1, 1)
            return np.broadcast_to(cpd.draw(lowered.network, lowered.inputs(cpd, drawn), uniforms), len(scores))
        mean, sd = self.normal(real, drawn)
        return mean + sd * scores[:, 0]

    def log_density(self, real: str, drawn: Mapping[str, Any]) -> np.ndarray:
        """Of a real variable's values in `drawn`, given its parents."""
        lowered = self.lowered
        if real in lowered.general or real in lowered.functions:
            from bnlang.inference.pointwise import log_density

            return log_density(lowered, real, drawn)
        mean, sd = self.normal(real, drawn)
        with np.errstate(over="ignore"):
            return -(((drawn[real] - mean) / sd) ** 2) / 2 - np.log(sd) - HALF_LOG_TAU


def upper_bounds(rows: np.ndarray) -> np.ndarray:
    """(states, rows): running sums that end at exactly 1, so that a state of weight 0 is never drawn."""
    sums = rows.cumsum(-1).T
    return np.divide(sums, sums[-1], order="C")


def pick(bounds: np.ndarray, row: Any, uniform: np.ndarray) -> np.ndarray:
    """For each sample, the first state whose bound in its row is above its uniform number."""
    states, rows = bounds.shape
    if states <= _FEW_STATES:
        picked = np.zeros(len(uniform), np.int8)
        for bound in bounds[:-1]:
            picked += (uniform >= bound.take(row, mode="clip")).view(np.int8)
        return picked
    flat, place = bounds.ravel(), np.zeros(len(uniform), np.intp) + row
    while states > 1:  # bisection without branches
        half = states // 2
        place += (uniform >= flat[(half - 1) * rows :].take(place, mode="clip")) * (half * rows)
        states -= half
    return (place // rows).astype(code_type(len(bounds)))


def generator(seed: int, *part: int) -> np.random.Generator:
    """Each part has its own stream, so that no sample depends on the number of threads."""
    return np.random.Generator(np.random.SFC64([seed, *part]))


def part_sizes(lowered: Lowered, count: int) -> Iterator[int]:
    """Rows for each part: many, to hide Python's overhead, but bounded in memory. There is always one part."""
    row_bytes = len(lowered.sizes) + 8 * len(lowered.centres) + 1
    size = min(max(2**26 // row_bytes, 16), 2**15)
    return (min(size, count - start) for start in range(0, max(count, 1), size))
