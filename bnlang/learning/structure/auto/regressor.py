"""`auto` for a real target: a regression on the features that pay for themselves, below a network of the features.

The whole is conditionally linear Gaussian, so any subset of the columns gets an exact answer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from bnlang.core import CPD, Network, UnlearnedCPD
from bnlang.core.graph import reachable
from bnlang.cpds import TermRequest
from bnlang.cpds.terms.design import moments_of
from bnlang.cpds.terms.linear import LinearCPD
from bnlang.learning.structure.auto.screening import (
    CONSTRAINED,
    TOO_LITTLE,
    discoveries,
    labelled,
    p_value,
    redundant,
    unexplained,
    with_only,
)
from bnlang.learning.structure.constraints import Constraints
from bnlang.learning.structure.hill_climbing import hill_climb
from bnlang.learning.structure.local_models import cells, configurations
from bnlang.learning.structure.scoring import Score, Scorer
from bnlang.learning.structure.search_space import with_graph, with_parents
from bnlang.learning.structure.structural_em import Imputer
from bnlang.learning.structure.subsample import Column, Subsample

_MOST_COLUMNS, _MOST_ROWS, _MOST_STATES = 100, 20_000, 128  # that the selection works on
_MOST_FEATURES, _MOST_PARENTS = 40, 3  # in the features' network
_MOST_COMBINATIONS = 2**16  # of the discrete parents' states, each of which inference gives a normal
_PAIRS = 5  # of columns that are tried together, of each of the two sorts
_MOST_PAIRED_STATES = 8
_CASES_A_PARAMETER = 5  # in each row of a full table


class _Selection(NamedTuple):
    parents: list[Column]
    cost: float


def regressor(
    network: Network,
    sample: Subsample,
    target: str,
    constraints: Constraints,
    learn: Callable[[Network], Network],
    rng: np.random.Generator,
) -> tuple[Network, dict[str, str]]:
    """The learned network, and why each column was left out."""
    declared, sample = {target, *constraints.start.variables}, labelled(sample, target).thinned(_MOST_ROWS, rng)
    left_out, below = redundant(sample.columns, declared), reachable(network.children, [target])
    sample = Imputer(sample, [], rng).sample
    columns = {one.variable.name: one for one in sample.columns}
    child, required = columns[target].standardised(), [columns[name] for name in network.parents[target]]
    free = [name for name in columns if name not in left_out and name not in (*below, *network.parents[target])]
    left_out |= {name: CONSTRAINED for name in free if not constraints.allows(columns[name].variable, child.variable)}
    left_out |= {name: "it has too many labels" for name in free if columns[name].size > _MOST_STATES}
    forms = {name: _forms(columns[name], sample, constraints) for name in free if name not in left_out}
    p_values = {name: min(p_value(one, child, sample) for one in its) * len(its) for name, its in forms.items()}
    ranked, telling = sorted(forms, key=p_values.__getitem__), discoveries(p_values)
    search = _Search([one for name in ranked[:_MOST_COLUMNS] for one in forms[name]], child, sample, len(forms))
    additive, full = search.additive(required, constraints.max_parents), search.full(required, constraints.max_parents)
    best = full if full.cost < additive.cost + 1e-6 else additive

    # A column that the parents make needless still answers when they are not given.
    kept = {one.variable.name: one for one in best.parents}
    spare = [name for name in ranked if name in telling and name not in kept][: max(_MOST_FEATURES - len(kept), 0)]
    kept |= {name: columns[name] for name in spare}
    # Predicting from a table needs a column that matches, so one stays even if none tells anything.
    idle = [name for name in columns if name in declared] + ranked[: not kept]
    network = with_only(network, (one.variable for one in ({name: columns[name] for name in idle} | kept).values()))
    if len(best.parents) > len(required):
        parents = tuple(name for name in network.variables if any(one.variable.name == name for one in best.parents))
        table: CPD = (
            TermRequest((target,), parents, LinearCPD) if best is additive else UnlearnedCPD((target,), parents)
        )
        network = replace(with_parents(network, {target: parents}), tables={**network.tables, target: table})
    network = _with_features_linked(network, sample, {**columns, **kept}, set(kept), target, constraints)
    left_out |= dict.fromkeys(forms, TOO_LITTLE)
    return learn(network), {name: reason for name, reason in left_out.items() if name not in network.variables}


def _forms(column: Column, sample: Subsample, constraints: Constraints) -> list[Column]:
    """A column of real numbers has a slope, or bins if it does not act in a line."""
    name = column.variable.name
    if not constraints.may_bin(column.variable) or constraints.start.children.get(name):
        return [column]
    return [column, *(column.binned(bins, sample.weights) for bins in dict.fromkeys([2, sample.usual_bins + 2]))]


def _terms(column: Column) -> np.ndarray:
    """(terms, rows): a real column's values, or whether a discrete one has each state after its first."""
    return column.values == np.arange(1, column.size)[:, None] if column.size else column.standardised().values[None]


