"""A tree-augmented naive Bayes of discrete features: which to keep, their tree, their log-odds and their tables."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from bnlang.core import Prior, Variable
from bnlang.cpds import TabularCPD
from bnlang.learning.structure.auto.features import Feature, dependences, interactions, pair_predictor
from bnlang.learning.structure.auto.log_odds import Labels, LogOdds, Predictor, fit_log_odds, log_softmax
from bnlang.learning.structure.auto.tree_tables import TreeNode, fit_tables
from bnlang.learning.structure.chow_liu import arborescence
from bnlang.learning.structure.constraints import Constraints

_REQUIRED, _MOST_GAIN = 2.0**44, 2.0**36  # in the spanning tree, a required edge outweighs all the others
# Nats of dependence that one standard deviation of an interaction is worth. In a large table faint interactions are
# significant, and a tree of those would leave out the strong dependences that partial rows need.
_INTERACTING = 30
_OVERSTATED = 0.8  # a feature overlaps with others if, beside them, it keeps under this share of its effect alone
_POOLED_WEIGHT = 0.3  # of a dependence that the class explains, beside one that it does not
_LEAST_GAIN = 2.0  # nats of held-out loss that the regression must gain over the prior, or it selects no feature
_MOST_LOST = 0.05  # nats for each case, that leaving features out may cost


class Augmented(NamedTuple):
    features: list[Feature]
    parents: dict[int, int]  # in the tree
    pairs: list[tuple[int, int]]  # the parents and children that interact, whose effects follow the features' own
    log_odds: LogOdds

    @classmethod
    def fit(
        cls,
        offered: Sequence[Feature],
        labels: Labels,
        offsets: np.ndarray,
        needed: Collection[str],
        constraints: Constraints,
    ) -> Augmented:
        """With the `needed` features, and those that add to the others."""
        (dependence, within_classes), tested = dependences(offered, labels), labels.tested
        stand_ins = (offered[row.argmax()] if row.max() > 0 else None for row in dependence)
        predictors = [one.predictor(stand_in) for one, stand_in in zip(offered, stand_ins)]
        log_odds, prior = fit_log_odds(predictors, labels, offsets), fit_log_odds([], labels, offsets)
        scores = interactions(offered, labels, log_odds.held_out)
        helps = tested.losses(prior.held_out - log_odds.held_out).sum() > _LEAST_GAIN
        is_useful = helps & (log_odds.evidence > 0) | scores.any(0)
        kept = [at for at, one in enumerate(offered) if is_useful[at] or one.name in needed]
        kept = _with_offsetting(kept, predictors, log_odds, labels) if helps else kept
        features, scores = [offered[at] for at in kept], scores[np.ix_(kept, kept)]
        # Only through an edge can a feature tell more alone than it adds to a whole row.
        shares = np.array([one.share_kept(effects) for one, effects in zip(offered, log_odds.effects)])
        pooled = _POOLED_WEIGHT * dependence.clip(0) * (np.minimum.outer(shares, shares) < _OVERSTATED)
        gains = (within_classes.clip(0) + pooled)[np.ix_(kept, kept)].round(2)  # rounded, so that machines agree
        gains += _INTERACTING * scores.round(1)
        parents = _tree(features, gains.clip(0, _MOST_GAIN), constraints)
        pairs = [(parent, child) for child, parent in parents.items() if scores[parent, child]]
        # Fit again only if the terms have changed: cross-validation cannot see that the kept features were selected.
        log_odds = log_odds._replace(effects=[log_odds.effects[at] for at in kept])
        if pairs or not helps:
            predictors = [predictors[at] for at in kept] + [pair_predictor(features[a], features[b]) for a, b in pairs]
            log_odds = fit_log_odds(predictors, labels, offsets)
        return cls(features, parents, pairs, log_odds if offsets.any() else log_odds.sharpened(tested))

    def tables(self, labels: Labels, target: Variable, classes: np.ndarray, prior: Prior) -> dict[str, TabularCPD]:
        """Rows of `dirichlet` counts. A state of the target that is not among the `classes` gets their mean."""
        totals, tables = labels.totals + prior.pseudocount(len(target.states)), {}
        nodes = [self._node(index, totals, labels.folds >= 0) for index in range(len(self.features))]
        for feature, node, joint in zip(self.features, nodes, fit_tables(nodes, self.log_odds, labels.tested.weights)):
            joint = np.maximum(joint, 1e-100)
            counts = np.repeat(joint.sum(-1)[None], len(target.states), 0)
            counts[classes] = np.moveaxis(joint / joint.sum((0, 1)) * totals, -1, 0)
            parents = (target.name,) if node.parent is None else (target.name, self.features[node.parent].name)
            values = _rounded(counts[:, 0] if node.parent is None else counts)
            tables[feature.name] = TabularCPD((feature.name,), parents, values, counted=True, dirichlet=True)
        return tables

    def _node(self, index: int, totals: np.ndarray, is_tested: np.ndarray) -> TreeNode:
        """Each row of counts gains one case, and is scaled up for the rows in which a cell is missing."""
        feature, parent, effects = self.features[index], self.parents.get(index), self.log_odds.effects
        own = feature.counts + (feature.counts.sum(1, keepdims=True) + 1) / (feature.counts.sum() + feature.size)
        above = None if parent is None else self.features[parent]
        counts, cells = feature.counts_with(above) + own / own.sum(), feature.indicators_with(above)[is_tested]
        effect = np.broadcast_to(effects[index], counts.shape)
        if parent is not None and (parent, index) in self.pairs:
            effect = effect + effects[len(self.features) + self.pairs.index((parent, index))].reshape(counts.shape)
        return TreeNode(parent, effect, counts * totals / counts.sum((0, 1)), own * totals / own.sum(0), cells)


def _with_offsetting(kept: list[int], predictors: Sequence[Predictor], log_odds: LogOdds, labels: Labels) -> list[int]:
    """With as many of the other features, the best first, as the effects of those kept cannot do without.

    Among correlated features, several that are each faint may together cancel what the kept ones have in common.
    """
    tested, rows = labels.tested, labels.folds >= 0
    bound = tested.losses(log_odds.held_out).sum() + _LEAST_GAIN + _MOST_LOST * tested.weights.sum()
    others = sorted(set(range(len(predictors))) - set(kept), key=lambda at: -log_odds.evidence[at].round(2))

    def terms(at: int) -> np.ndarray:
        return (predictors[at].states @ log_odds.effects[at])[rows].T

    logs = log_odds.held_out - sum(map(terms, others))
    for at in others:
        if tested.losses(log_softmax(logs)).sum() <= bound:
            break
        kept, logs = [*kept, at], logs + terms(at)
    return sorted(kept)


def _tree(features: Sequence[Feature], gains: np.ndarray, constraints: Constraints) -> dict[int, int]:
    """Each feature's parent, if it has one, in the heaviest forest that the constraints allow."""
    size = len(features)
    weights = np.full((size, size + 1), -np.inf)
    for (child, one), (parent, other) in permutations(enumerate(features), 2):
        if other.name in constraints.required(one.name):
            weights[child, parent] = _REQUIRED
        elif gains[child, parent] and constraints.max_parents > 1 and constraints.allows(other.variable, one.variable):
            weights[child, parent] = gains[child, parent]
    weights[:, size] = 0.004 / (1 + np.arange(size))  # for having no parent, which breaks ties among the roots
    return {child: parent for child, parent in sorted(arborescence(weights).items()) if parent < size}


def _rounded(counts: np.ndarray) -> np.ndarray:
    """To three digits, so that a person can read them."""
    return np.array([float(f"{count:.3g}") for count in counts.ravel().tolist()]).reshape(counts.shape)
