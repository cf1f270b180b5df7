"""Real variables that unobserved ones link together, as one likelihood over their discrete parents.

Those parents are the group's switches, and a configuration is a joint state of the switches that are not known.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bnlang.core.columns import centred
from bnlang.core.normals import DEFINITION_NOISE
from bnlang.inference.gaussian.equations import Equations
from bnlang.inference.gaussian.integration import Integral, RowIntegral, half_squares, integrate, integrate_rows
from bnlang.inference.lowering import Lowered

_TABLE_CELLS = 300  # so many cells of `integrate_rows` take as long as one table does in `solve`
_MOST_STACKED_CELLS = 2**22


class Group:
    """Tables of real variables that are solved together, for one case or for rows of data."""

    has_zeros = False

    def __init__(self, lowered: Lowered, tables: list[Equations], known_states: Collection[str]) -> None:
        self.tables = tables
        self.centres, self._lowered = lowered.centres, lowered
        self.reals = "".join(dict.fromkeys("".join(table.reals for table in tables)))
        self._members = tuple(self.reals)  # quicker to walk than a string
        switches = dict.fromkeys("".join(table.switches for table in tables))
        self.known_switches = "".join(switch for switch in switches if switch in known_states)
        self.scope = "".join(switch for switch in switches if switch not in known_states)
        self.shape = tuple(lowered.sizes[switch] for switch in self.scope)
        self.configurations = math.prod(self.shape)
        self._centres = np.array([self.centres[real] for real in self.reals])[:, None]
        place = {real: row for row, real in enumerate(self.reals)}
        self.columns = [
            slice(None) if one.reals == self.reals else [place[real] for real in one.reals] for one in tables
        ]
        self.row_cells = 4 * self.configurations * len(self.reals)  # the memory that each row takes
        self.fixed_cells = 6 * self.configurations * sum(len(table.reals) ** 2 for table in tables)

    def index(self, table: Equations, states: Mapping[str, Any]) -> tuple[Any, ...]:
        """For each configuration, where its parameters are in a table's arrays."""
        return tuple(self._grid[switch] if switch in self._grid else states[switch] for switch in table.switches)

    def centred(self, values: Mapping[str, Any], rows: int) -> np.ndarray:
        """(reals, rows) about the centres, with NaN for what is not observed."""
        known = [values[real] for real in self._members if real in values]
        if len(known) == len(self.reals):
            return centred(known, self._centres, rows)
        observed = np.full((len(self.reals), rows), np.nan)
        observed[[real in values for real in self.reals]] = np.reshape(known, (len(known), rows))
        observed -= self._centres
        return observed

    def given(self, states: Mapping[str, Any], values: Mapping[str, float]) -> Integral:
        """For one case."""
        return self.solve(states, self.centred(values, 1))

    def solve(self, states: Mapping[str, Any], centred: np.ndarray) -> Integral:
        """For rows that agree in their known states, and in which reals are NaN."""
        gaps = np.isnan(centred[:, :1])
        has_gaps = np.count_nonzero(gaps)
        centred = np.where(gaps, 0, centred) if has_gaps else centred
        logs = np.zeros((self.configurations, centred.shape[1]))
        pending: list[Any] = []
        for table, columns in zip(self.tables, self.columns):
            index = ... if table.switches == self.scope else self.index(table, states)
            weights = table.weights[index].reshape(-1, *table.weights.shape[-2:])
            residuals = (weights.reshape(-1, len(table.reals)) @ centred[columns]).reshape(*weights.shape[:2], -1)
            residuals += table.bias[index].reshape(len(weights), -1, 1)
            logs += np.add.reduce(table.log_scales[index].reshape(len(weights), -1), 1, keepdims=True)
            if has_gaps and len(hidden := np.flatnonzero(gaps[columns])):
                everywhere = (np.broadcast_to(a, (len(logs), *a.shape[1:])) for a in (weights[..., hidden], residuals))
                pending.append(("".join([table.reals[column] for column in hidden]), *everywhere))
            else:
                logs -= half_squares(residuals)
        return integrate(pending, logs)

    def patterns(self, states: Mapping[str, Any], centred: np.ndarray) -> Iterator[tuple[Any, dict[str, Any]]]:
        """The rows that agree in their known states and in their missing cells: their indices, and those states."""
        switches = {switch: np.reshape(states[switch], -1) for switch in self.known_switches}
        keys = list(switches.values())
        if math.isnan(centred.min()):
            absent = np.isnan(centred)
            keys += list(absent[absent.any(1) & ~absent.all(1)])
        if not keys:
            yield slice(None), {}
            return
        order = np.lexsort(keys)
        changes = np.flatnonzero((np.diff(np.array(keys)[:, order]) != 0).any(0)) + 1
        for alike in np.split(order, changes):
            yield alike, {switch: column[alike[0]] for switch, column in switches.items()}

    def integrals(self, states: Mapping[str, Any], centred: np.ndarray) -> Iterator[tuple[Any, Any]]:
        """Some rows at a time: their indices, and an `Integral` or a `RowIntegral`."""
        patterns, (width, rows) = list(self.patterns(states, centred)), centred.shape
        if len(patterns) > 2 and self.configurations * width**2 <= _MOST_STACKED_CELLS:
            by_states = list(self.patterns(states, np.zeros((1, rows))))
            cells = self.configurations * (np.isnan(centred).sum(0) ** 2 + width).sum()
            if cells < min(_TABLE_CELLS * len(self.tables) * (len(patterns) - len(by_states)), _MOST_STACKED_CELLS):
                found = [(alike, self._solve_rows(known, centred[:, alike])) for alike, known in by_states]
                if all(integral for _, integral in found):
                    return iter(found)
        return ((alike, self.solve(known, centred[:, alike])) for alike, known in patterns)

    def row_logs(self, states: Mapping[str, Any], values: Mapping[str, Any], rows: int) -> np.ndarray:
        logs = np.zeros((self.configurations, rows))
        if values.keys().isdisjoint(self.reals):
            return logs
        centred = self.centred(values, rows)
        if rows == 1:
            return self.solve({switch: np.ravel(states[switch])[0] for switch in self.known_switches}, centred).logs
        for alike, integral in self.integrals(states, centred):
            logs[:, alike] = integral.logs
        return logs

    def variance(self, integral: Integral, real: str) -> np.ndarray:
        """(configurations, 1). It is 0 where it is no more than the noise that the group's definitions were given."""
        variance, lowered = integral.covariance(real)[:, 0], self._lowered
        if not self._has_definitions:
            return variance
        name = lowered.variables[real].name
        spread = lowered.network.normals[name].spread[lowered.reals[real].children.index(name)]
        return np.where(variance > 100 * DEFINITION_NOISE * spread, variance, 0.0)

    def _solve_rows(self, states: Mapping[str, Any], centred: np.ndarray) -> RowIntegral | None:
        """For rows that agree in their known states, whatever their gaps. All the equations go into one matrix."""
        ends = np.cumsum([0, *(table.bias.shape[-1] for table in self.tables)])
        weights = np.zeros((self.configurations, ends[-1], len(self.reals)))
        bias, log_scales = np.zeros((2, *weights.shape[:2]))
        for table, columns, start, end in zip(self.tables, self.columns, ends, ends[1:]):
            index = self.index(table, states)
            weights[:, start:end, columns] = table.weights[index]
            bias[:, start:end], log_scales[:, start:end] = table.bias[index], table.log_scales[index]
        return integrate_rows(self.reals, weights, bias[..., None], log_scales.sum(1, keepdims=True), centred)

    @cached_property
    def _has_definitions(self) -> bool:
        return any(table.reals[-1] in self._lowered.functions for table in self.tables)

    @cached_property
    def _grid(self) -> dict[str, np.ndarray]:
        return dict(zip(self.scope, np.indices(self.shape).reshape(len(self.shape), self.configurations)))


def linked_groups(
    lowered: Lowered,
    reals: Iterable[str],
    equations: Mapping[str, Equations],
    known_states: Collection[str],
    observed: Collection[str],
) -> list[Group]:
    """The tables of these real variables, in groups that share variables which are not always `observed`."""
    wanted, holders = dict.fromkeys(reals), defaultdict(list)
    one_of_each = {id(lowered.reals[real]): real for real in wanted}.values()
    waiting = dict(enumerate(equations[real].of_children(wanted) for real in one_of_each))
    for index, table in waiting.items():
        for real in table.reals:
            if real not in observed:
                holders[real].append(index)
    groups = []
    for start in range(len(waiting)):
        if start in waiting:
            group = [waiting.pop(start)]
            for table in group:
                group += [waiting.pop(i) for real in table.reals for i in holders.pop(real, ()) if i in waiting]
            groups.append(Group(lowered, group, known_states))
    return groups
