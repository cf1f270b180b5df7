"""From findings to evidence. What is said of real variables can change the network that the evidence is put to."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.findings import Finding, Observed
from bnlang.core.graph import reachable
from bnlang.cpds import LinearGaussianCPD, TabularCPD
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.lowering import Lowered

Findings = Sequence[Finding]

_MOST_COMPONENTS = 2**12  # of a mixture of normals, beyond which an estimate of its moments is quicker


def conditioned(engine: Engine, findings: Findings) -> tuple[Engine, Evidence]:
    """The findings as evidence, and the engine to ask, whose network may differ where it has real variables."""
    if not engine.lowered.centres:
        return engine, Evidence.of(engine.lowered, findings)
    lowered, tables = engine.lowered, dict[str, CPD]()
    for finding in findings if lowered.constants else ():  # `do` on a real that never varied makes another constant
        is_constant = lowered.symbols[finding.variable] in lowered.constants
        if is_constant and isinstance(finding, Observed) and finding.intervened:
            tables[finding.variable] = _normal(finding.variable, finding.value, 0.0)
    engine = _with_tables(engine, tables)
    evidence = Evidence.of(engine.lowered, findings)
    if engine.lowered.general and (tables := _now_gaussian(engine.lowered, {**evidence.states, **evidence.values})):
        engine = _with_tables(engine, tables)
        evidence = Evidence.of(engine.lowered, findings)
    return engine, evidence


def _now_gaussian(lowered: Lowered, values: Mapping[str, float]) -> dict[str, CPD]:
    """The CPDs that are linear Gaussian once the observed values are put in, and that need to be."""
    named, tables = {lowered.variables[one].name: value for one, value in values.items()}, {}
    for real, cpd in lowered.general.items():
        is_open = cpd.is_real and not named.keys() >= {*cpd.real_parents, *cpd.children} and not cpd.is_linear_gaussian
        is_changed = is_open and not named.keys().isdisjoint(cpd.parents)
        if is_changed and (left := cpd.with_observed(lowered.network, named)):
            tables[lowered.variables[real].name] = left
    return tables


def for_moments(engine: Engine, names: Sequence[str], findings: Findings) -> Engine | None:
    """An engine with the same means and sds of these variables, in which a loss such as `failed*damage` is normal.

    A certain row is a normal of no width, as long as nothing observes it or compares it with a number.
    """
    network = engine.network
    observed = {one.variable: one.value for one in findings if isinstance(one, Observed)}
    above = reachable(network.parents, names)
    free = above - reachable(network.parents, [finding.variable for finding in findings])
    tables, below = dict[str, CPD](), set[str]()
    for name in filter(free.__contains__, network.order):
        cpd = network.tables[name]
        is_general = cpd.is_real and not cpd.is_linear_gaussian
        if is_general and (gaussian := cpd.with_observed(network, observed, moments_only=True)):
            tables[name] = gaussian
            if gaussian.closed_form.has_density and below.isdisjoint(cpd.parents):  # it has no certain row
                continue
        elif below.isdisjoint(cpd.parents):
            continue
        elif not cpd.is_linear_gaussian:
            return None
        below.add(name)
    switches = {one for name in above if network.tables[name].is_real for one in network.tables[name].discrete_parents}
    is_small = math.prod(network.shape(list(switches))) <= _MOST_COMPONENTS
    return Engine(network.with_tables(tables), engine.policy) if tables and is_small else None


def detached(network: Network, own: Mapping[str, CPD], observed: Mapping[str, Any]) -> Network:
    """A network of these CPDs alone. Their other parents are roots, with fixed tables that rule nothing out.

    `observed` has the value, or the column of values, of each such parent that is real.
    """
    tables: dict[str, CPD] = {}
    for name in dict.fromkeys(parent for cpd in own.values() for parent in cpd.parents if parent not in own):
        if states := len(network.variables[name].states):
            tables[name] = TabularCPD((name,), (), np.full(states, 1 / states), fixed=True)
        else:
            tables[name] = _normal(name, np.nanmean(observed[name]), np.nanvar(observed[name]) or 1.0)
    tables |= own
    parents = {name: cpd.parents + cpd.children[: cpd.children.index(name)] for name, cpd in tables.items()}
    variables = {name: network.variables[name] for name in tables}
    return Network(variables, parents, tables, prior=network.prior, unbiased=network.unbiased)


def _normal(name: str, mean: float, variance: float) -> CPD:
    numbers = np.array([mean]), np.zeros((1, 0)), np.array([[variance]]), np.array(np.nan)
    return LinearGaussianCPD((name,), (), (), *numbers, fixed=True)


def _with_tables(engine: Engine, tables: Mapping[str, CPD]) -> Engine:
    return Engine(engine.lowered.network.with_tables(tables), engine.policy) if tables else engine
