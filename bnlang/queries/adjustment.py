"""`adjust(drug, recovery)`: what to adjust for, and whether data can identify the effect at all.

The minimal sets that remove confounding are the minimal separators of the treatments from the outcomes in the moral
graph of their ancestors, once the first edge of each causal path is gone (van der Zander, Liśkiewicz and Textor 2014).
"""

from __future__ import annotations

import heapq
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Set
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from bnlang.core import Network
from bnlang.core.graph import reachable
from bnlang.inference.engine import Engine
from bnlang.language.calls import CheckedCall
from bnlang.language.spelling import shown
from bnlang.queries.common.identification import unidentified
from bnlang.queries.common.query import Answer, Quantity, Query
from bnlang.results import present
from bnlang.results.blocks import Block

MOST_SETS = 20
_SOURCE, _SINK = 0, 1  # beside the treatments, and beside the outcomes
_MOST_RANKED = 500_000  # nodes visited to rank branches by size, after which the search just goes depth first

Nodes = frozenset[Hashable]


def read(call: CheckedCall) -> AdjustmentQuery:
    if len(call.asked) != 2:
        mend = "write `adjust(drug, recovery)`, with several of either in braces"
        raise call.mistake(None, "`adjust` takes a cause and an effect", mend)
    if call.given or call.evidence:
        raise call.mistake(2, "`adjust` reads only the edges, so it takes no evidence", "drop the `|` and what follows")
    treated, outcomes = call.sides()
    for position, side in enumerate((treated, outcomes)):
        for name in filter(call.network.is_hidden, side):
            mend = "name a variable that can be observed, or take this one out of `hidden`"
            raise call.mistake(position, f"{shown(name)} is hidden, so no data shows it as a cause or an effect", mend)
    for name in treated:
        call.network.check_intervention(name)
    return AdjustmentQuery(call, treated, outcomes)


@dataclass
class AdjustmentQuery(Query):
    treated: tuple[str, ...]
    outcomes: tuple[str, ...]

    needs_tables = False

    def solve(self, engine: Engine) -> Adjustment:
        network, treated, outcomes = engine.network, set(self.treated), set(self.outcomes)
        found = islice(adjustment_sets(network, treated, outcomes), MOST_SETS + 1)
        sets = [tuple(filter(one.__contains__, network.variables)) for one in found]
        sets.sort(key=lambda names: (len(names), [network.positions[name] for name in names]))
        is_identifiable = bool(sets) or not any(unidentified(network, outcomes, treated))
        return Adjustment(sets[:MOST_SETS], is_identifiable, len(sets) > MOST_SETS)


@dataclass(eq=False, repr=False)
class Adjustment(Answer):
    sets: list[tuple[str, ...]]  # smallest first
    identifiable: bool
    has_more: bool = False

    def fields(self) -> dict[str, Any]:
        return {"sets": self.sets, "identifiable": self.identifiable} | present(has_more=self.has_more or None)

    def answer_blocks(self) -> list[Block]:
        if self.sets == [()]:
            return [Block(f"{self.title}: identifiable, with nothing to adjust for")]
        if self.sets:
            title = f"{self.title}: identifiable, by adjusting for{' any one of' * (len(self.sets) > 1)}"
            rows = [[_in_braces(names)] for names in self.sets]
            return [Block(title, (), rows, ["and there are more"] * self.has_more)]
        if self.identifiable:
            return [Block(f"{self.title}: identifiable, but not by adjusting for any set")]
        return [Block(f"{self.title}: not identifiable", notes=["models that fit the same data disagree on it"])]

    def quantities(self) -> dict[str, Quantity]:
        sets = {_in_braces(sorted(names)): Quantity("serves") for names in self.sets}
        return {"identifiable": Quantity("yes" if self.identifiable else "no"), **sets}


def _in_braces(names: Iterable[str]) -> str:
    return f"{{{', '.join(names)}}}"


