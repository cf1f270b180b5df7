"""What the text of one cell means: a missing value, a number, or a label."""

from __future__ import annotations

import re
import unicodedata
from typing import Literal

from bnlang.core.labels import NUMBER, normal_name
from bnlang.errors import clipped

# The decimal mark decides what 1,234 and 1.234 mean. It is "" if it is not known. People type decimal points even among
# decimal commas, so under "," the cell 1.234 is ambiguous. It is 1234 only under ".,", in a file that has 2.345,5.
DecimalMark = Literal[".", ",", ".,", ""]
MARK_ADVICE = "save the numbers without thousands separators, and with one decimal mark throughout"

# These patterns suit both Python's engine and Arrow's. Text that starts with apostrophes counts as a formula too,
# so that the apostrophe which guards a formula can always be removed again.
FORMULA = r"^'*[\t\r]*[=+@-]"
SIGNED_NUMBER = r"^'*[+-][0-9]*([.,][0-9]+)*\.?([eE][+-]?[0-9]+)?%?$"
CURRENCY = "[$¢£¤¥฿₠-₿＄￡￥]"

_UNIT = rf"(?:[A-Z]{{1,2}}\$|{CURRENCY})"
_PRICE = re.compile(rf"([+-]?) *{_UNIT} *([+-]?[\d.,' ]+)|([+-]?)([\d.,' ]+){_UNIT}")
_NUMERAL = re.compile(r"[+-]?[\d.,][\d.,' ]*(?:[eE][+-]?\d+)?")
EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_PADDED = re.compile(r"[+-]?\d+(?:[.,]\d*)?")
_INFINITE = re.compile(r"[+-]?(?:inf|infinity|∞)", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}|[12]\d{3}-(?:0[1-9]|1[0-2])|\d{4}年\d\d?月(?:\d\d?日)?"
    rf"|(?:\d\d?[ -])?{_MONTH}[ -](?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = rf"(?i)(?:[a-z]{{3,9}},? )?(?:{_DAY})(?:(?:T|,? )\d\d?:\d\d.{{0,24}})?"


def cleaned(text: str) -> str:
    """A cell or a column's name, less the spaces around it and the apostrophe that guards a formula."""
    text = normal_name(text.strip())
    return text[1:] if text[:1] == "'" and is_formula(text[1:]) else text


def folded(text: str) -> str:
    """What is left to compare once letter case, letter width and kinds of space are ignored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def quoted(label: str) -> str:
    """For a message: in quotes, and with whatever cannot be seen spelled out."""
    shown = (character if character.isprintable() else ascii(character)[1:-1] for character in clipped(label))
    return f'"{"".join(shown)}"'


def is_formula(text: str) -> bool:
    return bool(re.match(FORMULA, text)) and not re.match(SIGNED_NUMBER, text)


def is_missing(label: str) -> bool:
    return label in ("", "?", "NA") or label.lower() in ("n/a", "#n/a", "nan", "null")


def is_date(label: str) -> bool:
    """Whether it is written as a date, with or without a time."""
    return bool(re.fullmatch(_DATE, label))


def plain_number(label: str, decimal: DecimalMark, *, padded: bool = False) -> str | None:
    """A cell's number as Python writes one, or None: `1234.5` for `1.234,5` or `$1,234.5`, and `12e-2` for `12%`.

    A code such as `007` is a number only if it may be `padded`.
    """
    text, exponent = _numeral(label)
    if not _NUMERAL.fullmatch(text) or is_ambiguous(text, decimal):
        return None
    grouped = _GROUPED.fullmatch(text)
    if grouped and not (EITHER_WAY.fullmatch(text) and grouped[1] == (decimal or ".")[-1]):
        if grouped[1] == "." and "," not in text and "," not in decimal:
            return None  # 192.168.100.200
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    return text + exponent if NUMBER.fullmatch(text + exponent) or (padded and _PADDED.fullmatch(text)) else None


def without_unit(label: str) -> str:
    """A number less its currency or percent sign."""
    return _numeral(label)[0]


def has_unit(label: str) -> bool:
    return without_unit(label) != _in_ascii(label)


def is_ambiguous(label: str, decimal: DecimalMark) -> bool:
    """Whether the sign in `1,234` or `1.234` might be a decimal mark or a thousands separator."""
    match = EITHER_WAY.fullmatch(without_unit(label))
    return bool(match and (match[1], decimal) in ((",", ""), (".", ",")))


def is_infinite(label: str) -> bool:
    return bool(_INFINITE.fullmatch(_in_ascii(label)))


def _numeral(label: str) -> tuple[str, str]:
    """A number's digits and signs, and the exponent that its percent sign stands for."""
    text = _in_ascii(label)
    if text.endswith("%"):
        return text[:-1].rstrip(), "e-2"
    is_debit = text.startswith("(") and text.endswith(")")  # as accountants write a negative amount
    if price := _PRICE.fullmatch(text[1:-1] if is_debit else text):
        return "-" * is_debit + "".join(price.groups("")).strip(), ""
    return text, ""


def _in_ascii(label: str) -> str:
    """Full-width digits, no-break spaces and the typographer's minus, in their plain forms. x² stays as it is."""
    return label if label.isascii() else label.translate(_ASCII_FORMS)


_ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("−’\xa0\u202f\u2009", "-'   ")
