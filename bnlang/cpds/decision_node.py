"""A decision of an influence diagram, before and after it has a policy. It is a variable, so any query can name it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bnlang.core import CPD, Factor, Network
from bnlang.core.cpd.listings import LabelledArray, Listing
from bnlang.core.expressions import Values
from bnlang.errors import BnError, clipped, listing


class DecisionCPD(CPD):
    """A decision that has no policy yet. Its parents are what is known when it is taken.

    Its factor is a uniform root, so that observing it is the same as imposing it.
    """

    kind = role = "decision"
    takes_real_parents = True

    def __repr__(self) -> str:
        return f"decision {self.children[0]}"

    def table(self, network: Network) -> np.ndarray:
        raise BnError(f"{clipped(self.children[0])} is a decision, so it has no table", "`decide(*)` gives its policy")

    def factors(self, network: Network) -> list[Factor]:
        return PolicyCPD(self.children, (), None).factors(network)

    def probabilities_given(self, network: Network, parents: Values) -> np.ndarray:
        return PolicyCPD(self.children, (), None).table(network)

    def with_new_states(self, network: Network) -> CPD:
        return self

    def listing(self, network: Network) -> Listing:
        options = network.variables[self.children[0]].states
        known = [f"known by then: {listing(self.parents, 100)}"] if self.parents else []
        return Listing([], [], 0, {"options": options}, [f"options: {listing(options, 100)}", *known])

    def labelled_arrays(self, network: Network) -> dict[str, LabelledArray]:
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class PolicyCPD(CPD):
    """A decision under a policy, which makes it a function of what is known."""

    kind = "policy"

    best: np.ndarray | None  # (*parents): an option's index. None makes all options equally likely.

    def table(self, network: Network) -> np.ndarray:
        (options,) = network.shape(self.children)
        return (
            np.full(options, 1 / options) if self.best is None else 1.0 * (self.best[..., None] == np.arange(options))
        )
