"""`decide(* | evidence)`: the best policy for each decision, and their expected utility."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from bnlang.core import Variable
from bnlang.core.findings import Finding
from bnlang.core.labels import ByName
from bnlang.errors import stated
from bnlang.inference import Engine
from bnlang.inference.decisions.policies import Rule, best_policies
from bnlang.language.calls import CheckedCall
from bnlang.queries.common.query import Quantity
from bnlang.queries.common.values import Value
from bnlang.queries.decision import DiagramQuery, require_diagram
from bnlang.results import digits, present
from bnlang.results.blocks import MOST_ROWS, Block, left_off
from bnlang.results.panels import Columns, Panel, record_columns

_MOST_IN_FULL = 6  # rows of a policy, past which its commonest option is written once, as `else`


def read(call: CheckedCall) -> PoliciesQuery:
    require_diagram(call, "to choose by a `loss` block, name its variable")
    call.refuse_given()
    return PoliciesQuery(call, call.evidence)


@dataclass
class PoliciesQuery(DiagramQuery):
    evidence: tuple[Finding, ...] = ()

    gives = float

    def solve(self, engine: Engine) -> Policies:
        utility, rules = best_policies(engine, self.evidence)
        variables = engine.network.variables
        named = {name: variables[name] for decision, rule in rules.items() for name in (decision, *rule.given)}
        return Policies(utility, rules, named)


@dataclass(eq=False, repr=False)
class Policies(Value):
    rules: dict[str, Rule]  # by decision, in the order taken
    variables: Mapping[str, Variable]  # those that the rules name

    @property
    def utility(self) -> float:
        return self.value

    @cached_property
    def policies(self) -> dict[str, list[dict[str, Any]]]:
        """For each decision, `{"given": {...}, "best": ...}` for each combination of what matters to it."""
        return ByName(
            {
                name: [{"given": dict(zip(rule.given, key)), "best": best} for *key, best in self._rows(name)]
                for name, rule in self.rules.items()
            }
        )

    def fields(self) -> dict[str, Any]:
        return {"utility": self.utility, "policies": self.policies} | present(error=self.error)

    def answer_blocks(self) -> list[Block]:
        title = f"{self.title}: expected utility {digits.number(self.utility)}"
        always = [self._always(name) for name, rule in self.rules.items() if not rule.given]
        return [Block(title, notes=always), *(self._table(name) for name, rule in self.rules.items() if rule.given)]

    def columns(self) -> Columns:
        return record_columns({"decision": name} | row for name, rows in self.policies.items() for row in rows)

    def panels(self) -> Sequence[Panel]:
        return self.answer_blocks()

    def quantities(self) -> dict[str, Quantity]:
        found = self.measured({"utility": self.utility})
        for name, rule in self.rules.items():
            for *key, best in self._rows(name):
                found[" | ".join(filter(None, [name, ", ".join(map(stated, rule.given, key))]))] = Quantity(best)
        return found

    def _rows(self, name: str, without: int = -1) -> Iterator[list[str]]:
        """The states that are given and then the best option, where that combination can occur."""
        given, best = self.rules[name]
        states = [self.variables[one].states for one in (*given, name)]
        is_listed = (best >= 0) & (best != without)
        for key, option in zip(np.argwhere(is_listed).tolist(), best[is_listed].tolist()):
            yield [labels[index] for labels, index in zip(states, [*key, option])]

    def _always(self, name: str) -> str:
        return stated(name, self.variables[name].states[self.rules[name].best])

    def _table(self, name: str) -> Block:
        given, best = self.rules[name]
        counts = np.bincount(best[best >= 0])
        common = int(counts.argmax()) if counts.sum() > _MOST_IN_FULL and counts.max() > 2 else -1
        rows = list(islice(self._rows(name, common), MOST_ROWS))
        notes = left_off(int(counts.sum() - counts[common] * (common >= 0)), len(rows))
        if common >= 0 and not notes:
            rows.append(["else", *[""] * (len(given) - 1), self.variables[name].states[common]])
        return Block(f"{name} | {', '.join(given)}", [*given, name], rows, notes)
