"""The method `auto`: which features a classifier keeps, in which form, and with which other parents."""

from __future__ import annotations

import os
from dataclasses import replace

import numpy as np

from bnlang.learning.structure.constraints import Constraints
from bnlang.learning.structure.evidence import Validation
from bnlang.learning.structure.families import Families
from bnlang.learning.structure.imputation import Imputer
from bnlang.learning.structure.sample import Column, Sample
from bnlang.learning.structure.scores import Score
from bnlang.learning.structure.searching import rules_of
from bnlang.learning.structure.selection import Design, Selector
from bnlang.learning.structure.stars import features, joined, rewired
from bnlang.network import Network

_BINS = (2, 3, 5, 8, 13)


def select(network: Network, sample: Sample, target: str, constraints: Constraints, rng: np.random.Generator):
    names = list(network.variables)
    hub = names.index(target)
    sample = sample.taken((~sample.columns[hub].missing).nonzero()[0])
    labels = sample.columns[hub]
    forms = [_forms(column, labels, sample, constraints) for column in sample.columns]
    usual = sample._replace(columns=[column[0] for column in forms])
    network = replace(network, variables={column.variable.name: column.variable for column in usual.columns})
    rules = rules_of(network, constraints)
    selector = Selector(forms, Validation(labels, sample.weights, network.prior), rules, hub)
    bound = [names.index(name) for name in network.children[target]]
    optional = [names.index(name) for name in features(network, target, constraints)]
    empty = Design((0,) * len(names), {feature: selector.given[feature] for feature in bound})
    free = [f for f in sorted(bound + optional)]
    families = Families(Imputer(usual, rng).sample, rules, Score.named("bic", sample.total, network.prior))
    partners = {}
    for f in free:
        gains = np.round(families.gains(f, rules.required[f] | 1 << hub) / families.tie)
        partners[f] = [p for p in np.argsort(-gains, kind="stable").tolist() if gains[p] > -np.inf][:30]
    base = selector.loss(empty)
    naive = empty
    for f in optional:
        alone = [
            selector.loss(empty.formed(f, form)._replace(children={**empty.children, f: selector.given[f]}))
            for form in range(len(forms[f]))
        ]
        if min(alone) < base:
            form = len(alone) - 1 if forms[f][-1].variable.is_real else 0
            naive = naive.formed(f, form)._replace(children={**naive.children, f: selector.given[f]})
    normal = naive
    for f in naive.children:
        if selector.may_join(forms[f][naive.forms[f]], f, normal.joint):
            normal = normal.without(f)._replace(joint=(*normal.joint, f))
    found = [(selector.loss(naive), naive), (selector.loss(normal), normal)]
    for start in [empty, naive, *([normal] if len(normal.joint) > 1 else [])]:
        design = selector.improved(start, free, partners, 2e9, None)
        found.append((selector.cost(design), design))
    if os.environ.get("V"):
        print(
            [(round(c, 1), round(selector.loss(d), 1), len(d.children), len(d.joint)) for c, d in found],
            selector.work / 1e9,
        )
    design = min(found, key=lambda pair: round(pair[0], 3))[1]
    columns = [options[form] for options, form in zip(forms, design.forms)]
    network = replace(network, variables={column.variable.name: column.variable for column in columns})
    parents = {names[c]: (target, *(names[p] for p in ps)) for c, ps in design.children.items()}
    network = joined(
        rewired(network, parents | {names[m]: (target,) for m in design.joint}),
        target,
        [names[m] for m in design.joint],
    )
    used = {target, *constraints.start.variables, *(n for c, ps in network.parents.items() if ps for n in (c, *ps))}
    kept = [n for n in names if n in used]
    network = replace(
        network, variables={n: network.variables[n] for n in kept}, parents={n: network.parents[n] for n in kept}
    )
    return network, Imputer(sample._replace(columns=columns), rng).sample


def _forms(column: Column, labels: Column, sample: Sample, constraints: Constraints) -> list[Column]:
    if not constraints.may_bin(column.variable):
        return [column.standardised()]
    counts = [sample.usual_bins, *(bins for bins in _BINS if bins**2 <= sample.total / 4)]
    forms = list({form.variable: form for form in (column.binned(bins, sample.weights) for bins in counts)}.values())
    if _varies_in_each_class(column, labels) and not constraints.start.children.get(column.variable.name):
        forms.append(column.standardised())
    return forms


def _varies_in_each_class(column: Column, labels: Column) -> bool:
    """A normal that is fitted to a value with few exceptions calls the next exception impossible."""
    for label in range(labels.size):
        repeats = np.unique(column.values[(labels.values == label) & ~column.missing], return_counts=True)[1]
        if repeats.sum() > 1 and repeats.max() > 0.75 * repeats.sum():
            return False
    return True
