"""What all queries and their answers share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from bnlang.core.findings import Finding, Observed
from bnlang.inference import Engine
from bnlang.inference.policy import Intractable
from bnlang.language.calls import CheckedCall
from bnlang.results import Result, plain, present
from bnlang.results.blocks import Block
from bnlang.results.panels import Columns, Frame, Panel

if TYPE_CHECKING:
    from bnlang.inference.traces import Trace
    from bnlang.queries.common.dispatch import Options
    from bnlang.queries.uncertainty.intervals import Uncertainty


@dataclass
class Query:
    """A question that has been checked against a network."""

    written: CheckedCall | str = field(compare=False)  # what titles and messages call it

    gives: ClassVar[type | None] = None  # float, bool, or an array of floats, if a formula or assert can use it
    needs_tables: ClassVar[bool] = True  # or else the graph alone answers it
    can_estimate: ClassVar[bool] = False
    can_draw: ClassVar[bool] = False  # whether it can at least where real variables leave no closed form
    takes_decisions: ClassVar[bool] = False  # or else it is answered under their best policies

    @property
    def text(self) -> str:
        return str(self.written)

    @property
    def asked(self) -> Sequence[str]:
        """The variables that it is about, apart from its evidence."""
        return () if isinstance(self.written, str) else self.written.asked_names

    def solve(self, engine: Engine) -> Answer:
        raise NotImplementedError

    def estimate(self, engine: Engine, samples: int | None, seed: int) -> Answer:
        """The answer from samples, with standard errors: from enough to be precise, if no number is given."""
        raise NotImplementedError

    @property
    def has_interval(self) -> bool:
        return self.can_estimate

    def by_draw(self, engine: Engine, axis: str) -> np.ndarray:
        """(states, ...): the answer's `numbers` given each state of a uniform root, which stands for a draw."""
        raise Intractable(f"{self.text} is answered for one draw at a time")


Ask = Callable[[Query], "Answer"]


class Composite(Query):
    """A query whose answer is made of other queries' answers."""

    has_interval = True

    def combine(self, ask: Ask) -> Answer:
        raise NotImplementedError

    def combine_draws(self, answers: Sequence[Any], draws: Sequence[Any]) -> np.ndarray:
        """(draws, numbers), from each part's answer and its own such array. Both are None for an impossible one."""
        raise NotImplementedError


def unobserved(names: Iterable[str], evidence: Iterable[Finding]) -> list[str]:
    """Those of these variables to which the evidence gives no single value."""
    given = {finding.variable for finding in evidence if isinstance(finding, Observed)}
    return [name for name in names if name not in given]


class Quantity(NamedTuple):
    """One number or word of an answer. Sweeps, `diff`, intervals and frames are all made of these."""

    value: float | str | None
    scale: float = 1.0  # a change of this size ranks with a probability that goes from 0 to 1
    signed: bool = False  # it is a sum of terms that may cancel, so a tiny value can be rounding error
    error: float | None = None  # the standard error of an estimate


