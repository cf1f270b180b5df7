"""Free text given discrete parents: each word is drawn on its own from its row, as in multinomial naive Bayes.

The number of words is not modelled. So a text has a likelihood, as an observed real value has, and no factors.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product, repeat
from typing import Any, Self

import numpy as np

from bnlang.core import CPD, Estimator, Network, Prior
from bnlang.core.bags import Bags
from bnlang.core.cpd import ClosedForm
from bnlang.core.cpd.estimators import Cases, Columns, Marginals
from bnlang.core.cpd.listings import LabelledArray, Listing
from bnlang.core.cpd.parameter_draws import DrawRequest, Posterior, rows_at
from bnlang.core.cpd.regression import Passes
from bnlang.core.cpd.written import WordRows
from bnlang.core.expressions import Values
from bnlang.core.probabilities import NO_PRIOR, check_table_size
from bnlang.cpds.counts import padded, short_counts, without_crumbs
from bnlang.cpds.tabular import draw_dirichlet
from bnlang.errors import BnError, clipped, counted

_SHOWN_WORDS = 8  # in a row


@dataclass(frozen=True, eq=False, repr=False)
class WordsCPD(CPD):
    kind = "words"
    is_real = True
    closed_form = ClosedForm(has_density=True)

    words: tuple[str, ...]  # sorted
    counts: np.ndarray  # (*parents, words)

    def probabilities(self, prior: Prior) -> np.ndarray:
        """(rows of the table, words)."""
        rows = self.counts.reshape(math.prod(self.counts.shape[:-1]), -1)
        return prior.smooth(rows) if self.words else rows

    @cached_property
    def _logs(self) -> dict[Prior, np.ndarray]:
        return {}

    def logs(self, prior: Prior) -> np.ndarray:
        """(words + 1, rows of the table). The last line, of zeros, is for a word that no row holds."""
        if prior not in self._logs:
            with np.errstate(divide="ignore"):
                self._logs[prior] = np.ascontiguousarray(np.pad(np.log(self.probabilities(prior)).T, ((0, 1), (0, 0))))
        return self._logs[prior]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words))))

    def places(self, words: tuple[str, ...]) -> np.ndarray | slice:
        """The index of each of these words among its own, or -1."""
        if words is self.words or words == self.words:
            return slice(len(words))
        return np.fromiter(map(self._positions.get, words, repeat(-1)), np.intp, len(words))

    def row_indices(self, parents: Values) -> Any:
        index: Any = 0
        for name, size in zip(self.parents, self.counts.shape):
            index = index * size + np.asarray(parents[name], np.intp)
        return index

    def log_density(self, network: Network, parents: Values, value: Any) -> np.ndarray:
        """Of the words in their order, given how many there are. `value` is a `Bags`."""
        return value.summed(self.logs(network.prior)[self.places(value.words)], self.row_indices(parents))

    def draw(self, network: Network, parents: Values, uniforms: np.ndarray) -> np.ndarray:
        raise BnError(f"{clipped(self.children[0])} is free text, whose length is not modelled, so it cannot be drawn")

    def written(self, network: Network) -> WordRows:
        return WordRows(self.words, self.counts)

    @property
    def cells(self) -> int:
        return self.counts.size

    @property
    def free_parameters(self) -> int:
        return max(self.counts.size - math.prod(self.counts.shape[:-1]), 0)

    @property
    def cases(self) -> Cases:
        """`auto` writes fractions that are no sign of EM. Where EM leaves some, the model's record says so."""
        return Cases.in_rows(self.counts.sum(-1), None)

    def posterior(self, network: Network, passes: Passes) -> Posterior:
        return WordDirichlet(self, network)

    def listing(self, network: Network) -> Listing:
        """A row's typical words are those that add most to its divergence from the mean row."""
        rows = self.probabilities(network.prior)
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.nan_to_num(rows * np.log(rows / rows.mean(0))) if len(rows) > 1 else rows
        keys = product(*network.states(self.parents).values())

        def typical(row: np.ndarray) -> str:
            return " ".join(self.words[at] for at in np.argsort(-row, kind="stable")[:_SHOWN_WORDS] if row[at] > 0)

        totals = self.counts.sum(-1).ravel()
        cells = ([*key, f"{total:,.10g}", typical(row)] for key, total, row in zip(keys, totals, scores))
        header = [*self.parents, "words counted", "most typical"]
        fields = {"words": self.words, "counts": self.counts, "values": rows.reshape(self.counts.shape)}
        return Listing(header, cells, len(rows), fields, [f"a vocabulary of {counted(len(self.words), 'word')}"])

    def table(self, network: Network) -> np.ndarray:
        """Each word's probability, with the words on the last axis."""
        return self.probabilities(network.prior).reshape(self.counts.shape)

    def labelled_arrays(self, network: Network) -> dict[str, LabelledArray]:
        return {self.children[0]: LabelledArray(network.states(self.parents), self.words, self.table(network))}


@dataclass(frozen=True, eq=False)
class WordCounts:
    """A statistic that brings its own vocabulary, so that one pass over the data finds the words and counts them."""

    values: np.ndarray  # (*parents, words)
    words: tuple[str, ...] = ()

    @property
    def n(self) -> np.ndarray:
        return self.values.sum(-1)

    def merged(self, other: WordCounts) -> WordCounts:
        if not self.words:
            return other
        if self.words is other.words or self.words == other.words:
            return WordCounts(self.values + other.values, self.words)
        words = tuple(sorted({*self.words, *other.words}))
        check_table_size("a text", (*self.values.shape[:-1], len(words)))
        positions, values = dict(zip(words, range(len(words)))), np.zeros((*self.values.shape[:-1], len(words)))
        for part in (self, other):
            values[..., np.fromiter(map(positions.get, part.words), np.intp, len(part.words))] += part.values
        return WordCounts(values, words)

    def __iter__(self) -> Iterator[np.ndarray]:
        yield self.values

    def _make(self, parts: Sequence[np.ndarray]) -> WordCounts:
        return WordCounts(parts[0], self.words)


