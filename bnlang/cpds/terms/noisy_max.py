"""Noisy-MAX (Díez 1993): each cause that is present, and a leak, draws a level of the effect, and the highest wins."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, cast

import numpy as np

from bnlang.core.cpd import CPD, Factor, Mechanism
from bnlang.core.cpd.free_parameters import Parameter, Parameters
from bnlang.core.cpd.listings import LabelledArray, Listing, ProbabilityCell
from bnlang.core.cpd.parameter_draws import DrawRequest, Posterior
from bnlang.core.cpd.regression import FamilyRows, FitSums, Passes
from bnlang.core.cpd.written import Term
from bnlang.core.expressions import Values
from bnlang.core.network import Network
from bnlang.core.probabilities import check_table_size
from bnlang.core.variables import Kind, Variable
from bnlang.cpds.formulas.mechanisms import new_name
from bnlang.cpds.tabular import Counts, TabularCPD, derivatives_in_rows
from bnlang.cpds.terms.term_cpd import (
    TermCPD,
    TermEstimator,
    chain_links,
    chain_order,
    described,
    root_of_inverse,
    term_label,
)
from bnlang.errors import BnError, clipped, stated

_STEP = 1e-5  # in log-odds, for a second derivative by differences


@dataclass(frozen=True, eq=False, repr=False)
class NoisyMaxCPD(TermCPD):
    """Its arrays are by level, from none to the highest. Nothing is subtracted, so tiny numbers keep their digits."""

    kind = keyword = "noisy_max"
    own_rows = ("leak",)
    example_row = "{}=STATE: [P, P, ...]"
    has_distributions = True

    effects: tuple[np.ndarray, ...]  # for each parent, (its states, levels): what it would draw if it acted alone
    leak: np.ndarray  # (levels,)
    is_reversed: bool = False  # whether the child's first state is the highest level

    @classmethod
    def check_header(cls, child: Variable, state: int | None) -> None:
        if len(child.states) < 2:
            cause = f"the effect of a noisy-MAX has two or more states, and {described(child)}"
            raise BnError(cause, "declare them from the weakest to the strongest")
        if state not in (None, 0, len(child.states) - 1):
            mend = f"name {clipped(child.states[0])} to reverse the order, or no state"
            raise BnError("a noisy-MAX can name only its strongest state, which is the first or the last", mend)

    @classmethod
    def check_term(cls, term: Term, child: Variable, parent: Variable | None, state: int | None) -> None:
        if parent and not term.states:
            cause = "a row of a noisy-MAX is for a cause in its state, or for the leak"
            raise BnError(cause, f"write `{cls.example_row.format(clipped(parent.name))}`")

    @classmethod
    def from_terms(cls, child: Variable, parents: Sequence[Variable], state: int | None, terms: list[Term]) -> CPD:
        levels, is_reversed = len(child.states), state == 0
        check_table_size(child.name, [sum(len(parent.states) for parent in parents), levels, levels])
        effects = {parent.name: _no_effects(len(parent.states), levels) for parent in parents}
        leak = _no_effects(1, levels)[0]
        for term in terms:
            row = cls._by_level(term.value, is_reversed)
            if term.is_own:
                leak = row
            else:
                effects[term.name][term.states] = row
        return cls((child.name,), tuple(effects), tuple(effects.values()), leak, is_reversed)

    @staticmethod
    def _by_level(cell: Any, is_reversed: bool) -> np.ndarray:
        return np.array(cell[::-1] if is_reversed else cell)

    @staticmethod
    def _cell_of(row: np.ndarray, is_reversed: bool) -> Any:
        return (row[::-1] if is_reversed else row).tolist()

    def _cell(self, row: np.ndarray) -> Any:
        return self._cell_of(row, self.is_reversed)

    def posterior(self, network: Network, passes: Passes) -> Posterior:
        return NoisyLaplace(self, network, passes)

    @classmethod
    def learner(cls) -> type[TermEstimator]:
        return NoisyMaxEstimator

    def by_state(self, values: np.ndarray) -> np.ndarray:
        """From levels to states on the last axis, and back."""
        return values[..., ::-1].copy() if self.is_reversed else values

    def rows(self, network: Network) -> list[Term]:
        terms = [
            Term(parent, [state], self._cell(rows[state]))
            for parent, rows in zip(self.parents, self.effects)
            for state in _causes(rows) or [len(rows) - 1]  # every parent needs a row
        ]
        return [*terms, Term("leak", [], self._cell(self.leak), is_own=True)] if self.leak[1:].any() else terms

    def named_state(self, network: Network) -> str | None:
        return network.variables[self.children[0]].states[0] if self.is_reversed else None

    def with_new_states(self, network: Network) -> CPD | None:
        """A parent's new state is no cause."""
        if network.shape(self.children) != self.leak.shape:
            return None
        grown = zip(self.effects, network.shape(self.parents))
        effects = (np.concatenate([rows, _no_effects(size - len(rows), len(self.leak))]) for rows, size in grown)
        return replace(self, effects=tuple(effects))

    @property
    def cells(self) -> int:
        return sum(map(len, self.effects))

    @property
    def free_parameters(self) -> int:
        return len(self.active_rows) * (len(self.leak) - 1)

    @cached_property
    def active_rows(self) -> list[tuple[int | None, Term]]:
        """The leak, and then each state that is a cause, with the index of its parent."""
        causes = (
            (axis, Term(self.parents[axis], [state], self._cell(rows[state])))
            for axis, rows in enumerate(self.effects)
            for state in _causes(rows)
        )
        return [(None, Term("leak", [], self._cell(self.leak), is_own=True)), *causes]

    # For inference

    def table(self, network: Network) -> np.ndarray:
        check_table_size(self.children[0], [*map(len, self.effects), len(self.leak)])
        return self.by_state(reduce(lambda so_far, rows: highest(so_far[..., None, :], rows), self.effects, self.leak))

    def probabilities_given(self, network: Network, parents: Values) -> np.ndarray:
        drawn = (rows[parents[name]] for name, rows in zip(self.parents, self.effects))
        return self.by_state(reduce(highest, drawn, self.leak))

    def factors(self, network: Network) -> list[Factor]:
        """A chain, each of whose links is the highest level that the leak and the causes so far have drawn."""
        links, certain = chain_links(network, self.children[0], len(self.parents)), np.eye(len(self.leak))[:, None]
        factors: list[Factor] = [((links[0],), self.leak)]
        for axis, before, after in zip(chain_order(network, self.parents), links, links[1:]):
            factors.append(((before, self.parents[axis], after), highest(certain, self.effects[axis])))
        scope, values = factors.pop()
        return [*factors, (scope, self.by_state(values))]

    def mechanism(self, network: Network, changed: Set[str]) -> Mechanism:
        """The same chain, with a variable for what each row of a changed parent draws, present or not."""
        child, levels = network.variables[self.children[0]], np.arange(len(self.leak))

        def node(role: str, parents: tuple[str, ...], table: np.ndarray) -> tuple[Variable, CPD]:
            name = new_name(network, child.name, role)
            return Variable(name, Kind.DISCRETE, tuple(map(str, levels))), TabularCPD((name,), parents, table)

        axes = chain_order(network, self.parents)
        same = [axis for axis in axes if self.parents[axis] not in changed]
        rest, leak = node("other causes", (), self.leak)
        parents, effects = tuple(self.parents[axis] for axis in same), tuple(self.effects[axis] for axis in same)
        noise = [(rest, NoisyMaxCPD(leak.children, parents, effects, self.leak) if same else leak)]
        steps: list[tuple[Variable, CPD]] = []
        link, certain = rest.name, np.eye(len(levels))
        for axis in (axis for axis in axes if self.parents[axis] in changed):
            rows = self.effects[axis]
            for state in _causes(rows):
                noise.append(node(f"draw {len(noise)}", (), rows[state]))
                drawn = np.multiply.outer(np.arange(len(rows)) == state, levels)  # (the parent's states, the draw)
                inputs = (link, self.parents[axis], noise[-1][0].name)
                steps.append(node(f"link {len(steps)}", inputs, certain[np.maximum.outer(levels, drawn)]))
                link = steps[-1][0].name
        return Mechanism(noise, [*steps, (child, TabularCPD(self.children, (link,), self.by_state(certain)))])

    def parameters(self, network: Network) -> Parameters:
        return Strengths(self, network)

    # For showing and comparing

    def _shown_states(self, network: Network) -> Sequence[str]:
        """The child's states for which a cell has a number."""
        return network.variables[self.children[0]].states

    def _labelled(self, network: Network) -> tuple[list[str], np.ndarray]:
        terms = [term for _, term in (*self.active_rows[1:], self.active_rows[0])]
        values = np.reshape([term.value for term in terms], (len(terms), -1))
        return [term_label(network, term) for term in terms], values

    def listing(self, network: Network) -> Listing:
        rows: list[Any] = [(label, *map(ProbabilityCell, row)) for label, row in zip(*self._labelled(network))]
        header = ["cause", *(stated(self.children[0], state) for state in self._shown_states(network))]
        strongest = network.variables[self.children[0]].states[0 if self.is_reversed else -1]
        strengths = [[*map(self._cell, rows)] for rows in self.effects]
        fields = {"effect": strongest, "strengths": strengths, "leak": self._cell(self.leak)}
        return Listing(header, rows, len(rows), fields)

    def labelled_arrays(self, network: Network) -> dict[str, LabelledArray]:
        labels, values = self._labelled(network)
        columns = [f"{label} -> {state}" for label in labels for state in self._shown_states(network)]
        return {self.children[0]: LabelledArray({}, labels if values.shape[1] == 1 else columns, values.ravel())}


