import csv
import gzip
import io
import os
import pickle
import random
import sys

import numpy as np
import pyarrow as pa
import pytest

from bnlang.data import Dataset, ReadOptions, discover_schema, open_source
from bnlang.data.conversion import as_numbers
from bnlang.data.notation import plain_number
from bnlang.data.readers import delimited
from bnlang.errors import DataError
from tests.data.reading import cells, discrete, read, real

CLEAN = "length,light,fish\n1.5,2,perch\n3,0.25,salmon\n4.5,,perch\n"
CELLS = {"length": [1.5, 3, 4.5], "light": [2, 0.25, None], "fish": ["perch", "salmon", "perch"]}
FISH = real("length", "light") | discrete(fish=["perch", "salmon"])
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "semicolons and decimal commas": EUROPEAN,
    "quoted decimal commas": 'length,light,fish\n"1,5",2,perch\n3,"0,25",salmon\n"4,5",,perch\n',
    "stated separator": "sep=|\n" + CLEAN.replace(",", "|"),
    "title": "Catch log\n" + CLEAN,
    "padded title": "Catch log;;\n;;\n" + EUROPEAN,
    "title with a comma": "Catch log, 2024\n" + CLEAN,
    "title as wide as the table": "Catch log, lake, 2024\n\n" + CLEAN,
    "empty quoted rows": CLEAN.replace("\n3", '\n"","",""\n3') + '"",""," "',
    "details above": "Exported,2024-01-02\nBy,the lab\n\n" + CLEAN,
    "comments above": "# one, two\n# three\n" + CLEAN,
    "groups above": "Size,,Kind\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n3", "\n\n,,\n  \n3") + ",,\n\n",
    "many empty rows at the end": CLEAN + ",,\n" * 3000 + "\n" * 9000,
    "spaces": CLEAN.replace(",", " ,\xa0"),
    "all quoted": "\ufeff" + "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "spaces before quotes": CLEAN.replace(",perch", ', "perch"'),
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after the header": CLEAN.replace("fish", "fish,"),
    "separator after the data": CLEAN.replace("perch", "perch,").replace("salmon", "salmon,"),
    "a frame's index": ",length,light,fish\n0,1.5,2,perch\n1,3,0.25,salmon\n2,4.5,,perch\n",
    "other notations": "length,light,fish\n15e-1,+2.,perch\n３,.25,salmon\n4.50,n/a,perch\n",
}


@pytest.mark.parametrize("variables", [FISH, None], ids=["declared", "found"])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(saved, form, variables):
    assert read(saved(FORMS[form]), variables) == CELLS


@pytest.mark.parametrize("form", FORMS)
def test_the_size_of_blocks_changes_nothing(saved, small_chunks, form):
    assert read(saved(FORMS[form]), FISH) == CELLS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1.5\n\n2\n", [1.5, None, 2]),
        ("x\r\r\n1.5\r\r\n2\r\r\n", [1.5, 2]),
        ("x\n1,5\n2\n3,25\n", [1.5, 2, 3.25]),
        ('x\n1.5\n""\n2\n', [1.5, None, 2]),
        ("Lengths\n\nx\n1.5\n", [1.5]),
        (",x\n0,1.5\n1,2\n", [1.5, 2]),
        ("x;y\n1,234;a\n", [1.234]),
        ("x\ty\n1,234\t0,5\n", [1.234]),
        ('x,y\n"1,234",0.5\n', [1234]),
        ('x,y\n"1,234.5",a\n"1,234,567",b\n"1,234",c\n', [1234.5, 1234567, 1234]),
        ("x;y\n1.234,5;a\n1 234,5;b\n−1;c\n", [1234.5, 1234.5, -1]),
        ("x;y\n1.234;0.5\n", [1.234]),
        ("x;y\n1.250,5;a\n2.100;a\n1,234;a\n1.000.000;a\n7,5;a\n", [1250.5, 2100, 1.234, 1e6, 7.5]),
        ("x;y\n2.100;1.250,5\n", [2100]),
        ("x;y\n2.100;1.250,5\n0.25;1\n", [2.1, 0.25]),
        ("x,y\n007,a\n", [7]),
    ],
)
@pytest.mark.parametrize("repeats", [1, 100])
def test_numbers(saved, text, expected, repeats):
    header_end = text.index("\n", text.index("x")) + 1
    assert read(saved(text[:header_end] + text[header_end:] * repeats), real("x"))["x"] == expected * repeats


