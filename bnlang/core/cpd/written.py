"""The shapes that a CPD's rows take in a model's text, as plain data. The language reads and prints these."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnlang.core.expressions.regions import FormulaRegion, Region

LEARNED_FROM = "learned_from"  # the row of a table with few parameters that says how many cases gave its numbers


class DiscreteRows(NamedTuple):
    """`[0.7, 0.3]`, `counts [7, 3]` or `dirichlet [7, 3]`, for each combination of the parents' states."""

    values: np.ndarray  # (*parents, child)
    counted: np.ndarray | bool  # one flag for all rows, or (*parents)
    dirichlet: np.ndarray | bool  # likewise; such a row is `counted` too


class WordRows(NamedTuple):
    """`counts {free: 224, win: 80}`, for each combination of the parents' states."""

    words: Sequence[str]
    counts: np.ndarray  # (*parents, words)


class Amounts(NamedTuple):
    """One number for each combination of the parents' states, as a `U` table has."""

    values: np.ndarray  # (*parents)


class Linear(NamedTuple):
    """`1.2 + 0.8*length`."""

    intercept: float
    slopes: Mapping[str, float]


Argument = float | Linear | list  # a list holds numbers, or the rows of a matrix


class DistributionRows(NamedTuple):
    """A named distribution, such as `normal(mean=0, sd=1)`, for each combination of the discrete parents' states."""

    name: str
    arguments: Iterable[Mapping[str, Argument]]  # with the last parent varying fastest


class Term(NamedTuple):
    """A row of a CPD with few parameters: `burglary=yes: 0.9`, `age: 0.03` or `leak: 0.01`."""

    name: str  # of a parent, or of one of the CPD's own rows
    states: Sequence[int]  # those of the parent that the row is for; none if the name stands alone
    value: float | list[float]
    is_own: bool = False
    region: Region | FormulaRegion | None = None  # of a real parent, the values that it is for; None for a slope


class TermRows(NamedTuple):
    terms: Sequence[Term]
    own_rows: Sequence[str]  # the names that a parent can take only in quotes


Written = DiscreteRows | WordRows | Amounts | DistributionRows | TermRows | None  # None is `= ?`
