"""The Kalman filter and the Rauch-Tung-Striebel smoother, for linear Gaussian tables with observed switches.

As in `forward_backward`, the cases run side by side, and so do the pieces of a long one. Each piece is first summed
up as a function of where it starts. Composing these functions gives every piece its start, from which it runs again
(Särkkä and García-Fernández 2021). Arrays have the cases last, so that each operation runs over long contiguous lines.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bnlang.core import CPD, Moments, Network
from bnlang.sequences.chain import StepEvidence
from bnlang.sequences.forward_backward import Pieces
from bnlang.sequences.timeline import Timeline
from bnlang.sequences.transitions import Rows

Cells = Callable[[str], Any]  # a variable's, in each case; None if no case observes it
Advance = Callable[["Gaussian", int], "Gaussian"]  # takes the pieces through this one of their steps
Transfers = Callable[["Gaussian"], "_Transfer"]  # of the pieces, where each starts from x plus this

_MOST_SWEEPS = 30
_SHORTEST_PIECE = 16


class Gaussian(NamedTuple):
    mean: np.ndarray  # (variables, cases)
    cov: np.ndarray  # (variables, variables, cases)

    @classmethod
    def zeros(cls, variables: int, cases: int) -> Gaussian:
        return cls(np.zeros((variables, cases)), np.zeros((variables, variables, cases)))

    def of(self, variables: np.ndarray) -> Gaussian:
        return Gaussian(self.mean[variables], self.cov[variables[:, None], variables])

    def take(self, cases: Rows) -> Gaussian:
        return Gaussian(self.mean[:, cases], self.cov[..., cases])

    def put(self, cases: Rows, other: Gaussian) -> None:
        self.mean[:, cases], self.cov[..., cases] = other

    def copy(self) -> Gaussian:
        return Gaussian(self.mean.copy(), self.cov.copy())

    def moved(self, gains: np.ndarray, change: Gaussian) -> Gaussian:
        spread = _times(_times(gains, change.cov), gains.swapaxes(0, 1))
        return Gaussian(self.mean + _times(gains, change.mean), self.cov + spread)

    def is_close(self, other: Gaussian) -> bool:
        sds = np.sqrt(abs(self.cov.diagonal().T))
        # The rounding of one large mean reaches the other variables too.
        slack = np.clip(1e-14 * (abs(self.mean) / np.where(sds > 0, sds, np.inf)).max(initial=0), 1e-10, 1e-5)
        are_means = (abs(self.mean - other.mean) <= slack * sds + 1e-14 * abs(self.mean)).all()
        return bool(are_means and (abs(self.cov - other.cov) <= 1e-10 * sds[:, None] * sds).all())


def _times(matrices: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each case, a matrix times a vector or a matrix. There may be one first matrix for all."""
    return np.einsum("ijc,j...c->i...c" if matrices.ndim == 3 else "ij,j...c->i...c", matrices, others)


