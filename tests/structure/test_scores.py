import math

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from bnlang.core import Kind, Prior, Variable
from bnlang.learning.structure.local_models import ConditionalNormal
from bnlang.learning.structure.scoring import Score, Scorer
from bnlang.learning.structure.search_space import SearchSpace
from bnlang.learning.structure.subsample import Column, Subsample
from tests.structure.drawn import log_likelihood, random_codes, scorer_of, tally

SIZES = [2, 3, 2, 4, 5, 2, 3, 7, 2, 2, 3, 2] * 2


def dirichlet(child, parents, weights, priors):
    cells, totals = tally([*parents, child], weights), tally(parents, weights)
    of_cells = sum(math.lgamma(priors[key[-1]] + n) - math.lgamma(priors[key[-1]]) for key, n in cells.items())
    return of_cells - sum(math.lgamma(sum(priors) + n) - math.lgamma(sum(priors)) for n in totals.values())


def textbook(score, codes, child, parents, weights, sizes=SIZES):
    columns, states = [codes[parent] for parent in parents], sizes[child]
    rows = math.prod(sizes[parent] for parent in parents)
    if score == "bdeu":
        return dirichlet(codes[child], columns, weights, [10 / rows / states] * states)
    if score == "adaptive":
        shares = np.bincount(codes[child], weights, states) / weights.sum()
        priors = [[0.015] * states, [0.1] * states, [0.7] * states, 8 * shares, 40 * shares, 200 * shares]
        logs = [dirichlet(codes[child], columns, weights, prior) for prior in priors]
        logs.append(log_likelihood(codes[child], [np.zeros(len(weights))], weights) - 3)
        return np.logaddexp.reduce(logs) - math.log(6) - 4 * len(parents)
    price = math.log(weights.sum()) / 2 if score == "bic" else 0
    return log_likelihood(codes[child], columns, weights) - price * rows * (states - 1)


@pytest.mark.parametrize("score", ["likelihood", "bic", "bdeu", "adaptive"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("parents", [[], [2], [3, 4, 7]])
def test_each_extension_has_the_textbook_score(score, weighted, parents):
    codes = random_codes(1, SIZES, 700)
    weights = np.random.default_rng(0).random(700) * 3 if weighted else np.ones(700)
    scorer = scorer_of(codes, SIZES, score, weights if weighted else None, prior=Prior("bdeu", 10))
    mask = sum(1 << parent for parent in parents)
    assert scorer.score(1, mask) == pytest.approx(textbook(score, codes, 1, parents, weights), abs=1e-4)
    for extra in (0, 10, 23):
        expected = textbook(score, codes, 1, [*parents, extra], weights)
        assert scorer.extensions(1, mask)[extra] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("family", [[0], [1, 0], [3, 4, 7], [24, 25], [24, 26], [26, 24]])
def test_bits_and_bytes_count_as_bincount_does(family):
    """Also where one configuration has all the rows, and where one has more than a byte can count."""
    sizes = [*SIZES, 1, 3, 2]
    codes = [*random_codes(2, SIZES, 3001), np.zeros(3001, int), np.full(3001, 1), np.arange(3001) % 2]
    counter = scorer_of(codes, sizes)._counter
    keys = counter._keys(family)
    occurring = np.unique(keys)
    expected = [
        np.concatenate([np.bincount(one[keys == key], None, k) for one, k in zip(codes, sizes)]) for key in occurring
    ]
    one_hot = counter._one_hot
    for found in (one_hot.by_bits(one_hot.bits_of(family)), one_hot.by_bytes(keys)):
        assert np.array_equal(found[0], occurring) and np.array_equal(found[1][:, :-1], expected)


@pytest.mark.parametrize("parents", [[], [2], [3, 4]])
def test_a_few_candidates_among_many_columns_are_counted_alike(parents):
    sizes, few = SIZES * 12, np.arange(5, 280, 7)
    codes = random_codes(2, sizes, 5000)
    allowed, mask = np.tile(np.isin(np.arange(len(sizes)), few), (len(sizes), 1)), sum(1 << p for p in parents)
    expected = [textbook("bic", codes, 1, [*parents, extra], np.ones(5000), sizes) for extra in few[:4]]
    assert scorer_of(codes, sizes, allowed=allowed).extensions(1, mask)[:4] == pytest.approx(expected)


def test_a_real_family_is_a_regression_in_each_configuration():
    rng = np.random.default_rng(0)
    k, x, weights = rng.integers(3, size=300), rng.normal(size=(2, 300)), rng.random(300) + 1
    y = k * x[0] - x[1] + rng.normal(size=300) * (1 + k)
    expected = 0
    for here in (k == 0, k == 1, k == 2):
        errors = y[here] - LinearRegression().fit(x.T[here], y[here], weights[here]).predict(x.T[here])
        expected -= weights[here].sum() / 2 * (1 + np.log(2 * np.pi * np.average(errors**2, weights=weights[here])))
    family = [Column(Variable.discrete("k", range(3)), k), *(Column(Variable("", Kind.REAL), v) for v in (*x, y))]
    fitted = ConditionalNormal(family, weights)
    assert weights @ fitted.log_probabilities(family) == pytest.approx(expected)
    # Whichever parent is the candidate, and with none, there are 9 coefficients and 3 variances.
    sample, bic = Subsample(family, weights), expected - 12 * math.log(weights.sum()) / 2
    scorer = Scorer(sample, SearchSpace.unconstrained(4), Score.named("bic", sample, Prior()))
    assert scorer.score(3, 0b111) == pytest.approx(bic)
    assert [scorer.extensions(3, 0b111 ^ 1 << last)[last] for last in range(3)] == pytest.approx([bic] * 3)
