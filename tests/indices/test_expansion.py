"""Models with indices, against the same models written out member by member."""

import pickle
from itertools import product

import numpy as np
import pytest

import bnlang
from bnlang import BnError, Interpreter

PUMPS = """
let n = 5
var pump[1..n] in {ok, failed}
P(pump[i]=failed) = 0.05
P(pump[1]=failed) = 0.2
alarm := count(pump[*]=failed) >= 2
"""


def same_tables(model, other):
    assert list(model.variables) == list(other.variables)
    for name in model.variables:
        assert model.parents(name) == other.parents(name)
        np.testing.assert_allclose(model.table(name), other.table(name), atol=1e-12)


@pytest.mark.parametrize("seed", range(25))
def test_random_grids_are_those_written_by_hand(seed):
    rng = np.random.default_rng(seed)
    low, rows, columns = int(rng.integers(-2, 3)), *rng.integers(2, 5, 2).tolist()
    up, left = int(rng.integers(1, rows)), int(rng.integers(0, columns))
    a, b, c, d = rng.uniform(0.05, 0.4, 4).round(3).tolist()
    special = int(rng.integers(low + up, low + rows)), int(rng.integers(left, columns))
    statements = [
        f"var x[{low}..{low + rows - 1}, 0..{columns - 1}] in {{no, yes}}",
        f"P(x[i, j]=yes) = {a} + j/10",
        f"P(x[i, j]=yes | x[i-{up}, j-{left}]) {{\n no: {b}\n yes: {c}\n}}",
        f"P(x[{special[0]}, {special[1]}]=yes) = {d}",
    ]
    cells = list(product(range(low, low + rows), range(columns)))
    by_hand = [f'var "x[{i}, {j}]" in {{no, yes}}' for i, j in cells]
    for i, j in cells:
        if (i, j) == special or i - up < low or j < left:
            by_hand.append(f'P("x[{i}, {j}]"=yes) = {d if (i, j) == special else a + j / 10}')
        else:
            by_hand.append(f'P("x[{i}, {j}]"=yes | "x[{i - up}, {j - left}]") {{\n no: {b}\n yes: {c}\n}}')
    model = bnlang.loads("\n".join(rng.permutation(statements)))
    same_tables(model, bnlang.loads("\n".join(by_hand)))
    same_tables(bnlang.loads(bnlang.Model(model.network).dumps()), model)
    same_tables(pickle.loads(pickle.dumps(model)), model)


@pytest.mark.parametrize(
    ("indexed", "by_hand"),
    [
        ("y := any(x[*])", "y := x[1] or x[2] or x[3]"),
        ("y := sum(2*x[2..3], x[1])", "y := 2*x[2] + 2*x[3] + x[1]"),
        ("y := count(x[1..2] = x[2..3])", "y := count(x[1] = x[2], x[2] = x[3])"),
        ("y := all(x[1..3]=[yes, ?, no])", 'y := "x[1]"=yes and x[3]=no'),
        ("s[i] := count(x[1..i])\ny := s[2]", "y := count(x[1], x[2])"),
        ("s[1] := 1*x[1]\ns[i] := s[i-1] + x[i]\ny := s[3]", "y := count(x[*])"),
        ("s[i] := x[i] and x[1]\ny := count(s[*])", "y := count(x[1], x[2] and x[1], x[3] and x[1])"),
        ("var s[1..3] in {no, yes}\ns[i] := x[4 - i]\ny := s[1]", "y := x[3]=yes"),
        ("var s[2..7] in {no, yes}\ns[i] := x[floor(i/2)]\ny := s[5]", "y := x[2]=yes"),
        (
            "var y in {no, yes}\nP(y=yes | x[2..3]) noisy_or {\n x[2..3]=yes: 0.5\n}",
            "var y in {no, yes}\nP(y=yes | x[2], x[3]) noisy_or {\n x[2]=yes: 0.5\n x[3]=yes: 0.5\n}",
        ),
        (
            "var y in {no, yes}\nP(y=yes | x[*]) {\n x[*]=yes: 0.5\n else: 0\n}",
            "var y in {no, yes}\nP(y=yes | x[1], x[2], x[3]) = 0.5*all(x[1], x[2], x[3])",
        ),
    ],
)
def test_slices_and_subscripts(indexed, by_hand):
    inputs = "var x[1..3] in {no, yes}\nP(x[i]=yes) = i/5\n"
    found, expected = (bnlang.loads(inputs + text).posterior("y").values for text in (indexed, by_hand))
    np.testing.assert_allclose(found, expected)


