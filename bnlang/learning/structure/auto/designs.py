"""The classifiers that `auto` chooses among, and what each costs. Variables are indices."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bnlang.learning.structure.auto.evidence import Validation
from bnlang.learning.structure.sample import Column

Form = tuple[int, int]  # a variable, and which of its forms
Table = tuple[tuple[Form, ...], tuple[Form, ...]]  # children, and their parents beside the target

_CACHE_BYTES = 2**27
_BINS_PRICE = 1.5  # for other bins than the usual
_WEAK_PRICE = 1.0  # for taking any weak features; then only the root of their number, as chance gains mostly cancel


class Design(NamedTuple):
    forms: Mapping[int, int]  # which of its forms a variable takes, if not the first
    children: Mapping[int, tuple[int, ...]]  # the target's, each with its other parents
    joint: tuple[int, ...] = ()  # further children, which share one normal table

    @property
    def features(self) -> tuple[int, ...]:
        return (*self.children, *self.joint)

    def tables(self) -> dict[Table, None]:
        def formed(variables: Iterable[int]) -> tuple[Form, ...]:
            return tuple([(variable, self.forms.get(variable, 0)) for variable in variables])

        found = {(formed([child]), formed(parents)): None for child, parents in self.children.items()}
        return found | ({(formed(self.joint), ()): None} if self.joint else {})

    def without(self, feature: int) -> Design:
        children = {child: parents for child, parents in self.children.items() if child != feature}
        return Design(self.forms, children, tuple(member for member in self.joint if member != feature))

    def with_child(self, feature: int, form: int, parents: tuple[int, ...]) -> Design:
        return Design({**self.forms, feature: form}, {**self.children, feature: parents}, self.joint)

    def with_member(self, feature: int, form: int) -> Design:
        return Design({**self.forms, feature: form}, self.children, tuple(sorted((*self.joint, feature))))


class Trial(NamedTuple):
    design: Design
    tables: dict[Table, None]
    evidence: np.ndarray
    loss: float


class Judge:
    """Tries designs on the rows. `work` is what that has cost, roughly in nanoseconds."""

    def __init__(self, forms: list[list[Column]], validation: Validation, causes: Sequence[int]) -> None:
        self.forms, self.validation = forms, validation
        self.work = 0.0
        prior = validation.of_target([forms[cause][0] for cause in causes])
        self.featureless = Trial(Design({}, {}), {}, prior, validation.loss(prior))
        self._evidence = lru_cache(max(_CACHE_BYTES // prior.nbytes, 8))(self._of_table)

    def tried(self, design: Design, near: Trial) -> Trial:
        """Only the tables in which it differs from a design already tried are looked at."""
        tables, evidence = design.tables(), near.evidence
        for table in near.tables:
            if table not in tables:
                evidence = evidence - self._evidence(table)
        for table in tables:
            if table not in near.tables:
                evidence = evidence + self._evidence(table)
        self.work += 50_000 + 3_000 * len(tables) + 10 * evidence.size
        return Trial(design, tables, evidence, self.validation.loss(evidence))

    def _of_table(self, table: Table) -> np.ndarray:
        children, parents = ([self.forms[variable][form] for variable, form in side] for side in table)
        size = self.featureless.evidence.size
        if children[0].variable.is_real:
            groups = math.prod(parent.size or 1 for parent in parents)
            self.work += 300_000 * min(groups, size) + 15 * size * (2 + len(children) + len(parents))
        else:
            self.work += 100_000 + 10 * size
        return self.validation.of_feature(children, parents)


def price(design: Design, forms: list[list[Column]], strong: set[int], weak: set[int]) -> float:
    """What the best of many designs gains by luck alone: the nats that it takes to say which one this is.

    Taking all the strong features, or giving all the same treatment, is no choice and costs nothing.
    """
    features = design.features
    chosen = [(feature, design.forms.get(feature, 0)) for feature in design.children if len(forms[feature]) > 1]
    real = sum(forms[feature][form].variable.is_real for feature, form in chosen)
    doubtful = len(weak.intersection(features))
    return (
        _log_ways(len(strong), len(strong.intersection(features)))
        + _log_ways(len(weak), doubtful)
        + _log_ways(len(chosen), real)
        + _log_ways(real + len(design.joint), real)
        + _WEAK_PRICE * bool(doubtful)
        + math.sqrt(doubtful)
        + _BINS_PRICE * (sum(form > 0 for _, form in chosen) - real)
        + math.log(len(forms)) * sum(map(len, design.children.values()))
    )


def _log_ways(among: int, chosen: int) -> float:
    return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)
