"""Posterior intervals, against closed forms and their coverage of known truths."""

import pickle

import numpy as np
import pytest
from scipy import stats

import bnlang
from bnlang.errors import BnError
from bnlang.inference.policy import Intractable
from bnlang.queries.uncertainty import monte_carlo

ENDS = [0.025, 0.975]
DIAGNOSIS = """
var ill, test in {no, yes}
P(ill) = counts [90, 10]
P(test | ill) {
  no: counts [81, 9]
  yes: counts [1, 9]
}
loss ill {
  wait: [0, 10]
  treat: [1, 0]
}
"""
SPARSE = "var a, b in {n, y}\nP(a) = counts [50, 0]\nP(b | a) {\n  n: counts [45, 5]\n  y: counts [0, 0]\n}\n"


def close(found, wanted, share=0.025):
    """To within a share of the interval's width."""
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert found.shape == wanted.shape
    assert (abs(found - wanted) <= share * np.diff(wanted) + 1e-12).all(), (found, wanted)


def ends(values):
    return np.moveaxis(np.quantile(values, ENDS, axis=-1), 0, -1)


@pytest.fixture
def one_by_one(monkeypatch):
    def refuse(self):
        raise Intractable("")

    def switch(count=1500):
        monkeypatch.setattr(monte_carlo.MonteCarlo, "_together", refuse)
        monkeypatch.setattr(monte_carlo, "DRAWS", count)

    return switch


@pytest.mark.parametrize(
    ("text", "a", "b"),
    [
        ("P(x) = counts [17, 3]", 4, 18),
        ("P(x) = dirichlet [17, 3]", 3, 17),
        ("prior bdeu 0.1\nP(x) = counts [17, 0]", 0.05, 17.05),
    ],
)
def test_a_counted_row_has_a_beta_interval(text, a, b):
    found = bnlang.loads(f"var x in {{n, y}}\n{text}").query("P(x=y)", interval=0.95)
    close(found.interval, stats.beta(a, b).ppf(ENDS), 0.1 if a < 1 else 0.025)


def test_every_form_of_query_against_plain_simulation():
    rng = np.random.default_rng(1)
    ill, false, true = (rng.beta(a, b, 200_000) for a, b in ((11, 91), (10, 82), (10, 2)))
    positive = ill * true + (1 - ill) * false
    given = ill * true / positive
    model = bnlang.loads(DIAGNOSIS)

    def ask(text):
        return model.query(text, interval=0.95)

    close(ask("P(ill=yes | test=yes)").interval, ends(given))
    close(ask("P(ill | test=yes)").intervals, ends([1 - given, given]))
    close(ask("P(test | ill)").intervals, ends([[1 - false, false], [1 - true, true]]))
    close(ask("P(test=yes | do(ill))").intervals, ends([false, true]))
    close(ask("P(test=yes | ill) - P(test=yes)").intervals, ends([false - positive, true - positive]))
    close(ask("P(ill=yes or test=yes)").interval, ends(1 - (1 - ill) * (1 - false)))
    close(ask("P(*)").intervals["test"]["yes"], ends(positive))
    close(ask("E(3*ill + test)").interval, ends(3 * ill + positive))
    close(ask("sd(2*test)").interval, ends(2 * np.sqrt(positive * (1 - positive))))
    close(ask("decide(ill | test=yes)").intervals["wait"], ends(10 * given))
    assert ask("P(ill=yes) + P(ill=no)").interval == pytest.approx((1, 1))
    assert ask("P(ill=yes | test=yes)").to_json() == ask("P(ill=yes | test=yes)").to_json()


def test_a_decision_is_solved_again_in_each_draw(monkeypatch):
    monkeypatch.setattr(monte_carlo, "DRAWS", 600)
    text = "var wet in {no, yes}\nP(wet) = counts [12, 6]\ndecision drill in {no, yes}\n"
    model = bnlang.loads(text + "U(gain | drill, wet) = (100 if wet else -40) if drill else 0")
    gain = 140 * stats.beta(7, 13).ppf(ENDS) - 40
    close(model.query("decide(drill)", interval=0.95).intervals["yes"], gain, 0.1)
    close(model.query("decide(*)", interval=0.95).interval, gain.clip(0), 0.12)


