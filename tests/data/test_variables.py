"""Cells against declared variables, and variables found in the data."""

import logging
import random

import numpy as np
import pytest

from bnlang.core import Kind, Variable
from bnlang.data import (
    Dataset,
    describe_missing,
    discover_schema,
    infer_schema,
    open_source,
    quantile_cuts,
    quantiles,
)
from bnlang.data.schema import profiles
from bnlang.errors import BnError, DataError, TooLarge
from tests.data.reading import discrete, read, real


@pytest.mark.parametrize(
    ("states", "cell", "expected"),
    [
        (["no", "Yes"], " YES ", "Yes"),
        (["Aa", "aa"], "aa", "aa"),
        (["é"], "e\u0301", "é"),
        (["a b"], "a\xa0b", "a b"),
        (["a", " a"], " a", " a"),
        ([0, 1], "1.0", "1"),
        ([0, 1], "1,0", "1"),
        ([0, 1], "TRUE", "1"),
        (["007", 7], "007", "007"),
        (["EU", "NA"], "NA", "NA"),
        (["eu", "na"], "NA", "na"),
        (["K", "Na"], "NA", None),
        (["null"], "NULL", "null"),
        (["None"], "None", "None"),
        (["", "a"], "", ""),
        (["=1"], "'=1", "=1"),
        (["=1", "'=1"], "'=1", "'=1"),
        *((["a"], spelling, None) for spelling in ["", " ", "?", "NA", "n/a", "#N/A", "nan", "NULL"]),
    ],
)
def test_a_cell_matches_a_state(saved, states, cell, expected):
    assert read(saved(f'a,b\n"{cell}",1\n'), discrete(a=states)) == {"a": [expected]}


@pytest.mark.parametrize(("states", "cell"), [([7], "007"), (["a"], "None"), (["a"], "na"), (["Aa", "aa"], "AA")])
def test_a_cell_that_matches_no_state(states, cell):
    with pytest.raises(DataError, match=f'row 0, column a: "{cell}"'):
        read({"a": [cell]}, discrete(a=states))


def test_bins_take_numbers_and_their_own_labels():
    age = {"age": Variable.binned("age", [18, 65])}
    assert read({"age": [17.9, 18, "65", "18..65", "?"]}, age)["age"] == ["<18", "18..65", ">=65", "18..65", None]
    with pytest.raises(DataError, match="not a finite number"):
        read({"age": [np.inf]}, age, unknown="missing")


def test_codes_are_as_narrow_as_the_states_allow():
    for count, dtype in [(128, np.int8), (129, np.int16), (2**15 + 1, np.int32)]:
        (batch,) = Dataset(open_source({"a": [count - 1, None]}), discrete(a=range(count))).batches()
        assert (batch.columns["a"].dtype, batch.columns["a"].tolist()) == (dtype, [count - 1, -1])


def test_columns_match_exactly_before_they_match_ignoring_case():
    dataset = Dataset(open_source({"a": [0], "B ": [1], "id": [2]}), real("A", "a", "b", "c"))
    assert (list(dataset.variables), dataset.absent, dataset.unused) == (["a", "b"], ("A", "c"), ("id",))
    with pytest.raises(DataError, match="there is no column c"):
        dataset.require(["a", "c"])
    with pytest.raises(DataError, match="fits both"):
        Dataset(open_source({"ab": [0]}), real("Ab", "aB"))


def test_a_space_in_a_column_matches_an_underscore():
    assert read({"Body Mass": [1], "a b": [2], "a_b": [3]}, real("body_mass", "a_b")) == {"body_mass": [1], "a_b": [3]}


def test_missing_cells_are_counted_by_spelling():
    source = open_source({"a": ["x", "?", None, "z", " ?"], "b": [1, 2, 3, np.nan, 5.5]})
    (batch,) = Dataset(source, discrete(a="x") | real("b"), unknown="missing").batches()
    assert describe_missing(batch.missing) == 'missing cells: 5 (2 "?", 1 "NaN", 1 empty, 1 unknown) in a, b'


def test_new_labels_go_after_the_declared_states():
    variables = discrete(a="zy", b="n")
    grown = infer_schema(open_source({"a": ["c", "Y", "?", "10", "9.0"], "b": ["N"] * 5}), variables, unknown="add")
    assert grown["a"].states == ("z", "y", "9", "10", "c")
    assert grown["b"] is variables["b"]


