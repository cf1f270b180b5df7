"""An author's text, changed only where the network has: comments, asserts, queries, layout and line ends stay."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import cast

from bnlang.core import Kind, Network, Variable
from bnlang.core.plates import split_member
from bnlang.errors import BnError
from bnlang.language.checker.declarations import read_domain, read_header
from bnlang.language.diagnostics import SourceFile, Span, Spanned
from bnlang.language.document import Document
from bnlang.language.parser.statements import parse_statements
from bnlang.language.printer.comments import edge_note, fresh_notes, old_heading, with_comments
from bnlang.language.printer.formatter import kept_formatted
from bnlang.language.printer.lines import Line, arrows, declarations, note, written_word
from bnlang.language.printer.new_text import EdgeNotes, changed_settings, let_lines, noted_arrows, tables_and_losses
from bnlang.language.printer.table_text import loss_lines, statements_of
from bnlang.language.reading import check_model
from bnlang.language.spelling import Subscripted
from bnlang.language.tree import (
    Assert,
    Constant,
    Declaration,
    Definition,
    Edges,
    Indexed,
    LossText,
    QueryText,
    Setting,
    Statement,
    TableText,
    Word,
    only,
    references_in,
    walk,
)


def spliced_text(document: Document, network: Network, heading: Sequence[str], edge_notes: EdgeNotes) -> str:
    if network is document.network and not (heading or edge_notes or "#=" in document.text):
        return document.text
    document.check(network)  # or the text could not be opened again
    splice = _Splice(document, network)
    if heading:
        splice.heading([*map(note, heading)])
    if network is not document.network or edge_notes:
        splice.variables()
        splice.edges(edge_notes)
        splice.settings()
    splice.tables()
    text = splice.text()
    implied = [
        one
        for one in network.templates
        if one.members[0] in network.tables and one.members[0] not in document.network.tables
    ]
    if any(len(one.members) > 1 for one in implied) and not _shares_alike(text, network):
        if network.has_time:
            cause = "the steps that have the same edges cannot all be named in one table's header"
            raise BnError(cause, "write the headers yourself, as in `P(x[t] | x[t-1]) = ?`")
        templates = tuple(one for one in network.templates if not any(one is other for other in implied))
        return spliced_text(document, replace(network, templates=templates), heading, edge_notes)
    return kept_formatted(document.text, text)


def _shares_alike(text: str, network: Network) -> bool:
    """Whether the headers that were made up for members with the same edges stand for just those members."""
    _, read, diagnostics = check_model(text)
    return (
        read is not None
        and not diagnostics
        and all(read.sharing(one.members[0]) == network.sharing(one.members[0]) for one in network.templates)
    )


class _Splice:
    """Gathers the edits that turn the text of one network into that of another."""

    def __init__(self, document: Document, network: Network) -> None:
        self.old, self.new = document.network, network
        self.source = SourceFile(document.text, document.file)
        self.statements = parse_statements(self.source)
        self.expanded: dict[int, list[Statement]] = {}  # by where it starts, what a statement with indices stands for
        if self.old.plates:
            from bnlang.language.indices.expansion import Expansion

            written = {id(statement) for statement in self.statements}
            definitions = [statement for statement in self.statements if not isinstance(statement, QueryText | Assert)]
            self.expanded = {statement.start: [] for statement in definitions if references_in(statement)}
            for statement in Expansion(self.source, definitions, self.old.constants, {}).statements:
                if id(statement) not in written and not isinstance(statement, Declaration):
                    self.expanded.setdefault(statement.start, []).append(statement)
        self.edits: list[tuple[int, int, str]] = []
        self.paragraphs: dict[int, list[str]] = {}  # new lines, by where they go
        self.drawn: dict[str, dict[str, None]] = {}  # by child: the parents that its arrows name, in order
        self.top = int(document.text.startswith("\ufeff"))  # after any byte-order mark
        self.declared_to = self._after(Setting, Declaration)  # where one more `var` would come last

    def text(self) -> str:
        insertions = [(offset, offset, self._inserted(offset)) for offset in self.paragraphs]
        return self.source.edited([*self.edits, *insertions])

    def insert(self, offset: int, lines: Sequence[str], apart: bool = True) -> None:
        """Lines at the start of a line: a paragraph of their own, or else the end of the one above."""
        if lines:
            self.paragraphs.setdefault(offset, []).extend([""] * apart + [*lines])

    def _inserted(self, offset: int) -> str:
        """All that goes in at one place, with the blank lines that its neighbours lack."""
        plain, lines = self.source.plain, self.paragraphs[offset]
        above, below = (plain[slice(*self.source.line(at))].strip() for at in (max(offset - 1, 0), offset))
        if not lines[0] and (offset <= self.top or not above):
            lines = lines[1:]
        if above and offset == len(plain) and not plain.endswith("\n"):
            return "".join(f"\n{line}" for line in lines) + "\n"
        return "".join(f"{line}\n" for line in lines) + "\n" * bool(below)

    def replace(self, statement: Spanned, lines: list[Line]) -> None:
        span = self._to_line_end(statement)
        self.edits.append((*span, "\n".join(with_comments(self.source, span, lines))))

    def heading(self, lines: list[str]) -> None:
        if old := old_heading(self.source, lines[0]):
            self.edits.append((*old, "\n".join(lines)))
        else:
            self.insert(self.top, lines)

    def variables(self) -> None:
        """Update `var` statements, and add them where they keep the order of the variables."""
        undeclared: dict[str, int] = {}
        declared = {word.text for statement in only(Declaration, self.statements) for word in statement.names}
        offset = None
        for statement in self.statements:
            if isinstance(statement, Declaration):
                self._redeclare(statement)
                offset = self._below(statement)
            for name in (name for one in self.expanded.get(statement.start, [statement]) for name in _mentions(one)):
                if name not in declared and name in self.new.variables and split_member(name)[0] not in self.new.plates:
                    offset = self._before(statement) if offset is None else offset
                    undeclared.setdefault(name, offset)
        added = [self.new.declared(name) for name in self.new.variables if name not in self.old.variables]
        are_open = all(self.new.declared(name).kind is Kind.OPEN for name in undeclared)
        if not are_open or self.new.parents != self.old.parents:
            for offset, names in groupby(undeclared, undeclared.__getitem__):
                self.insert(offset, self._declarations(map(self.new.declared, names)), apart=not declared)
                self.declared_to = max(self.declared_to, offset)
            self.insert(self.declared_to, self._declarations(added), apart=not (declared or undeclared))

    def _redeclare(self, statement: Declaration) -> None:
        written = read_domain("", statement.domain, self.old.constants)
        variables = [
            replace(self.new.declared(next(self.new.plates[word.text].members())), name=written_word(self.source, word))
            if isinstance(word, Indexed)
            else self.new.declared(word.text)
            for word in statement.names
            if word.text in self.new.variables or isinstance(word, Indexed)
        ]
        domains = {one.domain for one in (written, *variables)}
        keywords = {statement.keyword, *map(self._keyword, variables)}
        if len(domains) > 1 or len(keywords) > 1 or len(variables) < len(statement.names):
            self.replace(statement, [*map(Line, self._declarations(variables))])

    def _declarations(self, variables: Iterable[Variable]) -> list[str]:
        return [line for keyword, run in groupby(variables, self._keyword) for line in declarations(run, keyword)]

    def _keyword(self, variable: Variable) -> str:
        name = variable.name
        if isinstance(name, Subscripted):
            name = next(self.new.plates[name.rpartition("[")[0]].members())
        return "decision" if name in self.new.decisions else "var"

    def edges(self, notes: EdgeNotes) -> None:
        edges = {(parent, child) for child, parents in self.new.parents.items() for parent in parents}
        unwritten, statements = dict(notes), only(Edges, self.statements)
        for statement in statements:
            if statement.start in self.expanded:  # a model with indices keeps its edges
                for word in (word for one in self.expanded[statement.start] for word in only(Word, walk(one))):
                    self.drawn[word.text] = dict.fromkeys(self.new.parents.get(word.text, ()))
            else:
                self._redraw(statement, edges, unwritten)
        noted = {child for _, child in notes}
        needed = [edge for child in self.new.variables for edge in self._undrawn(child, child in noted)]
        wanted = dict.fromkeys([*needed, *unwritten])
        for parent, child in wanted:
            self.drawn.setdefault(child, {})[parent] = None
        self.insert(self._after_structure(), noted_arrows(wanted, notes), apart=not statements)

    def _undrawn(self, child: str, is_noted: bool) -> list[tuple[str, str]]:
        """The arrows that it still needs: a variable has one from every parent, or none if a header names them."""
        drawn = self.drawn.setdefault(child, {})
        if child in self.new.tables and not (drawn or is_noted or child in self.new.decisions):
            return []
        return [(parent, child) for parent in self.new.cpd(child).parents if parent not in drawn]

    def _redraw(self, statement: Edges, edges: set[tuple[str, str]], unwritten: dict[tuple[str, str], str]) -> None:
        """Keep a statement of arrows if all of them still exist, counting a `*` as covering any new variables."""
        pairs = []
        for left, right in pairwise(statement.groups):
            sources = dict.fromkeys(word.text for word in left)
            everything = (name for name in self.new.variables if name not in sources)
            children = everything if right[0].kind == "*" else (word.text for word in right)
            pairs += [(parent, child) for child in children for parent in sources]
        kept: dict[str, list[str]] = {}
        for parent, child in filter(edges.__contains__, pairs):
            kept.setdefault(child, []).append(parent)
            self.drawn.setdefault(child, {})[parent] = None
        if len(pairs) == 1:
            self._renote(statement, bool(kept), unwritten.pop(pairs[0], None))
        elif not (pairs and edges.issuperset(pairs)):
            self.replace(statement, [Line(line) for line in arrows(kept.items())])

    def _renote(self, edge: Edges, is_kept: bool, remark: str | None) -> None:
        """Update a single edge and its `#=` note, which stays until there is a new one or the edge goes."""
        old = edge_note(self.source, edge.end)
        if not is_kept:
            rest = self._to_line_end(Span(old.end, old.end))
            self.edits.append((edge.start, rest.end, self.source.text[rest.start : rest.end].strip()))
        elif remark is not None:
            gap = self.source.text[old.start : old.end].partition("#")[0] or "  "
            self.edits.append((*old, (gap + note(remark)).rstrip()))

    def settings(self) -> None:
        changed = changed_settings(self.old, self.new)
        for statement in self.statements:
            if isinstance(statement, Setting) and statement.keyword in changed:
                self.replace(statement, [Line(changed.pop(statement.keyword))])
        self.insert(self._after_structure(), [*changed.values()])
        added = {name: formula for name, formula in self.new.lets.items() if name not in self.old.lets}
        self.insert(self._after(Constant), let_lines(added), apart=not self.old.lets)

    def tables(self) -> None:
        written: set[str] = set()
        for statement in self.statements:
            if isinstance(statement, TableText | Definition):
                self._rewrite(statement, written)
            elif isinstance(statement, LossText) and statement.start not in self.expanded:
                name = statement.name.text
                if (loss := self.new.losses.get(name)) is not self.old.losses[name]:
                    self.replace(statement, loss_lines(name, loss) if loss else [])
        tables = [self.new.cpd(name) for name in self.new.variables if name not in written and self._needs_table(name)]
        losses = [name for name in self.new.losses if name not in self.old.losses]
        end = self._after(Setting, Declaration, Edges, TableText, Definition, LossText)
        self.insert(end, tables_and_losses(self.new, tables, losses))

    def _rewrite(self, statement: TableText | Definition, written: set[str]) -> None:
        members = cast(list[TableText | Definition], self.expanded.get(statement.start, [statement]))
        firsts = (one.name if isinstance(one, Definition) else read_header(one).children[0] for one in members)
        olds = [self.old.tables[word.text] for word in firsts]
        if not olds:  # more specific statements leave it no member
            return
        children, old = (name for one in olds for name in one.children), olds[0]
        tables = dict.fromkeys(
            self.new.cpd(name) for name in children if name in self.new.variables and name not in written
        )
        written.update(name for table in tables for name in table.children)
        if list(tables) != olds:
            self.replace(statement, [line for lines in statements_of(self.new, tables) for line in lines])
        elif old.cases and not old.is_real:
            notes = fresh_notes(self.source, self._to_line_end(statement), old.cells, self.new.prior)
            self.edits += [(*span, note) for span, note in notes]

    def _needs_table(self, name: str) -> bool:
        """A variable with no table needs `= ?` only where its arrows would put its parents in another order."""
        return name in self.new.tables or (name in self.drawn and tuple(self.drawn[name]) != self.new.parents[name])

    def _to_line_end(self, statement: Spanned) -> Span:
        end = self.source.line(statement.end).end
        return Span(statement.start, end - (self.source.text[end - 1] == "\r"))

    def _after_structure(self) -> int:
        return max(self.declared_to, self._after(Edges))

    def _after(self, *kinds: type) -> int:
        """The line under the last statement of these kinds; with none, a line under the opening comments."""
        last = next((statement for statement in reversed(self.statements) if isinstance(statement, kinds)), None)
        if last:
            return self._below(last)
        return self._before(self.statements[0]) if self.statements else len(self.source.text)

    def _below(self, statement: Statement) -> int:
        return min(self.source.line(statement.end).end + 1, len(self.source.text))

    def _before(self, statement: Statement) -> int:
        """The start of a statement's line, or of the comments right above it, unless those open the file."""
        plain = self.source.plain
        start = top = self.source.line(statement.start).start
        while top and plain[(above := self.source.line(top - 1)).start : above.end].lstrip().startswith("#"):
            top = above.start
        return top or start or self.top


def _mentions(statement: Statement) -> Iterator[str]:
    """The names that a statement would declare, if nothing else did."""
    if isinstance(statement, Edges):
        yield from (word.text for group in statement.groups for word in group if word.kind != "*")
    elif isinstance(statement, Definition):
        yield statement.name.text
    elif isinstance(statement, TableText) and (header := read_header(statement)).is_unlearned:
        yield from (word.text for word in (*header.children, *header.parents))
