"""The command line: arguments, output and exit status, and nothing else."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from bnlang.cli import console, usage

INTERNAL_ERROR = 70  # EX_SOFTWARE
INTERRUPTED, PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def main() -> NoReturn:
    """The `bnlang` process."""
    if sys.getfilesystemencoding() == "ascii" and not all(map(str.isascii, sys.argv)):
        # Python has made nonsense of the arguments, and would of file names. Its UTF-8 mode mends both.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    console.reopen()
    # As an exception, a request to end unwinds the stack, which removes any half-written file.
    for request in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(request) == signal.SIG_DFL:  # nohup has other plans
            signal.signal(request, lambda number, _: sys.exit(128 + number))
    sys.unraisablehook = _end_after_all
    gc.set_threshold(100_000)  # imports and parsing make many objects and no garbage
    status = run(sys.argv[1:])
    console.close()
    gc.freeze()  # a last collection would only hold up the exit
    sys.exit(status)


def _end_after_all(ignored: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that a finaliser raises, so a signal that lands in one is sent again."""
    error = ignored.exc_value
    if not isinstance(error, SystemExit | KeyboardInterrupt):
        return sys.__unraisablehook__(ignored)
    import threading

    number = int(error.code or 0) - 128 if isinstance(error, SystemExit) else signal.SIGINT
    return threading.Timer(0.01, os.kill, (os.getpid(), number)).start()


def run(arguments: Sequence[str]) -> int:
    """Run one command. Whatever goes wrong becomes a message and an exit status."""
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except Exception as error:
        with suppress(OSError):
            console.report(error)
        return console.MISTAKE if isinstance(error, console.FORESEEN) else INTERNAL_ERROR


def _dispatch(arguments: Sequence[str]) -> int:
    try:
        name, options = usage.parse(arguments)
    except SystemExit as stop:  # argparse has printed the help, the version or a mistake
        return int(stop.code or 0)
    from bnlang.cli import commands

    with console.printing_notes(quiet=options.pop("quiet", False)):
        return getattr(commands, name)(console.Printer(options.pop("json", False)), **options) or 0
