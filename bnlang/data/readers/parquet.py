"""Parquet files, a row group at a time."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from bnlang.data.arrow import contiguous
from bnlang.data.conversion import Cells, CodedLabels
from bnlang.data.notation import cleaned
from bnlang.data.readers.frames import arrow_column, chunk_rows, declared_categories
from bnlang.data.readers.reader import Chunk, Reader, ReadTask, RowNumbers
from bnlang.errors import DataError, Place


class Parquet(Reader):
    """Rows are numbered from 1. Each of the `folders` that is named `key=value` adds a column, as in Hive."""

    def __init__(self, path: str, folders: str = "") -> None:
        self.name, self.path, self.size = path, os.path.abspath(path), os.path.getsize(path)
        with self._opened() as file:
            # pandas stores an index that has no name as one more column.
            self.fields = [name for name in file.schema_arrow.names if not re.fullmatch(r"__index_level_\d+__", name)]
            self.dictionaries = {field.name for field in file.schema_arrow if pa.types.is_dictionary(field.type)}
            lengths = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        pairs = (folder.split("=", 1) for folder in folders.split(os.sep) if "=" in folder)
        self.partitions = {unquote(key): unquote(value) for key, value in pairs if unquote(key) not in self.fields}
        self.columns, self.length = tuple(map(cleaned, [*self.fields, *self.partitions])), sum(lengths)
        self.is_empty = not self.length
        self.groups = dict(zip(range(len(lengths)), accumulate(lengths, initial=1)))  # each one's first row

    def tasks(self, positions: Sequence[int]) -> Iterator[ReadTask]:
        names = [self.fields[at] for at in positions if at < len(self.fields)] or self.fields[:1]
        with self._opened() as file:
            for group, first in self.groups.items():
                for batch in file.iter_batches(chunk_rows(4 * len(names)), [group], list(dict.fromkeys(names))):
                    cells = {at: self._cells(batch, at) for at in positions}
                    chunk = partial(Chunk, cells, len(batch), RowNumbers(self.name, first))
                    yield ReadTask(chunk, self.size * len(batch) / self.length)
                    first += len(batch)

    def categories(self, position: int) -> Sequence[str]:
        if position >= len(self.fields) or self.fields[position] not in self.dictionaries:
            return ()
        with self._opened() as file:
            first = next(file.iter_batches(1, columns=[self.fields[position]]), None)
        return declared_categories(arrow_column(first, 0)) if first else ()

    def _cells(self, batch: pa.RecordBatch, position: int) -> Cells:
        if position >= len(self.fields):
            value = list(self.partitions.values())[position - len(self.fields)]
            return CodedLabels(np.zeros(len(batch), np.int8), [value.replace("__HIVE_DEFAULT_PARTITION__", "")])
        return contiguous(arrow_column(batch, batch.schema.get_field_index(self.fields[position])))

    def parts(self, positions: Sequence[int]) -> list[Reader]:
        parts: list[Reader] = []
        for group, first in self.groups.items():
            part = copy.copy(self)
            part.groups = {group: first}
            parts.append(part)
        return parts

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            with pyarrow.parquet.ParquetFile(self.path, buffer_size=2**16, pre_buffer=False) as file:
                yield file
        except (OSError, KeyError, pa.ArrowException) as error:
            raise DataError(f"cannot read this as Parquet: {error}", place=Place(self.name)) from None
