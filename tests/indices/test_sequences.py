"""Long tables and the filter, against queries on the unrolled network."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import bnlang
from bnlang import BnError
from bnlang.errors import ImpossibleEvidence
from bnlang.sequences import chain, forward_backward, kalman, long_table, pieces

STRUCTURES = {  # the declarations, and the headers of the tables
    "hidden Markov": ("x[0..], y[0..]", "x[0]; x[t] | x[t-1]; y[t] | x[t]"),
    "late start": ("x[0..], y[2..]", "x[0]; x[t] | x[t-1]; y[t] | x[t-2], x[t]"),
    "second order": ("x[1..], y[1..]", "x[t]; x[t] | x[t-1]; x[t] | x[t-2], x[t-1]; y[t] | x[t]"),
    "inputs": ("u[0..], x[0..], y[0..]", "u[t]; x[0]; x[t] | u[t], x[t-1]; y[0]; y[t] | y[t-1], x[t]"),
    "coupled": ("x[0..], u[0..], y[0..]", "x[0]; u[0]; x[t] | u[t-1], x[t-1]; u[t] | x[t], u[t-1]; y[t] | u[t], x[t]"),
    "a class": ("u, x[0..], y[0..]", "u; x[0] | u; x[t] | u, x[t-1]; y[t] | x[t]"),
    "within a step": ("x[0..], u[0..], y[0..]", "x[0]; x[t] | x[t-1]; u[t] | x[t]; y[t] | u[t], x[t]"),
    "the first step": ("x[0..], y[1..]", "x[0]; x[t] | x[t-1]; x[3]; y[t] | x[t], x[0]"),
    "an outcome": ("x[0..], y[0..], u", "x[0]; x[t] | x[t-1]; y[t] | x[t]; u | x[2]"),
}


def random_model(name, rng):
    names, headers = STRUCTURES[name]
    sizes = {"x": 3, "y": 2, "u": 2}
    lines = [f"var {one} in {{{', '.join('abc'[: sizes[one[0]]])}}}" for one in names.split(", ")]
    for header in headers.split("; "):
        parents = [one for one in header.partition("| ")[2].split(", ") if one]
        keys = [", ".join("abc"[state] for state in row) for row in np.ndindex(*(sizes[one[0]] for one in parents))]
        cells = [rng.dirichlet(np.ones(sizes[header[0]])).tolist() for _ in keys]
        rows = "".join(f"{key}: {cell}\n" for key, cell in zip(keys, cells))
        lines.append(f"P({header}) {{\n{rows}}}" if parents else f"P({header}) = {cells[0]}")
    return bnlang.loads("\n".join(lines))


def ragged(model, rng, cases, steps, blanks):
    """Cases of many lengths, with gaps and missing cells, in any order."""
    data = model.sample(cases, steps=steps, seed=int(rng.integers(99))).to_pandas().astype({"x": object, "y": object})
    since = data.time - data.time.min()
    data = data[
        (since < rng.integers(1, steps + 1, cases)[data.case - 1]) & ((since == 0) | (rng.random(len(data)) >= blanks))
    ]
    for name in {"x", "y", "u"} & set(model.network.series):
        data[name] = data[name].astype(object).mask(rng.random(len(data)) < blanks)
    return data.sample(frac=1, random_state=0).reset_index(drop=True)


def evidence_of(model, rows, columns):
    named = ((name, row.time, getattr(row, name)) for row in rows.itertuples() for name in columns)
    return {name if name in model.variables else f"{name}[{time}]": value for name, time, value in named}


@pytest.fixture(params=["whole", "in pieces", "in turn", "in logs", "step by step"])
def route(request, monkeypatch):
    monkeypatch.setattr(forward_backward, "_STEPS_TO_FORGET", 4)
    monkeypatch.setattr(forward_backward, "_PIECES_PER_STATE", 100 if request.param == "in turn" else 0)
    if request.param in ("in pieces", "in turn"):
        monkeypatch.setattr(chain, "_SHORTEST_PIECE", 2)
    if request.param == "in logs":
        monkeypatch.setattr(chain, "_SHORTEST_PIECE", 3)
        monkeypatch.setattr(forward_backward._Messages, "is_safe", lambda self: False)
    if request.param == "step by step":
        monkeypatch.setattr(chain.Timeline, "varies", staticmethod(lambda model: True))


@pytest.mark.parametrize(
    ("blanks", "route"),
    [(0, "in pieces"), (0.25, "in turn"), (0.25, "in logs"), (0.2, "step by step")],
    indirect=["route"],
)
@pytest.mark.parametrize("name", STRUCTURES)
def test_smoothing_filtering_and_likelihoods(name, blanks, route):
    rng = np.random.default_rng(len(name))
    model = random_model(name, rng)
    data = ragged(model, rng, 3, 16, blanks)
    for target, columns in (("x", "y"), ("x", "yu"), ("y", "x"), ("u", "y")):
        if not {target, *columns} <= set(data):
            continue
        table, options = data[["case", "time", *columns]], {"time": "time", "case": "case"}
        smoothed, logs = model.predict_proba(table, target, **options), model.log_likelihood(table, **options)
        may_filter = name != "an outcome" or "u" not in target + columns
        filtered = model.predict_proba(table, target, filter=True, **options) if may_filter else None
        shift = data.time.min() - max(
            model.network.series[one].first for one in {target, *columns} & set(model.network.series)
        )
        for _, rows in table.assign(time=table.time - shift).groupby("case"):
            evidence = evidence_of(model, rows, columns)
            for row in rows.iloc[:2].itertuples():
                member = target if target in model.variables else f"{target}[{row.time}]"
                np.testing.assert_allclose(smoothed[row.Index], model.posterior(member, evidence).values, atol=1e-12)
                if may_filter:
                    so_far = evidence_of(model, rows[rows.time <= row.time], columns)
                    np.testing.assert_allclose(filtered[row.Index], model.posterior(member, so_far).values, atol=1e-12)
            if columns != "x":
                assert logs[rows.index].sum() == pytest.approx(model.log_probability(evidence))


@pytest.mark.parametrize("name", [name for name in STRUCTURES if name != "an outcome"])
def test_the_filter_agrees_with_queries(name):
    rng = np.random.default_rng(1)
    model = random_model(name, rng)
    follower, evidence = model.filter("x"), {}
    for row in model.sample(1, steps=14).to_pylist():
        seen = {one: row[one] for one in "xyu" if one in model.network.series and rng.random() < 0.5}
        evidence |= {f"{one}[{row['time']}]": value for one, value in seen.items()}
        np.testing.assert_allclose(follower.step(seen).values, model.posterior(f"x[{row['time']}]", evidence).values)
    assert follower.log_likelihood == pytest.approx(model.log_probability(evidence))
    np.testing.assert_allclose(follower.forecast(3).values, model.posterior(f"x[{follower.time + 3}]", evidence).values)


def widened(model, data, columns):
    rows = [evidence_of(model, rows, columns) for _, rows in data.groupby("case")]
    return pd.DataFrame(rows, columns=list(model.unrolled(data.time.max()).variables))


@pytest.mark.parametrize("blanks", [0, 0.15])
@pytest.mark.parametrize("name", [name for name in STRUCTURES if name not in ("late start", "the first step")])
def test_learning_agrees_with_the_unrolled_model(name, blanks):
    rng = np.random.default_rng(2)
    model = random_model(name, rng)
    data = model.sample(150, steps=7).to_pandas().astype(object)
    columns = [one for one in "xyu" if one in data]
    for one in sorted({*columns} & {*model.network.series}):  # the last step is whole, so that no cell is barren
        data[one] = data[one].mask((rng.random(len(data)) < blanks) & (data.time < data.time.max()) & (one != "y"))
    expected = model.unrolled(data.time.max()).learn(widened(model, data, columns))
    learned = bnlang.loads(model.learn(data.infer_objects(), time="time", case="case").dumps())
    for member in expected.variables:
        np.testing.assert_allclose(learned.table(member), expected.table(member), atol=1e-4 if blanks else 1e-12)


def test_em_reaches_the_fixed_point_of_the_unrolled_model(route):
    rng = np.random.default_rng(3)
    model = random_model("inputs", rng)
    data = model.sample(60, steps=12).to_pandas().astype(object)
    data["x"] = data.x.mask(rng.random(len(data)) < 0.4)
    data["w"] = (data.case % 3 + 1).astype(int)
    learned = model.learn(data.infer_objects(), time="time", case="case", weight="w")
    expected = model.unrolled(11).learn(widened(model, data, "xyu").assign(w=np.arange(1, 61) % 3 + 1), weight="w")
    for member in expected.variables:
        np.testing.assert_allclose(learned.table(member), expected.table(member), atol=1e-4)


STICKY = """
var x[0..], y[0..] in {a, b}
P(x[0]) = [0.5, 0.5]
P(x[t]=a | x[t-1]) = STAY if x[t-1]=a else 1 - STAY
P(y[t]=a | x[t]) = SEEN if x[t]=a else 1 - SEEN
"""


@pytest.mark.parametrize(("stay", "seen"), [(0.7, 0.8), (0.99999, 0.51), (1, 0.505), (1, 0.99)])
def test_one_long_case_whether_or_not_the_chain_forgets(stay, seen):
    """In the last, each half of the evidence makes one state less likely than any float."""
    model = bnlang.loads(STICKY.replace("STAY", str(stay)).replace("SEEN", str(seen)))
    cells = np.where(np.random.default_rng(0).random(500) < 0.05, "a", "b")
    cells = [*cells, *np.where(cells == "a", "b", "a"), "a"]
    found = model.predict_proba({"t": range(1001), "y": cells}, "x", time="t")
    expected = model.posterior("x[*]", {"y[0..1000]": cells})
    np.testing.assert_allclose(found, [one.values for one in expected.values()], atol=1e-9)


def test_a_table_may_use_time_as_a_number():
    model = bnlang.loads(STICKY.replace("STAY", "(0.5 + 0.4*exp(-t/5))").replace("SEEN", "0.8"))
    cells, follower = [*"abbabaaab"], model.filter("x")
    by_hand = bnlang.loads(model.dumps().replace("[0..]", "[0..8]")).posterior("x[8]", {"y[*]": cells}).values
    np.testing.assert_allclose(model.posterior("x[8]", {"y[0..8]": cells}).values, by_hand)
    np.testing.assert_allclose(model.predict_proba({"t": range(9), "y": cells}, "x", time="t")[-1], by_hand)
    np.testing.assert_allclose([follower.step({"y": cell}) for cell in cells][-1].values, by_hand)


def test_many_partly_observed_series_are_taken_step_by_step():
    model = bnlang.loads(
        "var x[1..14, 0..] in {a, b}\nP(x[i, 0]=a) = 0.3\n"
        "P(x[i, t]=a | x[i-1, t-1]) = 0.8 if x[i-1, t-1]=a else 0.1\n"
        "P(x[1, t]=a | x[2, t-1]) = 0.6 if x[2, t-1]=a else 0.3"
    )
    data = model.sample(2, steps=40).to_pandas().astype(object)
    columns = [f"x[{i}]" for i in range(1, 15)]
    data[columns] = data[columns].mask(np.random.default_rng(0).random((80, 14)) < 0.1)
    found = model.predict_proba(data.infer_objects(), "x[3]", time="time", case="case")
    evidence = {f"x[{i}, {t}]": data[f"x[{i}]"][t] for i in range(1, 15) for t in range(40) if i != 3}
    np.testing.assert_allclose(found[20], model.posterior("x[3, 20]", evidence).values)


KALMAN = """
var level[0..], slope[0..], reading[1..] in real
var mode[1..] in {calm, rough}
P(level[0]) = normal(mean=0, sd=3)
P(slope[0]) = normal(mean=1, sd=1)
P(mode[t]) = [0.6, 0.4]
P(slope[t] | slope[t-1]) = normal(mean=0.8*slope[t-1], sd=0.3)
P(level[t] | level[t-1], slope[t-1]) = normal(mean=level[t-1] + slope[t-1], sd=0.5)
P(reading[t] | mode[t], level[t]) {
  calm:  normal(mean=level[t], sd=0.5)
  rough: normal(mean=1 + 2*level[t], sd=2)
}
"""


def test_the_kalman_filter_and_smoother():
    model = bnlang.loads(KALMAN)
    data = model.sample(2, steps=12).to_pandas().drop(columns="level").iloc[:-3]
    data.loc[[2, 3, 15], "reading"] = data.loc[data.index % 4 > 0, "slope"] = np.nan
    options, columns = {"time": "time", "case": "case"}, ["reading", "mode", "slope"]
    smoothed, filtered = (
        next(model.predictions(data, "level", filter=one, **options)).to_pandas() for one in (False, True)
    )
    for _, rows in data.groupby("case"):
        follower = model.filter("level")
        for row in rows.itertuples():
            for found, known in ((smoothed, rows), (filtered, rows[rows.time <= row.time])):
                expected = model.posterior(f"level[{row.time}]", evidence_of(model, known, columns))
                assert [*found.loc[row.Index, ["level_predicted", "level_sd"]]] == pytest.approx(
                    [expected.mean, expected.sd]
                )
            step = follower.step({name: getattr(row, name) for name in columns})
            assert [step.mean, step.sd] == pytest.approx([expected.mean, expected.sd])
        expected = model.log_probability(evidence_of(model, rows, columns))
        assert [model.log_likelihood(rows, **options).sum(), follower.log_likelihood] == pytest.approx([expected] * 2)
    with pytest.raises(BnError, match="mode must be observed"):
        model.predict(data.drop(columns="mode"), "level", **options)


@pytest.mark.parametrize("slope", ["normal(mean=0.8*slope[t-1], sd=0.3)", "slope[t-1]"])
def test_long_real_cases_whether_or_not_the_filter_forgets(slope, monkeypatch):
    model = bnlang.loads(KALMAN.replace("normal(mean=0.8*slope[t-1], sd=0.3)", slope))
    data = model.sample(2, steps=700).to_pandas().drop(columns=["level", "slope"]).iloc[:-130]
    data.loc[data.index % 7 == 3, "reading"] = np.nan

    def answers():
        found = next(model.predictions(data, "slope", time="time", case="case"))
        return found["slope_predicted"], found["slope_sd"], model.log_likelihood(data, time="time", case="case")

    with monkeypatch.context() as patch:
        patch.setattr(kalman, "_MOST_SWEEPS", 0)  # composing makes the pieces meet,
        patch.setattr(pieces.Pass, "run_in_turn", None)  # and they never wait for each other
        in_pieces = answers()
    monkeypatch.setattr(kalman, "_SHORTEST_PIECE", 1000)
    np.testing.assert_allclose(in_pieces, answers(), atol=1e-9)


def test_a_long_case_whose_readings_follow_exactly_from_the_step_before():
    model = bnlang.loads("""
        var level[0..], reading[1..] in real
        P(level[0]) = normal(mean=0, sd=1)
        P(level[t] | level[t-1]) = normal(mean=level[t-1], sd=1)
        reading[t] := 2*level[t-1]
    """)
    readings = np.random.default_rng(0).normal(size=500).cumsum()
    found = model.predict({"time": np.arange(500), "reading": readings}, "level", time="time")
    np.testing.assert_allclose(found, np.append(readings[1:], readings[-1]) / 2, atol=1e-9)


def test_an_observed_definition_that_repeats_its_parents_adds_nothing():
    model = bnlang.loads(KALMAN + "double[t] := 2*reading[t]")
    data = model.sample(1, steps=9).to_pandas().drop(columns=["level", "slope"]).round(8)
    both, one = (model.log_likelihood(rows, time="time") for rows in (data, data.drop(columns="double")))
    np.testing.assert_allclose(both, one)


def test_em_learns_a_linear_dynamical_system():
    text = "var x[0..], y[0..] in real\nfixed P(x[0]) = normal(mean=0, sd=1)\n"
    text += "fixed P(y[t] | x[t]) = normal(mean=x[t], sd=0.5)\n"
    data = bnlang.loads(text + "P(x[t] | x[t-1]) = normal(mean=1 + 0.7*x[t-1], sd=1)").sample(80, steps=8).to_pandas()
    model = bnlang.loads(text + "x[t-1] -> x[t]")
    learned = bnlang.loads(model.learn(data, time="time", case="case", hidden="x").dumps()).network.normals["x[1]"]
    expected = model.unrolled(7).learn(widened(model, data, "y"), hidden="x").network.normals["x[1]"]
    for part in "mean", "slopes", "cov":
        np.testing.assert_allclose(getattr(learned, part), getattr(expected, part), atol=2e-3)


def test_real_emissions_and_tables_with_few_parameters():
    truth = bnlang.loads(
        "var x[0..], alarm[1..] in {no, yes}\nvar y[0..] in real\nP(x[0]) = uniform\n"
        "P(x[t]=yes | x[t-1]) = 0.9 if x[t-1] else 0.2\nP(y[t] | x[t]) = normal(mean=4*x[t], sd=1)\n"
        "P(alarm[t]=yes | x[t], x[t-1]) logistic {\n intercept: -1\n x[t]=yes: 2\n x[t-1]=yes: -1\n}"
    )
    data, options = truth.sample(40, steps=100).to_pandas(), {"time": "time", "case": "case"}
    text = "var x[0..] in {no, yes}\nvar y[0..]\nx[t-1] -> x[t] -> y[t]\n"
    learned = bnlang.loads(text).learn(data, hidden="x", **options)
    assert sorted(learned.network.normals["y[1]"].mean.ravel()) == pytest.approx([0, 4], abs=0.1)
    learned = bnlang.loads(text + "var alarm[1..]\nP(alarm[t] | x[t], x[t-1]) logistic = ?").learn(data, **options)
    np.testing.assert_allclose(bnlang.loads(learned.dumps()).table("alarm[9]"), truth.table("alarm[9]"), atol=0.06)


@pytest.fixture
def umbrella():
    return bnlang.load("examples/umbrella.bn")


def test_files_stream_in_blocks_of_whole_cases(umbrella, tmp_path, monkeypatch):
    data, options = umbrella.sample(30, steps=9).to_pandas(), {"time": "time", "case": "case"}
    paths = [tmp_path / f"{part}.csv" for part in range(4)]
    for part, path in enumerate(paths):
        data[part * 70 : part * 70 + 70].to_csv(path, index=False)
    expected, learned = umbrella.predict_proba(data, "rain", **options), umbrella.learn(data, **options)
    monkeypatch.setattr(long_table, "BLOCK_ROWS", 20)
    for files in paths, paths[::-1]:
        found = pd.concat(table.to_pandas() for table in umbrella.predictions(files, "rain", **options))
        found = found.astype({"case": int, "time": int}).sort_values(["case", "time"])
        np.testing.assert_allclose(found["P(rain=yes)"], expected[:, 0])
        np.testing.assert_allclose(
            umbrella.learn(files, **options).table("rain[3]"), learned.table("rain[3]"), atol=1e-5
        )


@pytest.mark.parametrize(
    "times",
    [[3, 1, 2], [2.5, 0.1, 2], ["2024-03-09", "2023-12-31", "2024-03-01 14:30"], pd.to_datetime([9, 1, 5], unit="D")],
)
def test_other_times_than_whole_numbers_only_order_the_rows(umbrella, times):
    found = umbrella.predict_proba({"day": times, "umbrella": ["no", "yes", "yes"]}, "rain", time="day")
    assert found[:, 0] == pytest.approx([0.190667939724, 0.861928681141, 0.799161442982])


@pytest.mark.parametrize(
    ("times", "doubt"),
    [
        (["2024-01", "2024-02", "2024-03"], ""),
        ([1, 2, 5], ""),
        (["2024-01-01", "2024-01-02", "2024-01-09"], "unevenly spaced"),
        ([20241230, 20241231, 20250101], "add 8,869 unobserved"),
    ],
)
def test_times_that_may_not_mean_their_steps_get_a_warning(umbrella, caplog, times, doubt):
    umbrella.predict({"day": times, "umbrella": ["no", "yes", "yes"]}, "rain", time="day")
    warnings = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert [doubt in one for one in warnings] == [True] * bool(doubt)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"day": [1, 1]}, {"time": "day"}, "row 1: an earlier row has the same case and time"),
        ({"day": [1, None]}, {"time": "day"}, "row 1, column day: .* is no time"),
        ({"day": ["1/2/2024", "2/2/2024"]}, {"time": "day"}, "row 0, column day: .* is no time"),
        ({"day": [0, 10**9]}, {"time": "day"}, "span 1,000,000,002 steps"),
        ({"who": ["a", " "]}, {"case": "who"}, "row 1, column who: this row does not say which case"),
        ({"day": [1, 2]}, {"time": "days"}, "no column days for the time"),
        ({"day": [1, 2]}, {}, "this model has time"),
    ],
)
def test_mistakes_in_long_tables(umbrella, columns, options, message):
    with pytest.raises(BnError, match=message):
        umbrella.predict({"umbrella": ["yes", "no"], **columns}, "rain", **options)


def test_impossible_rows_and_changing_constants_are_named():
    model = bnlang.loads(STICKY.replace("STAY", "1").replace("SEEN", "1") + "var u in {a, b}\nP(u) = uniform")
    data = {"t": [3, 2, 1], "y": ["b", "b", "a"]}
    with pytest.raises(ImpossibleEvidence, match="row 1: this row is impossible"):
        model.predict(data, "x", time="t")
    with pytest.raises(BnError, match="u has no time"):
        model.predict(data | {"u": ["a", None, "b"]}, "x", time="t")
    follower = model.filter("x")
    follower.step({"y": "a"})
    with pytest.raises(ImpossibleEvidence):
        follower.step({"y": "b"})
    assert follower.step()["a"] == 1


def test_folds_keep_a_case_whole(umbrella):
    data, options = umbrella.sample(12, steps=30).to_pandas(), {"time": "time", "case": "case"}
    table = long_table.LongTable(bnlang.arguments.source(data, {}), "time", "case")
    tested = [
        next(test.select(["case"]).map(lambda chunk: chunk.cells["case"], "")) for _, test in table.splits(None, 3, 0)
    ]
    assert [len(cases) for cases in tested] == [120] * 3
    assert sorted(case for cases in tested for case in set(cases)) == list(range(1, 13))
    edges = bnlang.loads("var rain[0..], umbrella[1..]\nrain[t-1] -> rain[t] -> umbrella[t]")
    folded, known = edges.evaluate(data, "rain", folds=3, **options), umbrella.evaluate(data, "rain", **options)
    assert folded.accuracy == pytest.approx(known.accuracy, abs=0.03)
    assert known.accuracy == np.mean(umbrella.predict(data, "rain", **options) == data.rain)
    assert umbrella.evaluate(data, "rain", filter=True, **options).log_loss > known.log_loss


@pytest.mark.parametrize(
    ("edges", "headers"),
    [
        ("x[t-2], x[t-1] -> x[t] -> y[t]", ["x[0]", "x[1] | x[0]", "x[t] | x[t-2], x[t-1]", "y[t] | x[t]"]),
        ("x[k] -> x[k+1]\nx[0] -> y[2..]", ["x[0]", "x[k] | x[k-1]", "y[0..1]", "y[2..] | x[0]"]),
    ],
)
def test_steps_with_the_same_edges_are_saved_once_and_updated(edges, headers):
    data = {"c": [1] * 5 + [2] * 4, "x": [*"abbabaaab"], "y": [*"uuvuvvuvu"]}
    learned = bnlang.loads(bnlang.loads("var x[0..], y[0..]\n" + edges).learn(data, case="c").dumps())
    assert sorted(re.findall(r"P\((.*?)\) ", learned.dumps())) == headers
    updated = learned.learn(data, case="c", update=True)
    np.testing.assert_array_equal(updated.network.tables["x[2]"].values, 2 * learned.network.tables["x[2]"].values)


def test_the_interpreter_and_pickles_keep_time(umbrella):
    session = bnlang.Interpreter(umbrella)
    (before,) = session.run("P(rain[9]=yes | umbrella[8]=yes)")
    (after,) = session.run("P(rain[7]) = [1, 0]\nP(rain[9]=yes)")
    assert [before.value, after.value] == pytest.approx([0.5 + 0.4 * (9 / 11 - 0.5), 0.58])
    follower = pickle.loads(pickle.dumps(umbrella)).filter("rain")
    follower.step({"umbrella": "yes"})
    assert pickle.loads(pickle.dumps(follower)).step({"umbrella": "yes"})["yes"] == pytest.approx(0.883357041252)


def test_the_column_of_a_hidden_variable_is_no_evidence():
    text = "var x[0..], y[0..], z[0..] in {0, 1}\nP(x[t]=1) = 0.3\ny[t] := x[t]\nP(z[t]=1) = 0.5\n"
    data = {"day": [1, 2], "x": [0, 1], "z": [0, 0]}
    assert bnlang.loads(text).predict_proba(data, "y", time="day")[:, 1] == pytest.approx([0, 1])
    assert bnlang.loads(text + "hidden x").predict_proba(data, "y", time="day")[:, 1] == pytest.approx([0.3, 0.3])


@pytest.mark.parametrize("name", ["inputs", "a class", "within a step", "an outcome"])
def test_impute_and_score_take_long_tables(name, monkeypatch):
    monkeypatch.setattr(long_table, "BLOCK_ROWS", 4)
    rng = np.random.default_rng(5)
    model, options = random_model(name, rng), {"time": "time", "case": "case"}
    data = ragged(model, rng, 3, 8, 0.3)
    data["u"] = data.u.astype(object).mask(data.case == 2)
    filled = model.impute(data, **options).to_pandas()
    for _, rows in data.groupby("case"):
        evidence = evidence_of(model, rows, "xyu")
        for member, cell in evidence_of(model, filled.loc[rows.index], "xyu").items():
            if pd.isna(expected := evidence[member]):
                expected = "abc"[model.posterior(member, evidence).values.argmax()]
            assert cell == expected
    scored = model.score(data, **options)["log_likelihood"].to_numpy()
    np.testing.assert_array_equal(scored, model.log_likelihood(data, **options))
    with pytest.raises(BnError, match="leave --draws out"):
        model.impute(data, draws=2, **options)


@pytest.mark.parametrize(
    "hidden",
    [
        "var x[1..] in {0, 1}\nP(x[1]=1) = 0\nP(x[t]=1 | x[t-1]) = 0.2 + 0.7*x[t-1]",
        "var x[1..] in real\nP(x[1]) = normal(mean=0, sd=1)\nP(x[t] | x[t-1]) = normal(mean=x[t-1], sd=0.4)",
    ],
)
def test_a_real_column_below_a_hidden_state_is_filled_and_predicted(hidden):
    model = bnlang.loads(
        f"{hidden}\nvar y[1..], z[1..] in real\nP(y[t] | x[t]) = normal(mean=4*x[t], sd=1)\n"
        "P(z[t] | y[t]) = normal(mean=y[t], sd=3)"
    )
    nan = np.nan
    data = pd.DataFrame({"time": range(1, 8), "y": [nan, 3, nan, 5, nan, -1, nan], "z": [1, nan, 2, 4, nan, 0, 6]})
    filled = model.impute(data, time="time")["y"].to_pylist()
    predicted = next(model.predictions(data, "y", time="time")).to_pylist()
    for time, row in enumerate(predicted, 1):
        found = model.posterior(f"y[{time}]", evidence_of(model, data, "z"))
        expected = found.mean, found.sd, found.quantiles[0.05]
        assert (row["y_predicted"], row["y_sd"], row["y_low"]) == pytest.approx(expected)
        assert filled[time - 1] == pytest.approx(model.mean(f"y[{time}]", evidence_of(model, data, "yz")).value)


@pytest.mark.parametrize("hidden", ["s", "z"])
def test_em_counts_each_step_once_beside_a_table_with_a_real_parent(hidden):
    model = bnlang.loads(
        "var s[1..3], z[1..3], y[1..3] in {no, yes}\nvar x[1..3] in real\nP(s[1]) = [0.5, 0.5]\n"
        "P(s[t]=yes | s[t-1]) {\n  no: 0.2\n  yes: 0.9\n}\nP(z[t]) = [0.3, 0.7]\nP(x[t]) = lognormal(mu=0, sigma=0.5)\n"
        "P(y[t]=yes | s[t], z[t], x[t]) = logistic(-4 + 3*s[t] + 3*z[t] + x[t])"
    )
    wide = model.sample(150).to_pandas()
    long = pd.concat(
        pd.DataFrame({"case": wide.index, "time": t} | {name: wide[f"{name}[{t}]"] for name in "szxy"})
        for t in (1, 2, 3)
    )
    with_time = bnlang.loads(model.dumps().replace("1..3", "1.."))
    learned, expected = with_time.learn(long, time="time", case="case", hidden=hidden), model.learn(wide, hidden=hidden)
    for name in "s[1]", "s[2]", "z[2]":
        assert learned.network.tables[name].values == pytest.approx(expected.network.tables[name].values, abs=0.5)


@pytest.mark.parametrize("gaps", [[1], [0, 2], [1, 2, 3]])
def test_smoothing_keeps_its_digits_under_a_vague_prior(gaps):
    model = bnlang.loads(KALMAN.replace("sd=3", "sd=1e4").replace("mean=1, sd=1", "mean=1, sd=1e4"))
    data = pd.DataFrame({"time": range(1, 9), "mode": "calm", "reading": np.arange(8.0) ** 2})
    data.loc[gaps, "reading"] = np.nan
    _, *expected = model.posterior("slope[*]", evidence_of(model, data, ["mode", "reading"])).values()
    found = next(model.predictions(data, "slope", time="time"))["slope_sd"]
    np.testing.assert_allclose(found, [one.sd for one in expected], rtol=1e-5)


@pytest.mark.parametrize("states", [3, 40])
@pytest.mark.parametrize("leaves", [0.5, 0.001])
def test_long_cases_that_only_move_on(states, leaves):
    """The evidence is likeliest in state 0, which cannot occur."""
    model = bnlang.loads(
        f"var x[0..] in {{0..{states - 1}}}\nvar y[0..] in {{a, b}}\nP(x[0]) = 1\nP(go[t]=yes) = {leaves}\n"
        f"var go[1..] in {{no, yes}}\nx[t] := min(x[t-1] + (go[t] and x[t-1] > 0), {states - 1})\n"
        "P(y[t]=a | x[t]) = 0.999 if x[t]=0 else 0.01 + x[t]/1000"
    )
    cells = np.random.default_rng(0).choice(["a", "b"], 700, p=[0.9, 0.1])
    found = model.predict_proba({"c": np.arange(700) // 500, "y": cells}, "x", case="c")
    for step in 0, 30, 250, 499:
        np.testing.assert_allclose(found[step], model.posterior(f"x[{step}]", {"y[0..499]": cells[:500]}).values)


def test_an_impossible_case_leaves_the_next_one_alone():
    model = bnlang.loads(STICKY.replace("STAY", "1").replace("SEEN", "1"))
    cells = np.where(np.arange(3000) == 700, "b", np.where(np.arange(3000) % 1500 == 0, "a", None))
    found = model.log_likelihood({"c": np.arange(3000) // 1500, "y": cells}, case="c")
    assert found[700] == -np.inf and found[1500:].sum() == pytest.approx(np.log(0.5))


SWITCHING = "var x[1..] in {0, 1}\nP(x[1]=1) = 0\nP(x[t]=1 | x[t-1]) = 0.2 + 0.7*x[t-1]\n"
DRIFTING = "var x[1..] in real\nP(x[1]) = normal(mean=0, sd=1)\nP(x[t] | x[t-1]) = normal(mean=x[t-1], sd=0.4)\n"
BESIDE = "var y[1..], z[1..] in real\nP(z[t] | x[t]) = normal(mean=x[t], sd=1)\n"


@pytest.mark.parametrize(
    ("text", "filters"),
    [
        (SWITCHING + BESIDE + "P(y[t] | x[t]) = normal(mean=4*x[t], sd=1)", False),
        (SWITCHING + BESIDE + "P(y[t] | x[t]) = lognormal(mu=2*x[t], sigma=1)", False),
        (DRIFTING + BESIDE + "P(y[t] | x[t], z[t]) = normal(mean=x[t] - z[t], sd=1)", False),
        (DRIFTING + BESIDE + "P(y[t] | x[t]) = normal(mean=4*x[t], sd=1)", True),
    ],
)
def test_a_real_target_is_evaluated(text, filters):
    model, options = bnlang.loads(text), {"time": "time", "case": "case", "filter": filters}
    data = model.sample(2, steps=6).to_pandas().drop(columns="x").drop(index=3).assign(w=lambda rows: rows.case)
    data.loc[8, "y"] = np.nan
    found, rows = model.evaluate(data, "y", weight="w", **options), data.dropna()
    logs, errors = [], (model.predict(data.drop(columns="w"), "y", **options) - data.y).dropna()
    for row in rows.itertuples():
        known = data[(data.case == row.case) & ((data.time <= row.time) | (not filters))]
        logs.append(model.probability({f"y[{row.time}]": row.y}, evidence_of(model, known, "z")).log)
    assert (found.rows, found.unlabelled) == (15, 2)
    assert found.log_loss == pytest.approx(-np.average(logs, weights=rows.w))
    assert found.mae == pytest.approx(np.average(abs(errors), weights=rows.w))
    assert found.baseline["rmse"] == pytest.approx(np.cov(rows.y, fweights=rows.w, ddof=0) ** 0.5)


def test_a_real_target_is_evaluated_in_folds():
    truth = bnlang.loads(DRIFTING + BESIDE + "P(y[t] | x[t]) = normal(mean=4*x[t], sd=1)")
    data, options = truth.sample(20, steps=30).to_pandas(), {"time": "time", "case": "case"}
    folded = bnlang.loads("var x[1..], y[1..]\nx[t-1] -> x[t] -> y[t]").evaluate(data, "y", folds=3, **options)
    assert folded.rmse == pytest.approx(1, abs=0.1) and folded.coverage == pytest.approx(0.9, abs=0.04)
