"""A text cut into its statements, each with its comments, so that one can take the place of another."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from bnlang.core.labels import normal_name
from bnlang.errors import clipped
from bnlang.language import tree
from bnlang.language.diagnostics import SourceFile, Span
from bnlang.language.parser.statements import parse_statements
from bnlang.language.printer.comments import comments_in
from bnlang.language.printer.lines import written_word
from bnlang.language.spelling import Subscripted, spell_name
from bnlang.language.tree import Declaration, Definition, Indexed, Statement, TableText, Word, only

_NAMED_CELL = re.compile(r': *"?((?<=")[^"]*|[^\s\[#"]+)')  # in plain rows, where it may be a constant


@dataclass(eq=False, slots=True)
class Passage:
    """A statement and its comments, or comments alone."""

    source: SourceFile
    statement: Statement | None
    above: str  # the comments and blank lines before it
    code: str  # up to the end of its last line
    subjects: Sequence[Hashable] = ()  # what it defines. A later passage that has one of these replaces it
    children: Sequence[str] = ()  # those of a table or a definition, as written
    words: Collection[str] = ()  # all that it names, but for what it declares
    reaches_far: bool = False  # whether it has an index or a `*`, and so bears on variables that it does not name
    place: int = -1  # in a draft, once it has one

    @classmethod
    def of(cls, code: str, above: str = "") -> Passage:
        source = SourceFile(above + code, "")
        return passages_in(source, parse_statements(source), Span(0, len(source.text)))[0]

    @property
    def declared(self) -> list[str]:
        """The variables and constants whose states or values it gives."""
        if isinstance(statement := self.statement, Declaration):
            return [word.text for word in statement.names]
        if isinstance(statement, tree.Constant | Definition):
            return [statement.name.text]
        return [*map(plate_of, self.children)] if isinstance(statement, TableText) and statement.is_utility else []

    @property
    def changed(self) -> list[str]:
        """What it declares, and the children that its header alone can make real."""
        is_named_kind = isinstance(self.statement, TableText) and self.statement.kind and not self.has_numbers
        return [*self.children] if is_named_kind or len(self.children) > 1 else self.declared

    @property
    def passes_changes_on(self) -> bool:
        """Whether it decides what some name stands for, by a formula or a header, or asks about the whole model."""
        decides = bool(self.changed) and not isinstance(self.statement, Declaration)
        return decides or isinstance(self.statement, tree.QueryText | tree.Assert)

    @property
    def dependents(self) -> Sequence[str]:
        """The variables whose CPDs it gives."""
        return self.declared if getattr(self.statement, "keyword", "") == "decision" else self.children

    @property
    def keys(self) -> list[Hashable]:
        """What a draft finds it by."""
        words = () if isinstance(self.statement, tree.Edges) else self.words
        return [*self.subjects, *(("child", name) for name in self.dependents), *(("word", word) for word in words)]

    @property
    def has_numbers(self) -> bool:
        is_request = isinstance(self.statement, TableText) and tree.is_word(self.statement.body, "?")
        return isinstance(self.statement, TableText | Definition | tree.LossText) and not is_request

    def __str__(self) -> str:
        if isinstance(statement := self.statement, TableText):
            return f"the table {clipped(self.source.excerpt(statement.header))}"
        if isinstance(statement, tree.LossText):
            return f"the loss block of {self.source.excerpt(statement.name)}"
        return f"`{clipped(self.source.excerpt(statement))}`" if statement else self.above

    @property
    def parents(self) -> list[str]:
        """Those in a table's header, as written."""
        given = self.statement.header.given if isinstance(self.statement, TableText) else []
        return [written_word(self.source, word) for word in only(Word, given)]

    def replaced_by(self, others: Sequence[Passage]) -> list[Passage]:
        """The first of the others takes over its comments. With no others, those stay on their own."""
        first, *rest = others or [Passage(self.source, None, "", "")]
        old, new = (_comments(one) for one in (self.code, first.above + first.code))
        moved, code = [comment for comment in old if comment not in new], first.code
        if len(moved) == 1 and code.count("\n") == 1 and "#" not in code:
            code = f"{code.rstrip()}  {moved.pop()}\n"
        added = [comment for comment in (*moved, *_comments(first.above)) if comment not in _comments(self.above)]
        first = replace(first, above=self.above + "".join(f"{line}\n" for line in added), code=code)
        return [replace(one, place=self.place) for one in (first, *rest)]

    def narrowed(self, positions: Sequence[int]) -> Passage:
        """A `var` statement for some of its names, or a joint table's header for some of its children."""
        if not isinstance(statement := self.statement, Declaration):
            return unlearned([self.children[position] for position in positions], self.parents)
        names = ", ".join(self.source.excerpt(statement.names[position]) for position in positions)
        domain = self.source.excerpt(Span(statement.names[-1].end, statement.end))
        return Passage.of(f"{statement.keyword} {names}{domain}")


