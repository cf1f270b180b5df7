"""Whether the evidence is possible in the parts of a network that a question has pruned.

Such a part can rule the evidence out only through a zero in an observed variable's table, so just those are checked.
"""

from __future__ import annotations

from collections.abc import Iterable, Set

import numpy as np

from bnlang.inference.cases.elimination import Elimination
from bnlang.inference.cases.witnesses import Witnesses
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.lowering import Lowered
from bnlang.inference.planning.pruning import ancestry, connected

_RUNS_BEFORE_FOLDING = 10  # which takes about as long as they do


class Doubt:
    """Some families that meet the others only at known variables. The cheapest way to tell is tried first."""

    def __init__(self, engine: Engine, owners: Set[str], mentioned: str, is_connected: bool = False) -> None:
        """`mentioned` has at least the variables in these families that the evidence is about."""
        self.engine, self.mentioned = engine, mentioned
        self._owners = "".join(sorted(owners)) if is_connected else ""  # others are split before they are eliminated
        lowered = engine.lowered
        self._doubtful = [one for one in mentioned if one in owners and one in lowered.excluded_states]
        self._parents = [one for one in mentioned if self._doubtful and not owners.isdisjoint(lowered.children[one])]
        self._leaves = set(self._doubtful).difference(self._parents)
        self._parts: list[Doubt] | None = None
        self._elimination: Elimination | None = None
        self._runs = 0

    def is_possible(self, evidence: Evidence) -> bool:
        if not self._doubtful:
            return True
        states, excluded = evidence.states, self.engine.lowered.excluded_states
        if all(one in states and states[one] not in excluded[one] for one in self._doubtful):
            return True
        witnesses = None if evidence.weights else Witnesses.of(self.engine)
        if witnesses and witnesses.prove(states, self._parents, self._leaves):
            return True
        if not self._owners:
            self._parts = self._parts or list(self._split(evidence))
            return all(part.is_possible(evidence) for part in self._parts)
        evidence = evidence.about(self.mentioned)
        elimination = self._elimination or Elimination(self.engine, self._owners, evidence)
        self._runs += 1
        self._elimination = elimination.folded(evidence) if self._runs == _RUNS_BEFORE_FOLDING else elimination
        return elimination.run(evidence).log_total > -np.inf

    def _split(self, evidence: Evidence) -> Iterable[Doubt]:
        """The parts that unknown variables link to a doubtful one."""
        lowered, known, mentioned = self.engine.lowered, set(evidence.known), set(self.mentioned)
        candidates = support(lowered, self._doubtful, known)
        for variable in self._doubtful:
            if variable in candidates:
                owners = connected(lowered, lowered.families[variable], known, candidates) or variable
                members = mentioned.intersection("".join([lowered.families[owner] for owner in owners]))
                yield Doubt(self.engine, set(owners), "".join(sorted(members)), is_connected=True)


def support(lowered: Lowered, doubtful: Iterable[str], known: Iterable[str]) -> set[str]:
    """These variables, and their ancestors up to the known ones."""
    return ancestry(lowered, "".join([lowered.families[variable] for variable in doubtful]), known).union(doubtful)
