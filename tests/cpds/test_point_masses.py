"""Real variables at values that have a probability of their own, and at the limits of a float."""

import pytest
from pytest import approx
from scipy import stats

import bnlang

STEPS = """
x := normal(mean=3, sd=1)
y := floor(x)
w := 1 + 0.1*y
v := x + y
least := max(x, 3)
m := normal(mean=y, sd=1)
u := uniform(min=0, max=1)
t := u^2 * m
"""
FAR = "x := normal(mean=1e9, sd=1)\ny := floor(x)\nleast := max(x, 1e9)"
COUNTS = "r := gamma(shape=2, scale=1)\nz := poisson(mean=r)\nk := 2*poisson(mean=3) + 1"
SCALED = "var k in {1..4}\nP(k) = uniform\nvar z in real\nz := 2.5*k"
SWITCH = "var c in {no, yes}\nP(c=yes) = 0.3\nx := normal(mean=0, sd=1)\nvar y in real\n"
THIRD = stats.norm.cdf(1) - 0.5


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        (STEPS, "P(y=3)", THIRD),
        (STEPS, "P(y=8)", stats.norm.sf(5) - stats.norm.sf(6)),
        (STEPS, "P(w=1.3)", THIRD),
        (STEPS, "P(least=3)", 0.5),
        (STEPS, "P(y=3 | x=3.2)", 1),
        (STEPS, "P(y=4 | x=3.2)", 0),
        (STEPS, "P(w=1.4 | do(x=3.2))", 0),
        (STEPS, "P(y=4 | x=3.2, t > 1)", 0),
        (STEPS, "P(y=4, t > 1 | x=3.2)", 0),
        (STEPS, "P(y=3 | y=3)", 1),
        (STEPS, "P(y=4 | y=3)", 0),
        (STEPS, "P(w=1.4 | y=3)", 0),
        (STEPS, "E(x | y=3)", stats.truncnorm(0, 1, 3).mean()),
        (STEPS, "E(x | least=3)", 3 - stats.halfnorm.mean()),
        (STEPS, "E(m | y=3)", 3),
        (FAR, "P(y=1e9)", THIRD),
        (FAR, "P(x < 1e9 | least=1e9)", 1),
        (COUNTS, "P(k=81)", stats.poisson(3).pmf(40)),
        (COUNTS, "P(k=6)", 0),
        (COUNTS, "P(z=3)", stats.nbinom(2, 0.5).pmf(3)),
        (COUNTS, "E(r | z=3)", 2.5),
        (SCALED, "P(z=5)", 0.25),
        (SWITCH + "y := c*exponential(rate=1)", "P(y=0)", 0.7),
        (SWITCH + "y := c*exponential(rate=1)", "P(c=yes | y=0)", 0),
        (SWITCH + "y := 5 + c*normal(mean=x, sd=1)", "P(c=yes | y=5, x=0)", 0),
        (SWITCH + "y := c*x", "P(y=0)", 0.7),
        (SWITCH + "y := 0.1 + 0.2 if c else normal(mean=0, sd=1)", "P(c=yes | y=0.3)", 1),
    ],
)
def test_a_point_mass_can_be_asked_about_and_observed(text, query, expected):
    answer = bnlang.loads(text).query(query)
    assert answer.value == approx(expected, rel=0.02 if answer.error else 1e-9, abs=0)
    assert "density" not in str(answer)


def test_evidence_that_rules_the_mass_out_leaves_a_density():
    answer = bnlang.loads(SWITCH + "P(y | x) {\n x < 0: 0\n else: normal(mean=0, sd=0.1)\n}").query("P(y=0 | x=1)")
    assert answer.is_density and answer.value == approx(stats.norm(0, 0.1).pdf(0))


def test_a_mass_that_moves_with_a_real_parent_is_not_weighed_against_a_density():
    model = bnlang.loads(SWITCH + "y := x + c*exponential(rate=1)")
    assert model.query("P(c=yes | y=2, x=1)").value == 1
    with pytest.raises(bnlang.BnError, match="infinite"):
        model.query("P(c=yes | y=1, x=1)")


def test_it_can_be_observed_in_rows():
    found = bnlang.loads("x := normal(mean=3, sd=1)\ny := floor(x)").predict({"y": [3, 4, None]}, "x")
    assert found == approx([stats.truncnorm(0, 1, 3).mean(), stats.truncnorm(1, 2, 3).mean(), 3], abs=0.01)


@pytest.mark.parametrize("query", ["P(v=3)", "P(least=4)", "E(x | least=4)"])
def test_other_values_still_have_no_density(query):
    with pytest.raises(bnlang.BnError, match="range"):
        bnlang.loads(STEPS).query(query)


@pytest.mark.parametrize(
    "text",
    [
        "z := 1 + normal(mean=0, sd=1e160)",
        "z := 1 + normal(mean=0, sd=1e-200)",
        "y := normal(mean=0, sd=1e150)\nz := 1e150*y",
        "y := normal(mean=0, sd=1e-150)\nz := 1e-150*y",
        "y := normal(mean=0, sd=1e150)\nvar z in real\nP(z | y) linear {\n y: 1e150\n sd: 1\n}",
    ],
)
def test_a_variance_that_no_float_holds_is_refused(text):
    with pytest.raises(bnlang.BnError, match="the variance of z is beyond what a number can hold"):
        bnlang.loads(text).query("sd(z)")
