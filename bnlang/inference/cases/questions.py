"""A question's share of the network, and the check that the rest of the evidence is possible too."""

from __future__ import annotations

import numpy as np

from bnlang.inference.cases.elimination import Elimination, Outcome
from bnlang.inference.cases.possibility import Doubt
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.planning.pruning import ancestry, connected

_REUSED = 1  # askings after which a question is likely to come again
_COUNT_BYTES = 300


class Question:
    """The families that bear on some targets, given which variables the evidence is about."""

    def __init__(self, engine: Engine, targets: str, evidence: Evidence) -> None:
        self.engine = engine
        known = evidence.known
        mentioned = known + "".join(evidence.weights)
        pruned = ancestry(engine.lowered, targets + mentioned, evidence.intervened)
        self.owners = connected(engine.lowered, targets, set(known), pruned)
        self._doubt = Doubt(engine.unwatched, pruned, "".join([*evidence.states, *evidence.weights]))

    def require_possible(self, evidence: Evidence, outcome: Outcome | None = None) -> None:
        """Both in the families of this outcome and in those that were pruned."""
        is_zero = outcome is not None and outcome.arithmetic.in_logs and outcome.log_total == -np.inf
        if is_zero or not self._doubt.is_possible(evidence):
            raise evidence.impossible(self.engine.lowered)


def reused(engine: Engine, targets: str, evidence: Evidence) -> tuple[Question, Elimination] | None:
    """A folded elimination for a question that keeps coming. Until it has, this only counts the asking."""
    key = targets, evidence.pattern
    asked = engine.compiled.get(key, 0)
    if isinstance(asked, tuple):
        return asked
    if asked < _REUSED:
        engine.keep(key, asked + 1, _COUNT_BYTES)
        return None
    question, elimination = prepared(engine, targets, evidence)
    return engine.keep(key, (question, elimination.folded(evidence)), elimination.size)


def prepared(engine: Engine, targets: str, evidence: Evidence) -> tuple[Question, Elimination]:
    """The elimination that leaves these discrete targets, less the observed ones."""
    key, (latest_key, found) = (targets, evidence.pattern), engine.latest
    if key != latest_key:
        question = Question(engine, targets, evidence)
        keep = "".join([target for target in targets if target not in evidence.states])
        found = question, Elimination(engine, question.owners, evidence, keep)
        engine.latest = key, found
    return found


def possible(elimination: Elimination, evidence: Evidence) -> Outcome:
    """The run of an elimination that has all of the evidence in it."""
    outcome = elimination.run(evidence)
    if outcome.log_total == -np.inf:
        raise evidence.impossible(elimination.engine.lowered)
    return outcome
