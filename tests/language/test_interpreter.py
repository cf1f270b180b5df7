import random
from contextlib import suppress

import pytest

import bnlang
from bnlang import BnError, ImpossibleEvidence, Interpreter
from bnlang.language.interactive import edit
from bnlang.queries.common.asserts import Verdict
from tests.language.networks import summary

START = """# Two coins
var a, b in {n, y}
a -> b
P(a) = [0.2, 0.8]  # fair enough
P(b | a) {
  n: n
  y: [0.5, 0.5]
}
loss a { go: [1, 0] }
assert P(b=y) ~= 0.4
"""


@pytest.fixture
def interpreter():
    return Interpreter(bnlang.loads(START))


def values(results):
    return [result.value for result in results]


def test_statements_add_up():
    interpreter = Interpreter()
    assert interpreter.run("var a in {x, y}") == interpreter.run("") == []
    assert values(interpreter.run("P(a=x)\nP(a) = [0.2, rest]")) == [0.2]
    assert interpreter.model.dumps() == "var a in {x, y}\nP(a) = [0.2, rest]\n"


@pytest.mark.parametrize(
    ("entries", "text"),
    [
        (["# about all", "\n", "# about a", "var a"], "# about all\n\n# about a\nvar a\n"),
        (["var a,b in{n}", "P(a|b){\nn:n}", "P(b)=n"], "var a, b in {n}\n\nP(a | b) {\n  n: n\n}\n\nP(b) = n\n"),
    ],
)
def test_what_is_typed_is_laid_out(entries, text):
    interpreter = Interpreter()
    for entry in entries:
        interpreter.run(entry)
    assert interpreter.model.dumps() == text


def test_a_redefinition_replaces_within_a_run_too(interpreter):
    before = interpreter.model
    assert values(interpreter.run("P(a) = y\nP(b=y)\nP(a) = n\nP(b=y)")) == [0.5, 0]
    assert interpreter.model.dumps() == START.replace("[0.2, 0.8]", "n")
    assert before.dumps() == START


def test_running_the_same_text_again_loses_nothing(interpreter, caplog):
    before = summary(interpreter.model.network)
    interpreter.run(START)
    interpreter.run("var a in {n, y}\na -> b")
    assert summary(interpreter.model.network) == before
    assert interpreter.model.dumps().count("#") == START.count("#")
    assert not caplog.text


def test_typed_comments_and_asserts_are_kept_once():
    interpreter = Interpreter()
    for _ in range(2):
        interpreter.run("# a coin\nvar a in {n, y}\nP(a) = [0.2, rest]  # bent\nP(a)\nassert P(a=y) > 0.5\n# the end")
    wanted = "# a coin\nvar a in {n, y}\nP(a) = [0.2, rest]  # bent\nassert P(a=y) > 0.5\n# the end\n"
    assert interpreter.model.dumps() == wanted
    assert [verdict.passed for verdict in interpreter.model.check()] == [True]


def test_an_assert_that_no_longer_fits_becomes_a_comment(interpreter, caplog):
    interpreter.run("var b in {no, yes}")
    text = interpreter.model.dumps()
    assert all(line in text for line in ["# Two coins\n", "# fair enough\n", "\n# assert P(b=y) ~= 0.4\n"])
    assert "kept as a comment" in caplog.text


def test_asserts_give_verdicts(interpreter):
    verdicts = interpreter.run("assert P(a=y) > 0.5\nassert independent(a, b)")
    assert [(type(verdict), verdict.passed) for verdict in verdicts] == [(Verdict, True), (Verdict, False)]


@pytest.mark.parametrize(
    ("text", "dropped", "parents"),
    [
        ("var a in {y, n}", "the table P(a), the table P(b | a), the loss block of a", {"a": (), "b": ("a",)}),
        ("var b in {y, n}", "the table P(b | a)", {"a": (), "b": ("a",)}),
        ("c -> b", "the table P(b | a)", {"a": (), "b": ("a", "c"), "c": ()}),
        ("P(b) = n", "the edge a -> b", {"a": (), "b": ()}),
        ("P(b) = ?\nP(a | b) = n", "the edge a -> b", {"a": ("b",), "b": ()}),
        ("var c in {n}\nc -> b\nP(b | c, a) = n", "", {"a": (), "b": ("c", "a"), "c": ()}),
        ("root -> *", "the table P(a), the table P(b | a)", {"a": ("root",), "b": ("a", "root"), "root": ()}),
    ],
)
def test_what_no_longer_fits_is_dropped_and_named(interpreter, caplog, text, dropped, parents):
    interpreter.run(text)
    model = interpreter.model
    assert [text.partition(": ")[2] for text in caplog.messages if "dropped" in text] == [dropped] * bool(dropped)
    assert model.network.parents == parents
    assert summary(bnlang.loads(model.dumps()).network) == summary(model.network)


