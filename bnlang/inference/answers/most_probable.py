"""`MAP(w, m | r=1)`: sum the other variables out, maximise these, and trace the best states back."""

from __future__ import annotations

import math

import numpy as np

from bnlang.errors import BnError
from bnlang.inference.cases.elimination import Elimination
from bnlang.inference.cases.questions import Question
from bnlang.inference.cases.standing import Standing
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.running.execution import TRUSTED, trace_back
from bnlang.queries import MapQuery
from bnlang.results import MostProbable

_UNSLICED_CELLS = 40_000  # for each variable: in a wider network, slicing the evidence out repays a plan of its own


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
    everything = query.variables is None and not lowered.helpers
    standing = Standing.of(engine, evidence) if everything else None
    is_narrow = standing and standing.elimination.plan.cost <= _UNSLICED_CELLS * len(lowered.sizes)
    if standing and is_narrow and (whole := standing.joints("", evidence.states)[0].item()) > TRUSTED:
        maximising, log_whole = standing.elimination.all_by(maximum=True), math.log(whole)
        best = maximising.run(evidence.weighing(lowered, evidence.states))
    else:
        question = Question(engine, targets, evidence)
        maximised = set(targets).difference(evidence.states)
        maximising = Elimination(engine, question.owners, evidence, maximised=maximised, holds_slots=True, runs=4)
        best, summed = maximising.run(evidence), maximising.all_by(maximum=False).run(evidence)
        question.require_possible(evidence, summed)
        log_whole = summed.log_total
    chosen = trace_back(maximising.plan, best.slots, best.arithmetic, maximising.plan.first_max, np.ndarray.argmax)
    states, log = {**chosen, **evidence.states}, min(best.log_total - log_whole, 0.0)
    assignment = {name: variables[name].states[states[target]] for name, target in zip(names, targets)}
    return MostProbable(assignment, math.exp(log), log)
