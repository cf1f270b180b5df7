"""A group of tables as a likelihood over the interface, for many steps at once. Steps that look alike are one row."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.variables import code_type
from bnlang.inference import Engine, Policy
from bnlang.inference.batch.cells import real_posteriors
from bnlang.inference.batch.prediction import log_likelihoods
from bnlang.inference.conditioning import detached
from bnlang.inference.gaussian.mixtures import Mixture
from bnlang.sequences.timeline import StepGroup

_ROWS_AT_ONCE = 2**13


class StepPotential:
    """`cells` has, for each variable that the group observes, its cell in each of some steps."""

    def __init__(self, network: Network, group: StepGroup, cells: Mapping[str, np.ndarray]) -> None:
        self.group, self.shape = group, network.shape(group.scope)
        self.size = math.prod(self.shape)
        self.patterns, self.index = _patterns(network, cells)  # the distinct cells, and which each step has
        self.count = len(next(iter(self.patterns.values()))) if cells else 1

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """Arrays that broadcast to (patterns, the scope's states)."""
        states = np.indices(self.shape, code_type(max(self.shape, default=1))).reshape(len(self.shape), 1, self.size)
        return {name: column[:, None] for name, column in self.patterns.items()} | dict(zip(self.group.scope, states))

    def columns(self) -> dict[str, np.ndarray]:
        """The same, as rows of data."""
        return {name: np.broadcast_to(one, (self.count, self.size)).ravel() for name, one in self.values.items()}

    def logs(self, network: Network, policy: Policy) -> np.ndarray:
        """(patterns, the scope's states)."""
        cpd = network.tables[self.group.tables[0]]
        is_alone = len(self.group.tables) == len(cpd.children) == 1 and cpd.closed_form.has_density
        with np.errstate(divide="ignore"):
            logs = self._of_table(network, cpd) if is_alone else self._of_several(network, policy)
        values = self.values
        for name in self.patterns.keys() & {*self.group.scope}:  # hidden in some steps, and observed in others
            cells = self.patterns[name][:, None]
            logs = np.where((cells < 0) | (cells == values[name]), logs, -np.inf)
        return np.broadcast_to(logs, (self.count, self.size))

    def real_posteriors(self, network: Network, policy: Policy, name: str, chances: np.ndarray) -> Iterator[Mixture]:
        """Of one of its real variables in a few patterns at a time, given the `chances` of (patterns, its scope)."""
        engine, columns = Engine(window(network, self.group, self.patterns), policy), self.columns()
        step = max(_ROWS_AT_ONCE // self.size, 1)
        for start in range(0, self.count, step):
            shares = chances[start : start + step]
            # A state that is ruled out has no posterior, so the likeliest stands in for it, with no weight.
            states = np.where(shares > 0, np.arange(self.size), shares.argmax(1)[:, None])
            rows = (np.arange(start, start + len(shares))[:, None] * self.size + states).ravel()
            found = real_posteriors(engine, name, {one: cells[rows] for one, cells in columns.items()}, len(rows))
            parts = found.weights * shares.reshape(-1, 1), found.means, found.variances
            weights, means, variances = (part.reshape(len(shares), -1) for part in parts)
            yield Mixture(weights, found.centre, means, variances)

    def _of_table(self, network: Network, cpd: CPD) -> np.ndarray:
        values, (child,) = self.values, cpd.children
        cells, parents = values[child], {name: values[name] for name in cpd.parents}
        if cpd.is_real:
            if cpd.is_linear_gaussian and network.normals[child].constant[0]:
                return np.zeros(())
            return np.where(np.isnan(cells), 0.0, cpd.log_density(network, parents, np.nan_to_num(cells)))
        return np.where(cells < 0, 0.0, cpd.log_density(network, parents, np.maximum(cells, 0)))

    def _of_several(self, network: Network, policy: Policy) -> np.ndarray:
        columns, count = self.columns(), self.count * self.size
        alone = window(network, self.group, self.patterns)
        roots = {
            name: columns[name] for name in alone.variables if alone.tables[name].children[0] not in self.group.tables
        }
        engine = Engine(alone, policy)
        logs = log_likelihoods(engine, columns, count) - (log_likelihoods(engine, roots, count) if roots else 0)
        return logs.reshape(self.count, self.size)


def window(network: Network, group: StepGroup, observed: Mapping[str, np.ndarray]) -> Network:
    """The group as a network of its own."""
    cpds = map(network.cpd, group.tables)
    return detached(network, {name: cpd for cpd in cpds for name in cpd.children}, observed)


def _patterns(network: Network, cells: Mapping[str, np.ndarray]) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    if not cells:
        return {}, None
    count = len(next(iter(cells.values())))
    if any(column.dtype.kind == "f" for column in cells.values()) or count == 1:
        return dict(cells), np.arange(count)
    lows = [min(int(column.min()), 0) for column in cells.values()]
    sizes = [size - low for size, low in zip(network.shape(cells), lows)]
    if math.prod(sizes) >= 2**62:
        return dict(cells), np.arange(count)
    kind = code_type(math.prod(sizes) + 1) if math.prod(sizes) < 2**31 else np.int64
    index = np.zeros((), kind)
    for column, size, low in zip(cells.values(), sizes, lows):
        index = np.add(column, index * size - low, dtype=kind)
    if math.prod(sizes) <= count // 4:  # listing them all is quicker than sorting the steps
        codes = np.arange(math.prod(sizes))
    else:
        codes, index = np.unique(index, return_inverse=True)
    columns = zip(cells.items(), np.unravel_index(codes, sizes), lows)
    return {name: (states + low).astype(column.dtype) for (name, column), states, low in columns}, index
