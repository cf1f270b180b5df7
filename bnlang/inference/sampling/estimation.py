"""Estimates from weighted samples, with standard errors that can be believed, or no estimate at all.

Particles that descend from the same first one are not independent, so each such lineage counts as one sample (Chan and
Lai 2013). Two unlike proposals are tried, and check each other: one that finds much less probability for the evidence
than the other has missed part of the posterior.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bnlang.errors import BnError, ImpossibleEvidence
from bnlang.inference.conditioning import Findings, conditioned
from bnlang.inference.elimination import Leaves
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.forward import generator, part_sizes
from bnlang.inference.lowering import Lowered
from bnlang.inference.policy import SECONDS_PER_CELL, NeedsDraws
from bnlang.inference.question import allows
from bnlang.inference.sampling.adaptive import AdaptiveSampler
from bnlang.inference.sampling.importance import importance_samplers
from bnlang.inference.sampling.particles import Particles, Sampler, Unestimable
from bnlang.system.reporting import notes, progress
from bnlang.system.threads import in_parallel

LEAST_EFFECTIVE = 30  # samples; with fewer, neither an estimate nor its standard error means much

_LEAST_UNEVEN = 100  # likewise where most samples have no weight, as the weights that matter may then be still to come
_AGREEMENT = 4  # standard errors
_TRIALS = 5  # each proposal is tried on the samples divided by this, and the better one draws the rest

RARE = 0.03  # a probability below this is found sooner by a run that takes its event as evidence
_ERROR, _RELATIVE_ERROR = 0.001, 0.01  # aimed at in a probability
_MEAN_ERROR = 0.005  # in a mean, as a share of the sd
_EVIDENCE_ERROR = 0.006  # relative, so that a ratio of two is within 1%
_FEWEST_SAMPLES, _FIRST_SAMPLES, _MOST_SAMPLES = 2**12, 2**16, 2**24
_LARGEST_SQUARES = 1e290  # in one part, so that the sum over all the parts is finite
_MOST_SECONDS = 15  # of counted work, so that a seed repeats its answer on any machine
_KEPT_CELLS, _POINTS = 2**19, 2010  # from which quantiles come; 5%, 50% and 95% fall on or beside a point

Columns = Mapping[str, Any]  # by name: states' indices or floats, one for each sample or one for all


def _nothing(columns: Columns) -> int:
    return 0


class Statistic(NamedTuple):
    """A table to estimate. Each sample falls in one row; within it, it adds a value to one cell."""

    cells: int = 1
    cell: Callable[[Columns], Any] = _nothing
    rows: int = 1
    row: Callable[[Columns], Any] = _nothing
    value: Callable[[Columns], Any] | None = None  # 1 if there is none, which makes each row a distribution


class Sums(NamedTuple):
    """Sums over the lineages of a, b and their products, from which a ratio a/b and its error follow.

    For one lineage, a is its weighted values in a cell, and b is its weight in that row. Arrays are (rows, cells).
    """

    a: Any
    b: Any
    squares: Any  # of each sample's value, weighted
    heaviest: Any  # the largest b
    aa: Any
    ab: Any
    bb: Any

    def plus(self, other: Sums) -> Sums:
        return Sums(*map(np.add, self, other))._replace(heaviest=np.maximum(self.heaviest, other.heaviest))

    def times(self, factor: float) -> Sums:
        """With every weight multiplied."""
        return Sums(*(part * factor for part in self[:4]), *(part * factor**2 for part in self[4:]))

    @property
    def effective(self) -> np.ndarray:
        """Each row's effective number of samples (Kish's)."""
        return self.b**2 / np.where(self.bb > 0, self.bb, 1)

    @property
    def means(self) -> np.ndarray:
        return self.a / self.b

    @property
    def sds(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.squares / self.b - self.means**2, 0))

    @property
    def errors(self) -> np.ndarray:
        """The means' standard errors, by the delta method."""
        return np.sqrt(np.maximum(self.aa - 2 * self.means * self.ab + self.means**2 * self.bb, 0)) / self.b

    @property
    def share_errors(self) -> np.ndarray:
        """For probabilities: no less than independent samples would give, had two more fallen on either side.

        Where weights are uneven, a run that met too few of the heavy ones also finds too small an error. So the error
        grows by what one more sample, as heavy as the heaviest, could change.
        """
        count = self.effective
        shares = (self.means * count + 2) / (count + 4)
        return np.maximum(self.errors, np.sqrt(shares * (1 - shares) / (count + 4))) + self.heaviest / self.b


