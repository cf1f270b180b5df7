"""`decision` statements and `U` tables."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from bnlang.core import CPD, Kind
from bnlang.core.plates import Plate, split_member
from bnlang.cpds.decision_node import DecisionCPD
from bnlang.language.checker.declarations import Declarations, Header
from bnlang.language.checker.tables.table_reader import TableReader
from bnlang.language.spelling import shown
from bnlang.language.tree import Declaration, Statement, only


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
    _check_roles(headers, declared, decisions, utilities)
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


def _check_roles(
    headers: Sequence[Header], declared: Declarations, decisions: Container[str], utilities: Container[str]
) -> None:
    for word in (word for header in headers for word in header.children if word.text in decisions):
        name = shown(word.text)
        mend = f"say what is known by then with arrows, as in `x -> {name}`; or declare it with `var`"
        declared.source.error(word, f"{name} is a decision, so it has no table", mend)
    for child, parents in declared.parents.items():
        for parent in filter(utilities.__contains__, parents):
            cause = f"{shown(parent)} is a utility, so it cannot be a parent of {shown(child)}"
            mend = "all `U` tables add up; define a quantity that others depend on with `:=`"
            declared.source.error(parents[parent], cause, mend)


def _read_utilities(reader: TableReader, headers: Sequence[Header], declared: Declarations) -> dict[str, CPD]:
    """Each also gives its variable the values that it can take."""
    fitting = []
    for header in headers:
        (word,) = header.children
        if word.text in declared.declared and declared.variable(word.text).kind not in (Kind.OPEN, Kind.REAL):
            mend = f"a utility has a name of its own, and then its parents: `U(payoff | {shown(word.text)})`"
            reader.source.error(word, f"{shown(word.text)} is declared with states, so it cannot name a utility", mend)
        else:
            fitting.append(header)
    declared.doubtful.update(header.children[0].text for header in headers)  # until each is read
    tables = reader.tables(fitting)
    for header in fitting:
        if (name := header.children[0].text) in tables:
            declared.variables[name] = replace(reader.utilities[header.table.like or name], name=name)
            declared.doubtful.discard(name)
    return tables
