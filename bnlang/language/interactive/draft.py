"""A model while it is being typed: its text in passages, and its network.

An entry is checked with only the statements and variables that it bears on, so a large model that comes a statement
at a time takes time in step with its length.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from copy import copy
from itertools import chain

from bnlang.core import CPD, Network
from bnlang.core.plates import split_member
from bnlang.errors import BnError
from bnlang.language.calls import Registry
from bnlang.language.diagnostics import SourceFile, Span
from bnlang.language.interactive.edit import Context, Drawn, Edit, arrows_in, undeclared
from bnlang.language.interactive.growing_network import GrowingNetwork
from bnlang.language.interactive.passages import Passage, Stage, merged, passages_in
from bnlang.language.parser.statements import parse_statements
from bnlang.language.printer.formatter import kept_formatted
from bnlang.language.printer.lines import arrows, declarations
from bnlang.language.tree import Assert, Declaration, Edges, LossText, RowBlock, only


class Draft:
    """Arrows are kept apart from their statements, since a table takes over one child's and leaves the others."""

    def __init__(self, text: str, network: Network) -> None:
        source = SourceFile(text, "")
        passages = passages_in(source, parse_statements(source), Span(0, len(text)))
        self.network = GrowingNetwork(network)
        self._line_end, self._first_text = source.line_end, text
        self._drawn = arrows_in(passages, network)
        self._places: list[list[Passage]] = []  # in the order of the text: each statement, or what has replaced it
        self._places_by_key: dict[Hashable, set[int]] = defaultdict(set)  # former ones too, which only widen a check
        self._place(passages)

    def copy(self) -> Draft:
        other = copy(self)
        other.network, other._drawn, other._places = self.network.copy(), self._drawn.copy(), self._places.copy()
        return other

    def enter(self, entry: Stage, registry: Registry, is_after_blank: bool) -> list[str]:
        """Returns what earlier statements have lost by it. If it has errors, they are raised and nothing changes."""
        self._set_apart(entry.passages[0], is_after_blank)
        if all(isinstance(one.statement, Assert | None) for one in entry.passages):
            old = self._having(subject for one in entry.passages for subject in one.subjects)
            self._place(merged(old, entry.passages)[0], old)
            return []
        edit = self._edit(entry, registry)
        self._place(edit.passages, edit.old.passages)
        for child in edit.old.drawn.keys() - edit.drawn.keys():
            del self._drawn[child]
        self._drawn |= edit.drawn
        if edit.old.children is None:
            self.network = GrowingNetwork(self.network.in_order(edit.network))
        else:
            for block in only(LossText, (one.statement for one in edit.old.passages)):
                del self.network.fields["losses"][block.name.text]
            self.network.absorb(edit.network, edit.old.children)
        return edit.lost

    def text(self) -> str:
        """Each variable is declared, since the edges that once declared it may have gone."""
        undrawn = {child: dict(parents) for child, parents in self._drawn.items()}
        passages = [part for one in chain(*self._places) for part in self._redrawn(one, undrawn)]
        pieces = [one.above + one.code for one in passages]
        pieces += [f"{line}\n" for line in arrows((child, [*parents]) for child, parents in undrawn.items())]
        end = max((at + 1 for at, one in enumerate(passages) if isinstance(one.statement, Declaration)), default=None)
        lines = declarations(undeclared(self.network.whole(), passages))
        pieces.insert(end or len(pieces), "".join(f"{line}\n" for line in lines))
        return kept_formatted(self._first_text, "".join(pieces).replace("\n", self._line_end))

    def _redrawn(self, passage: Passage, undrawn: Drawn) -> list[Passage]:
        """A statement of arrows, without those that have gone. So a `*` is written out once it would cover more."""
        if not isinstance(passage.statement, Edges):
            return [passage]
        written = arrows_in([passage], self.network.whole())
        kept = {child: [one for one in written[child] if one in self._drawn.get(child, ())] for child in written}
        for child, parents in kept.items():
            for parent in parents:
                undrawn[child].pop(parent, None)
        if written and all(len(kept[child]) == len(written[child]) for child in kept):
            return [passage]
        return passage.replaced_by([*map(Passage.of, arrows(kept.items()))])

    def _set_apart(self, first: Passage, is_after_blank: bool) -> None:
        """Keep a blank line that came as an entry of its own, and put one around each block of rows."""
        if self._places and not first.above.startswith("\n"):
            last = self._places[-1][-1]
            has_rows = any(isinstance(getattr(one.statement, "body", None), RowBlock) for one in (last, first))
            if is_after_blank or (last.statement and has_rows):
                first.above = "\n" + first.above

    def _edit(self, entry: Stage, registry: Registry) -> Edit:
        context = self._context(entry)
        if context is None:
            return Edit(Context([*chain(*self._places)], self._drawn, self.network.whole(), None), entry, registry)
        with suppress(BnError):
            edit = Edit(context, entry, registry)
            if self.network.surely_fits(edit.network, context.children or ()):
                return edit
        # A cycle, the limit on cells and a "did you mean" need all the variables.
        return Edit(context._replace(network=self.network.whole()), entry, registry)

    def _context(self, entry: Stage) -> Context | None:
        """What the entry bears on, or None if that may be anything."""
        if any(one.reaches_far for one in entry.passages):
            return None
        network, changed = self.network, {name for one in entry.passages for name in one.changed}
        variables, parents, tables = (network.fields[field] for field in ("variables", "parents", "tables"))
        named = changed.union(*(one.words for one in entry.passages))
        children = changed.union(arrows_in(entry.passages, network.latest), *(network.children[one] for one in changed))
        children |= {name for name in named if tables.get(name, CPD).role == "utility"}  # to refuse it as a parent
        if (passages := self._affected(entry, children)) is None:
            return None
        drawn = {child: self._drawn[child] for child in sorted(children) if child in self._drawn}
        named.update(children, *drawn.values(), *(one.words for one in passages))
        named.update(*(parents.get(child, ()) for child in children))
        if any(split_member(name)[0] in network.latest.plates for name in named):
            return None
        linked = (one.words if isinstance(one.statement, Edges) else one.parents for one in entry.passages)
        if not all(name in variables for names in linked for name in names):  # a new name may be a slip for these
            named.update(network.unlinked)
        formulas = (name for one in entry.passages if one.passes_changes_on for name in one.declared)
        redefined = [name for name in formulas if name in variables and not self._is_declared(name)]
        return Context(passages, drawn, network.part(named), children, redefined)

    def _affected(self, entry: Stage, children: set[str]) -> list[Passage] | None:
        """The statements that the entry replaces, those that name what it changes, and the tables of these children.

        Each statement that is found can bring in more of them, and adds its own variables to `children`.
        """
        keys: set[Hashable] = {subject for one in entry.passages for subject in one.subjects}
        passages: list[Passage] = []
        while True:
            for one in (*entry.passages, *passages):
                children.update(one.dependents)
                keys.update(("word", name) for name in one.changed)
            found = self._having([*keys, *(("child", name) for name in children)])
            if len(found) == len(passages):
                return passages
            if any(one.reaches_far or one.passes_changes_on for one in found):
                return None
            passages = found

    def _is_declared(self, name: str) -> bool:
        return any(("var", name) in one.subjects for one in self._having([("var", name)]))

    def _having(self, keys: Iterable[Hashable]) -> list[Passage]:
        places = set[int]().union(*(self._places_by_key.get(key, ()) for key in keys))
        return [one for place in sorted(places) for one in chain(*self._places[place : place + 1])]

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
