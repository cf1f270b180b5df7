"""Weka's ARFF. Its rows are rewritten as CSV, line for line, and then read as any other."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain

from bnlang.data.readers.delimited import Delimited
from bnlang.data.readers.reader import RowNumbers
from bnlang.data.readers.text_blocks import TextFile
from bnlang.errors import DataError, Place, clipped

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_UNCOMMENTED = re.compile(rf"""(?:{_QUOTED}|[^%])*""")
_VALUE = re.compile(rf"""\s*+((?:\d+\s+)?(?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)\s*+,""")  # sparse rows put an index first
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|(?:numeric|real|integer|string|date)\b.*)", re.I
)
_INSTANCE_WEIGHT = re.compile(r"[,}\s]\{\s*+[-+.\deE]++\s*+\}$")  # as in `sunny, 3, {0.5}`
_NEEDS_REWRITING = re.compile(r"""['"%{]""")


class Arff(Delimited):
    def __init__(self, text: TextFile) -> None:
        self.nominal: dict[int, list[str]] = {}  # the declared values, by position
        super().__init__(text.rewritten(line.encode() + b"\n" for line in self._as_csv(text)), separator=",")

    def find_header(self) -> int:
        self.has_sure_header = True
        return 0

    def lay_out(self, index: int) -> None:
        super().lay_out(index)
        self.decimal, self.keeps_empty_rows = ".", False

    def categories(self, position: int) -> list[str]:
        return self.nominal.get(position, [])

    def _as_csv(self, text: TextFile) -> Iterator[str]:
        """The names take the place of `@data`. All else that is no row becomes an empty line."""
        blocks = (enumerate(block.content.splitlines(), block.line) for block in text.blocks())
        lines = ((number, text.decoded(line, number).strip()) for number, line in chain.from_iterable(blocks))
        names: list[str] = []
        for number, line in lines:
            line = _uncommented(line)
            if line.lower() == "@data" and names:
                yield _row(names)
                break
            if attribute := _ATTRIBUTE.fullmatch(line):
                if attribute[2].startswith("{"):
                    self.nominal[len(names)] = [*map(_unquoted, _values(attribute[2][1:-1]))]
                names.append(_unquoted(attribute[1]))
            elif line and not line.lower().startswith("@relation"):
                mend = "expected @data, or @attribute with a name and then {a, b}, numeric, string or date"
                raise RowNumbers(text.name, number).error(0, f"cannot read this as ARFF: {clipped(line)}", mend)
            yield ""
        else:
            raise DataError("cannot read this as ARFF: there is no @data line", place=Place(text.name))
        zeros = [self.nominal.get(at, ["0"])[0] for at in range(len(names))]  # what a sparse row leaves out
        for number, line in lines:
            if not _NEEDS_REWRITING.search(line):
                yield line
            elif _INSTANCE_WEIGHT.search(line := _uncommented(line)):
                mend = "make the weights a numeric attribute, written without braces, and name it with --weight"
                raise RowNumbers(text.name, number).error(0, "it ends in an instance weight, which is not read", mend)
            elif line.startswith("{"):
                yield _row(_dense(line, zeros, RowNumbers(text.name, number)))
            else:
                yield line and _row([*map(_unquoted, _values(line))])


def is_arff(start: str) -> bool:
    return bool(re.match(r"(?:\s|%[^\r\n]*+)*+@relation\b", start, re.IGNORECASE))


def _dense(line: str, zeros: list[str], place: RowNumbers) -> list[str]:
    """The cells of a sparse row, such as `{1 x, 3 y}`."""
    cells = zeros.copy()
    for entry in filter(None, _values(line[1:].removesuffix("}"))):
        match = re.fullmatch(r"(\d{1,9})\s+(.*[^}])", entry)
        if not match or int(match[1]) >= len(cells):
            raise place.error(0, f"{clipped(entry)} is not an attribute's index and its value")
        cells[int(match[1])] = _unquoted(match[2])
    return cells


def _uncommented(line: str) -> str:
    return _UNCOMMENTED.match(line)[0].rstrip()  # type: ignore[index]


def _values(text: str) -> list[str]:
    return [value.strip() for value in _VALUE.findall(text + ",")]


def _unquoted(value: str) -> str:
    """An escaped line end becomes a space, so that rows keep their line numbers."""
    if not re.fullmatch(_QUOTED, value):
        return value
    return re.sub(r"\\(.)", lambda escape: {"t": "\t", "n": " ", "r": " "}.get(escape[1], escape[1]), value[1:-1])


def _row(cells: list[str]) -> str:
    return ",".join('"' + cell.replace('"', '""') + '"' for cell in cells)
