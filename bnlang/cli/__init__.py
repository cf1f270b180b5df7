"""The command line: arguments, output and exit status, and nothing else."""

from __future__ import annotations

import atexit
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
        # Under an ASCII locale, Python garbles other characters in arguments and file names. UTF-8 mode does not.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    console.reopen()
    # Turn these signals into SystemExit, so that the stack unwinds and any half-written file is removed.
    for request in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(request) == signal.SIG_DFL:  # under nohup, SIGHUP stays ignored
            signal.signal(request, lambda number, _: sys.exit(128 + number))
    sys.unraisablehook = _resend_signal
    gc.set_threshold(100_000)  # imports and parsing make many objects and no garbage
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # the first to be registered runs last, after temporary files are removed
    statuses.append(run(sys.argv[1:]))
    console.close()
    sys.exit(statuses[0])


def _leave(statuses: Sequence[int]) -> None:
    """Once a command has ended, freeing its objects one by one would only delay the exit."""
    for status in statuses:
        console.close()
        os._exit(status)


def _resend_signal(ignored: sys.UnraisableHookArgs) -> None:
    """Python ignores an exception raised in `__del__`, so a signal that arrives during one must be sent again."""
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
        return console.MISTAKE if isinstance(error, console.USER_ERRORS) else INTERNAL_ERROR


def _dispatch(arguments: Sequence[str]) -> int:
    try:
        name, options = usage.parse(arguments)
    except SystemExit as stop:  # argparse has printed the help, the version or a mistake
        return int(stop.code or 0)
    from bnlang.cli import commands

    with console.printing_notes(quiet=options.pop("quiet", False)):
        return commands.run(name, options)
