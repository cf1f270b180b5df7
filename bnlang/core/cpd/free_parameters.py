"""The numbers of a CPD that sensitivity analysis ranks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from bnlang.core.network import Network


class Parameter(NamedTuple):
    """A number that a person wrote, and the derivative of an answer by it."""

    variable: str
    state: str
    given: dict[str, str]  # the parents' states in its row
    value: float
    derivative: float
    role: str = "entry"  # of a full table; other kinds of CPD name their own


class Parameters:
    """Those of one CPD, in some fixed order."""

    def __init__(self, cpd: Any, network: Network) -> None:
        self.cpd, self.network = cpd, network

    def are_ranked(self) -> np.ndarray:
        """A flag for each."""
        raise NotImplementedError

    def derivatives(self, gradients: Sequence[np.ndarray]) -> np.ndarray:
        """An answer's derivative by each, given its gradient by each of the CPD's `factors`, in that one's shape."""
        raise NotImplementedError

    def described(self, index: int, derivative: float) -> Parameter:
        raise NotImplementedError
