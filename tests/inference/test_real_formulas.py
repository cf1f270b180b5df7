"""Real variables with any formula: exact answers against closed forms, and estimates against quadrature."""

import logging
import math

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import bnlang
from bnlang.inference.batch.prediction import log_likelihoods, posteriors
from tests.inference.real_models import COST, DOSE, FAR, NEAR, QUESTIONS, TOTAL, area, heavy_sum, ill_at

NORMALS = "x := normal(mean=0, sd=1)\nw := normal(mean=0, sd=1)\ny := x^2 + w + normal(mean=0, sd=1)\ns := x + 2*w"
LOSS = "var fire in {no, yes}\nP(fire=yes) = 0.01\nloss := lognormal(mu=0, sigma=1) if fire else 0"
ILL = 0.3 * ill_at(NEAR) + 0.7 * ill_at(FAR)


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        (DOSE, "P(site=near)", 0.3),
        (DOSE, "P(ill=yes | dose=2.5)", special.expit(-1)),
        (DOSE, "P(ill=yes | do(dose=2.5))", special.expit(-1)),
        (DOSE, "P(site=near | dose=1.5, ill=yes)", 1 / (1 + 0.7 * FAR.pdf(1.5) / (0.3 * NEAR.pdf(1.5)))),
        (DOSE, "P(site=near | dose > 2)", 1 / (1 + 0.7 * FAR.sf(2) / 0.15)),
        (DOSE, "P(dose > 400 | toxic=yes, site=near)", 2 * NEAR.sf(400)),
        (DOSE, "P(toxic=yes | dose=2)", 0),
        (DOSE, "P(dose=1)", 0.3 * NEAR.pdf(1) + 0.7 * FAR.pdf(1)),
        (COST, "E(cost | price=2, amount=3)", 6),
        (NORMALS, "E(w | x=2, y=5)", 0.5),
        (NORMALS, "P(x + w > 1)", stats.norm.sf(0.5**0.5)),
        (NORMALS, "P(s >= 2 | x=0, w=1)", 1),
        (LOSS, "P(loss > 3)", 0.01 * stats.norm.sf(math.log(3))),
        (LOSS, "P(loss >= 0)", 1),
        (LOSS, "P(fire=yes | loss=0)", 0),
        (LOSS, "P(fire=yes | loss=2)", 1),
    ],
)
def test_closed_forms_are_exact(text, query, expected):
    found = bnlang.loads(text).query(query)
    assert found.error is None and found.value == approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize("name", QUESTIONS)
def test_an_estimate_is_precise_and_within_its_error(name):
    text, query, truth = QUESTIONS[name]
    found = bnlang.loads(text).query(query)
    assert abs(found.value - truth()) < 4 * found.error
    if query.startswith("P"):
        assert found.error <= min(0.001, 0.0101 * found.value)


@pytest.mark.parametrize("name", ["logistic child", "heavy tail", "conjugate"])
def test_errors_cover_the_truth_over_many_seeds(name):
    text, query, truth = QUESTIONS[name]
    model, expected = bnlang.loads(text), truth()
    runs = [model.query(query, samples=3000, seed=seed) for seed in range(25)]
    scores = np.array([(run.value - expected) / run.error for run in runs])
    assert abs(scores).max() < 4 and 0.3 < scores.std() < 1.5
    assert model.query(query, samples=3000, seed=0).value == runs[0].value


def test_a_rare_state_of_a_table_is_precise_too():
    found = bnlang.loads(COST + "ruin := cost > 33").query("P(ruin)")
    assert found["yes"] == approx(TOTAL.sf(33), rel=0.03) and found.values.sum() == approx(1)


def test_an_estimate_says_when_it_falls_short(caplog):
    with caplog.at_level(logging.WARNING):
        bnlang.loads(DOSE).query("P(site | ill=yes)", max_time=0.001)
    assert "times that aimed at" in caplog.text


def test_quantiles():
    assert list(bnlang.loads(COST).query("P(cost)").quantiles.values()) == approx(TOTAL.ppf([0.05, 0.5, 0.95]), 0.02)
    mixed = bnlang.loads("var k in {no, yes}\nP(k=yes) = 0.3\nx := normal(mean=4 if k else 0, sd=1)").query("P(x)")
    for level, point in mixed.quantiles.items():
        assert 0.7 * stats.norm.cdf(point) + 0.3 * stats.norm.cdf(point - 4) == approx(level)


