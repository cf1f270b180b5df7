"""Selective naive Bayes (Langley and Sage 1994), for more classes than a regression is quick to fit.

Counted tables take overlapping columns as fresh evidence, and soon do worse than guessing. So a column is left out if
it makes held-out rows less likely.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from bnlang.core import Prior
from bnlang.core.normals import VARIANCE_FLOOR
from bnlang.learning.structure.auto.log_odds import Labels, log_softmax
from bnlang.learning.structure.subsample import Column

_MOST_CELLS, _FEWEST_ROWS = 2**20, 200  # held-out rows times classes
_TOLERATED = 2.0  # nats, so that a column which tells only about rare classes stays


def overlapping(columns: Sequence[Column], labels: Labels, required: Collection[str], prior: Prior) -> set[str]:
    """The names of the columns to leave out. They are tried in the order given, after the `required` ones."""
    rows = np.flatnonzero(labels.folds == 0)[: max(_MOST_CELLS // labels.classes, _FEWEST_ROWS)]
    held_out, learning = labels.taken(rows), labels._replace(weights=labels.weights.copy())
    learning.weights[rows] = 0

    def loss(logs: np.ndarray) -> float:
        return held_out.losses(log_softmax(logs)).sum()

    logs, left_out = np.log(labels.totals)[:, None].repeat(len(rows), 1), set()
    for at, column in enumerate(sorted(columns, key=lambda one: one.variable.name not in required)):
        own = _frequencies(column, learning, rows, prior) if column.size else _densities(column, learning, rows)
        trial = logs + np.where(column.missing[rows], 0, own)
        if at and column.variable.name not in required and loss(trial) > loss(logs) + _TOLERATED:
            left_out.add(column.variable.name)
        else:
            logs = trial
    return left_out


def _frequencies(column: Column, labels: Labels, rows: np.ndarray, prior: Prior) -> np.ndarray:
    """(classes, rows): the log probability of each row's state."""
    cells, weights = labels.codes * column.size + np.maximum(column.values, 0), labels.weights * ~column.missing
    counts = np.bincount(cells, weights, labels.classes * column.size).reshape(labels.classes, -1)
    return np.log(prior.smooth(counts)[:, column.values[rows]] + 1e-12)


def _densities(column: Column, labels: Labels, rows: np.ndarray) -> np.ndarray:
    """(classes, rows): the log density of each row's value, up to a constant."""
    values, weights = np.nan_to_num(column.standardised().values), labels.weights * ~column.missing
    n = np.bincount(labels.codes, weights, labels.classes) + 1e-300
    means = np.bincount(labels.codes, weights * values, labels.classes) / n
    variances = np.bincount(labels.codes, weights * (values - means[labels.codes]) ** 2, labels.classes) / n
    variances = np.where(variances > VARIANCE_FLOOR, variances, n @ variances / n.sum() + VARIANCE_FLOOR)[:, None]
    return ((values[rows] - means[:, None]) ** 2 / variances + np.log(variances)) / -2