@pytest.mark.parametrize("mark", ".,")
def test_many_distinct_numbers_keep_every_digit(saved, mark):
    rng = random.Random(0)
    values = [rng.gauss(0, 10 ** rng.randint(-9, 9)) for _ in range(500)]
    lines = [f"{value!r};a".replace(".", mark) for value in values]
    assert read(saved("\n".join(["x;y", *lines, "NA;a", " 1 ;a"])))["x"] == [*values, None, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,a\n\n2\n", "d.csv: row 4: it has 1 cell, and the header has 2"),
        ("x,y\n1,a\n2,a,b\n3,a\n", "row 3: it has 3 cells"),
        ("x,y\n1,a,b\n2,a,b\n", "row 2: it has 3 cells"),
        ('Title\n\nx,y,z\n1,a,"two\nlines"\n,,\n2,c,\n', 'row 7, column y: "c" is not a state of y'),
        ("x,y\r1,a\rabout 3,a\r", 'row 3, column x: "about 3" is not a number'),
        ("x,y\n1,a\n-inf,a\n", 'row 3, column x: "-inf" is not a finite number'),
        ("x,y\n1e999,a\n", '"1e999" is not a finite number'),
        ("x,y\n1,a\x00\n", r'"a\x00" is not a state'),
        ('x,y\n"1,234",a\n', 'row 2, column x: "1,234" is ambiguous'),
        ("x;y\n1,5;a\n1.234;a\n", 'row 3, column x: "1.234" is ambiguous'),
        ('x,y,z\n"2.345,5",a,0.5\n1.234,a,0.5\n', '"1.234" is ambiguous'),
        ('x,y\n1,a\n2,"a\n3,a\n', "row 3: a quote opens here and is never closed"),
        ('x,y,z\n1,a,"5 in\n2,a,"6 in\n', "row 2: a quote opens here and closes inside a later row"),
        ("x,y, x\n1,a,2\n", "two columns for x: columns 1 (x) and 3 (x)"),
        ("x,Y,ｙ\n1,a,a\n", "two columns for y"),
        ("y,x\na,1\na,2\nTotal,3\n", "row 4: this is a row of totals"),
        ("x,y\n", "there are no rows"),
        ("x,y\n,\n\n", "there are no rows"),
        ("", "there is nothing in this table"),
        (b"x,y\n1,a\n2,\xe9\n", "row 3: this is not UTF-8 text\n  help: name its encoding with --encoding"),
        ("x,y\n1,a\n".encode("utf-16"), "--encoding"),
    ],
)
def test_a_mistake_is_named_with_its_place(saved, text, message):
    with pytest.raises(DataError) as raised:
        read(saved(text), real("x") | discrete(y="ab"))
    assert message in str(raised.value)


def test_a_label_that_looks_like_a_name_makes_no_header(saved):
    for text in ["weather,day\nsun,a\nrain,b\nrain,c\n", "weather,day\nsun,1\nrain,2\n"]:
        assert Dataset(open_source(saved(text)), real("rain")).absent == ("rain",)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Exported,today\nBy,me\n\nx,y\n1.5,a\n2,b\n", {"x": [1.5, 2], "y": ["a", "b"]}),
        (",,x\n0,a,1.5\n1,b,2\n", {"x": [1.5, 2]}),
        (",,Size\nid,y,x\n0,a,1.5\n0,b,2\n", {"id": ["0", "0"], "y": ["a", "b"], "x": [1.5, 2]}),
        ("Sales\nshop,2020,2021\na,1,2\n", {"shop": ["a"], "2020": ["1"], "2021": ["2"]}),
        ("x,y\n\nNA,a\n1,b\n2,b\n", {"x": [None, "1", "2"], "y": ["a", "b", "b"]}),
        ("x,y\n1,a\n\nmany,b\n1,b\n2,b\n", {"x": ["1", "many", "1", "2"], "y": ["a", "b", "b", "b"]}),
        ("x,y\n\nmany,a\n\n1,b\n\n2,b\n", {"x": ["many", "1", "2"], "y": ["a", "b", "b"]}),
    ],
)
def test_the_header_is_found_with_no_names_to_look_for(saved, text, expected):
    assert read(saved(text)) == expected


