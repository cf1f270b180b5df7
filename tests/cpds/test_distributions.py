"""The named distributions against scipy.stats: inside their ranges, at the ends, outside, and far into the tails."""

import numpy as np
import pytest
from scipy import stats

from bnlang.core.expressions.distributions import DISTRIBUTIONS

CASES = [
    ("normal", (1, 2), stats.norm(1, 2)),
    ("lognormal", (2, 3), stats.lognorm(np.log(3), 0, 2)),
    ("lognormal mu", (1, 0.5), stats.lognorm(0.5, 0, np.e)),
    ("uniform", (1, 3), stats.uniform(1, 2)),
    *(("triangular", (1, mode, 3), stats.triang((mode - 1) / 2, 1, 2)) for mode in (1, 1.5, 3)),
    ("exponential", (4,), stats.expon(0, 0.25)),
    *(("gamma", (shape, 2), stats.gamma(shape, 0, 2)) for shape in (0.3, 1, 40)),
    *(("weibull", (shape, 2), stats.weibull_min(shape, 0, 2)) for shape in (0.5, 1, 3)),
    *(("beta", pair, stats.beta(*pair)) for pair in [(0.5, 0.5), (1, 1), (2, 30)]),
    *(("poisson", (mean,), stats.poisson(mean)) for mean in (0, 1e-9, 3, 500)),
    *(("binomial", pair, stats.binom(*pair)) for pair in [(0, 0.5), (3, 0), (3, 1), (10, 1e-9), (100_000, 0.001)]),
]
POINTS = np.array([-40, -1, 0, 1e-12, 0.3, 0.999, 1, 1.2, 1.5, 2, 2.9, 3, 4, 10, 90, 480])
SHARES = np.array([1e-14, 1e-5, 0.2, 0.5, 0.9])


@pytest.mark.parametrize(("name", "parameters", "peer"), CASES)
@np.errstate(all="ignore")
def test_against_scipy(name, parameters, peer):
    ours = DISTRIBUTIONS[name]
    density, points = (peer.pmf, np.floor(POINTS)) if ours.is_discrete else (peer.pdf, POINTS)
    np.testing.assert_allclose(np.exp(ours.log_density(POINTS, parameters)), density(POINTS), 1e-9, 1e-300)
    for upper, tail in enumerate([peer.cdf, peer.sf]):
        np.testing.assert_allclose(np.exp(ours.log_tail(points, upper, parameters)), tail(points), 1e-9, 1e-300)
    np.testing.assert_allclose(ours.quantile(SHARES, parameters), peer.ppf(SHARES), 1e-9)
    both = ours.quantile(np.array([SHARES, -SHARES]), parameters)
    np.testing.assert_allclose(both, [peer.ppf(SHARES), peer.isf(SHARES)], 1e-9)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_an_invalid_parameter_gives_no_number(name):
    ours = DISTRIBUTIONS[name]
    for wrong in (-1.0, np.nan):
        parameters = [np.float64(wrong)] * len(ours.parameters)
        assert np.isnan(ours.log_density(POINTS, parameters)).all()
        assert np.isnan(ours.log_tail(POINTS, True, parameters)).all()
        assert np.isnan(ours.quantile(SHARES, parameters)).all()
