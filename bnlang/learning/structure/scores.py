"""How well a family fits its counts, in nats. Each score gives one number for each candidate parent."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bnlang.learning.structure.counting import Counts
from bnlang.network import Prior

_STRENGTHS = 4.0 ** np.arange(-1, 6)


class Score(NamedTuple):
    of_counts: Callable[[Counts], np.ndarray]
    work: int  # for each cell, roughly in nanoseconds
    parameter_price: float  # a real variable is scored by its likelihood, less this for each parameter
    edge_price: float = 0.0

    @classmethod
    def named(cls, name: str, total: float, prior: Prior) -> Score:
        price = math.log(max(total, 2)) / 2  # BIC's; weights that add up to very little must not make it a reward
        return {
            "likelihood": cls(likelihood, 10, 0.0),
            "bic": cls(partial(bic, price=price), 10, price),
            "bdeu": cls(partial(bdeu, strength=prior.strength if prior.kind == "bdeu" else 1.0), 60, price),
            "adaptive": cls(adaptive, 150, price, 3.5),
        }[name]


def likelihood(counts: Counts) -> np.ndarray:
    """The log-likelihood at its maximum."""
    return np.add.reduceat(x_log_x(counts.cells).sum(0) - x_log_x(counts.totals).sum(0), counts.starts)


def bic(counts: Counts, price: float) -> np.ndarray:
    return likelihood(counts) - price * counts.rows * (counts.states - 1)


def bdeu(counts: Counts, strength: float) -> np.ndarray:
    """The log marginal likelihood, with `strength` imagined cases spread evenly over the table."""
    of_row = (strength / counts.rows).repeat(np.diff(counts.starts, append=counts.cells.shape[1]))
    terms = _log_rising(of_row / counts.states, counts.cells).sum(0) - _log_rising(of_row, counts.totals).sum(0)
    return np.add.reduceat(terms, counts.starts)


def adaptive(counts: Counts) -> np.ndarray:
    """The log marginal likelihood, where the rows of a table scatter around the child's own distribution.

    How widely they scatter is averaged over, from rows that are nearly certain to rows that hardly differ. A row or
    a state that never occurs costs nothing, which is where BIC loses edges.
    """

    def summed(table: np.ndarray, shares: np.ndarray) -> np.ndarray:
        column, row = table.T.nonzero()
        terms = _log_rising(_STRENGTHS[:, None], table[row, column], shares, row)
        return np.add.reduceat(terms, column.searchsorted(counts.starts), axis=1)

    logs = summed(counts.cells, counts.shares) - summed(counts.totals, np.ones(len(counts.totals)))
    return np.logaddexp.reduce(logs) - math.log(len(_STRENGTHS))


def x_log_x(values: np.ndarray) -> np.ndarray:
    return values * np.log(np.where(values > 0, values, 1))


def _log_rising(start, steps, shares=None, row=None):
    if shares is None:
        return _log_gamma(start + steps) - _log_gamma(start)
    start = start * shares
    return _log_gamma(start[:, row] + steps) - _log_gamma(start)[:, row]


def _log_gamma(x: np.ndarray) -> np.ndarray:
    """Stirling's series at x + 4, brought back by the recurrence; within 1e-8. numpy has no log-gamma of its own."""
    far = x + 4
    inverse = 1 / far
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    pair = x * (x + 3)  # and (x + 1)(x + 2) is this plus 2
    return (far - 0.5) * np.log(far) - far + series - np.log(pair * (pair + 2) / math.sqrt(2 * math.pi))
