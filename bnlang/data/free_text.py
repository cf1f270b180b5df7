"""Splitting a column of free text into bags of words, in bulk."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnlang.core.bags import Bags
from bnlang.data.arrow import joined_text, offsets_of, strings, to_array, view
from bnlang.data.conversion import FEW, Cells, as_labels, take, texts_of
from bnlang.data.notation import cleaned, is_missing

_LONGEST_MISSING = 12  # bytes in a cell that spells a missing one, with any spaces around it
# ASCII in lower case, with a space for all that parts words. Other bytes stay.
_SPACED = bytes(code if code > 127 or chr(code).isalnum() or code == ord("_") else 32 for code in range(256)).lower()


def as_bags(cells: Cells) -> tuple[Bags, dict[str, float]]:
    """Each cell's words, and how many cells were missing, by their spelling."""
    if isinstance(cells, Bags):
        return cells, {}
    if isinstance(cells, pa.StringArray) and len(cells) > FEW:
        return _in_bulk(cells)
    labels = as_labels(cells)
    texts = ["" if is_missing(cleaned(text)) else text for text in [*labels.texts, ""]]
    bags = _in_bulk(strings(texts))[0] if len(texts) > FEW else Bags.of(texts)
    return bags[labels.codes], _missing(labels.totals())


def _in_bulk(texts: pa.Array) -> tuple[Bags, dict[str, float]]:
    """Arrow splits the texts at ASCII's spaces and punctuation, and `words_of` reads each distinct piece once."""
    offsets = offsets_of(texts) - offsets_of(texts)[0]
    short = np.flatnonzero((np.diff(offsets) <= _LONGEST_MISSING) | view(texts.is_null()))
    labels, is_blank = as_labels(take(texts, short)), np.zeros(len(texts), bool)
    is_blank[short] = np.array([*(is_missing(cleaned(text)) for text in labels.texts), True])[labels.codes]
    content = joined_text(texts).to_pybytes().translate(_SPACED).ljust(offsets[-1])
    buffers = [to_array(~is_blank).buffers()[1], pa.py_buffer(offsets), pa.py_buffer(content)]
    split = pc.ascii_split_whitespace(pa.Array.from_buffers(pa.string(), len(texts), buffers))
    pieces = split.values.dictionary_encode()
    distinct, codes, starts = texts_of(pieces.dictionary), view(pieces.indices), view(split.offsets)
    if not content.isascii():
        inner = Bags.of(distinct)
        bags = Bags(Bags.coded(codes, starts, tuple(distinct)).counts @ inner.counts, inner.words)
        return bags, _missing(labels.totals())
    is_word = view(pc.binary_length(pieces.dictionary)) > 1  # each piece is then one word, or too short
    is_kept = is_word[codes]
    renumbered = (is_word.cumsum(dtype=np.int32) - 1)[codes[is_kept]]
    starts = starts - np.searchsorted(np.flatnonzero(~is_kept), starts).astype(np.int32)
    return Bags.coded(renumbered, starts, tuple(word for word in distinct if len(word) > 1)), _missing(labels.totals())


def _missing(totals: dict[str, float]) -> dict[str, float]:
    return {text: count for text, count in totals.items() if is_missing(cleaned(text))}
