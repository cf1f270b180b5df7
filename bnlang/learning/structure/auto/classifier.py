"""`auto` for a discrete target: an additive model of the log-odds, held in a tree-augmented naive Bayes.

Counted tables are right about one feature and too sure about many, and a logistic table is right about whole rows and
costly to ask about fewer. So the log-odds are fitted first (`log_odds.py`), and then tables that give them on whole
rows and the data's shares for each feature alone (`tree_tables.py`). What cannot be in the tree is learned as usual,
and the log-odds are fitted on top of what it says.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from bnlang.core import CPD, Network, Prior
from bnlang.core.graph import reachable
from bnlang.inference import Engine
from bnlang.inference.batch.prediction import posteriors
from bnlang.learning.structure.auto import cuts
from bnlang.learning.structure.auto.augmented import Augmented
from bnlang.learning.structure.auto.discriminants import SHRINKAGES, Shrinkage, held_out_densities, suits_a_normal
from bnlang.learning.structure.auto.features import Feature
from bnlang.learning.structure.auto.folds import as_observed, in_folds
from bnlang.learning.structure.auto.log_odds import Labels, log_softmax
from bnlang.learning.structure.auto.screening import (
    CONSTRAINED,
    TOO_LITTLE,
    discoveries,
    labelled,
    redundant,
    with_only,
)
from bnlang.learning.structure.auto.selective import overlapping
from bnlang.learning.structure.constraints import Constraints
from bnlang.learning.structure.naive_bayes import features, naive_bayes, with_joint_normal
from bnlang.learning.structure.search_space import with_parents
from bnlang.learning.structure.subsample import Column, Subsample
from bnlang.system.reporting import quiet

_MOST_FEATURES, _MOST_CLASSES, _MOST_JOINT = 100, 50, 40
_FEWEST_FOR_A_NORMAL = 6  # cases in the typical class, where no cross-validation checks its variance
_PROMISING = 1.3  # the full model with normals is fitted if they alone have under this times the loss of bins
_OUTLIER_RISK = 0.1  # nats that each normal must gain, as one outlier that the rows lack can cost it far more


class _Choice(NamedTuple):
    discrete: list[Feature]
    normals: list[Column]
    shrinkage: Shrinkage | None = None  # if the normals are joint
    tree: Augmented | None = None  # of the discrete features, which without one are counted


def classifier(
    network: Network,
    sample: Subsample,
    target: str,
    constraints: Constraints,
    learn: Callable[[Network], Network],
    rng: np.random.Generator,
) -> tuple[Network, dict[str, str]]:
    """The learned classifier, and why each column was left out."""
    declared = {target, *constraints.start.variables} & network.variables.keys()  # texts are set aside
    allowed = {*network.children[target], *features(network, target, constraints)}
    tied = _tied(network, sample, target, allowed, constraints)
    sample = sample._replace(columns=list(map(as_observed, sample.columns)))
    columns, labels, classes = in_folds(labelled(sample, target), target, min(len(allowed), _MOST_FEATURES), rng)
    has_log_odds = 1 < labels.classes <= _MOST_CLASSES
    joint = _declared_joint(network, target, columns) if has_log_odds and not constraints.updating else []
    joined = {column.variable.name for column in joint}
    left_out = dict.fromkeys((name for name in columns if name not in allowed and name not in declared), CONSTRAINED)
    left_out |= redundant([one for name, one in columns.items() if name not in left_out], declared)
    free = [
        _feature(one, columns[target], labels)
        for name, one in columns.items()
        if name in allowed - tied and name not in left_out
    ]
    linked = {one.name for one in free if network.parents[one.name] or network.children[one.name]}
    telling = discoveries({one.name: one.p_value for one in free})
    offered = _shortlist(free, linked, telling)
    needed = linked | telling
    reals = [columns[one.name] for one in offered if one.name in telling - linked]
    reals = [one for one in reals if one.variable.is_real and suits_a_normal(one, labels)]

    counted = naive_bayes(
        with_only(network, (network.variables[name] for name in (target, *tied - joined))), target, constraints
    )
    if has_log_odds:
        offsets = np.zeros((labels.classes, len(labels.codes)))
        with quiet():  # the last fit gives the notes, for all of the columns
            offsets += _log_likelihoods(learn(counted), target, columns)[classes] if tied - joined else 0
        offsets, shrinkage = _best_normals(joint, SHRINKAGES, labels, offsets) if joint else (offsets, None)
        choice = _best(offered, [] if joint else reals, labels, offsets, needed, constraints)
        choice = choice._replace(normals=joint, shrinkage=shrinkage) if joint else choice
    else:
        is_thin = np.median(labels.totals[labels.codes]) < _FEWEST_FOR_A_NORMAL * sample.case_weight
        wanted = [one for one in offered if one.name in needed]
        choice, overlaps = _selective(wanted, [] if is_thin else reals, labels, linked, network.prior)
        left_out |= dict.fromkeys(overlaps - declared, "it overlaps with the others")

    chosen = {one.name: one.variable for one in choice.discrete}
    chosen |= {column.variable.name: column.variable for column in choice.normals}
    edges = {name: tuple(dict.fromkeys([target, *network.parents[name]])) for name in chosen}
    # Predicting from a table needs a column that matches, so one stays even if none tells anything.
    idle = [one for one in free if one.name in declared] or free[: not (chosen or tied)]
    kept = {name: network.variables[name] for name in declared} | {one.name: one.variable for one in idle} | chosen
    for one in free:
        if one.name not in kept and one.name not in left_out:
            left_out[one.name] = f"{_MOST_FEATURES} others tell more" if one.name in telling else TOO_LITTLE
    network = with_parents(with_only(network, kept.values()), {**counted.parents, **edges})
    return _learned(network, target, choice, labels, classes, learn), left_out


def _tied(
    network: Network, sample: Subsample, target: str, allowed: Collection[str], constraints: Constraints
) -> set[str]:
    """The variables whose start-model declarations do not fit the tree, and all that are linked to them."""
    links = {name: [*{*network.parents[name], *network.children[name]} - {target}] for name in network.variables}
    hidden = {one.variable.name for one in sample.columns if one.missing.all()}
    misfits = [
        name
        for name, variable in network.variables.items()
        if name != target and name in constraints.start.variables
        if name not in allowed
        or name in hidden
        or name in constraints.closed
        or network.cpd(name).keyword
        or len(set(network.parents[name]) - {target}) > 1
        or (variable.is_real and not constraints.may_bin(variable))
    ]
    return set(reachable(links, misfits))


def _declared_joint(network: Network, target: str, columns: Mapping[str, Column]) -> list[Column]:
    """The members of a joint normal such as `auto` itself writes, if these rows let it be shrunk again."""
    for cpd in network.families:
        names = set(cpd.children)
        if cpd.is_learnable and cpd.parents == (target,) and 1 < len(names) <= _MOST_JOINT:
            members = [columns[name] for name in cpd.children]
            is_alone = all(names.issuperset(network.children[name]) for name in names)
            if is_alone and all(not one.missing.any() and one.values.min() < one.values.max() for one in members):
                return members
    return []


def _feature(column: Column, target: Column, labels: Labels) -> Feature:
    if column.variable.is_real:
        return Feature(cuts.binned(column, target, labels.weights), column.standardised().values, labels)
    return Feature(column, None, labels)


def _shortlist(free: list[Feature], linked: set[str], telling: set[str]) -> list[Feature]:
    """Among too many, only the significant ones: the best of the rest would look good in cross-validation by luck."""
    if len(free) <= _MOST_FEATURES:
        return free
    ranked = sorted((one for one in free if one.name in telling), key=lambda one: -one.information)
    names = linked | {one.name for one in ranked[:_MOST_FEATURES]}
    return [one for one in free if one.name in names]


def _log_likelihoods(counted: Network, target: str, columns: Mapping[str, Column]) -> np.ndarray:
    """(states of the target, rows), up to a constant in each row."""
    engine, cells = Engine(counted), {name: columns[name].values for name in counted.variables if name in columns}
    found, prior = posteriors(engine, target, cells, len(cells[target])), posteriors(engine, target, {}, 1)
    return np.log((found + 1e-12) / (prior + 1e-12)).T


def _best(
    offered: Sequence[Feature],
    reals: list[Column],
    labels: Labels,
    offsets: np.ndarray,
    needed: Collection[str],
    constraints: Constraints,
) -> _Choice:
    """All in bins, or with normals for `reals` if that lowers the held-out loss beyond a standard error."""
    tree, tested = Augmented.fit(offered, labels, offsets, needed, constraints), labels.tested
    losses, names = tested.losses(tree.log_odds.held_out), [column.variable.name for column in reals]
    may_join = 1 < len(reals) <= min(_MOST_JOINT, constraints.max_parents)
    may_join = may_join and not any(one.missing.any() for one in reals)
    may_join = may_join and not any(constraints.forbids(*edge) for edge in permutations(names, 2))
    forms = [None, *SHRINKAGES * may_join] if reals else []
    logs, form = _best_normals(reals, forms, labels, offsets)
    if reals and (_loss(logs, labels) < _PROMISING * losses.sum() or len(reals) < len(tree.features)):
        rest = Augmented.fit([one for one in offered if one.name not in names], labels, logs, needed, constraints)
        gains = losses - tested.losses(rest.log_odds.held_out)
        if gains.sum() > gains.std() * math.sqrt(len(gains)) + _OUTLIER_RISK * len(reals):
            return _Choice(rest.features, reals, form, rest)
    return _Choice(tree.features, [], None, tree)


def _selective(
    features: list[Feature], reals: list[Column], labels: Labels, linked: set[str], prior: Prior
) -> tuple[_Choice, set[str]]:
    """Features for plain counts, and the names of those that would be counted twice."""
    real, ranked = (
        {one.variable.name: one for one in reals},
        sorted(features, key=lambda one: -round(one.information, 2)),
    )
    columns = [real.get(one.name) or Column(one.variable, one.codes) for one in ranked]
    overlaps = overlapping(columns, labels, linked, prior)
    discrete = [one for one in features if one.name not in overlaps]
    return _Choice(discrete, [one for name, one in real.items() if name not in overlaps]), overlaps


def _best_normals(
    reals: Sequence[Column], forms: Sequence[Shrinkage | None], labels: Labels, offsets: np.ndarray
) -> tuple[np.ndarray, Shrinkage | None]:
    """The offsets with the normals' held-out densities, in the form that predicts best; and that form."""
    densities = ((offsets + held_out_densities(reals, labels, form), form) for form in forms)
    return min(densities, key=lambda found: _loss(found[0], labels), default=(offsets, None))


def _loss(logs: np.ndarray, labels: Labels) -> float:
    tested = labels.tested
    return tested.losses(log_softmax(logs[:, labels.folds >= 0] + np.log(tested.totals)[:, None])).sum()


def _learned(
    network: Network,
    target: str,
    choice: _Choice,
    labels: Labels,
    classes: np.ndarray,
    learn: Callable[[Network], Network],
) -> Network:
    """The tree's tables are held fixed while the others are learned from all the rows."""
    joint = [column.variable.name for column in choice.normals] if choice.shrinkage else []
    network, tables = with_joint_normal(network, target, joint), dict[str, CPD]()
    if choice.tree and choice.discrete:
        tables |= choice.tree.tables(labels, network.variables[target], classes, network.prior)
    parents = {**network.parents, **{name: table.parents for name, table in tables.items()}}
    held = {name: replace(table, fixed=True) for name, table in tables.items()}
    network = learn(replace(network, parents=parents, tables={**network.tables, **held}))
    if choice.shrinkage:
        tables |= dict.fromkeys(joint, choice.shrinkage.of_table(network.tables[joint[0]], network))
    return replace(network, tables={**network.tables, **tables})
