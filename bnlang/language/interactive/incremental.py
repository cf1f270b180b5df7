"""A network that grows a few statements at a time, in which a later definition replaces an earlier one."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from bnlang.core import CPD, Loss, Network, UnlearnedCPD, Variable
from bnlang.core.cpd import check_parent
from bnlang.core.graph import reachable
from bnlang.language.calls import Registry
from bnlang.language.checker.declarations import Earlier, break_cycles
from bnlang.language.checker.model_reader import Definitions, read_definitions
from bnlang.language.diagnostics import SourceFile
from bnlang.language.document import read_question
from bnlang.language.parser.statements import parse_statements
from bnlang.language.spelling import shown
from bnlang.language.tree import (
    Constant,
    Declaration,
    Definition,
    Indexed,
    LossText,
    Node,
    Setting,
    Statement,
    TableText,
    Word,
    children_of,
    only,
    questions_in,
    walk,
)


class NetworkBuilder:
    """Each `read` is a transaction, which `keep` commits and `undo` rolls back.

    Uncommitted changes are the first layer of each ChainMap, so the cost is that of the change and not of the network.
    """

    def __init__(self, network: Network, registry: Registry) -> None:
        self._registry = registry
        self.variables: ChainMap[str, Variable] = ChainMap({}, dict(network.variables))
        self.parents: ChainMap[str, tuple[str, ...]] = ChainMap({}, dict(network.parents))
        self.tables: ChainMap[str, CPD] = ChainMap({}, dict(network.tables))
        self.losses: ChainMap[str, Loss | None] = ChainMap({}, dict(network.losses))
        self.settings: ChainMap[str, Any] = ChainMap(
            {}, {name: getattr(network, name) for name in ("prior", "unbiased", "name", "constants", "lets", "hidden")}
        )
        self.lost: list[str] = []  # the tables, edges and loss blocks that the changes drop, for a warning
        # Not rolled back, so it may hold edges that have gone: `_children_of` filters them out.
        self._children = defaultdict(list, {name: list(children) for name, children in network.children.items()})
        self._unlinked = dict.fromkeys(name for name in network.variables if not self._is_linked(name))
        self._kept_cells = _cells(network.tables)
        self._new_cells = 0  # in all tables read since `keep`: a query between two definitions holds on to the first
        self._kept: Network | None = network
        self._network: Network | None = network

    @property
    def network(self) -> Network:
        if self._network is None:
            variables, parents, tables, losses, settings = ({**part.maps[1], **part.maps[0]} for part in self._parts())
            losses = {name: loss for name, loss in losses.items() if loss}
            self._network = Network(variables, parents, tables, losses, **settings)
        return self._network

    @property
    def is_changed(self) -> bool:
        return any(part.maps[0] for part in self._parts())

    def can_read(self, statements: Sequence[Statement]) -> bool:
        """A network does not know what its constants went into. So it cannot follow a change to one, and its text
        could not name them in a domain, a loss or a prior.
        """
        lets = [statement.name.text for statement in only(Constant, statements)]
        constants = ChainMap(dict.fromkeys(lets), self.settings["lets"])
        if len({*lets}) < len(lets) or any(name in self.settings["lets"] for name in lets):
            return False
        return not any(
            isinstance(node, Word) and node.text in constants
            for statement in statements
            if constants and isinstance(statement, Declaration | LossText | Setting)
            for node in walk(statement)
        )

    def keep(self) -> None:
        new, kept = self.tables.maps
        self._kept_cells += _cells(new) - _cells({name: kept[name] for name in new if name in kept})
        for child, parents in self.parents.maps[0].items():
            if not self._is_linked(child):
                self._unlinked[child] = None
            for name in (child, *parents) if parents else ():
                self._unlinked.pop(name, None)
        for part in self._parts():
            part.maps[1].update(part.maps[0])
        self._kept = self._network
        self.undo()

    def undo(self) -> None:
        for part in self._parts():
            part.maps[0].clear()
        self._network, self.lost, self._new_cells = self._kept, [], 0

    def read(self, text: str) -> list[tuple[Network, Any]]:
        """Take in a text's definitions. Returns its queries and asserts, each with the network that it asks about."""
        with SourceFile(text, "<input>") as source:
            return [asked for stage in stages(parse_statements(source)) for asked in self._add(source, stage)]

    def _add(self, source: SourceFile, statements: Sequence[Statement]) -> Iterator[tuple[Network, Any]]:
        questions = questions_in(statements)
        doubtful: set[str] = set()
        if len(questions) < len(statements):
            cells = self._kept_cells + self._new_cells
            earlier = Earlier(
                self.variables,
                self.parents,
                self._unlinked,
                self.tables.maps[1],
                cells,
                self.settings["constants"],
                self.settings["lets"],
                self.settings["hidden"],
            )
            found = read_definitions(source, statements, earlier)
            self._new_cells += _cells(found.tables)
            self._network = None
            self._merge(source, found)
            doubtful = found.doubtful
        for question in questions:
            if checked := read_question(source, question, self.network, self._registry, False, doubtful):
                yield self.network, checked

    def _parts(self) -> tuple[ChainMap[str, Any], ...]:
        return self.variables, self.parents, self.tables, self.losses, self.settings

    def _merge(self, source: SourceFile, found: Definitions) -> None:
        changed = [name for name, variable in found.variables.items() if self.variables.get(name, variable) != variable]
        self.variables.update(found.variables)
        self.parents.update({name: () for name in found.variables if name not in self.parents})
        self.settings.update(found.settings)
        for name in changed:
            self._forget_numbers(name, found)
        for child in found.parents:
            if child in found.tables:
                self._unlearn(child, found)
        new_edges = [
            (parent, child)
            for child, parents in found.parents.items()
            for parent in self._link(child, list(parents), found)
        ]
        self.tables.update(found.tables)
        self.losses.update(found.losses)
        for name in changed:
            self._check_kinds(source, name, found)
        self._check_cycles(source, new_edges, found)

    def _check_cycles(self, source: SourceFile, new_edges: list[tuple[str, str]], found: Definitions) -> None:
        """A new cycle has a new edge, so only what lies below those is searched."""
        below = reachable(self._children, (child for parent, child in new_edges if self.parents[parent]))
        parents = {name: tuple(filter(below.__contains__, self.parents.get(name, ()))) for name in sorted(below)}
        acyclic = dict(parents)
        break_cycles(source, acyclic, found.parents)
        self.parents.update({name: acyclic[name] for name in parents if acyclic[name] != parents[name]})

    def _link(self, child: str, written: list[str], found: Definitions) -> list[str]:
        """A header replaces a variable's parents, and arrows add to them. Returns those that are new."""
        before = dict.fromkeys(self.parents[child])
        added = [parent for parent in written if parent not in before]
        for parent in added:
            self._children[parent].append(child)
        if child in found.tables:
            kept = set(written)
            self.lost += [f"the edge {shown(parent)} -> {shown(child)}" for parent in before if parent not in kept]
            self.parents[child] = tuple(written)
        elif added:
            self._unlearn(child, found)
            self.parents[child] = tuple(dict.fromkeys([*self.parents[child], *written]))
            if child in self.tables:
                self.tables[child] = UnlearnedCPD((child,), self.parents[child])
        return added

    def _forget_numbers(self, name: str, found: Definitions) -> None:
        """A redeclared variable's states have changed, so the numbers written for the old ones no longer apply."""
        for child in (name, *self._children_of(name)):
            self._unlearn(child, found, keep_joint=child != name)
        if self.losses.get(name) and name not in found.losses:
            self.lost.append(f"the loss block of {shown(name)}")
            self.losses[name] = None

    def _unlearn(self, name: str, found: Definitions, keep_joint: bool = False) -> None:
        """Replace a variable's table by `= ?`, with the parents in its header."""
        table = self.tables.get(name)
        if table is None or (table.role == "decision" and name not in found.variables):  # which has no numbers
            return
        if not table.is_missing and any(child not in found.tables for child in table.children):
            self.lost.append(f"the table {table}")
        if keep_joint and not any(self.variables[parent].is_real for parent in table.parents):
            self.tables.update(dict.fromkeys(table.children, UnlearnedCPD(table.children, table.parents)))
            return
        for child in table.children:
            self.tables[child] = UnlearnedCPD((child,), table.parents)
            self.parents[child] = table.parents

    def _is_linked(self, name: str) -> bool:
        return bool(self.parents[name]) or any(name in self.parents.get(child, ()) for child in self._children[name])

    def _children_of(self, name: str) -> list[str]:
        return [child for child in dict.fromkeys(self._children[name]) if name in self.parents.get(child, ())]

    def _check_kinds(self, source: SourceFile, name: str, found: Definitions) -> None:
        edges = [(parent, name) for parent in self.parents[name]] + [(name, child) for child in self._children_of(name)]
        for parent, child in edges:
            if child in self.tables and parent not in found.parents.get(child, ()):  # the checker has seen to these
                cpd, children = self.tables[child], [self.variables[child]]
                source.attempt(found.places[name], check_parent, cpd, children, self.variables[parent])