def test_a_shared_table_is_drawn_once():
    model = bnlang.loads("var x[1..3] in {n, y}\nP(x[i]) = counts [17, 3]")
    close(model.query("P(x[1]=y, x[2]=y, x[3]=y)", interval=0.95).interval, stats.beta(4, 18).ppf(ENDS) ** 3, 0.06)
    assert model.query("P(x[1]=y) - P(x[2]=y)", interval=0.95).interval == pytest.approx((0, 0))


@pytest.mark.parametrize("variance", ["mle", "unbiased"])
@pytest.mark.parametrize("header", ["x, y in real", "x, y in real\nP(x, y) = ?"])
def test_a_normal_row_has_students_t(variance, header):
    x, y = np.random.default_rng(2).normal(5, 2, (2, 12))
    found = bnlang.loads(f"var {header}").learn({"x": x, "y": y}, variance=variance).query("P(x)", interval=0.95)
    freedom, squares = 10 if "?" in header else 11, 12 * x.var()  # a joint table spends one more on the covariance
    close(found.intervals["mean"], stats.t(freedom, x.mean(), np.sqrt(squares / freedom / 12)).ppf(ENDS))
    close(found.intervals["sd"], np.sqrt(squares / stats.chi2(freedom).ppf(ENDS[::-1])), 0.04)


def trial(seed, n=40):
    rng = np.random.default_rng(seed)
    age = rng.normal(50, 10, n)
    quit = (rng.random(n) < 1 / (1 + np.exp(-(age - 50) / 15))).astype(int)
    return {"age": age, "quit": quit, "gain": 2 + 3 * quit - 0.2 * age + rng.normal(0, 2, n)}


def least_squares(columns, y, contrast):
    design = np.column_stack([np.ones(len(y)), *columns])
    fit, (squares,), *_ = np.linalg.lstsq(design, y)
    freedom = len(y) - len(fit)
    error = np.sqrt(squares / freedom * (contrast @ np.linalg.solve(design.T @ design, contrast)))
    return stats.t(freedom, fit @ contrast, error).ppf(ENDS)


TRIAL = "var age, gain in real\nvar quit in {0, 1}\nage -> quit\nP(gain | quit, age) linear = ?"


@pytest.mark.parametrize("is_alone", [False, True])
def test_a_linear_table_has_the_interval_of_least_squares(is_alone, one_by_one):
    data, share = trial(0), 0.12 if is_alone else 0.025
    model = bnlang.loads(TRIAL).learn(data)
    if is_alone:
        one_by_one(300)
    for text, contrast in [
        ("E(gain | do(quit=1)) - E(gain | do(quit=0))", [0, 1, 0]),
        ("E(gain | quit=1, age=80)", [1, 1, 80]),
    ]:
        wanted = least_squares([data["quit"], data["age"]], data["gain"], np.array(contrast))
        close(model.query(text, interval=0.95, data=data).interval, wanted, share)


def test_an_effect_among_many_confounders_needs_no_table_of_their_rows():
    rng = np.random.default_rng(4)
    data = {f"c{at}": rng.integers(2, size=300) for at in range(14)}
    data["y"] = sum(data.values()) + rng.normal(size=300)
    model = bnlang.loads(f"var y in real\nP(y | {', '.join(list(data)[:-1])}) linear = ?").learn(data)
    found = model.query("E(2*y + 1 | do(c0=1)) - E(2*y + 1 | do(c0=0))", interval=0.95, data=data)
    close(found.interval, 2 * least_squares(list(data.values())[:-1], data["y"], np.eye(15)[1]))
    assert found.uncertainty.draws == monte_carlo.DRAWS


def test_the_data_is_read_as_in_learning():
    data = trial(2)
    design, kept = [data["quit"], data["age"] > 50], slice(10, None)
    model = bnlang.loads("var age, gain in real\nold := age > 50\nP(gain | quit, old) linear = ?")
    data["set"] = ["gain"] * 10 + [""] * 30
    found = model.learn(data, intervened="set").query("E(gain | quit=1, old=yes)", interval=0.95, data=data)
    close(found.interval, least_squares([one[kept] for one in design], data["gain"][kept], np.ones(3)))


