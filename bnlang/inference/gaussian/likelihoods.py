"""Likelihoods of observed real variables, one for each group of them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from bnlang.core import columns
from bnlang.errors import BnError
from bnlang.inference.gaussian.integration import HALF_LOG_TAU, Equations, Group, linked
from bnlang.inference.lowering import Lowered

# Expanding (x - mean)² loses digits in proportion to mean² / variance about the centre; this leaves eleven.
_MOST_SEPARATION = 1e5
_BLOCK_CELLS, _BLOCK_COLUMNS = 2**16, 64
_TABLE_CELLS = 300  # so many cells of `solve_rows` take as long as one table does in `solve`
_MOST_STACKED_CELLS = 2**22


class ChildlessNormals:
    """Childless real variables with the same discrete parents. All of their densities are two matrix products."""

    known_switches = ""
    fixed_cells = 0
    has_zeros = False

    def __init__(
        self, lowered: Lowered, reals: list[str], scope: str, means: np.ndarray, variances: np.ndarray
    ) -> None:
        self.reals, self.scope = reals, scope
        self.shape = tuple(lowered.sizes[switch] for switch in scope)
        self.row_cells = 2 * len(means) + min(len(reals), _BLOCK_COLUMNS)
        self._centres = np.array([lowered.centres[real] for real in reals])[:, None]
        self._squares, self._linear = -0.5 / variances, means / variances
        self._constants = -0.5 * means * self._linear - 0.5 * np.log(variances) - HALF_LOG_TAU

    def row_logs(self, states: Mapping[str, Any], values: Mapping[str, Any], rows: int) -> np.ndarray:
        logs = np.zeros((len(self._linear), rows))
        width = max(_BLOCK_CELLS // rows, _BLOCK_COLUMNS)
        for start in range(0, len(self.reals), width):
            part = slice(start, start + width)
            centred = columns.centred([values[real] for real in self.reals[part]], self._centres[part], rows)
            linear = self._linear[:, part] @ centred
            if math.isnan(linear[0].min()):  # a missing cell adds nothing
                present = centred == centred
                np.copyto(centred, 0, where=~present)
                logs += self._linear[:, part] @ centred + self._constants[:, part] @ present
            else:
                logs += linear + self._constants[:, part].sum(1, keepdims=True)
            logs += self._squares[:, part] @ np.square(centred, out=centred)
        return logs


class Measurements(Group):
    """A group over rows of data, which differ in their known states and in which cells are missing."""

    has_zeros = False

    def patterns(self, states: Mapping[str, Any], centred: np.ndarray) -> Iterator[tuple[Any, dict[str, Any]]]:
        """The rows that are alike in both: their indices, and their known states."""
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
            from bnlang.inference.gaussian.scattered import solve_rows

            by_states = list(self.patterns(states, np.zeros((1, rows))))
            cells = self.configurations * (np.isnan(centred).sum(0) ** 2 + width).sum()
            if cells < min(_TABLE_CELLS * len(self.tables) * (len(patterns) - len(by_states)), _MOST_STACKED_CELLS):
                found = [(alike, solve_rows(self, known, centred[:, alike])) for alike, known in by_states]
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


class Likelihood(Protocol):
    """A factor over some discrete variables that depends on real values, and so differs from row to row."""

    scope: str
    shape: tuple[int, ...]
    has_zeros: bool  # whether it can rule a row out

    @property
    def reals(self) -> Collection[str]: ...
    @property
    def known_switches(self) -> str: ...
    @property
    def row_cells(self) -> int: ...
    @property
    def fixed_cells(self) -> int: ...

    def row_logs(self, states: Mapping[str, Any], values: Mapping[str, Any], rows: int) -> np.ndarray:
        """(configurations of the scope, rows)."""


def of_reals(
    lowered: Lowered,
    owners: list[str],
    equations: Mapping[str, Equations],
    known_states: Collection[str],
    measured: Collection[str],
    always_observed: Collection[str],
) -> list[Likelihood]:
    """These real variables' CPDs, as likelihoods. Only the `measured` ones may go into `ChildlessNormals`."""
    leaves, taken = _leaves(lowered, [real for real in owners if real in measured], known_states)
    others = [real for real in owners if real not in taken]
    return [*leaves, *_groups(lowered, others, equations, known_states, always_observed)]


def _groups(
    lowered: Lowered,
    owners: Iterable[str],
    equations: Mapping[str, Equations],
    known_states: Collection[str],
    always_observed: Collection[str],
) -> list[Measurements]:
    """The groups of these real variables' tables."""
    wanted = dict.fromkeys(owners)
    tables = {id(lowered.reals[owner]): owner for owner in wanted}
    parts = (equations[owner].of_children(wanted) for owner in tables.values())
    return [Measurements(lowered, group, known_states) for group in linked(parts, always_observed)]


def _leaves(
    lowered: Lowered, observed: Iterable[str], known_states: Collection[str]
) -> tuple[list[ChildlessNormals], set[str]]:
    """Those of these variables that `ChildlessNormals` can take, by their parents; and the set of them."""
    by_parents = defaultdict(list)
    for real in observed:
        table = lowered.reals[real]
        if len(table.children) == 1 and not lowered.children[real] and not table.real_parents:
            by_parents[lowered.family(real)[:-1]].append(real)
    blocks = []
    for scope, reals in by_parents.items():
        if any(switch in known_states for switch in scope):
            continue
        normals = [lowered.network.normals[lowered.variables[real].name] for real in reals]
        means = np.array([one.mean.ravel() for one in normals]).T - [lowered.centres[real] for real in reals]
        variances = np.array([one.cov.ravel() for one in normals]).T
        safe = (means**2 <= _MOST_SEPARATION * variances).all(0)
        if safe.any():
            taken = [real for real, is_safe in zip(reals, safe) if is_safe]
            blocks.append(ChildlessNormals(lowered, taken, scope, means[:, safe], variances[:, safe]))
    return blocks, {real for block in blocks for real in block.reals}


def scaled_logs(
    likelihood: Likelihood, states: Mapping[str, Any], values: Mapping[str, Any], rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Log densities (*scope, rows) whose largest in each row is 0, and what was taken out of each row."""
    with np.errstate(over="ignore", invalid="ignore"):
        logs = likelihood.row_logs(states, values, rows)
    largest = logs.max(0)
    if likelihood.has_zeros:
        largest[largest == -np.inf] = 0
    if not largest.min() > -np.inf:
        raise BnError(
            "a real value is so far from its mean that even the log of its density overflows", "check its unit"
        )
    logs -= largest
    return logs.reshape(*likelihood.shape, rows), largest
