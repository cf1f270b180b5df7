"""CPDs that are neither tables nor linear Gaussian. At given values of its real parents, each is one more likelihood.

A threshold on an unobserved real variable has a closed form too, from that variable's cdf. Whatever else is unobserved
here has to be drawn, and `NeedsDraws` names it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bnlang.core import Kind
from bnlang.core.expressions import ROUNDING, grid
from bnlang.cpds.formulas.point_masses import has_mass_at
from bnlang.cpds.words import WordsCPD
from bnlang.errors import BnError, clipped
from bnlang.inference.execution.underflow import logs_of
from bnlang.inference.gaussian.equations import Equations
from bnlang.inference.gaussian.groups import Group
from bnlang.inference.gaussian.likelihoods import Likelihood, of_reals
from bnlang.inference.lowering import Lowered
from bnlang.inference.policy import NeedsDraws

_SAME_VALUE = 1e-6  # relative: an observed function of observed variables is typed with only so many digits


class Known(NamedTuple):
    states: Collection[str]  # discrete variables that are observed in every row
    values: Collection[str]  # and real ones
    measured: Collection[str]  # real variables that are observed in any row
    asked: str = ""  # real variables whose own distributions are wanted
    needs_moments: bool = False  # of every normal variable, for EM


class Pointwise:
    """One CPD, over its child and its discrete parents that are not known."""

    has_zeros = True
    fixed_cells = 0
    cuts: tuple[float, ...] = ()  # of a threshold

    def __init__(self, lowered: Lowered, owner: str, family: str, known_states: Collection[str]) -> None:
        self.lowered, self.owner, self.cpd = lowered, owner, lowered.network.tables[lowered.variables[owner].name]
        self.reals = [member for member in family if member in lowered.reals]
        self.known_switches = "".join(
            [member for member in family if member in lowered.sizes and member in known_states]
        )
        self.scope = "".join([member for member in family if member in lowered.sizes and member not in known_states])
        self.shape = tuple(lowered.sizes[member] for member in self.scope)
        self.row_cells = 4 * math.prod(self.shape) * (1 if owner in self.scope else min(lowered.sizes.get(owner, 1), 8))

    def row_logs(self, states: Mapping[str, Any], values: Mapping[str, Any], rows: int) -> np.ndarray:
        axes = self.scope.removesuffix(self.owner)
        known = {axis: states[..., None] for axis, states in grid(axes, self.shape[: len(axes)]).items()}
        known |= {one: states[one] for one in self.known_switches}
        known |= {real: values[real] for real in self.reals if real in values}
        shape = (*self.shape[: len(axes)], rows)
        if self.owner in self.lowered.reals:
            return np.array(np.broadcast_to(self._densities(known), shape)).reshape(-1, rows)
        if self.owner in known and not self.cuts:
            logs = self.cpd.log_density(self.lowered.network, self.lowered.inputs(self.cpd, known), known[self.owner])
            return np.array(np.broadcast_to(logs, shape)).reshape(-1, rows)
        logs = np.broadcast_to(self.state_logs(known), (*shape, self.lowered.sizes[self.owner]))
        if self.owner in self.scope:
            return np.array(np.moveaxis(logs, -1, -2), order="C").reshape(-1, rows)
        return logs[..., np.arange(rows), known[self.owner]].reshape(-1, rows)

    def state_logs(self, known: Mapping[str, Any]) -> np.ndarray:
        """(..., states)."""
        return logs_of(self.cpd.probabilities_given(self.lowered.network, self.lowered.inputs(self.cpd, known)))

    def _densities(self, known: dict[str, Any]) -> np.ndarray:
        is_missing = np.isnan(value := known[self.owner])
        if is_missing.all():
            return np.zeros(())
        if is_missing.any():
            known[self.owner] = np.where(is_missing, np.nanmax(value), value)
        return np.where(is_missing, 0.0, log_density(self.lowered, self.owner, known))


class Text(Pointwise):
    """An observed text. An empty one has the likelihood 1, so missing cells need no care."""

    cpd: WordsCPD

    def __init__(self, lowered: Lowered, owner: str, family: str, known_states: Collection[str]) -> None:
        super().__init__(lowered, owner, family, known_states)
        self.row_cells += math.prod(self.cpd.counts.shape[:-1])

    def having(self, cpd: Any) -> Text:
        other = copy(self)
        other.cpd = cpd
        return other

    def expected_counts(self, states: Mapping[str, Any], bags: Any, posterior: np.ndarray) -> np.ndarray:
        """Shaped like the table, from each row's weight on each configuration of the scope."""
        shape = self.cpd.counts.shape
        known = {axis: codes[..., None] for axis, codes in grid(self.scope, self.shape).items()}
        known |= {one: states[one] for one in self.known_switches}
        weights = np.zeros((len(bags), math.prod(shape[:-1])))
        rows = self.cpd.row_indices(self.lowered.inputs(self.cpd, known))
        weights[np.arange(len(bags)), rows] = posterior.reshape(*self.shape, -1)
        counts = np.zeros((shape[-1] + 1, weights.shape[1]))
        counts[self.cpd.places(bags.words)] = bags.counts.T @ weights
        return counts[:-1].T.reshape(shape)

    def _densities(self, known: dict[str, Any]) -> np.ndarray:
        return self.cpd.log_density(self.lowered.network, self.lowered.inputs(self.cpd, known), known[self.owner])


