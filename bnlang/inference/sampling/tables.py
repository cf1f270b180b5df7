"""An estimate of a whole table. A rare row or cell, which few samples fall in, gets a run of its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bnlang.core.findings import Observed
from bnlang.errors import ImpossibleEvidence
from bnlang.inference.conditioning import Findings
from bnlang.inference.engine import Engine
from bnlang.inference.gaussian.mixtures import Mixture
from bnlang.inference.sampling import estimation
from bnlang.inference.sampling.estimation import LEAST_EFFECTIVE, RARE, Estimate, aim, distribution_of, estimate
from bnlang.inference.sampling.particles import Unestimable
from bnlang.system.reporting import notes

_MOST_RARE = 24  # cells, or rows of too few samples


class Table(NamedTuple):
    """Probabilities (rows, cells), or a real variable's moments (rows, 1). A row that is impossible is NaN."""

    means: np.ndarray
    errors: np.ndarray
    sds: np.ndarray
    points: np.ndarray  # (rows, any): of a real variable, evenly spread over its distribution
    effective: float  # samples

    def mixture(self, shape: tuple[int, ...]) -> Mixture:
        count = self.points.shape[1]
        return Mixture(np.full(count, 1 / count), 0.0, self.points.reshape(*shape, count), np.zeros(1))


def table(
    engine: Engine, names: Sequence[str], given: Sequence[str], findings: Findings, samples: int | None, seed: int
) -> Table:
    """Discrete variables' distribution, or one real variable's, for each state of the given ones."""
    found = estimate(engine, [*given, *names], findings, [distribution_of(engine, names, given)], samples, seed)
    result, sums = _read(engine, names, given, found, 0), found.sums[0]
    if not given:
        _refine(engine, names, names, findings, found, result, samples, seed, _MOST_RARE)
        return result
    if np.count_nonzero(sums.effective < LEAST_EFFECTIVE) > _MOST_RARE:
        estimation.require_enough(sums.effective, "one state of the given variables")
    is_rare = sums.effective < LEAST_EFFECTIVE
    if not samples:
        aims = result.sds / 200 if engine.network.variables[names[0]].is_real else aim(result.means)
        is_rare = is_rare | (result.errors > aims).any(1, keepdims=True)
    rare = [row for row in np.argsort(sums.effective[:, 0]) if is_rare[row, 0]]
    _warn_of(len(rare) - _MOST_RARE, "rows")
    for row in rare[:_MOST_RARE]:
        try:
            own: Any = table(engine, names, (), [*findings, *_states(engine, given, row)], samples, seed)
        except ImpossibleEvidence:
            own = [np.nan] * 4
        for part, value in zip(result[:4], own):
            part[row] = value
    return result


def marginals(engine: Engine, names: Sequence[str], findings: Findings, samples: int | None, seed: int) -> list[Table]:
    found = estimate(engine, names, findings, [distribution_of(engine, [name]) for name in names], samples, seed)
    tables, room = [_read(engine, [name], (), found, at) for at, name in enumerate(names)], _MOST_RARE
    for name, own in zip(names, tables):
        room -= _refine(engine, [name], names, findings, found, own, samples, seed, max(room, 0))
    return tables


def _read(engine: Engine, names: Sequence[str], given: Sequence[str], found: Estimate, at: int) -> Table:
    sums, lowered = found.sums[at], engine.lowered
    with np.errstate(all="ignore"):
        if (centre := lowered.centres.get(lowered.symbols[names[0]])) is None:
            return Table(sums.means, sums.share_errors, sums.sds, np.zeros((len(sums.b), 1)), found.effective)
        points = centre + found.points(distribution_of(engine, names, given))
        return Table(centre + sums.means, sums.errors, sums.sds, points, found.effective)


def _refine(
    engine: Engine,
    names: Sequence[str],
    about: Sequence[str],
    findings: Findings,
    whole: Estimate,
    result: Table,
    samples: int | None,
    seed: int,
    most: int,
) -> int:
    """Estimate up to so many rare cells of a table of one row again, and count the cells that asked for it."""
    means, errors = result.means[0], result.errors[0]
    if samples or engine.network.variables[names[0]].is_real:
        return 0
    rare = [cell for cell in np.argsort(-means) if means[cell] < RARE and errors[cell] > aim(means[cell])]
    _warn_of(len(rare) - most, f"rare states of {', '.join(names)}")
    for cell in rare[:most]:
        with suppress(Unestimable):  # no draw is in it, which the first error already allows for
            event = _states(engine, names, cell)
            log, error = estimation.by_ratio(engine, about, findings, event, whole, None, seed + 1 + int(cell))
            means[cell], errors[cell] = math.exp(log), math.exp(log) * error
    others = np.ones(len(means), bool)
    others[rare[:most]] = False
    if means[others].any():
        means[others] *= (1 - means[~others].sum()) / means[others].sum()
    if others.sum() == 1:
        errors[others] = min(errors[others][0], errors[~others].sum())
    return len(rare)


def _states(engine: Engine, names: Sequence[str], place: Any) -> list[Observed]:
    states = np.unravel_index(place, engine.network.shape(names))
    return [Observed(name, name, int(state)) for name, state in zip(names, states)]


def _warn_of(count: int, what: str) -> None:
    if count > 0:
        notes.warning(f"the error is more than was aimed at for {count:,} {what}; ask about each alone")