@pytest.mark.parametrize(
    ("text", "query", "message"),
    [
        (COST, "P(price | cost=3)", "give a range"),
        (COST, "P(price | cost=7, price=2, amount=3)", "impossible"),
        (DOSE, "P(site | dose=-1)", "impossible"),
        (DOSE, "P(ill | dose=-1, site=far)", "impossible"),
        (DOSE, "sensitivity(site=near | ill=yes)", "while dose is unobserved"),
        ("y := lognormal(mu=400, sigma=1)", "E(y)", "too large"),
        ("y := lognormal(mu=200, sigma=1)", "sd(y)", "too large"),
        (NORMALS, "E(log(x + 2))", "takes the log of -"),
    ],
)
def test_refusals(text, query, message):
    with pytest.raises(bnlang.BnError, match=message):
        bnlang.loads(text).query(query)


def test_a_formula_may_fail_where_there_is_next_to_no_probability():
    found = bnlang.loads("x := normal(mean=10, sd=2)").query("P(sqrt(x) > 4.3)")
    assert found.value == approx(stats.norm.sf(4.245), rel=0.03)


def test_other_queries_are_estimated():
    model, near = bnlang.loads(DOSE), 0.3 * ill_at(NEAR) / ILL
    best = model.query("MAP(site | ill=yes)")
    assert best.assignment == {"site": "near"} and best.value == approx(near, abs=4 * best.error)
    steps = model.query("explain(ill=yes | site=near, dose=3)")
    assert steps.prior == approx(special.logit(ILL), abs=4 * steps.errors["prior"]) and steps.posterior == approx(-0.6)
    left = 0.3 * stats.bernoulli.entropy(ill_at(NEAR)) + 0.7 * stats.bernoulli.entropy(ill_at(FAR))
    told = model.query("information(ill)")
    assert told.bits["site"] == approx((stats.bernoulli.entropy(ILL) - left) / math.log(2), abs=4 * told.errors["site"])
    each = model.query("P(*)")
    assert each["site"].errors.tolist() == [0, 0] and each["ill"]["yes"] == approx(ILL, abs=0.004)


def test_samples_under_evidence():
    costs = bnlang.loads(COST).sample(4000, "cost > 33")["cost"].to_numpy()
    assert len(set(costs)) == 4000 and stats.kstest(TOTAL.sf(costs) / TOTAL.sf(33), "uniform").pvalue > 0.001


def test_rows_with_and_without_their_real_parents():
    engine = bnlang.loads(DOSE).engine
    columns = {"dose": np.array([1.5, np.nan, np.nan]), "ill": np.array([1, 1, -1]), "toxic": np.array([-1, -1, 1])}
    near = np.array([NEAR.pdf(1.5) * special.expit(-1.8), ill_at(NEAR), 0.5]) * 0.3
    far = np.array([FAR.pdf(1.5) * special.expit(-1.8), ill_at(FAR), FAR.sf(2)]) * 0.7
    found = posteriors(engine, "site", columns, 3)[:, 0]
    assert found == approx(near / (near + far), abs=0.003) and found[::2] == approx((near / (near + far))[::2])
    assert np.exp(log_likelihoods(engine, columns, 3)) == approx(near + far, rel=0.01)


def test_a_classifier_with_gaps_anywhere():
    """Its log-odds are normal given the features that are there, which leaves one dimension for quadrature."""
    slopes = np.array([1, -0.8, 0.5, 1.2, -0.3, 0.7])
    terms = "".join(f"x[{at}]: {slope}\n" for at, slope in enumerate(slopes))
    model = bnlang.loads(
        "var x[0..5] in real\nvar y in {no, yes}\nP(x[0]) = normal(mean=0, sd=1)\n"
        f"P(x[i] | x[i-1]) = normal(mean=0.96*x[i-1], sd=0.28)\nP(y=yes | x[*]) logistic {{\n{terms}}}"
    )
    rng, cov = np.random.default_rng(0), 0.96 ** abs(np.subtract.outer(range(6), range(6)))
    rows = np.where(rng.random((60, 6)) < 0.5, np.nan, rng.multivariate_normal(np.zeros(6), cov, 60))
    found = posteriors(model.engine, "y", {f"x[{at}]": column for at, column in enumerate(rows.T)}, 60)[:, 1]
    for row, chance in zip(rows, found):
        seen = ~np.isnan(row)
        gains = np.linalg.solve(cov[seen][:, seen], cov[seen] @ slopes)
        mean, sd = gains @ row[seen], math.sqrt(max(slopes @ cov @ slopes - gains @ cov[seen] @ slopes, 0))
        expected = area(lambda z, m=mean, s=sd: math.exp(-z * z / 2) * special.expit(m + s * z), -8, 8)
        assert chance == approx(expected / math.sqrt(math.tau), abs=0.005)


