"""The comments that explain a discovered model: how it was found, and how strong and how sure each edge is."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from bnlang.core import CPD, Network
from bnlang.errors import listing
from bnlang.learning.structure.constraints import Constraints
from bnlang.learning.structure.least_squares import BatchRegression
from bnlang.learning.structure.local_models import MAX_CELLS, cells
from bnlang.learning.structure.options import CLASSIFIERS, Confidence, Search
from bnlang.learning.structure.subsample import Subsample
from bnlang.system.reporting import progress

Edge = tuple[str, str]  # parent, child

_EITHER_WAY = "either direction"
_MOST_LISTED = 1000


class EdgeNotes(Mapping[Edge, str]):
    """Each edge's strength, and whether it was required or could as well be reversed.

    The strength is the mutual information of parent and child, given the child's other parents. A model that only
    predicts is never written out, so strengths that need no rows are computed when first read.
    """

    def __init__(
        self,
        network: Network,
        search: Search,
        constraints: Constraints,
        sample: Subsample | None,
        confidence: Sequence[Confidence] = (),
    ) -> None:
        self.undecided = undecided_edges(network, search, constraints, sample)
        self._confidence = {one[:2]: f"link {one.link:.0%}, direction {one.direction:.0%}" for one in confidence}
        self.network = network
        self._from_rows = _regression_strengths(network, sample) if sample else {}
        self._remarks = {
            (parent, child): "required" if parent in constraints.required(child) else ""
            for child in network.variables
            for parent in network.tables[child].parents
        }
        self._remarks |= dict.fromkeys(self.undecided & self._remarks.keys(), _EITHER_WAY)

    @cached_property
    def _nats(self) -> dict[Edge, float]:
        found = {
            (parent, child): nats
            for child, table in self.network.tables.items()
            if table.is_learnable
            for parent, nats in zip(table.parents, _parent_information(self.network, table, child))
        }
        return found | self._from_rows

    def __getitem__(self, edge: Edge) -> str:
        strength = f"{max(self._nats[edge], 0.0) / math.log(2):.4f} bits" if edge in self._nats else ""
        return ", ".join(filter(None, [strength, self._remarks[edge], self._confidence.get(edge)]))

    def __iter__(self) -> Iterator[Edge]:
        return iter(self._remarks)

    def __len__(self) -> int:
        return len(self._remarks)


def heading(search: Search, remarks: Sequence[str], notes: EdgeNotes, left_out: Mapping[str, str]) -> list[str]:
    options = {"method": search.method, "target": search.target, "score": search.score, "level": search.level}
    lines = [f"Discovered from data: {', '.join(f'{key} {value}' for key, value in options.items() if value)}."]
    lines += remarks
    if notes:
        lines.append("An edge's bits are what the parent tells about the child in a row, beyond the other parents.")
    if search.method in CLASSIFIERS:
        way = "to" if notes.network.variables[str(search.target)].is_real else "away from"
        lines.append(f"Edges point {way} {search.target} by the method's design, not as a finding.")
    if notes.undecided:
        lines.append(f"Where an edge says `{_EITHER_WAY}`, the data cannot tell which way it points.")
    if notes and search.bootstrap:
        lines.append(f"The shares are those of {search.bootstrap:,} resamples that found the link, and that direction.")
    reasons: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        reasons.setdefault(reason, []).append(name)
    return lines + [f"Left out ({reason}): {listing(names, _MOST_LISTED)}" for reason, names in reasons.items()]


def _parent_information(network: Network, table: CPD, child: str) -> list[float]:
    """Each parent's mutual information with the child, given the other parents, in the cases learned from.

    It is in nats, and empty where the table holds too little of its data to tell.
    """
    if not (cases := table.cases) or cases.counts is None or table.real_parents:
        return []
    if not table.is_real:
        joint = cases.counts / (cases.counts.sum() or 1)
        full = _conditional_entropy(joint)
        return [_conditional_entropy(joint.sum(axis)) - full for axis in range(len(table.parents))]
    normals, member, n = network.normals[child], table.children.index(child), cases.counts[..., 0]
    means, variances, found = normals.mean[..., member], normals.cov[..., member, member], []
    for axis in range(n.ndim):  # the log-likelihood that a case would lose if the rows that differ in it were pooled
        totals = n.sum(axis, keepdims=True)
        shares = np.divide(n, totals, out=np.full(n.shape, 1 / n.shape[axis]), where=totals > 0)
        offsets = means - means.take([0], axis)  # so that equal means differ by exactly 0
        spreads = variances + (offsets - (shares * offsets).sum(axis, keepdims=True)) ** 2
        pooled = (shares * spreads).sum(axis, keepdims=True)
        found.append(float((n * np.log(pooled / variances)).sum() / (2 * n.sum() or 1)))
    return found


def _conditional_entropy(joint: np.ndarray) -> float:
    """Of the last axis given the others, in nats."""
    conditional = np.divide(joint, joint.sum(-1, keepdims=True), out=np.ones(joint.shape), where=joint > 0)
    return -float((joint * np.log(conditional)).sum())


def _regression_strengths(network: Network, sample: Subsample) -> dict[Edge, float]:
    """For the edges into a child of real parents, whose table holds too little about them. The sample is complete."""
    places = {column.variable.name: at for at, column in enumerate(sample.columns)}
    shared, no_candidate = BatchRegression(sample.columns, sample.weights), np.array([len(places)])
    found: dict[Edge, float] = {}
    for child, table in network.tables.items():
        if not (table.is_learnable and table.real_parents) or table.keyword:
            continue
        own, parents = sample.columns[places[child]], [places[name] for name in table.parents]
        if cells([sample.columns[at] for at in parents]) > MAX_CELLS or np.all(own.intervened):
            continue
        weights = own.own_weights(sample.weights)
        regressor = shared if weights is None or own.intervened is None else shared.weighted(weights)
        subsets = [parents, *([one for one in parents if one != dropped] for dropped in parents)]
        full, *fewer = (next(regressor.fits(places[child], one, no_candidate))[1].log_likelihood[0] for one in subsets)
        found |= {(parent, child): (full - less) / regressor.total for parent, less in zip(table.parents, fewer)}
    return found


def undecided_edges(network: Network, search: Search, constraints: Constraints, sample: Subsample | None) -> set[Edge]:
    """The edges that fit the data and the constraints as well the other way.

    An edge is decided, too, if experiments set one of its ends in rows where they did not set the other.
    """
    experiments = {one.variable.name: one.intervened for one in (sample.columns if sample else ())}

    def may_reverse(parent: str, child: str) -> bool:
        by_method = search.method in CLASSIFIERS and search.target in (parent, child)
        given = by_method or parent in constraints.required(child) or len(network.cpd(child).children) > 1
        is_tested = not np.array_equal(experiments.get(parent), experiments.get(child))  # type: ignore[arg-type]
        return not (given or is_tested) and constraints.allows(network.variables[child], network.variables[parent])

    return reversible(network, may_reverse)


def reversible(network: Network, may_reverse: Callable[[str, str], bool]) -> set[Edge]:
    """The edges that are undirected in the CPDAG, so that some Markov equivalent graph has them the other way.

    The other edges get their direction from a v-structure, from the constraints, or from Meek's (1995) four rules.
    """
    parents = {name: set(its) for name, its in network.parents.items()}

    def adjacent(a: str, b: str) -> bool:
        return a in parents[b] or b in parents[a]

    def directed_into(child: str) -> set[str]:
        return {parent for parent in parents[child] if (parent, child) not in undirected}

    def is_compelled(a: str, b: str) -> bool:
        """Whether b -> a would make a new v-structure or a cycle, at once or by what it would force."""
        into_b = directed_into(b)
        beside = [c for c in into_b if adjacent(a, c)]
        return (
            any(not adjacent(c, b) for c in directed_into(a))
            or any(a in directed_into(c) for c in into_b)
            or any(not adjacent(c, d) and not {c, d} <= parents[a] for c, d in combinations(beside, 2))
            or any(adjacent(a, d) and not adjacent(b, d) for c in beside for d in directed_into(c))
        )

    undirected = {
        (a, b): None
        for b in network.order
        for a in network.parents[b]
        if may_reverse(a, b) and all(adjacent(a, other) for other in parents[b] - {a})
    }
    while True:
        before = len(undirected)
        for edge in list(undirected):
            if is_compelled(*edge):
                del undirected[edge]
        if len(undirected) == before:
            return set(undirected)


def bootstrap(
    network: Network,
    sample: Subsample,
    count: int,
    edges_in: Callable[[Subsample], dict[Edge, bool]],
    rng: np.random.Generator,
) -> list[Confidence]:
    """The share of resampled tables in which the search finds each link (Friedman et al. 1999), the surest first.

    A link points as it does in `network`, or else in its commoner direction.
    `edges_in` tells of each edge whether it could as well be reversed. It then counts as half of each direction.
    """
    halves = Counter[Edge]()
    with progress("resampling", count) as advance:
        for _ in range(count):
            for edge, is_reversible in edges_in(_resampled(sample, rng)).items():
                halves.update([edge, edge[::-1] if is_reversible else edge])
            advance(1)
    written = [(parent, child) for child, parents in network.parents.items() for parent in parents]
    links: dict[frozenset[str], Confidence] = {}
    for edge in [*written, *(edge for edge, _ in halves.most_common())]:
        shares = (halves[edge] + halves[edge[::-1]]) / (2 * count), halves[edge] / (2 * count)
        links.setdefault(frozenset(edge), Confidence(*edge, *shares))
    return sorted(links.values(), key=lambda one: -one.link)


def _resampled(sample: Subsample, rng: np.random.Generator) -> Subsample:
    """As many cases as it has, drawn with replacement."""
    if sample.weights is None:
        return sample.taken(rng.integers(sample.rows, size=sample.rows))
    cases = max(round(min(sample.total, 1e15)), 1)
    draws = rng.multinomial(cases, sample.weights / sample.total)
    return sample.taken(np.flatnonzero(draws))._replace(weights=draws[draws > 0] * (sample.total / cases))
