"""Parents that a question needs only for the sake of one child, summed into that child's table once and for all."""

from __future__ import annotations

from collections.abc import Container
from itertools import filterfalse

import numpy as np

from bnlang.inference.engine import Engine
from bnlang.inference.lowering import Factor

_ENTRY_BYTES = 400


def absorbed(engine: Engine, owners: str, needed: Container[str]) -> dict[str, Factor]:
    """These variables' factors, less each root that has one child among them. That child may become a root in turn.

    The sum does not depend on the question, and in a sparse network it spares about half of the variables.
    """
    lowered, kept = engine.lowered, engine.compiled
    factors = {owner: lowered.factors[owner] for owner in owners}
    roots = sorted(filterfalse(lowered.parents.__getitem__, factors))
    for root in roots:
        if root not in needed and len(holders := factors.keys() & lowered.touching[root]) == 2:
            child = max(holders)
            key = absorbed, root, factors[child][0]
            if factor := kept.get(key) or _summed(engine, key, factors[root], factors[child]):
                factors[child] = factor
                del factors[root]
                if factor[0] == child:
                    roots.append(child)
    return factors


def _summed(engine: Engine, key: tuple[object, ...], prior: Factor, table: Factor) -> Factor | None:
    """None if a product underflows, since a run in logs could not bring it back."""
    (root, weights), (axes, values) = prior, table
    axis = axes.index(root)
    try:
        with np.errstate(under="raise"):
            summed = (values * weights.reshape(-1, *[1] * (len(axes) - axis - 1))).sum(axis)
    except FloatingPointError:
        return None
    return engine.keep(key, (axes.replace(root, ""), summed), summed.nbytes + _ENTRY_BYTES)
