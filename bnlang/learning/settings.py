"""The options of learning that are not statements of the model."""

from __future__ import annotations

from numbers import Real
from typing import NamedTuple

from bnlang.errors import BnError, as_given


class Settings(NamedTuple):
    update: bool = False  # add to the statistics that the model holds
    confidence: float | None = None  # in an update, how many cases a row of written probabilities counts as
    hidden: tuple[str, ...] = ()  # variables that have no column
    weight: str | None = None  # the column of row weights
    unknown: str = "error"  # a label that is no state is an "error", "missing", or one to "add"
    cluster: str | None = None  # the address of a Dask scheduler
    seed: int = 0
    intervened: str | None = None  # the column that names the variables which an experiment set in each row

    def check(self) -> None:
        """`weight` and `unknown` are checked where the data is read."""
        if self.update is not True and self.update is not False:
            raise BnError(f"update must be True or False, not {as_given(self.update)}")
        if self.confidence is not None:
            if not (isinstance(self.confidence, Real) and 0 <= self.confidence < 1e300):
                raise BnError(f"confidence must be a number of cases, 0 or more, not {as_given(self.confidence)}")
            if not self.update:
                raise BnError("--confidence weighs written numbers in an update", "add --update, or leave it out")
        if self.cluster is not None and not (isinstance(self.cluster, str) and self.cluster):
            raise BnError(f"cluster must be the address of a Dask scheduler, not {as_given(self.cluster)}")
