"""The exact answers that queries are made of, by variables' names and findings."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from bnlang.core.findings import Event, Finding, Observed
from bnlang.cpds.formulas.point_masses import has_mass_at
from bnlang.errors import BnError, ImpossibleEvidence
from bnlang.inference.conditioning import Findings, conditioned
from bnlang.inference.elimination import Elimination
from bnlang.inference.engine import Engine
from bnlang.inference.entrance import choose_route, solve
from bnlang.inference.evidence import Evidence
from bnlang.inference.execution.underflow import logs_of
from bnlang.inference.lowering import Lowered
from bnlang.inference.planning.planner import Goal
from bnlang.inference.policy import Intractable, NeedsDraws
from bnlang.inference.question import Question
from bnlang.system.reporting import progress

if TYPE_CHECKING:
    from bnlang.inference.gaussian.mixtures import Mixture

_FEW_ANCESTORS = 20
_keeping = lru_cache(maxsize=4096)(Goal)


def joint(engine: Engine, names: Sequence[str], findings: Findings, given: int = 0) -> np.ndarray:
    """An axis for each discrete variable, normalised for each state of the first `given` ones. They may be observed."""
    engine, evidence = conditioned(engine, findings)
    return joint_given(engine, engine.lowered.spell(names), evidence, given)


def given_labels(engine: Engine, name: str, labels: Mapping[str, Any]) -> np.ndarray | None:
    """A discrete variable's posterior, with no findings made. None unless each label is spelled just as a state is."""
    lowered, variables = engine.lowered, engine.network.variables
    symbols = lowered.symbols
    try:
        states = {symbols[one]: variables[one].states.index(label) for one, label in labels.items()}
    except (KeyError, TypeError, ValueError):
        return None
    evidence = Evidence.of_states(lowered, states)
    return None if lowered.general or lowered.functions else joint_given(engine, symbols[name], evidence)


def joint_given(engine: Engine, targets: str, evidence: Evidence, given: int = 0) -> np.ndarray:
    """The same, by symbols."""
    if len(targets) == 1 and not given and targets not in evidence.states:  # the commonest question, with least ado
        return solve(engine, _keeping(targets), targets, evidence)[0].joint.normalised()
    engine.policy.check_answer_size(2 * math.prod(map(engine.lowered.sizes.__getitem__, targets)))
    keep, free = _unobserved(targets, evidence), len(_unobserved(targets[:given], evidence))
    (solution,) = solve(engine, Goal(keep, given=free), targets, evidence)
    values = np.asarray(solution.joint.normalised(tuple(range(free, len(keep)))))
    return _with_observed_axes(engine, values, targets, evidence.states, given)


def log_weights(engine: Engine, name: str, findings: Findings) -> np.ndarray:
    """The log of a discrete variable's posterior, up to a constant. It is right for every state, however unlikely."""
    engine, evidence = conditioned(engine, findings)
    target = engine.lowered.symbols[name]
    keep = _unobserved(target, evidence)
    (solution,) = solve(engine, Goal(keep, given=len(keep)), target, evidence)
    states = np.arange(engine.lowered.sizes[target])
    return solution.joint._replace(log_scale=0.0).logs if keep else logs_of(1.0 * (states == evidence.states[target]))


def leaf_log_likelihood(engine: Engine, name: str, finding: Finding, parents: Findings) -> np.ndarray:
    """log P(finding | a variable's state), up to a constant, where all the finding's other parents are observed."""
    lowered = engine.lowered
    evidence, leaf = Evidence.of(lowered, [finding, *parents]), lowered.symbols[finding.variable]
    own = lowered.ancestors(leaf, lowered.spell(engine.network.parents[finding.variable]))  # with any helpers
    target = lowered.symbols[name]
    if target not in "".join(map(lowered.family, own)):  # one of the two cannot vary
        return np.zeros(lowered.sizes[target])
    solution = Elimination(engine, lowered.in_order(own), evidence, Goal(target, given=1)).solve(evidence)
    return solution.joint._replace(log_scale=0.0).logs


