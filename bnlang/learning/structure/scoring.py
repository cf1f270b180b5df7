"""Decomposable scores: how well a variable fits its parents, in nats. A graph's score is the sum over its families."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bnlang.core import Prior
from bnlang.learning.structure.counting import Counts, FamilyCounter, FamilyCounts
from bnlang.learning.structure.least_squares import BatchRegression, Fits
from bnlang.learning.structure.local_models import MAX_CELLS
from bnlang.learning.structure.search_space import SearchSpace, mask_of, members
from bnlang.learning.structure.subsample import Subsample

_CELL_PSEUDOCOUNTS = np.array([[0.015], [0.1], [0.7]])  # of the adaptive score's uniform priors
_ROW_PSEUDOCOUNTS = np.array([[8.0], [40], [200]])  # of its priors that are centred on the child's marginal
_EDGE_PENALTY = 4.0  # prior odds of about 1 to 50 for each edge
_INDEPENDENCE_PENALTY = 3.0  # the hypothesis that no parent matters gets little prior weight, to spare faint effects
_CHUNK_CELLS = 2**18
_MANY_COUNTS = 400
_SHORTLIST, _SHORTLIST_CELLS = 16, 2**17  # it has this many candidates, or more while their counts fit these cells


class Score(NamedTuple):
    of_counts: Callable[[FamilyCounts], np.ndarray]  # a discrete child's score with each candidate parent
    work: int  # for each cell, roughly in nanoseconds
    of_regression: Callable[[Fits, float], np.ndarray]  # and a real child's
    penalty: float  # for each parameter of a regression
    edge_penalty: float = 0.0
    shortlists: bool = False  # whether a large table is extended by its most promising candidates only

    @classmethod
    def named(cls, name: str, sample: Subsample, prior: Prior) -> Score:
        penalty = {"likelihood": 0.0, "aic": 1.0}.get(name, math.log(max(sample.total, 2)) / 2)  # for each parameter
        if name == "adaptive":
            # Among many variables, more pairs look dependent by chance, so the prior odds of an edge fall.
            per_edge = max(_EDGE_PENALTY, 2 * math.log(len(sample.columns)) - 4.5)
            return cls(adaptive, 50, robust_regression, penalty, per_edge, shortlists=True)
        if name == "bdeu":
            sample_size = prior.strength if prior.kind == "bdeu" else 1.0
            return cls(partial(bdeu, sample_size=sample_size), 60, penalised_regression, penalty)
        return cls(partial(penalised, penalty=penalty), 10, penalised_regression, penalty)


class Scorer:
    """Scores families on a complete sample, each once. `parents` is always a mask.

    `work` estimates the nanoseconds spent so far. Searches stop by it and not by the clock, to be reproducible.
    """

    def __init__(self, sample: Subsample, space: SearchSpace, score: Score) -> None:
        self.sample, self.space, self.size = sample, space, len(sample.columns)
        self.tolerance = max(1e-4, 1e-9 * sample.total)  # scores this close tie: rounding differs between machines
        self.work = 0.0
        self._score = score
        # A real column is counted as a constant. One more constant, at index `size`, stands for "no further parent".
        constant = np.zeros(sample.rows, np.int8)
        codes = [column.values if column.size else constant for column in sample.columns]
        sizes = [column.size or 1 for column in sample.columns]
        self._counter = FamilyCounter([*codes, constant], [*sizes, 1], sample.weights)
        self._regressor = BatchRegression(sample.columns, sample.weights)
        self._varies = np.array([column.values.min() < column.values.max() for column in sample.columns])
        self._experiments = {  # the variables that were set in some rows, which their own scores skip
            child: (FamilyCounter([*codes, constant], [*sizes, 1], weights), self._regressor.weighted(weights))
            for child, column in enumerate(sample.columns)
            if column.intervened is not None and (weights := column.own_weights(sample.weights)) is not None
        }
        always_set = {child for child in self._experiments if np.all(sample.columns[child].intervened)}
        self._open = set(np.flatnonzero(self._varies).tolist()) - always_set  # those that a parent could tell about
        real = (at for at in self._open if not sample.columns[at].size)
        self.linear = mask_of(real if self._regressor.is_covaried else ())  # those in the covariance matrix
        self._max_cells = min(max(16 * sample.total, 2**12), MAX_CELLS)
        self._extensions: dict[tuple[int, int], np.ndarray] = {}
        self._ranks: dict[int, np.ndarray] = {}  # for each child, each candidate's best rank among any extensions
        self._pruned: dict[tuple[int, int], int] = {}
        self._scores: dict[tuple[int, int], float] = {}

    def score(self, child: int, parents: int) -> float:
        if (child, parents) not in self._scores:
            self._score_all(child, [parents])
        return self._scores[child, parents]

    def extensions(self, child: int, parents: int) -> np.ndarray:
        """The score with each of `space.candidates[child]` as one more parent, or -inf where it is not to be added."""
        if (child, parents) not in self._extensions:
            candidates, given = self.space.candidates[child], members(parents)
            scores = np.full(len(candidates), -np.inf)
            if len(given) < self.space.max_parents and child in self._open:
                room = self._max_cells // min(self._counter.cells([*given, child]), 2 * MAX_CELLS)
                usable = self._varies[candidates] & (self._counter.sizes[candidates] <= room)
                for member in (*given, child):
                    usable &= candidates != member
                if child in self._ranks:
                    usable = self._shortlist(child, given, usable)
                if usable.any():
                    found = self._scores_with(child, given, np.append(candidates[usable], self.size))
                    scores[usable] = found[:-1]
                    self._scores.setdefault((child, parents), float(found[-1]))
                if self._score.shortlists and self.sample.columns[child].size and usable.any():
                    ranks = np.argsort(-np.round(scores / self.tolerance), kind="stable").argsort()
                    self._ranks[child] = np.minimum(self._ranks.get(child, ranks), ranks)
            self._extensions[child, parents] = scores
        return self._extensions[child, parents]

    def gains(self, child: int, parents: int) -> np.ndarray:
        """What each extension adds to the score, in whole multiples of `tolerance`, so that ties are exact."""
        return np.round((self.extensions(child, parents) - self.score(child, parents)) / self.tolerance)

    def pruned(self, child: int, parents: int) -> int:
        """A good subset of these parents that the child may have, by backward elimination."""
        if (child, parents) not in self._pruned:
            given = [one for one in members(parents) if self.space.position(one, child) is not None]
            required = self.space.required[child]
            if is_linear := not (parents | 1 << child) & ~self.linear:  # one matrix inverse then stands for all scores
                self.work += 40_000 + 8_000 * len(given)
                given = self._regressor_of(child).pruned(child, given, self._score.penalty + self._score.edge_penalty)
            kept = mask_of(given) | required
            while kept != required and not ((fits := self._fits(child, kept)) and is_linear):
                fewer = [kept ^ 1 << parent for parent in members(kept & ~required)]
                self._score_all(child, [kept, *fewer])
                best = max(fewer, key=lambda some: np.rint(self._scores[child, some] / self.tolerance))
                if fits and self._scores[child, kept] > self._scores[child, best] + self.tolerance:
                    break
                kept = best
            self._pruned[child, parents] = kept
        return self._pruned[child, parents]

    def _fits(self, child: int, parents: int) -> bool:
        given = members(parents)
        return len(given) <= self.space.max_parents and self._counter.cells([*given, child]) <= self._max_cells

    def _shortlist(self, child: int, parents: list[int], usable: np.ndarray) -> np.ndarray:
        """For a large table, only those candidates that have come out best beside other parents of this child."""
        order = np.flatnonzero(usable)[self._ranks[child][usable].argsort(kind="stable")]
        sizes = self._counter.sizes[self.space.candidates[child][order]]
        cells = np.minimum(self._counter.cells([*parents, child]) * sizes, self.sample.rows).cumsum()
        usable[order[max(cells.searchsorted(_SHORTLIST_CELLS), _SHORTLIST) :]] = False
        return usable

    def _score_all(self, child: int, sets: list[int]) -> None:
        """Score those of these sets of parents that are new. A discrete child's are counted together."""
        to_count = []
        for parents in sets:
            if (child, parents) in self._scores:
                continue
            if (known := self._known(child, parents)) is not None:
                self._scores[child, parents] = known
            elif self.sample.columns[child].size:
                to_count.append(parents)
            else:
                self._scores[child, parents] = self._scores_with(child, members(parents), np.array([self.size])).item()
        if to_count:
            scores = self._of_counts(self._counter_of(child).count(child, [*map(members, to_count)]))
            for parents, score in zip(to_count, scores.tolist()):
                self._scores[child, parents] = score - self._score.edge_penalty * parents.bit_count()

    def _known(self, child: int, parents: int) -> float | None:
        """The score, if it is among the extensions of a smaller family or there is nothing to compute."""
        if child not in self._open or self._counter.cells([*members(parents), child]) > MAX_CELLS:
            return 0.0 if parents == self.space.required[child] else -math.inf  # it can have no other parents
        for parent in members(parents):
            known = self._extensions.get((child, parents ^ 1 << parent))
            if known is not None and (at := self.space.position(parent, child)) is not None and known[at] > -np.inf:
                return float(known[at])
        return None

    def _scores_with(self, child: int, parents: list[int], candidates: np.ndarray) -> np.ndarray:
        scores = self._real_scores if self.sample.columns[child].variable.is_real else self._discrete_scores
        edges = len(parents) + (candidates < self.size)
        return scores(child, parents, candidates) - self._score.edge_penalty * edges

    def _discrete_scores(self, child: int, parents: list[int], candidates: np.ndarray) -> np.ndarray:
        counter = self._counter_of(child)
        cells = min(counter.cells([*parents, child]) * int(counter.sizes[candidates].mean()), self.sample.rows)
        step = _CHUNK_CELLS // cells + 1
        parts = (candidates[start : start + step] for start in range(0, len(candidates), step))
        return np.concatenate([self._of_counts(counter.count_extensions(child, parents, part)) for part in parts])

    def _of_counts(self, counts: FamilyCounts) -> np.ndarray:
        self.work += 100_000 + counts.work + self._score.work * len(counts.cells.values)
        return self._score.of_counts(counts)

    def _counter_of(self, child: int) -> FamilyCounter:
        return self._experiments[child][0] if child in self._experiments else self._counter

    def _regressor_of(self, child: int) -> BatchRegression:
        return self._experiments[child][1] if child in self._experiments else self._regressor

    def _real_scores(self, child: int, parents: list[int], candidates: np.ndarray) -> np.ndarray:
        scores = np.empty(len(candidates))
        for places, fits in self._regressor_of(child).fits(child, parents, candidates):
            scores[places] = self._score.of_regression(fits, self._score.penalty)
            self.work += fits.work
        return scores


