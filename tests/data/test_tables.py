"""Frames, workbooks and Parquet."""

import datetime
import decimal
import pickle

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from bnlang.core import Variable
from bnlang.core.columns import as_matrix
from bnlang.data import Dataset, discover_schema, matrix_source, open_source
from bnlang.errors import DataError
from tests.data.reading import cells, discrete, read, real

DAY, NOON = datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 12)
COLUMNS = {
    "text": (["b", None, " a"], ["b", None, "a"]),
    "whole": ([1, None, -2], ["1", None, "-2"]),
    "whole floats": ([1.0, float("nan"), 0.0], ["1", None, "0"]),
    "fraction": ([0.7, None, 2.0], [0.7, None, 2]),
    "flag": ([True, None, False], ["true", None, "false"]),
    "day": ([DAY, None, DAY], ["2024-01-02", None, "2024-01-02"]),
    "time": ([NOON, None, NOON.replace(hour=0)], ["2024-01-02 12:00:00", None, "2024-01-02"]),
    "decimal": ([decimal.Decimal("1.50"), None, decimal.Decimal(2)], [1.5, None, 2]),
    "nothing": ([None, None, None], None),
}
FRAMES = {
    "dict": dict,
    "arrays": lambda columns: {name: np.array(column, object) for name, column in columns.items()},
    "arrow": pa.table,
    "arrow in pieces": lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(2)),
    "arrow stream": lambda columns: pa.table(pl.DataFrame(columns)).to_reader(),
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categories": lambda columns: pd.DataFrame(columns).astype("category"),
    "pandas series": lambda columns: dict(pd.DataFrame(columns).items()),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
}


@pytest.mark.parametrize("repeats", [1, 30])
@pytest.mark.parametrize("frame", FRAMES)
def test_every_frame_reads_as_a_clean_file_would(frame, repeats):
    columns = dict(COLUMNS)
    if frame == "pandas categories":  # these are declared as states
        columns |= {
            name: (COLUMNS[name][0], [first, None, "2"]) for name, first in [("fraction", "0.7"), ("decimal", "1.5")]
        }
    data = FRAMES[frame]({name: given * repeats for name, (given, _) in columns.items()})
    assert read(data) == {name: expected * repeats for name, (_, expected) in columns.items() if expected}


@pytest.mark.parametrize("frame", FRAMES)
def test_a_lone_row_reads_as_it_does_among_others(frame):
    columns = {name: given for name, (given, _) in COLUMNS.items() if name != "nothing"}
    columns |= {"count": [3, None, 4], "age": [18.0, float("nan"), 2.5], "year": [17, 18, None]}
    variables = discover_schema(open_source(columns), real("count")).variables
    variables |= {name: Variable.binned(name, [18]) for name in ("age", "year")}
    expected = read(columns, variables)
    for row in range(3):
        data = FRAMES[frame]({name: column[row : row + 1] for name, column in columns.items()})
        assert read(data, variables) == {name: column[row : row + 1] for name, column in expected.items()}


@pytest.mark.parametrize("frame", FRAMES)
def test_parts_of_a_frame_hold_its_rows(frame, small_chunks):
    source = open_source(FRAMES[frame]({"a": ["x", "y", None] * 20, "b": [0.5, 1.5, 2.5] * 20}))
    dataset = Dataset(source, discrete(a="yx") | real("b"))
    parts = pickle.loads(pickle.dumps(dataset.parts()))
    assert len(parts) == 6
    assert cells(*parts) == cells(dataset) == {"a": ["x", "y", None] * 20, "b": [0.5, 1.5, 2.5] * 20}


