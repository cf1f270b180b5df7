"""`sensitivity(fault=yes | flow=none)`: an answer's derivative by each table entry, from two backward passes."""

from __future__ import annotations

import math

import numpy as np

from bnlang.errors import ImpossibleEvidence
from bnlang.inference.answers.analysis import discrete_symbol
from bnlang.inference.answers.parameters import Parameters, Ranking
from bnlang.inference.cases.elimination import Elimination
from bnlang.inference.cases.questions import Question
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.planning.backward import Backward
from bnlang.queries import SensitivityQuery
from bnlang.results import Sensitivity


def sensitivity(engine: Engine, query: SensitivityQuery) -> Sensitivity:
    """The answer is part / whole, so its gradient is (part's gradient - answer × whole's gradient) / whole."""
    lowered = engine.lowered
    targets = "".join(dict.fromkeys(discrete_symbol(engine, part.variable, "sensitivity") for part in query.event))
    evidence = Evidence.of(lowered, query.evidence)
    question = Question(engine, targets, evidence)
    elimination = Elimination(engine, question.owners, evidence, holds_slots=True, runs=2)
    backward = Backward(elimination.plan)
    wanted = [backward.derivative(slot) for slot in range(len(elimination.owners))]
    engine.check_fits(backward)
    outcome = elimination.run(evidence)
    question.require_possible(evidence, outcome)
    parameters = engine.compiled.get(Parameters) or engine.keep(Parameters, Parameters(lowered), 0)
    gradient = np.zeros(len(parameters.entries))
    try:
        both = Evidence.of(lowered, query.evidence + query.event)
    except ImpossibleEvidence:  # the event contradicts the evidence, whatever the tables say
        return Sensitivity(0.0, Ranking(parameters, gradient))
    both = both.weighing(lowered, [variable for variable in both.states if variable not in evidence.states])
    log_whole, by_whole = outcome.log_total, outcome.backwards(backward, wanted)
    del outcome
    outcome = elimination.run(both)
    value = min(math.exp(outcome.log_total - log_whole), 1.0)
    by_part = outcome.backwards(backward, wanted, log_whole)
    for owner, scope, slot, part, whole in zip(elimination.owners, backward.scopes, wanted, by_part, by_whole):
        if backward.scopes[slot] != scope:
            widen = tuple([slice(None) if variable in backward.scopes[slot] else None for variable in scope])
            part, whole = part[widen], whole[widen]
        observed = tuple([evidence.states.get(variable, slice(None)) for variable in lowered.families[owner]])
        parameters.table(gradient, owner)[observed] = _weighed(part, owner, both) - value * _weighed(
            whole, owner, evidence
        )
    return Sensitivity(value, Ranking(parameters, gradient))


def _weighed(derivative: np.ndarray, owner: str, evidence: Evidence) -> np.ndarray:
    """A leaf is its table times its variable's weights."""
    return derivative * np.exp(evidence.weights[owner]) if owner in evidence.weights else derivative
