"""Everything that a text defines, checked and made into a network."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from bnlang.core import CPD, Kind, Loss, Network
from bnlang.core.graph import Cycle
from bnlang.core.plates import Plate
from bnlang.core.probabilities import checked_prior
from bnlang.language.checker.constants import in_order, read_constants
from bnlang.language.checker.declarations import Declarations, Header, break_cycles, read_header
from bnlang.language.checker.number_reader import NO_CONSTANTS, Constants, number_of
from bnlang.language.checker.scope import Scope
from bnlang.language.checker.tables.definition_reader import variables_named
from bnlang.language.checker.tables.table_reader import TableReader
from bnlang.language.diagnostics import SourceError, SourceFile, Spanned, at
from bnlang.language.indices import has_indices
from bnlang.language.spelling import shown
from bnlang.language.tree import (
    Assert,
    Call,
    Constant,
    Declaration,
    Definition,
    Hidden,
    LossText,
    QueryText,
    Setting,
    Statement,
    TableText,
    Word,
    only,
)

NO_NETWORK = Network({}, {})


def read_network(source: SourceFile, statements: Sequence[Statement], earlier: Network) -> tuple[Network, set[str]]:
    """The network, without whatever has an error, and the names in the statements that have one.

    The text adds to an `earlier` network. If it gives one of its variables an edge or a table, it gives them all.
    Statements may come in any order, so each kind is read after those that it can depend on.
    """
    # 1. Constants, and with them the ranges of indices.
    firsts = _FirstDefinitions(source)
    lets = [let for let in only(Constant, statements) if firsts.are_first("`let`", [let.name])]
    constants = read_constants(source, lets, earlier.constants)
    statements = [statement for statement in statements if not isinstance(statement, QueryText | Assert)]
    expansion = None
    if has_indices(source, statements):
        from bnlang.language.indices.expansion import Expansion

        expansion = Expansion(source, statements, constants, earlier.plates)
        statements = expansion.statements
    plates = expansion.plates if expansion else {}

    # 2. Variables and edges.
    headers, formulas = _headers_and_definitions(source, statements, firsts)
    declared = Declarations(source, earlier, constants)
    declared.read(statements, headers)
    declared.check_names_differ({let.name.text: let.name for let in lets})
    known = ChainMap(declared.variables, earlier.variables)  # type: ignore[arg-type]
    scope = Scope(known if earlier.variables else declared.variables, declared.doubtful, constants)

    # 3. CPDs. Definitions and utilities go first, as they can give a variable its states.
    cells = sum([cpd.cells for name, cpd in earlier.tables.items() if name == cpd.children[0]])
    reader = TableReader(source, scope, cells)
    tables, implied = _read_defined(reader, formulas, declared)
    has_decision = any(one.keyword == "decision" for one in only(Declaration, statements))
    if has_decision or any(header.table.is_utility for header in headers):
        from bnlang.language.checker.decisions import read_diagram

        tables |= read_diagram(reader, statements, [*headers, *implied], declared, plates)
    declared.check([*headers, *implied])
    tables |= reader.tables([header for header in headers if not header.table.is_utility])

    # 4. Losses and settings.
    losses: dict[str, Loss] = {}
    for block in only(LossText, statements):
        if firsts.are_first("loss block", [block.name]) and (loss := source.attempt(block.name, reader.loss, block)):
            losses[block.name.text] = loss
    settings: dict[str, Any] = {}
    for setting in only(Setting, statements):
        if firsts.is_first(f"`{setting.keyword}` statement", setting):
            settings |= source.attempt(setting, read_setting, setting, constants) or {}
    if lets:
        written = {let.name.text: source.excerpt(let.formula) for let in lets}
        settings |= {"constants": constants, "lets": {**earlier.lets, **written}}
    if hidden := _read_hidden(source, statements, scope, plates):
        settings["hidden"] = hidden | earlier.hidden

    # 5. The network.
    variables = {**earlier.variables, **declared.variables}
    edges = {
        child: tuple([parent for parent in written if parent in variables])
        for child, written in declared.parents.items()
        if child in variables
    }
    parents = {**dict.fromkeys(variables, ()), **earlier.parents, **edges}
    if expansion:
        settings |= {"plates": plates, "templates": expansion.templates(variables, edges, tables, _tables_for)}
    settings |= {"variables": variables, "tables": {**earlier.tables, **tables}, "losses": {**earlier.losses, **losses}}
    try:
        network = replace(earlier, parents=parents, **settings)
    except Cycle:
        network = replace(earlier, parents=break_cycles(source, parents, declared.parents), **settings)
    return network, declared.doubtful


def _headers_and_definitions(
    source: SourceFile, statements: Sequence[Statement], firsts: _FirstDefinitions
) -> tuple[list[Header], list[Definition]]:
    """A variable has one table or one `:=`. Any later one is reported, and left out."""
    headers, definitions = [], []
    for statement in statements:
        if isinstance(statement, Definition) and firsts.are_first("table", [statement.name]):
            definitions.append(statement)
        elif isinstance(statement, TableText) and (header := source.attempt(statement, read_header, statement)):
            headers += [header] if firsts.are_first("table", header.children) else []
    return headers, definitions


def _tables_for(text: str, file: str, statements: Sequence[Statement], network: Network) -> Mapping[str, CPD]:
    """Some of a text's tables, read again for a network that has more steps."""
    earlier = Network(network.variables, {}, constants=network.constants, plates=network.plates)
    with SourceFile(text, file) as source:
        return read_network(source, statements, earlier)[0].tables


