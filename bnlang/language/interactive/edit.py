"""One entry, checked together with the earlier statements that it can affect. Those that no longer fit give way."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from bnlang.core import Network, Variable
from bnlang.core.graph import Cycle
from bnlang.core.plates import member_name, split_member
from bnlang.errors import BnError, TooLarge
from bnlang.language import tree
from bnlang.language.calls import Registry
from bnlang.language.checker.scope import variable_named
from bnlang.language.diagnostics import AlreadyReported, SourceFile, as_error
from bnlang.language.interactive.passages import Passage, Stage, merged, plate_of, unlearned
from bnlang.language.printer.lines import written_name, written_word
from bnlang.language.reading import check_model
from bnlang.language.spelling import Subscripted, shown, spell_name
from bnlang.language.tree import Constant, Declaration, Definition, Edges, LossText, TableText, Word

ENTRY = "<input>"  # the name of its file, in messages
Drawn = dict[str, dict[str, None]]  # by child, the parents that arrows give it. Both are named as written


class Context(NamedTuple):
    """The part of a model that an entry can affect."""

    passages: list[Passage]
    drawn: Drawn
    network: Network  # with at least the variables and constants that these and the entry name
    children: Collection[str] | None  # whose tables and arrows are all here. None if this is the whole model
    redefined: Collection[str] = ()  # variables with no `var`, to which the entry's formulas give new states


class Edit:
    """`passages`, `drawn` and `network` are what the entry makes of its context. Its errors are raised."""

    def __init__(self, old: Context, entry: Stage, registry: Registry) -> None:
        self.old, self.entry, self.registry = old, entry, registry
        self.passages, replaced = merged(old.passages, entry.passages)
        self.drawn = dict(old.drawn)
        self.tables = {child: one for one in entry.passages for child in one.children}
        self.lost = [str(one) for one in replaced if one.has_numbers and not self.tables.keys() >= {*one.children}]
        network = old.network
        if any(one.groups[-1][0].kind == "*" for one in tree.only(Edges, entry.statements)):
            text = "".join([entry.text, *(one.code for one in self._earlier())])  # it covers the entry's variables too
            network = check_model(text, earlier=self._unaffected(self._earlier())).network or network
        self.typed = arrows_in(entry.passages, network)
        self._draw(self.typed)
        self.network = self._settled()

    def _settled(self) -> Network:
        """Earlier statements that no longer fit give way, until all do."""
        while True:
            context = self._earlier()
            network, unfit = self._check(context)
            for culprit, error in unfit.items():
                is_needed = isinstance(culprit, Passage) and isinstance(culprit.statement, Constant | Declaration)
                if is_needed or network is None or isinstance(error, Cycle | TooLarge):  # the entry is at fault
                    with self.entry.passages[0].source as source:
                        source.report(self.entry.statements[0], error)
            assert network
            if not (dropped := [*unfit, *self._for_other_states(context, network)]):
                break
            for parent, child in tree.only(tuple, dropped):
                self.drawn[child] = {other: None for other in self.drawn[child] if other != parent}
                self.lost.append(_edge(parent, child))
            self.passages = [part for one in self.passages for part in (self._rest(one) if one in dropped else [one])]
        for child in self.tables.keys() & network.parents.keys():
            before = self.old.network.parents.get(child, ())
            self.lost += [_edge(parent, child) for parent in before if parent not in network.parents[child]]
        return network

    def _draw(self, typed: Drawn) -> None:
        """Arrows add to a variable's parents, and a table replaces them. A child has arrows from all, or from none."""
        tables = {child: one for one in self.old.passages for child in one.children if child in typed} if typed else {}
        self.drawn |= {child: dict.fromkeys(self._parents(child, tables.get(child))) for child in typed}
        for child, table in self.tables.items():
            if child in typed:
                self.drawn[child] = {parent: None for parent in self.drawn[child] if parent in table.parents}
            elif {*self.drawn.get(child, ())} != {*table.parents}:
                self.drawn.pop(child, None)
        self.drawn |= {child: self.drawn[child] | typed[child] for child in typed}

    def _parents(self, child: str, table: Passage | None) -> list[str]:
        named, network = table.parents if table else [], self.old.network
        if table and isinstance(table.statement, Definition):
            named = [written_name(network, parent) for parent in network.parents.get(child, ())]
        return [*dict.fromkeys([*named, *self.drawn.get(child, ())])]

    def _earlier(self) -> list[Passage]:
        """The statements to check beside the entry's own. Arrows are checked as `drawn` has them."""
        own = {*map(id, self.entry.statements)}
        others = (one for one in self.passages if id(one.statement) not in own)
        return [one for one in others if not isinstance(one.statement, Edges | None)]

    def _check(self, context: list[Passage]) -> tuple[Network | None, dict[Passage | tuple[str, str], BnError]]:
        """The network, and an error for each earlier statement or arrow that has one."""
        edges = [
            (one, child) for child, own in self.drawn.items() for one in own if one not in self.typed.get(child, ())
        ]
        # The entry goes first, so that a clash is reported at the earlier statement.
        texts = [self.entry.text, *(one.code for one in context)]
        texts += [" -> ".join(map(spell_name, edge)) + "\n" for edge in edges]
        registry = self.registry if self.old.children is None else None  # a query can depend on all of a model
        _, network, diagnostics = check_model("".join(texts), ENTRY, registry, self._unaffected(context))
        if own := [one for one in diagnostics if one.span.start < len(texts[0])]:
            raise as_error(own)
        culprits: list[Passage | tuple[str, str]] = [*context, *edges]
        starts = [*accumulate(map(len, texts[:-1]))]
        return network, {culprits[bisect_right(starts, one.span.start) - 1]: one.errors[0] for one in diagnostics}

    def _unaffected(self, context: Sequence[Passage]) -> Network:
        """The network, without what the entry and its context define."""
        network, children, checked = self.old.network, self.old.children, [*self.entry.passages, *context]
        if children is None:
            implied = {one.name: one for one in undeclared(network, checked) if one.name not in network.utilities}
            return Network(implied, dict.fromkeys(implied, ()))
        return replace(
            network,
            variables={**network.variables, **{name: Variable(name) for name in self.old.redefined}},
            parents={name: () if name in children else own for name, own in network.parents.items()},
            tables={name: cpd for name, cpd in network.tables.items() if name not in children},
            losses={},
        )

    def _for_other_states(self, context: Sequence[Passage], network: Network) -> Iterator[Passage]:
        """Numbers that were written for a variable's old states. They may still fit, but would mean something else."""
        declared = _declared(self.entry.passages)
        pairs = {name: [variable_named(one, name) for one in (self.old.network, network)] for name in declared}
        changed = {name for name, (old, new) in pairs.items() if old and new and old.domain != new.domain}
        for passage in context:
            statement = passage.statement
            if isinstance(statement, LossText) and statement.name.text in changed:
                yield passage
            named = map(plate_of, [*passage.children, *passage.parents])
            if isinstance(statement, TableText) and passage.has_numbers and not changed.isdisjoint(named):
                yield passage

    def _rest(self, passage: Passage) -> list[Passage]:
        """What is left of a statement that no longer fits. A table leaves its edges: as `= ?`, or else as arrows."""
        statement, children = passage.statement, passage.children
        if isinstance(statement, tree.QueryText | tree.Assert):
            self.lost.append(f"{passage} (kept as a comment)")
            return [Passage.of("".join(f"# {line}\n" for line in passage.code.split("\n")[:-1]), passage.above)]
        if passage.has_numbers or not children:
            self.lost.append(str(passage))
        is_taken_over = not {*map(plate_of, self.tables)}.isdisjoint(map(plate_of, children))  # under other indices
        if isinstance(statement, TableText) and statement.is_utility:
            self.drawn.pop(children[0], None)
            return passage.replaced_by([])
        if is_taken_over or not children:
            return passage.replaced_by([])
        parents = [parent for parent in self._parents(children[0], passage) if parent not in children]
        if passage.has_numbers and (parents or len(children) > 1):
            return passage.replaced_by([unlearned(children, parents)])
        self.drawn |= {child: dict.fromkeys(self._parents(child, passage)) for child in children}
        return passage.replaced_by([])


