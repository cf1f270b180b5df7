import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import bnlang
from bnlang.data import open_source
from bnlang.learning.settings import Settings
from bnlang.render.plots import discrete_target, real_target, sampled_rows
from bnlang.render.plots.class_densities import Classifier

EXAMPLES = Path(__file__).parents[2] / "examples"
FISH = bnlang.load(EXAMPLES / "fish.bn")

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def plotted(model, target, tmp_path, data=None):
    model.plot(target, tmp_path / "plot.svg", data)
    return {text.text for text in ElementTree.parse(tmp_path / "plot.svg").iterfind(".//{*}text")}


def test_densities_are_the_models_own():
    model = Classifier(FISH.engine, FISH.variables["fish"])
    lengths = model.grid("length", 50)
    means, variances = np.array([[2.984], [4.976]]), np.array([[0.961], [1.092]])
    expected = np.exp(-((lengths - means) ** 2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)
    assert np.exp(model.log_densities({"length": lengths})) == pytest.approx(expected)


def test_a_contour_holds_its_share():
    radii = np.hypot(*np.meshgrid(*[np.linspace(-5, 5, 201)] * 2)).ravel()
    inside = discrete_target._mass_inside(-(radii**2) / 2, np.zeros(radii.size))
    assert inside == pytest.approx(1 - np.exp(-(radii**2) / 2), abs=0.01)


def test_features_rank_by_what_they_tell():
    rng = np.random.default_rng(0)
    k = rng.integers(2, size=2000)
    data = {
        "k": k,
        "noise": rng.normal(size=k.size),
        "rarely": np.where(np.arange(k.size) == 0, 1.5, 0),  # of no variance in one class
        "constant": np.full(k.size, 0.5),
        "weak": np.where(rng.random(k.size) < 0.25, 1 - k, k),
        "strong": rng.normal(4 * k),
    }
    model = bnlang.loads("var noise, rarely, constant, strong in real\nvar weak\nk -> *").learn(data)
    ranked = list(Classifier(model.engine, model.variables["k"]).ranked_features())
    assert ranked[0] == "strong" and ranked[-1] == "noise" and "constant" not in ranked


def test_roc_agrees_with_scikit_learn_under_ties_and_weights():
    rng = np.random.default_rng(1)
    truth, weights, found = rng.integers(-1, 3, 500), rng.random(500), rng.random((500, 1)).round(1)
    known = truth >= 0
    expected = roc_auc_score(truth[known] == 2, found[known, 0], sample_weight=weights[known])
    assert sampled_rows.SampledRows(np.where(known, truth, np.nan), weights, found, {}).roc(0, 2).area == pytest.approx(
        expected
    )


def test_a_model_is_calibrated_on_a_bounded_sample_of_its_own_rows(monkeypatch):
    monkeypatch.setattr(sampled_rows, "MOST_ROWS", 20_000)
    source = open_source(FISH.sample(60_000))
    rows = sampled_rows.sampled_rows(FISH.engine, FISH.variables["fish"], source, Settings(), ["light"], np.arange(2))
    predicted, observed = rows.calibration(1, 1)
    assert len(rows.truth) == 20_000 and len(predicted) == 10
    assert observed == pytest.approx(predicted, abs=0.04)
    assert rows.features["light"][rows.truth == 1].mean() == pytest.approx(4.241, abs=0.1)


def test_every_panel(tmp_path):
    found = plotted(bnlang.load(EXAMPLES / "fish-normal.bn"), "fish", tmp_path, EXAMPLES / "fish-test.csv")
    titles = {"p(length | fish)", "P(fish | light)", "50% and 95% of each class", "Most probable class, from this pair"}
    assert titles | {"ROC", "Calibration", "salmon: AUC 1"} <= found


def test_a_feature_that_tells_nothing_gets_no_panel(tmp_path):
    found = plotted(bnlang.load(EXAMPLES / "pump.bn"), "clog", tmp_path)
    assert "P(flow | clog)" in found and "P(outage | clog)" not in found


def test_actions_and_unlabelled_data(tmp_path):
    model = bnlang.loads(FISH.dumps() + "loss fish {\n sell: [0, 2]\n keep: [1, 0]\n recheck: [0.3, 0.3]\n}")
    found = plotted(model, "fish", tmp_path, {"length": [1.5, None], "light": [2.5, 3]})
    assert {"sell", "keep", "recheck"} <= found and "ROC" not in found


def test_labels_stay_text_and_no_setting_leaks(tmp_path):
    before = dict(matplotlib.rcParams)
    model = bnlang.loads('var k in {"$5 or $6", _b}\nvar "<x>" in {"$\\\\frac{$", 好}\nk -> *')
    found = plotted(model.learn({"k": ["_b"], "<x>": ["好"]}), "k", tmp_path)
    assert {"$5 or $6", "_b", "<x>", "$\\frac{$", "好"} <= found
    assert dict(matplotlib.rcParams) == before


def test_a_character_that_no_font_has_is_reported_once(tmp_path, caplog):
    model = bnlang.from_arrays({"k": ["\U00016a40", "b"], "x": [0]}, {"k": [0.5, 0.5], "x": [1]})
    with pytest.MonkeyPatch.context() as patch:
        fonts = matplotlib.font_manager.fontManager
        patch.setattr(fonts, "ttflist", [font for font in fonts.ttflist if font.name == "DejaVu Sans"])
        model.plot("k", tmp_path / "plot.png")
    assert caplog.text.count("no font on this machine has \U00016a40") == 1


def test_without_matplotlib(tmp_path):
    program = "import sys; sys.modules['matplotlib'] = None; from bnlang.cli import main; main()"
    arguments = ["plot", EXAMPLES / "fish.bn", "--target", "fish", "-o", tmp_path / "plot.png"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert done.returncode == 2 and "bnlang[plot]" in done.stderr


def test_a_regression_shows_each_feature_and_the_fit(tmp_path):
    model = bnlang.loads(
        "var k in {a, b}\nP(k) = [0.5, 0.5]\nx := normal(mean=0, sd=1)\nnoise := normal(mean=0, sd=1)\n"
        "y := 2*x + (3 if k=b else 0) + normal(mean=0, sd=1)\ntwice := 2*y"
    )
    by_x, by_k = real_target.effects(model.engine, model.network.variables["y"], 2)
    assert by_k.means == pytest.approx([0, 3]) and by_k.bounds[1] - by_k.means == pytest.approx(1.644854 * 5**0.5)
    assert by_x.means == pytest.approx(1.5 + 2 * by_x.values)
    rows = model.sample(200).to_pandas().drop(columns="twice")
    rmse = np.sqrt(((rows.y - 2 * rows.x - 3 * (rows.k == "b")) ** 2).mean())
    assert {"y | x", "y | k", f"Residuals: RMSE {rmse:#.3g}"} <= plotted(model, "y", tmp_path, rows)


def test_bins_are_labelled_at_their_cuts(tmp_path):
    cuts = [1 / 3 + step for step in range(9)]
    model = bnlang.loads(f"var k in {{a, b}}\nvar x in bins {cuts}\nk -> x").learn({"k": ["a", "b"], "x": [0, 9]})
    assert {"x", "0.3333", "3.333", "6.333"} <= plotted(model, "k", tmp_path)


def test_the_feature_that_tells_most_comes_first():
    model = bnlang.load(EXAMPLES / "pump.bn")
    features, _ = discrete_target._chosen_features(Classifier(model.engine, model.variables["clog"]))
    assert [feature.name for feature in features][:2] == list(model.information("clog").bits)[:2]
