"""One plan, forwards and back, that stands for every question about a network of modest width.

Evidence and pruning change only the arrays' shapes: an observed axis is cut to length 1, a barren table is a single 1,
and einsum broadcasts them. A step that neither reaches keeps the value that it has under no evidence. Sets of tables,
and of slots, are the bits of an integer.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import repeat
from operator import or_
from typing import Any

import numpy as np

from bnlang.inference.cases.elimination import Elimination
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.planning.backward import Backward
from bnlang.inference.planning.plan import DIRECT_CELLS
from bnlang.inference.running.contraction import Kernel, c_einsum, sum_product_of_slices

_LARGEST_KEPT = 2**15  # cells of a step whose value under no evidence is worth its memory
_ALL = repeat(slice(None))

_Step = tuple[int, int, Kernel, str, Sequence[int]]  # the tables it depends on, its slot, and how to fill that


class Standing:
    def __init__(self, engine: Engine) -> None:
        self.lowered = lowered = engine.lowered
        self.elimination = Elimination(engine, "".join(lowered.sizes), Evidence({}), holds_slots=True)
        forward = self.elimination.plan
        backward = Backward(forward)
        self._answers = dict(zip(lowered.sizes, backward.marginals(lowered.sizes))) | {"": len(forward.scopes) - 1}
        ones = [np.ones((1,) * axes) for axes in range(max(map(len, backward.scopes)) + 1)]
        self._barren = [ones[len(scope)] for scope in backward.scopes]
        self._resting: list[Any] = [values for _, values in self.elimination.factors]
        self._steps: list[_Step] = []
        reach, self._needs = [1 << leaf for leaf in range(forward.leaves)], [0] * forward.leaves
        for slot, step in enumerate([*forward.steps, None, *backward.steps], forward.leaves):
            inputs, subscripts, cells = step or ((), "", 0)  # the seed, which is 1
            kernel = sum_product_of_slices if cells > DIRECT_CELLS else c_einsum
            reach.append(reduce(or_, [reach[one] for one in inputs], 0))
            self._needs.append(reduce(or_, [self._needs[one] for one in inputs], 1 << slot))
            self._steps.append((reach[slot], slot, kernel, subscripts, inputs))
            operands = [self._resting[one] for one in inputs]
            is_kept = cells <= _LARGEST_KEPT and not any(operand is None for operand in operands)
            self._resting.append((kernel(subscripts, *operands) if step else ones[0]) if is_kept else None)
        self._steps_for: dict[str, list[_Step]] = {}

    def joint(self, target: str, states: Mapping[str, int]) -> np.ndarray:
        return self.joints(target, states)[0]

    def total(self, states: Mapping[str, int]) -> float:
        return self.joint("", states).item()

    def most_probable(self, states: Mapping[str, int]) -> tuple[dict[str, Any], float]:
        """The likeliest case that fits the evidence, and the log of its probability."""
        return self.elimination.all_by(maximum=True).best(Evidence(states).weighing(self.lowered, states))

    def joints(self, targets: str, states: Mapping[str, int]) -> list[np.ndarray]:
        """For each unobserved target, P(target, evidence) as a plain number; with no target, P(evidence)."""
        wanted = [self._answers[target] for target in targets or [""]]
        steps = self._steps if len(targets) > 1 else self._steps_for.get(targets)
        if steps is None:
            steps = self._steps_for[targets] = self._needed(wanted[0])
        live = self.lowered.ancestral_bits([*targets, *states])
        slots, changed = self._barren.copy(), ~live
        cut = {variable: slice(state, state + 1) for variable, state in states.items()}.get
        touched = set().union(*map(self.lowered.touching.__getitem__, states))
        for leaf, (axes, values) in enumerate(self.elimination.factors):
            if live >> leaf & 1:
                if axes[-1] in touched:
                    values = values[tuple(map(cut, axes, _ALL))]
                    changed |= 1 << leaf
                slots[leaf] = values
        resting = self._resting
        for reach, slot, kernel, subscripts, inputs in steps:
            if reach & live:
                if reach & changed or resting[slot] is None:
                    slots[slot] = kernel(subscripts, *map(slots.__getitem__, inputs))
                else:
                    slots[slot] = resting[slot]
        return [slots[slot] for slot in wanted]

    def _needed(self, slot: int) -> list[_Step]:
        bits = f"{self._needs[slot] >> self.elimination.plan.leaves:b}"[::-1]
        return [step for step, bit in zip(self._steps, bits) if bit == "1"]
