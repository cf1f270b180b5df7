"""A source with variables matched to its columns, read as batches of state indices and floats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from bnlang.core import Variable
from bnlang.data.encoding import ANY_UNKNOWN, Encoder, Missing, encoded_directly
from bnlang.data.experiments import Experiments
from bnlang.data.notation import quoted
from bnlang.data.readers.reader import Chunk, RowNumbers
from bnlang.data.sources import Source
from bnlang.errors import BnError, DataError, as_given, listing

Result = TypeVar("Result")

UNKNOWN_MODES = ("error", "missing", "add")


class Batch(NamedTuple):
    """Some rows, encoded: for each variable its state indices (-1 if missing), or its floats (NaN if missing)."""

    columns: dict[str, np.ndarray]  # never written to: they may be the caller's own arrays
    count: int  # type: ignore[assignment]
    weights: np.ndarray | None  # all above 0; None where each row counts once
    missing: Missing  # empty if the batch is complete
    rows: RowNumbers
    intervened: Mapping[str, np.ndarray] = {}  # for each variable that is set in any row of the data, a mask

    def error(self, row: int, cause: str, mend: str = "", kind: type[BnError] = DataError) -> BnError:
        return self.rows.error(row, cause, mend, kind)

    def take(self, rows: slice | np.ndarray) -> Batch:
        """Some of its rows. `missing` still counts the cells of them all."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        picked = np.arange(*rows.indices(self.count)) if isinstance(rows, slice) else rows
        weights = None if self.weights is None else self.weights[rows]
        masks = {name: mask[rows] for name, mask in self.intervened.items()}
        return Batch(columns, len(picked), weights, self.missing, self.rows.take(picked), masks)


class Dataset:
    """Streams a source as `Batch`es for these variables, as often as it is asked to."""

    def __init__(
        self,
        source: Source,
        variables: Mapping[str, Variable],
        *,
        weight: str | None = None,
        unknown: str = "error",
        unread: Collection[str] = (),
        experiments: Experiments | None = None,
    ) -> None:
        """The variables that are `unread` count as absent, even if they have a column."""
        check_unknown(unknown)
        names = dict.fromkeys([*variables, experiments.column]) if experiments else variables
        self.selection, self.unknown, self.experiments = source.select(names, weight, unread), unknown, experiments
        self.variables = {name: variables[name] for name in self.selection.names if name in variables}  # with a column
        self.absent = tuple([name for name in variables if name not in self.variables])
        self._encoders: dict[str, Encoder] = {}

    @property
    def unused(self) -> tuple[str, ...]:
        """The columns that match no variable."""
        return self.selection.unused

    def require(self, names: Iterable[str], mend: str = "") -> None:
        """Raise unless each of these variables has a column."""
        if lacking := [name for name in names if name not in self.variables]:
            others = f" (nor {listing(lacking[1:])})" if lacking[1:] else ""
            raise self.selection.no_column(lacking[0], others, mend)

    def batches(self, label: str = "reading") -> Iterator[Batch]:
        # A single chunk of one row holds bare values, which the masks of experiments cannot read.
        chunk = None if self.experiments else self.selection.single_chunk()
        return iter([self.encode(chunk)]) if chunk else self.map(lambda batch: batch, label)

    def map(self, function: Callable[[Batch], Result], label: str = "reading") -> Iterator[Result]:
        """A function of each batch, in row order. It runs on the reader's threads."""
        return self.selection.map(lambda chunk: function(self.encode(chunk)), label)

    def with_stored_columns(self, label: str) -> Iterator[tuple[Batch, list[pa.Array]]]:
        """Each batch, beside all of `selection.columns` as they were typed."""
        return self.selection.map_all(lambda chunk: (self.encode(chunk), [*chunk.as_typed]), label, as_typed=True)

    def parts(self) -> list[Dataset]:
        """Disjoint datasets, in row order, that can be sent to other processes."""
        like = partial(Dataset, weight=self.selection.weight, unknown=self.unknown, experiments=self.experiments)
        return [like(part, self.variables) for part in self.selection.parts()]

    def encode(self, chunk: Chunk) -> Batch:
        columns = {}
        missing: Missing = Counter()
        for name, variable in self.variables.items():
            column = encoded_directly(variable, chunk.cells[name])
            if column is None:
                if name not in self._encoders:
                    self._encoders[name] = Encoder(variable, self.unknown)
                column = self._encoders[name].encode(chunk, missing)
            columns[name] = column
        masks = self.experiments.masks(chunk, columns) if self.experiments else {}
        return Batch(columns, chunk.length, chunk.weights, missing, chunk.rows, masks)


def check_unknown(mode: object) -> None:
    if not isinstance(mode, str) or mode not in UNKNOWN_MODES:
        raise BnError(f"unknown must be error, missing or add, not {as_given(mode)}")


def describe_missing(missing: Missing) -> str:
    """How many cells were missing, how they were spelled and where: a line for a report, or nothing."""
    spellings: Counter[str] = Counter()
    for (_, spelling), count in missing.items():
        spellings[{"": "empty", ANY_UNKNOWN: "unknown"}.get(spelling) or quoted(spelling)] += count
    ranked = sorted(spellings.items(), key=lambda item: (-item[1], item[0]))
    spelled = listing([f"{count:,} {spelling}" for spelling, count in ranked], 6)
    where = listing(dict.fromkeys(name for name, _ in missing), 6)
    return f"missing cells: {spellings.total():,} ({spelled}) in {where}" if missing else ""
