import io
import os
import sys
from pathlib import Path

import pexpect
import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from bnlang import load, loads
from bnlang.cli.repl import ModelCompleter


@pytest.fixture
def piped(bnlang, monkeypatch):
    def run(text, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return bnlang("repl", *arguments)

    return run


def test_statements_span_lines_and_a_mistake_loses_nothing(piped):
    script = "var a, b in {n, y}\nP(a) = [0.2,\n rest]\nP(a) = [1, 1]\nP(b | a) {\n n: n\n y: [0.5, 0.5]\n}\nP(b=y)"
    outcome = piped(script, "--json")
    assert (outcome.status, outcome.records[0]["value"]) == (2, pytest.approx(0.4))
    assert "sum" in outcome.err


@pytest.mark.parametrize(
    ("script", "status", "shown"),
    [
        ("assert P(w=0) < 0.5\n", 1, "FAILED"),
        ("P(w=0\nP(w=1)\n", 2, "P(w=1) = 0.3000"),
        ("P(r | p) {\n  0: [0.1, rest]\nP(r=0 | p=0)\n", 2, "= 0.7000"),
        (":quit\nP(nope)\n", 0, ""),
        ("exit\nP(nope)\n", 0, ""),
        (":help\n", 0, ":save FILE"),
        (":show r\n", 0, "P(r | p)"),
        ("P(w) = [0.25, rest]\n:text\n", 0, "P(w) = [0.25, rest]"),
        (":shwo\n", 2, "did you mean :show?"),
        (":save\n", 2, "one file name"),
        (":save 'open\n", 2, "cannot read this command"),
        (":undo\n", 2, "nothing to undo"),
    ],
)
def test_entries(piped, script, status, shown):
    outcome = piped(script, "weather.bn")
    assert outcome.status == status and shown in outcome.out + outcome.err


def test_saving_replaces_only_what_it_wrote_unless_told(piped):
    piped(":save copy.bn\nP(w) = [0.25, rest]\n:save copy.bn\n:save weather.bn\n", "weather.bn")
    assert (load("copy.bn").table("w")[0], load("weather.bn").table("w")[0]) == (0.25, 0.7)
    piped("P(w) = [0.5, rest]\n:save! weather.bn\n", "weather.bn")
    assert load("weather.bn").table("w")[0] == 0.5
    assert "# weather, mood" in Path("weather.bn").read_text()


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("P(fl", ["P(flow", 'P("flow rate"', "P(floor("]),
        ("E(1 | flow >= l", ["E(1 | flow >= low"]),
        ("P(flow=low) - E", ["P(flow=low) - exp(", "P(flow=low) - E(", "P(flow=low) - explain("]),
        ('P("flow r', ['P("flow rate"']),
        ("P(x | flow=n", ["P(x | flow=normal", "P(x | flow=none"]),
        ("P(x | flow != l", ["P(x | flow != low"]),
        ("P(x | flow in {low, non", ["P(x | flow in {low, none"]),
        ('P("flow rate"=', ['P("flow rate"="very low"', 'P("flow rate"=1']),
        ("P（天＝", ["P（天＝晴", "P（天＝雨"]),
        ("P(天 | flow) {\n  lo", ["P(天 | flow) {\n  low"]),
        ("expl", ["explain("]),
        (":sh", [":show"]),
        (":show 天", [":show 天"]),
        (":save pum", [":save pump.bn"]),
    ],
)
def test_completion(typed, completed):
    model = loads('var flow in {normal, low, none}\nvar "flow rate" in {"very low", 1}\nvar 天 in {晴, 雨}')
    found = ModelCompleter(lambda: model.network, [":show", ":save"]).get_completions(Document(typed), CompleteEvent())
    assert [typed[: len(typed) + one.start_position] + one.text for one in found] == completed


def test_in_a_terminal(tmp_path):
    env = os.environ | {"XDG_STATE_HOME": str(tmp_path), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    terminal = pexpect.spawn(sys.executable, ["-m", "bnlang", "repl", "virus.bn"], env=env, encoding="utf-8")
    terminal.expect("bn>")
    for keys, answer in [
        ("P(carrier) = [0.5,\rrest]\rP(carrier=yes)\r", "= 0.5000"),
        (":undo\rP(carrier=yes)\r", "= 0.05000"),
        ("P(carrier) = [0.25, rest]\rP(carrier=no)\r", "= 0.7500"),
        ("\x04", "unsaved changes"),
    ]:
        terminal.send(keys)
        terminal.expect_exact(answer)
        terminal.expect("bn>")
    terminal.sendeof()
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0
    assert "P(carrier=no)" in (tmp_path / "bnlang" / "history").read_text()