class Estimate(NamedTuple):
    sums: list[Sums]  # for each statistic
    effective: float  # samples
    log_evidence: float
    relative_error: float  # of the probability of the evidence
    first: Sequence[tuple[np.ndarray, Columns]] = ()  # if a variable is real: the first parts' log weights and columns

    def points(self, statistic: Statistic) -> np.ndarray:
        """(rows, points): the quantiles of a statistic's value, at even levels."""
        assert statistic.value
        logs = np.concatenate([logs for logs, _ in self.first])
        values, rows = (
            np.concatenate([np.broadcast_to(of(columns), len(logs)) for logs, columns in self.first])
            for of in (statistic.value, statistic.row)
        )
        weights, points = np.exp(logs - logs.max()), np.full((statistic.rows, _POINTS), np.nan)
        for row in np.unique(rows[weights > 0]):
            own = rows == row
            levels = (np.arange(_POINTS) + 0.5) / _POINTS
            points[row] = np.quantile(values[own], levels, weights=weights[own], method="inverted_cdf")
        return points


def estimate(
    engine: Engine,
    names: Iterable[str],
    findings: Findings,
    statistics: Sequence[Statistic],
    samples: int | None,
    seed: int,
    event: Findings = (),
) -> Estimate:
    """The statistics of these variables under the findings. Raises `Unestimable` where the samples cannot tell.

    With no number of `samples`, it goes on until they are precise. An `event` on the named variables is more evidence,
    such that the `log_evidence` with it, less that without it, is the log of its probability.
    """
    for statistic in statistics:
        engine.policy.check_answer_size(24 * statistic.rows * statistic.cells)
    names = list(names)
    lowered, samplers, work = _samplers(engine, names, findings, event, samples, seed)
    first: list[tuple[np.ndarray, Columns]] = []
    reals = [name for name in names if lowered.symbols[name] in lowered.centres]

    def parts(index: int, count: int, start: int = 0) -> Iterator[tuple[float, list[Sums]]]:
        def part(numbered: tuple[int, int]) -> tuple[Particles, Columns, tuple[float, list[Sums]]]:
            particles = samplers[index](numbered[1], generator(seed, index, numbered[0]))
            columns = {name: particles.columns[lowered.symbols[name]] for name in names}
            return particles, columns, _sums(particles, columns, [Statistic(), *statistics])

        for particles, columns, sums in in_parallel(part, enumerate(part_sizes(lowered, count), start)):
            advance(particles.count)
            if reals and len(first) * particles.count * len(names) < _KEPT_CELLS:
                first.append((particles.logs, columns))
            yield sums

    with progress("sampling", samples, " samples") as advance:
        if samples:
            trial = samples // _TRIALS if len(samplers) > 1 else 0
            runs = [_run(parts(at, trial), trial) for at in range(len(samplers) if trial else 0)]
            best = max(_agreeing(runs), key=lambda at: runs[at].effective, default=0)
            rest = samples - trial * len(runs)
            runs.append(_run(parts(best, rest, trial), rest))
            return _combined(runs, samples)._replace(first=first)
        most = min(_MOST_SAMPLES, min(engine.policy.max_time, _MOST_SECONDS) / SECONDS_PER_CELL / work)
        done: list[tuple[float, list[Sums]]] = []
        samples, more = 0, _FIRST_SAMPLES
        while (more := int(min(more, max(most, _FEWEST_SAMPLES) - samples))) > 0:
            done = [_merged([*done, *parts(0, more, samples)])]
            samples += more
            run = _run(done, samples)
            if (shortfall := _shortfall(run, statistics)) <= 1 or not run.effective:
                break
            more = int(max(samples * min(1.1 * shortfall**2 - 1, 4), _FIRST_SAMPLES / 2))
    found = _combined([run], samples)._replace(first=first)
    if shortfall > 1:
        notes.warning(f"after {samples:,} samples, the error is {shortfall:.2g} times that aimed at; raise --samples")
    return found


