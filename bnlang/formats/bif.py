"""The Bayesian Interchange Format."""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, product
from typing import Any

from lark import Tree

from bnlang.formats.draft import Draft
from bnlang.formats.entries import Entry, assembled
from bnlang.formats.export import Writer, rows
from bnlang.formats.numbers import Family, Rows, Words, shape
from bnlang.formats.source import C_COMMENT, STRING, Source, blanked, branches, tokens, unquoted
from bnlang.network import Network, Variable

_NAME = re.compile(rf'{C_COMMENT.pattern}|({STRING}|(?:[^\s,"/]|/(?![/*]))++)')
_NOISY_MAX = re.compile(r'property[\s"]+function[\s=]+max\b')

# These take apart what the grammar has matched as a run of plain blocks.
_PLAIN_VARIABLE = re.compile(r"variable\s+([\w.-]+)[^[]+\[([^]]+)[^{]+\{([^}]*)\}[^}]+")
_PLAIN_TABLE = re.compile(r"probability\s*\(([^)]+)\)\s*\{([^}]*)")
_PLAIN_STATEMENT = re.compile(r"(\([^)]*\)|table|default)\s*([^;]+)")

_Statement = tuple[str, str, int]  # `(labels)`, `table` or `default`; the numbers; and their position


def read(content: bytes, file: str) -> Network:
    source = Source(content, file)
    draft = Draft(file, source.place)
    for block in source.parse("bif"):
        _BLOCKS[block.data if isinstance(block, Tree) else block.type](draft, block)
    return draft.network()


def _network(draft: Draft, block: Any) -> None:
    draft.name = " ".join(_names(block.children[0].removeprefix("network").removesuffix("{")))


def _variable(draft: Draft, block: Any) -> None:
    node = block.children[0]
    name, types = unquoted(node), branches(block, "type")
    if len(types) == 1:
        count, states = types[0]
        draft.declare(name, _names(states[1:-1], int(count or 0)), node.start_pos)
    else:
        draft.refuse(name, "needs one list of states", node.start_pos, "write `type discrete [2] { no, yes };`")


def _probability(draft: Draft, block: Any) -> None:
    header = [token for token in tokens(block) if token.type != "PROPERTY"]
    child, *parents = (name for token in header for name in _variables(draft, token))
    for token in tokens(block):
        if token.type == "PROPERTY" and _NOISY_MAX.match(token):
            reason = "has `function max`, so its rows are noisy-MAX parameters and not a table"
            return draft.refuse(child, reason, token.start_pos, "save it with full tables, or as XDSL")
    pairs = branches(block, "statement")
    statements = [(str(head), blanked(numbers, C_COMMENT), numbers.start_pos) for head, numbers in pairs]
    at = header[0].start_pos
    return draft.define(child, parents, partial(_rows, statements, at), at)


def _plain_variables(draft: Draft, run: Any) -> None:
    for found in _PLAIN_VARIABLE.finditer(run):
        name, count, states = found.groups()
        draft.declare(name, _names(states, int(count)), run.start_pos + found.start(1))


def _plain_tables(draft: Draft, run: Any) -> None:
    start = run.start_pos
    for found in _PLAIN_TABLE.finditer(run):
        child, *parents = found[1].replace("|", " ").replace(",", " ").split()
        parts = _PLAIN_STATEMENT.finditer(run, *found.span(2))
        statements = [(part[1], part[2], start + part.start(2)) for part in parts]
        at = start + found.start(1)
        draft.define(child, parents, partial(_rows, statements, at), at)


_BLOCKS = {
    "network": _network,
    "variable": _variable,
    "probability": _probability,
    "PLAIN_VARIABLES": _plain_variables,
    "PLAIN_TABLES": _plain_tables,
}


def _variables(draft: Draft, token: str) -> list[str]:
    """Words in a header are one name if it is declared, as pgmpy writes it, and else one each, as JavaBayes does."""
    return [str(token)] if token in draft.declared and token[0] != '"' else _names(token)


def _names(text: str, count: int = 0) -> list[str]:
    """Commas are optional, so they alone divide a list only if that gives the count: `very low, high` as two."""
    if '"' in text or "//" in text or "/*" in text:
        return [unquoted(name) for name in _NAME.findall(text) if name]
    words = text.replace(",", " ").split()
    if len(words) > count > 0 and text.count(",") == count - 1 and all(map(str.strip, text.split(","))):
        return [phrase.strip() for phrase in text.split(",")]
    return words


def _rows(statements: list[_Statement], at: int, family: Family) -> Rows:
    try:
        return _regular_rows(statements, family)
    except (KeyError, ValueError):
        return assembled([_entry(statement, family) for statement in statements], at, family)


def _regular_rows(statements: list[_Statement], family: Family) -> Rows:
    """The usual table, in bulk: each row once, labelled `(a, b)`, in any order. Anything else raises."""
    *parents, child = family
    if len(statements) != math.prod(shape(parents)):
        raise ValueError
    by_head = {statement[0]: statement for statement in statements}
    ordered = list(map(by_head.pop, _heads(parents)))
    numbers = [statement[1].replace(",", " ").split() for statement in ordered]
    if set(map(len, numbers)) != {len(child.states)}:
        raise ValueError
    return Rows(array("d", list(map(float, chain.from_iterable(numbers)))), lambda row: ordered[row][2])


def _entry(statement: _Statement, family: Family) -> Entry:
    head, numbers, at = statement
    words = Words(numbers.replace(",", " "), at)
    if head.startswith("("):
        return Entry("row", words, _names(head[1:-1], len(family) - 1))
    return Entry("table" if head == "table" else "default", words)


def _heads(parents: Sequence[Variable]) -> Iterable[str]:
    """What stands before the numbers of each row, the last parent fastest."""
    return map("({})".format, map(", ".join, product(*[one.states for one in parents]))) if parents else ["table"]


def _lines(network: Network) -> Iterator[str]:
    yield f"network {network.name} {{\n}}"
    for name, variable in network.variables.items():
        yield f"variable {name} {{\n  type discrete [ {len(variable.states)} ] {{ {', '.join(variable.states)} }};\n}}"
    for name, parents in network.parents.items():
        yield f"probability ( {name}{' | ' if parents else ''}{', '.join(parents)} ) {{"
        for head, numbers in zip(_heads([network.variables[parent] for parent in parents]), rows(network, name, ", ")):
            yield f"  {head} {numbers};"
        yield "}"


# What pyAgrum takes for a bare name: no keyword, and nothing that starts like a fraction or an exponent.
_BARE = (
    r"(?!(?:network|variable|probability|property|type|discrete|default|table)\Z)(?![0-9]+[eE])[0-9]*[A-Za-z_][-.\w]*"
)
WRITER = Writer("BIF", _lines, name=f"(?a){_BARE}", state=f"(?a){_BARE}|-?[0-9]+")
