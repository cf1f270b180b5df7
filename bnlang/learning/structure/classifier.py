"""The method `auto`: which features a classifier keeps, in which form, and with which other parents."""

from __future__ import annotations

import math
from dataclasses import replace
from hashlib import sha256
from itertools import chain

import numpy as np

from bnlang.errors import DataError, clipped
from bnlang.learning.structure.constraints import Constraints
from bnlang.learning.structure.designs import Design, Judge
from bnlang.learning.structure.evidence import Validation
from bnlang.learning.structure.families import Families, Rules, members
from bnlang.learning.structure.imputation import Imputer
from bnlang.learning.structure.sample import Column, Sample
from bnlang.learning.structure.scores import Score
from bnlang.learning.structure.searching import Structure, rules_of
from bnlang.learning.structure.selection import Selector
from bnlang.learning.structure.stars import features, joined, rewired
from bnlang.network import Network, Prior, Variable

_BINS = (2, 3, 5, 8, 13)
_MAX_CLASSES, _MAX_CELLS, _ROWS_A_CLASS = 50, 2**16, 60  # of the rows that designs are tried on
_MAX_PARTNERS, _PAIRING_WORK = 20, 1e9


def select(
    network: Network, sample: Sample, target: str, constraints: Constraints, rng: np.random.Generator
) -> Structure:
    left_out = _redundant(sample, {target, *constraints.start.variables})
    kept = [column for column in sample.columns if column.variable.name not in left_out]
    names = [column.variable.name for column in kept]
    hub = names.index(target)
    labelled = _labelled(sample._replace(columns=kept), hub, rng)
    forms = [_forms(column, labelled, hub, constraints) for column in labelled.columns]
    network = _over(network, [kept[hub].variable if i == hub else its[0].variable for i, its in enumerate(forms)])
    rules = rules_of(network, constraints)
    free = {*network.children[target], *features(network, target, constraints)}
    complete = Imputer(labelled._replace(columns=[its[0] for its in forms]), rng).sample
    partners = _partners(complete, rules, hub, [index for index, name in enumerate(names) if name in free])
    judge = Judge(forms, Validation(forms[hub][0], labelled.weights, network.prior), members(rules.required[hub]))
    selector = Selector(judge, rules, hub, partners)
    design = selector.best()

    columns = [its[design.forms.get(index, 0)] for index, its in enumerate(forms)]
    network = _built(network, design, columns, hub, constraints)
    for index, name in enumerate(names):
        if name not in network.variables:
            reason = "it adds too little to the columns kept" if index in selector.strong else "it tells too little"
            left_out[name] = reason if name in free else "the constraints keep it from being a feature"
    return Structure(network, Imputer(labelled._replace(columns=columns), rng).sample, left_out)


def _redundant(sample: Sample, needed: set[str]) -> dict[str, str]:
    """Columns that never vary or that repeat another, with the reason."""
    found, firsts = {}, dict[bytes, str]()
    for column in sorted(sample.columns, key=lambda column: column.variable.name not in needed):
        name, known = column.variable.name, column.values[~column.missing]
        first = firsts.setdefault(_fingerprint(column), name)
        if name not in needed and (not len(known) or known.min() == known.max()):
            found[name] = "it never varies"
        elif name not in needed and first != name:
            found[name] = f"it repeats {first}"
    return found


def _fingerprint(column: Column) -> bytes:
    """The same for a copy with other labels, or in other units."""
    if column.variable.is_real:
        values = column.standardised().values.round(6) + 0.0
    else:
        _, firsts, places = np.unique(column.values, return_index=True, return_inverse=True)
        values = firsts[places]
    return sha256(np.where(column.missing, np.inf, values)).digest()


