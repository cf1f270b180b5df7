"""A source text, the places in it, and the errors found there.

Checking goes on after an error, so that one run finds them all. A check raises, and the nearest `SourceFile.attempt`
turns that into a `Diagnostic`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from operator import itemgetter
from typing import NamedTuple, Protocol, TypeVar

from bnlang.errors import BnError, Place, Problem, TooLarge, listing
from bnlang.language.spelling import QUOTED, plain_form, shown

MAX_DIAGNOSTICS = 50
T = TypeVar("T")


class Spanned(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


Part = TypeVar("Part", bound=Spanned)


class Span(NamedTuple):
    start: int
    end: int


class Diagnostic(NamedTuple):
    """An error in a text, as data."""

    span: Span
    problem: Problem  # its cause, its likely mend, and the span as a line and column
    errors: list[BnError]  # as raised: one, or all that one missing state has caused


class SourceError(BnError):
    """An error in a span of the text. The `SourceFile` that catches it works out the line and column."""

    def __init__(self, span: Spanned, cause: str, mend: str = "") -> None:
        super().__init__(cause, mend)
        self.span = span


class MissingState(SourceError):
    """Numbers that leave out a state. A new state causes one in every row, so a variable's are reported as one."""

    name = ""  # of the variable, if one is to blame


class AlreadyReported(Exception):
    """Checking cannot go on here, because of an error that is reported elsewhere."""


class _TooManyErrors(Exception):
    """Ends the checking of a text that has more errors than anyone would read."""


class SourceFile:
    """A text, and the diagnostics of one check of it. Leaving a `with` block raises them as one error."""

    def __init__(self, text: str, file: str) -> None:
        self.text = text
        self.file = file
        self.plain = plain_form(text)  # what the lexer reads: it has the same offsets
        self.diagnostics: list[Diagnostic] = []
        self.reports_once = False  # whether a span gets one diagnostic at most, as where it stands for many members
        self._merged: set[tuple[int, int]] = set()  # the spans of errors that have joined an earlier diagnostic
        self._last_line = (0, 1)  # an offset and its line number, to count on from

    def __enter__(self) -> SourceFile:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind in (None, AlreadyReported, _TooManyErrors) and self.diagnostics:
            raise as_error(self.sorted_diagnostics()) from None

    def collecting(self) -> AbstractContextManager[None]:
        """A `with` block that raises nothing, and leaves the diagnostics to its caller."""
        return suppress(AlreadyReported, _TooManyErrors)

    def sorted_diagnostics(self) -> list[Diagnostic]:
        return sorted(map(self._with_other_lines, self.diagnostics), key=lambda diagnostic: diagnostic.span.start)

    def _with_other_lines(self, diagnostic: Diagnostic) -> Diagnostic:
        others = [error for error in diagnostic.errors[1:] if isinstance(error, MissingState)]
        if not others:
            return diagnostic
        lines = dict.fromkeys(map(self.line_number, sorted(error.span.start for error in others)))
        also = (
            f"A state of {shown(others[0].name)} is also left out on line{'s' * (len(lines) > 1)} {listing(lines, 6)}"
        )
        return diagnostic._replace(problem=diagnostic.problem._replace(mend=f"{diagnostic.problem.mend}. {also}"))

    def report(self, span: Spanned, error: BnError) -> None:
        if self.reports_once and any(one.span == (span.start, span.end) for one in self.diagnostics):
            return
        error.__traceback__ = None  # or it would keep the checker's frames
        if isinstance(error, MissingState) and error.name:
            if (where := (span.start, span.end)) in self._merged:
                return
            for earlier in self.diagnostics:
                if isinstance(first := earlier.errors[0], MissingState) and first.name == error.name:
                    self._merged.add(where)
                    earlier.errors.append(error)
                    return
        if len(self.diagnostics) == MAX_DIAGNOSTICS:
            cause, end = f"there are more mistakes than these {MAX_DIAGNOSTICS}", len(self.text)
            problem = Problem(cause, "mend them, and check again", Place(self.file))
            self.diagnostics.append(Diagnostic(Span(end, end), problem, [BnError(cause)]))
            raise _TooManyErrors from None
        problem = error.problems[0]._replace(place=self.place(span))
        self.diagnostics.append(Diagnostic(Span(span.start, span.end), problem, [error]))

    def error(self, span: Spanned, cause: str, mend: str = "") -> None:
        self.report(span, BnError(cause, mend))

    def attempt(self, span: Spanned, check: Callable[..., T], *arguments: object) -> T | None:
        """The result of a check, or None if it fails. Its error is reported at `span`, unless it has its own."""
        try:
            return check(*arguments)
        except BnError as error:
            self.report(error.span if isinstance(error, SourceError) else span, error)
        except AlreadyReported:
            pass
        return None

    def attempt_each(self, nodes: Sequence[Part], check: Callable[[Part], T]) -> list[T]:
        """The result of a check on each node. All are checked before giving up, so that no error hides another."""
        results = [result for node in nodes if (result := self.attempt(node, check, node)) is not None]
        if len(results) < len(nodes):
            raise AlreadyReported
        return results

    def written(self, span: Spanned) -> str:
        """With its line ends made plain."""
        return self.text[span.start : span.end].replace("\r\n", "\n").replace("\r", "\n")

    def excerpt(self, span: Spanned) -> str:
        """What is written there, on one line and without comments."""
        if spelling := getattr(span, "spelling", None):
            return spelling
        text = self.text[span.start : span.end]
        if "\n" not in self.plain[span.start : span.end]:
            return text
        gaps = re.compile(rf"({QUOTED})|(?:\s|#.*)+")
        return gaps.sub(lambda found: found[1] or " ", self.plain[span.start : span.end])

    def line_number(self, offset: int) -> int:
        before, line = self._last_line
        line += self.plain.count("\n", before, offset) - self.plain.count("\n", offset, before)
        self._last_line = (offset, line)
        return line

    def line(self, offset: int) -> Span:
        end = self.plain.find("\n", offset)
        return Span(self.plain.rfind("\n", 0, offset) + 1, len(self.plain) if end < 0 else end)

    def place(self, span: Spanned) -> Place:
        line = self.line(span.start)
        excerpt = self.text[line.start : min(line.end, span.start + 1000)].rstrip("\r")
        mark = line.start == 0 and excerpt.startswith("\ufeff")
        column, width = span.start - line.start + 1 - mark, max(min(span.end, line.end) - span.start, 1)
        return Place(self.file, self.line_number(span.start), column, width, excerpt[mark:])

    @property
    def line_end(self) -> str:
        return found[0] if (found := re.search(r"\r\n|\r|\n", self.text)) else "\n"

    def edited(self, edits: Iterable[tuple[int, int, str]]) -> str:
        """The text after these edits: (start, end, replacement). New lines take the text's own line end."""
        pieces, position, line_end = [], 0, self.line_end
        for start, end, new in sorted(edits, key=itemgetter(0, 1)):
            pieces += [self.text[position:start], new.replace("\n", line_end)]
            position = end
        return "".join([*pieces, self.text[position:]])


def as_error(diagnostics: Sequence[Diagnostic]) -> BnError:
    kind = TooLarge if any(isinstance(one.errors[0], TooLarge) for one in diagnostics) else BnError
    return kind.of(diagnostic.problem for diagnostic in diagnostics)


def at(span: Spanned, check: Callable[..., T], *arguments: object) -> T:
    """Call a function that knows nothing of the text, and place any error that it raises at `span`."""
    try:
        return check(*arguments)
    except BnError as error:
        raise SourceError(span, error.problems[0].cause, error.problems[0].mend) from None
