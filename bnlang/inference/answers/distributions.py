"""`P(r, f | w, m=0)`: distributions of discrete variables, and the mean and sd of a real one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bnlang.errors import BnError, TooLarge
from bnlang.inference.cases.elimination import Elimination, total
from bnlang.inference.cases.questions import Question, prepared, reused
from bnlang.inference.cases.witnesses import Witnesses
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.lowering import Lowered
from bnlang.inference.planning.plan import check_memory
from bnlang.inference.reals.gaussians import Solution
from bnlang.inference.running.execution import TRUSTED, normalised
from bnlang.inference.whole.choice import junction_tree, pays, standing
from bnlang.queries import DistributionQuery
from bnlang.results import Distribution, RealDistribution

_MOST_AXES = 50


def quick_posterior(engine: Engine, name: Any, labels: Any) -> Distribution | None:
    """The commonest question with the least ado: one unobserved variable, given a dict of states spelled exactly."""
    lowered = engine.lowered
    symbols, variables = lowered.symbols, engine.network.variables
    try:
        target, variable = symbols[name], variables[name]
        states = {symbols[seen]: variables[seen].positions[label] for seen, label in labels.items()}
    except (KeyError, TypeError, AttributeError):
        return None
    if target in states or not variable.states:
        return None
    engine.expects_more = True  # a program that asks this way will ask again
    found = Distribution((variable,), _conditional(engine, target, Evidence(states)))
    found.title = f"P({name} | {', '.join(map('='.join, labels.items()))})" if states else f"P({name})"
    return found


def distribution(engine: Engine, query: DistributionQuery) -> Distribution | RealDistribution:
    lowered = engine.lowered
    evidence = Evidence.of(lowered, query.evidence)
    axes = tuple(engine.network.variables[name] for name in query.given + query.variables)
    targets = lowered.spell(query.given + query.variables)
    if len(axes) > _MOST_AXES:
        raise TooLarge(f"a joint answer may have {_MOST_AXES} variables, and this has {len(axes)}", "ask for P(*)")
    check_memory(2 * math.prod([len(axis.states) or 1 for axis in axes]), engine.max_memory)
    if not any(axis.is_real for axis in axes):
        return Distribution(axes, joint(engine, targets, evidence, len(query.given)), query.given)
    if len(query.variables) > 1 or not axes[-1].is_real:
        raise BnError("a real variable has no table, so it must be asked for alone", "ask for P(*), or give it a value")
    mean, sd = _moments(engine, targets[-1], targets[:-1], evidence)
    if query.given:
        return RealDistribution(axes[-1].name, mean, sd, axes[:-1])
    return RealDistribution(axes[-1].name, float(mean), float(sd))


def joint(engine: Engine, targets: str, evidence: Evidence, given: int = 0) -> np.ndarray:
    """An axis for each target, normalised for each state of the first `given` ones. Targets may be observed."""
    free_given = sum(target not in evidence.states for target in targets[:given])
    values = _conditional(engine, targets, evidence, free_given)
    return _spread(engine, values, targets, evidence.states, given)


def mixture(
    weights: np.ndarray, solution: Solution, real: str, shape: tuple[int, ...], axes: tuple[int, ...] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean (about its centre) and sd of a mixture of normals, over these axes of the weights."""
    means, variances = solution.means[real].reshape(shape), solution.covariance(real).reshape(shape)
    mean = (weights * means).sum(axes, keepdims=True)
    return mean.squeeze(axes), np.sqrt((weights * (variances + (means - mean) ** 2)).sum(axes))


def _conditional(engine: Engine, targets: str, evidence: Evidence, given: int = 0) -> np.ndarray:
    """By the first that suits: a folded plan, the whole network compiled, or a plan for this question."""
    states = evidence.states
    may_compile = len(targets) == 1 and not given and targets not in states and pays(engine)
    tree = junction_tree(engine, evidence) if may_compile else None
    found = None if tree and tree.rivals_folding else reused(engine, targets, evidence)
    if may_compile and not found:
        whole = tree or (_is_broad(engine.lowered, [targets, *states]) and standing(engine, evidence))
        if whole and (scale := total(values := whole.joint(targets, states))) > TRUSTED:
            return values / scale
    if states and not found:
        Witnesses.of(engine.unwatched)  # drawn with the first question, so that no later one stalls
    question, elimination = found or prepared(engine, targets, evidence)
    if given:
        return _by_rows(question, elimination, evidence, given)
    outcome = elimination.run(evidence)
    question.require_possible(evidence, outcome)
    return normalised(outcome.values, True) if outcome.arithmetic.in_logs else outcome.values / total(outcome.values)


def _is_broad(lowered: Lowered, variables: list[str]) -> bool:
    """Whether their ancestors are enough of the network that a standing plan beats one for them alone."""
    return 3 * lowered.ancestral_bits(variables).bit_count() > len(lowered.sizes)


def _by_rows(question: Question, elimination: Elimination, evidence: Evidence, given: int) -> np.ndarray:
    axes = tuple(range(given, len(elimination.keep)))
    outcome = elimination.run(evidence, lambda values: values.sum(axes).min())
    question.require_possible(evidence, outcome)
    return normalised(np.asarray(outcome.values), outcome.arithmetic.in_logs, axes)


def _spread(engine: Engine, values: np.ndarray, targets: str, states: Mapping[str, int], given: int) -> np.ndarray:
    """With an axis again for each observed target: 0 at its other states, or NaN if the answer is given on it."""
    if values.ndim == len(targets):
        return values
    index = tuple(states.get(target, slice(None)) for target in targets)
    full = np.full([engine.lowered.sizes[target] for target in targets], np.nan)
    full[index[:given]] = 0
    full[index] = values
    rows = np.isnan(full).any(tuple(range(given, len(targets))), keepdims=True)
    return np.where(rows, np.nan, full)


def _moments(engine: Engine, real: str, given: str, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    lowered = engine.lowered
    if real in evidence.values or real in lowered.constants:
        zeros = 0 * joint(engine, given, evidence, len(given))
        return zeros + evidence.values.get(real, lowered.centres[real]), zeros
    question = Question(engine, given + real, evidence)
    free = "".join(variable for variable in given if variable not in evidence.states)
    elimination = Elimination(engine, question.owners, evidence, free, beside=real)
    weights = _by_rows(question, elimination, evidence, len(free))
    group = next(group for group in elimination.groups.values() if real in group.reals)
    keep = elimination.keep
    # The group's arrays have its own axes, in its own order.
    weights = np.moveaxis(weights, [keep.index(switch) for switch in group.scope], range(-len(group.scope), 0))
    moved = "".join(variable for variable in keep if variable not in group.scope) + group.scope
    summed = tuple(axis for axis, variable in enumerate(moved) if variable not in free)
    mean, sd = mixture(weights, group.given(evidence.states, evidence.values), real, group.shape, summed)
    back = np.argsort([free.index(variable) for variable in moved if variable in free])
    mean, sd = (_spread(engine, np.transpose(one, back), given, evidence.states, len(given)) for one in (mean, sd))
    return mean + lowered.centres[real], sd
