"""`P(* | p=0)`: every variable's posterior."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnlang.core.findings import Finding
from bnlang.core.labels import ByName
from bnlang.core.plates import member_name, split_member
from bnlang.inference import Engine, posteriors
from bnlang.inference.policy import Intractable
from bnlang.language.calls import CheckedCall
from bnlang.queries.common.query import Answer, Quantity, Query, unobserved
from bnlang.queries.distribution import Distribution, DistributionQuery, RealDistribution, estimated
from bnlang.results.blocks import Block
from bnlang.results.panels import Frame, Panel

_FEWEST_STEPS = 3  # of an indexed variable, for its members to be drawn as curves


def read(call: CheckedCall) -> MarginalsQuery:
    call.refuse_given()
    among = call.names() if call.asked else call.open_in_counterfactual() if call.is_counterfactual else None
    return MarginalsQuery(call, call.evidence, among)


@dataclass
class MarginalsQuery(Query):
    evidence: tuple[Finding, ...] = ()
    among: tuple[str, ...] | None = None  # as in `P(rain[*])`

    can_estimate = True

    def solve(self, engine: Engine) -> Marginals:
        return Marginals(self._exact(engine, self._names(engine)))

    def by_draw(self, engine: Engine, axis: str) -> np.ndarray:
        each = (DistributionQuery("", (name,), (), self.evidence) for name in self._names(engine) if name != axis)
        return np.hstack([query.by_draw(engine, axis) for query in each])

    def estimate(self, engine: Engine, samples: int | None, seed: int) -> Marginals:
        """Unless samples are asked for, each variable that has a closed form is exact."""
        from bnlang.inference.sampling.tables import marginals

        names, found = self._names(engine), dict[str, Any]()
        for name in () if samples else names:
            with suppress(Intractable):
                found |= self._exact(engine, [name])
                found[name].set_zero_errors()
        others = [name for name in names if name not in found]
        tables = marginals(engine, others, self.evidence, samples, seed) if others else []
        found |= {name: estimated(engine, (name,), (), table) for name, table in zip(others, tables)}
        return Marginals({name: found[name] for name in names}).estimated_from(tables[0].effective if tables else None)

    def _exact(self, engine: Engine, names: list[str]) -> dict[str, Any]:
        variables = engine.network.variables
        return {
            name: Distribution((variables[name],), found)
            if isinstance(found, np.ndarray)
            else RealDistribution.of(name, found)
            for name, found in zip(names, posteriors.marginals(engine, names, self.evidence))
        }

    def _names(self, engine: Engine) -> list[str]:
        names, texts = engine.network.variables if self.among is None else self.among, engine.network.texts
        return unobserved([name for name in names if name not in texts] if texts else names, self.evidence)


@dataclass(eq=False, repr=False)
class Marginals(Answer, Mapping[str, Any]):
    """Each variable's own distribution, by name, in the order declared."""

    marginals: Mapping[str, Distribution | RealDistribution]

    def __post_init__(self) -> None:
        self.marginals = ByName(self.marginals)

    def __getitem__(self, name: str) -> Any:
        return self.marginals[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.marginals)

    def __len__(self) -> int:
        return len(self.marginals)

    def set_zero_errors(self) -> None:
        for marginal in self.values():
            marginal.set_zero_errors()

    def fields(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        errors: dict[str, Any] = {}
        for name, found in self.marginals.items():
            if isinstance(found, RealDistribution):
                values[name], errors[name] = {"mean": found.mean, "sd": found.sd}, {"mean": found.error}
            else:
                values[name] = dict(zip(found.states[0], found.values))
                errors[name] = None if found.errors is None else dict(zip(found.states[0], found.errors))
        return {"marginals": values} | ({} if self.effective_samples is None else {"errors": errors})

    def answer_blocks(self) -> list[Block]:
        rows = [["" if at else name, *row] for name, marginal in self.items() for at, row in enumerate(marginal.rows())]
        return [Block(self.title, (), rows, () if rows else ["every variable is given"])]

    def answer_frame(self) -> Frame:
        if not self:
            return Frame(("variable", "state"), [], np.zeros(0))
        parts = (((name,), one.answer_frame()) for name, one in self.items())
        return Frame.joined(["variable"], parts)._replace(keys=("variable", "state"))

    def panels(self) -> Sequence[Panel]:
        """One for each variable, but an indexed variable's members share one, as curves over their last index."""
        frames = self.frame().split(0)
        groups: dict[str, dict[tuple[int, ...], str]] = {}
        for name in self:
            plate, index = split_member(name)
            groups.setdefault(member_name(plate, [*index[:-1], "*"]) if index else name, {})[index[-1:]] = name
        found: list[Any] = []
        for title, members in groups.items():
            if len(members) >= _FEWEST_STEPS:
                curves = Frame.joined(["index"], ((step, frames[name]) for step, name in members.items()))
                curves = self._like(name := next(iter(members.values())), curves)
                curves = _with_spread(curves) if isinstance(self[name], RealDistribution) else curves
                found.append(curves._replace(along=True, title=title))
                continue
            for name in members.values():
                if isinstance(panel := self[name].panels()[0], Frame):
                    panel = self._like(name, frames[name])  # which has the intervals
                found.append(panel._replace(title=name))
        return found or self.answer_blocks()

    def _like(self, name: str, frame: Frame) -> Frame:
        """With the measure, order and last key of one variable's own frame."""
        own = self[name].answer_frame()
        return frame._replace(keys=frame.keys[:-1] + own.keys, measure=own.measure, is_ordered=own.is_ordered)

    def interval_fields(self, bounds: np.ndarray) -> dict[str, Any]:
        ends = map(tuple, bounds.tolist())
        parts = (("mean", "sd") if isinstance(one, RealDistribution) else one.states[0] for one in self.values())
        return {"intervals": {name: {part: next(ends) for part in its} for name, its in zip(self, parts)}}

    def quantities(self) -> dict[str, Quantity]:
        return {
            f"{name}, {part}" if isinstance(marginal, RealDistribution) else part: quantity
            for name, marginal in self.items()
            for part, quantity in marginal.quantities().items()
        }


def _with_spread(curves: Frame) -> Frame:
    """A real variable's means, in a band of one sd, unless they have intervals."""
    means, sds = curves.split(1).values()
    if means.bounds is not None:
        return means._replace(measure="mean")
    return means._replace(measure="mean ± sd", bounds=means.values[:, None] + np.outer(sds.values, [-1, 1]))
