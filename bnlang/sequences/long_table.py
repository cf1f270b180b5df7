"""Data in which a row is a step of a case, read as blocks of whole cases."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bnlang.core import Network, Variable
from bnlang.core.columns import blanks, is_blank
from bnlang.core.labels import name_text
from bnlang.core.unrolling import last_needed
from bnlang.data import Batch, Dataset, Source
from bnlang.data.arrow import strings, view
from bnlang.data.conversion import as_labels, as_numbers, take, texts_of
from bnlang.data.notation import cleaned, quoted
from bnlang.data.readers.reader import Chunk
from bnlang.errors import BnError, DataError, ImpossibleEvidence, Place, TooLarge, clipped
from bnlang.sequences.cases import Cases, column_variables
from bnlang.system.reporting import notes

BLOCK_ROWS = 2**18
MAX_GAP_STEPS = 10**6  # in a block, beyond a hundred for each row


class LongTable(Source):
    """Without a `case` column it is one case, and without `time` each case's rows are its steps in turn."""

    def __init__(self, source: Source, time: str | None, case: str | None) -> None:
        super().__init__(source.readers)
        self.time, self.case = (None if name is None else name_text(name) for name in (time, case))
        self.keys = [name for name in (self.case, self.time) if name is not None]
        if self.time == self.case:
            raise BnError("--time and --case name the same column")
        selection = source.select(self.keys)
        for name, purpose in (self.case, " for the cases"), (self.time, " for the time"):
            if name is not None and name not in selection.names:
                raise selection.no_column(name, purpose)
        self._numbers: dict[str, int] = {}  # of the cases, by label, in the order first met
        self._is_noted = False

    def case_numbers(self, chunk: Chunk) -> np.ndarray:
        """Each row's. Call it for the chunks in order."""
        if self.case is None:
            return np.zeros(chunk.length, np.intp)
        cells = chunk.cells[self.case]
        codes = cells if isinstance(cells, np.ndarray) and cells.dtype.kind in "iu" else as_labels(cells).codes
        heads = np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1]]))
        _, firsts, runs = np.unique(codes[heads], return_index=True, return_inverse=True)
        order, numbers = np.argsort(firsts), np.empty(len(firsts), np.intp)
        labels = texts_of(take(cells, heads[firsts[order]]))
        labels = labels if codes is cells else [cleaned(label) for label in labels]
        for blank in {"", "NaN"}.intersection(labels):
            row = heads[firsts[order[labels.index(blank)]]]
            raise chunk.rows.error(
                row, "this row does not say which case it is of", "fill the cell in", column=self.case
            )
        numbers[order] = [self._numbers.setdefault(label, len(self._numbers)) for label in labels]
        return numbers[runs].repeat(np.diff(heads, append=chunk.length))

    def times(self, chunk: Chunk) -> np.ndarray:
        """Each row's: whole numbers as integers, any other numbers as floats, and dates as such."""
        assert self.time is not None
        cells = chunk.cells[self.time]
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "iu":
            return cells.astype(np.int64, copy=False)
        if np.isfinite(numbers := as_numbers(cells, chunk.marks[self.time])).all():
            return numbers if (numbers % 1).any() or abs(numbers).max() > 2**53 else numbers.astype(np.int64)
        labels = as_labels(cells)
        dates = np.append(_dates([*map(_as_day, labels.texts)]), np.datetime64("NaT", "us"))[labels.codes]
        is_wrong = np.isnan(numbers) if np.isfinite(numbers).any() else np.isnat(dates)
        for row in np.flatnonzero(is_wrong | np.isinf(numbers))[:1]:
            text = texts_of(labels[row : row + 1])[0].strip()
            mend = "a time is a number, or a date such as 2024-03-01 or 2024-03-01 14:30"
            raise chunk.rows.error(
                row, f"{quoted(text) if text else 'an empty cell'} is no time", mend, column=self.time
            )
        return dates

    @cached_property
    def layout(self) -> tuple[bool, bool]:
        """Whether each case's rows lie together, and whether all the times are whole numbers."""
        runs, kinds, last = 0, set(), -1
        for chunk in self.select(self.keys).chunks("finding the cases"):
            numbers = self.case_numbers(chunk)
            runs, last = runs + np.count_nonzero(numbers[1:] != numbers[:-1]) + (numbers[0] != last), numbers[-1]
            kinds.add(self.times(chunk).dtype.kind if self.time else "i")
        if "M" in kinds and len(kinds) > 1:
            raise DataError(f"the column {clipped(str(self.time))} has both dates and numbers", place=Place(self.name))
        return runs == len(self._numbers), kinds == {"i"}

    def splits(self, holdout: float | None, folds: int | None, seed: int) -> list[tuple[Source, Source]]:
        """For each fold, or for the holdout, the cases to learn from and those to test on."""
        _, count = self.layout, max(len(self._numbers), 1)
        if (folds or 0) > count or (holdout and not 0.5 <= count * holdout < count - 0.5):
            split = f"{folds:,} folds" if folds else f"a holdout of {holdout:g}"
            raise DataError(f"too few cases for {split}: {count:,}", "a split keeps each case whole", Place(self.name))
        ranks = np.random.default_rng([seed, 5]).permutation(count)
        tested = (
            [ranks < int(count * holdout + 0.5)]
            if holdout
            else [ranks % (folds or 1) == fold for fold in range(folds or 0)]
        )
        return [(_Side(self, ~mask), _Side(self, mask)) for mask in tested]

    def variables(self, network: Network) -> dict[str, Variable]:
        """By the column that would hold each."""
        variables = column_variables(network)
        for name in variables.keys() & set(self.keys):
            raise DataError(f"{clipped(name)} cannot be both a variable and the column of times or cases")
        return variables

    def blocks(self, network: Network, dataset: Dataset, label: str, also: Collection[str] = ()) -> Iterator[CaseBlock]:
        """In the order of the rows. A case starts at the first step that the columns' variables have, and `also` do."""
        timed = [network.series[name].first for name in (*dataset.variables, *also) if name in network.series]
        start = max(timed or [one.first for one in network.series.values()])
        selection = self.select([*dataset.variables, *self.keys], dataset.selection.weight)
        waiting: list[_Keyed] = []
        is_streamed = False
        for chunk in selection.chunks(label):
            # The rows are cut into blocks only if they are many, as it takes another pass to learn whether they can be.
            if sum(part.batch.count for part in waiting) >= BLOCK_ROWS and (is_streamed := self.layout[0]):
                numbers = waiting[-1].numbers
                if cut := int(np.searchsorted(numbers, numbers[-1])):
                    whole, rest = waiting[-1].take(slice(cut)), waiting[-1].take(slice(cut, None))
                    yield self._noted(CaseBlock(network, [*waiting[:-1], whole], start, self.layout[1]))
                    waiting = [rest._replace(batch=rest.batch._replace(missing=Counter()))]
            times = self.times(chunk) if self.time else None
            waiting.append(_Keyed(dataset.encode(chunk), self.case_numbers(chunk), times))
        kinds = {part.times.dtype.kind for part in waiting if part.times is not None}
        are_whole = self.layout[1] if is_streamed or self.is_split or len(kinds) > 1 else True
        yield self._noted(CaseBlock(network, waiting, start, are_whole))

    def _noted(self, block: CaseBlock) -> CaseBlock:
        """Say once where the steps may not be those that were meant."""
        if block.doubt and not (self._is_noted or self.is_split):
            notes.warning(block.doubt)
            self._is_noted = True
        return block