def test_the_words_of_a_text_are_uncertain():
    rows = "ham: counts {lunch: 5, free: 1}\nspam: counts {free: 6, win: 3}"
    model = bnlang.loads(f"var k in {{ham, spam}}\nvar m in words\nP(k) = [0.5, 0.5]\nP(m | k) {{\n{rows}\n}}")
    ham, spam = np.random.default_rng(5).beta([[2], [7]], [[7], [5]], (2, 200_000)) ** 2
    close(model.query('P(k=spam | m="free free")', interval=0.95).interval, ends(spam / (ham + spam)))


def test_a_normal_row_with_a_real_parent_needs_no_data():
    data = trial(1)
    model = bnlang.loads("var age, gain in real\nage -> gain").learn(data)
    for options in {}, {"data": data}:
        found = model.query("E(gain | age=80)", interval=0.95, **options)
        close(found.interval, least_squares([data["age"]], data["gain"], np.array([1, 80])), 0.03)


@pytest.mark.parametrize("header", ["quit", "quit=0"])
def test_a_logistic_table_has_walds_interval(header):
    data = trial(3, 500)
    model = bnlang.loads(f"var age in real\nvar quit in {{0, 1}}\nP({header} | age) logistic = ?").learn(data)
    design, fit, at = np.column_stack([np.ones(500), data["age"]]), np.zeros(2), np.array([1, 70])
    for _ in range(10):
        p = 1 / (1 + np.exp(-design @ fit))
        cov = np.linalg.inv(design.T * p * (1 - p) @ design)
        fit = fit + cov @ design.T @ (data["quit"] - p)
    logits = stats.norm(fit @ at, np.sqrt(at @ cov @ at)).ppf(ENDS)
    close(model.query("P(quit=1 | age=70)", interval=0.95, data=data).interval, 1 / (1 + np.exp(-logits)))


@pytest.mark.parametrize("is_alone", [False, True])
@pytest.mark.parametrize(("kind", "states"), [("logistic", 3), ("noisy_max", 3), ("noisy_or", 2)])
def test_a_table_of_terms_with_one_parent_is_as_certain_as_its_counts(kind, states, is_alone, one_by_one):
    counts = np.array([[700, 200, 100], [200, 300, 500]])[:, :states]
    a, e = np.indices(counts.shape).reshape(2, -1)
    data = {"a": a, "e": e, "n": counts.ravel()}
    text = f"var a in {{0, 1}}\nvar e in {{0..{states - 1}}}\nP(e{'=1' * (states == 2)} | a) {kind} = ?"
    model = bnlang.loads(text).learn(data, weight="n")
    if is_alone:
        one_by_one(800)
    wanted = stats.beta(counts[:, 1] + 1, counts.sum(1) - counts[:, 1] + 1).ppf(np.array(ENDS)[:, None]).T
    close(model.query("P(e=1 | a)", interval=0.95, data=data).intervals, wanted, 0.1)


def test_coverage(monkeypatch):
    monkeypatch.setattr(monte_carlo, "DRAWS", 1000)
    truth = bnlang.loads(DIAGNOSIS)
    query, hits = "P(ill=yes | test=yes)", 0
    for seed in range(150):
        low, high = truth.learn(truth.sample(200, seed=seed)).query(query, interval=0.95, seed=seed).interval
        hits += low <= truth.query(query).value <= high
    assert 0.92 <= hits / 150 <= 0.98


def test_coverage_of_regressions(monkeypatch):
    monkeypatch.setattr(monte_carlo, "DRAWS", 500)
    model, hits = bnlang.loads(TRIAL), []
    truths = {"E(gain | do(quit=1))": -5, "P(quit=1 | age=65)": 1 / (1 + np.exp(-1))}
    for seed in range(80):
        data = trial(seed, 150)
        learned = model.learn(data)
        for query, truth in truths.items():
            low, high = learned.query(query, interval=0.95, data=data, seed=seed).interval
            hits.append(low <= truth <= high)
    assert 0.92 <= np.mean(hits) <= 0.98


