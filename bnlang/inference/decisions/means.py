"""The exact mean of a utility whose variable is real, which its distribution could give only as an estimate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from bnlang.core import Factor, Network, Variable
from bnlang.core.findings import Finding, Observed
from bnlang.cpds import TabularCPD
from bnlang.cpds.utility import NotLinear, Utility
from bnlang.inference import posteriors
from bnlang.inference.engine import Engine


def utility_means(engine: Engine, names: Sequence[str], findings: Sequence[Finding]) -> dict[str, float]:
    """Of those among these variables that are such utilities, and have one."""
    network = engine.network
    real = (name for name in names if network.variables[name].is_real and network.tables[name].role == "utility")
    return {name: mean for name in real if (mean := _mean(engine, name, findings)) is not None}


def _mean(engine: Engine, name: str, findings: Sequence[Finding]) -> float | None:
    """The sum of its terms' means. None if it is observed, or is not linear in the real variables that are not."""
    network = engine.network
    observed = {one.variable: one.value for one in findings if isinstance(one, Observed)}
    if name in observed:
        return None
    try:
        terms, helpers = cast(Utility, network.tables[name]).terms(
            {parent: value for parent, value in observed.items() if network.variables[parent].is_real}
        )
    except NotLinear:
        return None
    if helpers:
        engine = Engine(_with_helpers(network, helpers), engine.policy)
    total = 0.0
    for variables, values, real in terms:
        weights = posteriors.joint(engine, variables, findings)
        if real:
            weights = weights * np.nan_to_num(posteriors.mixture(engine, real, variables, findings).mean)
        total += float((weights * values).sum())
    return total


def _with_helpers(network: Network, helpers: Sequence[Factor]) -> Network:
    tables = {names[-1]: TabularCPD(names[-1:], names[:-1], values) for names, values in helpers}
    variables = {name: Variable.discrete(name, range(cpd.values.shape[-1])) for name, cpd in tables.items()}
    return network.with_tables(tables, variables)
