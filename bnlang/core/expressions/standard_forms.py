"""Each named distribution at location 0 and scale 1, under its name in scipy.stats.

They are written with scipy.special, which takes a quarter of the time to import. The upper tail has formulas of its
own, as 1 minus the lower one would lose its digits.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special as sp

_FAR = np.finfo(float).max


class StandardForm(NamedTuple):
    """The functions end with any shape parameters, and need be right only from `low` to `high`."""

    low: float
    high: float
    log_density: Callable[..., Any]  # of z
    log_tail: Callable[..., Any]  # of z and `upper`: log P(Z > z) if that is true, and else log P(Z <= z)
    quantile: Callable[..., Any]  # of u and `upper`: the z at which that tail is u


def _triangular_cdf(z: Any, mode: Any) -> Any:
    return np.where(z < mode, z * z / mode, np.where(z < 1, (z * (2 - z) - mode) / (1 - mode), 1))


def _triangular_quantile(u: Any, mode: Any) -> Any:
    return np.where(u < mode, np.sqrt(mode * u), 1 - np.sqrt((1 - mode) * (1 - u)))


def _binomial_log_mass(k: Any, n: Any, p: Any) -> Any:
    log_choices = -np.log1p(n) - sp.betaln(n - k + 1, k + 1)
    return np.where(k > n, -np.inf, log_choices + sp.xlogy(k, p) + sp.xlog1py(n - k, -p))


def _count_quantile(name: str) -> Callable[..., Any]:
    """It takes a search, and only a count that is drawn as a real number needs it."""

    def quantile(u: Any, upper: bool, *shapes: Any) -> Any:
        from scipy import stats

        return getattr(getattr(stats, name), "isf" if upper else "ppf")(u, *shapes)

    return quantile


_NORMAL = StandardForm(
    -_FAR,
    _FAR,
    lambda z: -z * z / 2 - np.log(2 * np.pi) / 2,
    lambda z, upper: sp.log_ndtr(-z if upper else z),
    lambda u, upper: -sp.ndtri(u) if upper else sp.ndtri(u),
)
STANDARD_FORMS = {
    "norm": _NORMAL,
    "lognorm": StandardForm(
        0,
        _FAR,
        lambda z, sigma: np.where(z == 0, -np.inf, _NORMAL.log_density(np.log(z) / sigma) - np.log(sigma * z)),
        lambda z, upper, sigma: _NORMAL.log_tail(np.log(z) / sigma, upper),
        lambda u, upper, sigma: np.exp(sigma * _NORMAL.quantile(u, upper)),
    ),
    "uniform": StandardForm(
        0, 1, lambda z: 0 * z, lambda z, upper: np.log1p(-z) if upper else np.log(z), lambda u, upper: abs(upper - u)
    ),
    "triang": StandardForm(
        0,
        1,
        lambda z, mode: np.log(2 * np.fmin(z / mode, (1 - z) / (1 - mode))),
        lambda z, upper, mode: np.log(_triangular_cdf(1 - z, 1 - mode) if upper else _triangular_cdf(z, mode)),
        lambda u, upper, mode: 1 - _triangular_quantile(u, 1 - mode) if upper else _triangular_quantile(u, mode),
    ),
    "weibull_min": StandardForm(
        0,
        _FAR,
        lambda z, shape: np.log(shape) + sp.xlogy(shape - 1, z) - z**shape,
        lambda z, upper, shape: -(z**shape) if upper else np.log(-np.expm1(-(z**shape))),
        lambda u, upper, shape: (-np.log(u) if upper else -np.log1p(-u)) ** (1 / shape),
    ),
    "gamma": StandardForm(
        0,
        _FAR,
        lambda z, shape: sp.xlogy(shape - 1, z) - z - sp.gammaln(shape),
        lambda z, upper, shape: np.log((sp.gammaincc if upper else sp.gammainc)(shape, z)),
        lambda u, upper, shape: (sp.gammainccinv if upper else sp.gammaincinv)(shape, u),
    ),
    "beta": StandardForm(
        0,
        1,
        lambda z, a, b: sp.xlogy(a - 1, z) + sp.xlog1py(b - 1, -z) - sp.betaln(a, b),
        lambda z, upper, a, b: np.log((sp.betaincc if upper else sp.betainc)(a, b, z)),
        lambda u, upper, a, b: (sp.betainccinv if upper else sp.betaincinv)(a, b, u),
    ),
    "poisson": StandardForm(
        0,
        _FAR,
        lambda k, mean: sp.xlogy(k, mean) - mean - sp.gammaln(k + 1),
        lambda k, upper, mean: np.log((sp.pdtrc if upper else sp.pdtr)(k, mean)),
        _count_quantile("poisson"),
    ),
    "binom": StandardForm(
        0,
        _FAR,
        _binomial_log_mass,
        lambda k, upper, n, p: np.log(
            np.where(k >= n, not upper, (sp.betainc if upper else sp.betaincc)(k + 1, n - k, p)), dtype=float
        ),
        _count_quantile("binom"),
    ),
}
