"""A ranked node (Fenton, Neil and Caballero 2007): a normal about the weighted mean of its parents' ranks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bnlang.core import Network
from bnlang.core.cpd import CPD
from bnlang.core.cpd.written import Term
from bnlang.core.variables import Variable
from bnlang.cpds.terms.additive import DiscreteAdditiveCPD, check_sd, require_sd
from bnlang.cpds.terms.term_cpd import described
from bnlang.errors import BnError, clipped

_STEP = 1e-5  # of the central differences, in standard deviations


class RankedCPD(DiscreteAdditiveCPD):
    """State i of k stands for the rank (i + 0.5)/k, or for 1 minus that under a negative weight."""

    kind = keyword = "ranked"
    own_rows = ("sd",)
    example_row = "{}: WEIGHT"
    term_noun = "weight"
    takes_real_parents = False

    @classmethod
    def check_header(cls, child: Variable, state: int | None) -> None:
        if child.is_real:
            raise BnError(f"a ranked table is for ordered states, and {described(child)}", "use `linear`")
        if state is not None:
            raise BnError("a ranked table is for all of its variable's states", "take the state out of the header")

    @classmethod
    def check_term(cls, term: Term, child: Variable, parent: Variable | None, state: int | None) -> None:
        if not parent:
            check_sd(term)
        elif term.states or isinstance(term.value, list):
            mend = f"write `{cls.example_row.format(clipped(parent.name))}`"
            raise BnError("a row of a ranked table gives one weight, to a parent as a whole", mend)

    @classmethod
    def from_terms(cls, child: Variable, parents: Sequence[Variable], state: int | None, terms: list[Term]) -> CPD:
        require_sd(child, terms)
        if not any(term.value for term in terms if not term.is_own):
            raise BnError("a ranked table is a weighted mean, and this one has no weight", "give a parent one")
        return super().from_terms(child, parents, state, terms)

    @property
    def _weights(self) -> dict[str, Any]:
        return {term.name: term.value for term in self.terms if not term.is_own}

    def addends(self, network: Network) -> dict[str, np.ndarray]:
        weights = self._weights
        sizes = np.abs([weights[name] for name in self.parents])
        sizes /= sizes.max()  # so that their sum cannot overflow
        shares = zip(self.parents, sizes / sizes.sum())
        return {name: share * _ranks(network.variables[name], weights[name])[:, None] for name, share in shares}

    def link(self, network: Network, sums: np.ndarray) -> np.ndarray:
        return _truncated_normal(sums, self.own("sd"), *network.shape(self.children))

    def term_derivatives(self, network: Network, gradient: np.ndarray) -> np.ndarray:
        centres, sd, weights = self.all_sums(network), self.own("sd"), self._weights

        def slope(along_centre: float, along_sd: float) -> np.ndarray:
            shift, widening = _STEP * min(sd, 1) * along_centre, _STEP * sd * along_sd
            after, before = (
                _truncated_normal(centres + sign * shift, sd + sign * widening, gradient.shape[-1]) for sign in (1, -1)
            )
            return (gradient * (after - before)).sum(-1, keepdims=True) / (2 * (shift + widening))

        # As a weight grows in size, the centre moves towards that parent's rank.
        by_centre, total = slope(1, 0), sum(map(abs, weights.values()))
        at_centre, found = np.vdot(by_centre, centres), {}
        for name, by_state in self.by_parent(by_centre).items():
            at_rank = np.vdot(by_state, _ranks(network.variables[name], weights[name]))
            found[name] = (at_rank - at_centre) / (-total if weights[name] < 0 else total)
        return np.array([slope(0, 1).sum() if term.is_own else found[term.name] for term in self.terms])


def _ranks(parent: Variable, weight: float) -> np.ndarray:
    ranks = (np.arange(len(parent.states)) + 0.5) / len(parent.states)
    return ranks[::-1] if weight < 0 else ranks


def _truncated_normal(centres: np.ndarray, sd: float, parts: int) -> np.ndarray:
    """The share of each equal part of 0..1: (..., parts) from (..., 1)."""
    from scipy.special import erf, erfc

    edges = (np.linspace(0, 1, parts + 1) - centres) / (sd * np.sqrt(2))
    # Far from the centre, a difference of tails keeps the digits that one of numbers near 1 would lose.
    is_far = (edges[..., :-1] > 1) | (edges[..., 1:] < -1)
    masses = np.where(is_far, abs(np.diff(erfc(abs(edges)))), np.diff(erf(edges)))
    return masses / masses.sum(-1, keepdims=True)
