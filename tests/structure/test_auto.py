from itertools import product

import numpy as np
import pytest
from scipy.sparse import eye_array
from scipy.special import expit, softmax
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bnlang
from bnlang.learning.structure.auto import tree_tables
from bnlang.learning.structure.auto.log_odds import LogOdds
from tests.structure.drawn import edges, flipped, skeleton


def table(x, y):
    return {**{f"x{index}": column for index, column in enumerate(x.T)}, "y": y}


def correlated(rng, rows, width=8):
    """Labels that share a hidden cause, so that counted tables would take each as fresh evidence."""
    cause = rng.normal(size=rows)
    x = np.digitize(cause[:, None] + 0.6 * rng.normal(size=(rows, width)), [-0.5, 0.5])
    return x, (rng.random(rows) < expit(2 * cause)).astype(int)


def loss(model, x, y):
    return log_loss(y, model.predict_proba(table(x, y), "y"))


def test_the_tables_give_the_log_odds_on_whole_rows_if_the_effects_may_not_move(monkeypatch):
    monkeypatch.setattr(tree_tables, "_EFFECT_PRECISION", 1e12)
    rng = np.random.default_rng(0)
    shapes, parents = [(1, 3, 4), (3, 2, 4), (3, 3, 4), (2, 2, 4)], [None, 0, 0, 1]
    counts = [10 * rng.dirichlet(np.ones(shape[0] * shape[1]), 4).T.reshape(shape) for shape in shapes]
    nodes = [
        tree_tables.TreeNode(parent, rng.normal(size=one.shape), one, one.sum(0), eye_array(1, one[..., 0].size))
        for parent, one in zip(parents, counts)
    ]
    intercepts = rng.normal(size=4)
    log_odds = LogOdds(intercepts, [], np.full((4, 1), -np.log(4)), np.zeros(0))
    joints = tree_tables.fit_tables(nodes, log_odds, np.ones(1))
    for row in product(range(3), range(2), range(3), range(2)):
        cells = [(0 if parent is None else row[parent], state) for parent, state in zip(parents, row)]
        found = joints[0].sum((0, 1)) * np.prod([one[at] / one[at[0]].sum(0) for one, at in zip(joints, cells)], 0)
        expected = softmax(intercepts + sum(node.effects[at] for node, at in zip(nodes, cells)))
        assert found / found.sum() == pytest.approx(expected)


def test_faint_interactions_do_not_crowd_out_strong_dependences():
    """A survey: each of three attitudes is asked about twice, and all act a little differently in each region."""
    rng, rows = np.random.default_rng(0), 30_000
    region, attitudes = rng.integers(4, size=rows), rng.normal(size=(3, rows))
    answers = {
        f"{name}{time}": np.digitize(attitude + 0.4 * rng.normal(size=rows), [-1, 0, 1])
        for name, attitude in zip("abc", attitudes)
        for time in (1, 2)
    }
    faint = 0.12 * (region - 1.5) * (sum(answers.values()) - 9)
    y = rng.random(rows) < expit(attitudes.sum(0) + faint)
    model = bnlang.discover({**answers, "region": region, "y": y}, target="y")
    assert {frozenset((f"{name}1", f"{name}2")) for name in "abc"} <= set(map(frozenset, model.to_networkx().edges))
    for name in "abc":
        given = {column: answers[column] for column in (f"{name}1", f"{name}2")}
        alike = (given[f"{name}1"] == 3) & (given[f"{name}2"] == 3)
        assert model.predict_proba(given, "y")[alike, 1] == pytest.approx(y[alike].mean(), abs=0.03)


