"""Wrong models and their exact output. To accept a new wording: `python -m tests.language.test_mistakes`."""

import random
import re
from pathlib import Path

import pytest

from bnlang import BnError, loads
from bnlang.language import read_model, write_model
from bnlang.queries import REGISTRY
from tests.language.networks import summary

WRONG = sorted((Path(__file__).parent / "wrong").glob("*.bn"))
SAVED = (Path(__file__).parent.parent / "saved/release-0.1.bn").read_text("utf-8")


def error_of(text, file="<text>"):
    with pytest.raises(BnError) as caught:
        read_model(text, file, REGISTRY)
    return caught.value


def output_of(path):
    return f"{error_of(path.read_text('utf-8'), path.name)}\n"


@pytest.mark.parametrize("path", WRONG, ids=lambda path: path.stem)
def test_exact_output(path):
    assert output_of(path) == path.with_suffix(".txt").read_text("utf-8")


@pytest.mark.parametrize(
    "text",
    [
        "P(a) = " + "[" * 100_000 + "0.5" + "]" * 100_000,
        "P(" * 5_000,
        "x" * 1_000_000,
        "var a in {n, y}\nP(a) = [" + "1" * 100_000 + ", rest]",
        "var a in {n, y}\nP(a) = " + "1 + " * 20_000 + "1",
        "var a in {n}\nP(a=" + "y" * 100_000 + ")",
        "fixed " + "a " * 50_000 + "= {",
        " " * 200_000 + "!",
        "var a in {n" + " " * 200_000 + "!",
        "a -> b" + " " * 200_000 + "!",
        "P(a | b) {\n" + "n,\n" * 20_000 + "}",
        '"' + "\\" * 20_001,
        "PK\x03\x04\0\0" * 1000,
        "a -> b\nP(c | a) {\n" + " " * 200_000 + "!\n}\nvar c, a in {n}",
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_one_huge_mistake_gets_one_short_message(text):
    error = error_of(text)
    assert len(error.problems) == 1
    assert len(str(error)) < 600


@pytest.mark.parametrize(
    ("ask", "text", "cause"),
    [
        ("query", "a | b=y", "<query>:1:1: this is not a query"),
        ("query", "P(a)\nP(b)", "<query>:2:1: expected one query"),
        ("query", "P(c=x | d=y, c=z)", "<query>:1:3: the model lacks these tables: P(a), P(b), P(c), P(d | c)"),
        ("probability", "a=y, b", "<event>:1:6: expected a variable and its state"),
        ("mean", "a, b", "<formula>:1:1: expected one formula"),
        ("mean", "b", "b has no value, as its states are not numbers"),
        ("evidence", "a", "<evidence>:1:1: this does not say what a is"),
        ("model", "var a\0", "<text>:1:1: this is not text, but a binary file or UTF-16"),
        ("model", "var a in {" + "x, " * 100_000 + "y, z}", "<text>:1:10: a variable may have 100,000 states at most"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_mistakes_that_no_file_shows(ask, text, cause):
    model = loads("var a, b in {x, y}\nc -> d")
    asks = {"model": loads, "evidence": lambda text: model.posterior("b", text)}
    with pytest.raises(BnError) as caught:
        (asks.get(ask) or getattr(model, ask))(text)
    assert len(caught.value.problems) == 1
    assert str(caught.value).partition("\n")[0] == cause


def test_a_flood_of_mistakes_is_cut_short():
    error = error_of("what is this?\n" * 100_000)
    assert len(error.problems) == 51
    assert "more mistakes" in error.problems[-1].cause


def test_a_broken_table_with_time_is_one_mistake_whatever_else_is_asked():
    error = error_of("var x[0..], a in {n, y}\nP(x[t] | x[t-1] = ?\nP(a)")
    assert len(error.problems) == 1


def test_control_characters_do_not_reach_the_terminal():
    assert "\x1b" not in str(error_of('P("\x1b[2J")\n\x1b[2J'))


@pytest.mark.parametrize("seed", range(50))
def test_a_slip_anywhere_gives_a_model_or_a_few_placed_mistakes(seed):
    rng, tokens = random.Random(seed), re.findall(r'"[^"\n]*"|[\w.]+|->|[^ ]| +', SAVED)
    position = rng.randrange(len(tokens))
    tokens[position : position + rng.randrange(2)] = rng.sample(sorted(set(tokens)), rng.randrange(2))
    try:
        network = read_model("".join(tokens)).network
    except BnError as error:
        assert all(problem.place.line for problem in error.problems)
    else:
        assert summary(read_model(write_model(network)).network) == summary(network)


if __name__ == "__main__":
    for wrong in WRONG:
        wrong.with_suffix(".txt").write_text(output_of(wrong), "utf-8")