def test_a_row_of_weight_zero_is_no_row():
    data = {"a": ["x", "odd", "y"], "n": [1, 2.5, 2], "W": ["2", "0", "0.5"]}
    assert read(data, weight="w") == {"a": ["x", "y"], "n": ["1", "2"]}


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"weight": "w"}, [1, -1], "row 1, column w: -1 is no weight"),
        ({"weight": "w"}, [None, 1], "row 0, column w: an empty cell is no weight"),
        ({"weight": "w"}, [1, np.inf], "inf is no weight"),
        ({"weight": "w"}, [0, 0], "every row has the weight 0"),
        ({"weight": "rows"}, [1, 1], "no column rows for the weights"),
        ({"weight": "a"}, [1, 1], "both a variable and the weight"),
        ({"unknown": "skip"}, [1, 1], "must be error, missing or add"),
    ],
)
def test_bad_weights_and_options(options, weights, message):
    with pytest.raises(BnError, match=message):
        read({"a": [0, 1], "w": weights}, discrete(a=[0, 1]), **options)


def test_an_identifier_counts_up_through_rows_of_weight_zero():
    source = open_source({"id": range(30), "w": [1, 1, 0] * 10})
    assert list(discover_schema(source, {}, weight="w").left_out) == ["id"]


def test_no_kind_is_found_in_rows_that_all_weigh_nothing():
    with pytest.raises(DataError, match="every row has the weight 0"):
        kind(["a", "b"], weights=[0, 0])


def kind(column, **options):
    data = {"a": column, "w": options.pop("weights", [1] * len(column))}
    variable = infer_schema(open_source(data), {"a": Variable("a")}, weight="w", **options)["a"]
    return "real" if variable.is_real else list(variable.states)


@pytest.mark.parametrize(
    ("column", "options", "expected"),
    [
        ([1, 2, 2.5], {}, "real"),
        (["10", "9.0", "-1", "9"], {}, ["-1", "9", "10"]),
        ([*range(10)] * 2, {}, [*"0123456789"]),
        ([*range(11)] * 9, {}, "real"),
        ([1, 2, 3, 4], {}, [*"1234"]),
        ([1, 2, 3, 4, 5, 5, 5, 5, 5], {}, "real"),
        ([1, 2, 3, 4, 5], {"weights": [2] * 5}, [*"12345"]),
        ([1, 2.5], {"target": "a"}, ["1", "2.5"]),
        ([*range(12)], {"target": "a"}, [*map(str, range(12))]),
        (["007", "008", "7"], {}, ["7", "007", "008"]),
        (["b", "None", "2", "A", "?", "Na", "NA"], {}, ["2", "A", "Na", "None", "b"]),
        (["TRUE", "False", True], {}, ["false", "true"]),
        (["1", "2"] * 10 + ["many"], {}, ["1", "2", "many"]),
        ([*range(12), "a", "b"], {}, [*map(str, range(12)), "a", "b"]),
        (["1,2", "1,2,3"], {}, ["1,2", "1,2,3"]),
        (["10.0.0.1", "192.168.100.200"], {}, ["10.0.0.1", "192.168.100.200"]),
        ([1.5, np.inf], {}, "real"),
        (["a b", "a  b", "a\xa0b", "c  d"], {}, ["a b", "c  d"]),
        (["1.1", "1.10", "2.0b", "1E3", "10E2", "3.0", "3"], {}, ["1.1", "1.10", "3", "10E2", "1E3", "2.0b"]),
        (["20%", "5%", "20%"], {}, ["5%", "20%"]),
        (["20%", "5.5%"], {}, "real"),
        ([f"${number}" for number in range(12)], {}, "real"),
        ([1, 10**5000], {}, ["1", "1" + "0" * 5000]),
        ([None, "?"], {}, []),
    ],
)
def test_kinds_and_states(column, options, expected):
    assert kind(column, **options) == expected


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["Male", "female", "male"], 'row 2, column a: "male" differs only in case from "Male"'),
        (["na", "NA"], "differs only in case"),
        (["a", "ａ"], "differs only in the form of its letters"),
        (["fine", '"', "late"], 'row 1, column a: """ is a ditto mark'),
        (["1E3", "10E2"], "is the same number as"),
        ([1.5] * 9 + ["about 3"], 'row 9, column a: "about 3" is a word in a column of numbers'),
    ],
)
def test_what_cannot_be_guessed_asks_for_a_declaration(column, message):
    with pytest.raises(DataError, match="declare the variable") as raised:
        kind(column)
    assert message in str(raised.value)


