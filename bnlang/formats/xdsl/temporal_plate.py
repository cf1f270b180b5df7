"""GeNIe's dynamic networks, read as networks with time.

A node in GeNIe's temporal plate has a table for slice 0, and one more for each order (lag) of its temporal arcs, which
holds from that slice on. Such a table's parents are the ordinary ones, and then the temporal ones up to its order.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from bnlang.core import Network
from bnlang.core.plates import Plate, Template, check_member_count, member_name, split_member
from bnlang.errors import BnError, TooLarge, clipped, listing
from bnlang.formats.common.importing import Importer
from bnlang.formats.common.xmlfile import Element
from bnlang.system.reporting import notes

_CHANCE_NODES = ("cpt", "deterministic", "noisymax")
DEFAULT_SLICES = 10
_UNROLL = "have GeNIe unroll the network, and save the result"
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
        self.line, slices = root.line, DEFAULT_SLICES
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
            warn_of_several_orders(several)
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


def warn_of_several_orders(names: list[str]) -> None:
    notes.warning(
        f"these have arcs of several orders, taken to index their tables from the lowest up: {listing(names)}; "
        "GeNIe's manual leaves that open, so compare one such table with what GeNIe shows"
    )
