"""The Kalman filter and the Rauch-Tung-Striebel smoother, for linear Gaussian tables with observed switches.

A belief about n variables is an array (n, 1 + n, cases): a column of means, and then the covariance matrix. So one
operation serves both, and runs over long contiguous lines. The pieces of a long case find their starts by composing
transfers, as in Särkkä and García-Fernández (2021).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from bnlang.core import CPD, Moments, Network
from bnlang.sequences.chain import StepEvidence
from bnlang.sequences.pieces import Pass, Rows
from bnlang.sequences.timeline import Timeline

Cells = Callable[[str], Any]  # a variable's, in each case; None if no case observes it

_MOST_SWEEPS = 30
_SHORTEST_PIECE = 8


def marginal(belief: np.ndarray, variables: np.ndarray) -> np.ndarray:
    return belief.take(variables, 0).take([0, *variables + 1], 1)


def _times(matrices: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each case, a matrix times a vector or a matrix. There may be one first matrix for all."""
    return np.einsum("ijc,j...c->i...c" if matrices.ndim == 3 else "ij,j...c->i...c", matrices, others)


def _mapped(slopes: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """The belief about `slopes` times the variables."""
    half = _times(slopes, belief)
    return np.concatenate([half[:, :1], np.einsum("ijc,kjc->ikc", half[:, 1:], slopes)], 1)


def _are_close(new: np.ndarray, old: np.ndarray) -> bool:
    means, sds, gaps = abs(new[:, 0]), np.sqrt(abs(new.diagonal(1).T)), abs(new - old)
    # The rounding of one large mean reaches the other variables too.
    slack = np.clip(1e-14 * (means / np.where(sds > 0, sds, np.inf)).max(initial=0), 1e-10, 1e-5)
    return bool((gaps[:, 0] <= slack * sds + 1e-14 * means).all() and (gaps[:, 1:] <= 1e-10 * sds[:, None] * sds).all())


class GaussianStep:
    """Its variables are the reals that come in through the interface, and then its own."""

    def __init__(self, timeline: Timeline, network: Network, number: int, extra: int = 0) -> None:
        """The interface starts with `extra` variables that no table names, and that are only passed on."""
        self.network, self.number = network, number
        before, after = (
            [*range(extra), *(name for name in timeline.interface(at) if network.variables[name].is_real)]
            for at in (number - 1, number)
        )
        tables = (network.tables[cpd.children[0]] for cpd in timeline.tables[number])
        self.tables = [cpd for cpd in tables if cpd.is_real]
        self.places: dict[object, int] = {
            name: at for at, name in enumerate([*before, *(name for cpd in self.tables for name in cpd.children)])
        }
        self.before, self.after = self.at(before), self.at(after)
        self._parents = [self.at(cpd.real_parents) for cpd in self.tables]

    def at(self, names: Sequence[object]) -> np.ndarray:
        return np.array([self.places[name] for name in names], int)

    def filtered(self, belief: np.ndarray, cells: Cells) -> tuple[np.ndarray, Any]:
        """From the belief about the interface, that about all its variables; and the log density of its evidence."""
        end, size = len(belief), len(self.places)
        joint, logs = np.empty((size, 1 + size, belief.shape[-1])), np.zeros(1)
        joint[:end, : 1 + end], cov = belief, joint[:, 1:]
        for cpd, parents in zip(self.tables, self._parents):
            normals, row = self.network.normals[cpd.children[0]], tuple(map(cells, cpd.discrete_parents))
            slopes = np.moveaxis(normals.slopes[row], 0, -1) if row else normals.slopes
            start, end = end, end + len(cpd.children)
            joint[start:end, : 1 + start] = _times(slopes, joint[parents, : 1 + start])
            joint[start:end, 0] += normals.mean[row].T.reshape(len(slopes), -1)
            cov[:start, start:end] = cross = cov[start:end, :start].swapaxes(0, 1)
            noise = normals.cov[row].T.reshape(len(slopes), len(slopes), -1)
            cov[start:end, start:end] = _times(slopes, cross[parents]) + noise
            rounding = 0 if cpd.uniform_count else 1e-15 * normals.spread[0]  # a definition may say nothing new
            for name, is_constant in zip(cpd.children, normals.constant):
                if not is_constant and (column := cells(name)) is not None:
                    logs = logs + _observe(joint[:end, : 1 + end], self.places[name], column, rounding)
        return joint, logs

    def gains(self, joint: np.ndarray) -> np.ndarray:
        """(variables, those passed on, cases): how far each mean moves with those of the interface.

        By Gauss-Jordan elimination, which passes over a variable that the earlier ones determine.
        """
        system = joint[self.after, 1:]
        for line, at in enumerate(self.after):
            pivot = system[line, at]
            scaled = system[line] / np.where(pivot > 1e-13 * abs(joint[at, 1 + at]), pivot, np.inf)
            system -= system[:, at, None] * scaled
            system[line] = scaled
        return system.swapaxes(0, 1)


def _observe(belief: np.ndarray, at: int, cells: np.ndarray, rounding: float) -> np.ndarray:
    """Condition on one variable in place, in the cases that observe it. Returns the log densities."""
    line = belief[at].copy()
    line[0] -= cells
    variance, is_idle = line[1 + at], np.isnan(cells)
    if rounding:
        is_idle |= variance <= rounding
    if has_idle := is_idle.any():
        kept, variance = belief[at] * is_idle, np.where(is_idle, 1 / math.tau, variance)
        np.copyto(line, 0, where=is_idle)
    belief -= (line[1:] / variance)[:, None] * line
    belief[at] = kept if has_idle else 0  # subtracting would leave it a trace of variance
    np.copyto(belief[at, 0], cells, where=~is_idle)
    belief[:, 1 + at] = belief[at, 1:]
    return -0.5 * (line[0] ** 2 / variance + np.log(math.tau * variance))


def _then(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Composes two transfers, which are runs of steps as functions of the interface x that they start from.

    A run ends in N(mean + slopes x, cov), and its evidence has a log density of x'shift + x'curvature x/2 + constant.
    Its array has the blocks [mean, cov, slopes, shift, curvature], or in smoothing only the first three.
    """
    size = len(earlier)
    belief, slopes, evidence = slice(1 + size), slice(1 + size, 1 + 2 * size), slice(1 + 2 * size, None)
    moved, said = earlier[:, : evidence.start].copy(), later[:, evidence]
    if said.size:  # condition the end of the earlier run on the later one's evidence
        shift, curvature, cov = said[:, 0], said[:, 1:], earlier[:, 1 : 1 + size]
        moved[:, 0] += _times(cov, shift)
        moved = _times(np.ascontiguousarray(np.linalg.inv(np.eye(size) - _times(cov, curvature).T).T), moved)
        said = np.hstack([shift[:, None] + _times(curvature, earlier[:, :1]), _times(curvature, earlier[:, slopes])])
        said = earlier[:, evidence] + _times(moved[:, slopes].swapaxes(0, 1), said)
    onward = later[:, slopes]
    return np.hstack([later[:, belief] + _mapped(onward, moved[:, belief]), _times(onward, moved[:, slopes]), said])


def _settle(done: Pass, transfers: Callable[[np.ndarray], np.ndarray]) -> None:
    """Runs the pass from the right entries. `transfers` gives each piece's, if it starts from x plus the given belief.

    A piece has no transfer if its start fixes one of its observations exactly, so the entries are checked.
    """
    size, sinks = len(done.entries), done.sinks
    for _ in range(2):  # a second composition mends the rounding of the first
        if size and len(sinks):
            starts = done.entries.copy()
            starts[:, 1:, sinks] = 0
            found = transfers(starts)
            found[:, 0, done.sources] -= starts[:, 0, sinks]  # means are found as changes, to keep their digits
            with suppress(np.linalg.LinAlgError):
                if np.isfinite(found := done.composed(found, _then)[:, : 1 + size]).all():
                    done.entries[:, 0, sinks] += found[:, 0]
                    done.entries[:, 1:, sinks] = (found[:, 1:] + found[:, 1:].swapaxes(0, 1)) / 2
        done.run()
        if done.settles():
            return
    if not done.settles(min(len(sinks) // (4 * done.leaving.shape[-1]), _MOST_SWEEPS)):
        done.run_in_turn()


class _Stage:
    """One step of the timeline wherever it occurs. It filters at once."""

    def __init__(
        self, evidence: StepEvidence, network: Network, number: int, entering: np.ndarray, smooths: bool
    ) -> None:
        self._evidence, self.step = evidence, GaussianStep(evidence.timeline, network, number)
        # This length balances Python's cost for each step against that of composing each piece.
        longest = max(math.isqrt(evidence.cases.lengths.sum()) // 4, _SHORTEST_PIECE)
        self.pieces = pieces = evidence.pieces(number, longest)
        cases, size = pieces.of_each_step(np.arange(pieces.cases)), len(self.step.places)
        self.cells = cache(lambda name: evidence.cells(name, number, pieces.positions, cases))
        self.weights, self.logs = evidence.cases.weights[cases], np.empty(pieces.size)
        self._filtered = np.empty((size, 1 + size, pieces.size))
        self._smooths, after = smooths, len(self.step.after)
        self._passed_on, self._gains = np.empty((after, 1 + after, pieces.size)), np.empty((size, after, pieces.size))
        done = Pass(pieces, True, entering[..., pieces.case], self._filter, _are_close)
        _settle(done, lambda starts: self._transfers(done, starts))
        self._ends, self.leaving = done.exits, done.leaving

    def belief(self, names: Sequence[str]) -> np.ndarray:
        """About these variables, at each step."""
        at = self.step.at(names)
        found = self._filtered[at[:, None], [0, *at + 1]]
        return found + _mapped(self._gains[at], self._changes) if self._smooths else found

    def _cells_at(self, rows: Rows) -> Cells:
        return lambda name: self.cells(name)[rows] if self._evidence.is_observed(name) else None

    def _filter(self, belief: np.ndarray, rows: Rows) -> np.ndarray:
        joint, self.logs[rows] = self.step.filtered(belief, self._cells_at(rows))
        belief = marginal(joint, self.step.after)
        if self._smooths:
            self._passed_on[..., rows], self._gains[..., rows] = belief, self.step.gains(joint)
        if self._smooths or self._evidence.timeline.target:
            self._filtered[..., rows] = joint
        return belief

    def _transfers(self, done: Pass, starts: np.ndarray) -> np.ndarray:
        """The filter finds them itself, given extra variables with no variance whose covariance with the start is I.

        Their mean then follows the shift, their covariance the curvature, and that with the interface the slopes.
        """
        size, identity = len(starts), np.eye(len(starts))[..., None]
        wider = GaussianStep(self._evidence.timeline, self.step.network, self.step.number, size)
        joint = np.zeros((2 * size, 1 + 2 * size, starts.shape[-1]))
        extra, own = slice(1, 1 + size), [0, *range(1 + size, 1 + 2 * size)]  # columns
        joint[size:, own], joint[size:, extra], joint[:size, 1 + size :] = starts, identity, identity

        def advance(belief: np.ndarray, rows: Rows) -> np.ndarray:
            return marginal(wider.filtered(belief, self._cells_at(rows))[0], wider.after)

        joint = done.through(joint, advance)
        return np.hstack([joint[size:, own], joint[size:, extra], joint[:size, : 1 + size]])

    def smooth(self, later: np.ndarray | None) -> np.ndarray:
        """From the smoothed interface on the way out, in the cases that go on, to that on the way in."""
        size, entering = len(self.step.after), len(self.step.before)
        back, changes = self._gains[:entering], np.empty(self._passed_on.shape)

        def advance(smoothed: np.ndarray, rows: Rows) -> np.ndarray:
            changes[..., rows] = change = smoothed - self._passed_on[..., rows]
            return self._filtered[:entering, : 1 + entering, rows] + _mapped(back[..., rows], change)

        def transfers(starts: np.ndarray) -> np.ndarray:
            identities = np.eye(size)[..., None].repeat(starts.shape[-1], 2)
            slopes = done.through(identities, lambda own, rows: _times(back[..., rows], own))
            return np.hstack([done.through(starts, advance), slopes])

        if later is not None:
            self._ends[..., : later.shape[-1]] = later
        done = Pass(self.pieces, False, self._ends, advance, _are_close)
        _settle(done, transfers)
        self._changes = changes
        return done.leaving


class Kalman:
    """The beliefs about the real variables of some cases, at every step."""

    @np.errstate(all="ignore")  # a piece may overflow from a poor guess
    def __init__(self, evidence: StepEvidence, network: Network, smooths: bool) -> None:
        self._timeline, self._stages = evidence.timeline, list[_Stage]()
        belief, later = np.zeros((0, 1, len(evidence.cases.lengths))), None
        for number in evidence.stages():
            self._stages.append(_Stage(evidence, network, number, belief, smooths))
            belief = self._stages[-1].leaving
        for stage in reversed(self._stages) if smooths else ():
            later = stage.smooth(later)

    def step_logs(self) -> Iterator[tuple[_Stage, np.ndarray]]:
        """For each stage, the log density of each step given those before it."""
        return ((stage, stage.logs) for stage in self._stages)

    def targets(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some positions, with the target's mean and variance at each."""
        for stage in self._stages:
            if name := self._timeline.target_at(stage.step.number):
                means, variances = stage.belief([name])[0]
                yield stage.pieces.positions, means, np.maximum(variances, 0)

    def moments(self) -> Iterator[tuple[CPD, Moments]]:
        """For each learnable table of each stage, the expected moments of its real parents and its children."""
        for stage in self._stages:
            step, weights = stage.step, stage.weights
            for cpd in step.tables:
                if cpd.is_learnable:
                    shape, keys = step.network.shape(cpd.discrete_parents), [*map(stage.cells, cpd.discrete_parents)]
                    rows = np.ravel_multi_index(keys, shape) if keys else np.zeros(len(weights), int)
                    yield cpd, _moments(stage.belief(cpd.real_parents + cpd.children), rows, weights, shape)


def _moments(beliefs: np.ndarray, rows: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]) -> Moments:
    def sums(values: np.ndarray) -> np.ndarray:
        """From (..., steps) to (the table's rows, ...)."""
        totals = [np.bincount(rows, line, math.prod(shape)) for line in values.reshape(-1, len(rows))]
        return np.transpose(totals).reshape(-1, *values.shape[:-1])

    n = sums(weights)
    mean = sums(beliefs[:, 0] * (weights / n[rows]))
    centred = beliefs[:, 0] - mean.T[:, rows]
    scatter = sums((beliefs[:, 1:] + centred[:, None] * centred) * weights)
    return Moments(*(part.reshape(shape + part.shape[1:]) for part in (n, mean, scatter)))
