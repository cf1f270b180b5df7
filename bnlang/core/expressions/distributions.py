"""The named distributions, with their parameters as the language has them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from bnlang.core.expressions.standard_forms import StandardForm


class NamedDistribution(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    requirement: str  # on the parameters, in words
    is_valid: Callable[..., Any]
    standard_form: str
    standard_arguments: Callable[..., tuple]  # shapes, then the location and the scale
    is_discrete: bool = False  # over whole numbers

    # The methods give a value for each row, which is NaN where a parameter is invalid.

    @np.errstate(all="ignore")
    def log_density(self, x: Any, parameters: Sequence[Any]) -> np.ndarray:
        """For a discrete one, the log of a probability."""
        form, shapes, location, scale = self._standard(parameters)
        z = (x - location) / scale
        is_outside = (z < form.low) | (z > form.high) | (self.is_discrete and z % 1 > 0)
        return np.where(is_outside, -np.inf, form.log_density(z, *shapes) - np.log(scale)) + 0 * location

    @np.errstate(all="ignore")
    def log_tail(self, x: Any, upper: bool, parameters: Sequence[Any]) -> np.ndarray:
        """log P(X > x) for the upper tail, and else log P(X <= x). For a discrete one, x is whole."""
        form, shapes, location, scale = self._standard(parameters)
        z = (x - location) / scale
        is_outside, is_all = (z < form.low) | (z > form.high), (z < form.low) == upper
        return np.where(is_outside, np.where(is_all, 0.0, -np.inf), form.log_tail(z, upper, *shapes)) + 0 * location

    @np.errstate(all="ignore")
    def quantile(self, uniforms: np.ndarray, parameters: Sequence[Any]) -> np.ndarray:
        """A negative uniform number, -u, stands for 1 - u."""
        form, shapes, location, scale = self._standard(parameters)
        if not np.any(uniforms < 0):
            return np.asarray(location + scale * form.quantile(uniforms, False, *shapes))
        uniforms, *shapes = np.broadcast_arrays(uniforms, *shapes)
        z = np.empty(uniforms.shape)
        for upper, rows in enumerate([~(uniforms < 0), uniforms < 0]):
            z[rows] = form.quantile(abs(uniforms[rows]), upper, *(shape[rows] for shape in shapes))
        return np.asarray(location + scale * z)

    def _standard(self, parameters: Sequence[Any]) -> tuple[StandardForm, list[Any], Any, Any]:
        """The location is NaN where a parameter is invalid."""
        from bnlang.core.expressions.standard_forms import STANDARD_FORMS

        *shapes, location, scale = self.standard_arguments(*(np.asarray(one, float) for one in parameters))
        return STANDARD_FORMS[self.standard_form], shapes, np.where(self.is_valid(*parameters), location, np.nan), scale

    def complaint(self, parameters: Sequence[float]) -> str:
        given = ", ".join(f"{name}={value:.12g}" for name, value in zip(self.parameters, parameters))
        return f"asks for {self.name}({given}), which needs {self.requirement}"


def _positive(*parameters: Any) -> Any:
    return np.minimum(parameters[0], parameters[-1]) > 0


# By name, or by name and first parameter for a second way to give the parameters.
DISTRIBUTIONS = {
    "binomial": NamedDistribution(
        "binomial",
        ("n", "p"),
        "a whole n of 0 or more, and p between 0 and 1",
        lambda n, p: (n >= 0) & (n % 1 == 0) & (p >= 0) & (p <= 1),
        "binom",
        lambda n, p: (n, p, 0, 1),
        is_discrete=True,
    ),
    "poisson": NamedDistribution(
        "poisson", ("mean",), "a mean of 0 or more", lambda mean: mean >= 0, "poisson", lambda mean: (mean, 0, 1), True
    ),
    "normal": NamedDistribution(
        "normal", ("mean", "sd"), "an sd above 0", lambda mean, sd: sd > 0, "norm", lambda mean, sd: (mean, sd)
    ),
    "lognormal": NamedDistribution(
        "lognormal",
        ("median", "gsd"),
        "a median above 0, and a gsd above 1",
        lambda median, gsd: (median > 0) & (gsd > 1),
        "lognorm",
        lambda median, gsd: (np.log(gsd), 0, median),
    ),
    "lognormal mu": NamedDistribution(
        "lognormal",
        ("mu", "sigma"),
        "a sigma above 0",
        lambda mu, sigma: sigma > 0,
        "lognorm",
        lambda mu, sigma: (sigma, 0, np.exp(mu)),
    ),
    "uniform": NamedDistribution(
        "uniform", ("min", "max"), "min below max", np.less, "uniform", lambda low, high: (low, high - low)
    ),
    "triangular": NamedDistribution(
        "triangular",
        ("min", "mode", "max"),
        "min below max, and the mode between them",
        lambda low, mode, high: (low <= mode) & (mode <= high) & (low < high),
        "triang",
        lambda low, mode, high: ((mode - low) / (high - low), low, high - low),
    ),
    "exponential": NamedDistribution(
        "exponential", ("rate",), "a rate above 0", _positive, "weibull_min", lambda rate: (1, 0, 1 / rate)
    ),
    "gamma": NamedDistribution(
        "gamma", ("shape", "scale"), "both above 0", _positive, "gamma", lambda shape, scale: (shape, 0, scale)
    ),
    "weibull": NamedDistribution(
        "weibull", ("shape", "scale"), "both above 0", _positive, "weibull_min", lambda shape, scale: (shape, 0, scale)
    ),
    "beta": NamedDistribution("beta", ("a", "b"), "both above 0", _positive, "beta", lambda a, b: (a, b, 0, 1)),
}
