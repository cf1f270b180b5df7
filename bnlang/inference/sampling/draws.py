"""Drawing the variables that have no closed form, and summing out the rest with the draws as the rows of a plan.

That is Rao-Blackwellised importance sampling (Casella and Robert 1996). Each real variable is a function of its parents
and of standard normal scores, so a proposal needs to know nothing of any distribution but the normal.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bnlang.core.bags import Bags
from bnlang.cpds.formulas.point_masses import has_mass_at
from bnlang.cpds.formulas.row_choice import collecting
from bnlang.errors import BnError
from bnlang.inference.batch.batches import BatchPlan, Pattern
from bnlang.inference.batch.chunks import Columns
from bnlang.inference.engine import Engine
from bnlang.inference.execution.underflow import logs_of
from bnlang.inference.forward import Drawn, ForwardSampler
from bnlang.inference.gaussian.equations import Equations
from bnlang.inference.gaussian.groups import Group, linked_groups
from bnlang.inference.gaussian.likelihoods import Likelihood
from bnlang.inference.planning.plan import Plan
from bnlang.inference.planning.planner import Goal, narrow_plan
from bnlang.inference.pointwise import Threshold, no_density
from bnlang.inference.policy import NeedsDraws

_MOST_KEPT = 256  # joint states of the targets that a plan keeps for each draw
_MOST_CONFIGURATIONS = 1024  # of a group of normal variables that is drawn from its posterior
_MOST_CELLS = 200  # for each variable of each draw: past that, drawing it is quicker than summing it out
_PLANNED_DRAWS = 2**15

Choose = Callable[[str, np.ndarray], np.ndarray]  # a discrete variable's states, from its (draws, states) probabilities


class Sample(NamedTuple):
    """The draws for each row lie together."""

    size: int
    columns: Drawn
    logs: np.ndarray  # the weight of what is observed among the drawn variables
    errors: list[BnError]  # of formulas that are undefined in some draws
    is_undefined: np.ndarray  # for each draw: whether a variable in it is


class Draws:
    """Which of some variables to draw, for one pattern of evidence, and a plan for the others."""

    def __init__(
        self, engine: Engine, owners: str, pattern: Pattern, targets: str, likelihoods: Mapping[str, np.ndarray]
    ) -> None:
        """The `targets` will be either drawn or `kept`. `likelihoods` are logs, by discrete variable."""
        self._engine, self._owners, self._pattern = engine, owners, pattern
        self._likelihoods = {variable: logs for variable, logs in likelihoods.items() if variable in owners}
        lowered = self.lowered = engine.lowered
        self._forward = ForwardSampler(lowered)
        self._posteriors = self._groups_under_evidence()
        needed = {target for target in targets if target in lowered.reals}
        discrete = [target for target in targets if target in lowered.sizes and target not in pattern.complete]
        if math.prod(lowered.sizes[target] for target in discrete) > _MOST_KEPT:
            needed.update(discrete)
        while True:
            self._choose(needed)
            self.kept = "".join([target for target in discrete if target not in self.drawn])
            try:
                self._rest = self._plan_rest()
                break
            except NeedsDraws as error:
                needed.update(error.needed or owners)
        self.places: dict[str, slice] = {}  # of each real variable's scores
        self.dimensions = 0
        for real in [real for real in self.drawn if real in lowered.reals]:
            width = 1 if real in self._in_groups else lowered.reals[real].uniform_count
            self.places[real] = slice(self.dimensions, self.dimensions + width)
            self.dimensions += width
        self.chosen = [one for one in self.drawn if one in lowered.sizes and not self._is_certain(one)]

    @cached_property
    def switches(self) -> dict[str, np.ndarray]:
        """For each chosen variable, by dimension: whether it is in the family of that real one or of its child.

        A loss shows its far tail only if its event occurs, so a proposal has to send both astray together.
        """
        lowered, found = self.lowered, {variable: np.zeros(self.dimensions, bool) for variable in self.chosen}
        for family in (lowered.family(owner) for owner in self._owners if owner in lowered.reals):
            for variable, real in product(found.keys() & {*family}, self.places.keys() & {*family}):
                found[variable][self.places[real]] = True
        return found

    @property
    def work(self) -> float:
        """For each draw, in cells."""
        rest = self._rest
        densities = sum(one.row_cells for one in rest.program.densities)
        return 120 * (len(self.drawn) + len(rest.program.densities)) + 8 * densities + rest.work

    def require_densities(self, observed: Mapping[str, Any]) -> None:
        """Of these real variables, where they are functions: no draw would hit a value that is no point mass."""
        lowered = self.lowered
        for real, values in observed.items():
            if real not in lowered.functions or self._is_smooth(real):
                continue
            if not (has_mass_at(lowered.network, lowered.variables[real].name, values) | np.isnan(values)).all():
                raise no_density(lowered, real, "is defined from real variables that are not observed")

    def _is_smooth(self, real: str) -> bool:
        """Whether an observed function has a density, from normal parents that are not drawn first; or needs none."""
        hidden = [one for one in self.lowered.parents[real] if one in self._after_reals and one in self.lowered.reals]
        is_linear = real not in self.lowered.general
        return not hidden or (is_linear and (real in self._in_groups or any(one not in self.drawn for one in hidden)))

    def draw(self, columns: Columns, rows: int, scores: np.ndarray, choose: Choose) -> Sample:
        """`scores` are (rows × draws for each, dimensions)."""
        lowered, forward, count = self.lowered, self._forward, len(scores)
        drawn: Drawn = {
            one: column.repeat(count // rows)
            if rows > 1 or isinstance(column, Bags)
            else np.broadcast_to(column, count)
            for one, column in columns.items()
        }
        sample, groups = Sample(count, drawn, np.zeros(count), [], np.zeros(count, bool)), list(self._groups)
        logs, everywhere = sample.logs, np.arange(count)
        with collecting(sample.errors):
            for owner in self.drawn:
                while groups and owner in self._after_reals:
                    logs += self._draw_group(groups.pop(), columns, rows, drawn, scores)
                given = drawn.get(owner)
                if owner in lowered.sizes:
                    if owner in self.chosen or owner in lowered.general or given is not None:
                        chances = _mended(forward.probabilities(owner, drawn, count), sample)
                        drawn[owner] = choose(owner, chances) if owner in self.chosen else chances.argmax(1)
                    else:
                        drawn[owner] = forward.state(owner, drawn, np.full(count, 0.5))
                    if given is not None:
                        drawn[owner] = np.where(given < 0, drawn[owner], given)
                        logs += np.where(given < 0, 0, logs_of(chances[everywhere, given]))
                    if owner in self._likelihoods:
                        logs += self._likelihoods[owner][drawn[owner]]
                elif owner not in self._in_groups:
                    drawn[owner] = _mended(forward.value(owner, drawn, scores[:, self.places[owner]]), sample)
                    if given is not None:
                        drawn[owner] = np.where(np.isnan(given), drawn[owner], given)
                        logs += np.where(np.isnan(given), 0, _mended(forward.log_density(owner, drawn), sample))
        return sample

    def weigh(self, sample: Sample, undefined: float = -np.inf, nearest: float = 0) -> np.ndarray:
        """(joint states of the kept variables, draws): the log of each one's probability together with the evidence.

        Where a formula fails, its log is taken to be `undefined`. The share `nearest` of the draws that come closest
        to each piece of a real variable's line count as inside it, which leads a proposal towards a rare event.
        """
        rest = self._rest
        leaves = [_Lenient(one, sample.errors, undefined, nearest) for one in rest.program.densities]
        program = rest.program._replace(densities=leaves)  # type: ignore[arg-type]
        parts = rest.map(sample.columns, sample.size, lambda chunk: chunk.joint.logs, program)
        logs = np.concatenate(list(parts), -1).reshape(-1, sample.size)
        return logs + np.where(sample.is_undefined, undefined, 0) + sample.logs

    def _groups_under_evidence(self) -> list[Group]:
        """Groups of normal variables that have observed members, and that no other unobserved real comes before.

        Drawn forwards, they would take no account of those observations.
        """
        lowered, complete = self.lowered, set(self._pattern.complete)
        self._after_reals: set[str] = set()  # the unobserved reals, and what they bear on
        for owner in self._owners:
            if owner not in complete and (owner in lowered.reals or self._after_reals & {*lowered.parents[owner]}):
                self._after_reals.add(owner)
        normals = dict.fromkeys(one for one in self._owners if one in lowered.reals and one not in lowered.general)
        found = []
        for members in linked_groups(lowered, normals, self._engine.equations, complete, complete):
            observed = (one for one in members.reals if one in complete or one in self._pattern.partial)
            is_informed = any(one in normals and self._after_reals & {*lowered.parents[one]} for one in observed)
            is_first = all(one in normals or one in complete for one in members.reals)
            is_first = is_first and self._after_reals.isdisjoint(members.scope)
            if is_informed and is_first and members.configurations <= _MOST_CONFIGURATIONS:
                found.append(members)
        return found

    def _choose(self, needed: Iterable[str]) -> None:
        """The needed variables and their ancestors, with the whole of any group that one of them is in."""
        lowered, known = self.lowered, set(self._pattern.complete).union(self.lowered.constants)
        drawn = lowered.ancestors(needed, known)
        self._groups = [group for group in self._posteriors if not drawn.isdisjoint(group.reals)]
        drawn |= lowered.ancestors("".join([group.reals + group.scope for group in self._groups]), known)
        self._in_groups = {real for group in self._groups for table in group.tables for real in table.children}
        self.drawn = "".join(sorted(lowered.in_order(drawn), key=self._after_reals.__contains__))

    def _plan_rest(self) -> _Rest:
        complete, padded, partial = ("".join([v for v in part if v not in self.drawn]) for part in self._pattern)
        owners = "".join([one for one in self._owners if one not in self.drawn and one not in self._in_groups])
        likelihoods = {one: logs for one, logs in self._likelihoods.items() if one not in self.drawn}
        return _Rest(self._engine, owners, Pattern(complete + self.drawn, padded, partial), self.kept, likelihoods)

    def _is_certain(self, owner: str) -> bool:
        if owner in self.lowered.general:
            return not self.lowered.general[owner].uniform_count
        values = self.lowered.factors[owner][1]
        return bool(self.lowered.parents[owner]) and np.count_nonzero(values) * values.shape[-1] == values.size

    def _draw_group(self, group: Group, columns: Columns, rows: int, drawn: Drawn, scores: Any) -> np.ndarray:
        """From its exact posterior given the drawn switches. Returns the log density of its observed members."""
        shape, centred = (rows, len(scores) // rows), group.centred(columns, rows)
        switches = [drawn[switch].reshape(shape) for switch in group.scope]
        configurations = np.ravel_multi_index(switches, group.shape) if switches else np.zeros((rows, 1), int)
        values = {real: np.repeat(row[:, None], shape[1], 1) for real, row in zip(group.reals, centred)}
        logs, scores = np.empty(shape), scores.reshape(*shape, -1)
        for alike, states in group.patterns(columns, centred):
            integral, at = group.solve(states, centred[:, alike]), configurations[alike]
            row, own = np.arange(len(at))[:, None], scores[alike]
            logs[alike] = integral.logs[at, row]
            for real, found in integral.draw(at, row, lambda real: own[..., self.places[real].start]).items():  # noqa: B023
                values[real][alike] = found
        drawn.update({real: values[real].ravel() + group.centres[real] for real in values if real in self.places})
        return logs.ravel()


class _Rest(BatchPlan):
    """The variables that are not drawn. It raises `NeedsDraws` if they are too dear to sum out."""

    def __init__(
        self, engine: Engine, owners: str, pattern: Pattern, keep: str, likelihoods: Mapping[str, np.ndarray]
    ) -> None:
        self._likelihoods = [_Said(variable, logs) for variable, logs in likelihoods.items()]
        super().__init__(engine.with_policy(max_time=math.inf), owners, {}, pattern, keep, _PLANNED_DRAWS)

    @property
    def work(self) -> float:
        return self.program.plan.work / self.planned_rows

    def densities(self, equations: Mapping[str, Equations]) -> list[Likelihood]:
        found = [*super().densities(equations), *self._likelihoods]
        if wide := [one.scope for one in found if math.prod(one.shape) > _MOST_CONFIGURATIONS]:
            raise NeedsDraws("", needed="".join(wide))
        return found

    def _plan(self, scopes: list[str], goal: Goal, columns: Columns, rows: int, rival: float) -> Plan:
        plan = narrow_plan(scopes, self.shapes, goal, self.engine.policy, rows / self.planned_rows, self.planned_rows)
        is_all_drawn = not set("".join(scopes)).intersection(self.engine.lowered.sizes)
        if plan and (is_all_drawn or plan.cost <= _MOST_CELLS * self.planned_rows * (len(scopes) + 100)):
            return plan
        raise NeedsDraws("")


class _Said:
    """Evidence that gives a discrete variable a likelihood."""

    reals = known_switches = ""
    fixed_cells, has_zeros = 0, True

    def __init__(self, variable: str, logs: np.ndarray) -> None:
        self.scope, self.shape, self.row_cells, self._logs = variable, logs.shape, len(logs), logs

    def row_logs(self, states: Mapping[str, Any], values: Mapping[str, Any], rows: int) -> np.ndarray:
        return np.repeat(self._logs[:, None], rows, 1)


class _Lenient:
    """A likelihood as `Draws.weigh` takes it: no draw, however far it has strayed, is an error."""

    has_zeros = True

    def __init__(self, likelihood: Likelihood, errors: list[BnError], undefined: float, nearest: float) -> None:
        self._likelihood, self._errors, self._undefined = likelihood, errors, undefined
        self.shape = likelihood.shape
        if nearest and isinstance(likelihood, Threshold):
            self._likelihood = likelihood.relaxed(nearest)

    def row_logs(self, states: Mapping[str, Any], values: Mapping[str, Any], rows: int) -> np.ndarray:
        with collecting(self._errors):
            logs = self._likelihood.row_logs(states, values, rows)
        logs[np.isnan(logs)] = self._undefined
        return logs


def _mended(values: np.ndarray, sample: Sample) -> np.ndarray:
    """Each undefined draw is marked, and takes another's numbers so that its descendants can be worked out."""
    if not sample.errors:
        return values
    is_undefined = np.isnan(values).reshape(sample.size, -1).any(1)
    if is_undefined.all():
        raise sample.errors[-1]
    sample.is_undefined[is_undefined] = True
    return values[np.where(is_undefined, is_undefined.argmin(), np.arange(sample.size))]
