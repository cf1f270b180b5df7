"""Which columns of real numbers a search keeps real, and which it cuts into bins."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from bnlang.core import Network
from bnlang.core.graph import reachable
from bnlang.learning.structure.scoring import Score, Scorer
from bnlang.learning.structure.search_space import SearchSpace, screened
from bnlang.learning.structure.structural_em import Imputer
from bnlang.learning.structure.subsample import Column, Subsample
from bnlang.system.reporting import progress

_MOST_PREDICTORS, _MOST_CANDIDATES = 3, 8
_MOST_TIED = 0.25  # the share of a real column that one value may have: a normal would shrink onto more
_MOST_ROWS = 20_000


def with_bins(sample: Subsample, names: Collection[str]) -> Subsample:
    bins, weights = sample.usual_bins, sample.weights
    columns = [one.binned(bins, weights) if one.variable.name in names else one for one in sample.columns]
    return sample._replace(columns=columns)


def better_binned(
    network: Network, sample: Subsample, undeclared: Collection[str], rng: np.random.Generator
) -> set[str]:
    """Those of these real columns that the other columns predict better in bins than by a line with normal noise.

    Both are densities, a bin's being flat, so they can be compared. A discrete child's required parent is binned too.
    """
    columns = {column.variable.name: column for column in sample.columns}
    binned = {name for name in undeclared if _is_lumpy(columns[name], sample.weights)}
    if doubtful := [at for at, name in enumerate(columns) if name in undeclared and name not in binned]:
        sample = sample.thinned(_MOST_ROWS, rng)
        plain = [column._replace(intervened=None).standardised() for column in sample.columns]
        real = with_bins(Imputer(sample._replace(columns=plain), [], rng).sample, binned)
        cut = with_bins(real, {one.variable.name for one in real.columns if one.variable.is_real})
        space = screened(SearchSpace.unconstrained(len(columns)), cut, _MOST_CANDIDATES)
        score = Score.named("adaptive", sample, network.prior)
        as_real, as_bins = Scorer(real, space, score), Scorer(cut, space, score)
        with progress("choosing bins", len(doubtful), " columns") as advance:
            for at in doubtful:
                within = _within_bins(real.columns[at], cut.columns[at], sample.weights)
                if _predicted(as_bins, at) + within > _predicted(as_real, at):
                    binned.add(real.columns[at].variable.name)
                advance(1)
    discrete = (name for name, column in columns.items() if column.size or name in binned)
    return reachable(network.parents, discrete).intersection(undeclared)


def _is_lumpy(column: Column, weights: np.ndarray | None) -> bool:
    known = ~column.missing
    totals = np.bincount(
        np.unique(column.values[known], return_inverse=True)[1], None if weights is None else weights[known]
    )
    return bool(totals.max(initial=0) >= _MOST_TIED * totals.sum())


def _predicted(scorer: Scorer, child: int) -> float:
    """Its score with the few other columns that raise that most."""
    parents = 0
    for _ in range(_MOST_PREDICTORS):
        gains = scorer.gains(child, parents)
        if not (gains > 0).any():
            break
        parents |= 1 << int(scorer.space.candidates[child][gains.argmax()])
    return scorer.score(child, parents)


def _within_bins(real: Column, binned: Column, weights: np.ndarray | None) -> float:
    """The log-density of the values, given their bins. The outer bins end just beyond the data."""
    values = np.unique(real.values)
    step = float(np.median(np.diff(values))) if len(values) > 1 else 1.0  # a value stands for at least this much
    widths = np.diff([values[0], *binned.variable.cuts, values[-1] + step])
    return -float(np.bincount(binned.values, weights, len(widths)) @ np.log(np.maximum(widths, step)))
