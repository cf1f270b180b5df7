"""What the Python API adds to the folders under it: its forms of evidence, its checks and its guards."""

import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import bnlang

EXAMPLES = Path(__file__).parents[1] / "examples"
TWO = {"a": ["n", "y"], "b": ["n", "y"]}


@pytest.fixture(scope="module")
def pump():
    return bnlang.load(EXAMPLES / "pump.bn")


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda m: m.posterior("clog", {"flow": "low"}), "P(clog | flow=low)"),
        (lambda m: m.posterior("clog", {"flow": {"low", "none"}}), "P(clog | flow in {low, none})"),
        (lambda m: m.posterior("clog", {"flow": {"low": 2, "none": 1}}), "P(clog | flow ~ [0, 2, 1])"),
        (lambda m: m.posterior("clog", {"flow": None, "trip": np.nan}), "P(clog)"),
        (lambda m: m.posterior(["flow", "clog"], "trip!=yes"), "P(flow, clog | trip!=yes)"),
        (lambda m: m.marginals({"flow": "none"}, do={"trip": "no"}), "P(* | do(trip=no), flow=none)"),
        (lambda m: m.probability({"clog": "yes", "flow": ["low"]}), "P(clog=yes, flow=low)"),
        (lambda m: m.map(["clog", "bearing"], {"flow": "none"}), "MAP(clog, bearing | flow=none)"),
        (lambda m: m.decide("bearing", {"flow": "none"}), "decide(bearing | flow=none)"),
        (lambda m: m.independent("clog", {"bearing"}, ["flow"]), "independent(clog, bearing | flow)"),
        (lambda m: m.independencies("flow"), "independencies(flow)"),
        (lambda m: m.explain({"clog": "yes"}, {"flow": "low"}), "explain(clog=yes | flow=low)"),
        (lambda m: m.information("clog", {"flow": "none"}), "information(clog | flow=none)"),
        (lambda m: m.sensitivity({"clog": "yes"}, {"flow": "none"}), "sensitivity(clog=yes | flow=none)"),
    ],
)
def test_a_method_answers_as_its_query_does(pump, call, text):
    found = call(pump)
    assert str(found).replace(found.title, text) == str(pump.query(text))
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.posterior("clgo"), "did you mean clog"),
        (lambda m: m.posterior([]), "at least one"),
        (lambda m: m.posterior(["clog", "clog"]), "twice"),
        (lambda m: m.posterior("clog", {"flow": 1}), "normal, low, none"),
        (lambda m: m.posterior("clog", ["flow"]), "dict or text"),
        (lambda m: m.posterior("clog", {"flow": {"low": -1}}), "negative"),
        (lambda m: m.posterior("clog", {"flow": set()}), "impossible"),
        (lambda m: m.posterior("clog", do={"flow": ["low"]}), "one value"),
        (lambda m: m.posterior("clog", samples=0), "whole number"),
        (lambda m: m.posterior("clog", max_memory="lots"), "amount of memory"),
        (lambda m: m.posterior("overheat'0"), "no variable"),
        (lambda m: m.probability("do(clog=yes)"), "not an event"),
        (lambda m: m.independent("clog", "flow", "clog"), "twice"),
        (lambda m: m.query(3), "must be text"),
        (lambda m: m.draw(3), "path"),
        (lambda m: m.diff("other.bn"), "two models"),
        (lambda m: m.sample(-1), "whole number"),
        (lambda m: m.learn({"clog": ["no"]}, alpha=-1), "0 or more"),
        (lambda m: m.learn({"clog": ["no"]}, alpha=1, bdeu=1), "one of them"),
        (lambda m: m.learn({"clog": ["no"]}, wieght="w"), "did you mean weight"),
        (lambda m: bnlang.load("nowhere.bn"), "cannot read"),
        (lambda m: bnlang.load(None), "path"),
        (lambda m: bnlang.load(EXAMPLES / "iris.bn").marginals(do={"petal_width": 1}), "joint table"),
        (lambda m: bnlang.from_arrays(TWO, {"b": [0.5, 0.5]}, {"b": ["a"]}), r"shape \(2,\), not \(2, 2\)"),
        (lambda m: bnlang.from_arrays(TWO, {"b": [[0.9, 0.2], [0.1, 0.8]]}, {"b": ["a"]}), r"P\(b \| a=n\)"),
        (lambda m: bnlang.from_arrays(TWO, {}, {"b": ["a"], "a": ["b"]}), "cycle"),
        (
            lambda m: bnlang.from_arrays(dict.fromkeys("abc", range(8000)), {"b": 0, "c": 0}, {"b": "a", "c": "a"}),
            "128,000,000 cells in all",
        ),
        (lambda m: bnlang.from_arrays({"a": [0, "0"]}, {}), "twice"),
        (lambda m: bnlang.from_arrays(TWO, {"a": [1, 0]}).posterior("a"), r"lacks these tables: P\(b\)"),
    ],
)
def test_a_mistake_is_named(pump, call, message):
    with pytest.raises(bnlang.BnError, match=message) as caught:
        call(pump)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("states", "value", "index"),
    [
        ("0, 1", 1.0, 1),
        ("0, 1", "1.00", 1),
        ("0, 1", True, 1),
        ("1, 0", np.int8(0), 1),
        ("TRUE, 1", True, 0),
        ('"007", 7', 7, 1),
        ('"007", 7', "007", 0),
        ('"2.50", 1e3', 1000, 1),
        ("e, é", "e\u0301", 1),
        ("9007199254740992, 9007199254740993", 9007199254740993, 1),
    ],
)
def test_a_state_is_a_label(states, value, index):
    model = bnlang.loads(f"var a in {{{states}}}\nP(a) = [0.25, 0.75]")
    assert model.probability({"a": value}).value == model.posterior("a")[value] == [0.25, 0.75][index]


