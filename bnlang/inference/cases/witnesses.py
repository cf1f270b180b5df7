"""Samples of a network, kept as proof that evidence is possible. A set of them is the bits of an integer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from bnlang.inference.engine import Engine
from bnlang.inference.running.forward import Drawn, Tables, generator

_SAMPLES = 2048
_MOST_STATES = 10_000  # of all variables together: a larger network would be slow to sample


class Witnesses:
    def __init__(self, engine: Engine) -> None:
        self._having: dict[str, list[int]] = {}  # by variable and state: the samples that have it
        self._allowing: dict[str, list[int]] = {}  # and those whose parents' states do not rule it out
        lowered, tables, rng = engine.lowered, Tables(engine), generator(0, 0)
        drawn: Drawn = {}
        for variable, states in lowered.sizes.items():
            if lowered.children[variable]:
                drawn[variable] = tables.draw(variable, drawn, rng, _SAMPLES)
                self._having[variable] = _sets(drawn[variable] == np.arange(states, dtype=np.int16)[:, None])
            if variable in lowered.excluded_states:
                allowed = lowered.factors[variable][1].reshape(-1, states).T > 0
                self._allowing[variable] = _sets(allowed.take(tables.row(variable, drawn) + np.zeros(_SAMPLES, int), 1))

    @staticmethod
    def of(engine: Engine) -> Witnesses | None:
        """None where sampling would not pay."""
        if Witnesses not in engine.compiled and engine.expects_more:
            pays = sum(engine.lowered.sizes.values()) <= _MOST_STATES and engine.lowered.excluded_states
            return engine.keep(Witnesses, Witnesses(engine) if pays else None, 0)
        return engine.compiled.get(Witnesses)

    def prove(self, states: Mapping[str, int], parents: Iterable[str], leaves: Iterable[str]) -> bool:
        """Whether one sample has these parents in their observed states, and could have had the leaves in theirs."""
        samples, having, allowing = -1, self._having, self._allowing
        for variable in parents:
            samples &= having[variable][states[variable]]
        for variable in leaves:
            samples &= allowing[variable][states[variable]]
        return samples != 0


def _sets(members: np.ndarray) -> list[int]:
    packed, width = np.packbits(members).tobytes(), _SAMPLES // 8
    return [int.from_bytes(packed[start : start + width], "little") for start in range(0, len(packed), width)]