def test_members_in_queries_and_in_python():
    model = bnlang.loads(PUMPS + "assert P(pump[n]=failed | pump[1..2]=[ok, ?]) ~= 0.05")
    assert all(model.check())
    each = model.query("P(pump[*] | alarm=yes, pump[2]=ok)")
    assert list(each) == ["pump[1]", "pump[3]", "pump[4]", "pump[5]"]
    assert each.to_json() == model.posterior("pump[*]", {"alarm": "yes", "pump[ 2 ]": "ok"}).to_json()
    assert model.query("P(pump[1..2])").values.shape == model.posterior("pump[1..2]").values.shape == (2, 2)
    assert model.query("P(pump[*]=ok)").value == pytest.approx(0.8 * 0.95**4)
    assert model.probability({"pump[1..3]": ["ok", None, "failed"]}).value == pytest.approx(0.8 * 0.05)
    assert model.probability("alarm=yes", "do(pump[1..2]=failed)").value == pytest.approx(1)
    assert "pump[2]=ok" in str(model.query("explain(alarm=yes | pump[1..2]=[failed, ok])"))


def test_a_quoted_name_is_a_member_only_of_an_indexed_variable():
    model = bnlang.loads('var "x[1]" in {a, b}\nP("x[1]") = [0.3, 0.7]')
    assert model.query('P("x[1]"=a)').value == 0.3
    with pytest.raises(BnError, match="no indexed variable x"):
        model.query("P(x[1]=a)")


def test_an_index_named_as_a_state_or_a_parameter_leaves_the_table_shared():
    model = bnlang.loads(
        "var x[0..3] in {t, f}\nvar y[0..3] in real\nP(x[0]) = t\nP(x[t] | x[t-1]) {\n t: f\n f: t\n}\n"
        "P(y[n]) = normal(mean=0, var=1, n=5)"
    )
    assert len(model.network.distinct_families) == 3


def test_a_shared_table_is_shown_ranked_and_compared_once():
    model = bnlang.loads(PUMPS)
    assert [table["variables"][-1] for table in model.show("pump").to_json()["tables"]] == ["pump[1]", "pump[i]"]
    ranked = [one for one in model.query("sensitivity(alarm=yes)").parameters if one.variable == "pump[i]"]
    changed = bnlang.loads(PUMPS.replace("0.05", "0.050001"))
    slope = (changed.probability("alarm=yes").value - model.probability("alarm=yes").value) / 1e-6
    assert [one.derivative for one in ranked if one.state == "failed"] == [pytest.approx(slope, 1e-4)]
    assert [table["table"] for table in model.diff(changed).to_json()["tables"]] == ["P(pump[i])"]


def test_export_has_each_member(tmp_path):
    model = bnlang.loads(PUMPS)
    model.save(tmp_path / "m.xmlbif")
    read = bnlang.load(tmp_path / "m.xmlbif")
    np.testing.assert_allclose(read.posterior("alarm").values, model.posterior("alarm").values)


def test_the_interpreter_reads_statements_one_at_a_time():
    session = Interpreter()
    for line in ("let n = 5", "var pump[1..n] in {ok, failed}", "P(pump[1]=failed) = 0.2  # old"):
        session.run(line)
    session.run("P(pump[k]=failed) = 0.5")
    session.run("P(pump[i]=failed) = 0.05\nalarm := count(pump[*]=failed) >= 2")
    same_tables(session.model, bnlang.loads(PUMPS))
    with pytest.raises(BnError, match="<input>:2:8: pump has no index 9"):
        session.run("\nP(pump[9]) = uniform")
    (found,) = session.run("let n = 2\nP(alarm=yes)")
    assert found.value == pytest.approx(0.01)
    assert "# old" in session.model.dumps()
    same_tables(bnlang.loads(session.model.dumps()), session.model)
    session.run("var pump[1..n] in {ok, worn, failed}")
    assert session.model.network.missing_headers == ["P(pump[i])"]


@pytest.mark.parametrize("line", ["P(x[1]=a) + x[*]", "assert P(x[1]=a) > x[1..2]"])
def test_a_slice_outside_any_call_does_not_repeat_its_statement(line):
    with pytest.raises(BnError, match="several members, and one is needed"):
        bnlang.loads(f"var x[1..3] in {{a, b}}\nP(x[i]) = uniform\n{line}")


def test_members_of_an_empty_name_are_declared_once():
    interpreter = bnlang.Interpreter()
    interpreter.run('var ""[1..2] in {a, b}')
    assert list(interpreter.model.variables) == ["[1]", "[2]"] and interpreter.model.dumps().count("var") == 1
