"""When to compile, and into which form.

A question that is planned on its own pays for its planning. Once such questions have cost about as much as compiling
would, the network is compiled. So a command's only question compiles nothing, and no run of questions takes much over
twice as long as the better way would have.
"""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from bnlang.inference.evidence import Evidence
from bnlang.inference.execution.underflow import Underflow, exactly
from bnlang.inference.lowering import Lowered
from bnlang.inference.planning import ordering
from bnlang.inference.planning.plan import Shapes
from bnlang.inference.planning.planner import Goal
from bnlang.inference.policy import Policy

if TYPE_CHECKING:
    from bnlang.inference.compiled.circuit import Circuit
    from bnlang.inference.compiled.forward_samples import ForwardSamples
    from bnlang.inference.compiled.junction_tree import JunctionTree

_MOST_VARIABLES = 2000
_FEW_VARIABLES = 500  # in a larger network, a question about one variable needs so little that its own plan is quicker
_BYTES_A_CELL = 64  # more than either form takes for each cell of the network's elimination
_TREE_CELLS = 2**23  # in the elimination that finds the cliques, and in the variables' tables over their rows
_TREE_STATES = 128  # a variable's table has a row for each, so it grows as their square
_CIRCUIT_CELLS = 150_000  # for each variable: past that, an order for the question at hand saves more than it costs
_SAMPLED_STATES = 10_000  # of all variables together
_QUESTION_WORK = 10_000  # in cells: what even the smallest question spends on pruning and planning
_ORDER_RUNS = 10  # the network's own order serves many questions, so it is worth a longer search

# What each stage costs for each variable, in cells.
_FORM_PRICE, _SAMPLES_PRICE, _ABSORBING_PRICE = 100_000, 16_000, 20_000


class Compiler:
    """Safe across threads: a race only repeats some work."""

    def __init__(self, lowered: Lowered, shapes: Shapes, policy: Policy) -> None:
        self._lowered, self._shapes, self._policy = lowered, shapes, policy
        self._planning = 0.0  # the work of all questions that had plans of their own
        self._servable = self._checking = 0.0  # the work that a compiled form, or forward samples, would have saved
        self.absorbs = not policy.compile_price  # whether it has come to pay to sum roots into their children ahead
        self.form: JunctionTree | Circuit | None = None
        self.samples: ForwardSamples | None = None

    def suitable(self, goal: Goal, about: str, evidence: Evidence) -> JunctionTree | Circuit | None:
        """The compiled form, if there is one and it is the quickest way to this goal."""
        if not (self._policy.compile_price or self.form):
            self.count_planning(goal, evidence, 0)
        form = self.form
        return form if form and self._serves(goal, evidence) and form.suits(goal, about, evidence) else None

    def count_planning(self, goal: Goal, evidence: Evidence, work: float) -> None:
        """Record the work of a question that had its own plan, and compile if the time has come."""
        variables = len(self._lowered.sizes)
        self._planning += work
        self.absorbs = self._has_paid(self._planning, _ABSORBING_PRICE * variables)
        is_broad = goal.posteriors or goal.maximised or variables <= _FEW_VARIABLES
        if self.form or not (is_broad and 0 < variables <= _MOST_VARIABLES and self._serves(goal, evidence)):
            return
        self._servable += _QUESTION_WORK + work
        least_price = _FORM_PRICE * max(variables - 2, 1)  # the first few share one small clique
        if self._has_paid(self._servable, least_price):  # the rest of the price takes an order to know
            self._lowered.lower_all()
            if self._lowered.general:
                return
            rows = min(self._order.cost, self._policy.junction_rows)
            if self._has_paid(self._servable, least_price + 40 * rows + self._order.cost / 2):
                self.form = self._compiled

    def count_checking(self, work: float) -> None:
        """Record the work of an elimination that only checked whether evidence was possible."""
        sizes = self._lowered.sizes
        self._checking += work
        is_due = not self.samples and self._has_paid(self._checking, _SAMPLES_PRICE * (len(sizes) + 40))
        if is_due and sum(sizes.values()) <= _SAMPLED_STATES:
            from bnlang.inference.compiled.forward_samples import ForwardSamples

            self._lowered.lower_all()
            self.samples = None if self._lowered.general else ForwardSamples(self._lowered)

    def _has_paid(self, spent: float, price: float) -> bool:
        return price < math.inf and spent >= price * self._policy.compile_price

    def _serves(self, goal: Goal, evidence: Evidence) -> bool:
        has_reals = goal.reals or evidence.values
        if has_reals or self._lowered.general or len(goal.keep) > 1 or goal.derivatives:
            return False
        if goal.maximised:
            return len(goal.maximised) + len(evidence.states) == len(self._lowered.sizes)
        return not goal.posteriors or isinstance(goal.posteriors, str)  # single variables

    @cached_property
    def _order(self) -> ordering.Order:
        lowered = self._lowered
        lowered.lower_all()
        owners = lowered.in_order(lowered.factors)
        scopes = [lowered.factors[owner][0] for owner in owners]
        return ordering.search(scopes, lowered.sizes, [list(owners)], _ORDER_RUNS, 1e4 * _CIRCUIT_CELLS * len(owners))

    @cached_property
    def _compiled(self) -> JunctionTree | Circuit | None:
        from bnlang.inference.compiled.circuit import Circuit
        from bnlang.inference.compiled.cliques import Cliques
        from bnlang.inference.compiled.junction_tree import JunctionTree

        lowered, order, room = self._lowered, self._order, self._policy.max_memory / _BYTES_A_CELL
        if order.cost <= min(room, _TREE_CELLS) and max(lowered.sizes.values()) <= _TREE_STATES:
            with suppress(Underflow):
                cliques = exactly(lambda: Cliques.of(lowered, order.variables, self._shapes, self._policy))
                if cliques and (tree := exactly(lambda: JunctionTree.of(cliques, order.cost, min(room, _TREE_CELLS)))):
                    return tree
        if order.cost <= min(room, _CIRCUIT_CELLS * len(lowered.sizes)):
            return Circuit(lowered, self._shapes, ordering.clusters(order, lowered.sizes))
        return None
