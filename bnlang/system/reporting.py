"""What bnlang says beside its results: notes through `logging`, and progress bars on a terminal."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# The command line prints both levels. In Python, warnings show by default and `info` notes on request.
notes = logging.getLogger("bnlang")


@contextmanager
def quiet() -> Iterator[None]:
    """Drops this thread's notes, for work whose result is only compared and thrown away."""
    thread = threading.get_ident()
    notes.addFilter(is_other := lambda record: record.thread != thread)
    try:
        yield
    finally:
        notes.removeFilter(is_other)


@contextmanager
def progress(label: str, total: float | None = None, unit: str = "it") -> Iterator[Callable[[float], object]]:
    """A function that advances a bar, which shows on a terminal once the work has taken a second."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda amount: None
        return
    from tqdm import tqdm

    layout = None if unit else "{l_bar}{bar}| [{elapsed}<{remaining}]"  # counted work means nothing to a reader
    with tqdm(None, label, total, unit=unit, unit_scale=unit == "B", bar_format=layout, delay=1, leave=False) as bar:
        yield bar.update
