import itertools
import pickle

import numpy as np
import pytest

from bnlang import BnError, Interpreter, TooLarge
from bnlang.core import Kind
from bnlang.language import read_model
from bnlang.language.parser.statements import is_complete
from bnlang.language.reading import check_model
from bnlang.queries import REGISTRY
from tests.language.networks import KEYWORDS, summary


def network_of(text):
    return read_model(text).network


@pytest.mark.parametrize(
    ("cell", "wanted"),
    [
        ("P(a) = [0.7, rest]", [0.7, 0.3]),
        ("P(a) = [8/17, rest,]", [8 / 17, 9 / 17]),
        ("P(a) = [.25, 75E-2]", [0.25, 0.75]),
        ("P(a) = [1 - 2*0.125, +1/2/2]", [0.75, 0.25]),
        ("P(a) = {y: 1}", [0, 1]),
        ("P(a) = {\n y: rest,  # most\n n: 0.1\n}", [0.1, 0.9]),
        ("P(a) = y", [0, 1]),
        ("P(a=y) = 0.9999999999", [1e-10, 0.9999999999]),
        ("P(a=n) = 1", [1, 0]),
        ("P(a) = [1e-300, rest]", [1e-300, 1]),
        ("P(a) = [0.4999999, 0.4999999]", [0.5, 0.5]),
        ("P(a) = counts [2, 0]", [0.75, 0.25]),
        ("P(a) = counts {y: 3}\nprior laplace 0", [0, 1]),
        ("prior bdeu 4\nP(a) = counts [0.5, 3.5]", [2.5 / 8, 5.5 / 8]),
        ("P（a）＝【０．２５，rest】\u3000＃ “注", [0.25, 0.75]),
        ("P(a) = ｛“n”：1｝", [1, 0]),
    ],
)
def test_cells(cell, wanted):
    assert network_of(f"var a in {{n, y}}\n{cell}").probabilities("a").tolist() == wanted


@pytest.mark.parametrize("others", ["0.1, 0.2, 0.7", "1/3, 1/3, 1/3", "0.3, 0.6, 0.1"])
def test_rest_is_exactly_zero_where_nothing_is_left(others):
    assert network_of(f"var a in {{1, 2, 3, 4}}\nP(a) = [{others}, rest]").probabilities("a")[3] == 0


@pytest.mark.parametrize(
    ("text", "states"),
    [
        ("{0, -1, 2.50, 007, 7}", ("0", "-1", "2.50", "007", "7")),
        (r'{"a\tb", "\u00e9", "，", “x y”}', ("a\tb", "é", "，", "x y")),
        ("{e\u0301, बारिश, 温度１}", ("é", "बारिश", "温度１")),
        ("{\n var, in,\n else, real,\n}", ("var", "in", "else", "real")),
        ("bins [12, 24]", ("<12", "12..24", ">=24")),
        ("bins []", ("all",)),
    ],
)
def test_states(text, states):
    assert network_of(f"var a in {text}").variables["a"].states == states


def test_a_state_has_many_spellings():
    network = network_of('var a, b in {1, 0}\nP(b | a) {\n 0.0: "1"\n "1": 0e0\n}')
    assert network.probabilities("b").tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("text", "parents"),
    [
        ("w, m -> p -> r, f", {"w": "", "m": "", "p": "wm", "r": "p", "f": "p"}),
        ("b -> a\nvar c\nc -> a\nb -> a", {"b": "", "a": "bc", "c": ""}),
        ("a -> b\nvar b, a", {"b": "a", "a": ""}),
        ("k, j -> *\nvar a\na -> b", {"k": "", "j": "", "a": "kj", "b": "kja"}),
        ("a, b -> c\nP(c | b, a) = ?", {"a": "", "b": "", "c": "ba"}),
        ("k -> *\nP(x, y, z | k) = ?", {"k": "", "x": "k", "y": "kx", "z": "kxy"}),
        ("var a, b\nb -> c\nvar c", {"a": "", "b": "", "c": "b"}),
    ],
)
def test_order_of_variables_and_parents(text, parents):
    assert [(name, "".join(found)) for name, found in network_of(text).parents.items()] == list(parents.items())


@pytest.mark.parametrize("word", KEYWORDS)
def test_words_of_the_language_are_names_too(word):
    text = """network @
        var @, b in {@, y}
        @ -> b
        P(@) = @
        P(b | @) {
          @=@: @
          @ in {y}: {@: 1}
        }
        loss @ {
          @: [0, 1]
        }
        assert P(@=@ | do(b=@)) ~= 1"""
    network = network_of(text.replace("@", word))
    assert network.name == word
    assert network.probabilities("b").tolist() == [[1, 0], [1, 0]]


