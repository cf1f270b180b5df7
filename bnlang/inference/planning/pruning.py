"""Which families can touch an answer: the two halves of Shachter's Bayes-ball, up and then across."""

from __future__ import annotations

from collections.abc import Iterable, Set

from bnlang.inference.lowering import Lowered


def ancestry(lowered: Lowered, starts: Iterable[str], cut: Iterable[str] = ()) -> set[str]:
    """The starts and their ancestors, going no further than `cut` and leaving it out. Other families sum to 1."""
    parents, found = lowered.parents, set(cut)
    waiting = list(set(starts) - found)
    found.update(waiting)
    for variable in waiting:
        for parent in parents[variable]:
            if parent not in found:
                found.add(parent)
                waiting.append(parent)
    return set(waiting)


def connected(lowered: Lowered, targets: str, known: Set[str], candidates: set[str]) -> str:
    """The owners of the candidate families that unknown variables link to the targets.

    They are taken out of `candidates`: the rest only scale the answer.
    """
    touching, parents = lowered.touching, lowered.parents
    free = [target for target in targets if target not in known]
    seen = set(free)
    owners = []
    for variable in free:
        for owner in touching[variable]:
            if owner in candidates:
                candidates.remove(owner)
                owners.append(owner)
                if owner not in seen and owner not in known:
                    seen.add(owner)
                    free.append(owner)
                for parent in parents[owner]:
                    if parent not in seen and parent not in known:
                        seen.add(parent)
                        free.append(parent)
    return "".join(owners)