@pytest.mark.parametrize("name", ["iris", "wine"])
def test_as_good_as_logistic_regression_on_real_tables(name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    ours = theirs = 0.05
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(x, y):
        ours += loss(bnlang.discover(table(x[train], y[train]), target="y"), x[test], y[test]) / 5
        peer = make_pipeline(StandardScaler(), LogisticRegression()).fit(x[train], y[train])
        theirs += log_loss(y[test], peer.predict_proba(x[test])) / 5
    assert theirs / ours > 0.9


def test_fitting_single_columns_costs_whole_rows_little_on_a_wide_table():
    x, y = datasets.load_digits(return_X_y=True)
    x, new_x, y, new_y = train_test_split(x, y, test_size=0.4, random_state=0, stratify=y)
    ours = bnlang.discover(table(x, y), target="y").predict_proba(table(new_x, new_y), "y", unknown="missing")
    theirs = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y).predict_proba(new_x)
    assert log_loss(new_y, theirs) / log_loss(new_y, ours) > 0.9


def test_right_on_any_subset_of_the_columns():
    x, y = correlated(np.random.default_rng(0), 8000)
    model = bnlang.discover(table(x[:4000], y[:4000]), target="y")
    for index, column in enumerate(x[:4000].T):
        assert model.posterior("y", {f"x{index}": 2})["1"] == pytest.approx(y[:4000][column == 2].mean(), abs=0.06)
    for width in (2, 4, 8):
        peer = LogisticRegression().fit(x[:4000, :width], y[:4000])
        assert loss(model, x[4000:, :width], y[4000:]) < 1.03 * log_loss(y[4000:], peer.predict_proba(x[4000:, :width]))


def test_learning_again_and_starting_from_it_keep_it_calibrated():
    x, y = correlated(np.random.default_rng(0), 6000)
    first, second = table(x[:2000], y[:2000]), table(x[2000:4000], y[2000:4000])
    model = bnlang.loads(bnlang.discover(first, target="y").dumps())
    bound = loss(model, x[4000:], y[4000:]) + 0.01
    assert loss(bnlang.discover(first, target="y", method="tan"), x[4000:], y[4000:]) > bound
    assert edges(again := model.learn(second)) == edges(model) and loss(again, x[4000:], y[4000:]) < bound
    assert loss(bnlang.discover(second, target="y", start=model), x[4000:], y[4000:]) < bound
    assert loss(model.learn(table(x[2000:2200], y[2000:2200]), update=True), x[4000:], y[4000:]) < bound
    kept, repeated = (model.evaluate(second, "y", folds=3, keep_structure=keep).log_loss for keep in (True, False))
    assert kept == pytest.approx(repeated, abs=0.01)


@pytest.mark.parametrize(
    ("start", "required"),
    [
        ("a -> b", {"ab"}),
        ("a, b -> c", {"ac", "bc"}),
        ("a -> y", {"ay"}),
        ("var r in real", {"yr"}),
        ("var y in {0, 1}\nfixed P(y) = [0.5, 0.5]", set()),
    ],
)
def test_what_the_start_model_says_stays(start, required):
    rng = np.random.default_rng(0)
    x, y = correlated(rng, 3000, 5)
    data = dict(zip("abcde", x.T)) | {"r": rng.normal(size=3000) + y, "y": y}
    plain, found = (bnlang.discover(data, target="y", start=bnlang.loads(text)) for text in ("", start))
    assert edges(found) >= required
    assert found.evaluate(data, "y").log_loss < plain.evaluate(data, "y").log_loss + 0.05


def test_a_table_of_counts_is_its_rows():
    x, y = correlated(np.random.default_rng(0), 5000, 3)
    rows, counts = np.unique(np.column_stack([x, y]), axis=0, return_counts=True)
    counted = bnlang.discover(table(rows[:, :-1], rows[:, -1]) | {"n": counts}, target="y", weight="n")
    assert loss(counted, x, y) == pytest.approx(loss(bnlang.discover(table(x, y), target="y"), x, y), abs=0.005)


def test_a_cut_falls_where_the_classes_change():
    rng = np.random.default_rng(0)
    gain = np.where(rng.random(3000) < 0.9, 0, rng.integers(1, 200, 3000) * 100)
    model = bnlang.discover({"gain": gain, "y": rng.random(3000) < np.where(gain > 7000, 0.95, 0.2)}, target="y")
    assert model.posterior("y", {"gain": 6000})["true"] < 0.4 and model.posterior("y", {"gain": 8000})["true"] > 0.8


