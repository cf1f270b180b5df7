"""A filter that takes one step at a time, in memory that does not grow."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from bnlang.core import Network
from bnlang.core.labels import name_text
from bnlang.core.variables import code_type
from bnlang.errors import BnError, ImpossibleEvidence, clipped, suggestion
from bnlang.inference import Policy
from bnlang.inference.gaussian.mixtures import Mixture
from bnlang.queries.distribution import Distribution, RealDistribution
from bnlang.sequences.cases import column_variables
from bnlang.sequences.chain import check_states
from bnlang.sequences.kalman import GaussianStep, marginal
from bnlang.sequences.potentials import StepPotential
from bnlang.sequences.timeline import Step, Timeline
from bnlang.sequences.transitions import Logs, Transition

_MOST_KEPT, _KEPT_CELLS = 256, 2**22

Cells = tuple[tuple[str, float], ...]  # the observed variables among those that a step names


class Filter:
    """Follows one case: `step({"umbrella": "yes"})` gives the target's distribution, given all the steps so far.

    `time` is the latest step, and `log_likelihood` that of all the evidence. A step that raises changes nothing.
    """

    def __init__(self, network: Network, target: str, given: Mapping[str, Any], policy: Policy) -> None:
        self._model, self._policy, self._columns = network, policy, column_variables(network)
        self._target = self._variable(target).name
        self._start = max(one.first for one in network.series.values())
        self._timeline = self._timeline_to(self._start)
        self._given = self._encoded(given, timed=False)
        self._known: list[float | None] = []  # for each variable of the interface: its value, if it was observed
        self._belief, self._reals = np.zeros((1, 1)), np.zeros((0, 1, 1))  # about the others; the first is in logs
        self._transitions: dict[tuple[int, Cells], tuple[Step, Transition]] = {}  # of the latest kinds of step
        self.time, self.log_likelihood = self._timeline.origin - 1, 0.0
        while self.time + 1 < self._start:
            self._advance({})

    def step(self, evidence: Mapping[str, Any] | None = None) -> Any:
        """Take in the next step, with what it observes by the variables' names without time. None is unobserved."""
        return self._advance(self._encoded(evidence or {}, timed=True))

    def forecast(self, steps: int = 1) -> Any:
        """The target's distribution so many steps on. The filter stays where it is."""
        if not (isinstance(steps, int | np.integer) and steps >= 1):
            raise BnError(f"steps must be a whole number, 1 or more, not {steps!r}")
        ahead = copy.copy(self)
        for _ in range(steps - 1):
            ahead.step()
        return ahead.step()

    def _variable(self, name: object) -> Any:
        if (text := name_text(name)) not in self._columns:
            raise BnError(f"there is no variable {clipped(text)}", suggestion(text, self._columns, "variables"))
        return self._columns[text]

    def _encoded(self, evidence: Mapping[str, Any], timed: bool) -> dict[str, float]:
        if not hasattr(evidence, "items"):
            raise BnError(f"a filter takes a dict, not {type(evidence).__name__}", 'for instance {"umbrella": "yes"}')
        for name in evidence:
            if (self._variable(name).name in self._model.series) != timed:
                cause = f"{clipped(name)} has {'no ' * timed}time"
                raise BnError(cause, "give it when the filter is made" if timed else "give it to `step`")
        cells = ((name, value) for name, value in evidence.items() if value is not None and value == value)
        return {name: self._columns[name].encode(value) for name, value in cells}

    def _timeline_to(self, step: int) -> Timeline:
        return Timeline(self._model, self._start, self._target, step if Timeline.varies(self._model) else None)

    def _advance(self, observed: Mapping[str, float]) -> Any:
        time, observed = self.time + 1, {**self._given, **observed}
        if not self._timeline.repeats and time > self._timeline.last:
            self._timeline = self._timeline_to(time + (time - self._start) // 2)
        timeline = self._timeline
        number = min(time, timeline.last)
        cells = {name: value for name, value in zip(timeline.interface(number - 1), self._known) if value is not None}
        own = (name for cpd in timeline.tables[number] for name in cpd.children)
        cells |= {name: observed[column] for name in own if (column := timeline.network.column_of(name)) in observed}
        uses_kalman = any(timeline.has_hidden_reals(at, cells.__contains__) for at in (number - 1, number))
        if (key := (number, tuple(cells.items()))) not in self._transitions:
            if len(self._transitions) * len(self._belief) ** 2 >= _KEPT_CELLS or len(self._transitions) == _MOST_KEPT:
                self._transitions.clear()
            self._transitions[key] = self._new_transition(timeline, *key, uses_kalman)
        step, transition = self._transitions[key]
        belief = transition.forward(self._belief, slice(1))
        log = float(Logs.normalise(belief)[0] + transition.log_scale(1)[0])
        if log == -np.inf:
            raise ImpossibleEvidence(f"the evidence at step {time} is impossible after the steps before it")
        variables, interface = timeline.network.variables, timeline.interface(number)
        if uses_kalman:
            gaussian = GaussianStep(timeline, timeline.network, number)
            joint, logs = gaussian.filtered(self._reals, {name: np.array([cell]) for name, cell in cells.items()}.get)
            self._reals, log = marginal(joint, gaussian.after), log + float(logs[0])
        else:
            reals = [cells[name] for name in interface if variables[name].is_real]
            self._reals = np.zeros((len(reals), 1 + len(reals), 1))
            self._reals[:, 0, 0] = reals
        self._belief, self._known = belief, [cells.get(name) for name in interface]
        self.time, self.log_likelihood = time, self.log_likelihood + log
        return self._answer(timeline.target_at(number), cells, step, transition, interface)

    def _answer(
        self, name: str | None, cells: Mapping[str, float], step: Step, transition: Transition, interface: list[str]
    ) -> Any:
        if name is None:  # it depends on a later step
            return None
        variable, variables = self._columns[self._target], self._timeline.network.variables
        title = self._model.series[variable.name].at(self.time) if variable.name in self._model.series else name
        if variable.is_real:
            at = [one for one in interface if variables[one].is_real].index(name)
            normal = Mixture(np.ones(1), self._reals[at, 0].item(), np.zeros(1), np.maximum(self._reals[at, 1 + at], 0))
            answer: Any = RealDistribution.of(title, normal)
        elif name in cells:
            answer = Distribution((variable,), 1.0 * (np.arange(len(variable.states)) == cells[name]))
        else:
            answer = Distribution((variable,), np.exp(transition.marginal(self._belief, step.after.index(name))[:, 0]))
        answer.written = f"P({title} | the steps so far)"
        return answer

    def _new_transition(
        self, timeline: Timeline, number: int, cells: Cells, uses_kalman: bool
    ) -> tuple[Step, Transition]:
        known, network = dict(cells), timeline.network
        if uses_kalman:
            timeline.require_linear(number, known.__contains__)
        step = timeline.step(number, known.__contains__, known.__contains__, not uses_kalman)
        check_states(network, step)

        def column(name: str) -> np.ndarray:
            variable = network.variables[name]
            return np.array([known[name]], float if variable.is_real else code_type(len(variable.states)))

        potentials = [
            StepPotential(network, group, {name: column(name) for name in group.observed}) for group in step.groups
        ]
        return step, Transition(network, self._policy, step, potentials, Logs)
