"""Free text as bags of words: what a word is, and the form in which a column of texts is counted and observed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han
UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U0003ffff"
)


def words_of(text: str) -> list[str]:
    """Runs of two or more letters, digits or `_`, in lower case; and single characters in scripts without spaces."""
    if text.isascii():
        return re.findall(r"\w\w+", text.lower())
    return [word.lower() for word in _word_pattern().findall(unicodedata.normalize("NFC", text))]


@cache
def _word_pattern() -> re.Pattern[str]:
    """A combining mark, such as a vowel of Hindi, belongs to its letter, though it is no letter to `re`."""
    characters = map(chr, [*range(0x300, 0x3100), *range(0xA800, 0xAC00)])
    marks = "".join(one for one in characters if unicodedata.category(one) in ("Mn", "Mc"))
    return re.compile(rf"[^\W{UNSPACED}](?:[^\W{UNSPACED}]|[{marks}])+|(?=\w)[{UNSPACED}][{marks}]*")


@dataclass(frozen=True, eq=False)
class Bags:
    """A column of texts. It is sliced as a column of floats is, and a text with no words counts as a missing cell."""

    counts: csr_array  # (rows, words). A row may hold a word more than once, and the entries then add
    words: tuple[str, ...]
    keeps_unused: bool = False  # whether a word that no row has stays, as in a matrix of counts. They are then sorted

    dtype = np.dtype(float)

    @classmethod
    def of(cls, texts: Sequence[str]) -> Bags:
        positions: dict[str, int] = {}
        rows = [[positions.setdefault(word, len(positions)) for word in words_of(text)] for text in texts]
        codes = np.array([code for row in rows for code in row], np.int32)
        return cls.coded(codes, np.cumsum([0, *map(len, rows)]), tuple(positions))

    @classmethod
    def coded(cls, codes: np.ndarray, offsets: np.ndarray, words: tuple[str, ...]) -> Bags:
        """From the index of each word in all the texts, end to end, and the offsets at which the texts start."""
        from scipy.sparse import csr_array

        return cls(csr_array((np.ones(len(codes)), codes, offsets), (len(offsets) - 1, len(words))), words)

    @classmethod
    def joined(cls, parts: Sequence[Bags]) -> Bags:
        from scipy.sparse import csr_array, vstack

        positions: dict[str, int] = {}
        places = [np.array([positions.setdefault(word, len(positions)) for word in one.words], int) for one in parts]
        blocks = [
            csr_array((one.counts.data, at[one.counts.indices], one.counts.indptr), (len(one), len(positions)))
            for one, at in zip(parts, places)
        ]
        return cls(vstack(blocks, "csr"), tuple(positions), parts[0].keeps_unused)

    def __len__(self) -> int:
        return self.counts.shape[0]

    def __getitem__(self, rows: Any) -> Bags:
        if not isinstance(rows, slice) or rows.step is not None:
            picked = self.counts[rows if isinstance(rows, slice) else np.atleast_1d(rows)]
            return Bags(picked, self.words, self.keeps_unused)
        start, stop, _ = rows.indices(len(self))
        offsets = self.counts.indptr[start : max(start, stop) + 1]
        entries = slice(offsets[0], offsets[-1])
        picked = type(self.counts)((len(offsets) - 1, len(self.words)))  # scipy's own slicing would copy the entries
        picked.data, picked.indices = self.counts.data[entries], self.counts.indices[entries]
        picked.indptr = offsets - offsets[0]
        return Bags(picked, self.words, self.keeps_unused)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """Each row's number, or NaN if it is empty: enough to find missing cells, and to tell rows apart."""
        return np.where(np.diff(self.counts.indptr) > 0, np.arange(len(self)), np.nan)

    def __float__(self) -> float:
        return np.asarray(self).item()

    def repeat(self, times: int) -> RepeatedBags:
        return RepeatedBags(self, np.arange(len(self)).repeat(times))

    def summed(self, values: np.ndarray, columns: Any) -> np.ndarray:
        """For each row, the sum of its words' `values`, which are (words, columns), in the columns given for it."""
        sums = self.counts @ values
        return sums.take(np.arange(0, sums.size, sums.shape[1]) + columns)

    def totals(self, groups: np.ndarray, count: int, weights: np.ndarray | None) -> np.ndarray:
        """(count, words): how often each word occurs in each group, given each row's group."""
        counts, width = self.counts, len(self.words)
        lengths = np.diff(counts.indptr)
        places = (groups.astype(np.int32) * width).repeat(lengths)  # the limit on a table's cells keeps these in range
        places += counts.indices
        amounts = counts.data if weights is None else counts.data * weights.repeat(lengths)
        amounts = amounts if amounts.itemsize == 8 else amounts.astype(float)  # narrower sums would overflow or round
        # Making one sparse row dense adds up its entries, in half the time of `bincount`.
        row = type(counts)((amounts, places, counts.indptr[[0, -1]]), (1, count * width))
        return row.toarray().reshape(count, width).astype(float, copy=False)

    def item(self) -> Bags:
        return self

    @property
    def itemsize(self) -> int:
        return 8 + 12 * self.counts.nnz // max(len(self), 1)


@dataclass(frozen=True, eq=False)
class RepeatedBags:
    """A text beside each of many draws, without a copy of its words for each."""

    bags: Bags
    rows: np.ndarray

    @property
    def words(self) -> tuple[str, ...]:
        return self.bags.words

    def __getitem__(self, rows: Any) -> RepeatedBags:
        return RepeatedBags(self.bags, self.rows[rows])

    def summed(self, values: np.ndarray, columns: Any) -> np.ndarray:
        return (self.bags.counts @ values)[self.rows, columns]
