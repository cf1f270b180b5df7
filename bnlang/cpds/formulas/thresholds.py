"""Thresholds on real variables, as discrete variables of their own.

In `toxic := dose > 2`, all that matters of the dose is its piece of the line: below 2, at it, or above it. With that
piece as a variable, `toxic` is an ordinary table, and a piece's probability is a difference of two values of a cdf.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bnlang.core import CPD, Kind, Network, Variable
from bnlang.core.expressions import (
    COMPARISONS,
    Apply,
    Draw,
    Expression,
    Lookup,
    Real,
    Values,
    applied,
    draws_in,
    evaluate,
    grid,
    is_constant,
    parts_of,
    variables_in,
)
from bnlang.cpds.formulas.discrete_formula import MOST_CHECKED, DiscreteFormulaCPD, formula_cpd, tabulated
from bnlang.cpds.formulas.formula_cells import Cell, Valued
from bnlang.cpds.formulas.real_formula import real_cpd
from bnlang.cpds.formulas.row_choice import RowChoice
from bnlang.cpds.tabular import TabularCPD
from bnlang.errors import BnError

_PARTIAL = ("reciprocal", "power", "log", "sqrt")  # operators that are undefined for some numbers

# Gives the expression that replaces a threshold. It takes the real formula that is compared, the cuts, and a function
# from that formula's values to the threshold's, which is constant between the cuts.
_Step = Callable[[Expression, tuple[float, ...], Callable[[np.ndarray], Any]], Expression]


class PieceCPD(CPD):
    """The piece that its one parent lies in: below the first cut, at it, up to the next, and so on."""

    kind = "piece"
    uniform_count = 0

    def probabilities_given(self, network: Network, parents: Values) -> np.ndarray:
        value, cuts = np.asarray(parents[self.parents[0]], float), network.variables[self.children[0]].cuts
        piece = sum(COMPARISONS[">="](value, cut) + COMPARISONS[">"](value, cut) for cut in cuts)
        return 1.0 * np.equal.outer(piece, np.arange(2 * len(cuts) + 1))


def with_pieces(network: Network) -> Network:
    """Each discrete formula that only compares its real parents gets their pieces as parents in their place.

    What is compared may be a formula, as in `load > 2*strength`. That becomes a real variable too.
    """
    formulas = [cpd for cpd in network.families if isinstance(cpd, DiscreteFormulaCPD) and cpd.real_parents]
    if not formulas:
        return network
    rewriter = _Rewriter(network)
    for cpd in formulas:
        with suppress(BnError):
            rewriter.collect(cpd)
    rewriter.add_pieces()
    for cpd in formulas:
        with suppress(BnError):  # it may be wrong only for pieces that never occur together, so it stays as it is
            rewriter.rewrite(cpd)
    return network.with_tables(rewriter.tables, rewriter.variables)


class _Rewriter:
    """Two passes over the formulas: `collect` finds each real variable's cuts, and `rewrite` puts its piece in."""

    def __init__(self, network: Network) -> None:
        self.variables, self.tables = dict(network.variables), dict[str, CPD]()
        self._subjects: dict[tuple[Expression, tuple[str, ...]], str] = {}
        self._cuts: dict[str, set[float]] = defaultdict(set)  # by real variable
        self._pieces: dict[str, str] = {}
        self._collected: set[CPD] = set()

    def collect(self, cpd: DiscreteFormulaCPD) -> None:
        found = []

        def note(subject: Expression, cuts: tuple[float, ...], function: Any) -> Expression:
            found.append((subject, cuts))
            return Lookup("", ())

        cells, axes = _stepped(cpd, note)
        if not _has_reals(*axes, *(formula for cell in cells for formula in cell.formulas)):
            for subject, cuts in found:
                self._cuts[self._subject(cpd, subject)].update(cuts)
            self._collected.add(cpd)

    def add_pieces(self) -> None:
        for real, cuts in self._cuts.items():
            name = self._pieces[real] = self._unused(f"range of {real}")
            self.variables[name] = Variable(
                name, Kind.PIECES, tuple(map(str, range(2 * len(cuts) + 1))), tuple(sorted(cuts))
            )
            self.tables[name] = PieceCPD((name,), (real,), real_parents=(real,), fixed=True)

    def rewrite(self, cpd: DiscreteFormulaCPD) -> None:
        if cpd not in self._collected:
            return
        parents = {own: name for own, name in zip(cpd.named, cpd.parents) if not own.is_real}

        def lookup(subject: Expression, _: Any, function: Callable[[np.ndarray], Any]) -> Expression:
            real = self._subject(cpd, subject)
            piece, cuts = self._pieces[real], np.array(sorted(self._cuts[real]))
            ends = np.concatenate([cuts[:1] - 1 - abs(cuts[0]), cuts, cuts[-1:] + 1 + abs(cuts[-1])])
            points = np.insert((ends[1:] + ends[:-1]) / 2, np.arange(1, len(ends) - 1), cuts)  # one in each piece
            parents[self.variables[piece]] = piece
            return Lookup(piece, tuple(function(points).tolist()))

        cells, axes = _stepped(cpd, lookup)
        named, shape = list(parents), [len(parent.states) for parent in parents]
        names = [parent.name for parent in named]
        if not axes:
            table = formula_cpd(cells[0], named, {name: at for at, name in enumerate(names)})
        elif math.prod(shape) <= MOST_CHECKED:
            rows = tabulated(cells, cpd.choice._replace(axes=axes), named, grid(names, shape))
            table = TabularCPD(cpd.children, (), rows)
        else:
            return
        self.tables[cpd.children[0]] = replace(table, children=cpd.children, parents=(*parents.values(),), fixed=True)

    def _subject(self, cpd: DiscreteFormulaCPD, subject: Expression) -> str:
        """The name of the real variable that has this formula's value."""
        actual = {own.name: (own, name) for own, name in zip(cpd.named, cpd.parents)}
        named, parents = zip(*(actual[name] for name in variables_in(subject)))
        if isinstance(subject, Real):
            return parents[0]
        if (subject, parents) not in self._subjects:
            name = self._unused(f"what {cpd.children[0]} compares")
            table = real_cpd(name, [subject], RowChoice(), named).renamed({one: actual[one][1] for one in actual})
            self.variables[name], self.tables[name] = Variable(name, Kind.REAL), replace(table, fixed=True)
            self._subjects[subject, parents] = name
        return self._subjects[subject, parents]

    def _unused(self, name: str) -> str:
        numbered = (f"{name} ({count})" for count in range(len(self.variables), 2 * len(self.variables) + 1))
        return next(one for one in numbered if one not in self.variables) if name in self.variables else name


