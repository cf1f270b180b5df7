"""What `normal(...)` rows and `linear` share: a child that is normal given its parents, and least squares."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.cpd import ClosedForm
from bnlang.core.cpd.parameter_draws import DrawRequest
from bnlang.core.expressions import Values
from bnlang.errors import BnError, clipped


class NormalCPD(CPD):
    is_real = True

    @property
    def closed_form(self) -> ClosedForm:
        return ClosedForm(True, self._log_tail, self.mean_and_sd)

    def mean_and_sd(self, network: Network, parents: Values) -> tuple[Any, Any]:
        """Of the one child, in each row or for all."""
        raise NotImplementedError

    def draw(self, network: Network, parents: Values, uniforms: np.ndarray) -> np.ndarray:
        mean, sd = self.mean_and_sd(network, parents)
        if not self.uniform_count:
            return mean
        from scipy.special import ndtri

        return mean + sd * np.sign(uniforms[..., 0]) * ndtri(abs(uniforms[..., 0]))

    def log_density(self, network: Network, parents: Values, value: np.ndarray | float) -> np.ndarray:
        mean, sd = self.mean_and_sd(network, parents)
        return -0.5 * ((value - mean) / sd) ** 2 - np.log(sd * math.sqrt(math.tau))

    def _log_tail(self, network: Network, parents: Values, relation: str, value: float) -> np.ndarray:
        from scipy.special import log_ndtr

        mean, sd = self.mean_and_sd(network, parents)
        return log_ndtr((value - mean if "<" in relation else mean - value) / sd)


def check_variance(name: str, variance: Any, varies: Any = True) -> None:
    """Refuse a variance that has overflowed or underflowed, in any row in which the variable `varies`."""
    if np.any(varies & ((variance == math.inf) | (variance < sys.float_info.min))):
        raise BnError(f"the variance of {clipped(name)} is beyond what a number can hold", "measure in another unit")


class LeastSquaresFit(NamedTuple):
    """Least squares in each of some rows, of j children on k regressors. Every array has the rows' axes first."""

    n: np.ndarray  # NaN in a row that was written
    centres: np.ndarray  # (k,): the regressors' means
    root: np.ndarray  # (k, k): times its transpose, the inverse of the regressors' scatter
    cov: np.ndarray  # (j, j): of the residuals, as the CPD uses it

    @classmethod
    def of(
        cls, n: np.ndarray, centres: np.ndarray, scatter: np.ndarray, sds: np.ndarray, cov: np.ndarray
    ) -> LeastSquaresFit:
        """A direction in which the regressors never varied counts as one case, at their overall `sds`."""
        units = np.where(sds > 0, sds, 1.0)
        values, vectors = np.linalg.eigh(scatter / units / units[:, None])
        values = np.where(values > 1e-10 * values[..., -1:], values, 1.0)
        return cls(n, centres, vectors / np.sqrt(values)[..., None, :] / units[:, None], cov)

    def draw(self, draws: DrawRequest, is_unbiased: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Changes to the intercepts (j,) and the slopes (j, k), and a covariance, under the reference prior.

        The covariance is inverse Wishart, by Bartlett's decomposition, so a coefficient has Student's t. A row with
        too few cases for that keeps its covariance, and an empty one counts as one case.
        """
        rng, k, j = draws.rng, self.centres.shape[-1], self.cov.shape[-1]
        n, shape = self.n[..., None, None], draws.shape + self.n.shape
        has_spread = n - k - 1 >= j
        freedom = np.where(has_spread, n - k - 1, j)
        squares = rng.chisquare(freedom - np.arange(j), (*shape, 1, j))
        bartlett = np.tril(rng.standard_normal((*shape, j, j)), -1) + np.sqrt(squares) * np.eye(j)
        inverse = np.linalg.inv(bartlett).mT if j > 1 else 1 / bartlett
        spread = np.where(has_spread, np.sqrt(freedom if is_unbiased else n) * inverse, np.eye(j))
        root = np.linalg.cholesky(self.cov) @ spread
        noise = np.where(np.isnan(n), 0, root @ rng.standard_normal((*shape, j, k + 1)))
        slopes = noise[..., 1:] @ self.root.mT
        intercepts = noise[..., :1] / np.sqrt(np.fmax(n, 1)) - slopes @ self.centres[..., None]
        return intercepts[..., 0], slopes, root @ root.mT
