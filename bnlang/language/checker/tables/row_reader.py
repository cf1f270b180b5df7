"""A table of no named kind: its rows' keys and cells, as the simplest CPD that holds them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from bnlang.core import CPD, Variable
from bnlang.core.expressions import Draw, Expression, Number, Real, applied
from bnlang.cpds import LinearGaussianCPD, TabularCPD
from bnlang.cpds.formulas.discrete_formula import formula_cpd, tabulated, with_real_parents
from bnlang.cpds.formulas.formula_cells import Cell, Listed
from bnlang.cpds.formulas.row_choice import RowChoice, WrongCell
from bnlang.language.checker.declarations import Header
from bnlang.language.checker.formula_reader import FormulaReader
from bnlang.language.checker.scope import Scope
from bnlang.language.checker.tables.row_keys import match_rows
from bnlang.language.checker.tables.table_cells import (
    DiscreteCell,
    NormalCell,
    discrete_cell,
    not_a_distribution,
    real_cell,
    short_cell,
    utility_cell,
    word_counts,
)
from bnlang.language.diagnostics import AlreadyReported, SourceError, SourceFile, Span
from bnlang.language.fast.plain_rows import BulkDecoder, Fields
from bnlang.language.parser.statements import parsed_rows
from bnlang.language.tree import (
    Bracketed,
    Call,
    Conditional,
    Formula,
    Node,
    PlainRows,
    Relation,
    RowBlock,
    is_number,
    is_word,
    walk,
)

T = TypeVar("T")
_MAY_BE_COMPUTED = re.compile(r"[(^]|\b(?:if|and|or)\b")  # far quicker than a walk of the tree


class RowReader:
    """Reads one table."""

    def __init__(
        self, source: SourceFile, scope: Scope, header: Header, parents: list[Variable], bulk: BulkDecoder
    ) -> None:
        self.source, self.scope, self.header, self.parents = source, scope, header, parents
        self.discrete = [parent for parent in parents if not parent.is_real]
        self.has_formulas = False  # beyond plain arithmetic and linear means, which learning may replace
        self._bulk = bulk
        self._nodes: list[Node] = []  # each row's cell

    def discrete_cpd(
        self,
        child: Variable,
        state: int | None,
        positions: Callable[[], Mapping[str, int]],
        reserve: Callable[[], None],
    ) -> CPD:
        """`reserve` is called before a full table is made."""
        is_discrete = len(self.discrete) == len(self.parents)
        fields = self._in_bulk(child) if state is None and is_discrete else None
        if fields is None:
            choice, cells = self._rows(
                lambda formulas, node: (
                    discrete_cell(formulas, child, node) if state is None else short_cell(formulas, child, state, node)
                )
            )
            is_varying = any(isinstance(cell, Cell) for cell in cells)
            self.has_formulas = is_varying or not is_discrete or self._is_computed(self._nodes)
            if not is_discrete:
                return self._placed(with_real_parents, self._as_formulas(child, cells), choice, self.parents)
            if is_varying and not choice.axes:
                return self._placed(formula_cpd, cells[0], self.parents, positions())
            reserve()
            blank = DiscreteCell(np.zeros(len(child.states)))
            fields = self._arrays(choice, [blank if isinstance(cell, Cell) else cell for cell in cells])
            if is_varying:
                self._fill(fields[0], child, choice, cells)
        values, *marks = fields
        flags = [mark if 0 < (count := np.count_nonzero(mark)) < np.size(mark) else bool(count) for mark in marks]
        cpd = TabularCPD(*self.header.names, values, *flags, short_state=state, fixed=self.header.table.fixed)
        if cpd.fixed and np.any(cpd.counted != cpd.dirichlet):
            raise self._fixed_statistics("counts", "the probabilities")
        return cpd

    def real_cpd(self, children: list[Variable], reserve: Callable[[], None]) -> CPD:
        real = dict.fromkeys(parent.name for parent in self.parents if parent.is_real)
        fields = self._in_bulk(children[0]) if len(children) == 1 and not real else None
        if fields is None:
            choice, cells = self._rows(lambda formulas, node: real_cell(formulas, children, real, node))
            if all(map(is_number, self._nodes)):  # beside a distribution, a number is that value for certain
                raise not_a_distribution(children[0], self._nodes[0])
            if len(choice.axes) > len(self.discrete) or not all(isinstance(cell, NormalCell) for cell in cells):
                self.has_formulas = True
                formulas = [self._as_draw(cell, node, [*real]) for cell, node in zip(cells, self._nodes)]
                from bnlang.cpds.formulas.real_formula import real_cpd

                return self._placed(real_cpd, children[0].name, formulas, choice, self.parents)
            reserve()
            fields = self._arrays(choice, cells)
            self.has_formulas = self._is_computed([item for node in self._nodes for item in cast(Call, node).items])
        mean, slopes, cov, n = fields
        if self.header.table.fixed and not np.isnan(n).all():
            raise self._fixed_statistics("n", "the density without `n`")
        return LinearGaussianCPD(*self.header.names, tuple(real), mean, slopes, cov, n, fixed=self.header.table.fixed)

    def words_cpd(self, reserve: Callable[[str, Sequence[int]], None]) -> CPD:
        if self.header.table.fixed:
            cause = "a table of words holds counts, whose meaning changes with the model's prior, so it cannot be fixed"
            raise SourceError(self.header.table.header, cause, "drop `fixed`")
        choice, cells = self._rows(lambda _, node: word_counts(node))
        words = tuple(sorted({word for cell in cells for word in cell}))
        reserve(self.header.children[0].text, [*(len(parent.states) for parent in self.discrete), len(words)])
        (counts,) = self._arrays(choice, [(np.array([cell.get(word, 0.0) for word in words]),) for cell in cells])
        from bnlang.cpds.words import WordsCPD

        return WordsCPD(*self.header.names, words, counts)

    def utility(self) -> tuple[Variable, CPD]:
        from bnlang.cpds.utility import utility

        choice, formulas = self._rows(utility_cell)
        return self._placed(utility, self.header.children[0].text, formulas, choice, self.parents)

    def _is_computed(self, parts: Sequence[Node]) -> bool:
        """Whether they hold any formula beyond `+`, `-`, `*` and `/`."""
        suspects = (part for part in parts if _MAY_BE_COMPUTED.search(self.source.plain, part.start, part.end))
        return any(
            isinstance(node, Call | Conditional | Bracketed) or getattr(node, "operators", "+")[0] not in "+-*/"
            for part in suspects
            for node in walk(part)
        )

    def _in_bulk(self, child: Variable) -> Fields | None:
        body, parents = self.header.table.body, self.discrete
        if not (parents and isinstance(body, RowBlock) and body.is_intact and {*map(type, body.rows)} == {PlainRows}):
            return None
        rows = "".join([self.source.plain[row.start : row.end] for row in body.rows])
        return self._bulk.decode(rows, child.states, [parent.states for parent in parents])

    def _rows(self, read: Callable[[FormulaReader, Node], Any]) -> tuple[RowChoice, list[Any]]:
        body, place = self.header.table.body, self.header.table.header
        names = {parent.name: None for parent in self.parents}
        choice: RowChoice | None = RowChoice()
        self._nodes = [body]
        if isinstance(body, RowBlock):
            rows = list(parsed_rows(self.source, body))
            is_keyed = self.discrete or (names and rows and isinstance(rows[0].key[0], Relation | Formula))
            if not is_keyed and body.is_intact and not (len(rows) == 1 and is_word(rows[0].key[0], "else")):
                mend = "write `= CELL`, as in `P(x) = {no: 0.3, yes: 0.7}`"
                raise SourceError(place, "a table with no discrete parents has one cell, and no rows", mend)
            if not (is_keyed or body.is_intact):
                raise AlreadyReported
            arguments = self.source, place, self.scope, self.parents, rows, body.is_intact
            choice = self.source.attempt(place, match_rows, *arguments)
            self._nodes = [row.cell for row in rows]
        cells = self.source.attempt_each(self._nodes, lambda node: read(FormulaReader(self.scope, names), node))
        if choice is None:
            raise AlreadyReported
        return choice, cells

    def _arrays(self, choice: RowChoice, cells: Sequence[tuple]) -> Fields:
        """Each field of the cells as one array, with an axis for each discrete parent in front."""
        shape = tuple(len(parent.states) for parent in self.discrete)
        if not choice.axes:
            fields = map(np.asarray, cells[0])
            return tuple(np.broadcast_to(field, shape + field.shape) if shape else field for field in fields)
        rows = choice.matches.ravel()
        return tuple(field.take(rows, 0).reshape(shape + field.shape[1:]) for field in map(np.array, zip(*cells)))

    def _fill(self, table: np.ndarray, child: Variable, choice: RowChoice, cells: list[Any]) -> None:
        """Put in the rows that name a parent."""
        where = np.nonzero(np.array([isinstance(cell, Cell) for cell in cells])[choice.matches])
        values = dict(zip(self.header.names[1], where))
        cells = [cell if isinstance(cell, Cell) else Cell(child, ()) for cell in cells]
        table[where] = self._placed(tabulated, cells, choice, self.parents, values)

    def _as_formulas(self, child: Variable, cells: list[Any]) -> list[Cell]:
        for cell, node in zip(cells, self._nodes):
            if isinstance(cell, DiscreteCell) and cell.counted:
                raise SourceError(node, "a table with a real parent holds probabilities, not counts")
        return [cell if isinstance(cell, Cell) else Listed(child, (*map(Number, cell.values),)) for cell in cells]

    @staticmethod
    def _as_draw(cell: NormalCell | Expression, node: Node, real: list[str]) -> Expression:
        if not isinstance(cell, NormalCell):
            return cell
        if not np.isnan(cell.n) or len(cell.mean) > 1:
            raise SourceError(node, "`n` and `cov` are for a table whose rows are all normals with linear means")
        terms = (applied("product", Number(slope), Real(name)) for name, slope in zip(real, cell.slopes[0]) if slope)
        mean = applied("sum", Number(cell.mean[0]), *terms)
        return Draw("normal", (mean, Number(cell.cov[0][0] ** 0.5)), 0) if cell.cov[0][0] else mean

    def _placed(self, build: Callable[..., T], *arguments: object) -> T:
        try:
            return build(*arguments)
        except WrongCell as error:
            raise SourceError(self._nodes[error.row], *error.problems[0][:2]) from None

    def _fixed_statistics(self, word: str, instead: str) -> SourceError:
        cause = (
            f"a fixed table cannot hold `{word}`, whose meaning changes with the model's prior and variance statements"
        )
        start = self.header.table.start
        return SourceError(Span(start, start + len("fixed")), cause, f"drop `fixed`, or write {instead}")
