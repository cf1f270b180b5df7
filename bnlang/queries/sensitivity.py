"""`sensitivity(fault=yes | flow=none)`: an answer's derivative by each table entry, from two backward passes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import Any

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.cpd.free_parameters import Parameter
from bnlang.core.findings import Finding
from bnlang.core.labels import ByName
from bnlang.errors import BnError, listing, stated
from bnlang.inference import Engine, posteriors
from bnlang.language.calls import CheckedCall
from bnlang.language.checker.constants import ConstantGraph
from bnlang.queries.common.query import Query
from bnlang.queries.common.values import Value
from bnlang.results import digits
from bnlang.results.blocks import MOST_RANKED, Block, conditional, left_off
from bnlang.results.panels import Columns, Panel, Tornado

_PROBABILITIES = ("entry", "leak", "strength")  # the roles in which a parameter is a probability
_MOST_SWUNG = 5_000  # a tornado chooses its bars among this many of the top parameters
_FEW = 100  # the parameters that a reader looks at, which are found without sorting all
_STEP = 1e-6  # of a constant, as a share of it, in a central difference
_JUMP = 1e-2  # a probability that moves by more in such a step has crossed a threshold, and has no derivative
_KINK = 1e-7  # nor has an answer whose steps to the two sides differ by this share of it


def read(call: CheckedCall) -> SensitivityQuery:
    call.refuse_counterfactual("moves probabilities, and not mechanisms")
    return SensitivityQuery(call, call.discrete_event("sensitivity is of the probability of states"), call.evidence)


@dataclass
class SensitivityQuery(Query):
    event: tuple[Finding, ...]  # on discrete variables
    evidence: tuple[Finding, ...] = ()

    def solve(self, engine: Engine) -> Sensitivity:
        value, gradients = posteriors.gradient(engine, self.event, self.evidence)

        def answer(network: Network) -> float:
            return posteriors.probability(Engine(network, engine.policy), self.event, self.evidence)[0]

        return Sensitivity(value, Ranking(engine.network, gradients, value, answer))


@dataclass(eq=False, repr=False)
class Sensitivity(Value):
    parameters: Ranking

    measure = "probability"

    def fields(self) -> dict[str, Any]:
        return {"value": self.value, "parameters": [parameter._asdict() for parameter in self.parameters]}

    def answer_blocks(self) -> list[Block]:
        rows = []
        for one in islice(self.parameters, MOST_RANKED):
            shown = digits.probability(one.value) if one.role in _PROBABILITIES else digits.number(one.value)
            rows.append([_label(one), shown, digits.signed(one.derivative)])
        notes = [*left_off(len(self.parameters), len(rows)), f"the answer is now {digits.probability(self.value)}"]
        if unranked := self.parameters.without_derivative:
            notes.insert(-1, f"there is no derivative by {listing(unranked)}: sweep with --set instead")
        return [Block(self.title, ["entry", "value", "derivative"], rows, notes)]

    def columns(self) -> Columns:
        rows = [(_label(one), one.variable, one.role, one.value, one.derivative) for one in self.parameters]
        names = ("parameter", "variable", "role", "value", "derivative")
        return [(name, [row[at] for row in rows]) for at, name in enumerate(names)]

    def panels(self) -> Sequence[Panel]:
        """A number moves by a tenth of itself, and a probability by a tenth of its distance to 0 or 1."""
        steps = (
            (one, 0.1 * (min(one.value, 1 - one.value) if one.role in _PROBABILITIES else abs(one.value)))
            for one in islice(self.parameters, _MOST_SWUNG)
        )
        swings = sorted(((one, step * one.derivative) for one, step in steps), key=lambda pair: -abs(pair[1]))
        shown = [(_label(one), swing) for one, swing in swings[:MOST_RANKED] if abs(swing) > 1e-12 * abs(swings[0][1])]
        return [Tornado(self.value, shown, "10%")] if shown else self.answer_blocks()

    def captions(self) -> tuple[str, list[str]]:
        return self.title, ["a probability moves by 10% of its distance to 0 or 1, whichever is nearer"]


def _label(parameter: Parameter) -> str:
    if parameter.role == "constant":
        return f"let {parameter.variable}"
    named = (*parameter.given.items(), (parameter.variable, parameter.state))  # a slope or a weight is of no one state
    *causes, effect = (stated(name, label) if label else name for name, label in named)
    if parameter.role == "entry":
        return f"P({conditional((effect,), causes)})"
    return f"{parameter.role} of {' -> '.join([*causes, effect])}"


class Ranking(Sequence[Parameter]):
    """Largest derivative first. A large network has millions of parameters, so each is described when it is read."""

    def __init__(
        self, network: Network, gradients: Mapping[str, np.ndarray], value: float, answer: Callable[[Network], float]
    ) -> None:
        """`gradients` are by each factor's entries, under the name of its last variable. Those left out are 0.

        `answer` works `value` out again in a changed network, for constants that no factor's entries show.
        """
        self._network, self._gradients = network, gradients
        self._parameters = [one for cpd in network.distinct_families if (one := cpd.parameters(network))]
        masks = [one.are_ranked() for one in self._parameters]
        self._starts = list(accumulate(map(len, masks), initial=0))
        self._constants = list(network.constants)
        self._derivatives = np.zeros(self._starts[-1] + len(self._constants))
        for parameters, mask, start, end in zip(self._parameters, masks, self._starts, self._starts[1:]):
            own = self._derivatives[start:end]
            for name in network.sharing(parameters.cpd.children[0]):
                # Any helper variables matter only through the child.
                if name in gradients and (member := network.tables[name].parameters(network)):
                    own += member.derivatives(self._by_factor(member.cpd))
            own[~mask] = np.nan
        self.without_derivative: list[str] = []  # of the constants
        if self._constants:
            graph = ConstantGraph(network.lets)
            users: dict[str, list[CPD]] = {}
            for cpd in network.families:
                for name in cpd.origin.constants if cpd.origin else ():
                    users.setdefault(name, []).append(cpd)
            found = {name: self._by_constant(name, graph, users, value, answer) for name in self._constants}
            self._derivatives[self._starts[-1] :] = [*found.values()]
            self.without_derivative = [name for name, derivative in found.items() if np.isnan(derivative)]
        self._derivatives += 0.0  # which turns -0.0 into 0.0
        self._order = np.zeros(0, int)
        self._unknown = np.isnan(self._derivatives)  # those that nobody wrote, or that have no derivative: left out
        self._length = len(self._derivatives) - int(np.count_nonzero(self._unknown))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, rank: Any) -> Any:
        if isinstance(rank, slice):
            return [self[one] for one in range(len(self))[rank]]
        rank = range(len(self))[rank]
        index = int(self._ranked(rank + 1)[rank])
        at, derivative = bisect_right(self._starts, index) - 1, float(self._derivatives[index])
        if at == len(self._parameters):
            name = self._constants[index - self._starts[at]]
            return Parameter(name, "", ByName(), self._network.constants[name], derivative, "constant")
        cpd, parameter = self._parameters[at].cpd, self._parameters[at].described(index - self._starts[at], derivative)
        shown = self._network.as_written(cpd)
        names = dict(zip(cpd.parents, shown.parents))
        given = ByName({names.get(name, name): state for name, state in parameter.given.items()})
        return parameter._replace(variable=shown.children[0], given=given)

    def _by_factor(self, cpd: CPD) -> list[np.ndarray]:
        return [
            self._gradients[names[-1]].reshape(values.shape) if names[-1] in self._gradients else np.zeros(values.shape)
            for names, values in cpd.factors(self._network)
        ]

    def _by_constant(
        self,
        name: str,
        graph: ConstantGraph,
        users: Mapping[str, list[CPD]],
        now: float,
        answer: Callable[[Network], float],
    ) -> float:
        """By the chain rule where all its tables have factors. It is NaN for a count, or a threshold on states."""
        cpds = [*dict.fromkeys(cpd for other in sorted(graph.affected(name)) for cpd in users.get(other, ()))]
        if not cpds:
            return np.nan
        value = self._network.constants[name]
        step = _STEP * abs(value) or _STEP**2
        for low, high in ((value - step, value + step), (value, value + step), (value - step, value)):
            try:
                ends = [graph.moved(self._network, name, end) for end in (low, high)]
                if not any(cpd.is_real or cpd.real_parents for cpd in cpds):
                    return self._change(cpds, ends) / (high - low)
                below, above = (answer(self._under(cpds, end)) for end in ends)
                kink = abs(below + above - 2 * now) if low < value < high else abs(above - below) / 1e4
                return (above - below) / (high - low) if kink <= _KINK * now else np.nan
            except BnError:  # at the edge of its range, only one side exists
                continue
        return np.nan

    def _under(self, cpds: list[CPD], constants: dict[str, float]) -> Network:
        """The network with these tables read again."""
        tables, read = dict(self._network.tables), {}
        for cpd in cpds:
            assert cpd.origin
            if id(cpd.origin) not in read:
                read[id(cpd.origin)] = cpd.origin.reread(constants)
            new = read[id(cpd.origin)]
            if len(new.parents) != len(cpd.parents):
                raise BnError("the constant decides which parents it has")
            new = new.renamed(dict(zip(new.children + new.parents, cpd.children + cpd.parents)))
            tables |= dict.fromkeys(cpd.children, new)
        return replace(self._network, tables=tables)

    def _change(self, cpds: list[CPD], ends: list[dict[str, float]]) -> float:
        """The change in the answer between two sets of constants, to first order in the factors' entries."""
        total, steps = 0.0, {}
        for cpd in cpds:
            if (origin := cpd.origin) and id(origin) not in steps:  # the members of a shared table have one origin
                low, high = ([values for _, values in origin.reread(end).factors(self._network)] for end in ends)
                shapes = [values.shape for _, values in cpd.factors(self._network)]
                if any([values.shape for values in end] != shapes for end in (low, high)):
                    return np.nan
                steps[id(origin)] = [*map(_difference, low, high)]
            if any(abs(step).max() > _JUMP for step in steps[id(origin)]):
                return np.nan
            total += sum(map(np.vdot, self._by_factor(cpd), steps[id(origin)]))
        return total if any(step.any() for one in steps.values() for step in one) else np.nan

    def _ranked(self, count: int) -> np.ndarray:
        """At least the first `count` indices. Sizes are rounded to 40 bits, so that equals keep the model's order."""
        if len(self._order) < count:
            keys = -((abs(self._derivatives).view(np.int64) + 2**11) >> 12)
            keys[self._unknown] = 1
            is_few = count <= _FEW < len(keys)
            found = np.flatnonzero(keys <= np.partition(keys, _FEW)[_FEW]) if is_few else np.arange(len(keys))
            self._order = found[np.argsort(keys[found], kind="stable")]
        return self._order


def _difference(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A row's largest entry, which may be too near 1 to show its change, takes up that of the others."""
    is_largest = np.arange(low.shape[-1]) == low.argmax(-1)[..., None]
    change = np.where(is_largest, 0.0, high - low)
    return change - is_largest * change.sum(-1, keepdims=True)
