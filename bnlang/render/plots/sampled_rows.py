"""A bounded sample of the data's rows with the model's predictions, and the ROC and calibration that they give."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnlang.core import Variable
from bnlang.core.columns import is_blank
from bnlang.data import Source
from bnlang.inference import Engine
from bnlang.learning import predict
from bnlang.learning.settings import Settings
from bnlang.system.reporting import notes

MOST_ROWS = 200_000  # more would not move a curve by a pixel
MOST_BANDS = 10


class Roc(NamedTuple):
    false_rate: np.ndarray
    true_rate: np.ndarray

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.true_rate, self.false_rate))


class SampledRows(NamedTuple):
    """In random order, so that the first few are a fair sample."""

    truth: np.ndarray  # the target's value or the index of its state; NaN where the row has none
    weights: np.ndarray
    predicted: np.ndarray  # (rows, classes shown): probabilities; or (rows, 1): a real target's mean
    features: dict[str, np.ndarray]

    @property
    def is_labelled(self) -> bool:
        return not np.isnan(self.truth).all()

    def roc(self, column: int, positive: int) -> Roc | None:
        """One class against the rest. Rows of equal score move the curve together. None if either side has no rows."""
        scores, hits, weights = self._labelled(column, positive)
        _, rank = np.unique(-scores, return_inverse=True)
        false, true = (np.r_[0, np.bincount(rank, weights * side).cumsum()] for side in (~hits, hits))
        return Roc(false / false[-1], true / true[-1]) if false[-1] and true[-1] else None

    def calibration(self, column: int, positive: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean probability and the share of the class, in bins of about equal weight. Ties share a bin."""
        scores, hits, weights = self._labelled(column, positive)
        shares = np.linspace(0, 1, int(np.clip(weights.sum() ** 0.4, 2, MOST_BANDS)) + 1)[1:-1]
        band = np.searchsorted(np.quantile(scores, shares, weights=weights, method="inverted_cdf"), scores)
        total, predicted, observed = (np.bincount(band, weights * values) for values in (1, scores, hits))
        return predicted[total > 0] / total[total > 0], observed[total > 0] / total[total > 0]

    def _labelled(self, column: int, positive: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        known = ~np.isnan(self.truth)
        return self.predicted[known, column], self.truth[known] == positive, self.weights[known]


def sampled_rows(
    engine: Engine,
    target: Variable,
    source: Source,
    settings: Settings,
    features: Sequence[str],
    classes: np.ndarray | None = None,
) -> SampledRows:
    """`classes` are the states of a discrete target whose probabilities are kept."""
    dataset = predict.evidence(
        engine.network, source, target.name, settings.unknown, with_target=True, weight=settings.weight
    )

    def blocks() -> Iterator[np.ndarray]:
        for batch in predict.reported(dataset, "scoring"):
            blank, evidence = np.full(batch.count, np.nan), dict(batch.columns)
            truth = evidence.pop(target.name, blank)
            weights = np.ones(batch.count) if batch.weights is None else batch.weights
            seen = [evidence.get(name, blank) for name in features]
            columns = [np.where(is_blank(truth), blank, truth), weights, *seen]
            if target.is_real:
                yield np.column_stack([*columns, predict.estimates(engine, target, batch, ())[0]])
                continue
            for part, found in predict.in_slices(engine, target, batch._replace(columns=evidence)):
                yield np.column_stack([*(column[part] for column in columns), found[:, classes]])

    kept = _reservoir(blocks(), settings.seed)
    truth, weights, *columns = kept.T
    rows = SampledRows(truth, weights, kept[:, 2 + len(features) :], dict(zip(features, columns)))
    if not rows.is_labelled:
        lacking = "are no points to show" if target.is_real else "is no ROC or calibration"
        notes.info("no row has a value for %s, so there %s", target.name, lacking)
    return rows


def _reservoir(blocks: Iterable[np.ndarray], seed: int) -> np.ndarray:
    """All rows, or a sample of many, shuffled: each row gets a random key, and those with the smallest keys stay."""
    rng, total, kept = np.random.default_rng(seed), 0, None
    for block in blocks:
        total += len(block)
        keyed = np.column_stack([rng.random(len(block)), block])
        if kept is not None:
            keyed = np.concatenate([kept, keyed[keyed[:, 0] < kept[-1, 0]] if len(kept) == MOST_ROWS else keyed])
        kept = keyed[np.argsort(keyed[:, 0], kind="stable")[:MOST_ROWS]]
    assert kept is not None  # a source refuses data that has no rows
    if total > MOST_ROWS:
        notes.info(f"of {total:,} rows, the plot rests on a random {MOST_ROWS:,}")
    return kept[:, 1:]
