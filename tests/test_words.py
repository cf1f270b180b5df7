"""Free text, against scikit-learn's multinomial naive Bayes and against sums written out by hand."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from scipy.sparse import csr_array
from scipy.special import logsumexp
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

import bnlang
from bnlang.core.bags import words_of
from bnlang.data.free_text import as_bags
from bnlang.errors import BnError
from bnlang.sklearn import BayesClassifier

EDGE = "var message in words\nkind -> message\n"
WRITTEN = """
var kind in {ham, spam}
var message in words
P(kind) = [0.8, 0.2]
P(message | kind) {
  ham:  counts {lunch: 5, free: 1}
  spam: counts {free: 6, win: 3}
}
"""
HAM, SPAM = {"lunch": 6 / 9, "free": 2 / 9, "win": 1 / 9}, {"lunch": 1 / 12, "free": 7 / 12, "win": 4 / 12}
WORDS = [*(f"w{n}" for n in range(40)), "Été", "ÜBER", "x", "007", "10", "not", "else", "in", "counts", "a_b", "it's"]


def messages(count=300, seed=0):
    rng = np.random.default_rng(seed)
    kinds, rows = np.arange(count) % 3, np.random.default_rng(0).dirichlet(np.full(len(WORDS), 0.5), 3)
    texts = [
        rng.choice([" ", ", ", "—"], p=[0.8, 0.1, 0.1]).join(rng.choice(WORDS, rng.integers(5, 15), p=rows[k]))
        for k in kinds
    ]
    return {"kind": kinds.tolist(), "message": texts}


def reference(train, texts, weights=None):
    counter = CountVectorizer().fit(train["message"])
    totals = np.bincount(train["kind"], weights) + 1
    peer = MultinomialNB(class_prior=totals / totals.sum())
    return peer.fit(counter.transform(train["message"]), train["kind"], weights).predict_proba(counter.transform(texts))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Win a FREE_prize, it's 10!", ["win", "free_prize", "it", "10"]),
        ("免费领取iPhone，5元", ["免", "费", "领", "取", "iphone", "元"]),
        ("カフェ・ラテ", ["カ", "フ", "ェ", "ラ", "テ"]),
        ("ฟรี", ["ฟ", "รี"]),
        ("무료 상품", ["무료", "상품"]),
        ("मुफ्त इनाम", ["मुफ्त", "इनाम"]),
        ("Cafe\u0301 ❤️", ["café"]),
    ],
)
def test_what_a_word_is(text, words):
    assert words_of(text) == words


@pytest.mark.parametrize("alphabet", ["abC1_ .,-\t\n", "abC1_ .,—é\u0301É免费。カ"])
def test_a_column_is_split_as_each_text_is(alphabet):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list(alphabet), rng.integers(30))) for _ in range(300)] + [None, " NA ", "null"]
    bags, missing = as_bags(pa.array(texts)[3:])
    found = [{word: n for word, n in zip(bags.words, row) if n} for row in bags.counts.toarray()]
    assert found == [Counter(words_of(text)) for text in texts[3:-3]] + [{}] * 3
    assert missing[" NA "] == 1


@pytest.mark.parametrize("form", [dict, pa.table])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_learning_agrees_with_scikit_learn(form, is_weighted):
    train, texts = messages(), [*messages(100, 1)["message"], "zebra w1", ""]
    weights = np.arange(300) % 4 + 1 if is_weighted else None
    model = bnlang.loads(EDGE).learn(
        form(train | {"n": weights} if is_weighted else train), weight="n" if is_weighted else None
    )
    expected = reference(train, texts, weights)
    assert model.predict_proba(form({"message": texts}), "kind") == pytest.approx(expected)
    assert model.predict_proba({"message": texts[:1]}, "kind") == pytest.approx(expected[:1])
    assert model.posterior("kind", {"message": texts[0]}).values == pytest.approx(expected[0])


def test_a_script_without_spaces():
    train = {"kind": ["spam", "ham"], "message": ["免费免", "午饭费"]}
    spam, ham = 3 / 7 * 2 / 7, 1 / 7 * 2 / 7
    model = bnlang.loads(bnlang.loads(EDGE).learn(train).dumps())
    assert model.query('P(kind=spam | message="免费！")').value == pytest.approx(spam / (spam + ham))


def test_saving_and_updating_lose_nothing():
    data = messages()
    first, second = ({key: cells[part] for key, cells in data.items()} for part in (slice(3), slice(3, None)))
    whole = bnlang.loads(EDGE).learn(data)
    updated = bnlang.loads(bnlang.loads(EDGE).learn(first).dumps()).learn(second, update=True)
    for model in (updated, bnlang.loads(updated.dumps())):
        cpd, expected = model.network.tables["message"], whole.network.tables["message"]
        assert cpd.words == expected.words
        assert np.array_equal(cpd.counts, expected.counts)


def test_streaming_in_chunks_with_their_own_words(monkeypatch):
    monkeypatch.setattr("bnlang.data.readers.frames.chunk_rows", lambda columns: 7)
    data = messages()
    assert bnlang.loads(EDGE).learn(data).predict_proba(data, "kind") == pytest.approx(reference(data, data["message"]))


def test_a_fold_knows_only_its_own_words():
    data = {"kind": ["a", "b"] * 10, "message": [f"only{n} only{n}" for n in range(20)]}
    assert bnlang.loads(EDGE).evaluate(data, "kind", folds=5).log_loss == pytest.approx(np.log(2))


@pytest.mark.parametrize("chunk", [50, 1000])
def test_em_reaches_its_fixed_point(chunk, monkeypatch):
    monkeypatch.setattr("bnlang.data.readers.frames.chunk_rows", lambda columns: chunk)
    data = messages()
    data["message"][-1] += " unlabelled"
    data["message"][-2] = None
    data["kind"][30:] = [None] * 270
    model = bnlang.loads(EDGE).learn(data)
    shares = model.predict_proba(data, "kind")
    shares[:30] = np.eye(3)[data["kind"][:30]]
    counts = CountVectorizer().fit_transform([text or "" for text in data["message"]])
    assert model.network.tables["message"].counts == pytest.approx((counts.T @ shares).T, abs=1e-3)


def test_a_hidden_parent_clusters_texts():
    data = messages()
    model = bnlang.loads("var kind in {a, b, c}\n" + EDGE).learn({"message": data["message"]}, hidden=["kind"])
    pairs = Counter(zip(model.predict({"message": data["message"]}, "kind"), data["kind"]))
    assert sum(count for _, count in pairs.most_common(3)) > 280


def test_em_with_two_parents_one_of_them_observed():
    data = messages() | {"site": ["x", "y"] * 150}
    data["kind"][100:] = [None] * 200
    model = bnlang.loads(EDGE + "site -> message").learn(data)
    shares = model.predict_proba(data, "kind")
    shares[:100] = np.eye(3)[data["kind"][:100]]
    counts = CountVectorizer().fit_transform(data["message"])
    assert model.network.tables["message"].counts[:, 1] == pytest.approx((counts[1::2].T @ shares[1::2]).T, abs=1e-3)


def test_long_texts_that_disagree_do_not_underflow():
    model = bnlang.loads(
        WRITTEN + "var subject in words\nP(subject | kind) {\n ham: counts {aa: 8}\n spam: counts {bb: 8}\n}"
    )
    given = {"message": "win " * 4001, "subject": "aa " * 2000}
    logs = np.log([0.8, 0.2]) + 4001 * np.log([HAM["win"], SPAM["win"]]) + 2000 * np.log([0.9, 0.1])
    for _ in range(40):  # often enough to be compiled
        assert model.posterior("kind", given).values == pytest.approx(np.exp(logs - logsumexp(logs)))


def test_every_query_takes_a_text():
    model, given = (
        bnlang.loads(WRITTEN + "loss kind {\n keep: [0, 1]\n drop: [5, 0]\n}"),
        'message="Free, FREE win zebra"',
    )
    ham, spam = (prior * row["free"] ** 2 * row["win"] for prior, row in ((0.8, HAM), (0.2, SPAM)))
    assert model.query(f"P(* | {given})")["kind"].values[1] == pytest.approx(spam / (ham + spam))
    assert list(model.query("P(*)")) == ["kind"]
    assert model.query(f"MAP(* | {given})").assignment == {"kind": "spam"}
    assert model.query(f"decide(kind | {given})").best == "drop"
    assert model.query(f"P(kind=spam | {given}, do(kind=ham))").value == 0
    assert not model.query("independent(kind, message)")
    assert model.log_likelihood({"message": ["free free win"]}) == pytest.approx([np.log(ham + spam)])
    changes = model.query(f"explain(kind=spam | {given})").findings
    ratios = {word: np.log(SPAM[word] / HAM[word]) for word in HAM}
    assert dict(changes) == pytest.approx({"message: free": 2 * ratios["free"], "message: win": ratios["win"]})


def test_an_estimate_takes_a_text():
    model = bnlang.loads(
        WRITTEN
        + "var a, b in real\nP(a | kind) = lognormal(mu=1 if kind=spam else 0, sigma=1)\n"
        + "P(b | a) = gamma(shape=2, scale=a)"
    )
    odds = model.query("P(kind=spam | b=3)").value
    odds = odds / (1 - odds) * SPAM["win"] / HAM["win"]
    assert model.query('P(kind=spam | b=3, message="win")').value == pytest.approx(odds / (1 + odds), abs=0.01)
    found = model.predict_proba({"b": [3.0, 3.0], "message": ["win", "win"]}, "kind")
    assert found[:, 1] == pytest.approx(odds / (1 + odds), abs=0.02)


@pytest.mark.parametrize(
    "query",
    [
        "P(message)",
        "P(kind | message)",
        'P(message="win")',
        "E(message)",
        "MAP(message)",
        'P(kind | message!="win")',
        'P(kind | message="win" or kind=ham)',
        'P(kind | do(message="win"))',
    ],
)
def test_a_text_is_only_evidence(query):
    with pytest.raises(BnError, match="free text"):
        bnlang.loads(WRITTEN).query(query)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("var m in words\nm -> k", "cannot be a parent"),
        ("var m in words\nvar k in {a, b}\nP(k | m) = [0.5, 0.5]", "cannot be a parent"),
        ("var m in words\nvar x in real\nx -> m", "must be discrete"),
        ("var m in words\nP(m) = {aa: 0.5, bb: 0.5}", "holds their counts"),
        ("var m in words\nP(m) = counts {Free: 1}", "not a word in lower case"),
        ("var m in words\nP(m) = counts {aa: 1, aa: 2}", "twice"),
        ("var m in words\nP(m) = counts {aa: -1}", "count"),
        ("var m in words\nx := m > 1", "free text"),
        ("var m in words\nvar k in {a, b}\nP(m | k) logistic = ?", "free text"),
    ],
)
def test_wrong_models(text, cause):
    with pytest.raises(BnError, match=cause):
        bnlang.loads(text)


def test_what_cannot_be_done_says_why(tmp_path):
    model = bnlang.loads(WRITTEN)
    for action in (
        lambda: model.sample(1),
        lambda: model.save(tmp_path / "m.bif"),
        lambda: model.predict({"kind": ["ham"]}, "message"),
    ):
        with pytest.raises(BnError, match="free text"):
            action()


@pytest.mark.parametrize(
    "options", [{"target": "kind", "method": "naive"}, {"target": "kind", "method": "tan"}, {"target": "kind"}, {}]
)
def test_discovery_finds_text_and_leaves_names_out(options):
    data = messages() | {"who": [f"Last{n}, Mr. First Middle" for n in range(300)], "coin": ["h", "t"] * 150}
    model = bnlang.discover(data, **options)
    assert model.parents("message") == ("kind",)
    assert "who" not in model.variables
    assert "var message in words" in model.dumps()


def test_auto_does_not_count_a_texts_evidence_many_times():
    """All 30 words only echo `x`, from which the best log-loss is 0.58. Plain counts give over 2."""
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=800)
    x = kind + rng.normal(size=800)
    echoes = (8 * x[:, None] + rng.normal(0, 10, (800, 30))).clip(-30, 30).astype(int) + 30
    data = pa.table({"x": x, "text": [" ".join(f"w{word}" for word in row) for row in echoes], "kind": kind})
    model = bnlang.loads(bnlang.discover(data[:500], target="kind").dumps())
    assert model.evaluate(data[500:], "kind").log_loss < 0.66
    assert model.evaluate(data[500:].drop_columns("x"), "kind").log_loss < 0.66


def test_sparse_counts_agree_with_scikit_learn():
    y = np.arange(400) % 2
    dense = np.random.default_rng(0).poisson(np.where(y[:, None] == np.arange(120) % 2, 0.1, 0.05))
    dense[:, 7] = 0  # a word that is never seen still takes its share of the prior
    X = scipy.sparse.csr_matrix(dense)
    expected = MultinomialNB(alpha=0.5).fit(X, y).predict_log_proba(X * 500)
    whole = BayesClassifier(alpha=0.5).fit(X.tocsc(), y)
    parts = BayesClassifier(alpha=0.5).partial_fit(X[:50], y[:50], [0, 1]).partial_fit(X[50:], y[50:])
    for fitted in (whole, parts):
        assert fitted.predict_log_proba(X * 500) == pytest.approx(expected, abs=1e-8)
        assert fitted.predict_proba(dense[:1] * 500) == pytest.approx(np.exp(expected[:1]))
    assert bnlang.loads(whole.model_.dumps()).network.tables["x0"].counts.shape == (2, 120)
    with pytest.raises(ValueError, match="Negative"):
        BayesClassifier().fit(-X, y)


def test_the_estimator_takes_a_column_of_text():
    data = messages()
    X = np.array(data["message"], object)[:, None]
    assert BayesClassifier().fit(X, data["kind"]).predict_proba(X) == pytest.approx(reference(data, data["message"]))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32, np.int64])
def test_sparse_counts_of_any_type_add_up(dtype):
    counts = (np.random.default_rng(0).poisson(1, (2000, 3)) * 20).astype(dtype)
    kinds = np.arange(len(counts)) % 2
    fitted = BayesClassifier().fit(csr_array(counts), kinds)
    expected = [counts[kinds == kind].sum(0, float).tolist() for kind in (0, 1)]
    assert fitted.model_.network.tables["x0"].counts.tolist() == expected
