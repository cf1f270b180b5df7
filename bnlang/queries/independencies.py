"""`independencies(a, b)`: given its parents, a variable is independent of its non-descendants."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from bnlang.core import Network
from bnlang.core.graph import reachable
from bnlang.inference.engine import Engine
from bnlang.language.calls import CheckedCall
from bnlang.queries.common.query import Answer, Quantity, Query
from bnlang.results.blocks import Block, conditional


def read(call: CheckedCall) -> IndependenciesQuery:
    if call.given or call.evidence:
        cause = "`independencies` takes nothing as given: each statement is given its variable's parents"
        raise call.mistake(len(call.asked), cause, "to choose what is given, ask `independent(a, b | c)`")
    return IndependenciesQuery(call, call.names() if call.asked else tuple(call.network.variables))


@dataclass
class IndependenciesQuery(Query):
    variables: tuple[str, ...]

    needs_tables = False

    def solve(self, engine: Engine) -> Independencies:
        return Independencies(tuple(_statement(engine.network, name) for name in self.variables))


def _statement(network: Network, name: str) -> LocalIndependence:
    parents, below = set(network.parents[name]), reachable(network.children, [name])
    others = tuple(other for other in network.variables if other not in below and other not in parents)
    return LocalIndependence(name, others, tuple(filter(parents.__contains__, network.variables)))


class LocalIndependence(NamedTuple):
    variable: str
    independent: tuple[str, ...]
    given: tuple[str, ...]


@dataclass(eq=False, repr=False)
class Independencies(Answer):
    statements: tuple[LocalIndependence, ...]

    def fields(self) -> dict[str, Any]:
        return {"statements": [statement._asdict() for statement in self.statements]}

    def answer_blocks(self) -> list[Block]:
        lines = [
            f"{variable} ⊥ {conditional(others, given)}"
            if others
            else f"{variable}: all others are its parents or descendants"
            for variable, others, given in self.statements
        ]
        return [Block(self.title, notes=lines)]

    def quantities(self) -> dict[str, Quantity]:
        return {name: Quantity(f"⊥ {conditional(others, given)}") for name, others, given in self.statements}
