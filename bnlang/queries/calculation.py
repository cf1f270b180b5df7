"""`P(ok=yes | do(drug=A)) - P(ok=yes | do(drug=B))`: a formula of queries that give numbers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnlang.core.expressions import Expression, evaluate, why_undefined
from bnlang.cpds.formulas.decomposition import aligned
from bnlang.errors import BnError, clipped, listing, stated
from bnlang.language.calls import CheckedCall
from bnlang.queries.common.query import Answer, Ask, Composite, Query
from bnlang.queries.common.values import Value, Values


def read(call: CheckedCall) -> Calculation:
    argument = call.formula()
    return Calculation(call, argument.expression, argument.queries)


@dataclass
class Calculation(Composite):
    formula: Expression
    queries: Mapping[str, Query]  # by the names that stand for their answers in the formula

    @property
    def gives(self) -> type:  # type: ignore[override]
        return float if all(query.gives is float for query in self.queries.values()) else np.ndarray

    def combine(self, ask: Ask) -> Answer:
        """Tables are matched by their open variables."""
        found: dict[str, Any] = {name: ask(query) for name, query in self.queries.items()}
        axes = {axis.name: axis for answer in found.values() if isinstance(answer, Values) for axis in answer.axes}

        def spread(answer: Any, one: str, many: str) -> Any:
            if not isinstance(answer, Values):
                return getattr(answer, one, None)
            values = getattr(answer, many)
            return None if values is None else aligned(values, answer.variables, tuple(axes))

        values = {name: spread(answer, "value", "values") for name, answer in found.items()}
        errors = {name: spread(answer, "error", "errors") for name, answer in found.items()}
        result = evaluate(self.formula, values)
        for name, answer in found.items() if not np.all(abs(result) > 0) else ():
            if math.isfinite(getattr(answer, "log", -math.inf)) and not answer.value:  # it has underflowed
                raise BnError(f"{clipped(name)} is too small for a formula", "ask for it alone, which gives its log")
        self._require_defined(result, values, axes)
        error = self._error(result, values, {name: error for name, error in errors.items() if error is not None})
        if axes:
            return Values(tuple(axes.values()), result, tuple(axes), error)
        return Value(float(result), error=None if error is None else float(error))

    def combine_draws(self, answers: Sequence[Any], draws: Sequence[Any]) -> np.ndarray:
        scopes = [("", *getattr(answer, "variables", ())) for answer in answers]  # the draws come first
        axes = tuple(dict.fromkeys(name for scope in scopes for name in scope))
        values = {
            name: aligned(numbers.reshape(-1, *np.shape(getattr(answer, "values", 0))), scope, axes)
            for name, answer, numbers, scope in zip(self.queries, answers, draws, scopes)
        }
        return evaluate(self.formula, values).reshape(len(draws[0]), -1)

    def _require_defined(self, result: np.ndarray, values: Mapping[str, Any], axes: Mapping[str, Any]) -> None:
        """It may be undefined only where one of its queries is, as the states of the open variables are impossible."""
        is_possible = ~np.isnan(sum(values.values()))
        for place in map(tuple, np.argwhere(np.isnan(result) & is_possible)[:1]):
            case = {name: np.broadcast_to(value, result.shape)[place] for name, value in values.items()}
            states = [stated(name, axis.states[state]) for (name, axis), state in zip(axes.items(), place)]
            cause = f"{clipped(self.text)} {why_undefined(self.formula, case)[1]}"
            raise BnError(f"{cause} where {listing(states)}" if states else cause)

    def _error(self, result: np.ndarray, values: Mapping[str, Any], errors: Mapping[str, Any]) -> np.ndarray | None:
        """By the delta method, with the steeper side's slope over one error. Each estimate has samples of its own."""
        variance = 0 * result
        for name, error in errors.items():
            sides = [evaluate(self.formula, {**values, name: values[name] + step}) for step in (error, -error)]
            variance = variance + np.fmax(*((side - result) ** 2 for side in sides))
        return np.sqrt(variance) if errors else None
