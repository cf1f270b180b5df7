"""The interface of a conditional probability distribution (CPD), which the manual calls a table.

Each kind of CPD is a file in `bnlang.cpds`. It describes itself in plain data, so that inference, printing and
comparing need not know which kinds there are. The arrays in a CPD are never written to.

The other modules here each define what one optional part of the interface returns.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from bnlang.core.cpd.estimators import Cases, Estimator
from bnlang.core.cpd.free_parameters import Parameters
from bnlang.core.cpd.listings import LabelledArray, Listing
from bnlang.core.cpd.parameter_draws import Posterior
from bnlang.core.cpd.written import Written
from bnlang.core.expressions import Values
from bnlang.core.normals import Normals
from bnlang.core.variables import Kind, Variable
from bnlang.errors import BnError, clipped

if TYPE_CHECKING:
    from bnlang.core.cpd.regression import Passes
    from bnlang.core.network import Network


# A conditional distribution of the last variable given the others: their names, and an array with an axis for each.
Factor = tuple[tuple[str, ...], np.ndarray]


class Origin(NamedTuple):
    """The statement that a CPD came from. It is kept if it has a formula or names a constant, which numbers lose."""

    text: str  # as written
    constants: frozenset[str]  # those that it names
    reread: Callable[[Mapping[str, float]], CPD]  # the CPD under other values of the model's constants
    is_definition: bool = False  # `x := ...`
    gives_domain: bool = False  # whether the formula, and no `var` statement, decides the child's kind and states


class ClosedForm(NamedTuple):
    """What can be worked out of the child's distribution without drawing it. Functions give a value for each row."""

    has_density: bool = False  # whether `log_density` works: not for a real child that is a formula of several draws
    # log P(child RELATION number), for `<`, `<=`, `>` and `>=`. It keeps its digits far into the tail.
    log_tail: Callable[[Network, Values, str, float], np.ndarray] | None = None
    mean_and_sd: Callable[[Network, Values], tuple[Any, Any]] | None = None  # if it is normal whatever its parents are
    point_masses: Sequence[float] = ()  # the numbers that a real child can take for certain, in rising order
    # The real parents through which alone its values are continuous: none for `floor(x)`. None if it draws such values.
    continuous_in: Sequence[str] | None = None


class Mechanism(NamedTuple):
    """A CPD as a function of its parents and of noise, which is the same in a counterfactual world."""

    noise: Sequence[tuple[Variable, CPD]]
    steps: Sequence[tuple[Variable, CPD]]  # functions of the parents, the noise and earlier steps; the children last
    is_residual: bool = False  # whether the noise is worked out from the children, which then keep their density


