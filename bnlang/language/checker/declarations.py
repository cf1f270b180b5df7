"""The variables and edges that `var` statements, arrows and the headers of tables declare."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple, cast

from bnlang.core import CPD, Kind, Network, Variable
from bnlang.core.cpd import check_parent
from bnlang.core.graph import Cycle, topological_order
from bnlang.core.variables import check_state_count, check_text_edge
from bnlang.cpds import TermCPD
from bnlang.cpds.formulas.discrete_formula import FormulaCPD
from bnlang.errors import TooLarge, listing
from bnlang.language.checker.number_reader import NO_CONSTANTS, Constants, number_of, whole_numbers
from bnlang.language.checker.scope import label_of, name_of
from bnlang.language.diagnostics import SourceError, SourceFile, Spanned
from bnlang.language.spelling import shown
from bnlang.language.tree import (
    Braces,
    Broken,
    Declaration,
    Definition,
    Edges,
    Node,
    Range,
    Relation,
    Statement,
    TableText,
    Tagged,
    Vector,
    Word,
    is_word,
)

MAX_EDGES = 10**7
_START = attrgetter("start")

Arrows = dict[str, dict[str, Spanned]]  # by child and parent: where the edge is written


class Header(NamedTuple):
    """A header such as `P(wet=yes | rain)`, checked in form. Its variables have not been looked up."""

    table: TableText
    children: list[Word]
    parents: list[Word]
    state: Node | None  # `yes`, in that example

    @property
    def names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return tuple([word.text for word in self.children]), tuple([word.text for word in self.parents])

    @property
    def is_unlearned(self) -> bool:
        return is_word(self.table.body, "?") and not self.table.is_utility

    @property
    def has_real_children(self) -> bool:
        """Whether its form alone says so."""
        return len(self.children) > 1 or self.kind.is_real

    @property
    def named_kind(self) -> type[TermCPD] | None:
        """The kind that the word after the header asks for, if there is one of that name."""
        if not self.table.kind:
            return None
        from bnlang.cpds.keywords import KEYWORDS

        return KEYWORDS.get(self.table.kind.text)

    @property
    def kind(self) -> type[CPD]:
        """The kind of table that it names, or else the widest that its cells could make it."""
        if self.table.kind:
            return self.named_kind or CPD
        return CPD if self.is_unlearned or len(self.children) > 1 else FormulaCPD


def read_header(table: TableText) -> Header:
    call = table.header
    if table.is_utility:
        if len(call.items) != 1 or isinstance(call.items[0], Relation) or table.kind or table.fixed:
            raise SourceError(call, "a utility has one name, and then its parents", "write `U(payoff | a, b)`")
    elif not call.name.says("P"):
        raise SourceError(call.name, f"a table starts with P, not {shown(call.name.text)}", "write `P(x | a, b)`")
    if not call.items:
        raise SourceError(call, "this table is of no variable", "write `P(x | a, b)`")
    children, state = call.items, None
    if len(children) == 1 and isinstance(only := children[0], Relation) and only.operator == "=":
        children, state = [only.left], only.right
    seen = set()
    for item in (*children, *call.given):
        if isinstance(item, Relation):
            mend = "put the parents' states in rows, as in `P(x | a) { low: CELL ... }`; to test a value, use `assert`"
            raise SourceError(item, "a table's header names variables, and no more than one state of its own", mend)
        if (name := name_of(item)) in seen:
            raise SourceError(item, f"{shown(name)} is in this header twice", "keep one of them")
        seen.add(name)
    return Header(table, cast(list[Word], children), cast(list[Word], call.given), state)


class Declarations:
    """What one text says about variables and edges. A `doubtful` name is in a statement that has an error."""

    def __init__(self, source: SourceFile, earlier: Network, constants: Constants) -> None:
        self.constants = constants
        self.source = source
        self.earlier = earlier
        self.variables: dict[str, Variable] = {}  # the new and the redeclared, in order
        self.declared: dict[str, Word] = {}
        self.doubtful: set[str] = set()
        self.arrows: Arrows = {}
        self.parents: Arrows = {}  # with those that headers imply, and in their order
        self._implied: dict[str, Word] = {}  # names that only edges declare
        self._edge_count = 0

    def read(self, statements: Sequence[Statement], headers: Sequence[Header]) -> None:
        self._read_variables(statements, headers)
        for statement in statements:
            if isinstance(statement, Edges):
                self.source.attempt(statement, self._add_arrows, statement)
        self.parents = dict(self.arrows)
        for header in headers:
            self.source.attempt(header.table.header, self.add_header, header)

    def check(self, headers: Sequence[Header]) -> None:
        for header in headers:
            for word in header.children:
                if word.text in self.arrows:
                    self.source.attempt(word, self._check_agreement, header, word.text)
        kinds = {header.children[0].text: header.kind for header in headers}
        tabled = {word.text for header in headers for word in header.children}
        for child, parents in self.parents.items():
            variable = self.variable(child)
            for name, span in parents.items():
                parent = self.variable(name)
                if parent.is_text or variable.is_text:
                    self.source.attempt(span, check_text_edge, parent, variable)
                elif child in tabled:  # for any other, learning picks a kind that suits the edges
                    self.source.attempt(span, check_parent, kinds.get(child, CPD), [variable], parent)
        self._check_spelling(tabled)

    def check_names_differ(self, lets: Mapping[str, Word]) -> None:
        for name in filter(self.__contains__, self.constants):
            place = lets.get(name) or self.declared.get(name) or self._implied[name]
            self.source.error(place, f"{shown(name)} is both a constant and a variable", "rename one of them")

    def variable(self, name: str) -> Variable:
        return self.variables.get(name) or self.earlier.variables.get(name) or Variable(name)

    def _read_variables(self, statements: Sequence[Statement], headers: Sequence[Header]) -> None:
        found: dict[str, Variable] = {}
        mentions = [word for header in headers if header.is_unlearned for word in (*header.children, *header.parents)]
        mentions += [header.children[0] for header in headers if header.table.is_utility]
        for statement in statements:
            if isinstance(statement, Declaration):
                self._declare(statement, found)
            elif isinstance(statement, Edges):
                mentions += [word for group in statement.groups for word in group if word.kind != "*"]
            elif isinstance(statement, Definition):
                mentions.append(statement.name)
            elif isinstance(statement, Broken):
                self.doubtful |= statement.names
        for word in sorted(mentions, key=_START):
            if word.text not in self.declared and word.text not in self.earlier.variables:
                self._implied.setdefault(word.text, word)
        firsts = sorted([*self.declared.values(), *self._implied.values()], key=_START)
        self.variables = {word.text: found.get(word.text) or Variable(word.text) for word in firsts}
        for header in headers:
            for word in header.children if header.is_unlearned and header.has_real_children else ():
                if self.variable(word.text).kind is Kind.OPEN:
                    self.variables[word.text] = Variable(word.text, Kind.REAL)

    def _declare(self, statement: Declaration, found: dict[str, Variable]) -> None:
        like = self.source.attempt(
            statement.domain or statement, read_domain, statement.names[0].text, statement.domain, self.constants
        )
        for word in statement.names:
            first = self.declared.setdefault(word.text, word)
            if first is not word:
                mend = f"keep this or the one on line {self.source.line_number(first.start)}"
                self.source.error(word, f"{shown(word.text)} is declared twice", mend)
            if like and first is word:
                found[word.text] = Variable(word.text, like.kind, like.states, like.cuts, like.wanted_bins)
            else:
                found.pop(word.text, None)
                self.doubtful.add(word.text)

    def _add_arrows(self, statement: Edges) -> None:
        for left, right in pairwise(statement.groups):
            children = self._starred(left, right[0]) if right[0].kind == "*" else right
            self._count_edges(len(left) * len(children))
            for child in children:
                arrows = self.arrows.setdefault(child.text, {})
                for word in left:
                    arrows.setdefault(word.text, child)

    def _starred(self, left: list[Word], star: Word) -> list[Word]:
        """Every other variable, as if it were written where the star is."""
        sources = {word.text for word in left}
        others = [name for name in {**self.earlier.variables, **self.variables} if name not in sources]
        if not others and not self.doubtful:
            cause = "`*` stands for the model's other variables, and it declares none"
            command = f"bnlang discover DATA --method naive --target {shown(left[0].text)}"
            mend = f"declare them, as in `var x, y`; for all the columns of a file, run `{command}`"
            raise SourceError(star, cause, mend)
        return [Word(star.start, star.end, "name", name) for name in others]

    def add_header(self, header: Header) -> None:
        members = len(header.children)
        self._count_edges(members * len(header.parents) + members * (members - 1) // 2)
        for position, child in enumerate(header.children):
            self.parents[child.text] = {word.text: word for word in (*header.parents, *header.children[:position])}

    def _count_edges(self, count: int) -> None:
        if self._edge_count + count > MAX_EDGES:
            raise TooLarge("this brings the model past 10^7 edges, which is the limit", "give it fewer")
        self._edge_count += count

    def _check_agreement(self, header: Header, child: str) -> None:
        arrows, named = self.arrows[child], self.parents[child]
        extra = [parent for parent in arrows if parent not in named]
        lacking = [word for word in header.parents if word.text not in arrows and word.text in self]
        if extra:
            names, first = listing([*map(shown, extra)]), arrows[extra[0]]
            if self.source.plain[first.start] == "*":
                cause = f"the `*` on {self._lines([first])} points at {shown(child)} too, and this header lacks {names}"
                mend = "add to the header, or list the children in the place of `*`"
                raise SourceError(header.table.header, cause, mend)
            cause = f"arrows lead to {shown(child)} from {names}, which this header does not name"
            mend = f"add to the header, or change the arrows ({self._lines(arrows[parent] for parent in extra)})"
            raise SourceError(header.table.header, cause, mend)
        if lacking and child not in self.doubtful and not arrows.keys() <= {*header.names[0]}:
            names = listing([shown(word.text) for word in lacking])
            cause = f"the arrows to {shown(child)} ({self._lines(arrows.values())}) do not include {names}"
            raise SourceError(lacking[0], cause, f"add `{names} -> {shown(child)}`, or change the header")

    def _lines(self, spans: Iterable[Spanned]) -> str:
        lines = dict.fromkeys(self.source.line_number(span.start) for span in spans)
        return f"line{'s' * (len(lines) > 1)} {listing(lines)}"

    def __contains__(self, name: str) -> bool:
        return name in self.variables or name in self.earlier.variables

    def _check_spelling(self, tabled: set[str]) -> None:
        """A name that only edges have is likely a slip if it is close to a declared variable that no edge has."""
        suspects = [word for name, word in self._implied.items() if name not in tabled and name not in self.doubtful]
        if not suspects:
            return
        graph = {**self.earlier.parents, **self.parents}
        linked = {*filter(graph.get, graph)}.union(*graph.values(), self.doubtful)
        lonely = [name for name in (*self.earlier.variables, *self.declared) if name not in linked]
        index = {key: name for name in reversed(lonely) for key in _edit_keys(name, declared=True)}
        for word in suspects:
            if near := next((index[key] for key in _edit_keys(word.text, declared=False) if key in index), None):
                name = shown(word.text)
                cause = f"{name} is not declared, and {shown(near)}, which is, has no edges"
                self.source.error(word, cause, f"did you mean {shown(near)}? If not, add `var {name}`")


def _edit_keys(name: str, declared: bool) -> Iterator[tuple[object, str]]:
    """Keys that a declared name and an undeclared one share just if they are one edit or swap apart.

    Looking names up by what is left after a deletion (as SymSpell does) saves comparing every pair.
    """
    yield ("whole" if declared else "cut"), name
    for index in range(len(name) if len(name) <= 200 else 0):
        shorter = name[:index] + name[index + 1 :]
        yield ("cut" if declared else "whole"), shorter
        if shorter:  # or any letter would be a slip for any other
            yield index, shorter
        if not declared:
            yield "whole", shorter[: index + 1] + name[index] + shorter[index + 1 :]


def read_domain(name: str, domain: Node | None, constants: Constants = NO_CONSTANTS) -> Variable:
    """The variable of `var NAME in DOMAIN`."""
    if domain is None:
        return Variable(name)
    if is_word(domain, "real"):
        return Variable(name, Kind.REAL)
    if is_word(domain, "words"):
        return Variable(name, Kind.WORDS)
    if isinstance(domain, Braces):
        states: list[object] = []
        for item in domain.items:
            states += whole_numbers(item, constants) if isinstance(item, Range) else [label_of(item)]
            check_state_count(name, len(states))
        return Variable.discrete(name, states)
    if not isinstance(domain, Tagged):
        mend = "write `in {no, yes}`, `in real`, `in bins [12, 24]` or `in bins 5`"
        raise SourceError(domain, "expected states in braces, `real` or `bins`", mend)
    if isinstance(domain.value, Vector):
        items = domain.value.items
        has_blank = bool(items) and isinstance(items[-1], Word) and items[-1].text == ""
        return Variable.binned(
            name, [number_of(item, constants) for item in items[: len(items) - has_blank]], has_blank
        )
    count = number_of(domain.value, constants)
    if count < 1 or count % 1:
        mend = "for one cut, write `bins [2.5]`"
        raise SourceError(domain.value, "the number of bins must be a whole number, 1 or more", mend)
    check_state_count(name, int(count))
    return Variable(name, Kind.BINS, wanted_bins=int(count))


def break_cycles(source: SourceFile, parents: Mapping[str, tuple[str, ...]], written: Arrows) -> dict:
    """Report each cycle at its last written edge, and take that edge out so that checking can go on."""
    parents = dict(parents)
    while True:
        try:
            topological_order(parents)
            return parents
        except Cycle as cycle:
            edges = [(parent, child) for parent, child in pairwise(cycle.names) if parent in written.get(child, ())]
            parent, child = max(edges, key=lambda edge: written[edge[1]][edge[0]].start)
            source.report(written[child][parent], cycle)
            parents[child] = tuple(name for name in parents[child] if name != parent)
            # An edge with an index goes for all its members, or each of their cycles would take a search.
            start = written[child][parent].start
            for member in written.keys() & parents.keys() if source.reports_once else ():
                edges_in = written[member]
                parents[member] = tuple(
                    one for one in parents[member] if one not in edges_in or edges_in[one].start != start
                )
