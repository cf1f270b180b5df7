"""Underflow, size and degenerate numbers, against answers worked out by hand."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx

import bnlang
from bnlang.system import threads


def star(rows):
    text = "var k in {n, y}\nP(k) = [0.5, 0.5]\n"
    return bnlang.loads(
        text + "".join(f"var f{i} in {{n, y}}\nP(f{i}=y | k) {{\nn: {n}\ny: {y}\n}}\n" for i, (n, y) in enumerate(rows))
    )


def pairs(count):
    """Roots with a child for each pair: observe the children, and no order helps."""
    roots = [f"r{i}" for i in range(count)]
    parents = {f"c{i}_{j}": [roots[i], roots[j]] for i in range(count) for j in range(i)}
    tables = dict.fromkeys(roots, (0.5, 0.5)) | dict.fromkeys(
        parents, np.array([[[0.1, 0.9], [0.3, 0.7]], [[0.6, 0.4]] * 2])
    )
    return bnlang.from_arrays(dict.fromkeys(tables, ("n", "y")), tables, parents), dict.fromkeys(parents, "y")


def test_opposed_findings_cancel_in_every_query():
    model = star([(1e-9, 1e-3)] * 201 + [(1e-3, 1e-9)] * 200)
    seen, odds = {f"f{i}": "y" for i in range(401)}, 1e6
    chance = approx(1 / (1 + odds), rel=1e-9)
    assert model.posterior("k", seen)["n"] == chance
    assert model.marginals(seen)["k"]["n"] == chance
    assert model.probability({"k": "n"}, seen).value == chance
    assert model.predict_proba({name: ["y"] * 70 for name in seen}, "k")[-1, 0] == chance
    assert 1 - model.map(None, seen).value == approx(1 / (1 + odds), rel=1e-5)
    assert model.explain({"k": "y"}, seen).posterior == approx(math.log(odds))
    assert set(model.sample(50, seen)["k"].to_pylist()) == {"y"}
    by_prior = [one.derivative for one in model.sensitivity({"k": "n"}, seen).parameters if one.variable == "k"]
    assert by_prior == approx([-4 * odds / (1 + odds) ** 2], rel=1e-6)


def test_logs_stay_right_below_the_smallest_float():
    model, seen = star([(0.5, 1e-200)] * 3), {"f0": "y", "f1": "y", "f2": "y"}
    found = model.probability({"k": "y"}, seen)
    assert (found.value, found.log) == (0, approx(3 * math.log(2e-200)))
    assert model.query("P(f0 | k, f1=y, f2=y)").values[1, 1] == approx(1e-200, rel=1e-9, abs=0)
    assert all(bnlang.loads(model.dumps() + "assert P(k=y | f0=y, f1=y, f2=y) > 0\n").check())


@pytest.mark.parametrize(("prior", "chances"), [(1e-160, (1e-190, 1e-165)), (1e-200, (1e-40, 1e-130))])
def test_a_tiny_posterior_is_the_same_in_every_form_of_question(route, prior, chances):
    table = [[1 - chance, chance] for chance in chances]
    network = bnlang.from_arrays(
        {"a": ["n", "y"], "b": ["n", "y"]}, {"a": [1 - prior, prior], "b": table}, {"b": ["a"]}
    ).network
    model, seen = bnlang.Model(network, policy=route), {"b": "y"}
    for _ in range(3):
        found = [model.probability({"a": "y"}, seen).value, model.posterior("a", seen)["y"]]
        found += [model.marginals(seen)["a"]["y"], model.predict_proba({"b": ["y"] * 100}, "a")[0, 1]]
        assert found == approx([prior * (chances[1] / chances[0])] * 4, rel=1e-9, abs=0)


def test_do_sets_a_variable_that_never_varied_and_moves_its_children():
    model = bnlang.loads("var x, y in real\nP(x) = normal(mean=1, var=0, n=3)\nP(y | x) = normal(mean=2*x, sd=1)")
    assert [model.query(f"P({name} | do(x=7))").mean for name in "xy"] == approx([7, 14])
    assert model.query("P(x > 5 | do(x=7))").value == 1
    assert model.sample(2, do={"x": 7})["x"].to_pylist() == [7, 7]


def test_a_likelihood_has_no_scale():
    assert star([(0.2, 0.6)]).query("P(k=y | f0 ~ [1e-300, 3e-300], k ~ [1e300, 1e300])").value == approx(2.2 / 3.6)


def test_tiny_noisy_or_strengths_keep_their_digits():
    text = "var a, e in {n, y}\nP(a) = y\nP(e=y | a) noisy_or {\na=y: 1e-30\nleak: 2e-30\n}"
    assert bnlang.loads(text).query("P(e=y)").value == approx(3e-30, rel=1e-9, abs=0)


def test_marginals_that_fit_no_shared_plan_are_found_in_parts():
    assert pairs(32)[0].marginals()["c31_0"]["y"] == approx(0.6)


def test_a_grid_is_swept_in_one_front():
    side = 15
    parents = {f"v{i}": [f"v{i - 1}"] * bool(i % side) + [f"v{i - side}"] * (i >= side) for i in range(side**2)}
    tables = {name: np.full([2] * (len(its) + 1), 0.5) for name, its in parents.items()}
    model = bnlang.from_arrays(dict.fromkeys(parents, ("n", "y")), tables, parents)
    assert model.posterior(f"v{side**2 - 1}", max_memory="4M").values == approx([0.5, 0.5])


def test_a_variable_of_many_states_is_decided_and_sampled():
    chances = np.arange(1, 100_001) / np.arange(1, 100_001).sum()
    model = bnlang.from_arrays({"a": range(100_000)}, {"a": chances})
    assert model.decide("a").best == "99999"
    assert np.array(model.sample(20_000, "a!=0")["a"].to_pylist(), int).mean() == approx(66_666, rel=0.01)


def test_a_long_chain_of_hidden_reals_is_a_kalman_filter():
    steps, rng = 400, np.random.default_rng(0)
    lines = ["var x0 in real", "P(x0) = normal(mean=0, var=1)"]
    mean, variance, seen = 0.0, 1.0, {}
    for t in range(1, steps):
        lines += [f"var x{t}, y{t} in real", f"P(x{t} | x{t - 1}) = normal(mean=0.9*x{t - 1}, var=0.5)"]
        lines += [f"P(y{t} | x{t}) = normal(mean=x{t}, var=2)"]
        seen[f"y{t}"], mean, variance = rng.normal(), 0.9 * mean, 0.81 * variance + 0.5
        gain = variance / (variance + 2)
        mean, variance = mean + gain * (seen[f"y{t}"] - mean), variance * (1 - gain)
    found = bnlang.loads("\n".join(lines)).marginals(seen)[f"x{steps - 1}"]
    assert (found.mean, found.sd) == approx((mean, math.sqrt(variance)))


def test_too_large_a_mixture_is_refused_unless_its_switches_are_known():
    lines = ["var x0 in real", "P(x0) = normal(mean=0, var=1)"]
    for t in range(1, 40):
        lines += [f"var x{t} in real", f"var s{t} in {{n, y}}", f"P(s{t}) = [0.5, 0.5]", f"P(x{t} | s{t}, x{t - 1}) {{"]
        lines += [f"n: normal(mean=x{t - 1}, var=1)", f"y: normal(mean=1 + x{t - 1}, var=1)", "}"]
    model = bnlang.loads("\n".join(lines))
    with pytest.raises(bnlang.TooLarge):
        model.posterior("x39")
    found = model.posterior("x39", {f"s{t}": "y" for t in range(1, 40)})
    assert (found.mean, found.sd) == approx((39, math.sqrt(40)))


@pytest.mark.parametrize(
    ("query", "log"),
    [  # from scipy.stats.norm.logsf
        ("P(x > 5)", -15.064998393988729),
        ("P(x < -40)", -804.6084420137539),
        ("P(x > 1000)", -500007.82669481216),
        ("P(x > -1, x < 1)", math.log(math.erf(math.sqrt(0.5)))),
        ("P(x > 1, x < 0)", -math.inf),
        ("P(x >= 1 | x=1)", 0),
        ("P(x > 1 | x=1)", -math.inf),
    ],
)
def test_tails(query, log):
    assert bnlang.loads("var x in real\nP(x) = normal(mean=0, sd=1)").query(query).log == approx(log, rel=1e-12)


def test_a_narrow_density_far_from_the_others_is_kept_as_written():
    text = "var k in {a, b, c}\nvar x in real\nP(k) = [1/3, 1/3, rest]\nP(x | k) {\n"
    text += "a: normal(mean=1e6, sd=1e-4)\nb: normal(mean=1e6, sd=2e-4)\nc: normal(mean=0, sd=1)\n}"
    assert bnlang.loads(text).posterior("k", {"x": 1e6})["a"] == approx(2 / 3)


def test_a_variable_that_never_varied_is_no_evidence():
    text = "var k in {a, b}\nvar x in real\nP(k) = [0.3, 0.7]\nP(x | k) = normal(mean=7, var=0, n=5)"
    model = bnlang.loads(text)
    assert model.posterior("k", {"x": 9})["a"] == model.predict_proba({"x": [9.5]}, "k")[0, 0] == approx(0.3)
    assert model.marginals().to_json()["marginals"]["x"] == {"mean": 7, "sd": 0}


def test_one_model_serves_many_threads():
    model, seen = pairs(9)
    names = list(seen)
    asked = [(f"r{i % 9}", {name: "ny"[(i >> j) & 1] for j, name in enumerate(names[i % 3 :: 2])}) for i in range(300)]
    expected = [pickle.loads(pickle.dumps(model)).posterior(*question).values for question in asked[:60]]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda question: model.posterior(*question).values, asked))
    assert np.array(found[:60]) == approx(np.array(expected), abs=1e-14)


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    model, results = pairs(5)[0], []
    for workers in (1, 3):
        monkeypatch.setattr(threads.in_parallel, "__defaults__", (workers,))
        monkeypatch.setattr("bnlang.inference.batch.batches.WORKERS", workers)
        monkeypatch.setattr("bnlang.inference.sampling.exact.WORKERS", workers)
        model = model.with_max_memory("2G")
        rows = model.sample(100_000, {"c1_0": "y"}, seed=3)
        results.append((rows, model.predict_proba(rows, "r0").tobytes()))
    assert results[0] == results[1]
