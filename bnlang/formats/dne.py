"""Netica's DNET-1 text format, which is only read."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from lark import Tree

from bnlang.core import Network, Variable
from bnlang.core.labels import NUMBER
from bnlang.core.variables import check_state_count
from bnlang.errors import BnError, Place, clipped, listing
from bnlang.formats.common.cpts import ROUNDING, Family, RawCPT, Words, row_name, shape
from bnlang.formats.common.importing import Importer, Levels
from bnlang.formats.common.textfile import (
    C_COMMENT,
    STRING,
    ModelText,
    blanked,
    branches,
    tokens,
    unbracketed,
    unquoted,
)
from bnlang.inference import Engine, posteriors
from bnlang.system.reporting import notes

_ITEM = re.compile(rf'{C_COMMENT.pattern}|({STRING}|,|[^\s,()"/]+)')
_INNERMOST_LIST = re.compile(r"\(([^()]*)\)")
_STATE_INDEX = re.compile(r"(?<!\S)#([0-9]{1,9})(?!\S)")
_UNFILLED = re.compile(rf"(?:[\s(),*]|@undef|{C_COMMENT.pattern})*+")
_IMPOSSIBLE = "@imposs"  # fills a row whose parents' states are said never to occur together


class _Node(NamedTuple):
    name: str
    at: int
    fields: dict[str, Any]  # the token of each value
    inherits: bool

    def items(self, key: str) -> list[str]:
        """The entries of a field's list. An empty one, as in `(, b)`, is kept."""
        entries: list[list[str]] = [[]]
        for item in filter(None, _ITEM.findall(self.fields.get(key, ""))):
            if item == ",":
                entries.append([])
            else:
                entries[-1].append(unquoted(item))
        return [] if entries == [[]] else [" ".join(entry) for entry in entries]

    def word(self, key: str) -> str:
        return " ".join(self.items(key)).upper()

    @property
    def titles(self) -> list[str]:
        return self.items("states") or self.items("statetitles")

    @property
    def levels(self) -> Levels:
        return Levels(self.items("levels"), are_bounds=self.word("discrete") == "FALSE")

    @property
    def table_key(self) -> str:
        """The field that holds the table, or "" if none is filled in."""
        keys = ("functable", "probs") if self.word("chance") == "DETERMIN" else ("probs", "functable")
        return next((key for key in keys if not _UNFILLED.fullmatch(self.fields.get(key, ""))), "")


def read(text: str, file: str) -> Network:
    source = ModelText(text, file)
    nets = [block for block in source.parse("dne") if block.children[0] == "bnet"]
    if len(nets) != 1:
        raise BnError(f"this file has {len(nets)} `bnet` blocks, and needs one", place=Place(file))
    importer = Importer(file, source.place)
    importer.name = str(nets[0].children[1] or "")
    _describe(importer, None, {str(key): value[0] for key, *value in branches(nets[0], "field") if value})
    nodes = list(_nodes(importer, nets[0]))
    parents = {parent for node in nodes for parent in node.items("parents")}
    impossible: list[tuple[Family, RawCPT, np.ndarray]] = []

    def decode(node: _Node, family: Family) -> RawCPT:
        read_table = _functable if node.table_key == "functable" else _probs
        table, is_impossible = (_utilities if node.word("kind") == "UTILITY" else read_table)(node, family)
        if is_impossible.any():
            np.reshape(table.numbers, (len(is_impossible), -1))[is_impossible] = 1 / len(family[-1].states)
            impossible.append((family, table, is_impossible))
        return table

    for node in nodes:
        if node.word("kind") == "CONSTANT" and node.name not in parents:
            continue  # a note or a title
        if refusal := _refusal(node):
            importer.refuse(node.name, refusal[0], node.at, refusal[1])
        else:
            _declare(importer, node)
            _describe(importer, node.name, node.fields)
            importer.add_cpd(
                node.name, node.items("parents"), partial(decode, node) if node.table_key else None, node.at
            )
    network = importer.build()
    if impossible:
        _check_impossible_rows(network, impossible, source)
    return network