class WordsEstimator(Estimator[WordCounts]):
    """Keeps the counts as they are: the prior is added when the table is used."""

    def __init__(self, cpd: CPD, network: Network, confidence: float | None = None) -> None:
        super().__init__(cpd, network, confidence)
        self.discrete, self.shape = cpd.parents, network.shape(cpd.parents)
        self.size = math.prod(self.shape)
        self.nothing = WordCounts(np.zeros((*self.shape, 0)))

    @classmethod
    def tally(cls, estimators: Sequence[Self]) -> _WordTally:
        return _WordTally(estimators)

    def counted(self, columns: Columns, weights: np.ndarray | None, has_missing: bool) -> WordCounts:
        """The words of a row that lacks a parent are not counted, but they join the vocabulary."""
        bags = columns[self.name]
        if not isinstance(bags, Bags):  # it has no column
            return self.nothing
        rows, observed = self.configurations(columns, has_missing)
        if observed is not None:
            rows, weights = rows * observed, observed * (1.0 if weights is None else weights)
        check_table_size(self.name, (*self.shape, len(bags.words)))
        values, words = bags.totals(rows, self.size, weights), bags.words
        if not bags.keeps_unused:
            used = np.bincount(bags.counts.indices, minlength=len(words)).nonzero()[0].tolist()
            used.sort(key=words.__getitem__)
            values, words = values[:, used], tuple(map(words.__getitem__, used))
        return WordCounts(values.reshape(*self.shape, len(words)), words)

    def held(self, confidence: float) -> WordCounts | None:
        if not isinstance(self.cpd, WordsCPD):
            return None
        return WordCounts(padded(self.cpd.counts, self.shape), self.cpd.words)

    def fit(self, statistic: WordCounts) -> CPD:
        return WordsCPD(self.cpd.children, self.cpd.parents, statistic.words, statistic.values)

    def marginals(self, incomplete: Mapping[str, Any], complete: WordCounts) -> Marginals:
        """Its own statistic over all the words, whose vocabulary every step of EM then keeps."""
        overall = WordCounts(complete.values.sum(tuple(range(len(self.shape)))), complete.words)
        return {self.name: overall.merged(incomplete[self.name])}  # type: ignore[dict-item]

    def smoothing(self, marginals: Marginals) -> WordCounts:
        overall: Any = marginals[self.name]
        lacking = max(0.5 - self.prior.pseudocount(max(self.size * len(overall.words), 1)), 0)
        return WordCounts(np.full((*self.shape, len(overall.words)), float(lacking)), overall.words)

    def guess(self, marginals: Marginals, cases: float, noise: float, generator: np.random.Generator) -> WordCounts:
        """Faint noise, since a text multiplies that of all its words."""
        overall: Any = marginals[self.name]
        shares = generator.lognormal(0, noise / 10, (*self.shape, len(overall.words)))
        return WordCounts(cases * overall.values * shares, overall.words)

    def parameters(self, fitted: Network, statistic: WordCounts) -> CPD:
        return fitted.tables[self.name]

    def expected(self, found: tuple[np.ndarray, tuple[str, ...]]) -> WordCounts:
        return WordCounts(*found)

    def log_posterior(self, parameters: WordsCPD, statistic: WordCounts) -> float:
        logs = np.maximum(parameters.logs(self.prior), np.log(np.finfo(float).tiny))
        counts = statistic.values.reshape(self.size, -1).T
        prior = self.prior.pseudocount(max(parameters.cells, 1)) * logs.sum()
        return float(np.vdot(counts, logs[parameters.places(statistic.words)]) + prior)

    def units(self, statistic: WordCounts, case: float) -> WordCounts:
        """A rare word matters by its ratio between rows, however small its probability is."""
        return statistic._make([statistic.values + case])

    def repaired(self, statistic: WordCounts) -> WordCounts:
        return statistic._make([short_counts(statistic.values, self.prior.pseudocount(max(statistic.values.size, 1)))])

    def tidied(self, statistic: WordCounts) -> WordCounts:
        return statistic._make([without_crumbs(statistic.values)])


class _WordTally:
    def __init__(self, estimators: Sequence[WordsEstimator]) -> None:
        self._estimators = estimators
        self._totals = [estimator.nothing for estimator in estimators]

    def count(self, columns: Columns, weights: np.ndarray | None, has_missing: bool) -> list[WordCounts]:
        return [estimator.counted(columns, weights, has_missing) for estimator in self._estimators]

    def add(self, counted: list[WordCounts]) -> None:
        self._totals = [total.merged(part) for total, part in zip(self._totals, counted)]

    def statistics(self) -> dict[str, WordCounts]:
        return {estimator.name: total for estimator, total in zip(self._estimators, self._totals)}


class WordDirichlet(Posterior):
    cpd: WordsCPD

    def cells(self, observed: Mapping[str, float]) -> float:
        return super().cells(observed) * len(self.cpd.words)

    def draw(self, draws: DrawRequest) -> CPD:
        cpd, pseudocount = self.cpd, self.network.prior.pseudocount(max(self.cpd.cells, 1))
        drawn = draw_dirichlet(cpd.counts[rows_at(cpd, draws.observed)] + pseudocount, draws)
        return _DrawnWords(cpd.children, draws.parents(cpd.parents), cpd.words, drawn)


class _DrawnWords(WordsCPD):
    """Its `counts` are probabilities, which take no prior."""

    def probabilities(self, prior: Prior) -> np.ndarray:
        return super().probabilities(NO_PRIOR)