def test_an_empty_cell_is_a_state_only_where_it_tells():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    cabin = np.where(flipped(rng, y, 0.1), rng.choice(["A", "B"], 600), None)
    port = np.where(rng.random(600) < 0.2, None, np.where(flipped(rng, y, 0.3), "C", "S"))
    model = bnlang.loads(bnlang.discover({"cabin": cabin, "port": port, "y": y}, target="y").dumps())
    assert model.variables["cabin"].states == ("A", "B", "") and model.variables["port"].states == ("C", "S")
    assert model.predict_proba({"cabin": [None, "A"]}, "y")[:, 1] == pytest.approx([0.1, 0.9], abs=0.05)
    assert model.predict_proba({"cabin": np.full(2, np.nan)}, "y")[:, 1] == pytest.approx([0.1, 0.1], abs=0.05)
    assert model.predict_proba({"cabin": ["?"]}, "y")[0, 1] == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize("whole", [False, True])
def test_an_empty_cell_among_numbers_tells_too(whole, tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    numbers = (rng.normal(size=(3, 2000)) + y).round(0 if whole else 2).clip(-2, 3).astype(str)
    is_gap = rng.random((3, 2000)) < [0.05 + 0.4 * y, 0.05 + 0.4 * y, np.full(2000, 0.2)]
    income, age, height = np.where(is_gap, [[""], ["?"], [""]], numbers)
    income[rng.random(2000) < 0.1] = "?"
    path = tmp_path / "loans.csv"
    path.write_text("\n".join(["income,age,height,y", *map(",".join, zip(income, age, height, y.astype(str)))]))
    model = bnlang.loads(bnlang.discover(path, target="y").dumps())
    assert [model.variables[name].has_blank for name in ("income", "age", "height")] == [True, False, False]
    wanted = [0.9, 0.5, 0.49]  # at 1, the odds are 0.55 / 0.95 for being filled in, times exp(1 - 0.5)
    for fitted in model, model.learn(path):
        assert fitted.predict_proba({"income": ["", "?", "1"]}, "y")[:, 1] == pytest.approx(wanted, abs=0.06)
    assert model.predict_proba({"height": [""]}, "y")[0, 1] == pytest.approx(y.mean(), abs=0.01)
    assert model.query('P(y=1 | income="")').value == pytest.approx(0.9, abs=0.04)


def test_an_empty_cell_tells_about_a_real_target_unless_bins_would_lose_more():
    rng = np.random.default_rng(0)
    x, is_gap = rng.normal(size=1000), rng.random(1000) < 0.1
    cells, noise = np.where(is_gap, np.nan, x), rng.normal(0, 0.1, 1000)
    model = bnlang.discover({"x": cells, "y": x + 5 * is_gap + noise}, target="y")
    assert model.predict({"x": [None, 1.0]}, "y") == pytest.approx([5, 1], abs=0.3)
    assert (
        bnlang.discover({"x": cells, "y": np.nan_to_num(cells) + 0.5 * is_gap + noise}, target="y")
        .variables["x"]
        .is_real
    )


def test_a_blank_is_in_no_range_of_bins():
    text = 'var x in bins [1, 2, ""]\nP(x) = [0.1, 0.2, 0.3, 0.4]\n'
    model = bnlang.loads(text)
    found = [model.query(f"P({event})").value for event in ("x < 2", "x >= 2", 'x > "<1"', 'x = ""', "x = 7")]
    assert found == pytest.approx([0.3, 0.3, 0.5, 0.4, 0.3])
    with pytest.raises(bnlang.BnError, match="never the state"):
        bnlang.loads(text.replace("[0.1, 0.2, 0.3, 0.4]", "normal(mean=0, sd=1)"))


def test_a_few_telling_columns_among_thousands():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1500))
    model = bnlang.discover(table(x, (x[:, :3].sum(1) > 0).astype(int)), target="y")
    assert {"x0", "x1", "x2"} <= model.variables.keys() and len(model.variables) < 8


