"""A classifier's texts, made no surer than held-out rows bear out.

Naive Bayes counts each word as fresh evidence, beside the other words and the other columns. So each class's
distribution of words is mixed with the mean one (Jelinek-Mercer smoothing), by the share with the least log-loss.
"""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np
from scipy import sparse

from bnlang.core import Network
from bnlang.core.bags import Bags
from bnlang.cpds.words import WordsCPD
from bnlang.data import Dataset, Source
from bnlang.inference import Engine
from bnlang.inference.batch.prediction import posteriors
from bnlang.learning.missing import Rows
from bnlang.learning.settings import Settings
from bnlang.learning.structure.auto.log_odds import log_softmax

_SHARES = np.append(1 - np.geomspace(1, 0.005, 16), 1)  # of the mean distribution, from 0
_LEAST_GAIN = 2.0  # nats, without which the counts stay as they are
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = (
    100,
    5_000,
    2e6,
)  # that are scored; a cell is one word of one row under one class


def tempered(network: Network, target: str, source: Source, settings: Settings, rng: np.random.Generator) -> Network:
    """`source` is the data that the network was learned from."""
    texts = (cast(WordsCPD, network.tables[name]) for name in network.texts)
    tables = [cpd for cpd in texts if cpd.is_learnable and cpd.parents == (target,) and cpd.counts.any()]
    if not tables:
        return network
    labels = Dataset(source, {target: network.variables[target]}, unknown="missing")
    cases = sum(int((batch.columns[target] >= 0).sum()) for batch in labels.batches())
    counted = network.tables[target].cases
    words = max(cpd.counts.sum() for cpd in tables) / ((counted and counted.total) or cases)  # in a row
    most = min(_MOST_ROWS, max(_MOST_CELLS / (words * len(network.variables[target].states)), _FEWEST_ROWS))
    dataset = Dataset(source, network.variables, weight=settings.weight, unknown="missing", unread=settings.hidden)
    rows = _labelled_sample(dataset, target, most / cases, rng)
    engine, truth = Engine(network.without(network.texts)), rows.columns[target]
    others = {name: column for name, column in rows.columns.items() if name not in network.texts}
    prior = np.log(posteriors(engine, target, {}, 1).T + 1e-12)
    so_far = np.log(posteriors(engine, target, others, rows.length).T + 1e-12)

    def loss(logs: np.ndarray) -> float:
        return -log_softmax(logs)[truth, np.arange(rows.length)] @ rows.weights

    for cpd in tables:
        trials = _held_out_logs(network, cpd, cast(Bags, rows.columns[cpd.children[0]]), truth, rows.weights)
        losses = np.array([loss(so_far + logs) + loss(prior + logs) for logs in trials])  # in a whole row, and alone
        best = losses.argmin() if losses.min() < losses[0] - _LEAST_GAIN else 0
        so_far = so_far + trials[best]
        if best:
            network = replace(network, tables={**network.tables, cpd.children[0]: _mixed(network, cpd, _SHARES[best])})
    return network


def _labelled_sample(dataset: Dataset, target: str, share: float, rng: np.random.Generator) -> Rows:
    """About this share of the rows."""
    parts = []
    for batch in dataset.batches("weighing text"):
        weights = np.ones(batch.count) if batch.weights is None else batch.weights
        is_kept = (batch.columns[target] >= 0) & (rng.random(batch.count) < share)
        parts.append(Rows(batch.columns, weights).take(np.flatnonzero(is_kept)))
    return Rows.joined(parts)


def _held_out_logs(
    network: Network, cpd: WordsCPD, bags: Bags, truth: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """For each share, (classes, rows): the log-likelihood of a row's words, with that row taken out of the counts."""
    entries = sparse.coo_array(bags.counts, copy=True)
    entries.sum_duplicates()
    rows, times, words = entries.row, entries.data, np.arange(len(cpd.words))[cpd.places(bags.words)][entries.col]
    own = (truth == np.arange(len(cpd.counts))[:, None]) * weights  # (classes, rows)
    counts = np.maximum(cpd.counts[:, words] - own[:, rows] * times, 0)
    totals = np.maximum(cpd.counts.sum(1, keepdims=True) - own * np.bincount(rows, times, len(truth)), 0)
    pseudocount = network.prior.pseudocount(cpd.cells)
    chances = (counts + pseudocount) / (totals[:, rows] + pseudocount * len(cpd.words) + 1e-12)
    times = times * (counts.sum(0) > 1e-6)  # a word that no other row has would be unknown, and so ignored
    into_rows = sparse.csr_array((times, (np.arange(len(rows)), rows)), (len(rows), len(truth)))
    return [np.log(chances + share * (chances.mean(0) - chances) + 1e-12) @ into_rows for share in _SHARES]


def _mixed(network: Network, cpd: WordsCPD, share: float) -> WordsCPD:
    """As counts that give the mixture under the prior. None is negative if all rows are as large as the largest."""
    chances, pseudocount = cpd.probabilities(network.prior), network.prior.pseudocount(cpd.cells)
    total = cpd.counts.sum(1).max() + pseudocount * len(cpd.words)
    counts = (chances + share * (chances.mean(0) - chances)) * total - pseudocount
    return replace(cpd, counts=counts.round(2).clip(0))
