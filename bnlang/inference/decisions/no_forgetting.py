"""No forgetting: a decision knows all that was known at earlier ones. Some tools give it only its own arrows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from bnlang.core.graph import open_paths, reachable
from bnlang.core.network import Network


def unlinked_decisions(network: Network) -> list[tuple[str, str]]:
    """The pairs of successive decisions whose order no path of arrows gives."""
    pairs = pairwise(network.decisions)
    return [(first, then) for first, then in pairs if first not in reachable(network.parents, [then])]


def remembered(network: Network) -> dict[str, list[str]]:
    """By decision, what is known earlier and bears on it, but has no arrow to it.

    From the last decision to the first, each gets its requisite observations as parents (Shachter 1998).
    """
    parents = {name: list(own) for name, own in network.parents.items()}
    children = {name: list(own) for name, own in network.children.items()}
    known_from: dict[str, int] = {}
    for turn, decision in enumerate(network.decisions):
        for name in (*parents[decision], decision):
            known_from.setdefault(name, turn)
    found = {}
    for turn, decision in reversed(list(enumerate(network.decisions))):
        known = {name for name, since in known_from.items() if since <= turn}
        utilities = reachable(children, [decision]).intersection(network.utilities)
        reached = {name for (name, _), _ in open_paths(parents, children, utilities, known)}
        requisite = sorted((reached & known) - {decision}, key=network.positions.__getitem__)
        found[decision] = [name for name in requisite if name not in parents[decision]]
        for parent in parents[decision]:
            children[parent].remove(decision)
        parents[decision] = requisite
        for parent in requisite:
            children[parent].append(decision)
    return {decision: found[decision] for decision in network.decisions if found[decision]}


def with_arrows(network: Network, added: Mapping[str, Sequence[str]]) -> Network:
    """With further parents for some decisions."""
    parents = {name: (*network.parents[name], *added[name]) for name in added}
    tables = {name: replace(network.tables[name], parents=parents[name]) for name in added}
    return replace(network, parents={**network.parents, **parents}, tables={**network.tables, **tables})
