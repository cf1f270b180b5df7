"""Column profiles: the labels and numbers that each column holds, gathered in one pass and in bounded memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from bnlang.core.labels import canonical_label
from bnlang.core.variables import MAX_STATES
from bnlang.data.conversion import FEW, CodedLabels, as_labels, as_numbers, take
from bnlang.data.notation import (
    DecimalMark,
    cleaned,
    has_unit,
    is_ambiguous,
    is_infinite,
    is_missing,
    plain_number,
)
from bnlang.data.readers.reader import Chunk
from bnlang.data.sources import Source

MOST_NUMBERS = 10  # a column with more distinct numbers than this is real, so they need not be listed


@dataclass
class Profile:
    """What was seen of one column, in `length` rows."""

    texts: Counter[tuple[str, DecimalMark]] = field(default_factory=Counter)  # weight by text and decimal mark
    unlisted: float = 0  # the weight of numbers that are left out of `texts`, as there are too many
    overflow: Sequence[str] = ()  # if there are too many texts for any variable: a few, in place of `texts`
    length: int = 0

    def add(self, later: Profile, *, list_numbers: bool) -> None:
        self.length += later.length
        if self.overflow:
            return
        self.unlisted += later.unlisted
        if self.unlisted and not list_numbers:
            self.unlisted += sum(later.texts.pop(key) for key in list(later.texts) if number_in(*key))
        self.texts.update(later.texts)
        if len(self.texts) > 2 * MAX_STATES:  # twice, since a label may have several spellings
            self.overflow = [text for text, _ in islice(self.texts, 200)]
            self.texts.clear()


def profile_columns(
    source: Source, columns: Mapping[str, tuple[str, ...]], listed: Collection[str], weight: str | None
) -> dict[str, Profile]:
    """For each name, the profile of its columns together. The `listed` have all their numbers among the texts."""
    source, keys = source.unsplit, {name: (own, name in listed, weight) for name, own in columns.items()}
    profiles = {name: Profile() for name, key in keys.items() if key not in source.profiles}

    def profile(chunk: Chunk) -> list[tuple[str, Profile]]:
        wanted = (name for name, so_far in profiles.items() if not so_far.overflow)
        return [(name, _profile(chunk, column, name in listed)) for name in wanted for column in columns[name]]

    if profiles:
        selection = source.select(dict.fromkeys(column for name in profiles for column in columns[name]), weight)
        for name, later in chain.from_iterable(selection.map_all(profile, "inferring the schema")):
            profiles[name].add(later, list_numbers=name in listed)
        if not any(one.texts or one.unlisted or one.overflow for one in profiles.values()):
            raise source.zero_weight_error()
        source.profiles |= {keys[name]: profiles[name] for name in profiles}
    return {name: source.profiles[key] for name, key in keys.items()}


def number_in(text: str, decimal: DecimalMark) -> str | None:
    """The canonical spelling of a cell's number, if it holds one."""
    number = plain_number(cleaned(text), decimal)
    return canonical_label(number) if number and abs(float(number)) < np.inf else None


def _profile(chunk: Chunk, name: str, list_numbers: bool) -> Profile:
    profile, weights = Profile(length=chunk.length), chunk.weights
    cells, decimal = chunk.cells[name], chunk.marks[name]
    if isinstance(cells, np.ndarray) and cells.itemsize == 1:  # these are coded at next to no cost
        cells = as_labels(cells)
    has_few = isinstance(cells, CodedLabels) and len(cells.texts) <= min(MOST_NUMBERS, chunk.length / 2)
    if not (list_numbers or has_few):
        numbers = as_numbers(cells, decimal, padded=False)
        is_number = np.isfinite(numbers)
        counted = numbers[is_number if weights is None else is_number & (weights > 0)]
        if len(set(counted[:FEW].tolist())) > MOST_NUMBERS or len(np.unique(counted)) > MOST_NUMBERS:
            profile.unlisted = len(counted) if weights is None else weights[is_number].sum()
            rest = np.flatnonzero(~is_number)
            if not len(rest):
                return profile
            cells, weights = take(cells, rest), None if weights is None else weights[rest]
    totals = as_labels(cells).totals(weights)
    profile.texts.update({(text, decimal): total for text, total in totals.items()})
    return profile