class Stage(NamedTuple):
    """Typed statements that are checked together, in any order, as a file's are."""

    text: str  # with blank lines for all before it, so that its errors have the right line numbers
    statements: list[Statement]
    passages: list[Passage]  # what the model keeps: all but the queries


def stages(source: SourceFile) -> Iterator[Stage]:
    """A redefinition starts the next one. Syntax errors are raised."""
    with source:
        statements = parse_statements(source)
    groups: list[list[Statement]] = [[]]
    defined: set[Hashable] = set()
    for statement in statements:
        if not defined.isdisjoint(subjects := _subjects(statement)):
            groups.append([])
            defined.clear()
        groups[-1].append(statement)
        defined.update(subjects)
    start = 0
    for group in groups:
        span = Span(start, len(source.text) if group is groups[-1] else source.line(group[-1].end).end + 1)
        found = passages_in(source, group, span, keeps_queries=False)
        yield Stage("\n" * (source.line_number(start) - 1) + source.written(span) + "\n", group, found)
        start = span.end


def passages_in(
    source: SourceFile, statements: Sequence[Statement], span: Span, keeps_queries: bool = True
) -> list[Passage]:
    def remarks(text: str) -> list[Passage]:
        text = text.rstrip() + "\n"
        return [Passage(source, None, text, "", [text.strip()])] if text.strip() else []

    found, position = [], span.start
    for statement in statements:
        start, end = source.line(statement.start).start, source.line(statement.end).end + 1
        above, code = source.written(Span(position, start)), source.written(Span(start, end)).rstrip("\n") + "\n"
        position = end
        if isinstance(statement, tree.QueryText) and not keeps_queries:
            found += remarks(above + "\n".join(_comments(code)))
            continue
        subjects = _subjects(statement) or [repr(statement)]  # so that typing any statement again adds nothing
        children = [written_word(source, word) for word in only(Word, tree.children_of(statement))]
        nodes = [*tree.walk(statement)]
        reaches_far = any(word.kind in ("indexed", "*") for word in only(Word, nodes))
        named = _named(source, nodes[1 + len(statement.names) :] if isinstance(statement, Declaration) else nodes)
        found.append(Passage(source, statement, above, code, subjects, children, named, reaches_far))
    return found + remarks(source.written(Span(position, span.end)))


def merged(old: Sequence[Passage], new: Sequence[Passage]) -> tuple[list[Passage], list[Passage]]:
    """Each new one in the place of the first that it redefines, or else at the end; and those that are redefined."""
    successors = {subject: passage for passage in new for subject in passage.subjects}
    is_kept, waiting = successors.keys().isdisjoint, dict.fromkeys(new)
    passages, redefined = [], []
    for passage in old:
        if is_kept(passage.subjects):
            passages.append(passage)
            continue
        parts, taken = [], [*map(successors.get, passage.subjects)]
        for successor, positions in groupby(range(len(taken)), taken.__getitem__):
            if successor is None:
                parts.append(passage.narrowed([*positions]))
            elif successor in waiting:
                parts.append(successor)
                del waiting[successor]
        passages += passage.replaced_by(parts)
        redefined.append(passage)
    return [*passages, *waiting], redefined


def unlearned(children: Sequence[str], parents: Sequence[str]) -> Passage:
    own, given = (", ".join(map(spell_name, names)) for names in (children, parents))
    return Passage.of(f"P({own}{' | ' * bool(given)}{given}) = ?")


def plate_of(written: str) -> str:
    """A name without its subscripts."""
    return written.rpartition("[")[0] if isinstance(written, Subscripted) else written


def _comments(text: str) -> list[str]:
    return [one.text for one in comments_in(SourceFile(text, ""), Span(0, len(text)))]


def _named(source: SourceFile, nodes: list[tree.Node]) -> set[str]:
    rows = (rows for block in only(tree.RowBlock, nodes) for rows in only(tree.PlainRows, block.rows))
    cells = (cell for one in rows for cell in _NAMED_CELL.findall(source.plain, *one))
    return {*(word.text for word in only(Word, nodes) if word.kind != "number"), *map(normal_name, cells)}


def _subjects(statement: Statement) -> list[Hashable]:
    """For a declaration or a joint table, one for each of its variables."""
    if isinstance(statement, Declaration):
        return [("var", word.text) for word in statement.names]
    if isinstance(statement, tree.Constant):
        return [("let", statement.name.text)]
    if isinstance(statement, tree.LossText):
        return [("loss", _members(statement.name, []))]
    if isinstance(statement, TableText | Definition):
        others = statement.header.given if isinstance(statement, TableText) else [statement.formula]
        return [("table", _members(child, others)) for child in only(Word, tree.children_of(statement))]
    return [statement.keyword] if isinstance(statement, tree.Setting) else []


def _members(name: Word, others: Sequence[tree.Node]) -> str:
    """Which members an index runs over depends on the other subscripts too."""
    if not isinstance(name, Indexed):
        return name.text
    return repr([name, *(reference for node in others for reference in tree.references_in(node))])
