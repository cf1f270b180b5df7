"""The Bayesian Interchange Format."""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, product

import numpy as np
from lark import Token, Tree

from bnlang.formats.draft import Draft
from bnlang.formats.numbers import Mistake, Rows, Words, check_count, row_name, shape, state_index
from bnlang.formats.source import Source, blanked, offset, unquoted
from bnlang.network import Network, Variable

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_NAME = re.compile(rf'{_COMMENT.pattern}|("(?:[^"\\]|\\.)*+"|(?:[^\s,"/]|/(?![/*]))++)')
_NOISY_MAX = re.compile(r'property[\s"]+function[\s=]+max\b')

# These take apart what the grammar has matched as a run of plain blocks.
_PLAIN_VARIABLE = re.compile(r"variable\s+([\w.-]+)[^[]+\[([^]]+)[^{]+\{([^}]*)\}[^}]+")
_PLAIN_TABLE = re.compile(r"probability\s*\(([^)]+)\)\s*\{([^}]*)")
_PLAIN_ENTRY = re.compile(r"(\([^)]*\)|table|default)([^;]+)")

_Entry = tuple[str, str, int]  # `(labels)`, `table` or `default`; the numbers; and their position


def read(content: bytes, file: str) -> Network:
    draft = Draft(Source(content, file))
    for block in draft.source.parse("bif"):
        _BLOCKS[block.data if isinstance(block, Tree) else block.type](draft, block)
    return draft.network()


def _network(draft: Draft, block: Tree) -> None:
    draft.name = " ".join(_names(block.children[0].removeprefix("network").removesuffix("{")))


def _variable(draft: Draft, block: Tree) -> None:
    name, *statements = block.children
    types = [statement.children for statement in statements if isinstance(statement, Tree)]
    if len(types) != 1:
        return draft.refuse(
            unquoted(name), "needs one list of states", offset(name), "write `type discrete [2] {a, b};`"
        )
    count, states = types[0]
    draft.declare(unquoted(name), _names(states[1:-1], int(count or 0)), offset(name))


def _probability(draft: Draft, block: Tree) -> None:
    child, *parts = block.children
    parents, entries = [], []
    for part in parts:
        if isinstance(part, Tree):
            head, numbers = part.children
            entries.append((str(head), blanked(numbers, _COMMENT), offset(numbers)))
        elif part.type == "NAME":
            parents.append(unquoted(part))
        elif _NOISY_MAX.match(part):
            reason = "has `function max`, so its rows are noisy-MAX parameters and no table"
            return draft.refuse(unquoted(child), reason, offset(part), "save it with full tables, or as XDSL")
    draft.define(unquoted(child), parents, partial(_rows, entries, offset(child)), offset(child))


def _plain_variables(draft: Draft, run: Token) -> None:
    start = offset(run)
    for found in _PLAIN_VARIABLE.finditer(run):
        name, count, states = found.groups()
        draft.declare(name, _names(states, int(count)), start + found.start(1))


def _plain_tables(draft: Draft, run: Token) -> None:
    start = offset(run)
    for found in _PLAIN_TABLE.finditer(run):
        child, *parents = found[1].replace("|", " ").replace(",", " ").split()
        entries = [(entry[1], entry[2], start + entry.start(2)) for entry in _PLAIN_ENTRY.finditer(run, *found.span(2))]
        at = start + found.start()
        draft.define(child, parents, partial(_rows, entries, at), at)


_BLOCKS = {
    "network": _network,
    "variable": _variable,
    "probability": _probability,
    "PLAIN_VARIABLES": _plain_variables,
    "PLAIN_TABLES": _plain_tables,
}


def _names(text: str, count: int = 0) -> list[str]:
    """Commas are optional, so they alone divide a list only if that gives the count: `very low, high` as two."""
    if '"' in text or "//" in text or "/*" in text:
        return [unquoted(name) for name in _NAME.findall(text) if name]
    words = text.replace(",", " ").split()
    if len(words) > count > 0 and text.count(",") == count - 1 and all(map(str.strip, text.split(","))):
        return [phrase.strip() for phrase in text.split(",")]
    return words


def _rows(entries: list[_Entry], at: int, family: list[Variable]) -> Rows:
    with suppress(KeyError, ValueError):
        return _regular_rows(entries, family)
    return _assembled_rows(entries, at, family)


def _regular_rows(entries: list[_Entry], family: list[Variable]) -> Rows:
    """The usual table, in bulk: each row once, labelled `(a, b)`, in any order. Raises on anything else."""
    *parents, child = family
    if len(entries) != math.prod(shape(parents)):
        raise ValueError
    by_head = {entry[0]: entry for entry in entries}
    heads = [f"({', '.join(labels)})" for labels in product(*[one.states for one in parents])] if parents else ["table"]
    ordered = list(map(by_head.pop, heads))
    rows = [entry[1].replace(",", " ").split() for entry in ordered]
    if set(map(len, rows)) != {len(child.states)}:
        raise ValueError
    return Rows(array("d", list(map(float, chain.from_iterable(rows)))), lambda row: ordered[row][2])


def _assembled_rows(entries: list[_Entry], at: int, family: list[Variable]) -> Rows:
    """Any mix of statements. A labelled row comes before `table`, and that before `default`."""
    parents = family[:-1]
    values, origins = np.empty(shape(family)), np.zeros(shape(parents), np.int32)
    seen: dict[object, array[float] | np.ndarray] = {}
    for head, text, start in sorted(entries, key=lambda entry: {"default": 0, "table": 1}.get(entry[0], 2)):
        words = Words(text.replace(",", " "), start)
        index = _index(head, parents, start) if head.startswith("(") else ()
        if head == "table":
            numbers = words.child_slowest(family).numbers
        else:
            numbers = words.numbers()
            check_count(len(numbers), family[-1:], "numbers in this row", start)
        if not np.array_equal(seen.setdefault(repr(index) if index else head, numbers), numbers):
            raise Mistake(f"has {head} twice, with other numbers", start, "keep one of them")
        values[index], origins[index] = np.reshape(numbers, values.shape if head == "table" else -1), start
    if not origins.all():
        raise Mistake(f"has no row{row_name(parents, int(origins.argmin()))}", at, "add it, or a `default` row")
    return Rows(values.ravel(), lambda row: int(origins.flat[row]))


def _index(head: str, parents: Sequence[Variable], at: int) -> tuple[int | slice, ...]:
    """The rows that `(labels)` stands for. aGrUM takes `*` for every state."""
    labels = _names(head[1:-1], len(parents))
    if len(labels) != len(parents):
        raise Mistake(f"has {len(labels)} labels in this row, and needs {len(parents)}: one for each parent", at)
    return tuple(
        slice(None) if label == "*" and label not in parent.positions else state_index(parent, label, at)
        for parent, label in zip(parents, labels)
    )
