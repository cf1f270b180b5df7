"""One plan that stands for every question about a network, where planning would cost more than it saves.

Evidence goes in as zeros in the observed variables' tables. A step that none of them reaches keeps its first value.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from bnlang.inference.backward import Backward
from bnlang.inference.contraction import PLAIN
from bnlang.inference.elimination import Elimination
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.plan import DIRECT_CELLS

_MOST_VARIABLES = 2000
_LARGEST_KEPT = 2**15  # cells of a step whose first value is worth its memory
_ALWAYS = 1  # the bit of steps that have none


class Standing:
    def __init__(self, engine: Engine) -> None:
        sizes = engine.lowered.sizes
        self.elimination = Elimination(engine, "".join(sizes), Evidence({}), holds_slots=True)
        forward = self.elimination.plan
        backward = Backward(forward)
        self._marginals = dict(zip(sizes, backward.marginals(sizes)))
        self._total = len(forward.scopes) - 1
        self._spike = np.zeros(2 * max(sizes.values()))  # each state's indicator is a window on this
        self._spike[len(self._spike) // 2] = 1
        # For each slot: its value under no evidence, and as bits, the tables that it depends on and the slots it needs.
        self._slots: list[Any] = [values for _, values in self.elimination.factors]
        reach, self._needs = [2 << leaf for leaf in range(forward.leaves)], [0] * forward.leaves
        self._steps: list[tuple[Any, ...]] = []
        for slot, step in enumerate([*forward.steps, None, *backward.steps], forward.leaves):
            inputs, subscripts, cells = step or ((), "", 0)
            kernel = PLAIN.sums[cells > DIRECT_CELLS]
            reach.append(reduce(or_, [reach[one] for one in inputs], _ALWAYS * (cells > _LARGEST_KEPT)))
            self._needs.append(reduce(or_, [self._needs[one] for one in inputs], 1 << slot))
            self._steps.append((reach[slot], slot, kernel, subscripts, inputs))
            if reach[slot] & _ALWAYS:
                self._slots.append(None)
            else:
                self._slots.append(kernel(subscripts, *[self._slots[one] for one in inputs]) if step else np.ones(()))
        self._steps_for: dict[str, list[tuple[Any, ...]]] = {}

    @staticmethod
    def of(engine: Engine, evidence: Evidence, most_cells: int) -> Standing | None:
        """The engine's own, if the evidence is all states and the network takes at most these cells a variable."""
        lowered = engine.lowered
        count = len(lowered.sizes)
        if lowered.centres or evidence.weights or evidence.intervened or engine.is_watched:
            return None
        if not 0 < count <= _MOST_VARIABLES or not engine.tree:
            return None
        if engine.tree.cost > min(most_cells * count, engine.max_memory / 64):
            return None
        return engine.compiled.get(Standing) or engine.keep(Standing, Standing(engine), 0)

    def joints(self, targets: str, states: Mapping[str, int]) -> list[np.ndarray]:
        """For each target, P(target, evidence) as a plain number; with no target, P(evidence)."""
        wanted = [self._marginals[target] for target in targets] or [self._total]
        steps = self._steps if len(targets) > 1 else self._steps_for.get(targets)
        if steps is None:
            steps = self._steps_for[targets] = [step for step in self._steps if self._needs[wanted[0]] >> step[1] & 1]
        slots, observed = self._clamped(states)
        for reach, slot, kernel, subscripts, inputs in steps:
            if reach & observed:
                slots[slot] = kernel(subscripts, *[slots[one] for one in inputs])
        return [slots[slot] for slot in wanted]

    def _clamped(self, states: Mapping[str, int]) -> tuple[list[Any], int]:
        """The slots with the evidence in their leaves, and those leaves as bits."""
        slots, observed = self._slots.copy(), _ALWAYS
        positions, spike, middle = self.elimination.positions, self._spike, len(self._spike) // 2
        for variable, state in states.items():
            leaf = positions[variable]
            table = slots[leaf]
            slots[leaf] = table * spike[middle - state : middle - state + table.shape[-1]]
            observed |= 2 << leaf
        return slots, observed
