"""A question's own share of the network, planned for it alone, and the check that the rest allows its evidence."""

from __future__ import annotations

import math
from collections.abc import Iterable, Set
from contextlib import suppress

import numpy as np

from bnlang.inference.elimination import Elimination
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.lowering import Lowered
from bnlang.inference.planning.planner import TOTAL, Goal
from bnlang.inference.policy import NeedsDraws
from bnlang.inference.solution import Solution

_REPEATS = 20  # how many more times a question that has come twice is expected to come


class Question:
    """The factors that bear on some variables (Bayes-ball, Shachter 1998), for one pattern of evidence."""

    def __init__(self, engine: Engine, goal: Goal, about: str, evidence: Evidence, is_repeated: bool = False) -> None:
        lowered = engine.lowered
        self._engine, self._pattern, self._runs = engine, evidence.pattern, _REPEATS if is_repeated else 1
        self._pruned = lowered.ancestors(about + evidence.mentioned, evidence.intervened)
        self.owners = lowered.take_connected(about, set(evidence.known), self._pruned)
        self.elimination = self._elimination(goal, evidence)
        if is_repeated and goal == Goal(goal.keep, given=goal.given):
            self.elimination.fold(evidence)
        mentioned = [*evidence.states, *evidence.likelihoods]
        self._with_zeros = [one for one in mentioned if one in self._pruned and lowered.ruled_out(one)]
        if lowered.general or lowered.functions:  # unlike a normal, these can have a density of 0
            limited = (one for one in evidence.values if one in self._pruned)
            self._with_zeros += [one for one in limited if one in lowered.general or one in lowered.functions]
        self._parents = _parents(lowered, mentioned, self._pruned) if self._with_zeros else []

    @property
    def nbytes(self) -> int:
        return self.elimination.nbytes + 50 * (len(self._pruned) + len(self.owners))

    def solve(self, goal: Goal, evidence: Evidence) -> Solution:
        return self.elimination.solve(evidence)

    def solve_case(self, goal: Goal, evidence: Evidence) -> Solution:
        """Under evidence that says more about the question's own variables."""
        return self._elimination(goal, evidence).solve(evidence)

    def is_possible(self, evidence: Evidence) -> bool:
        """Whether the pruned factors allow the evidence. Only a zero in an observed variable's own factor might not."""
        if not self._with_zeros:
            return True
        lowered = self._engine.lowered
        if lowered.general or lowered.functions:
            return allows(self._engine, self._pruned, evidence)
        doubtful = [variable for variable in self._with_zeros if _may_be_ruled_out(lowered, variable, evidence)]
        if not doubtful or self._is_sampled(evidence, doubtful, self._parents):
            return True
        known, unchecked = set(evidence.known), support(lowered, doubtful, evidence.known)
        if not self._engine.compiler.samples:  # then one elimination is quicker than one for each part
            return self._has_weight(lowered.in_order(unchecked), evidence)
        for variable in doubtful:  # each independent part alone, as a sample is then likelier to match
            if variable in unchecked:
                owners = lowered.take_connected(lowered.family(variable), known, unchecked) or variable
                parents = _parents(lowered, self._parents, set(owners))
                is_sampled = self._is_sampled(evidence, [one for one in doubtful if one in owners], parents)
                if not (is_sampled or self._has_weight(owners, evidence)):
                    return False
        return True

    def _elimination(self, goal: Goal, evidence: Evidence) -> Elimination:
        owners = self.owners
        if goal == TOTAL:  # then even the question's own variables are barren, unless this evidence is about them
            ancestors = self._engine.lowered.ancestors(evidence.mentioned, evidence.intervened)
            owners = "".join(filter(ancestors.__contains__, owners))
        return Elimination(self._engine, owners, evidence, goal, self._runs)

    def _is_sampled(self, evidence: Evidence, doubtful: list[str], parents: list[str]) -> bool:
        samples = self._engine.compiler.samples
        return bool(samples and samples.prove(evidence, parents, set(doubtful).difference(parents)))

    def _has_weight(self, owners: str, evidence: Evidence) -> bool:
        engine = self._engine
        if engine.policy.is_stepwise:
            engine = engine.with_policy(trace=False, order=())
        key = owners, self._pattern
        elimination = engine.cache.get(Elimination, key) if self._runs > 1 else None
        if elimination is None:
            elimination = Elimination(engine, owners, evidence, TOTAL)
            if self._runs > 1 and elimination.plan:
                engine.cache.put(key, elimination)
        engine.compiler.count_checking(elimination.work)
        return elimination.solve(evidence).joint.log_total > -math.inf


def allows(engine: Engine, pruned: set[str], evidence: Evidence) -> bool:
    """Whether these factors allow the evidence. A part with no closed form has the benefit of the doubt."""
    lowered, known, unchecked = engine.lowered, set(evidence.known), set(pruned)
    for variable in evidence.mentioned:
        if variable in unchecked:
            owners = lowered.take_connected(lowered.family(variable), known, unchecked) or variable
            with suppress(NeedsDraws):
                plain = engine.with_policy(trace=False, order=()) if engine.policy.is_stepwise else engine
                if Elimination(plain, owners, evidence, TOTAL).solve(evidence).joint.is_zero:
                    return False
    return True


def support(lowered: Lowered, variables: Iterable[str], known: Iterable[str]) -> set[str]:
    """These variables, and their ancestors up to the known ones."""
    return lowered.ancestors("".join(map(lowered.family, variables)), known).union(variables)


def _parents(lowered: Lowered, variables: Iterable[str], owners: Set[str]) -> list[str]:
    return [variable for variable in variables if not owners.isdisjoint(lowered.children.get(variable, ()))]


def _may_be_ruled_out(lowered: Lowered, variable: str, evidence: Evidence) -> bool:
    if variable in evidence.states:
        return evidence.states[variable] in lowered.ruled_out(variable)
    return lowered.ruled_out(variable).issuperset(np.flatnonzero(evidence.likelihoods[variable] > -np.inf).tolist())
