"""A model while it is being typed: its text in passages, and its network in parts that an entry changes in place.

An entry is checked with only the statements and variables that it bears on, so a large model that comes a statement
at a time takes time in step with its length.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

from bnlang.core import CPD, Network
from bnlang.core.graph import reachable
from bnlang.core.plates import split_member
from bnlang.core.probabilities import MAX_CELLS
from bnlang.errors import BnError
from bnlang.language.calls import Registry
from bnlang.language.diagnostics import SourceFile, Span
from bnlang.language.interactive.edit import Context, Drawn, Edit, arrows_in, undeclared
from bnlang.language.interactive.passages import Passage, Stage, merged, passages_in
from bnlang.language.parser.statements import parse_statements
from bnlang.language.printer.lines import arrows, declarations
from bnlang.language.tree import Assert, Declaration, Edges, LossText, only

_BY_NAME = ("variables", "parents", "tables", "losses", "constants", "lets")  # fields of a Network


class Draft:
    """Arrows are kept apart from their statements, since a table takes over one child's and leaves the others."""

    def __init__(self, text: str, network: Network) -> None:
        source = SourceFile(text, "")
        passages = passages_in(source, parse_statements(source), Span(0, len(text)))
        self.line_end = source.line_end
        self.drawn = arrows_in(passages, network)
        self._places: list[list[Passage]] = []  # in the order of the text: each statement, or what has replaced it
        # Nothing is ever taken out of these two indices. A stale item only makes a check wider than it need be.
        self._places_by_key: dict[Hashable, set[int]] = defaultdict(set)
        self._children: dict[str, Any] = defaultdict(set)
        self._place(passages)
        self.adopt(network)

    def adopt(self, network: Network) -> None:
        """Take this as the network of the whole text."""
        self._parts: dict[str, dict] = {field: {} for field in _BY_NAME}
        self._positions: dict[str, int] = {}
        self._unlinked: dict[str, None] = {}  # variables with no edges, which a new name may be a slip for
        self._cells = 0
        self._absorb(network, network.variables)
        self.network = network

    @cached_property
    def network(self) -> Network:
        return replace(self._settings, **{field: part.copy() for field, part in self._parts.items()})  # type: ignore[arg-type]

    def copy(self) -> Draft:
        other = copy(self)
        for name in ("drawn", "_places", "_positions", "_unlinked"):
            setattr(other, name, getattr(self, name).copy())
        other._parts = {field: part.copy() for field, part in self._parts.items()}
        return other

    def enter(self, entry: Stage, registry: Registry) -> list[str]:
        """Returns what earlier statements have lost by it. If it has errors, they are raised and nothing changes."""
        if all(isinstance(one.statement, Assert | None) for one in entry.passages):
            old = self._having(subject for one in entry.passages for subject in one.subjects)
            self._place(merged(old, entry.passages)[0], old)
            return []
        edit = self._edit(entry, registry)
        self._place(edit.passages, edit.old.passages)
        for child in edit.old.drawn.keys() - edit.drawn.keys():
            del self.drawn[child]
        self.drawn |= edit.drawn
        if edit.old.children is None:
            self.adopt(_in_order(edit.network, self._positions))
        else:
            for block in only(LossText, (one.statement for one in edit.old.passages)):
                del self._parts["losses"][block.name.text]
            self._absorb(edit.network, edit.old.children)
        return edit.lost

    def text(self) -> str:
        """Each variable is declared, since the edges that once declared it may have gone."""
        undrawn = {child: dict(parents) for child, parents in self.drawn.items()}
        passages = [part for one in chain(*self._places) for part in self._redrawn(one, undrawn)]
        pieces = [one.above + one.code for one in passages]
        pieces += [f"{line}\n" for line in arrows((child, [*parents]) for child, parents in undrawn.items())]
        end = max((at + 1 for at, one in enumerate(passages) if isinstance(one.statement, Declaration)), default=None)
        lines = declarations(undeclared(self.network, passages))
        pieces.insert(end or len(pieces), "".join(f"{line}\n" for line in lines))
        return "".join(pieces).replace("\n", self.line_end)

    def _redrawn(self, passage: Passage, undrawn: Drawn) -> list[Passage]:
        """A statement of arrows, without those that have gone. So a `*` is written out once it would cover more."""
        if not isinstance(passage.statement, Edges):
            return [passage]
        written = arrows_in([passage], self.network)
        kept = {child: [one for one in written[child] if one in self.drawn.get(child, ())] for child in written}
        for child, parents in kept.items():
            for parent in parents:
                undrawn[child].pop(parent, None)
        if written and all(len(kept[child]) == len(written[child]) for child in kept):
            return [passage]
        return passage.replaced_by([*map(Passage.of, arrows(kept.items()))])

    def _edit(self, entry: Stage, registry: Registry) -> Edit:
        """Checked among the variables that it names. A cycle, the limit on cells and good advice need them all."""
        context = self._context(entry)
        if context is None:
            return Edit(Context([*chain(*self._places)], self.drawn, self.network, None), entry, registry)
        with suppress(BnError):
            if self._suits_the_rest(edit := Edit(context, entry, registry)):
                return edit
        return Edit(context._replace(network=self.network), entry, registry)

    def _context(self, entry: Stage) -> Context | None:
        """The statements that it replaces, those that name what it changes, and all that give the same children edges.

        None where its effect can reach further.
        """
        if any(one.reaches_far for one in entry.passages):
            return None
        variables, tables = self._parts["variables"], self._parts["tables"]
        changed = {name for one in entry.passages for name in one.changed}
        keys: set[Hashable] = {subject for one in entry.passages for subject in one.subjects}
        children = {*changed, *arrows_in(entry.passages, self._settings)}
        children.update(*(self._children[name] for name in changed))
        named = changed.union(*(one.words for one in entry.passages))
        children |= {name for name in named if tables.get(name, CPD).role == "utility"}  # which may be no parent
        passages: list[Passage] = []
        while True:  # each statement that is found can bring in more
            for one in (*entry.passages, *passages):
                children.update(one.dependents)
                keys.update(("word", name) for name in one.changed)
            found = self._having([*keys, *(("child", name) for name in children)])
            if len(found) == len(passages):
                break
            if any(one.reaches_far or one.passes_changes_on for one in found):
                return None
            passages = found
        drawn = {child: self.drawn[child] for child in sorted(children) if child in self.drawn}
        named = named.union(children, *drawn.values(), *(one.words for one in passages))
        named.update(*(self._parts["parents"].get(child, ()) for child in children))
        if any(split_member(name)[0] in self._settings.plates for name in named):
            return None
        linked = (one.words if isinstance(one.statement, Edges) else one.parents for one in entry.passages)
        if not all(name in variables for names in linked for name in names):
            named.update(self._unlinked)
        formulas = (name for one in entry.passages if one.passes_changes_on for name in one.declared)
        redefined = [name for name in formulas if name in variables and not self._is_declared(name)]
        return Context(passages, drawn, self._among(named), children, redefined)

    def _is_declared(self, name: str) -> bool:
        return any(("var", name) in one.subjects for one in self._having([("var", name)]))

    def _having(self, keys: Iterable[Hashable]) -> list[Passage]:
        places = set[int]().union(*(self._places_by_key.get(key, ()) for key in keys))
        return [one for place in sorted(places) for one in chain(*self._places[place : place + 1])]

    def _among(self, names: set[str]) -> Network:
        """The network of these variables and constants alone."""
        order = sorted(names, key=lambda name: self._positions.get(name, -1))
        parts = {field: {name: part[name] for name in order if name in part} for field, part in self._parts.items()}
        parts["parents"] = {child: tuple(filter(names.__contains__, own)) for child, own in parts["parents"].items()}
        return replace(self._settings, **parts)  # type: ignore[arg-type]

    def _suits_the_rest(self, edit: Edit) -> bool:
        """Whether it surely closes no cycle through the other variables, and leaves the tables within their limit."""
        old, new = self._parts["parents"], edit.network.parents
        added = {child: {*new[child]} - {*old.get(child, ())} for child in edit.old.children or () if child in new}
        inner = {parent for parents in added.values() for parent in parents if old.get(parent)}
        starts = [other for child, parents in added.items() if parents for other in self._children[child]]
        is_acyclic = not inner or inner.isdisjoint(reachable(self._children, starts))
        return is_acyclic and self._cells + _cells(edit.network.tables.values()) <= MAX_CELLS

    def _place(self, passages: Iterable[Passage], replaced: Iterable[Passage] = ()) -> None:
        for passage in replaced:
            self._places[passage.place] = []
        for passage in passages:
            if passage.place < 0:
                passage.place = len(self._places)
                self._places.append([])
            self._places[passage.place].append(passage)
            for key in passage.keys:
                self._places_by_key[key].add(passage.place)

    def _absorb(self, network: Network, children: Iterable[str]) -> None:
        """Take in a part of the network, which has all the edges and tables of these children."""
        parents, tables = self._parts["parents"], self._parts["tables"]
        for name in network.variables:
            if name not in self._positions:
                self._positions[name], self._unlinked[name], parents[name] = len(self._positions), None, ()
        children = [child for child in children if child in network.variables]
        self._cells -= _cells([tables.pop(child) for child in children if child in tables])
        for child in children:
            parents[child] = network.parents[child]
            for parent in parents[child]:
                self._children[parent].add(child)
                self._unlinked.pop(parent, None)
                self._unlinked.pop(child, None)
        tables |= (new := {child: network.tables[child] for child in children if child in network.tables})
        self._cells += _cells(new.values())
        for field in ("variables", "losses", "constants", "lets"):
            self._parts[field] |= getattr(network, field)
        self._settings = network  # for its other fields
        vars(self).pop("network", None)


def _cells(tables: Iterable[CPD]) -> int:
    return sum(cpd.cells // len(cpd.children) for cpd in tables)


def _in_order(network: Network, positions: dict[str, int]) -> Network:
    """With the variables in the order that they had, and any new ones last."""
    names = sorted(network.variables, key=lambda name: positions.get(name, len(positions)))
    variables, parents = ({name: part[name] for name in names} for part in (network.variables, network.parents))
    return replace(network, variables=variables, parents=parents)  # type: ignore[arg-type]
