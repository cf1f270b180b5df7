"""Which families can touch an answer: the two halves of Shachter's Bayes-ball, up and then across."""

from __future__ import annotations

from collections.abc import Iterable

from bnlang.inference.lowering import Lowered


def ancestry(lowered: Lowered, starts: Iterable[str], cut: Iterable[str] = ()) -> set[str]:
    """The starts and their ancestors, going no further than `cut` and leaving it out. Other families sum to 1."""
    family = lowered.families.__getitem__
    found = set(cut)
    level = set(starts) - found
    while level:
        found |= level
        level = set("".join(map(family, level))) - found
    return found.difference(cut)


def connected(lowered: Lowered, targets: str, known: str, candidates: set[str]) -> tuple[str, list[str]]:
    """The owners of the candidate families that unknown variables link to the targets, and those variables.

    Both come nearest first. The families are taken out of `candidates`: the rest only scale the answer.
    """
    touching, families = lowered.touching, lowered.families
    seen = set(known)
    free = [target for target in targets if target not in seen]
    seen.update(free)
    owners = []
    for variable in free:
        for owner in touching[variable]:
            if owner in candidates:
                candidates.remove(owner)
                owners.append(owner)
                for member in families[owner]:
                    if member not in seen:
                        seen.add(member)
                        free.append(member)
    return "".join(owners), free
