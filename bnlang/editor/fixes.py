"""Edits that mend a mistake: a "did you mean", a table's missing rows, and all that a new state needs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple, cast

import numpy as np

from bnlang.core import Network, Variable
from bnlang.core.plates import split_member
from bnlang.editor.analysis import Analysis
from bnlang.language import spell, spell_name
from bnlang.language.checker.scope import ShortList, variable_named
from bnlang.language.checker.tables.row_keys import MissingRows
from bnlang.language.diagnostics import Diagnostic, MissingState
from bnlang.language.parser.statements import parsed_rows
from bnlang.language.spelling import QUOTED
from bnlang.language.tree import Relation, RowBlock, TableText, Word

MOST_ROWS = 1000  # added to one table; beyond that it gets one `else`
TO_DO = "# TODO: a placeholder"
_MEANT = re.compile(r"did you mean (.+?)\?(?: [A-Z]|$)")
_WORD = re.compile(rf"{QUOTED}|(?:[\w.]|[^\x00-\x7f])+")

Edit = tuple[int, int, str]


class Fix(NamedTuple):
    title: str
    edits: list[Edit]


def fixes(analysis: Analysis, diagnostic: Diagnostic, last_good: Network | None = None) -> Iterator[Fix]:
    """`last_good` is the model as it last was without mistakes, which tells which states are new."""
    gaps = [error for error in diagnostic.errors if isinstance(error, MissingState)]
    missing = [gap for gap in gaps if isinstance(gap, MissingRows)]
    lists = [gap for gap in gaps if isinstance(gap, ShortList)]
    rows = [_added_rows(analysis, gap) for gap in missing]
    if lists:
        variable = lists[0].variable
        count = len(variable.states) - len(lists[0].vector.items)
        for new in _new_states(variable, count, missing, last_good):
            edits = [edit for gap in lists for edit in _added_zeros(gap, new)]
            states = ", ".join(spell(variable.states[index]) for index in new)
            yield Fix(f"Add {states} to every table of {spell_name(lists[0].name)}", edits + rows)
    elif rows:
        yield Fix("Add the missing rows", rows)
    elif meant := _MEANT.match(diagnostic.problem.mend):
        yield from _respelt(analysis, diagnostic, meant[1])


def _respelt(analysis: Analysis, diagnostic: Diagnostic, meant: str) -> Iterator[Fix]:
    """The place of a mistake may hold more than the word, as `r=tru` does."""
    if words := list(_WORD.finditer(analysis.source.plain, *diagnostic.span)):
        word = max(words, key=lambda one: SequenceMatcher(None, one[0].casefold(), meant.casefold()).ratio())
        is_spelt = re.fullmatch(rf"`\w+`|{QUOTED}", meant)
        new = meant.strip("`") if is_spelt else spell(meant)
        yield Fix(f"Change to {new}", [(*word.span(), new)])


def _new_states(
    variable: Variable, count: int, missing: list[MissingRows], last_good: Network | None
) -> list[list[int]]:
    """The positions that the short lists lack. If nothing tells, each choice: a guess could misplace numbers."""
    old = variable_named(last_good, split_member(variable.name)[0]) if last_good else None
    added = [index for index, state in enumerate(variable.states) if old and state not in old.positions]
    for states in (added, *(gap.states for gap in missing)):
        if len(states) == count:
            return [states]
    return [[*range(first, first + count)] for first in range(len(variable.states) - count, -1, -1)][:10]


def _added_zeros(gap: ShortList, new: list[int]) -> Iterator[Edit]:
    items = gap.vector.items
    if len(items) + len(new) == len(gap.variable.states):
        for earlier, index in enumerate(new):
            if index - earlier < len(items):
                yield items[index - earlier].start, items[index - earlier].start, "0, "
            else:
                yield items[-1].end, items[-1].end, ", 0"


def _added_rows(analysis: Analysis, gap: MissingRows) -> Edit:
    table = cast(TableText, analysis.statement_at(gap.span.start))
    source, block = analysis.source, cast(RowBlock, table.body)
    is_listed = gap.unmatched.sum() <= MOST_ROWS and all(
        analysis.network.variables.get(axis.name) == axis for axis in gap.axes
    )
    combinations = np.argwhere(gap.unmatched).tolist() if is_listed and gap.axes else []
    keys = [", ".join(spell(axis.states[index]) for axis, index in zip(gap.axes, one)) for one in combinations]
    cell = _placeholder(analysis, table, block)
    rows = "".join(f"  {key}: {cell}  {TO_DO}\n" for key in keys or ["else"])
    line = source.line(block.end - 1).start
    if source.plain[line : block.end - 1].strip():  # the brace shares its line
        return block.end - 1, block.end - 1, f"\n{rows}"
    return line, line, rows


def _placeholder(analysis: Analysis, table: TableText, block: RowBlock) -> str:
    """A cell that says as little as can be. For a real variable none does, so it is the last row's."""
    first = table.header.items[0]
    if table.is_utility:
        return "0"
    if isinstance(first, Relation):
        return "0.5"
    child = variable_named(analysis.network, cast(Word, first).text)
    if child and child.states:
        size = len(child.states)
        return f"[{', '.join([f'1/{size}'] * size)}]" if child.matches("uniform") else "uniform"
    rows = list(parsed_rows(analysis.source, block))
    return analysis.source.excerpt(rows[-1].cell) if rows else "normal(mean=0, sd=1)"
