"""What `ranked`, `logistic` and `linear` share: the child depends on its parents only through a sum of terms."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np

from bnlang.core import Network
from bnlang.core.cpd import CPD, Factor
from bnlang.core.cpd.free_parameters import Parameter, Parameters
from bnlang.core.cpd.listings import LabelledArray, Listing
from bnlang.core.cpd.written import Term
from bnlang.core.expressions import Values
from bnlang.core.probabilities import MAX_CELLS, check_table_size
from bnlang.core.variables import Kind, Variable
from bnlang.cpds.terms.term_cpd import TermCPD, chain_links, chain_order, term_label
from bnlang.errors import BnError, clipped
from bnlang.system.reporting import notes

SMALL_TABLE = 2**16  # cells, up to which a full table is quicker than a chain
LARGE_TABLE = 2**23  # cells, past which it is better worked out only for the rows that a question needs
_SAME_SUM = 1e-13  # sums that differ by less than this share of the largest are one sum, but for rounding


@dataclass(frozen=True, eq=False, repr=False)
class AdditiveCPD(TermCPD):
    """Each term is a coefficient times a feature of one parent: its value, or 1 where a condition on it holds."""

    terms_add = takes_real_parents = True
    term_noun: ClassVar[str] = "coefficient"  # what a term's number is called

    terms: tuple[Term, ...]
    state: int | None = None  # the one that the header names
    sizes: tuple[int, ...] = ()  # for each parent, its number of states; 1 if it is real

    @classmethod
    def from_terms(cls, child: Variable, parents: Sequence[Variable], state: int | None, terms: list[Term]) -> CPD:
        names, real = tuple(one.name for one in parents), tuple(one.name for one in parents if one.is_real)
        sizes = tuple(len(one.states) or 1 for one in parents)
        return cls((child.name,), names, tuple(terms), state, sizes, real_parents=real)

    def rows(self, network: Network) -> list[Term]:
        return list(self.terms)

    def renamed(self, names: Mapping[str, str]) -> Self:
        terms = (term if term.is_own else term._replace(name=names.get(term.name, term.name)) for term in self.terms)
        return replace(super().renamed(names), terms=tuple(terms))

    def named_state(self, network: Network) -> str | None:
        return None if self.state is None else network.variables[self.children[0]].states[self.state]

    def own(self, name: str) -> Any:
        """The cell of one of the kind's own rows, or 0."""
        return next((term.value for term in self.terms if term.is_own and term.name == name), 0.0)

    @property
    def cells(self) -> int:
        return sum(len(term.states) for term in self.terms)

    @property
    def free_parameters(self) -> int:
        return sum(max(np.size(term.value) - 1, 1) for term in self.terms)

    # The sum. It has an entry for each number in a cell: one, except in a softmax.

    @property
    def width(self) -> int:
        return np.size(self.terms[0].value)

    def addends(self, network: Network) -> dict[str, np.ndarray]:
        """For each discrete parent, what each of its states adds: (states, width)."""
        variables = network.variables
        found = {name: np.zeros((len(variables[name].states), self.width)) for name in self.discrete_parents}
        for term in self.terms:
            if not term.is_own and term.name in found:
                found[term.name] += np.multiply.outer(state_features(term, variables[term.name]), np.ravel(term.value))
        return found

    def _intercept(self) -> np.ndarray:
        return np.zeros(self.width) + self.own("intercept")

    def sums(self, network: Network, parents: Values) -> np.ndarray:
        """(*rows, width), from the terms of those parents that are given."""
        total = self._intercept()
        for name, addends in self.addends(network).items():
            if name in parents:
                total = total + addends[parents[name]]
        real = set(self.real_parents).intersection(parents)
        for term in self.terms:
            if not term.is_own and term.name in real:
                total = total + np.multiply.outer(real_feature(term, parents[term.name]), np.ravel(term.value))
        return total

    def all_sums(self, network: Network) -> np.ndarray:
        """(*discrete parents, width), without the real parents' terms."""
        return reduce(lambda total, more: total[..., None, :] + more, self.addends(network).values(), self._intercept())

    def without(self, network: Network, observed: Mapping[str, float]) -> Self:
        """With the terms of the observed parents moved into the intercept."""
        given = (name for name in self.parents if name in observed)
        values = {name: np.asarray(observed[name], float if name in self.real_parents else int) for name in given}
        total = self.sums(network, values).tolist()
        kept = [term for term in self.terms if (term.name != "intercept" if term.is_own else term.name not in values)]
        return replace(
            self,
            parents=tuple(name for name in self.parents if name not in values),
            sizes=tuple(size for name, size in zip(self.parents, self.sizes) if name not in values),
            real_parents=tuple(name for name in self.real_parents if name not in values),
            terms=(Term("intercept", [], total if self.width > 1 else total[0], is_own=True), *kept),
        )

    # For showing and comparing

    def _columns(self, network: Network) -> Sequence[str]:
        return [self.term_noun]

    def listing(self, network: Network) -> Listing:
        rows = [(term_label(network, term), *np.ravel(term.value).tolist()) for term in self.terms]
        terms = [{"term": term_label(network, term), "value": term.value} for term in self.terms if not term.is_own]
        effect = {} if self.state is None else {"effect": self.named_state(network)}
        fields = effect | {term.name: term.value for term in self.terms if term.is_own} | {"terms": terms}
        return Listing(["term", *self._columns(network)], rows, len(rows), fields)

    def labelled_arrays(self, network: Network) -> dict[str, LabelledArray]:
        """One row, in which a term that only one of two models has counts as 0 in the other."""
        numbers: dict[str, float] = {}
        for term in self.terms:
            for column, value in zip(self._columns(network), np.ravel(term.value).tolist()):
                label = term_label(network, term) + f" -> {column}" * (self.width > 1)
                numbers[label] = numbers.get(label, 0.0) + value
        return {self.children[0]: LabelledArray({}, list(numbers), np.array(list(numbers.values())))}


