"""Improving a classifier one feature at a time, by its leave-one-out log-loss."""

from __future__ import annotations

import heapq
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bnlang.learning.structure.evidence import Validation
from bnlang.learning.structure.families import Rules, members
from bnlang.learning.structure.sample import Column

Form = tuple[int, int]  # a feature, and which of its forms
Table = tuple[tuple[Form, ...], tuple[Form, ...]]  # children, and their parents beside the target

_CACHE_BYTES = 2**27
PF, PE, PB, NP = eval(os.environ.get("A", "2,2,0,3"))


class Design(NamedTuple):
    """A classifier. Features are indices."""

    forms: tuple[int, ...]  # for each feature, which of its forms it takes
    children: Mapping[int, tuple[int, ...]]  # the target's, each with its other parents
    joint: tuple[int, ...] = ()  # further children, which share one normal table

    def tables(self) -> dict[Table, None]:
        def formed(features: Sequence[int]) -> tuple[Form, ...]:
            return tuple((feature, self.forms[feature]) for feature in features)

        found = {(formed([child]), formed(parents)): None for child, parents in self.children.items()}
        return found | ({(formed(self.joint), ()): None} if self.joint else {})

    def without(self, feature: int) -> Design:
        children = {child: parents for child, parents in self.children.items() if child != feature}
        return Design(self.forms, children, tuple(member for member in self.joint if member != feature))

    def formed(self, feature: int, form: int) -> Design:
        return self._replace(forms=(*self.forms[:feature], form, *self.forms[feature + 1 :]))


class Selector:
    """`work` is what it has spent, roughly in nanoseconds."""

    def __init__(self, forms: list[list[Column]], validation: Validation, rules: Rules, target: int) -> None:
        self.forms, self.validation, self.rules, self.target = forms, validation, rules, target
        self.given = [tuple(members(parents & ~(1 << target))) for parents in rules.required]
        self.work = 0.0
        self._prior = validation.of_target([forms[parent][0] for parent in self.given[target]])
        self._evidence = lru_cache(max(_CACHE_BYTES // self._prior.nbytes, 8))(self._of_table)

    def loss(self, design: Design) -> float:
        return self.validation.loss(self._total(design))

    def cost(self, design: Design) -> float:
        return self.loss(design) + _price(design)

    def improved(self, design: Design, free: list[int], partners: np.ndarray, budget: float, advance) -> Design:
        """Make the best change to one feature, again and again. Gains mostly fall, so old ones rank the next tries."""
        total, changed = self._total(design), True
        limit = self.work + budget
        while changed:
            queue, changed = [(-math.inf, feature) for feature in free], False
            while queue and self.work < limit:
                feature = heapq.heappop(queue)[1]
                change, better, new_total = self._best_change(design, total, feature, partners[feature])
                if change < 0 and queue and change > queue[0][0]:
                    heapq.heappush(queue, (change, feature))
                elif change < 0:
                    design, total, changed = better, new_total, True
        return design

    def _best_change(self, design, total, feature, partners):
        tables, now = design.tables(), self.validation.loss(total) + _price(design)
        best = 0.0, design, total
        for option in self._options(design, feature, partners):
            new, evidence = option.tables(), total
            if new == tables or not all(map(self._kinds_fit, new.keys() - tables.keys())):
                continue
            for table in tables:
                if table not in new:
                    evidence = evidence - self._evidence(table)
            for table in new:
                if table not in tables:
                    evidence = evidence + self._evidence(table)
            change = round(self.validation.loss(evidence) + _price(option) - now, 3)
            self.work += 50_000 + 10 * total.size
            if change < best[0]:
                best = change, option, evidence
        return best

    def _options(self, design: Design, feature: int, partners: np.ndarray) -> Iterator[Design]:
        rest, given = design.without(feature), self.given[feature]
        if not self.rules.required[feature] >> self.target & 1:
            yield rest
        now = design.children.get(feature, given)
        usable = [p for p in partners if p not in now and not self._descends(design, p, feature)]
        extra = dict.fromkeys(usable[:NP] + [p for p in usable if p in design.children or p in design.joint][:2])
        choices = dict.fromkeys([given, now, *((*given, p) for p in extra), *((*now, p) for p in extra)])
        for form, column in enumerate(self.forms[feature]):
            formed = rest.formed(feature, form)
            for parents in choices:
                if len(parents) < self.rules.max_parents:
                    yield formed._replace(children={**rest.children, feature: parents})
            if rest.joint and self.may_join(column, feature, rest.joint):
                yield formed._replace(joint=tuple(sorted((*rest.joint, feature))))

    def may_join(self, column, feature, joint) -> bool:
        both_ways = self.rules.allowed[feature, joint].all() and self.rules.allowed[joint, feature].all()
        fits = len(joint) < self.rules.max_parents and not self.given[feature] and self.rules.allowed[feature].any()
        return column.variable.is_real and fits and both_ways and not column.missing.any()

    def _descends(self, design: Design, feature: int, ancestor: int) -> bool:
        waiting, seen = [feature], {feature}
        while waiting:
            child = waiting.pop()
            fresh = set(design.children.get(child, self.given[child])) - seen
            waiting += fresh
            seen |= fresh
        return ancestor in seen

    def _kinds_fit(self, table: Table) -> bool:
        children, parents = map(self._columns, table)
        return children[0].variable.is_real or not any(parent.variable.is_real for parent in parents)

    def _total(self, design: Design) -> np.ndarray:
        return sum(map(self._evidence, design.tables()), self._prior)

    def _of_table(self, table: Table) -> np.ndarray:
        children, parents = map(self._columns, table)
        width = len(children) + len(parents)
        if children[0].variable.is_real:
            self.work += 150_000 * self.validation.classes + 15 * width * self._prior.size
        else:
            self.work += 100_000 + 10 * self._prior.size
        return self.validation.of_feature(children, parents)

    def _columns(self, forms: Sequence[Form]) -> list[Column]:
        return [self.forms[feature][form] for feature, form in forms]


def _price(design: Design) -> float:
    """What a choice gains by luck alone, in nats, for having been the best of many."""
    return PF * (len(design.children) + len(design.joint)) + PE * sum(map(len, design.children.values()))
