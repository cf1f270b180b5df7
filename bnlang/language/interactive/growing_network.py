"""A network that changes in place, since making a `Network` takes time in step with its size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import replace
from typing import Any

from bnlang.core import CPD, Network
from bnlang.core.graph import reachable
from bnlang.core.probabilities import MAX_CELLS

_BY_NAME = ("variables", "parents", "tables", "losses", "constants", "lets")  # the fields of a Network that grow


class GrowingNetwork:
    """A change is made to a small `part`, which is then taken back in by `absorb`."""

    def __init__(self, network: Network) -> None:
        self.fields: dict[str, Any] = {field: {} for field in _BY_NAME}
        self.positions: dict[str, int] = {}
        self.children: dict[str, Any] = defaultdict(set)  # with any former ones, which only make a check wider
        self.unlinked: dict[str, None] = {}  # the variables that have never had an edge
        self._cells = 0
        self.absorb(network, network.variables)
        self._whole: Network | None = network

    def copy(self) -> GrowingNetwork:
        other = copy(self)
        other.fields = {field: values.copy() for field, values in self.fields.items()}
        other.positions, other.unlinked = self.positions.copy(), self.unlinked.copy()
        return other

    def whole(self) -> Network:
        if self._whole is None:
            self._whole = replace(self.latest, **self.copy().fields)
        return self._whole

    def part(self, names: set[str]) -> Network:
        """The network of these variables and constants alone."""
        order = sorted(names, key=lambda name: self.positions.get(name, -1))
        fields: dict[str, Any] = {
            field: {name: values[name] for name in order if name in values} for field, values in self.fields.items()
        }
        fields["parents"] = {child: tuple(filter(names.__contains__, own)) for child, own in fields["parents"].items()}
        return replace(self.latest, **fields)

    def surely_fits(self, part: Network, children: Collection[str]) -> bool:
        """Whether it closes no cycle through the other variables, and leaves the tables within their limit."""
        old, new = self.fields["parents"], part.parents
        added = {child: {*new[child]} - {*old.get(child, ())} for child in children if child in new}
        # Such a cycle follows old edges from a child that has gained a parent to one of the parents gained.
        starts = [other for child, parents in added.items() if parents for other in self.children[child]]
        ends = {parent for parents in added.values() for parent in parents if old.get(parent)}
        is_acyclic = not ends or ends.isdisjoint(reachable(self.children, starts))
        return is_acyclic and self._cells + _cells(part.tables.values()) <= MAX_CELLS

    def absorb(self, part: Network, children: Iterable[str]) -> None:
        """The part has all the edges and tables of these children."""
        parents, tables = self.fields["parents"], self.fields["tables"]
        for name in part.variables:
            if name not in self.positions:
                self.positions[name], self.unlinked[name], parents[name] = len(self.positions), None, ()
        children = [child for child in children if child in part.variables]
        for child in children:
            parents[child] = part.parents[child]
            for parent in parents[child]:
                self.children[parent].add(child)
                self.unlinked.pop(parent, None)
                self.unlinked.pop(child, None)
        old = [tables.pop(child) for child in children if child in tables]
        new = {child: part.tables[child] for child in children if child in part.tables}
        tables.update(new)
        self._cells += _cells(new.values()) - _cells(old)
        for field in ("variables", "losses", "constants", "lets"):
            self.fields[field].update(getattr(part, field))
        self.latest, self._whole = part, None  # the latest part has the fields that do not grow, such as the prior

    def in_order(self, network: Network) -> Network:
        """Another network, with the variables that this one has in their order here, and any others last."""
        names = sorted(network.variables, key=lambda name: self.positions.get(name, len(self.positions)))
        variables = {name: network.variables[name] for name in names}
        return replace(network, variables=variables, parents={name: network.parents[name] for name in names})


def _cells(tables: Iterable[CPD]) -> int:
    """A joint table is listed once for each of its children."""
    return sum(cpd.cells // len(cpd.children) for cpd in tables)
