"""The values of a real variable for which a row's key holds."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

import numpy as np

from bnlang.core.expressions import (
    COMPARISONS,
    Apply,
    Expression,
    Number,
    Real,
    applied,
    evaluate,
    mapped,
    parts_of,
    variables_in,
)
from bnlang.core.labels import number_label


class Region(NamedTuple):
    """Intervals and points, as in `age >= 18 and age < 65`."""

    cuts: tuple[float, ...]  # rising
    inside: tuple[bool, ...]  # for each piece of the line: below the first cut, at it, up to the next, and so on

    def holds(self, values: np.ndarray) -> np.ndarray:
        if self.inside == (False, True, True):  # `>=`, the usual step, for which this is far quicker
            return np.greater_equal(values, self.cuts[0])
        return np.take(self.inside, np.searchsorted(self.cuts, values) + np.searchsorted(self.cuts, values, "right"))

    def condition(self, name: str) -> Expression:
        """As a formula of the variable of this name: the first bound that it is within tells its piece."""
        bounds = [applied(operator, Real(name), Number(cut)) for cut in self.cuts for operator in ("<", "<=")]
        *values, last = (Number(float(inside)) for inside in self.inside)
        return applied("if", *(part for pair in zip(bounds, values) for part in pair), last)

    def text(self, name: str) -> str:
        """As a condition on the variable of this name."""
        cuts, intervals = [number_label(cut) for cut in self.cuts], []
        for is_inside, run in groupby(range(len(self.inside)), self.inside.__getitem__):
            pieces = list(run)
            first, last = pieces[0], pieces[-1]
            if is_inside and first == last and first % 2:
                intervals.append(f"{name}={cuts[first // 2]}")
            elif is_inside:
                ends = [f"{name} >{'=' * (first % 2)} {cuts[(first - 1) // 2]}"] if first else []
                ends += [f"{name} <{'=' * (last % 2)} {cuts[last // 2]}"] if last < 2 * len(cuts) else []
                intervals.append(" and ".join(ends) or f"{name} < {cuts[0]} or {name} >= {cuts[0]}")
        return " or ".join(intervals)


class FormulaRegion(NamedTuple):
    """A region that is not given by cuts, such as `abs(x) > 2`."""

    formula: Expression
    written: str

    def holds(self, values: np.ndarray) -> np.ndarray:
        return evaluate(self.formula, dict.fromkeys(variables_in(self.formula), values))

    def condition(self, name: str) -> Expression:
        """As a formula of the variable of this name, which a shared table may have written as another."""

        def renamed(part: Expression) -> Expression:
            return Real(name) if isinstance(part, Real) else mapped(renamed, part)

        return renamed(self.formula)

    def text(self, name: str) -> str:
        return self.written


def region_of(formula: Expression, written: str) -> Region | FormulaRegion:
    """For a condition on one real variable. If that is only ever compared with numbers, those are the cuts."""
    condition, cuts = FormulaRegion(formula, written), set()
    for part in parts_of(formula):
        if isinstance(part, Apply) and Real in map(type, part.operands):
            numbers = [one.value for one in part.operands if isinstance(one, Number)]
            if not (part.operator in COMPARISONS and numbers):
                return condition
            cuts.update(numbers)
    edges = np.array([-np.finfo(float).max, *sorted(cuts), np.finfo(float).max])
    points = np.column_stack([edges[:-1] / 2 + edges[1:] / 2, edges[1:]]).ravel()[:-1]  # one in each piece
    return Region(tuple(sorted(cuts)), tuple((condition.holds(points) == 1).tolist()))
