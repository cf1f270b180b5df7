"""One pass over the data: complete rows become statistics, and incomplete ones are kept for EM."""

from __future__ import annotations

import pickle
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any, NamedTuple, Protocol

import numpy as np

from bnlang.core import Estimator, Network
from bnlang.core.cpd.estimators import Columns, set_key
from bnlang.core.cpd.regression import takes_passes
from bnlang.data import Batch, Dataset
from bnlang.errors import BnError
from bnlang.learning.missing import CompleteRows, Rows, incomplete_rows, with_blanks, with_defined
from bnlang.learning.statistics import NetworkTally, Statistics, Total, summed
from bnlang.system.threads import in_parallel

BLOCK_BYTES = 2**22  # incomplete rows are kept, and given to the E-step, in blocks of about this size
MIN_BLOCK_ROWS = 2**10  # however wide they are, as the E-step plans an elimination for each block


class Summary(NamedTuple):
    """What a pass over the data found."""

    complete: Statistics  # of the rows that need no EM
    rows: int
    weight: float
    incomplete: int  # rows
    missing: Counter[tuple[str, str]]  # cells, by variable and spelling

    def merged(self, other: Summary) -> Summary:
        return Summary(
            self.complete.merged(other.complete),
            self.rows + other.rows,
            self.weight + other.weight,
            self.incomplete + other.incomplete,
            self.missing + other.missing,
        )


class KeptRows(Protocol):
    def total(self, job: Callable[[Rows], Total], every_row: bool = False) -> Total:
        """The sum of a picklable job over the blocks of incomplete rows, or over all the blocks."""


class Backend(KeptRows, Protocol):
    """Where the rows are read and kept: in this process, or on a cluster."""

    def read(self, network: Network, estimators: Sequence[Estimator], dataset: Dataset) -> Summary: ...


def read(
    network: Network, estimators: Sequence[Estimator], dataset: Dataset, keep: Callable[[Rows], object]
) -> Summary:
    """`keep` is given the incomplete rows, a block at a time; and the others too, if a CPD takes several passes."""
    tally, packer = NetworkTally(estimators), _Packer(keep)
    keeps_all = any(map(takes_passes, network.families))
    complete_packer = _Packer(lambda block: keep(CompleteRows(*block)))

    def split(batch: Batch) -> tuple[Batch, list[Any] | None, Rows | None, Rows | None]:
        """The batch, what its complete rows add to the tally, those rows, and the incomplete ones."""
        columns, weights = with_blanks(network, known_columns(network, batch), batch.count), batch.weights
        has_missing = bool(batch.missing) or len(columns) > len(batch.columns)
        needs_em = has_missing and (incomplete := incomplete_rows(network, columns)).any()
        if not (needs_em or keeps_all):
            return batch, tally.count(columns, weights, has_missing), None, None
        rows = Rows(dict(columns), np.ones(batch.count) if weights is None else weights)
        if not needs_em:
            return batch, tally.count(columns, weights, has_missing), rows, None
        complete = rows.take(~incomplete)
        return batch, tally.count(*complete) if complete.length else None, complete, rows.take(incomplete)

    count, weight, incomplete, missing = 0, 0.0, 0, Counter[tuple[str, str]]()
    for batch, counted, complete, rows in dataset.map(split, "learning"):
        count += batch.count
        weight += batch.count if batch.weights is None else float(batch.weights.sum())
        missing.update(batch.missing)
        if counted:
            tally.add(counted)
        if complete and keeps_all:
            complete_packer.add(complete)
        if rows:
            incomplete += rows.length
            packer.add(rows)
    packer.flush()
    complete_packer.flush()
    return Summary(tally.statistics(), count, weight, incomplete, missing)


def known_columns(network: Network, batch: Batch) -> Columns:
    """The batch's own, those of the variables that they define, and the masks of experiments."""
    masks = {set_key(name): mask for name, mask in batch.intervened.items()}
    return {**with_defined(network, batch.columns, batch.count), **masks}


def chosen_blocks(blocks: Iterable[Rows], every_row: bool) -> Iterator[Rows]:
    return (block for block in blocks if every_row or not isinstance(block, CompleteRows))


class _Packer:
    """Gathers rows into blocks. Identical rows are merged, so many rows with few patterns make one small block."""

    def __init__(self, keep: Callable[[Rows], object]) -> None:
        self._keep = keep
        self._waiting: list[Rows] = []
        self._length = 0

    def add(self, rows: Rows) -> None:
        full = max(BLOCK_BYTES // rows.row_bytes, MIN_BLOCK_ROWS)
        for start in range(0, rows.length, full):
            self._waiting.append(rows.take(slice(start, start + full)))
            self._length += self._waiting[-1].length
            if self._length >= full:
                self.flush(min_rows=full // 2)

    def flush(self, min_rows: int = 0) -> None:
        if self._waiting:
            block = Rows.joined(self._waiting).distinct()
            self._waiting, self._length = [block], block.length
            if block.length >= min_rows:
                self._keep(block)
                self._waiting, self._length = [], 0


class LocalBackend(ExitStack):
    """Keeps the first block of incomplete rows in memory, and any others in a temporary file that has no name."""

    def __init__(self) -> None:
        super().__init__()
        self._first: list[Rows] = []
        self._spool: IO[bytes] | None = None
        self._spooled = 0

    def read(self, network: Network, estimators: Sequence[Estimator], dataset: Dataset) -> Summary:
        self.close()
        self._first, self._spool, self._spooled = [], None, 0
        return read(network, estimators, dataset, self._keep)

    def total(self, job: Callable[[Rows], Total], every_row: bool = False) -> Total:
        """The jobs of exact EM, which are over the incomplete rows, have threads of their own."""
        return summed((in_parallel if every_row else map)(job, chosen_blocks(self._blocks(), every_row)))

    def _keep(self, block: Rows) -> None:
        if not self._first:
            self._first.append(block)
            return
        try:
            self._spool = self._spool or self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            pickle.dump(block, self._spool, pickle.HIGHEST_PROTOCOL)
            self._spool.flush()
        except OSError as error:
            with suppress(OSError):  # closing the file tries the failed write again
                self.close()
            cause = f"cannot keep the rows in a temporary file: {error.strerror or error}"
            raise BnError(cause, "make room, or set TMPDIR to a folder that has some") from None
        self._spooled += 1

    def _blocks(self) -> Iterator[Rows]:
        yield from self._first
        if self._spool:
            self._spool.seek(0)
            yield from (pickle.load(self._spool) for _ in range(self._spooled))