def _edge(parent: str, child: str) -> str:
    return f"the edge {shown(parent)} -> {shown(child)}"


def _declared(passages: Iterable[Passage]) -> set[str]:
    return {name for passage in passages for name in passage.declared}


def undeclared(network: Network, passages: Iterable[Passage]) -> list[Variable]:
    """Those that only edges declare, or a statement that has gone."""
    declared = _declared(passages) | network.plates.keys()
    return [one for name, one in network.variables.items() if declared.isdisjoint([name, split_member(name)[0]])]


def arrows_in(passages: Iterable[Passage], network: Network) -> Drawn:
    drawn: Drawn = {}
    for passage in passages:
        source, statement = passage.source, passage.statement
        for left, right in pairwise(statement.groups) if isinstance(statement, Edges) else ():
            parents = dict.fromkeys(written_word(source, word) for word in left)
            is_star = right[0].kind == "*"
            for child in _starred(source, left, network) if is_star else [written_word(source, one) for one in right]:
                drawn.setdefault(child, {}).update(parents)
    return drawn


def _starred(source: SourceFile, parents: list[Word], network: Network) -> Iterable[str]:
    """Every other variable, with `x[*]` for all the members of an indexed one."""
    if network.plates:
        from bnlang.language.indices.query_expansion import expanded

        with suppress(BnError, AlreadyReported):  # which the checker will report
            parents = expanded(source, parents, network)[0]
    names = {word.text for word in parents}
    whole = network.plates.keys() - {split_member(name)[0] for name in names}
    for name in network.variables:
        plate, index = split_member(name)
        if name not in names:
            yield Subscripted(member_name(plate, "*" * len(index))) if plate in whole else written_name(network, name)