def test_no_array_that_goes_in_or_comes_out_can_change_a_model():
    table = np.array([0.25, 0.75])
    model = bnlang.from_arrays({"a": ["n", "y"]}, {"a": table})
    table[:] = 0
    for _ in range(6):
        model.posterior("a").values[:] = model.marginals()["a"].values[:] = 0
    for values in (model.table("a"), model.factor_graph().factors[0].values):
        with pytest.raises(ValueError, match="read-only"):
            values[:] = 0
    assert model.posterior("a").values == approx([0.25, 0.75])


def test_an_integer_too_long_for_str_can_be_a_name(pump):
    name, timed = 10**5000, bnlang.load(EXAMPLES / "umbrella.bn")
    assert bnlang.from_arrays({name: "a"}, {name: [1]}).posterior(name)["a"] == 1
    for call in pump.posterior, lambda name: pump.marginals({name: 0}), timed.filter:
        with pytest.raises(bnlang.BnError, match="there is no variable 1000"):
            call(name)


def test_saving_does_not_lose_written_numbers(tmp_path):
    path = tmp_path / "model.bn"
    path.write_text("var a in {n, y}\nP(a) = [0.1, 0.9]\n")
    learned = bnlang.load(path).learn({"a": ["n"]}).learn({"a": ["y"]}, update=True)
    with pytest.raises(bnlang.BnError, match="would lose"):
        learned.save(path)
    assert "0.9" in path.read_text()
    learned.save(path, overwrite=True)
    assert "counts [1, 1]" in path.read_text()


def test_a_save_keeps_a_link_and_the_files_mode(tmp_path, pump):
    (tmp_path / "real.bn").touch(0o600)
    (tmp_path / "link.bn").symlink_to("real.bn")
    pump.save(tmp_path / "link.bn")
    assert (tmp_path / "real.bn").read_text() == pump.dumps()
    assert (tmp_path / "real.bn").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(tmp_path)) == ["link.bn", "real.bn"]


def test_no_result_depends_on_the_hash_seed():
    script = """if True:
        import bnlang, numpy
        from tests.oracle import random_network
        model = bnlang.Model(random_network(numpy.random.default_rng(3), discrete=70, reals=5, most_parents=2))
        rows = model.sample(500)
        seen = {name: rows[name][0].as_py() for name in sorted(model.variables)[::4]}
        for found in model.marginals(seen), model.map(None, seen), model.posterior("d5", seen), model.information("d5"):
            print(found.to_json())
        print(model.predict_proba(rows.select(list(seen)), "d5").tolist(), model.sample(5, seen).to_pylist())
    """
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=EXAMPLES.parent, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("evidence", [None, {}, {"p": "0"}, {"p": "0", "r": "1"}, {"p": "0", "w": "1"}])
def test_a_dict_of_labels_is_answered_as_any_other_evidence(evidence):
    quick, ordinary = (bnlang.load(EXAMPLES / "weather.bn").posterior(asked, evidence) for asked in ("r", ["r"]))
    if evidence:
        evidence["p"] = "1"  # an answer does not follow later changes to its arguments
    assert quick.to_json() == ordinary.to_json()
    assert str(quick) == str(ordinary) == str(pickle.loads(pickle.dumps(quick)))


@pytest.mark.parametrize("huge", [-(10**5000), 10**5000], ids=["negative", "positive"])
def test_an_integer_too_long_to_print_is_refused_like_any_other(huge):
    model = bnlang.load(EXAMPLES / "weather.bn")
    rows = model.sample(20)
    calls = [partial(model.sample, huge), partial(model.posterior, "r", {"p": {huge, 1}})]
    calls += [partial(model.posterior, "r", **{key: huge}) for key in ("samples", "seed", "interval", "max_memory")]
    calls += [partial(model.learn, rows, **{key: huge}) for key in ("alpha", "confidence", "update", "sheet")]
    calls += [partial(model.evaluate, rows, "r", **{key: huge}) for key in ("folds", "holdout")]
    calls += [partial(bnlang.discover, rows, **{key: huge}) for key in ("method", "max_parents", "level")]
    for call in calls:
        with pytest.raises(bnlang.BnError):
            call()


def test_a_bin_given_by_its_label_is_titled_as_a_comparison():
    model = bnlang.loads("var k in {a, b}\nvar x in bins [5]\nP(k) = uniform\nP(x) = uniform")
    assert model.posterior("k", {"x": "<5"}).title == model.posterior(["k"], {"x": "<5"}).title == "P(k | x<5)"
