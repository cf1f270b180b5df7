"""Tables for a tree-augmented naive Bayes that follows an additive model on whole rows, and the counts on one feature.

Let P(y, x) be proportional to exp(effects(x, y) + shared(x)), where `shared` has a term for each edge of the tree.
It cancels from P(y | x), so it is free to fit the data: each feature's counts with the class, and, as far as those
allow, with its parent. The effects may move too, at the price of what whole rows lose by it. That price is low between
features that say the same thing, one of which a regression would leave with no effect at all.

The product is a tree in each class, so it has ordinary tables and exact, quick inference.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import helmert
from scipy.optimize import minimize

from bnlang.learning.structure.auto.log_odds import LogOdds, log_softmax

# The weights of the aims, beside the likelihood of each feature with the class.
_WHOLE_ROW_WEIGHT, _PAIR_WEIGHT = 4.0, 0.04
_SHARED_PRECISION, _EFFECT_PRECISION = 0.03, 100.0  # of the priors on how far each term moves from its start
_ITERATIONS = 250


class TreeNode(NamedTuple):
    """Arrays are (the parent's states, the feature's, classes). A root has a parent of one state."""

    parent: int | None
    effects: np.ndarray
    counts: np.ndarray
    own_counts: np.ndarray  # (states, classes), which also has the rows that lack the parent
    cells: sparse.csr_array  # (held-out rows, the parent's states times the feature's): each row's, if it has both


class _Level(NamedTuple):
    """The features at one depth, whose tables' cells lie end to end."""

    cells: slice
    firsts: np.ndarray  # the first cell of each row of a table
    rows: np.ndarray  # each cell's row
    states: np.ndarray  # each cell's state of the feature, among all the features' states
    parent_states: np.ndarray  # and each row's of the parent
    into_states: sparse.csr_array  # (all states, cells)
    into_parents: sparse.csr_array  # (all states, rows)


class _Tree:
    """Sum-product in all the classes at once. State 0 is that of the roots' parent."""

    def __init__(self, nodes: Sequence[TreeNode]) -> None:
        def depth(index: int) -> int:
            steps, parent = 0, nodes[index].parent
            while parent is not None:
                steps, parent = steps + 1, nodes[parent].parent
            return steps

        self.order = sorted(range(len(nodes)), key=depth)
        *starts, self._size = np.cumsum([1, *(node.effects.shape[1] for node in nodes)])
        self._levels: list[_Level] = []
        for _, members in groupby(self.order, depth):
            parents, widths, states = [], [], []
            for index in members:
                (rows, width, _), parent = nodes[index].effects.shape, nodes[index].parent
                parents.append(np.arange(rows) + (0 if parent is None else starts[parent]))
                widths.append(np.full(rows, width))
                states.append(np.tile(np.arange(width) + starts[index], rows))
            self._add_level(*map(np.concatenate, (parents, widths, states)))
        self.into_states = sparse.hstack([level.into_states for level in self._levels], "csr")
        self.states = np.concatenate([level.states for level in self._levels])

    def _add_level(self, parents: np.ndarray, widths: np.ndarray, states: np.ndarray) -> None:
        start = self._levels[-1].cells.stop if self._levels else 0
        sums = (
            sparse.csr_array((np.ones(len(to)), (to, np.arange(len(to)))), (self._size, len(to)))
            for to in (states, parents)
        )
        rows = np.arange(len(widths)).repeat(widths)
        self._levels.append(
            _Level(slice(start, start + len(states)), widths.cumsum() - widths, rows, states, parents, *sums)
        )

    def marginals(self, logs: np.ndarray, intercepts: np.ndarray) -> tuple[np.ndarray, float]:
        """(cells, classes): the probability of each cell with each class; and the log of the normaliser."""
        below, found = np.zeros((self._size, len(intercepts))), np.empty(logs.shape)
        for level in reversed(self._levels):
            cells = logs[level.cells] + below[level.states]
            largest = np.maximum.reduceat(cells, level.firsts)
            cells = np.exp(cells - largest[level.rows])
            totals = np.add.reduceat(cells, level.firsts)
            found[level.cells] = cells / totals[level.rows]
            below += level.into_parents @ (np.log(totals) + largest)
        above, normaliser = np.zeros(below.shape), np.logaddexp.reduce(below[0] + intercepts)
        above[0] = np.exp(below[0] + intercepts - normaliser)
        for level in self._levels:
            found[level.cells] *= above[level.parent_states][level.rows]
            above += level.into_states @ found[level.cells]
        return found, normaliser


