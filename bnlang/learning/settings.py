"""The options of learning that are not statements of the model."""

from __future__ import annotations

from typing import NamedTuple


class Settings(NamedTuple):
    update: bool = False  # add to the statistics that the model holds
    confidence: float | None = None  # in an update, how many cases a row of written probabilities counts as
    hidden: tuple[str, ...] = ()  # variables that have no column
    weight: str | None = None  # the column of row weights
    unknown: str = "error"  # a label that is no state is an "error", "missing", or one to "add"
    cluster: str | None = None  # the address of a Dask scheduler
    seed: int = 0
