"""Questions, as plain data that has been checked against a network. States are indices here."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bnlang.errors import Place

# Each finding and query keeps its `text`, as a person would write it, for titles and messages.


class Observed(NamedTuple):
    """`x=a`, or `do(x=a)`."""

    text: str
    variable: str
    value: float  # a state's index, or a real variable's number
    intervened: bool = False


class Weighted(NamedTuple):
    """`x!=a` and `x in {a, b}` as zeros and ones, or a likelihood `x ~ [0.8, 0.2]`."""

    text: str
    variable: str
    weights: np.ndarray  # (states,)


class Tail(NamedTuple):
    """`length > 4`: a real variable lies between two bounds, one of them infinite. An event, never evidence."""

    text: str
    variable: str
    low: float
    high: float
    closed: bool = False  # <= or >=, which differs only for a variable that has one value

    def holds(self, values: Any) -> Any:
        if self.closed:
            return (self.low <= values) & (values <= self.high)
        return (self.low < values) & (values < self.high)


Finding = Observed | Weighted
Event = tuple[Observed | Weighted | Tail, ...]


class DistributionQuery(NamedTuple):
    """`P(r, f | w, m=0)`: `variables` are r and f, and `given` is w."""

    text: str
    variables: tuple[str, ...]
    given: tuple[str, ...] = ()
    evidence: tuple[Finding, ...] = ()


class EventQuery(NamedTuple):
    """`P(r=0, f!=1 | p=0)`. With a real variable at a number, it is a density."""

    text: str
    event: Event
    evidence: tuple[Finding, ...] = ()


class MarginalsQuery(NamedTuple):
    text: str
    evidence: tuple[Finding, ...] = ()


class MapQuery(NamedTuple):
    text: str
    variables: tuple[str, ...] | None  # None for `*`
    evidence: tuple[Finding, ...] = ()


class DecideQuery(NamedTuple):
    text: str
    variable: str
    evidence: tuple[Finding, ...] = ()


class IndependentQuery(NamedTuple):
    text: str
    left: tuple[str, ...]
    right: tuple[str, ...]
    given: tuple[str, ...] = ()


class IndependenciesQuery(NamedTuple):
    text: str
    variables: tuple[str, ...]


class ExplainQuery(NamedTuple):
    text: str
    outcome: Finding  # on a discrete variable
    evidence: tuple[Finding, ...] = ()


class InformationQuery(NamedTuple):
    text: str
    variable: str
    evidence: tuple[Finding, ...] = ()


class SensitivityQuery(NamedTuple):
    text: str
    event: tuple[Finding, ...]  # on discrete variables
    evidence: tuple[Finding, ...] = ()


Query = (
    DistributionQuery
    | EventQuery
    | MarginalsQuery
    | MapQuery
    | DecideQuery
    | IndependentQuery
    | IndependenciesQuery
    | ExplainQuery
    | InformationQuery
    | SensitivityQuery
)


class Comparison(NamedTuple):
    """`assert P(a=y) < 0.5`."""

    text: str
    place: Place
    left: EventQuery | float
    operator: str  # <, <=, >, >= or ~=
    right: EventQuery | float
    tolerance: float = 1e-9  # for ~=: half a unit in the last decimal written


class IndependenceClaim(NamedTuple):
    """`assert independent(a, b)`, or `assert not independent(a, b)`."""

    text: str
    place: Place
    query: IndependentQuery
    expected: bool


Assertion = Comparison | IndependenceClaim