class Strengths(Parameters):
    cpd: NoisyMaxCPD

    @property
    def _levels(self) -> range:
        """The levels that are ranked. In a row of two, the higher one stands for both."""
        return range(len(self.cpd.leak) == 2, len(self.cpd.leak))

    def are_ranked(self) -> np.ndarray:
        return np.ones(len(self.cpd.active_rows) * len(self._levels), bool)

    def derivatives(self, gradients: Sequence[np.ndarray]) -> np.ndarray:
        """A cause that draws level d takes a link from level b to max(b, d)."""
        cpd, network = self.cpd, self.network
        leak, *links = (*gradients[:-1], cpd.by_state(gradients[-1]))
        levels = np.arange(len(cpd.leak))
        reached = np.maximum.outer(levels, levels)[:, None]
        by_draw = (np.take_along_axis(link, reached, -1).sum(0) for link in links)
        by_parent = dict(zip(chain_order(network, cpd.parents), by_draw))
        causes = [(axis, term.states[0]) for axis, term in cpd.active_rows if axis is not None]
        rows = np.array([cpd.leak, *(cpd.effects[axis][state] for axis, state in causes)])
        gradient = np.array([leak, *(by_parent[axis][state] for axis, state in causes)])
        return derivatives_in_rows(rows, gradient)[:, self._levels].ravel()

    def described(self, index: int, derivative: float) -> Parameter:
        cpd, network = self.cpd, self.network
        row, place = divmod(index, len(self._levels))
        (axis, term), level, child = cpd.active_rows[row], self._levels[place], cpd.children[0]
        state = network.variables[child].states[-1 - level if cpd.is_reversed else level]
        if axis is None:
            return Parameter(child, state, {}, float(cpd.leak[level]), derivative, "leak")
        given = {term.name: network.variables[term.name].states[term.states[0]]}
        return Parameter(child, state, given, float(cpd.effects[axis][term.states[0], level]), derivative, "strength")