@pytest.mark.parametrize(
    ("column", "states", "expected"),
    [
        (pd.Categorical(["y", "n"], ["unused", "y", "n"]), "ny", ["y", "n"]),
        (pl.Series(["y", None, "n"], dtype=pl.Categorical), "ny", ["y", None, "n"]),
        (pl.Series(["y", "n"], dtype=pl.Enum(["z", "y", "n"])), "ny", ["y", "n"]),
        (pl.Series([2**100, None], dtype=getattr(pl, "Int128", pl.Object)), [2**100], [str(2**100), None]),
        (pa.array(["y", "n", "?"], pa.string_view()), "ny", ["y", "n", None]),
        ([True, 1, "1.0", 0.0, pd.NA, pd.NaT], [0, 1], ["1", "1", "1", "0", None, None]),
        (np.array([True, False]), ["TRUE", "False"], ["TRUE", "False"]),
        (np.array([0.1, 0.7], np.float32), [0.1, 0.7], ["0.1", "0.7"]),
        (pa.array([0.1, None], pa.float32()), [0.1], ["0.1", None]),
        (np.array([0.5], np.float16), [0.5], ["0.5"]),
        (np.array([-128, 127], np.int8), [-128, 127], ["-128", "127"]),
        (np.array([200, 201], np.uint8), [200, 201], ["200", "201"]),
        (np.array([2**63 + 1], np.uint64), [2**63, 2**63 + 1], [str(2**63 + 1)]),
        (pd.array([2**60 + 1, None], "Int64"), [2**60, 2**60 + 1], [str(2**60 + 1), None]),
        (np.array([1, 2], ">i4"), [1, 2], ["1", "2"]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, 2], ["1", None]),
        (np.array([b"y"]), "ny", ["y"]),
        (pd.cut([1, 3], [0, 2, 4]), ["(0, 2]", "(2, 4]"], ["(0, 2]", "(2, 4]"]),
        (pd.period_range("2024-01", periods=1, freq="M"), ["2024-01"], ["2024-01"]),
        (pd.arrays.SparseArray([0, 1]), [0, 1], ["0", "1"]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 20])
def test_cells_of_any_type_match_states(column, states, expected, repeats):
    rows = list(range(len(column))) * repeats
    if isinstance(column, list | pa.Array):
        column = column * repeats if isinstance(column, list) else pa.chunked_array([column] * repeats)
    else:
        column = column[rows]
    assert read({"a": column}, discrete(a=states)) == {"a": expected * repeats}


@pytest.mark.parametrize("column", [np.asarray, pd.Series, pl.Series])
@pytest.mark.parametrize("rows", [1, 2])
def test_a_float32_falls_into_the_bin_of_its_decimal(column, rows):
    data = {"x": column(np.full(rows, 0.7, np.float32))}
    assert read(data, {"x": Variable.binned("x", [0.7])}) == {"x": [">=0.7"] * rows}


def test_a_named_index_is_a_column_and_names_need_not_be_text():
    frame = pd.DataFrame({0: ["a", "b"], 1.5: [1, 2]}, index=pd.Index(["x", "y"], name="key"))
    assert read(frame) == {"0": ["a", "b"], "1.5": ["1", "2"], "key": ["x", "y"]}
    assert list(read(frame.rename_axis(None))) == ["0", "1.5"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1.0, float("inf")]}, '<data>: row 1, column x: "inf" is not a finite number'),
        (pd.DataFrame({"x": ["1", "one"]}, index=[7, 2]), 'row 1, column x: "one" is not a number'),
        ({"x": ["2.345,5", "1.234"]}, "ambiguous"),
        ({"x": ["2.345,5", 1.234]}, "ambiguous"),
        ({"x": [[1], [2]]}, '"[1]" is not a number'),
        (pa.table({"x": [[1], [2]]}), '"[1]" is not a number'),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "two columns for x"),
        ({"x": [1], "y": [1, 2]}, "y has 2 cells, and the first has 1"),
        ({"x": 1.5}, "must be a list"),
        ({"x": "abc"}, "must be a list"),
        ({"x": np.zeros((2, 2))}, "must be a list"),
        ({"x": []}, "no rows"),
        (np.zeros((2, 2)), "cannot take ndarray"),
        (pd.Series([1], name="x"), "cannot take Series"),
    ],
)
def test_mistakes_in_frames(data, message):
    with pytest.raises(DataError) as raised:
        read(data, real("x"))
    assert message in str(raised.value)


@pytest.mark.parametrize("dtype", [float, np.float32, np.int64, np.uint8, bool, object, str])
@pytest.mark.parametrize("top", [2, 250])
def test_a_matrix_reads_as_its_columns(dtype, top, small_chunks):
    matrix = np.random.default_rng(0).integers(top, size=(100, 2)).astype(dtype)
    variables = discrete(a=range(top), y="n") | real("b")
    columns = {"a": matrix[:, 0].tolist(), "b": matrix[:, 1].tolist(), "y": ["n"] * 100}
    assert read(matrix_source(matrix, "ab", {"y": columns["y"]}), variables) == read(columns, variables)