def mixture(engine: Engine, name: str, given: Sequence[str], findings: Findings) -> Mixture:
    """A real variable's posterior, with an axis for each of the discrete `given` variables."""
    from bnlang.inference.gaussian.mixtures import Mixture

    engine, evidence = conditioned(engine, findings)
    lowered = engine.lowered
    real, rows = lowered.symbols[name], lowered.spell(given)
    if real in evidence.values or real in lowered.constants:
        is_possible = 1 + 0 * joint_given(engine, rows, evidence, len(rows))
        return Mixture.point(evidence.values.get(real, lowered.centres[real]), np.asarray(is_possible))
    keep = _unobserved(rows, evidence)
    found = solve(engine, Goal(keep, reals=real, given=len(keep)), rows + real, evidence)[0].mixtures[real]

    def spread(values: np.ndarray) -> np.ndarray:
        full = np.full([*map(lowered.sizes.__getitem__, rows), values.shape[-1]], np.nan)
        full[tuple([evidence.states.get(variable, slice(None)) for variable in rows])] = values
        return full

    return Mixture(spread(found.weights), found.centre, spread(found.means), spread(found.variances))


def marginals(engine: Engine, names: Sequence[str], findings: Findings) -> list[Any]:
    """Each of these unobserved variables' posteriors: an array, or for a real variable a `Mixture`."""
    engine, evidence = conditioned(engine, findings)
    lowered = engine.lowered
    targets = lowered.spell(names)
    found = _marginals(engine, "".join([one for one in targets if one not in evidence.values]), evidence)
    for real in [one for one in targets if one not in found] if lowered.centres else ():  # it has one value
        from bnlang.inference.gaussian.mixtures import Mixture

        found[real] = Mixture.point(evidence.values.get(real, lowered.centres[real]), np.ones(()))
    return list(map(found.__getitem__, targets))


def probability(engine: Engine, event: Event, findings: Findings) -> tuple[float, float]:
    """The probability of an event, or its density if it has a real variable at a number; and the log of that."""
    engine, evidence = conditioned(engine, findings)
    require_density(engine, event, findings)
    solutions = solve(engine, Goal(), _about(engine, event), evidence, *_with_event(engine, findings, event))
    if len(solutions) == 1 or solutions[1].joint.is_zero:
        return 0.0, -math.inf
    whole, part = (solution.joint for solution in solutions)
    return float(part.divided(whole)), part.log_total - whole.log_total


def require_density(engine: Engine, event: Event, findings: Findings) -> None:
    """Of each real variable that the event puts at a number."""
    lowered = engine.lowered
    for _, name, value, _ in [part for part in event if isinstance(part, Observed)] if lowered.centres else ():
        real, is_given = (
            lowered.symbols[name],
            any(isinstance(one, Observed) and one.variable == name for one in findings),
        )
        if real in lowered.functions and has_mass_at(lowered.network, name, value):
            continue
        is_settled = real in lowered.functions and real in Evidence.of(lowered, findings).values
        if real in lowered.constants or is_settled or (real in lowered.reals and is_given):
            raise BnError(f"{name} has just one value here, so it has no density", "ask for its mean instead")
        if real in lowered.reals and real in lowered.general and not lowered.reals[real].closed_form.has_density:
            raise BnError(f"{name} has no density that can be worked out", f"ask about a range, as in `{name} > 1`")


def gradient(engine: Engine, event: Findings, findings: Findings) -> tuple[float, dict[str, np.ndarray]]:
    """An event's probability, and its derivative by each factor's entries, under the name of that factor's child.

    The probability is part / whole, so its gradient is (part's gradient - probability × whole's gradient) / whole.
    """
    engine, evidence = conditioned(engine, findings)
    cases = _with_event(engine, findings, event)
    whole, *others = solve(engine, Goal(derivatives=1), _about(engine, event), evidence, *cases)
    if not others:  # the event contradicts the evidence, whatever the tables say
        return 0.0, {}
    value, found = min(float(others[0].joint.divided(whole.joint)), 1.0), {}
    for owner, by_whole in whole.derivatives.items():
        by_part = others[0].derivatives[owner].divided(whole.joint)
        found[engine.lowered.variables[owner].name] = by_part - value * by_whole.divided(whole.joint)
    return value, found


def most_probable(engine: Engine, names: Sequence[str], findings: Findings) -> tuple[list[int], float]:
    """The likeliest joint states of these discrete variables, and the log of their posterior."""
    engine, evidence = conditioned(engine, findings)
    targets = engine.lowered.spell(names)
    maximised = frozenset(targets).difference(evidence.states)
    (solution,) = solve(engine, Goal(maximised=maximised), targets, evidence)
    states = {**solution.best, **evidence.states}
    log = min(solution.log_best - solution.joint.log_total, 0.0) if maximised else 0.0
    return [int(states[target]) for target in targets], log


