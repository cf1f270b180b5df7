"""Each example's asserts hold, and each learned one follows from its data."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris

import bnlang

EXAMPLES = Path(__file__).parents[1] / "examples"
MODELS = sorted(path.stem for path in EXAMPLES.glob("*.bn"))
DATA = {name: name for name in ("churn", "exercise", "iris", "people", "watermelon")}
DATA |= {"fish-naive": "fish-train", "fish-normal": "fish-train"}


def example(name):
    return bnlang.load(EXAMPLES / f"{name}.bn")


@pytest.mark.parametrize("name", MODELS)
def test_asserts_hold_and_queries_answer(name):
    model = example(name).learn(EXAMPLES / "watermelon.csv") if name == "watermelon" else example(name)
    verdicts = model.check()
    assert verdicts and all(verdicts), verdicts
    assert [repr(model.ask(query)) for query in model.queries()]
    assert f"`{name}.bn`" in (EXAMPLES / "README.md").read_text("utf-8")


@pytest.mark.parametrize("name", sorted(DATA.keys() - {"watermelon"}))
def test_a_learned_model_follows_from_its_data(name):
    model = example(name)
    assert not any(model.diff(model.learn(EXAMPLES / f"{DATA[name]}.csv")).to_json().values())


@pytest.mark.parametrize(
    ("name", "data", "target", "correct"),
    [
        ("fish-naive", "fish-test", "fish", 12),
        ("fish-normal", "fish-test", "fish", 14),
        ("iris", "iris", "species", 147),
    ],
)
def test_scores(name, data, target, correct):
    assert example(name).evaluate(EXAMPLES / f"{data}.csv", target).correct == correct


def test_the_irises_are_scikit_learns():
    copy = np.loadtxt(EXAMPLES / "iris.csv", delimiter=",", skiprows=1, usecols=range(4))
    assert (copy == load_iris().data).all()


def test_the_churn_table_comes_from_its_script():
    made = subprocess.run([sys.executable, EXAMPLES / "make_churn.py"], capture_output=True, text=True, check=True)
    assert made.stdout == (EXAMPLES / "churn.csv").read_text()
