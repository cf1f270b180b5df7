"""The comments and asserts that were typed into an interpreter, and the text of its model with them in."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator

from bnlang.core import Network
from bnlang.errors import clipped
from bnlang.language import write_model
from bnlang.language.calls import Registry
from bnlang.language.diagnostics import SourceFile, Span
from bnlang.language.document import Document, read_question
from bnlang.language.interactive.incremental import subjects
from bnlang.language.parser.statements import parse_statements
from bnlang.language.printer.comments import comments_in
from bnlang.language.tree import Assert, QueryText, questions_in
from bnlang.system.reporting import notes


class Transcript:
    """Keeps what a network cannot hold of the typed text, so that saving from the REPL loses nothing."""

    def __init__(self, start: Document | None, registry: Registry) -> None:
        self._start, self._registry = start, registry
        self._typed: dict[Hashable, dict[str, None]] = {}  # lines, by the definition they go above; None is the end
        self._commented_out: set[str] = set()

    def record(self, text: str) -> bool:
        """Take note of a text that has run. Returns whether it may have added anything."""
        source = SourceFile(text, "<input>")
        if "#" not in source.plain and "assert" not in text:
            return False
        position = 0
        for statement in parse_statements(source):
            span = Span(position, source.line(statement.end).end)
            lines = [comment.text for comment in comments_in(source, span)]
            lines += [source.excerpt(statement)] * isinstance(statement, Assert)
            self._add(next(iter(subjects(statement)), None), lines)
            position = span.end
        self._add(None, [comment.text for comment in comments_in(source, Span(position, len(text)))])
        return True

    def document(self, network: Network) -> Document | None:
        if not (self._start or self._typed):
            return None
        file = self._start.file if self._start else "<input>"
        source = SourceFile(write_model(network, self._start._replace(questions=()) if self._start else None), file)
        source = SourceFile(source.edited(self._ending(source.text)), file)
        source = SourceFile(source.edited((at, at, new) for at, new in self._insertions(source, network)), file)
        questions = questions_in(parse_statements(source))
        return Document(source.text, file, network, questions, self._registry)

    def _add(self, subject: Hashable, lines: list[str]) -> None:
        if lines:
            self._typed.setdefault(subject, {}).update(dict.fromkeys(lines))

    def _ending(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The edit that adds the asserts, and the comments that belong to no definition."""
        written = set(text.splitlines())
        if lines := [line for line in self._typed.get(None, ()) if line not in written]:
            end = len(text.rstrip())
            yield end, len(text), "\n\n" * bool(end) + "".join(f"{line}\n" for line in lines)

    def _insertions(self, source: SourceFile, network: Network) -> Iterator[tuple[int, str]]:
        """Comments above their definitions, and a `#` before each line of a question that no longer fits."""
        waiting = {key: lines for key, lines in self._typed.items() if key}
        written = {comment.text for comment in comments_in(source, Span(0, len(source.text)))} if waiting else ()
        for statement in parse_statements(source):
            for subject in subjects(statement):
                yield from ((statement.start, f"{line}\n") for line in waiting.pop(subject, ()) if line not in written)
            if isinstance(statement, QueryText | Assert) and not read_question(
                source, statement, network, self._registry, True
            ):
                source.diagnostics.clear()
                self._warn_commented_out(source.excerpt(statement))
                lines = re.finditer("^", source.plain[statement.start : statement.end], re.MULTILINE)
                yield from ((statement.start + line.start(), "# ") for line in lines)
        yield from ((len(source.text), f"\n{line}\n") for lines in waiting.values() for line in lines)

    def _warn_commented_out(self, question: str) -> None:
        if question not in self._commented_out:
            self._commented_out.add(question)
            notes.warning(f"`{clipped(question)}` no longer fits the model, and is kept as a comment")
