"""Whether the evidence is possible in the parts of a network that a question has pruned.

Such a part can rule the evidence out only through a zero in an observed variable's table, so just those are checked.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from bnlang.inference.cases.elimination import Elimination
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.lowering import Lowered
from bnlang.inference.planning.pruning import ancestry, connected
from bnlang.inference.running.forward import Drawn, Tables, generator

_WITNESSES = 2048
_MOST_WITNESSED = 2000  # variables: a larger network would be slow to sample


class Doubt:
    """Some families, linked by unknown variables, and the observed ones that they mention."""

    def __init__(self, engine: Engine, owners: str, evidence: Evidence) -> None:
        self.engine, self.owners = engine, owners
        self._elimination: Elimination | None = None
        self._runs = 0
        members = dict.fromkeys("".join([engine.lowered.families[owner] for owner in owners]))
        self.observed = [member for member in members if member in evidence.states]
        self._may_be_witnessed = len(engine.lowered.sizes) <= _MOST_WITNESSED and members.keys().isdisjoint(
            evidence.weights
        )

    def is_possible(self, evidence: Evidence) -> bool:
        """One sample that agrees with the evidence here proves it. Failing that, elimination decides."""
        if self._may_be_witnessed:
            samples = _witnesses(self.engine)
            agrees = samples[self.observed[0]] == evidence.states[self.observed[0]]
            for variable in self.observed[1:]:
                agrees &= samples[variable] == evidence.states[variable]
            if agrees[agrees.argmax()]:
                return True
        elimination = self._elimination or Elimination(self.engine, self.owners, evidence)
        self._runs += 1
        self._elimination = elimination.folded(evidence) if self._runs == 3 else elimination
        return elimination.run(evidence).log_total > -np.inf


def doubts(engine: Engine, doubtful: list[str], evidence: Evidence) -> dict[str, Doubt]:
    """For each of these variables, the part of the network that decides whether it can be as the evidence says."""
    lowered, known = engine.lowered, evidence.known
    candidates = support(lowered, doubtful, known)
    found: dict[str, Doubt] = {}
    for variable in doubtful:
        if variable not in found:
            owners = connected(lowered, lowered.families[variable], known, candidates) or variable
            found.update(dict.fromkeys(owners, Doubt(engine, owners, evidence)))
    return found


def support(lowered: Lowered, doubtful: Iterable[str], known: Iterable[str]) -> set[str]:
    """These variables, and their ancestors up to the known ones."""
    return ancestry(lowered, "".join([lowered.families[variable] for variable in doubtful]), known).union(doubtful)


def _witnesses(engine: Engine) -> Drawn:
    samples = engine.compiled.get(Doubt)
    if samples is None:
        samples, tables, rng = {}, Tables(engine), generator(0, 0)
        for owner in engine.lowered.sizes:
            samples[owner] = tables.draw(owner, samples, rng, _WITNESSES)
        engine.keep(Doubt, samples, _WITNESSES * len(samples))
    return samples
