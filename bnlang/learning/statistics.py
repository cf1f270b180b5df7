"""The sufficient statistics of a whole network, which add across batches, updates and machines."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from bnlang.core import Estimator, Network
from bnlang.core.cpd.estimators import Columns, SufficientStatistic
from bnlang.core.plates import like
from bnlang.cpds import estimator_for
from bnlang.learning.missing import Rows


class Summable(Protocol):
    def merged(self, other: Self) -> Self: ...


Total = TypeVar("Total", bound=Summable)


def summed(parts: Iterable[Total]) -> Total:
    return reduce(lambda total, part: total.merged(part), parts)


class Statistics(dict[str, SufficientStatistic]):
    """Each CPD's statistic, under the name of its first child. One that is left out has seen no data."""

    @np.errstate(over="ignore", invalid="ignore")  # overflow is refused later, by the variable's name
    def merged(self, other: Mapping[str, SufficientStatistic]) -> Statistics:
        shared = {name: mine.merged(other[name]) for name, mine in self.items() if name in other}
        return Statistics({**self, **other, **shared})


class NetworkTally:
    """A `Tally` for CPDs of any kinds."""

    def __init__(self, estimators: Sequence[Estimator]) -> None:
        by_kind: dict[type[Estimator], list[Estimator]] = {}
        self._estimators = estimators
        for estimator in (member for one in estimators for member in (one, *one.copies)):
            by_kind.setdefault(type(estimator), []).append(estimator)
        self._tallies = [kind.tally(members) for kind, members in by_kind.items()]

    def count(self, columns: Columns, weights: np.ndarray | None, has_missing: bool = True) -> list[Any]:
        return [tally.count(columns, weights, has_missing) for tally in self._tallies]

    def add(self, counted: list[Any]) -> None:
        for tally, part in zip(self._tallies, counted):
            tally.add(part)

    def statistics(self) -> Statistics:
        return pooled(self._estimators, dict(item for tally in self._tallies for item in tally.statistics().items()))


def tallied(estimators: Sequence[Estimator], rows: Rows) -> Statistics:
    """Each CPD takes the rows in which its own columns are observed."""
    tally = NetworkTally(estimators)
    tally.add(tally.count(*rows))
    return tally.statistics()


def estimators_of(network: Network, confidence: float | None = None) -> list[Estimator]:
    """One for each learnable CPD, parents first. `confidence` is None except in an update."""
    return [estimator_for(cpd, network, confidence) for cpd in network.families if cpd.is_learnable]


def shared_estimators(network: Network, confidence: float | None = None) -> list[Estimator]:
    """As `estimators_of`, with one for each shared table."""
    everyone = {one.name: one for one in estimators_of(network, confidence)}
    firsts = [everyone[cpd.children[0]] for cpd in network.distinct_families if cpd.is_learnable]
    for first in firsts if network.templates else ():
        first.copies = [everyone[name] for name in network.sharing(first.name)[1:]]
    return firsts


def pooled(estimators: Iterable[Estimator], by_member: Mapping[str, SufficientStatistic]) -> Statistics:
    """Each shared table's statistic, from those of its members."""
    groups = {
        one.name: [by_member[each.name] for each in (one, *one.copies) if each.name in by_member] for one in estimators
    }
    with np.errstate(over="ignore", invalid="ignore"):
        return Statistics({name: summed(parts) for name, parts in groups.items() if parts})


def held_statistics(estimators: Iterable[Estimator], confidence: float) -> Statistics:
    """What the CPDs hold already, with each row of written numbers as `confidence` cases."""
    return Statistics({one.name: held for one in estimators if (held := one.held(confidence)) is not None})


def fitted(network: Network, estimators: Sequence[Estimator], statistics: Statistics) -> Network:
    """The network with these estimators' CPDs fitted to the statistics."""
    cpds = [one.fit(statistics[one.name]) for one in estimators]
    copies = {one.name: one.copies for one in estimators}
    while cpds:  # correcting one CPD can show up a fault in another
        cpds += [like(cpd, other.cpd) for cpd in cpds for other in copies[cpd.children[0]]]
        network = replace(network, tables={**network.tables, **{name: cpd for cpd in cpds for name in cpd.children}})
        cpds = [cpd for one in estimators if (cpd := one.corrected(network, statistics[one.name]))]
    return network
