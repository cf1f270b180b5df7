"""The equal-tailed posterior interval of each of an answer's numbers: on request, or where it leans on empty rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.cpd.estimators import Columns, set_key
from bnlang.core.cpd.parameter_draws import DrawRequest, Posterior, rows_at
from bnlang.core.cpd.regression import FamilyRows
from bnlang.core.plates import with_shared_tables
from bnlang.errors import BnError, DataError, ImpossibleEvidence, TooLarge, listing
from bnlang.inference import Engine
from bnlang.inference.policy import Intractable
from bnlang.inference.posteriors import joint
from bnlang.queries.common.dispatch import Options, transformed
from bnlang.queries.common.query import Answer, Query
from bnlang.queries.uncertainty.monte_carlo import DRAWS, FEWEST_DRAWS, MonteCarlo
from bnlang.queries.uncertainty.subqueries import Subquery
from bnlang.results import digits, present
from bnlang.results.blocks import MOST_ROWS, Block, left_off
from bnlang.system.reporting import notes

UNASKED_LEVEL = 0.95

_LEANING = 0.1  # the share of an answer's weight on a table's empty rows at which it shows its interval unasked
_SIMULATED_ROWS = 2**15

Batches = Callable[[], Iterable[tuple[Columns, np.ndarray | None]]]  # of the data: its columns, and any weights


class TrainingRows(Protocol):
    """The rows that the model was learned from."""

    def batches(self) -> Iterable[tuple[Columns, np.ndarray | None]]: ...

    def resampled(self, rng: np.random.Generator) -> tuple[Network, float]:
        """The network as it is learned when each case has a random weight, and the work that took, in cells."""


class Uncertainty(NamedTuple):
    level: float
    bounds: np.ndarray | None  # (the answer's numbers, 2). None if nobody asked, and they would take too long
    draws: int
    empty_rows: Mapping[str, float]  # by the header of each table that the answer leans on: the share of its weight
    held: list[str]  # tables that count as surer than they are, for want of their data

    def fields(self, answer: Answer) -> dict[str, Any]:
        found = {} if self.bounds is None else answer.interval_fields(self.bounds) | {"level": self.level}
        return found | present(draws=self.draws or None, empty_rows=self.empty_rows or None, held=self.held or None)

    def shown(self, answer: Answer, blocks: list[Block]) -> list[Block]:
        """The answer's blocks, with the intervals: under a single number, or as one more table."""
        remarks = [
            f"{share:.0%} of its weight is on rows of {header} that had no data"
            for header, share in self.empty_rows.items()
        ]
        remarks += [f"without --data, the interval takes {listing(self.held)} as surer than it is"] * bool(self.held)
        remarks += [f"from {self.draws:,} draws, as each is slow"] * (0 < self.draws < DRAWS)
        remarks += ["its interval is slow to find: ask for it with --interval 0.95"] * (self.bounds is None)
        if self.bounds is not None:
            name, labels = f"{100 * self.level:g}% interval", answer.number_labels()
            rows = [
                [label, *(_end(end, high - low) for end in (low, high))]
                for label, (low, high) in zip(labels[:MOST_ROWS], self.bounds.tolist())
            ]
            if len(labels) != 1:
                return [
                    *blocks,
                    Block(f"{name}s", ["", "low", "high"], rows, left_off(len(labels), len(rows)) + remarks),
                ]
            remarks.insert(0, f"{name}: {rows[0][1]} to {rows[0][2]}")
        return [blocks[0]._replace(notes=[*blocks[0].notes, *remarks]), *blocks[1:]]