class _Search:
    """Forward selection by generalised cross-validation, with a penalty that grows with the columns on offer."""

    def __init__(self, forms: list[Column], child: Column, sample: Subsample, offered: int) -> None:
        self._forms, self._child, self._sample = forms, child, sample
        self._weights = np.ones(sample.rows) if sample.weights is None else sample.weights
        self._penalty = math.log(1 + offered / 10)
        self._pair_penalty = 2 * math.log(1 + offered)  # as the best of offered² pairs gains about this by chance

    @cached_property
    def _pairs(self) -> list[tuple[Column, Column]]:
        """The forms of the columns that most seem to tell only together: by their product, or by their difference."""
        firsts = {one.variable.name: one for one in reversed(self._forms) if one.size <= _MOST_PAIRED_STATES}
        if len(firsts) < 2:
            return []
        blocks = [_terms(one) for one in (*firsts.values(), self._child)]
        owners, shares = np.repeat(list(firsts), [len(one) for one in blocks[:-1]]), self._weights / self._sample.total
        terms = np.concatenate(blocks, dtype=float)
        terms -= (terms @ shares)[:, None]
        terms /= np.sqrt(terms**2 @ shares + 1e-30)[:, None]
        terms, child = terms[:-1], terms[-1] * shares
        alone, between = terms @ child, terms * shares @ terms.T
        # The share of the child's variance that the second term explains beside the first, less what it does alone
        suppressed = (alone - between * alone[:, None]) ** 2 / np.maximum(1 - between**2, 1e-8) - alone**2
        first, second = np.nonzero(owners[:, None] < owners)
        found: dict[tuple[str, str], None] = {}
        for gains in abs(terms * child @ terms.T), np.maximum(suppressed, suppressed.T):
            best = np.argsort(-gains[first, second].round(9), kind="stable")[:_PAIRS]
            found |= dict.fromkeys(zip(owners[first[best]], owners[second[best]]))
        forms = ([[one for one in self._forms if one.variable.name == name] for name in pair] for pair in found)
        return [pair for of_one, of_other in forms for pair in product(of_one, of_other)]

    def _cost(self, squared_error: float, parameters: float, parents: Sequence[Column]) -> float:
        """In nats. Bins pay for their coefficients twice, as they were picked among several forms."""
        n, bins = self._sample.total, sum(len(one.variable.cuts) for one in parents)
        if parameters > 1 and parameters + 1 >= n:
            return math.inf
        fit = n / 2 * math.log(max(squared_error, 1e-12)) - n * math.log(max(1 - parameters / n, 1e-9))
        return round(fit + self._penalty * len(parents) + bins, 6)

    def _forwards(
        self,
        required: list[Column],
        most: int,
        cost: Callable[[list[Column]], float],
        accept: Callable[[Column], None] = lambda parent: None,
    ) -> _Selection:
        """Adds the best column while one helps, and then the best pair."""
        best, most = _Selection(required, cost(required)), min(most, _MOST_FEATURES)

        def better(steps: Iterable[Sequence[Column]], margin: float) -> _Selection | None:
            taken = {one.variable.name for one in best.parents}
            trials = ([*best.parents, *new] for new in steps if taken.isdisjoint(one.variable.name for one in new))
            fitting = (one for one in trials if len(one) <= most and cells(one) <= _MOST_COMBINATIONS)
            found = min((_Selection(one, cost(one)) for one in fitting), key=lambda one: one.cost, default=best)
            return found if found.cost < best.cost - margin else None

        while found := better(zip(self._forms), 0) or better(self._pairs, self._pair_penalty):
            for parent in found.parents[len(best.parents) :]:
                accept(parent)
            best = found
        return best

    def additive(self, required: list[Column], most: int) -> _Selection:
        """For a `linear` table. Each parent that is taken is partialled out of the covariance of all the terms."""
        columns = [*required, *self._forms, self._child]
        terms = list(map(_terms, columns))
        ends = np.cumsum([len(one) for one in terms])
        places = {id(one): np.arange(end - len(its), end) for one, its, end in zip(columns, terms, ends)}
        covariance = moments_of(np.concatenate(terms, dtype=float), self._weights).scatter / self._sample.total
        sds = np.sqrt(covariance.diagonal())
        scales = np.append(np.divide(1, sds[:-1], out=np.zeros(len(sds) - 1), where=sds[:-1] > 0), 1)
        covariance *= np.outer(scales, scales)
        taken: dict[int, int] = {}  # the coefficients of each parent

        def whitened(own: np.ndarray, others: slice) -> np.ndarray:
            """(those of the `own` terms that are new, `others`): covariances with them, made uncorrelated."""
            variances, axes = np.linalg.eigh(covariance[np.ix_(own, own)])
            return (axes[:, variances > 1e-8] / np.sqrt(variances[variances > 1e-8])).T @ covariance[own][:, others]

        def accept(parent: Column) -> None:
            new = whitened(places[id(parent)], slice(None))
            covariance[:] -= new.T @ new
            taken[id(parent)] = len(new)

        def cost(parents: list[Column]) -> float:
            own = [places[id(one)] for one in parents if id(one) not in taken]
            new = whitened(np.concatenate(own), slice(-1, None)).ravel() if own else np.zeros(0)
            return self._cost(covariance[-1, -1] - new @ new, 1 + sum(taken.values()) + len(new), parents)

        for parent in required:
            accept(parent)
        return self._forwards(required, most, cost, accept)

    def full(self, required: list[Column], most: int) -> _Selection:
        """For a line and an sd in each combination of the discrete parents' states, which lets them interact."""

        def cost(parents: list[Column]) -> float:
            least = _CASES_A_PARAMETER * (2 + sum(not one.size for one in parents))
            if parents and cells(parents) * least > self._sample.total:
                return math.inf
            keys = np.broadcast_to(configurations(parents), len(self._weights))
            if parents and np.bincount(keys, self._weights, cells(parents)).min() < least:
                return math.inf
            family = [*(one.standardised() for one in parents), self._child]
            return self._cost(*unexplained(family, self._sample), parents)

        return self._forwards(required, min(most, 6), cost)


def _with_features_linked(
    network: Network,
    sample: Subsample,
    columns: dict[str, Column],
    features: set[str],
    target: str,
    constraints: Constraints,
) -> Network:
    """With edges among the features, from hill climbing.

    A real feature's discrete parents must be parents of the target too, so that they add no component to its mixture.
    """
    names = list(network.variables)
    sample = sample._replace(columns=[columns[name].standardised() for name in names])
    space, is_feature = constraints.search_space(network), np.array([name in features for name in names])
    suits_a_real = np.array([columns[name].variable.is_real or name in network.parents[target] for name in names])
    usable = (is_feature & (name in features) & (suits_a_real | (columns[name].size > 0)) for name in names)
    candidates = [its[flags[its]] for its, flags in zip(space.candidates, usable)]
    space = space._replace(candidates=candidates, max_parents=min(space.max_parents, _MOST_PARENTS))
    return with_graph(network, hill_climb(Scorer(sample, space, Score.named("adaptive", sample, network.prior))))