def penalised(counts: FamilyCounts, penalty: float) -> np.ndarray:
    """The maximum log-likelihood, less a penalty for each free parameter of the full table, as in AIC and BIC."""
    cells, totals = (np.add.reduceat(one.values * np.log(one.values), one.starts) for one in counts[:2])
    return cells - totals - penalty * counts.rows * (len(counts.margin) - 1)


def bdeu(counts: FamilyCounts, sample_size: float) -> np.ndarray:
    """The log marginal likelihood, with an equivalent sample size that is spread evenly over the table."""
    from scipy.special import gammaln

    def log_rising(priors: np.ndarray, part: Counts) -> np.ndarray:
        priors = priors.repeat(np.diff(part.starts, append=len(part.values)))
        return np.add.reduceat(gammaln(priors + part.values) - gammaln(priors), part.starts)

    of_row = sample_size / counts.rows
    return log_rising(of_row / len(counts.margin), counts.cells) - log_rising(of_row, counts.totals)


def adaptive(counts: FamilyCounts) -> np.ndarray:
    """The log marginal likelihood, averaged over Dirichlet priors for the rows of the table.

    The priors range from rows that are nearly deterministic to rows that hardly stray from the child's marginal
    distribution, so both rules and faint effects are cheap. A row that never occurs costs nothing, unlike in BIC.
    """
    shares = np.maximum(counts.margin / counts.margin.sum(), 1e-100)
    priors = np.concatenate([_CELL_PSEUDOCOUNTS.repeat(len(shares), 1), _ROW_PSEUDOCOUNTS * shares])
    logs = _log_rising(priors, counts.cells) - _log_rising(priors.sum(1, keepdims=True), counts.totals)
    # The centred priors are given the data's own marginal, which saves them the cost of learning it. So independence
    # must be given it too, or a child with many states would gain from any parent at all.
    independent = counts.margin @ np.log(shares) - _INDEPENDENCE_PENALTY
    return np.logaddexp.reduce(logs, initial=independent) - math.log(len(logs))


