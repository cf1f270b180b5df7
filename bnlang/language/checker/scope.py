"""Looking up the variables and states that a text names."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from bnlang.core import Kind, Network, Variable
from bnlang.core.plates import split_member
from bnlang.errors import clipped, counted, listing, suggestion
from bnlang.language.checker.number_reader import NO_CONSTANTS, Constants, number_of
from bnlang.language.diagnostics import AlreadyReported, MissingState, SourceError, at
from bnlang.language.spelling import shown
from bnlang.language.tree import Braces, Formula, Node, Relation, Vector, Word, is_number


class Scope(NamedTuple):
    """The variables and constants that a text can name.

    A `doubtful` name is in a statement that has an error, so it is not also reported as undeclared.
    """

    variables: Mapping[str, Variable]
    doubtful: Collection[str] = ()
    constants: Constants = NO_CONSTANTS

    @classmethod
    def of(cls, network: Network, doubtful: Collection[str] = ()) -> Scope:
        return cls(network.variables, doubtful, network.constants)

    def number(self, node: Node) -> float:
        """The value of a formula of constants."""
        return number_of(node, self.constants)

    def variable(self, node: Node, may_be_text: bool = False) -> Variable:
        name = name_of(node)
        found = self.variables.get(name)
        if name in self.doubtful and not (found and found.has_domain):
            raise AlreadyReported
        if found is None:
            raise SourceError(
                node, f"there is no variable {shown(name)}", suggestion(name, self.variables, "variables")
            )
        if found.is_text and not may_be_text:
            at(node, found.refuse_text)
        return found

    def settled(self, word: Word) -> Variable:
        """A variable whose states are declared, or that is real, so that numbers can be written for it."""
        found = self.variables.get(word.text)
        if found and found.has_domain:
            return found
        if word.text in self.doubtful:
            raise AlreadyReported
        name = shown(word.text)
        if found and found.kind is Kind.BINS:
            mend = f"give its cuts, as `var {name} in bins [CUT, ...]`, or write `= ?` to learn the table too"
            raise SourceError(word, f"learning has yet to pick the bins of {name}", mend)
        mend = f"declare `var {name} in {{STATE, ...}}` or `var {name} in real`"
        if not found and (near := suggestion(word.text, self.variables, "variables")).startswith("did you"):
            raise SourceError(word, f"there is no variable {name}", f"{near.partition('? ')[0]}? If it is new, {mend}")
        raise SourceError(word, f"these numbers need {name} declared, with its states or as real", mend)


class ShortList(MissingState):
    def __init__(self, vector: Vector, variable: Variable, cause: str, mend: str) -> None:
        super().__init__(vector, cause, mend)
        self.vector, self.variable, self.name = vector, variable, split_member(variable.name)[0]


def variable_named(network: Network, name: str) -> Variable | None:
    """For the name of indexed variables, the first of them."""
    plate = network.plates.get(name)
    return network.variables.get(next(plate.members(), "") if plate else name)


def name_of(node: Node) -> str:
    if isinstance(node, Word) and node.kind in ("name", "quoted"):
        return node.text
    needs_quotes = isinstance(node, Formula) or is_number(node)
    raise SourceError(node, "expected the name of a variable", "put it in double quotes" if needs_quotes else "")


def label_of(node: Node) -> str:
    if isinstance(node, Word) and node.kind in ("name", "quoted", "number"):
        return node.text
    mend = 'a state with signs in it goes in quotes: "0-10"' if isinstance(node, Formula | Relation) else ""
    raise SourceError(node, "expected a state: a name or a number", mend)


def state_of(variable: Variable, node: Node) -> int:
    """The index of the state that a table names. Here a bin must be named, as its row is for the whole of it."""
    label = label_of(node)
    index = at(node, variable.index, label)
    if variable.kind is Kind.BINS and label not in variable.positions:
        cause = f"{shown(variable.name)} has bins, and {clipped(label)} is not the name of one"
        raise SourceError(node, cause, f'write "{variable.states[index]}" for the bin that holds it')
    return index


def per_state(variable: Variable, node: Node) -> dict[int, Node]:
    """The entries of `[0.7, 0.3]` or `{yes: 0.7}`, by the index of their state."""
    if isinstance(node, Braces):
        return _by_state(variable, node)
    if not isinstance(node, Vector):
        raise SourceError(
            node, f"expected a number for each state of {shown(variable.name)}", "write `[1, 2]` or `{a: 1, b: 2}`"
        )
    if len(node.items) != len(variable.states):
        cause = f"this list has {counted(len(node.items), 'number')}, but {shown(variable.name)} has "
        cause, mend = cause + counted(len(variable.states), "state"), f"give one each for {listing(variable.states)}"
        if 0 < len(node.items) < len(variable.states):
            raise ShortList(node, variable, cause, mend)
        raise SourceError(node, cause, mend)
    return dict(enumerate(node.items))


def entries_of(node: Braces) -> list[tuple[Node, Node]]:
    for item in node.items:
        if not isinstance(item, Relation):
            raise SourceError(
                item, "expected `STATE: NUMBER`", "name each state, or list the numbers in square brackets"
            )
    return [(item.left, item.right) for item in node.items if isinstance(item, Relation)]


def _by_state(variable: Variable, node: Braces) -> dict[int, Node]:
    found: dict[int, Node] = {}
    for key, value in entries_of(node):
        index = state_of(variable, key)
        if index in found:
            raise SourceError(key, f"the state {clipped(variable.states[index])} is here twice", "keep one of them")
        found[index] = value
    return found
