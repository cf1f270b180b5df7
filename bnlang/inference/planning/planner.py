"""From what is wanted to a plan within the limits, found with effort in proportion to the work at stake."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from bnlang.inference.lowering import ROW
from bnlang.inference.planning import ordering
from bnlang.inference.planning.backward import Backward
from bnlang.inference.planning.plan import MAX, MOST_AXES, Plan, Shapes
from bnlang.inference.policy import Policy
from bnlang.system.reporting import progress

if TYPE_CHECKING:
    from bnlang.inference.planning.annealing import ContractionTree

_FIRST_SWEEPS = 100  # of annealing; each later round has three times as many
_REFUSAL_WORK = 2e9  # the most annealing that is spent on a plan that stays beyond the limit
_SLICING_SWEEPS = 40  # to adapt a tree to each new slice


class Goal(NamedTuple):
    """What is wanted of a product of factors. A plan's outputs are in this order, after the table over `keep`."""

    keep: str = ""  # the variables that are not eliminated
    posteriors: Sequence[str] = ()  # scopes: each is one variable, or the scope of a leaf
    derivatives: int = 0  # of the total, by this many of the first leaves
    maximised: frozenset[str] = frozenset()  # these are eliminated by max, after the others have been summed
    is_traced_back: bool = False  # whether states are then chosen, from all of the plan's tables
    reals: str = ""  # whose distributions are wanted; they become some of the above
    given: int = 0  # the table will be normalised for each state of this many of the first kept variables

    @property
    def summed_axes(self) -> tuple[int, ...] | None:
        return tuple(range(self.given, len(self.keep))) if self.given else None


TOTAL = Goal()


def narrow_plan(
    scopes: list[str], shapes: Shapes, goal: Goal, policy: Policy, runs: float = 1, rows: int = 1
) -> Plan | None:
    """A plan to run about `runs` times; or None if it is so wide that simplifying the factors first would pay."""
    if plan := _quick_plan(scopes, shapes, goal, policy, runs):
        return plan
    wide = policy.wide_work * len(scopes) * rows
    order = _order(scopes, shapes, goal, runs, worst=10_000 * wide)
    is_mixed = bool(goal.maximised) and not goal.maximised.issuperset(order.variables)
    is_wide = order.cost >= wide and not _is_near_least(order, scopes, shapes, policy)
    if is_wide or (is_mixed and 64 * order.cost > policy.max_memory):
        return None
    return _best_plan(scopes, shapes, goal, policy, order, runs, "")


def make_plan(scopes: list[str], shapes: Shapes, goal: Goal, policy: Policy, runs: float = 1, first: str = "") -> Plan:
    """A plan within the limits, or `Intractable`. The variables in `first` are eliminated first."""
    plan = _quick_plan(scopes, shapes, goal, policy, runs)
    return plan or _best_plan(scopes, shapes, goal, policy, _order(scopes, shapes, goal, runs), runs, first)


def ordered_plan(scopes: list[str], shapes: Shapes, goal: Goal, turns: Sequence[str]) -> Plan:
    plan = _in_one_step(scopes, shapes, goal, turns) or Plan(scopes, shapes).eliminate(turns, goal.keep, goal.maximised)
    return _finished(plan, goal)


def _variables(scopes: list[str], goal: Goal) -> list[str]:
    return [variable for variable in dict.fromkeys("".join(scopes)) if variable not in goal.keep]


def _quick_plan(scopes: list[str], shapes: Shapes, goal: Goal, policy: Policy, runs: float) -> Plan | None:
    """For most questions any fair order will do, as the search for a better one would outlast the arithmetic."""
    variables = _variables(scopes, goal)
    if policy.is_stepwise or not policy.wide_work or (goal.maximised and not goal.maximised.issuperset(variables)):
        return None
    plan = _in_one_step(scopes, shapes, goal, variables)
    if plan is None:
        most_work = ordering.SEARCH_WORK * len(scopes) / max(runs, 0.01)
        plan = Plan(scopes, shapes).eliminate_small_first(variables, goal.keep, MAX * bool(goal.maximised), most_work)
        if plan is None:
            return None
    plan = _finished(plan, goal)
    return plan if plan.fits(policy.max_memory) and policy.allows(plan.work) else None


def _in_one_step(scopes: list[str], shapes: Shapes, goal: Goal, variables: Sequence[str]) -> Plan | None:
    """The whole elimination as one call, if it is tiny."""
    if len(variables) > 8 or len(scopes) > 20 or goal.maximised or ROW in goal.keep:
        return None
    plan = Plan(scopes, shapes)
    if plan.cells("".join(variables) + goal.keep) * len(scopes) > 0.8 * shapes.small_cells:
        return None
    plan.outputs = [plan.add(range(len(scopes)), goal.keep)]
    return plan


def _order(scopes: list[str], shapes: Shapes, goal: Goal, runs: float, worst: float = math.inf) -> ordering.Order:
    variables = _variables(scopes, goal)
    stages = [[v for v in variables if v not in goal.maximised], [v for v in variables if v in goal.maximised]]
    return ordering.search(scopes, shapes.sizes, stages, runs, worst)