@pytest.mark.parametrize("seed", range(30))
def test_the_first_matching_row_wins(seed):
    rng, combinations = np.random.default_rng(seed), list(itertools.product(range(4), repeat=3))
    wanted, rows = {}, []
    for row in range(12):
        allowed = {axis: set(rng.choice(4, rng.integers(1, 4)).tolist()) for axis in rng.choice(3, 2).tolist()}
        new = [one for one in combinations if one not in wanted and all(one[axis] in allowed[axis] for axis in allowed)]
        if new:
            wanted |= dict.fromkeys(new, row)
            rows.append(",\n".join(f"{'abc'[axis]} in {states}" for axis, states in allowed.items()) + f": {row}")
    rows += ["else: 12"] * (len(wanted) < len(combinations))
    text = f"var a, b, c in {set(range(4))}\nvar d in {set(range(13))}\nP(d | a, b, c) {{\n" + "\n".join(rows) + "}"
    table = network_of(text).probabilities("d")
    assert [table[one].argmax() for one in combinations] == [wanted.get(one, 12) for one in combinations]


def test_normals():
    text = 'var x, "a b", y in real\nP(y | x, "a b") = normal(-x + 1 - "a b"/4 + 3*x*-1 + 1/2, sd=3, n=5)'
    table = network_of(text).tables["y"]
    assert (table.mean.tolist(), table.slopes.tolist(), table.cov.tolist(), table.n) == ([1.5], [[-4, -0.25]], [[9]], 5)


def test_the_members_of_an_open_joint_table_are_real():
    assert [one.kind for one in network_of("P(x, y | k) = ?").variables.values()] == [Kind.REAL, Kind.REAL, Kind.OPEN]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_line_ends_and_a_byte_order_mark(line_end):
    text = "\ufeffvar a, b in {n, y} # c\n\nP(b | a) {\n n: n\n y: [0.5, 0.5]\n}\n".replace("\n", line_end)
    assert network_of(text).probabilities("b").tolist() == [[1, 0], [0.5, 0.5]]
    with pytest.raises(BnError, match=r"^<text>:5:5: .*\n   5 \|  y: \[0.5, 0.6\]\n"):
        network_of(text.replace("0.5]", "0.6]"))


@pytest.mark.parametrize("slip", ["gras", "grasss", "glass", "garss", "Grass", "grsas", "rass"])
def test_a_name_one_slip_from_a_variable_with_no_edges(slip):
    with pytest.raises(BnError, match="did you mean grass"):
        network_of(f"var grass\nrain -> {slip}")
    assert slip in network_of(f"var grass, {slip}\nrain -> {slip}").variables
    assert slip in network_of(f"var grass\nrain -> {slip}, grass").variables


@pytest.mark.parametrize("other", ["gra", "ssarg", "rassg", "gloss", "sgras"])
def test_a_name_two_slips_away_is_another_variable(other):
    assert other in network_of(f"var grass\nrain -> {other}").variables


def test_a_long_table_and_a_mistake_deep_in_it():
    states = ", ".join(f"s{i}" for i in range(2500))
    rows = [f"  s{i}: [{i / 4096}, {1 - i / 4096}]" for i in reversed(range(2500))]
    text = f"var a in {{{states}}}\nvar b in {{n, y}}\nP(b | a) {{\n" + "\n".join(rows) + "\n}"
    assert network_of(text).probabilities("b")[:, 0].tolist() == [i / 4096 for i in range(2500)]
    with pytest.raises(BnError, match=r"^<text>:1479:10: these probabilities sum to 1.1,") as caught:
        network_of(text.replace("[0.25,", "[0.35,"))
    assert len(caught.value.problems) == 1


@pytest.mark.parametrize(
    "rows",
    [
        "n, n: n\nn: n\ny, n, y: y\ny, y: y",
        "n, n: [1]\nn, y: [0, 1, 0]\nelse: y",
        "n, n: [1e-999, 1]\nelse: y",
        "n, n: counts [1e999, 1]\nelse: counts [1, 1]",
        "n, n: counts [-1, 1]\nelse: counts [1, 1]",
        "n, n: [0.5 0.5]\nelse: y",
        "n, n: [rest, rest]\nelse: y",
        "n, n: [2, rest]\nelse: y",
        "n, n: counts [1, rest]\nelse: counts [1, 1]",
        "n, n: n\nn, n: y\nelse: y",
        "n, n: n\nn, y: n\ny, n: n\ny, y: n\nelse: y",
        "else: y\nn, n: n",
        "n, n: normal(mean=0, var=1)\nelse: y",
    ],
)
def test_bulk_decoding_lets_no_mistake_through(rows):
    with pytest.raises(BnError, match=r"^<text>:[3-7]:"):
        network_of(f"var a, b, c in {{n, y}}\nP(c | a, b) {{\n{rows}\n}}")


