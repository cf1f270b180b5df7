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
from collections.abc import Iterator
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

from bnlang import BnError, Interpreter, load, loads
from bnlang.language import Document, read_evidence, read_model, write_model
from bnlang.language.checker.number_reader import AGGREGATES, FUNCTIONS
from bnlang.language.diagnostics import SourceFile
from bnlang.language.fast.plain_model import read_plain
from bnlang.language.parser.statements import is_complete, parse_statements
from bnlang.language.printer.formatter import formatted
from bnlang.language.tree import Constant, Declaration, Definition, Statement, Word, only, walk
from bnlang.queries import REGISTRY

ROOT = Path(__file__).parent.parent
SLOW = ("limits", "many_edges")  # wrong models that are large on purpose
MODELS = sorted(one for top in ("examples", "tests") for one in ROOT.glob(f"{top}/**/*.bn") if one.stem not in SLOW)
LONGEST = 500  # bytes of an input
SAVED = [load(ROOT / "tests/saved" / name).with_max_time(2) for name in ("release-0.1.bn", "format-2.bn")]
START = loads("""\
let k = 0.2
var a, b, x[1..2] in {no, yes}  # four
var r in real
decision d in {no, yes}
a -> b, d
P(a) = [k, rest]
P(b=yes | a) {
  no: 0.1  # seldom
  else: k
}
P(x[i] | b) = uniform
P(r | a) = normal(mean=a, sd=1)
c := a or b
U(u | d) = 2*d
loss b { go: [0, 1] }
assert P(c=yes) > 0
""").with_max_time(2)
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
    document, written = outcome(text)
    if read_plain(SourceFile(text, "")):  # the shortcut must change nothing
        with patch("bnlang.language.document.read_plain", lambda source: None):
            assert outcome(text)[1] == written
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
    if tidy == text:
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
    """Each paragraph is one entry."""
    interpreter = Interpreter(START)
    for entry in data.decode(errors="replace").split("\n\n")[:3]:
        before = interpreter.model
        try:
            interpreter.run(entry)
        except BnError as error:
            str(error)
            assert interpreter.model is before
    interpreter.model.dumps()  # which reads the text that the entries have left


def small_models(text: str) -> Iterator[bytes]:
    """Each statement, under the declarations that it needs. A whole model would take twenty times as long to try."""
    statements = parse_statements(SourceFile(text, ""))
    for statement in statements:
        chosen = [statement]
        for needer in chosen:
            names = {word.text for word in only(Word, walk(needer))} - declared_by(needer)
            chosen += [one for one in statements if one not in chosen and names & declared_by(one)]
        yield "".join(f"{text[one.start : one.end]}\n" for one in sorted(chosen, key=lambda one: one.start)).encode()


def declared_by(statement: Statement) -> set[str]:
    if isinstance(statement, Declaration):
        return {word.text for word in statement.names}
    return {statement.name.text} if isinstance(statement, Constant | Definition) else set()


def main() -> None:
    target, *options = sys.argv[1:]
    texts = [path.read_bytes() for path in MODELS]
    own = re.findall(rb"\S.*(?:\n[ }].*)*", START.dumps().encode())
    renamed = (re.sub(rb"\b[bcr]\b", name, one) for one in own for name in (b"c", b"e"))
    entries = [*own, *renamed, b"a -> *", b"hidden b"]
    entries += [b"\n\n".join(pair) for pair in zip(entries, reversed(entries))]
    saved = [line for model in SAVED for line in model.dumps().encode().splitlines() if b"(" in line]
    queries = [re.sub(rb"^assert | ~=.*", b"", line) for line in saved]
    models = [*(small for text in texts for small in small_models(text.decode())), *texts]
    targets = {"models": (try_model, models), "statements": (try_statement, entries), "queries": (try_query, queries)}
    check, seeds = targets[target]
    warnings.simplefilter("error")
    logging.disable()
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate({seed for seed in seeds if len(seed) <= LONGEST}):
            Path(corpus, str(number)).write_bytes(seed)
        words = Path(corpus, "words")
        words.write_text("".join(f'"{word}"\n' for word in WORDS), "utf-8")
        options = ["-timeout=20", f"-max_len={LONGEST}", f"-dict={words}", *options]
        atheris.Setup([sys.argv[0], corpus, *options], check, custom_mutator=mutated)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