def bootstrapped(text, data, query, **options):
    """The standard deviation that the interval implies, from a saved model, which alone cannot tell it."""
    model = bnlang.loads(bnlang.loads(text).learn(data, **options).dumps())
    with pytest.raises(BnError, match="fractions of cases"):
        model.query(query, interval=0.95)
    with pytest.raises(BnError, match="does not give the numbers"):
        model.query(query, interval=0.95, data={name: column[:100] for name, column in data.items()})
    low, high = model.query(query, interval=0.95, data=data).interval
    return (high - low) / 3.92


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr(monte_carlo, "MOST_RESAMPLES", 400)


def test_cells_that_em_filled_in_are_not_cases(few_resamples):
    """`b` says nothing of `a`, so only the 100 known cells count, and not all 300."""
    data = {"a": [0, 1, 0, 1] * 25 + [None] * 200, "b": [0, 0, 1, 1] * 75}
    assert bootstrapped("a -> b", data, "P(a=1)") == pytest.approx(0.5 / 10, rel=0.2)


def test_shares_give_the_sandwich_error_though_n_is_whole(few_resamples):
    x, w = np.random.default_rng(6).normal(size=(2, 300))
    w = np.exp(w) / np.exp(w).sum()
    wanted = np.linalg.norm(w * (x - w @ x))
    assert bootstrapped("var x in real", {"x": x, "w": w}, "E(x)", weight="w") == pytest.approx(wanted, rel=0.15)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_coverage_from_the_fewest_resamples(is_weighted, monkeypatch):
    """Whether `a` is missing, or the row is sampled, depends on `b`."""
    monkeypatch.setattr(monte_carlo, "_CHEAP", 1)
    model, hits = bnlang.loads("var a, b in {0, 1}\na -> b"), 0
    for seed in range(50):
        rng = np.random.default_rng(seed)
        a = rng.random(400) < 0.4
        b = rng.random(400) < np.where(a, 0.7, 0.2)
        chances = np.where(b, 0.3, 0.8)
        is_seen = rng.random(400) < chances
        data = {"a": np.where(is_seen, a, np.nan), "b": b.astype(int), "w": is_seen / chances}
        learned = model.learn(data, weight="w" if is_weighted else None)
        low, high = learned.query("P(a=1 | b)", interval=0.95, data=data, seed=seed).intervals.T
        hits += np.count_nonzero((low <= [0.2, 0.7]) & (high >= [0.2, 0.7]))
    assert 92 <= hits <= 98


def test_few_resamples_of_a_rare_event_stay_above_0(monkeypatch):
    monkeypatch.setattr(monte_carlo, "MOST_RESAMPLES", 150)
    data = {"a": [0] * 100, "w": [0.999, 1.001] * 50}
    found = bnlang.loads("var a in {0, 1}").learn(data, weight="w").query("P(a=1)", interval=0.95, data=data)
    assert found.interval[0] > 0
    close(found.interval, stats.beta(1, 101).ppf(ENDS), 0.2)


def test_few_resamples_of_a_mean_may_cross_0(monkeypatch):
    monkeypatch.setattr(monte_carlo, "MOST_RESAMPLES", 20)
    data = {"x": [-0.6, 1.4] * 50, "k": [0, 1] * 50, "w": [0.999, 1.001] * 50}
    model = bnlang.loads("var x in real\nvar k in {0, 1}").learn(data, weight="w")
    found = model.query("P(*)", interval=0.9999, data=data).intervals
    assert found["x"]["mean"][0] < 0 < found["k"]["1"][0] < 0.4


def test_a_few_filled_cells_need_no_data_until_they_add_up():
    data = {"a": [0, 1, 0, 1] * 25 + [None] * 5, "b": [0, 0, 1, 1] * 25 + [1] * 5}
    model = bnlang.loads(bnlang.loads("a -> b").learn(data).dumps())
    close(model.query("P(a=1)", interval=0.95).interval, stats.beta(51, 51).ppf(ENDS), 0.05)
    without_record = bnlang.loads(model.dumps().partition("#= How")[0])
    for other in model.learn({"a": [None] * 50, "b": [1] * 50}, update=True), without_record.learn(data, update=True):
        with pytest.raises(BnError, match="fractions of cases"):
            other.query("P(a=1)", interval=0.95)


