"""Draws from the posterior of a learned CPD's parameters. Intervals work for any kind that has a `Posterior`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from bnlang.core.cpd import CPD
    from bnlang.core.network import Network


class DrawRequest(NamedTuple):
    """A request for one draw of a CPD, or for many as one CPD whose first parent says which draw it is."""

    rng: np.random.Generator
    axis: tuple[str, ...] = ()  # that parent, if there is one
    shape: tuple[int, ...] = ()  # and its number of states
    observed: Mapping[str, float] = {}  # with an axis: parents whose values are put in, and that the result lacks

    def parents(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return self.axis + tuple(name for name in names if name not in self.observed)


class Posterior:
    """The posterior of a learned CPD's parameters, from which intervals are drawn.

    The same generator and observed states give the same draws, whatever the observed real values are.
    """

    has_addends = False  # whether `addends` works

    def __init__(self, cpd: Any, network: Network) -> None:
        self.cpd, self.network = cpd, network

    def cells(self, observed: Mapping[str, float]) -> float:
        """The size of one among many draws. Infinite if they cannot be one CPD, and so must come one at a time."""
        shape = self.network.shape(name for name in self.cpd.parents + self.cpd.children if name not in observed)
        return float(np.prod([size or 1 for size in shape], dtype=float))

    def draw(self, draws: DrawRequest) -> CPD:
        raise NotImplementedError

    def addends(self, draws: DrawRequest) -> list[np.ndarray]:
        """The same draws, if the child's mean is a sum over its parents. The first is the intercept, (draws,).

        Then each parent has what its states add, (draws, states), or if it is real its slope, (draws,).
        """
        raise NotImplementedError


def rows_at(cpd: CPD, observed: Mapping[str, float]) -> tuple[Any, ...]:
    """An index into a CPD's rows that keeps those which agree with these parents' states."""
    return (*(observed.get(name, slice(None)) for name in cpd.discrete_parents), ...)
