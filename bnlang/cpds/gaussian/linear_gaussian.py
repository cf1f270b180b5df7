"""A conditional linear Gaussian: for each row, a normal whose mean is linear in the real parents."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self, cast

import numpy as np

from bnlang.core import Kind, Network, Variable
from bnlang.core.cpd import CPD, ClosedForm, Mechanism
from bnlang.core.cpd.estimators import Cases, Estimator, Marginals, Tally
from bnlang.core.cpd.listings import LabelledArray, Listing, MeanCell
from bnlang.core.cpd.parameter_draws import DrawRequest, Posterior, rows_at
from bnlang.core.cpd.regression import FamilyRows, Passes
from bnlang.core.cpd.written import Argument, DistributionRows, Linear
from bnlang.core.expressions import Values
from bnlang.core.labels import number_label
from bnlang.core.normals import DEFINITION_NOISE, VARIANCE_FLOOR, Moments, Normals
from bnlang.core.plates import like
from bnlang.cpds.counts import padded, short_counts
from bnlang.cpds.formulas.mechanisms import new_name
from bnlang.cpds.gaussian.degenerate import floored, widened
from bnlang.cpds.gaussian.normal import LeastSquaresFit, NormalCPD, check_variance
from bnlang.errors import DataError, clipped

MAX_CROSSINGS = 8  # in a run of EM, of the line between a row with too few cases and one with a variance of its own


@dataclass(frozen=True, eq=False, repr=False)
class LinearGaussianCPD(NormalCPD):
    """Rows of `normal(...)` as they are written: a density, or the statistics of n cases (variance with divisor n)."""

    kind = "normal"

    real_parents: tuple[str, ...] = field()
    mean: np.ndarray  # (*discrete parents, children): the intercept, where there are real parents
    slopes: np.ndarray  # (*discrete parents, children, real parents)
    cov: np.ndarray  # (*discrete parents, children, children)
    n: np.ndarray  # (*discrete parents): NaN in a row that is a density
    is_derived: bool = False  # from a formula, even if it has lost its `origin`
    draws_from: CPD | None = field(default=None, kw_only=True)  # the formula behind its numbers, if that holds draws

    @property
    def is_formula(self) -> bool:
        return self.is_derived or bool(self.origin and np.isnan(self.n).all())

    @property
    def is_linear_gaussian(self) -> bool:
        return True

    @property
    def cells(self) -> int:
        return self.cov.size + self.slopes.size

    @property
    def free_parameters(self) -> int:
        return self.mean.size + self.slopes.size + self.n.size * math.comb(len(self.children) + 1, 2)

    @property
    def uniform_count(self) -> int:
        return int(not self.is_formula or self.cov.any())

    @property
    def closed_form(self) -> ClosedForm:
        """A definition without noise has no density. Nor has a joint table one for each child."""
        if len(self.children) == 1 and (not self.is_formula or self.cov.all()):
            return super().closed_form
        return ClosedForm(continuous_in=None if self.uniform_count else self.real_parents or None)

    def mean_and_sd(self, network: Network, parents: Values) -> tuple[np.ndarray, np.ndarray]:
        """A variance that a formula gives is used as it is, without the floor."""
        normals = self if self.is_formula else network.normals[self.children[0]]
        row = (*(parents[name] for name in self.discrete_parents), 0)
        terms = (normals.slopes[(*row, at)] * parents[name] for at, name in enumerate(self.real_parents))
        return sum(terms, normals.mean[row]), np.sqrt(normals.cov[(*row, 0)])

    def is_certain(self, network: Network, known: Mapping[str, float]) -> bool:
        return self.cases is None and not self.cov.any()

    def mechanism(self, network: Network, changed: Set[str]) -> Mechanism | None:
        """Each child keeps its distance from its mean, in sds. That cannot be where its correlations change."""
        if self.draws_from:
            return like(self.draws_from, self).mechanism(network, changed)
        normals = network.normals[self.children[0]]
        sds = np.sqrt(np.linalg.diagonal(normals.cov))  # (*discrete parents, children)
        correlations = normals.cov / sds[..., None] / sds[..., None, :]
        axes = [axis for axis, name in enumerate(self.discrete_parents) if name in changed]
        if not all(np.allclose(correlations, correlations.take([0], axis), 0, 1e-9) for axis in axes):
            return None

        def function(name: str, last: str, line: np.ndarray) -> tuple[Variable, CPD]:
            """`line` has the intercept, the real parents' slopes, and the slope of one more parent."""
            parents, real = (*self.parents, last), (*self.real_parents, last)
            numbers = line[..., :1], line[..., None, 1:], np.zeros((*self.n.shape, 1, 1)), np.full(self.n.shape, np.nan)
            return Variable(name, Kind.REAL), LinearGaussianCPD((name,), parents, real, *numbers, is_derived=True)

        noise, steps = [], []
        for at, child in enumerate(self.children):
            name, sd = new_name(network, child, "noise"), sds[..., [at]]
            mean = np.concatenate([normals.mean[..., [at]], normals.slopes[..., at, :]], -1)
            noise.append(function(name, child, np.concatenate([-mean / sd, 1 / sd], -1)))
            steps.append(function(child, name, np.concatenate([mean, sd], -1)))
        return Mechanism(noise, steps, is_residual=True)

    def densities(self, network: Network, parent_means: np.ndarray, parent_variances: np.ndarray) -> Normals:
        with np.errstate(all="ignore"):
            centre, spread = self.overall(parent_means, parent_variances)
        if self.cases is None:  # an estimator has checked what it learned
            varies = np.linalg.diagonal(self.cov) + (self.slopes != 0) @ parent_variances > 0
            for at, child in enumerate(self.children):
                check_variance(child, spread[at], varies[..., at])
        return self.normals(network, centre, spread)

    def normals(self, network: Network, centre: np.ndarray, spread: np.ndarray) -> Normals:
        """The densities, by the rules for degenerate data, given the children's overall means and variances."""
        constant = spread == 0
        overall = np.where(constant, 1.0, spread)
        lost = len(self.real_parents) + 1  # degrees of freedom that the mean takes
        sampled, scarce = ~np.isnan(self.n), self.n < lost + 1
        mean, slopes, cov = self.mean, self.slopes, self.cov
        if network.unbiased:
            ratio = np.divide(self.n, self.n - lost, out=np.ones(self.n.shape), where=sampled & ~scarce)
            cov = cov * ratio[..., None, None]
        if scarce.any() or constant.any():
            cov = np.where(scarce[..., None, None] | constant[:, None] | constant, np.diag(overall), cov)
            mean = np.where((self.n == 0)[..., None], centre, mean)
            slopes = np.where((self.n == 0)[..., None, None], 0.0, slopes)
        if network.widens_ties and self.n.size > 1 and sampled.any():
            cov = widened(cov, self.n, len(self.real_parents), overall)
        if self.is_formula and len(self.children) == 1:
            cov = np.where(cov == 0, DEFINITION_NOISE * overall, cov)
        return Normals(mean, slopes, floored(cov, overall, sampled), constant, centre, spread)

    def overall(self, parent_centre: np.ndarray, parent_spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each child's mean and variance over all rows, by the law of total variance."""
        width = len(self.children)
        weights = np.where(np.isnan(self.n), 1.0, self.n).ravel()
        weights = weights / weights.sum() if weights.any() else np.full(weights.size, 1 / weights.size)
        means = (self.mean + self.slopes @ parent_centre).reshape(-1, width)
        variances = (np.diagonal(self.cov, axis1=-2, axis2=-1) + self.slopes**2 @ parent_spread).reshape(-1, width)
        anchor = means[weights.argmax()]  # so that equal means give a spread of exactly 0
        centre = anchor + weights @ (means - anchor)
        return centre, weights @ (variances + np.where(weights[:, None] > 0, means - centre, 0) ** 2)

    def written(self, network: Network) -> DistributionRows:
        def arguments() -> Iterator[dict[str, Argument]]:
            arrays = (self.mean, self.slopes, self.cov, self.n)
            rows = (array.reshape(self.n.size, *array.shape[self.n.ndim :]).tolist() for array in arrays)
            for mean, slopes, cov, n in zip(*rows):
                cases = {} if math.isnan(n) else {"n": n}
                if len(mean) > 1:
                    yield {"mean": mean, "cov": cov, **cases}
                else:
                    line = Linear(mean[0], dict(zip(self.real_parents, slopes[0]))) if self.real_parents else mean[0]
                    yield {"mean": line, **({"var": cov[0][0]} if cases else _neater_spread(cov[0][0])), **cases}

        return DistributionRows("normal", arguments())

    @property
    def cases(self) -> Cases | None:
        return None if np.isnan(self.n).all() else Cases.in_rows(self.n, self.n[..., None])

    def posterior(self, network: Network, passes: Passes) -> Posterior:
        return NormalInverseWishart(self, network, passes)

    def listing(self, network: Network) -> Listing:
        """A row for each condition and child: mean, slopes, sd, and in a joint table the correlations."""
        normals = network.normals[self.children[0]]
        joint = self.children if len(self.children) > 1 else ()

        def rows() -> Iterator[list[str | float | MeanCell]]:
            keys = product(*network.states(self.discrete_parents).values())
            for key, index in zip(keys, np.ndindex(self.n.shape)):
                sds = np.sqrt(np.diagonal(normals.cov[index]))
                correlations = normals.cov[index] / sds / sds[:, None]
                for at, sd in enumerate(np.where(normals.constant, 0, sds)):
                    mean, slopes = MeanCell(normals.mean[index][at], sd), normals.slopes[index][at]
                    yield [*key, *joint[at : at + 1], mean, *slopes, sd, *correlations[at, : len(joint)]]

        header = [*self.discrete_parents, *([""] if joint else []), "intercept" if self.real_parents else "mean"]
        header += [*(f"× {name}" for name in self.real_parents), "sd", *(f"corr. {name}" for name in joint)]
        constant = [name for name, never_varied in zip(self.children, normals.constant) if never_varied]
        notes = [f"{name} never varied, so it is ignored as evidence" for name in constant]
        fields = {"mean": normals.mean, "slopes": normals.slopes, "cov": normals.cov}
        return Listing(header, rows(), self.mean.size, fields, notes)

    def labelled_arrays(self, network: Network) -> dict[str, LabelledArray]:
        normals, sheets = network.normals[self.children[0]], {}
        for at, child in enumerate(self.children):
            columns = ["mean", *(f"× {parent}" for parent in self.real_parents), "sd"]
            columns += [f"cov. {other}" for other in self.children if other != child]
            mean, slopes, cov = normals.mean[..., [at]], normals.slopes[..., at, :], normals.cov[..., at, :]
            values = np.concatenate([mean, slopes, np.sqrt(cov[..., [at]]), np.delete(cov, at, -1)], axis=-1)
            sheets[child] = LabelledArray(network.states(self.discrete_parents), columns, values)
        return sheets


def _neater_spread(variance: float) -> dict[str, float]:
    """The sd, where that is exact and no longer to write."""
    sd = math.sqrt(variance)
    is_neater = sd * sd == variance and len(number_label(sd)) <= len(number_label(variance))
    return {"sd": sd} if is_neater else {"var": variance}


class LinearGaussianEstimator(Estimator[Moments]):
    """Least squares in each row, from the moments of the real parents and then the children."""

    def __init__(self, cpd: CPD, network: Network, confidence: float | None = None) -> None:
        super().__init__(cpd, network, confidence)
        self._written = cpd if isinstance(cpd, LinearGaussianCPD) else None
        self._regressors = len(self.real) - len(cpd.children)
        if self._written and self._regressors:
            self.update_obstacle = "a table with real parents does not keep those parents' statistics"
        elif self._written:
            self.has_written_rows = bool(np.isnan(self._written.n).any())
        self._was_scarce = self._crossings = self._scarce_cov = np.array(0)

    @property
    def statistic_shape(self) -> tuple[int, ...]:
        return (*self.shape, len(self.real) ** 2)

    @classmethod
    def tally(cls, estimators: Sequence[Self]) -> Tally:
        from bnlang.cpds.gaussian.moment_tally import MomentTally

        return MomentTally(estimators)

    def held(self, confidence: float) -> Moments | None:
        if self._written is None or self._regressors:
            return None
        n = np.nan_to_num(self._written.n, nan=confidence)
        parts = n, np.where(n[..., None] > 0, self._written.mean, 0.0), self._written.cov * n[..., None, None]
        return Moments(*(padded(np.asarray(part), self.shape) for part in parts))

    @np.errstate(over="ignore", invalid="ignore")
    def check(self, statistic: Moments) -> None:
        n, mean, scatter = statistic
        rows = tuple(range(n.ndim))
        squares = (n[..., None] * mean**2 + np.linalg.diagonal(scatter)).sum(rows)
        is_large = not (squares < 1e306).all()
        if is_large or ((squares < 1e-304 * n.sum()) & mean.any(rows)).any():
            size, units = ("large", "larger") if is_large else ("small", "smaller")
            cause = f"the table of {clipped(self.name)} has values too {size} for a float to hold their variance"
            raise DataError(cause, f"measure them in {units} units")

    def fit(self, statistic: Moments) -> LinearGaussianCPD:
        children, parents, real_parents = self.cpd.children, self.cpd.parents, self.real[: self._regressors]
        line = statistic.regression(self._regressors)
        return LinearGaussianCPD(children, parents, real_parents, *line, np.asarray(statistic.n))

    def corrected(self, fitted: Network, statistic: Moments) -> CPD | None:
        """Degenerate rows use the child's overall variance, which rows with real parents determine only roughly.

        So a row that would come out wrong is written as the right density, without `n`.
        """
        cpd = fitted.tables[self.name]
        if not (self._regressors and isinstance(cpd, LinearGaussianCPD)):
            return None
        right, found = self.fit(statistic).normals(fitted, *statistic.overall(-1)[:, None]), fitted.normals[self.name]
        wrong = ((found.cov != right.cov)[..., 0, 0] | (found.mean != right.mean)[..., 0]) & ~np.isnan(cpd.n)
        if not wrong.any():
            return None
        cov = np.where(wrong[..., None, None], right.cov, cpd.cov)
        return replace(cpd, mean=right.mean, cov=cov, n=np.where(wrong, np.nan, cpd.n))

    def marginals(self, incomplete: Mapping[str, Any], complete: Moments) -> Marginals:
        children = enumerate(self.cpd.children, self._regressors)
        seen = {name: incomplete[name].merged(complete.pooled(column)) for column, name in children}
        return {name: moments.overall(0) if moments.n else np.array([0.0, 1.0]) for name, moments in seen.items()}

    def smoothing(self, marginals: Marginals) -> Moments:
        return self._imagined(marginals, len(self.real) + 1, 0.0, np.eye(len(self.real)))

    def guess(self, marginals: Marginals, cases: float, noise: float, generator: np.random.Generator) -> Moments:
        k, children = self._regressors, len(self.cpd.children)
        shift, mixing = np.zeros((*self.shape, k + children)), np.eye(k + children)
        shift[..., k:] = generator.normal(0, noise, (*self.shape, children))
        mixing[k:, :k] = generator.normal(0, 1, (children, k))
        return self._imagined(marginals, cases, shift, mixing / np.linalg.norm(mixing, axis=1, keepdims=True))

    def _imagined(self, marginals: Marginals, n: float, shift: np.ndarray | float, mixing: np.ndarray) -> Moments:
        """n cases a row, whose columns in standard units are `shift + mixing @ z` for a standard normal z."""
        means, variances = np.transpose([marginals[name] for name in self.real])
        sds, rows = np.sqrt(variances), np.ones(self.shape)
        root = sds[:, None] * mixing
        return Moments(n * rows, means + sds * shift * rows[..., None], n * rows[..., None, None] * (root @ root.mT))

    def parameters(self, fitted: Network, statistic: Moments) -> Normals:
        """A row of too few cases takes the overall variance. That can win it cases, and its own variance lose them.

        EM would then cycle for ever, so a row that keeps crossing the line keeps the overall variance.
        """
        normals, is_scarce = fitted.normals[self.name], statistic.n[..., None, None] < self._regressors + 2
        self._was_scarce, self._crossings = is_scarce, self._crossings + (is_scarce != self._was_scarce)
        self._scarce_cov = np.where(is_scarce, normals.cov, self._scarce_cov)
        return normals._replace(cov=np.where(self._crossings < MAX_CROSSINGS, normals.cov, self._scarce_cov))

    def with_idle_parent(self, name: str) -> CPD:
        cpd = cast(LinearGaussianCPD, self.cpd)
        mean, slopes, cov, n = (np.array([part] * 2) for part in (cpd.mean, cpd.slopes, cpd.cov, cpd.n))
        return replace(cpd, parents=(name, *cpd.parents), mean=mean, slopes=slopes, cov=cov, n=n)

    def log_posterior(self, parameters: Normals, statistic: Moments) -> float:
        n, mean, scatter = statistic
        identity = np.broadcast_to(np.eye(len(self.cpd.children)), parameters.cov.shape)
        residual = np.concatenate([-parameters.slopes, identity], axis=-1)  # maps the columns to the children's noise
        offset = np.where(n[..., None, None] > 0, residual @ mean[..., None] - parameters.mean[..., None], 0)
        squares = residual @ scatter @ residual.mT + n[..., None, None] * offset * offset.mT
        distances = np.linalg.trace(np.linalg.solve(parameters.cov, squares))
        return -0.5 * float(np.sum(n * np.linalg.slogdet(parameters.cov).logabsdet + distances))

    def units(self, statistic: Moments, case: float) -> Moments:
        n, mean, scatter = statistic
        cases = (n + case)[..., None]
        variances = abs(np.linalg.diagonal(scatter)) / cases + VARIANCE_FLOOR * _overall_variances(statistic)
        sds = np.sqrt(variances) + 1e-9 * abs(mean)  # no finer than a mean's rounding
        slack = cases / np.maximum(n[..., None], 1e-9 * case)  # the mean of an almost empty row hardly matters
        return Moments(cases[..., 0], sds * slack, (cases * sds)[..., None] * sds[..., None, :])

    def nonnegative(self, statistic: Moments) -> Moments:
        diagonal = np.broadcast_to(np.eye(len(self.real), dtype=bool), statistic.scatter.shape)
        return Moments(np.ones(self.shape, bool), np.zeros(statistic.mean.shape, bool), diagonal)

    def collapsed_directions(self, statistic: Moments) -> int:
        is_flat, _ = _spectrum(statistic)
        return int(is_flat[statistic.n >= 2].sum(1).max(initial=0))

    def repaired(self, statistic: Moments) -> Moments:
        """A collapsed direction has no variance, though rounding and the floor leave it a trace of either sign."""
        is_flat, semidefinite = _spectrum(statistic)
        scatter = np.where(is_flat[..., :1, None], semidefinite, statistic.scatter)
        n = short_counts(statistic.n[..., None], 0.0)[..., 0]
        return Moments(n, statistic.mean, scatter * (n / np.where(n > 0, statistic.n, 1))[..., None, None])


def _overall_variances(moments: Moments) -> np.ndarray:
    return np.array([moments.overall(column)[1] for column in range(moments.mean.shape[-1])])


def _spectrum(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Which of each scatter's eigenvalues (rising) are at the variance floor, and the scatter with those at 0."""
    sds = np.sqrt(_overall_variances(moments))
    units = np.where(sds > 0, sds, 1)
    values, vectors = np.linalg.eigh(moments.scatter / units / units[:, None])
    is_flat = values <= VARIANCE_FLOOR * moments.n[..., None]
    root = sds[:, None] * vectors * np.sqrt(np.where(is_flat, 0, values))[..., None, :]
    return is_flat, root @ root.mT


class NormalInverseWishart(Posterior):
    cpd: LinearGaussianCPD

    def __init__(self, cpd: LinearGaussianCPD, network: Network, passes: Passes) -> None:
        """The cases are needed only for the mean and covariance of the real parents in each row."""
        super().__init__(cpd, network)
        self._normals, k = network.normals[cpd.children[0]], len(cpd.real_parents)
        seen, means, scatter = passes(self._moments) if k else Moments.empty(cpd.n.shape, 0)
        means, scatter, rows = means[..., :k], scatter[..., :k, :k], tuple(range(seen.ndim))
        shares = (seen / (seen.sum() or 1))[..., None]
        centre = (shares * means).sum(rows)
        between = (shares * (means - centre))[..., None] * (means - centre)[..., None, :]
        overall = (scatter / (seen.sum() or 1) + between).sum(rows)
        is_seen, cases = (seen > k + 1)[..., None], np.fmax(cpd.n, 1)[..., None, None]
        covs = np.where(is_seen[..., None], scatter / np.maximum(seen, 1)[..., None, None], overall)
        sds = np.sqrt(np.diagonal(overall))
        self._fit = LeastSquaresFit.of(cpd.n, np.where(is_seen, means, centre), cases * covs, sds, self._normals.cov)

    def _moments(self, cases: FamilyRows) -> Moments:
        estimator = LinearGaussianEstimator(self.cpd, self.network)
        tally = estimator.tally([estimator])
        tally.add(tally.count(dict(zip(estimator.columns, cases.columns)), cases.weights, False))
        return cast(Moments, tally.statistics()[estimator.name])

    def cells(self, observed: Mapping[str, float]) -> float:
        return 4 * super().cells(observed) * (len(self.cpd.children) + len(self.cpd.real_parents)) ** 2

    def draw(self, draws: DrawRequest) -> CPD:
        cpd, normals, rows = self.cpd, self._normals, rows_at(self.cpd, draws.observed)
        fit, varies = LeastSquaresFit(*(part[rows] for part in self._fit)), ~normals.constant
        shifts, tilts, cov = fit.draw(draws, self.network.unbiased)
        mean, slopes = normals.mean[rows] + shifts * varies, normals.slopes[rows] + tilts * varies[:, None]
        mean += slopes @ np.array([draws.observed.get(name, 0.0) for name in cpd.real_parents])
        left = [name not in draws.observed for name in cpd.real_parents]
        numbers = mean, slopes[..., left], cov * varies * varies[:, None], np.full(mean.shape[:-1], np.nan)
        real_parents = tuple(name for name in cpd.real_parents if name not in draws.observed)
        return LinearGaussianCPD(cpd.children, draws.parents(cpd.parents), real_parents, *numbers)
