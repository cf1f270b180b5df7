"""Findings, merged into one statement for each variable.

All evidence is a likelihood: a factor over one variable. Where that allows a single state, the tables are sliced at
that state instead, which comes to the same and takes the variable out of the plan.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from bnlang.core.findings import Observed, Weighted
from bnlang.cpds.formulas.row_choice import collecting
from bnlang.errors import ImpossibleEvidence, listing
from bnlang.inference.execution.underflow import logs_of
from bnlang.inference.lowering import Factor, Lowered

_NONE: Mapping[str, Any] = MappingProxyType({})
_EVERY_STATE = repeat(slice(None))


class Evidence(NamedTuple):
    """Each part is by symbol, and a variable is in at most one of the first three."""

    states: Mapping[str, int]
    values: Mapping[str, float] = _NONE  # of real variables
    likelihoods: Mapping[str, np.ndarray] = _NONE  # as logs, the largest of each being 0
    intervened: str = ""  # those of `states` and `values` whose own factors are cut off
    log_scale: float = 0.0  # what was taken out of the likelihoods

    @classmethod
    def of(cls, lowered: Lowered, findings: Iterable[Observed | Weighted]) -> Evidence:
        symbols, intervened = lowered.symbols, ""
        observed: dict[str, Any] = {}
        others = []
        for finding in findings:
            if not isinstance(finding, Observed):
                others.append(finding)
            elif observed.setdefault(symbols[finding.variable], finding.value) != finding.value:
                raise _contradiction(finding.variable)
            elif finding.intervened:
                intervened += symbols[finding.variable]
        if lowered.may_have_helpers(observed):
            observed |= _implied(lowered, observed, intervened)
        if not (others or lowered.centres):
            return cls(observed, _NONE, _NONE, intervened)
        reals = {symbol: observed.pop(symbol) for symbol in list(observed) if symbol in lowered.centres}
        values = {real: value for real, value in reals.items() if real not in lowered.constants}
        if lowered.functions:
            _add_functions(lowered, observed, values)
        likelihoods, log_scale = _likelihoods(lowered, others, observed)
        return cls(observed, values, likelihoods, intervened, log_scale)

    @classmethod
    def of_states(cls, lowered: Lowered, states: dict[str, int]) -> Evidence:
        if lowered.may_have_helpers(states):
            states |= _implied(lowered, states, "")
        return tuple.__new__(cls, (states, _NONE, _NONE, "", 0.0))  # in half the time of the constructor

    @property
    def known(self) -> str:
        """The variables that have one value."""
        return "".join(self.states) + "".join(self.values)

    @property
    def mentioned(self) -> str:
        return self.known + "".join(self.likelihoods)

    @property
    def pattern(self) -> tuple[str, ...]:
        """All that a plan depends on."""
        states, values, likelihoods, intervened, _ = self
        if not (values or likelihoods):
            return "".join(states), intervened
        return "".join(states), "".join(values), "".join(likelihoods), intervened

    def unobserved(self, factors: list[Factor]) -> list[str]:
        """The scopes of these factors once they are sliced."""
        scopes = ",".join([scope for scope, _ in factors])
        if len(self.states) > 50:
            scopes = scopes.translate(dict.fromkeys(map(ord, self.states)))
        else:  # a pass for each, but ten times as fast
            for variable in self.states:
                scopes = scopes.replace(variable, "")
        return scopes.split(",") if factors else []

    def sliced(self, factors: list[Factor], unobserved: list[str]) -> list[np.ndarray]:
        state = self.states.get
        return [
            values if scope == left else values[tuple(map(state, scope, _EVERY_STATE))]
            for (scope, values), left in zip(factors, unobserved)
        ]

    def impossible(self, lowered: Lowered) -> ImpossibleEvidence:
        observed = [(lowered.variables[one], state) for one, state in self.states.items() if one not in lowered.helpers]
        texts = [f"{variable.name}={variable.states[state]}" for variable, state in observed]
        limited = [real for real in self.values if real in lowered.general or real in lowered.functions]
        limited = [real for real in limited if real not in lowered.functions or lowered.functions[real].origin]
        for real in limited:
            variable = lowered.variables[real]
            texts.append(f"this {variable.name}" if variable.is_text else f"{variable.name}={self.values[real]:.15g}")
        texts += [f"what is said of {lowered.variables[symbol].name}" for symbol in self.likelihoods]
        cause = f"the evidence is impossible: the model gives probability 0 to {listing(texts)}"
        return ImpossibleEvidence(cause, "check these findings, and the zeros in their tables")


def _implied(lowered: Lowered, observed: Mapping[str, Any], intervened: str) -> dict[str, int]:
    """The helpers' states that follow from their children's. So an absent noisy-OR links none of its causes."""
    implied: dict[str, int] = {}
    waiting = [(one, state) for one, state in observed.items() if one in lowered.factors and one not in intervened]
    for owner, state in waiting:
        for helper, its in lowered.implied_helpers(owner, state):
            if helper not in implied:
                implied[helper] = its
                waiting.append((helper, its))
    return implied


def _add_functions(lowered: Lowered, states: Mapping[str, int], values: dict[str, float]) -> None:
    """A real variable that is a function of observed ones is as good as observed."""
    known = {**states, **values}
    for real, cpd in lowered.functions.items():
        if real not in known and all(parent in known for parent in lowered.parents[real]):
            with collecting([]):  # one that is undefined is an error only for a question that it bears on
                value = float(cpd.draw(lowered.network, lowered.inputs(cpd, known), np.zeros(0)))
            if not math.isnan(value):
                known[real] = values[real] = value


def _likelihoods(
    lowered: Lowered, findings: list[Weighted], states: Mapping[str, int]
) -> tuple[dict[str, np.ndarray], float]:
    merged: dict[str, np.ndarray] = {}
    for finding in findings:
        symbol, logs = lowered.symbols[finding.variable], logs_of(finding.weights)
        merged[symbol] = merged[symbol] + logs if symbol in merged else logs
    log_scale = 0.0
    for symbol, logs in list(merged.items()):
        largest = float(merged.pop(symbol)[states[symbol]]) if symbol in states else max(logs.tolist())
        if largest == -math.inf:
            raise _contradiction(lowered.variables[symbol].name)
        logs -= largest
        log_scale += largest
    return merged, log_scale


def _contradiction(name: str) -> ImpossibleEvidence:
    return ImpossibleEvidence(f"the evidence is impossible: no value of {name} fits it", f"say one thing about {name}")
