"""A model seen as a classifier: which features matter, and its curves and surfaces over them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bnlang import inference
from bnlang.core import Variable
from bnlang.core.findings import Observed
from bnlang.inference.batch.prediction import log_likelihoods, posteriors
from bnlang.queries.common.dispatch import answer
from bnlang.queries.distribution import DistributionQuery
from bnlang.queries.information import entropy_terms
from bnlang.queries.marginals import MarginalsQuery

MOST_CLASSES = 10  # as many as colours can tell apart
MOST_ORDERED_CLASSES = 30  # which are shades of one scale
REACH = 3.5  # in sds


class Classifier:
    """`classes` are the indices of the target's most probable states, and every array here has a row for each."""

    def __init__(self, engine: inference.Engine, target: Variable) -> None:
        self.engine, self.network, self.target = engine, engine.network, target
        self.prior = answer(engine, DistributionQuery(f"P({target.name})", (target.name,))).values
        most = MOST_ORDERED_CLASSES if self.target.is_ordered else MOST_CLASSES
        self.classes = np.sort(np.argsort(-self.prior, kind="stable")[: min(most, np.count_nonzero(self.prior))])
        self.labels = [self.target.states[index] for index in self.classes]
        conditions = (Observed(f"{target.name}={target.states[index]}", target.name, index) for index in self.classes)
        self._given_class = [answer(engine, MarginalsQuery("P(*)", (condition,))) for condition in conditions]

    def ranked_features(self) -> dict[str, float]:
        """The other variables that vary, by their mutual information with the class, largest first."""
        normals = self.network.normals
        constant = {
            child
            for table in self.network.families
            if table.children[0] in normals
            for child, flag in zip(table.children, normals[table.children[0]].constant)
            if flag
        }
        left_out = {self.target.name, *constant, *self.network.texts}
        features = (one for one in self.network.variables.values() if one.name not in left_out)
        information = {feature.name: round(self._information(feature), 12) for feature in features}
        return dict(sorted(information.items(), key=lambda item: -item[1]))

    def frequencies(self, name: str) -> np.ndarray:
        """P(state | class) of a discrete feature."""
        return np.array([marginals[name].values for marginals in self._given_class])

    def moments(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A real feature's means and sds."""
        means, sds = np.array([(marginals[name].mean, marginals[name].sd) for marginals in self._given_class]).T
        return means, sds

    def grid(self, name: str, points: int, seen: np.ndarray | None = None) -> np.ndarray:
        """Values that span each class and the bulk of any data, denser within each class so that no peak is missed."""
        means, sds = self.moments(name)
        ends = [(means - REACH * sds).min(), (means + REACH * sds).max()]
        if seen is not None and np.isfinite(seen).any():
            ends += np.nanquantile(seen, [0.002, 0.998], method="nearest").tolist()
        near = means[:, None] + sds[:, None] * np.linspace(-REACH, REACH, points // len(means) | 1)
        return np.unique(np.concatenate([np.linspace(min(ends), max(ends), points), near.ravel()]))

    def log_densities(self, points: Mapping[str, np.ndarray]) -> np.ndarray:
        """log p(point | class), with all other features summed out."""
        count = len(next(iter(points.values())))
        columns = ({**points, self.target.name: np.full(count, index)} for index in self.classes)
        joint = np.array([log_likelihoods(self.engine, one, count) for one in columns])
        return joint - np.log(self.prior[self.classes, None])

    def posteriors(self, points: Mapping[str, np.ndarray]) -> np.ndarray:
        """An array of points by all of the target's states."""
        return posteriors(self.engine, self.target.name, points, len(next(iter(points.values()))))

    def _information(self, feature: Variable) -> float:
        """Mutual information with the class."""
        weights = self.prior[self.classes] / self.prior[self.classes].sum()
        given = _coarse(weights, *self.moments(feature.name)) if feature.is_real else self.frequencies(feature.name)
        return float(entropy_terms(weights @ given).sum() - weights @ entropy_terms(given).sum(1))


def _coarse(weights: np.ndarray, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Each class's normal, blurred onto a coarse grid, so that a tiny variance does not count as informative."""
    shifts = means - weights @ means
    overall = np.sqrt(weights @ (sds**2 + shifts**2))
    blurred = np.hypot(sds / overall, 0.25)
    logs = -0.5 * ((np.linspace(-5, 5, 41) - shifts[:, None] / overall) / blurred[:, None]) ** 2
    masses = np.exp(logs - logs.max(1, keepdims=True))
    return masses / masses.sum(1, keepdims=True)
