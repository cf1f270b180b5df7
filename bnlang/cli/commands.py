"""A function for each command. It takes the options in `usage`, and may return an exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from bnlang import __version__, arguments, constructors, formats
from bnlang.cli import console
from bnlang.cli.console import Printer
from bnlang.errors import BnError, Place, Problem, clipped, listing
from bnlang.model import Model
from bnlang.results import plain
from bnlang.system import files
from bnlang.system.reporting import notes

if TYPE_CHECKING:
    import pyarrow

STREAM = "-"


def run(name: str, options: dict[str, Any]) -> int:
    """An output is checked first, so that long work is not lost at its end."""
    if (output := options.get("output", STREAM)) != STREAM:
        # What `learn` reads may be its output too: saving refuses if that loses written numbers.
        models = [options.get("start"), None if name == "learn" else options.get("model")]
        _check_output(output, [*filter(None, models), *options.get("data", ())])
        if name in ("learn", "discover", "convert"):
            formats.check_writable(output)
    return globals()[name](Printer(options.pop("json", False)), **options) or 0


def query(printer: Printer, model: str, queries: Sequence[str], output: str | None = None, **options: Any) -> None:
    if model.endswith(")") and not os.path.exists(model):
        raise BnError("the model comes before the queries", f"bnlang query MODEL {_quoted(model)}")
    if output is not None:
        from bnlang.results.pictures import charts, figure, picture_format

        picture_format(output, figure.FORMATS)
    sweep = options.pop("set") if len(options.get("set", ())) > 1 else []
    loaded = _load(model, options)
    if "data" in options:  # opened once for all the queries, as it may be standard input
        reading: dict[str, Any] = {name: options[name] for name in ("sheet", "encoding", "columns") if name in options}
        options["data"] = arguments.source(options["data"], reading)
    own = [] if queries else loaded.queries()
    if not (queries or own):
        mend = f'give one: bnlang query {_quoted(model)} "P(*)"'
        raise BnError("this model has no queries of its own", mend, Place(model))
    results = []
    answers = _swept(loaded, model, queries, options, sweep) if sweep else _answers(loaded, model, queries, options)
    for result in answers:
        results += [result] if output else []
        if sweep and printer.as_json:
            for record in result.records():
                printer.record(record)
        else:
            printer.result(result)
    if output is not None:
        charts.plot(results, output)


def _swept(
    model: Model, path: str, queries: Sequence[str], options: dict[str, Any], sweep: list[dict[str, float]]
) -> list[Any]:
    from bnlang.queries.common.sweep import Sweep

    by_setting = []
    for setting in sweep:
        try:
            by_setting.append(list(_answers(model.set(**setting), path, queries, options)))
        except BnError:
            where = listing([f"{name}={value:.15g}" for name, value in setting.items()])
            notes.warning("the sweep stopped at %s", where)
            raise
    return [Sweep(sweep, list(answers)) for answers in zip(*by_setting)]


def _answers(model: Model, path: str, queries: Sequence[str], options: dict[str, Any]) -> Iterator[Any]:
    """To these queries, or with none, to the file's own."""
    for text in queries:
        yield model.query(text, **options)
    for question in () if queries else model.queries():
        try:
            yield model.ask(question, **options)
        except BnError as error:
            raise error.at(Place(f"{path}: {clipped(question.text)}")) from None


def check(printer: Printer, models: Sequence[str], **options: Any) -> int:
    statuses = []
    for path in models:
        try:
            statuses.append(_check_model(printer, _load(path, dict(options), is_shared=len(models) > 1), path))
        except BnError as error:
            console.report(error)
            statuses.append(console.MISTAKE)
            if printer.as_json:
                printer.record({"file": path} | _failure(error.problems, path))
    return max(statuses)


