"""Learning tables with few parameters, against scikit-learn and against direct maximisation of the likelihood."""

import itertools
import logging

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression, LogisticRegression

import bnlang
from bnlang import BnError
from bnlang.cpds.terms.logistic import PRECISION
from bnlang.learning import streaming

REALS = "var age, y in real\nvar job in {a, b, c}\n"


def people(count, seed=0):
    rng = np.random.default_rng(seed)
    job, age = rng.integers(3, size=count), rng.normal(1e6, 10, count)
    score = 0.08 * (age - 1e6) + np.array([0, 1, -0.5])[job]
    plan = (np.outer(score, [0, 1, -1]) + rng.gumbel(size=(count, 3))).argmax(1)
    quit, y = score + rng.logistic(size=count) > 0.5, 2 + 3 * score + rng.normal(0, 2, count)
    words = {"job": np.array([*"abc"])[job], "plan": np.array([*"pqr"])[plan], "quit": np.where(quit, "yes", "no")}
    return pd.DataFrame({"age": age, "y": y, "w": rng.integers(1, 4, count), **words})


def design(frame):
    return np.column_stack([frame.job == "b", frame.job == "c", frame.age])


def numbers(model, child):
    return np.array([term.value for term in model.network.tables[child].terms])


@pytest.mark.parametrize(("child", "header"), [("quit", "quit"), ("quit", "quit=no"), ("plan", "plan")])
def test_logistic_is_scikit_learns_ridge_on_standardised_terms(child, header):
    frame = people(3000)
    learned = bnlang.loads(f"{REALS}P({header} | job, age) logistic = ?").learn(frame, weight="w")
    rows = frame.loc[frame.index.repeat(frame.w)]
    features = (design(rows) - design(rows).mean(0)) / design(rows).std(0)
    strength = PRECISION * (2 if child == "plan" else 1)
    wanted = LogisticRegression(C=1 / strength, tol=1e-12).fit(features, rows[child]).predict_proba(features)
    network = bnlang.loads(learned.dumps()).network
    parents = {"job": rows.job.map("abc".index).to_numpy(), "age": rows.age.to_numpy()}
    np.testing.assert_allclose(network.tables[child].probabilities_given(network, parents), wanted, atol=2e-5)


def test_separable_data_gives_finite_numbers():
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5, 4.5], "same": 1.5, "c": ["no", "no", "yes", "yes"]})
    _, slope, constant = numbers(bnlang.loads("var x, same in real\nx, same -> c").learn(frame), "c")
    assert 1 < slope < 10
    assert constant == 0


@pytest.mark.parametrize("variance", ["mle", "unbiased"])
def test_linear_is_least_squares(variance):
    frame = people(500)
    learned = bnlang.loads(f"variance {variance}\nvar age in real\nP(y | job, age) linear = ?").learn(frame, weight="w")
    peer = LinearRegression().fit(design(frame), frame.y, frame.w)
    squares = frame.w @ (frame.y - peer.predict(design(frame))) ** 2
    sd = np.sqrt(squares / (frame.w.sum() - 4 * (variance == "unbiased")))
    np.testing.assert_allclose(numbers(learned, "y"), [peer.intercept_, *peer.coef_, sd], rtol=1e-8)


def test_blocks_change_nothing(monkeypatch):
    frame, model = people(40_000), bnlang.loads(REALS + "job, age -> quit\nP(y | job, age) linear = ?")
    whole = model.learn(frame)
    monkeypatch.setattr(streaming, "BLOCK_BYTES", 2**16)
    for child in ("quit", "y"):
        np.testing.assert_allclose(numbers(model.learn(frame), child), numbers(whole, child), rtol=1e-6)


CAUSES = "var a in {no, yes}\nvar b in {yes, no}\nprior laplace 0\n"


def noisy_table(rows):
    """(a, b, level), from the draws of the leak, a=yes and b=yes."""
    leak, a, b = np.cumsum(rows, 1)
    return np.diff([[leak * b, leak], [leak * a * b, leak * a]], prepend=0)


