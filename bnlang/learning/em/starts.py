"""Where EM starts, as statistics: from the observed cells, with guesses for the CPDs of unobserved variables."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from bnlang.core import Estimator, Network, UnlearnedCPD
from bnlang.core.cpd.estimators import Marginals
from bnlang.cpds import estimator_for
from bnlang.learning.statistics import Statistics, held_statistics, tallied
from bnlang.learning.streaming import KeptRows

GUESS_CASES = 1000.0  # a guess must outweigh the prior for its one E-step, and counts for nothing afterwards


class Starts:
    def __init__(
        self,
        network: Network,
        estimators: Sequence[Estimator],
        backend: KeptRows,
        known: Statistics,
        unobserved: Collection[str],
    ) -> None:
        # No data tells these CPDs' rows apart, so EM would never leave a uniform start.
        self._symmetric = [
            one for one in estimators if any(name in unobserved for name in one.columns) and not known[one.name].n.any()
        ]
        needed = [name for name, variable in network.variables.items() if self._symmetric or not variable.states]
        self._marginals = _marginals(network, estimators, backend, known, needed)
        smoothing = {one.name: one.smoothing(self._marginals) for one in estimators}
        # Each CPD takes the rows in which its own columns are observed.
        self.available_cases = known.merged(backend.total(partial(tallied, estimators))).merged(smoothing)

    def written(self) -> list[Statistics]:
        """The author's own numbers for the unobserved variables, if any are written: they tell which state is which."""
        held = held_statistics(self._symmetric, GUESS_CASES)
        return [self.available_cases.merged(held)] if held else []

    def random(self, count: int, seed: int) -> Iterator[Statistics]:
        """No starts if all variables are observed. The noise falls, as much of it in many columns can empty a state."""
        generator = np.random.default_rng(seed)
        columns = sum(len(one.cpd.children) for one in self._symmetric)
        for noise in np.geomspace(1, columns**-0.5, count) if columns else ():
            guesses = {one.name: one.guess(self._marginals, GUESS_CASES, noise, generator) for one in self._symmetric}
            yield self.available_cases.merged(guesses)


def _marginals(
    network: Network, estimators: Sequence[Estimator], backend: KeptRows, known: Statistics, names: Sequence[str]
) -> Marginals:
    alone = [estimator_for(UnlearnedCPD((name,), ()), network) for name in names]
    incomplete = backend.total(partial(tallied, alone))
    for estimator in alone:
        estimator.check(incomplete[estimator.name])
    members = [(member, known[one.name]) for one in estimators for member in (one, *one.copies)]
    marginals = {name: one for each, complete in members for name, one in each.marginals(incomplete, complete).items()}
    for cpd in network.families:
        if cpd.is_real and not (cpd.is_learnable or cpd.is_linear_gaussian):
            marginals.update(dict.fromkeys(cpd.children, np.array([0.0, 1.0])))  # any centre and spread do for a start
        elif cpd.is_real and not cpd.is_learnable:
            parents = np.reshape([marginals[name] for name in cpd.real_parents], (-1, 2))
            normals = cpd.densities(network, *parents.T)
            marginals.update(zip(cpd.children, np.transpose([normals.centre, normals.spread])))
    return marginals
