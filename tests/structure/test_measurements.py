"""Searches on columns of real numbers."""

import numpy as np
import pytest

import bnlang
from bnlang.core import Kind, Variable
from bnlang.learning.structure.least_squares import BatchRegression
from bnlang.learning.structure.subsample import Column
from tests.structure.drawn import edges, flipped, skeleton


def linear_gaussian(size, rows, seed):
    """Standardised and shuffled, so that neither variances nor places tell the order; and the true links."""
    rng = np.random.default_rng(seed)
    slopes = np.triu(rng.random((size, size)) < 4 / size, 1) * rng.uniform(0.3, 1, (size, size))
    slopes = (slopes * rng.choice([-1, 1], slopes.shape))[np.ix_(*[rng.permutation(size)] * 2)]
    values = rng.normal(size=(rows, size)) @ np.linalg.inv(np.eye(size) - slopes)
    data = {f"v{at}": column / column.std() for at, column in enumerate(values.T)}
    return data, {frozenset((f"v{a}", f"v{b}")) for a, b in zip(*slopes.nonzero())}


def links(model):
    return set(map(frozenset, model.to_networkx().edges))


@pytest.mark.parametrize("seed", range(2))
def test_a_gaussian_network_that_traps_hill_climbing_is_recovered(seed):
    data, true = linear_gaussian(16, 20_000, seed)  # enough rows for the true graph to score best
    found = bnlang.discover(data)
    assert links(found) == true != links(bnlang.discover(data, method="greedy"))
    assert all(variable.is_real for variable in found.variables.values())


def test_constraints_hold_among_real_variables():
    data, _ = linear_gaussian(10, 2000, 0)
    start = bnlang.loads("v0 -> v1")
    found = bnlang.discover(data, start=start, forbid=["* -> v2", "v3 -> *"], max_parents=2)
    assert "v0" in found.parents("v1") and not found.parents("v2")
    assert all(len(found.parents(name)) <= 2 and "v3" not in found.parents(name) for name in data)


def test_a_column_is_binned_only_where_a_line_fits_worse():
    rng = np.random.default_rng(0)
    x, z, noise, other = rng.normal(size=(4, 3000))
    data = {"x": x, "y": 2 * x + noise, "z": z, "u": z**2 + other / 4, "s": rng.lognormal(0, 1.5, 3000)}
    data["t"] = rng.normal(size=3000) * (rng.random(3000) < 0.5)  # half of it is one value
    found = bnlang.discover(data)
    assert {name for name, variable in found.variables.items() if not variable.is_real} >= set("ust")
    assert found.variables["x"].is_real and found.variables["y"].is_real and skeleton(found) == {"xy", "uz"}


def test_copies_and_sums_of_columns_do_no_harm():
    a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    found = bnlang.discover({"a": a, "b": b, "s": a + b, "t": 2 * (a + b) + 1, "c": c})
    assert set("".join(skeleton(found))) == set("abst")
    assert found.mean("t", {"a": 1, "b": 2}).value == pytest.approx(7, abs=0.01)


def test_pruning_keeps_the_parents_that_matter():
    values = np.random.default_rng(0).normal(size=(5, 2000))
    values[1] += values[0]
    values[4] += values[1] - values[3] / 2
    regressor = BatchRegression([Column(Variable(f"v{at}", Kind.REAL), one) for at, one in enumerate(values)], None)
    assert regressor.pruned(4, [0, 1, 2, 3], 8.0) == [1, 3]


def test_the_strength_of_a_line_is_its_mutual_information():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    bits = -np.log2(1 - np.corrcoef(x, x + noise)[0, 1] ** 2) / 2
    assert f"{bits:.4f} bits" in bnlang.discover({"x": x, "y": x + noise}).dumps()


@pytest.mark.parametrize("method", ["search", "greedy", "pc", "tree"])
def test_a_defined_variable_needs_no_column_and_may_gain_children(method):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 2000))
    start = bnlang.loads("var a, b, y in real\ns := a * b")
    found = bnlang.discover({"a": a, "b": b, "y": a * b + noise}, start=start, method=method)
    assert found.parents("y")[0] == "s" and "s := a * b" in found.dumps()


@pytest.mark.parametrize("method", ["search", "naive", "tan", "auto"])
def test_a_defined_state_needs_no_column(method):
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, 1000))
    start = bnlang.loads("var a, b in {0, 1}\nx := a != b")
    data = {"a": a, "b": b, "y": flipped(rng, a ^ b, 0.1)}
    found = bnlang.discover(data, start=start, method=method, target="y")
    assert set(found.parents("x")) == {"a", "b"} and (method != "search" or "xy" in edges(found))


@pytest.mark.parametrize("seed", range(6))
def test_a_few_rows_are_not_split_into_lines_that_fit_them_exactly(seed):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=2000)
    data = {f"x{at}": size + 0.5 * rng.normal(size=len(size)) for at in range(8)}
    start = bnlang.loads(f"var {', '.join(data)} in real")
    data |= {f"kind{at}": rng.choice(list("abc"), len(size)) for at in range(8)}
    found = bnlang.discover({name: column[:24] for name, column in data.items()}, start=start)
    scores = found.score({name: column[24:] for name, column in data.items()})["log_likelihood"].to_numpy()
    assert scores.mean() > -20  # the true model has -16.3