@pytest.mark.parametrize("blanks", [0, 0.2])
@pytest.mark.parametrize(
    ("table", "states", "order"),
    [("P(e=y | a, b) noisy_or", "ny", 1), ("P(e | a, b) noisy_max", "lmh", 1), ("P(e=h | a, b) noisy_max", "hml", -1)],
)
def test_noisy_tables_have_the_greatest_likelihood(table, states, order, blanks):
    rng, levels = np.random.default_rng(1), len(states)
    truth = rng.dirichlet([9] + [3] * (levels - 1), 3)
    joint = noisy_table(truth)[..., ::order] * np.outer([0.6, 0.4], [0.3, 0.7])[..., None]
    cells = np.array(list(np.ndindex(joint.shape)))[rng.choice(joint.size, 4000, p=joint.ravel())]
    cells[(rng.random(4000) < blanks) & (cells[:, 2] == 0), 0] = -1  # missing at random, but not completely
    labels = (["no", "yes", None], ["yes", "no"], [*states])
    frame = pd.DataFrame({name: np.array(one)[column] for name, one, column in zip("abe", labels, cells.T)})
    learned = bnlang.loads(f"{CAUSES}var e in {{{', '.join(states)}}}\n{table} = ?").learn(frame)

    def unpacked(free):
        rows = np.exp(np.column_stack([np.zeros(3), free[1:].reshape(3, -1)]))
        return 1 / (1 + np.exp(free[0] * np.array([1, -1]))), noisy_table(rows / rows.sum(1, keepdims=True))[
            ..., ::order
        ]

    def loss(free):
        prior, full = unpacked(free)
        both = prior[:, None, None] * full
        return -np.log(np.concatenate([both, both.sum(0, keepdims=True)])[tuple(cells.T)]).sum()

    prior, full = unpacked(minimize(loss, np.zeros(1 + 3 * (levels - 1))).x)
    np.testing.assert_allclose(bnlang.loads(learned.dumps()).table("e"), full, atol=2e-4)
    np.testing.assert_allclose(learned.table("a"), prior, atol=2e-4)


def test_a_missing_real_parent_is_integrated_out():
    """Ages are missing where y is high, which biases a fit to the complete rows. A full table's EM is exact."""
    frame = people(1500)
    frame["age"] = frame.age.mask((frame.y > 4) & (frame.w > 1))
    model = "var age, y in real\nP(y | age) %s = ?"
    linear, exact = (bnlang.loads(model % kind).learn(frame).network for kind in ("linear", ""))
    for name, part in itertools.product(("age", "y"), ("slopes", "cov")):
        np.testing.assert_allclose(getattr(linear.normals[name], part), getattr(exact.normals[name], part), rtol=5e-3)


def test_missing_cells_do_not_bias_a_logistic_table():
    frame, model = people(4000), bnlang.loads(REALS + "job, age -> quit\njob -> age\nquit -> plan")
    wanted, rng = numbers(model.learn(frame), "quit"), np.random.default_rng(2)
    frame["age"] = frame.age.mask((frame.quit == "yes") & (rng.random(4000) < 0.4))
    frame["job"], frame["quit"] = frame.job.mask(rng.random(4000) < 0.1), frame.quit.mask(rng.random(4000) < 0.05)
    found = numbers(model.learn(frame), "quit")
    assert found[1:] * [1, 1, 10] == pytest.approx(wanted[1:] * [1, 1, 10], abs=0.1)
    assert found[0] + 1e6 * found[3] == pytest.approx(wanted[0] + 1e6 * wanted[3], abs=0.08)


def test_a_hidden_cause_is_found():
    rows = "".join(f"P({name}=yes | h) noisy_or {{\n h=yes: 0.8\n leak: 0.1\n}}\n" for name in "abcd")
    head = "var h, a, b, c, d in {no, yes}\n"
    data = bnlang.loads(f"{head}P(h=yes) = 0.3\n{rows}").sample(5000, seed=0).drop(["h"])
    requests = "".join(f"P({name}=yes | h) noisy_or = ?\n" for name in "abcd")
    learned = bnlang.loads(head + requests).learn(data, hidden=["h"])
    assert [learned.table("h")[1], *learned.table("c")[:, 1]] == pytest.approx([0.3, 0.1, 0.82], abs=0.03)


def test_edges_alone_get_a_kind_that_suits_them(caplog):
    frame = people(30).assign(age=lambda rows: rows.age.round(3))
    edges = "var age, y in real\njob, plan, quit, w -> y\nage -> quit\n"
    with caplog.at_level(logging.INFO, "bnlang"):
        learned = bnlang.loads(edges).learn(frame)
    assert [learned.network.tables[name].kind for name in ("y", "quit")] == ["linear", "logistic"]
    assert "learned as `linear`" in caplog.text
    assert "learned as `logistic`" in caplog.text
    assert bnlang.loads(edges).learn(people(3000)).network.tables["y"].kind == "normal"
    assert bnlang.loads(edges + "P(y | job, plan, quit, w) = ?").learn(frame).network.tables["y"].kind == "normal"
    with pytest.raises(BnError, match=r"`= \?`"):
        bnlang.loads(learned.dumps()).learn(frame, update=True)


