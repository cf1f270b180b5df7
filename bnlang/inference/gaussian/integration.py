"""Integrating real variables out. Each group that unobserved ones link together becomes one likelihood.

The likelihood is over the group's discrete parents, which are called its switches.

A table is a set of linear equations whose residuals are standard normal. Unobserved variables are eliminated from them
one at a time by QR (the square-root information filter), which is linear in a chain's length and loses no digits to
units or offsets. Arrays have the configurations of the discrete parents first and the rows of data last.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bnlang.core import CPD, Normals
from bnlang.core.columns import centred
from bnlang.core.normals import DEFINITION_NOISE
from bnlang.inference.lowering import Lowered
from bnlang.inference.planning import ordering

HALF_LOG_TAU = math.log(math.tau) / 2


class Equations(NamedTuple):
    """One table: residuals = weights @ (reals - centres) + bias. A child's row has only the reals up to its own."""

    switches: str  # the discrete parents
    reals: str  # the real parents, then the children
    weights: np.ndarray  # (*switches, children, reals)
    bias: np.ndarray  # (*switches, children)
    log_scales: np.ndarray  # (*switches, children): each child's log density where its residual is 0

    @classmethod
    def of(cls, lowered: Lowered, table: CPD, normals: Normals) -> Equations:
        members = lowered.spell(table.real_parents + table.children)
        centres = np.array([lowered.centres[member] for member in members])
        sds = np.sqrt(np.diagonal(normals.cov, axis1=-2, axis2=-1))[..., None, :]
        whitening = np.tril(np.linalg.inv(np.linalg.cholesky(normals.cov / sds / sds.swapaxes(-1, -2)))) / sds
        parents = len(table.real_parents)
        offset = centres[parents:] - normals.mean - normals.slopes @ centres[:parents]
        weights = np.concatenate([-whitening @ normals.slopes, whitening], -1)
        varying = np.array([member in lowered.reals for member in members])
        switches = "".join(filter(lowered.varies, lowered.spell(table.discrete_parents)))
        weights = weights[..., varying[parents:], :][..., varying]
        bias = (whitening @ offset[..., None])[..., varying[parents:], 0]
        shape = [lowered.sizes[switch] for switch in switches]
        reals = "".join(filter(lowered.varies, members))
        weights = np.ascontiguousarray(weights).reshape(*shape, -1, len(reals))
        own = np.diagonal(weights, len(reals) - weights.shape[-2], -2, -1)
        return cls(switches, reals, weights, bias.reshape(*shape, -1), np.log(own) - HALF_LOG_TAU)

    @property
    def children(self) -> str:
        return self.reals[len(self.reals) - self.bias.shape[-1] :]

    def of_children(self, wanted: Collection[str]) -> Equations:
        """Only these children's rows. Each needs the ones before it, unless those are known."""
        rows = [row for row, child in enumerate(self.children) if child in wanted]
        if len(rows) == len(self.children):
            return self
        width = self.reals.index(self.children[rows[-1]]) + 1
        others = [
            column
            for column in range(width)
            if self.reals[column] not in self.children or self.reals[column] not in wanted
        ]
        columns = others + [self.reals.index(self.children[row]) for row in rows]
        reals = "".join(self.reals[column] for column in columns)
        weights = np.ascontiguousarray(self.weights[..., rows, :][..., columns])
        return Equations(self.switches, reals, weights, self.bias[..., rows], self.log_scales[..., rows])


class EquationsByReal(dict[str, Equations]):
    """Each real variable's CPD as equations, made when it is first needed."""

    def __init__(self, lowered: Lowered) -> None:
        self.lowered = lowered

    def __missing__(self, real: str) -> Equations:
        cpd = self.lowered.reals[real]
        equations = Equations.of(self.lowered, cpd, self.lowered.network.normals[cpd.children[0]])
        self.update(dict.fromkeys(equations.children, equations))
        return equations


class ConditionalNormal(NamedTuple):
    """variable = gains @ others + offset + sd × noise, about the centres."""

    others: str
    gains: np.ndarray  # (configurations, 1, others)
    offset: np.ndarray  # (configurations, rows)
    sd: np.ndarray  # (configurations,)


class Integral:
    """A group whose unobserved variables have been integrated out, under one pattern of evidence."""

    def __init__(self, logs: np.ndarray, conditionals: dict[str, ConditionalNormal]) -> None:
        self.logs = logs  # (configurations, rows): the density of what is observed
        self.conditionals = conditionals  # of the unobserved variables, the last eliminated first

    @cached_property
    def means(self) -> dict[str, np.ndarray]:
        """Each (configurations, rows), about the variable's centre."""
        means: dict[str, np.ndarray] = {}
        for variable, (others, gains, offset, _) in self.conditionals.items():
            means[variable] = offset + (gains @ np.stack([means[one] for one in others], 1))[:, 0] if others else offset
        return means

    def covariance(self, variables: str) -> np.ndarray:
        """(configurations, variables, variables), of unobserved variables that share a table."""
        return _block(self._cliques, variables)

    @cached_property
    def _cliques(self) -> dict[str, tuple[int, str, np.ndarray]]:
        """Takahashi's recursion: each variable's covariance with those that it was eliminated among."""
        cliques: dict[str, tuple[int, str, np.ndarray]] = {}
        for variable, (others, gains, _, sd) in self.conditionals.items():
            cov = np.zeros((len(sd), len(others) + 1, len(others) + 1))
            if others:
                cov[:, 1:, 1:] = _block(cliques, others)
                cov[:, 0, 1:] = cov[:, 1:, 0] = (gains @ cov[:, 1:, 1:])[:, 0]
            passed_on = (gains[:, 0] * cov[:, 0, 1:]).sum(1)
            rounding = 1e-14 * (gains[:, 0] ** 2 * np.linalg.diagonal(cov)[:, 1:]).sum(1)  # where the terms cancel
            cov[:, 0, 0] = sd**2 + passed_on * (passed_on > rounding)
            cliques[variable] = len(cliques), variable + others, cov
        return cliques


