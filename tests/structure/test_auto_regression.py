import numpy as np
import pyarrow
import pytest
from scipy.stats import norm

import bnlang


def drawn(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, group = rng.normal(size=rows), rng.choice(["a", "b", "c"], rows)
    y = 1 + 2 * x + 3 * (group == "b") + rng.normal(size=rows)
    return {"x": x, "echo": x + rng.normal(size=rows), "group": group, "noise": rng.normal(size=rows), "y": y}


@pytest.fixture(scope="module")
def model():
    return bnlang.loads(bnlang.discover(drawn(4000), target="y").dumps())


def test_the_parents_are_found_and_a_stand_in_is_kept(model):
    assert set(model.parents("y")) == {"x", "group"} and set(model.variables) == {"x", "echo", "group", "y"}


@pytest.mark.parametrize(
    ("row", "mean", "variance"),
    [({"x": 1.0, "group": "b"}, 6, 1), ({"x": 1.0}, 4, 3), ({"echo": 2.0, "group": "a"}, 3, 3), ({"group": "c"}, 1, 5)],
)
def test_right_on_any_subset_of_the_columns(model, row, mean, variance):
    found = pyarrow.concat_tables(model.predictions({name: [cell] for name, cell in row.items()}, "y")).to_pylist()[0]
    assert (found["y_predicted"], found["y_sd"] ** 2) == pytest.approx((mean, variance), rel=0.06, abs=0.1)
    if "group" in row:
        ends = norm.interval(0.9, found["y_predicted"], found["y_sd"])
        assert (found["y_low"], found["y_high"]) == pytest.approx(ends, abs=1e-4)


def test_rows_with_gaps_keep_their_places(model):
    rows = {"x": [1.0, None, -1.0, None], "group": ["b", "a", None, "b"]}
    given = [{name: cell for name, cell in zip(rows, cells) if cell is not None} for cells in zip(*rows.values())]
    assert model.predict(rows, "y") == pytest.approx([model.posterior("y", one).mean for one in given])


def test_the_scores_are_the_textbook_ones():
    model = bnlang.loads("var x, y in real\nP(x) = normal(mean=0, sd=1)\nP(y | x) = normal(mean=2*x, sd=1)")
    data = drawn(200)
    errors, found = data["y"] - 2 * data["x"], model.evaluate(data, "y")
    assert found.rmse == pytest.approx(np.sqrt(np.mean(errors**2))) and found.mae == pytest.approx(abs(errors).mean())
    assert found.r2 == pytest.approx(1 - np.mean(errors**2) / data["y"].var())
    assert found.log_loss == pytest.approx(-norm.logpdf(errors).mean())
    assert found.coverage == pytest.approx(np.mean(abs(errors) < norm.ppf(0.95)))
    assert found.baseline["log_loss"] == pytest.approx(-norm.logpdf(data["y"], 0, np.sqrt(5)).mean())


def test_folds_repeat_the_discovery_and_the_interval_covers(model):
    found = model.evaluate(drawn(1500, 1), "y", folds=3)
    assert found.rmse == pytest.approx(1, abs=0.06) and found.coverage == pytest.approx(0.9, abs=0.03)


def test_a_bend_and_an_interaction_are_followed():
    rng = np.random.default_rng(0)
    x, on = rng.uniform(-1, 1, 2000), rng.integers(2, size=2000)
    for y in (abs(x), np.where(on, 3 * x, -x)):
        data = {"x": x, "on": on, "y": y + rng.normal(size=2000) / 20}
        assert bnlang.discover(data, target="y").evaluate(data, "y").r2 > 0.8


@pytest.mark.parametrize(
    ("values", "is_real"),
    [
        (np.arange(60) / 7, True),
        (np.arange(60) * 150 + 900, True),
        (np.arange(60) % 30, False),
        ([0.5, 1.5] * 30, False),
    ],
)
def test_only_a_target_of_measurements_is_real(values, is_real):
    assert bnlang.discover({"x": np.arange(60) % 3, "y": values}, target="y").variables["y"].is_real == is_real


@pytest.mark.parametrize("rule", ["parity", "difference"])
def test_two_parents_that_tell_only_together(rule):
    rng = np.random.default_rng(7)
    data = {f"x{at}": rng.integers(2, size=600) if rule == "parity" else rng.normal(size=600) for at in range(6)}
    if rule == "difference":
        data["x4"] = data["x1"] + 0.03 * data["x4"]
    signal = 2 * (data["x1"] ^ data["x4"]) if rule == "parity" else 50 * (data["x4"] - data["x1"])
    assert {"x1", "x4"} <= set(bnlang.discover(data | {"y": signal + rng.normal(size=600)}, target="y").parents("y"))


def test_rare_states_of_the_features_do_not_move_the_mean():
    rng = np.random.default_rng(0)
    size = rng.normal(size=400)
    rooms = {f"rooms{at}": np.digitize(size + 0.4 * rng.normal(size=400), [0, 1, 1.5, 2]) for at in range(6)}
    price = sum(rooms.values()) + rng.normal(size=400)
    model = bnlang.discover({**rooms, "price": price}, target="price")
    assert model.posterior("price").mean == pytest.approx(price.mean(), abs=0.02 * price.std())
    assert "prior laplace 2" in bnlang.discover({**rooms, "price": price}, target="price", alpha=2).dumps()
