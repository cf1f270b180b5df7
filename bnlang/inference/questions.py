"""A question's share of the network, and the check that the rest of the evidence is possible too."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from bnlang.inference.elimination import Elimination, Outcome
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.lowering import Lowered
from bnlang.inference.pruning import ancestry, connected


class Question:
    """The families that bear on some targets, given which variables the evidence is about."""

    def __init__(self, engine: Engine, targets: str, evidence: Evidence) -> None:
        self.engine = engine
        known = evidence.known
        mentioned = known + "".join(evidence.weights)
        pruned = ancestry(engine.lowered, targets + mentioned, evidence.intervened)
        self.owners, nearest_first = connected(engine.lowered, targets, known, pruned)
        self.order = nearest_first[::-1]  # on a tree, as good as any
        excluded = engine.lowered.excluded_states
        self.doubtful = [variable for variable in mentioned if variable in excluded and variable in pruned]
        self._check: Elimination | None = None

    def require_possible(self, evidence: Evidence, outcome: Outcome | None = None) -> None:
        """A pruned part can rule the evidence out only through a zero in an observed variable's slice of its table."""
        if outcome is not None and outcome.arithmetic.in_logs and outcome.log_total == -np.inf:
            raise evidence.impossible(self.engine.lowered)
        if not self.doubtful:
            return
        lowered, states = self.engine.lowered, evidence.states
        if any(
            variable not in states or states[variable] in lowered.excluded_states[variable]
            for variable in self.doubtful
        ):
            if self._check is None:
                owners = support(lowered, self.doubtful, evidence.known)
                self._check = Elimination(self.engine.unwatched, owners, evidence)
            if self._check.run(evidence).log_total == -np.inf:
                raise evidence.impossible(lowered)


def support(lowered: Lowered, doubtful: Iterable[str], known: Iterable[str]) -> str:
    """The families that decide whether these variables can have their states: theirs, and their unknown ancestors'."""
    parents = "".join(lowered.families[variable] for variable in doubtful)
    return "".join(sorted(ancestry(lowered, parents, known).union(doubtful)))


def prepared(engine: Engine, targets: str, evidence: Evidence) -> tuple[Question, Elimination]:
    """The elimination that leaves those of these discrete targets that are unobserved, from the cache if it is there."""
    key = targets, evidence.pattern
    found = engine.compiled.get(key)
    if found is None:
        question = Question(engine, targets, evidence)
        keep = "".join([target for target in targets if target not in evidence.states])
        elimination = Elimination(engine, question.owners, evidence, keep, order=question.order)
        found = engine.keep(key, (question, elimination), elimination.size)
    return found
