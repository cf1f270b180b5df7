"""A network with time, folded into the one slice and the temporal tables that GeNIe holds."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.graph import Cycle, reachable
from bnlang.core.plates import Series
from bnlang.core.probabilities import check_table_size
from bnlang.core.unrolling import moving_parents
from bnlang.cpds import TabularCPD
from bnlang.errors import BnError, listing
from bnlang.formats.xdsl.temporal_plate import DEFAULT_SLICES, Arc, warn_of_several_orders
from bnlang.system.reporting import notes

_END_IT = "give its ranges an end, or in Python save `model.unrolled(LAST)`"


class TemporalTable(NamedTuple):
    child: str
    order: int
    parents: tuple[str, ...]  # of this order alone
    values: np.ndarray  # (*ordinary parents, *temporal parents up to this order, child)


class Folded(NamedTuple):
    """A network with time, as GeNIe holds it."""

    first_slice: Network  # with a variable for each series, and those that have no time
    types: dict[str, str]  # plate or terminal
    tables: list[TemporalTable]
    slices: int


def folded(network: Network) -> Folded:
    origin = min(series.first for series in network.series.values())
    _check_foldable(network)
    terminal, last = _terminal_nodes(network)
    column, variables, cpds, tables = network.column_of, {}, dict[str, CPD](), []
    for name, variable in network.variables.items():
        if name not in network.steps:
            variables[name] = variable
            cpds[name] = network.tables[name].renamed({parent: column(parent) for parent in network.parents[name]})
        elif (series := network.steps[name][0]).name not in variables:
            variables[series.name] = replace(variable, name=series.name)
            first, *later = _tables_by_order(network, series, origin)
            cpds[series.name] = TabularCPD((series.name,), first.parents, first.values)
            tables += later
    try:
        parents = {name: cpd.parents for name, cpd in cpds.items()}
        kept = {key: getattr(network, key) for key in ("losses", "name", "hidden", "descriptions")}
        first_slice = Network(variables, parents, cpds, **kept)
    except Cycle as cycle:
        cause = f"GeNIe has the same edges in every slice, and those of {listing(cycle.names)} would form a cycle"
        raise BnError(cause, _END_IT) from None
    types = dict.fromkeys(network.series, "plate") | dict.fromkeys(terminal, "terminal")
    slices = last - origin + 1 if terminal else max(DEFAULT_SLICES, network.horizon - origin + 1)
    return Folded(first_slice, types, tables, slices)


def report_folding(network: Network, tables: list[TemporalTable]) -> None:
    origin = min(series.first for series in network.series.values())
    if origin:
        notes.warning(f"GeNIe counts slices from 0, so step {origin} is its slice 0")
    if late := [name for name, series in network.series.items() if series.first > origin]:
        notes.info(f"GeNIe has every node in every slice, so these get earlier steps, to be left open: {listing(late)}")
    if several := [*dict.fromkeys(one.child for one, other in pairwise(tables) if one.child == other.child)]:
        warn_of_several_orders(several)


def _check_foldable(network: Network) -> None:
    network.require_tables()
    latest = [series.at(network.horizon) for series in network.series.values()]
    pinned = {name: set(network.parents[name]).difference(moving_parents(network, name)) for name in latest}
    others = [name for name, one in network.variables.items() if one.is_real or one.is_text]
    faults = {
        "real variables or free text": others,
        "decisions and utilities": [*network.decisions, *network.utilities],
        "tables that use time as a number": [one.members[0] for one in network.templates if one.reread],
        "variables whose every step depends on one step": [one for one in latest if pinned[one] & network.steps.keys()],
    }
    for what, names in faults.items():
        if names:
            listed = listing(dict.fromkeys(map(network.column_of, names)))
            raise BnError(f"a dynamic network in XDSL cannot hold {what}: {listed}", "keep the model as .bn")


def _terminal_nodes(network: Network) -> tuple[list[str], int]:
    """The variables without time that depend on some with it, and the step that they depend on."""
    steps, below = network.steps, reachable(network.children, network.steps)
    terminal = [name for name in network.variables if name in below and name not in steps]
    lasts = {steps[parent][1] for name in terminal for parent in network.parents[name] if parent in steps}
    if len(lasts) > 1 or any(child in steps for name in terminal for child in network.children[name]):
        cause = "in GeNIe a node without time depends on the last slice alone, and no slice on it"
        raise BnError(f"{cause}, unlike {listing(terminal)}", _END_IT)
    return terminal, max(lasts, default=0)


def _tables_by_order(network: Network, series: Series, origin: int) -> list[TemporalTable]:
    """Each has all the parents that any step has, as far back as its order. It ignores those that its step lacks.

    A step whose table differs from the one before, though no arc begins there, gets an arc from the node's own past.
    """
    own: dict[int, list[Arc]] = {}
    for step in range(series.first, network.horizon + 1):
        parents = network.parents[series.at(step)]
        own[step] = [(network.column_of(one), step - network.steps.get(one, (series, step))[1]) for one in parents]
    every = list(dict.fromkeys(arc for step in reversed(own) for arc in own[step]))
    sizes = {name: len(network.variables[network.members(name)[0]].states) for name, _ in [*every, (series.name, 0)]}
    arcs: list[Arc] = []
    tables: list[TemporalTable] = []
    for order, step in enumerate(range(origin, network.horizon + 1)):
        new = [arc for arc in every if arc[1] == order]
        arcs += new
        shape = [*(sizes[name] for name, _ in arcs), sizes[series.name]]
        check_table_size(series.name, shape)
        source = step if step in own else series.first  # a step that the model lacks has no children
        if set(own[source]) <= set(arcs):
            axes = [arcs.index(arc) for arc in own[source]]
            values = network.probabilities(series.at(source)).transpose(*np.argsort(axes), -1)
            values = np.expand_dims(values, [axis for axis in range(len(arcs)) if axis not in axes])
        else:
            values = np.array(1 / shape[-1])
        values = np.broadcast_to(values, shape)
        if tables and not new:
            if np.array_equal(values, tables[-1].values):
                continue
            new = [(series.name, order)]
            arcs += new
            values = np.repeat(values[..., None, :], shape[-1], -2)
        tables.append(TemporalTable(series.name, order, tuple(name for name, _ in new), values))
    return tables
