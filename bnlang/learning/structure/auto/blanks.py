"""Empty cells that tell about the target, as a blank income may about a default. They become a state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bnlang.core import Kind, Network, Variable
from bnlang.learning.structure.auto import cuts
from bnlang.learning.structure.auto.screening import labelled, p_value, unexplained
from bnlang.learning.structure.constraints import Constraints
from bnlang.learning.structure.subsample import Column, Subsample

_LEVEL = 1e-4  # of the test that being empty is independent of the target
_BINS = 12  # for a real target

Reader = Callable[[Network], tuple[Subsample, list[str]]]  # gives the rows as these variables, and remarks on them


def with_telling_blanks(
    network: Network, target: str, constraints: Constraints, read: Reader
) -> tuple[Network, Subsample, list[str]]:
    """The network with the state `""` in each such column that the start model leaves open; and what `read` gives.

    Only a variable that has this state tells an empty cell from `?`, so the rows are read again with it.
    """
    sample, remarks = found = read(network)
    rows, wider = labelled(sample, target), {}
    for column in rows.columns:
        name, variable = column.variable.name, column.variable
        is_open = constraints.may_bin(variable) or (
            variable.kind is Kind.DISCRETE and name not in constraints.start.variables
        )
        if is_open and _tells(column.missing, rows, target) and (widened := _widened(column, rows, target)):
            wider[name] = widened
    while wider:
        trial = replace(network, variables={**network.variables, **wider})
        sample, remarks = read(trial)
        rows = labelled(sample, target)
        columns = (one for one in rows.columns if one.variable.name in wider)
        confirmed = {
            one.variable.name: one.variable for one in columns if _tells(one.values == one.size - 1, rows, target)
        }
        if confirmed == wider:
            return trial, sample, remarks
        wider = confirmed
    return network, *found


def _tells(flags: np.ndarray, rows: Subsample, target: str) -> bool:
    if flags.all() or not flags.any():
        return False
    return p_value(rows.column(target), Column(Variable("flag", Kind.REAL), flags.astype(float)), rows) < _LEVEL


def _widened(column: Column, rows: Subsample, target: str) -> Variable | None:
    """Numbers go into bins. For a real target, that must gain more from the blanks than it loses of the line."""
    variable, outcome = column.variable, rows.column(target)
    if not variable.is_real:
        return replace(variable, states=(*variable.states, ""))
    if outcome.size:
        weights = np.ones(rows.rows) if rows.weights is None else rows.weights
        return Variable.binned(variable.name, cuts.binned(column, outcome, weights).variable.cuts, has_blank=True)
    binned, line = column.binned(_BINS, rows.weights), column.standardised()
    wider = Variable.binned(variable.name, binned.variable.cuts, has_blank=True)
    forms = (
        Column(wider, np.where(column.missing, binned.size, binned.values)),
        line._replace(values=np.where(column.missing, np.nanmean(line.values), line.values)),
    )
    with_bins, with_line = (unexplained([form, outcome.standardised()], rows)[0] for form in forms)
    return wider if with_bins < with_line else None