class Contents:
    """A profile's texts as labels, sorted into numbers and words. Missing cells are left out."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.numbers: dict[str, str] = {}  # each one's canonical spelling as a number
        self.words: dict[str, DecimalMark] = {}
        self.number_weight, self.weight = profile.unlisted, profile.unlisted
        for (text, decimal), weight in profile.texts.items():
            label = cleaned(text)
            if is_missing(label):
                continue
            self.weight += weight
            if number := number_in(text, decimal):
                self.numbers[number if _is_plain_whole(label, number) else label] = number
                self.number_weight += weight
            else:
                self.words[label] = decimal

    def weight_of(self, label: str) -> float:
        texts = self.profile.texts.items() if label in self.words else ()
        return sum(weight for (text, _), weight in texts if cleaned(text) == label)

    @property
    def is_empty(self) -> bool:
        return not self.weight and not self.profile.overflow

    @property
    def is_mostly_numbers(self) -> bool:
        return self.number_weight > 0 and 10 * self.number_weight >= 9 * self.weight * (1 - 1e-12)

    @property
    def has_faulty_numbers(self) -> bool:
        """Whether all of its words are ambiguous or infinite numbers. Reading it as real will say where and why."""
        words = self.words.items()
        faulty = (is_ambiguous(word, mark) or (self.number_weight and is_infinite(word)) for word, mark in words)
        return bool(words) and all(faulty)

    @property
    def is_numeric(self) -> bool:
        return self.is_mostly_numbers or self.has_faulty_numbers

    @property
    def has_many_numbers(self) -> bool:
        return bool(self.profile.unlisted) or len(set(self.numbers.values())) > MOST_NUMBERS

    @property
    def has_real_numbers(self) -> bool:
        """Whether its numbers look like measurements rather than codes or counts. `10%` counts as a whole number."""
        distinct = {_as_typed(label, number) for label, number in self.numbers.items()}
        if self.has_many_numbers or any(number % 1 for number in distinct):
            return True
        return len(distinct) >= 5 and 2 * len(distinct) > self.number_weight

    @property
    def has_measurements(self) -> bool:
        """The stricter test for a target: over 10 numbers with fractions, or over 20 that are not just 1, 2, 3..."""
        distinct = {_as_typed(label, number) for label, number in self.numbers.items()}
        if self.profile.overflow or any(number % 1 for number in distinct):
            return self.has_many_numbers
        return len(distinct) > 2 * MOST_NUMBERS and not 0 <= min(distinct) <= max(distinct) <= len(distinct)

    @property
    def labels(self) -> list[str]:
        """The states: numbers by value, then words. Among words, `1.10` is a code and stays as it was typed."""
        if not self.words and not any(map(has_unit, self.numbers)):
            return sorted(set(self.numbers.values()), key=_by_value)
        if not self.numbers and {word.lower() for word in self.words} <= {"false", "true"}:
            return sorted({word.lower() for word in self.words})
        return [*sorted(self.numbers, key=lambda label: (_by_value(self.numbers[label]), label)), *sorted(self.words)]


def _is_plain_whole(label: str, number: str) -> bool:
    """Whether it is one of the spellings that programs give to a whole number: `1`, `1.0` or `+1`, but not `1E3`."""
    return not (float(number) % 1 or "e" in label.lower() or has_unit(label))


def _as_typed(label: str, number: str) -> float:
    return round(float(number) * 100, 9) if label.endswith(("%", "％")) else _by_value(number)


def _by_value(number: str) -> float:
    return int(number) if number.lstrip("-").isdigit() else float(number)  # long codes differ past a float's digits