class Threshold(Pointwise):
    """A real variable's piece of the line, given its value or else its parents."""

    _nearest = 0.0

    def __init__(self, lowered: Lowered, owner: str, family: str, known_states: Collection[str]) -> None:
        super().__init__(lowered, owner, family, known_states)
        self._real, self.cuts = lowered.symbols[self.cpd.parents[0]], lowered.variables[owner].cuts
        self._source = None if self._real in family or not lowered.varies(self._real) else lowered.reals[self._real]

    def relaxed(self, nearest: float) -> Threshold:
        """One for which this share of the rows, those that come closest to an interval, lie in that one as well."""
        other = copy(self)
        other._nearest = nearest
        return other

    def values(self, known: Mapping[str, Any]) -> Any:
        """The real variable's, or None if it is random."""
        lowered, source = self.lowered, self._source
        if source is None:
            return lowered.inputs(self.cpd, known)[self.cpd.parents[0]]
        inputs = lowered.inputs(source, known)
        return None if source.uniform_count else source.draw(lowered.network, inputs, np.zeros(0))

    def state_logs(self, known: Mapping[str, Any]) -> np.ndarray:
        network, source = self.lowered.network, self._source
        if (values := self.values(known)) is not None:
            chances = self.cpd.probabilities_given(network, {self.cpd.parents[0]: values})
            if self._nearest and np.ndim(values):
                ends, column = np.array([-np.inf, *self.cuts, np.inf]), np.nan_to_num(values)[..., None]
                distances = np.maximum(ends[:-1] - column, column - ends[1:])
                chances[..., ::2][distances < np.quantile(distances, self._nearest, -2, keepdims=True)] = 1
            return np.where(np.isnan(values)[..., None], np.nan, logs_of(chances))
        log_tail = source and source.closed_form.log_tail
        assert source and log_tail
        inputs = self.lowered.inputs(source, known)
        return _log_shares(self.cuts, partial(log_tail, network, inputs))


