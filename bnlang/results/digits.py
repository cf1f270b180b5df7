"""Numbers as people read them: decimals of four significant digits."""

from __future__ import annotations

import math

from bnlang.results.blocks import NumberCell

UNDEFINED = NumberCell("-")
SMALLEST_DECIMAL = -8  # as a power of ten: beyond it, nobody can count the zeros
LARGEST_DECIMAL = 12


def number(value: float, digits: int = 4) -> NumberCell:
    """`0.6440`, `0.00001152`, `1516`, `3.200e-40`. A whole part is never rounded."""
    if not math.isfinite(value):
        return UNDEFINED if math.isnan(value) else NumberCell(value)
    if value == 0:
        return NumberCell("0")
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    is_decimal = SMALLEST_DECIMAL <= exponent <= LARGEST_DECIMAL
    text = NumberCell(f"{value:.{max(digits - 1 - exponent, 0)}f}" if is_decimal else scientific)
    text.value = value
    return text


def probability(value: float, digits: int = 4, percent: bool = False) -> NumberCell:
    """As `number`, but with more digits for a probability such as 0.99997, which would otherwise print as 1."""
    gap, scale = 1 - value, 100 if percent else 1
    if 0 < gap <= 0.5 * 10.0**-digits:
        digits = 1 - math.floor(math.log10(gap))
    shown = scale if abs(gap) < 1e-12 else number(scale * value, digits)  # a smaller gap is rounding error
    text = NumberCell(f"{shown}%" if percent else shown)
    text.value, text.is_probability = value, True
    return text


def from_log(value: float, log: float) -> NumberCell:
    """A probability or density, printed from its log where the value has underflowed or overflowed."""
    if 1e-300 < value < 1e300 or not math.isfinite(log):
        return probability(value)
    exponent = math.floor(log / math.log(10))
    mantissa, _, carry = f"{math.exp(log - exponent * math.log(10)):.3e}".partition("e")
    return NumberCell(f"{mantissa}e{exponent + int(carry):+d}")


def mean(value: float, sd: float) -> NumberCell:
    """A mean, with more digits where the sd is small beside it: 1000.001 for an sd of 0.05."""
    ratio = abs(value) / sd if sd > 0 else math.inf
    return number(value, min(max(4, 3 + math.floor(math.log10(ratio))), 15) if 1 < ratio < math.inf else 4)


def signed(value: float) -> NumberCell:
    return NumberCell(f"+{number(value)}") if value > 0 else number(value)


def amount(value: float) -> NumberCell:
    """A count of rows, which weights can make a fraction, or a cost as it was written."""
    return NumberCell(f"{value:,.0f}") if float(value).is_integer() and abs(value) < 1e15 else number(value)


def standard_error(value: float | None) -> list[str]:
    """The cell that follows an estimate. An exact number has none."""
    return [] if value is None else [f"± {number(value, 2)}"]
