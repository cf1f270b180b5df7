"""Tables with few parameters, against full tables that plain Python works out from their definitions."""

import itertools
import math
import re
from statistics import NormalDist

import numpy as np
import pytest

import bnlang
from bnlang.cpds.terms import additive

STATES = {"a": ["none", "minor", "major"], "b": ["no", "yes"], "k": [0, 2, 5], "x": ["low", "mid", "high"]}
PRIORS = {"a": [0.5, 0.3, 0.2], "b": [0.6, 0.4], "k": [0.1, 0.7, 0.2]}
HEAD = "".join(f"var {name} in {{{', '.join(map(str, states))}}}\n" for name, states in STATES.items())
HEAD += "".join(f"P({name}) = {row}\n" for name, row in PRIORS.items())


def noisy_max(wins, default):
    def row(a, b, k):
        rows = [[0.875, 0.0625, 0.0625]]
        rows += {"minor": [[0.5, 0.375, 0.125]], "major": [[0.125, 0.25, 0.625]]}.get(a, [])
        rows += [[0.25, 0.5, 0.25]] * (b == "yes") + [[0, 1, 0]] * (k == 5)
        found = [0, 0, 0]
        for draws in itertools.product(range(3), repeat=len(rows)):
            found[wins(default, *draws)] += math.prod(row[draw] for row, draw in zip(rows, draws))
        return found

    return row


def ranked(a, b, k):
    ranks = [(STATES[name].index(state) + 0.5) / len(STATES[name]) for name, state in zip("abk", (a, b, k))]
    normal = NormalDist((3 * ranks[0] + 2 * ranks[1] + 1.5 * (1 - ranks[2])) / 6.5, 0.25)
    return np.diff([normal.cdf(edge / 3) for edge in range(4)]) / (normal.cdf(1) - normal.cdf(0))


def softmax(a, b, k):
    logits = [0, 0.5 + (a != "none") + 0.25 * k, -1 + 2 * (a != "none") - 3 * (a == "major") + 0.75 * (b == "yes")]
    return np.exp(logits) / np.exp(logits).sum()


NOISY_ROWS = """ noisy_max {
  a=minor: [0.5, 0.375, rest]
  a=major: [0.125, 0.25, 0.625]
  b=yes: {low: 0.25, mid: 0.5, high: 0.25}
  k=5: mid
  leak: [0.875, 0.0625, 0.0625]
}"""
RANKED = "P(x | a, b, k) ranked {\n a: 3\n b: 2\n k: -1.5\n sd: 0.25\n}"
SOFTMAX = """P(x | a, b, k) logistic {
  intercept: [0, 0.5, -1]
  a != none: [0, 1, 2]
  a = major: {high: -3}
  b: [0, 0, 0.75]
  k: [0, 0.25, 0]
}"""
TABLES = {
    "noisy_max": ("P(x | a, b, k)" + NOISY_ROWS, noisy_max(max, 0)),
    "reversed": ("P(x=low | a, b, k)" + NOISY_ROWS, noisy_max(min, 2)),
    "ranked": (RANKED, ranked),
    "softmax": (SOFTMAX, softmax),
}


@pytest.fixture(params=TABLES)
def pair(request):
    """A model, and the same with its table written in full."""
    text, row = TABLES[request.param]
    table = np.reshape([row(*key) for key in itertools.product(*map(STATES.get, "abk"))], (3, 2, 3, 3))
    return bnlang.loads(HEAD + text), bnlang.from_arrays(STATES, PRIORS | {"x": table}, {"x": ["a", "b", "k"]})


@pytest.mark.parametrize("query", ["P(x)", "P(a, b | x=high)", "P(x | do(a=major), k=2)", "P(k | x=mid, b=yes)"])
def test_answers_are_those_of_the_full_table(pair, query):
    np.testing.assert_allclose(*(model.query(query).values for model in pair), rtol=1e-12)


@pytest.mark.parametrize("query", ["MAP(* | x=high)", "MAP(a | x=mid)"])
def test_so_is_the_likeliest_explanation(pair, query):
    assert len({str(model.query(query)) for model in pair}) == 1


def test_saving_changes_no_bit_and_an_export_no_answer(pair, tmp_path):
    model, full = pair
    again = bnlang.loads(bnlang.Model(model.network).dumps())
    assert again.table("x").tolist() == model.table("x").tolist()
    assert again.network.tables["x"].kind == model.network.tables["x"].kind
    for name in ("m.bif", "m.xdsl"):
        model.save(tmp_path / name)
        np.testing.assert_allclose(bnlang.load(tmp_path / name).table("x"), full.table("x"), rtol=1e-12)