@dataclass(frozen=True, eq=False, repr=False)
class CPD:
    """P(children | parents). Only a joint normal has several children.

    A discrete kind needs only `table` and `written`: the defaults treat it as that full table. A real kind needs
    `draw` in place of `table`. Every other method is a faster way, or serves the one feature that its section names.
    """

    kind: ClassVar[str]  # its name in JSON
    role: ClassVar[str] = "chance"  # or in an influence diagram, "decision" or "utility"
    keyword: ClassVar[str] = ""  # the word between the header and the rows in a model's text, if it has one
    is_real: ClassVar[bool] = False  # whether the children are real or text, so that it has no `factors`
    is_missing: ClassVar[bool] = False  # whether it has no numbers yet
    takes_real_parents: ClassVar[bool] = False  # even where its child is discrete

    children: tuple[str, ...]
    parents: tuple[str, ...]
    real_parents: tuple[str, ...] = field(default=(), kw_only=True)  # in the order of `parents`
    fixed: bool = field(default=False, kw_only=True)  # marked `fixed`, so that learning leaves it alone
    origin: Origin | None = field(default=None, kw_only=True)  # if it has one, learning leaves it alone too

    def __repr__(self) -> str:
        return f"P({', '.join(self.children)}{' | ' if self.parents else ''}{', '.join(self.parents)})"

    @property
    def discrete_parents(self) -> tuple[str, ...]:
        real = set(self.real_parents)
        return tuple(parent for parent in self.parents if parent not in real)

    @property
    def is_defined(self) -> bool:
        """Whether it is a utility or is written with `:=`, so that its child needs no column."""
        return self.role == "utility" or (self.origin is not None and self.origin.is_definition)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same numbers for other variables, which have the same states. A name that is left out stays."""
        other = object.__new__(type(self))
        for key in self.__dataclass_fields__.keys() & vars(self).keys():
            vars(other)[key] = vars(self)[key]
        for key in ("children", "parents", "real_parents"):
            vars(other)[key] = tuple([names.get(name, name) for name in getattr(self, key)])
        return other

    # What a new kind must have

    def table(self, network: Network) -> np.ndarray:
        """The full table, with axes for the parents and then the child. Raises `TooLarge` where that does not fit."""
        raise NotImplementedError

    def written(self, network: Network) -> Written:
        """Its rows for the printer, such that reading them back changes no bit."""
        raise NotImplementedError

    # For exact inference, which takes discrete factors and linear Gaussians

    def factors(self, network: Network) -> list[Factor]:
        """Factors whose product, summed over any helper variables, is the full table.

        Each defines its last variable from the parents and earlier helpers, and the last one defines the child.
        """
        return [(self.parents + self.children, self.table(network))]

    @property
    def is_linear_gaussian(self) -> bool:
        """Whether it has `densities`."""
        return False

    def densities(self, network: Network, parent_means: np.ndarray, parent_variances: np.ndarray) -> Normals:
        """A linear Gaussian's normals, given each real parent's overall mean and variance. `Network` caches them."""
        raise NotImplementedError

    def with_observed(self, network: Network, observed: Mapping[str, float], moments_only: bool = False) -> CPD | None:
        """A CPD that has `factors` or `densities`, and agrees with this one at these values of some variables.

        That is itself, if it has them already. For `moments_only`, a constant counts as a normal whose sd is 0.
        """
        return self if self.is_linear_gaussian or not (self.is_real or self.real_parents) else None

    # For rows of the parents' values, as in sampling

    def probabilities_given(self, network: Network, parents: Values) -> np.ndarray:
        """A discrete child's distribution: (*rows, states)."""
        return self.table(network)[tuple(parents[name] for name in self.parents)]

    def log_density(self, network: Network, parents: Values, value: Any) -> np.ndarray:
        """(*rows): the log of a real child's density at a value, or of a discrete child's probability of a state."""
        rows = self.probabilities_given(network, parents)
        shape = np.broadcast_shapes(rows.shape[:-1], np.shape(value))
        rows, states = np.broadcast_to(rows, (*shape, rows.shape[-1])), np.broadcast_to(value, shape)[..., None]
        with np.errstate(divide="ignore"):
            return np.log(np.take_along_axis(rows, states, -1)[..., 0])

    @property
    def closed_form(self) -> ClosedForm:
        return ClosedForm(has_density=not self.is_real)

    @property
    def uniform_count(self) -> int:
        """How many uniform numbers `draw` takes for each row. It is 0 for a function of the parents."""
        return 1

    def draw(self, network: Network, parents: Values, uniforms: np.ndarray) -> np.ndarray:
        """For a real child: (*rows), from `uniforms` in (0, 1), which are (*rows, uniform_count).

        Each goes through a quantile function, so a sampler may stratify or tilt them. A negative one, -u, stands for
        1 - u, which keeps the digits of the upper tail.
        """
        raise NotImplementedError

    # For counterfactuals

    def is_certain(self, network: Network, known: Mapping[str, float]) -> bool:
        """Whether the parents leave the child no choice, wherever the `known` ones have these values."""
        if self.is_real or self.real_parents:
            return not self.uniform_count
        states: dict[str, Any] = {name: int(known[name]) for name in self.parents if name in known}
        factors = self.factors(network)
        rows = (values[tuple(states.get(name, slice(None)) for name in scope)] for scope, values in factors)
        return all(np.count_nonzero(row) * row.shape[-1] == row.size for row in rows)

    def mechanism(self, network: Network, changed: Set[str]) -> Mechanism | None:
        """Its structural equation, or None if it does not say what the child would be had these parents differed."""
        return None

    # For sensitivity analysis

    def parameters(self, network: Network) -> Parameters | None:
        return None

    # For learning, and for intervals

    @property
    def is_learnable(self) -> bool:
        return self.role == "chance" and not (self.fixed or self.origin)

    @property
    def estimator(self) -> type[Estimator] | None:
        """How it is learned. Where a learnable CPD names none, its children's kind picks one."""
        return None

    def with_new_states(self, network: Network) -> CPD | None:
        """A CPD that is not learnable, once the data has added states. None if those would need new numbers."""
        return None

    @property
    def cases(self) -> Cases | None:
        """What it keeps of its data. None if a person wrote all of its numbers, which are then certain."""
        return None

    def posterior(self, network: Network, passes: Passes) -> Posterior:
        """The posterior of a learned CPD's parameters. If it counts its cases, `passes` may be over simulated ones."""
        raise NotImplementedError

    # For saving, showing and comparing

    def named_state(self, network: Network) -> str | None:
        """The state that its header names, as in `P(alarm=yes | ...)`, where that is part of its meaning."""
        return None

    def listing(self, network: Network) -> Listing | None:
        """What `show` prints, or None if the full table says it best."""
        return None

    def labelled_arrays(self, network: Network) -> dict[str, LabelledArray]:
        """Its numbers by child, for `diff`."""
        (child,) = self.children
        return {
            child: LabelledArray(network.states(self.parents), network.variables[child].states, self.table(network))
        }

    @property
    def cells(self) -> int:
        """How much it counts towards the limit on the size of a model's tables."""
        return 0

    @property
    def free_parameters(self) -> int:
        return 0


