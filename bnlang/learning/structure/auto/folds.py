"""The rows that a classifier is fitted to, in folds."""

from __future__ import annotations

import math
from typing import cast

import numpy as np

from bnlang.learning.structure.auto.log_odds import FOLDS, Labels
from bnlang.learning.structure.design_effect import merged
from bnlang.learning.structure.subsample import Column, Subsample

_TESTED_WORK, _FITTED_WORK = 2e6, 4e7  # rows times classes times features: in cross-validation, and in the last fit
_ROW_WORK = 15  # the fixed work of a row, as a number of features
_ROWS_A_CLASS = 20  # the fewest that thinning leaves


def as_observed(column: Column) -> Column:
    """A cell that an experiment set is missing, as it tells nothing of its own table."""
    if column.intervened is None:
        return column
    return Column(
        column.variable, np.where(column.intervened, np.nan if column.variable.is_real else -1, column.values)
    )


def in_folds(
    sample: Subsample, target: str, width: int, rng: np.random.Generator
) -> tuple[dict[str, Column], Labels, np.ndarray]:
    """The columns and labels of as many rows as are quick to fit, and the classes that occur.

    Only large classes are thinned. That biases no table of a feature, as each is given the class.
    """
    sample = merged(sample)  # so that a weight is that many rows, and their order does not matter
    column = sample.column(target)
    classes, codes = np.unique(column.values, return_inverse=True)
    rows, weights, folds = _dealt(sample, codes, rng)
    codes = codes[rows]
    ranks = _ranks(codes)

    def within(work: float) -> np.ndarray:
        most = math.ceil(work / len(classes) / (width + _ROW_WORK))
        return ranks < max(np.sort(ranks)[:most][-1] + 1, _ROWS_A_CLASS)

    kept, folds = within(_FITTED_WORK), np.where(within(_TESTED_WORK), folds, -1)
    columns = {one.variable.name: one.taken(rows[kept]) for one in sample.columns}
    return columns, Labels(codes, weights, len(classes), folds).taken(kept), classes


def _dealt(sample: Subsample, codes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows in a random order, with their weights and folds. One that stands for several cases is split among folds."""
    order = rng.permutation(sample.rows)
    weights, codes = cast(np.ndarray, sample.weights)[order], codes[order]
    cases = np.clip(weights // sample.case_weight, 1, 1e15).astype(np.int64)
    pieces, single = np.zeros((len(cases), FOLDS)), cases == 1
    pieces[single, (_ranks(codes[single]) + codes[single]) % FOLDS] = 1  # stratified
    pieces[~single] = rng.multinomial(cases[~single], np.full(FOLDS, 1 / FOLDS))
    places, folds = pieces.nonzero()
    return order[places], pieces[places, folds] * (weights / cases)[places], folds


def _ranks(codes: np.ndarray) -> np.ndarray:
    """Each row's place among those of its class."""
    ranks, sizes = np.empty(len(codes), int), np.bincount(codes)
    ranks[codes.argsort(kind="stable")] = np.arange(len(codes)) - (sizes.cumsum() - sizes).repeat(sizes)
    return ranks
