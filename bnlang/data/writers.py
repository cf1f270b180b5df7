"""Writing rows: state indices as labels, and Arrow tables as CSV, TSV or Parquet."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnlang.core import Variable
from bnlang.data.arrow import contiguous, holds, joined_text, labelled, strings, to_array
from bnlang.data.conversion import as_arrow, as_labels
from bnlang.data.notation import FORMULA, SIGNED_NUMBER
from bnlang.errors import BnError, Place
from bnlang.system import files
from bnlang.system.threads import in_parallel

_SLICE_CELLS = 2**19
_SEPARATORS = {"csv": ",", "txt": ",", "": ",", "tsv": "\t", "tab": "\t"}  # by extension
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NOTHING, _QUOTE, _APOSTROPHE, _LINE_END, _EMPTY_CELL = strings(["", '"', "'", "\n", '""'])


def to_arrow(variables: Mapping[str, Variable], columns: Mapping[str, np.ndarray]) -> pa.Table:
    """The variables that have columns, in their order. States become dictionary arrays."""
    names = [name for name in variables if name in columns]
    arrays = [
        to_array(columns[name]) if variables[name].is_real else labelled(columns[name], variables[name].states)
        for name in names
    ]
    return pa.Table.from_arrays(arrays, names)


def as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, structs, or bytes that are no text
        return as_arrow(as_labels(column))


def write_tables(tables: Iterable[pa.Table], path: files.FilePath | None) -> None:
    """Tables of the same columns as one file, whole or not at all. With no path, as CSV on standard output."""
    if path is None:
        sys.stdout.flush()
        _write_text(tables, sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
        return
    kind = files.extension(files.path_text(path))
    if kind not in _SEPARATORS and (kind not in files.PARQUET or files.is_gzipped(path)):
        raise BnError("rows cannot be written in this format", "use .csv, .tsv, .csv.gz or .parquet", Place(str(path)))
    with files.writing(path) as file:
        if kind in files.PARQUET:
            _write_parquet(iter(tables), file)
        else:
            _write_text(tables, file, _SEPARATORS[kind])


def _write_parquet(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    import pyarrow.parquet

    first = next(tables, pa.Table.from_arrays([], []))
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_text(tables: Iterable[pa.Table], file: IO[bytes], separator: str) -> None:
    is_terminal = file.isatty()
    for lines in in_parallel(partial(_lines, separator=separator), _slices(tables)):
        file.write(_for_terminal(lines) if is_terminal else lines)


def _for_terminal(lines: pa.Buffer) -> bytes:
    """With control characters spelt out, so that no cell can drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], lines.to_pybytes().decode(errors="replace")).encode()


def _slices(tables: Iterable[pa.Table]) -> Iterator[list[pa.Array]]:
    """The header as a row, and then the rows, a few thousand at a time."""
    for index, table in enumerate(tables):
        if index == 0:
            names = strings(table.column_names)
            yield [names.slice(at, 1) for at in range(len(names))]
        step = max(_SLICE_CELLS // max(table.num_columns, 1), 256)
        for start in range(0, len(table), step):
            yield [contiguous(column) for column in table.slice(start, step).columns]


def _lines(columns: list[pa.Array], separator: str) -> pa.Buffer:
    """Arrow's own writer quotes all text or none, so cells are joined here."""
    if not columns:
        return pa.py_buffer(b"")
    cells = [_spelled(column, separator) for column in columns]
    join = partial(pc.binary_join_element_wise, null_handling="replace")
    if len(cells) == 1:  # an empty line would be skipped by whoever reads it
        cells = [pc.if_else(pc.equal(join(cells[0], _NOTHING, _NOTHING), _NOTHING), _EMPTY_CELL, cells[0])]
    cells[-1] = join(cells[-1], _LINE_END, _NOTHING)
    return joined_text(join(*cells, strings([separator])[0]))


def _spelled(column: pa.Array, separator: str) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _spelled(column.dictionary, separator).take(column.indices)
    text = as_text(column)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return text
    if holds(text, "=+-@") and (formulas := _are_formulas(text)).true_count:
        text = pc.if_else(formulas, pc.binary_join_element_wise(_APOSTROPHE, text, _NOTHING), text)
    if holds(text, '",;\t\r\n'):
        # A spreadsheet may split at another separator than ours, which must not lay a formula bare.
        needs_quotes = f'[{separator}"\r\n]|[,;\t]\\s*[=+@-]'
        quoted = pc.binary_join_element_wise(_QUOTE, pc.replace_substring(text, '"', '""'), _QUOTE, _NOTHING)
        text = pc.if_else(pc.match_substring_regex(text, needs_quotes), quoted, text)
    return text


def unguarded(column: pa.Array) -> pa.Array:
    """A column of text, less the apostrophe before each formula."""
    if not holds(column, "'"):
        return column
    rest = pc.utf8_slice_codeunits(column, 1)
    return pc.if_else(pc.and_(pc.starts_with(column, "'"), _are_formulas(rest)), rest, column)


def _are_formulas(text: pa.Array) -> pa.Array:
    return pc.and_not(pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, SIGNED_NUMBER))
