"""Influence diagrams as users meet them, against Raiffa's oil wildcatter (1968) and closed forms."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import bnlang
from bnlang.errors import BnError, TooLarge

TEXT = (Path(__file__).parents[2] / "examples/oil.bn").read_text("utf-8")
OIL = bnlang.loads(TEXT)
MACHINE = """
let n = 12
var worn[1..n] in {no, yes}
decision mend[1..n] in {no, yes}
worn[t] -> mend[t]
P(worn[1]) = no
P(worn[t]=yes | worn[t-1], mend[t-1]) = 1 if worn[t-1] and not mend[t-1] else 0.2
U(income[t] | worn[t], mend[t]) = (2 if worn[t] else 10) - 15*mend[t]
"""
MARKET = """
var demand in {low, high}
var price, survey in real
decision build in {no, yes}
P(demand) = [0.5, 0.5]
P(price | demand) {
  low:  normal(mean=2, sd=1)
  high: normal(mean=6, sd=1)
}
P(survey | price) = normal(mean=price, sd=1)
U(profit | build, price) = 3*price - 10 if build else 0
"""


def test_a_policy_is_a_short_table():
    assert repr(OIL.decide()).split("\n") == [
        "decide(*): expected utility 22.50",
        "  test=yes",
        "",
        "drill | result",
        "  result   drill",
        "  closed   yes",
        "  open     yes",
        "  diffuse  no",
        "  none     yes",
    ]
    assert OIL.decide().to_json()["policies"]["test"] == [{"given": {}, "best": "yes"}]


def test_what_is_left_open_makes_a_table():
    found = OIL.decide("drill", {"result": "diffuse"}).to_json()
    assert (found["given"], found["best"]) == (["test"], ["no", None])
    assert found["values"] == [pytest.approx([-40.487804878, -10]), [None, None]]


def test_evidence_changes_a_policy_only_where_it_is_known():
    assert OIL.query("E(payoff | oil=dry)").value == pytest.approx(-70 * 0.4)
    assert OIL.query("decide(* | oil=dry)").utility == 0
    assert OIL.query("decide(* | do(oil=wet))").utility == 50
    assert OIL.query("decide(* | oil=wet or oil=soaking)").utility == pytest.approx(110)
    assert OIL.query("P(oil=dry | drill=yes)").value == pytest.approx(0.5)


def test_constants_samples_and_formulas():
    assert OIL.set(test_price=13).decide().policies["test"][0]["best"] == "no"
    assert OIL.query("decide(*) + voi(oil)").value == pytest.approx(55)
    assert OIL.query("voi(oil | test)").values == pytest.approx([22.5, 35])
    assert OIL.query("decide(test)", samples=100).errors == {"yes": 0, "no": 0}
    rows = OIL.sample(4000).to_pandas()
    assert (rows.test == "yes").all() and ((rows.drill == "no") == (rows.result == "diffuse")).all()
    assert (OIL.sample(50, {"test": "no"}).to_pandas().drill == "yes").all()


@pytest.mark.parametrize("options", ["a, b", "b, a"])
def test_a_tie_goes_to_the_first_option(options):
    model = bnlang.loads(f"decision d in {{{options}}}\nU(u | d) = 0.1 if d=a else 0.3\nU(v | d) = 0.2 if d=a else 0")
    assert model.decide("d").best == model.decide().policies["d"][0]["best"] == options[0]


def test_a_vast_penalty_makes_no_tie_of_the_other_options():
    model = bnlang.loads("decision d, e in {a, b}\nU(u | d, e) = -1e18 if e=a else 1 if d=b else 0")
    assert model.decide("d").best == "b"


def test_the_order_is_that_of_the_arrows_or_else_as_declared():
    text = "decision a, b, c in {no, yes}\nc -> seen -> a\n"
    assert bnlang.loads(text).network.decisions == ("b", "c", "a")


@pytest.mark.parametrize("n", [12, 400])
def test_a_long_sequence_needs_no_history(n):
    values = np.zeros(2)
    for _ in range(n):
        fresh = 0.8 * values[0] + 0.2 * values[1]
        values = np.array([10 + fresh, 2 + max(values[1], fresh - 15)])
    found = bnlang.loads(MACHINE).set(n=n).decide()
    assert found.utility == pytest.approx(values[0])
    assert [row["given"] for row in found.policies["mend[3]"]] == [{"worn[3]": "no"}, {"worn[3]": "yes"}]


def test_wide_utilities_are_never_expanded():
    text = "var x[1..80] in {0, 1}\ndecision d in {0, 1}\nP(x[i]=1 | d) = 0.5 + 0.1*d\n"
    model = bnlang.loads(text + "U(u | x[*], d) = sum(x[*]) - 9*d + 100*(count(x[*]=1) >= 50)")
    tails = [sum(math.comb(80, k) * p**k * (1 - p) ** (80 - k) for k in range(50, 81)) for p in (0.5, 0.6)]
    assert [*model.decide("d").utilities.values()] == pytest.approx([40 + 100 * tails[0], 39 + 100 * tails[1]])
    assert model.query("E(u)").value == pytest.approx(39 + 100 * tails[1])


def test_a_utility_may_have_very_many_values():
    model = bnlang.loads("var a, b in {0..49}\nP(a) = uniform\nP(b) = uniform\nU(u | a, b) = a + b/100")
    assert model.query("E(u | a=3)").value == pytest.approx(3.245)
    row = model.sample(1).to_pylist()[0]
    assert row["u"] == pytest.approx(int(row["a"]) + int(row["b"]) / 100)


def test_much_evidence_does_not_underflow():
    text = "var h, x[1..900] in {0, 1}\nP(h) = uniform\nP(x[i]=1 | h) = 0.99 if h else 0.01\n"
    model = bnlang.loads(text + "decision d in {0, 1}\nU(u | d, h) = d*h")
    assert model.decide(evidence={f"x[{i}]": int(i > 450) for i in range(1, 901)}).utility == pytest.approx(0.5)


def test_real_variables_are_exact():
    model = bnlang.loads(MARKET)
    assert model.decide("build").utilities == pytest.approx({"no": 0, "yes": 2})
    assert model.voi("demand").value == pytest.approx(2)
    assert model.decide("build", {"price": 3}).utilities["yes"] == pytest.approx(-1)
    weights = norm.pdf(3, [2, 6], math.sqrt(2))
    mean = weights @ [2.5, 4.5] / weights.sum()
    assert model.decide("build", {"survey": 3}).utilities["yes"] == pytest.approx(3 * mean - 10)
    assert model.query("E(profit)").value == pytest.approx(2)
    assert model.query("E(2*profit | survey=3)").value == pytest.approx(2 * (3 * mean - 10))
    both = bnlang.loads(MARKET + "U(bonus | build, demand) = build*(demand=high)")
    weights = norm.pdf(3, [2, 6], 1)
    expected = -1 + weights[1] / weights.sum()
    assert both.decide("build", {"price": 3, "survey": 9}).utilities["yes"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "query", "words"),
    [
        (MARKET + "survey -> build", "decide(*)", "survey is real and is known at a decision"),
        (MARKET, "voi(price)", "price is real"),
        (MARKET + "U(risk | price) = price^2", "decide(*)", r"U\(risk \| price\) is not linear in price"),
        (MARKET + "dear := price > 4\ndear -> build", "decide(*)", "dear depends on the real price"),
        (TEXT, "decide(* | result=open)", "result depends on the decision test"),
        (TEXT, "decide(test | result=open)", "result depends on the decision test"),
        (TEXT, "decide(* | test=no, result=open)", "impossible"),
        (TEXT, "decide(drill | test=no, result=open)", "impossible"),
        (TEXT, "decide(* | test!=no)", "test is a decision"),
        (MACHINE, "decide(mend[12])", "over 100,000 rows"),
        (TEXT, "voi(result, test)", "result depends on test"),
        ("decision d in {a, b}\nx -> d", "decide(*)", "lacks these tables"),
    ],
)
def test_what_has_no_exact_answer_is_refused(text, query, words):
    with pytest.raises(BnError, match=words):
        bnlang.loads(text).query(query)


def test_a_diagram_that_is_too_wide_is_refused():
    text = "var h, x[1..45] in {0, 1}\nP(h) = uniform\nP(x[i]=1 | h) = 0.4 + 0.2*h\n"
    with pytest.raises(TooLarge) as caught:
        bnlang.loads(text + "decision d in {0, 1}\nx[*] -> d\nU(u | d, h) = d*h").decide()
    assert "memory" in str(caught.value) and "--samples" not in str(caught.value)


def test_learning_fills_in_the_chance_tables_and_leaves_the_rest():
    rows = OIL.sample(6000, {"test": "yes"}).to_pandas().drop(columns=["cost", "payoff"])
    text = TEXT.replace("[0.5, 0.3, 0.2]", "?").replace("P(result", "fixed P(result")
    learned = bnlang.loads(text).learn(rows)
    assert learned.decide().utility == pytest.approx(22.5, abs=3)
    assert [line for line in learned.dumps().split("\n") if "P(oil)" not in line] == [
        line for line in text.split("\n") if "P(oil)" not in line
    ]
    assert bnlang.loads(text).learn(rows.drop(columns="drill")).table("oil") == pytest.approx(learned.table("oil"))


def test_rows_must_say_what_was_decided():
    assert OIL.predict_proba({"test": ["yes"], "result": ["closed"]}, "oil")[0] == pytest.approx(
        [5 / 24, 9 / 24, 10 / 24]
    )
    with pytest.raises(BnError, match="do not give drill"):
        OIL.predict({"oil": ["wet"]}, "payoff")


def test_a_decision_is_not_independent_of_what_it_remembers():
    model = bnlang.loads("var x in {0, 1}\ndecision d, e in {0, 1}\nx -> d\nU(u | x, e) = x*e")
    assert not model.independent("x", "e")


def test_diff_names_the_row_and_the_policy_that_change():
    changes = repr(OIL.diff(bnlang.loads(TEXT.replace("-70", "-20"))))
    assert "U(payoff | drill, oil)" in changes and "-20" in changes and "decide(*)" in changes


def test_a_diagram_grows_line_by_line():
    session = bnlang.Interpreter()
    for line in "decision d in {0, 1}", "var x in {0, 1}", "P(x) = uniform", "let k = 2", "U(u | x, d) = k*(x = d)":
        session.run(line)
    for line, utility in ("", 1), ("x -> d", 2), ("let k = 5", 5), ("U(u | d) = 3*d", 3), ("U(v) = 1", 4):
        session.run(line)
        assert session.model.decide().utility == utility
    assert bnlang.loads(session.model.dumps()).decide().utility == 4
    session.run("var x in {0, 1, 2}\nP(x) = uniform")
    assert session.model.decide().utility == 4
    for line in "P(d) = uniform", "v -> x":
        with pytest.raises(BnError, match=r"is a (decision|utility)"):
            session.run(line)


@pytest.mark.parametrize(
    "line",
    [
        "x -> d",
        "decision x in {0, 1}",
        "decision e in {a, b}",
        "decision e in {a, b}\nx -> e\nU(w | e, x) = 3*(e=a)*x - (e=a)",
    ],
)
def test_what_a_session_adds_to_a_file_is_saved(line):
    text = "# mine\nvar x in {0, 1}\ndecision d in {0, 1}\nP(x) = uniform\nU(u | x, d) = 2*(x = d)\n"
    session = bnlang.Interpreter(bnlang.loads(text))
    session.run(line)
    assert bnlang.loads(session.model.dumps()).decide().to_json() == session.model.decide().to_json()


def test_pictures_have_boxes_and_diamonds(tmp_path):
    for model in OIL, bnlang.loads("var x in {a, b}\nloss x {\n go: [0, 1]\n stay: [1, 0]\n}"):
        model.draw(tmp_path / "m.dot", direction="right")
        source = (tmp_path / "m.dot").read_text()
        assert "shape=box" in source and "shape=diamond" in source and "rankdir=LR" in source


def test_an_indexed_utility_does_not_give_way_to_a_variable_of_its_name():
    with pytest.raises(bnlang.BnError, match="second table for w"):
        bnlang.loads("var w[1..2] in {no, yes}\nP(w[1]) = uniform\nP(w[i] | w[i-1]) = uniform\nU(w[i]) = 3")


def test_free_text_is_evidence_for_a_decision():
    model = bnlang.loads(
        "var spam in {no, yes}\nvar mail in words\ndecision keep in {no, yes}\nP(spam) = uniform\nprior laplace 0\n"
        "P(mail | spam) {\n  no: counts {win: 1, lunch: 3}\n  yes: counts {win: 3, lunch: 1}\n}\n"
        "U(u | keep, spam) = keep*(1 - 2*spam)"
    )
    assert [model.query(f'decide(* | mail="{word}")').utility for word in ("lunch", "win")] == pytest.approx([0.5, 0])


def test_a_regression_is_learned_beside_a_decision_from_rows_with_gaps():
    model = bnlang.loads("decision d in {0, 1}\nvar x in {0, 1}\nP(y | d, x) linear = ?\nU(u | y) = y")
    rows = {"d": [0, 1, 0, 1] * 9, "x": [0, 0, 1, 1] * 8 + [None] * 4, "y": [0.1, 2.0, 1.0, 3.1] * 9}
    assert model.learn(rows).decide("d").best == "1"