def names(count):
    return ", ".join(f"x{i}" for i in range(count))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (f"var c, {names(40)} in {{n, y}}\nP(c | {names(40)}) = [0.5, 0.5]", r"10\^8"),
        (f"var c, {names(61)} in {{n}}\nP(c | {names(61)}) = n", "may have 60"),
        (f"var c in real\nvar {names(40)} in {{n, y}}\nP(c | {names(40)}) = normal(0, sd=1)", r"10\^8"),
        (f"var c in {{{names(100_001)}}}", "100,000"),
        (f"var c in {{{'a, ' * 2_000_000}}}", "100,000"),
        (f"{names(4000)} -> {names(4000).replace('x', 'y')}", r"10\^7"),
    ],
    ids=["cells", "parents", "normals", "states", "millions of states", "edges"],
)
def test_limits(text, limit):
    with pytest.raises(TooLarge, match=limit):
        network_of(text)


def wide(child, cell="n"):
    """A table of 2^26 cells, which as one cell for all rows takes no memory."""
    return f"P({child} | {names(25)}) = {cell}\n"


WIDE = f"var a, b, c, {names(25)} in {{n, y}}\n"


def test_the_limit_on_cells_is_for_all_tables_together():
    with pytest.raises(TooLarge, match=r"^<text>:3:1: with the table of b, .* 134,217,728 cells in all") as caught:
        network_of(WIDE + wide("a") + wide("b") + wide("c"))
    assert len(caught.value.problems) == 1


def test_loss_blocks_count_towards_the_limit_on_cells():
    rows = "".join(f"  act{i}: {{}}\n" for i in range(4000))
    with pytest.raises(TooLarge, match="in all"):
        network_of(f"{WIDE}{wide('a')}var d in {{{names(10_000)}}}\nloss d {{\n{rows}}}")


def test_the_limit_on_cells_holds_across_an_interpreters_runs():
    interpreter = Interpreter()
    for text in (WIDE + wide("a"), wide("a", "y"), "P(a) = ?", wide("b")):  # what is replaced makes room
        interpreter.run(text)
    with pytest.raises(TooLarge, match="in all"):
        interpreter.run(wide("c"))
    interpreter.run("P(c) = y")


def test_the_checker_returns_its_tree_and_diagnostics():
    text = "var a, b in {n, y}\nP(b | a) = [0.5, 0.6]\nP(a = y\nP(a) = y"
    statements, network, diagnostics = check_model(text)
    assert [type(statement).__name__ for statement in statements] == ["Declaration", "TableText", "Broken", "TableText"]
    assert (list(network.tables), network.parents["b"]) == (["a"], ("a",))
    assert [(text[slice(*one.span)], one.problem.place.line) for one in diagnostics] == [("[0.5, 0.6]", 2), ("(", 3)]


@pytest.mark.parametrize("text", ["what?\n" * 100, f"var c in {{{names(100_001)}}}", "\0"], ids=len)
def test_the_checker_does_not_raise_when_it_gives_up(text):
    assert check_model(text).diagnostics


def test_a_document_pickles():
    document = read_model("var a in {n, y}\nP(a) = y\nP(a=y)", registry=REGISTRY)
    copy = pickle.loads(pickle.dumps(document))
    assert summary(copy.network) == summary(document.network)
    assert copy.queries(copy.network) == document.queries(document.network)


@pytest.mark.parametrize(
    ("text", "complete"),
    [
        ("", True),
        ("P(a | b) {", False),
        ("P(a | b) {\n n: [1, 0]\n", False),
        ("P(a | b) {\n n: [1, 0]\n}", True),
        ("var a in ｛n，", False),
        ('var "{" # (', True),
        ("P(a | b) {\n n: [1, 0)", True),
        ('P("a)', True),
    ],
)
def test_is_complete(text, complete):
    assert is_complete(text) is complete


def test_one_letter_is_no_slip_for_another():
    assert list(read_model("var a, b\nc -> d").network.variables) == ["a", "b", "c", "d"]
