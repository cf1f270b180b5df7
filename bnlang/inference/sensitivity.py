"""`sensitivity(fault=yes | flow=none)`: an answer's derivative by each table entry, from two backward passes."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bnlang.errors import ImpossibleEvidence
from bnlang.inference.analysis import discrete_symbol
from bnlang.inference.backward import Backward
from bnlang.inference.elimination import Elimination
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.lowering import Lowered
from bnlang.inference.questions import Question
from bnlang.network import NoisyOr
from bnlang.queries import SensitivityQuery
from bnlang.results import Parameter, Sensitivity


def sensitivity(engine: Engine, query: SensitivityQuery) -> Sensitivity:
    lowered = engine.lowered
    targets = "".join(dict.fromkeys(discrete_symbol(engine, part.variable, "sensitivity") for part in query.event))
    evidence = Evidence.of(lowered, query.evidence)
    question = Question(engine, targets, evidence)
    elimination = Elimination(engine, question.owners, evidence, order=question.order, holds_slots=True, runs=6)
    backward = Backward(elimination.plan)
    wanted = [backward.derivative(slot) for slot in range(len(elimination.owners))]
    engine.check_fits(backward)
    outcome = elimination.run(evidence)
    question.require_possible(evidence, outcome)
    log_whole = outcome.log_total
    by_whole = outcome.backwards(backward, wanted)
    try:  # the event goes in as weights, so that the same plan serves
        both = Evidence.of(lowered, query.evidence + query.event)
    except ImpossibleEvidence:
        return Sensitivity(0.0, Ranking(lowered, {}))
    both = both.weighing(lowered, [variable for variable in both.states if variable not in evidence.states])
    outcome = elimination.run(both)
    value = min(math.exp(outcome.log_total - log_whole), 1.0)
    by_part = outcome.backwards(backward, wanted, log_whole)
    gradients = {}
    for owner, scope, slot, part, whole in zip(elimination.owners, backward.scopes, wanted, by_part, by_whole):
        axes, table = lowered.factors[owner]
        widen = tuple(slice(None) if variable in backward.scopes[slot] else None for variable in scope)
        part, whole = _weighed(part[widen], owner, both), _weighed(whole[widen], owner, evidence)
        gradients[owner] = np.zeros(table.shape)
        gradients[owner][tuple([evidence.states.get(variable, slice(None)) for variable in axes])] = (
            part - value * whole
        )
    return Sensitivity(value, Ranking(lowered, gradients))


class Ranking(Sequence[Parameter]):
    """Every discrete table's entries, largest derivative first. A large network has too many to make before they are read."""

    def __init__(self, lowered: Lowered, gradients: dict[str, np.ndarray]) -> None:
        self._lowered = lowered
        self._blocks: list[tuple[str, np.ndarray]] = []  # a variable, and its parameters' values
        derivatives = [np.zeros(0)]
        for name, variable in lowered.network.variables.items():
            table, symbol = lowered.network.tables[name], lowered.symbols[name]
            if isinstance(table, NoisyOr):
                values, found = _strengths(lowered, table, gradients)
            elif variable.states:
                values = lowered.factors[symbol][1]
                found = _covaried(values, gradients[symbol]) if symbol in gradients else np.zeros(values.size)
            else:
                continue
            self._blocks.append((name, values))
            derivatives.append(found.ravel())
        self._starts = np.cumsum([len(block) for block in derivatives]).tolist()
        self._derivatives = np.concatenate(derivatives) + 0.0

    @cached_property
    def _ranked(self) -> np.ndarray:
        return np.argsort(-abs(self._derivatives).round(13), kind="stable")

    def __len__(self) -> int:
        return len(self._derivatives)

    def __getitem__(self, rank: Any) -> Any:
        if isinstance(rank, slice):
            return [self[one] for one in range(len(self))[rank]]
        position = int(self._ranked[rank])
        block = bisect_right(self._starts, position) - 1
        name, values = self._blocks[block]
        entry = position - self._starts[block]
        state, given, role = self._place(name, entry)
        return Parameter(name, state, given, float(values.flat[entry]), float(self._derivatives[position]), role)

    def _place(self, name: str, entry: int) -> tuple[str, dict[str, str], str]:
        network = self._lowered.network
        table, states = network.tables[name], network.variables[name].states
        if isinstance(table, NoisyOr):
            causes = [{}] + [
                {table.parents[link]: network.variables[table.parents[link]].states[s]} for link, s in _causes(table)
            ]
            return states[table.present], causes[entry], "strength" if entry else "leak"
        *row, state = np.unravel_index(entry, network.shape((*table.parents, name)))
        return (
            states[state],
            {parent: network.variables[parent].states[index] for parent, index in zip(table.parents, row)},
            "entry",
        )


def _weighed(derivative: np.ndarray, owner: str, evidence: Evidence) -> np.ndarray:
    """A leaf is its table times its variable's weights."""
    return derivative * np.exp(evidence.weights[owner]) if owner in evidence.weights else derivative


def _covaried(table: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The derivative when the rest of the row makes room in proportion, or evenly if the rest is all 0."""
    states = table.shape[-1]
    if states == 1:
        return np.zeros(table.shape)
    rest, moved = _sums_of_others(table), _sums_of_others(table * gradient)
    evenly = (gradient.sum(-1, keepdims=True) - gradient) / (states - 1)
    return gradient - np.divide(moved, rest, out=evenly, where=rest > 0)


def _sums_of_others(rows: np.ndarray) -> np.ndarray:
    """Added up from both ends: the row's sum less an entry near 1 would have no digits left."""
    sums = np.zeros(rows.shape)
    sums[..., 1:] = rows[..., :-1].cumsum(-1)
    sums[..., :-1] += rows[..., :0:-1].cumsum(-1)[..., ::-1]
    return sums


def _causes(table: NoisyOr) -> list[tuple[int, int]]:
    return [(link, int(state)) for link, strengths in enumerate(table.strengths) for state in np.flatnonzero(strengths)]


def _strengths(lowered: Lowered, table: NoisyOr, gradients: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A noisy-OR's leak and strengths, and their derivatives. Each is the chance that a link of its chain turns on."""
    links = [lowered.symbols[table.children[0]]]
    for _ in table.parents:
        links.append(lowered.families[links[-1]][0])
    turning_on = []
    for link in reversed(links):
        gradient = gradients.get(link, np.zeros(lowered.factors[link][1].shape))
        gradient = gradient[..., ::-1] if link == links[0] and not table.present else gradient
        turning_on.append((gradient[..., 1] - gradient[..., 0]).ravel())  # first the rows where it is still off
    causes = _causes(table)
    values = [table.leak, *(table.strengths[link][state] for link, state in causes)]
    return np.array(values), np.array([turning_on[0][0], *(turning_on[link + 1][state] for link, state in causes)])
