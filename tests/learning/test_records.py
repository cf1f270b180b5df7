"""`impute`, `score` and whole records, against a query for each cell."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bnlang
from bnlang.errors import BnError, ImpossibleEvidence

MODEL = bnlang.loads("""
var kind in {a, b}
var level in {1, 2, 3}
var x, y in real
P(kind) = [0.4, 0.6]
P(level | kind) {
  a: [0.7, 0.3, 0]
  b: [0.1, 0.3, 0.6]
}
P(x | kind) {
  a: normal(mean=0, sd=1)
  b: normal(mean=2, sd=1.5)
}
P(y | x) = normal(mean=2*x, sd=1)
""")


def rows_with_gaps(count):
    rng = np.random.default_rng(0)
    rows = MODEL.sample(count).to_pylist()
    return [{name: None if rng.random() < 0.3 else cell for name, cell in row.items()} for row in rows]


def test_each_gap_gets_its_most_probable_state_or_its_mean():
    rows = rows_with_gaps(60)
    for row, filled in zip(rows, MODEL.impute(pa.Table.from_pylist(rows)).to_pylist(), strict=True):
        for name, cell in row.items():
            if cell is None:
                found = MODEL.posterior(name, row)
                cell = pytest.approx(found.mean) if name in "xy" else found.states[0][found.values.argmax()]
            assert filled[name] == cell


def test_draws_are_joint_samples():
    row = {"kind": [None], "level": [None], "x": [None], "y": [3.0]}
    found = MODEL.impute(row, draws=20_000, seed=1).to_pandas()
    assert found["draw"].tolist() == list(range(1, 20_001))
    shares = pd.crosstab(found["kind"], found["level"], normalize=True).to_numpy()
    assert shares == pytest.approx(MODEL.posterior(["kind", "level"], {"y": 3}).values, abs=0.012)
    x, wanted = found["x"][found["kind"] == "a"].astype(float), MODEL.posterior("x", {"kind": "a", "y": 3})
    assert (x.mean(), x.std()) == pytest.approx((wanted.mean, wanted.sd), abs=0.02)
    assert MODEL.impute(row, draws=3, seed=1) == MODEL.impute(row, draws=3, seed=1)


@pytest.mark.parametrize("text", ["a -> b", "var a, b in {0, 1}"])  # with EM, and without
def test_each_imputation_draws_the_tables(text):
    """Twenty known cells leave the share open by about 0.1, however many are filled in."""
    data = {"a": [0, 1, 0, 1] * 5 + [None] * 200, "b": [0, 0, 1, 1] * 55}
    found = bnlang.loads(text).learn(data).impute(data, draws=40).to_pandas()
    assert found["a"].astype(int).groupby(found["draw"]).mean().std() == pytest.approx(0.1, rel=0.3)


@pytest.mark.parametrize(("mark", "separator"), [(".", ","), (",", ";")])
def test_other_cells_stay_as_typed(tmp_path, mark, separator):
    lines = ["id|KIND|x|y", "007|B|9.25|NA", "=1+1||-0.50|1.0"]
    (tmp_path / "d.csv").write_text("\n".join(lines).replace(".", mark).replace("|", separator))
    assert MODEL.impute(tmp_path / "d.csv").to_pydict() == {
        "id": ["007", "=1+1"],
        "KIND": ["B", "a"],
        "x": [f"9{mark}25", f"-0{mark}50"],
        "y": [f"18{mark}5", f"1{mark}0"],
    }


def test_columns_keep_their_types_where_those_can_hold_the_answer():
    frame = pd.DataFrame({"kind": ["b", "a"], "level": pd.array([None, 1], "Int8"), "x": [1, 2], "y": [None, 4]})
    found = MODEL.impute(frame)
    assert found.to_pydict() == {"kind": ["b", "a"], "level": [3, 1], "x": [1, 2], "y": [2.0, 4.0]}
    assert pa.types.is_integer(found.schema.field("x").type)
    binned = bnlang.loads("var age in bins [30]\nP(age) = [0.2, 0.8]")
    assert binned.impute({"age": [12.5, None]})["age"].to_pylist() == ["12.5", binned.variables["age"].states[1]]


def test_an_impossible_row_is_named():
    with pytest.raises(ImpossibleEvidence, match="row 1"):
        MODEL.impute({"kind": ["a", "a"], "level": [1, 3], "x": [0.0, None]})


def test_scores():
    rows = rows_with_gaps(40)
    for row, scored in zip(rows, MODEL.score(pa.Table.from_pylist(rows)).to_pylist(), strict=True):
        seen, surprises = {name: cell for name, cell in row.items() if cell is not None}, {}
        for name, cell in seen.items():
            found = MODEL.posterior(name, seen | {name: None})
            best = 1 / (found.sd * math.sqrt(math.tau)) if name in "xy" else found.values.max()
            surprises[name] = math.log(best) - MODEL.log_probability({name: cell}, seen | {name: None})
        assert scored["log_likelihood"] == pytest.approx(MODEL.log_probability(seen) if seen else 0)
        assert surprises.get(scored["most_surprising"]) == pytest.approx(max(surprises.values(), default=None))


def test_an_impossible_row_is_scored():
    (row,) = MODEL.score({"x": [9.0], "kind": ["a"], "level": [3]}).to_pylist()
    assert (row["log_likelihood"], row["most_surprising"]) == (-math.inf, "kind")


def test_a_whole_record():
    record = {"customer": {"id": 7}, "tags": ["new"], "KIND": "b", "level": "never seen", "x": "NA", "y": " 3 "}
    wanted = MODEL.posterior("kind", {"y": 3}).values
    assert MODEL.posterior("kind", record, unknown="missing").values == pytest.approx(wanted)
    assert MODEL.probability({"kind": "a"}, record, unknown="missing").value == pytest.approx(wanted[0])
    assert MODEL.predict_proba(record, "kind", unknown="missing") == pytest.approx(wanted[None])
    assert MODEL.predict({"level": 3, "x": 0.5, "y": 1}, "kind").tolist() == ["b"]
    with pytest.raises(BnError, match="never seen"):
        MODEL.predict_proba(record, "kind")
    with pytest.raises(BnError, match="no key of this record"):
        MODEL.posterior("kind", {"customer": "A17"}, unknown="missing")


def test_a_text_is_evidence_and_is_never_filled():
    rows = "ham: counts {lunch: 9}\nspam: counts {win: 9}"
    model = bnlang.loads(f"var k in {{ham, spam}}\nvar m in words\nP(k) = [0.6, 0.4]\nP(m | k) {{\n{rows}\n}}")
    data = {"k": [None, "ham", None], "m": ["Win!", "win win", None]}
    assert model.impute(data).to_pydict() == data | {"k": ["spam", "ham", "ham"]}
    scored = model.score(data).to_pydict()
    assert scored["most_surprising"] == [None, "k", None]
    assert np.exp(scored["log_likelihood"]) == pytest.approx([4.6 / 11, 0.6 / 121, 1])
    assert model.posterior("k", {"M": "win", "id": 7}, unknown="missing")["spam"] == pytest.approx(4 / 4.6)
    assert model.posterior("k", {"m": "NA"}, unknown="missing").title == "P(k)"


@pytest.mark.parametrize("line", ["b := 3*a", "b := a^3", "b := a > 0", "U(b | a) = -100*a"])
def test_a_definition_does_not_hide_an_odd_parent(line):
    model = bnlang.loads(f"a := normal(mean=0, sd=1)\nc := normal(mean=0, sd=1)\n{line}")
    row = model.sample(1, do={"a": 10, "c": 1})
    assert model.score(row)["most_surprising"].to_pylist() == ["a"]


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_table_whose_every_column_has_gaps(seed):
    """Each cell is worked out from its neighbours alone, here among zeros, a noisy-OR and a column that is absent."""
    model = bnlang.loads("""
        var x[0..11], y[1..11] in {no, yes}
        P(x[0]=yes) = 0.4
        P(x[i]=yes | x[i-1]) = 0.83 if x[i-1] else 0.31
        P(y[i]=yes | x[i], x[i-1]) noisy_or {
          x[i]=yes:   0.7
          x[i-1]=yes: 0.45
        }
    """)
    rng = np.random.default_rng(seed)
    rows = model.sample(12, seed=seed).drop_columns("x[4]").to_pylist()
    rows = [{name: None if rng.random() < 0.25 else cell for name, cell in row.items()} for row in rows]
    table = pa.Table.from_pylist(rows)
    for row, filled, scored in zip(rows, model.impute(table).to_pylist(), model.score(table).to_pylist(), strict=True):
        found = {name: dict(model.posterior(name, row | {name: None})) for name in row}
        assert filled == {name: cell or max(found[name], key=found[name].get) for name, cell in row.items()}
        odds = {name: max(found[name].values()) / found[name][cell] for name, cell in row.items() if cell}
        assert odds[scored["most_surprising"]] == pytest.approx(max(odds.values()))


@pytest.mark.parametrize("sd", [1, 1e-5])  # the second is too nearly a definition for normal equations
def test_rows_whose_real_gaps_all_differ(sd):
    model = bnlang.loads(f"""
        var x[0..9] in real
        var k, j in {{0, 1}}
        P(k) = [0.3, 0.7]
        P(j) = [0.6, 0.4]
        P(x[0], x[1]) = normal(mean=[50, 0], cov=[[4, 1], [1, 2]])
        P(x[i] | x[i-1], x[i-2]) = normal(mean=x[i-1] - 0.5*x[i-2], sd=1)
        P(x[4] | x[3], k, j) = normal(mean=x[3] * (1 + k) - j, sd={sd} * (1 + j))
    """)
    rng = np.random.default_rng(0)
    rows = model.sample(30).drop_columns(["x[6]", "k"]).to_pylist()
    rows = [{name: None if name != "j" and rng.random() < 0.25 else cell for name, cell in row.items()} for row in rows]
    table = pa.Table.from_pylist(rows)
    for row, filled, log in zip(rows, model.impute(table).to_pylist(), model.log_likelihood(table), strict=True):
        assert filled == pytest.approx({name: cell or model.posterior(name, row).mean for name, cell in row.items()})
        assert log == pytest.approx(model.log_likelihood(pa.Table.from_pylist([row])).item())


@pytest.mark.parametrize("cells", [[3, 4.5, None], [3, 4, None]])
def test_a_list_of_numbers_is_filled_with_numbers(cells):
    model = bnlang.loads("var x in real\nP(x) = normal(mean=2.5, sd=1)")
    assert model.impute({"x": cells})["x"].to_pylist() == [*cells[:2], 2.5]
