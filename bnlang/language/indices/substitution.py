"""A tree with members in the place of its subscripts. An argument with `x[*]` or `x[2..5]` in it becomes several."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from bnlang.errors import counted
from bnlang.language.diagnostics import SourceError, SourceFile
from bnlang.language.indices.subscripts import Instances, is_slice
from bnlang.language.spelling import shown
from bnlang.language.tree import (
    Assert,
    Braces,
    Call,
    Indexed,
    MemberRelation,
    Node,
    QueryText,
    Relation,
    Row,
    RowBlock,
    Vector,
    Word,
    children,
    is_word,
)

Chosen = Mapping[int, Word]  # by the id of a slice: which of its members is meant


class Substitution:
    """For one instance of a statement. In a table `of_terms`, a key with a slice stands for a row for each member."""

    def __init__(self, source: SourceFile, instances: Instances, instance: int, of_terms: bool = False) -> None:
        self._source, self._instances, self._instance, self._of_terms = source, instances, instance, of_terms

    def node(self, node: Any, chosen: Chosen | None = None) -> Any:
        if isinstance(node, list):
            return [self.node(part, chosen) for part in node]
        if isinstance(node, Indexed):
            return (chosen or {}).get(id(node)) or self._only_member(node)
        if isinstance(node, Word) or not isinstance(node, Node):
            return node
        if isinstance(node, Call):
            return Call(node.start, node.end, node.name, self.items(node.items), self.items(node.given))
        if isinstance(node, Braces):
            return Braces(node.start, node.end, self.items(node.items))
        if isinstance(node, RowBlock) and self._of_terms:
            return RowBlock(node.start, node.end, self.items(node.rows), node.is_intact)
        if isinstance(node, Row) and not self._of_terms:
            return Row(node.start, node.end, self.items(node.key), self.node(node.cell))
        return type(node)(*(self.node(getattr(node, name), chosen) for name in node.__match_args__))

    def items(self, items: list[Any]) -> list[Any]:
        return [one for item in items for one in self._each(item)]

    def _each(self, item: Any) -> list[Any]:
        if isinstance(item, Indexed):
            return self._instances.words(item, self._instance)
        slices = list(_slices_in(item))
        if not slices:
            return [self.node(item)]
        members = [self._instances.words(reference, self._instance) for reference in slices]
        for reference, words in zip(slices, members):
            if len(words) != len(members[0]):
                cause = f"this is {counted(len(words), 'member')}, and the range before it is {len(members[0]):,}"
                raise SourceError(reference, cause, "ranges in one argument are paired off, so make them as long")
        if isinstance(item, Relation) and slices == [item.left]:
            return self._relations(item, members[0])
        return [self.node(item, dict(zip(map(id, slices), words))) for words in zip(*members)]

    def _relations(self, item: Relation, members: list[Word]) -> list[Node]:
        """`x[1..3]=[a, b, ?]` observes each in turn. Any other relation holds for each."""
        values = [self.node(item.right)] * len(members)
        if item.operator == "=" and isinstance(values[0], Vector):
            values = values[0].items
            if len(values) != len(members):
                cause = f"this list has {counted(len(values), 'value')}, for {counted(len(members), 'member')}"
                raise SourceError(item.right, cause, "give one each, with `?` for any that is not observed")
        operator = item.operator if item.operator in ("=", "!=") else f" {item.operator} "
        return [
            MemberRelation(
                item.start, item.end, word, item.operator, value, word.text + operator + self._source.excerpt(value)
            )
            for word, value in zip(members, values)
            if not is_word(value, "?")
        ]

    def _only_member(self, reference: Indexed) -> Word:
        if is_slice(reference) and id(reference) not in self._instances.each:
            mend = f"name one, or make them the arguments of a function, as in `sum({shown(reference.text)}[*])`"
            raise SourceError(reference, "this stands for several members, and one is needed here", mend)
        return self._instances.words(reference, self._instance)[0]


def _slices_in(node: Any) -> Iterator[Indexed]:
    """Those that no list of arguments inside it takes for its own. A whole query or assert is never repeated."""
    if isinstance(node, Indexed):
        yield from [node] * is_slice(node)
    elif isinstance(node, Node) and not isinstance(node, Word | Call | Braces | QueryText | Assert):
        for part in children(node):
            yield from _slices_in(part)
