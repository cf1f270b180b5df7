"""Rows in which an experiment set some variables."""

import numpy as np
import pytest

import bnlang

CHAIN = "var a, b, c in {0, 1}\na -> b -> c\nprior laplace 0"


def experiment(rows=4000):
    """a -> b -> c, each copying its parent nine times in ten. In every other row, b is set to a coin's toss."""
    rng = np.random.default_rng(0)
    a, coin = rng.integers(2, size=(2, rows))
    is_set = np.arange(rows) % 2 == 1
    b = np.where(is_set, coin, a ^ (rng.random(rows) < 0.1))
    return {"c": b ^ (rng.random(rows) < 0.1), "b": b, "a": a, "set": np.where(is_set, "b", "")}


def chance(model, child, parent):
    return model.probability({child: 1}, {parent: 1}).value


def test_only_the_variables_own_table_skips_the_row():
    data = experiment()
    model = bnlang.loads(CHAIN).learn(data, intervened="set")
    assert chance(model, "b", "a") == pytest.approx(data["b"][(data["a"] == 1) & (data["set"] == "")].mean())
    assert chance(model, "c", "b") == pytest.approx(data["c"][data["b"] == 1].mean())


def test_a_set_variable_says_nothing_of_its_missing_parent():
    data = experiment()
    data["b"][1::2], data["a"] = 1, np.where(data["set"] == "b", np.nan, data["a"])
    model = bnlang.loads(CHAIN).learn(data, intervened="set")
    assert model.probability({"a": 1}).value == pytest.approx(np.nanmean(data["a"]), abs=1e-3)


@pytest.mark.parametrize("table", ["", "P(y | x) linear = ?"])
def test_a_regression_skips_the_rows_too(table):
    x, y = np.random.default_rng(0).normal(size=(2, 1000))
    y[:500] += 2 * x[:500]
    data = {"x": x, "y": y, "set": [""] * 500 + ["y"] * 500}
    model = bnlang.loads(f"var x, y in real\nx -> y\n{table}").learn(data, intervened="set")
    assert model.mean("y", {"x": 1}).value == pytest.approx(sum(np.polyfit(x[:500], y[:500], 1)), abs=0.01)


@pytest.mark.parametrize("method", ["search", "greedy", "pc"])
def test_an_experiment_directs_the_edges_at_its_variable(method):
    found = bnlang.discover(experiment(), method=method, intervened="set")
    assert set(found.to_networkx().edges) == {("a", "b"), ("b", "c")} and "either direction" not in found.dumps()


def test_a_cell_may_name_several_variables():
    data = {"a": [0, 1, 1], "b": [0, 1, 1], "c": [0, 0, 1], "set": ["", "a, b", "b c"]}
    tables = bnlang.loads(CHAIN).learn(data, intervened="set").network.tables
    assert [tables[name].values.sum() for name in "abc"] == [2, 1, 2]


@pytest.mark.parametrize(
    ("cells", "column", "message"),
    [(["", "bb"], "set", "is no variable"), (["b", ""], "set", "does not say to what"), (["", ""], "a", "both")],
)
def test_mistakes_are_named(cells, column, message):
    with pytest.raises(bnlang.BnError, match=message):
        bnlang.loads(CHAIN).learn({"a": [0, 1], "b": [None, 1], "c": [0, 1], "set": cells}, intervened=column)


def test_a_model_with_time_refuses_it():
    model = bnlang.loads("var x[0..] in {0, 1}\nx[t-1] -> x[t]")
    with pytest.raises(bnlang.BnError, match="with time"):
        model.learn({"time": [0, 1], "x": [0, 1], "set": ["", "x"]}, time="time", intervened="set")


def test_a_lone_row_may_be_an_experiment():
    model = bnlang.loads("var a, b in {0, 1}\na -> b").learn({"a": [1], "b": [1], "set": ["b"]}, intervened="set")
    assert model.probability({"a": 1}).value == pytest.approx(2 / 3) and chance(model, "b", "a") == pytest.approx(0.5)
