"""GeNIe's dynamic networks, to and from a network with time.

A node in GeNIe's temporal plate has a table for slice 0, and one more for each order (lag) of its temporal arcs, which
holds from that slice on. Such a table's parents are the ordinary ones, and then the temporal ones up to its order.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.graph import Cycle, reachable
from bnlang.core.plates import Plate, Series, Template, check_member_count, member_name, split_member
from bnlang.core.probabilities import check_table_size
from bnlang.core.unrolling import moving_parents
from bnlang.cpds import TabularCPD
from bnlang.errors import BnError, TooLarge, clipped, listing
from bnlang.formats.common.importing import Importer
from bnlang.formats.common.xmlfile import Element
from bnlang.system.reporting import notes

_CHANCE_NODES = ("cpt", "deterministic", "noisymax")
_DEFAULT_SLICES = 10
_UNROLL = "have GeNIe unroll the network, and save the result"
_END_IT = "give its ranges an end, or in Python save `model.unrolled(LAST)`"
_POSSIBLE_PARENTS = {  # by the attribute `dynamic`, which a contemporal node lacks
    "": {""},
    "anchor": {"", "anchor"},
    "plate": {"", "anchor", "plate"},
    "terminal": {"", "plate", "terminal"},
}

Arc = tuple[str, int]  # a parent, and how many slices back it lies


class TemporalPlate:
    """A file's dynamic part. Its nodes are unrolled until the model repeats, read as any others, and given time."""

    def __init__(self, root: Element, nodes: list[Element], importer: Importer) -> None:
        self.nodes, self.importer = nodes, importer
        self.types = {node.attributes.get("id", ""): node.attributes.get("dynamic", "") for node in nodes}
        self.tables: dict[str, dict[int, Element]] = defaultdict(dict)  # of the temporal arcs, by child and order
        self.line, slices = root.line, _DEFAULT_SLICES
        for dynamic in root.all("dynamic"):
            self.line, slices = dynamic.line, self._count(dynamic, "numslices", str(slices))
            for table in dynamic.children:
                self._add_table(table)
        self.last_slice = slices - 1
        ends = [slices] if "terminal" in self.types.values() else []
        self.horizon = 1 + max([1, *ends, *(order for tables in self.tables.values() for order in tables)])

    def unrolled_nodes(self) -> list[Element]:
        try:
            count = (self.horizon + 1) * sum(kind == "plate" for kind in self.types.values())
            check_member_count(count, f"the slices up to {self.horizon:,} hold", "have fewer")
        except TooLarge as error:
            raise error.at(self.importer.place(self.line)) from None
        return [copy for node in self.nodes for copy in self._copies(node)]

    def with_time(self, network: Network) -> Network:
        plates, templates = {}, []
        for name in (name for name, kind in self.types.items() if kind == "plate"):
            steps = range(max(self.tables[name], default=0), self.horizon + 1)
            last = member_name(name, [self.horizon])
            parents = tuple(map(self._with_running_index, network.parents[last]))
            members = tuple(member_name(name, [step]) for step in steps)
            plates[name] = Plate(name, (range(self.horizon + 1),), 0)
            templates.append(Template((f"{name}[t]",), parents, members))
        if terminal := [name for name, kind in self.types.items() if kind == "terminal"]:
            notes.info(f"terminal nodes stay with the file's last slice, {self.last_slice}: {listing(terminal)}")
        if several := [name for name, tables in self.tables.items() if len(tables) > 1]:
            _warn_of_several_orders(several)
        return replace(network, plates=plates, templates=tuple(templates))

    def _with_running_index(self, parent: str) -> str:
        name, index = split_member(parent)
        return f"{name}[t{index[0] - self.horizon or ''}]" if index else name

    def _count(self, element: Element, attribute: str, default: str = "") -> int:
        text = element.attributes.get(attribute, default).strip()
        if not (text.isdecimal() and len(text) < 10 and int(text)):
            raise BnError(f"`{attribute}` must be a whole number, 1 or more", place=self.importer.place(element.line))
        return int(text)

    def _add_table(self, table: Element) -> None:
        name, order = table.attributes.get("id", ""), self._count(table, "order")
        if outside := [one for one in (name, *table.text("parents").split()) if self.types.get(one) != "plate"]:
            cause = f"a temporal arc links nodes of the temporal plate, and {clipped(outside[0])} is not one"
            raise BnError(cause, place=self.importer.place(table.line))
        if self.tables[name].setdefault(order, table) is not table:
            cause = f"{clipped(name)} has a second table of order {order}"
            raise BnError(cause, "keep one of the two", self.importer.place(table.line))

    def _copies(self, node: Element) -> list[Element]:
        name, parents = node.attributes.get("id", ""), node.text("parents").split()
        if fault := self._fault(node, name, parents):
            raise BnError(f"{clipped(name)} {fault}", _UNROLL, self.importer.place(node.line))
        if self.types[name] != "plate":
            return [self._copy(node, node, name, [(parent, 0) for parent in parents], self.last_slice)]
        table, arcs, copies = node, [(parent, 0) for parent in parents], []
        for step in range(self.horizon + 1):
            if step in self.tables[name]:
                table = self.tables[name][step]
                arcs = [arc for arc in arcs if self.types.get(arc[0]) != "anchor"]
                arcs += [(parent, step) for parent in table.text("parents").split()]
            copies.append(self._copy(node, table, member_name(name, [step]), arcs, step))
        return copies

    def _fault(self, node: Element, name: str, parents: list[str]) -> str | None:
        kind, kinds = self.types[name], {parent: self.types[parent] for parent in parents if parent in self.types}
        if any(table.tag not in _CHANCE_NODES for table in (node, *self.tables[name].values())):
            return "is no discrete chance node, and only those are read in a dynamic network"
        if kind not in _POSSIBLE_PARENTS:
            return f'has dynamic="{clipped(kind)}", which is none of plate, anchor and terminal'
        if not name.isidentifier():
            return "is no identifier, so it cannot be told from a node's slice"
        if wrong := [parent for parent in kinds if kinds[parent] not in _POSSIBLE_PARENTS[kind]]:
            return f"has parents that no {kind or 'contemporal'} node can have: {listing(wrong)}"
        if kind == "plate" and "anchor" in kinds.values() and 1 not in self.tables[name]:
            return "has a parent among the initial conditions, and no table for slice 1, which lacks that parent"
        return None

    def _copy(self, node: Element, table: Element, name: str, arcs: list[Arc], step: int) -> Element:
        copy, parents = Element(table.tag, {"id": name}, table.line), Element("parents", {}, table.line)
        names = (member_name(one, [step - lag]) if self.types.get(one) == "plate" else one for one, lag in arcs)
        parents.pieces = [" ".join(names)]
        numbers = (child for child in table.children if child.tag not in ("state", "parents"))
        copy.children = [*node.all("state"), parents, *numbers]
        return copy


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
    slices = last - origin + 1 if terminal else max(_DEFAULT_SLICES, network.horizon - origin + 1)
    return Folded(first_slice, types, tables, slices)


def report_folding(network: Network, tables: list[TemporalTable]) -> None:
    origin = min(series.first for series in network.series.values())
    if origin:
        notes.warning(f"GeNIe counts slices from 0, so step {origin} is its slice 0")
    if late := [name for name, series in network.series.items() if series.first > origin]:
        notes.info(f"GeNIe has every node in every slice, so these get earlier steps, to be left open: {listing(late)}")
    if several := [*dict.fromkeys(one.child for one, other in pairwise(tables) if one.child == other.child)]:
        _warn_of_several_orders(several)


def _warn_of_several_orders(names: list[str]) -> None:
    notes.warning(
        f"these have arcs of several orders, taken to index their tables from the lowest up: {listing(names)}; "
        "GeNIe's manual leaves that open, so compare one such table with what GeNIe shows"
    )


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
