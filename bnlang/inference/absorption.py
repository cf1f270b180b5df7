"""Roots that a question needs only for the sake of one child, summed into that child's factor once and for all.

The sum does not depend on the question, and in a large sparse network it spares about half of the variables.
"""

from __future__ import annotations

from collections.abc import Container
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from bnlang.inference.engine import Engine
from bnlang.inference.execution.underflow import cannot_underflow, least_power
from bnlang.inference.lowering import Factor


class Absorbed(NamedTuple):
    factor: Factor
    least_power: float

    @property
    def nbytes(self) -> int:
        return self.factor[1].nbytes


def absorbed(engine: Engine, owners: str, needed: Container[str]) -> tuple[str, dict[str, Absorbed]]:
    """The owners that are left, and the factors of those that took in a root, which may become roots in turn."""
    lowered, left, changed = engine.lowered, dict.fromkeys(owners), dict[str, Absorbed]()
    roots = list(filterfalse(lowered.parents.__getitem__, left))
    for root in roots:
        if root not in needed and len(children := left.keys() & lowered.children[root]) == 1:
            (child,) = children
            key = root + (changed[child].factor if child in changed else lowered.factors[child])[0]
            if found := engine.cache.get(Absorbed, key) or _summed(engine, key, changed):
                changed[child] = found
                del left[root]
                if found.factor[0] == child:
                    roots.append(child)
    return "".join(left), changed


def _summed(engine: Engine, key: str, changed: dict[str, Absorbed]) -> Absorbed | None:
    """`key` is the root and then its child's scope. None if a product might underflow, as logs could not undo that."""
    root, scope, factors = key[0], key[1:], engine.lowered.factors
    prior, table = (changed.get(one) or Absorbed(factors[one], engine.least_power(one)) for one in (root, scope[-1]))
    if not cannot_underflow([prior.least_power, table.least_power]):
        return None
    values = prior.factor[1] @ np.moveaxis(table.factor[1], scope.index(root), -2)
    return engine.cache.put(key, Absorbed((scope.replace(root, ""), values), least_power(values)))