class Group:
    """Tables of real variables that are solved together."""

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

    @property
    def row_cells(self) -> int:
        """The memory that each row takes."""
        return 4 * self.configurations * len(self.reals)

    @property
    def fixed_cells(self) -> int:
        return 6 * self.configurations * sum(len(table.reals) ** 2 for table in self.tables)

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
                logs -= _half_squares(residuals)
        return Integral(logs, _integrate(pending, logs) if pending else {})

    def variance(self, integral: Integral, real: str) -> np.ndarray:
        """(configurations, 1). It is 0 where it is no more than the noise that the group's definitions were given."""
        variance, lowered = integral.covariance(real)[:, 0], self._lowered
        if not self._has_definitions:
            return variance
        name = lowered.variables[real].name
        spread = lowered.network.normals[name].spread[lowered.reals[real].children.index(name)]
        return np.where(variance > 100 * DEFINITION_NOISE * spread, variance, 0.0)

    @cached_property
    def _has_definitions(self) -> bool:
        return any(table.reals[-1] in self._lowered.functions for table in self.tables)

    @cached_property
    def _grid(self) -> dict[str, np.ndarray]:
        return dict(zip(self.scope, np.indices(self.shape).reshape(len(self.shape), self.configurations)))


def linked(tables: Iterable[Equations], observed: Collection[str]) -> list[list[Equations]]:
    """The tables, in groups that share unobserved variables."""
    holders = defaultdict(list)
    waiting = dict(enumerate(tables))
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
            groups.append(group)
    return groups


_System = tuple[str, np.ndarray, np.ndarray]  # unobserved variables, their weights, and the rest of the residuals


def _integrate(systems: list[_System], logs: np.ndarray) -> dict[str, ConditionalNormal]:
    """Integrate out every unobserved variable, adding what that leaves to `logs`."""
    variables = list(dict.fromkeys("".join(scope for scope, _, _ in systems)))
    scopes = [scope for scope, _, _ in systems]
    order = ordering.greedy(scopes, dict.fromkeys(variables, 2), [variables], ordering.min_size).variables
    rank = {variable: index for index, variable in enumerate(order)}.__getitem__
    buckets = defaultdict(list)
    for system in systems:
        buckets[min(system[0], key=rank)].append(system)
    conditionals = {}
    for variable in order:
        bucket = buckets.pop(variable)
        scope = "".join(sorted(set("".join(system[0] for system in bucket)), key=rank))
        weights, residuals = _triangular(scope, bucket)
        pivot = weights[:, 0, :1]
        gains = -weights[:, :1, 1:] / pivot[..., None]
        conditionals[variable] = ConditionalNormal(scope[1:], gains, -residuals[:, 0] / pivot, 1 / abs(pivot[:, 0]))
        logs += HALF_LOG_TAU - np.log(abs(pivot)) - _half_squares(residuals[:, weights.shape[1] :])
        if scope[1:]:
            buckets[scope[1]].append((scope[1:], weights[:, 1:, 1:], residuals[:, 1 : weights.shape[1]]))
    return dict(reversed(conditionals.items()))


def _triangular(scope: str, systems: list[_System]) -> tuple[np.ndarray, np.ndarray]:
    """The systems stacked and rotated: triangular weights, and residuals whose extra rows no variable can move."""
    residuals = np.concatenate([system[2] for system in systems], 1)
    weights = np.zeros((*residuals.shape[:2], len(scope)))
    row = 0
    for variables, block, _ in systems:
        weights[:, row : row + block.shape[1], [scope.index(variable) for variable in variables]] = block
        row += block.shape[1]
    # Householder reflections keep the small rows' digits only if the large rows come first.
    heaviest = np.argsort(-abs(weights[..., :1]), axis=1, kind="stable")
    weights, residuals = np.take_along_axis(weights, heaviest, 1), np.take_along_axis(residuals, heaviest, 1)
    basis, triangle = np.linalg.qr(weights)
    along = basis.swapaxes(1, 2) @ residuals
    if row <= len(scope):
        return triangle, along
    return triangle, np.concatenate([along, residuals - basis @ along], 1)


def _half_squares(residuals: np.ndarray) -> np.ndarray:
    return np.einsum("cer,cer->cr", residuals, residuals) / 2


def _block(cliques: Mapping[str, tuple[int, str, np.ndarray]], variables: str) -> np.ndarray:
    _, scope, cov = max((cliques[variable] for variable in variables), key=lambda clique: clique[0])
    columns = [scope.index(variable) for variable in variables]
    return cov[:, columns][:, :, columns]
