"""The loop over a plan's steps and slices, and the way back through them that chooses states."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np

from bnlang.inference.execution.kernels import Kernels
from bnlang.inference.execution.underflow import Arithmetic, Weights
from bnlang.inference.lowering import ROW
from bnlang.inference.planning.plan import LARGE, Plan, Step
from bnlang.system.reporting import progress

Slots = Any  # arrays by slot: a list, or a dict that makes its leaves when they are first read

_EVERY = slice(None)
_LONG_WORK = 3e8  # cells: from here a run may last long enough to show its progress


def run(steps: Iterable[Step], slots: Slots, kernels: Kernels, needed_until: Mapping[int, float] | None = None) -> None:
    """Fill each step's slot. Given `needed_until`, a large step frees the inputs that it does not keep."""
    operand = slots.__getitem__
    for slot, inputs, subscripts, kind, _ in steps:
        slots[slot] = kernels[kind](subscripts, *map(operand, inputs))
        if kind & LARGE and needed_until is not None:
            for one in inputs:
                if needed_until.get(one, 0) <= slot:
                    slots[one] = None


def slices(
    plan: Plan, slots: Slots, arithmetic: Arithmetic, kernels: Kernels | None = None
) -> Iterator[dict[str, int]]:
    """Run the plan for each of the sliced variables' joint states, and yield that while `slots` holds its run."""
    kernels, (shared, repeated) = kernels or arithmetic.kernels, plan.split_steps()
    whole = {leaf: slots[leaf] for leaf in plan.sliced_leaves()} if plan.sliced else {}
    with progress("eliminating", plan.work, unit="") if plan.work > _LONG_WORK else nullcontext() as advance:

        def counted(steps: list[Step]) -> Iterator[Step]:
            for step in steps:
                yield step
                if advance:
                    advance(plan.step_work(step))

        run(counted(shared), slots, kernels, plan.needed_until)
        for states in product(*map(range, plan.sliced.values())):
            fixed = dict(zip(plan.sliced, states))
            for leaf, value in whole.items():
                slots[leaf] = arithmetic.part(value, itemgetter(cut(plan.scopes[leaf], fixed)))
            run(counted(repeated), slots, kernels, plan.needed_until)
            yield fixed


def outputs(plan: Plan, slots: Slots, arithmetic: Arithmetic, kernels: Kernels | None = None) -> list[Weights]:
    """The plan's outputs, summed over its slices."""
    if not plan.sliced:
        if plan.cost < _LONG_WORK:
            run(plan.steps, slots, kernels or arithmetic.kernels, plan.needed_until)
        else:
            list(slices(plan, slots, arithmetic, kernels))
        return [arithmetic.weights(slots[slot]) for slot in plan.outputs]
    sums: dict[int, Any] = {}
    for fixed in slices(plan, slots, arithmetic, kernels):
        for slot in set(plan.outputs):
            logs, scope = arithmetic.weights(slots[slot]).logs, plan.scopes[slot]
            if slot not in sums:
                sums[slot] = np.full([plan.sliced.get(v, size) for v, size in zip(scope, np.shape(logs))], -np.inf)
            part = sums[slot][*cut(scope, fixed), ...]
            np.logaddexp(part, logs, out=part)
    return [Weights(sums[slot], in_logs=True) for slot in plan.outputs]


def cut(scope: str, states: Mapping[str, int]) -> tuple[slice, ...]:
    """An index that keeps only these states, each on an axis of length 1, so that a step's subscripts still fit."""
    return tuple([slice(states[v], states[v] + 1) if v in states else _EVERY for v in scope])


def trace_back(
    steps: Iterable[Step], plan: Plan, slots: Slots, arithmetic: Arithmetic, choose: Callable[[np.ndarray], Any]
) -> dict[str, Any]:
    """States for the variables that these steps eliminated, the last one first.

    `choose` gets the weights of a step's variables given the later choices, on the last axis, in plain numbers or in
    logs as the arithmetic has them. It returns one state, or an array with one for each sample.
    """
    chosen: dict[str, Any] = {}
    for step in reversed(list(steps)):
        if not (eliminated := plan.eliminated(step)):
            continue
        _, inputs, subscripts, _, _ = step
        operands, terms = [], []
        for one, term in zip(inputs, subscripts.partition("-")[0].split(",")):
            scope, values = plan.scopes[one], arithmetic.values(slots[one])
            fixed = [axis for axis, variable in enumerate(scope) if variable in chosen]
            free = [axis for axis, variable in enumerate(scope) if variable not in chosen]
            operands.append(values.transpose(fixed + free)[tuple([chosen[scope[axis]] for axis in fixed])])
            terms.append(ROW * (operands[-1].ndim - len(free)) + "".join([term[axis] for axis in free]))
        letters = "".join(dict.fromkeys("".join(terms)))
        letters = ROW * (ROW in letters) + letters.replace(ROW, "")  # samples come first
        weights = arithmetic.multiply(f"{','.join(terms)}->{letters}", *operands)
        shape = weights.shape[weights.ndim - len(eliminated) :]
        picked = choose(weights.reshape(*weights.shape[: -len(eliminated)], -1))
        chosen.update(zip(eliminated, np.unravel_index(picked, shape) if len(shape) > 1 else [picked]))
    return chosen