def test_a_float_matrix_is_not_copied_but_is_checked():
    for value in (1.0, 1e200):  # whose square overflows
        matrix = np.full((5000, 2), value)
        (batch,) = Dataset(matrix_source(matrix, "ab"), real("a", "b")).batches()
        assert np.shares_memory(as_matrix([*batch.columns.values()]), matrix)
    matrix[2, 1] = -np.inf
    with pytest.raises(DataError, match="row 2, column b"):
        read(matrix_source(matrix, "ab"), real("a", "b"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_with_a_title_and_mixed_columns(tmp_path):
    rows = [[], [None, "Catch log"], [], [None, "x", "code", "flag", 2024], [None, 1.23456789012e-7, "007", True, DAY]]
    rows += [[], [None, " 2.5", 7, False, NOON], [None, "#N/A", "seven", None, DAY]]
    path = workbook(tmp_path / "d.xlsx", cover=[["Notes"], ["See the log"]], log=rows)
    expected = {
        "x": [1.23456789012e-7, 2.5, None],
        "code": ["007", "7", "seven"],
        "flag": ["true", "false", None],
        "2024": ["2024-01-02", "2024-01-02 12:00:00", "2024-01-02"],
    }
    assert read(path) == read(path, sheet="LOG") == read(path, sheet=2) == expected
    assert open_source(path).columns == tuple(expected)
    with pytest.raises(DataError, match='sheet log: row 8, column code: "seven" is not a number'):
        read(path, real("code"))
    with pytest.raises(DataError, match="did you mean log"):
        read(path, sheet="logs")


def test_a_sheet_of_one_column_keeps_its_empty_rows(tmp_path):
    path = workbook(tmp_path / "d.xlsx", log=[["x"], [datetime.time(12, 30)], [], [datetime.time(0)], ["NA"], []])
    states = ["12:30:00", "00:00:00", "NA"]
    assert read(path, discrete(x=states)) == {"x": ["12:30:00", None, "00:00:00", "NA"]}


def test_a_date_that_python_cannot_hold_is_a_label():
    assert read(pa.table({"day": pa.array([0, 3_000_000], pa.date32())})) == {"day": ["1970-01-01", "10183-09-21"]}


def test_an_error_in_a_sheet_is_no_missing_cell(tmp_path):
    with pytest.raises(DataError, match='row 3, column x: "#DIV/0!" is not a number'):
        read(workbook(tmp_path / "d.xlsx", log=[["x", "y"], [1, 1], ["#DIV/0!", 1]]), real("x"))


def test_parquet(tmp_path):
    path = tmp_path / "d.parquet"
    pd.DataFrame({name: given for name, (given, _) in COLUMNS.items()}, index=[7, 2, 5]).to_parquet(
        path, row_group_size=2
    )
    assert read(path) == {name: expected for name, (_, expected) in COLUMNS.items() if expected}
    parts = pickle.loads(pickle.dumps(Dataset(open_source(path), discrete(text="b")).parts()))
    assert cells(parts[0]) == {"text": ["b", None]}
    with pytest.raises(DataError, match="row 3, column text"):
        cells(parts[1])


@pytest.mark.parametrize("name", ["d.xlsx", "d.parquet"])
def test_a_file_that_is_not_what_its_name_says(saved, name):
    with pytest.raises(DataError, match="cannot read this as"):
        read(saved("a,b\n1,2\n", name))


GRADES = ["low", "mid", "high", "extreme"]


@pytest.mark.parametrize("form", ["pandas", "unordered", "polars", "arrow", "parquet", "polars parquet"])
def test_declared_categories_are_the_states(tmp_path, form):
    data = pd.DataFrame({"g": pd.Categorical(["high", None, "low"], GRADES, ordered=form == "pandas")})
    if form.startswith("polars"):
        data = pl.DataFrame({"g": ["high", None, "low"]}, {"g": pl.Enum(GRADES)})
    if form.endswith("parquet"):
        (data.to_parquet if form == "parquet" else data.write_parquet)(tmp_path / "d.parquet")
        data = tmp_path / "d.parquet"
    data = pa.table(data) if form == "arrow" else data
    assert list(discover_schema(open_source(data), {}).variables["g"].states) == GRADES
    assert read(data) == {"g": ["high", None, "low"]}


@pytest.mark.parametrize(
    "mark", [{"POLARS.CATEGORICAL_TYPE": "ENUM"}, {"_PL_ENUM_VALUES": "3;low3;mid4;high7;extreme"}]
)
def test_an_enum_as_older_polars_wrote_it(mark):
    column = pa.DictionaryArray.from_arrays([2, 0], GRADES)
    data = pa.table([column], schema=pa.schema([pa.field("g", column.type, metadata=mark)]))
    assert list(discover_schema(open_source(data), {}).variables["g"].states) == GRADES


def test_a_dictionary_that_only_stores_text_declares_nothing():
    for column in (pa.array(["b", "a"]).dictionary_encode(), pl.Series(["b", "a"], dtype=pl.Categorical)):
        assert discover_schema(open_source({"g": column}), {}).variables["g"].states == ("a", "b")


def test_categories_make_whole_numbers_states_but_not_measurements():
    frame = pd.DataFrame({"zip": [*range(100, 160, 3)] * 3, "kg": np.arange(60) % 20 / 4}).astype("category")
    variables = discover_schema(open_source(frame), {}).variables
    assert (len(variables["zip"].states), variables["kg"].is_real) == (20, True)


@pytest.mark.parametrize("rows", [1, 2])
def test_periods_and_intervals_keep_their_labels(tmp_path, rows):
    frame = pd.DataFrame({"p": pd.period_range("2024-01", periods=2, freq="M"), "i": pd.interval_range(0, 2)})[:rows]
    frame.to_parquet(tmp_path / "d.parquet")
    expected = {"p": ["2024-01", "2024-02"][:rows], "i": ["(0, 1]", "(1, 2]"][:rows]}
    variables = discrete(**expected)
    assert read(tmp_path / "d.parquet") == read(frame) == read(pa.table(frame), variables) == expected


def test_a_folder_of_parquet_parts(tmp_path):
    folder = tmp_path / "run=1" / "d.parquet"
    table = pa.table({"x": [0.5, 1.5, 2.5], "city": ["New York", "Oslo", None]})
    pyarrow.parquet.write_to_dataset(table, folder, ["city"])
    pyarrow.parquet.write_table(table[:0], folder / "empty.parquet")
    (folder / "_temporary").mkdir()
    pyarrow.parquet.write_table(table, folder / "_temporary" / "part.parquet")
    (folder / "_SUCCESS").touch()
    assert read(folder) == read(f"{folder}/") == read(folder / "city=*" / "*.parquet") == table.to_pydict()
    assert read(folder, discrete(city=["Oslo", "New York"])) == {"city": ["New York", "Oslo", None]}


def test_a_workbook_that_counts_from_1904(tmp_path):
    book = openpyxl.Workbook()
    book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    for row in (["x", "day"], [datetime.time(8), DAY], [datetime.time(0), NOON]):
        book.active.append(row)
    book.save(tmp_path / "d.xlsx")
    assert read(tmp_path / "d.xlsx") == {"x": ["08:00:00", "00:00:00"], "day": ["2024-01-02", "2024-01-02 12:00:00"]}


def test_a_sheet_without_a_header_and_one_with_subtotals(tmp_path):
    rows = [["a", 1.5], ["a", 2.5], ["b", 3]]
    with pytest.raises(DataError, match="--columns"):
        read(workbook(tmp_path / "d.xlsx", log=rows))
    assert read(tmp_path / "d.xlsx", columns="k,x") == {"k": [*"aab"], "x": [1.5, 2.5, 3]}
    with pytest.raises(DataError, match="row 4: this is a row of totals"):
        read(workbook(tmp_path / "d.xlsx", log=[["k", "x"], *rows[:2], ["a total", 4], rows[2]]))


def test_an_array_takes_its_names_from_columns():
    assert read(np.array([[0.5, 1], [1.5, 0]]), columns=["x", "y"]) == {"x": [0.5, 1.5], "y": ["1", "0"]}


@pytest.mark.parametrize("others", [[], [1]])
@pytest.mark.parametrize("digits", [400, 5000])
def test_a_huge_integer_is_a_mistake_like_any_other(others, digits):
    for variables in (real("x"), discrete(x=[1])):
        with pytest.raises(DataError, match="row 0, column x"):
            read(pd.DataFrame({"x": [10**digits, *others]}, dtype=object), variables)
