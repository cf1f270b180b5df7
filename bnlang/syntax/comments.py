"""Carrying an author's comments from a statement to what replaces it, and keeping `#=` comments true."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from bnlang.network import DiscreteTable, Prior
from bnlang.network.labels import canonical_label
from bnlang.syntax.layout import Line, aligned
from bnlang.syntax.passages import probability_notes
from bnlang.syntax.source import QUOTED, Source, Span

_NUMBER = r"[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?"
_NOTE = rf"#= {_NUMBER}(?:, {_NUMBER})*(?= *(?:#|$))"  # the writer's own; any other comment is the author's
_COMMENTED = re.compile(rf'^((?:{QUOTED}|[^"#\n])*)(#.*)', re.MULTILINE)
_OWN_NOTE = re.compile(rf"{_NOTE} *")
_NOTED_COUNTS = re.compile(rf"{QUOTED}|counts *\[((?: *{_NUMBER} *,)* *{_NUMBER} *)\][ \t]*({_NOTE})|#.*", re.MULTILINE)
_KEY_TOKEN = re.compile(r'"((?:[^"\\]|\\.)*)"|([^\s,:=]+|[:=])')


def with_comments(source: Source, span: Span, lines: list[Line]) -> list[str]:
    """New lines, with the comments of the span that they replace: each beside or above its own row, if that is left."""
    comments = list(_comments(source, span))
    rows = {_key(f"{line.key}:"): number for number, line in enumerate(lines) if line.key} if comments else {}
    beside: dict[int, str] = {}
    above: dict[int, list[str]] = {}
    waiting: list[str] = []
    previous_end = span.start
    for start, end, code, text in [*comments, (span.end, span.end, "", "")]:
        following = source.plain[previous_end + 1 : start].lstrip().partition("\n")[0] or code
        if waiting and (row := rows.get(_key(following))) is not None:
            above.setdefault(row, []).extend(waiting)
            waiting = []
        row = 0 if start == span.start else len(lines) - 1 if end == span.end and code.strip() else rows.get(_key(code))
        if row is not None and lines and row not in beside and "\n" not in lines[row].code:
            beside[row] = text
        elif text:
            waiting.append(text)
        previous_end = end
    above.setdefault(len(lines) - 1 if len(lines) > 1 and lines[-1].code == "}" else 0, []).extend(waiting)
    merged = []
    for number, line in enumerate(lines):
        merged += [Line("  " * bool(number), text) for text in above.get(number, ())]
        merged.append(line._replace(comment="  ".join(filter(None, [line.comment, beside.get(number)]))))
    return aligned(merged) if lines else waiting


def fresh_notes(source: Source, span: Span, table: DiscreteTable, prior: Prior) -> Iterator[tuple[Span, str]]:
    """Each `#=` comment of a table that is kept, as it should be: the prior may have changed, or a count by hand."""
    found = [one for one in _NOTED_COUNTS.finditer(source.plain, span.start, span.end) if one[2]]
    if found:
        counts = np.array([one[1].split(",") for one in found], float)
        for one, note in zip(found, probability_notes(counts, prior, table.values.size)):
            if note != one[2]:
                yield Span(*one.span(2)), note


def _comments(source: Source, span: Span) -> Iterator[tuple[int, int, str, str]]:
    """For each of the author's comments: where its line starts and ends, the code before it, and itself."""
    for found in _COMMENTED.finditer(source.plain[span.start : span.end]):
        start, end = span.start + found.start(2), span.start + found.end()
        note = _OWN_NOTE.match(found[2]) if found[1].strip() else None
        if text := source.text[start + (note.end() if note else 0) : end].rstrip():
            yield span.start + found.start(), end, found[1], text


def _key(code: str) -> tuple[str, ...] | None:
    """A row's key, in a form that does not depend on its spelling."""
    labels: list[str] = []
    for quoted, bare in _KEY_TOKEN.findall(code[:1000]):
        if bare == ":":
            return tuple(labels)
        labels.append(canonical_label(quoted or bare))
    return None