def test_em_over_time_has_no_interval():
    text = "var x[0..], y[0..] in real\nx[t-1] -> x[t]\nfixed P(x[0]) = normal(mean=0, sd=1)\n"
    model = bnlang.loads(text + "fixed P(y[t] | x[t]) = normal(mean=x[t], sd=1)")
    model = model.learn({"t": range(6), "y": [0.5, 4.0, -3.0, 9.0, 2.0, 14.0]}, time="t", hidden="x")
    with pytest.raises(BnError, match="in a model with time there is no interval"):
        bnlang.loads(model.dumps()).query("E(x[3] | y[2]=1)", interval=0.95)


def test_a_bootstrap_leaves_an_empty_row_open(few_resamples):
    data = {"a": ["n"] * 20, "b": ["n", "y"] * 10, "w": [0.5, 1, 1, 2] * 5}
    model = bnlang.loads("var a, b in {n, y}\na -> b").learn(data, weight="w")
    close(model.query("P(b=y | a=y)", interval=0.95, data=data).interval, ENDS, 0.04)


def test_tables_that_need_data_are_named_only_if_they_matter():
    data = trial(0)
    model = bnlang.loads(TRIAL).learn(data)
    with pytest.raises(BnError, match=r"P\(gain \| quit, age\)") as error:
        model.query("E(gain | do(quit=1))", interval=0.95)
    assert "P(quit" not in str(error.value)
    assert model.query("E(age)", interval=0.95).interval
    with pytest.raises(BnError, match="learned from 40 cases, and this data has 80"):
        model.query("E(gain | do(quit=1))", interval=0.95, data=trial(0, 80))
    with pytest.raises(BnError, match="no row of the data has all of"):
        model.query("E(gain | do(quit=1))", interval=0.95, data={"age": data["age"]})


@pytest.mark.parametrize("level", [0, 1, 95, "wide", True, float("nan")])
def test_wrong_levels(level):
    with pytest.raises(BnError, match="between 0 and 1"):
        bnlang.loads(DIAGNOSIS).query("P(ill)", interval=level)


def test_written_numbers_are_certain():
    assert bnlang.loads("var x in {n, y}\nP(x) = [0.7, 0.3]").query("P(x=y)", interval=0.9).interval == (0.3, 0.3)


def test_an_answer_that_leans_on_empty_rows_says_so_when_it_is_looked_at():
    model = bnlang.loads(SPARSE)
    found = model.query("P(b=y | a=y)")
    assert "uncertainty" not in vars(found)
    close(found.interval, ENDS)
    assert "100% of its weight is on rows of P(b | a) that had no data" in repr(found)
    assert pickle.loads(pickle.dumps(model.query("P(b=y | a=y)"))).to_json() == found.to_json()
    for text in "P(b | a)", "P(b=y | do(a))", "P(b=y | a=y) - P(b=y | a=n)", "P(b | a ~ [1, 50])":
        assert model.query(text).to_json()["empty_rows"].keys() == {"P(b | a)"}
    for text in "P(b=y | a=n)", "P(a)", "P(b)", "MAP(b | a=y)":
        assert model.query(text).uncertainty is None


def test_a_slow_interval_waits_to_be_asked_for(monkeypatch):
    monkeypatch.setattr(monte_carlo, "_CHEAP", 1)
    found = bnlang.loads(SPARSE).query("P(b=y | a=y)")
    assert found.to_json()["empty_rows"] == {"P(b | a)": 1}
    assert found.interval is None
    assert "ask for it with --interval" in repr(found)


def test_show_marks_rows_with_little_data():
    lines = repr(bnlang.loads(SPARSE.replace("[45, 5]", "[2, 1]")).show("b")).splitlines()
    assert lines[-2].endswith("<- 3 cases")
    assert lines[-1].endswith("<- no data")
    assert "<-" not in repr(bnlang.loads(DIAGNOSIS).show())


def test_expected_counts_are_short():
    model = bnlang.loads("var a, b in {n, y}\na -> b")
    weighted = model.learn({"a": ["n", "n", "y"], "b": ["n", "n", "y"], "w": [0.1, 0.2, 2.7]}, weight="w")
    assert "counts [0.3, 2.7]" in weighted.dumps()
    learned = model.learn({"a": ["n", None, "y", None, "n"] * 9, "b": ["n", "y", "y", "n", "y"] * 9})
    counts = learned.network.tables["b"].values
    assert (counts % 1).any()
    assert (counts == counts.round(5)).all()