def _labelled(sample: Sample, target: int, rng: np.random.Generator) -> Sample:
    """Rows of the commonest classes, which are numbered anew: enough to tell designs apart, and few enough to be quick."""
    labels = sample.columns[target]
    totals = np.bincount(labels.values + np.intp(1), sample.weights, labels.size + 1)[1:]
    classes = np.sort(np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals), _MAX_CLASSES)])
    if not len(classes):
        raise DataError(f"no row has a label for {clipped(labels.variable.name)}", "the method auto needs some")
    rows = np.isin(labels.values, classes).nonzero()[0]
    most = max(_MAX_CELLS // len(classes), _ROWS_A_CLASS * len(classes))
    taken = sample.taken(rows if len(rows) <= most else np.sort(rng.permutation(rows)[:most]))
    variable = Variable.discrete(labels.variable.name, classes.tolist())
    taken.columns[target] = Column(variable, classes.searchsorted(taken.columns[target].values))
    return taken


def _forms(column: Column, sample: Sample, target: int, constraints: Constraints) -> list[Column]:
    """The ways to model a column. For real numbers the usual bins come first, and a normal last."""
    name = column.variable.name
    if not constraints.may_bin(column.variable):
        return [column.standardised()]
    counts = dict.fromkeys([sample.usual_bins, *(bins for bins in _BINS if 4 * bins**2 <= sample.total)])
    forms = list({form.variable: form for form in (column.binned(bins, sample.weights) for bins in counts)}.values())
    if not constraints.start.children.get(name) and _suits_a_normal(column.standardised(), sample, target):
        forms.append(column.standardised())
    return forms


def _suits_a_normal(column: Column, sample: Sample, target: int) -> bool:
    """A normal that is fitted to a long tail, or to one value with few exceptions, is too sure of the next outlier."""
    labels = np.where(column.missing, -1, sample.columns[target].values)
    for label in range(sample.columns[target].size):
        values, places = np.unique(column.values[labels == label], return_inverse=True)
        weights = np.bincount(places, None if sample.weights is None else sample.weights[labels == label])
        if (n := weights.sum()) >= 2:
            squares = (values - np.average(values, weights=weights)) ** 2
            farthest = 1.5 + math.sqrt(2 * math.log(n))  # in standard deviations, well beyond a normal's
            if weights.max() > 0.75 * n or squares.max() > farthest**2 * np.average(squares, weights=weights):
                return False
    return True


def _partners(sample: Sample, rules: Rules, target: int, features: list[int]) -> dict[int, list[int]]:
    """For each feature, the variables that it depends on within the classes, most first.

    In a very wide table, only the features that tell most about the target get any.
    """
    families = Families(sample, rules, Score.named("aic", sample.total, Prior()))

    def gains(child: int, parents: int) -> np.ndarray:
        return np.round(families.gains(child, parents) / families.tie)

    found: dict[int, list[int]] = {feature: [] for feature in features}
    relevance = gains(target, 0)
    for feature in sorted(features, key=lambda feature: -relevance[feature]):
        if families.work < _PAIRING_WORK:
            its = gains(feature, rules.required[feature] | 1 << target)
            found[feature] = np.argsort(-its, kind="stable")[: min((its > 0).sum(), _MAX_PARTNERS)].tolist()
    return found


def _built(network: Network, design: Design, columns: list[Column], target: int, constraints: Constraints) -> Network:
    """The design as a network, without the variables that it does not use and the start model does not declare."""
    names, joint = list(network.variables), dict.fromkeys(design.joint, ())
    parents = {child: (target, *others) for child, others in {**design.children, **joint}.items()}
    network = rewired(network, {names[child]: tuple(names[i] for i in its) for child, its in parents.items()})
    network = joined(network, names[target], [names[member] for member in design.joint])
    used = {target, *parents, *chain(*parents.values())}
    if not parents and len(names) > 1:
        used.add(int(target == 0))  # with no edge: predicting from a table needs a column that matches
    variables = [
        network.variables[name] if index == target else columns[index].variable
        for index, name in enumerate(names)
        if index in used or name in constraints.start.variables
    ]
    return _over(network, variables)


def _over(network: Network, variables: list[Variable]) -> Network:
    named = {variable.name: variable for variable in variables}
    return replace(network, variables=named, parents={name: network.parents[name] for name in named})