def adjustment_sets(network: Network, treated: Set[str], outcomes: Set[str]) -> Iterator[Nodes]:
    causal = (reachable(network.children, treated) - treated) & reachable(network.parents, outcomes, treated)
    upstream = reachable(network.parents, treated | outcomes)
    links: dict[Hashable, list[Hashable]] = defaultdict(list)
    groups: dict[Hashable, list[str]] = {_SOURCE: sorted(treated), _SINK: sorted(outcomes)}
    for name in filter(upstream.__contains__, network.variables):  # a node for each family stands for its clique
        parents = [parent for parent in network.parents[name] if not (parent in treated and name in causal)]
        groups[name,] = [name, *parents]
    for group, members in groups.items():
        links[group] += members
        for name in members:
            links[name].append(group)
    barred = treated | outcomes | reachable(network.children, causal)
    return _Separators(links, {name for name in upstream - barred if not network.is_hidden(name)}).by_size()


class _Separators:
    """Lists the minimal separators of the source from the sink, by Takata's (2010) branching search.

    A branch is the source's side so far, and the nodes that must be in the separator.
    """

    def __init__(self, links: dict[Hashable, list[Hashable]], allowed: Set[Hashable]) -> None:
        self.links, self.allowed = links, allowed
        self.ranks = {node: rank for rank, node in enumerate(links)}
        self.visits = 0

    def by_size(self) -> Iterator[Nodes]:
        waiting: list[tuple[int, int, Nodes, Nodes, Nodes]] = []
        ticks = count(step=-1)  # of equal branches, the newest is the nearest to a separator
        branches: list[tuple[Nodes, Nodes]] = [(frozenset([_SOURCE]), frozenset())]
        while True:
            for side, kept in branches:
                side, separator = self._nearest(side)
                if _SINK not in side and kept <= separator:
                    least = len(kept) + self._paths(side, kept) if self.visits < _MOST_RANKED else 0
                    heapq.heappush(waiting, (least, next(ticks), side, kept, separator))
            if not waiting:
                return
            *_, side, kept, separator = heapq.heappop(waiting)
            if kept == separator:
                yield separator
                branches = []
            else:
                node = min(separator - kept, key=self.ranks.__getitem__)
                branches = [(side | {node}, kept), (side, kept | {node})]

    def _nearest(self, side: Nodes) -> tuple[Nodes, Nodes]:
        """The minimal separator that is nearest to this side, after all that lies on that side of it."""
        side, border = self._spread(side, self.allowed)
        if _SINK in side:
            return side, border
        separator = self._spread(frozenset([_SINK]), border)[1]
        return self._spread(side, separator)[0], separator

    def _spread(self, starts: Nodes, stops: Set[Hashable]) -> tuple[Nodes, Nodes]:
        """What can be reached without entering `stops`, and which of those are met."""
        found = frozenset(reachable(self.links, starts, stops := stops - starts))
        return found - stops, found & stops

    def _paths(self, side: Nodes, removed: Nodes) -> int:
        """The most paths to the sink that share no allowed node, which is the size of the smallest cut (Menger)."""
        flows: dict[tuple, int] = defaultdict(int)  # each node is an entry and an exit, so that it can have a capacity
        found = 0
        while True:
            came_from: dict[tuple, tuple | None] = {(node, True): None for node in side}
            waiting = deque(came_from)
            while waiting and (_SINK, False) not in came_from:
                node, is_exit = here = waiting.popleft()
                steps = [((node, not is_exit), 0 if is_exit else 1 if node in self.allowed else len(self.links))]
                steps += [((other, not is_exit), len(self.links) * is_exit) for other in self.links[node]]
                for there, capacity in steps:
                    if there not in came_from and there[0] not in removed and flows[here, there] < capacity:
                        came_from[there] = here
                        waiting.append(there)
            self.visits += len(came_from)
            if (there := (_SINK, False)) not in came_from:
                return found
            found += 1
            while before := came_from[there]:
                flows[before, there] += 1
                flows[there, before] -= 1
                there = before
