"""Which kind of table a variable gets where only its edges are given, and a full table would not serve."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from bnlang.core import CPD, Estimator, Moments, Network
from bnlang.core.cpd.regression import FamilyRows
from bnlang.core.normals import VARIANCE_FLOOR
from bnlang.cpds import TermCPD, TermRequest
from bnlang.cpds.gaussian.linear_gaussian import LinearGaussianEstimator
from bnlang.cpds.terms.linear import LinearCPD, LinearEstimator
from bnlang.cpds.terms.logistic import LogisticCPD
from bnlang.data import Source
from bnlang.errors import listing
from bnlang.learning.statistics import tallied
from bnlang.learning.streaming import Backend, Summary
from bnlang.system.reporting import notes

_MOST_ROWS = 10**7  # of a table of normals, past which it is not worth counting the cases in each
_CASES_PER_COEFFICIENT = 5  # a row with fewer gives a regression that follows the noise
_MANY_COEFFICIENTS = 10  # a full table with fewer than this beyond those of `linear` is small enough to judge by eye
_MOST_TERMS = 1000  # past which `linear` is slow to fit


def with_logistic(network: Network, source: Source) -> Network:
    """A discrete child of a real parent has no full table."""
    variables = network.variables
    discrete = (cpd for cpd in _edges_only(network) if not variables[cpd.children[0]].is_real)
    cpds = [cpd for cpd in discrete if any(variables[parent].is_real for parent in cpd.parents)]
    return _requested(network, cpds, LogisticCPD, "having a real parent", source)


def with_linear(network: Network, cpds: Sequence[CPD], source: Source) -> Network:
    reason = "as the rows of a full table, which `= ?` asks for, would have too few cases"
    return _requested(network, cpds, LinearCPD, reason, source)


def too_wide(network: Network) -> list[CPD]:
    return [cpd for cpd in _edges_only(network) if _normal_rows(network, cpd) > _MOST_ROWS]


def too_empty(network: Network, estimators: Sequence[Estimator], summary: Summary, backend: Backend) -> list[CPD]:
    """Incomplete rows count where they hold the whole family, and stand for those that lack only a parent."""
    names = {cpd.children[0] for cpd in _edges_only(network) if network.variables[cpd.children[0]].is_real}
    normal = [one for one in estimators if one.name in names and isinstance(one, LinearGaussianEstimator)]
    candidates = [one for one in normal if len(one.discrete) > 1 or _has_many_lines(one)]
    statistics, found = summary.complete, []
    if candidates and summary.incomplete:
        statistics = statistics.merged(backend.total(partial(tallied, candidates)))
    for one in candidates:
        moments = cast(Moments, statistics[one.name])
        if moments.n.any():  # if not, a parent is hidden
            one.check(moments)
            blanks = sum(n for (name, _), n in summary.missing.items() if name == one.name)
            cases = moments.n * max(summary.weight * (1 - blanks / summary.rows) / moments.n.sum(), 1)
            is_empty = len(one.discrete) > 1 and np.mean(cases < 2) > 0.5
            if is_empty or (thin_lines(one, cases) and _linear_fits_better(network, one, moments)):
                found.append(one.cpd)
    return found


def thin_lines(estimator: Estimator, cases: np.ndarray) -> int:
    """How many rows have too few cases for their regression, in a table of many regressions."""
    return int(np.sum(cases < _CASES_PER_COEFFICIENT * len(estimator.real))) if _has_many_lines(estimator) else 0


def _has_many_lines(estimator: Estimator) -> bool:
    if not (isinstance(estimator, LinearGaussianEstimator) and len(estimator.real) > len(estimator.cpd.children)):
        return False
    return estimator.size * len(estimator.real) >= _linear_coefficients(estimator) + _MANY_COEFFICIENTS


def _linear_coefficients(estimator: Estimator) -> int:
    return len(estimator.real) + sum(size - 1 for size in estimator.shape)


def _linear_fits_better(network: Network, full: LinearGaussianEstimator, moments: Moments) -> bool:
    """By BIC. Both fits come from the moments in the full table's rows, so the data is not read again."""
    if _linear_coefficients(full) > _MOST_TERMS:
        return False
    linear = LinearEstimator(TermRequest(full.cpd.children, full.cpd.parents, LinearCPD), network)
    rows, total, overall = moments.n.nonzero(), float(moments.n.sum()), moments.overall(-1)
    means = dict(zip(full.discrete, rows)) | dict(zip(full.real, moments.mean[rows].T))
    pooled = linear.moments(FamilyRows([means[name] for name in full.columns], moments.n[rows]))  # between the rows
    reals = [*(at for at, term in enumerate(linear.terms) if term.name in full.real), -1]
    pooled.scatter[np.ix_(reals, reals)] += moments.scatter[rows].sum(0)  # and within them
    variance = max(pooled.regression(len(linear.terms))[2].item(), VARIANCE_FLOOR * (overall[1] or 1))
    cpd = full.fit(moments)
    gain = full.log_posterior(cpd.normals(network, *overall[:, None]), moments) + total * (1 + math.log(variance)) / 2
    return gain < (cpd.free_parameters - _linear_coefficients(full) - 1) * math.log(max(total, 2)) / 2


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
