"""Choosing the readers for what a user gives as data."""

from __future__ import annotations

import csv
import os
import sys
from functools import partial
from typing import Any

import numpy as np

from bnlang.core.labels import name_text
from bnlang.data.conversion import text_of
from bnlang.data.notation import cleaned
from bnlang.data.readers.arff import Arff, is_arff
from bnlang.data.readers.delimited import Delimited
from bnlang.data.readers.frames import frame_of, matrix_frame
from bnlang.data.readers.headers import HeaderReader
from bnlang.data.readers.reader import Reader, ReadOptions
from bnlang.data.readers.spaced import Spaced, spaced_layout
from bnlang.data.readers.text_blocks import TextFile, unreadable
from bnlang.errors import DataError, Place, clipped
from bnlang.system import files


def open_readers(data: Any, options: ReadOptions) -> list[Reader]:
    items = data if isinstance(data, list | tuple) else [data]
    names = [] if options.columns is None else _names(options.columns)
    paths: list[str] = []
    if names and isinstance(data, np.ndarray) and data.shape[1:] == (len(names),):
        readers: list[Reader] = [matrix_frame(data, names, {})]
    else:
        if all(isinstance(item, str | os.PathLike) for item in items):
            paths = [*map(files.path_text, items)]
            if not paths or paths.count("-") > 1:
                raise DataError("standard input can be read only once" if paths else "no data files are given")
            readers = [reader for path in paths for reader in _open_all(path, options, names, len(paths) == 1)]
        else:
            readers = [frame_of(data)]
        if names and not any(isinstance(reader, HeaderReader) and reader.names for reader in readers):
            raise DataError("this data names its columns itself", "leave out --columns", Place(readers[0].name))
    if options.sheet is not None and not any(files.extension(path) in files.WORKBOOKS for path in paths):
        cause = f"only a workbook has sheets, so there is no sheet {clipped(name_text(options.sheet))}"
        raise DataError(cause, "leave out --sheet")
    return readers


def _names(columns: Any) -> list[str]:
    """From a list, or from text written as a header would be."""
    if isinstance(columns, str):
        columns = next(csv.reader([" ".join(columns.splitlines())], skipinitialspace=True))
    names = [cleaned(text_of(name)) for name in columns] if np.iterable(columns) else []
    if not any(names):
        raise DataError("--columns needs the names of the columns", "list them in order, as in a,b,c")
    return names


def _open_all(given: str, options: ReadOptions, names: list[str], is_alone: bool) -> list[Reader]:
    paths = [given] if given == "-" else files.expand(given)
    if not paths:
        cause = "there are no Parquet files in this folder" if os.path.isdir(given) else "no file matches this pattern"
        mend = f"for other files, give a pattern such as {os.path.join(given, '*.csv')}" if os.path.isdir(given) else ""
        raise DataError(cause, mend, Place(given))
    readers: list[Reader] = []
    for path in paths:
        try:
            if files.extension(path) in files.PARQUET:
                from bnlang.data.readers.parquet import Parquet

                readers.append(Parquet(path, os.path.dirname(path)[len(os.path.dirname(given.partition("*")[0])) :]))
            else:
                readers.append(_open(path, options, names, is_alone and len(paths) == 1))
        except OSError as error:
            raise unreadable(path, error) from None
    return [reader for reader in readers if not reader.is_empty] or readers  # Spark leaves empty parts


def _open(path: str, options: ReadOptions, names: list[str], is_alone: bool) -> Reader:
    encoding = name_text(options.encoding or "utf-8").lower()
    text = TextFile(path, "<stdin>" if path == "-" else path, encoding, files.is_gzipped(path))
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError("no data is piped to standard input", "name a file, or pipe one in")
        return _text_reader(text.spooled(iter(partial(sys.stdin.buffer.read, 2**20), b"")), names, is_alone)
    if (extension := files.extension(path)) in ("dta", "sav", "sas7bdat", "xpt", "rds", "rda", "rdata"):
        raise DataError(f"a .{extension} file cannot be read", "save it as CSV or Parquet", Place(path))
    with open(path, "rb") as file:
        if extension in files.WORKBOOKS:
            from bnlang.data.readers.workbook import Sheet

            return Sheet(path, options.sheet, names)
        if not os.path.isfile(path):  # a pipe can be read only once
            text = text.spooled(iter(partial(file.read, 2**20), b""))
    return _text_reader(text, names, is_alone)


def _text_reader(text: TextFile, names: list[str], is_alone: bool) -> Reader:
    start = text.first_lines()
    if is_arff(start) or files.extension(text.name) == "arff":
        return Arff(text)
    if len(names) != 1 and " " in start and (layout := spaced_layout(start)):
        return Spaced(text, names, *layout)
    return Delimited(text, names, separator="\t" if len(names) == 1 else None, may_keep=is_alone)
