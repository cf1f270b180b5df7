"""What the kinds with few parameters share: a row for each parent in the text, and a chain of small factors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, cast

import numpy as np

from bnlang.core import CPD, Network, UnlearnedCPD, Variable
from bnlang.core.cpd import check_parent
from bnlang.core.cpd.estimators import Cases, S
from bnlang.core.cpd.regression import RegressionEstimator
from bnlang.core.cpd.written import LEARNED_FROM, Term, TermRows
from bnlang.errors import clipped, counted, stated

_LEAST_PRECISION = 0.01  # of a log-odds about which neither the data nor the prior says anything


@dataclass(frozen=True, eq=False, repr=False)
class TermCPD(CPD):
    """Written as `P(x | a, b) KEYWORD { TERM ... }`.

    A new kind sets `kind`, `keyword` and `example_row`, and has `from_terms`, `rows` and `table`. The rest is optional.
    The checker resolves the names and numbers in the rows, and places any `BnError` that these methods raise.
    """

    own_rows: ClassVar[tuple[str, ...]] = ()  # the names of its rows that are about no parent, such as `leak`
    example_row: ClassVar[str]  # for advice, with {} for a parent's name
    has_distributions: ClassVar[bool] = False  # whether each cell is a distribution over the child's states
    terms_add: ClassVar[bool] = False  # whether every matching row counts. If not, a state's first row wins

    learned_from: float | None = field(default=None, kw_only=True)  # so many cases; None if a person wrote it

    @classmethod
    def check_header(cls, child: Variable, state: int | None) -> None:
        """Raise if this kind cannot be for such a child. `state` is the one that the header names."""

    @classmethod
    def check_term(cls, term: Term, child: Variable, parent: Variable | None, state: int | None) -> None:
        """Raise if this kind cannot have such a row. `parent` is None in one of the kind's own rows."""

    @classmethod
    def from_terms(cls, child: Variable, parents: Sequence[Variable], state: int | None, terms: list[Term]) -> CPD:
        """The inverse of `rows`. Each parent has a term."""
        raise NotImplementedError

    @property
    def is_learnable(self) -> bool:
        return self.learned_from is not None and super().is_learnable

    @property
    def cases(self) -> Cases | None:
        return None if self.learned_from is None else Cases(self.learned_from)

    @classmethod
    def learner(cls) -> type[TermEstimator] | None:
        """How `KEYWORD = ?` is learned, if it can be."""
        return None

    @property
    def estimator(self) -> type[TermEstimator] | None:
        return self.learner()

    def rows(self, network: Network) -> list[Term]:
        raise NotImplementedError

    def written(self, network: Network) -> TermRows:
        learned = [] if self.learned_from is None else [Term(LEARNED_FROM, [], self.learned_from, is_own=True)]
        return TermRows(self.rows(network) + learned, (*self.own_rows, LEARNED_FROM))


@dataclass(frozen=True, eq=False, repr=False)
class TermRequest(UnlearnedCPD):
    """`P(x | a, b) KEYWORD = ?`."""

    takes_real_parents = True  # its estimator asks the kind

    requested: type[TermCPD]
    label: str | None = None  # of the state that the header names

    @property
    def keyword(self) -> str:  # type: ignore[override]
        return self.requested.keyword

    def named_state(self, network: Network) -> str | None:
        return self.label

    @property
    def estimator(self) -> type[TermEstimator] | None:
        return self.requested.learner()


class TermEstimator(RegressionEstimator[S]):
    """Learns a `TermRequest`, or learns again a table that came from one."""

    def __init__(self, cpd: CPD, network: Network, confidence: float | None = None) -> None:
        super().__init__(cpd, network, confidence)
        self.kind = cpd.requested if isinstance(cpd, TermRequest) else cast(type[TermCPD], type(cpd))
        *self.parents, self.child = (network.variables[name] for name in self.columns)
        self._label = cpd.named_state(network)
        if not cpd.is_missing:
            self.update_obstacle = f"a {cpd.keyword} table does not keep the statistics of its data"
        if all(variable.has_domain for variable in (*self.parents, self.child)):
            self.kind.check_header(self.child, self.state)
            for parent in self.parents:
                check_parent(self.kind, [self.child], parent)

    @property
    def state(self) -> int | None:
        """The one that the header names."""
        return None if self._label is None else self.child.index(self._label)

    def learned(self, terms: list[Term], cases: float) -> CPD:
        cases = float(f"{cases:.12g}")  # the weights of a row's completions add up to its own only roughly
        cpd = cast(TermCPD, self.kind.from_terms(self.child, self.parents, self.state, terms))
        return replace(cpd, learned_from=cases)


def described(child: Variable) -> str:
    """`x is real` or `x has 3 states`, for a message."""
    return f"{clipped(child.name)} {'is real' if child.is_real else 'has ' + counted(len(child.states), 'state')}"


def term_label(network: Network, term: Term) -> str:
    """A row's key, for a reader."""
    if term.region is not None:
        return term.region.text(term.name)
    states = [network.variables[term.name].states[index] for index in term.states]
    if len(states) > 1:
        return f"{term.name} in {{{', '.join(states)}}}"
    if states:
        return stated(term.name, states[0])
    return f'"{term.name}"' if term.name in ("intercept", "sd", "leak") and not term.is_own else term.name


def chain_order(network: Network, inputs: Sequence[str]) -> list[int]:
    """The indices of the inputs, in the order declared.

    When all chains take their inputs in one order, k chains over the same inputs need a table of only 2^k cells.
    """
    positions = network.positions
    return sorted(range(len(inputs)), key=lambda index: positions[inputs[index]])


def chain_links(network: Network, child: str, helpers: int) -> list[str]:
    """Names for this many helper variables, which no variable of the network has, and then the child's."""
    stem = f"{child}'"
    while any(f"{stem}{link}" in network.variables for link in range(helpers)):
        stem += "'"
    return [*(f"{stem}{link}" for link in range(helpers)), child]


def root_of_inverse(precision: np.ndarray) -> np.ndarray:
    """For Laplace's approximation: the matrix that turns standard normal draws into ones of this precision."""
    values, vectors = np.linalg.eigh(precision)
    return vectors / np.sqrt(np.maximum(values, _LEAST_PRECISION))
