"""What stands in square brackets: the values that a statement's running indices take, and the members that it names."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bnlang.core.expressions import Real, evaluate
from bnlang.core.plates import MAX_INDEX, MAX_MEMBERS, Plate, member_name, split_member
from bnlang.cpds.formulas.closed_forms import NoClosedForm, affine_form
from bnlang.errors import TooLarge, counted, suggestion
from bnlang.language.checker.constants import names_in
from bnlang.language.checker.number_reader import NumberReader, Typed, number_of
from bnlang.language.diagnostics import AlreadyReported, SourceError
from bnlang.language.spelling import shown
from bnlang.language.tree import Indexed, Node, Range, Word, is_number, is_word, references_in, walk

MAX_COMBINATIONS = 4 * MAX_MEMBERS  # of one statement's running indices
MAX_MENTIONS = 10**7  # of members, in all that one statement expands to

Bounds = dict[str, tuple[float, float]]  # by running index. Time has no upper one


class LinearIndex(NamedTuple):
    """A subscript that is `slope*name + offset`."""

    name: str
    slope: float
    offset: float


class _IndexReader(NumberReader):
    def _word(self, word: Word) -> Typed:
        return super()._word(word) if word.kind == "number" or word.text in self.constants else Typed(Real(word.text))


class Subscripts:
    """Reads subscripts, given the plates and the constants."""

    def __init__(self, plates: Mapping[str, Plate], constants: Mapping[str, float]) -> None:
        self.plates, self.constants = dict(plates), constants
        self.doubtful: set[str] = set()  # names whose declarations have errors
        self.each: set[int] = set()  # the ids of slices that stand for one member at a time, as running indices do

    def plate(self, reference: Indexed) -> Plate:
        name = reference.text
        if name in self.doubtful:
            raise AlreadyReported
        if name not in self.plates:
            mend = f"declare its range, as in `var {shown(name)}[1..10]`"
            near = suggestion(name, self.plates, "indexed variables").partition("? ")[0]
            mend = f"{near}? If not, {mend}" if near.startswith("did you") else mend
            raise SourceError(reference, f"there is no indexed variable {shown(name)}", mend)
        plate = self.plates[name]
        if len(reference.indices) != len(plate.ranges):
            has = "one index" if len(plate.ranges) == 1 else f"{len(plate.ranges)} indices"
            raise SourceError(reference, f"{shown(name)} has {has}", f"it is declared as `{plate}`")
        return plate

    def running(self, nodes: Iterable[Node]) -> dict[str, Word]:
        """The names in these subscripts that are no constants."""
        found: dict[str, Word] = {}
        for node in nodes:
            if is_number(node):
                continue
            if inner := references_in(node):
                raise SourceError(
                    inner[0], "an index cannot depend on a variable", "use numbers, constants and indices"
                )
            for word in names_in(node):
                if word.text not in self.constants:
                    found.setdefault(word.text, word)
        if not self.doubtful.isdisjoint(found):
            raise AlreadyReported
        return found

    def running_in(self, references: Iterable[Indexed]) -> dict[str, Word]:
        return self.running(index for reference in references for index in reference.indices)

    def whole(self, node: Node) -> int:
        """A subscript without running indices."""
        if is_number(node) and node.text.isdigit() and len(node.text) < 10:
            return int(node.text)
        for name, word in self.running([node]).items():
            mend = f"write a number, or define it with `let {shown(name)} = 10`"
            raise SourceError(word, f"there is no constant {shown(name)}", mend)
        number = float(self.value(node, {}))
        if not abs(number) <= MAX_INDEX:
            raise SourceError(node, f"an index is at most {MAX_INDEX:,} in size, and this one is {number:g}")
        if abs(number - round(number)) > 1e-9:
            raise SourceError(node, f"an index is a whole number, and this one is {number:g}")
        return round(number)

    def value(self, node: Node, running: Mapping[str, Any]) -> Any:
        if not running:
            return number_of(node, self.constants)
        return evaluate(_IndexReader(self.constants).number(node), running)

    def line(self, node: Node) -> LinearIndex | None:
        names = self.running([node])
        if len(names) != 1:
            return None
        try:
            form = affine_form(_IndexReader(self.constants).number(node), {})
        except NoClosedForm:
            return None
        (name,) = names
        slope, offset = float(form.slopes.get(Real(name), 0)), float(form.offset)
        return LinearIndex(name, slope, offset) if slope and math.isfinite(slope + offset) else None

    def bounds(self, references: Sequence[Indexed], ignored: Sequence[Indexed] = ()) -> Bounds:
        """For each running index, limits outside which a member that is named does not exist."""
        names = self.running_in([*ignored, *references])
        found: Bounds = {}
        for reference in references:
            plate = self.plate(reference)
            for axis, (index, span) in enumerate(zip(reference.indices, plate.ranges)):
                for line in filter(None, map(self.line, ends(index))):
                    last = math.inf if axis == plate.time else span.stop - 1
                    low, high = sorted((end - line.offset) / line.slope for end in (span.start, last))
                    before = found.get(line.name, (-math.inf, math.inf))
                    found[line.name] = max(before[0], np.ceil(low - 1e-9)), min(before[1], np.floor(high + 1e-9))
        for name, word in names.items():
            if found.get(name, (-math.inf,))[0] == -math.inf:
                mend = f"use it in a subscript such as `x[{shown(name)} - 1]`, or define it with `let`"
                raise SourceError(word, f"nothing here says which values {shown(name)} runs over", mend)
        return {name: found[name] for name in names}


def ends(index: Node) -> list[Node]:
    """The formulas in a subscript."""
    if isinstance(index, Range):
        return [index.low, index.high] if index.high else [index.low]
    return [] if is_word(index, "*") else [index]


def is_slice(reference: Indexed) -> bool:
    return any(isinstance(index, Range) or is_word(index, "*") for index in reference.indices)


def with_quoted_members(node: Any, plates: Mapping[str, Plate]) -> Any:
    """The tree with each quoted name such as `"x[1]"` as a subscript, where `x` is indexed."""

    def as_member(part: Node) -> Indexed | None:
        if type(part) is not Word or part.kind != "quoted" or (split := split_member(part.text))[0] not in plates:
            return None
        numbers: list[Node] = [Word(part.start, part.end, "number", str(number)) for number in split[1]]
        return Indexed(part.start, part.end, "indexed", split[0], numbers) if numbers else None

    def changed(part: Any) -> Any:
        if isinstance(part, list):
            return [changed(one) for one in part]
        if isinstance(part, Word) or not isinstance(part, Node):
            return as_member(part) or part
        return type(part)(*(changed(getattr(part, name)) for name in part.__match_args__))

    return changed(node) if any(map(as_member, walk(node))) else node


class Instances:
    """Each combination of the running indices for which all the members named exist."""

    def __init__(self, subscripts: Subscripts, references: Sequence[Indexed], horizon: int = 0) -> None:
        self._subscripts, self.each = subscripts, subscripts.each
        grid = self._grid(references, horizon)
        self.count = len(next(iter(grid.values()))) if grid else 1
        exists = np.ones(self.count, bool)
        corners = {id(reference): self._corners(reference, grid, exists) for reference in references}
        self.corners = {key: both[:, exists].astype(int) for key, both in corners.items()}  # (2, instances, indices)
        rows = np.flatnonzero(exists)
        for key in subscripts.each & corners.keys():
            boxes = [
                np.mgrid[tuple(map(slice, low, high + 1))].reshape(len(low), -1).T
                for low, high in zip(*self.corners[key])
            ]
            repeats = [len(box) for box in boxes]
            self.corners = {other: both.repeat(repeats, 1) for other, both in self.corners.items()}
            self.corners[key] = np.array([np.concatenate(boxes)] * 2) if boxes else self.corners[key]
            rows = rows.repeat(repeats)
        self.count = len(rows)
        self.values = {name: column[rows].astype(int).tolist() for name, column in grid.items()}
        sizes = {key: (high - low + 1).prod(1, dtype=float) for key, (low, high) in self.corners.items()}
        if (mentions := sum(size.sum() for size in sizes.values())) > MAX_MENTIONS:
            raise TooLarge(
                f"this names {mentions:,.0f} members in all, and the limit is 10^7", "give it shorter ranges"
            )
        self.is_regular = all((size == size[:1]).all() for size in sizes.values())  # each names as many members
        self._lists = {key: both.tolist() for key, both in self.corners.items()}

    def bound(self, instance: int) -> dict[str, int]:
        return {name: column[instance] for name, column in self.values.items()}

    def indices(self, reference: Indexed, instance: int) -> Iterator[Sequence[int]]:
        lows, highs = self._lists[id(reference)]
        low, high = lows[instance], highs[instance]
        return iter([low]) if low == high else product(*(range(a, b + 1) for a, b in zip(low, high)))

    def words(self, reference: Word, instance: int) -> list[Word]:
        """The members that a reference names in one instance."""
        if not isinstance(reference, Indexed):
            return [reference]
        start, end, name = reference.start, reference.end, reference.text
        return [Word(start, end, "quoted", member_name(name, index)) for index in self.indices(reference, instance)]

    def _grid(self, references: Sequence[Indexed], horizon: int) -> dict[str, np.ndarray]:
        bounds = self._subscripts.bounds(references)
        for reference in references:
            plate = self._subscripts.plate(reference)
            timed = ends(reference.indices[plate.time]) if plate.time is not None else ()
            for line in filter(None, map(self._subscripts.line, timed)):
                low, high = bounds[line.name]
                bounds[line.name] = low, min(high, horizon - line.offset)
        count = math.prod(max(high - low + 1, 0) for low, high in bounds.values())
        if count > MAX_COMBINATIONS:
            cause = f"these indices have {counted(int(count), 'combination')}, and the limit is {MAX_COMBINATIONS:,}"
            raise TooLarge(cause, "give them shorter ranges")
        axes = np.meshgrid(
            *(np.arange(low, high + 1 if count else low) for low, high in bounds.values()), indexing="ij"
        )
        return {name: axis.ravel() for name, axis in zip(bounds, axes)}

    def _corners(self, reference: Indexed, grid: Mapping[str, np.ndarray], exists: np.ndarray) -> np.ndarray:
        """The lowest and the highest member that it names. Clears `exists` where those are out of range."""
        subscripts, plate = self._subscripts, self._subscripts.plate(reference)
        corners = np.empty((2, self.count, len(plate.ranges)))
        for axis, (index, span) in enumerate(zip(reference.indices, plate.ranges)):
            low, high = corners[..., axis]
            low[:], high[:] = span.start, span.stop - 1
            for side, node in zip((low, high), ends(index)):
                if subscripts.running([node]):
                    side[:] = np.round(subscripts.value(node, grid), 9)
                    with np.errstate(invalid="ignore"):
                        exists &= (side >= span.start) & (side < span.stop) & (side % 1 == 0)
                    continue
                side[:] = number = subscripts.whole(node)
                if number not in span:
                    raise SourceError(
                        node, f"{shown(plate.name)} has no index {number}", f"it is declared as `{plate}`"
                    )
            if not isinstance(index, Range) and ends(index):
                high[:] = low
            elif not subscripts.running([index]) and (low > high).any():
                raise SourceError(index, "this range is empty", "write the lower end first")
            exists &= low <= high
        return corners
