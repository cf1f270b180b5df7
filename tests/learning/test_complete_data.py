"""Learning from complete rows, against counting by hand and against least squares."""

import itertools

import numpy as np
import pytest

import bnlang
from bnlang.cpds.gaussian import moment_tally

PAIR = "var a in {n, y, maybe}\nvar b in {n, y}\na -> b\n"
ROWS = {"a": list("nnnnyy"), "b": list("nnnyyy")}


@pytest.fixture(params=["short runs", "long runs"])
def chunk_rows(request, monkeypatch):
    """Sets the rows of a chunk of reals. Their groups are summed in each of the two ways."""
    monkeypatch.setattr(moment_tally, "CHUNK_CELLS", 0)
    monkeypatch.setattr(moment_tally, "_LONG_RUN", 0 if request.param == "long runs" else np.inf)
    return lambda rows: monkeypatch.setattr(moment_tally, "MIN_CHUNK_ROWS", rows)


def normals(model, name):
    found = model.network.normals[name]
    return found.mean[..., 0], found.slopes[..., 0, :], found.cov[..., 0, 0]


@pytest.mark.parametrize(
    ("options", "a", "b"),
    [
        ({}, [5 / 9, 3 / 9, 1 / 9], [2 / 6, 3 / 4, 1 / 2]),
        ({"alpha": 0}, [4 / 6, 2 / 6, 0], [1 / 4, 1, 1 / 2]),
        ({"bdeu": 6}, [6 / 12, 4 / 12, 2 / 12], [2 / 6, 3 / 4, 1 / 2]),
    ],
)
def test_priors(options, a, b):
    model = bnlang.loads(PAIR).learn(ROWS, **options)
    assert model.table("a") == pytest.approx(a)
    assert model.table("b")[:, 1] == pytest.approx(b)