def test_useless_and_repeated_columns_are_left_out_with_the_reason():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    a, b = flipped(rng, y, 0.2), rng.normal(size=1000) + y
    data = {
        "y": y,
        "a": a,
        "b": b,
        "copy": 1 - a,
        "cm": b * 2.54,
        "noise": rng.normal(size=1000),
        "flat": np.ones(1000),
    }
    found = bnlang.discover(data, target="y")
    assert edges(found) == {"ya", "yb"}
    for line in [
        "(it repeats a): copy",
        "(it never varies): flat",
        "(it tells too little): noise",
        "(it repeats b): cm",
    ]:
        assert line in found.dumps()


def test_columns_that_tell_only_together():
    rng = np.random.default_rng(0)
    data = dict(zip("abcde", rng.integers(2, size=(5, 500))))
    found = bnlang.discover(data | {"y": flipped(rng, data["b"] ^ data["d"], 0.05)}, target="y")
    assert set(found.variables) == {"b", "d", "y"} and "bd" in skeleton(found)


def test_noise_gives_the_prior_however_many_columns_there_are():
    rng = np.random.default_rng(0)
    data = table(rng.normal(size=(80, 100)), np.arange(80) % 2)
    assert bnlang.discover(data, target="y").predict_proba(data, "y") == pytest.approx(np.full((80, 2), 0.5))


def test_weak_features_that_tell_much_together_are_kept_on_few_rows():
    rng = np.random.default_rng(0)
    y = np.arange(1400) % 2
    x = np.column_stack([flipped(rng, y, 0.32) for _ in range(8)])
    models = [bnlang.discover(table(x[at : at + 40], y[at : at + 40]), target="y") for at in range(0, 400, 40)]
    losses = [log_loss(y[400:], model.predict_proba(table(x[400:], y[400:]), "y")) for model in models]
    assert np.mean(losses) < 0.55  # the prior's is 0.69


def test_many_classes_with_missing_cells_and_labels():
    rng = np.random.default_rng(0)
    y = np.arange(1200) % 60
    x = rng.normal(size=(1200, 3)) + 4 * rng.normal(size=(60, 3))[y]
    x[rng.random(x.shape) < 0.05] = np.nan
    found = bnlang.discover(table(x, np.where(rng.random(1200) < 0.02, np.nan, y)), target="y")
    assert len(found.variables["y"].states) == 60
    assert all(found.variables[f"x{index}"].is_real for index in range(3))


@pytest.mark.parametrize("classes", [51, 333])
@pytest.mark.parametrize("real", [False, True])
def test_a_column_that_tells_only_the_rarest_classes_apart_is_kept(classes, real):
    rng = np.random.default_rng(0)
    y = np.arange(classes).repeat(np.where(np.arange(classes) < 50, 30, 20))
    signal = y * (y >= 50)
    x = signal + rng.normal(size=len(y)) / 10 if real else [f"k{value}" for value in signal]
    data = {"y": [f"c{label}" for label in y], "x": x, "noise": rng.integers(3, size=len(y))}
    found = bnlang.discover(data, target="y")
    assert edges(found) == {"yx"}
    assert np.mean((np.array(found.predict(data, "y")) == data["y"])[y >= 50]) > 0.9


def test_a_column_that_is_mostly_one_value_is_binned():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    found = bnlang.discover({"y": y, "x": np.where(y, rng.random(400), 0.0)}, target="y")
    assert not found.variables["x"].is_real and found.posterior("y", {"x": 0.5})["1"] > 0.95


