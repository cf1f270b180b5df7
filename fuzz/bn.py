"""Fuzz the .bn reader with atheris, starting from the project's own models.

    python fuzz/bn.py models -max_total_time=600
    python fuzz/bn.py statements -max_total_time=600
    python fuzz/bn.py queries -max_total_time=600

Any input must give a result or a BnError. A model must also be written in a form that reads back the same,
and formatting must keep its meaning and change nothing a second time.
"""

import logging
import pkgutil
import re
import sys
import tempfile
import warnings
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import atheris
from mutation import mutated

with atheris.instrument_imports(include=["bnlang"]):
    from bnlang import language

    for module in pkgutil.walk_packages(language.__path__, "bnlang.language."):  # many are imported only when needed
        import_module(module.name)

from bnlang import BnError, Interpreter, Model, load
from bnlang.language import Document, read_evidence, read_model, write_model
from bnlang.language.checker.number_reader import AGGREGATES, FUNCTIONS
from bnlang.language.parser.statements import is_complete
from bnlang.language.printer.formatter import formatted
from bnlang.queries import REGISTRY

ROOT = Path(__file__).parent.parent
MODELS = sorted([*ROOT.glob("examples/**/*.bn"), *ROOT.glob("tests/**/*.bn")])
SAVED = [load(ROOT / "tests/saved" / name).with_max_time(2) for name in ("release-0.1.bn", "format-2.bn")]
SIGNS = (":=", "..", "[*]", "[i]", "[i-1]", "[0..]", "?", "^", "<=", "!=", " if ", " else ", " and ", " or ", "not ")
WORDS = (*SIGNS, "let ", "decision ", "hidden ", *(f"{name}(" for name in (*REGISTRY, *FUNCTIONS, *AGGREGATES, "do")))


def outcome(text: str) -> tuple[Document | None, str]:
    try:
        document = read_model(text, registry=REGISTRY)
    except BnError as error:
        return None, str(error)
    return document, write_model(document.network)


def try_model(data: bytes) -> None:
    text = data.decode(errors="replace")
    is_complete(text)
    with patch("bnlang.language.document.read_plain", lambda source: None):  # the shortcut must change nothing
        in_full = outcome(text)
    document, written = outcome(text)
    assert written == in_full[1]
    try_formatting(text, written if document else None)
    if document is None:
        return
    network = document.network
    assert write_model(read_model(written).network) == written
    copies = {table: replace(table) for table in network.families}  # so that each is spliced in anew
    rewritten = replace(network, tables={name: copies[table] for name, table in network.tables.items()})
    assert write_model(read_model(write_model(rewritten, document)).network) == written


def try_formatting(text: str, written: str | None) -> None:
    """`written` is the model that the text means, or None if it has a mistake."""
    try:
        tidy = formatted(text)
    except BnError:
        assert written is None
        return
    assert formatted(tidy) == tidy
    document, rewritten = outcome(tidy)
    assert (document is None) == (written is None)
    assert written is None or formatted(written) == formatted(rewritten)  # formulas are written as they were spaced


def try_query(data: bytes) -> None:
    text = data.decode(errors="replace")
    for model in SAVED:
        with suppress(BnError):
            read_evidence(text.partition("|")[2].removesuffix(")"), model.network)
        with suppress(BnError):
            answer = model.query(text, samples=1000)
            answer.to_json(), str(answer)


def try_statement(data: bytes) -> None:
    for model in SAVED:
        try_statement_on(model, data.decode(errors="replace"))


def try_statement_on(model: Model, text: str) -> None:
    interpreter = Interpreter(model)
    try:
        interpreter.run(text)
    except BnError as error:
        str(error)
        assert interpreter.model.network is model.network
    if interpreter.model is not model:  # most inputs change nothing, and reading it again would be most of their time
        read_model(interpreter.model.dumps())


def main() -> None:
    target, *options = sys.argv[1:]
    texts = [path.read_bytes() for path in MODELS]
    lines = [line for text in texts for line in text.splitlines()]
    saved = [line for model in SAVED for line in model.dumps().encode().splitlines() if b"(" in line]
    queries = [re.sub(rb"^assert | ~=.*", b"", line) for line in saved]
    targets = {"models": (try_model, texts), "statements": (try_statement, lines), "queries": (try_query, queries)}
    check, seeds = targets[target]
    warnings.simplefilter("error")
    logging.disable()
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        words = Path(corpus, "words")
        words.write_text("".join(f'"{word}"\n' for word in WORDS), "utf-8")
        atheris.Setup([sys.argv[0], corpus, "-timeout=20", f"-dict={words}", *options], check, custom_mutator=mutated)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
