"""What can be said of one variable, as evidence or as part of an event. States are indices here.

Each finding keeps its `text`, as a person would write it, for titles and messages.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnlang.core.expressions import are_equal

if TYPE_CHECKING:
    from bnlang.core.cpd import CPD
    from bnlang.core.expressions import Expression
    from bnlang.core.variables import Variable


class Temporary(str):
    """The name of a variable that a query defines for itself, as `(a=x or b=y)`. It stands wherever a name does.

    It carries its definition, which is added to the network just before the query is answered.
    """

    formula: Expression
    variable: Variable
    cpd: CPD


class Observed(NamedTuple):
    """`x=a`, or `do(x=a)`."""

    text: str
    variable: str
    value: float  # a state's index, or a real variable's number
    intervened: bool = False

    def holds(self, values: Any) -> Any:
        return are_equal(values, self.value) if isinstance(self.value, float) else values == self.value

    def __str__(self) -> str:
        return self.text


class Had(Observed):
    """`had(x=a)`: an intervention in the world that is asked about, and not in the one that the evidence is from."""

    __slots__ = ()


INTERVENTIONS: dict[str, type[Observed]] = {"do": Observed, "had": Had}


class Weighted(NamedTuple):
    """`x!=a` and `x in {a, b}` as zeros and ones, or a likelihood `x ~ [0.8, 0.2]`."""

    text: str  # empty for a likelihood given in Python, whose numbers are spelled only if they are shown
    variable: str
    weights: np.ndarray  # (states,)

    def holds(self, states: Any) -> Any:
        return self.weights[states] > 0

    def __str__(self) -> str:
        return self.text or f"{self.variable} ~ {self.weights.tolist()}"


# `Observed` from a tuple of all its fields, in half the time of its constructor: for the loops that read evidence.
observation: Callable[[tuple[str, str, float, bool]], Observed] = partial(tuple.__new__, Observed)

Finding = Observed | Weighted
Event = tuple[Finding, ...]
