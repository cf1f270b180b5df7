"""Missing cells and hidden variables, by stochastic structural EM (after Friedman 1997).

Scores cannot be compared if each family uses only the rows that it has in full. So the missing cells are drawn from the
best model so far, the graph is searched again, and so on. Every family is then scored on all the rows.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bnlang.learning.structure.local_models import MAX_CELLS, ConditionalNormal, Frequencies, cells
from bnlang.learning.structure.search_space import Graph, members
from bnlang.learning.structure.subsample import Column, Subsample
from bnlang.system.reporting import progress

_ROUNDS, _SWEEPS = 6, 4  # searches, and Gibbs sweeps after each
_HIDDEN_SWEEPS = 60  # for a hidden variable to take on the meaning that its required edges give it
_GRID = np.linspace(-1, 1, 64)  # the values that a missing cell of a standardised real column may take
_CHUNK_CELLS = 2**18


class Imputer:
    """Holds a complete `sample`. At first each missing cell is drawn from the known cells of its column."""

    def __init__(self, sample: Subsample, required: Graph, rng: np.random.Generator) -> None:
        self._rng = rng
        gaps = (column.missing.nonzero()[0] for column in sample.columns)
        self._gaps = {index: rows for index, rows in enumerate(gaps) if len(rows)}
        self.sample = sample._replace(columns=list(sample.columns))
        for index, rows in self._gaps.items():
            column = sample.columns[index]
            known = np.delete(column.values, rows)
            filled = column.values.copy()
            filled[rows] = rng.choice(known if len(known) else _support(column), len(rows))
            self.sample.columns[index] = column._replace(values=filled)
        if any(required) and any(len(rows) == sample.rows for rows in self._gaps.values()):
            for _ in range(_HIDDEN_SWEEPS):
                self._sweep(required)

    def refine(self, search: Callable[[Subsample], Graph]) -> None:
        """By turns, search for a graph and draw the missing cells from it."""
        with progress("filling in missing cells", _ROUNDS) as advance:
            for _ in range(_ROUNDS if self._gaps else 0):
                graph = search(self.sample)
                for _ in range(_SWEEPS):
                    self._sweep(graph)
                advance(1)

    def _sweep(self, graph: Graph) -> None:
        """Fit the graph's tables, and draw each missing cell again, given its Markov blanket."""
        columns = self.sample.columns
        blankets: dict[int, list[tuple[list[int], Frequencies | ConditionalNormal]]] = {
            index: [] for index in self._gaps
        }
        for child, parents in enumerate(graph):
            indices = [*members(parents), child]
            family, incomplete = [columns[index] for index in indices], blankets.keys() & indices
            if incomplete and cells(family) <= MAX_CELLS:
                kind = ConditionalNormal if columns[child].variable.is_real else Frequencies
                fitted = kind(family, columns[child].own_weights(self.sample.weights))
                for index in incomplete:
                    blankets[index].append((indices, fitted))
        for index, blanket in blankets.items():
            support = _support(columns[index])
            every_value = columns[index]._replace(values=support[:, None])
            for rows in np.array_split(self._gaps[index], 1 + len(self._gaps[index]) * len(support) // _CHUNK_CELLS):
                logs = np.zeros((len(support), len(rows)))
                for indices, fitted in blanket:
                    family = [every_value if i == index else columns[i].taken(rows) for i in indices]
                    is_set = columns[indices[-1]].intervened
                    logs += fitted.log_probabilities(family) * (1 if is_set is None else ~is_set[rows])
                odds = np.exp(logs - logs.max(0)).cumsum(0)
                columns[index].values[rows] = support[(odds[:-1] <= self._rng.random(len(rows)) * odds[-1]).sum(0)]


def _support(column: Column) -> np.ndarray:
    return _GRID if column.variable.is_real else np.arange(column.size)