class UnlearnedCPD(CPD):
    """`P(x | a) = ?`, or a variable with edges and no table: the place of a CPD that learning is to fill in."""

    kind = "missing"
    is_missing = True

    def table(self, network: Network) -> np.ndarray:
        mend = "write it, or learn it from data with `bnlang learn`"
        raise BnError(f"{clipped(self.children[0])} has no table yet", mend)

    def written(self, network: Network) -> None:
        return None

    def labelled_arrays(self, network: Network) -> dict[str, LabelledArray]:
        return {}


def unlearned(cpd: CPD) -> CPD:
    """What asks learning for a CPD like this one. One with a keyword stays: its keys are used, and its numbers not."""
    return cpd if cpd.keyword else UnlearnedCPD(cpd.children, cpd.parents)


def accepts(kind: CPD | type[CPD], children: Sequence[Variable], parent: Variable) -> bool:
    """In most kinds, a real parent needs a single child that is real, or that learning may yet find to be."""
    if not parent.is_real or kind.takes_real_parents:
        return True
    return not kind.keyword and len(children) == 1 and children[0].kind in (Kind.REAL, Kind.OPEN)


def check_parent(kind: CPD | type[CPD], children: Sequence[Variable], parent: Variable) -> None:
    if accepts(kind, children, parent):
        return
    name = clipped(parent.name)
    if kind.keyword:
        mend = f"declare `var {name} in bins [CUT, ...]`, or use `logistic`"
        raise BnError(f"the parents in a {kind.keyword} table are discrete, and {name} is real", mend)
    if len(children) > 1:
        mend = "make it a member of the table, or write a table for each member"
        raise BnError(f"a joint table has discrete parents, and {name} is real", mend)
    cause = f"{name} is real, so it cannot be a parent of {clipped(children[0].name)}, which is discrete"
    bins = f"`var {name} in bins 5` to learn its table, or `in bins [CUT, ...]` to write a probability for each bin"
    raise BnError(cause, f"make this table `logistic`; or declare {bins}")