def strongest_first(cpd: CPD) -> tuple[list[np.ndarray], np.ndarray] | None:
    """For a format that has noisy-MAX: the `effects` and the `leak` by state, if it is one with the strongest first."""
    if not (isinstance(cpd, NoisyMaxCPD) and cpd.is_reversed):
        return None
    return [rows[:, ::-1] for rows in cpd.effects], cpd.leak[::-1]


def highest(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distribution of the higher of two independent levels. The last axis has the levels, and others broadcast."""
    return first * second.cumsum(-1) + _below(first) * second


def _below(levels: np.ndarray) -> np.ndarray:
    below = np.zeros(levels.shape)
    levels[..., :-1].cumsum(-1, out=below[..., 1:])
    return below


def _causes(rows: np.ndarray) -> list[int]:
    return np.flatnonzero(rows[:, 1:].any(1)).tolist()


def _no_effects(count: int, levels: int) -> np.ndarray:
    return np.eye(1, levels).repeat(count, 0)


class NoisyMaxEstimator(TermEstimator[Counts]):
    """EM on what each cause drew, which is never observed. The counts are (1 + causes, levels), with the leak first."""

    start_is_best = False

    @cached_property
    def causes(self) -> list[tuple[int, int]]:
        """Pairs of a parent's index and a state's. Every state is a cause except `no`, or else except the first."""
        causes = []
        for axis, parent in enumerate(self.parents):
            absent = parent.truths.index(0) if parent.truths else 0
            causes += [(axis, state) for state in range(len(parent.states)) if state != absent]
        return causes

    @property
    def statistic_shape(self) -> tuple[int, ...]:
        return 1 + len(self.causes), len(self.child.states)

    def start(self, passes: Passes) -> Counts:
        rows, levels = self.statistic_shape
        return Counts(np.tile(100.0 * np.append(levels * rows, np.ones(levels - 1)), (rows, 1)))

    def _draws(self, statistic: Counts) -> np.ndarray:
        """No draw is quite ruled out, or it could never come back."""
        return np.maximum(self.prior.smooth(statistic.values), 1e-30)

    def sums(self, statistic: Counts, cases: FamilyRows) -> FitSums:
        draws = self._draws(statistic)
        return cases.summed(lambda chunk: self.expected_draws(draws, chunk), len(draws))

    def expected_draws(self, draws: np.ndarray, cases: FamilyRows) -> FitSums:
        """The effect is at a level if every draw is at most that level, and not every draw is below it."""
        present = np.ones((len(draws), len(cases.weights)))
        for row, (axis, state) in enumerate(self.causes, 1):
            present[row] = cases.columns[axis] == state
        levels = len(draws.T) - 1 - cases.columns[-1] if self.state == 0 else cases.columns[-1]
        at_most, counts, log_likelihood = draws.cumsum(1), np.zeros(draws.shape), 0.0
        for level in np.unique(levels).tolist():
            rows, weights = present[:, levels == level], cases.weights[levels == level]
            log_likelihood += weights @ (np.log(at_most[:, level]) @ rows)
            if not level:
                counts[:, 0] += rows @ weights
                continue
            gaps = np.log1p(draws[:, level] / at_most[:, level - 1])
            reached = -np.expm1(-gaps @ rows)  # the chance that a draw is at the level, given that none is above it
            log_likelihood += weights @ np.log(reached)
            hits = draws[:, level] / at_most[:, level] * (rows @ (weights / reached))
            misses = np.maximum(rows @ weights - hits, 0)
            counts[:, level] += hits
            counts[:, :level] += draws[:, :level] * (misses / at_most[:, level - 1])[:, None]
        return FitSums(float(log_likelihood), Counts(counts))

    def improved(self, statistic: Counts, parts: Counts) -> Counts:
        return parts

    def log_prior(self, statistic: Counts) -> float:
        return self.prior.pseudocount(statistic.values.size) * float(np.log(self._draws(statistic)).sum())

    def units(self, statistic: Counts, case: float) -> Counts:
        return Counts((statistic.n[:, None] + case).repeat(len(self.child.states), -1))

    def fit(self, statistic: Counts) -> CPD:
        kind = cast(type[NoisyMaxCPD], self.kind)
        leak, *cells = (kind._cell_of(row, self.state == 0) for row in self._draws(statistic))
        terms = [Term(self.parents[axis].name, [state], cell) for (axis, state), cell in zip(self.causes, cells)]
        return self.learned([*terms, Term("leak", [], leak, is_own=True)], float(statistic.n[0]))


class NoisyLaplace(Posterior):
    """Laplace's approximation in each row's log-odds against level 0, in which the fit is the posterior's mode.

    The gradient there is EM's expected counts less the fitted ones (Fisher's identity), and its differences give the
    information, which allows for the draws of the causes being unobserved.
    """

    cpd: NoisyMaxCPD

    def __init__(self, cpd: NoisyMaxCPD, network: Network, passes: Passes) -> None:
        super().__init__(cpd, network)
        estimator = NoisyMaxEstimator(cpd, network)
        self._causes = estimator.causes
        fitted = np.array([cpd.leak, *(cpd.effects[axis][state] for axis, state in self._causes)])
        self._logs = np.log(np.maximum(fitted, 1e-12))
        size = fitted[:, 1:].size
        trials = self._rows(_STEP * np.eye(size + 1, size, -1))  # the fit, and then a step along each log-odds

        def expected(cases: FamilyRows) -> Counts:
            distinct, places = np.unique(np.array(cases.columns), axis=1, return_inverse=True)
            merged = FamilyRows(list(distinct), np.bincount(places.ravel(), cases.weights))
            return Counts(np.array([estimator.expected_draws(rows, merged).parts.values for rows in trials]))

        counts = passes(expected).values + network.prior.pseudocount(fitted.size)
        gradients = (counts - counts.sum(-1, keepdims=True) * trials)[..., 1:].reshape(size + 1, size)
        information = (gradients[0] - gradients[1:]) / _STEP
        self._root = root_of_inverse(information / 2 + information.T / 2)

    def _rows(self, steps: np.ndarray) -> np.ndarray:
        """(..., 1 + causes, levels), after these changes to the log-odds."""
        logs = np.zeros(steps.shape[:-1] + self._logs.shape) + self._logs
        logs[..., 1:] += steps.reshape(logs[..., 1:].shape)
        odds = np.exp(logs - logs.max(-1, keepdims=True))
        return odds / odds.sum(-1, keepdims=True)

    def cells(self, observed: Mapping[str, float]) -> float:
        return super().cells(observed) + self._logs.size

    def draw(self, draws: DrawRequest) -> CPD:
        cpd, rows = self.cpd, self._rows(draws.rng.standard_normal((*draws.shape, len(self._root))) @ self._root.T)
        table, effects = rows[..., 0, :], [np.zeros(draws.shape + one.shape) + one for one in cpd.effects]
        for row, (axis, state) in enumerate(self._causes, 1):
            effects[axis][..., state, :] = rows[..., row, :]
        if not draws.axis:
            return replace(cpd, effects=tuple(effects), leak=table)
        for name, effect in zip(cpd.parents, effects):
            effect = np.expand_dims(effect, tuple(range(1, table.ndim - 1)))
            seen = draws.observed.get(name)
            table = highest(table[..., None, :], effect) if seen is None else highest(table, effect[..., int(seen), :])
        return TabularCPD(cpd.children, draws.parents(cpd.parents), table[..., ::-1] if cpd.is_reversed else table)
