"""A block of cases, planned: a stage for each of the first steps, and one for all the steps that repeat."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np

from bnlang.core import Network
from bnlang.core.columns import blanks, is_blank
from bnlang.core.plates import MAX_MEMBERS
from bnlang.errors import TooLarge
from bnlang.inference import Policy
from bnlang.inference.policy import Intractable
from bnlang.sequences.cases import Cases
from bnlang.sequences.pieces import Pieces
from bnlang.sequences.potentials import StepPotential
from bnlang.sequences.timeline import Step, Timeline

MAX_STATES = 2**11  # of the hidden variables that one step passes to the next, jointly

_BELIEF_CELLS = 2**13  # in one step of all the pieces: enough to dwarf the cost of a call, and few enough for the cache
_SHORTEST_PIECE = 64


class StepEvidence:
    """What a block's cases observe of the timeline's variables."""

    def __init__(self, timeline: Timeline, cases: Cases) -> None:
        self.timeline, self.cases = timeline, cases.longest_first
        self._sums = {}  # by series that has blanks: how many cells it observes before each position
        for name, column in cases.series.items():
            if not (observed := ~is_blank(column)).all():
                self._sums[name] = np.concatenate([[0], np.cumsum(observed)])
        self._share = cache(self._share)  # type: ignore[method-assign]

    def reaching(self, step: int) -> int:
        """How many of the cases have this step."""
        return int(np.searchsorted(-self.cases.lengths, self.timeline.origin - step))

    def stages(self) -> range:
        return range(self.timeline.origin, min(self.timeline.origin + self.cases.lengths[0], self.timeline.last + 1))

    def pieces(self, step: int, longest: int = _SHORTEST_PIECE) -> Pieces:
        """The cells that a step of the timeline stands for, in pieces of at most about this length."""
        count, since = self.reaching(step), step - self.timeline.origin
        repeats = self.timeline.repeats and step == self.timeline.last
        lengths = self.cases.lengths[:count] - since if repeats else np.ones(count, int)
        return Pieces(self.cases.offsets[:count] + since, lengths, longest)

    def is_known(self, name: str) -> bool:
        return self._share(name) == 1

    def is_observed(self, name: str) -> bool:
        """In any step."""
        return self._share(name) > 0

    def has_cells(self, name: str) -> bool:
        """A target that is not carried counts as having some, so that its table is not left out."""
        timeline = self.timeline
        return self.is_observed(name) or (not timeline.carries and timeline.network.column_of(name) == timeline.target)

    def _share(self, name: str) -> float:
        """Of its cells that are observed. Around the step that repeats, a member stands for all the later ones."""
        timeline, cases, column = self.timeline, self.cases, self.timeline.network.column_of(name)
        if name in cases.constants:
            return 1 - float(is_blank(cases.constants[name]).mean())
        if column not in cases.series or column not in self._sums:
            return float(column in cases.series)
        step, sums = timeline.step_of[name], self._sums[column]
        repeats = timeline.repeats and name not in timeline.pinned and step >= timeline.last - timeline.reach
        step = timeline.last - timeline.reach if repeats else step
        offsets, lengths = (part[: self.reaching(step)] for part in (cases.offsets, cases.lengths))
        first = offsets + (step - timeline.origin)
        end = offsets + lengths if repeats else first + 1
        return float((sums[end] - sums[first]).sum() / max((end - first).sum(), 1))

    def cells(self, name: str, step: int, positions: np.ndarray, cases: np.ndarray) -> np.ndarray:
        """A variable's cells, as seen from some positions that this step of the timeline stands for."""
        timeline, column = self.timeline, self.timeline.network.column_of(name)
        if name in self.cases.constants:
            return self.cases.constants[name][cases]
        if column not in self.cases.series:
            return blanks(np.zeros(0, float if timeline.network.variables[name].is_real else np.int8), len(positions))
        if name in timeline.pinned:
            return self.cases.series[column][self.cases.offsets[cases] + (timeline.step_of[name] - timeline.origin)]
        lag = step - timeline.step_of[name]
        return self.cases.series[column].take(positions - lag if lag else positions)

    @cached_property
    def needs_kalman(self) -> bool:
        return any(self.timeline.has_hidden_reals(step, self.is_known) for step in self.stages())