def _cells(tables: Mapping[str, CPD]) -> int:
    return sum(cpd.cells for name, cpd in tables.items() if name == cpd.children[0])


def stages(statements: Sequence[Statement]) -> Iterator[list[Statement]]:
    """Groups of statements, each checked like a file, in any order. A redefinition starts the next group."""
    stage: list[Statement] = []
    defined: set[Hashable] = set()
    for statement in statements:
        about = subjects(statement)
        if not defined.isdisjoint(about):
            yield stage
            stage, defined = [], set()
        stage.append(statement)
        defined.update(about)
    yield stage


def subjects(statement: Statement) -> list[Hashable]:
    """What a statement defines."""
    if isinstance(statement, Declaration):
        return [("var", word.text) for word in statement.names]
    if isinstance(statement, TableText):
        return [("table", _subject(child, statement.header.given)) for child in only(Word, children_of(statement))]
    if isinstance(statement, Definition):
        return [("table", _subject(statement.name, [*walk(statement.formula)]))]
    if isinstance(statement, Constant):
        return [("let", statement.name.text)]
    if isinstance(statement, LossText):
        return [("loss", _subject(statement.name, []))]
    return [statement.keyword] if isinstance(statement, Setting) else []


def _subject(name: Word, others: Sequence[Node]) -> str:
    """Which members an index runs over depends on the other subscripts too."""
    if not isinstance(name, Indexed):
        return name.text
    return repr([name, *(node for node in others if isinstance(node, Indexed))])