def _check_impossible_rows(
    network: Network, tables: list[tuple[Family, RawCPT, np.ndarray]], source: ModelText
) -> None:
    """Making a row uniform changes no answer only if its parents' states really have probability 0."""
    engine = Engine(network)  # is asked directly, so that every option of a decision counts as possible
    for (*parents, child), table, is_impossible in tables:
        chances = posteriors.joint(engine, [parent.name for parent in parents], ()).ravel() if parents else 1
        for row in np.flatnonzero(is_impossible & (chances > 0))[:1].tolist():
            which = f"the row of {clipped(child.name)}{row_name(parents, row)}"
            cause = f"{which} is declared impossible, but the other tables allow it"
            raise BnError(cause, "give it probabilities", source.place(table.row_position(row)))
    children = [family[-1].name for family, _, _ in tables]
    notes.warning(f"impossible rows are made uniform, which only `do` can reveal: {listing(children)}")


def _nodes(importer: Importer, net: Tree) -> Iterator[_Node]:
    """The `node` blocks, and the `param` blocks that stand for disconnected parents."""
    for block in (part for part in net.children if isinstance(part, Tree) and part.data != "field"):
        header = tokens(block)
        if block.data == "node" or (len(header) > 1 and header.pop(0) == "param"):
            name = header[0]
            yield _Node(str(name), name.start_pos, _fields(importer, name, block), header[-1].type == "BASE_CLASSES")


def _fields(importer: Importer, name: str, block: Tree) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, *value in branches(block, "field"):
        if len(value) == 1 and isinstance(value[0], str) and fields.setdefault(str(key), value[0]) != value[0]:
            importer.add_error(BnError(f"{clipped(name)} has `{key}` twice", "keep one of the two"), key.start_pos)
    return fields


def _refusal(node: _Node) -> tuple[str, str] | None:
    """Why a node cannot be read and what to do about it, or None if it can be read."""
    kind = node.word("kind") or "NATURE"
    if node.inherits:
        return "inherits from a class", "have Netica save the net again, which writes each node out"
    if kind == "DISCONNECTED":
        return "is a disconnected parent, which stands for a node of another net", "connect the nets in Netica"
    if kind not in ("NATURE", "DECISION", "UTILITY"):
        return f"is a {clipped(kind.lower())} node", ""
    if any(delay != "0" for delay in node.items("delays") if delay):
        return "has a time delay, so this is a dynamic network", "have Netica expand it in time, and save the result"
    if node.levels.are_bounds and not node.levels.words and kind != "UTILITY":
        return "is continuous, and has no levels", "discretize it in Netica"
    if node.levels.words and not ("discrete" in node.fields or any(node.titles)):
        return "has levels, and does not say whether they are states or bounds", "add `discrete = TRUE;` or `FALSE`"
    if not node.table_key and "equation" in node.fields:
        return "has an equation and no table", "use Netica's `Equation to Table`, and save it again"
    return None


def _describe(importer: Importer, name: str | None, fields: dict[str, Any]) -> None:
    strings = (re.findall(STRING, str(fields.get(key, ""))) for key in ("title", "comment"))
    importer.describe(name, *("".join(map(unquoted, parts)) for parts in strings))


def _declare(importer: Importer, node: _Node) -> None:
    titles = node.titles
    if node.word("kind") == "UTILITY":
        return importer.add_utility(node.name, node.at)
    if not titles and not node.levels.words and re.fullmatch("[0-9]{1,18}", count := node.word("numstates")):
        try:
            check_state_count(node.name, int(count))
        except BnError as error:
            raise error.at(importer.place(node.at)) from None
        titles = [""] * int(count)
    add = importer.add_decision if node.word("kind") == "DECISION" else importer.add_variable
    return add(node.name, titles, node.at, node.levels)


def _functable(node: _Node, family: Family) -> tuple[RawCPT, np.ndarray]:
    """A deterministic node's table, and for each row whether it is declared impossible."""
    value, child, levels = node.fields["functable"], family[-1], node.levels
    words = Words(unbracketed(blanked(value, C_COMMENT)), value.start_pos)
    state = partial(_state, child, np.array(levels.values(child.name)), levels.are_bounds)
    table = words.deterministic(family, lambda word: 0 if word == _IMPOSSIBLE else state(word))
    return table, np.array([word == _IMPOSSIBLE for word in words.text.split()])


