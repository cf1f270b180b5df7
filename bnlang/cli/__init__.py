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
from bnlang.errors import BnError

INTERNAL_ERROR = 70  # EX_SOFTWARE
INTERRUPTED, PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def main() -> NoReturn:
    """The `bnlang` process."""
    if sys.getfilesystemencoding() == "ascii" and not all(map(str.isascii, sys.argv)):
        # Python has made nonsense of the arguments, and would of file names. Its UTF-8 mode mends both.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    console.reopen()
    # As an exception, a request to end unwinds the stack, which removes any half-written file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    gc.set_threshold(100_000)  # imports and parsing make many objects and no garbage
    status = run(sys.argv[1:])
    console.close()
    gc.freeze()  # a last collection would only hold up the exit
    sys.exit(status)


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
    except BnError as error:
        failure, status = error, console.MISTAKE
    except MemoryError:
        mend = "for a query, a lower --max-memory refuses such a plan at once, and --samples N estimates instead"
        failure, status = BnError("this machine ran out of memory", mend), console.MISTAKE
    except OSError as error:  # files report their own, so this is a standard stream or the system
        failure, status = BnError(f"cannot read or write: {error.strerror or error}"), console.MISTAKE
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        mend = "please report it, with the details that the same command prints under PYTHONDEVMODE=1"
        failure, status = BnError(f"this is a bug in bnlang: {error!r}", mend), INTERNAL_ERROR
    with suppress(OSError):
        console.report(failure)
    return status


def _dispatch(arguments: Sequence[str]) -> int:
    try:
        name, options = usage.parse(arguments)
    except SystemExit as stop:  # argparse has printed the help, the version or a mistake
        return int(stop.code or 0)
    from bnlang.cli import commands

    with console.printing_notes(quiet=options.pop("quiet", False)):
        return getattr(commands, name)(console.Printer(options.pop("json", False)), **options) or 0
