"""Formulas: their trees, and their values against Python's own arithmetic."""

import pickle
import random
import re

import numpy as np
import pytest

from bnlang import BnError
from bnlang.core import Kind, Variable
from bnlang.core.expressions import evaluate
from bnlang.language import read_model
from bnlang.language.checker.formula_reader import FormulaReader
from bnlang.language.checker.number_reader import number_of
from bnlang.language.checker.scope import Scope
from bnlang.language.parser.statements import MAX_NESTING
from bnlang.language.reading import check_model
from tests.language.networks import summary

NUMBERS = ["0.3", "2.0", "7.5", "1e-3", ".25"]


def tree_of(formula):
    return check_model(f"P(x) = {formula}").statements[0].body


def random_formula(rng, leaves, depth=3):
    """Text that Python reads as bnlang does."""
    text = ""
    for position in range(rng.randint(1, 4)):
        operand = f"({random_formula(rng, leaves, depth - 1)})" if depth and rng.random() < 0.3 else rng.choice(leaves)
        text += rng.choice(["+", " - ", "*", " / "]) * bool(position) + rng.choice(["", "", "-", "+"]) + operand
    return text


@pytest.mark.parametrize("seed", range(20))
def test_constants_have_pythons_values(seed):
    rng = random.Random(seed)
    for text in (random_formula(rng, NUMBERS) for _ in range(20)):
        try:
            wanted = eval(text)
        except ZeroDivisionError:
            with pytest.raises(BnError, match="divides by zero"):
                number_of(tree_of(text))
        else:
            assert number_of(tree_of(text)) == wanted


@pytest.mark.parametrize("seed", range(20))
def test_names_may_stand_for_arrays_that_broadcast(seed):
    arrays = {"a": np.array([[0.0], [1.5], [-2.0]]), "b": np.array([0.0, 4.0])}
    text = random_formula(random.Random(seed), ["a", "b", "a", "0.3"])
    found = evaluate(
        FormulaReader(Scope({name: Variable(name, Kind.REAL) for name in arrays})).number(tree_of(text)), arrays
    )
    for row, column in np.ndindex(3, 2):
        try:
            wanted = eval(text, {"a": float(arrays["a"][row, 0]), "b": float(arrays["b"][column])})
        except ZeroDivisionError:
            wanted = np.nan
        assert np.broadcast_to(found, (3, 2))[row, column] == pytest.approx(wanted, abs=1e-9, nan_ok=True)


def with_mean(mean):
    return read_model(f"var x, y, z in real\nP(z | x, y) = normal(mean={mean}, sd=1)").network.tables["z"]


@pytest.mark.parametrize(
    ("mean", "wanted"),
    [
        ("2*(x - 3) - (y + x)/4", {None: -6, "x": 1.75, "y": -0.25}),
        ("-(1 - 0.5)*x", {"x": -0.5}),
        ("(x)*(1 + 1)", {"x": 2}),
    ],
)
def test_coefficients_of_a_linear_mean(mean, wanted):
    cpd = with_mean(mean)
    assert {name: value for name, value in zip([None, "x", "y"], [*cpd.mean, *cpd.slopes[0]]) if value} == wanted


@pytest.mark.parametrize("mean", ["(x + 1)*(y - 1)", "1/(x + 1)", "x*2*x"])
def test_a_mean_that_is_not_linear(mean):
    assert not with_mean(mean).is_linear_gaussian


EVERY_NUMBER = """
var a, b, c, d, e in {n, y}
var t in bins [<1.5>]
var u in bins <4>
var x, y, z in real
prior laplace <0.5>
P(a) = [<0.25>, rest]
P(b=y) = <0.25>
P(c) = counts {n: <3>}
P(d) = dirichlet [<3>, 1]
P(e=y | a) noisy_or {
  a=y: <0.5>
  leak: <0.25>
}
P(x) = normal(mean=<2>, sd=<3>, n=<4>)
P(y, z) = normal(mean=[<1>, 2], cov=[[<2>, 0], [0, 1]])
loss a {
  go: [<1>, 0]
}
"""


def test_a_formula_may_stand_wherever_a_number_does():
    plain, bracketed = (re.sub("<(.*?)>", form, EVERY_NUMBER) for form in (r"\1", r"(3 - 1)*(\1/2)"))
    assert summary(read_model(bracketed).network) == summary(read_model(plain).network)


def test_rest_is_taken_in_decimals_through_brackets():
    network = read_model("var a in {1, 2, 3}\nP(a) = [(1 - 0.2)*0.1, 1 - (1 - 0.92), rest]").network
    assert network.probabilities("a").tolist() == pytest.approx([0.08, 0.92, 0], rel=1e-15, abs=0)


def test_trees_are_equal_wherever_they_are_written():
    assert tree_of("(1-a)*2 + b") == tree_of("   ( 1 - a ) * 2+b")
    assert tree_of("(1-a)*2 + b") != tree_of("(1-a)*2 - b")


def test_the_limit_on_nesting():
    def nested(depth):
        return "1 + 1*-(" * depth + "1" + ")" * depth

    deepest = tree_of(nested(MAX_NESTING))
    assert number_of(deepest) == eval(nested(MAX_NESTING))
    assert pickle.loads(pickle.dumps(deepest)) == deepest
    with pytest.raises(BnError, match=f"nested {MAX_NESTING} deep at most"):
        read_model(f"var a in {{n, y}}\nP(a=y) = {nested(MAX_NESTING + 1)}")


def test_a_long_sum_is_not_deep():
    assert number_of(tree_of(" + ".join(["2*1"] * 5000))) == 10_000
