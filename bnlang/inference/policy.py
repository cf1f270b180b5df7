"""The limits that a user sets on inference, and the thresholds at which the engine changes method."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from bnlang.errors import TooLarge, in_bytes

# Work is counted in table cells, so that every choice and refusal is the same on every machine.
SECONDS_PER_CELL = 1e-9
STEP_WORK = 2_500  # what Python adds to each step of a plan

_LONGEST_WAIT = 30 * 86_400  # seconds: a higher limit than this is no way out


class Policy(NamedTuple):
    """No threshold changes an answer. Tests lower them, to send small networks where only large ones go."""

    max_memory: int = 2 * 2**30  # bytes
    max_time: float = 600.0  # seconds
    order: tuple[str, ...] = ()  # variables to eliminate first
    trace: bool = False  # whether to record each step

    compile_price: float = 1.0  # scales the work that must go into planning before the whole network is compiled
    junction_rows: int = 50_000  # past this, a junction tree loses to plans, which prune and use BLAS
    clique_rows: int = 300  # passing over this many rows takes about as long as the calls for one more clique
    absorbed_from: int = 100  # factors: with fewer, summing roots into their children ahead does not pay
    small_cells: int = 5_000  # up to here, one einsum call is quicker than arranging matrices
    wide_work: float = 400_000  # for each factor: past this, simplifying and annealing repay their own cost
    arithmetic: int = 0  # where to start in `underflow.ARITHMETICS`
    chunk_rows: int = 2**15  # the most rows of data in one run of a plan
    sharing_work: float = 20_000  # the least that is saved by taking some steps once for rows that agree on them
    exact_work: float = 2e9  # an exact answer that takes no more than this is given in place of any estimate
    bucket_cells: int = 2**18  # the largest table in a mini-bucket approximation

    @property
    def is_stepwise(self) -> bool:
        """Whether the user is following the elimination, which must then take one variable at a time."""
        return self.trace or bool(self.order)

    def check_memory(self, cells: float, *other_ways: str) -> None:
        if cells * 8 > self.max_memory:
            needed, limit = in_bytes(int(cells) * 8), in_bytes(self.max_memory)
            ways = [*["raise --max-memory"] * (cells < 2**37), *other_ways]
            raise Intractable(f"this needs about {needed} of memory, and the limit is {limit}", ways)

    def check_answer_size(self, cells: float) -> None:
        try:
            self.check_memory(cells, "ask about fewer variables at once")
        except Intractable as refusal:
            refusal.spares_samples = False
            raise

    def allows(self, work: float) -> bool:
        return work * SECONDS_PER_CELL <= self.max_time

    def check_time(self, work: float, widest: float | None, *other_ways: str) -> None:
        """`widest` is the number of cells in the largest table, before any slicing, if there is one plan."""
        if self.allows(work):
            return
        seconds = work * SECONDS_PER_CELL
        duration = f"about {seconds:.4g} s" if seconds < 2 * self.max_time else _duration(seconds)
        if widest is None:
            estimate = f"it would take {duration}"
        elif math.isfinite(work):
            estimate = f"its largest table has 2^{math.log2(widest):.0f} cells, and it would take {duration}"
        else:
            estimate = "its largest table has over 2^50 cells, and it would take years"
        ways = [f"raise --max-time to {_limit_above(seconds)}", *other_ways] if seconds < _LONGEST_WAIT else other_ways
        cause = f"the network is too wide for an exact answer: {estimate}, where the limit is {self.max_time:g} s"
        raise Intractable(cause, ways)


DEFAULT_POLICY = Policy()


class Intractable(TooLarge):
    """A question that is refused for the time or memory that it needs. Each caller adds the ways out that it has."""

    spares_samples = True  # whether an estimate would get round it

    def __init__(self, cause: str, ways: Iterable[str] = ()) -> None:
        self.cause, self.ways = cause, tuple(ways)
        super().__init__(cause, ", or ".join(self.ways) or "observe more variables, or give the model fewer loops")

    def __reduce__(self) -> tuple[Any, ...]:
        return Intractable, (self.cause, self.ways), vars(self)

    def also(self, way: str) -> Intractable:
        return Intractable(self.cause, (*self.ways, way))


class NeedsDraws(Intractable):
    """A question with no closed form. It has one for given values of the `needed` variables, so those must be drawn."""

    def __init__(self, cause: str, ways: Iterable[str] = (), needed: str = "") -> None:
        super().__init__(cause, ways)
        self.needed = needed

    def __reduce__(self) -> tuple[Any, ...]:
        return NeedsDraws, (self.cause, self.ways), vars(self)


def _duration(seconds: float) -> str:
    for unit, length in ("years", 365 * 86_400), ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"about {seconds / length:,.0f} {unit}"
    return f"about {seconds:.3g} s"


def _limit_above(seconds: float) -> str:
    """A value for --max-time with room to spare, since another limit may find a slightly different plan."""
    unit, length = ("h", 3600) if seconds > 3600 else ("m", 60) if seconds > 60 else ("s", 1)
    return f"{math.ceil(2 * seconds / length)}{unit}"