def uncertainty(
    found: Answer,
    engine: Engine,
    query: Query,
    options: Options,
    level: float | None = None,
    data: TrainingRows | None = None,
    overstated_names: Collection[str] | None = None,
    has_time: bool = False,
) -> Uncertainty | None:
    """With no level, there is one only if the answer leans on rows with no data.

    `overstated_names` has the first child of each table whose counts claim more than the data knew. By default those
    are the tables that count fractions of cases.
    """
    network, options = engine.network, options._replace(trace=False, order=())
    whole = Subquery.of(engine, query, found, options)
    empty_rows = _leaned_on(whole)
    if level is None and not empty_rows:
        return None
    firsts = {network.sharing(cpd.children[0])[0] for part in whole.questions() for cpd in part.tables}
    tables = {cpd: cases for cpd in network.families if cpd.children[0] in firsts and (cases := cpd.cases)}
    if not tables:
        notes.warning("no table that bears on %s was learned from data, so its interval is one point", query.text)
        return Uncertainty(level or UNASKED_LEVEL, found.numbers()[:, None].repeat(2, 1), 0, empty_rows, [])
    if overstated_names is None:
        overstated_names = [cpd.children[0] for cpd, cases in tables.items() if cases.has_fractions]
    overstated = [cpd for cpd in tables if cpd.children[0] in overstated_names]
    held = [] if data else [cpd for cpd in tables if tables[cpd].by_row is None or cpd in overstated]
    if level is not None:
        _check_can_tell(network, overstated, held, has_time)
    try:
        if data and (overstated or not _has_all_cases(network, tables, data.batches)):
            numbers = MonteCarlo(whole, {}, options, True).resampled_numbers(data.resampled)
        else:
            drawn = [cpd for cpd in tables if data or tables[cpd].by_row is not None]
            posteriors = _posteriors(engine, drawn, data.batches if data else None)
            numbers = MonteCarlo(whole, posteriors, options, level is not None).numbers()
    except TooLarge:
        if level is None:
            return Uncertainty(UNASKED_LEVEL, None, 0, empty_rows, [])
        raise
    level, bounds = level or UNASKED_LEVEL, np.full((numbers.shape[1], 2), np.nan)
    is_defined = ~np.isnan(found.numbers()) & ~np.isnan(numbers).all(0)
    ends = np.array([1 - level, 1 + level]) / 2
    bounds[is_defined] = _quantiles(numbers[:, is_defined], ends, found.are_signed()[is_defined]).T
    return Uncertainty(level, bounds, len(numbers), empty_rows, [repr(network.as_written(cpd)) for cpd in held])


def network_sampler(engine: Engine) -> Callable[[np.random.Generator], Network]:
    """Draws all the learned tables from their posteriors, as far as the model alone tells those."""
    network = engine.network
    posteriors = _posteriors(engine, [cpd for cpd in network.distinct_families if cpd.cases], None)
    return lambda rng: with_shared_tables(network, [one.draw(DrawRequest(rng)) for one in posteriors.values()])


def _quantiles(numbers: np.ndarray, levels: np.ndarray, are_signed: np.ndarray) -> np.ndarray:
    """(levels, numbers), from (draws, numbers).

    A few draws tell little of their tails, but enough of their mean and variance. So they get Student's t; or, if they
    are probabilities, the quantiles of a beta that lie as far out (as in Korn and Graubard 1998).
    """
    if len(numbers) >= FEWEST_DRAWS:  # of numpy's methods, this one holds the level on average
        return np.nanquantile(numbers, levels, axis=0, method="weibull")
    from scipy.special import betaincinv, ndtr, stdtrit

    mean, variance, count = np.nanmean(numbers, 0), np.nanvar(numbers, 0, ddof=1), len(numbers)
    distances = stdtrit(count - 1, levels[:, None]) * np.sqrt(1 + 1 / count)
    with np.errstate(divide="ignore", invalid="ignore"):
        cases = mean * (1 - mean) / variance - 1
    are_chances = ~are_signed & (np.nanmax(numbers, 0) <= 1) & (cases > 0) & (cases < 1e12)
    beta = betaincinv(mean * cases, (1 - mean) * cases, ndtr(distances))
    return np.where(are_chances, beta, mean + distances * np.sqrt(variance))


def _check_can_tell(network: Network, overstated: list[CPD], held: list[CPD], has_time: bool) -> None:
    """Refuse an interval that would be too narrow."""

    def headers(cpds: list[CPD]) -> str:
        return listing([repr(network.as_written(cpd)) for cpd in cpds])

    why = "the fractions of cases that EM or weights leave do not tell how much the data knew"
    if mixed := [cpd for cpd in overstated if cpd.cases and cpd.cases.has_own_prior]:
        cause = f"there is no interval for {headers(mixed)}: {why}, and are mixed with an expert's numbers"
        raise BnError(cause, "learn it without --update, or from complete rows with whole weights")
    if overstated and has_time:
        cause = f"in a model with time there is no interval for {headers(overstated)}: {why}"
        raise BnError(cause, "learn it from sequences that have no gaps and no hidden variable")
    if held:
        reason = why if overstated else "the model keeps only the fit"
        raise BnError(f"an interval needs the data behind {headers(held)}, as {reason}", "add --data FILE")


def _posteriors(engine: Engine, tables: list[CPD], rows: Batches | None) -> dict[str, Posterior]:
    """By first child. Without `rows`, a table that needs to know where its parents lay gets samples of the model."""
    network, samples = engine.network, cache(partial(_simulated, engine))

    def simulated(cpd: CPD) -> list[tuple[Columns, np.ndarray | None]]:
        weight = _uncounted(cpd) / _SIMULATED_ROWS / len(network.sharing(cpd.children[0]))
        return [(one, np.full(len(one[cpd.children[0]]), weight) if weight else None) for one in samples()]

    return {
        cpd.children[0]: cpd.posterior(network, partial(_summed, network, cpd, rows or partial(simulated, cpd)))
        for cpd in tables
    }