def test_a_misspelt_name_is_caught_across_runs():
    interpreter = Interpreter()
    interpreter.run("var rain, grass in {no, yes}")
    with pytest.raises(BnError, match="did you mean grass"):
        interpreter.run("rain -> gras")
    interpreter.run("rain -> grass")
    interpreter.run("rain -> brass, drain")


def test_a_joint_table_outlives_its_parents_states():
    interpreter = Interpreter()
    interpreter.run("var k in {a}\nvar x, y in real\nP(x, y | k) = normal(mean=[0, 0], cov=[[1, 0], [0, 1]])")
    interpreter.run("var k in {a, b}")
    assert "P(x, y | k) = ?" in interpreter.model.dumps()


def test_a_table_for_one_member_breaks_up_a_joint_table(caplog):
    interpreter = Interpreter()
    interpreter.run("var x, y in real\nP(x, y) = normal(mean=[0, 0], cov=[[1, 0], [0, 1]])")
    interpreter.run("P(x) = normal(0, sd=1)")
    assert interpreter.model.network.parents == {"x": (), "y": ()}
    assert "the table P(x, y)" in caplog.text


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("var c in {n}\nP(a) = y\nP(nothing)", BnError, "no variable nothing"),
        ("prior bdeu 3\nP(a) = n\nP(a | b=y)", ImpossibleEvidence, "impossible"),
        ("b -> c -> a", BnError, "a -> b -> c -> a"),
        ("b -> b\nP(b)", BnError, "b -> b"),
        ("let a = 1", BnError, "both a constant and a variable"),
        ("var a in {n, n}\nP(a)", BnError, "twice"),
        (None, BnError, "text"),
    ],
)
def test_a_run_that_fails_changes_nothing(interpreter, caplog, text, error, message):
    with pytest.raises(error, match=message):
        interpreter.run(text)
    assert interpreter.model.dumps() == START
    interpreter.run("var c in {n}\nP(c | b) = n")
    assert values(interpreter.run("P(b=y | c=n)")) == [pytest.approx(0.4)]
    assert not caplog.text


def test_it_starts_from_a_model_without_text():
    interpreter = Interpreter(bnlang.from_arrays({"a": [0, 1]}, {"a": [0.5, 0.5]}))
    assert values(interpreter.run("var b in {n, y}\nP(b=y | a) {\n0: 0\n1: 1/2\n}\nP(b=y)")) == [0.25]
    with pytest.raises(BnError, match="starts from a Model"):
        Interpreter("weather.bn")


@pytest.mark.parametrize("indexed", ["", "var z[1..2]"])
@pytest.mark.parametrize(
    ("typed", "parents"), [("c -> b", ("a", "c")), ("var a in {n, m, y}", ("a",)), ("P(b | c) = y", ("c",))]
)
def test_a_table_that_goes_leaves_its_comments_and_the_edges_that_still_hold(indexed, typed, parents):
    interpreter = bnlang.Interpreter()
    interpreter.run(f"var a, b, c in {{n, y}}\n{indexed}\nP(b | a) {{\n  n: y  # why\n  y: n\n}}")
    with pytest.raises(BnError, match=r"<input>:1:.*cycle"):
        interpreter.run("b -> a")
    interpreter.run(typed)
    saved = interpreter.model.dumps()
    assert bnlang.loads(saved).network.parents["b"] == parents
    assert "# why" in saved


@pytest.mark.parametrize("later", ["var c", "c -> d", "var c[1..2]", "var c[0..]"])
@pytest.mark.parametrize("other", ["b", "b[1..2]"])
def test_a_star_covers_the_variables_that_exist_by_then(other, later):
    interpreter = Interpreter()
    interpreter.run(f"var a, {other}\na -> *")
    assert "a -> *" in interpreter.model.dumps()
    interpreter.run(later)
    assert {name[0] for name in interpreter.model.network.children["a"]} == {"b"}


