"""What the REPL does with each entry, whether it was typed or piped in."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable

from bnlang.cli import console
from bnlang.errors import BnError, clipped, suggestion
from bnlang.interpreter import Interpreter
from bnlang.language.parser.statements import is_complete
from bnlang.model import Model
from bnlang.queries import help_text
from bnlang.queries.common.asserts import Verdict
from bnlang.system.reporting import notes

HELP = f"""\
Type statements and queries as in a .bn file. A new definition replaces the old one.
Tab completes, the up arrow recalls, and Ctrl-C drops an entry or stops a query.

{help_text()}

  :show [VAR...]   tables, as probabilities
  :text            the model, as .bn text
  :save FILE       write the model in any format (:save! replaces a file)
  :draw FILE       draw it as svg, png, pdf or dot
  :undo            take back the last change
  :help
  :quit            or Ctrl-D"""
# What people type out of habit, and the command that they mean.
_SYNONYMS = {"help": ":help", "?": ":help", "exit": ":quit", "quit": ":quit", "exit()": ":quit", ":q": ":quit"}


class Session:
    def __init__(self, printer: console.Printer, model: Model) -> None:
        self.printer = printer
        self.status = 0  # of the worst entry so far
        self.has_ended = False
        self._interpreter = Interpreter(model)
        self._checkpoints = [model]
        self._saved = model
        self._written: set[str] = set()
        self.commands: dict[str, Callable[[list[str]], object]] = {
            ":show": lambda names: printer.result(self.model.show(*names)),
            ":text": lambda _: print(self.model.dumps(), end=""),
            ":save": lambda words: self._save(self._new_file(words)),
            ":save!": lambda words: self._save(_one_file(words)),
            ":draw": lambda words: self._draw(_one_file(words)),
            ":undo": lambda _: self._undo(),
            ":help": lambda _: print(HELP),
            ":quit": lambda _: setattr(self, "has_ended", True),
        }

    @property
    def model(self) -> Model:
        return self._interpreter.model

    @property
    def is_saved(self) -> bool:
        return self.model is self._saved

    def enter(self, text: str) -> bool:
        """Run statements or a command. After a mistake, which changes nothing, the result is False."""
        text = _SYNONYMS.get(text.strip(), text)
        try:
            if text.lstrip().startswith(":"):
                self._command(text)
            else:
                self._run(text)
        except OSError:  # such as a closed pipe, after which no output can be seen
            raise
        except Exception as error:  # even a bug must not end the session, and lose its model
            console.report(error)
            self.status = console.MISTAKE
            return False
        return True

    def enter_all(self, lines: Iterable[str]) -> None:
        """Run piped input. An unclosed bracket spoils only its own line and the indented lines under it."""
        while unclosed := self._enter_finished(lines):
            end = next((at for at, line in enumerate(unclosed) if at and not line[:1].isspace()), len(unclosed))
            self.enter("".join(unclosed[:end]))
            lines = unclosed[end:]

    def checkpoint(self) -> None:
        """Let `:undo` return to this model. Building it takes time linear in its size, so piped input skips this."""
        if self.model is not self._checkpoints[-1]:
            self._checkpoints.append(self.model)

    def _enter_finished(self, lines: Iterable[str]) -> list[str]:
        """Run each entry as soon as its brackets are closed, and return the lines left over."""
        entry: list[str] = []
        for line in lines:
            entry.append(line)
            # Only a line that closes a bracket can end a longer entry, so a long table is not read again and again.
            if (len(entry) == 1 or is_complete(f"({line}")) and is_finished("".join(entry)):
                self.enter("".join(entry))
                entry.clear()
            if self.has_ended:
                break
        return entry

    def _run(self, text: str) -> None:
        for result in self._interpreter.run(text):
            self.printer.result(result)
            if isinstance(result, Verdict) and not result:
                self.status = self.status or console.ASSERT_FAILED

    def _command(self, text: str) -> None:
        try:
            name, *words = shlex.split(text)
        except ValueError as error:
            raise BnError(f"cannot read this command: {error}") from None
        if name not in self.commands:
            raise BnError(f"there is no command {clipped(name)}", suggestion(name, self.commands, "commands"))
        self.commands[name](words)

    def _new_file(self, words: list[str]) -> str:
        path = _one_file(words)
        if os.path.isfile(path) and os.path.realpath(path) not in self._written:
            raise BnError(f"{path} is there already", "choose another name, or replace it with :save!")
        return path

    def _save(self, path: str) -> None:
        self.model.save(path, overwrite=True)
        self._saved = self.model
        self._written.add(os.path.realpath(path))
        notes.info("saved %s", path)

    def _draw(self, path: str) -> None:
        self.model.draw(path)
        notes.info("drew %s", path)

    def _undo(self) -> None:
        if len(self._checkpoints) == 1:
            raise BnError("there is nothing to undo", "`:undo` takes back what was typed at a terminal")
        self._checkpoints.pop()
        self._interpreter = Interpreter(self._checkpoints[-1])
        notes.info("took back the last change")


def is_finished(text: str) -> bool:
    """Whether an entry can run: it is a command, or it has no open bracket."""
    return text.lstrip().startswith(":") or is_complete(text)


def _one_file(words: list[str]) -> str:
    if len(words) != 1:
        raise BnError("this command takes one file name", "put it in quotes if it has spaces")
    return os.path.expanduser(words[0])
