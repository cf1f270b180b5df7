"""Tables and loss blocks, checked against their variables."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bnlang.core import CPD, Loss, UnlearnedCPD, Variable
from bnlang.core.cpd import Origin, accepts, check_parent
from bnlang.core.probabilities import check_table_size
from bnlang.cpds.formulas.decomposition import SMALL
from bnlang.errors import TooLarge, clipped, suggestion
from bnlang.language.checker.constants import NotingConstants, names_in
from bnlang.language.checker.declarations import Header
from bnlang.language.checker.number_reader import Constants
from bnlang.language.checker.scope import Scope, label_of, per_state
from bnlang.language.checker.tables.definition_reader import Defined, read_definition, shape_of
from bnlang.language.checker.tables.row_reader import RowReader
from bnlang.language.checker.tables.table_cells import named_state
from bnlang.language.checker.tables.term_reader import TermReader, checked_state, read_request
from bnlang.language.diagnostics import AlreadyReported, SourceError, SourceFile, at
from bnlang.language.fast.plain_rows import BulkDecoder
from bnlang.language.parser.statements import parsed_rows
from bnlang.language.spelling import shown
from bnlang.language.tree import Definition, LossText, Row, RowBlock, Word

Build = Callable[[], CPD]


class _Read(NamedTuple):
    """A definition that later ones of its shape are copied from."""

    defined: Defined
    words: list[Word]  # as `shape_of` gives them
    used: frozenset[str]  # the constants that it names
    is_small: bool  # and discrete, so that it is a full table, which holds no trace of its variables


class TableReader:
    """Hands each table to the reader of its kind, and keeps the whole model within the limit on cells."""

    def __init__(self, source: SourceFile, scope: Scope, cells: int) -> None:
        self.source = source
        self.scope = scope
        self.cells = cells  # in all of the model's tables so far
        self.utilities: dict[str, Variable] = {}  # each with the values that its table can give
        self._is_full = False
        self._bulk = BulkDecoder()
        self._shapes: dict[Hashable, _Read] = {}
        self._by_domain: dict[Hashable, Variable] = {}

    def tables(self, headers: Sequence[Header]) -> dict[str, CPD]:
        """By child. All are measured before any is built, so a model that is too large takes no memory."""
        copies = [header for header in headers if header.table.like]
        headers = [header for header in headers if not header.table.like] if copies else headers
        builds = [self.source.attempt(header.table.header, self._measured, header) for header in headers]
        if self._is_full:
            return {}
        cpds = (self.source.attempt(header.table.header, build) for header, build in zip(headers, builds) if build)
        tables = {child: cpd for cpd in cpds if cpd for child in cpd.children}
        for header in copies:  # the other members of a shared table
            if first := tables.get(str(header.table.like)):
                names = [word.text for word in (*header.children, *header.parents)]
                self.source.attempt(header.table.header, self.reserve, names[0], [first.cells])
                cpd = first.renamed(dict(zip(first.children + first.parents, names)))
                tables.update(dict.fromkeys(cpd.children, cpd))
        return tables

    def definition(self, statement: Definition, child: Variable) -> Defined:
        """Each shape is read once: the members of a statement share a CPD, and a fault tree's gates a small table."""
        at(statement.name, child.refuse_text)
        shape, words = shape_of(statement, child, self.scope.variables, self._by_domain)
        first = self._shapes.get(shape)
        is_same_statement = first is not None and first.words[0].start == statement.name.start
        if first and (is_same_statement or first.is_small):
            defined, used = first.defined.renamed(dict(zip((word.text for word in first.words), words))), first.used
        else:
            constants = NotingConstants(self.scope.constants, statement.bound or {})
            defined = read_definition(statement, child, self.scope._replace(constants=constants), self.positions)
            used = frozenset(constants.used)
        self.reserve(child.name, [defined.cpd.cells])
        if not is_same_statement:
            origin = self._origin(statement, defined.variable, used, True, not child.has_domain)
            defined = defined._replace(cpd=replace(defined.cpd, origin=origin))
            sizes = [len(self.scope.variables[name].states) for name in defined.cpd.parents]
            self._shapes[shape] = _Read(defined, words, used, not defined.cpd.is_real and 0 < math.prod(sizes) <= SMALL)
        return defined

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.scope.variables)}

    def loss(self, statement: LossText) -> Loss:
        variable = self.scope.settled(statement.name)
        at(statement.name, variable.refuse_text)
        if variable.is_real:
            cause = f"{shown(variable.name)} is real, and costs are given by state"
            raise SourceError(
                statement.name, cause, "decide about a discrete variable, or declare it `in bins [CUT, ...]`"
            )
        rows = list(parsed_rows(self.source, statement.body))
        self.reserve(variable.name, [len(rows), len(variable.states)])
        actions = self.source.attempt_each(rows, partial(_action, self.scope, variable, set()))
        if not statement.body.is_intact:
            raise AlreadyReported
        if not actions:
            mend = "write a row for each, as `ACTION: [COST, ...]`"
            raise SourceError(statement.name, "this loss block has no actions", mend)
        names, costs = zip(*actions)
        return Loss(names, np.array(costs))

    def reserve(self, child: str, shape: Sequence[int]) -> None:
        if self._is_full:
            raise AlreadyReported
        try:
            self.cells = check_table_size(child, shape, self.cells)
        except TooLarge:
            check_table_size(child, shape)  # if this table alone is too large, the others can still be checked
            self._is_full = True
            raise

    def _measured(self, header: Header) -> Build:
        """Check a header, and reserve room for its table. Returns what reads the rows."""
        if header.table.is_utility:
            return partial(self._utility, header)
        if (word := header.table.kind) and not header.named_kind:
            from bnlang.cpds.keywords import KEYWORDS

            mend = suggestion(word.text, KEYWORDS, "kinds")
            raise SourceError(word, f"there is no kind of table called {shown(word.text)}", mend)
        if word and not (header.is_unlearned or isinstance(header.table.body, RowBlock)):
            raise SourceError(word, "a table of a named kind has rows", "write them between `{` and `}`")
        if header.is_unlearned:
            return partial(self._unlearned, header)
        variables = self.source.attempt_each([*header.children, *header.parents], self.scope.settled)
        children, parents = variables[: len(header.children)], variables[len(header.children) :]
        child = children[0]
        if any(parent.is_text or (child.is_text and parent.is_real) for parent in parents):
            raise AlreadyReported  # with the edges
        if child.is_text and len(children) == 1:
            return partial(self._words, header, parents)
        if not all(accepts(header.kind, [child], parent) for parent in parents):
            raise AlreadyReported  # with the edges
        self._check_joint(header)
        if header.named_kind:
            state = checked_state(header, header.named_kind, child)
            self.reserve(child.name, [sum(len(parent.states) for parent in parents)])
            return partial(self._read, header, variables, state, True)
        state, body = named_state(child, header.state), header.table.body
        # One formula of the parents may stay far smaller than its full table.
        is_full = isinstance(body, RowBlock) or math.prod(len(parent.states) or 1 for parent in parents) <= SMALL
        is_full = is_full or {word.text for word in names_in(body)}.isdisjoint(header.names[1])
        if is_full:
            self._reserve_full(children, parents)
        return partial(self._read, header, variables, state, is_full)

    def _reserve_full(self, children: list[Variable], parents: list[Variable]) -> None:
        sizes = [len(parent.states) for parent in parents if not parent.is_real]
        width = len(children[0].states) or len(children) * (len(children) + len(parents) - len(sizes))
        self.reserve(children[0].name, [*sizes, width])

    def _check_joint(self, header: Header) -> None:
        if len(header.children) == 1:
            return
        children = [self.scope.variable(word) for word in header.children]
        for word, child in zip(header.children, children):
            if not child.is_real:
                cause = f"a joint table is for real variables, and {shown(word.text)} is discrete"
                raise SourceError(word, cause, "write a table for each, with the earlier ones as parents")
        for word in header.parents:
            at(word, check_parent, CPD, children, self.scope.variable(word))

    def _unlearned(self, header: Header) -> CPD:
        if header.table.fixed:
            cause = "`fixed` keeps learning from a table, and `?` asks it to fill one in"
            raise SourceError(header.table, cause, "drop one of them")
        if header.named_kind:
            return read_request(header, header.named_kind, self.scope.variable(header.children[0]))
        if header.state is not None:
            mend = "take the state out of the header"
            raise SourceError(header.state, "learning fills in all of a table's states", mend)
        self._check_joint(header)
        return UnlearnedCPD(*header.names)

    def _words(self, header: Header, parents: list[Variable]) -> CPD:
        if header.table.kind or header.state is not None:
            cause = "a table of words has no kind, and its header names no state"
            raise SourceError(header.table.header, cause, "write `counts {free: 224, win: 80}` in each row")
        check_table_size(header.children[0].text, [*(len(parent.states) for parent in parents), 1])
        return RowReader(self.source, self.scope, header, parents, self._bulk).words_cpd(self.reserve)

    def _read(self, header: Header, variables: list[Variable], state: int | None, is_reserved: bool) -> CPD:
        children, parents = variables[: len(header.children)], variables[len(header.children) :]
        constants = NotingConstants(self.scope.constants, header.table.bound or {})
        scope, kind = self.scope._replace(constants=constants), header.named_kind
        reserve = (lambda: None) if is_reserved else partial(self._reserve_full, children, parents)
        rows = RowReader(self.source, scope, header, parents, self._bulk)
        if kind:
            cpd = TermReader(kind, children[0], parents, state, scope).read(self.source, header)
        elif children[0].is_real:
            cpd = rows.real_cpd(children, reserve)
        else:
            cpd = rows.discrete_cpd(children[0], state, lambda: self.positions, reserve)
        if not (constants.used or rows.has_formulas):
            return cpd
        if not is_reserved and rows.has_formulas:
            self.reserve(children[0].name, [cpd.cells])
        return replace(cpd, origin=self._origin(header, children[0], constants.used), fixed=header.table.fixed)

    def _utility(self, header: Header) -> CPD:
        constants = NotingConstants(self.scope.constants, header.table.bound or {})
        parents = self.source.attempt_each(header.parents, self.scope.settled)
        rows = RowReader(self.source, self.scope._replace(constants=constants), header, parents, self._bulk)
        variable, cpd = rows.utility()
        self.reserve(variable.name, [cpd.cells])
        self.utilities[variable.name] = variable
        return replace(cpd, origin=self._origin(header, variable, constants.used, True, True))

    def _origin(self, written: Header | Definition, child: Variable, used: Iterable[str], *flags: bool) -> Origin:
        text = self.source.written(written if isinstance(written, Definition) else written.table)
        return Origin(text, frozenset(used), partial(_reread, self.source, self.scope, written, child), *flags)


def _reread(
    source: SourceFile, scope: Scope, written: Header | Definition, child: Variable, constants: Constants
) -> CPD:
    """The CPD of a statement under other constants."""
    with SourceFile(source.text, source.file) as fresh:
        reader = TableReader(fresh, scope._replace(constants=constants), 0)
        if isinstance(written, Definition):
            return reader.definition(written, child).cpd
        tables = reader.tables([written])
    return tables[child.name]


def _action(scope: Scope, variable: Variable, seen: set[str], row: Row) -> tuple[str, np.ndarray]:
    """A row of a loss block: an action's name, and its cost under each state."""
    if len(row.key) > 1:
        raise SourceError(row.key[1], "a row of costs is for one action", "write a row for each")
    name = label_of(row.key[0])
    if name in seen:
        raise SourceError(row.key[0], f"the action {clipped(name)} is here twice", "keep one of them")
    seen.add(name)
    costs = np.zeros(len(variable.states))
    for index, entry in per_state(variable, row.cell).items():
        costs[index] = scope.number(entry)
    return name, costs
