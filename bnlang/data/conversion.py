"""Converting a chunk of one column, however it is stored, to labels or numbers. Each distinct text is read once."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnlang.core.columns import occurrences
from bnlang.core.labels import NUMBER, canonical_label
from bnlang.core.variables import code_type
from bnlang.data.arrow import holds, joined_text, labelled, offsets_of, strings, to_array, view
from bnlang.data.notation import DecimalMark, cleaned, plain_number

FEW = 64  # up to here, a loop in Python beats the fixed cost of Arrow's kernels
_UNITS, _SPACES = "$£¥€", " \xa0\u202f"


@dataclass(slots=True)
class CodedLabels:
    """A dictionary-encoded column."""

    codes: np.ndarray  # signed indexes into `texts`, -1 for an empty cell
    texts: Sequence[str]  # some may be unused

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> CodedLabels:
        return CodedLabels(self.codes[rows], self.texts)

    def trimmed(self) -> CodedLabels:
        """Without the texts that no cell has."""
        used, codes = np.unique(self.codes, return_inverse=True)
        return CodedLabels(codes, texts_of(CodedLabels(used, self.texts)))

    def totals(self, weights: np.ndarray | None = None) -> dict[str, float]:
        """The number or weight of the cells with each text that occurs."""
        size = len(self.texts) + 1
        sums = occurrences(np.add(self.codes, 1, dtype=code_type(size)), size, weights).tolist()
        found: dict[str, float] = {}
        for text, total in zip(["", *self.texts], sums):
            if total:
                found[text] = found.get(text, 0) + total
        return found


class Finite(np.ndarray):
    """A view of float64 values that are known to hold no NaN or infinity, and so need no further pass."""


Cells = Any  # CodedLabels, a numpy array of numbers or booleans, or an Arrow array


def take(cells: Cells, rows: np.ndarray) -> Cells:
    return cells.take(to_array(rows)) if isinstance(cells, pa.Array) else cells[rows]


def text_of(value: object) -> str:
    """A Python value as a clean file would spell it."""
    if isinstance(value, str):
        return value
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    if isinstance(value, float | np.floating) and value != value:
        return "NaN"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return canonical_label(value).removesuffix(" 00:00:00")  # a date is often held as its midnight


def labels_of(values: Sequence[Any]) -> CodedLabels:
    """Python values of any types."""
    codes: dict[str, int] = {}
    texts = (value if value is None or type(value) is str else text_of(value) for value in values)
    found = [-1 if text is None else codes.setdefault(text, len(codes)) for text in texts]
    return CodedLabels(np.array(found, np.int32), list(codes))


def texts_of(cells: Cells) -> list[str]:
    """Each cell's text."""
    if isinstance(cells, CodedLabels):
        return [cells.texts[code] if code >= 0 else "" for code in cells.codes.tolist()]
    if isinstance(cells, np.ndarray):
        return [*map(str, cells.tolist())] if cells.dtype.kind in "iu" else texts_of(as_labels(cells))
    try:
        values = view(cells, np.nan) if type(cells) is pa.FloatArray else cells.to_pylist()  # 0.1, not 0.100000001
    except (OverflowError, ValueError):  # a date beyond the year 9999, or nanoseconds
        values = cells.cast(pa.string()).to_pylist()
    return [value if type(value) is str else text_of(value) for value in values]


def as_labels(cells: Cells) -> CodedLabels:
    if isinstance(cells, CodedLabels):
        return cells
    if isinstance(cells, np.ndarray):
        return _numbers_as_labels(np.asarray(cells))
    if not isinstance(cells, pa.DictionaryArray):
        try:
            cells = cells.dictionary_encode()
        except pa.ArrowNotImplementedError:  # lists, structs and the like
            return labels_of(cells.to_pylist())
    codes = cells.indices if pa.types.is_signed_integer(cells.indices.type) else cells.indices.cast(pa.int32())
    return CodedLabels(view(codes, -1), texts_of(cells.dictionary))


