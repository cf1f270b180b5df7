"""How many classes the data supports, where a classifier's target is hidden."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bnlang.core import Network, Variable
from bnlang.core.cpd import unlearned
from bnlang.data import Source, open_source, to_arrow
from bnlang.inference import Engine
from bnlang.inference.batch.prediction import log_likelihoods
from bnlang.learning.parameters import hidden_variables, learn, settled
from bnlang.learning.settings import Settings
from bnlang.learning.structure.subsample import Subsample, read_sample
from bnlang.system.reporting import notes, progress, quiet

_MOST_CLASSES, _MOST_ROWS = 20, 5_000
_PATIENCE = 2  # further classes that are tried beyond the best so far


def count_classes(
    network: Network, target: str, source: Source, settings: Settings, picks: bool, rng: np.random.Generator
) -> tuple[Network, list[str]]:
    """A remark on how many classes the data supports, and if it `picks`, the network with that many."""
    if settings.update or any(not cpd.is_learnable for cpd in network.families if target in cpd.parents + cpd.children):
        return network, []
    _, dataset = settled(network, source, settings, hidden_variables(network, settings))
    sample, rows = read_sample(dataset, network, source.name, rng, _MOST_ROWS)
    scores = _scores_by_classes(network, target, sample, settings)
    best = max(scores, key=scores.__getitem__)
    finding = f"supports {best} class{'es' * (best > 1)}{' or more' * (best == _MOST_CLASSES)}, by BIC"
    finding += f" on {sample.rows:,} of the rows" * (sample.rows < rows)
    if not source.is_split:
        notes.info("the data %s", finding)
    others = (f"{count}: {score - scores[best]:,.1f}" for count, score in scores.items() if 0 < abs(count - best) <= 2)
    remark = f"The data {finding}. Other numbers score lower ({'; '.join(others)})."
    return _with_classes(network, target, best) if picks else network, [remark]


def _with_classes(network: Network, target: str, count: int) -> Network:
    """With the target's states numbered from 1, and no numbers in the tables that learning replaces."""
    tables = {cpd: unlearned(cpd) if cpd.is_learnable else cpd for cpd in network.families}
    variables = {**network.variables, target: Variable.discrete(target, range(1, count + 1))}
    return replace(network, variables=variables, tables={name: tables[cpd] for name, cpd in network.tables.items()})


def _scores_by_classes(network: Network, target: str, sample: Subsample, settings: Settings) -> Mapping[int, float]:
    """BIC, in nats, for one class and upwards. Higher is better."""
    columns = {one.variable.name: one.values for one in sample.columns if one.variable.name not in settings.hidden}
    table, weight = to_arrow({name: network.variables[name] for name in columns}, columns), None
    weights = np.ones(sample.rows) if sample.weights is None else sample.weights
    if sample.weights is not None:
        table = table.append_column(weight := settings.weight, [weights])
    source, chosen = open_source(table), Settings(hidden=settings.hidden, weight=weight, seed=settings.seed)
    scores: dict[int, float] = {}
    with progress("counting classes") as advance, quiet():
        for count in range(1, _MOST_CLASSES + 1):
            learned = learn(_with_classes(network, target, count), source, chosen, picks_kinds=False)
            fit = weights @ log_likelihoods(Engine(learned), columns, sample.rows)
            parameters = sum(cpd.free_parameters for cpd in learned.families)
            scores[count] = fit - parameters * math.log(max(sample.total, 2)) / 2
            advance(1)
            if count - max(scores, key=scores.__getitem__) == _PATIENCE:
                break
    return scores
