"""What reads the registry, and what every query's answer must do."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from prompt_toolkit.document import Document

import bnlang
from bnlang import cli
from bnlang.cli.repl import ModelCompleter
from bnlang.queries import FORMS

MODEL = bnlang.loads("""
var x, z, w in {a, b}
var y in real
P(x) = [0.3, 0.7]
P(w) = [0.5, 0.5]
P(z | x) {
  a: [0.9, 0.1]
  b: [0.2, 0.8]
}
P(y) = normal(mean=1, var=4)
""")
DIAGRAM = bnlang.loads(MODEL.dumps() + "decision decision in {a, b}\nU(gain | x, decision) = 1 if x=decision else 0")


def example(module):
    """The form as the help gives it, with a discrete variable for `y` unless it has a bound."""
    return str(FORMS[module]).replace("evidence", "z=a").replace(", y |", ", w |")


@pytest.mark.parametrize("module", FORMS)
def test_each_form_in_the_help_is_answered_by_its_module(module):
    model = DIAGRAM if module in ("strategy", "voi") else MODEL
    answer = model.query(example(module))
    assert type(answer.source[1]).__module__ == f"bnlang.queries.{module}"
    assert str(answer).startswith(example(module)) and "<div" in answer._repr_html_()
    copy = pickle.loads(pickle.dumps(answer))
    assert (copy.to_json(), copy.quantities()) == (answer.to_json(), answer.quantities())


def test_help_and_completion_offer_every_query(capsys):
    cli.run(["query", "--help"])
    printed = capsys.readouterr().out
    offered = {one.text for one in ModelCompleter(lambda: MODEL.network, ()).get_completions(Document(""), None)}
    for form in FORMS.values():
        assert form.summary in printed and (f"{form.name}(" in offered) == bool(form.name)


def test_only_the_query_that_is_asked_is_imported():
    script = "import bnlang, sys; print(bnlang.loads('var a in {n}\\nP(a) = n').query('P(a)'), *sys.modules)"
    root = Path(__file__).parents[2]
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8", cwd=root).stdout
    assert [module for module in FORMS if f"bnlang.queries.{module}" in loaded.split()] == ["distribution"]
    assert not {"lark", "bnlang.language.checker"} & {*loaded.split()}  # which plain text does without


def test_whole_numbers_name_variables_and_states_in_every_result():
    model = bnlang.from_arrays({0: [0, 1], 1: [0, 1]}, {0: [0.5, 0.5], 1: [[0.8, 0.2], [0.3, 0.7]]}, parents={1: [0]})
    marginals = model.marginals({0: 1})
    assert marginals[1][1] == pytest.approx(0.7)
    assert (1 in marginals, 0 in marginals, marginals.get(0)) == (True, False, None)
    assert model.variables[1].name == "1" and 2 not in model.variables
    assert model.map(evidence={0: 1}).assignment[1] == "1"
    assert model.decide(1, {0: 1}).losses[1] == pytest.approx(0.3)
    assert model.explain({0: 1}, {1: 1}).findings[1] > 0
    assert model.information(0).bits.get(1) > 0
    assert 0.3 in [one.value for one in model.sensitivity({1: 1}).parameters if one.given.get(0) == "1"]
    assert not model.independent(0, 1) and model.independencies(1).statements[0].given == ("0",)
    assert model.evaluate({0: [0, 1], 1: [0, 1]}, 1).recall[1] == 1
    with pytest.raises(KeyError):
        marginals[2]


def test_advice_on_a_real_variable_works_when_followed():
    with pytest.raises(bnlang.BnError, match="`in bins 5`"):
        MODEL.query("MAP(y)")
    assert bnlang.loads("var y in bins 5\nx -> y").learn(MODEL.sample(200)).query("MAP(y)").title == "MAP(y)"


def test_an_event_as_text_may_bound_a_real_variable():
    assert MODEL.probability("y > 1, x=a").value == pytest.approx(0.15)
