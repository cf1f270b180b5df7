"""The parser of `bn.lark`, and the node that it builds for each rule."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from lark import Lark, Transformer

from bnlang.core.labels import normal_name
from bnlang.grammar import build_parser
from bnlang.language.diagnostics import SourceError, Span
from bnlang.language.parser.lexer import Lexer, Token
from bnlang.language.parser.precedence import nested
from bnlang.language.spelling import LABEL
from bnlang.language.tree import (
    Assert,
    Braces,
    Bracketed,
    Call,
    Constant,
    Declaration,
    Definition,
    Edges,
    Hidden,
    Indexed,
    LossText,
    Node,
    QueryText,
    Range,
    Relation,
    Row,
    Setting,
    TableText,
    Tagged,
    Vector,
    Word,
)

_ITEM = re.compile(rf"({LABEL})(?:([=:]) ?({LABEL}))?")  # in a shortcut token, whose form the lexer has checked


@cache
def parser() -> Lark:
    starts = ["statement", "calculation", "row", "evidence"]
    return build_parser("bn", start=starts, lexer="basic", transformer=TreeBuilder())


@cache
def lexer() -> Lexer:
    return Lexer(parser())


class TreeBuilder(Transformer):
    """A method for each rule of the grammar, which lark calls as it parses."""

    def name(self, parts: list[Token]) -> Word:
        return _word(parts[0][:], parts[0].start_pos)  # the slice is a plain string

    star = unknown = name

    def names(self, parts: list[Node]) -> list[Node]:
        return parts

    items = evidence = names

    def formula(self, parts: list[Any]) -> Node:
        return nested(parts)

    def indexed(self, parts: list[Any]) -> Indexed:
        indices = _items(parts[1]) if len(parts) == 2 else parts[2:-1]
        return Indexed(*_span(parts), "indexed", self.name(parts).text, indices)

    def range(self, parts: list[Any]) -> Range:
        low, dots, high = parts
        return Range(*_span([low, high or dots]), low, high)

    def group(self, parts: list[Any]) -> Bracketed:
        return Bracketed(*_span(parts), parts[1])

    def call(self, parts: list[Any]) -> Call:
        return Call(*_span(parts), parts[0], parts[1] or [], parts[2] or [])

    def header(self, parts: list[Token]) -> Call:
        name, child, *parents = _items(parts[0])
        return Call(*_span(parts), name, [child], parents)

    def vector(self, parts: list[Any]) -> Vector:
        return Vector(*_span(parts), parts[1:-1])

    def numbers(self, parts: list[Token]) -> Vector:
        return Vector(*_span(parts), _items(parts[0]))

    def braces(self, parts: list[Any]) -> Braces:
        return Braces(*_span(parts), parts[1:-1])

    def labels(self, parts: list[Token]) -> Braces:
        return Braces(*_span(parts), _items(parts[0]))

    def relation(self, parts: list[Any]) -> Relation:
        return Relation(parts[0].start, parts[2].end, parts[0], str(parts[1]), parts[2])

    def tagged(self, parts: list[Any]) -> Tagged:
        return Tagged(*_span(parts), str(parts[0]), parts[1])

    def row(self, parts: list[Any]) -> Row:
        return Row(*_span(parts), parts[:-1], parts[-1])

    def naming(self, parts: list[Any]) -> Setting:
        return Setting(*_span(parts), str(parts[0]), *parts[1:])

    prior = variance = naming

    def declaration(self, parts: list[Any]) -> Declaration:
        keyword, names, domain = parts
        return Declaration(keyword.start_pos, (domain or names[-1]).end, names, domain, str(keyword))

    def hidden(self, parts: list[Any]) -> Hidden:
        keyword, names = parts
        return Hidden(keyword.start_pos, names[-1].end, names)

    def constant(self, parts: list[Any]) -> Constant:
        return Constant(*_span(parts), *parts[1:])

    def definition(self, parts: list[Any]) -> Definition:
        return Definition(*_span(parts), *parts)

    def edges(self, parts: list[Any]) -> Edges:
        groups = [part if isinstance(part, list) else [part] for part in parts]
        return Edges(groups[0][0].start, groups[-1][-1].end, groups)

    def table(self, parts: list[Any]) -> TableText:
        fixed, header, kind, cell = parts
        return TableText(_start(fixed or header), cell.end, header, cell, bool(fixed), kind)

    def table_of_rows(self, parts: list[Any]) -> TableText:
        fixed, header, kind, block = parts
        return TableText(_start(fixed or header), block.value.end, header, block.value, bool(fixed), kind)

    def loss(self, parts: list[Any]) -> LossText:
        keyword, name, block = parts
        return LossText(keyword.start_pos, block.value.end, name, block.value)

    def question(self, parts: list[Call]) -> QueryText:
        return QueryText(*_span(parts), parts[0])

    def claim(self, parts: list[Any]) -> Assert:
        return Assert(*_span(parts), parts[1])


def _start(part: Any) -> int:
    return part.start_pos if isinstance(part, Token) else part.start


def _span(parts: list[Any]) -> tuple[int, int]:
    last = parts[-1]
    return _start(parts[0]), _start(last) + len(last) if isinstance(last, Token) else last.end


def _items(shortcut: Token) -> list[Any]:
    """Its words, and its pairs such as `a=b` and `a: 1`."""
    items, offset = list[Node](), shortcut.start_pos
    for found in _ITEM.finditer(shortcut):
        left, operator, right = found.groups()
        item: Node = _word(left, offset + found.start())
        if right:
            value = _word(right, offset + found.start(3))
            item = Relation(item.start, value.end, item, operator, value)
        items.append(item)
    return items


def _word(spelling: str, start: int) -> Word:
    end, first = start + len(spelling), spelling[0]
    if first >= "A":
        return Word(start, end, "name", spelling if spelling.isascii() else normal_name(spelling))
    if first == '"':
        return Word(start, end, "quoted", normal_name(_unquoted(spelling, start)))
    return Word(start, end, first if spelling in "*?" else "number", spelling)


def _unquoted(spelling: str, start: int) -> str:
    span = Span(start, start + len(spelling))
    try:
        text = spelling[1:-1]
        if "\\" in text:
            import json

            text = json.loads(spelling, strict=False)
        text.encode()
    except UnicodeEncodeError:
        raise SourceError(span, "this text holds half of a surrogate pair, which is no character") from None
    except ValueError:
        mend = r"write a backslash as \\. The other escapes are JSON's, such as \" and \n"
        raise SourceError(span, "this text holds an escape that means nothing", mend) from None
    return text