class GaussianThreshold:
    """A group of normal variables, together with the piece of the line that one unobserved member lies in."""

    has_zeros = True

    def __init__(self, group: Group, real: str, piece: str, cuts: Sequence[float]) -> None:
        self._group, self._real, self._cuts = group, real, cuts
        self.scope, self.shape = group.scope + piece, (*group.shape, 2 * len(cuts) + 1)
        self.reals, self.known_switches = group.reals, group.known_switches
        self.row_cells, self.fixed_cells = group.row_cells + 8 * math.prod(self.shape), group.fixed_cells

    def row_logs(self, states: Mapping[str, Any], values: Mapping[str, Any], rows: int) -> np.ndarray:
        from scipy.special import log_ndtr

        group, real = self._group, self._real
        centred, logs = group.centred(values, rows), np.empty((group.configurations, self.shape[-1], rows))
        for alike, known in group.patterns(states, centred):
            integral = group.solve(known, centred[:, alike])
            means, sds = integral.means[real], np.sqrt(integral.covariance(real)[:, 0])

            def log_tail(relation: str, cut: float, means: Any = means, sds: Any = sds) -> np.ndarray:
                return log_ndtr((cut - group.centres[real] - means) / (sds if "<" in relation else -sds))

            logs[..., alike] = _log_shares(self._cuts, log_tail).swapaxes(1, 2) + integral.logs[:, None]
        return logs.reshape(-1, rows)


def _log_shares(cuts: Sequence[float], log_tail: Callable[[str, float], np.ndarray]) -> np.ndarray:
    """(..., pieces): the log probability of each. It is a difference in the nearer tail, to keep its digits."""

    def tails(relations: tuple[str, str], first: float, last: float) -> np.ndarray:
        inner = [log_tail(relation, cut) for cut in cuts for relation in relations]
        return np.stack(np.broadcast_arrays(first, *inner, last), -1)

    below, above = tails(("<", "<="), -np.inf, 0.0), tails((">=", ">"), 0.0, -np.inf)
    is_low = below[..., 1:] < above[..., :-1]
    outer, inner = (
        np.where(is_low, below[..., 1:], above[..., :-1]),
        np.where(is_low, below[..., :-1], above[..., 1:]),
    )
    with np.errstate(all="ignore"):
        return np.where(outer == -np.inf, outer, outer + np.log(-np.expm1(np.minimum(inner - outer, 0))))


def log_density(lowered: Lowered, real: str, known: Mapping[str, Any]) -> np.ndarray:
    """Given its parents. For a function of them it is 0 where the value is that function's, and else -inf."""
    cpd, network, value = lowered.reals[real], lowered.network, known[real]
    inputs = lowered.inputs(cpd, known)
    if real in lowered.functions:
        gap = abs(cpd.draw(network, inputs, np.zeros(0)) - value)
        # Draws are compared with a point mass too, and those that only come near a large one must not count.
        scale = np.where(has_mass_at(network, cpd.children[0], value), np.minimum(abs(value), 1), abs(value))
        is_same = gap <= np.maximum(_SAME_VALUE * scale, ROUNDING * abs(value))
        return np.where(is_same, 0.0, np.where(np.isnan(gap), np.nan, -np.inf))
    if not cpd.closed_form.has_density:
        raise no_density(lowered, real, "has a formula with no density that can be worked out")
    logs = cpd.log_density(network, inputs, value)
    if (logs == np.inf).any():
        raise no_density(lowered, real, "has an infinite density at the edge of its range")
    return logs


def no_density(lowered: Lowered, real: str, reason: str) -> BnError:
    name = clipped(lowered.variables[real].name)
    cause = f"{name} {reason}, so that exact value of it cannot be evidence"
    return BnError(cause, f"give a range, as in `{name} > 1.9, {name} < 2.1`, or add a measurement of it with noise")


