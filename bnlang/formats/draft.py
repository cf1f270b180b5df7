"""From what a file declares to a checked network. Every reader ends here, so every format has the same rules."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bnlang.errors import BnError, Place, TooLarge, clipped, suggestion
from bnlang.formats.numbers import Mistake, Rows, row_name, shape
from bnlang.formats.source import Source
from bnlang.network import DiscreteTable, Network, Table, Variable
from bnlang.network.graph import Cycle
from bnlang.network.labels import normal_name
from bnlang.network.tables import bad_rows, check_table_size, rescaled

ROUNDING = 0.01  # other tools print few digits, and take three times 0.333 for a row
MOST_PROBLEMS = 20

_STRAY_BYTE = re.compile("[\ud800-\udfff]")

Decode = Callable[[list[Variable]], Rows]  # given the parents, then the child


class _Definition(NamedTuple):
    parents: tuple[str, ...]
    decode: Decode
    at: int


class _Decoded(NamedTuple):
    family: list[Variable]
    rows: Rows


class Draft:
    """Takes variables and tables in any order, and reports all their mistakes together."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.name: str | None = None
        self._variables: dict[str, Variable] = {}
        self._declared: dict[str, int] = {}  # where; it has the faulty ones too, which cause no further errors
        self._definitions: dict[str, _Definition] = {}
        self._errors: list[BnError] = []

    def declare(self, name: str, states: Sequence[str], at: int) -> None:
        name = normal_name(name)
        if name in self._declared:
            return self.complain(f"{clipped(name)} is declared twice", at, "rename or remove one of them")
        self._declared[name] = at
        if not name:
            return self.complain("this node has no name", at)
        if _STRAY_BYTE.search(name + "".join(states)):
            return self.complain(f"the name or states of {clipped(name)} are not UTF-8", at, "save the file in UTF-8")
        try:
            self._variables[name] = Variable.discrete(name, states)
        except BnError as error:
            self._record(error, at)

    def refuse(self, name: str, reason: str, at: int, mend: str = "") -> None:
        """A node that a Bayesian network cannot have. Leaving it out would change the model."""
        self._declared[normal_name(name)] = at
        self._variables.pop(normal_name(name), None)
        self.complain(f"{clipped(name)} {reason}", at, mend or "bnlang reads discrete chance nodes with tables only")

    def define(self, child: str, parents: Sequence[str], decode: Decode, at: int) -> None:
        """`decode` is called once the variables are known, and the table's size has been checked."""
        child = normal_name(child)
        if child in self._definitions:
            return self.complain(f"{clipped(child)} has a second table", at, "keep one of them")
        self._definitions[child] = _Definition(tuple(map(normal_name, parents)), decode, at)

    def complain(self, cause: str, at: int, mend: str = "") -> None:
        self._record(BnError(cause, mend), at)

    def network(self) -> Network:
        by_width: dict[int, list[_Decoded]] = defaultdict(list)
        for child, definition in self._definitions.items():
            if decoded := self._decoded(child, definition):
                by_width[len(decoded.family[-1].states)].append(decoded)
        tables: dict[str, Table] = {}
        for width, group in by_width.items():
            self._add_tables(tables, group, width)
        for name in self._variables:
            if name not in self._definitions:
                self.complain(f"{clipped(name)} has no table", self._declared[name], "is the file cut short?")
        if self._errors:
            raise self._failure()
        if not tables:
            raise BnError("there are no variables in this file", "does its extension fit?", Place(self.source.file))
        parents = {name: tables[name].parents for name in self._variables}
        try:
            return Network(self._variables, parents, tables, name=self.name or None)
        except Cycle as cycle:
            raise cycle.at(self.source.place(self._definitions[cycle.names[0]].at)) from None

    def _decoded(self, child: str, definition: _Definition) -> _Decoded | None:
        parents, decode, at = definition
        try:
            family = [self._variables[name] for name in (*parents, child)]
        except KeyError:
            return self._check_declared(child, definition)
        try:
            if len(set(parents)) < len(parents):
                raise Mistake(f"has the parent {clipped(Counter(parents).most_common(1)[0][0])} twice", at)
            check_table_size(child, shape(family))
            return _Decoded(family, decode(family))
        except Mistake as mistake:
            self.complain(f"the table of {clipped(child)} {mistake.cause}", mistake.at, mistake.mend)
        except BnError as error:
            self._record(error, at)
        return None

    def _check_declared(self, child: str, definition: _Definition) -> None:
        for name in (child, *definition.parents):
            if name not in self._declared:
                cause = f"the table of {clipped(child)} names {clipped(name)}, which is not declared"
                self.complain(cause, definition.at, suggestion(name, self._declared, "variables"))

    def _add_tables(self, tables: dict[str, Table], group: list[_Decoded], width: int) -> None:
        """Rows of one width are checked and rescaled together: on small tables, numpy's calls are the cost."""
        rows = np.frombuffer(b"".join([decoded.rows.numbers for decoded in group])).reshape(-1, width)
        if bad_rows(rows, ROUNDING).any():
            for decoded in group:
                self._check_rows(decoded)
            return
        numbers, end = rescaled(rows).ravel(), 0
        for family, written in group:
            child = family[-1].name
            start, end = end, end + len(written.numbers)
            values = numbers[start:end].reshape(shape(family))
            tables[child] = DiscreteTable((child,), self._definitions[child].parents, values)

    def _check_rows(self, decoded: _Decoded) -> None:
        *parents, child = decoded.family
        rows = np.reshape(decoded.rows.numbers, (-1, len(child.states)))
        for index in np.flatnonzero(bad_rows(rows, ROUNDING))[:1].tolist():
            row = rows[index].tolist()
            fault = f"holds {min(row):g}" if min(row) < 0 else f"sums to {sum(row):g}"
            cause = f"the row of {clipped(child.name)}{row_name(parents, index)} {fault}"
            self.complain(cause, decoded.rows.at(index), f"a row holds probabilities that sum to 1, within {ROUNDING}")

    def _record(self, error: BnError, at: int) -> None:
        self._errors.append(error.at(self.source.place(at)))
        if len(self._errors) >= MOST_PROBLEMS:
            raise self._failure()

    def _failure(self) -> BnError:
        kind = TooLarge if any(isinstance(error, TooLarge) for error in self._errors) else BnError
        return kind.of(sorted((error.problems[0] for error in self._errors), key=lambda problem: problem.place or ()))