def test_a_repeated_header_makes_no_labels(saved):
    with pytest.raises(DataError, match='row 4, column y: "y" repeats the header'):
        read(saved("x, y\na,b\nc,d\nx, y\na,d\n"))
    assert read(saved("a,b\na,b\na,a\nb,a\n")) == {"a": [*"aab"], "b": [*"baa"]}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("label", ["a", '5" nail'])
def test_a_blank_line_in_a_lone_column_is_a_missing_cell_unless_it_trails(saved, small_chunks, end, label):
    column = [None, label, *[None] * 20, label, label, None, label]
    text = end.join(["x", *(cell or "" for cell in column), *[""] * 20])
    assert read(saved(text), discrete(x=[label])) == {"x": column}


def test_totals_are_told_from_a_label_in_a_large_file(saved, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**11)
    rows = "loss,n\n" + "none,2\n" * 9000
    assert read(saved(rows + "total,3\n"))["loss"][-1] == "total"
    assert len(read(saved(rows + ",3\n"))["n"]) == 9001
    assert read(saved("loss,n\na,1\nb,2\n,3\n"))["loss"] == ["a", "b", None]
    with pytest.raises(DataError, match=r"row 9002: this is a row of totals \(with no label"):
        read(saved(rows + ",18000\n"))
    with pytest.raises(DataError, match="row 9002: this is a row of totals"):
        read(saved(rows + "total,18000\n"))


@pytest.mark.parametrize(("last", "is_real"), [("0", True), ("-0.5", True), ("07", False), ("-01.5", False)])
def test_a_leading_zero_makes_a_code_among_many_numbers(saved, last, is_real):
    path = saved("\n".join(["x,y", *(f"{row * 7},a" for row in range(30)), ",a", f"{last},a"]))
    if is_real:
        assert read(path)["x"][-1] == float(last)
    else:
        with pytest.raises(DataError, match=f'"{last}" is a word in a column of numbers'):
            read(path)


def test_a_label_may_be_total(saved):
    assert read(saved("loss,n\npartial,1\nnone,1\ntotal,1\n"))["loss"] == ["partial", "none", "total"]


def test_bytes_that_do_not_decode_are_found_far_down_and_in_any_column(saved):
    with pytest.raises(DataError, match="row 20002: this is not UTF-8"):
        read(saved(b"x,note\n" + b"1,a\n" * 20000 + b"1,\xff\n"), real("x"))


@pytest.mark.parametrize("seed", range(15))
def test_awkward_cells_agree_with_the_csv_module_in_blocks_and_parts(saved, small_chunks, seed):
    rng = random.Random(seed)
    labels = [
        "a",
        "b,c",
        'say "x"',
        '"',
        "one\ntwo",
        'x,"\r\n",y',
        "p;q",
        "é\tè",
        "end\n\n,\n",
        '5" nail' if seed % 2 else "nail",
    ]
    rows = [rng.choices(labels, k=3) for _ in range(60)]
    text, lines = io.StringIO(newline=""), []
    style = {"delimiter": rng.choice(",;\t"), "quoting": rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])}
    writer = csv.writer(text, **style)
    for row in [list("xyz"), *rows]:
        text.write("\r\n" * (rng.random() < 0.1))
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow(row)
    path = saved(text.getvalue().replace('"5"" nail"', '5" nail'))
    dataset = Dataset(open_source(path), discrete(x=labels, y=labels, z=labels))
    parts = pickle.loads(pickle.dumps(dataset.parts()))
    assert len(parts) > 1
    assert cells(dataset) == cells(*parts) == dict(zip("xyz", map(list, zip(*rows))))
    batches = [batch for part in parts for batch in part.batches()]
    places = [batch.error(row, "").problems[0].cause for batch in batches for row in range(batch.count)]
    assert places == [f"row {line}: " for line in lines[1:]]


