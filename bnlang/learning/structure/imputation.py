"""Missing cells and hidden variables, by stochastic structural EM.

Scores on the rows that each family happens to have in full cannot be compared. So the cells are drawn from the best
model so far, the graph is found again, and so on: every family is then scored on all the rows.
"""

from __future__ import annotations

import numpy as np

from bnlang.learning.structure.sample import Column, Sample
from bnlang.learning.structure.scoring import fits
from bnlang.learning.structure.scoring.families import MAX_CELLS, Graph, members

_GRID = np.linspace(-1, 1, 64)  # the values that a missing real cell may take
_CHUNK = 2**18


class Imputer:
    """`sample` is complete. At first its missing cells are drawn from their own column."""

    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        self._rng = rng
        gaps = (column.missing.nonzero()[0] for column in sample.columns)
        self.gaps = {index: rows for index, rows in enumerate(gaps) if len(rows)}
        self.sample = sample._replace(columns=list(sample.columns))
        for index, rows in self.gaps.items():
            column = sample.columns[index]
            known = np.delete(column.values, rows)
            filled = column.values.copy()
            filled[rows] = rng.choice(known if len(known) else _support(column), len(rows))
            self.sample.columns[index] = column._replace(values=filled)

    def sweep(self, graph: Graph) -> None:
        """Fit the graph's tables, and draw each missing cell again given the rest of its row."""
        columns = self.sample.columns
        blankets: dict[int, list[tuple[list[int], fits.Frequencies | fits.Regression]]] = {i: [] for i in self.gaps}
        for child, parents in enumerate(graph):
            indices = [*members(parents), child]
            family, incomplete = [columns[index] for index in indices], blankets.keys() & indices
            if incomplete and fits.cells(family) <= MAX_CELLS:
                fitted = fits.fit(family, self.sample.weights)
                for index in incomplete:
                    blankets[index].append((indices, fitted))
        for index, blanket in blankets.items():
            support = _support(columns[index])
            trial = columns[index]._replace(values=support[:, None])
            for rows in np.array_split(self.gaps[index], 1 + len(self.gaps[index]) * len(support) // _CHUNK):
                logs = np.zeros((len(support), len(rows)))
                for indices, fitted in blanket:
                    logs += fitted.logs([trial if i == index else columns[i].taken(rows) for i in indices])
                odds = np.exp(logs - logs.max(0)).cumsum(0)
                columns[index].values[rows] = support[(odds[:-1] <= self._rng.random(len(rows)) * odds[-1]).sum(0)]


def _support(column: Column) -> np.ndarray:
    return _GRID if column.variable.is_real else np.arange(column.size)
