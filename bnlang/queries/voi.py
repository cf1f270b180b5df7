"""`voi(oil, drill | evidence)`: the value of information, which is what knowing a variable adds to the utility."""

from __future__ import annotations

from dataclasses import dataclass

from bnlang.core.findings import Finding
from bnlang.inference import Engine
from bnlang.inference.decisions.policies import value_of_information
from bnlang.language.calls import CheckedCall
from bnlang.language.spelling import shown
from bnlang.queries.common.open_variables import for_each_state
from bnlang.queries.common.query import Answer, Query
from bnlang.queries.common.values import Value
from bnlang.queries.decision import DiagramQuery, require_diagram


def read(call: CheckedCall) -> Query:
    if call.given:
        return for_each_state(call, read)
    require_diagram(call, "`information(x)` ranks observations without them")
    name, *others = call.names()
    decisions = call.network.decisions
    if name in decisions or name in call.network.utilities:
        cause = f"{shown(name)} is a {call.network.tables[name].role}, which is nothing to find out"
        raise call.mistake(0, cause, "name a chance variable first")
    if others and (others[0] not in decisions or others[1:]):
        mend = f"write `voi({shown(name)})`, or `voi({shown(name)}, {shown(decisions[0])})`"
        raise call.mistake(1 + (others[0] in decisions), "`voi` takes one variable, and at most one decision", mend)
    return InformationValueQuery(call, name, others[0] if others else None, call.evidence)


@dataclass
class InformationValueQuery(DiagramQuery):
    variable: str
    decision: str | None = None
    evidence: tuple[Finding, ...] = ()

    gives = float

    def solve(self, engine: Engine) -> Answer:
        return Value(value_of_information(engine, self.variable, self.decision, self.evidence))
