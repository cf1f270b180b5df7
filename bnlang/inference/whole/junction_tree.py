"""A narrow network's answers, by messages between cliques whose tables are flat.

The cliques agree under no evidence, so a message is sent only if a finding lies behind it. Every product is a
probability, so underflow is as harmless as in a plan, and the same total tells whether to trust it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bnlang.inference.engine import Engine
from bnlang.inference.running.execution import TRUSTED
from bnlang.inference.whole.cliques import SMALLEST, Clique, Cliques

_MOST_CELLS = 2**23  # in the elimination that finds the cliques, and in the variables' tables over their rows
_MOST_STATES = 128  # a variable's table has a row for each, so it grows as their square
_MOST_ROWS, _MORE_EACH = 50_000, 100  # and for each variable. Past that, a plan gains more by pruning and by BLAS

Pool = Callable[[np.ndarray, np.ndarray, int], np.ndarray]  # values into so many groups, as numpy.bincount does it


class _Link(NamedTuple):
    """From one clique to its neighbour. Rows that agree on the variables that the two share form a group."""

    source: int
    sink: int
    weights: np.ndarray  # of the source's rows, each within its group
    groups: np.ndarray  # of the source's rows
    width: int  # the number of groups
    sink_groups: np.ndarray


class JunctionTree:
    def __init__(self, found: Cliques, homes: Mapping[str, int], dense_cells: float) -> None:
        members, factors = found.members, found.lowered.factors
        # A folded plan would take about as many calls, or pass over all the zeros that these rows leave out.
        self.rivals_folding = len(members) <= 3 or 20 * found.rows < dense_cells
        self._weights = [clique.weights for clique in members]
        self._homes = homes
        self._tables = {one: members[home].distribution(one, [factors[one]]) for one, home in homes.items()}
        self._childless = [one for one, home in homes.items() if one not in members[home].states]
        links = [_links(members, index) for index in range(len(members) - 1, 0, -1)]
        self._up, self._down = [up for up, _ in links], {down.sink: down for _, down in links}
        self._towards = {0: self._up}

    @classmethod
    def of(cls, engine: Engine, most_cells: int) -> JunctionTree | None:
        """None if the network is not narrow enough."""
        sizes, most_cells = engine.lowered.sizes, min(most_cells, _MOST_CELLS)
        if not engine.tree or engine.tree.cost > most_cells or max(sizes.values()) > _MOST_STATES:
            return None
        found = Cliques.of(engine.lowered, engine.tree.order, engine.shapes, _MOST_ROWS + _MORE_EACH * len(sizes))
        if found is None:
            return None
        homes = {variable: found.home(variable) for variable in sizes}
        cells = sum(sizes[variable] * len(found.members[home]) for variable, home in homes.items())
        cells += sum(3 * len(found.members[clique.parent]) for clique in found.members)  # the links
        return cls(found, homes, engine.tree.cost) if cells <= most_cells else None

    def joint(self, target: str, states: Mapping[str, int]) -> np.ndarray:
        """P(target, evidence)."""
        home, likelihoods = self._homes[target], self._likelihoods(states)
        _collect(self._towards.get(home) or self._links_towards(home), likelihoods, np.bincount)
        return self._tables[target].dot(_times(self._weights[home], likelihoods[home]))

    def joints(self, targets: str, states: Mapping[str, int]) -> list[np.ndarray]:
        """`joint` for each target, from one pass up and one down."""
        likelihoods = self._likelihoods(states)
        sent = _collect(self._up, likelihoods, np.bincount)
        beliefs = {0: _times(self._weights[0], likelihoods[0])}
        for child, parent, weights, groups, width, parent_groups in reversed(self._up):
            shared: np.ndarray = np.bincount(parent_groups, beliefs[parent], width)
            if child in sent:
                weights, message = sent[child]
                shared /= np.maximum(message, SMALLEST)
            beliefs[child] = weights * shared.take(groups)
        tables, homes = self._tables, self._homes
        return [tables[target].dot(beliefs[homes[target]]) for target in targets]

    def total(self, states: Mapping[str, int]) -> float:
        """P(evidence)."""
        return self.joint(next(iter(self._homes)), states).sum()

    def most_probable(self, states: Mapping[str, int]) -> tuple[dict[str, Any], float] | None:
        """The likeliest case that fits the evidence, and the log of its probability; None if that is not trusted."""
        likelihoods, tables, homes = self._likelihoods(states), self._tables, self._homes
        likelihoods = [np.ones(1) if likelihood is None else likelihood for likelihood in likelihoods]
        for variable in self._childless:
            if variable not in states:
                likelihoods[homes[variable]] = likelihoods[homes[variable]] * tables[variable].max(0)
        sent = _collect(self._up, likelihoods, _maxima)
        best = self._weights[0] * likelihoods[0]
        rows = {0: best.argmax()}
        if best[rows[0]] <= TRUSTED:
            return None
        for child, parent, _, groups, _, parent_groups in reversed(self._up):
            rows[child] = (sent[child][0] * (groups == parent_groups[rows[parent]])).argmax()
        return {one: tables[one][:, rows[home]].argmax() for one, home in homes.items()}, math.log(best[rows[0]])

    def _likelihoods(self, states: Mapping[str, int]) -> list[Any]:
        """For each clique, the probability in each row of the findings that are at home there; None if none is."""
        likelihoods: list[Any] = [None] * len(self._weights)
        homes, tables = self._homes, self._tables
        for variable, state in states.items():
            earlier = likelihoods[home := homes[variable]]
            likelihoods[home] = tables[variable][state] if earlier is None else tables[variable][state] * earlier
        return likelihoods

    def _links_towards(self, home: int) -> list[_Link]:
        path, index = {}, home
        while index:
            path[index] = self._down[index]
            index = path[index].source
        links = self._towards[home] = [link for link in self._up if link.source not in path] + [*path.values()][::-1]
        return links


def _collect(links: list[_Link], likelihoods: list[Any], pool: Pool) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Pass the likelihoods along these links. Returns each sender's rows, weighed, and its message."""
    sent = {}
    for source, sink, weights, groups, width, sink_groups in links:
        if (likelihood := likelihoods[source]) is not None:
            sent[source] = _, message = (weighed := weights * likelihood), pool(groups, weighed, width)
            spread, earlier = message.take(sink_groups), likelihoods[sink]
            likelihoods[sink] = spread if earlier is None else spread * earlier
    return sent


def _maxima(groups: np.ndarray, values: np.ndarray, width: int) -> np.ndarray:
    np.maximum.at(largest := np.zeros(width), groups, values)
    return largest


def _times(weights: np.ndarray, likelihood: np.ndarray | None) -> np.ndarray:
    return weights if likelihood is None else weights * likelihood


def _links(members: list[Clique], index: int) -> tuple[_Link, _Link]:
    """Up to this clique's parent, and down from it."""
    child, parent = members[index], members[members[index].parent]
    keys = np.concatenate([clique.keys(child.separator) for clique in (child, parent)])
    distinct, groups = np.unique(keys, return_inverse=True)
    below, above = groups[: len(child)], groups[len(child) :]
    return (
        _Link(index, child.parent, _within(child.weights, below), below, len(distinct), above),
        _Link(child.parent, index, _within(parent.weights, above), above, len(distinct), below),
    )


def _within(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return weights / np.bincount(groups, weights)[groups]