class _Transfer(NamedTuple):
    """Runs of steps, as functions of the interface x that they start from.

    A run ends in N(slopes x + mean, cov), and its evidence has a log density of x'shift - x'precision x/2 + constant.
    The runs are the first axis, as `np.linalg` wants.
    """

    slopes: np.ndarray
    mean: np.ndarray  # a column for each run, as is `shift`
    cov: np.ndarray
    shift: np.ndarray
    precision: np.ndarray

    @classmethod
    def of(cls, slopes: np.ndarray, end: Gaussian, evidence: Gaussian) -> _Transfer:
        """From arrays with the runs last. `evidence` holds the shift, and minus the precision."""
        parts = slopes, end.mean[:, None], end.cov, evidence.mean[:, None], -evidence.cov
        return cls(*(np.moveaxis(part, -1, 0) for part in parts))

    def take(self, runs: Rows) -> _Transfer:
        return _Transfer(*(part[runs] for part in self))

    def then(self, later: _Transfer) -> _Transfer:
        damping = np.linalg.inv(np.eye(self.cov.shape[1]) + self.cov @ later.precision)
        onward, back = later.slopes @ damping, (damping @ self.slopes).mT
        return _Transfer(
            onward @ self.slopes,
            onward @ (self.mean + self.cov @ later.shift) + later.mean,
            onward @ self.cov @ later.slopes.mT + later.cov,
            back @ (later.shift - later.precision @ self.mean) + self.shift,
            back @ later.precision @ self.slopes + self.precision,
        )

    def accumulate(self) -> None:
        """Compose each run with all those before it, in place and by halving."""
        if (count := len(self.mean)) > 1:
            pairs = self.take(slice(0, count - 1, 2)).then(self.take(slice(1, None, 2)))
            pairs.accumulate()
            others = pairs.take(slice((count - 1) // 2)).then(self.take(slice(2, None, 2)))
            for part, odd, even in zip(self, pairs, others):
                part[1::2], part[2::2] = odd, even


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

    def filtered(self, belief: Gaussian, cells: Cells) -> tuple[Gaussian, np.ndarray]:
        """From the belief about the interface, that about all its variables; and the log density of its evidence."""
        end, count = belief.mean.shape
        joint, logs = Gaussian.zeros(len(self.places), count), np.zeros(count)
        mean, cov = joint
        mean[:end], cov[:end, :end] = belief
        for cpd, parents in zip(self.tables, self._parents):
            normals, row = self.network.normals[cpd.children[0]], tuple(map(cells, cpd.discrete_parents))
            slopes = np.moveaxis(normals.slopes[row], 0, -1) if row else normals.slopes
            earlier, own = slice(end), slice(end, end := end + len(cpd.children))
            mean[own] = _times(slopes, mean[parents]) + normals.mean[row].T.reshape(len(slopes), -1)
            cov[own, earlier] = cross = _times(slopes, cov[parents, earlier])
            cov[earlier, own] = cross = cross.swapaxes(0, 1)
            cov[own, own] = _times(slopes, cross[parents]) + normals.cov[row].T.reshape(len(slopes), len(slopes), -1)
            rounding = 0 if cpd.uniform_count else 1e-15 * normals.spread[0]  # a definition may say nothing new
            for name, is_constant in zip(cpd.children, normals.constant):
                if not is_constant and (column := cells(name)) is not None:
                    logs += _observe(mean[:end], cov[:end, :end], self.places[name], column, rounding)
        return joint, logs

    def gains(self, cov: np.ndarray) -> np.ndarray:
        """(variables, those passed on, cases): how far each mean moves with those of the interface.

        By Gauss-Jordan elimination, which passes over a variable that the earlier ones determine.
        """
        system = cov[self.after]
        for line, at in enumerate(self.after):
            pivot = system[line, at]
            scaled = system[line] / np.where(pivot > 1e-13 * abs(cov[at, at]), pivot, np.inf)
            system -= system[:, at, None] * scaled
            system[line] = scaled
        return system.swapaxes(0, 1)


def _observe(mean: np.ndarray, cov: np.ndarray, at: int, cells: np.ndarray, rounding: float) -> np.ndarray:
    """Condition on one variable in place, in the cases that observe it. Returns the log densities."""
    seen = (cells == cells) & (cov[at, at] > rounding) if rounding else cells == cells
    variance, residual = np.where(seen, cov[at, at], np.inf), np.where(seen, cells - mean[at], 0)
    gain = cov[at] / variance
    mean += gain * residual
    cov -= gain[:, None] * cov[at]
    np.copyto(mean[at], cells, where=seen)
    cov[at] = cov[:, at] = cov[at] * ~seen
    return np.where(seen, -0.5 * (residual**2 / variance + np.log(math.tau * variance)), 0)


class _Unsettled(Exception):
    """The pieces of a long case do not meet."""


def _through(pieces: Pieces, entries: Gaussian, advance: Advance, way: int) -> Gaussian:
    """Take each piece through its steps, forwards if `way` is 1."""
    exits = entries.copy()
    for step, count in list(enumerate(pieces.counts))[::way]:
        exits.put(slice(count), advance(exits.take(slice(count)), step))
    return exits


def _join(entries: Gaussian, transfers: Transfers, source: np.ndarray, sink: np.ndarray) -> None:
    """Set the entry of each `sink` to the end of its `source`. Means are found as changes, to keep their digits."""
    starts = entries.copy()
    starts.cov[..., sink] = 0
    runs, guesses = transfers(starts).take(source), entries.mean[:, sink].T
    runs.mean[..., 0] -= guesses
    runs.slopes[~np.isin(source, sink)] = 0  # a case's own entry depends on no other case
    with suppress(np.linalg.LinAlgError):
        runs.accumulate()
        if np.isfinite(runs.mean).all() and np.isfinite(runs.cov).all():
            entries.put(sink, Gaussian((guesses + runs.mean[..., 0]).T, (runs.cov + runs.cov.mT).T / 2))


def _sweep(pieces: Pieces, entries: Gaussian, advance: Advance, transfers: Transfers, way: int) -> Gaussian:
    """Take each case through its steps, and return what leaves each piece. Only each case's own entry need be right.

    A piece has no transfer if its start fixes one of its observations exactly. So the starts are checked: each piece
    runs again from the end of its neighbour, until that changes nothing.
    """
    if len(pieces.rows) == 1:
        return advance(entries, 0)
    source, sink = (pieces.earlier[::way], pieces.later[::way])[::way]
    for attempt in range(min(len(source) // (4 * pieces.cases) + 2, _MOST_SWEEPS)):
        if attempt < 2 and len(source) and entries.mean.size:  # a second join mends the rounding of the first
            _join(entries, transfers, source, sink)
        exits = _through(pieces, entries, advance, way)
        if exits.take(source).is_close(entries.take(sink)):
            return exits
        entries.put(sink, exits.take(source))
    raise _Unsettled


class _Stage:
    """One step of the timeline wherever it occurs."""

    def __init__(self, evidence: StepEvidence, network: Network, number: int, entering: Gaussian, cuts: bool) -> None:
        self._evidence, self.step = evidence, GaussianStep(evidence.timeline, network, number)
        # This length balances Python's cost for each step against that of joining each piece.
        longest = max(math.isqrt(evidence.cases.lengths.sum()) // 4, _SHORTEST_PIECE)
        self.pieces = pieces = evidence.pieces(number, longest if cuts else None)
        cases = pieces.of_each_step(np.arange(pieces.cases))
        self.cells = cache(lambda name: evidence.cells(name, number, pieces.positions, cases))
        self.weights, self.logs = evidence.cases.weights[cases], np.empty(pieces.size)
        self._filtered: dict[int, Gaussian] = {}  # by step of the pieces, about all the variables
        self._smoothing: dict[int, tuple[np.ndarray, Gaussian]] = {}  # the gains, and the change in the interface
        self._ends = _sweep(pieces, entering.take(pieces.case), self._filter, self._transfers, 1)
        self.leaving = self._ends.take(pieces.lasts)

    def belief(self, names: Sequence[str]) -> Gaussian:
        """About these variables, with a row for each step. It is smoothed once the stage is."""
        at, found = self.step.at(names), Gaussian.zeros(len(names), self.pieces.size)
        for step, rows in enumerate(self.pieces.rows):
            belief = self._filtered[step].of(at)
            if self._smoothing:
                gains, change = self._smoothing[step]
                belief = belief.moved(gains[at], change)
            found.put(rows, belief)
        return found

    def _cells_at(self, step: int) -> Cells:
        rows = self.pieces.rows[step]
        return lambda name: self.cells(name)[rows] if self._evidence.is_observed(name) else None

    def _filter(self, belief: Gaussian, step: int) -> Gaussian:
        self._filtered[step], self.logs[self.pieces.rows[step]] = self.step.filtered(belief, self._cells_at(step))
        return self._filtered[step].of(self.step.after)

    def _transfers(self, starts: Gaussian) -> _Transfer:
        """The filter finds them itself, given extra variables with no variance whose covariance with the start is I.

        Their covariance with the interface then follows the slopes, their mean the shift, and their own -precision.
        """
        size, count = starts.mean.shape
        wider = GaussianStep(self._evidence.timeline, self.step.network, self.step.number, size)
        joint, extra, own = Gaussian.zeros(2 * size, count), slice(size), slice(size, None)
        joint.mean[own], joint.cov[own, own] = starts
        joint.cov[own, extra] = joint.cov[extra, own] = np.eye(size)[..., None]

        def advance(belief: Gaussian, step: int) -> Gaussian:
            return wider.filtered(belief, self._cells_at(step))[0].of(wider.after)

        mean, cov = _through(self.pieces, joint, advance, 1)
        return _Transfer.of(
            cov[own, extra], Gaussian(mean[own], cov[own, own]), Gaussian(mean[extra], cov[extra, extra])
        )

    def smooth(self, later: Gaussian | None) -> Gaussian:
        """From the smoothed interface on the way out, in the cases that go on, to that on the way in."""
        pieces, before, after = self.pieces, self.step.before, self.step.after
        gains = [self.step.gains(belief.cov) for belief in self._filtered.values()]

        def advance(smoothed: Gaussian, step: int) -> Gaussian:
            change = Gaussian(*map(np.subtract, smoothed, self._filtered[step].of(after)))
            self._smoothing[step] = gains[step], change
            return self._filtered[step].of(before).moved(gains[step][before], change)

        def transfers(starts: Gaussian) -> _Transfer:
            slopes = np.eye(len(after))[..., None].repeat(len(pieces.case), 2)
            for count, own in zip(pieces.counts, gains):
                slopes[..., :count] = _times(slopes[..., :count], own[before])
            return _Transfer.of(slopes, _through(pieces, starts, advance, -1), Gaussian.zeros(*starts.mean.shape))

        entries = self._ends
        if later is not None:
            entries.put(slice(later.mean.shape[1]), later)
        return _sweep(pieces, entries, advance, transfers, -1).take(pieces.firsts)


class Kalman:
    """The beliefs about the real variables of some cases, at every step."""

    def __init__(self, evidence: StepEvidence, network: Network, smooths: bool) -> None:
        self._timeline = evidence.timeline
        try:
            with np.errstate(all="ignore"):  # a piece may overflow from a poor guess
                self._run(evidence, network, smooths, cuts=True)
        except _Unsettled:
            self._run(evidence, network, smooths, cuts=False)

    def _run(self, evidence: StepEvidence, network: Network, smooths: bool, cuts: bool) -> None:
        self._stages: list[_Stage] = []
        belief, later = Gaussian.zeros(0, len(evidence.cases.lengths)), None
        for number in evidence.stages():
            self._stages.append(_Stage(evidence, network, number, belief, cuts))
            belief = self._stages[-1].leaving
        for stage in reversed(self._stages) if smooths else ():
            later = stage.smooth(later)

    def write_logs(self, out: np.ndarray) -> None:
        """Add each step's log density, given those before it, to (cells,)."""
        for stage in self._stages:
            out[stage.pieces.positions] += stage.logs

    def log_likelihood(self) -> float:
        return sum(float(np.einsum("i,i", stage.logs, stage.weights)) for stage in self._stages)

    def targets(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some positions, with the target's mean and variance at each."""
        for stage in self._stages:
            if name := self._timeline.target_at(stage.step.number):
                mean, cov = stage.belief([name])
                yield stage.pieces.positions, mean[0], np.maximum(cov[0, 0], 0)

    def moments(self) -> Iterator[tuple[CPD, Moments]]:
        """For each learnable table of each stage, the expected moments of its real parents and its children."""
        for stage in self._stages:
            step, weights = stage.step, stage.weights
            for cpd in step.tables:
                if cpd.is_learnable:
                    shape, keys = step.network.shape(cpd.discrete_parents), [*map(stage.cells, cpd.discrete_parents)]
                    rows = np.ravel_multi_index(keys, shape) if keys else np.zeros(len(weights), int)
                    yield cpd, _moments(stage.belief(cpd.real_parents + cpd.children), rows, weights, shape)


def _moments(beliefs: Gaussian, rows: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]) -> Moments:
    def sums(values: np.ndarray) -> np.ndarray:
        """From (..., steps) to (the table's rows, ...)."""
        totals = [np.bincount(rows, line, math.prod(shape)) for line in values.reshape(-1, len(rows))]
        return np.transpose(totals).reshape(-1, *values.shape[:-1])

    n = sums(weights)
    mean = sums(beliefs.mean * (weights / n[rows]))
    centred = beliefs.mean - mean.T[:, rows]
    scatter = sums((beliefs.cov + centred[:, None] * centred) * weights)
    return Moments(*(part.reshape(shape + part.shape[1:]) for part in (n, mean, scatter)))
