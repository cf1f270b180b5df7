"""Likelihoods of observed real variables, one for each group of them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from bnlang.core import columns
from bnlang.errors import BnError
from bnlang.inference.gaussian.equations import HALF_LOG_TAU, Equations
from bnlang.inference.gaussian.groups import linked_groups
from bnlang.inference.lowering import Lowered

# Expanding (x - mean)² loses digits in proportion to mean² / variance about the centre; this leaves eleven.
_MOST_SEPARATION = 1e5
_BLOCK_CELLS, _BLOCK_COLUMNS = 2**16, 64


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
    return [*leaves, *linked_groups(lowered, others, equations, known_states, always_observed)]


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
