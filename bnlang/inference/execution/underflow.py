"""The one home of underflow: three arithmetics, each tried only if the one before cannot be trusted.

- Plain floats. Every factor is at most 1, so all that underflows changes an entry of the result by less than 1e-310.
  The result itself then says whether that matters (`is_trusted`).
- Scaled floats. Each array carries a power of two, and a lower bound on its positive entries, which proves that no
  product underflowed. So its zeros are true zeros. It costs a microsecond a step, and hardly anything a cell.
- Logs, for arrays whose own entries span more than a float can.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise, repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bnlang.inference.execution.bands import distinct_entries, elementwise
from bnlang.inference.execution.kernels import LOG_PRODUCTS, PRODUCTS, Kernel, Kernels

Result = TypeVar("Result")
Axes = tuple[int, ...] | None

_SAFE_ENTRY = 1e-295  # it has all its digits
_SAFE_TOTAL = 1e-8  # divided by this, what was lost is still under 1e-300
LEAST_POWER = -1000  # of two, that a product of scaled arrays may reach
_WORTH_SCALING = 30_000  # cells for each leaf


class Underflow(Exception):
    """This arithmetic may have lost digits that matter. It never reaches a user."""


class Weights(NamedTuple):
    """The result of a plan: `values` times e ** log_scale, or `values` plus log_scale if they are logs."""

    values: Any
    log_scale: Any = 0.0  # a number, or one for each row of a batch
    in_logs: bool = False

    @property
    def logs(self) -> Any:
        return (self.values if self.in_logs else logs_of(self.values)) + self.log_scale

    @property
    def plain(self) -> Any:
        if self.in_logs or abs(self.log_scale) > 700:
            return np.exp(self.logs)
        return self.values * math.exp(self.log_scale) if self.log_scale else self.values

    @property
    def is_zero(self) -> bool:
        return self.values.max() == -np.inf if self.in_logs else not _total(self.values)

    @property
    def log_total(self) -> float:
        if self.in_logs:
            return float(np.logaddexp.reduce(self.values, None)) + self.log_scale
        total = _total(self.values)
        return math.log(total) + self.log_scale if total else -math.inf

    def scaled(self, log_scale: Any) -> Weights:
        return Weights(self.values, self.log_scale + log_scale, self.in_logs)

    def normalised(self, axes: Axes = None) -> np.ndarray:
        """Probabilities that sum to 1 over these axes, or NaN where all are 0."""
        values = self.values
        if axes is None and not self.in_logs and (total := _total(values)):
            return values / total
        with np.errstate(invalid="ignore"):
            if self.in_logs:
                values = np.exp(values - np.max(values, axes, keepdims=True))
            return values / np.sum(values, axes, keepdims=True)

    def divided(self, whole: Weights) -> Any:
        """Plain numbers on one scale are divided as they are, since a trip through logs costs their last digits."""
        if not (self.in_logs or whole.in_logs) and self.log_scale == whole.log_scale:
            return self.values / whole.values
        with np.errstate(over="ignore"):
            return np.exp(self.logs - whole.logs)


class Arithmetic:
    """Plain floats, and the interface of the other two."""

    kernels = PRODUCTS
    in_logs = False

    def leaf(self, values: np.ndarray) -> Any:
        """A slot that holds these probabilities."""
        return values

    def leaf_of_logs(self, logs: np.ndarray) -> Any:
        return np.exp(logs)

    def values(self, slot: Any) -> Any:
        """A slot's numbers, up to a constant."""
        return slot

    def part(self, slot: Any, take: Callable[[np.ndarray], np.ndarray]) -> Any:
        """A slot with some of the same entries."""
        return take(slot)

    def joined(self, slots: Sequence[Any]) -> Any:
        """One contiguous slot, with these side by side on the last axis."""
        return np.ascontiguousarray(np.concatenate(slots, -1) if len(slots) > 1 else slots[0])

    def weights(self, slot: Any) -> Weights:
        return Weights(slot, 0.0, self.in_logs)

    def multiply(self, subscripts: str, *values: np.ndarray) -> np.ndarray:
        """The product of some slots' `values`, up to a constant."""
        return (LOG_PRODUCTS if self.in_logs else PRODUCTS).sum(subscripts, *values)

    def check(self, values: Any, axes: Axes = None) -> None:
        """Raise `Underflow` unless a result can be normalised over these axes."""
        if not is_trusted(values, axes):
            raise Underflow


class _Logs(Arithmetic):
    kernels = LOG_PRODUCTS
    in_logs = True

    def leaf(self, values: np.ndarray) -> Any:
        return elementwise(logs_of, values)

    def leaf_of_logs(self, logs: np.ndarray) -> Any:
        return logs

    def check(self, values: Any, axes: Axes = None) -> None:
        pass


_Scaled = tuple[Any, int, float]  # values; the power of two that multiplies them; one below all their positive entries


def _scaling(kernel: Kernel) -> Kernel:
    def contract(subscripts: str, *operands: _Scaled) -> _Scaled:
        arrays, powers, bounds = zip(*operands)
        if (bound := sum(bounds)) < LEAST_POWER:  # a bound can be far too low, so measure before giving up
            arrays, powers, bounds = zip(*(_rescaled(array, power) for array, power, _ in operands))
            if (bound := sum(bounds)) < LEAST_POWER:
                raise Underflow
        return kernel(subscripts, *arrays), sum(powers), bound

    return contract


def _rescaled(values: Any, power: int) -> _Scaled:
    """With its largest entry brought back near 1 if it has fallen far, and with its true bound."""
    largest = np.maximum.reduce(distinct_entries(values), None)
    if not largest < 2.0**200:
        raise Underflow
    shift = math.frexp(largest)[1]
    if shift < -50:
        values, power = values * 2.0**-shift, power + shift
    return values, power, least_power(values)