@pytest.mark.parametrize("seed", range(10))
def test_any_bytes_give_rows_or_an_error(saved, seed):
    rng = random.Random(seed)
    for _ in range(40):
        text = "".join(
            rng.choices(['"', ",", ",", ";", "\t", "\n", "\n", "\r", " ", "x", "1", ".", "\ufeff", "\0"], k=25)
        )
        try:
            found = read(saved(text))
        except DataError:
            continue
        assert len({len(column) for column in found.values()}) <= 1


@pytest.mark.parametrize("seed", range(4))
def test_parsing_in_bulk_agrees_with_parsing_row_by_row(saved, monkeypatch, seed):
    def outcome(text):
        try:
            batches = list(Dataset(open_source(saved(text)), discrete(x="ab,"), unknown="missing").batches())
        except DataError as error:
            return str(error)
        return [(one.columns["x"][row], str(one.error(row, ""))) for one in batches for row in range(one.count)]

    rng, texts = random.Random(seed), []
    kinds = ["a", "a", "b", "", "", " ", '""', '","', '"a"', '"\n"', '"a\r\n\r\n"', '""""', ' "b"', 'a"']
    for _ in range(50):
        width = rng.randint(1, 3)
        rows = [",".join(rng.choices(kinds, k=width * (rng.random() < 0.8))) for _ in range(rng.randint(1, 5))]
        texts.append(rng.choice(["\n", "\r\n", "\r"]).join([",".join("xyz"[:width]), *rows]))
    in_bulk = list(map(outcome, texts))
    monkeypatch.setattr(delimited.Delimited, "_in_bulk", lambda *arguments: None)
    assert list(map(outcome, texts)) == in_bulk


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_encodings(saved, small_chunks, encoding):
    text = "色泽,类别\n" + "青绿,好瓜\n乌黑,坏瓜\n" * 20
    assert read(saved(text.encode(encoding)), encoding=encoding)["色泽"] == ["青绿", "乌黑"] * 20


def test_gzip(saved):
    packed = gzip.compress(CLEAN.encode())
    assert read(saved(packed, "d.CSV.GZ")) == CELLS
    with pytest.raises(DataError, match="damaged"):
        read(saved(packed[:-9], "d.csv.gz"))


def test_standard_input_can_be_read_again_and_sent_in_parts(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(EUROPEAN.encode())))
    source = open_source("-")
    assert read(source) == read(source) == CELLS
    assert cells(*pickle.loads(pickle.dumps(Dataset(source, FISH).parts()))) == CELLS


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="pipes have no paths here")
def test_a_pipe_by_its_path():
    reading, writing = os.pipe()
    with open(writing, "w") as pipe:
        pipe.write(CLEAN)
    with open(reading):
        assert read(f"/dev/fd/{reading}") == CELLS


def test_several_files_may_differ_in_form_and_order(saved):
    files = [saved(CLEAN), saved("Fish;note;light;length\nsalmon;x;1,5;2\n", "e.csv")]
    assert read(files, FISH) == {name: [*CELLS[name], last] for name, last in zip(CELLS, [2, 1.5, "salmon"])}
    with pytest.raises(DataError, match=r"f.csv: there is no column light, as there is in .*d.csv"):
        read([*files, saved("fish,length\nperch,1\n", "f.csv")], FISH)
    with pytest.raises(DataError, match=r"f.csv: row 2, column fish"):
        read([*files, saved("fish,length,light\npike,1,1\n", "f.csv")], FISH)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("nowhere.csv", {}, "nowhere.csv: cannot read this file"),
        (os.path.dirname(__file__), {}, "no Parquet files in this folder"),
        ("nowhere*.csv", {}, "no file matches"),
        ({"a": [1]}, {"columns": "b"}, "names its columns itself"),
        (__file__, {"columns": ""}, "needs the names"),
        (__file__, {"columns": 3}, "needs the names"),
        ([], {}, "no data files"),
        (["-", "-"], {}, "only once"),
        (3, {}, "cannot take int as data"),
        ([{"a": 1}], {}, "cannot take list as data"),
        (__file__, {"encoding": "klingon"}, "there is no encoding 'klingon'"),
        (__file__, {"encoding": "hex"}, "there is no encoding 'hex'"),
        ("survey.dta", {}, "a .dta file cannot be read"),
        ({"a": [1]}, {"sheet": "one"}, "only a workbook has sheets"),
    ],
)
def test_what_cannot_be_opened(data, options, message):
    with pytest.raises(DataError, match=message):
        open_source(data, ReadOptions(**options))


