"""Running a plan, and the one home of underflow.

Every leaf is at most 1, so whatever underflows on the way changes a total by less than 1e-300. A plan is therefore
run in plain numbers first, and its total says whether that was good enough. If not, it is run again in logs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bnlang.inference.lowering import ROW
from bnlang.inference.planning.plan import DIRECT_CELLS, Plan
from bnlang.inference.running.contraction import PLAIN, Arithmetic

TRUSTED = 1e-200  # above this total, underflow has cost each posterior less than 1e-100

Slots = Any  # arrays by slot: a list, or a dict that makes its leaves when they are first read


def run(plan: Plan, slots: Slots, arithmetic: Arithmetic = PLAIN, frees: bool = True) -> np.ndarray:
    """Fill the slot of each step, and return the last. Unless it `frees` them, all slots stay for a way back."""
    small, large = arithmetic.sums
    first_max = plan.first_max
    slot, operand = plan.leaves, slots.__getitem__
    for inputs, subscripts, cells in plan.steps:
        if slot == first_max:
            small, large = arithmetic.maxima
        if cells <= DIRECT_CELLS:
            slots[slot] = small(subscripts, *map(operand, inputs))
        else:
            slots[slot] = large(subscripts, *map(operand, inputs))
            if frees:
                for one in inputs:
                    slots[one] = None
        slot += 1
    return slots[slot - 1]


def trace_back(
    plan: Plan, slots: Slots, arithmetic: Arithmetic, first: int, choose: Callable[[np.ndarray], Any]
) -> dict[str, Any]:
    """States for the variables that the steps from slot `first` on did away with, the last one first.

    `choose` gets a variable's weights given the later choices, on the last axis. It may give one state or an array.
    """
    chosen: dict[str, Any] = {}
    for slot in reversed(plan.eliminated):
        if slot < first or not (summed := plan.summed(slot)):
            break
        inputs, subscripts, _ = plan.steps[slot - plan.leaves]
        terms = subscripts.partition("-")[0].split(",")
        operands, free_terms = [], []
        for one, term in zip(inputs, terms):
            scope = plan.scopes[one]
            fixed = [axis for axis, variable in enumerate(scope) if variable in chosen]
            free = [axis for axis, variable in enumerate(scope) if variable not in chosen]
            operands.append(slots[one].transpose(fixed + free)[tuple([chosen[scope[axis]] for axis in fixed])])
            free_terms.append(ROW * (operands[-1].ndim - len(free)) + "".join([term[axis] for axis in free]))
        letters = "".join(dict.fromkeys("".join(free_terms)))
        letters = ROW * (ROW in letters) + letters.replace(ROW, "")  # rows come first
        weights = arithmetic.sums[0](f"{','.join(free_terms)}->{letters}", *operands)
        shape = weights.shape[weights.ndim - len(summed) :]
        picked = choose(weights.reshape(*weights.shape[: -len(summed)], -1))
        chosen.update(zip(summed, np.unravel_index(picked, shape) if len(shape) > 1 else [picked]))
    return chosen


def normalised(values: np.ndarray, in_logs: bool, axes: tuple[int, ...] | int | None = None) -> np.ndarray:
    """Probabilities that sum to 1 over these axes, or NaN where all are 0."""
    with np.errstate(invalid="ignore"):
        if in_logs:
            values = np.exp(values - values.max(axes, keepdims=True))
        return values / values.sum(axes, keepdims=True)
