"""The standard streams: results on one, notes and errors on the other."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from bnlang.errors import BnError, Problem, clipped
from bnlang.results.blocks import visible

if TYPE_CHECKING:
    from bnlang.results import Result

ASSERT_FAILED, MISTAKE = 1, 2
USER_ERRORS = (BnError, MemoryError, OSError)  # any other exception is a bug in bnlang


class Printer:
    """Prints results as they come: as text with a blank line between them, or as one line of JSON each."""

    def __init__(self, as_json: bool = False) -> None:
        self.as_json = as_json
        self._gap = ""

    def result(self, result: Result) -> None:
        if self.as_json:
            self.record(result.to_json())
        else:
            print(f"{self._gap}{result!r}")
            self._gap = "\n"
        sys.stdout.flush()  # before any error that follows on the other stream

    def start_afresh(self) -> None:
        """A prompt has come between, so the next result needs no blank line."""
        self._gap = ""

    def record(self, fields: dict[str, Any]) -> None:
        import json

        line = json.dumps(fields, ensure_ascii=False, default=str)
        print(line if line.isprintable() else json.dumps(fields, default=str))  # JSON leaves U+2028 unescaped


def report(error: Exception) -> None:
    """Print an error. One that has a place starts with `file:line:column`, which editors can jump to."""
    problems = error.problems if isinstance(error, BnError) else [_explained(error)]
    print("\n\n".join(f"{'' if one.place else 'error: '}{one}" for one in problems), file=sys.stderr)


def _explained(error: Exception) -> Problem:
    if isinstance(error, MemoryError):
        mend = "for a query, a lower --max-memory refuses such a plan at once, and --samples N estimates instead"
        return Problem("this machine ran out of memory", mend)
    if isinstance(error, OSError):  # errors on named files are BnErrors, so this is a stream or the system
        return Problem(f"input or output failed: {error.strerror or error}")
    if sys.flags.dev_mode:
        raise error
    mend = "please report it, with the details that the same command prints under PYTHONDEVMODE=1"
    return Problem(f"this is a bug in bnlang: {clipped(repr(error), 300)}", mend)


@contextmanager
def printing_notes(quiet: bool) -> Iterator[None]:
    """Print bnlang's notes, and no library's log: matplotlib, for one, complains of a read-only home."""
    import logging

    from bnlang.system.reporting import notes

    class Labelled(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            label = "note" if record.levelno < logging.WARNING else "warning"
            return f"{label}: " + "\n".join(map(visible, record.getMessage().split("\n")))

    handler, level = logging.StreamHandler(), notes.level
    handler.setFormatter(Labelled())
    handler.addFilter(logging.Filter(notes.name))
    logging.root.addHandler(handler)
    notes.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        notes.setLevel(level)


def reopen() -> None:
    """Make the streams UTF-8 under any locale, and buffered, since an unbuffered write can silently stop short."""
    sys.stdout, sys.stderr = _reopened(sys.stdout, -1), _reopened(sys.stderr, 1)


def _reopened(stream: TextIO | None, buffering: int) -> TextIO:
    file = stream.fileno() if stream else os.open(os.devnull, os.O_WRONLY)  # None, if the caller has closed it
    return open(file, "w", buffering, "utf-8", "backslashreplace", closefd=False)


def close() -> None:
    """Flush the streams. If one fails, discard its buffer, or Python would report the same error again at exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
