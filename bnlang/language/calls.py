"""Queries and asserts whose names and states have been looked up. Each query's module says what it takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from bnlang.core import Network, Variable
from bnlang.core.expressions import Expression, Lookup, Real
from bnlang.core.findings import Event, Finding, Had, Observed, Temporary
from bnlang.core.graph import reachable
from bnlang.errors import BnError, Place, TooLarge
from bnlang.language.diagnostics import SourceError, Spanned
from bnlang.language.spelling import shown
from bnlang.language.tree import only

FORMULA_OF_QUERIES = ""  # the name under which it is registered


@dataclass(frozen=True)
class CheckedFormula:
    text: str
    expression: Expression
    queries: Mapping[str, Any] = field(default_factory=dict)  # in a formula of queries, what its names stand for

    def __str__(self) -> str:
        return self.text


# A variable, variables in braces, part of an event, or a formula
Argument = str | list[str] | Finding | CheckedFormula


def temporary(network: Network, text: str, formula: Expression, is_condition: bool = False) -> Temporary:
    """A variable that this formula defines, named after its text."""
    label = f"({text})"
    while label in network.variables:
        label += "'"
    name = Temporary(label)
    name.formula = formula
    from bnlang.cpds.formulas.define import define

    name.variable, name.cpd = define(label, formula, is_condition, network.variables, network.positions)
    return name


class CheckedCall(NamedTuple):
    """`name(asked | given, evidence)`, from text or from a method of `Model`, so that both get the same checks."""

    network: Network
    name: str
    asked: tuple[Argument, ...]
    given: tuple[str, ...] = ()  # variables after the bar that have no value
    evidence: tuple[Finding, ...] = ()
    is_starred: bool = False  # `*` stands for what is asked
    text: str = ""  # as typed
    spans: Sequence[Spanned] = ()  # of each of `asked`, `given` and `evidence`, and then of the whole call
    imposed: tuple[Observed, ...] = ()  # for each of `given` that is in `do(...)`: that finding, at no state yet

    def __str__(self) -> str:
        if self.text:
            return self.text
        asked = "*" if self.is_starred else ", ".join(map(_spelled, self.asked))
        given = ", ".join(map(str, self.given + self.evidence))
        return f"{self.name}({asked} | {given})" if given else f"{self.name}({asked})"

    def mistake(self, position: int | None, cause: str, mend: str = "", kind: type[BnError] = BnError) -> BnError:
        """An error at the argument in this position, or with None at the whole call."""
        if not self.spans or kind is not BnError:
            return kind(cause, mend)
        return SourceError(self.spans[-1 if position is None else position], cause, mend)

    def variable(self, name: str) -> Variable:
        return name.variable if isinstance(name, Temporary) else self.network.variables[name]

    @property
    def asked_names(self) -> list[str]:
        """The variables in what is asked, and those left open."""
        names = list(self.given)
        for argument in self.asked:
            if isinstance(argument, str):
                names.append(argument)
            elif not isinstance(argument, CheckedFormula):
                names += argument if isinstance(argument, list) else [argument.variable]
        return names

    def formula(self) -> CheckedFormula:
        """The one formula asked about."""
        self._refuse_nothing()
        if len(self.asked) > 1:
            mend = "ask about each on its own; evidence goes after the `|`"
            raise self.mistake(1, f"`{self.name}` is about one formula", mend)
        argument = self.asked[0]
        if isinstance(argument, CheckedFormula):
            return argument
        variable = self.variable(self.name_at(0))
        variable.refuse_text()
        if variable.is_real:
            return CheckedFormula(variable.name, Real(variable.name))
        if not (values := variable.truths or variable.numbers):
            raise self.mistake(0, f"{shown(variable.name)} has no value, as its states are not numbers")
        return CheckedFormula(variable.name, Lookup(variable.name, values))

    def define(self, part: Expression, index: int) -> Temporary:
        """A temporary variable for the formula asked about, or for one of its terms."""
        formula = self.formula()
        text = formula.text if part is formula.expression else f"term {index + 1} of {formula.text}"
        try:
            return temporary(self.network, text, part)
        except BnError as error:
            cause, mend = error.problems[0][:2]
            raise self.mistake(0, cause, mend, TooLarge if isinstance(error, TooLarge) else BnError) from None

    @property
    def is_event(self) -> bool:
        """Whether something is asked, and all of it is findings."""
        return bool(self.asked) and all(isinstance(argument, tuple) for argument in self.asked)

    def names(self, with_given: bool = False) -> tuple[str, ...]:
        """The variables asked about: one or more, and all different."""
        self._refuse_nothing()
        names = tuple(map(self.name_at, range(len(self.asked))))
        if not with_given:
            self.refuse_given()
        if len(named := names + self.given) > 1:
            self.refuse_repeats(named, range(len(named)))
        return names

    def name_at(self, position: int) -> str:
        argument = self.asked[position]
        if isinstance(argument, str):
            return argument
        if isinstance(argument, list | CheckedFormula):
            raise self.mistake(position, "expected the name of a variable", "list names without braces or formulas")
        raise self._has_state(position, argument.variable)

    def sides(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Two variables or sets of variables, none of which is named twice in the query."""
        left, right = (
            tuple(one) if isinstance(one, list) else (self.name_at(at),) for at, one in enumerate(self.asked)
        )
        if not (left and right):
            raise self.mistake(int(bool(left)), "this set has no variables", "name at least one")
        positions = [0] * len(left) + [1] * len(right) + [*range(2, 2 + len(self.given))]
        self.refuse_repeats([*left, *right, *self.given], positions)
        return left, right

    def discrete_name(self, why: str) -> str:
        """The one variable asked about. `why` is the reason that it cannot be real."""
        if len(self.asked) > 1:
            raise self.mistake(
                1, f"`{self.name}` is about one variable", "ask about each on its own; evidence goes after the `|`"
            )
        names = self.names()
        self.require_discrete(names, why)
        return names[0]

    def event(self) -> Event:
        """What is asked, as findings that hold together. In Python there may be none, which is certain."""
        if self.text:
            self._refuse_nothing()
        self.refuse_given()
        for position, argument in enumerate(self.asked):
            if isinstance(argument, str | list):
                raise self.mistake(position, "expected a variable and its state", "write `x=a`")
        return self.asked  # type: ignore[return-value]

    def discrete_event(self, why: str) -> tuple[Finding, ...]:
        event = self.event()
        self.require_discrete([part.variable for part in event], why)
        return event

    def require_discrete(self, names: Sequence[str], why: str) -> None:
        for position, name in enumerate(names):
            self.variable(name).refuse_text()
            if self.variable(name).is_real:
                mend = f"ask `P({shown(name)} | ...)` for its mean and sd, or learn the model again with it `in bins 5`"
                raise self.mistake(position, f"{why}, and {shown(name)} is real", mend)

    def refuse_given(self) -> None:
        if self.given:
            name = shown(self.given[0])
            raise self.mistake(len(self.asked), f"this does not say what {name} is", f"write `{name}=VALUE`")

    @property
    def is_counterfactual(self) -> bool:
        return Had in map(type, self.evidence)

    def refuse_counterfactual(self, why: str) -> None:
        if self.is_counterfactual:
            position = len(self.asked) + len(self.given) + [*map(type, self.evidence)].index(Had)
            raise self.mistake(position, f"`{self.name}` {why}, so it takes no `had`", "ask `P` or `E`, or use `do`")

    def open_in_counterfactual(self) -> tuple[str, ...]:
        """What `*` stands for: all but the variables that are set, or that were seen and that `had` cannot change."""
        known = only(Observed, self.evidence)
        below = reachable(self.network.children, (one.variable for one in only(Had, known)))
        given = {one.variable for one in known if one.intervened or one.variable not in below}
        return tuple(name for name in self.network.variables if name not in given)

    def refuse_evidence(self) -> None:
        if self.imposed:
            raise self._has_state(
                len(self.asked) + self.given.index(self.imposed[0].variable), self.imposed[0].variable
            )
        if self.evidence:
            raise self._has_state(len(self.asked) + len(self.given), self.evidence[0].variable)

    def refuse_repeats(self, names: Sequence[str], positions: Sequence[int]) -> None:
        seen = set()
        for name, position in zip(names, positions):
            if name in seen:
                raise self.mistake(position, f"{shown(name)} is in this query twice", "keep one of them")
            seen.add(name)

    def _refuse_nothing(self) -> None:
        if not self.asked:
            mend = "name a variable in place of `*`" if self.is_starred else "name at least one variable"
            raise self.mistake(None, f"this does not say what `{self.name}` is about", mend)

    def _has_state(self, position: int, name: str) -> BnError:
        if isinstance(name, Temporary):
            return self.mistake(position, "this takes a variable, and not a condition", "give it a name with `:=`")
        return self.mistake(position, "this takes a variable, without a state", f"write `{shown(name)}` alone")


