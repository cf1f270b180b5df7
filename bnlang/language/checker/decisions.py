"""`decision` statements and `U` tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from bnlang.core import CPD, Kind, Variable
from bnlang.core.cpd import Origin
from bnlang.core.expressions import Expression, draws_in, variables_in
from bnlang.core.plates import Plate, like, split_member
from bnlang.cpds.decision_node import DecisionCPD
from bnlang.cpds.utility import utility
from bnlang.language.checker.constants import NotingConstants
from bnlang.language.checker.declarations import Declarations, Header
from bnlang.language.checker.formula_reader import FormulaReader
from bnlang.language.checker.number_reader import Constants
from bnlang.language.checker.row_reader import RowReader
from bnlang.language.checker.scope import Scope
from bnlang.language.checker.table_reader import TableReader
from bnlang.language.diagnostics import SourceError, SourceFile
from bnlang.language.fast.plain_rows import BulkDecoder
from bnlang.language.spelling import shown
from bnlang.language.tree import Braces, Declaration, Node, Statement, Tagged, Vector, Word, only


def read_diagram(
    reader: TableReader,
    statements: Sequence[Statement],
    headers: Sequence[Header],
    declared: Declarations,
    plates: Mapping[str, Plate],
) -> dict[str, CPD]:
    """The CPDs of a text's decisions and utilities. `headers` are those of all its tables and definitions."""
    decisions = {
        word.text: word for one in only(Declaration, statements) if one.keyword == "decision" for word in one.names
    }
    utilities = {header.children[0].text: header for header in headers if header.table.is_utility}

    def role(name: str) -> str:
        return "decision" if name in decisions else "utility" if name in utilities else "chance"

    _check_roles(headers, declared, role)
    for word in (*decisions.values(), *(header.children[0] for header in utilities.values())):
        name, plate = shown(word.text), plates.get(split_member(word.text)[0])
        if plate and plate.time is not None:
            cause = f"{shown(plate.name)} has a range with no end, and decisions are worked out from the last one back"
            reader.source.error(word, cause, "give the range an end, as in `[1..12]`")
        elif word.text in decisions and not declared.variable(word.text).states and word.text not in declared.doubtful:
            reader.source.error(word, "a decision needs its options", f"write `decision {name} in {{yes, no}}`")
    tables = _read_utilities(reader, [header for name, header in utilities.items() if name not in decisions], declared)
    for name in decisions:
        declared.parents[name] = declared.arrows.get(name, {})
        tables[name] = DecisionCPD((name,), tuple(declared.parents[name]))
    return tables


def _check_roles(headers: Sequence[Header], declared: Declarations, role: Callable[[str], str]) -> None:
    for word in (word for header in headers for word in header.children if role(word.text) == "decision"):
        name = shown(word.text)
        mend = f"say what is known by then with arrows, as in `x -> {name}`; or declare it with `var`"
        declared.source.error(word, f"{name} is a decision, so it has no table", mend)
    for child, parents in declared.parents.items():
        for parent in (parent for parent in parents if role(parent) == "utility"):
            cause = f"{shown(parent)} is a utility, so it cannot be a parent of {shown(child)}"
            mend = "all `U` tables add up; define a quantity that others depend on with `:=`"
            declared.source.error(parents[parent], cause, mend)


def _read_utilities(reader: TableReader, headers: Sequence[Header], declared: Declarations) -> dict[str, CPD]:
    """Each also gives its variable the values that it can take."""
    tables: dict[str, CPD] = {}
    declared.doubtful.update(header.children[0].text for header in headers)  # until each is read
    for header in headers:
        (word,), first = header.children, header.table.like
        if first is None:
            found = reader.source.attempt(header.table.header, _read, reader, header, declared)
        elif first in tables:
            found = replace(declared.variables[first], name=word.text), like(tables[first], CPD(*header.names))
        else:
            found = None
        if found:
            declared.variables[word.text], tables[word.text] = found
            declared.places.setdefault(word.text, word)
            declared.doubtful.discard(word.text)
    return tables


def _read(reader: TableReader, header: Header, declared: Declarations) -> tuple[Variable, CPD]:
    (word,) = header.children
    if word.text in declared.declared and declared.variable(word.text).kind not in (Kind.OPEN, Kind.REAL):
        mend = f"a utility has a name of its own, and then its parents: `U(payoff | {shown(word.text)})`"
        raise SourceError(word, f"{shown(word.text)} is declared with states, so it cannot name a utility", mend)
    variable, cpd = _utility(reader.source, reader.scope, header, reader.scope.constants)
    reader.reserve(word.text, [cpd.cells])
    return variable, cpd


def _utility(source: SourceFile, scope: Scope, header: Header, constants: Constants) -> tuple[Variable, CPD]:
    table, noting = header.table, NotingConstants(constants, header.table.bound or {})
    parents = source.attempt_each(header.parents, scope.settled)
    rows = RowReader(source, scope._replace(constants=noting), header, parents, BulkDecoder())
    variable, cpd = rows.built(_amount, utility)
    reread = partial(_reread, source, scope, header)
    return variable, replace(cpd, origin=Origin(source.written(table), frozenset(noting.used), reread, True, True))


def _reread(source: SourceFile, scope: Scope, header: Header, constants: Constants) -> CPD:
    with SourceFile(source.text, source.file) as fresh:
        return _utility(fresh, scope, header, constants)[1]


def _amount(formulas: FormulaReader, node: Node) -> Expression:
    if isinstance(node, Vector | Braces | Tagged) or (isinstance(node, Word) and node.says("?")):
        raise SourceError(
            node, "a utility is one number, or a formula of its parents", "write a row a line, as `KEY: 300`"
        )
    expression = formulas.number(node)
    if draws_in(expression):
        mend = "give the draw a variable of its own, as in `price := normal(mean=9, sd=2)`, and make that a parent"
        raise SourceError(node, "a utility cannot hold a distribution", mend)
    if not variables_in(expression):
        formulas.value(expression, node)
    return expression