def likelihoods_of(
    lowered: Lowered, owners: str, equations: Mapping[str, Equations], known: Known, most_cells: int
) -> list[Likelihood]:
    """The CPDs of these variables that have no factors. None may have more than so many cells in a row."""

    def of_normals(reals: list[str]) -> list[Likelihood]:
        measured = () if known.needs_moments else known.measured
        return of_reals(lowered, reals, equations, known.states, measured, known.values)

    if not (lowered.general or lowered.functions):
        return of_normals([owner for owner in owners if owner in lowered.reals])
    sorter = _Sorter(lowered, owners, known, most_cells)
    found = [*sorter.pointwise, *map(sorter.with_threshold, of_normals(sorter.normals))]
    if sorter.needed:
        names = [lowered.variables[one].name for one in sorter.needed if one not in lowered.helpers]
        name = clipped(next((one for one in names if not one.startswith("what ")), names[0]))
        cause = f"this has no exact answer while {name} is unobserved"
        raise NeedsDraws(cause, [f"give {name} a value", "ask with P, which gives an estimate"], "".join(sorter.needed))
    return found


class _Sorter:
    """Which CPDs are normal, which are worked out pointwise, and which variables stand in the way of that."""

    def __init__(self, lowered: Lowered, owners: str, known: Known, most_cells: int) -> None:
        self._lowered, self._known, self._most_cells = lowered, known, most_cells
        self.needed: dict[str, None] = {}
        self.pointwise: list[Likelihood] = []
        self._pieces: dict[str, str] = {}  # by the normal variable that each is of
        self._live = live = set(owners)
        for owner in reversed(owners):  # an unobserved real variable with no children integrates to 1
            is_idle = owner in lowered.reals and owner not in known.measured and owner not in known.asked
            if is_idle and (owner in lowered.general or not known.needs_moments) and not self._children(owner):
                live.remove(owner)
        for owner in reversed(owners):
            is_settled = owner in lowered.functions and owner in known.values and not self._hidden(owner)
            if owner in live and (owner in lowered.general or is_settled):
                self._add(owner)
        taken = {one.owner for one in self.pointwise if isinstance(one, Pointwise)}
        self.normals = [one for one in owners if one in live and one in lowered.reals and one not in lowered.general]
        self.normals = [one for one in self.normals if one not in taken]

    def with_threshold(self, group: Any) -> Likelihood:
        cut = [real for real in group.reals if real in self._pieces]
        if not cut:
            return group
        piece = self._pieces[cut[0]]
        if len(cut) > 1 or self._known.needs_moments or not set(self._known.asked).isdisjoint(group.reals):
            self.needed |= dict.fromkeys(cut[1:] or cut)
        return GaussianThreshold(group, cut[0], piece, self._lowered.variables[piece].cuts)

    def _children(self, real: str) -> list[str]:
        return [child for child in self._lowered.children[real] if child in self._live]

    def _hidden(self, owner: str) -> list[str]:
        """Its real parents that are not always observed."""
        lowered = self._lowered
        return [one for one in lowered.parents[owner] if one in lowered.reals and one not in self._known.values]

    def _add(self, owner: str) -> None:
        lowered, known = self._lowered, self._known
        family, hidden = lowered.family(owner), self._hidden(owner)
        if lowered.variables[owner].is_text:
            self.pointwise.append(Text(lowered, owner, family, known.states))
            return
        is_piece = lowered.variables[owner].kind is Kind.PIECES
        if is_piece and hidden and (real := hidden[0]) not in known.measured:
            cpd, is_plain = lowered.reals[real], real not in lowered.general
            is_alone = self._children(real) == [owner] and real not in known.asked
            is_certain = real in lowered.functions and not self._hidden(real)
            if is_alone and (is_certain or (not is_plain and cpd.closed_form.log_tail)):
                self._live.remove(real)
                family, hidden = lowered.family(real)[:-1] + owner, self._hidden(real)
            elif is_plain and not is_certain:
                self._pieces[real] = owner
                return
        if owner in lowered.reals and owner not in known.values and (self._children(owner) or owner in known.asked):
            hidden = [owner]
        likelihood = (Threshold if is_piece else Pointwise)(lowered, owner, family, known.states)
        parents = likelihood.scope.removesuffix(owner)
        if math.prod(likelihood.shape[: len(parents)]) > self._most_cells:
            hidden += parents
        self.needed |= dict.fromkeys(hidden)
        self.pointwise.append(likelihood)
