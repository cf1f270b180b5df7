"""The numbers of a table, decoded in bulk. Where one of them stands is worked out only for an error."""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from bnlang.errors import BnError, clipped
from bnlang.network import Variable

_WORD = re.compile(r"\S+")


class Rows(NamedTuple):
    """A full table, not yet checked: the child's axis is the fastest, and the first parent's the slowest."""

    numbers: array[float] | np.ndarray  # flat
    at: Callable[[int], int]  # where the row with this index is written


class Mistake(Exception):
    """A mistake in a table, with its position. `Draft` turns it into a problem of its node."""

    def __init__(self, cause: str, at: int, mend: str = "") -> None:
        self.cause, self.at, self.mend = cause, at, mend


class Words(NamedTuple):
    """Words with only white space between them, and the position of the text."""

    text: str
    at: int

    def position(self, index: int) -> int:
        return self.at + next(islice(_WORD.finditer(self.text), index, None)).start()

    def numbers(self) -> array[float]:
        numbers = array("d")
        words = self.text.split()
        try:
            numbers.extend(map(float, words))
        except ValueError:
            raise Mistake(f"has {clipped(words[len(numbers)])} for a number", self.position(len(numbers))) from None
        return numbers

    def child_fastest(self, family: Sequence[Variable]) -> Rows:
        width = len(family[-1].states)
        return Rows(self._whole_table(family), lambda row: self.position(row * width))

    def child_slowest(self, family: Sequence[Variable]) -> Rows:
        columns = np.reshape(self._whole_table(family), (len(family[-1].states), -1))
        return Rows(columns.T.ravel(), self.position)

    def _whole_table(self, family: Sequence[Variable]) -> array[float]:
        numbers = self.numbers()
        check_count(len(numbers), family, "numbers", self.position(0) if numbers else self.at)
        return numbers


def shape(variables: Sequence[Variable]) -> list[int]:
    return [len(variable.states) for variable in variables]


def check_count(count: int, axes: Sequence[Variable], things: str, at: int) -> None:
    """Refuse a list that has not one entry for each combination of these variables' states."""
    sizes = shape(axes)
    if count != math.prod(sizes):
        states = " × ".join(f"{size} of {clipped(axis.name)}" for size, axis in zip(sizes, axes))
        raise Mistake(
            f"has {count:,} {things}, and needs {math.prod(sizes):,}", at, states and f"the states are {states}"
        )


def row_name(parents: Sequence[Variable], row: int) -> str:
    """` for a=low, b=yes`, or nothing for a root's only row."""
    indices = np.unravel_index(row, shape(parents))
    pairs = [f"{clipped(parent.name)}={clipped(parent.states[index])}" for parent, index in zip(parents, indices)]
    return f" for {', '.join(pairs)}" if pairs else ""


def state_index(variable: Variable, label: str, at: int) -> int:
    try:
        return variable.index(label)
    except BnError as error:
        problem = error.problems[0]
        raise Mistake(f"is wrong: {problem.cause}", at, problem.mend) from None