class DiscreteAdditiveCPD(AdditiveCPD):
    """With many parents whose terms give few distinct sums, it lowers to a chain of partial sums."""

    def link(self, network: Network, sums: np.ndarray) -> np.ndarray:
        """The child's distribution: (..., states) from (..., width)."""
        raise NotImplementedError

    def term_derivatives(self, network: Network, gradient: np.ndarray) -> np.ndarray:
        """An answer's derivative by each number of each term, given its gradient by the full table."""
        raise NotImplementedError

    def probabilities_given(self, network: Network, parents: Values) -> np.ndarray:
        return self.link(network, self.sums(network, parents))

    def table(self, network: Network) -> np.ndarray:
        if self.real_parents:
            cause = f"{self} has no full table, as {clipped(self.real_parents[0])} is real"
            raise BnError(cause, "`show` lists its terms")
        check_table_size(self.children[0], network.shape(self.parents + self.children))
        return self.link(network, self.all_sums(network))

    def with_observed(self, network: Network, observed: Mapping[str, float], moments_only: bool = False) -> CPD | None:
        return self if self.has_factors(network) else None

    def has_factors(self, network: Network) -> bool:
        cells = math.prod(network.shape(self.parents + self.children))
        return not self.real_parents and (cells <= LARGE_TABLE or self._chain(network, LARGE_TABLE) is not None)

    def factors(self, network: Network) -> list[Factor]:
        cells = math.prod(network.shape(self.parents + self.children))
        chain = self._chain(network, min(cells // 8, MAX_CELLS)) if cells > SMALL_TABLE else None
        return chain or super().factors(network)

    def _chain(self, network: Network, most_cells: int) -> list[Factor] | None:
        """Each link is one of the values that the sum so far can have. None if it would have more cells than this."""
        addends, links = self.addends(network), chain_links(network, self.children[0], len(self.parents))
        *inputs, last = (self.parents[axis] for axis in chain_order(network, self.parents))
        grain = _SAME_SUM * (sum(abs(values).max() for values in addends.values()) or 1)
        sums, steps = np.zeros((1, self.width)), []
        for name in inputs:
            reached = (sums[:, None] + addends[name]).reshape(-1, self.width)
            _, firsts, places = np.unique(np.round(reached / grain), True, True, axis=0)
            steps.append((places.reshape(len(sums), -1), len(firsts)))
            sums, most_cells = reached[firsts], most_cells - len(reached) * len(firsts)
            if most_cells < 0:
                return None
        if len(sums) * math.prod(network.shape((last, *self.children))) > most_cells:
            return None
        factors: list[Factor] = [((links[0],), np.ones(1))]
        for name, (places, count), before, after in zip(inputs, steps, links, links[1:]):
            factors.append(((before, name, after), np.equal.outer(places, np.arange(count)).astype(float)))
        totals = self._intercept() + sums[:, None] + addends[last]
        return [*factors, ((links[-2], last, links[-1]), self.link(network, totals))]

    def parameters(self, network: Network) -> Parameters:
        return TermNumbers(self, network)

    def by_parent(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """(*parents, width) summed, for each parent, over all the others: (its states, width)."""
        axes = set(range(len(self.parents)))
        return {name: values.sum(tuple(axes - {axis})) for axis, name in enumerate(self.parents)}


class TermNumbers(Parameters):
    cpd: DiscreteAdditiveCPD

    def are_ranked(self) -> np.ndarray:
        cpd, network = self.cpd, self.network
        if not (has_factors := cpd.has_factors(network)):
            notes.warning("the terms of %s are not ranked: that needs a full table, which it does not have", cpd)
        return np.full(len(cpd.terms) * cpd.width, has_factors)

    def derivatives(self, gradients: Sequence[np.ndarray]) -> np.ndarray:
        cpd, network = self.cpd, self.network
        if len(gradients) == 1:
            return cpd.term_derivatives(network, gradients[0]).ravel()
        # A chain has merged the parents' states that give one sum, and a change to a term would part them again.
        notes.warning("the terms of %s are not ranked: that needs its full table, which is too large", cpd)
        return np.full(len(cpd.terms) * cpd.width, np.nan)

    def described(self, index: int, derivative: float) -> Parameter:
        cpd, network = self.cpd, self.network
        row, column = divmod(index, cpd.width)
        term, child = cpd.terms[row], network.variables[cpd.children[0]]
        state = child.states[column] if cpd.width > 1 else cpd.named_state(network) or ""
        role, value = term.name if term.is_own else cpd.term_noun, float(np.ravel(term.value)[column])
        states = [] if term.is_own else [network.variables[term.name].states[at] for at in term.states]
        given = {} if term.is_own else {term.name: ", ".join(states)}
        return Parameter(child.name, state, given, value, derivative, role)


def check_slope(term: Term, parent: Variable | None) -> None:
    """A parent's name alone is a slope, for which the parent needs a value."""
    if not parent or parent.is_real or term.states or parent.truths or parent.numbers:
        return
    name = clipped(parent.name)
    lacks = "has bins, and so no value" if parent.kind is Kind.BINS else "has states that are not numbers"
    raise BnError(f"a name alone is a slope, and {name} {lacks}", f"write a row for a state, as `{name}=STATE: NUMBER`")


def check_sd(term: Term) -> None:
    if isinstance(term.value, list) or not (term.value > 0 and 0 < term.value * term.value < math.inf):
        raise BnError("an sd is one number above 0, whose square a float can hold")


def require_sd(child: Variable, terms: Sequence[Term]) -> None:
    if not any(term.is_own and term.name == "sd" for term in terms):
        raise BnError(f"this table does not say how far {clipped(child.name)} strays", "add a row `sd: NUMBER`")


def state_features(term: Term, parent: Variable) -> np.ndarray:
    """What a term's coefficient is multiplied by, in each state of a discrete parent."""
    if not term.states:
        return np.array(parent.truths or parent.numbers)
    features = np.zeros(len(parent.states))
    features[list(term.states)] = 1
    return features


def real_feature(term: Term, values: np.ndarray) -> np.ndarray:
    """What a term's coefficient is multiplied by, at these values of a real parent."""
    return values if term.region is None else term.region.holds(values)