@pytest.mark.parametrize("sizes", [(2, 3), (15, 17), (16, 16), (128, 2), (300, 200, 3), (1, 4, 1)])
@pytest.mark.parametrize("weighted", [False, True])
def test_counts_for_every_width_of_index(sizes, weighted):
    rng = np.random.default_rng(0)
    names = [f"v{index}" for index in range(len(sizes))]
    data = {name: np.append(rng.integers(size, size=500), size - 1) for name, size in zip(names, sizes)}
    weights = rng.random(501) if weighted else np.ones(501)
    weights /= weights.mean()
    expected = np.zeros(sizes)
    np.add.at(expected, tuple(data.values()), weights)
    text = "".join(f"var {name} in {{{', '.join(map(str, range(size)))}}}\n" for name, size in zip(names, sizes))
    model = bnlang.loads(text + f"{', '.join(names[:-1])} -> {names[-1]}")
    learned = model.learn(data | {"w": weights}, weight="w" if weighted else None)
    assert np.allclose(learned.network.tables[names[-1]].values, expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_moments_of_many_leaves_in_many_chunks(chunk_rows, weighted):
    chunk_rows(37)
    rng = np.random.default_rng(1)
    k, x = rng.integers(4, size=300), rng.normal(size=(70, 300))
    x[rng.random(x.shape) < 0.3] = np.nan
    w = rng.random(300) * 3 if weighted else np.ones(300)
    w /= w.mean()
    names = [f"x{index}" for index in range(70)]
    model = bnlang.loads(f"var {', '.join(names)} in real\nk -> *")
    learned = model.learn({"k": k, "w": w, **dict(zip(names, x))}, weight="w" if weighted else None)
    for (name, column), state in itertools.product(zip(names, x), range(4)):
        rows, table = (k == state) & ~np.isnan(column), learned.network.tables[name]
        assert table.n[state] == pytest.approx(w[rows].sum())
        assert table.mean[state, 0] == pytest.approx(np.average(column[rows], weights=w[rows]))
        assert table.cov[state, 0, 0] == pytest.approx(np.cov(column[rows], aweights=w[rows], ddof=0))


@pytest.mark.parametrize(("variance", "ddof"), [("mle", 0), ("unbiased", 1)])
def test_joint_table(chunk_rows, variance, ddof):
    chunk_rows(16)
    rng = np.random.default_rng(2)
    k, x = rng.integers(2, size=90), rng.normal(size=(3, 3)) @ rng.normal(size=(3, 90))
    model = bnlang.loads("var x, y, z in real\nP(x, y, z | k) = ?")
    found = model.learn({"k": k, **dict(zip("xyz", x))}, variance=variance).network.normals["x"]
    for state in range(2):
        assert np.allclose(found.mean[state], x[:, k == state].mean(1))
        assert np.allclose(found.cov[state], np.cov(x[:, k == state], ddof=ddof))


@pytest.mark.parametrize(("variance", "lost"), [("mle", 0), ("unbiased", 3)])
def test_real_parents_by_least_squares(variance, lost):
    rng = np.random.default_rng(3)
    k, (u, v, noise) = rng.integers(2, size=80), rng.normal(size=(3, 80))
    y = 1 + k * u - 2 * (u + v) + noise
    model = bnlang.loads("u, k, v -> y").learn({"u": u, "v": u + v, "k": k, "y": y}, variance=variance)
    for state, (intercept, slopes, var) in enumerate(zip(*normals(model, "y"))):
        rows = k == state
        line, squares, *_ = np.linalg.lstsq(np.transpose([np.ones(80), u, u + v])[rows], y[rows])
        assert [intercept, *slopes] == pytest.approx(line)
        assert var == pytest.approx(squares[0] / (rows.sum() - lost))


def test_collinear_parents_share_a_slope_and_a_constant_one_has_none():
    rng = np.random.default_rng(4)
    u, noise = rng.normal(size=(2, 50))
    data = {"u": u, "v": 1000 * u + 7, "same": np.full(50, 0.1), "y": 2 * u + noise}
    _, slopes, var = normals(bnlang.loads("u, v, same -> y").learn(data), "y")
    slope, intercept = np.polyfit(u, data["y"], 1)
    assert slopes == pytest.approx([slope / 2, slope / 2000, 0])
    assert var == pytest.approx(np.var(data["y"] - slope * u - intercept))


@pytest.mark.parametrize("variance", ["mle", "unbiased"])
def test_scarce_and_exact_rows_with_real_parents_borrow_a_variance(variance):
    rng = np.random.default_rng(5)
    k = np.repeat(["many", "exact", "two", "one"], [30, 10, 2, 1])
    u = rng.normal(0, 100, 43) + 500 * (k == "exact")
    v = u + rng.normal(size=43)  # so close to u that the rows cannot tell how much y varies
    y = v - u + (k != "exact") * rng.normal(size=43)
    model = bnlang.loads("var k in {many, exact, two, one, none}\nP(y | k, u, v) = ?")
    learned = model.learn({"k": k, "u": u, "v": v, "y": y}, variance=variance)
    for each in (learned, bnlang.loads(learned.dumps())):
        intercept, slopes, var = normals(each, "y")
        assert var[1] == pytest.approx((30 * var[0] + 3 * np.var(y)) / 43 / (10 - 2))
        assert var[2:] == pytest.approx([np.var(y)] * 3, rel=1e-9, abs=0)
        assert intercept[3:] == pytest.approx([y[-1], y.mean()])
        assert not slopes[3:].any()
        assert each.network.tables["y"].n[0] == 30


@pytest.mark.parametrize("unit", [1, 1e-12])
@pytest.mark.parametrize(
    ("a", "b", "variance"),
    [
        ([5.1] * 3, [4, 6, 8], 4 / 3 / 3),  # a few ties borrow
        ([5.1] * 31, [4, 6, 8], 0),  # many are no accident
        ([5.1] * 3, [6, 6], 0),  # nor is a table that is exact in every row
        ([5, 5.02], [4, 6, 8], 1e-4),  # the textbook's, however small
    ],
)
def test_tied_values(a, b, variance, unit):
    data = {"k": ["a"] * len(a) + ["b"] * len(b), "x": np.array(a + b) * unit}
    learned = bnlang.loads("var x in real\nk -> x").learn(data)
    for each in (learned, bnlang.loads(learned.dumps())):
        assert normals(each, "x")[2][0] / unit**2 == pytest.approx(variance or 1e-9 * np.var(a + b))


def test_a_line_that_nearly_meets_its_three_points_borrows_a_variance():
    data = {"k": list("aaabbbbbb"), "x": [0, 1, 2, 0, 0, 1, 1, 2, 2], "y": [0, 1.001, 2, -3, 3, -3, 3, -3, 3]}
    learned = bnlang.loads("var x, y in real\nk, x -> y").learn(data)
    assert normals(learned, "y")[2] == pytest.approx([9 * 6 / 9 / 2, 9])


def test_ties_are_widened_after_em_too():
    data = {"k": list("aaaabbb"), "x": [5, 5, 5, None, 4, 6, 8], "y": [1, 2, 3, 2, 1, 3, 2]}
    learned = bnlang.loads("var x, y in real\nk -> x -> y").learn(data)
    assert normals(learned, "x")[2][0] == pytest.approx(8 / 7 / 4)


@pytest.mark.parametrize("cases", [3, 8])
def test_a_covariance_of_too_few_cases_gives_new_ones_a_fair_likelihood(cases):
    rng, names = np.random.default_rng(0), [f"x{at}" for at in range(10)]
    old, new = ({"k": np.arange(2 * cases) % 2, **dict(zip(names, rng.normal(size=(10, 2 * cases))))} for _ in "12")
    learned = bnlang.loads(f"P({', '.join(names)} | k) = ?").learn(old)
    assert learned.log_likelihood(new).mean() > -300


def test_a_copied_column_changes_no_class_among_few_cases():
    data = {"k": list("aaabbbbb"), "x": [1.0, 2, 4, 3, 5, 6, 9, 7]}
    alone = bnlang.loads("var x in real\nk -> x").learn(data).posterior("k", {"x": 3})
    both = bnlang.loads("var x, y in real\nP(x, y | k) = ?").learn(data | {"y": data["x"]})
    assert both.posterior("k", {"x": 3, "y": 3}).values == pytest.approx(alone.values, 1e-5)


def test_scarce_rows_without_real_parents():
    x = [1.0, 2.0, 6.0, 11.0]
    model = bnlang.loads("var k in {a, b, c}\nvar x in real\nk -> x").learn({"k": list("aaab"), "x": x})
    mean, _, var = normals(model, "x")
    assert mean == pytest.approx([3, 11, 5])
    assert var == pytest.approx([14 / 3, np.var(x), np.var(x)])


@pytest.mark.parametrize("text", ["k -> x, same", "P(x, same | k) = ?", "k -> x -> same", "k, same -> x"])
def test_a_constant_has_a_variance_of_exactly_0_and_is_no_evidence(chunk_rows, text):
    chunk_rows(7)
    rng = np.random.default_rng(6)
    data = {"k": rng.integers(3, size=60), "x": rng.normal(size=60), "same": np.full(60, 1e9 / 3), "w": rng.random(60)}
    model = bnlang.loads(f"var x, same in real\n{text}").learn(data, weight="w")
    assert not model.network.tables["same"].cov[..., -1, -1].any()
    assert model.posterior("k", {"x": 1, "same": 5}).values == pytest.approx(model.posterior("k", {"x": 1}).values)


@pytest.mark.parametrize("text", ["k -> x, y", "P(x, y | k) = ?", "k -> x, y\nx -> y"])
@pytest.mark.parametrize(("unit", "offset"), [(1e-60, 0), (1e60, 0), (1, 2**40)])
def test_no_answer_depends_on_a_unit_or_an_offset(text, unit, offset):
    rng = np.random.default_rng(7)
    k = np.append(rng.integers(2, size=40), 2)
    x, y = rng.integers(64, size=(2, 41)) * 64.0 + 500 * k
    model = bnlang.loads(f"var x, y in real\n{text}")
    plain, moved = model.learn({"k": k, "x": x, "y": y}), model.learn({"k": k, "x": x * unit + offset, "y": y})
    expected = plain.posterior("k", {"x": 1000, "y": 2000}).values
    assert moved.posterior("k", {"x": 1000 * unit + offset, "y": 2000}).values == pytest.approx(expected, abs=1e-6)


def test_fixed_tables_and_noisy_ors_stay_the_same_objects():
    model = bnlang.loads(
        "var a, b, c in {n, y}\nfixed P(a) = [0.9, 0.1]\nP(c=y | a, b) noisy_or {\na=y: 0.5\nb=y: 0.2\n}"
    )
    learned = model.learn({"a": ["y"], "b": ["y"], "c": ["y"]})
    assert [learned.network.tables[name] is model.network.tables[name] for name in "ac"] == [True, True]
    assert learned.table("b") == pytest.approx([1 / 3, 2 / 3])


def test_the_report(said):
    bnlang.loads(PAIR).learn({"a": list("nny"), "b": ["n", "?", "y"], "id": [1, 2, 3], "w": [1, 2, 4]}, weight="w")
    assert said() == [
        "rows used: 3, of total weight 7",
        'missing cells: 1 (1 "?") in b',
        "columns not used: id",
        "table rows with no data: 1 of 3 in P(b | a)",
    ]


MANY = [f"p{index}" for index in range(40)]


@pytest.mark.parametrize(
    ("text", "data", "options", "words"),
    [
        (PAIR, {"a": ["n"]}, {}, "no column b.*--hidden"),
        (PAIR, {"a": ["n"], "b": [None]}, {}, "every cell of b is missing.*--hidden"),
        ("a -> b", {"a": ["n"], "b": [None]}, {}, "every cell of b is missing"),
        ("h -> a", {"a": ["n"]}, {"hidden": "h"}, "h is hidden.*var h in"),
        (PAIR, ROWS, {"hidden": "aa"}, "no variable aa"),
        (PAIR, ROWS, {"hidden": ["a", "b"]}, "every variable is hidden"),
        ("", ROWS, {}, "no variables"),
        ("P(k | x) = ?", {"x": [0.5, 1.5], "k": ["a", "b"]}, {}, "x is real.*var x in bins"),
        ("var x, y in real\nP(x, y | k) = ?", {"k": [0.5, 1.5], "x": [1, 2], "y": [1, 2]}, {}, "joint.*k is real"),
        ("var x in real", {"x": [-1e300, 1e300]}, {}, "x has values too large"),
        ("var x in real", {"x": [1e-200, 3e-200]}, {}, "x has values too small"),
        ("k -> x", {"k": ["a", None], "x": [0.5, 1e200]}, {}, "x has values too large"),
        (f"{', '.join(MANY)} -> big", {name: ["n", "y"] for name in [*MANY, "big"]}, {}, "big.*10\\^8"),
        (PAIR, ROWS, {"confidence": 5}, "add --update"),
        (PAIR, ROWS, {"update": True, "confidence": -1}, "confidence must be"),
        (PAIR, ROWS, {"update": True, "confidence": "many"}, "confidence must be"),
        (PAIR, ROWS, {"update": "no"}, "True or False"),
        (PAIR, ROWS, {"cluster": 8786}, "address"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_mistakes(text, data, options, words):
    with pytest.raises(bnlang.BnError, match="(?s)" + words):
        bnlang.loads(text).learn(data, **options)


@pytest.mark.parametrize("text", ["k -> *", "P(a, b, c | k) = ?", "k -> a, c", "k -> *\nc -> a"])
@pytest.mark.parametrize("weight", [None, "w"])
def test_columns_of_one_matrix_give_what_their_copies_give(chunk_rows, text, weight):
    chunk_rows(700)
    rng = np.random.default_rng(8)
    k = rng.integers(3, size=2000)
    matrix = rng.normal(size=(2000, 5)) + k[:, None] + 1e6
    matrix[rng.random(matrix.shape) < (0.1 if text == "k -> *" else 0)] = np.nan
    views = {"k": k, "w": rng.random(2000), **dict(zip("abc", matrix.T[1:]))}
    copies, before = {name: column.copy() for name, column in views.items()}, matrix.copy()
    model = bnlang.loads(f"var k\nvar a, b, c in real\n{text}")
    found, expected = (model.learn(data, weight=weight) for data in (views, copies))
    for name in "abc":
        assert np.allclose(found.network.tables[name].mean, expected.network.tables[name].mean, rtol=1e-14)
        assert np.allclose(found.network.tables[name].cov, expected.network.tables[name].cov, rtol=1e-10)
    assert np.allclose(expected.predict_proba(views, "k"), expected.predict_proba(copies, "k"), rtol=1e-9)
    assert np.array_equal(matrix, before, equal_nan=True)