def penalised_regression(fitted: Fits, penalty: float) -> np.ndarray:
    """The log-likelihood, less a penalty for each coefficient and variance."""
    return fitted.log_likelihood - penalty * (fitted.coefficients + fitted.variances)


def robust_regression(fitted: Fits, penalty: float) -> np.ndarray:
    """The same for a child that may have heavy tails, with one variance or one for each configuration.

    Subsample variances differ by chance (kurtosis - 1) / 2 times as much as a normal's do, so each counts as that many
    parameters, as in Takeuchi's information criterion.
    """
    further_variances = (fitted.variances - 1) * max((fitted.kurtosis - 1) / 2, 1)
    best = np.maximum(fitted.pooled, fitted.corrected - penalty * further_variances)
    return best - penalty * (fitted.coefficients + 1)


def _log_rising(priors: np.ndarray, counts: Counts) -> np.ndarray:
    """(priors, tables): the sum of log(Γ(prior + count) / Γ(prior)). `priors` is (priors, states)."""
    from scipy.special import gammaln

    values, states, starts = counts
    places = None
    if len(values) > _MANY_COUNTS and values.dtype.kind == "i":  # most are repeats, whose terms are computed once
        keys = values * priors.shape[1] + states
        occurs = np.zeros(keys.max() + 1, bool)
        occurs[keys] = True
        distinct, ranks = occurs.nonzero()[0], np.empty(len(occurs), np.intp)
        ranks[distinct] = np.arange(len(distinct))
        places, (values, states) = ranks[keys], np.divmod(distinct, priors.shape[1])
    terms = gammaln(priors.take(states, 1) + values) - gammaln(priors).take(states, 1)
    return np.add.reduceat(terms if places is None else terms.take(places, 1), starts, axis=1)
