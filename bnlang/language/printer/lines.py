"""Lines as a person would lay them out: aligned rows, wrapped lists, and comments in a column."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from bnlang.core import Kind, Network, Variable
from bnlang.core.labels import number_label
from bnlang.core.plates import member_name, split_member
from bnlang.language.diagnostics import SourceFile
from bnlang.language.spelling import Subscripted, spell, spell_name
from bnlang.language.tree import Indexed, Word

WIDTH = 110
_WIDEST_COLUMN = 60  # one long entry must not pad all the others


class Line(NamedTuple):
    code: str
    comment: str = ""  # with its #
    key: str = ""  # in a row of a block, where `code` starts with it


def aligned(lines: Sequence[Line]) -> list[str]:
    """The lines, with their trailing comments in a column."""
    if not any(line.comment for line in lines):
        return [line.code for line in lines]
    in_column = [code for code, comment, _ in lines if comment and code.strip(" }") and not code.endswith("{")]
    codes = dict(zip(in_column, padded(in_column)))
    return [
        f"{codes.get(code, code)}  {comment}" if comment and code.strip() else code + comment
        for code, comment, _ in lines
    ]


def padded(texts: Sequence[str]) -> list[str]:
    widths = [len(text) if text.isascii() else _display_width(text) for text in texts]
    widest = max((width for width in widths if width <= _WIDEST_COLUMN), default=0)
    return [text + " " * (widest - width) for text, width in zip(texts, widths)]


def _display_width(text: str) -> int:
    from wcwidth import wcswidth

    return wcswidth(text)


def block(head: str, keys: Sequence[str], cells: Iterable[Line]) -> list[Line]:
    rows = zip(keys, padded([f"  {key}:" for key in keys]), cells)
    return [
        Line(f"{head} {{"),
        *(Line(f"{start} {cell.code}", cell.comment, key) for key, start, cell in rows),
        Line("}"),
    ]


def note(text: str) -> str:
    """Any text as a one-line `#=` comment, which the printer may later rewrite. Empty if the text is."""
    line = "".join(character if character.isprintable() else " " for character in text).strip()
    return line and f"#= {line}"


def numbers(values: Iterable[float]) -> str:
    # As number_label on each, at twice the speed: most of a large model is these.
    return ("[" + ", ".join(map(repr, values)) + "]").replace(".0,", ",").replace(".0]", "]")


def wrapped(items: Iterable[str], room: int) -> Iterator[str]:
    """Lists with commas, each within the room unless one item is not."""
    line: list[str] = []
    used = 0
    for item in items:
        if line and used + len(item) > room:
            yield ", ".join(line)
            line, used = [], 0
        line.append(item)
        used += len(item) + 2
    yield ", ".join(line)


def written_name(network: Network, name: str) -> str:
    """A member's name, or a template's, is printed with its brackets outside any quotes."""
    return Subscripted(name) if name.endswith("]") and name.rpartition("[")[0] in network.plates else name


def written_word(source: SourceFile, word: Word) -> str:
    """A name, with any subscripts as the text has them."""
    if isinstance(word, Indexed):
        return Subscripted(member_name(word.text, map(source.excerpt, word.indices)))
    return word.text


def declared_variables(network: Network, names: Iterable[str]) -> Iterator[Variable]:
    """As `var` statements have them, with one for all the members of a plate."""
    done = set()
    for name in names:
        plate = network.plates.get(split_member(name)[0]) if network.plates else None
        if plate is None:
            yield network.declared(name)
        elif plate.name not in done:
            done.add(plate.name)
            yield replace(network.declared(name), name=Subscripted(plate))


def written_parents(network: Network, name: str) -> tuple[str, tuple[str, ...]]:
    """A variable and its parents, as arrows would name them."""
    cpd = network.as_written(network.cpd(name))
    return written_name(network, cpd.children[0]), tuple(written_name(network, parent) for parent in cpd.parents)


def declarations(variables: Iterable[Variable], keyword: str = "var") -> list[str]:
    """`var` statements in this order, with neighbours of one kind sharing a line."""
    lines = []
    for domain, group in groupby(variables, _domain):
        room = max(WIDTH - len(keyword) - 1 - len(domain.partition("\n")[0]), WIDTH // 3)
        for names in wrapped((spell_name(variable.name) for variable in group), room):
            lines += f"{keyword} {names}{domain}".split("\n")
    return lines


def _domain(variable: Variable) -> str:
    if variable.kind is Kind.DISCRETE:
        lists = list(wrapped(map(spell, variable.states), WIDTH - 10))
        return f" in {{{lists[0]}}}" if len(lists) == 1 else " in {\n" + "".join(f"  {one},\n" for one in lists) + "}"
    if variable.kind is Kind.BINS:
        items = [*map(number_label, variable.cuts), *['""'] * variable.has_blank]
        cuts = f"[{', '.join(items)}]"
        return f" in bins {cuts if variable.states else variable.wanted_bins}"
    return "" if variable.kind is Kind.OPEN else f" in {variable.kind.value}"


def arrows(parents: Iterable[tuple[str, Sequence[str]]]) -> list[str]:
    """The edges into each child, with neighbours that have the same parents sharing a line."""
    lines = []
    for sources, group in groupby(parents, lambda entry: tuple(entry[1])):
        if sources:
            left = ", ".join(map(spell_name, sources))
            children = wrapped((spell_name(child) for child, _ in group), max(WIDTH - len(left), WIDTH // 3))
            lines += [f"{left} -> {right}" for right in children]
    return lines
