"""Whole cases, with a cell for every step."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnlang.core import Network, Variable


def column_variables(network: Network) -> dict[str, Variable]:
    """What a long table's columns hold: each variable that has no time, and each series under its own name."""
    found = {}
    for name, one in network.variables.items():
        column = network.column_of(name)
        found[column] = Variable(column, one.kind, one.states, one.cuts, one.wanted_bins)
    return found


@dataclass(eq=False)
class Cases:
    """Each case's cells lie together, from the model's first step on. A cell is as in a `Batch`."""

    series: dict[str, np.ndarray]  # (size,)
    constants: dict[str, np.ndarray]  # (cases,): of the variables that have no time
    offsets: np.ndarray  # (cases,): where each starts among the cells
    lengths: np.ndarray
    weights: np.ndarray
    start: int  # the step of each case's first row
    size: int  # the number of cells, including those of any cases that `take` has left out

    @cached_property
    def longest_first(self) -> Cases:
        """So that the cases which reach any one step are the first so many."""
        return self.take(np.argsort(-self.lengths, kind="stable"))

    def take(self, cases: np.ndarray | slice) -> Cases:
        constants = {name: column[cases] for name, column in self.constants.items()}
        offsets, lengths, weights = self.offsets[cases], self.lengths[cases], self.weights[cases]
        return replace(self, constants=constants, offsets=offsets, lengths=lengths, weights=weights)

    def without(self, name: str) -> Cases:
        series, constants = dict(self.series), dict(self.constants)
        (series if name in series else constants).pop(name, None)
        return replace(self, series=series, constants=constants)

    def cells(self, name: str) -> np.ndarray:
        """(size,), whether or not the variable has time. For all the cases, in their first order."""
        return self.series[name] if name in self.series else self.constants[name].repeat(self.lengths)
