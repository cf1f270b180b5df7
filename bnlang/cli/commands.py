"""A function for each command. It takes the options in `usage`, and may return an exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bnlang import constructors, files
from bnlang.cli import console
from bnlang.cli.console import Printer
from bnlang.errors import BnError, Place, listing
from bnlang.model import Model, check_extension
from bnlang.reporting import notes
from bnlang.results import plain

if TYPE_CHECKING:
    import pyarrow

STREAM = "-"


def query(printer: Printer, model: str, queries: Sequence[str], order: str = "", **options: Any) -> None:
    loaded = _load(model, options)
    if order:
        options["order"] = _names(order)
    for text in queries:
        printer.result(loaded.query(text, **options))
    if not queries:
        own = loaded.queries()
        if not own:
            raise BnError(
                "this model has no queries of its own", f'give one: bnlang query {model} "P(*)"', Place(model)
            )
        for question in own:
            printer.result(loaded.ask(question, **options))


def check(printer: Printer, models: Sequence[str], **options: Any) -> int:
    from bnlang.cli.checking import check_model

    statuses = []
    for path in models:
        try:
            statuses.append(check_model(printer, _load(path, dict(options)), path))
        except BnError as error:
            console.report(error)
            statuses.append(console.MISTAKE)
    return max(statuses)


def show(printer: Printer, model: str, variables: Sequence[str]) -> None:
    printer.result(constructors.load(model).show(*variables))


def learn(printer: Printer, model: str, data: list[str], output: str = STREAM, **options: Any) -> None:
    _check_model_output(output, data)  # MODEL may be the output: saving refuses if that loses written numbers
    _write_model(printer, constructors.load(model).learn(data, **options), output)


def discover(printer: Printer, data: list[str], output: str = STREAM, **options: Any) -> None:
    _check_model_output(output, [*data, *filter(None, [options.get("start")])])
    _write_model(printer, constructors.discover(data, **options), output)


def predict(printer: Printer, model: str, data: list[str], target: str, output: str = STREAM, **options: Any) -> None:
    _check_output(output, [model, *data])
    _write_rows(printer, _load(model, options).predictions(data, target, **options), output)


def evaluate(printer: Printer, model: str, data: list[str], target: str, **options: Any) -> None:
    printer.result(_load(model, options).evaluate(data, target, **options))


def sample(printer: Printer, model: str, n: int, output: str = STREAM, **options: Any) -> None:
    _check_output(output, [model])
    _write_rows(printer, _load(model, options).samples(n, **options), output)


def draw(printer: Printer, model: str, output: str, **options: Any) -> None:
    _check_output(output, [model])
    _load(model, options).draw(output, **options)
    _announce(printer, output)


def plot(printer: Printer, model: str, target: str, output: str, **options: Any) -> None:
    _check_output(output, [model, *options.get("data", ())])
    _load(model, options).plot(target, output, **options)
    _announce(printer, output)


def convert(printer: Printer, model: str, output: str) -> None:
    _check_model_output(output, [model])
    _write_model(printer, constructors.load(model), output)


def diff(printer: Printer, old: str, new: str, **options: Any) -> None:
    printer.result(_load(old, dict(options)).diff(_load(new, options)))


def repl(printer: Printer, model: str | None = None, **options: Any) -> int:
    """Piped input ends with the status of its worst entry. At a terminal, mistakes have been seen and dealt with."""
    from bnlang.cli.session import Session

    session = Session(printer, _bounded(constructors.load(model) if model else constructors.loads(""), options))
    if sys.stdin and sys.stdin.isatty():
        from bnlang.cli.repl import converse

        converse(session)
        return 0
    session.enter_all(files.decode(line, "<stdin>") for line in (sys.stdin.buffer if sys.stdin else ()))
    return session.status


def _load(path: str, options: dict[str, Any]) -> Model:
    return _bounded(constructors.load(path), options)


def _bounded(model: Model, options: dict[str, Any]) -> Model:
    """The model under any --max-memory, which is taken out of the options."""
    return model.with_max_memory(options.pop("max_memory")) if "max_memory" in options else model


def _names(text: str) -> list[str]:
    """`a, b, "c, d"`."""
    import csv

    return [name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row if name]


def _check_output(output: str, inputs: Iterable[str]) -> None:
    """Refuse before the work what would fail after it."""
    if output == STREAM:
        return
    files.protect_inputs(output, ("/dev/stdin" if path == STREAM else path for path in inputs))
    folder = os.path.dirname(output) or os.curdir
    if os.path.isdir(output) or not os.path.basename(output):
        raise BnError("the output must be a file, not a folder", place=Place(output))
    if not os.path.isdir(folder):
        raise BnError(f"cannot write this file: there is no folder {folder}", "make it first", Place(output))
    if not os.access(output if os.path.exists(output) else folder, os.W_OK):
        raise BnError("cannot write this file: permission denied", place=Place(output))


def _check_model_output(output: str, inputs: Iterable[str]) -> None:
    _check_output(output, inputs)
    if output != STREAM:
        check_extension(output)


def _write_model(printer: Printer, model: Model, output: str) -> None:
    if output != STREAM:
        model.save(output)
        _announce(printer, output)
    elif printer.as_json:
        printer.result(model.show())
    else:
        sys.stdout.buffer.write(model.dumps().encode())  # as bytes, so that line ends stay the author's
    if model.replaced:
        notes.warning("the data has replaced the numbers written in %s", listing(model.replaced))


def _write_rows(printer: Printer, tables: Iterable[pyarrow.Table], output: str) -> None:
    from bnlang.data import write_tables

    if output != STREAM:
        write_tables(tables, output)
        _announce(printer, output)
    elif printer.as_json:
        for table in tables:
            for row in table.to_pylist():
                printer.record(plain(row))
    else:
        write_tables(tables, None)


def _announce(printer: Printer, output: str) -> None:
    if printer.as_json:
        printer.record({"output": output})
