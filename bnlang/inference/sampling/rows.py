"""Rows of data that lack a real value which a formula needs. Each row's gaps are drawn many times, all rows at once.

The draws are quasi-random (Sobol's points) and the same for every row. Rows that are not yet precise get more.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from bnlang.core.findings import Observed
from bnlang.errors import ImpossibleEvidence
from bnlang.inference.batch.batches import Pattern
from bnlang.inference.batch.chunks import Columns
from bnlang.inference.engine import Engine
from bnlang.inference.execution.underflow import log_sum
from bnlang.inference.forward import pick, upper_bounds
from bnlang.inference.sampling import estimation
from bnlang.inference.sampling.draws import Draws, Sample
from bnlang.inference.sampling.particles import weights_of
from bnlang.system.reporting import progress
from bnlang.system.threads import even_slices, in_parallel

_DRAWS = (2**8, 2**11, 2**14)  # for each row, in turn
_BLOCKS = 8  # of a row's draws, whose spread gives an error. It errs on the high side, as the whole is more even.
_ERROR, _LOG_ERROR = 0.005, 0.02  # wanted of a probability, and of a log-likelihood
_EFFECTIVE = 100  # draws, wanted for a real variable's distribution
_AT_ONCE = 2**16  # draws


def estimated_logs(engine: Engine, owners: str, cells: Columns, count: int, target: str) -> np.ndarray:
    """(states, rows): the log of the target's joint with each row. With no target, (1, rows) of log-likelihoods."""
    lowered = engine.lowered
    draws = Draws(engine, owners, Pattern.of(lowered, cells := _varying(engine, cells)), target, {})

    def solve(sample: Sample, rows: int) -> tuple[np.ndarray, np.ndarray]:
        blocks = _blocks(draws, sample, rows, target)
        return log_sum(blocks).T - np.log(_BLOCKS), _is_precise(blocks, bool(target))

    found = np.empty((lowered.sizes.get(target, 1), count))
    for rows, logs, is_precise in _in_rounds(engine, draws, cells, count, solve):
        found[:, rows] = logs.T
        for row in rows[~is_precise]:
            found[:, row] = _alone(engine, {one: column[row].item() for one, column in cells.items()}, target)
    return found


def estimated_values(
    engine: Engine, owners: str, cells: Columns, count: int, real: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows' indices, and for each of them, evenly spaced quantiles of a real variable. NaN if no draw fits."""
    draws = Draws(engine, owners, Pattern.of(engine.lowered, cells := _varying(engine, cells)), real, {})
    draws.require_densities({one: column for one, column in cells.items() if one in owners})

    def solve(sample: Sample, rows: int) -> tuple[np.ndarray, np.ndarray]:
        weights = weights_of(draws.weigh(sample).reshape(rows, -1))
        is_precise = weights.sum(1) ** 2 > _EFFECTIVE * (weights**2).sum(1)
        return _resampled(sample.columns[real].reshape(rows, -1), weights), is_precise

    return ((rows, values) for rows, values, _ in _in_rounds(engine, draws, cells, count, solve))


def _varying(engine: Engine, cells: Columns) -> Columns:
    return {one: column for one, column in cells.items() if engine.lowered.varies(one)}


def _in_rounds(
    engine: Engine, draws: Draws, cells: Columns, count: int, solve: Callable[[Sample, int], tuple[Any, Any]]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Some rows' indices, their answers, and whether each is precise, which only those of the last round may not be."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    def part(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        def choose(variable: str, chances: np.ndarray) -> np.ndarray:
            uniforms = np.tile(points[:, draws.chosen.index(variable)], len(rows))
            return pick(upper_bounds(chances), np.arange(len(chances)), uniforms)

        scores = np.tile(ndtri(points[:, len(draws.chosen) :][:, : draws.dimensions]), (len(rows), 1))
        own = {one: column[rows] for one, column in cells.items()}
        return rows, *solve(draws.draw(own, len(rows), scores, choose), len(rows))

    engine.policy.check_time(draws.work * count * _DRAWS[0], None, "give it fewer rows at a time")
    waiting = np.arange(count)
    for each in _DRAWS:
        points = qmc.Sobol(draws.dimensions + len(draws.chosen) or 1, seed=0).random(each) + 2.0**-31  # never 0
        parts, left = [waiting[rows] for rows in even_slices(len(waiting), _AT_ONCE // each)], []
        with progress("drawing gaps", len(waiting), " rows") as advance:
            for rows, answers, is_precise in in_parallel(partial(part, points), parts):
                advance(len(rows))
                if (is_done := is_precise | (each == _DRAWS[-1])).any():
                    yield rows[is_done], answers[is_done], is_precise[is_done]
                left.append(rows[~is_done])
        if not len(waiting := np.concatenate(left)):
            return


@np.errstate(invalid="ignore")
def _resampled(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(rows, the fewest draws), by systematic resampling in the order of the values."""
    order, totals, size = values.argsort(1), weights.sum(1, keepdims=True), _DRAWS[0]
    shares = np.take_along_axis(weights, order, 1).cumsum(1) / totals
    repeats = np.diff(np.round(np.nan_to_num(shares, nan=1) * size).astype(int), prepend=0)
    found = np.take_along_axis(values, order, 1).repeat(repeats.ravel()).reshape(-1, size)
    return np.where(totals > 0, found, np.nan)


def _blocks(draws: Draws, sample: Sample, rows: int, target: str) -> np.ndarray:
    """(blocks, states, rows): the log of each block's mean weight."""
    logs = draws.weigh(sample)
    if sample.errors:  # such rows go on to be asked alone, which tells whether the failing part matters
        is_failing = (draws.weigh(sample, undefined=0.0) > logs).any(0).reshape(rows, -1).any(1)
        logs[:, is_failing.repeat(sample.size // rows)] = -np.inf
    if target and not draws.kept:
        logs = np.where(np.arange(draws.lowered.sizes[target])[:, None] == sample.columns[target], logs, -np.inf)
    logs = logs.reshape(len(logs), rows, _BLOCKS, -1)
    return log_sum(logs.transpose(3, 2, 0, 1)) - np.log(logs.shape[-1])


def _is_precise(blocks: np.ndarray, is_posterior: bool) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        joints = np.exp(blocks - blocks.max((0, 1)))
        joints /= joints.sum(1).mean(0)
        totals = joints.sum(1, keepdims=True)
        total_errors = totals[:, 0].std(0, ddof=1) / np.sqrt(_BLOCKS)
        errors = (joints - joints.mean(0) * totals).std(0, ddof=1).max(0) / np.sqrt(_BLOCKS)
    return (errors <= _ERROR) & (total_errors <= 5 * _LOG_ERROR) if is_posterior else total_errors <= _LOG_ERROR


def _alone(engine: Engine, cells: dict[str, Any], target: str) -> Any:
    """A row that few draws fit gets a proposal of its own."""
    lowered = engine.lowered
    present = {one: cell for one, cell in cells.items() if (cell >= 0 if one in lowered.sizes else cell == cell)}
    findings = [Observed("", lowered.variables[one].name, cell) for one, cell in present.items()]
    names = [lowered.variables[one].name for one in target or present]
    statistics = [estimation.distribution_of(engine, names)] if target else []
    try:
        if not target:
            return estimation.estimate(engine, names, (), statistics, 2**16, 0, findings).log_evidence
        with np.errstate(divide="ignore"):
            return np.log(estimation.estimate(engine, names, findings, statistics, 2**16, 0).sums[0].means[0])
    except ImpossibleEvidence:
        return -np.inf
