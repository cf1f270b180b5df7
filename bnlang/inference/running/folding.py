"""Doing ahead the work that new evidence would repeat.

Steps that no evidence reaches become constants. So do small steps that it does reach: they keep an axis for each
observed variable, and are sliced like any table.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod

from bnlang.inference.lowering import Factor
from bnlang.inference.planning.plan import Plan, Shapes
from bnlang.inference.running.execution import run

FOLDING_BYTES = 2**28  # more than it ever takes
_ALL_CELLS = 2**23  # shared among the factors
_LARGEST_CONSTANT = 2**19  # cells, for a table that no evidence reaches


def fold(
    factors: Sequence[Factor],
    order: Sequence[str],
    observed: Collection[str],
    shapes: Shapes,
    budget: int,
    moving: str = "",
) -> tuple[list[Factor], list[str]]:
    """Fewer factors with the same sum, and what is left of the order. `moving` variables are in other factors too."""
    sizes, share = shapes.sizes, _ALL_CELLS // (len(factors) + 1)
    budget = min(budget, share)
    rank = {variable: index for index, variable in enumerate(order)}
    buckets: list[list[Factor]] = [[] for _ in range(len(order) + 1)]

    def place(factor: Factor) -> None:
        buckets[min([rank.get(variable, len(order)) for variable in factor[0]], default=-1)].append(factor)

    for factor in factors:
        place(factor)
    blocked, kept, left = set(moving), [], []
    for variable, bucket in zip(order, buckets):
        joint = "".join(dict.fromkeys("".join([axes for axes, _ in bucket])))
        rest = joint.replace(variable, "")
        limit = min(_LARGEST_CONSTANT, 4 * share) if not any(one in observed for one in rest) else budget
        if variable not in blocked and len(rest) < 30 and prod(map(sizes.__getitem__, rest)) <= limit:
            place(_contracted(bucket, rest, shapes))
        else:
            blocked.update(joint)
            left.append(variable)
            kept += _grouped(bucket, observed, shapes, budget)
    return kept + _grouped(buckets[-1], observed, shapes, budget), left


def _grouped(bucket: list[Factor], observed: Collection[str], shapes: Shapes, budget: int) -> list[Factor]:
    """Multiply neighbours together, where that widens no step and the product is within the budget."""
    groups: list[tuple[set[str], str, list[Factor]]] = []
    unobserved = [{variable for variable in axes if variable not in observed} for axes, _ in bucket]
    for free, factor in sorted(zip(unobserved, bucket), key=lambda pair: (-len(pair[0]), sorted(pair[0]))):
        for index in range(len(groups) - 1, max(len(groups) - 4, -1), -1):
            wider, axes, members = groups[index]
            joint = "".join(dict.fromkeys(axes + factor[0]))
            if free <= wider and prod(map(shapes.sizes.__getitem__, joint)) <= budget and len(joint) < 30:
                groups[index] = wider, joint, [*members, factor]
                break
        else:
            groups.append((free, factor[0], [factor]))
    return [_contracted(members, axes, shapes) if len(members) > 1 else members[0] for _, axes, members in groups]


def _contracted(factors: list[Factor], output: str, shapes: Shapes) -> Factor:
    plan = Plan([axes for axes, _ in factors], shapes)
    plan.add(range(len(factors)), output)
    return output, run(plan, dict(enumerate(values for _, values in factors)))