def _samplers(
    engine: Engine, names: list[str], findings: Findings, event: Findings, samples: int | None, seed: int
) -> tuple[Lowered, list[Sampler], float]:
    """The samplers to try, and the work of one draw in cells, which only a run with no number of `samples` needs.

    A wide network needs a proposal from its tables. Real variables with no closed form need one that adapts.
    """
    engine, evidence = conditioned(engine, findings)
    lowered, targets = engine.lowered, engine.lowered.spell(names)
    others = lowered.ancestors(targets + evidence.mentioned, evidence.intervened)
    has_hidden_reals = any(one in lowered.reals and one not in evidence.values for one in others)
    with_event = Evidence.of(lowered, [*findings, *event])
    if samples and not (has_hidden_reals and others & (lowered.general.keys() | lowered.functions)):
        with suppress(NeedsDraws):
            Leaves(engine, lowered.in_order(others), evidence)  # so that the event does not sway the choice
            return lowered, importance_samplers(engine, targets, with_event, samples), 0.0
    owners = lowered.take_connected(targets, set(evidence.known), others)
    if not allows(engine, others, evidence):
        raise evidence.impossible(lowered)
    adaptive = AdaptiveSampler(engine, owners, targets, with_event, seed, is_strict=not event)
    return lowered, [adaptive.draw], adaptive.work


def _shortfall(run: Estimate, statistics: Sequence[Statistic]) -> float:
    """The largest ratio of an error to the one aimed at. Rare rows and cells are left to runs of their own."""
    ratios = [run.relative_error / _EVIDENCE_ERROR]
    for statistic, sums in zip(statistics, run.sums) if run.effective else ():
        with np.errstate(all="ignore"):
            if statistic.value:
                own = sums.errors / (_MEAN_ERROR * sums.sds + 1e-7 * abs(sums.means))
            else:
                own = np.where(sums.means < RARE, sums.share_errors / _ERROR, sums.share_errors / aim(sums.means))
        ratios.append(np.nan_to_num(own[sums.b[:, 0] >= RARE * sums.b.sum()]).max(initial=0))
    return max(ratios)


def aim(probabilities: Any) -> Any:
    """The standard error that is worked for by default."""
    return np.minimum(_ERROR, _RELATIVE_ERROR * probabilities)


def by_ratio(
    engine: Engine,
    names: Iterable[str],
    findings: Findings,
    event: Findings,
    whole: Estimate,
    samples: int | None,
    seed: int,
) -> tuple[float, float]:
    """The log of P(event | findings), and its relative error, from a run that takes the event as evidence."""
    try:
        part = estimate(engine, names, findings, [], samples, seed, event)
    except ImpossibleEvidence:
        return -math.inf, 0.0
    return part.log_evidence - whole.log_evidence, math.hypot(part.relative_error, whole.relative_error)


def distribution_of(engine: Engine, names: Sequence[str], given: Sequence[str] = ()) -> Statistic:
    """Discrete variables' distribution, or a real one's mean about its centre, for each state of the given ones."""
    network, lowered = engine.network, engine.lowered

    def places(variables: Sequence[str]) -> tuple[int, Callable[[Columns], Any]]:
        shape = network.shape(variables)
        return math.prod(shape), lambda columns: np.ravel_multi_index([columns[name] for name in variables], shape)

    rows, row = places(given) if given else (1, _nothing)
    if network.variables[names[0]].is_real:
        return Statistic(
            1, _nothing, rows, row, lambda columns: columns[names[0]] - lowered.centres[lowered.symbols[names[0]]]
        )
    cells, cell = places(names)
    return Statistic(cells, cell, rows, row)