def test_free_text_is_used_beside_the_other_columns():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    words = [[f"{kind}{number}" for number in range(30)] for kind in ("ham", "spam")]
    texts = [" ".join([*rng.choice(words[label], 2), *rng.choice(words[0] + words[1], 6)]) for label in y]
    data = {"text": texts, "a": flipped(rng, y, 0.2), "y": y}
    model = bnlang.discover(data, target="y")
    for found in (model, model.learn(data)):
        assert found.parents("text") == found.parents("a") == ("y",)
        assert found.posterior("y", {"text": "spam1 spam2 spam3 spam4"})["1"] > 0.7


def test_an_edited_model_is_learned_with_its_own_edges():
    x, y = correlated(np.random.default_rng(0), 500, 3)
    data = table(x, y)
    text = bnlang.discover(data, target="y").dumps()
    edited = bnlang.loads("var extra in {0, 1}\nx0 -> extra\n" + text)
    assert edited.learn(data | {"extra": x[:, 0] > 0}).network.parents == edited.network.parents


def measurements(seed, classes, rows, width):
    """Normal columns with a common cause, which is louder than the class."""
    rng, y = np.random.default_rng(seed), np.arange(rows) % classes
    means = rng.normal(size=(classes, width)) * 3 / width**0.5
    return means[y] + rng.normal(size=(rows, width)) + 2 * rng.normal(size=(rows, 1)), y


@pytest.mark.parametrize("seed", [0, 1])
def test_faint_columns_that_cancel_a_common_cause_are_kept(seed):
    x, y = measurements(seed, 3, 360, 20)
    found = bnlang.discover(table(x[:90], y[:90]), target="y")
    assert found.evaluate(table(x[90:], y[90:]), "y").log_loss < 0.45  # guessing has 1.1, and a logistic fit 0.25


def test_learning_again_shrinks_a_joint_normal_again():
    x, y = measurements(0, 20, 2000, 6)
    first, rest = table(x[:500], y[:500]), table(x[500:], y[500:])
    model = bnlang.loads(bnlang.discover(first, target="y").dumps())
    again = model.learn(first)
    assert "P(x0, x1" in model.dumps() and edges(again) == edges(model)
    assert again.evaluate(rest, "y").log_loss == pytest.approx(model.evaluate(rest, "y").log_loss, abs=0.02)


def test_many_classes_of_a_few_cases_get_no_variances_of_their_own():
    rng, y = np.random.default_rng(0), np.arange(720) % 60
    x = rng.normal(size=(720, 6)) + 2 * rng.normal(size=(60, 6))[y]
    found = bnlang.discover(table(x[:180], y[:180]), target="y")
    assert found.evaluate(table(x[180:], y[180:]), "y").log_loss < 3.2  # guessing has 4.1, and normals 33


def test_each_note_is_given_once(caplog):
    x, y = measurements(0, 2, 200, 2)
    data = {**table(x, y), "id": np.arange(200), "same": np.ones(200)}
    with caplog.at_level("INFO", "bnlang"):
        bnlang.discover(data, target="y", start=bnlang.loads("var x0 in real"))
    notes = [note.split(" (")[0] for note in caplog.messages if note.startswith(("columns", "rows"))]
    assert notes == ["columns left out: id", "rows used: 200", "columns not used: same"]


@pytest.mark.parametrize("is_rounded", [False, True])
def test_many_classes_do_not_count_overlapping_columns_twice(is_rounded):
    rng, y = np.random.default_rng(0), np.arange(8000) % 60
    causes = rng.normal(size=(8000, 3)) + 0.7 * rng.normal(size=(60, 3))[y]
    x = causes @ rng.normal(size=(3, 20)) + 0.3 * rng.normal(size=(8000, 20))
    x = x.clip(-2, 2).round() if is_rounded else x
    found = bnlang.discover(table(x[:6000], y[:6000]), target="y")
    assert "it overlaps with the others" in found.dumps()
    assert found.evaluate(table(x[6000:], y[6000:]), "y").log_loss < 3.9  # guessing has 4.1, and all the columns 7
