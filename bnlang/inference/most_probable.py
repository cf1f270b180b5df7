"""`MAP(w, m | r=1)`: sum the other variables out, maximise these, and trace the best states back."""

from __future__ import annotations

import math

import numpy as np

from bnlang.errors import BnError
from bnlang.inference.elimination import Elimination
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.execution import trace_back
from bnlang.inference.marginals import as_weights, possible, whole_sweep
from bnlang.inference.questions import Question
from bnlang.queries import MapQuery
from bnlang.results import MostProbable


def most_probable(engine: Engine, query: MapQuery) -> MostProbable:
    lowered, variables = engine.lowered, engine.network.variables
    evidence = Evidence.of(lowered, query.evidence)
    names = query.variables
    if names is None:
        names = tuple(
            name for name in variables if variables[name].states and lowered.symbols[name] not in evidence.states
        )
    for name in names:
        if variables[name].is_real:
            raise BnError(f"{name} is real, so none of its values has a probability", f"ask P({name}) for its mean")
    targets = lowered.spell(names)
    sweep = whole_sweep(engine, evidence) if query.variables is None and not lowered.helpers else None
    if sweep:
        summing, used = sweep.elimination, as_weights(engine, evidence)
        whole = possible(summing, used)
        maximising = summing.all_by(maximum=True)
    else:
        question, used = Question(engine, targets, evidence), evidence
        maximised = set(targets).difference(evidence.states)
        maximising = Elimination(engine, question.owners, evidence, maximised=maximised, holds_slots=True, runs=4)
        whole = maximising.all_by(maximum=False).run(evidence)
        question.require_possible(evidence, whole)
    best = maximising.run(used)
    states = {
        **trace_back(maximising.plan, best.slots, best.arithmetic, maximising.plan.first_max, np.ndarray.argmax),
        **evidence.states,
    }
    log = min(best.log_total - whole.log_total, 0.0)
    assignment = {name: variables[name].states[states[target]] for name, target in zip(names, targets)}
    return MostProbable(assignment, math.exp(log), log)
