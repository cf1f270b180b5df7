"""Matching names to the columns of a file or frame."""

from __future__ import annotations

from collections.abc import Collection

from bnlang.core.plates import member_name, split_member
from bnlang.data.notation import cleaned, folded
from bnlang.data.readers.reader import Reader
from bnlang.errors import DataError, Place, clipped, listing


def with_matched_columns(reader: Reader, names: Collection[str]) -> tuple[Reader, dict[str, int]]:
    """The reader and the names' positions. If no name has a column, the header may be another row, or none."""
    positions = match_columns(reader, names)
    if not positions and (other := reader.with_header_for(names)) is not reader:
        return other, match_columns(other, names)
    if names and not positions:
        reader.check_header()
    return reader, positions


def match_columns(reader: Reader, names: Collection[str]) -> dict[str, int]:
    """The position of each name that has a column: under that very name, or else under a loose spelling of it."""
    columns = reader.columns
    exact = dict(zip(columns, range(len(columns))))
    found = {name: exact[name] for name in names if name in exact}
    if len(exact) < len(columns):
        for at, column in enumerate(columns):
            if found.get(column, at) != at:
                raise _twice(reader, column, [at, found[column]])
    if len(found) in (len(names), len(columns)):
        return found

    free: dict[str, list[int]] = {}
    for at, column in enumerate(columns):
        if column not in found:
            free.setdefault(_loosely(column), []).append(at)
    claimed: dict[int, str] = {}
    for name in names:
        if name not in found and (positions := free.get(_loosely(cleaned(name)))):
            if len(positions) > 1:
                raise _twice(reader, name, positions)
            if claimed.setdefault(positions[0], name) != name:
                cause = (
                    f"the column {clipped(columns[positions[0]])} fits both {listing([claimed[positions[0]], name])}"
                )
                raise DataError(cause, "spell it as one of them", Place(reader.name))
    found |= {name: at for at, name in claimed.items()}
    return {name: found[name] for name in names if name in found}


def _loosely(name: str) -> str:
    """Without its case, or the spaces in a subscript such as `cell[1,2]`, and with a space for each underscore."""
    plate, index = split_member(name)
    return folded((member_name(plate, index) if index else name).replace("_", " "))


def _twice(reader: Reader, name: str, positions: list[int]) -> DataError:
    first, second = (f"{at + 1} ({clipped(reader.columns[at])})" for at in positions[:2])
    cause = f"there are two columns for {clipped(name)}: columns {first} and {second}"
    return DataError(cause, "rename or remove one of them", Place(reader.name))