def test_a_linear_definition_adds_no_noise_under_a_vague_prior():
    model = bnlang.loads("a := normal(mean=0, sd=1e5)\nr := normal(mean=a, sd=1)\nd := 2*a\nz := normal(mean=d, sd=1)")
    assert model.query("sd(d | r=1)").value == approx(2) and model.query("sd(a | z=1)").value == approx(0.5)
    assert model.query("sd(a | d=1)").value == 0


@pytest.mark.parametrize("slope", [0.31, 0.83, 1.37])
def test_a_certain_counterfactual_has_no_spread(slope):
    model = bnlang.loads(
        f"var x[0..4] in real\nP(x[0]) = normal(mean=0, sd=1)\nP(x[t] | x[t-1]) = normal(mean={slope}*x[t-1], sd=2.1)"
    )
    last = model.query("P(x[*] | x[1]=1, x[4]=4, had(x[1]=3))")["x[4]"]
    assert last.mean == approx(4 + 2 * slope**3) and last.sd == 0


LOSS = """var f in {no, yes}
var damage, meter in real
P(f=yes) = 0.25
P(damage) = normal(mean=8, sd=2)
P(meter | damage) = normal(mean=damage, sd=2)
loss := damage if f else 0
total := 2*loss + 1
some := loss > 0
"""


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("E(f*damage)", 2),
        ("sd(loss)", 13**0.5),
        ("E(total | meter=12)", 6),
        ("E(loss | damage=4)", 1),
        ("sd(total | damage=4)", 12**0.5),
        ("sd(loss | f=no)", 0),
    ],
)
def test_the_moments_of_a_loss_that_may_be_zero_are_exact(query, expected):
    answer = bnlang.loads(LOSS).query(query)
    assert answer.error is None and answer.value == pytest.approx(expected, abs=1e-9)


def test_a_loss_of_zero_is_no_normal_where_it_is_compared():
    model = bnlang.loads(LOSS)
    assert model.query("E(loss + 100*some)").value == pytest.approx(27, abs=1)
    assert model.query("E(loss | some=yes)").value == pytest.approx(8, abs=0.1)


def test_diff_does_not_report_the_noise_of_estimates():
    text = "let m = 1\nvar a, b in real\nP(a) = gamma(shape=2, scale=1)\nP(b | a) = lognormal(median=m*a, gsd=1.5)"
    model = bnlang.loads(text)
    assert [move.query for move in model.diff(model.set(m=2)).marginals] == ["P(b)"]


def test_the_far_tail_of_many_losses_that_seldom_occur():
    """It has a mode for each loss, in which its event occurs and its size is extreme."""
    text = "var f[1..10] in {no, yes}\nvar size[1..10] in real\nP(f[i]=yes) = 0.05\n"
    model = bnlang.loads(text + "P(size[i]) = lognormal(mu=0, sigma=1)\nloss[i] := f[i]*size[i]")
    answer, expected = model.query("P(max(loss[*]) > exp(4))", samples=2**15), 1 - (1 - 0.05 * 3.16712e-5) ** 10
    assert answer.error < 0.03 * expected and abs(answer.value - expected) < 4 * answer.error


def test_the_far_tail_of_a_sum_of_many_heavy_tailed_terms():
    model = bnlang.loads("var x[1..40] in real\nP(x[i]) = lognormal(mu=0, sigma=1.5)\ntotal := sum(x[*])")
    answer = model.query("P(total > 3000)", samples=2**14)
    assert answer.error < 0.015 * answer.value and abs(answer.value - heavy_sum(40, 3000)) < 4 * answer.error


def test_a_point_mass_is_a_probability_and_no_density():
    model = bnlang.loads("var hit in {no, yes}\nP(hit=yes) = 0.3\nloss := exponential(rate=2) if hit else 0")
    assert (model.query("P(loss=0)").is_density, model.query("P(loss=1)").is_density) == (False, True)
    assert model.query("P(loss=0)").value == pytest.approx(0.7)


def test_a_bound_on_a_real_variable_is_an_event_like_any_other():
    model = bnlang.loads("var k in {no, yes}\nP(k=yes) = 0.3\nx := normal(mean=3 if k else 0, sd=1)")
    (entry,) = model.query("sensitivity(x > 1)").parameters
    assert abs(entry.derivative) == approx(stats.norm.sf(-2) - stats.norm.sf(1))
    assert model.query("explain(x > 1 | k=no)").posterior == approx(special.logit(stats.norm.sf(1)))