@pytest.mark.parametrize(
    "texts",
    [
        ["x;y\n" + "1,234;2.5\n" * 600 + "0,5;2.5\n"],
        ["x;y\n" + "1;2\n" * 600 + "1,234;2\n" + "1;2\n" * 50 + "0.5;2\n"],
        ["x\ty\n" + "1.234\t2\n" * 600 + "0,5\t2\n"],
        ["x;y\n1,234;2.5\n", "x;y\n1,234;2\n"],
        ["x;y\n0.5;2\n", "x;y\n1,234;2\n"],
    ],
)
def test_a_column_is_not_read_with_two_decimal_marks(saved, small_chunks, texts):
    paths = [saved(text, f"{number}.csv") for number, text in enumerate(texts)]
    with pytest.raises(DataError, match="is ambiguous"):
        read(paths, real("x"))


def test_parts_are_not_read_with_two_decimal_marks(saved, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8)
    monkeypatch.setattr(delimited, "KEPT_BYTES", 0)
    with pytest.raises(DataError, match="is ambiguous"):
        Dataset(open_source(saved("x;y\n" + "1,234;2.5\n" * 6000 + "0,5;2.5\n")), real("x")).parts()


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["x;y\n" + "1,234;2.5\n" * 600 + "0,5;2.5\n"], [1.234] * 600 + [0.5]),
        (["x;y\n1,200;a\n1,200,000;b\n"], [1200, 1_200_000]),
        (["x,y\n1.234,a\n", "x;y\n1,234;a\n0,5;a\n"], [1.234, 1.234, 0.5]),
    ],
)
def test_a_column_shows_its_decimal_mark_anywhere(saved, texts, expected):
    assert read([saved(text, f"{number}.csv") for number, text in enumerate(texts)], real("x"))["x"] == expected


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["12.5%", "-7 %", "0", "110%"], [0.125, -0.07, 0, 1.1]),
        (["12,5%", "1,234%"], [0.125, 0.01234]),
        (["$1,234.50", "-$5", "$-5", "($2.25)", "7", "$1,234"], [1234.5, -5, -5, -2.25, 7, 1234]),
        (["1.234,5 €", "€3", "2,5\xa0€"], [1234.5, 3, 2.5]),
        (["R$ 4,5"], [4.5]),
    ],
)
def test_percentages_and_prices(saved, written, expected, repeats):
    text = "x\ty\n" + "".join(f"{cell}\ta\n" for cell in written * repeats)
    assert read(saved(text), real("x"))["x"] == expected * repeats


@pytest.mark.parametrize("form", ["{}%", "${}", "£{}"])
def test_many_distinct_amounts_are_real(saved, form):
    values = [number * 1.25 for number in range(200)]
    found = read(saved("x,y\n" + "".join(f"{form.format(value)},a\n" for value in values)))["x"]
    assert found == pytest.approx([value / (100 if "%" in form else 1) for value in values], rel=1e-15)


@pytest.mark.parametrize("written", [["12%", "13"], ["0.12", "13%"], ["$5", "€5"], ["$5", "5%"]])
def test_a_column_has_one_unit(written):
    with pytest.raises(DataError, match=r"row 1, column x: .* is not in the unit"):
        read({"x": written}, real("x"))


@pytest.mark.parametrize(
    "text",
    [
        "6,148,33.6\n7,145,35.1\n8,142,36.6\n",
        "5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,versicolor\n",
        "y,n,red\nn,n,blue\ny,y,red\n",
        "2024-01-02,rain\n2024-01-03,sun\n2024-01-04,rain\n",
        "1.5 2\n2.5 3\n0.5 1\n",
        "?,1.5\n2,2.5\n3,0.5\n",
    ],
)
def test_a_row_of_data_is_no_header(saved, text):
    path, names = saved(text), list("abc"[: len(text.split("\n")[0].replace(" ", ",").split(","))])
    for variables in (None, real("a")):
        with pytest.raises(DataError, match=r"row 1: this looks like data(.|\n)*--columns"):
            read(path, variables)
    assert read(path, columns=names) == read(saved(",".join(names) + "\n" + text.replace(" ", ","), "e.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n1,0,1\n2,1,0\n",
        "shop,2020,2021\na,1990,2000\nb,2100,2050\n",
        "400,410\n0.1,0.2\n0.3,0.1\n",
        "milk,tea\nmilk,\n,tea\n",
    ],
)
def test_a_header_may_look_like_data(saved, text):
    assert list(read(saved(text))) == text.split("\n")[0].split(",")


