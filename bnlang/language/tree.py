"""The syntax tree. Each node knows where it is written, and two nodes are equal if they say the same."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar, TypeGuard, TypeVar, dataclass_transform

from bnlang.language.diagnostics import Span

T = TypeVar("T")


@dataclass_transform()
def _node(cls: type) -> type:
    """A dataclass that shares `Node`'s methods, since generating them for each class would slow every start."""
    node: Any = dataclass(cls, eq=False, repr=False, slots=True)
    node._fields = attrgetter(*node.__match_args__)
    return node


@_node
class Node:
    """`start` and `end` are offsets into the text."""

    start: int
    end: int
    _fields: ClassVar[attrgetter]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and type(other) is type(self) and other._content() == self._content()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._content()))})"

    def _content(self) -> Sequence[object]:
        return self._fields(self)[2:]


# Expressions


@_node
class Word(Node):
    """A name, a number, or a mark that stands for something, as `*` and `?` do."""

    kind: str  # name, quoted, number, or the mark
    text: str  # a name without its quotes, a number with its sign

    def says(self, text: str) -> bool:
        return self.text == text and self.kind not in ("quoted", "indexed")


@_node
class Indexed(Word):
    """`x[1]`, `x[i - 1, 2..5]` or `x[*]`. Its kind is `indexed`, and its text the name before the bracket."""

    indices: list[Node]


@_node
class Range(Node):
    """`1..n`, in brackets or braces. `0..` has no end."""

    low: Node
    high: Node | None


@_node
class Formula(Node):
    """The base of the nodes that compute a value from others."""


@_node
class Operation(Formula):
    """`a + b - c`: operators of one precedence, applied from the left. A long sum is wide, and not deep.

    `and` and `or` are operators too. `a^b` has two operands, as powers nest to the right.
    """

    operators: list[str]
    operands: list[Node]  # one more than the operators


@_node
class Prefix(Formula):
    """`-a` or `not a`."""

    operator: str
    operand: Node


@_node
class Conditional(Formula):
    """`a if p else b if q else c`."""

    conditions: list[Node]
    values: list[Node]  # one more than the conditions


@_node
class Bracketed(Formula):
    """`(a)`."""

    inner: Node


@_node
class Relation(Node):
    """`a=b`, `a in {b}`, `a ~ [1, 2]` and the like, and `a: b` in braces."""

    left: Node
    operator: str
    right: Node


@_node
class MemberRelation(Relation):
    """What `x[1..3]=[a, b, c]` says of one member. It has the span of the whole."""

    spelling: str

    def _content(self) -> Sequence[object]:
        return self.left, self.operator, self.right


@_node
class Call(Node):
    """`name(items | given)`: a table's header, a query, `do(...)` or a distribution."""

    name: Word
    items: list[Node]
    given: list[Node]


@_node
class Vector(Node):
    """`[a, b]`."""

    items: list[Node]


@_node
class Braces(Node):
    """`{a, b}` or `{a: 1, b: 2}`."""

    items: list[Node]


@_node
class Tagged(Node):
    """`counts [3, 4]`, `dirichlet [3, 4]` or `bins 5`."""

    tag: str
    value: Node


# The rows of tables


@_node
class Row(Node):
    """`KEY: CELL`."""

    key: list[Node]
    cell: Node


class PlainRows(Span):
    """A run of rows of states and plain numbers, left as text to be decoded in bulk. `parsed_rows` parses them."""


@_node
class RowBlock(Node):
    """The rows between `{` and `}`."""

    rows: list[Row | PlainRows]
    is_intact: bool = True  # False if a syntax error has cost it some rows


# Statements


@_node
class Setting(Node):
    """`network NAME`, `prior KIND STRENGTH` or `variance KIND`."""

    keyword: str
    word: Word
    strength: Node | None = None


@_node
class Declaration(Node):
    """`var a, b in DOMAIN`, or the same with `decision`."""

    names: list[Word]
    domain: Node | None
    keyword: str = "var"


@_node
class Hidden(Node):
    """`hidden u, v`."""

    names: list[Word]


@_node
class Constant(Node):
    """`let name = FORMULA`."""

    name: Word
    formula: Node


@_node
class Definition(Node):
    """`x := FORMULA`, or `x=STATE := CONDITION`."""

    name: Word
    state: Node | None
    formula: Node
    bound: dict[str, int] | None = None  # in one for a member: the value of each running index


@_node
class Edges(Node):
    """`a, b -> c -> d`."""

    groups: list[list[Word]]  # the last one may be a lone *


@_node
class TableText(Node):
    """`P(x | a) KIND = CELL` or `P(x | a) KIND { ROWS }`, where the kind is optional. A utility has `U` for `P`."""

    header: Call
    body: Node  # a cell or a RowBlock
    fixed: bool
    kind: Word | None = None
    bound: dict[str, int] | None = None  # in one for a member: the value of each running index
    like: str | None = None  # or else the member whose numbers it shares, so that its body is not read again

    @property
    def is_utility(self) -> bool:
        return self.header.name.says("U")


@_node
class LossText(Node):
    """`loss x { ROWS }`."""

    name: Word
    body: RowBlock


@_node
class QueryText(Node):
    """A query, or a formula of queries, on a line of its own."""

    call: Call | Formula


@_node
class Assert(Node):
    """`assert CLAIM`."""

    claim: Node


@_node
class Broken(Node):
    """A statement with a syntax error. It may have defined any of its names, so none is reported as undefined."""

    names: frozenset[str]


Statement = (
    Setting | Declaration | Hidden | Constant | Edges | TableText | Definition | LossText | QueryText | Assert | Broken
)


def walk(node: Node) -> list[Node]:
    """A node and all that lie under it, in the order written within each field."""
    found: list[Node] = []
    pending = [node]
    while pending:
        part: Any = pending.pop()
        if type(part) is Word:
            found.append(part)
        elif type(part) is list:
            pending += part[::-1]
        elif isinstance(part, Node):
            found.append(part)
            pending += part._fields(part)[:1:-1]
    return found


def children(node: Node) -> list[Node]:
    """The nodes directly under it."""
    parts = node._content()
    while any(isinstance(part, list) for part in parts):
        parts = [one for part in parts for one in (part if isinstance(part, list) else [part])]
    return [part for part in parts if isinstance(part, Node)]


def outline(node: Node) -> tuple:
    """All that a part of a formula says, but for the nodes under it: its operators, and how many operands it has."""
    sizes = [len(part) if isinstance(part, list) else part is None for part in node._content()]
    return type(node), getattr(node, "operator", None), *getattr(node, "operators", ()), *sizes


def children_of(statement: Statement) -> list[Node]:
    """The variables that a table or a definition is of, as written."""
    if isinstance(statement, Definition):
        return [statement.name]
    items = statement.header.items if isinstance(statement, TableText) else []
    return [item.left if isinstance(item, Relation) else item for item in items]


def references_in(node: Node) -> list[Indexed]:
    return [part for part in walk(node) if isinstance(part, Indexed)]


def only(kind: type[T], nodes: Iterable[object]) -> list[T]:
    return [node for node in nodes if isinstance(node, kind)]


def questions_in(statements: Iterable[Statement]) -> tuple[QueryText | Assert, ...]:
    return tuple(statement for statement in statements if isinstance(statement, QueryText | Assert))


def is_word(node: object, text: str) -> bool:
    """Whether this is that word or mark, written without quotes."""
    return isinstance(node, Word) and node.says(text)


def is_number(node: object) -> TypeGuard[Word]:
    """Whether this is one number, written out."""
    return isinstance(node, Word) and node.kind == "number"
