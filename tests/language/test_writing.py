import re
from dataclasses import replace

import numpy as np
import pytest

from bnlang.core import Network, Variable
from bnlang.cpds import TabularCPD
from bnlang.language import read_model, spell, spell_name, write_model
from bnlang.language.printer.formatter import formatted
from bnlang.language.reading import check_model
from bnlang.language.tree import Broken
from tests.language.networks import AWKWARD, BARE, random_network, summary


def rewritten(text, **options):
    return write_model(read_model(text).network, **options)


@pytest.mark.parametrize("seed", range(80))
def test_text_reads_back_to_the_same_bits(seed):
    network = random_network(seed)
    text = write_model(network)
    assert summary(read_model(text).network) == summary(network)
    assert formatted(text) == text


@pytest.mark.parametrize("seed", range(40))
def test_shortcut_tokens_mean_what_the_rules_do(seed):
    network = random_network(seed, BARE)
    strings_or_marks = r'"(?:[^"\\]|\\.)*"|(?<=[:(\[])()'
    spaced = re.sub(strings_or_marks, lambda found: found[0] or "\t", write_model(network))  # no shortcut has a tab
    assert summary(read_model(spaced).network) == summary(network)


@pytest.mark.parametrize(
    "line",
    [
        'P(a=-1 | "b c"=x, d=0.5, e)',
        'P(not="=" | if=else, d="a:b")',
        "P(x=1e3 | a=1.)",
        'P(x) = {"a: 1": .5, -1: 1e-3, else: rest}',
        "P(x) = counts {a: 1, b: 2,}",
        "P(x | a) {\n  a=b: {n: 0.5, y: rest}\n}",
    ],
)
def test_shortcut_tokens_give_the_same_tree(line):
    spaced = line.replace("(", "(\t").replace("{", "{#\n")
    (statement,) = check_model(line).statements
    assert not isinstance(statement, Broken)
    assert [statement] == check_model(spaced).statements


@pytest.mark.parametrize("seed", range(15))
def test_notes_of_any_text_stay_comments(seed):
    network = random_network(seed)
    notes = {(parents[0], child): "\n".join(AWKWARD) for child, parents in network.parents.items() if parents}
    assert summary(read_model(write_model(network, heading=AWKWARD, edge_notes=notes)).network) == summary(network)


@pytest.mark.parametrize(
    ("label", "as_state", "as_name"),
    [
        ("yes", "yes", "yes"),
        ("色泽", "色泽", "色泽"),
        ("-1.5", "-1.5", '"-1.5"'),
        ("else", '"else"', '"else"'),
        ("very low", '"very low"', '"very low"'),
        ('a"\\\n', r'"a\"\\\n"', r'"a\"\\\n"'),
    ],
)
def test_spelling(label, as_state, as_name):
    assert (spell(label), spell_name(label)) == (as_state, as_name)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "var k, a, b\n\nk -> *\n",
        "var a in bins []\nvar b in bins 5\nvar c in bins [1.5, 2]\n\na, b -> c\n",
        "var x, y in real\n\nx -> y\n\nP(x) = normal(mean=0, sd=2)\nP(y | x) = normal(mean=1 - 0.5*x, var=2)\n",
        """\
network lawn

var rain in {none, light, heavy}
var sprinkler, wet in {no, yes}

rain, sprinkler -> wet

prior laplace 0

P(rain) = counts [6, 3, 1]  #= 0.6, 0.3, 0.1
fixed P(sprinkler) = no

P(wet | rain, sprinkler) {
  none, no:  no
  light, no: [0.4, 0.6]
  else:      yes
}
""",
        """\
var 天气 in {晴, rainy}
var mood in {bad, good}

天气 -> mood

P(mood | 天气) {
  晴:    counts [0, 98]  #= 0.01, 0.99
  rainy: counts [2, 0]   #= 0.75, 0.25
}
""",
    ],
)
def test_text_as_a_person_would_write_it(text):
    assert rewritten(text) == text


def test_heading_and_edge_notes():
    text = rewritten("a, bb -> c", heading=["Found in data."], edge_notes={("a", "c"): "strong", ("bb", "c"): "weak"})
    assert text == "#= Found in data.\n\nvar a, bb, c\n\na -> c   #= strong\nbb -> c  #= weak\n"


def test_a_large_network_leaves_its_edges_to_the_headers():
    chain = "".join(f"var x{i} in {{n, y}}\nP(x{i} | x{i - 1}) = [0.5, 0.5]\n" for i in range(1, 200))
    text = rewritten(f"var x0 in {{n, y}}\n{chain}")
    assert "->" not in text
    assert max(map(len, text.splitlines())) <= 120


def test_a_large_covariance_takes_a_line_a_row():
    names, cov = ", ".join("abcdef"), np.eye(6) + 1 / 7
    network = read_model(f"var {names} in real\nP({names}) = normal(mean={[0] * 6}, cov={cov.tolist()}, n=9)").network
    text = write_model(network)
    assert len(text.splitlines()) == 14
    assert summary(read_model(text).network) == summary(network)


def test_sixty_parents():
    variables = {f"p{i}": Variable.discrete(f"p{i}", "ab" if i % 20 == 0 else "a") for i in range(60)}
    values = np.array([[0.5, 0.5]] * 7 + [[1, 0]]).reshape(*(len(one.states) for one in variables.values()), 2)
    parents = dict.fromkeys(variables, ()) | {"c": tuple(variables)}
    network = Network(variables | {"c": Variable.discrete("c", "ny")}, parents)
    network = replace(network, tables={"c": TabularCPD(("c",), parents["c"], values)})
    text = write_model(network)
    assert (
        summary(read_model(text).network) == summary(read_model(text.replace(": ", ":\t")).network) == summary(network)
    )


def test_a_hidden_name_keeps_its_quotes():
    assert read_model(write_model(read_model('var "a b"\nhidden "a b"').network)).network.hidden == {"a b"}