def _uncounted(cpd: CPD) -> float:
    """How many cases it was learned from, if it keeps only its fit to them; or else 0."""
    return cases.total if (cases := cpd.cases) and cases.by_row is None else 0.0


def _end(value: float, width: float) -> str:
    return digits.probability(value) if 1 - 5e-5 < value <= 1 else digits.mean(value, 10 * width)


def _cases(network: Network, cpd: CPD, rows: Batches) -> Iterator[FamilyRows]:
    """Of every CPD that shares its table, without the rows in which an experiment set the child."""
    families = [one.parents + one.children for one in map(network.cpd, network.sharing(cpd.children[0]))]
    for columns, weights in rows():
        for family in filter(set(columns).issuperset, families):
            ones = np.ones(len(columns[family[0]]))
            cases = FamilyRows([columns[name] for name in family], ones if weights is None else weights)
            is_set = columns.get(set_key(family[-1]))
            yield (cases if is_set is None else cases.take(~is_set)).complete()


def _summed(network: Network, cpd: CPD, rows: Batches, job: Callable[[FamilyRows], Any]) -> Any:
    found = (job(cases) for cases in _cases(network, cpd, rows) if len(cases.weights))
    return reduce(lambda total, part: total.merged(part), found)


def _has_all_cases(network: Network, tables: Iterable[CPD], rows: Batches) -> bool:
    """Whether the rows have each table's cases whole. Other data than its own would give it the wrong precision."""
    for cpd in tables:
        if (learned := _uncounted(cpd)) or cpd.real_parents:
            header, cases = network.as_written(cpd), sum(one.weights.sum() for one in _cases(network, cpd, rows))
            if not cases:
                cause = f"no row of the data has all of {listing(cpd.parents + cpd.children)}, as {header} needs"
                raise DataError(cause, "give --data the rows that the model was learned from")
            if learned and cases > learned * (1 + 1e-6):
                cause = f"{header} was learned from {learned:,.10g} cases, and this data has {cases:,.10g}"
                raise DataError(cause, "give --data the rows that it was learned from, with the same --weight")
            if learned and cases < learned * (1 - 1e-6):
                return False
    return True


def _simulated(engine: Engine) -> list[Columns]:
    from bnlang.inference.sampling.exact import sample

    engine, _ = transformed(Engine(engine.network.without(engine.network.texts), engine.policy), (), ())
    return list(sample(engine, _SIMULATED_ROWS, (), 0))


def _leaned_on(whole: Subquery) -> dict[str, float]:
    """By each table's header, the largest share that its empty rows have in any of the answer's numbers."""
    network, found = whole.engine.network, dict[str, float]()
    pairs = [(part, cpd) for part in whole.questions() for cpd in part.tables if cpd.children[0] in network.empty_rows]
    for part, cpd in pairs:
        header, share = (
            repr(network.as_written(cpd)),
            _empty_share(part, cpd, whole.engine.policy.exact_work / len(pairs)),
        )
        if share >= found.get(header, _LEANING):
            found[header] = share
    return found


def _empty_share(part: Subquery, cpd: CPD, work: float) -> float:
    """The probability of the empty rows given the evidence, or given the event too, as they alone may cause a rare one.

    Where that has no quick exact answer, all the rows that agree with the evidence count alike.
    """
    is_empty = part.engine.network.empty_rows[cpd.children[0]][rows_at(cpd, part.observed)]
    if is_empty.all() or not is_empty.any():
        return float(is_empty.all())
    free = [name for name in cpd.discrete_parents if name not in part.observed]
    given, shares = getattr(part.query, "given", ()), [0.0]
    others = [name for name in free if name not in given]
    index = tuple(slice(None) if name in free else None for name in (*given, *others))
    is_empty = is_empty.transpose([free.index(name) for name in (*given, *others) if name in free])[index]
    try:
        engine, query = part.on(part.engine)
        engine = engine.within(work)
        for event in {0: (), len(getattr(query, "event", ())): getattr(query, "event", ())}.values():
            with suppress(ImpossibleEvidence):
                weights = joint(engine, [*given, *others], [*query.evidence, *event], len(given))
                shares.append(np.nansum(weights * is_empty, tuple(range(len(given), weights.ndim))).max())
    except Intractable:
        return float(is_empty.mean())
    return float(max(shares))
