"""A data source: files or a frame that can be read any number of times, and the columns that names select in it."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from bnlang.core.labels import name_text
from bnlang.data.conversion import as_arrow, as_labels, as_numbers, texts_of
from bnlang.data.decimal_marks import check_marks, column_mark, has_guessed_number
from bnlang.data.matching import match_columns, with_matched_columns
from bnlang.data.notation import DecimalMark
from bnlang.data.readers.frames import matrix_frame
from bnlang.data.readers.opening import open_readers
from bnlang.data.readers.reader import Chunk, ChunkReader, Reader, ReadOptions, ReadTask
from bnlang.data.weights import WeightTotals
from bnlang.data.writers import as_text, unguarded
from bnlang.errors import DataError, Place, clipped, listing, suggestion
from bnlang.system.reporting import progress
from bnlang.system.threads import in_parallel

Result = TypeVar("Result")


class Source:
    """One or more readers. A side of a split has its `whole`, and a worker's share of the data `is_part`."""

    keys: Sequence[str] = ()  # columns that place a row and hold no variable, as a long table's cases and times do
    whole: Source | None = None

    def __init__(self, readers: Sequence[Reader], *, is_part: bool = False) -> None:
        self.readers, self.is_part = readers, is_part  # a part may turn out to have no rows
        self.profiles: dict[Any, Any] = {}  # a cache of `profile_columns`, which the folds of a split share
        self.weight_totals: dict[str, WeightTotals] = {}  # by column, over all of the data of which this may be a part
        self.overstated: dict[str, float] = {}  # set by learning, for `Provenance.overstated`
        self.left_out: set[str] = set()  # the columns that a note has already named as left out

    @property
    def name(self) -> str:
        return listing([reader.name for reader in self.readers], 3)

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of the first file."""
        return self.readers[0].columns

    @property
    def unsplit(self) -> Source:
        """All of the data, of which this may be a fold."""
        return self.whole or self

    @property
    def is_split(self) -> bool:
        """Whether it is the training or test side of a split. These log no notes, which each fold would repeat."""
        return self.whole is not None

    def side_chunks(self, names: Sequence[str], weight: str | None, label: str) -> Iterator[Chunk]:
        """For a side of a split: its own rows of each chunk of the whole."""
        raise NotImplementedError

    def zero_weight_error(self) -> DataError:
        return DataError("every row has the weight 0", place=Place(self.name))

    def select(self, names: Collection[str], weight: str | None = None, unread: Collection[str] = ()) -> Selection:
        return Selection(self, names, weight, unread)


class Selection:
    """The columns of a source that some names match, and its weights.

    The `unread` names claim their columns, so that no other name matches these, but are not read.
    """

    def __init__(self, source: Source, names: Collection[str], weight: str | None, unread: Collection[str]) -> None:
        self.source, self.weight = source, None if weight is None else name_text(weight)
        if self.weight in names:
            raise DataError(f"{clipped(str(weight))} cannot be both a variable and the weight")
        wanted = names if self.weight is None else dict.fromkeys([*names, self.weight])
        self.matches = [with_matched_columns(reader, wanted) for reader in source.readers]
        self.reader, self.positions = first, positions = self.matches[0]  # the first file, and each name's place in it
        self._claimed = set(positions.values())
        for name in unread:
            for _, matched in self.matches:
                matched.pop(name, None)
        for reader, others in self.matches[1:]:
            for name in wanted:
                if (name in positions) != (name in others):
                    lacking, having = (reader, first) if name in positions else (first, reader)
                    cause = f"there is no column {clipped(name)}, as there is in {having.name}"
                    raise DataError(cause, suggestion(name, lacking.columns, "columns"), Place(lacking.name))
        if self.weight is not None and self.weight not in positions:
            raise self.no_column(self.weight, " for the weights")
        self.names = [name for name in positions if name != self.weight]  # those that have a column

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """All that the files have: those of the first, and then any that later ones add."""
        columns = self.reader.columns
        for reader, _ in self.matches[1:]:
            matched = set(match_columns(reader, dict.fromkeys(filter(None, columns))).values())
            columns += tuple(name for at, name in enumerate(reader.columns) if at not in matched and name)
        return columns

    @property
    def unused(self) -> tuple[str, ...]:
        """The first file's columns that no name matches."""
        return tuple([column for at, column in enumerate(self.reader.columns) if at not in self._claimed])

    @cached_property
    def weight_totals(self) -> WeightTotals:
        """Those of all the data, from one pass over the column of weights."""
        if self.weight is None:
            return WeightTotals()
        source = self.source.unsplit
        if self.weight not in source.weight_totals:
            as_written = source.select((), self.weight)
            as_written.weight_totals = WeightTotals()
            found = as_written.map_all(lambda chunk: WeightTotals.of(chunk.weights), "weighing")
            source.weight_totals[self.weight] = reduce(WeightTotals.merged, found, WeightTotals())
        return source.weight_totals[self.weight]

    def no_column(self, name: str, purpose: str = "", mend: str = "") -> DataError:
        mend = "; ".join(filter(None, [suggestion(name, list(filter(None, self.reader.columns)), "columns"), mend]))
        return DataError(f"there is no column {clipped(name)}{purpose}", mend, Place(self.reader.name))

    def categories(self, name: str) -> list[str]:
        """The labels that the files or the frame declare for a column."""
        declared = (reader.categories(positions[name]) for reader, positions in self.matches)
        return list(dict.fromkeys(chain.from_iterable(declared)))

    def single_chunk(self) -> Chunk | None:
        """All rows, if they are at hand and unweighted. Streaming would cost more than predicting one row."""
        if len(self.matches) > 1 or self.weight is not None or self.source.is_split:
            return None
        stored = self.reader.single_chunk(list(self.positions.values()))
        return stored and self._named(stored, self.positions, WeightTotals())

    def chunks(self, label: str) -> Iterator[Chunk]:
        return self.map(lambda chunk: chunk, label)

    def map(self, function: Callable[[Chunk], Result], label: str) -> Iterator[Result]:
        """A function of each chunk, in order, less its rows of weight 0. Reading and the function run on threads."""

        if self.source.is_split:
            yield from map(function, self.source.side_chunks(self.names, self.weight, label))
            return

        def run(chunk: Chunk) -> list[Result]:
            chunk = chunk.without_zero_weights()
            return [function(chunk)] if chunk.length else []

        is_empty = True
        for results in self.map_all(run, label):
            if results:
                is_empty = False
                yield results.pop()
        if is_empty and not self.source.is_part:
            raise self.source.zero_weight_error()

    def map_all(self, function: Callable[[Chunk], Result], label: str, *, as_typed: bool = False) -> Iterator[Result]:
        """As `map`, but with the rows of weight 0, and those on the other side of a split. See `Chunk.as_typed`."""
        marks: set[tuple[str, DecimalMark]] = set()
        for result, used in self._read(lambda chunk: (function(chunk), chunk.marks), label, as_typed):
            marks.update(used.items())
            yield result
        if mixed := sorted(name for name, count in Counter(name for name, _ in marks).items() if count > 1):
            check_marks(self._read(lambda chunk: chunk, "checking decimal marks"), mixed)

    def _read(self, function: Callable[[Chunk], Result], label: str, as_typed: bool = False) -> Iterator[Result]:
        totals = self.weight_totals

        def run(job: tuple[Reader, Mapping[str, int], ReadTask]) -> tuple[Reader, float, list[Result]]:
            reader, positions, task = job
            if not (stored := task.read()).length:
                return reader, task.size, []
            chunk = self._named(stored, positions, totals)
            chunk = chunk._replace(as_typed=self._as_typed(reader, stored)) if as_typed else chunk
            return reader, task.size, [function(chunk)]

        jobs = (
            (reader, positions, task)
            for reader, positions in self.matches
            for task in reader.tasks(range(len(reader.columns)) if as_typed else list(positions.values()))
        )
        empty = dict.fromkeys(reader for reader, _ in self.matches)
        with progress(label, sum(reader.size for reader in empty), "B") as advance:
            for reader, size, results in in_parallel(run, jobs):
                advance(size)
                if results:
                    empty.pop(reader, None)
                    yield results.pop()
        if empty and not self.source.is_part:
            raise DataError("there are no rows below the header", place=Place(next(iter(empty)).name))

    def parts(self) -> list[Source]:
        """Disjoint sources that can be sent to other processes."""
        if self.source.is_split:  # a row's side depends on the rows before it, so these parts carry their rows
            readers = (ChunkReader(self.reader, chunk, self.positions) for chunk in self.chunks("splitting"))
            return [Source([reader], is_part=True) for reader in readers]
        if any(map(has_guessed_number, self._first_chunks())):  # parts cannot compare their decimal marks
            deque(self.map_all(lambda _: None, "checking decimal marks"), maxlen=0)
        parts = [part for reader, positions in self.matches for part in reader.parts(list(positions.values()))]
        sources = [Source([part], is_part=True) for part in parts]
        for source in sources if self.weight else ():
            source.weight_totals[str(self.weight)] = self.weight_totals
        return sources

    def _first_chunks(self) -> Iterator[Chunk]:
        for reader, positions in self.matches:
            for task in islice(reader.tasks(list(positions.values())), 1):
                if (stored := task.read()).length:
                    yield self._named(stored, positions, WeightTotals())

    def _as_typed(self, reader: Reader, stored: Chunk) -> list[pa.Array]:
        """All of `columns`, less the apostrophes that writing will put back. Those of several files become text."""
        columns = [as_arrow(stored.cells[at]) for at in range(len(reader.columns))]
        columns = [*map(unguarded, columns)] if reader.guards_formulas else columns
        if len(self.matches) == 1:
            return columns
        unnamed = (column for name, column in zip(reader.columns, columns) if not name)
        positions, absent = match_columns(reader, dict.fromkeys(filter(None, self.columns))), pa.nulls(stored.length)
        named = {name: columns[at] for name, at in positions.items()}
        return [as_text(named.get(name, absent) if name else next(unnamed, absent)) for name in self.columns]

    def _named(self, stored: Chunk, positions: Mapping[str, int], totals: WeightTotals) -> Chunk:
        """A reader's chunk with its cells keyed by name, their decimal marks, and the rows' weights."""
        cells, marks = {}, {}
        is_weighed = self.weight is None or stored.weights is not None  # the part of a fold brings its own weights
        for name in self.names if is_weighed else positions:
            column = stored.cells[at := positions[name]]
            cells[name] = column = as_labels(column) if isinstance(column, pa.DictionaryArray) else column
            marks[name] = stored.marks[at] if at in stored.marks else column_mark(column, stored.decimal)
        if is_weighed:
            return Chunk(cells, stored.length, stored.rows, stored.decimal, stored.weights, marks)
        column = cells[str(self.weight)]
        weights = as_numbers(column, marks[str(self.weight)])
        for row in np.flatnonzero(~((weights >= 0) & (weights < 1e200)))[:1]:
            text = texts_of(column[row : row + 1])[0].strip()
            cause = f"{'an empty cell' if text in ('', 'NaN') else clipped(text)} is no weight"
            mend = "a weight is a plain, finite number, 0 or more"
            raise stored.rows.error(row, cause, mend, column=self.weight)
        return stored._replace(cells=cells, weights=totals.as_cases(weights), marks=marks)


def open_source(data: Any, options: ReadOptions = ReadOptions()) -> Source:  # noqa: B008
    """A source for a path, `-` (standard input), a list of paths, a frame or a dict of columns."""
    if isinstance(data, Source):
        return data
    return Source(open_readers(data, options))


def matrix_source(matrix: np.ndarray, names: Sequence[str], others: Mapping[str, Any] | None = None) -> Source:
    """A source for the named columns of a 2-D array, and for `others` of the same length."""
    return Source([matrix_frame(matrix, names, others or {})])
