"""`P(letter=good | iq)`, `E(gain | do(quit))`: a query that is asked once for each state of the variables left open."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from bnlang.core import Variable
from bnlang.core.findings import Observed
from bnlang.errors import ImpossibleEvidence, TooLarge, stated
from bnlang.language.calls import CheckedCall
from bnlang.language.spelling import shown
from bnlang.queries.common.query import Answer, Ask, Composite, Query
from bnlang.results.blocks import MOST_ROWS
from bnlang.system.reporting import progress


def for_each_state(call: CheckedCall, read: Callable[[CheckedCall], Query]) -> ForEachState:
    """`read` makes the query of a call that leaves nothing open."""
    call.refuse_repeats(call.given, range(len(call.asked), len(call.asked) + len(call.given)))
    refuse_open_reals(call)
    axes = tuple(map(call.variable, call.given))
    if (count := math.prod(len(axis.states) for axis in axes)) > MOST_ROWS:
        cause = f"the open variables have {count:,} combinations of states, and the limit is {MOST_ROWS:,}"
        raise call.mistake(None, cause, "give some of them a state", TooLarge)
    imposed = {finding.variable: finding for finding in call.imposed}
    patterns = tuple(imposed.get(name, Observed("{}", name, 0)) for name in call.given)
    return ForEachState(call, read(call._replace(given=(), imposed=())), axes, patterns)


def refuse_open_reals(call: CheckedCall) -> None:
    for position, name in enumerate(call.given, len(call.asked)):
        if call.variable(name).is_real:
            cause = f"{shown(name)} is real, so there is no answer for each of its states"
            raise call.mistake(position, cause, f"give its number, as in `{shown(name)}=4.2`, or a range")


@dataclass
class ForEachState(Composite):
    query: Any  # one that has `evidence`
    axes: tuple[Variable, ...]
    patterns: tuple[Observed, ...]  # for each axis, its finding at any state, with `{}` in the text for `x=a`

    @property
    def gives(self) -> type | None:  # type: ignore[override]
        return np.ndarray if self.query.gives is float else None

    def combine(self, ask: Ask) -> Answer:
        cases = [
            [
                pattern._replace(text=pattern.text.format(stated(axis.name, label)), value=state)
                for state, label in enumerate(axis.states)
            ]
            for axis, pattern in zip(self.axes, self.patterns)
        ]
        found: list[Any] = []
        with progress("states", math.prod(map(len, cases)), " states") as advance:
            for case in product(*cases) if all(cases) else [()]:  # before learning, the query says what is missing
                try:
                    found.append(ask(replace(self.query, evidence=(*case, *self.query.evidence))))
                except ImpossibleEvidence as error:
                    found.append(None)
                    impossible = error
                advance(1)
        first = next((one for one in found if one is not None), None)
        if first is None:
            raise impossible
        return first.stacked(self.axes, found)

    def combine_draws(self, answers: Sequence[Any], draws: Sequence[Any]) -> np.ndarray:
        undefined = np.nan * next(one for one in draws if one is not None)
        return np.hstack([undefined if one is None else one for one in draws])
