"""Which column belongs to which variable."""

from __future__ import annotations

from collections.abc import Collection

from bnlang.data.chunks import Origin
from bnlang.data.spelling import cleaned, folded
from bnlang.errors import DataError, Place, clipped, listing


def match_columns(origin: Origin, names: Collection[str]) -> dict[str, int]:
    """The position of each name that has a column: under that very name, or else ignoring case."""
    columns = origin.columns
    exact = dict(zip(columns, range(len(columns))))
    found = {name: exact[name] for name in names if name in exact}
    if len(exact) < len(columns):
        for at, column in enumerate(columns):
            if found.get(column, at) != at:
                raise _twice(origin, column, [at, found[column]])
    if len(found) in (len(names), len(columns)):
        return found

    free: dict[str, list[int]] = {}
    for at, column in enumerate(columns):
        if column not in found:
            free.setdefault(folded(column), []).append(at)
    claimed: dict[int, str] = {}
    for name in names:
        if name not in found and (positions := free.get(folded(cleaned(name)))):
            if len(positions) > 1:
                raise _twice(origin, name, positions)
            if claimed.setdefault(positions[0], name) != name:
                cause = (
                    f"the column {clipped(columns[positions[0]])} fits both {listing([claimed[positions[0]], name])}"
                )
                raise DataError(cause, "spell it as one of them", Place(origin.name))
    found |= {name: at for at, name in claimed.items()}
    return {name: found[name] for name in names if name in found}


def _twice(origin: Origin, name: str, positions: list[int]) -> DataError:
    first, second = (f"{at + 1} ({clipped(origin.columns[at])})" for at in positions[:2])
    cause = f"there are two columns for {clipped(name)}: columns {first} and {second}"
    return DataError(cause, "rename or remove one of them", Place(origin.name))