def require_enough(effective: Any, what: str, least: float = LEAST_EFFECTIVE) -> None:
    if np.min(effective) < least:
        cause = f"only {np.min(effective):.3g} effective samples fit {what}, and an estimate needs {least:g}"
        raise Unestimable(f"{cause}: it is unlikely or impossible", "raise --samples")


def _sums(particles: Particles, columns: Columns, statistics: Sequence[Statistic]) -> tuple[float, list[Sums]]:
    """The log of the largest weight, and the sums with the weights divided by that."""
    largest = max(particles.logs.max(), -1e300)
    weights, lineages, found = np.exp(particles.logs - largest), particles.lineages, []
    for cells, cell_of, rows, row_of, value_of in statistics:
        row = np.broadcast_to(row_of(columns), particles.count).astype(np.intp)
        place = row * cells + cell_of(columns)
        values = 1 if value_of is None else value_of(columns)
        with np.errstate(over="ignore", invalid="ignore"):
            a, b, row_weights = weights * values, weights, weights
            squares = np.bincount(place, a * values, rows * cells)
        if not (squares < _LARGEST_SQUARES).all():
            raise BnError("the values are too large for their spread to be estimated", "use a larger unit, or logs")
        if lineages is not None:
            _, firsts, groups = np.unique(lineages * rows + row, return_index=True, return_inverse=True)
            row, row_weights = row[firsts], np.bincount(groups, weights)
            _, firsts, parts = np.unique(groups * cells + place % cells, return_index=True, return_inverse=True)
            place, a, b = place[firsts], np.bincount(parts, a), row_weights[groups[firsts]]
        heaviest = np.zeros((rows, 1))
        np.maximum.at(heaviest[:, 0], row, row_weights)
        a, aa, ab = (np.bincount(place, term, rows * cells).reshape(rows, cells) for term in (a, a * a, a * b))
        b, bb = (np.bincount(row, term, rows)[:, None] for term in (row_weights, row_weights**2))
        found.append(Sums(a, b, squares.reshape(rows, cells), heaviest, aa, ab, bb))
    return largest, found


def _merged(parts: Iterable[tuple[float, list[Sums]]]) -> tuple[float, list[Sums]]:
    scale, totals = -1e300, list[Sums]()
    for largest, sums in parts:
        old, new = (math.exp(one - max(scale, largest)) for one in (scale, largest))
        added = [one.times(new) for one in sums]
        totals = [one.plus(total.times(old)) for one, total in zip(added, totals)] if totals else added
        scale = max(scale, largest)
    return scale, totals


def _run(parts: Iterable[tuple[float, list[Sums]]], samples: int) -> Estimate:
    """One proposal's parts together, with weights that sum to its effective number of samples."""
    scale, totals = _merged(parts)
    weight, effective = totals[0].b.item(), totals[0].effective.item()
    if not weight:
        return Estimate(totals[1:], 0, -math.inf, math.inf)
    error = math.sqrt(max(1 / effective - 1 / samples, 0))
    return Estimate(
        [one.times(effective / weight) for one in totals[1:]], effective, scale + math.log(weight / samples), error
    )


def _agreeing(runs: list[Estimate]) -> list[int]:
    """The places of those that found as much probability for the evidence as any did."""

    def agrees(run: Estimate) -> bool:
        highest = max(runs, key=lambda run: run.log_evidence)
        error = math.hypot(run.relative_error, highest.relative_error) + 1e-9
        return run.effective > 0 and highest.log_evidence - run.log_evidence <= _AGREEMENT * error

    return [at for at, run in enumerate(runs) if agrees(run)]


def _combined(runs: list[Estimate], samples: int) -> Estimate:
    runs = [runs[at] for at in _agreeing(runs)]
    effective = sum(run.effective for run in runs)
    require_enough(effective, "the evidence", LEAST_EFFECTIVE if 4 * effective > samples else _LEAST_UNEVEN)
    sums = [reduce(Sums.plus, parts) for parts in zip(*(run.sums for run in runs))]
    log_evidence = sum(run.effective * run.log_evidence for run in runs) / effective
    return Estimate(
        sums, effective, log_evidence, math.hypot(*(run.effective * run.relative_error for run in runs)) / effective
    )
