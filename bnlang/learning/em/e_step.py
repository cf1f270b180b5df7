"""The E-step for one block of incomplete rows, with barren cells left out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from bnlang.core import CPD, Estimator, Network, Variable
from bnlang.core.cpd.estimators import set_key
from bnlang.cpds import LinearGaussianCPD, TabularCPD
from bnlang.errors import ImpossibleEvidence, TooLarge
from bnlang.inference.batch.expectation import Expectation
from bnlang.learning.missing import Rows, barren_cells, blank_cells
from bnlang.learning.statistics import Statistics, estimators_of, summed

MAX_PLANS = 24  # for one block, unless memory needs more: a block from disk is planned again in every step


class ImpossibleRow(Exception):
    """Carries the cells of a row that the fixed tables rule out: EM does not know its line in the data."""


class Parameters(NamedTuple):
    network: Network
    values: dict[str, Any]  # for each learnable CPD, what `Estimator.parameters` gives


class Expected(NamedTuple):
    log_likelihood: float
    statistics: Statistics

    def merged(self, other: Expected) -> Expected:
        return Expected(self.log_likelihood + other.log_likelihood, self.statistics.merged(other.statistics))


class EStep:
    """Keeps its plans for as long as it is given the same columns and fixed tables. The rows' weights may change."""

    _planned: tuple[list[object], list[_BlockPlan]] | None = None

    def __call__(self, parameters: Parameters, rows: Rows) -> Expected:
        network, planned = parameters.network, self._planned
        key = [rows.columns, *(cpd for cpd in network.families if not cpd.is_learnable)]
        if planned is None or not all(map(is_, planned[0], key)):
            numbered = rows._replace(weights=np.arange(rows.length))
            planned = self._planned = key, [one for part in _by_experiment(network, numbered) for one in _plans(*part)]
        return summed(plan.run(parameters, rows.weights) for plan in planned[1])


def _by_experiment(network: Network, block: Rows) -> Iterator[tuple[Network, Rows]]:
    """The rows in which the same variables were set, each with the network in which those have no causes."""
    names = [name for name in network.variables if set_key(name) in block.columns]
    if not names:
        yield network, block
        return
    patterns, groups = np.unique([block.columns[set_key(name)] for name in names], return_inverse=True, axis=1)
    for group, pattern in enumerate(patterns.T):
        roots = {name: _root(network.variables[name]) for name in compress(names, pattern)}
        parents = {**network.parents, **dict.fromkeys(roots, ())}
        yield replace(network, parents=parents, tables={**network.tables, **roots}), block.take(groups.ravel() == group)


def _root(variable: Variable) -> CPD:
    """Any fixed distribution will do for a variable that is always observed."""
    if not variable.is_real:
        return TabularCPD((variable.name,), (), np.ones(len(variable.states)), fixed=True)
    numbers = np.zeros(1), np.zeros((1, 0)), np.full((1, 1), 1e12), np.array(np.nan)
    return LinearGaussianCPD((variable.name,), (), (), *numbers, fixed=True)


def _plans(network: Network, block: Rows) -> list[_BlockPlan]:
    """A variable that all of a plan's rows observe needs no summing out, so it can pay to split the rows."""
    plans: list[_BlockPlan] = []
    waiting = [block]
    while waiting:
        waiting.sort(key=lambda rows: rows.length)
        rows = waiting.pop()
        try:
            plan = _BlockPlan(network, rows)
        except TooLarge:
            if rows.length == 1:
                raise _too_many_gaps() from None
            side = np.arange(rows.length) < rows.length // 2
        else:
            name = plan.expectation.best_split()
            if name is None or len(plans) + len(waiting) >= MAX_PLANS:
                plans.append(plan)
                continue
            side = rows.columns[name] >= 0
        waiting += rows.take(side), rows.take(~side)
    return plans


class _BlockPlan:
    """Inference for some rows. The engine leaves out the barren cells of childless CPDs only.

    Any other CPD with barren cells gets a first parent that flags them, and the statistics under the flag are thrown
    away. They would only echo the current parameters, and in an update they would outweigh the prior.
    """

    def __init__(self, network: Network, rows: Rows) -> None:
        """In the place of its weight, each row has its index in the block."""
        blank = blank_cells(rows.columns)
        barren = barren_cells(network, blank)
        self.rows, self._estimators = rows, estimators_of(network)
        flagged = [one for one in self._estimators if one.name in barren and not _is_childless(network, one.cpd)]
        self._flagged = {one.name for one in flagged}
        seen = {name: rows.columns[name] for name in network.variables if not (name in blank and blank[name].all())}
        flags = {_flag(name): barren[name].view(np.int8) for name in self._flagged}
        self.expectation = Expectation(_with_flags(network, flagged), seen | flags, rows.weights)

    def run(self, parameters: Parameters, block_weights: np.ndarray) -> Expected:
        self.expectation.weights = block_weights[self.rows.weights].astype(float)
        probabilities, normals, texts = {}, {}, {}
        for estimator in self._estimators:
            name, value = estimator.name, parameters.values[estimator.name]
            if name in parameters.network.texts:
                texts[name] = value
            elif estimator.cpd.is_real:
                parts = ("mean", "slopes", "cov") if name in self._flagged else ()
                normals[name] = value._replace(**{part: np.array([getattr(value, part)] * 2) for part in parts})
            else:
                probabilities[name] = np.array([value] * 2) if name in self._flagged else value
        try:
            log_likelihood, counts, moments, _ = self.expectation.run(probabilities, normals, texts)
        except ImpossibleEvidence as error:
            raise ImpossibleRow({name: column[error.row] for name, column in self.rows.columns.items()}) from None
        except TooLarge:  # where rows are planned one by one
            raise _too_many_gaps() from None
        found = counts | moments
        statistics = Statistics({one.name: one.expected(found[one.name]) for one in self._estimators})
        for name in self._flagged:
            statistics[name] = type(statistics[name])(*(part[0, ...] for part in statistics[name]))
        return Expected(log_likelihood, statistics)


def _too_many_gaps() -> TooLarge:
    cause = "a row has so many missing cells that summing them out would take too long"
    return TooLarge(cause, "leave out the emptiest rows, or give variables fewer parents or states")


def _is_childless(network: Network, cpd: CPD) -> bool:
    members = set(cpd.children)
    return all(members.issuperset(network.children[name]) for name in members)


def _with_flags(network: Network, flagged: Iterable[Estimator]) -> Network:
    variables, parents, tables = dict(network.variables), dict(network.parents), dict(network.tables)
    for estimator in flagged:
        flag = _flag(estimator.name)
        variables[flag], parents[flag] = Variable.discrete(flag, ["counted", "barren"]), ()
        tables[flag] = TabularCPD((flag,), (), np.ones(2), fixed=True)
        doubled = estimator.with_idle_parent(flag)
        for child in doubled.children:
            parents[child], tables[child] = (flag, *parents[child]), doubled
    return replace(network, variables=variables, parents=parents, tables=tables)


def _flag(name: str) -> str:
    return f"e\u0301 {name}"  # clashes with no variable, whose names are all in Unicode's composed form (NFC)