def test_columns_name_every_file_and_part(saved, small_chunks):
    paths = [saved("# exported\n" + "1,x\n" * 60), saved('A;"b, c"\n2;y\n', "e.csv")]
    dataset = Dataset(open_source(paths, ReadOptions(columns='a, "b, c"')), real("a") | discrete(**{"b, c": "xy"}))
    assert cells(dataset) == cells(*dataset.parts()) == {"a": [1] * 60 + [2], "b, c": ["x"] * 60 + ["y"]}
    assert read(saved("1,5\n2,5\n"), columns="a") == {"a": [1.5, 2.5]}
    with pytest.raises(DataError, match="row 1: it has 2 cells, and --columns has 3 names"):
        read(saved("1,x\n2,y\n"), columns="a,b,c")
    with pytest.raises(DataError, match="row 1: this seems to be a header"):
        read(saved("sky,play\n" + "sun,no\nrain,yes\n" * 9), columns="a,b")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "rows", [["x,fine", 'y,"', 'x,"'], ["x,fine", '",a', "y,b", '",c'], ["x,fine", 'y, "', 'x, " ']]
)
def test_ditto_marks_swallow_no_rows(saved, rows, end):
    with pytest.raises(DataError, match=r"row 3: a lone \" would swallow(.|\n)*ditto"):
        read(saved(end.join(["a,note", *rows, "x,late"])), discrete(a="xy"), unknown="missing")


def test_a_cell_may_start_and_end_with_a_line_end(saved):
    assert read(saved('a,note\nx,"\nfine\n"\ny,late\n'), discrete(a="xy")) == {"a": ["x", "y"]}


@pytest.mark.parametrize(
    ("rows", "row"),
    [
        ("n,a,10\nn,b,12\nSubtotal,,22\ns,a,7\ns,b,9\nSubtotal,,16", 4),
        ("n,a,10\nn,b,12\nn Total,,22\ns,a,7\ns,b,9\ns Total,,16\nGrand Total,,38", 4),
        ("n,a,10\nn,b,12\nn,total,22\ns,a,7\ns,total,7", 4),
        ("n,a,10\nn,b,12\ns,a,7\ns,b,9\n,,38\n,,\n", 6),
        ("n,a,10\nn,b,12\nAll,,22", 4),
        ("Total,,38\nn,a,10\nn,b,12\ns,a,16", 2),
        ("n,a,$1.5\nn,b,$2\n合计,,$3.5\n\nSource: us,,", 4),
    ],
)
def test_totals_are_found_anywhere_and_in_unread_columns(saved, rows, row):
    with pytest.raises(DataError, match=f"row {row}: this is a row of totals"):
        read(saved("region,kind,n\n" + rows), real("n"))


@pytest.mark.parametrize("seed", range(5))
def test_cases_that_are_labelled_total_are_kept(saved, monkeypatch, seed):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**11)
    rng = random.Random(seed)
    kinds = rng.choices(["total", "subtotal", "partial", "none"], k=4000)
    rows = [f"{kind},{rng.randint(0, 3)},{rng.randint(1, 9) * (50 if kind == 'total' else 1)}\n" for kind in kinds]
    assert read(saved("loss,n,cost\n" + "".join(rows)))["loss"] == kinds


SPACED = {
    "aligned": "length  light  fish\n   1.5   2     perch\n   3     0.25  salmon\n   4.5   NA    perch \n",
    "from R": '"length" "light" "fish"\n"1" 1.5 2 "perch"\n"2" 3 0.25 "salmon"\n"3" 4.5 NA "perch"\n',
    "decimal commas": "length light fish\r\n1,5 2 perch\r\n\r\n3 0,25 salmon\r\n4,5 ? perch",
    "a title": "Catch log of the lake\n\nlength light fish\n1.5 2 perch\n3 0.25 salmon\n4.5 ? perch\n",
}


