"""Titled tables: what every result is described as, once, for the terminal and for HTML."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple


class Number(str):
    """A cell that lines up with its column on the decimal point."""


class Bar(float):
    """A cell drawn as a bar, from 0 to 1. It comes last in its row."""


Row = Sequence[str | Bar]


class Block(NamedTuple):
    title: str
    header: Sequence[str] = ()
    rows: Sequence[Row] = ()
    notes: Sequence[str] = ()


def visible(text: str) -> str:
    """Control characters as escapes, so that no name can drive a terminal, reorder a line or break XML."""
    if text.isprintable():
        return text
    controls = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    return re.sub(controls, lambda match: ascii(match[0])[1:-1], text)


def stated(name: str, state: str) -> str:
    """`flow=low`, but `age<18` for a bin, where `age=<18` would read as at most 18."""
    return f"{name}{'' if state.startswith(('<', '>')) else '='}{state}"


def counted(count: float, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def left_off(total: int, shown: int, noun: str = "row") -> list[str]:
    """The note under a table that was cut short."""
    return [f"... and {counted(total - shown, f'more {noun}')}; --json has them all"] if total > shown else []
