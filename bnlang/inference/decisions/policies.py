"""The answers that queries about decisions are made of, by variables' names and findings."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnlang.core.findings import Finding, Observed
from bnlang.cpds.decision_node import PolicyCPD
from bnlang.errors import BnError, ImpossibleEvidence, clipped, listing
from bnlang.inference.decisions.diagram import Diagram, Given
from bnlang.inference.decisions.induction import InductionPlan, Outcome
from bnlang.inference.engine import Engine
from bnlang.inference.policy import Intractable


class Rule(NamedTuple):
    """A decision's policy."""

    given: tuple[str, ...]  # in the order in which they become known
    best: np.ndarray  # (*given): an option's index, or -1 for a combination that cannot occur


class _Solved(NamedTuple):
    engine: Engine
    nbytes: int


def best_policies(
    engine: Engine, findings: Sequence[Finding], left_open: Collection[str] = ()
) -> tuple[float, dict[str, Rule]]:
    """The greatest expected utility, and the policy of each decision that is neither given nor left open."""
    plan, values, outcome = _solve(engine, findings, tuple(left_open))
    names, rules = plan.diagram.names, {}
    for decision in plan.diagram.decisions:
        scope, slot = plan.policies.get(decision, ("", None))
        given = [names[symbol] for symbol in scope]
        rules[names[decision]] = _shortened(given, np.zeros((), int) if slot is None else values[slot])
    return float(outcome.utility), rules


def option_utilities(engine: Engine, decision: str, findings: Sequence[Finding]) -> tuple[tuple[str, ...], Outcome]:
    """The expected total utility of each option, with an axis in front for each open variable that it depends on."""
    plan, _, outcome = _solve(engine, findings, last=decision)
    return tuple(map(plan.diagram.names.__getitem__, plan.scope[:-1])), outcome


def value_of_information(engine: Engine, name: str, decision: str | None, findings: Sequence[Finding]) -> float:
    """What knowing a variable adds to the expected utility: before this decision, or else as early as can be."""
    network = engine.network
    given = Given.of(network, findings)
    causes = given.causes(network, [name]) - given.imposed
    start = max([at + 1 for at, one in enumerate(network.decisions) if one in causes], default=0)
    allowed = network.decisions[start:]
    if not allowed or (decision and decision not in allowed):
        cause, late = network.decisions[start - 1], clipped(decision or "any decision")
        mend = f"ask `voi({clipped(name)}, {clipped(allowed[0])})`" if allowed else f"give {clipped(cause)} as evidence"
        raise BnError(f"{clipped(name)} depends on {clipped(cause)}, so it cannot be known before {late}", mend)
    before, after = (_solve(engine, findings, learned=one)[2] for one in ({}, {decision or allowed[0]: name}))
    gain = float(after.utility - before.utility)
    return gain if gain > after.margin + before.margin else 0.0


def under_best_policies(engine: Engine, findings: Iterable[Finding], left_open: Iterable[str] = ()) -> Engine:
    """An engine for the plain network in which each decision follows its best policy.

    A decision that is given or left open is a uniform root instead, so that conditioning on it imposes it.
    """
    network = engine.network
    if not network.decisions:
        return engine
    imposed = [one for one in findings if isinstance(one, Observed) and one.variable in network.decisions]
    opened = tuple(name for name in left_open if name in network.decisions)
    key = frozenset((one.variable, one.value) for one in imposed), opened
    if solved := engine.cache.get(_Solved, key):
        return solved.engine
    rules = best_policies(engine, imposed, opened)[1]
    tables = {
        name: PolicyCPD((name,), rules[name].given, np.maximum(rules[name].best, 0))
        if name in rules
        else PolicyCPD((name,), (), None)
        for name in network.decisions
    }
    plain = Engine(network.with_tables(tables), engine.policy)
    plain.traces = engine.traces
    return engine.cache.put(key, _Solved(plain, engine.cache.max_bytes // 16)).engine


def _solve(
    engine: Engine,
    findings: Sequence[Finding],
    left_open: tuple[str, ...] = (),
    learned: Mapping[str, str] = {},
    last: str | None = None,
) -> tuple[InductionPlan, list[np.ndarray], Outcome]:
    engine.network.require_tables()
    given = Given.of(engine.network, findings)
    key = frozenset(given.states), frozenset(given.weights), given.imposed, left_open, *learned.items(), last
    plan = None if given.reals else engine.cache.get(InductionPlan, key)
    if plan is None:
        _require_known_in_time(engine, given, last)
        try:
            diagram = Diagram(engine, given, left_open, learned)
            plan = InductionPlan(diagram, engine.policy, diagram.symbols[last] if last else "")
        except Intractable as refusal:
            refusal.spares_samples = False
            raise
        if not given.reals:
            engine.cache.put(key, plan)
    values = plan.diagram.values(given)
    outcome = plan.run(values)
    if not outcome.is_possible.any():
        cause = f"the evidence is impossible: the model gives {listing(findings)} probability 0"
        raise ImpossibleEvidence(cause, "check these findings, and the zeros in their tables")
    return plan, values, outcome


def _require_known_in_time(engine: Engine, given: Given, last: str | None) -> None:
    """Evidence is known before the decisions that are still to be taken, so it cannot depend on them."""
    if not (names := given.names):
        return
    network = engine.network
    to_come = set(network.decisions[network.decisions.index(last) if last else 0 :]) - given.imposed
    if to_come.isdisjoint(given.causes(network, names)):
        return
    name = next(name for name in names if not to_come.isdisjoint(given.causes(network, [name])))
    decision = clipped(next(filter((to_come & given.causes(network, [name])).__contains__, network.decisions)))
    if decision == clipped(name):
        raise BnError(
            f"{decision} is a decision, so it is given as one option or not at all", f"write `{decision}=OPTION`"
        )
    cause = f"{clipped(name)} depends on the decision {decision}, so it is not known before that is taken"
    raise BnError(cause, "leave it out" if decision == last else f"give `{decision}=OPTION` too, or leave it out")


def _shortened(given: list[str], best: np.ndarray) -> Rule:
    """Without each variable that the others make needless, trying those known longest first."""
    kept: list[str] = []
    for name in given:
        merged = np.maximum.reduce(best, len(kept), keepdims=True)
        if ((best == merged) | (best < 0)).all():
            best = merged.squeeze(len(kept))
        else:
            kept.append(name)
    return Rule(tuple(kept), best)