def _read_defined(
    reader: TableReader, statements: Sequence[Definition], declared: Declarations
) -> tuple[dict[str, CPD], list[Header]]:
    """The CPDs of `:=` statements, and the headers that they imply. Those that decide a variable's states go first."""
    source, by_name = reader.source, {statement.name.text: statement for statement in statements}
    undecided = {name: one.name for name, one in by_name.items() if declared.variable(name).kind is Kind.OPEN}
    needs = {
        name: [other for other in variables_named(by_name[name].formula, reader.scope.variables) if other in undecided]
        for name in undecided
    }
    order = [name for name in in_order(source, needs, undecided, "variables") if name not in declared.doubtful]
    declared.doubtful.update(undecided)  # until each is read
    tables, headers = {}, []
    for name in [*order, *(name for name in by_name if name not in undecided)]:
        statement = by_name[name]
        if defined := source.attempt(statement.formula, reader.definition, statement, declared.variable(name)):
            if name in undecided:
                declared.variables[name] = defined.variable
                declared.doubtful.discard(name)
            call = Call(statement.start, statement.end, statement.name, [statement.name], [*defined.parents])
            table = TableText(statement.start, statement.end, call, statement.formula, False)
            headers.append(Header(table, [statement.name], defined.parents, None))
            source.attempt(statement, declared.add_header, headers[-1])
            tables[name] = defined.cpd
    return tables, headers


def _read_hidden(
    source: SourceFile, statements: Sequence[Statement], scope: Scope, plates: Mapping[str, Plate]
) -> frozenset[str]:
    """The names in all `hidden` statements.

    An indexed variable's name stands for all its members, and any later steps.
    """
    words = [word for statement in only(Hidden, statements) for word in statement.names]
    names = {variable.name for word in words if (variable := source.attempt(word, scope.variable, word))}
    for plate in plates.values() if names else ():
        if names.issuperset(plate.members()):
            names = names.difference(plate.members()) | {plate.name}
    return frozenset(names)


def read_setting(statement: Setting, constants: Constants = NO_CONSTANTS) -> dict[str, Any]:
    word = statement.word.text
    if statement.keyword == "network":
        return {"name": word}
    choices = ("laplace", "bdeu") if statement.keyword == "prior" else ("mle", "unbiased")
    if word not in choices:
        raise SourceError(
            statement.word, f"there is no {statement.keyword} called {shown(word)}", f"write {' or '.join(choices)}"
        )
    if statement.strength is None:
        return {"unbiased": word == "unbiased"}
    return {"prior": at(statement.strength, checked_prior, word, number_of(statement.strength, constants))}


class _FirstDefinitions:
    """Tells the first definition of each thing from any later one, which it reports."""

    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.seen: dict[tuple[str, str | None], Spanned] = {}

    def is_first(self, noun: str, span: Spanned, name: str | None = None) -> bool:
        first = self.seen.setdefault((noun, name), span)
        if first is not span:
            cause = f"this is a second {noun}{'' if name is None else f' for {shown(name)}'}"
            self.source.error(span, cause, f"keep this or the one on line {self.source.line_number(first.start)}")
        return first is span

    def are_first(self, noun: str, words: list[Word]) -> bool:
        return all(self.is_first(noun, word, word.text) for word in words)