def fit_tables(nodes: Sequence[TreeNode], log_odds: LogOdds, weights: np.ndarray) -> list[np.ndarray]:
    """Each node's joint distribution with its parent and the class. `weights` are those of the held-out rows."""
    tree, intercepts, held_out = _Tree(nodes), log_odds.intercepts, log_odds.held_out
    ordered, classes = [nodes[index] for index in tree.order], len(intercepts)
    effects = np.concatenate([node.effects.reshape(-1, classes) for node in ordered])
    counts = np.concatenate([node.counts.reshape(-1, classes) for node in ordered])
    cells = sparse.hstack([node.cells for node in ordered], "csr")
    own = np.concatenate([np.zeros((1, classes)), *(node.own_counts for node in nodes)])
    total, pooled = nodes[0].own_counts.sum(), counts.sum(1, keepdims=True)
    rows = (node.counts.sum(-1) for node in ordered)
    shared = np.concatenate([np.log(one / one.sum(1, keepdims=True)).reshape(-1, 1) for one in rows])
    start = effects + shared - (effects * counts).sum(1, keepdims=True) / pooled
    # A cell's first shift is of its shared term, and the others are of its effects.
    contrasts, precisions = helmert(classes), np.append(_SHARED_PRECISION, np.full(classes - 1, _EFFECT_PRECISION))
    basis, units = np.vstack([np.ones(classes), contrasts]), (pooled * 0.3 + 1 + precisions) ** -0.5
    weights = _WHOLE_ROW_WEIGHT * total * weights / weights.sum()
    aims = np.exp(held_out) * weights

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        shifts = scaled.reshape(units.shape) * units
        logs, pull = start + shifts @ basis, precisions * shifts
        joint, normaliser = tree.marginals(logs, intercepts)
        singles = tree.into_states @ joint + 0.01 / total
        whole = log_softmax(held_out + contrasts.T @ (cells @ shifts[:, 1:]).T)
        value = np.vdot(own, np.log(singles / (own + 1e-30) * total)) + np.vdot(aims, whole - held_out)
        value += _PAIR_WEIGHT * (np.vdot(counts, logs - start) - total * normaliser)
        # The marginals' Jacobian is symmetric, so a gradient through them is a nudge along it (Domke 2010).
        direction = (own / singles - total)[tree.states]
        nudge = 1e-6 / (abs(direction).max() + 1e-30)
        through = (tree.marginals(logs + nudge * direction, intercepts)[0] - joint) / nudge
        gradient = (through + _PAIR_WEIGHT * (counts - total * joint)) @ basis.T
        gradient[:, 1:] += cells.T @ (contrasts @ (aims - np.exp(whole) * weights)).T
        return np.vdot(pull, shifts) / 2 - value, ((pull - gradient) * units).ravel()

    options = {"maxiter": _ITERATIONS, "gtol": 0.01, "ftol": 1e-9}
    found = minimize(objective, np.zeros(units.size), jac=True, method="L-BFGS-B", options=options)
    joint, _ = tree.marginals(start + found.x.reshape(units.shape) * units @ basis, intercepts)
    parts = dict(zip(tree.order, np.split(joint, np.cumsum([node.cells.shape[1] for node in ordered]))))
    return [parts[index].reshape(node.effects.shape) for index, node in enumerate(nodes)]
