"""The rows of a table with few parameters. Each is about one parent, or is one of the kind's own words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from bnlang.core import CPD, Kind, Variable
from bnlang.core.cpd.written import LEARNED_FROM, Term
from bnlang.core.expressions import applied, draws_in, evaluate, variables_in
from bnlang.core.expressions.regions import FormulaRegion, Region, region_of
from bnlang.cpds import TermCPD, TermRequest
from bnlang.errors import stated, suggestion
from bnlang.language.checker.declarations import Header
from bnlang.language.checker.formula_reader import FormulaReader
from bnlang.language.checker.number_reader import nonnegative
from bnlang.language.checker.scope import Scope, label_of, name_of, per_state, state_of
from bnlang.language.checker.tables.row_keys import is_plain_condition, states_named
from bnlang.language.checker.tables.table_cells import DiscreteCell, discrete_cell
from bnlang.language.diagnostics import AlreadyReported, SourceError, SourceFile, Span, at
from bnlang.language.parser.statements import parsed_rows
from bnlang.language.spelling import shown
from bnlang.language.tree import Braces, Node, Row, RowBlock, Tagged, Vector, Word, is_word


class TermReader:
    """Reads one table."""

    def __init__(
        self, kind: type[TermCPD], child: Variable, parents: Sequence[Variable], state: int | None, scope: Scope
    ) -> None:
        self.scope = scope
        self.kind, self.child, self.state = kind, child, state
        self.parents = {parent.name: parent for parent in parents}
        self._seen: set[tuple[str, object]] = set()  # a name, with what a row has said of it

    def read(self, source: SourceFile, header: Header) -> CPD:
        self._text = source.text
        body = cast(RowBlock, header.table.body)
        terms = source.attempt_each(list(parsed_rows(source, body)), self._term)
        if not body.is_intact:
            raise AlreadyReported
        named = {term.name for term in terms if not term.is_own}
        for word, parent in zip(header.parents, self.parents.values()):
            if parent.name not in named:
                name = shown(parent.name)
                row = f"{name}: SLOPE" if parent.is_real else self.kind.example_row.format(name)
                source.error(word, f"no row is about {name}", f"add a row `{row}`, or take it out of the header")
        if len(named) < len(self.parents):
            raise AlreadyReported
        cases = next((term for term in terms if term.is_own and term.name == LEARNED_FROM), None)
        terms = [term for term in terms if term is not cases]
        cpd = cast(TermCPD, self.kind.from_terms(self.child, list(self.parents.values()), self.state, terms))
        return replace(cpd, fixed=header.table.fixed, learned_from=None if cases is None else cast(float, cases.value))

    def _term(self, row: Row) -> Term:
        key = row.key[0]
        term = self._named(key) if len(row.key) == 1 and isinstance(key, Word) else self._conditional(row.key)
        if term.is_own and term.name == LEARNED_FROM:
            return term._replace(value=nonnegative(row.cell, "a number of cases", self.scope.constants))
        term = term._replace(value=self._cell(row.cell))
        self.kind.check_term(term, self.child, None if term.is_own else self.parents[term.name], self.state)
        return term

    def _cell(self, cell: Node) -> float | list[float]:
        if self.kind.has_distributions:
            if isinstance(cell, Tagged):
                raise SourceError(cell, f"a row of a {self.kind.keyword} table holds probabilities, not counts")
            return cast(DiscreteCell, discrete_cell(FormulaReader(self.scope, ()), self.child, cell)).values.tolist()
        if not isinstance(cell, Vector | Braces):
            return self.scope.number(cell)
        if self.child.is_real:
            return []  # which no kind takes
        numbers = {index: self.scope.number(entry) for index, entry in per_state(self.child, cell).items()}
        return [numbers.get(index, 0.0) for index in range(len(self.child.states))]

    def _named(self, key: Word) -> Term:
        name = name_of(key)
        is_own = name in (*self.kind.own_rows, LEARNED_FROM) and is_word(key, name)
        if not is_own and name not in self.parents:
            mend = suggestion(name, [*self.kind.own_rows, *self.parents], "names that a row can have")
            raise SourceError(key, f"{shown(name)} is not a parent in this table's header", mend)
        if not self._is_new(name, "own" if is_own else "parent"):
            raise SourceError(key, f"{shown(name)} is here twice", "keep one of them")
        return Term(name, [], 0.0, is_own)

    def _conditional(self, items: list[Node]) -> Term:
        place = Span(items[0].start, items[-1].end)
        name, states, region = self._meeting(items, place)
        parent = self.parents[name]
        if not (states or isinstance(region, FormulaRegion) or (region and any(region.inside))):
            raise SourceError(place, f"this row can never match: no value of {shown(name)} meets its condition")
        if not self.kind.terms_add:
            states = [state for state in states if self._is_new(name, state)]
            if not states:
                raise SourceError(place, "this row can never match", "give each of a parent's states one row")
        elif not self._is_new(name, region if parent.is_real else tuple(states)):
            raise SourceError(place, "an earlier row has this condition too", "keep one of them")
        return Term(name, states, 0.0, region=region)

    def _is_new(self, name: str, said: object) -> bool:
        is_new = (name, said) not in self._seen
        self._seen.add((name, said))
        return is_new

    def _meeting(self, items: list[Node], place: Span) -> tuple[str, list[int], Region | FormulaRegion | None]:
        """The parent that a key is about, and the states or the real values that meet it."""
        if len(items) == 1 and is_plain_condition(items[0], self.parents, self.scope.constants):
            return *states_named(self.parents, items[0]), None
        reader = FormulaReader(Scope(self.parents, (), self.scope.constants))
        parts = [reader.condition(item) for item in items if not isinstance(item, Word)]
        formula = applied("all", *parts) if len(parts) == len(items) else None
        if formula is None or len(variables_in(formula)) != 1 or draws_in(formula):
            mend = f"write `{self.kind.example_row.format('PARENT')}`"
            raise SourceError(place, "each row of this table is about one parent", mend)
        (name,) = variables_in(formula)
        if self.parents[name].is_real:
            return name, [], region_of(formula, self._text[place.start : place.end])
        truths = evaluate(formula, {name: np.arange(len(self.parents[name].states))})
        for state in np.flatnonzero(np.isnan(truths))[:1]:
            raise SourceError(place, f"this is undefined for {stated(name, self.parents[name].states[state])}")
        return name, np.flatnonzero(truths).tolist(), None


def checked_state(header: Header, kind: type[TermCPD], child: Variable) -> int | None:
    """The state that a header names, once the kind has accepted it and the child."""
    if len(header.children) > 1:
        raise SourceError(header.children[1], f"a {kind.keyword} table is for one variable", "write a table for each")
    state = None if header.state is None or child.is_real else state_of(child, header.state)
    at(header.children[0], kind.check_header, child, state)
    if header.state is not None and child.is_real:
        raise SourceError(header.state, f"{shown(child.name)} is real, so it has no states", "take this out")
    return state


def read_request(header: Header, kind: type[TermCPD], child: Variable) -> CPD:
    """`KEYWORD = ?`. What depends on states that the data has yet to give is checked in learning."""
    if kind.learner() is None:
        raise SourceError(header.table.body, f"a {kind.keyword} table cannot be learned", "write its rows")
    if kind.has_distributions and child.kind is Kind.OPEN:
        mend = f"declare `var {shown(child.name)} in {{WEAKEST, ..., STRONGEST}}`"
        raise SourceError(header.children[0], f"the data cannot tell the order of {shown(child.name)}'s states", mend)
    if child.has_domain or len(header.children) > 1:
        checked_state(header, kind, child)
    return TermRequest(*header.names, kind, None if header.state is None else label_of(header.state))
