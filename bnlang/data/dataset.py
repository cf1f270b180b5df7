"""A source with variables matched to its columns, read as batches of codes and floats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from bnlang.data.chunks import Chunk, Rows
from bnlang.data.coding import Coder, Missing
from bnlang.data.source import Source
from bnlang.errors import BnError, DataError, Place, clipped, listing
from bnlang.network import Variable

Result = TypeVar("Result")

UNKNOWN_MODES = ("error", "missing", "add")


class Batch(NamedTuple):
    columns: dict[str, np.ndarray]  # never written to: they may be the caller's own arrays
    count: int  # type: ignore[assignment]
    weights: np.ndarray | None  # all above 0; None where each row counts once
    missing: Missing  # empty if the batch is complete
    rows: Rows | JoinedRows

    def error(self, row: int, cause: str, mend: str = "", kind: type[BnError] = DataError) -> BnError:
        return self.rows.error(row, cause, mend, kind)


class JoinedRows(NamedTuple):
    """The rows of several batches, end to end."""

    parts: list[Rows | JoinedRows]
    starts: np.ndarray

    def error(self, row: int, cause: str, mend: str = "", kind: type[BnError] = DataError) -> BnError:
        index = int(np.searchsorted(self.starts, row, "right")) - 1
        return self.parts[index].error(row - self.starts[index], cause, mend, kind)


class Dataset:
    def __init__(
        self, source: Source, variables: Mapping[str, Variable], *, weight: str | None = None, unknown: str = "error"
    ) -> None:
        check_unknown(unknown)
        self.selection, self.unknown = source.select(variables, weight), unknown
        self.variables = {name: variables[name] for name in self.selection.names}  # those that have a column
        self.absent = tuple([name for name in variables if name not in self.variables])
        self._coders = {name: Coder(variable, unknown) for name, variable in self.variables.items()}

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
        return self.map(lambda batch: batch, label)

    def map(self, function: Callable[[Batch], Result], label: str = "reading") -> Iterator[Result]:
        """A function of each batch, in row order. It runs on the reader's threads."""

        def run(chunk: Chunk) -> list[Result]:
            chunk = chunk.weighty()
            return [function(self.encode(chunk))] if chunk.length else []

        source, is_empty = self.selection.source, True
        for results in self.selection.map(run, label):
            if results:
                is_empty = False
                yield results.pop()
        if is_empty and not source.is_part:
            raise DataError("every row has the weight 0", place=Place(source.name))

    def whole(self) -> Batch:
        """All rows as one batch."""
        batches = list(self.batches())
        if len(batches) == 1:
            return batches[0]
        columns = {name: np.concatenate([batch.columns[name] for batch in batches]) for name in self.variables}
        weights = [batch.weights for batch in batches if batch.weights is not None]
        starts = np.cumsum([0, *(batch.count for batch in batches)])
        missing: Missing = Counter()
        for batch in batches:
            missing.update(batch.missing)
        rows = JoinedRows([batch.rows for batch in batches], starts)
        return Batch(columns, int(starts[-1]), np.concatenate(weights) if weights else None, missing, rows)

    def parts(self) -> list[Dataset]:
        """Disjoint datasets, in row order, that can be sent to other processes."""
        weight = self.selection.weight
        return [Dataset(part, self.variables, weight=weight, unknown=self.unknown) for part in self.selection.parts()]

    def encode(self, chunk: Chunk) -> Batch:
        missing: Missing = Counter()
        columns = {name: coder.encode(chunk, missing) for name, coder in self._coders.items()}
        return Batch(columns, chunk.length, chunk.weights, missing, chunk.rows)


def check_unknown(mode: object) -> None:
    if not isinstance(mode, str) or mode not in UNKNOWN_MODES:
        raise BnError(f"unknown must be error, missing or add, not {clipped(repr(mode))}")


def describe_missing(missing: Missing) -> str:
    """How many cells were missing, how they were spelled and where: a line for a report, or nothing."""
    spellings: Counter[str] = Counter()
    for (_, spelling), count in missing.items():
        spellings[f'"{clipped(spelling, 20)}"' if spelling else "empty"] += count
    ranked = sorted(spellings.items(), key=lambda item: (-item[1], item[0]))
    spelled = listing([f"{count:,} {spelling}" for spelling, count in ranked], 6)
    where = listing(dict.fromkeys(name for name, _ in missing), 6)
    return f"missing cells: {spellings.total():,} ({spelled}) in {where}" if missing else ""