@pytest.mark.parametrize("form", SPACED)
def test_cells_parted_by_spaces(saved, form):
    assert read(saved(SPACED[form]), FISH) == read(saved(SPACED[form])) == CELLS


def test_spaces_in_cells_part_nothing(saved):
    assert read(saved("the sky\nlight rain\nclear sky\n"), discrete(**{"the sky": ["light rain", "clear sky"]})) == {
        "the sky": ["light rain", "clear sky"]
    }
    assert list(read(saved("sky\nlight rain\nclear sky\n"))) == ["sky"]
    assert list(read(saved("a, b\nx, 1\ny, 2\n"))) == list(read(saved("a\tb\nx y\t1\ny z\t2\n"))) == ["a", "b"]
    assert list(read(saved("Survey of 2024\nfull name\tage\nJo Bo\t3\nAl Bo\t4\n"))) == ["full name", "age"]
    assert list(read(saved("a; b,\n1 2\n"))) == ["a;", "b,"]
    assert read(saved('1.5   8\t"a b"\n2.5   6\t"c"\n'), columns="x,y,z")["z"] == ["a b", "c"]
    with pytest.raises(DataError, match='row 4, column a: "z"'):
        read(saved("a b\n\nx 1\nz 2\n"), discrete(a="x"))


ARFF = """% Days, at random
@RELATION 'some days'
@attribute sky {sunny, 'light, rain', "it's \\"fog\\"", snow}  % a comment
@attribute 'wind speed' NUMERIC
@attribute grade{3,2,1}

@DATA
sunny, 3.5, 1
'light, rain',?,2 % 50%
% no row
'it\\'s "fog"',1.234,2
{1 2, 2 1}
{0 'light, rain'}
"""


@pytest.mark.parametrize("name", ["d.arff", "d.txt"])
def test_arff(saved, name):
    sky = ["sunny", "light, rain", 'it\'s "fog"', "sunny", "light, rain"]
    path = saved(ARFF, name)
    assert read(path) == {"sky": sky, "wind speed": [3.5, None, 1.234, 2, 0], "grade": [*"12213"]}
    variables = discover_schema(open_source(path), {}).variables
    assert (variables["sky"].states, variables["grade"].states) == ((*sky[:3], "snow"), ("3", "2", "1"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF + "sunny,1\n", "row 14: it has 2 cells"),
        (ARFF + "sunny,1,yes,{5}\n", "row 14: it ends in an instance weight"),
        (ARFF + "{1 2}, {0.5} % sparse\n", "(?s)instance weight.*--weight"),
        (ARFF + "{7 1}\n", "row 14: 7 1 is not an attribute's index"),
        (ARFF.replace("NUMERIC", "relational"), "row 4: cannot read this as ARFF"),
        (ARFF.partition("@DATA")[0], "no @data line"),
        (ARFF.partition("sunny, 3.5")[0], "there are no rows"),
    ],
)
def test_mistakes_in_arff(saved, text, message):
    with pytest.raises(DataError, match=message):
        read(saved(text, "d.arff"))


def test_a_star_in_a_path(saved, tmp_path):
    for number in (10, 9, 1):
        saved(f"x\n{number}.5\n", f"[a]{number}.csv")
    assert read(tmp_path / "[a]*.csv") == {"x": [1.5, 9.5, 10.5]}


@pytest.mark.parametrize("decimal", [".", ",", ".,", ""])
def test_amounts_are_read_in_bulk_as_they_are_one_by_one(decimal):
    amounts = ["5", "-5", "007", "1.234", "1,234", "0,123", "1.234,5", "1,234.5", "1.234.567", "12,34.5", "1_234,5"]
    befores, afters = ("", "€", "$ ", " "), ("", "\xa0€", "%", "e2", "e2%")
    texts = [before + amount + after for before in befores for amount in amounts for after in afters]
    wanted = [float(plain_number(text.strip(), decimal) or "nan") for text in texts]
    np.testing.assert_array_equal(as_numbers(pa.array(texts), decimal, padded=False), wanted)
