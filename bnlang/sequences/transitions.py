"""One step's potentials as a linear map between beliefs over the interface, in plain numbers or in logs.

A belief is (states, rows): with the rows last, each operation runs over long contiguous lines.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from bnlang.core import Network
from bnlang.inference import Policy
from bnlang.inference.execution.underflow import log_sum, logs_of
from bnlang.sequences.pieces import Rows
from bnlang.sequences.potentials import StepPotential
from bnlang.sequences.timeline import Step

TINY = 1e-100  # three such factors still make a normal float

Convert = Callable[[np.ndarray], np.ndarray]


def _unchanged(values: np.ndarray) -> np.ndarray:
    return values


class Plain:
    """Arithmetic on probabilities as they are."""

    in_logs, one, zero = False, 1.0, 0.0
    times: np.ufunc = np.multiply
    over: np.ufunc = np.divide
    total: Callable[..., np.ndarray] = np.add.reduce  # over the first axis, unless another is given
    from_logs: Convert = np.exp
    logs: Convert = logs_of
    plain: Convert = _unchanged

    @staticmethod
    def normalise(belief: np.ndarray) -> np.ndarray:
        """In place. Returns the totals. A belief that is all 0 stays so."""
        totals = np.add.reduce(belief)
        belief /= totals + 1e-300
        return totals

    @staticmethod
    def are_close(new: np.ndarray, old: np.ndarray) -> bool:
        return bool((abs(new - old) <= 1e-13 * new).all())


class Logs(Plain):
    """The same arithmetic on their logs, which is slower and cannot underflow."""

    in_logs, one, zero = True, 0.0, -np.inf
    times, over, total = np.add, np.subtract, log_sum
    from_logs: Convert = _unchanged
    logs: Convert = _unchanged
    plain: Convert = np.exp

    @staticmethod
    def normalise(belief: np.ndarray) -> np.ndarray:
        totals = log_sum(belief)
        belief -= np.maximum(totals, -1e300)
        return totals

    @staticmethod
    def are_close(new: np.ndarray, old: np.ndarray) -> bool:
        return bool(np.allclose(new, old, rtol=0, atol=1e-13))


class Transition:
    """belief' = emissions × (matrix' belief), where the potentials that name only what is passed on are emissions.

    Each potential is divided by its largest value in each pattern, and `log_scale` has what that took out.
    """

    def __init__(
        self, network: Network, policy: Policy, step: Step, potentials: Sequence[StepPotential], arithmetic: type[Plain]
    ) -> None:
        self.arithmetic, self.potentials = arithmetic, potentials
        self._before, self._after = network.shape(step.before), network.shape(step.after)
        self.sizes = math.prod(self._before), math.prod(self._after)
        self._axes = [_axes(step, one.group.scope) for one in potentials]
        self._peaks = []
        self._emissions: list[tuple[np.ndarray, np.ndarray | None]] = []  # (after, patterns), and each step's pattern
        self._matrices: list[tuple[np.ndarray, np.ndarray]] = []  # (before, after, patterns)
        self.least = 0.0  # the log of a lower bound on what is not 0
        fixed, least_in_matrix = self._carrying(step), 0.0
        for potential, axes in zip(potentials, self._axes):
            logs = potential.logs(network, policy)
            self._peaks.append(peaks := logs.max(1))
            logs = (logs - np.maximum(peaks, -1e300)[:, None]).T
            self.least += logs.min(where=logs > -np.inf, initial=0)
            if self._is_emission(axes):
                if potential.size > 1 or peaks.min() == -np.inf:
                    self._emissions.append((self._spread(arithmetic.from_logs(logs), axes), potential.index))
            elif potential.index is None:
                fixed = fixed + self._spread(logs, axes)[..., 0]
            else:
                least_in_matrix += logs.min()
                self._matrices.append((self._spread(arithmetic.from_logs(logs), axes), potential.index))
        # Whether every state can follow every other, and is not too unlikely to.
        self.mixes = self.sizes[0] == 1 or least_in_matrix + fixed.min() > math.log(TINY) / 2
        self._matrix = arithmetic.from_logs(fixed)
        self._transposed = np.ascontiguousarray(self._matrix.T)
        self.varies = bool(self._matrices)  # whether the matrix differs from step to step
        self._is_product = not (self.varies or arithmetic.in_logs)  # then BLAS does it
        self.row_cells = max(self.sizes) if self._is_product else math.prod(self.sizes)

    def _carrying(self, step: Step) -> np.ndarray:
        """In logs, the matrix that keeps the state of each variable which is passed through the step."""
        logs, count = np.zeros(self._before + self._after), len(step.before)
        states = np.indices(logs.shape, sparse=True)
        for axis, name in enumerate(step.before):
            if name in step.after:
                logs = np.where(states[axis] == states[count + step.after.index(name)], logs, -np.inf)
        return logs.reshape(self.sizes)

    def _is_emission(self, axes: Sequence[int]) -> bool:
        return all(axis >= len(self._before) for axis in axes)

    def _spread(self, values: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        """From (the scope's states, patterns) to the shape of an emission or of a matrix."""
        shape = self._before + self._after
        values = values.reshape(*(shape[axis] for axis in axes), -1).transpose(*np.argsort(axes), len(axes))
        values = values.reshape(*(size if axis in axes else 1 for axis, size in enumerate(shape)), -1)
        if self._is_emission(axes):
            spread = np.broadcast_to(values, (1,) * len(self._before) + self._after + values.shape[-1:])
            return np.ascontiguousarray(spread).reshape(self.sizes[1], -1)
        return np.ascontiguousarray(np.broadcast_to(values, shape + values.shape[-1:])).reshape(*self.sizes, -1)

    def log_scale(self, count: int) -> np.ndarray:
        """For each of the steps."""
        pairs = zip(self._peaks, self.potentials)
        return sum((peaks if one.index is None else peaks.take(one.index) for peaks, one in pairs), np.zeros(count))

    def emit(self, belief: np.ndarray, rows: Rows) -> np.ndarray:
        for table, index in self._emissions:
            if index is None:
                belief = self.arithmetic.times(belief, table)
            else:
                taken = table.take(index[rows], 1, mode="wrap")  # which is the quickest
                belief = self.arithmetic.times(belief, taken, out=taken)
        return belief

    def matrices(self, rows: Rows) -> np.ndarray:
        """(before, after, rows or 1)."""
        varying = (table.take(index[rows], 2) for table, index in self._matrices)
        return reduce(self.arithmetic.times, varying, self._matrix[..., None])

    def forward(self, belief: np.ndarray, rows: Rows) -> np.ndarray:
        if self._is_product:
            return self.emit(self._transposed @ belief, rows)
        return self.emit(self.arithmetic.total(self.arithmetic.times(self.matrices(rows), belief[:, None])), rows)

    def backward(self, belief: np.ndarray, rows: Rows) -> np.ndarray:
        if self._is_product:
            return self._matrix @ self.emit(belief, rows)
        return self.arithmetic.total(self.arithmetic.times(self.matrices(rows), self.emit(belief, rows)), 1)

    def pairs(self, before: np.ndarray, after: np.ndarray, rows: Rows) -> np.ndarray:
        """The products over both ends of the step: (before, after, rows), or their sum if no matrix varies."""
        arithmetic, after = self.arithmetic, self.emit(after, rows)
        if self._is_product:
            return (self._matrix * (before @ after.T))[..., None]
        products = arithmetic.plain(arithmetic.times(arithmetic.times(self.matrices(rows), before[:, None]), after))
        return products if self.varies else products.sum(2, keepdims=True)

    def by_pattern(self, singles: np.ndarray, pairs: np.ndarray) -> list[np.ndarray]:
        """For each potential, the posterior of (its patterns, its scope), from those of each step's interface."""
        found, shape = [], self._before + self._after
        for potential, axes in zip(self.potentials, self._axes):
            if self._is_emission(axes):
                values = singles.reshape((1,) * len(self._before) + self._after + (-1,))
            else:
                values = pairs.reshape(*shape, -1)
            others = tuple(axis for axis in range(len(shape)) if axis not in axes and values.shape[axis] > 1)
            values = (values.sum(others) if others else values).reshape(*(shape[axis] for axis in sorted(axes)), -1)
            values = values.transpose(*np.argsort(np.argsort(axes)), len(axes)).reshape(potential.size, -1)
            if potential.index is None:
                found.append(values.sum(1)[None])
            else:
                found.append(np.transpose([np.bincount(potential.index, line, potential.count) for line in values]))
        return found

    def marginal(self, belief: np.ndarray, axis: int) -> np.ndarray:
        """Of one variable that is passed on."""
        if len(self._after) == 1:
            return belief
        values = belief.reshape(math.prod(self._after[:axis]), self._after[axis], -1, belief.shape[-1])
        return self.arithmetic.total(self.arithmetic.total(values, 2))


def _axes(step: Step, scope: Sequence[str]) -> list[int]:
    """Among the variables before the step and then those after it. One that is in both counts as after."""
    return [
        len(step.before) + step.after.index(name) if name in step.after else step.before.index(name) for name in scope
    ]
