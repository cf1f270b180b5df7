"""Columns whose cells nearly all differ: row numbers, keys and dates, and free text.

Free text is a feature. The others only label the rows: in a sorted file they predict the class perfectly, and yet
say nothing about a new case.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from itertools import islice

import numpy as np

from bnlang.core.bags import UNSPACED, words_of
from bnlang.data.conversion import as_numbers
from bnlang.data.notation import cleaned, is_date, is_missing
from bnlang.data.schema.profiles import MOST_NUMBERS, Contents
from bnlang.data.sources import Source

_FIRST_ROWS = 2000  # by which a column of numbers is judged
_SURPRISING_TIES = 7  # if chance would give this many ties, it gives none in under 1 case in 1,000

_NUMBER = "no|nr|num|number|key|code|index"
_THING = "row|record|case|serial|patient|subject|participant|respondent|student|customer|client|user|member|account"
_NAMES_A_KEY = re.compile(
    rf"(.* )?(id|uuid|mrn)( \d+)?|id .*|({_THING}) ?({_NUMBER}|id|names?)?|unnamed 0|.*(编号|序号|学号|番号)"
)
_NAMES_A_DATE = re.compile(r"(.* )?(?<!to )(date|datetime|timestamp)|date .*|day|.*日期")
_MAY_NAME_A_KEY = re.compile(r"(.* )?(no|nr|num|number|key|code)|index|idx|")  # or an atomic number, or nitric oxide


def is_free_text(contents: Contents) -> bool:
    """Whether its cells mostly differ, and read as sentences. A few words with capitals are a name instead."""
    profile = contents.profile
    if not (profile.overflow or (profile.length > 10 and len(contents.words) > min(contents.weight / 2, 1000))):
        return False
    labels = list(profile.overflow or islice(contents.words, 200))
    phrases = [label for label in labels if re.search(rf"[\s{UNSPACED}]", label) and not is_date(label)]
    words = sum(not word.isdigit() for phrase in phrases for word in words_of(phrase))
    uncapitalised = sum(word.islower() for phrase in phrases for word in phrase.split())
    return words >= 5 * len(labels) or (words >= 3 * len(labels) and 2 * uncapitalised > words)


def useless(source: Source, columns: Mapping[str, Contents], weight: str | None) -> dict[str, str]:
    """The columns that are empty, identifiers or dates, each with the reason."""
    reasons = {name: "it is empty" if one.is_empty else _text_reason(one) for name, one in columns.items()}
    numeric = [name for name, one in columns.items() if one.is_mostly_numbers and one.has_many_numbers]
    for name, values in _first_numbers(source, numeric, weight).items() if numeric else ():
        reasons[name] = _number_reason(name, values) or reasons[name]
    return {name: reason for name, reason in reasons.items() if reason}


def _text_reason(contents: Contents) -> str | None:
    """Why a column of labels is an identifier or a date, if it is one."""
    profile, distinct = contents.profile, len(contents.words) + len(contents.numbers)
    mostly_differ = min(contents.weight, profile.length) > 10 and 2 * distinct > contents.weight
    if profile.overflow or mostly_differ or distinct > MOST_NUMBERS:
        labels = [label for label in map(cleaned, profile.overflow or contents.words) if not is_missing(label)]
        if 2 * len(labels) > distinct and 10 * sum(map(is_date, labels[:200])) >= 9 * len(labels[:200]):
            return "a date"
    if profile.overflow:
        return "an identifier: it has too many labels"
    return "an identifier: most of its cells differ" if mostly_differ and not contents.is_numeric else None


def _first_numbers(source: Source, names: Collection[str], weight: str | None) -> dict[str, np.ndarray]:
    """Rows of weight 0 are among them, as they are numbered too."""
    parts, length = [], 0
    for chunk in source.unsplit.select(names, weight).map_all(lambda chunk: chunk, "reading"):
        parts.append([as_numbers(chunk.cells[name][: _FIRST_ROWS - length], chunk.marks[name]) for name in names])
        if (length := length + chunk.length) >= _FIRST_ROWS:
            break
    return dict(zip(names, np.hstack(parts)))


def _number_reason(name: str, values: np.ndarray) -> str | None:
    """Why a column of numbers is an identifier or a date, if it is one."""
    values = values[np.isfinite(values)]
    if len(values) <= 10:
        return None
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
    if _NAMES_A_DATE.fullmatch(words) and values.min() > 25_000:  # a spreadsheet's day count, 20240102, or Unix time
        return "a date"
    if (values % 1).any():
        return None
    if _NAMES_A_KEY.fullmatch(words):
        return "an identifier: it is named as one"
    steps = np.diff(np.sort(values))
    if not steps.all():
        return None
    if (steps == 1).all():
        return "an identifier: it counts by one"
    if _MAY_NAME_A_KEY.fullmatch(words):
        return "an identifier: it is named as one, and never repeats"
    # The birthday problem: n measurements among m whole numbers tie at least n² / 2m times on average, sorted or not.
    # Numbers that were handed out never do. Even steps are the settings of an experiment.
    if steps.min() < steps.max() and len(values) ** 2 / (2 * steps.sum()) >= _SURPRISING_TIES:
        return "an identifier: its numbers lie close and never repeat"
    return None
