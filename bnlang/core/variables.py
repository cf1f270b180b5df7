"""A variable: its kind, its states, how a user's value names one of them, and what people wrote about it."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bnlang.core.labels import BOOLEANS, NUMBER, canonical_label, label_text, number_label
from bnlang.errors import BnError, TooLarge, clipped, listing, suggestion

MAX_STATES = 100_000
_TRUTHS = (["no", "yes"], ["false", "true"], ["0", "1"])


class Kind(Enum):
    OPEN = "open"  # learning finds the kind and the states
    DISCRETE = "discrete"
    BINS = "bins"
    REAL = "real"
    WORDS = "words"
    PIECES = "pieces"  # for inference alone: whether a real variable is below the first cut, at it, and so on


@dataclass(frozen=True)
class Variable:
    """`Variable(name)` is open and `Variable(name, Kind.REAL)` real; `discrete` and `binned` make the others."""

    name: str
    kind: Kind = Kind.OPEN
    states: tuple[str, ...] = ()  # empty for a real variable, and until learning has found them
    cuts: tuple[float, ...] = ()
    wanted_bins: int = 0  # for `bins 5`, whose cuts learning has yet to pick

    @classmethod
    def discrete(cls, name: str, states: Iterable[object]) -> Variable:
        """Text states keep their spelling; numbers and booleans take their canonical one."""
        labels = tuple(map(label_text, states))
        check_state_count(name, len(labels))
        if len(set(labels)) < len(labels):
            repeated = next(label for label, count in Counter(labels).items() if count > 1)
            raise BnError(f"{clipped(name)} has the state {clipped(repeated)} twice", "keep one of them")
        return cls(name, Kind.DISCRETE, labels)

    @classmethod
    def binned(cls, name: str, cuts: Iterable[float], has_blank: bool = False) -> Variable:
        """With no cuts, as for a constant column, there is the one bin `all`. A state for blanks follows the bins."""
        edges = tuple(map(float, cuts))
        check_state_count(name, len(edges) + 1)
        if not all(map(math.isfinite, edges)) or any(low >= high for low, high in pairwise(edges)):
            raise BnError(f"the cuts of {clipped(name)} must be finite and rise", "sort them, and drop any repeat")
        texts = [number_label(edge) for edge in edges]
        between = (f"{low}..{high}" for low, high in pairwise(texts))
        bins = (f"<{texts[0]}", *between, f">={texts[-1]}") if edges else ("all",)
        return cls(name, Kind.BINS, (*bins, "") if has_blank else bins, edges)

    @property
    def is_real(self) -> bool:
        return self.kind is Kind.REAL

    @property
    def is_text(self) -> bool:
        return self.kind is Kind.WORDS

    @property
    def has_blank(self) -> bool:
        """Whether its last state is `""`, which makes an empty cell a finding."""
        return self.states[-1:] == ("",)

    @property
    def is_ordered(self) -> bool:
        """Whether its states are bins, or numbers that rise."""
        return bool(self.cuts or self.numbers) and all(low < high for low, high in pairwise(self.numbers))

    @property
    def has_domain(self) -> bool:
        """Whether its values are known: it is real or text, or has its states."""
        return bool(self.states) or self.is_real or self.is_text

    @property
    def domain(self) -> tuple[Kind, tuple[str, ...], int]:
        """What two variables have in common if one `var` statement could declare both."""
        return self.kind, self.states, self.wanted_bins

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each state's index, by its exact spelling."""
        return {state: index for index, state in enumerate(self.states)}

    @cached_property
    def numbers(self) -> tuple[float, ...]:
        """Each state's value, if all are numbers."""
        are_numbers = all(NUMBER.fullmatch(state) and math.isfinite(float(state)) for state in self.states)
        return tuple(map(float, self.states)) if are_numbers else ()

    @cached_property
    def truths(self) -> tuple[float, ...]:
        """1 for the state that means yes and 0 for the other, if the variable is a condition by itself."""
        labels = [canonical_label(state).lower() for state in self.states[:3]]
        pair = sorted(labels)
        return tuple(float(label == pair[1]) for label in labels) if pair in _TRUTHS else ()

    def matches(self, value: Any) -> list[int]:
        """The state spelt as this label, or else all of equal value: `1.0` matches `1`, and `True` matches `true`."""
        label = label_text(value)
        if label in self.positions:
            return [self.positions[label]]
        equal = self._by_value.get(_value_key(label), [])
        if not equal and isinstance(value, BOOLEANS):
            return self.matches(int(value))
        return equal

    @cached_property
    def _by_value(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, state in enumerate(self.states):
            found.setdefault(_value_key(state), []).append(index)
        return found

    def find(self, value: Any) -> int | None:
        """The index of the only state that a label, number or boolean matches. A number falls into its bin."""
        if type(value) is str and value in self.positions:
            return self.positions[value]
        if self.kind is Kind.BINS and self.states and (number := _finite(value)) is not None:
            return None if isinstance(value, BOOLEANS) else bisect_right(self.cuts, number)
        found = self.matches(value)
        return found[0] if len(found) == 1 else None

    def index(self, value: Any) -> int:
        """As `find`, or an error that lists the states."""
        found = self.find(value)
        if found is not None:
            return found
        name, label = clipped(self.name), clipped(label_text(value))
        if self.is_real:
            raise BnError(f"{name} is real, so it has no state {label}")
        self.refuse_text()
        if not self.states:
            raise BnError(f"the states of {name} are not known yet", "declare them with `var`, or learn the model")
        if equal := [self.states[index] for index in self.matches(value)]:
            raise BnError(f"{label} could be any of the states {listing(equal)} of {name}", "spell it as one of them")
        raise BnError(f"{name} has no state {label}", suggestion(label, self.states, "states"))

    def refuse_text(self) -> None:
        if self.is_text:
            name = clipped(self.name)
            raise BnError(f"{name} is free text, which can only be evidence", f'give it as in `{name}="some words"`')

    def encode(self, value: Any) -> Any:
        """A user's value as the engine takes it: a state's index, a real variable's finite number, or a text's bag."""
        if self.kind is Kind.WORDS:
            from bnlang.core.bags import Bags

            return Bags.of([label_text(value)])
        if not self.is_real:
            return self.index(value)
        number = _finite(value)
        if number is None:
            raise BnError(f"{clipped(self.name)} is real, and {clipped(label_text(value))} is not a finite number")
        return number


def code_type(states: int) -> type[np.signedinteger]:
    """The narrowest type for a column of states' indices, with -1 for a missing cell."""
    return np.int8 if states <= 2**7 else np.int16 if states <= 2**15 else np.int32


def check_state_count(name: str, count: int) -> None:
    if count < 1:
        raise BnError(f"{clipped(name)} has no states", "give it at least one")
    if count > MAX_STATES:
        cause = f"{clipped(name)} has {count:,} states, and the limit is {MAX_STATES:,}"
        raise TooLarge(cause, "group its labels, or declare it `in real` or `in bins`")


def check_text_edge(parent: Variable, child: Variable) -> None:
    source, text = clipped(parent.name), clipped(child.name)
    if parent.is_text:
        raise BnError(f"{source} is free text, so it cannot be a parent of {text}", f"write `{text} -> {source}`")
    if child.is_text and parent.is_real:
        cause = f"{source} is real, and the parents of free text such as {text} must be discrete"
        raise BnError(cause, f"declare `var {source} in bins 5`")


def _value_key(label: str) -> str:
    return label.lower() if label.lower() in ("false", "true") else canonical_label(label)


def _finite(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


class Description(NamedTuple):
    title: str = ""  # one line; in a .bn file, the comment beside
    note: str = ""  # any number of lines; there, the comments above

    def __str__(self) -> str:
        return "\n".join(filter(None, self))


Descriptions = Mapping[str | None, Description]  # by variable; the network's own is under None
NO_DESCRIPTION = Description()


def printable(text: str) -> str:
    """With plain line ends, and nothing that XML or a comment could not hold. A byte that was not decoded is marked."""
    lines = (re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", line).rstrip() for line in text.splitlines())
    return re.sub(r"[\ud800-\udfff]", "\ufffd", "\n".join(lines))