def _stepped(cpd: DiscreteFormulaCPD, step: _Step) -> tuple[list[Cell], tuple[Expression, ...]]:
    """Its cells and the axes of its rows, with `step` in place of each threshold."""

    def stepped(cell: Cell) -> Cell:
        formulas = [_replaced(formula, step, bool(cpd.choice.axes)) for formula in cell.formulas]
        is_binned = isinstance(cell, Valued) and cell.child.cuts and not cell.numbers
        if is_binned and _can_stand_alone(formulas[0], bool(cpd.choice.axes)):
            formulas = [step(cell.formulas[0], cell.child.cuts, np.asarray)]
        return replace(cell, formulas=tuple(formulas))

    return list(map(stepped, cpd.row_cells)), tuple(_replaced(axis, step, False) for axis in cpd.choice.axes)


def _replaced(formula: Expression, step: _Step, is_guarded: bool) -> Expression:
    if not isinstance(formula, Apply | Draw):
        return formula
    operator = formula.operator if isinstance(formula, Apply) else ""
    operands = [_replaced(one, step, is_guarded or operator in ("if", "any", "all")) for one in formula.operands]
    if operator in COMPARISONS and _has_reals(*operands):
        (left, right), compare = formula.operands, COMPARISONS[operator]
        if is_constant(left) and _can_stand_alone(right, is_guarded):
            return step(right, (float(evaluate(left)),), lambda points: compare(evaluate(left), points))
        is_number = is_constant(right)
        subject = left if is_number else applied("sum", left, applied("negative", right))
        if _can_stand_alone(subject, is_guarded):
            cut = float(evaluate(right)) if is_number else 0.0
            return step(subject, (cut,), lambda points: compare(points, cut))
    return formula._replace(operands=tuple(operands))


def _has_reals(*formulas: Expression) -> bool:
    return any(isinstance(part, Real) for part in parts_of(*formulas))


def _can_stand_alone(formula: Expression, is_guarded: bool) -> bool:
    """Whether it can become a real variable, which must always be defined. The log in `x > 0 and log(x) > 1` is not."""
    may_fail = any(isinstance(part, Apply) and part.operator in _PARTIAL for part in parts_of(formula))
    return _has_reals(formula) and not draws_in(formula) and not (is_guarded and may_fail)