@pytest.mark.parametrize("first", ["", "var z[1..2]", "let k = 1\nlet k = 2"])
def test_numbers_do_not_pass_to_states_in_another_order(first):
    interpreter = Interpreter()
    interpreter.run(f"var a in {{n, y}}\nP(a) = [0.2, 0.8]\n{first}")
    interpreter.run("var a in {y, n}")
    assert "a" not in interpreter.model.network.tables


def test_a_constant_that_a_declaration_cannot_take_is_refused():
    interpreter = Interpreter()
    interpreter.run("let n = 2\nvar x[1..n]")
    with pytest.raises(BnError, match=r"<input>:1:1: the range 1..0 is empty"):
        interpreter.run("let n = 0")


def random_entry(rng, has_indices):
    a, b, c = rng.sample("abcde", 3)
    plain = [
        f"var {a}, {b}, {c} in {{no, yes}}",
        f"var {a} in {rng.choice(['{no, yes}', '{yes, no}', '{no, yes, 2}', 'real', 'bins [k]'])}",
        f"var {a}",
        f"{a} -> {b}, {c}",
        f"{a} -> *",
        f"P({a}) = uniform",
        f"P({a} | {b}, {c}) = {rng.choice(['?', '[0.4, rest]', 'normal(mean=0, sd=1)'])}",
        f"P({a}=yes | {b}) {{\n  no: k  # why\n  else: 0.5\n}}",
        f"P({a}, {b}) = ?",
        f"{a} := {b} {rng.choice(['and', '+'])} {c}",
        f"let k = {rng.choice([0.1, 0.2, 2])}",
        f"loss {a} {{ go: [1, k] }}",
        f"assert independent({a}, {b})",
        f"hidden {a}",
    ]
    others = [
        f"var x[{rng.choice(['1..2', '1..3', '0..'])}] in {{no, yes}}",
        f"P(x[{rng.choice('ij12')}] | {a}) = uniform",
        f"{rng.choice([a, 'x[i-1]'])} -> x[i]",
        f"x[1] -> {a}",
        f"{a} := any(x[1..3])",
        f"decision {a} in {{no, yes}}",
        f"U(u | {a}) = {a}",
    ]
    return "\n".join(rng.sample(plain + others * has_indices, rng.choice([1, 1, 2])))


@pytest.mark.parametrize("seed", range(20))
def test_checking_what_an_entry_affects_gives_what_the_whole_text_does(seed):
    rng, interpreter = random.Random(seed), Interpreter()
    interpreter.run("let k = 0.5")
    for _ in range(25):
        with suppress(BnError):
            interpreter.run(random_entry(rng, seed % 2))
        draft = interpreter._draft
        assert described(draft.network.whole()) == described(bnlang.loads(draft.text()).network)


def described(network):
    parents = {name: {*own} for name, own in network.parents.items()}
    return network.variables, parents, {*network.tables}, {*network.losses}, network.hidden, network.constants


@pytest.mark.parametrize("first", ["", "var z[1..2]", "decision z in {n, y}\nU(u | z) = 1"])
def test_an_entry_is_checked_among_the_variables_that_it_names(first, monkeypatch):
    interpreter, sizes, check = Interpreter(), [], edit.check_model
    interpreter.run(f"{first}\nlet k = 0.3\nvar x0 in {{no, yes}}")

    def measured(text, file, registry, earlier):
        sizes.append(text.count("\n") + len(earlier.variables))
        return check(text, file, registry, earlier)

    monkeypatch.setattr(edit, "check_model", measured)
    for at in range(1, 20):
        interpreter.run(f"x{at - 1} -> x{at}")
        interpreter.run(f"var x{at} in {{no, yes}}")
        interpreter.run(f"P(x{at}=yes | x{at - 1}) {{\n  no: k\n  yes: 0.5\n}}")
        interpreter.run(f"both{at} := x{at} and x{at - 1}")
    assert max(sizes) < 10
    with pytest.raises(BnError, match="cycle"):
        interpreter.run("both19 -> x0")
    with pytest.raises(BnError, match="did you mean both12"):
        interpreter.run("again := btoh12")
