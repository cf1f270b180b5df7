"""The rows that a search works on: all of them, or a seeded sample of a table too large to hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnlang.core import Network, Variable
from bnlang.core.columns import is_blank
from bnlang.data import Dataset, quantile_cuts
from bnlang.errors import DataError, Place
from bnlang.learning.missing import with_defined

MAX_ROWS, MIN_ROWS, MAX_CELLS = 250_000, 2_000, 2**24


class Column(NamedTuple):
    variable: Variable
    values: np.ndarray  # codes, with -1 for missing, or floats with NaN
    intervened: np.ndarray | None = None  # a mask of the rows in which an experiment set it, if there are any

    @property
    def size(self) -> int:
        """The number of states, which is 0 for a real column."""
        return len(self.variable.states)

    @property
    def missing(self) -> np.ndarray:
        return is_blank(self.values)

    def taken(self, rows: np.ndarray) -> Column:
        return Column(self.variable, self.values[rows], None if self.intervened is None else self.intervened[rows])

    def own_weights(self, weights: np.ndarray | None) -> np.ndarray | None:
        """The rows' weights for its own table, of which an experiment that set it tells nothing."""
        if self.intervened is None:
            return weights
        return np.where(self.intervened, 0.0, 1.0 if weights is None else weights)

    def binned(self, bins: int, weights: np.ndarray | None) -> Column:
        return self.cut(quantile_cuts(self.values, weights, bins))

    def cut(self, cuts: Sequence[float]) -> Column:
        codes = np.where(self.missing, -1, np.searchsorted(cuts, self.values, "right"))
        return Column(Variable.binned(self.variable.name, cuts), codes.astype(np.int8), self.intervened)

    def standardised(self) -> Column:
        """A real column within [-1, 1], so that neither its unit nor its offset matters to the arithmetic."""
        if not self.variable.is_real:
            return self
        known = self.values[~self.missing]
        low, high = (known.min() / 2, known.max() / 2) if len(known) else (0, 0)
        return self._replace(values=(self.values - (low + high)) / (high - low or 1))


class Subsample(NamedTuple):
    columns: list[Column]
    weights: np.ndarray | None
    case_weight: float = 1.0  # the most that one case weighs; a heavier row stands for several

    @property
    def rows(self) -> int:
        return len(self.columns[0].values)

    @property
    def total(self) -> float:
        """The number of cases."""
        return float(self.rows if self.weights is None else self.weights.sum())

    @property
    def usual_bins(self) -> int:
        """Few enough that a table with a parent or two still has data in each cell."""
        return min(max(round(self.total**0.2), 2), 10)

    def column(self, name: str) -> Column:
        return next(one for one in self.columns if one.variable.name == name)

    def taken(self, rows: np.ndarray) -> Subsample:
        columns = [column.taken(rows) for column in self.columns]
        return self._replace(columns=columns, weights=None if self.weights is None else self.weights[rows])

    def thinned(self, most: int, rng: np.random.Generator) -> Subsample:
        """At most this many of its rows, at random."""
        return self if self.rows <= most else self.taken(np.sort(rng.choice(self.rows, most, replace=False)))


def read_sample(
    dataset: Dataset, network: Network, name: str, rng: np.random.Generator, most: int | None = None
) -> tuple[Subsample, int]:
    """A sample with a column for each variable, of which a hidden one is all missing; and the rows of the whole table.

    This is reservoir sampling: each row draws a random key and the lowest keys stay, whatever the batches' sizes.
    """
    variables = network.variables
    most = min(max(MAX_CELLS // len(variables), MIN_ROWS), most or MAX_ROWS)
    pieces: list[list[np.ndarray]] = []  # each holds keys, weights, the columns, and then the masks of interventions
    seen = held = 0
    for batch in dataset.batches():
        weights = np.ones(batch.count) if batch.weights is None else batch.weights
        masks = batch.intervened
        pieces.append([rng.random(batch.count), weights, *batch.columns.values(), *masks.values()])
        seen, held = seen + batch.count, held + batch.count
        if held > 1.5 * most:
            pieces, held = [_lowest(pieces, most)], most
    if not seen:
        raise DataError("no row has a weight above zero, so there is nothing to learn", place=Place(name))
    _, weights, *arrays = _lowest(pieces, most)
    read, masks = dict(zip(dataset.variables, arrays)), dict(zip(masks, arrays[len(dataset.variables) :]))
    read = dict(with_defined(network, read, len(weights), leaves=True))
    for name in variables.keys() - read.keys():
        read[name] = np.full(len(weights), np.nan if variables[name].is_real else -1)
    columns = [Column(variable, read[name], masks.get(name)) for name, variable in variables.items()]
    return Subsample(columns, None if (weights == 1).all() else weights), seen


def _lowest(pieces: list[list[np.ndarray]], most: int) -> list[np.ndarray]:
    keys = np.concatenate([piece[0] for piece in pieces])
    kept = np.sort(keys.argpartition(most)[:most]) if len(keys) > most else slice(None)
    return [np.concatenate(parts)[kept] for parts in zip(*pieces)]
