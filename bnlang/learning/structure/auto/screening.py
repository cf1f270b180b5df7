"""Screening that the classifier and the regressor share: the rows without a label, and the columns that cannot help."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256

import numpy as np
from scipy.special import fdtrc

from bnlang.core import Network, Variable
from bnlang.errors import DataError, clipped
from bnlang.learning.structure.local_models import ConditionalNormal
from bnlang.learning.structure.subsample import Column, Subsample

TOO_LITTLE = "it tells too little"
CONSTRAINED = "the constraints keep it from being a feature"
_FALSE_DISCOVERIES = 0.05


def discoveries(p_values: Mapping[str, float]) -> set[str]:
    """The columns that depend on the target by themselves, by Benjamini and Hochberg's rule."""
    ranked = sorted(p_values, key=p_values.__getitem__)
    passes = (at for at, name in enumerate(ranked, 1) if p_values[name] <= _FALSE_DISCOVERIES * at / len(ranked))
    return set(ranked[: max(passes, default=0)])


def p_value(column: Column, child: Column, sample: Subsample) -> float:
    """Of independence, by an F test."""
    left, parameters = unexplained([column.standardised(), child], sample)
    whole, spare = unexplained([child], sample)[0], sample.total - parameters
    if parameters < 2 or spare < 1:
        return 1.0
    return float(fdtrc(parameters - 1, spare, max(whole / left - 1, 0) * spare / (parameters - 1)))


def unexplained(family: Sequence[Column], sample: Subsample) -> tuple[float, int]:
    """The mean squared error of a full table, and its number of coefficients."""
    fit = ConditionalNormal(family, sample.weights)
    return fit.squared_error, fit.coefficients


def labelled(sample: Subsample, target: str) -> Subsample:
    rows = np.flatnonzero(~sample.column(target).missing)
    if not len(rows):
        raise DataError(f"no row has a label for {clipped(target)}", "the method auto needs some")
    return sample.taken(rows) if len(rows) < sample.rows else sample


def with_only(network: Network, variables: Iterable[Variable]) -> Network:
    named = {variable.name: variable for variable in variables}
    named = {name: named[name] for name in network.variables if name in named}
    tables = {name: table for name, table in network.tables.items() if name in named}
    return replace(network, variables=named, parents={name: network.parents[name] for name in named}, tables=tables)


def redundant(columns: Iterable[Column], needed: Collection[str]) -> dict[str, str]:
    """Columns that never vary or that repeat another, with the reason."""
    found, firsts = {}, dict[bytes, str]()
    for column in sorted(columns, key=lambda column: column.variable.name not in needed):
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
    return sha256(np.where(column.missing, np.inf, values).data).digest()