def test_samples_follow_the_table(pair):
    model, full = pair
    drawn = model.sample(20_000, seed=1)["x"].to_pylist()
    assert [drawn.count(state) / 20_000 for state in STATES["x"]] == pytest.approx(full.query("P(x)").values, abs=0.015)


@pytest.mark.parametrize("text", [RANKED, SOFTMAX.replace("{high: -3}", "[0, 0, -3]")])
def test_sensitivity_is_by_the_numbers_written(text):
    def answer(table):
        return bnlang.loads(HEAD + table).query("P(a=major | x=high)").value

    wanted = []
    for number in re.finditer(r"-?[0-9.]+", text):
        moved = (f"{text[: number.start()]}{float(number[0]) + step}{text[number.end() :]}" for step in (1e-6, -1e-6))
        wanted.append((float(number[0]), np.subtract(*map(answer, moved)) / 2e-6))
    parameters = bnlang.loads(HEAD + text).query("sensitivity(a=major | x=high)").parameters
    found = [(one.value, one.derivative) for one in parameters if one.variable == "x"]
    np.testing.assert_allclose(sorted(found), sorted(wanted), atol=1e-7)


@pytest.mark.parametrize("header", ["P(x | a, b, k)", "P(x=low | a, b, k)"])
def test_sensitivity_of_a_noisy_max_keeps_each_row_a_distribution(header):
    def answer(step):
        row = np.array([0.125, 0.25, 0.625]) + step * np.array([-1 / 6, 1, -5 / 6])
        rows = NOISY_ROWS.replace("[0.125, 0.25, 0.625]", str(row.tolist()))
        return bnlang.loads(HEAD + header + rows).query("P(b=yes | x=mid)").value

    parameters = bnlang.loads(HEAD + header + NOISY_ROWS).query("sensitivity(b=yes | x=mid)").parameters
    (found,) = (one for one in parameters if (one.variable, one.state, one.given) == ("x", "mid", {"a": "major"}))
    assert (found.value, found.derivative) == pytest.approx((0.25, (answer(1e-6) - answer(-1e-6)) / 2e-6))


def wide(count, child, kind, row, own):
    names = [f"c{index}" for index in range(count)]
    lines = [
        f"var {', '.join(names)} in {{no, yes}}",
        f"var x in {child}",
        *(f"P({name}=yes) = 0.25" for name in names),
    ]
    header = f"P(x{'=yes' * ('yes' in child)} | {', '.join(names)}) {kind} {{"
    return bnlang.loads("\n".join([*lines, header, *map(row.format, names), own, "}"]))


def test_a_noisy_max_of_many_causes_keeps_tiny_probabilities():
    model = wide(300, "{low, mid, high}", "noisy_max", "{}=yes: [0.99, 0.01, 1e-30]", "")
    assert model.query("P(x)").values == pytest.approx([0.9975**300, 1 - 0.9975**300, 75e-30], rel=1e-10, abs=0)


def test_terms_with_few_distinct_sums_are_never_expanded():
    shares = [math.comb(80, count) * 0.25**count * 0.75 ** (80 - count) for count in range(81)]
    model = wide(80, "{no, yes}", "logistic", "{}=yes: 0.1", "intercept: -3")
    wanted = sum(share / (1 + math.exp(3 - 0.1 * count)) for count, share in enumerate(shares))
    assert model.query("P(x=yes)").value == pytest.approx(wanted, rel=1e-10)
    normals = [NormalDist(0.25 + count / 160, 0.1) for count in range(81)]
    wanted = np.dot(shares, [(one.cdf(1) - one.cdf(0.5)) / (one.cdf(1) - one.cdf(0)) for one in normals])
    model = wide(80, "{low, high}", "ranked", "{}: 2", "sd: 0.1")
    assert model.query("P(x=high)").value == pytest.approx(wanted, rel=1e-10)


def test_a_linear_table_is_its_rows_of_normals():
    head = REAL + "P(ill=yes) = 0.3\n"
    model = bnlang.loads(head + "P(y | b, age) linear {\n intercept: 2\n b=yes: 3.4\n age: -0.2\n sd: 7.4\n}")
    rows = " no: normal(mean=2 - 0.2*age, sd=7.4)\n yes: normal(mean=5.4 - 0.2*age, sd=7.4)\n"
    full = bnlang.loads(head + f"P(y | b, age) {{\n{rows}}}")
    for query in ("P(y | do(b=yes))", "P(b | y=1)", "P(age | y=1)"):
        assert str(model.query(query)) == str(full.query(query))


