"""`MAP(w, m | r=1)`: sum the other variables out, maximise these, and trace the best states back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnlang.core.findings import Finding
from bnlang.core.labels import ByName
from bnlang.errors import TooLarge
from bnlang.inference import Engine, posteriors
from bnlang.language.calls import CheckedCall
from bnlang.queries.common.query import Quantity, Query, unobserved
from bnlang.queries.common.values import Value
from bnlang.results import digits, present
from bnlang.results.blocks import Block
from bnlang.results.panels import Columns, Panel
from bnlang.system.reporting import notes

_MOST_ESTIMATED = 2**12  # joint states


def read(call: CheckedCall) -> MapQuery:
    call.refuse_given()
    if call.is_starred and call.is_counterfactual:
        names = tuple(name for name in call.open_in_counterfactual() if call.network.variables[name].states)
        return MapQuery(call, names, call.evidence)
    if call.is_starred:
        return MapQuery(call, None, call.evidence)
    names = call.names()
    call.require_discrete(names, "MAP finds the most probable states")
    return MapQuery(call, names, call.evidence)


@dataclass
class MapQuery(Query):
    variables: tuple[str, ...] | None  # None for `*`
    evidence: tuple[Finding, ...] = ()

    can_draw = True

    def solve(self, engine: Engine) -> MostProbable:
        variables, names = engine.network.variables, self._names(engine)
        states, log = posteriors.most_probable(engine, names, self.evidence)
        assignment = {name: variables[name].states[state] for name, state in zip(names, states)}
        return MostProbable(math.exp(log), log, assignment)

    def estimate(self, engine: Engine, samples: int | None, seed: int) -> MostProbable:
        """The largest cell of an estimate of their joint distribution."""
        from bnlang.inference.sampling.estimation import distribution_of, estimate

        names, network = self._names(engine), engine.network
        if math.prod(shape := network.shape(names)) > _MOST_ESTIMATED:
            cause = "this has no exact answer, and these variables have too many joint states to estimate one"
            raise TooLarge(cause, "ask about fewer variables, or give values to the real ones")
        found = estimate(engine, names, self.evidence, [distribution_of(engine, names)], samples, seed)
        chances, errors = found.sums[0].means[0], found.sums[0].share_errors[0]
        best = int(chances.argmax())
        if np.count_nonzero(chances[best] - chances < 4 * errors[best]) > 1:
            notes.warning("other states are as probable, to within the error of this estimate")
        states = {name: network.variables[name].states[at] for name, at in zip(names, np.unravel_index(best, shape))}
        result = MostProbable(float(chances[best]), math.log(chances[best]), states, error=float(errors[best]))
        return result.estimated_from(found.effective)

    def _names(self, engine: Engine) -> tuple[str, ...]:
        discrete = (name for name, variable in engine.network.variables.items() if variable.states)
        return tuple(unobserved(discrete, self.evidence)) if self.variables is None else self.variables


@dataclass(eq=False, repr=False)
class MostProbable(Value):
    log: float
    assignment: dict[str, str]

    measure = "probability"

    def __post_init__(self) -> None:
        self.assignment = ByName(self.assignment)

    def fields(self) -> dict[str, Any]:
        return {"assignment": self.assignment, "value": self.value, "log": self.log} | present(error=self.error)

    def answer_blocks(self) -> list[Block]:
        rows = [[name, "=", state] for name, state in self.assignment.items()]
        parts = ["with probability", digits.from_log(self.value, self.log), *digits.standard_error(self.error)]
        return [Block(self.title, (), rows, [" ".join(parts)])]

    def columns(self) -> Columns:
        return [("variable", list(self.assignment)), ("state", list(self.assignment.values()))]

    def panels(self) -> Sequence[Panel]:
        return self.answer_blocks()

    def quantities(self) -> dict[str, Quantity]:
        return {name: Quantity(state) for name, state in self.assignment.items()} | super().quantities()
