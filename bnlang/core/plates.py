"""Indexed variables, as plain data. A network holds their members as ordinary variables, named as in `pump[3]`.

Where a range has no end, that index is time. The network then holds the first few steps, the last two of which are
alike, and `bnlang.core.unrolling` repeats the last.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from bnlang.core.cpd import CPD
from bnlang.errors import TooLarge

if TYPE_CHECKING:
    from bnlang.core.network import Network

MAX_MEMBERS = 500_000  # in a model, and in the steps that a query unrolls
MAX_INDEX = 10**9

_MEMBER = re.compile(r"(.*)\[ *(-?[0-9]{1,10}(?: *, *-?[0-9]{1,10})*) *\]", re.DOTALL)


class Plate(NamedTuple):
    """An indexed variable: `cell[1..8, 1..8]`."""

    name: str
    ranges: tuple[range, ...]  # of the members that the network holds
    time: int | None = None  # which of the ranges has no end

    def __str__(self) -> str:
        return f"{self.name}[{self.subscript}]"

    @property
    def subscript(self) -> str:
        ends = ("" if axis == self.time else one.stop - 1 for axis, one in enumerate(self.ranges))
        return ", ".join(f"{one.start}..{end}" for one, end in zip(self.ranges, ends))

    @property
    def size(self) -> int:
        return math.prod(map(len, self.ranges))

    def members(self) -> Iterator[str]:
        return (member_name(self.name, index) for index in product(*self.ranges))

    def until(self, last: int) -> Plate:
        """With its steps up to this one, if it has time."""
        ranges = (range(one.start, last + 1) if axis == self.time else one for axis, one in enumerate(self.ranges))
        return self._replace(ranges=tuple(ranges))

    def series(self) -> Iterator[Series]:
        if self.time is not None:
            for index in product(*self.ranges[: self.time], *self.ranges[self.time + 1 :]):
                before = "".join(f"{one}, " for one in index[: self.time])
                after = "".join(f", {one}" for one in index[self.time :])
                column = member_name(self.name, index) if index else self.name
                yield Series(column, self.ranges[self.time].start, f"{self.name}[{before}", f"{after}]")


class Series(NamedTuple):
    """The members that differ only in time. In a long table they are one column."""

    name: str  # without the index of time: `rain`, or `load[2]` for `load[2, t]`
    first: int
    before: str  # a member's name, up to its step
    after: str

    def at(self, step: int) -> str:
        return f"{self.before}{step}{self.after}"


class Template(NamedTuple):
    """A table with indices in its header: `P(rain[t] | rain[t-1])`. Members that have the same edges get one too."""

    children: tuple[str, ...]  # as written
    parents: tuple[str, ...]  # as written, in the order of each member's own
    members: tuple[str, ...]  # the first child of each CPD that it stands for
    is_shared: bool = True  # whether those have the same numbers: not so where an index is used as a number
    reread: Callable[[Network], Mapping[str, CPD]] | None = None  # if not, what gives the CPDs of further steps

    def as_written(self, cpd: CPD) -> CPD:
        """A member's CPD, under the names in the header."""
        return cpd.renamed(dict(zip(cpd.children + cpd.parents, self.children + self.parents)))


def member_name(name: str, index: Iterable[object]) -> str:
    return f"{name}[{', '.join(map(str, index))}]"


def split_member(name: str) -> tuple[str, tuple[int, ...]]:
    """`("cell", (2, 3))` for `cell[2, 3]`. Any other name has no index."""
    found = _MEMBER.fullmatch(name)
    return (found[1], tuple(map(int, found[2].split(",")))) if found else (name, ())


def check_member_count(count: int, what: str, mend: str) -> None:
    if count > MAX_MEMBERS:
        raise TooLarge(f"{what} {count:,} indexed variables, and the limit is {MAX_MEMBERS:,}", mend)


def like(cpd: CPD, other: CPD) -> CPD:
    """The first CPD's numbers, for the second one's variables."""
    return cpd.renamed(dict(zip(cpd.children + cpd.parents, other.children + other.parents)))


def with_shared_tables(network: Network, firsts: Iterable[CPD]) -> Network:
    """The network with these CPDs, and with their numbers in the other CPDs that share each one's table."""
    tables = dict(network.tables)
    for first in firsts:
        others = network.sharing(first.children[0])[1:] if network.templates else ()
        for cpd in (first, *(like(first, network.cpd(name)) for name in others)):
            tables |= dict.fromkeys(cpd.children, cpd)
    return replace(network, tables=tables)