def _failure(problems: Iterable[Problem], path: str) -> dict[str, Any]:
    """What `check --json` says of mistakes. A line or column that a mistake does not have is null."""
    places = ((one, one.place or Place(path)) for one in problems)
    fields = [
        {"file": at.file, "line": at.line or None, "column": at.column or None, "cause": one.cause, "mend": one.mend}
        for one, at in places
    ]
    return {"passed": False, "problems": fields}


def _check_model(printer: Printer, model: Model, path: str) -> int:
    """Run each assert that can run, whatever becomes of the others, and return the exit status."""
    from bnlang.render.show import CheckReport

    verdicts, problems, status = [], list[Problem](), 0
    is_complete = not model.network.missing_tables
    assertions = model.document.assertions(model.network) if model.document else []
    runnable = [one for one in assertions if is_complete or not one.needs_tables]
    for assertion in runnable:
        try:
            verdicts.append(model.verify(assertion))
        except BnError as error:
            console.report(error.at(assertion.place))
            problems += error.problems
            status = console.MISTAKE
    for verdict in verdicts:
        if not verdict:
            print(verdict, file=sys.stderr)
            status = status or console.ASSERT_FAILED
    report = CheckReport(model.network, path, verdicts, waiting=len(assertions) - len(runnable))
    if problems and printer.as_json:
        printer.record(report.to_json() | _failure(problems, path))
    else:
        printer.result(report)
    return status


def fmt(printer: Printer, models: Sequence[str], check: bool = False, encoding: str | None = None) -> int:
    from bnlang.editor.formatting import reformatted

    status = 0
    for path in models:
        try:
            old, new = reformatted(_file(path), encoding)
            if check and new != old:
                print(f"{path} is not formatted", file=sys.stderr)
                status = status or console.ASSERT_FAILED
            elif path == STREAM and not check:
                sys.stdout.buffer.write(new)
                continue
            elif new != old:
                with files.writing(path) as file:
                    file.write(new)
            if printer.as_json:
                printer.record({"file": path, "changed": new != old})
        except BnError as error:
            console.report(error)
            status = console.MISTAKE
    return status


def lsp(printer: Printer, stdio: bool = True) -> None:
    try:
        from bnlang.editor.server import serve
    except ModuleNotFoundError as error:
        raise BnError(f"the language server needs {error.name}", 'pip install "bnlang[editor]"') from None
    serve(__version__)


def show(printer: Printer, model: str, variables: Sequence[str], **options: Any) -> None:
    printer.result(_load(model, options).show(*variables))


def learn(printer: Printer, model: str, output: str = STREAM, **options: Any) -> None:
    in_place = options.get("update") and files.same_file(model, output)
    with files.locked(output) if in_place else nullcontext():  # from loading to saving, so that updates take turns
        _write_model(printer, _load(model, options).learn(**options), output)


def discover(printer: Printer, output: str = STREAM, **options: Any) -> None:
    if "set" in options:
        if "start" not in options:
            raise BnError("--set changes a constant of a model", "name one with --start")
        options["start"] = _load(options["start"], options)
    _write_model(printer, constructors.discover(**options), output)


def predict(printer: Printer, model: str, output: str = STREAM, **options: Any) -> None:
    _write_rows(printer, _load(model, options).predictions(**options), output)


def impute(printer: Printer, model: str, output: str = STREAM, **options: Any) -> None:
    _write_rows(printer, _load(model, options).imputations(**options), output)


def score(printer: Printer, model: str, output: str = STREAM, **options: Any) -> None:
    _write_rows(printer, _load(model, options).scores(**options), output)


def evaluate(printer: Printer, model: str, **options: Any) -> None:
    printer.result(_load(model, options).evaluate(**options))


def sample(printer: Printer, model: str, output: str = STREAM, **options: Any) -> None:
    _write_rows(printer, _load(model, options).samples(**options), output)


def draw(printer: Printer, model: str, output: str, **options: Any) -> None:
    _load(model, options).draw(output, **options)
    _announce(printer, output)


