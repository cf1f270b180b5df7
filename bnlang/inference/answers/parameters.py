"""A network's parameters in one vector, and their ranking by a gradient over it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bnlang.inference.lowering import Lowered
from bnlang.network import NoisyOr
from bnlang.results import Parameter


class Parameters:
    """`entries` holds every discrete factor, flat. Those of a noisy-OR's chain stand for its leak and strengths."""

    def __init__(self, lowered: Lowered) -> None:
        self.lowered = lowered
        owners = list(lowered.sizes)
        tables = [lowered.factors[owner][1] for owner in owners]
        self.entries = np.concatenate([table.ravel() for table in tables])
        self._owners, self._starts = owners, np.cumsum([0, *(table.size for table in tables)]).tolist()
        self._start_of = dict(zip(owners, self._starts))
        self._widths = np.repeat([table.shape[-1] for table in tables], [table[..., 0].size for table in tables])
        self._rows = np.cumsum(self._widths) - self._widths
        self._largest = np.zeros(len(self.entries), bool)  # the one entry of a row that may be above a half
        self._largest[self._rows + np.concatenate([table.argmax(-1).ravel() for table in tables])] = True
        self._strengths: dict[int, Parameter] = {}
        listed = np.ones(len(self.entries), bool)
        for table in lowered.network.families:
            if isinstance(table, NoisyOr):
                self._add_noisy_or(table, listed)
        self.listed = np.flatnonzero(listed)

    def table(self, vector: np.ndarray, owner: str) -> np.ndarray:
        """The part of a vector like `entries` that is one variable's, in its table's shape."""
        values, start = self.lowered.factors[owner][1], self._start_of[owner]
        return vector[start : start + values.size].reshape(values.shape)

    def covaried(self, gradient: np.ndarray) -> np.ndarray:
        """Each entry's derivative when the rest of its row makes room in proportion, or evenly if that is all 0."""
        rest = self._rest_of_row(np.ones(len(gradient))), self._rest_of_row(self.entries)
        evenly = np.divide(self._rest_of_row(gradient), rest[0], out=gradient.copy(), where=rest[0] > 0)
        return gradient - np.divide(self._rest_of_row(self.entries * gradient), rest[1], out=evenly, where=rest[1] > 0)

    def describe(self, position: int, derivative: float) -> Parameter:
        if position in self._strengths:
            return self._strengths[position]._replace(derivative=derivative)
        owner = self._owners[bisect_right(self._starts, position) - 1]
        network, variable = self.lowered.network, self.lowered.variables[owner]
        parents = network.parents[variable.name]
        *row, state = np.unravel_index(position - self._start_of[owner], network.shape((*parents, variable.name)))
        given = {parent: network.variables[parent].states[index] for parent, index in zip(parents, row)}
        return Parameter(variable.name, variable.states[state], given, float(self.entries[position]), derivative)

    def _rest_of_row(self, vector: np.ndarray) -> np.ndarray:
        """The largest entry is kept apart: a row's sum less an entry near 1 would have no digits left."""
        lesser = np.where(self._largest, 0, vector)
        sums = np.add.reduceat(lesser, self._rows).repeat(self._widths)
        return np.where(self._largest, sums, sums - lesser + vector[self._largest].repeat(self._widths))

    def _add_noisy_or(self, table: NoisyOr, listed: np.ndarray) -> None:
        """The leak and each strength is the entry by which a link of the chain turns on."""
        variables, (name,) = self.lowered.network.variables, table.children
        links = [self.lowered.symbols[name]]
        for _ in table.parents:
            links.append(self.lowered.families[links[-1]][0])
        causes: list[list[tuple[int, dict[str, str], float]]] = [[(0, {}, table.leak)]]
        for parent, strengths in zip(table.parents, table.strengths):
            states = np.flatnonzero(strengths).tolist()
            causes.append([(state, {parent: variables[parent].states[state]}, strengths[state]) for state in states])
        for link, rows in zip(reversed(links), causes):
            self.table(listed, link)[...] = False
            for row, given, value in rows:
                position = self._start_of[link] + 2 * row + (table.present if link == links[0] else 1)
                effect, role = variables[name].states[table.present], "strength" if given else "leak"
                self._strengths[position] = Parameter(name, effect, given, float(value), 0.0, role)
                listed[position] = True


class Ranking(Sequence[Parameter]):
    """Largest derivative first. A large network has too many parameters to describe before they are read."""

    def __init__(self, parameters: Parameters, gradient: np.ndarray) -> None:
        self._parameters = parameters
        self._derivatives = parameters.covaried(gradient)[parameters.listed] + 0.0

    @cached_property
    def _ranked(self) -> np.ndarray:
        """By the leading 40 bits, so that rounding does not decide between equals."""
        return np.argsort(-((abs(self._derivatives).view(np.int64) + 2**11) >> 12), kind="stable")

    def __len__(self) -> int:
        return len(self._derivatives)

    def __getitem__(self, rank: Any) -> Any:
        if isinstance(rank, slice):
            return [self[one] for one in range(len(self))[rank]]
        index = self._ranked[rank]
        return self._parameters.describe(int(self._parameters.listed[index]), float(self._derivatives[index]))
