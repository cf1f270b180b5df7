"""One family of errors for users' mistakes, held as data. Any other exception is a bug in bnlang."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple, Self


class Place(NamedTuple):
    """Where a mistake is. Lines and columns count from 1, and 0 means that it has none."""

    file: str
    line: int = 0
    column: int = 0
    width: int = 1
    excerpt: str = ""  # the text of the line

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)

    def pointer(self) -> list[str]:
        """The line, cut to a window if it is long, over a caret."""
        from wcwidth import wcswidth

        start = max(self.column - 1, 0)
        before, rest = self.excerpt[max(start - 60, 0) : start], self.excerpt[start : start + 60]
        before = ("..." if start > 60 else "") + _printable(before)
        rest = _printable(rest) + ("..." if len(self.excerpt) > start + 60 else "")
        lines = [f"{self.line:>4} | {before}{rest}".rstrip()]
        if self.column:
            gutter = " " * len(f"{self.line:>4}")
            lines.append(f"{gutter} | {' ' * wcswidth(before)}{'^' * max(wcswidth(rest[: self.width]), 1)}")
        return lines


class Problem(NamedTuple):
    """One mistake: its cause, the likely mend, and its place."""

    cause: str
    mend: str = ""
    place: Place | None = None

    def __str__(self) -> str:
        lines = [f"{self.place}: {_printable(self.cause)}" if self.place else _printable(self.cause)]
        if self.place and self.place.excerpt:
            lines += self.place.pointer()
        if self.mend:
            lines.append(f"  help: {_printable(self.mend)}")
        return "\n".join(lines)


class BnError(Exception):
    """A mistake in a model, a query, data or options. `problems` holds each one that was found."""

    def __init__(self, cause: str, mend: str = "", place: Place | None = None) -> None:
        super().__init__(cause)
        self.problems: tuple[Problem, ...] = (Problem(cause, mend, place),)

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        """One error for several problems."""
        found = tuple(problems)
        error = cls(found[0].cause)
        error.problems = found
        return error

    def at(self, place: Place | None) -> Self:
        """This error, with `place` given to each problem that has none."""
        self.problems = tuple(problem._replace(place=problem.place or place) for problem in self.problems)
        return self

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.problems))


class DataError(BnError, ValueError):
    """A mistake in a data file or frame."""


class ImpossibleEvidence(BnError):
    """Evidence of probability zero. In a batch, `row` is the index of the first such row."""

    row: int | None = None


class TooLarge(BnError):
    """Input past one of the limits, refused before its memory is taken."""


def listing(names: Collection[object], most: int = 12) -> str:
    """`a, b, c` for a message, cut short so that no input makes one long."""
    most += len(names) == most + 1  # "and 1 more" would be as long
    shown = ", ".join(clipped(str(name)) for name in islice(names, most))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: float, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def stated(name: str, state: str) -> str:
    """`flow=low`, but `age<18` for a bin, where `age=<18` would read as at most 18."""
    return f"{name}{'' if state.startswith(('<', '>')) else '='}{state}"


def in_bytes(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{min(count, 10**300) / 1024**power:.4g} {('bytes', 'KB', 'MB', 'GB', 'TB')[power]}"


def clipped(text: str, most: int = 60) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def as_given(value: object) -> str:
    """A wrong argument, for a message."""
    try:
        return clipped(repr(value))
    except ValueError:  # Python refuses to write out an integer of thousands of digits, even inside a list
        return "a number of thousands of digits"


def suggestion(word: str, choices: Collection[str], plural: str, most: int = 12) -> str:
    """The mend for an unknown name: the nearest right one, and what there is to choose from."""
    from difflib import get_close_matches

    folded = {choice.casefold()[:60]: choice for choice in islice(choices, 5000)}
    near = get_close_matches(word.casefold()[:60], folded, n=1)
    known = f"the {plural} are {listing(choices, most)}" if choices else f"there are no {plural}"
    return f"did you mean {clipped(folded[near[0]])}? {known[0].upper()}{known[1:]}" if near else known


def _printable(text: str) -> str:
    """Control characters would move the caret, or drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