def _best_plan(
    scopes: list[str], shapes: Shapes, goal: Goal, policy: Policy, order: ordering.Order, runs: float, first: str
) -> Plan:
    if order.cost == math.inf:
        policy.check_time(math.inf, math.inf)
    is_mixed = bool(goal.maximised) and not goal.maximised.issuperset(order.variables)
    if policy.is_stepwise or is_mixed:  # these need the order as it is, so they can be neither annealed nor sliced
        turns = [variable for variable in dict.fromkeys([*first, *order.variables]) if variable in order.neighbours]
        turns.sort(key=goal.maximised.__contains__)
        plan = _finished(Plan(scopes, shapes).eliminate(turns, goal.keep, goal.maximised), goal)
        if policy.trace:
            plan.needed_until = None
        policy.check_memory(plan.peak_cells())
        policy.check_time(plan.work, _widest(plan))
        return plan
    if order.cost * runs <= policy.wide_work * len(scopes) or _is_near_least(order, scopes, shapes, policy):
        plan = ordered_plan(scopes, shapes, goal, order.variables)
        if plan.fits(policy.max_memory) and policy.allows(plan.work):
            return plan
    from bnlang.inference.planning.annealing import ContractionTree

    tree = ContractionTree(scopes, shapes, order.variables, goal.keep, bool(goal.maximised))
    return _sliced(*_annealed(tree, goal, policy, runs), goal, policy)


def _is_near_least(order: ordering.Order, scopes: list[str], shapes: Shapes, policy: Policy) -> bool:
    """Every plan reads every leaf, so an order that does little more, as along a sum, is not worth improving."""
    cells = (math.prod(map(shapes.sizes.__getitem__, scope)) for scope in scopes)
    return bool(policy.wide_work) and order.cost <= 1.5 * sum(cells)


def _annealed(tree: ContractionTree, goal: Goal, policy: Policy, runs: float) -> tuple[ContractionTree, Plan]:
    """Anneal in longer and longer rounds, for as long as a round is short beside the plan and the last one helped."""
    plan, cost, gain = None, tree.cost, math.inf
    with progress("planning", unit=" rounds") as advance:
        for attempt in count():
            sweeps = _FIRST_SWEEPS * 3**attempt
            if plan and not _is_worth_annealing(plan, policy, runs, sweeps * tree.sweep_work, gain, attempt):
                break
            other = tree.annealed(sweeps, attempt)
            gain = cost / other.cost
            if gain > 1:
                tree, cost = other, other.cost
            if gain > 1 or not plan:
                plan = _finished(tree.plan(), goal)
            advance(1)
    assert plan
    return tree, plan


def _is_worth_annealing(plan: Plan, policy: Policy, runs: float, price: float, gain: float, attempt: int) -> bool:
    if not policy.allows(plan.work):  # then a refusal should come soon, and at once if the plan is far beyond reach
        hope: float = 2**30 if attempt < 2 and gain > 1 else 2**10  # what further rounds might divide the work by
        if 4 * price > _REFUSAL_WORK:  # a long round must follow one that promised enough
            hope = min(hope, 8 * max(gain, 1) ** 4)
        return price <= _REFUSAL_WORK and policy.allows(max(price, plan.work / hope))
    return price * (3 if gain > 1.3 else 10) < plan.work * runs and price < 15 * _REFUSAL_WORK


def _sliced(tree: ContractionTree, plan: Plan, goal: Goal, policy: Policy) -> Plan:
    """Slice one variable after another until the plan fits in memory."""
    widest, unsliced = _widest(plan), plan.work
    while policy.allows(unsliced) and policy.allows(plan.work / 4) and not plan.fits(policy.max_memory):
        thinner = tree.sliced_once()
        if thinner is None:
            policy.check_memory(plan.peak_cells())
            break
        tree = min(thinner, thinner.annealed(_SLICING_SWEEPS, len(tree.sliced), hottest=0.2), key=lambda one: one.cost)
        plan = _finished(tree.plan(), goal)
    policy.check_time(plan.work, widest, *["raise --max-memory"] * policy.allows(unsliced))
    if max(map(len, plan.scopes)) > MOST_AXES:
        policy.check_time(math.inf, math.inf)
    return plan


def _widest(plan: Plan) -> int:
    return max(map(plan.cells, plan.scopes))


def _finished(plan: Plan, goal: Goal) -> Plan:
    """With the steps of the backward pass, and with the lifetime of each table."""
    if goal.posteriors or goal.derivatives:
        backward = Backward(plan)
        leaves = {scope: leaf for leaf, scope in enumerate(plan.scopes[: plan.leaves])}
        found = backward.marginals({scope for scope in goal.posteriors if len(scope) == 1 and scope != ROW})
        others = [scope for scope in dict.fromkeys(goal.posteriors) if scope not in found]
        found |= {scope: backward.posterior(leaves[scope]) for scope in others}
        plan.outputs += [*map(found.__getitem__, goal.posteriors), *map(backward.derivative, range(goal.derivatives))]
    if goal.is_traced_back:
        plan.needed_until = None
    elif plan.seed is not None or plan.sliced:
        plan.set_lifetimes()
    return plan