def test_too_many_labels_are_refused_or_left_out(monkeypatch, small_chunks):
    monkeypatch.setattr(profiles, "MAX_STATES", 10)
    column = [f"id{number}" for number in range(60)]
    with pytest.raises(TooLarge, match="limit of 100,000 states"):
        kind(column)
    assert list(discover_schema(open_source({"a": column}), {}).left_out) == ["a"]


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_rows_changes_no_variable(saved, small_chunks, seed):
    rows = [f"{row % 3},x,{row % 17},{row % 11},{row}" for row in range(100)]
    rows += [f"2.5,y,word{row},1,{row}" for row in range(100, 112)]
    if seed:
        random.Random(seed).shuffle(rows)
    variables = {name: Variable(name) for name in "abcd"} | {"e": Variable("e", Kind.BINS, wanted_bins=4)}
    assert infer_schema(open_source(saved("\n".join(["a,b,c,d,e", *rows]))), variables) == {
        **real("a", "d"),
        **discrete(b="xy", c=[*range(17), *(f"word{row}" for row in range(100, 112))]),
        "e": Variable.binned("e", [28, 56, 84]),
    }


def test_identifiers_are_left_out(small_chunks, caplog):
    count = 40
    data = {
        "row": range(5, 5 + count),
        "gappy": [None if row == 3 else row for row in range(count)],
        "code": [f"K{row % 21}" for row in range(count)],
        "group": [f"K{row % 20}" for row in range(count)],
        "even": range(0, 2 * count, 2),
        "blank": [None] * count,
        "": ["x"] * count,
        "note": ["x"] * count,
        "declared": range(count),
        "Class": range(count),
    }
    with caplog.at_level(logging.INFO, "bnlang"):
        found = discover_schema(open_source(data), {"declared": Variable("declared")}, target="class", ignore=["NOTE"])
    assert (list(found.variables), found.target) == (["declared", "group", "even", "Class"], "Class")
    assert list(found.left_out) == ["row", "gappy", "code", "blank", "note", "column 7"]
    assert "inferred as real: declared, even" in caplog.text
    assert "row (an identifier" in caplog.text
    assert not discover_schema(open_source({"row": range(10), "code": [*"abcdefghij"]}), {}).left_out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "colur"}, "did you mean colour"),
        ({"ignore": ["size"]}, "no column size to ignore"),
        ({"target": "colour", "ignore": ["colour"]}, "both ignored and the target"),
        ({"target": "blank"}, "is empty"),
    ],
)
def test_mistakes_in_naming_columns(options, message):
    with pytest.raises(BnError, match=message):
        discover_schema(open_source({"colour": ["red"], "blank": [""]}), {}, **options)


@pytest.mark.parametrize(
    ("values", "bins", "cuts"),
    [
        (range(1, 11), 2, (6,)),
        (range(1, 10), 3, (4, 7)),
        ([0] * 9 + [5], 4, (5,)),
        ([0] + [5] * 9, 2, (5,)),
        ([-2, -1, -0.0, 0.0, np.nan], 2, (0,)),
        ([3, 3], 5, ()),
        ([np.nan], 5, ()),
        ([1, 2], 1, ()),
    ],
)
def test_cuts(values, bins, cuts):
    assert quantile_cuts(np.array(values, float), None, bins) == cuts


@pytest.mark.parametrize("seed", range(6))
def test_cuts_are_exact_in_little_memory_and_a_weight_is_that_many_rows(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    values = np.concatenate([rng.standard_cauchy(8000) ** 3, 1e9 + rng.random(8000) * 1e-3, rng.integers(3, size=3000)])
    weights, bins = rng.integers(4, size=len(values)), int(rng.integers(2, 20))
    rows = np.sort(np.repeat(values, weights))
    distinct, below = np.unique(rows, return_index=True)
    nearest = {distinct[1:][abs(below[1:] - part * len(rows) / bins).argmin()] for part in range(1, bins)}
    monkeypatch.setattr(quantiles, "CAPACITY", 1)
    pieces = [("x", values[part], weights[part] * 1.0) for part in np.array_split(rng.permutation(len(values)), 7)]
    assert quantiles.streamed_cuts(lambda: pieces, {"x": bins}) == {"x": tuple(sorted(nearest))}
