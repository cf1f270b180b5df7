"""Noisy-OR (Pearl 1988): each cause that is present, and a leak, brings the effect about independently."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bnlang.core import Network
from bnlang.core.cpd.written import Term
from bnlang.core.probabilities import check_probability
from bnlang.core.variables import Variable
from bnlang.cpds.terms.noisy_max import NoisyMaxCPD
from bnlang.cpds.terms.term_cpd import described
from bnlang.errors import BnError, clipped


class NoisyOrCPD(NoisyMaxCPD):
    """A noisy-MAX of two levels, in which a row is written as one number: the probability of the effect."""

    kind = keyword = "noisy_or"
    example_row = "{}=STATE: STRENGTH"
    has_distributions = False

    @classmethod
    def check_header(cls, child: Variable, state: int | None) -> None:
        if len(child.states) != 2:
            mend = "give it two, or write a full table" if child.is_real else "give it two, or use `noisy_max`"
            raise BnError(f"the effect of a noisy-OR has two states, and {described(child)}", mend)
        if state is None:
            mend = f"write `P({clipped(child.name)}=STATE | ...)`"
            raise BnError("a noisy-OR names the state that its causes bring about", mend)

    @classmethod
    def check_term(cls, term: Term, child: Variable, parent: Variable | None, state: int | None) -> None:
        if isinstance(term.value, list) or (parent and not term.states):
            cause = "a row of a noisy-OR gives one number, for a cause in its state or for the leak"
            raise BnError(cause, "write `burglary=yes: 0.9` or `leak: 0.01`")
        check_probability(term.value)

    @staticmethod
    def _by_level(cell: Any, is_reversed: bool) -> np.ndarray:
        return np.array([1 - cell, cell])

    @staticmethod
    def _cell_of(row: np.ndarray, is_reversed: bool) -> float:
        return float(row[1])

    def named_state(self, network: Network) -> str:
        return network.variables[self.children[0]].states[not self.is_reversed]

    def _shown_states(self, network: Network) -> Sequence[str]:
        return [self.named_state(network)]
