"""A shared table learns what one table would from all of its members' columns, one below the other."""

import numpy as np
import pandas as pd
import pytest

import bnlang

TRUTH = """
var x[1..3] in {a, b}
var y[1..3] in {no, yes}
var z[1..3] in real
P(x[i]) = [0.3, 0.7]
P(z[i] | x[i]) {
  a: normal(mean=-1, sd=1)
  b: normal(mean=2, sd=0.5)
}
P(y[i]=yes | x[i]) {
  a: 0.2
  b: 0.9
}
"""


def stacked(wide):
    return pd.concat([wide[[f"{name}[{i}]" for name in "xyz"]].set_axis([*"xyz"], axis=1) for i in (1, 2, 3)])


@pytest.mark.parametrize("blanks", [0, 0.2])
@pytest.mark.parametrize(
    "structure",
    [
        "x[i] -> y[i], z[i]",
        "P(x[*]) = ?\nP(y[k] | x[k]) = ?\nP(z[j] | x[j]) = ?",
        "var y[1..3] in {no, yes}\nP(y[i]=yes | x[i]) noisy_or {\n x[i]=b: 0.5\n leak: 0.1\n}",
        "var z[1..3] in bins 3\nz[i] -> y[i]",
        "x[i] -> z[i] -> y[i]",
        "P(z[i] | x[i], y[i]) linear = ?",
    ],
)
def test_pooled_learning(structure, blanks):
    if blanks and ("-> z[i] ->" in structure or "linear" in structure):
        blanks = 0.002
    if "noisy_or" in structure:
        structure = "var x[1..3] in {a, b}\n" + structure
    wide = bnlang.loads(TRUTH).sample(200).to_pandas().astype(object)
    wide = wide.mask(np.random.default_rng(0).random(wide.shape) < blanks)
    text = "".join(f"var {name}[1..3]\n" for name in "xyz" if f"var {name}" not in structure) + structure
    plain = text.replace("[*]", "").replace("[1..3]", "").replace("[i]", "").replace("[j]", "").replace("[k]", "")
    learned, single = bnlang.loads(text).learn(wide), bnlang.loads(plain).learn(stacked(wide))
    saved = bnlang.loads(learned.dumps())
    assert len(saved.network.distinct_families) == 3
    for model in learned, saved:
        for name in "xyz":
            found, expected = (
                side.network.cpd(one).labelled_arrays(side.network)[one]
                for side, one in ((model, f"{name}[2]"), (single, name))
            )
            np.testing.assert_allclose(found.values, expected.values, atol=1e-3)


def test_an_update_counts_the_old_cases_once():
    data = {"x[1]": ["a", "a"], "x[2]": ["a", "c"], "x[3]": ["b", "a"]}
    first = bnlang.loads(bnlang.loads("var x[1..3]").learn(data, alpha=0).dumps())
    assert "P(x[i]) = counts [4, 1, 1]" in first.dumps()
    assert "P(x[i]) = counts [8, 2, 2]" in first.learn(data, update=True).dumps()


@pytest.mark.parametrize(
    ("edges", "tables"),
    [
        ("var x[1..3, 1..3]\nx[i-1, j], x[i, j-1] -> x[i, j]", 4),
        ("var x[1..5]\nx[k] -> x[k+1]\nx[t-2] -> x[t]", 3),
        ("var x[1..5]\na -> x[2..3]", 3),
        ("var x[1..5]\na -> *", 2),
        ("var x[1..7]\nx[i] -> x[2*i]", 4),
        ("var x[1..7]\nx[floor(i/2)] -> x[i]", 2),
        ("var x[1..4]\na -> x[1], x[3]", 5),  # no header names just these members, so each is written
    ],
)
def test_members_with_the_same_edges_share_a_table(edges, tables):
    model = bnlang.loads(edges)
    rng = np.random.default_rng(0)
    learned = model.learn({name: rng.choice(["u", "v"], 40) for name in model.variables})
    saved = bnlang.loads(learned.dumps())
    assert learned.dumps().count("P(") == tables
    for name in model.variables:
        np.testing.assert_array_equal(saved.table(name), learned.table(name))


def test_a_hidden_name_covers_its_members():
    truth = bnlang.loads(TRUTH)
    data = truth.sample(600).to_pandas()
    learned = bnlang.loads("var x[1..3] in {a, b}\nvar z[1..3]\nx[i] -> z[i]").learn(data, hidden="x")
    assert sorted(learned.table("x[3]")) == pytest.approx([0.3, 0.7], abs=0.04)
    assert 'hidden: ["x"]' in learned.dumps()


def test_a_column_may_space_its_subscript_in_any_way():
    learned = bnlang.loads("var x[1..1, 1..2]").learn({"x[1,1]": ["a", "b"], "X[ 1, 2 ]": ["a", "a"]})
    assert "P(x[1, j]) = counts [3, 1]" in learned.dumps()
