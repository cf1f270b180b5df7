"""Which kind of table a variable gets where only its edges are given, and a full table would not serve."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bnlang.core import CPD, Estimator, Network
from bnlang.cpds import TermCPD, TermRequest
from bnlang.cpds.terms.linear import LinearCPD
from bnlang.cpds.terms.logistic import LogisticCPD
from bnlang.data import Source
from bnlang.errors import listing
from bnlang.learning.statistics import tallied
from bnlang.learning.streaming import Backend, Summary
from bnlang.system.reporting import notes

_MOST_ROWS = 10**7  # of a table of normals, past which it is not worth counting the cases in each


def with_logistic(network: Network, source: Source) -> Network:
    """A discrete child of a real parent has no full table."""
    variables = network.variables
    discrete = (cpd for cpd in _edges_only(network) if not variables[cpd.children[0]].is_real)
    cpds = [cpd for cpd in discrete if any(variables[parent].is_real for parent in cpd.parents)]
    return _requested(network, cpds, LogisticCPD, "having a real parent", source)


def with_linear(network: Network, cpds: Sequence[CPD], source: Source) -> Network:
    reason = "as most rows of a full table, which `= ?` asks for, would have fewer than two cases"
    return _requested(network, cpds, LinearCPD, reason, source)


def too_wide(network: Network) -> list[CPD]:
    return [cpd for cpd in _edges_only(network) if _normal_rows(network, cpd) > _MOST_ROWS]


def too_empty(network: Network, estimators: Sequence[Estimator], summary: Summary, backend: Backend) -> list[CPD]:
    """Incomplete rows count where they hold the whole family, and stand for those that lack only a parent."""
    names = {cpd.children[0] for cpd in _edges_only(network) if _normal_rows(network, cpd)}
    candidates, statistics, found = [one for one in estimators if one.name in names], summary.complete, []
    if candidates and summary.incomplete:
        statistics = statistics.merged(backend.total(partial(tallied, candidates)))
    for one in candidates:
        cases, blanks = statistics[one.name].n, sum(n for (name, _), n in summary.missing.items() if name == one.name)
        if cases.any():  # if not, a parent is hidden
            scale = max(summary.weight * (1 - blanks / summary.rows) / cases.sum(), 1)
            found += [one.cpd] if np.mean(cases * scale < 2) > 0.5 else []
    return found


def _edges_only(network: Network) -> Iterator[CPD]:
    return (cpd for cpd in network.distinct_families if cpd.children[0] not in network.tables)


def _normal_rows(network: Network, cpd: CPD) -> int:
    """How many rows the full table of a real child of several discrete parents has; 0 for any other."""
    sizes = [size for size in network.shape(cpd.parents) if size]
    return math.prod(sizes) if len(sizes) > 1 and network.variables[cpd.children[0]].is_real else 0


def _requested(network: Network, cpds: Sequence[CPD], kind: type[TermCPD], reason: str, source: Source) -> Network:
    if not cpds:
        return network
    if not source.is_split:
        notes.info("learned as `%s`, %s: %s", kind.keyword, reason, listing([*map(network.as_written, cpds)]))
    names = (member for cpd in cpds for member in network.sharing(cpd.children[0]))
    requests = {name: TermRequest((name,), network.parents[name], kind) for name in names}
    return replace(network, tables={**network.tables, **requests})
