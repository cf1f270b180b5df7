from functools import partial

import numpy as np
import pytest

from bnlang import BnError, language
from bnlang.core.findings import Observed
from bnlang.language import read_evidence
from bnlang.queries import REGISTRY
from bnlang.queries.decision import DecideQuery
from bnlang.queries.distribution import DistributionQuery
from bnlang.queries.event import EventQuery
from bnlang.queries.explanation import ExplainQuery
from bnlang.queries.independencies import IndependenciesQuery
from bnlang.queries.independent import IndependentQuery
from bnlang.queries.information import InformationQuery
from bnlang.queries.marginals import MarginalsQuery
from bnlang.queries.most_probable import MapQuery
from bnlang.queries.sensitivity import SensitivityQuery

read_model = partial(language.read_model, registry=REGISTRY)
read_query = partial(language.read_query, registry=REGISTRY)

MODEL = "var a, b in {n, y}\nvar c in {0, 1, 2}\nvar x in real\nvar age in bins [18, 65]\nvar colour\n"
NETWORK = read_model(MODEL).network
A_IS_Y = (Observed("a=y", "a", 1),)


@pytest.mark.parametrize(
    ("text", "kind", "fields"),
    [
        ("P(c, b | a=y)", DistributionQuery, (("c", "b"), (), A_IS_Y)),
        ("P(x | b, a=y, c)", DistributionQuery, (("x",), ("b", "c"), A_IS_Y)),
        ("P(a | a=y)", DistributionQuery, (("a",), (), A_IS_Y)),
        ("P(a=y)", EventQuery, (A_IS_Y, ())),
        ("P(* | a=y)", MarginalsQuery, (A_IS_Y,)),
        ("MAP(*)", MapQuery, (None, ())),
        ("MAP(b, age | a=y)", MapQuery, (("b", "age"), A_IS_Y)),
        ("decide(b | a=y)", DecideQuery, ("b", A_IS_Y)),
        ("independent(a, {b, colour} | x, {c})", IndependentQuery, (("a",), ("b", "colour"), ("x", "c"))),
        ("independencies(x, a)", IndependenciesQuery, (("x", "a"),)),
        ("independencies(*)", IndependenciesQuery, (tuple(NETWORK.variables),)),
        ("explain(a=y | a=y)", ExplainQuery, (A_IS_Y[0], A_IS_Y)),
        ("information(b)", InformationQuery, ("b", ())),
        ("sensitivity(a=y)", SensitivityQuery, (A_IS_Y, ())),
    ],
)
def test_queries(text, kind, fields):
    query = read_query(f" {text}  # a comment\n", NETWORK)
    assert (query.text, query) == (text, kind("", *fields))


@pytest.mark.parametrize(
    ("text", "findings"),
    [
        ("", []),
        ('c=1.0, c="2", x=-1e3,', [("c", 1, False), ("c", 2, False), ("x", -1000, False)]),
        ('age=18, age=17.9, age=">=65", age=130/2', [("age", index, False) for index in (1, 0, 2, 2)]),
        ("do(a=y, x=2),\nb＝n", [("a", 1, True), ("x", 2, True), ("b", 0, False)]),
        ("c!=1, c in {2, 1}", [("c", [1, 0, 1]), ("c", [0, 1, 1])]),
        ("a ~ [8, 2], c ~ {2: 1/4}", [("a", [8, 2]), ("c", [0, 0, 0.25])]),
        ("age!=30, age in {70, 80, 35/2}, c in {1, 1.0}", [("age", [1, 0, 1]), ("age", [1, 0, 1]), ("c", [0, 1, 0])]),
        ("age < 65, age >= 65", [("age", [1, 1, 0]), ("age", [0, 0, 1])]),
    ],
)
def test_evidence(text, findings):
    found = read_evidence(text, NETWORK)
    assert [tuple(np.asarray(field).tolist() for field in finding[1:]) for finding in found] == findings


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_query, "", "expected one query"),
        (read_query, "P(a)\nP(b)", "<query>:2:1: expected one query"),
        (read_query, "P(a) = [0.5, 0.5]", "expected one query"),
        (read_query, "a | b=y", r"(?s)this is not a query.*write `P\(a \| b=y\)`"),
        (read_query, "P(4 < a)", "a has no state 4"),
        (read_query, "P(a | b=<12)", "the name of a bin goes in quotes"),
        (read_query, "P(a | b=12..24)", "the name of a bin goes in quotes"),
        (read_query, "P(a | b=n", r"<query>:1:2: this `\(` is never closed"),
        (read_query, "P(a | colour=red)", "the model lacks these tables"),
        (read_evidence, "a", "<evidence>:1:1: this does not say what a is"),
        (read_evidence, "a=y b=n", "<evidence>:1:5: expected"),
        (read_evidence, "a=y,\nb=n)", "<evidence>:2:4: expected"),
        (read_evidence, ",", "expected a name"),
    ],
)
def test_mistakes(read, text, message):
    with pytest.raises(BnError, match=message):
        read(text, NETWORK)


@pytest.mark.parametrize(
    ("right", "tolerance"),
    [
        ("0.644", 5e-4),
        ("0.50", 5e-3),
        ("1.15e-5", 5e-8),
        ("1e-20", 5e-21),
        ("1", 1e-9),
        ("1/3", 1e-9),
        ("P(b=y)", 1e-9),
    ],
)
def test_about_equal_means_to_the_decimals_written(right, tolerance):
    document = read_model(f"{MODEL}assert P(a=y) ~= {right}")
    (assertion,) = document.assertions(NETWORK)
    assert (assertion.tolerance, assertion.place.line) == (tolerance, 6)


def test_a_query_over_several_lines_has_a_title_of_one():
    assert read_query("P(a |  # why\n  b=y)", NETWORK).text == "P(a | b=y)"


def test_questions_wait_for_states_to_be_learned():
    document = read_model("k -> x, t\nP(k=b | x ~ {u: 2}, t=3.5)\nassert P(t > 1) < P(x in {u, v})")
    learned = read_model("var k in {a, b}\nvar x in {v, u}\nvar t in real").network
    (query,), (assertion,) = document.queries(learned), document.assertions(learned)
    assert (query.event[0].value, query.evidence[0].weights.tolist(), query.evidence[1].value) == (1, [0, 2], 3.5)
    assert assertion.left.event[0].value == 1