def view(
    printer: Printer,
    model: str,
    output: str | None = None,
    port: int | None = None,
    no_browser: bool = False,
    **options: Any,
) -> None:
    """Without an output, it serves until it is interrupted."""
    if output is not None:
        _load(model, options).view(output, port=port)
        _announce(printer, output)
        return
    from bnlang.view.live import LiveModel
    from bnlang.view.serving import PageServer

    def load() -> Model:
        return _load(model, dict(options))

    with PageServer(LiveModel(load(), None if model == STREAM else load), port, os.path.abspath(model)) as server:
        if printer.as_json:
            printer.record({"address": server.address})
        else:
            print(server.address)
        sys.stdout.flush()
        notes.info("Ctrl-C stops the server")
        if not no_browser:
            server.open_browser()
        server.serve_forever()


def plot(printer: Printer, model: str, target: str, output: str, **options: Any) -> None:
    _load(model, options).plot(target, output, **options)
    _announce(printer, output)


def convert(printer: Printer, model: str, output: str, **options: Any) -> None:
    _write_model(printer, _load(model, options), output)


def diff(printer: Printer, old: str, new: str, **options: Any) -> None:
    """`--set` is for the new model, so that a file compared with itself shows what the constant does."""
    before = _load(old, {key: value for key, value in options.items() if key != "set"}, is_shared=True)
    printer.result(before.diff(_load(new, options, is_shared=True)))


def repl(printer: Printer, model: str | None = None, **options: Any) -> int:
    """Piped input exits with the status of its worst entry. At a terminal, the user has seen any mistakes; it is 0."""
    from bnlang.cli.session import Session

    encoding = options.get("encoding")
    session = Session(printer, _load(model, options))
    if sys.stdin and sys.stdin.isatty():
        from bnlang.cli.repl import run_at_terminal

        run_at_terminal(session)
        return 0
    lines = sys.stdin.buffer if sys.stdin else ()
    session.enter_all(
        files.decode(line, "<stdin>", encoding if formats.needs_encoding(line) else None) for line in lines
    )
    return session.status


def _file(path: str) -> str:
    return files.STANDARD_INPUT if path == STREAM else path


def _load(path: str | None, options: dict[str, Any], is_shared: bool = False) -> Model:
    """Load a model, and remove the options that this uses up. An encoding that `is_shared` with other files stays."""
    is_shared = is_shared or "data" in options
    encoding = options.get("encoding") if is_shared else options.pop("encoding", None)
    model = constructors.loads("") if path is None else constructors.read_model(path, encoding, is_shared=is_shared)
    model = model.set(**options.pop("set")[0]) if "set" in options else model
    model = model.with_max_memory(options.pop("max_memory")) if "max_memory" in options else model
    return model.with_max_time(options.pop("max_time")) if "max_time" in options else model


def _quoted(argument: str) -> str:
    """As a shell needs it, for a command in a message."""
    import shlex

    return shlex.quote(argument)


def _check_output(output: str, inputs: Iterable[str]) -> None:
    files.protect_inputs(output, map(_file, inputs))
    folder = os.path.dirname(output) or os.curdir
    if os.path.isdir(output) or not os.path.basename(output):
        raise BnError("the output must be a file, not a folder", place=Place(output))
    if not os.path.isdir(folder):
        raise BnError(f"cannot write this file: there is no folder {folder}", "make it first", Place(output))
    if not os.access(output if os.path.exists(output) else folder, os.W_OK):
        raise BnError("cannot write this file: permission denied", place=Place(output))


def _write_model(printer: Printer, model: Model, output: str) -> None:
    if output != STREAM:
        model.save(output)
        _announce(printer, output)
    elif printer.as_json:
        links = [one._asdict() for one in model.confidence]
        printer.record(model.show().to_json() | {"text": model.dumps()} | ({"confidence": links} if links else {}))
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
    """With `--json`, a command that writes a file still prints an object."""
    if printer.as_json:
        printer.record({"output": output})
