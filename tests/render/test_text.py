import math
from xml.etree import ElementTree

import numpy as np
import pytest
from wcwidth import wcswidth

import bnlang
from bnlang.core import Variable
from bnlang.queries.distribution import Distribution
from bnlang.results import digits

SPRINKLER = bnlang.loads("""
var rain, wet in {no, yes}
var depth in real
P(rain) = [0.8, rest]
P(wet | rain) {
  no: no
  yes: [0.1, rest]
}
P(depth | rain) {
  no: normal(mean=0, sd=1)
  yes: normal(mean=5, sd=2)
}
""")


def words(result):
    return [" ".join(line.strip("█▏▎▍▌▋▊▉").split()) for line in repr(result).splitlines()]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0"),
        (1, "1"),
        (0.644, "0.6440"),
        (0.099996, "0.1000"),
        (1.152306e-05, "0.00001152"),
        (3.2e-40, "3.200e-40"),
        (0.99991, "0.9999"),
        (0.99996, "0.999960"),
        (0.9999953, "0.9999953"),
        (1 - 2**-53, "1"),
        (1 + 2**-52, "1"),
        (1516.19, "1516"),
        (123456.7, "123457"),
        (-2.5, "-2.500"),
        (math.inf, "inf"),
        (math.nan, "-"),
    ],
)
def test_four_significant_digits(value, text):
    assert digits.probability(value) == text


@pytest.mark.parametrize(
    ("log", "text"),
    [(math.log(2.5) - 1000 * math.log(10), "2.500e-1000"), (math.log(9.99999) - 500 * math.log(10), "1.000e-499")],
)
def test_the_log_stands_in_for_an_underflow(log, text):
    assert digits.from_log(0.0, log) == text


def test_a_mean_keeps_the_digits_that_its_spread_needs():
    assert (digits.mean(1e6 + 0.125, 0.5), digits.mean(3.98, 1.4)) == ("1000000.12", "3.980")


@pytest.mark.parametrize(
    ("query", "lines"),
    [
        ("P(wet)", ["wet probability", "no 0.8200", "yes 0.1800"]),
        ("P(wet | rain)", ["rain wet=no wet=yes", "no 1 0", "yes 0.1000 0.9000"]),
        ("P(wet | rain, wet=yes)", ["rain wet=no wet=yes", "no impossible", "yes 0 1"]),
        ("P(depth | rain, wet=yes)", ["rain mean sd 5% 50% 95%", "no impossible", "yes 5.000 2.000 1.710 5.000 8.290"]),
        ("P(* | wet=yes)", ["rain no 0", "yes 1", "depth mean 5.000", "sd 2.000"]),
        ("MAP(rain, wet)", ["rain = no", "wet = no", "with probability 0.8000"]),
        ("decide(rain)", ["action expected loss", "no 0.2000 <- best", "yes 0.8000"]),
        ("independencies(wet, rain)", ["wet ⊥ depth | rain", "rain: all others are its parents or descendants"]),
        (
            "explain(rain=yes | wet=no)",
            ["log-odds probability", "prior -1.386 0.2000", "wet=no -2.303 0.02439", "posterior -3.689 0.02439"],
        ),
        (
            "explain(rain=yes | wet=yes)",
            ["log-odds probability", "prior -1.386 0.2000", "wet=yes +inf 1", "posterior inf 1"],
        ),
        ("information(rain)", ["observe bits", "wet 0.5863", "0.7219 bits would settle it"]),
    ],
)
def test_tables(query, lines):
    assert words(SPRINKLER.query(query)) == [query, *lines]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("P(depth=0 | rain=no)", " = 0.3989  (a density)"),
        ("P(depth=100 | rain=no)", " = 1.344e-2172  (a density)"),
        ("independent(wet, depth | rain)", ": yes"),
        ("independent(wet, depth)", ": no\n  an open path: wet <- rain -> depth"),
    ],
)
def test_lines(query, text):
    assert repr(SPRINKLER.query(query)) == query + text


@pytest.mark.parametrize("query", ["P(wet)", "P(wet=no)", "P(wet | rain)", "P(depth | rain)", "P(*)", "decide(wet)"])
def test_an_estimate_says_so(query):
    *answer, note = words(SPRINKLER.query(query, samples=2000, max_time=1e-9))
    assert "±" in "".join(answer) and "effective samples" in note
    assert "quicker than sampling" in words(SPRINKLER.query(query, samples=2000))[-1]