def test_a_chain_answers_as_its_table_does_and_says_what_it_cannot_rank(monkeypatch, caplog):
    def model():
        return wide(14, "{low, mid, high}", "logistic", "{}=yes: [0, 0.1, -0.3]", "c3=no: [1, 0, 0]")

    wanted = model().query("P(c3, c11 | x=mid)").values
    monkeypatch.setattr(additive, "SMALL_TABLE", 0)
    chained = model()
    assert len(chained.network.tables["x"].factors(chained.network)) > 1
    np.testing.assert_allclose(chained.query("P(c3, c11 | x=mid)").values, wanted, rtol=1e-12)
    assert "x" not in {one.variable for one in chained.query("sensitivity(x=mid)").parameters}
    assert "are not ranked" in caplog.text


def test_a_ranked_table_keeps_its_far_tails():
    table = bnlang.loads("var a, x in {low, high}\nP(x | a) ranked {\n a: 1\n sd: 0.01\n}").table("x")
    assert [table[0, 1], table[1, 0]] == pytest.approx([math.erfc(25 / 2**0.5) / 2] * 2, rel=1e-9, abs=0)


REAL = "var age, y in real\nvar ill, b in {no, yes}\nP(age) = normal(mean=40, sd=10)\nP(b=yes) = 0.5\n"


@pytest.mark.parametrize(
    ("key", "holds"),
    [
        ("age >= 65", lambda age: age >= 65),
        ("age > 18, age <= 65", lambda age: 18 < age <= 65),
        ("age < 18 or (age > 30 and not age = 65)", lambda age: age < 18 or (age > 30 and age != 65)),
        ("age in {18, 30}", lambda age: age in (18, 30)),
        ("abs(age - 30) <= 10", lambda age: 20 <= age <= 40),
        ("65 <= age", lambda age: age >= 65),
        ("age != -1", lambda age: age != -1),
        ("age < 30 or age > 18", lambda age: True),
    ],
)
def test_a_key_may_be_any_condition_on_a_real_parent(key, holds):
    rows = f"{{\n intercept: -1\n age: 0.01\n {key}: 0.5\n b=yes: 2\n"
    written = bnlang.loads(f"{REAL}P(ill=no | age, b) logistic {rows}}}\nP(y | age, b) linear {rows} sd: 2\n}}")
    ages = np.array([-1, 0, 18, 20, 30, 40, 65, 70.0])
    sums, parents = 1 + 0.01 * ages + 0.5 * np.array([*map(holds, ages)]), {"age": ages, "b": np.array(1)}
    for network in (written.network, bnlang.loads(bnlang.Model(written.network).dumps()).network):
        ill, y = network.tables["ill"], network.tables["y"]
        assert ill.probabilities_given(network, parents)[:, 0] == pytest.approx(1 / (1 + np.exp(-sums)))
        assert ill.with_observed(network, {"age": 65}).table(network)[1, 0] == pytest.approx(1 / (1 + np.exp(-sums[6])))
        normals = [NormalDist(mean, 2) for mean in sums]
        assert np.exp(y.log_density(network, parents, 3)) == pytest.approx([one.pdf(3) for one in normals])
        assert np.exp(y.closed_form.log_tail(network, parents, ">", 3)) == pytest.approx(
            [1 - one.cdf(3) for one in normals]
        )
        assert y.draw(network, parents, np.full((8, 1), 0.9)) == pytest.approx([one.inv_cdf(0.9) for one in normals])


def test_show_and_diff_speak_of_the_terms():
    old, new = bnlang.loads(HEAD + RANKED), bnlang.loads(HEAD + RANKED.replace("b: 2", "b: 7"))
    assert re.search(r"term +weight\n *a +3\S*\n *b +2", str(old.show("x")))
    assert re.search(r"\+ +3\S* +7", str(old.diff(new)))
    shown = bnlang.loads(HEAD + SOFTMAX).show("x").to_json()["tables"][0]
    assert (shown["intercept"], shown["terms"][0]) == (
        [0, 0.5, -1],
        {"term": "a in {minor, major}", "value": [0, 1, 2]},
    )
