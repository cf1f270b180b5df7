"""A query as the plain questions that it is made of, and the tables that bear on each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from bnlang.core import CPD
from bnlang.core.findings import Observed, Temporary, Weighted
from bnlang.core.graph import reachable
from bnlang.inference import Engine, posteriors
from bnlang.inference.elimination import Elimination
from bnlang.inference.planning.planner import Goal
from bnlang.queries.common.dispatch import Options, answer, transformed
from bnlang.queries.common.query import Answer, Composite, Query
from bnlang.queries.mean import MeanQuery


@dataclass
class Subquery:
    engine: Engine
    query: Any
    answer: Any = None  # an `Answer`, or None if its evidence is impossible
    parts: list[Subquery] = field(default_factory=list)  # of a composite, in the order asked

    @classmethod
    def of(cls, engine: Engine, query: Query, found: Answer, options: Options) -> Subquery:
        whole = cls(engine, query, found)
        if isinstance(query, Composite):
            whole._solve(options)
        return whole

    def _solve(self, options: Options) -> Answer:
        def ask(query: Query) -> Answer:
            self.parts.append(Subquery(self.engine, query))
            return self.parts[-1]._solve(options)

        is_composite = isinstance(self.query, Composite)
        self.answer = self.query.combine(ask) if is_composite else answer(self.engine, self.query, options)
        return self.answer

    def questions(self) -> Iterator[Subquery]:
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.questions() if part.answer is not None else ()

    @cached_property
    def asked(self) -> list[str]:
        is_everything = not self.query.asked and hasattr(self.answer, "marginals")
        return list(self.answer if is_everything else [*self.query.asked, *getattr(self.query, "given", ())])

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is asked of the tables as they are, and not of policies or mechanisms that are made from them."""
        kinds = {type(finding) for finding in self.query.evidence}
        return not self.engine.network.decisions and kinds <= {Observed, Weighted}

    @cached_property
    def observed(self) -> dict[str, float]:
        return {one.variable: one.value for one in self.query.evidence if type(one) is Observed and self.is_plain}

    def on(self, engine: Engine) -> tuple[Engine, Any]:
        """As an ordinary question, of a network that has the same variables."""
        engine, findings = transformed(engine, self.asked, self.query.evidence)
        return engine, replace(self.query, evidence=findings)

    @cached_property
    def tables(self) -> list[CPD]:
        """Those whose numbers can change the answer, parents first."""
        network = self.engine.network
        if self.is_plain:
            engine, _, owners = self._pruned
            names = {engine.lowered.variables[engine.lowered.helpers.get(one, one)].name for one in owners}
        else:
            named = [*self.asked, *(finding.variable for finding in self.query.evidence), *network.utilities]
            defined = {name: name.cpd.parents for name in named if isinstance(name, Temporary)}
            names = set(reachable({**network.parents, **defined}, named))  # type: ignore[dict-item]
        return [cpd for cpd in network.families if not names.isdisjoint(cpd.children)]

    @cached_property
    def unobserved_mean(self) -> CPD | None:
        """The table of the one variable whose mean it asks for, unless there is evidence at that or below it."""
        network = self.engine.network
        if type(self.query) is not MeanQuery or len(self.asked) != 1 or self.asked[0] not in network.tables:
            return None
        below = reachable(network.children, self.asked)
        is_barren = all(
            type(one.variable) is not Temporary and one.variable not in below for one in self.query.evidence
        )
        return network.tables[self.asked[0]] if is_barren else None

    def elimination(self, without: CPD | None = None) -> Elimination:
        """One like that which answers it, as a measure of the work."""
        engine, evidence, owners = self._pruned
        owners = owners.replace(engine.lowered.symbols[without.children[0]], "") if without else owners
        return Elimination(engine, owners, evidence, Goal())

    @cached_property
    def _pruned(self) -> tuple[Engine, Any, str]:
        engine, query = self.on(self.engine)
        engine, evidence = posteriors.conditioned(engine, query.evidence)
        lowered = engine.lowered
        about = lowered.spell(self.asked)
        ancestors = lowered.ancestors(about + evidence.mentioned, evidence.intervened)
        return engine, evidence, lowered.take_connected(about, set(evidence.known), ancestors)
