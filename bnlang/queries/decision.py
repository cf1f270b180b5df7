"""`decide(x | evidence)`: what each option of a decision is worth, or each action of a `loss` block costs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bnlang.core import most_probable
from bnlang.core.findings import Finding
from bnlang.core.labels import ByName
from bnlang.core.loss import best_option
from bnlang.errors import stated
from bnlang.inference import Engine, posteriors
from bnlang.language.calls import CheckedCall
from bnlang.language.spelling import shown
from bnlang.queries.common.query import Answer, Quantity, Query
from bnlang.queries.common.values import Values
from bnlang.results import digits, present
from bnlang.results.blocks import Block, combinations
from bnlang.results.panels import Frame


def read(call: CheckedCall) -> Query:
    if call.given and call.asked[:1] and call.asked[0] in call.network.decisions:
        mend = "leave it out: whatever the decision knows makes a table; for anything else, ask `voi`"
        raise call.mistake(len(call.asked), f"this does not say what {shown(call.given[0])} is", mend)
    name = call.discrete_name("a decision weighs costs by state")
    if name in call.network.utilities:
        raise call.mistake(0, f"{shown(name)} is a utility", "name a decision, or `*` for all of them")
    if name not in call.network.decisions:
        return DecideQuery(call, name, call.evidence)
    for position, finding in enumerate(call.evidence, 1):
        if finding.variable == name:
            raise call.mistake(position, f"{shown(name)} is what this is to decide", "take it out of the evidence")
    return OptionsQuery(call, name, call.evidence)


def require_diagram(call: CheckedCall, other_way: str) -> None:
    if not call.network.decisions:
        mend = f"declare one, as in `decision act in {{yes, no}}`, with a `U` table; {other_way}"
        raise call.mistake(None, "this model has no decisions", mend)


class DiagramQuery(Query):
    """A query that solves an influence diagram itself. It is exact or refused, even under --samples."""

    takes_decisions = True
    can_estimate = True


@dataclass
class OptionsQuery(DiagramQuery):
    decision: str
    evidence: tuple[Finding, ...] = ()

    def solve(self, engine: Engine) -> Answer:
        from bnlang.inference.decisions.policies import option_utilities

        given, (utilities, margins, is_possible) = option_utilities(engine, self.decision, self.evidence)
        *axes, decision = (engine.network.variables[name] for name in (*given, self.decision))
        best = best_option(utilities, margins)
        if not axes:
            return Decision(decision.states[best], dict(zip(decision.states, utilities.tolist())), is_loss=False)
        return DecisionTable((*axes, decision), np.where(is_possible, utilities, np.nan), tuple(given), choices=best)


@dataclass
class DecideQuery(Query):
    """`decide` on a chance variable: its posterior weighs the costs of a `loss` block."""

    variable: str
    evidence: tuple[Finding, ...] = ()

    can_estimate = True

    def solve(self, engine: Engine) -> Decision:
        return decision(engine, self.variable, posteriors.joint(engine, [self.variable], self.evidence))

    def by_draw(self, engine: Engine, axis: str) -> np.ndarray:
        chances = posteriors.joint(engine, [axis, self.variable], self.evidence, 1)
        loss = engine.network.losses.get(self.variable)
        return chances @ loss.costs.T if loss else 1 - chances

    def estimate(self, engine: Engine, samples: int | None, seed: int) -> Decision:
        from bnlang.inference.sampling.estimation import Statistic, distribution_of, estimate

        name, loss = self.variable, engine.network.losses.get(self.variable)
        costs = [Statistic(value=lambda columns, row=row: row[columns[name]]) for row in loss.costs] if loss else []  # type: ignore[misc]
        found = estimate(engine, [name], self.evidence, [distribution_of(engine, [name]), *costs], samples, seed)
        chances, *by_action = found.sums
        result, errors = decision(engine, name, chances.means[0]), chances.share_errors[0]
        if loss:  # a state that no sample had may still be the one that costs the most
            unseen = abs(loss.costs - (loss.costs @ chances.means[0])[:, None]) * errors
            errors = np.maximum([sums.errors.item() for sums in by_action], unseen.max(1))
        result.errors = dict(zip(result.losses, errors.tolist()))
        return result.estimated_from(found.effective)


@dataclass(eq=False, repr=False)
class Decision(Answer):
    best: str
    amounts: dict[str, float]  # by option: its expected loss, or utility
    errors: dict[str, float] | None = None
    is_loss: bool = True

    def __post_init__(self) -> None:
        self.part, self.measure = ("action", "expected loss") if self.is_loss else ("option", "expected utility")

    @property
    def losses(self) -> dict[str, float]:
        return ByName({name: amount if self.is_loss else 0 - amount for name, amount in self.amounts.items()})

    @property
    def utilities(self) -> dict[str, float]:
        return ByName({name: 0 - loss for name, loss in self.losses.items()})

    def set_zero_errors(self) -> None:
        self.errors = dict.fromkeys(self.amounts, 0.0)

    def fields(self) -> dict[str, Any]:
        amounts = {"losses" if self.is_loss else "utilities": self.amounts}
        return {"best": self.best} | amounts | present(errors=self.errors)

    def answer_blocks(self) -> list[Block]:
        rows = []
        for option, amount in self.amounts.items():
            error = digits.standard_error(self.errors[option] if self.errors else None)
            rows.append([option, digits.number(amount), *error, "<- best" if option == self.best else ""])
        return [Block(self.title, [self.part, self.measure], rows)]

    def interval_fields(self, bounds: np.ndarray) -> dict[str, Any]:
        return {"intervals": ByName(dict(zip(self.amounts, map(tuple, bounds.tolist()))))}

    def answer_frame(self) -> Frame:
        return super().answer_frame()._replace(best=list(self.amounts).index(self.best))

    def quantities(self) -> dict[str, Quantity]:
        return {"best": Quantity(self.best)} | self.measured(self.amounts, self.errors)


@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTable(Values):
    """The expected utilities, with axes for what the decision knows and the query leaves open, and then for itself."""

    choices: np.ndarray  # (*given): the index of the best option

    measure = "expected utility"

    @property
    def best(self) -> np.ndarray:
        """(*given): the best option, or None where those states are impossible."""
        return np.array([*self.states[-1], None])[np.where(np.isnan(self.values[..., 0]), -1, self.choices)]

    @property
    def utilities(self) -> dict[str, np.ndarray]:
        return ByName(dict(zip(self.states[-1], np.moveaxis(self.values, -1, 0))))

    def fields(self) -> dict[str, Any]:
        return super().fields() | {"best": self.best, "utilities": self.utilities}

    def answer_blocks(self) -> list[Block]:
        *given, decision = self.axes
        cases = zip(combinations(given), self.values.reshape(self.choices.size, -1), self.best.flat)
        rows = [[*key, *map(digits.number, values), best] for key, values, best in cases if best is not None]
        header = [*self.given, *(stated(decision.name, option) for option in decision.states), "best"]
        return [Block(self.title, header, rows)]


def decision(engine: Engine, name: str, chances: np.ndarray) -> Decision:
    """Without a `loss` block, the actions are the states, at 0-1 loss."""
    loss = engine.network.losses.get(name)
    if loss:
        actions, losses, best = loss.actions, loss.costs @ chances, loss.best(chances)
    else:
        actions, losses, best = engine.network.variables[name].states, 1 - chances, most_probable(chances)
    return Decision(actions[best], dict(zip(actions, losses.tolist())))