class _Side(LongTable):
    """Some of the cases."""

    def __init__(self, whole: LongTable, kept: np.ndarray) -> None:
        super().__init__(whole, whole.time, whole.case)
        self.whole, self.kept, self._numbers, self.layout = whole, kept, whole._numbers, whole.layout

    def side_chunks(self, names: Sequence[str], weight: str | None, label: str) -> Iterator[Chunk]:
        for chunk in self.unsplit.select(dict.fromkeys([*names, *self.keys]), weight).chunks(label):
            if len(rows := np.flatnonzero(self.kept[self.case_numbers(chunk)])):
                yield chunk.take(rows)


class _Keyed(NamedTuple):
    batch: Batch
    numbers: np.ndarray  # of the cases
    times: np.ndarray | None

    def take(self, rows: slice) -> _Keyed:
        return _Keyed(self.batch.take(rows), self.numbers[rows], None if self.times is None else self.times[rows])


class CaseBlock:
    """Some rows that are whole cases. `positions` has each row's place among the cells of `cases`."""

    def __init__(self, network: Network, parts: Sequence[_Keyed], start: int, are_whole: bool) -> None:
        self._batches = batches = [part.batch for part in parts]
        self.count, self.missing = (
            sum(one.count for one in batches),
            sum((one.missing for one in batches), Counter[tuple[str, str]]()),
        )
        self.columns = {name: _joined([one.columns[name] for one in batches]) for name in batches[0].columns}
        self.weights = None if batches[0].weights is None else _joined([one.weights for one in batches])
        times = None if parts[0].times is None else _joined([part.times for part in parts])
        self.doubt = ""  # about what the times were meant to say
        order, heads, steps = self._sorted(_joined([part.numbers for part in parts]), times, are_whole)
        origin, rows = min(one.first for one in network.series.values()), np.diff(heads, append=self.count)
        lengths = (rows if steps is None else steps[heads + rows - 1] + 1) + (start - origin)
        lengths = np.maximum(lengths, last_needed(network) - origin + 1)
        if (size := int(lengths.sum(dtype=float))) > 100 * self.count + MAX_GAP_STEPS + (start - origin) * len(heads):
            cause = f"the gaps between whole-number times are unobserved steps, and these rows span {size:,} steps"
            raise TooLarge(cause, "count time in steps, or write it as dates", Place(batches[0].rows.file))
        offsets = np.cumsum(lengths) - lengths
        self.positions: np.ndarray | slice = slice(None)
        if order is not None or size > self.count:
            within = np.arange(self.count) - heads.repeat(rows) if steps is None else steps
            self.positions = positions = (offsets + (start - origin)).repeat(rows) + within
            if order is not None:
                self.positions = np.empty_like(positions)
                self.positions[order] = positions
        self._size, self._order, self._heads, self._rows = size, slice(None) if order is None else order, heads, rows
        series = {name: self._spread(column) for name, column in self.columns.items() if name in network.series}
        constants = {name: self._of_cases(column, name) for name, column in self.columns.items() if name not in series}
        weights = np.ones(len(heads)) if self.weights is None else self._of_cases(self.weights, "the weight")
        self.cases = Cases(series, constants, offsets, lengths, weights, start, size)

    def _sorted(
        self, numbers: np.ndarray, times: np.ndarray | None, are_whole: bool
    ) -> tuple[np.ndarray | None, np.ndarray, np.ndarray | None]:
        """The rows' order unless they are in it, where each case starts, and the steps unless there are no gaps."""
        order, is_new = None, numbers[1:] != numbers[:-1]
        if (numbers[1:] < numbers[:-1]).any() or (times is not None and not (is_new | (times[1:] > times[:-1])).all()):
            order = np.argsort(numbers, kind="stable") if times is None else np.lexsort((times, numbers))
            numbers, times = numbers[order], None if times is None else times[order]
            is_new = numbers[1:] != numbers[:-1]
            for row in np.flatnonzero(~is_new & (times[1:] == times[:-1]))[:1] if times is not None else ():
                mend = "keep one of the two; if they are of different cases, name the cases' column with --case"
                raise self.error(order[row + 1], "an earlier row has the same case and time", mend)
        heads = np.concatenate([[0], np.flatnonzero(is_new) + 1])
        rows = np.diff(heads, append=self.count)
        if times is None:
            return order, heads, None
        if not (are_whole and times.dtype.kind == "i"):
            if len(apart := np.diff(times)[~is_new]) and apart.max() > 1.5 * apart.min():
                self.doubt = (
                    "the times are unevenly spaced, yet each row is the next step: only whole numbers have gaps"
                )
            return order, heads, None
        if not (gaps := int((times[heads + rows - 1] - times[heads] - (rows - 1)).sum(dtype=float))):
            return order, heads, None
        if gaps > 3 * self.count:
            self.doubt = f"the times count steps, so their gaps add {gaps:,} unobserved ones to {self.count:,} rows"
        return order, heads, times - times[heads].repeat(rows)

    def _spread(self, column: np.ndarray) -> np.ndarray:
        if isinstance(self.positions, slice):
            return column
        cells = blanks(column, self._size)
        cells[self.positions] = column
        return cells

    def _of_cases(self, column: np.ndarray, name: str) -> np.ndarray:
        """The one value that each case's rows have, where they have any."""
        cells = column[self._order]
        values = np.fmax.reduceat(cells, self._heads)
        for row in np.flatnonzero(~is_blank(cells) & (cells != values.repeat(self._rows)))[:1]:
            cause = f"{clipped(name)} has no time, and another row of this case has another value for it"
            mend = "give a case one value" + (
                f", or declare `var {clipped(name)}[0..]`" if name in self.columns else ""
            )
            raise self.error(np.arange(self.count)[self._order][row], cause, mend)
        return values

    def error(self, row: int, cause: str, mend: str, kind: type[BnError] = DataError) -> BnError:
        for batch in self._batches:
            if row < batch.count:
                break
            row -= batch.count
        return batch.error(row, cause, mend, kind)

    def impossible(self, position: int, mend: str) -> BnError:
        """An error at the first row that is not before this position."""
        positions = np.arange(self._size)[self.positions]
        row = int(np.where(positions >= position, positions, self._size).argmin())
        return self.error(row, "this row is impossible after the earlier ones of its case", mend, ImpossibleEvidence)


def long_table(network: Network, source: Source, time: str | None, case: str | None) -> Source:
    """The source as a long table for this model."""
    if not network.has_time:
        mend = "declare a variable whose range has no end, as in `var rain[0..]`"
        raise BnError("--time, --case and --filter are for a model with time, and this one has none", mend)
    if time is None and case is None:
        mend = "name its column of times with --time, or of cases with --case, or both"
        raise BnError("this model has time, so its data has a row for each step of a case", mend)
    table = LongTable(source, time, case)
    table.variables(network)
    return table


def _as_day(text: str) -> str:
    """A month stands for its first day."""
    return f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text := cleaned(text)) else text


def _dates(texts: Sequence[str]) -> np.ndarray:
    """In ISO 8601, which alone leaves no doubt about the order of day and month. NaT for any other text."""
    for zone in None, "UTC":
        try:
            return view(strings(texts).cast(pa.timestamp("us", zone)).cast(pa.int64())).astype("datetime64[us]")
        except pa.ArrowInvalid:
            continue
    if len(texts) == 1:
        return np.array(["NaT"], "datetime64[us]")
    return np.concatenate([_dates(texts[: len(texts) // 2]), _dates(texts[len(texts) // 2 :])])


def _joined(parts: list) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
