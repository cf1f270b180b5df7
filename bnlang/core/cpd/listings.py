"""A CPD's numbers with labels, for `show` and `diff`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np


class LabelledArray(NamedTuple):
    """The numbers of one child, with a label for each row and column. Two models are compared by these labels."""

    axes: dict[str, Sequence[str]]
    columns: Sequence[str]
    values: np.ndarray  # (*axes, columns)


class ProbabilityCell(float):
    """A cell of a `Listing` that is printed as a probability."""


class MeanCell(NamedTuple):
    """A cell of a `Listing` that is printed to as many digits as its standard deviation makes useful."""

    value: float
    sd: float


class Listing(NamedTuple):
    """A CPD's rows for a reader, and the numbers behind them for JSON."""

    header: Sequence[str]
    rows: Iterable[Sequence[str | float | ProbabilityCell | MeanCell]]  # may be lazy: only the first are shown
    total: int  # of the rows
    fields: dict[str, Any]
    notes: Sequence[str] = ()
