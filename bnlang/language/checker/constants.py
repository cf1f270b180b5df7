"""Constants: their `let` statements, which may come in any order, and giving them other values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from bnlang.core import Network
from bnlang.core.expressions.distributions import DISTRIBUTIONS
from bnlang.core.graph import Cycle, reachable, topological_order
from bnlang.core.labels import number_label
from bnlang.errors import listing
from bnlang.language.checker.formula_reader import split_argument
from bnlang.language.checker.number_reader import Constants, number_of
from bnlang.language.diagnostics import SourceFile
from bnlang.language.parser.statements import parse_statements
from bnlang.language.spelling import shown, spell_name
from bnlang.language.tree import Call, Constant, Node, Word, walk


def read_constants(source: SourceFile, statements: Sequence[Constant], earlier: Constants) -> dict[str, float]:
    """The earlier ones and these. One that has an error is NaN."""
    by_name = {statement.name.text: statement for statement in statements}
    values = {**earlier, **dict.fromkeys(by_name, math.nan)}
    needs = {
        name: [word.text for word in names_in(statement.formula) if word.text in by_name]
        for name, statement in by_name.items()
    }
    for name in in_order(source, needs, {name: statement.name for name, statement in by_name.items()}, "constants"):
        formula = by_name[name].formula
        value = source.attempt(formula, number_of, formula, values)
        values[name] = math.nan if value is None else value
    return values


def names_in(formula: Node) -> Iterator[Word]:
    """The words that could name a variable or a constant: not a function's name, nor the `n` of `binomial(n=3)`."""
    fixed = set()
    for node in walk(formula):
        if isinstance(node, Call):
            fixed.add(id(node.name))
            if node.name.text in DISTRIBUTIONS:
                fixed.update(id(split_argument(item)[0]) for item in node.items)
        elif isinstance(node, Word) and node.kind in ("name", "quoted") and id(node) not in fixed:
            yield node


def in_order(source: SourceFile, needs: dict[str, list[str]], places: Mapping[str, Word], noun: str) -> list[str]:
    """Each name after those that it needs. Those in a circle are reported, and left out."""
    circular: set[str] = set()
    while True:
        try:
            return [name for name in topological_order(needs) if name not in circular]
        except Cycle as cycle:
            names = [*map(shown, cycle.names[:0:-1])]
            cause = f"the {noun} {listing(names)} are defined by each other"
            cause = f"{names[0]} is defined by itself" if len(names) == 1 else cause
            source.error(places[cycle.names[0]], cause, "give one of them a value that needs none of them")
            circular.update(cycle.names)
            needs = needs | {name: [] for name in cycle.names}


class NotingConstants(Mapping[str, float]):
    """Constants that note which of them are read. Running indices lie over them."""

    def __init__(self, constants: Constants, indices: Mapping[str, int]) -> None:
        self._constants, self._indices = constants, indices
        self.used: set[str] = set()

    def __getitem__(self, name: str) -> float:
        value = self._indices[name] if name in self._indices else self._constants[name]
        self.used.add(name)
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._constants or name in self._indices

    def __iter__(self) -> Iterator[str]:
        return iter({**self._constants, **self._indices})

    def __len__(self) -> int:
        return sum(1 for _ in self)


def with_constants(text: str, values: Mapping[str, float]) -> str:
    """A model's text, with these numbers in its `let` statements."""
    source = SourceFile(text, "")
    lets = (one for one in parse_statements(source) if isinstance(one, Constant) and one.name.text in values)
    return source.edited((let.formula.start, let.formula.end, number_label(values[let.name.text])) for let in lets)


class ConstantGraph:
    """Which of a network's constants follow from which."""

    def __init__(self, lets: Mapping[str, str]) -> None:
        self._text = "\n".join(f"let {spell_name(name)} = {formula}" for name, formula in lets.items())
        statements = parse_statements(SourceFile(self._text, "")) if lets else []
        self._lets = {let.name.text: let for let in statements if isinstance(let, Constant)}
        self._users: dict[str, list[str]] = {name: [] for name in self._lets}
        for name, let in self._lets.items():
            for word in names_in(let.formula):
                self._users[word.text].append(name)

    def affected(self, name: str) -> set[str]:
        """This one, and all that follow from it."""
        return reachable(self._users, [name])

    def moved(self, network: Network, name: str, value: float) -> dict[str, float]:
        """All constants, once this one has this value."""
        others = [self._lets[other] for other in self.affected(name) - {name}]
        with SourceFile(self._text, "") as source:
            return read_constants(source, others, {**network.constants, name: value})