def cannot_underflow(least_powers: Iterable[float]) -> bool:
    """Whether plain floats hold every product of an entry from each of some arrays."""
    return sum(least_powers) > LEAST_POWER


def least_power(values: Any) -> float:
    """The log, to base two, of the least positive entry, or 0 if that is more."""
    values = distinct_entries(values)
    least = np.minimum.reduce(values, None) or np.minimum.reduce(values + (values == 0), None)
    return min(math.log2(least), 0.0)


class _ScaledFloats(Arithmetic):
    kernels = Kernels(*map(_scaling, PRODUCTS))

    def leaf(self, values: np.ndarray) -> _Scaled:
        return values, 0, least_power(values)

    def leaves(self, tables: Iterable[np.ndarray], least_powers: Iterable[float]) -> list[_Scaled]:
        """With bounds that are known already."""
        return list(zip(tables, repeat(0), least_powers))

    def leaf_of_logs(self, logs: np.ndarray) -> _Scaled:
        power = math.ceil(np.max(logs, initial=0.0) / math.log(2))
        bound = np.min(logs, initial=0.0, where=logs > -np.inf) / math.log(2) - power
        if bound < LEAST_POWER:
            raise Underflow
        return np.exp(logs - power * math.log(2) if power else logs), power, bound

    def values(self, slot: Any) -> Any:
        return slot[0]

    def part(self, slot: Any, take: Callable[[np.ndarray], np.ndarray]) -> Any:
        return take(slot[0]), slot[1], slot[2]

    def joined(self, slots: Sequence[_Scaled]) -> _Scaled:
        power = max(own for _, own, _ in slots)
        if (bound := min(least + own - power for _, own, least in slots)) < LEAST_POWER:
            raise Underflow
        parts = [values if own == power else values * 2.0 ** (own - power) for values, own, _ in slots]
        return super().joined(parts), power, bound

    def weights(self, slot: Any) -> Weights:
        return Weights(slot[0], slot[1] * math.log(2))

    def plain(self, slot: _Scaled) -> np.ndarray:
        """The slot's own numbers, if floats hold them."""
        values, power, _ = slot
        if power and power + least_power(values) < LEAST_POWER:
            raise Underflow
        return values * 2.0**power if power else values

    def check(self, values: Any, axes: Axes = None) -> None:
        if not np.maximum.reduce(values, None) < np.inf:
            raise Underflow


PLAIN, SCALED, LOGS = Arithmetic(), _ScaledFloats(), _Logs()
ARITHMETICS = PLAIN, SCALED, LOGS


def reliably(attempt: Callable[[Arithmetic], Result], first: int = 0) -> Result:
    """The result of the first arithmetic, from this one on, that raises no `Underflow`."""
    for arithmetic in ARITHMETICS[first:-1]:
        try:
            return attempt(arithmetic)
        except Underflow:
            pass
    return attempt(LOGS)


def in_floats(attempt: Callable[[Arithmetic], Result], first: int = 0) -> Result:
    """As `reliably`, but raises `Underflow` where that would turn to logs."""
    try:
        return attempt(ARITHMETICS[first])
    except Underflow:
        if first:
            raise
    return attempt(SCALED)


def first_arithmetic(work: float, leaves: int) -> int:
    """Where steps are large, scaling costs so little that it is better than the risk of a second run."""
    return int(work > _WORTH_SCALING * leaves)


def all_normalised(tables: Sequence[np.ndarray], arithmetic: Arithmetic | None) -> list[np.ndarray]:
    """Tables with one positive total, each flat and divided by its own sum, so that certainty is exactly that.

    They are checked as results of this arithmetic, if there is one.
    """
    if not tables:
        return []
    flat = np.concatenate(tables, None)
    if arithmetic and not (arithmetic is PLAIN and _total(tables[0]) > _SAFE_TOTAL):
        arithmetic.check(flat, ())
    sizes = [table.size for table in tables]
    starts = [0, *accumulate(sizes)]
    flat /= np.add.reduceat(flat, starts[:-1]).repeat(sizes)
    return [flat[start:stop] for start, stop in pairwise(starts)]


def is_trusted(values: Any, axes: Axes = None) -> bool:
    """Whether plain floats give every probability above 1e-300 when they are normalised over these axes."""
    if axes is None:
        return bool(_total(values) > _SAFE_TOTAL or values.min() > _SAFE_ENTRY)
    if values.min() > _SAFE_ENTRY:
        return True
    return bool(((values.sum(axes) > _SAFE_TOTAL) | (values.min(axes) > _SAFE_ENTRY)).all())


def exactly(compute: Callable[[], Result]) -> Result:
    """The result of ufuncs, which unlike einsum say when they underflow. Raises `Underflow` if one does."""
    try:
        with np.errstate(under="raise", over="raise"):
            return compute()
    except FloatingPointError:
        raise Underflow from None


@np.errstate(divide="ignore")
def logs_of(values: Any) -> Any:
    return np.log(values)


def log_sum(logs: np.ndarray, axis: int | tuple[int, ...] = 0) -> np.ndarray:
    """The log of the sum of the exponentials. scipy's takes several times as long, and must be imported."""
    largest = logs.max(axis, keepdims=True, initial=-1e300)
    return logs_of(np.exp(logs - largest).sum(axis)) + largest.squeeze(axis)


def _total(values: np.ndarray) -> float:
    return sum(values.tolist()) if values.ndim == 1 and len(values) < 32 else float(values.sum())
