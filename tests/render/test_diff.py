import math
from pathlib import Path

import pytest

import bnlang

EXAMPLES = Path(__file__).parents[2] / "examples"


def diff(name, *replacements, more=""):
    old = new = (EXAMPLES / name).read_text("utf-8") + more
    for before, after in replacements:
        assert before in new
        new = new.replace(before, after)
    return bnlang.loads(old).diff(bnlang.loads(new))


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.bn")), ids=lambda path: path.name)
def test_a_model_does_not_differ_from_itself(path):
    assert repr(diff(path.name)) == "The models do not differ in structure or probabilities."


def test_rows_marginals_and_queries_largest_first():
    found = diff("virus.bn", ("[0.05, rest]", "[0.5, rest]")).to_json()
    assert found["tables"][0]["rows"] == [{"given": {}, "old": [0.05, 0.95], "new": [0.5, 0.5]}]
    assert [move["query"] for move in found["marginals"]] == ["P(carrier)", "P(test)"]
    assert [move["size"] for move in found["marginals"]] == pytest.approx([0.45, 0.51 - 0.087])
    assert (found["queries"][0]["old"], found["queries"][0]["new"]) == pytest.approx((0.049 / 0.087, 0.49 / 0.51))


def test_the_order_of_parents_and_states_changes_no_row():
    swapped = ("P(p | m, w)", "P(p | w, m)"), ("0, 1: [0.3", "1, 0: [0.3"), ("1, 0: [0.6", "0, 1: [0.6")
    assert repr(diff("weather.bn", *swapped)) == "The models do not differ in structure or probabilities."
    found = diff("virus.bn", ("{positive, negative}", "{negative, positive}"))
    assert len(found.variables) == 1 and not (found.tables or found.marginals or found.queries)


def test_a_new_parent_shows_the_rows_that_it_changes():
    rows = "P(f | p) {\n  0: [0.8, 0.2]\n  1: [0.4, 0.6]", "P(f | p, r) {\n p=0: [0.8, 0.2]\n r=0: [0.4, 0.6]\n else: 1"
    found = diff("weather.bn", rows, ("-> r, f", "-> r, f\nr -> f"))
    assert found.edges == [(None, "r -> f")]
    assert found.tables[0].rows == [({"p": "1", "r": "1"}, [0.4, 0.6], [0, 1])]


def test_structure_without_tables():
    found = bnlang.loads("a -> b -> c").diff(bnlang.loads("b -> a\nvar depth in real\nprior bdeu 5"))
    assert found.edges == [("a -> b", "b -> a"), ("b -> c", None)]
    assert (None, "depth in real") in found.variables and ("prior laplace 1", "prior bdeu 5") in found.statements


def test_noisy_or_losses_and_decisions():
    found = diff("pump.bn", ("clog=yes:    0.6", "clog=yes:    0.7"), ("5000", "1000"))
    assert [table.table for table in found.tables] == ["P(overheat | clog, bearing)", "loss bearing"]
    assert found.queries[0][1:4] == ("best", "replace", "run")


def test_a_small_change_gets_the_digits_that_show_it():
    assert "0.0500001" in repr(diff("virus.bn", ("0.05,", "0.0500001,")))


def test_real_variables():
    found = diff("fish.bn", ("4.976", "5.976"))
    assert found.tables[0].rows[0].given == {"fish": "salmon"}
    assert found.marginals[0][:4] == ("P(length)", "mean", pytest.approx(3.98), pytest.approx(4.48))


def test_a_query_that_becomes_impossible():
    found = diff("virus.bn", ("[0.05, rest]", "no"), more="P(test | carrier=yes)")
    assert (found.queries[0].query, found.queries[0].new) == ("P(test | carrier=yes)", "impossible")


@pytest.mark.parametrize(
    "query",
    [
        "P(*)",
        "MAP(*)",
        "explain(clog=yes | flow=low)",
        "information(clog)",
        "sensitivity(trip=yes)",
        "P(trip | bearing)",
    ],
)
def test_every_kind_of_numeric_query_is_followed(query):
    found = diff("pump.bn", ("yes: 0.1,", "yes: 0.9,"), more=query)
    assert query in [move.query for move in found.queries] and query in repr(found)


def test_a_rare_event_moves_however_rare_it_is():
    text = "var a, b in {{n, y}}\nP(a) = [{0}, rest]\nP(b) = [{0}, rest]\nP(a=n)\nP(a=n, b=n)"
    old, new = (bnlang.loads(text.format(chance)) for chance in (1e-200, 1e-190))
    moved = {move.query: (move.old, move.new) for move in old.diff(new).queries}
    assert moved["P(a=n)"] == pytest.approx((1e-200, 1e-190), rel=1e-9, abs=0)
    assert moved["P(a=n, b=n)"] == pytest.approx((-400 * math.log(10), -380 * math.log(10)))


@pytest.mark.parametrize(
    ("query", "moves"),
    [
        ("P(b)", True),
        ("P(a | b=y)", True),
        ("P(a=y | b)", True),
        ("P(c=y or b=y)", True),
        ("P(a | b=y or c=y)", True),
        ("E(c=y and b=y)", True),
        ("P(a=y) - 2*P(b=y | do(a))", True),
        ("P(a=y) - P(c=y)", False),
        ("E(x | a)", False),
    ],
)
def test_only_what_a_change_can_reach_is_worked_out(query, moves, monkeypatch):
    text = "var a, b, c in {n, y}\nP(a=y) = 0.3\nP(c=y) = 0.4\nP(b=y | a) = 0.2 if a=n else 0.7\n"
    text += f"x := gamma(shape=2, scale=1)*uniform(min=0, max=1) + (a=y)\n{query}"
    monkeypatch.setattr("bnlang.inference.sampling.estimation.estimate", None)  # only x needs samples
    found = bnlang.loads(text).diff(bnlang.loads(text.replace("0.7", "0.8")))
    assert [move.query for move in found.marginals] == ["P(b)"] and len(found.queries) == moves


def test_a_query_about_a_late_step_is_followed():
    found = diff("umbrella.bn", ("0.7", "0.6"), more="P(rain[40])")
    assert "P(rain[40])" in [move.query for move in found.queries]


def test_a_query_that_gains_an_answer_is_reported_however_far_from_the_change():
    text = "var a, b in {n, y}\nP(a=y) = 0.3\nP(a=y)\n"
    (move,) = bnlang.loads(text).diff(bnlang.loads(text + "P(b=y) = 0.4")).queries
    assert move.query == "P(a=y)" and move.new == pytest.approx(0.3)
