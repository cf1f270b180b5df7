"""Which edges must be there and which may not, from the start model and the options."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, permutations, product

import numpy as np

from bnlang.core import CPD, Kind, Network, Variable
from bnlang.core.cpd import accepts
from bnlang.core.labels import name_text
from bnlang.core.probabilities import MAX_PARENTS
from bnlang.errors import BnError, Problem, as_given, clipped, listing, suggestion
from bnlang.learning.parameters import joint_members
from bnlang.learning.structure.options import Search
from bnlang.learning.structure.search_space import SearchSpace, mask_of

_ANY = None  # `*` in a forbidden edge
_ARROW, _COMMA = re.compile("[-－][>＞]"), re.compile("[,，、]")  # a Chinese keyboard's too, as in the language


class Constraints:
    def __init__(self, start: Network, search: Search, columns: Collection[str], updating: bool) -> None:
        self.start, self.updating, self._limit = start, updating, search.max_parents
        self.max_parents = MAX_PARENTS if search.max_parents is None else min(int(search.max_parents), MAX_PARENTS)
        self._forbidden = {edge for given in search.forbid for edge in _edges(given, columns)}
        joint = joint_members(start)
        # These gain no parent: their table is fixed, joint or of a named kind, or holds counts that an update adds to.
        self.closed = {
            name
            for name, table in start.tables.items()
            if not table.is_learnable or table.keyword or name in joint or (updating and not table.is_missing)
        }
        self._real: set[str] = set()  # declared so, or bound to be by a joint table or a real parent
        for name in start.order:
            if start.variables[name].is_real or name in joint or not self._real.isdisjoint(start.parents[name]):
                self._real.add(name)
        if problems := list(self._contradictions()):
            raise BnError.of(problems)

    def required(self, child: str) -> tuple[str, ...]:
        return self.start.parents.get(child, ())

    def may_bin(self, variable: Variable) -> bool:
        """Whether it is a column of real numbers that the start model does not declare real."""
        return variable.is_real and variable.name not in self._real

    def forbids(self, parent: str, child: str) -> bool:
        return not self._forbidden.isdisjoint(product((parent, _ANY), (child, _ANY)))

    def check_joint(self, names: Sequence[str]) -> None:
        """Refuse a joint table of these features. Each member has the target and the earlier members as parents."""
        joins = f"the method normal joins {listing(names)} in one table"
        if self._limit is not None and len(names) > self._limit:
            cause = f"{joins}, which gives the last {len(names)} parents, and --max-parents allows {self._limit}"
            raise BnError(cause, "raise the limit, or use the method naive")
        for parent, child in permutations(names, 2) if self._forbidden else ():
            if self.forbids(parent, child):
                cause = f"{joins}, and --forbid forbids {clipped(parent)} -> {clipped(child)}"
                raise BnError(cause, "use another method, or --ignore one of the two")

    def allows(self, parent: Variable, child: Variable) -> bool:
        """Whether this edge may be added, cycles and the number of parents aside."""
        is_open = child.name not in self.closed and not self.forbids(parent.name, child.name)
        is_logistic = not child.is_real and child.name in self._real  # by a real parent; no score is for that
        return is_open and not is_logistic and accepts(CPD, [child], parent) and not parent.is_text

    def search_space(self, network: Network) -> SearchSpace:
        """The graphs that keep this network's edges and add any that `allows`."""
        variables = list(network.variables.values())
        named_parents = {parent for parent, _ in self._forbidden}
        logistic = {name for name in self._real if name in network.variables and not network.variables[name].is_real}
        named_children = self.closed | logistic | {child for _, child in self._forbidden}

        def groups(named: Collection[str | None]) -> list[tuple[Kind, str | None]]:
            """Variables that no constraint names differ only in kind, so one of each kind can answer for the rest."""
            return [(variable.kind, variable.name if variable.name in named else None) for variable in variables]

        as_parent, as_child = groups(named_parents), groups(named_children)
        parents = dict(zip(as_parent, variables))
        numbers = {group: number for number, group in enumerate(parents)}
        group_of = np.array([numbers[group] for group in as_parent])
        candidates = {
            group: np.array([self.allows(parent, child) for parent in parents.values()])[group_of].nonzero()[0]
            for group, child in dict(zip(as_child, variables)).items()
        }
        required = [
            mask_of(network.positions[parent] for parent in network.parents[name]) for name in network.variables
        ]
        return SearchSpace(required, [candidates[group] for group in as_child], self.max_parents)

    def _contradictions(self) -> Iterator[Problem]:
        for child, parents in self.start.parents.items():
            for parent in parents:
                if self.forbids(parent, child):
                    cause = f"the start model requires {clipped(parent)} -> {clipped(child)}, and --forbid forbids it"
                    yield Problem(cause, "drop one of the two")
            if self._limit is not None and len(parents) > self._limit:
                cause = f"the start model requires {listing(parents)} -> {clipped(child)}"
                yield Problem(f"{cause}, and --max-parents allows {self._limit}", "raise the limit, or drop an edge")


def match(name: object, names: Collection[str]) -> str | None:
    """The name that a user means: the same in NFC, or else ignoring case."""
    text = name_text(name)
    return text if text in names else next((known for known in names if known.casefold() == text.casefold()), None)


def _edges(given: object, columns: Collection[str]) -> Iterator[tuple[str | None, str | None]]:
    """`a -> b`, with lists, chains and `*` as well, or a pair of names."""
    if isinstance(given, str) and _ARROW.search(given):
        sides = [[side] if match(side.strip(), columns) else _items(side) for side in _ARROW.split(given)]
    elif isinstance(given, tuple | list) and len(given) == 2:
        given = tuple(map(name_text, given))
        sides = [[name] for name in given]
    else:
        raise BnError(f"cannot forbid {as_given(given)}, which is not an edge", "write it as 'a->b', in quotes")
    for parents, children in pairwise([_column(name, columns, given) for name in side] for side in sides):
        yield from product(parents, children)


def _items(side: str) -> list[str]:
    with suppress(ValueError):
        if side.strip().startswith('"') and isinstance(name := json.loads(side), str):
            return [name]
    return [item.strip().strip('"') for item in _COMMA.split(side)]


def _column(name: object, columns: Collection[str], edge: object) -> str | None:
    text = name_text(name).strip()
    found = match(text, columns)
    if found is None and text not in ("*", "＊"):
        cause = f"cannot forbid {clipped(str(edge))}: there is no column {clipped(text) or 'with an empty name'}"
        raise BnError(cause, suggestion(text, columns, "columns"))
    return found