def check_states(network: Network, step: Step) -> list[int]:
    """The number of joint states before a step and after it."""
    states = [math.prod(network.shape(names)) for names in (step.before, step.after)]
    if max(states) > MAX_STATES:
        cause = f"the unobserved variables that one step passes to the next have {max(states):,} states together"
        raise TooLarge(f"{cause}, and the limit is {MAX_STATES:,}", "observe some of them, or give them fewer states")
    return states


class Stage:
    """One step of the timeline, in all the cases that reach it; or the step that repeats, wherever it does."""

    def __init__(self, evidence: StepEvidence, number: int, policy: Policy) -> None:
        timeline, count = evidence.timeline, evidence.reaching(number)
        self.number, network, self._cases = number, timeline.network, evidence.cases
        self.step = timeline.step(number, evidence.is_known, evidence.has_cells, not evidence.needs_kalman)
        states = check_states(network, self.step)
        longest = max(evidence.cases.lengths.sum() * states[1] // _BELIEF_CELLS, _SHORTEST_PIECE)
        self.pieces = pieces = evidence.pieces(number, longest)
        is_pinned = any(
            name in timeline.pinned or name not in network.steps for one in self.step.groups for name in one.observed
        )
        cases = pieces.of_each_step(np.arange(count)) if is_pinned else pieces.case
        self.potentials = [
            StepPotential(
                network, group, {name: evidence.cells(name, number, pieces.positions, cases) for name in group.observed}
            )
            for group in self.step.groups
        ]
        widths = (
            states[1] if {*one.group.scope} <= {*self.step.after} else math.prod(states) for one in self.potentials
        )
        cells = sum(one.count * width for one, width in zip(self.potentials, widths))
        policy.check_memory(3 * (pieces.size * states[1] + cells))

    @cached_property
    def weights(self) -> np.ndarray:
        """For each of its steps, that of its case."""
        return self.pieces.of_each_step(self._cases.weights)


class Chain:
    """Planned once for some cases, and run for any numbers in the tables."""

    def __init__(self, timeline: Timeline, cases: Cases, policy: Policy) -> None:
        self.timeline, self.policy, self.evidence = timeline, policy, StepEvidence(timeline, cases)
        for step in self.evidence.stages() if self.evidence.needs_kalman else ():
            timeline.require_linear(step, self.evidence.is_known)
            names = [*timeline.interface(step - 1), *(name for cpd in timeline.tables[step] for name in cpd.children)]
            reals = sum(timeline.network.variables[name].is_real for name in names)
            policy.check_memory(3 * int(cases.lengths.sum()) * reals**2)
        self.stages = [Stage(self.evidence, step, policy) for step in self.evidence.stages()]


def timeline_for(model: Network, cases: Cases, target: str | None = None, carries: bool = True) -> Timeline:
    until = min(one.first for one in model.series.values()) + int(cases.lengths.max()) - 1
    return Timeline(model, cases.start, target, until if Timeline.varies(model) else None, carries)


def chains(
    model: Network, cases: Cases, policy: Policy, target: str | None = None, carries: bool = True
) -> Iterator[Chain]:
    """One for all the cases if it can be. With fewer, and then step by step, more variables are observed throughout."""
    timeline, waiting = timeline_for(model, cases, target, carries), [cases.longest_first]
    while waiting:
        part = waiting.pop()
        try:
            chain = Chain(timeline, part, policy)
        except TooLarge as error:
            if len(part.lengths) > 1:
                waiting += part.take(slice(0, None, 2)), part.take(slice(1, None, 2))
                continue
            last = timeline.origin + int(part.lengths[0]) - 1
            if isinstance(error, Intractable) or (last - timeline.origin + 3) * len(model.series) > MAX_MEMBERS:
                raise
            chain = Chain(Timeline(model, cases.start, target, last, carries), part, policy)
        yield chain