def _marginals(engine: Engine, targets: str, evidence: Evidence) -> dict[str, Any]:
    """From one pass forwards and one back, unless the network as a whole is so wide that plans apart are quicker."""
    lowered = engine.lowered
    reals = "".join([one for one in targets if one in lowered.reals]) if lowered.centres else ""
    discrete = "".join([one for one in targets if one in lowered.sizes]) if lowered.centres else targets
    goal = Goal(posteriors=discrete, reals=reals)
    route, work, barren, each = None, math.inf, [], 0.0
    try:
        route = choose_route(engine, goal, targets, evidence)
        if not isinstance(route, Question):
            work = 0
        elif route.elimination.plan or not _are_shallow(lowered, targets, evidence):
            work = route.elimination.work_for(evidence)
    except NeedsDraws:
        raise
    except Intractable:
        pass
    if work > engine.policy.exact_work and len(targets) > 1:
        barren = _barren(lowered, targets, evidence)
        each = _work(engine, barren[-1], evidence) if barren else 0  # the deepest has the most ancestors
    if not barren or work <= each * len(barren):
        (solution,) = solve(engine, goal, targets, evidence, route=route)
        return dict(zip(discrete, solution.posteriors), **solution.mixtures)
    engine.policy.check_time(each * len(barren), None, "ask about fewer variables")
    ancestors = lowered.ancestors(evidence.mentioned, evidence.intervened)
    found = _marginals(engine, "".join([one for one in targets if one in ancestors]), evidence)
    with progress("marginals", len(barren), " variables") as advance:
        for target in barren:
            is_real = target in lowered.reals
            found |= (
                _marginals(engine, target, evidence) if is_real else {target: joint_given(engine, target, evidence)}
            )
            advance(1)
    return found


def _barren(lowered: Lowered, targets: str, evidence: Evidence) -> list[str]:
    """Those that are no ancestors of the evidence, parents first."""
    ancestors = lowered.ancestors(evidence.mentioned, evidence.intervened)
    return [one for one in lowered.in_order(targets) if one not in ancestors and one not in lowered.constants]


def _are_shallow(lowered: Lowered, targets: str, evidence: Evidence) -> bool:
    """Whether each has so few ancestors that plans apart are all run before a wide one for all would be found."""
    few = (len(lowered.ancestors(one + evidence.mentioned, evidence.intervened)) <= _FEW_ANCESTORS for one in targets)
    return all(few)


def _work(engine: Engine, target: str, evidence: Evidence) -> float:
    goal = Goal(reals=target) if target in engine.lowered.reals else Goal(target)
    return Question(engine, goal, target, evidence).elimination.work_for(evidence)


def _about(engine: Engine, event: Event | Findings) -> str:
    return engine.lowered.spell(dict.fromkeys(part.variable for part in event))


def _with_event(engine: Engine, findings: Findings, event: Sequence[Any]) -> list[Evidence]:
    """The evidence with the event, or nothing if the two contradict each other."""
    if engine.lowered.functions:  # the evidence may settle one of them without naming it
        known, symbols = Evidence.of(engine.lowered, findings).values, engine.lowered.symbols
        if not all(part.holds(known[real]) for part in event if (real := symbols[part.variable]) in known):
            return []
    try:
        return [Evidence.of(engine.lowered, [*findings, *event])]
    except ImpossibleEvidence:
        return []


def _unobserved(variables: str, evidence: Evidence) -> str:
    return "".join([variable for variable in variables if variable not in evidence.states])


def _with_observed_axes(
    engine: Engine, values: np.ndarray, targets: str, states: Mapping[str, int], given: int
) -> np.ndarray:
    """With an axis again for each observed target: 0 at its other states, or NaN if the answer is given on it."""
    if values.ndim == len(targets):
        return values
    index = tuple(states.get(target, slice(None)) for target in targets)
    full = np.full([engine.lowered.sizes[target] for target in targets], np.nan)
    full[index[:given]] = 0
    full[index] = values
    rows = np.isnan(full).any(tuple(range(given, len(targets))), keepdims=True)
    return np.where(rows, np.nan, full)
