"""Following the advice in a message must mend the model."""

import pytest

from bnlang.language.reading import check_model

BINARY = "var a, b, c in {n, y}\n"
NORMAL = "P(x) = normal(mean=0, sd=1)"


@pytest.mark.parametrize(
    ("text", "advice", "old", "new"),
    [
        (BINARY + "P(a) = [0.7, 0.2]", "write `rest`", "0.2", "rest"),
        (BINARY + "P(a) = [30, 70]", "write `counts` before them", "[", "counts ["),
        (BINARY + "P(a) = 0.3", "`P(a=STATE)`", "P(a)", "P(a=y)"),
        (BINARY + 'P(a=y) = "0.3"', "remove the quotes", '"', ""),
        (BINARY + "P(a) y", "put `=` between", ") y", ") = y"),
        (BINARY + "P(a) counts [1, 2]", "put `=` between", ") c", ") = c"),
        (BINARY + "fixed P(a) = counts [1, 2]", "drop `fixed`", "fixed ", ""),
        (BINARY + "a -> c\nP(c | a, b) = y", "add `b -> c`", "a -> c", "a -> c\nb -> c"),
        (BINARY + "a -> c\n\nb -> c\nP(c | a) = y", "change the arrows (line 4)", "b -> c", ""),
        (BINARY + "P(c=y | a) noisyor {\n a=y: 1\n}", "did you mean noisy_or?", "noisyor", "noisy_or"),
        (BINARY + "P(c | a) noisy_or {\n a=y: 1\n}", "`P(c=STATE | ...)`", "P(c", "P(c=y"),
        (BINARY + "P(c=y | a, b) noisy_or {\n a=y: 1\n}", "add a row `b=STATE: STRENGTH`", " a=y", " b=y: 1\n a=y"),
        (BINARY + "P(c=y | a) noisy_or {\n a=y: 1\n laek: 0\n}", "did you mean leak?", "laek", "leak"),
        (BINARY + "var d in {n, y, z}\nP(d=y | a) noisy_or {\n a=y: 1\n}", "give it two", ", z", ""),
        (BINARY + "var x in real\nP(a | x) = ?", "`var x in bins 5`", "real", "bins 5"),
        (BINARY + "var x in real\nP(a | x) = ?", "make this table `logistic`", "x) =", "x) logistic ="),
        (f"var x in bins 5\n{NORMAL}", "write `= ?`", NORMAL, "P(x) = ?"),
        ("var x in bins 5\nP(x) = [0.5, 0.5]", "`var x in bins [CUT, ...]`", "bins 5", "bins [1]"),
        ("var x in real\nloss x {\n go: [0, 1]\n}", "`in bins [CUT, ...]`", "real", "bins [1]"),
        (BINARY + "var x in bins [18]\nP(a | x) {\n 12: y\n else: n\n}", 'write "<18"', "12", '"<18"'),
        ("var x, y, z in real\nP(x, y | z) = ?", "make it a member", " | ", ", "),
        ("var grass\nrain -> gras", "add `var gras`", "rain", "var gras\nrain"),
    ],
)
def test_advice(text, advice, old, new):
    [diagnostic] = check_model(text).diagnostics
    assert advice in diagnostic.problem.mend
    assert check_model(text.replace(old, new)).diagnostics == []