@pytest.mark.parametrize(
    ("parents", "count", "interaction", "kind"),
    [
        ("job, plan, quit, age", 150, 0, "linear"),
        ("town, age", 150, 0, "linear"),
        ("job, plan, quit, age", 150, 30, "normal"),  # the rows differ in a way that terms cannot add up to
        ("job, plan, quit, age", 20_000, 0, "normal"),  # every row has enough cases
        ("job, age", 15, 0, "normal"),  # a textbook's few lines
    ],
)
def test_many_regressions_on_few_cases_become_one(parents, count, interaction, kind, caplog):
    frame = people(count).assign(town=[f"t{at % 20}" for at in range(count)])
    frame["y"] += interaction * (frame["job"] == "b") * (frame["age"] - 1e6)
    with caplog.at_level(logging.INFO):
        learned = bnlang.loads(f"{REALS}{parents} -> y").learn(frame)
    assert learned.network.tables["y"].kind == kind
    assert ("regressions on very few cases" in caplog.text) == bool(interaction)


def test_a_learned_table_is_learned_again_and_a_written_one_stays():
    text = bnlang.loads(REALS + "age -> quit").learn(people(200)).dumps().replace("  age:", "  age > 1e6: 0\n  age:")
    again = bnlang.loads(text).learn(people(300, seed=1))
    assert "age > 1000000" in again.dumps()
    assert "learned_from:  300" in again.dumps()
    for kept in (text.replace("learned_from:", "#"), text.replace("P(quit", "fixed P(quit")):
        model = bnlang.loads(kept)
        assert model.learn(people(300, seed=1)).network.tables["quit"] is model.network.tables["quit"]


def test_each_split_learns_a_table_again():
    """With as many parents as this, a table that had seen the test rows would score far better than chance."""
    rng, names = np.random.default_rng(0), [f"x{index}" for index in range(12)]
    frame = pd.DataFrame(rng.choice(["a", "b"], (24, 13)), columns=[*names, "c"])
    model = bnlang.loads(f"P(c | {', '.join(names)}) logistic = ?")
    scores = [
        one.evaluate(frame, target="c", folds=4).log_loss for one in (model, bnlang.loads(model.learn(frame).dumps()))
    ]
    assert scores[0] == pytest.approx(scores[1])
    assert scores[0] > np.log(2)


def test_a_written_table_with_a_real_parent_informs_em():
    """Half of the quitters' ages are missing, so the ages that are left are too low."""
    frame = people(3000).assign(age=lambda rows: rows.age - 1e6)
    written = "var age in real\nvar quit in {no, yes}\nP(quit=yes | age) logistic {\n intercept: -0.3\n age: 0.075\n}"
    learned = bnlang.loads(written).learn(frame.assign(age=frame.age.mask((frame.quit == "yes") & (frame.w > 1))))
    assert learned.network.normals["age"].mean.item() == pytest.approx(frame.age.mean(), abs=0.3)
    assert learned.dumps().startswith(written)


@pytest.mark.parametrize("start", ["age -> quit", "P(quit | age) logistic = ?"])
def test_discovery_keeps_a_start_models_logistic_table(start):
    found = bnlang.discover(people(500)[["age", "job", "quit"]], start=bnlang.loads(f"var age in real\n{start}"))
    assert (found.network.tables["quit"].kind, found.parents("quit")) == ("logistic", ("age",))


def test_a_shared_table_pools_its_members():
    frame = people(600)
    wide = {f"{name}[{at}]": frame[name][at::2].to_list() for name in ("job", "quit") for at in (0, 1)}
    head = "var job[0..1] in {a, b, c}\nvar quit[0..1] in {no, yes}\n"
    shared = bnlang.loads(bnlang.loads(head + "P(quit[i] | job[i]) logistic = ?").learn(wide).dumps())
    assert shared.dumps().count("logistic") == 1
    np.testing.assert_allclose(
        shared.table("quit[1]"), bnlang.loads("P(quit | job) logistic = ?").learn(frame).table("quit")
    )
