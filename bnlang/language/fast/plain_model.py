"""A whole model, if it is as the printer writes it: bare names, and tables of plain rows."""

from __future__ import annotations

import math
import re
from itertools import pairwise
from typing import Any

import numpy as np

from bnlang.core import CPD, Kind, Network, Variable
from bnlang.core.labels import normal_name
from bnlang.core.probabilities import MAX_CELLS, MAX_PARENTS
from bnlang.core.variables import MAX_STATES
from bnlang.cpds import LinearGaussianCPD, TabularCPD
from bnlang.errors import BnError
from bnlang.language.diagnostics import SourceFile
from bnlang.language.fast.plain_rows import BulkDecoder, States
from bnlang.language.spelling import LABEL, spell
from bnlang.language.tree import Assert, QueryText, Setting

_STATEMENT = re.compile(  # after any blank lines. If none of these is there, it matches those lines alone
    r"(?:[ \t\n]++|#.*+)*+(?:"
    r"(?:(?P<fixed>fixed )?P\((?P<child>\w++)(?: \| (?P<parents>[\w, ]++))?\) (?:= (?P<cell>.++)|\{)"
    r"|var (?P<names>[\w, ]+) in (?:\{(?P<states>[^{}#]++)\}|real)"
    r"|(?P<chain>(?:[\w, ]+ -> )+(?:[\w, ]*\w|\*))"
    r"|network (?P<name>[A-Za-z_][A-Za-z0-9_]*+))"
    r" *+(?:#.*+)?(?![^\n]))?"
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
        self.arrows: list[tuple[str, str]] = []
        self.settings: dict[str, Any] = {}
        self.questions: list[QueryText | Assert] = []
        self._states: dict[str | None, States] = {None: ()}  # by their text, as most variables share theirs
        self._cells = 0
        self._decode = BulkDecoder().decode

    def read(self) -> None:
        text, position = self.source.plain, 0
        _require("\0" not in text)
        while position < len(text):
            found = _STATEMENT.match(text, position)
            assert found
            fixed, child, parents, cell, names, states, chain, name = found.groups()
            position = found.end()
            if child and cell:
                self._table(child, parents, f"\n{'else' if parents else ''}: {cell}", bool(fixed))
            elif child:
                start, position = position, text.index("\n}", position) + 2
                _require(parents and text[position : position + 1] in "\n")
                self._table(child, parents, text[start : position - 2], bool(fixed))
            elif names:
                self._declare(names.split(", "), states)
            elif chain:
                self.arrows += pairwise(chain.split(" -> "))
            elif name:
                self._set({"name": name})
            elif position < len(text):
                position = self._parse(position)

    def network(self) -> Network:
        parents = {name: self.tables[name].parents for name in self.variables}
        drawn: dict[str, set[str]] = {}
        for left, targets in self.arrows:
            sources = left.split(", ")
            children = self.variables.keys() - sources if targets == "*" else targets.split(", ")
            _require(children)
            for child in children:
                _require(len(sources) <= len(parents[child]))
                drawn.setdefault(child, set()).update(sources)
        _require([*drawn.values()] == [{*parents[child]} for child in drawn])
        return Network(self.variables, parents, self.tables, **self.settings)

    def _parse(self, start: int) -> int:
        from bnlang.language.checker.model_reader import read_setting
        from bnlang.language.parser.statements import parse_statement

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
        states = self._states.get(listed)
        if states is None:
            states = self._states[listed] = _states(str(listed))
        kind = Kind.DISCRETE if states else Kind.REAL
        for name in names:
            if name in self.variables or not name.isidentifier() or not (name.isascii() or name == normal_name(name)):
                raise ValueError
            self.variables[name] = Variable(name, kind, states)

    def _table(self, name: str, given: str | None, rows: str, fixed: bool) -> None:
        parents, variables = tuple(given.split(", ")) if given else (), self.variables
        states, axes = variables[name].states, [variables[parent].states for parent in parents]
        self._cells += math.prod(map(len, axes)) * (len(states) or 1)
        if name in self.tables or self._cells > MAX_CELLS or not len({*parents}) == len(parents) <= MAX_PARENTS:
            raise ValueError
        fields = self._decode(rows, states, axes) if all(axes) else None
        if fields is None or (fixed and (fields[1] if states else not np.isnan(fields[-1]).all())):  # it holds counts
            raise ValueError
        if states:
            self.tables[name] = TabularCPD((name,), parents, *fields, fixed=fixed)
        else:
            self.tables[name] = LinearGaussianCPD((name,), parents, (), *fields, fixed=fixed)


def _states(listed: str) -> States:
    _require(listed.count(",") < MAX_STATES)
    labels = listed.split(", ")
    if listed.isascii() and all(map(str.isidentifier, labels)) and "else" not in labels:
        return Variable.discrete("", labels).states
    states = Variable.discrete("", [label.strip('"') for label in re.findall(LABEL, listed)]).states
    _require(", ".join(map(spell, states)) == re.sub(r"\n *", " ", listed).strip(" ").removesuffix(","))
    return states


def _require(condition: object) -> None:
    if not condition:
        raise ValueError
