"""A whole model, if it is as the printer writes it: bare names, and tables of plain rows."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from bnlang.core import CPD, Kind, Network, Variable
from bnlang.core.labels import normal_name
from bnlang.core.probabilities import check_table_size
from bnlang.core.variables import MAX_STATES
from bnlang.cpds import LinearGaussianCPD, TabularCPD
from bnlang.errors import BnError
from bnlang.language.checker.model_reader import read_setting
from bnlang.language.diagnostics import SourceFile
from bnlang.language.fast.plain_rows import BulkDecoder
from bnlang.language.parser.builder import LABEL, lexer
from bnlang.language.parser.statements import parse_statement, skip_blank
from bnlang.language.spelling import spell
from bnlang.language.tree import Assert, QueryText, Setting

_STATEMENT = re.compile(
    r"(?:var (?P<names>[\w, ]+) in (?:\{(?P<states>[^{}#]+)\}|real)"
    r"|(?P<fixed>fixed )?P\((?P<child>\w+)(?: \| (?P<parents>[\w, ]+))?\) (?:= (?P<cell>.+)|\{)"
    r"|(?P<sources>[\w, ]+) -> (?P<targets>[\w, ]*\w|\*)"
    r"|network (?P<name>[A-Za-z_][A-Za-z0-9_]*))"
    r" *(?:#.*)?(?![^\n])"
)
_OTHER_TABLE = re.compile(r"[^\n()]*\([^\n()]*\) *\w* *[={]")  # which it would be a waste to parse here


def read_plain(source: SourceFile) -> tuple[Network, tuple[QueryText | Assert, ...]] | None:
    """The network, and the queries and asserts, which are yet to be checked."""
    reader = _PlainReader(source)
    try:
        reader.read()
        return reader.network(), tuple(reader.questions)
    except (BnError, KeyError, ValueError):
        return None


class _PlainReader:
    def __init__(self, source: SourceFile) -> None:
        self.source = source
        self.variables: dict[str, Variable] = {}
        self.tables: dict[str, CPD] = {}
        self.arrows: list[tuple[list[str], str]] = []
        self.settings: dict[str, Any] = {}
        self.questions: list[QueryText | Assert] = []
        self._states: dict[str, tuple[str, ...]] = {}  # by their text: most variables share theirs with others
        self._cells = 0
        self._bulk, self._plain_rows = BulkDecoder(), lexer().plain_rows.match

    def read(self) -> None:
        text = self.source.plain
        _require("\0" not in text)
        position = skip_blank(text, 0)
        while position < len(text):
            found = _STATEMENT.match(text, position)
            position = skip_blank(text, self._take(found) if found else self._parse(position))

    def network(self) -> Network:
        parents = {name: self.tables[name].parents for name in self.variables}
        drawn: dict[str, set[str]] = {}
        for sources, targets in self.arrows:
            children = self.variables.keys() - sources if targets == "*" else targets.split(", ")
            _require(children)
            for child in children:
                _require(len(sources) <= len(parents[child]))
                drawn.setdefault(child, set()).update(sources)
        _require(all(sources == set(parents[child]) for child, sources in drawn.items()))
        return Network(self.variables, parents, self.tables, **self.settings)

    def _take(self, found: re.Match[str]) -> int:
        """Take in a statement that the pattern has matched. Returns where it ends."""
        if found["child"]:
            return self._table(found)
        if found["names"]:
            self._declare(found["names"].split(", "), found["states"])
        elif found["sources"]:
            self.arrows.append((found["sources"].split(", "), found["targets"]))
        else:
            self._set({"name": found["name"]})
        return found.end()

    def _parse(self, start: int) -> int:
        _require(not _OTHER_TABLE.match(self.source.plain, start))
        statement, end = parse_statement(self.source, start)
        if isinstance(statement, Setting):
            self._set(read_setting(statement))
        elif isinstance(statement, QueryText | Assert):
            self.questions.append(statement)
        else:
            raise ValueError
        return end

    def _set(self, settings: dict[str, Any]) -> None:
        _require(self.settings.keys().isdisjoint(settings))
        self.settings |= settings

    def _declare(self, names: list[str], listed: str | None) -> None:
        if listed and listed not in self._states:
            _require(listed.count(",") < MAX_STATES)
            states = Variable.discrete("", [label.strip('"') for label in LABEL.findall(listed)]).states
            _require(", ".join(map(spell, states)) == re.sub(r"\n *", " ", listed).strip(" ").removesuffix(","))
            self._states[listed] = states
        for name in names:
            _require(name.isidentifier() and name not in self.variables and name == normal_name(name))
            self.variables[name] = (
                Variable(name, Kind.DISCRETE, self._states[listed]) if listed else Variable(name, Kind.REAL)
            )

    def _table(self, found: re.Match[str]) -> int:
        name, given, cell, fixed = found.group("child", "parents", "cell", "fixed")
        names, child, text = tuple(given.split(", ")) if given else (), self.variables[name], self.source.plain
        parents = [*map(self.variables.__getitem__, names)]
        shape, end = [len(parent.states) for parent in parents], found.end()
        if cell:
            rows = f"\nelse: {cell}"
            is_whole = bool(self._plain_rows(f"{rows}\n"))
        else:
            while more := self._plain_rows(text, end):
                end = more.end()
            rows = text[found.end() : end]
            is_whole, end = bool(rows and names) and text[end : end + 3] in ("\n}", "\n}\n"), end + 2
        _require(is_whole and name not in self.tables and len({*names}) == len(names) and all(shape))
        self._cells = check_table_size(name, [*shape, len(child.states) or 1], self._cells)
        fields = self._bulk.decode(rows, child, parents)
        if fields is None:
            raise ValueError
        if child.is_real:
            mean, slopes, cov, n = fields
            _require(not fixed or np.isnan(n).all())
            self.tables[child.name] = LinearGaussianCPD(
                (child.name,), names, (), mean, slopes, cov, n, fixed=bool(fixed)
            )
        else:
            values, counted = fields
            _require(not (fixed and counted))
            self.tables[child.name] = TabularCPD((child.name,), names, values, bool(counted), fixed=bool(fixed))
        return end


def _require(condition: object) -> None:
    if not condition:
        raise ValueError