class Registered(Protocol):
    @property
    def takes_formula(self) -> bool:
        """Whether what it asks about is a number, as in `E(a + b)`, and not variables or an event."""

    def __call__(self, call: CheckedCall) -> Any:
        """The query that the call is."""


Registry = Mapping[str, Registered]  # by name. Queries lie above the language, which is handed this


class Comparison(NamedTuple):
    """`assert P(a=y) < 0.5`. Each side is a number, or a query that gives one."""

    text: str
    place: Place
    left: Any
    operator: str  # <, <=, >, >= or ~=
    right: Any
    tolerance: float = 1e-9  # for ~=: half a unit in the last decimal written

    @property
    def needs_tables(self) -> bool:
        return True


class Claim(NamedTuple):
    """`assert independent(a, b)`."""

    text: str
    place: Place
    query: Any

    @property
    def needs_tables(self) -> bool:
        return self.query.needs_tables


class Junction(NamedTuple):
    """`assert A and B`, `assert A or B`, or `assert not A`."""

    text: str
    place: Place
    operator: str
    parts: Sequence[Assertion]

    @property
    def needs_tables(self) -> bool:
        return any(part.needs_tables for part in self.parts)


Assertion = Comparison | Claim | Junction


class Unrolled(NamedTuple):
    """A query or an assert on a model with time, and the steps of that model which it is about."""

    question: Any
    network: Network

    def __getattr__(self, name: str) -> Any:
        return getattr(self.question, name)


def _spelled(argument: Argument) -> str:
    return f"{{{', '.join(argument)}}}" if isinstance(argument, list) else str(argument)