def as_numbers(cells: Cells, decimal: DecimalMark, *, padded: bool = True) -> np.ndarray:
    """Each cell as a float64, and NaN where it is no number. `padded` takes `007` for 7."""
    if isinstance(cells, pa.Array) and (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        cells = view(cells, np.nan)
    if isinstance(cells, np.ndarray) and cells.dtype != bool:
        if cells.dtype == np.float32:  # by its shortest decimal, or 0.7 would fall below a cut at 0.7
            return view(to_array(cells).cast(pa.string()).cast(pa.float64()))
        return np.asarray(cells, float)
    if isinstance(cells, pa.StringArray):
        return _parsed(cells, decimal, padded)
    labels = as_labels(cells)
    if len(labels.texts) > FEW:
        values = _parsed(strings(labels.texts), decimal, padded)
    else:
        values = _parsed_singly(labels.texts, decimal, padded)
    return np.append(values, np.nan)[labels.codes]


def first_in_other_unit(cells: Cells, values: np.ndarray) -> int | None:
    """The first row whose number is in another unit than those above it. A price may leave out its currency."""
    if isinstance(cells, CodedLabels):
        joined = "".join(cells.texts)
        cells = as_arrow(cells) if not joined.isascii() or "%" in joined or "$" in joined else None
    if not (isinstance(cells, pa.StringArray) and holds(cells, "%$£€￥")):
        return None
    rough = as_labels(pc.ascii_trim(cells, "0123456789.,"))  # few, so that the slow pattern has little to do
    units = as_labels(pc.replace_substring_regex(strings(rough.texts), r"[\d\s\pZ.,'’+−()eE-]", ""))
    codes, is_counted = np.append(units.codes, np.int32(-1))[rough.codes], np.isfinite(values) & (values != 0)
    if "" in units.texts and "%" not in units.texts:
        is_counted &= codes != units.texts.index("")
    rows = np.flatnonzero(is_counted)
    return next(iter(rows[codes[rows] != codes[rows[:1]]]), None)


def as_arrow(cells: Cells) -> pa.Array:
    if isinstance(cells, CodedLabels):
        return labelled(cells.codes, cells.texts).dictionary_decode()
    return to_array(cells, cells != cells) if isinstance(cells, np.ndarray) else cells


def _numbers_as_labels(values: np.ndarray) -> CodedLabels:
    if values.dtype == bool:
        return CodedLabels(values.view(np.int8), ("false", "true"))
    if values.dtype.kind in "iu" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < FEW:
            return CodedLabels(
                (values - low if low else values).astype(np.int8, copy=False), [*map(str, range(low, high + 1))]
            )
    distinct, codes = np.unique(values, return_inverse=True)
    return CodedLabels(codes, list(map(text_of, distinct)))


def _parsed(texts: pa.Array, decimal: DecimalMark, padded: bool) -> np.ndarray:
    """By one cast if all the numbers are plain. Else the usual forms go in bulk, and the rest one text at a time."""
    plain = texts
    if "," in decimal:  # a point may be a thousands separator, so its cell is made to fail the cast
        plain = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
    if holds(plain, "%$"):
        plain = _without_units(plain)
    with suppress(pa.ArrowInvalid):
        values = view(plain.cast(pa.float64()), np.nan)
        if np.isfinite(values).sum() == len(texts) - texts.null_count and (padded or not _any_padded(plain)):
            return values
    is_usual = view(pc.match_substring_regex(texts, _usual_forms(decimal)), False)
    bare = pc.utf8_trim(take(texts, np.flatnonzero(is_usual)), _UNITS + _SPACES)
    mark, separator = ",." if "," in decimal else ".,"
    for old, new in (separator, ""), (mark, "."), ("%", "e-2"):
        bare = pc.replace_substring(bare, old, new) if old != new and holds(bare, old) else bare
    rest, values = as_labels(take(texts, np.flatnonzero(~is_usual))), np.empty(len(texts))
    values[is_usual] = view(bare.cast(pa.float64()))
    values[~is_usual] = np.append(_parsed_singly(rest.texts, decimal, padded), np.nan)[rest.codes]
    return values


def _usual_forms(decimal: DecimalMark) -> str:
    """A pattern for numbers such as `1e5`, `12%`, `1.234,5 €` and `$1,234.5`."""
    mark, separator = ",." if "," in decimal else ".,"
    is_sure = decimal in (".", ".,")  # that 1,234 or 1.234 is a whole number
    fraction, spaces = rf"(?:[{mark}]\d+)", f"[{_SPACES}]*"
    amount = rf"-?(?:(?:0|[1-9]\d*){fraction}?|[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})+{fraction}{'?' * is_sure})"
    plain = NUMBER.pattern.replace(r"\.", f"[{mark}]")
    return f"^{spaces}(?:{plain}|[{_UNITS}]{spaces}{amount}|{amount}(?:%|{spaces}[{_UNITS}])?){spaces}$"


def _without_units(texts: pa.Array) -> pa.Array:
    """The two commonest units, where they stand in their place. A pattern would take ten times as long."""
    content = joined_text(texts).to_pybytes()
    if 0 < content.count(b"%") == pc.ends_with(texts, "%").true_count:
        return pc.replace_substring(pc.replace_substring(texts, " %", "%") if b" " in content else texts, "%", "e-2")
    if content.count(b"$") == pc.starts_with(texts, "$").true_count and not holds(texts, "eE%"):
        return pc.ascii_ltrim(texts, "$")
    return texts


def _any_padded(texts: pa.Array) -> bool:
    """Whether any of these numbers starts like `007`. Compiling a pattern would cost more than parsing a column."""
    content, offsets = np.frombuffer(texts.buffers()[2] or b" ", np.uint8), offsets_of(texts)
    first = offsets[:-1] + (content.take(offsets[:-1], mode="clip") < ord("."))  # past any sign
    leading, second = content.take([first, first + 1], mode="clip")
    return bool(((leading == ord("0")) & (second - ord("0") < 10) & (first + 1 < offsets[1:])).any())


def _parsed_singly(texts: Sequence[str], decimal: DecimalMark, padded: bool) -> np.ndarray:
    return np.array([float(plain_number(cleaned(text), decimal, padded=padded) or "nan") for text in texts])
