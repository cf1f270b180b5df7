"""The one entrance to exact inference, and the one function that chooses a question's route."""

from __future__ import annotations

import math
from typing import Protocol

from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.execution.underflow import Underflow
from bnlang.inference.planning.planner import Goal
from bnlang.inference.question import Question
from bnlang.inference.solution import Solution


class Route(Protocol):
    def solve(self, goal: Goal, evidence: Evidence) -> Solution: ...
    def solve_case(self, goal: Goal, evidence: Evidence) -> Solution: ...
    def is_possible(self, evidence: Evidence) -> bool: ...


def solve(
    engine: Engine, goal: Goal, about: str, evidence: Evidence, *cases: Evidence, route: Route | None = None
) -> list[Solution]:
    """The goal under the evidence, or `ImpossibleEvidence`; and then under each of `cases`, on the same scale.

    `about` holds every variable that the goal names, and that a case says more about than the evidence does.
    """
    route = route or choose_route(engine, goal, about, evidence, *cases)
    try:
        solution = route.solve(goal, evidence)
        if solution.joint.is_zero or not route.is_possible(evidence):
            raise evidence.impossible(engine.lowered)
        return [solution, *[route.solve_case(goal, case) for case in cases]] if cases else [solution]
    except Underflow:  # only a plan of its own can turn to logs
        return solve(engine, goal, about, evidence, *cases, route=Question(engine, goal, about, evidence))


def choose_route(engine: Engine, goal: Goal, about: str, evidence: Evidence, *cases: Evidence) -> Route:
    """The first that suits: a plan kept for this very question, the compiled network, or a new plan."""
    is_first, engine.is_fresh = engine.is_fresh, False
    # A first question is often the only one, so it is not even counted.
    if not engine.may_compile or (is_first and engine.policy.compile_price):
        return Question(engine, goal, about, evidence)
    compiled = engine.compiler.suitable(goal, about, cases[-1] if cases else evidence)
    may_fold = not (cases or goal.posteriors or goal.maximised)
    repeats = compiled.repeats_to_fold if compiled else 1
    if compiled and (not may_fold or repeats == math.inf):
        return compiled
    question = None if cases else _repeated(engine, goal, about, evidence, repeats)
    if compiled and not question:
        return compiled
    question = question or Question(engine, goal, about, evidence)
    if not engine.compiler.form:
        engine.compiler.count_planning(goal, evidence, question.elimination.work * (1 + len(cases)))
    return question


def _repeated(engine: Engine, goal: Goal, about: str, evidence: Evidence, repeats: float) -> Question | None:
    """The plan for a question that has come so often before with the same variables observed, whatever their states."""
    cache, key = engine.cache, (goal, about, evidence.pattern)
    if cache.times_seen(key) < repeats:
        return None
    if question := cache.get(Question, key):
        return question
    question = Question(engine, goal, about, evidence, is_repeated=True)
    return cache.put(key, question) if question.elimination.plan else question  # a wide one has a plan for each case
