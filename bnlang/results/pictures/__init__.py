"""What all pictures share. `figure` arranges and renders charts, and `charts` has those of results."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from bnlang.core.labels import number_label
from bnlang.errors import BnError, Place, clipped, listing
from bnlang.results.blocks import visible
from bnlang.results.digits import number
from bnlang.system import files
from bnlang.system.reporting import notes

INK, MUTED, FAINT = "#22303c", "#5b6875", "#8d99a6"
_LONG_DECIMAL = re.compile(r"(?:^|(?<=[<=-])|(?<=\.\.))\d+\.\d{7,}(?=$|\.\.)")


class Picture:
    """What `draw` and `plot` return when they are given no path. A notebook shows it."""

    def __init__(self, svg: str) -> None:
        self.svg = svg

    def __repr__(self) -> str:
        return "<a picture: a notebook shows it, and .svg is its text. To write a file, give a path>"

    def _repr_svg_(self) -> str:
        return self.svg


def deliver(content: bytes, path: files.FilePath | None) -> Picture | None:
    if path is None:
        return Picture(content.decode())
    with files.writing(path) as file:
        file.write(content)
    return None


def picture_format(path: files.FilePath | None, formats: Sequence[str]) -> str:
    if path is None:
        return "svg"
    if not isinstance(path, str | os.PathLike):
        raise BnError(f"a picture needs the path of a file, not {type(path).__name__}", "give none for a notebook")
    found = files.extension(path)
    if found not in formats:
        mend = f"end its name in one of {', '.join(f'.{name}' for name in formats)}"
        raise BnError("this is not a kind of picture that bnlang writes", mend, Place(os.fspath(path)))
    return found


def caption(text: str, most: int = 80) -> str:
    return clipped(visible(text), most)


def short_labels(states: Sequence[str]) -> list[str]:
    """With the long decimals of learned cuts rounded, as far as keeps them apart, so that no bin's name is cut off."""
    numbers = list({float(found) for state in states for found in _LONG_DECIMAL.findall(state)})
    short = dict(zip(numbers, rounded_apart(numbers)))
    return [_LONG_DECIMAL.sub(lambda match: short[float(match[0])], state) for state in states]


def rounded_apart(values: Sequence[float]) -> list[str]:
    """Distinct numbers to four significant digits, or to as many more as keep them apart."""
    digits = next(count for count in range(4, 18) if len({f"{one:.{count}g}" for one in values}) == len(values))
    return [min(number_label(value), number(value, digits), key=len) for value in values]


def warn_of_missing_glyphs(characters: Sequence[str]) -> None:
    if characters:
        mend = "install one that does (Noto covers most scripts), or write SVG, which uses the viewer's fonts"
        notes.warning("no font on this machine has %s, so the picture shows boxes: %s", listing(characters), mend)