class Answer(Result):
    """A subclass gives its JSON in `fields`, its tables in `answer_blocks`, and its parts in `quantities`."""

    part = "part"  # in a frame, the heading over the labels of its quantities
    measure = "value"  # and that over their numbers

    written: object = ""  # the query, which is spelled out only if the answer is shown
    traces: tuple[Trace, ...] = ()  # on request: each elimination that it took
    effective_samples: float | None = None  # only in an estimate
    is_exact = True  # even under --samples, if the exact answer was quicker
    # How it was answered, so that an interval is worked out only when it is shown. The query too may be deferred.
    source: tuple[Engine, Query | Callable[[], Query], Options] | None = None

    @property
    def title(self) -> str:
        return str(self.written)

    def estimated_from(self, effective_samples: float | None) -> Self:
        self.effective_samples = effective_samples
        return self

    def set_zero_errors(self) -> None:
        """Give an exact answer the fields of an estimate."""
        raise NotImplementedError

    def answer_blocks(self) -> list[Block]:
        raise NotImplementedError

    def quantities(self) -> dict[str, Quantity]:
        """Its parts, by a label that is the same in another model's answer."""
        raise NotImplementedError

    def _numeric(self) -> dict[str, Quantity]:
        return {label: one for label, one in self.quantities().items() if not isinstance(one.value, str | None)}

    def number_labels(self) -> list[str]:
        return list(self._numeric())

    def numbers(self) -> np.ndarray:
        """Those of its `quantities` that have intervals."""
        return np.array([one.value for one in self._numeric().values()])

    def are_signed(self) -> np.ndarray:
        """A mask of the `numbers` that are no probability or density."""
        return np.array([one.signed for one in self._numeric().values()], bool)

    def interval_fields(self, bounds: np.ndarray) -> dict[str, Any]:
        """From (`numbers`, 2), in the shape of the answer."""
        return {"interval": tuple(bounds[0].tolist())}

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        """What was asked for with `interval`; or else what it has unasked, if it leans on rows with no data."""
        if not (self.source and self.source[0].network.empty_rows):
            return None
        from bnlang.queries.uncertainty.intervals import uncertainty

        engine, query, options = self.source
        query = query() if callable(query) else query
        return uncertainty(self, engine, query, options) if query.has_interval else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Of an answer that is one number."""
        return self._uncertainty_fields().get("interval")

    @property
    def intervals(self) -> Any:
        """Of any other: in its shape, with a last axis for the two ends."""
        return self._uncertainty_fields().get("intervals")

    def _uncertainty_fields(self) -> dict[str, Any]:
        return self.uncertainty.fields(self) if self.uncertainty else {}

    def answer_frame(self) -> Frame:
        """Its `numbers`, with their labels and any errors."""
        errors = np.array([one.error for one in self._numeric().values()], float)
        rows, known = list(zip(self.number_labels())), None if np.isnan(errors).all() else errors
        return Frame((self.part,), rows, self.numbers(), self.measure, known)

    def frame(self) -> Frame:
        return self.answer_frame()._replace(bounds=self.uncertainty.bounds if self.uncertainty else None)

    def columns(self) -> Columns:
        return frame.columns() if (frame := self.frame()).rows else super().columns()

    def panels(self) -> Sequence[Panel]:
        return [frame] if (frame := self.frame()).rows else self.answer_blocks()

    def captions(self) -> tuple[str, list[str]]:
        notes = [] if self.is_exact else ["an estimate, ± one standard error"]
        if self.uncertainty and self.uncertainty.bounds is not None:
            notes.append(f"with {100 * self.uncertainty.level:g}% intervals")
        return self.title, notes

    def blocks(self) -> list[Block]:
        """The working, if it was asked for, and then the answer."""
        blocks = self.answer_blocks()
        if self.effective_samples is not None:
            note = f"an estimate from {self.effective_samples:,.0f} effective samples, ± one standard error"
            note = "exact, as that was quicker than sampling" if self.is_exact else note
            blocks[-1] = blocks[-1]._replace(notes=[*blocks[-1].notes, note])
        if self.uncertainty:
            blocks = self.uncertainty.shown(self, blocks)
        if self.traces:
            from bnlang.queries.common.working import working

            return [*working(self.title, self.traces), *blocks]
        return blocks

    def to_json(self) -> dict[str, Any]:
        traces = [trace.fields() for trace in self.traces] or None
        others = present(effective_samples=self.effective_samples, traces=traces)
        return plain(self.fields() | self._uncertainty_fields() | others)

    def measured(self, values: Mapping[str, float], errors: Mapping[str, Any] | None = None) -> dict[str, Quantity]:
        """As quantities whose changes are set against the largest of them, or against 1."""
        scale = max([1, *filter(math.isfinite, map(abs, values.values()))])
        signed, errors = self.measure not in ("probability", "density"), errors or {}
        return {label: Quantity(value, scale, signed, errors.get(label)) for label, value in values.items()}

    def __getstate__(self) -> dict[str, Any]:
        """Without what would bring the whole network along."""
        return vars(self) | {"written": self.title, "uncertainty": self.uncertainty, "source": None}