def test_the_trace_works_each_product():
    lines = words(SPRINKLER.query("P(wet)", trace=True))
    assert any("peak memory" in line for line in lines)
    start = next(at for at, line in enumerate(lines) if line.startswith("1. sum out rain"))
    cells = [sorted(line.split()) for line in lines[start + 2 : start + 4]]
    assert cells == [
        sorted(["no", "no", "0.8000", "1", "0.8000", "0.8200"]),
        sorted(["no", "yes", "0.2000", "0.1000", "0.02000"]),
    ]


def test_a_long_ranking_is_cut_short():
    table = np.random.default_rng(0).dirichlet([1, 1], 40)
    model = bnlang.from_arrays({"a": range(40), "b": ["n", "y"]}, {"a": [1 / 40] * 40, "b": table}, {"b": ["a"]})
    assert "... and 60 more rows; --json has them all" in words(model.query("sensitivity(b=y)"))


def test_a_noisy_ors_numbers_are_not_passed_off_as_probabilities():
    model = bnlang.loads("var a, b in {n, y}\nP(a) = y\nP(b=y | a) noisy_or {\n a=y: 0.5\n leak: 0.2\n}")
    assert {"strength of a=y -> b=y 0.5000 +0.8000", "leak of b=y 0.2000 +0.5000"} <= {
        *words(model.query("sensitivity(b=y)"))
    }


def test_a_bin_is_not_misread():
    model = bnlang.loads("var a in {x}\nvar age in bins [18, 65]\nP(a) = x\nP(age | a) = [0.2, 0.6, 0.2]")
    assert words(model.query("P(age | a)"))[1] == "a age<18 age=18..65 age>=65"


def test_columns_line_up_in_any_script():
    shown = repr(
        Distribution((Variable.discrete("x", ["好瓜", "e\u0301\u0301", "plain"]),), np.array([0.5, 0.25, 0.25]))
    )
    assert len({wcswidth(line.partition("0.")[0]) for line in shown.splitlines()[2:]}) == 1


def test_names_stay_text():
    result = Distribution((Variable.discrete("<b>&", ["\x1b[2J\n", "$a$ \u202e"]),), np.array([0.5, 0.5]))
    assert "\\x1b[2J\\n" in repr(result) and "\\u202e" in repr(result)
    page = ElementTree.fromstring(result._repr_html_())
    assert ["".join(cell.itertext()) for cell in page.iterfind(".//tr/*[1]")] == ["<b>&", "\\x1b[2J\\n", "$a$ \\u202e"]


def test_html_is_bounded():
    page = Distribution((Variable.discrete("x", range(2000)),), np.full(2000, 1 / 2000))._repr_html_()
    assert page.count("<tr>") == 501 and "1,500 more rows" in page


def test_show_resolves_counts_and_knows_every_kind_of_table():
    model = bnlang.loads("""
        var a, b in {n, y}
        var x, y, z in real
        P(a) = counts [1, 7]
        P(b=y | a) noisy_or {
          a=y: 0.5
        }
        P(x, y) = normal(mean=[1, 2], cov=[[4, 1], [1, 1]])
        fixed P(z | x) = normal(mean=1 + 2*x, var=9)
        b -> c
    """)
    lines = words(model.show())
    assert lines[:2] == ["6 variables, 4 edges", "tables to write or learn: P(c | b)"]
    expected = {"n 0.2000", "a=y 0.5000", "leak 0", "x 1.000 2.000 1.000 0.5000", "fixed P(z | x)", "1.000 2.000 3.000"}
    assert expected <= set(lines)
    tables = model.show().to_json()["tables"]
    assert [table["kind"] for table in tables] == ["discrete", "noisy_or", "normal", "normal", "missing"]
    assert tables[0]["values"] == pytest.approx([0.2, 0.8])
    assert words(SPRINKLER.show("wet"))[:3] == ["3 variables, 2 edges, 7 free parameters", "", "P(wet | rain)"]


def test_an_impossible_row_hides_no_error_of_another():
    model = bnlang.loads("var a, b, c in {n, y}\nP(a) = n\nP(b) = [0.5, 0.5]\nP(c) = [0.5, 0.5]")
    assert str(model.query("P(b, c | a)", samples=100)).count("±") == 4