def _utilities(node: _Node, family: Family) -> tuple[RawCPT, np.ndarray]:
    value = node.fields[node.table_key]
    text = unbracketed(blanked(value, C_COMMENT))
    words = Words(text.replace(_IMPOSSIBLE, "0".ljust(len(_IMPOSSIBLE))), value.start_pos)
    return words.child_fastest(family), np.array([word == _IMPOSSIBLE for word in text.split()])


def _probs(node: _Node, family: Family) -> tuple[RawCPT, np.ndarray]:
    """A chance node's table, and for each row whether it is declared impossible."""
    value = node.fields["probs"]
    # As -0, `@imposs` is parsed with the numbers and can still be told from them. Beside numbers, it counts as 0.
    nested = blanked(value, C_COMMENT).replace(_IMPOSSIBLE, "-0".ljust(len(_IMPOSSIBLE)))
    count, width = math.prod(shape(family[:-1])), len(family[-1].states)
    words = Words(unbracketed(nested), value.start_pos)
    if 0 < words.text.count("#") <= count:
        words = _ExpandedWords(words, width)
    numbers = words.numbers()
    is_short = len(numbers) == count * (width - 1) and _list_lengths(nested) == {width - 1}
    if not is_short:
        words.check_count(len(numbers), family, "numbers")
    written = np.reshape(numbers, (count, width - is_short))
    is_impossible = ((written == 0) & np.signbit(written)).all(1) & (written.size > 0)
    full = (_completed(written) if is_short else written) + 0.0  # adding 0 turns -0 into 0
    return RawCPT(full.ravel(), lambda row: words.position(row * written.shape[1])), is_impossible


class _ExpandedWords(Words):
    """Words with each `#k` written out as a row with a 1 for state k. Offsets move, so errors point at the first."""

    def __init__(self, words: Words, width: int) -> None:
        def row(literal: re.Match[str]) -> str:
            state = int(literal[1])
            return "0 " * state + "1" + " 0" * (width - state - 1) if state < width else literal[0]

        super().__init__(_STATE_INDEX.sub(row, words.text), words.position(0))

    def position(self, index: int) -> int:
        return self.at


def _state(child: Variable, levels: np.ndarray, are_bounds: bool, word: str) -> int:
    """The index of the state that a `functable` gives by name, as `#index`, or as a number within its level."""
    index = None
    if literal := _STATE_INDEX.fullmatch(word):
        index = int(literal[1])
    elif NUMBER.fullmatch(word) and levels.size:
        index = _level_index(levels, are_bounds, float(word))
        if index is None:
            raise BnError(f"no level of {clipped(child.name)} holds {clipped(word)}")
    return index if index is not None and index < len(child.states) else child.index(word)


def _level_index(values: np.ndarray, are_bounds: bool, number: float) -> int | None:
    """A number on a bound belongs to the interval above it, except on the highest bound."""
    if are_bounds:
        lows, highs = np.minimum(values[:-1], values[1:]), np.maximum(values[:-1], values[1:])
        holds = (lows == number) | ((lows < number) & (number < highs))
        holds = holds if holds.any() else highs == number
    else:
        holds = values == number
    return int(holds.argmax()) if holds.any() else None


def _list_lengths(nested: str) -> set[int]:
    """The lengths of the innermost lists. Only these can tell short rows from a table that has lost some rows."""
    return {len(unbracketed(row).split()) for row in _INNERMOST_LIST.findall(nested)}


def _completed(short: np.ndarray) -> np.ndarray:
    """Old files leave out each row's last number. Rounding makes 1 - 0.99 the 0.01 that was meant."""
    with np.errstate(all="ignore"):
        rest = (1 - short.sum(1)).round(15)
    return np.column_stack([short, np.where((rest < 0) & (rest >= -ROUNDING), 0, rest)])
