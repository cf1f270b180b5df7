"""Variable elimination compiled to a list of contractions, whose time and memory are known before any is taken."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from copy import copy
from itertools import repeat
from math import prod
from string import ascii_letters

from bnlang.inference.lowering import ROW
from bnlang.inference.policy import STEP_WORK

LARGE, MAX = 1, 2  # the bits of a step's kind
MOST_AXES = 50  # einsum has 52 letters

# The slot that a step fills, those that it reads, its einsum subscripts, its kind, and the cells of its operands' joint
# table. A plain tuple, since making these is most of a small query's time.
Step = tuple[int, Sequence[int], str, int, int]

_LETTERS = ascii_letters.replace(ROW, "")
_MOST_OPERANDS = 20
_MOST_SHAPES = 50_000
_FIRST_THRESHOLD = 200  # cells of the table that a step leaves
_ONES = repeat(1)
_BLAS_GAIN = 24  # how many multiplications a matrix product does in the time that a pass over memory takes for a cell


class Shapes(dict[tuple[str, str | None, str], tuple[str, str, int]]):
    """A step's output, subscripts and cells, by its operands' scopes and either its output or what it eliminates.

    A network's plans share many steps.
    """

    def __init__(self, sizes: Mapping[str, int], small_cells: int) -> None:
        self.sizes, self.small_cells = sizes, small_cells

    def __missing__(self, key: tuple[str, str | None, str]) -> tuple[str, str, int]:
        terms, output, without = key
        joint = dict.fromkeys(terms)
        joint.pop(",", None)
        if output is None:
            output = "".join(joint)
            for variable in without:
                output = output.replace(variable, "")
            if ROW in output:
                output = output.replace(ROW, "") + ROW
        subscripts = f"{terms}->{output}"
        for variable, letter in zip(joint, _LETTERS):
            subscripts = subscripts.replace(variable, letter)
        if len(self) > _MOST_SHAPES:
            self.clear()
        shape = self[key] = output, subscripts, prod(map(self.sizes.__getitem__, joint))
        return shape


class Plan:
    """Arrays live in numbered slots: first the leaves, which the caller fills, and then one for each step.

    A sliced plan (cutset conditioning, Pearl 1986) is run once for each combination of the sliced variables' states.
    Their axes stay, with length 1.
    """

    def __init__(self, scopes: Iterable[str], shapes: Shapes, sliced: Mapping[str, int] | None = None) -> None:
        self.scopes = list(scopes)
        self.leaves = len(self.scopes)
        self.sliced = sliced or {}  # each one's true number of states
        self.shapes = Shapes({**shapes.sizes, **dict.fromkeys(sliced, 1)}, shapes.small_cells) if sliced else shapes
        self.steps: list[Step] = []
        self.outputs: list[int] = []  # the slot that the elimination ends in, and then any derivatives' slots
        self.seed: int | None = None  # one more leaf, which multiplies every derivative
        self.needed_until: dict[int, float] | None = {}  # slots that outlive their first reader; None if all do
        self.cost = 0  # multiplications in one slice
        self._corrections: dict[int, int] = {}  # by slot: a large step's time goes less by cells than by memory moved
        self._corrected = 0  # their sum

    def cells(self, scope: Iterable[str]) -> int:
        return prod(map(self.shapes.sizes.__getitem__, scope))

    def joint(self, slots: Iterable[int]) -> str:
        return "".join(dict.fromkeys("".join([self.scopes[slot] for slot in slots])))

    def eliminated(self, step: Step) -> str:
        output = self.scopes[step[0]]
        return "".join([variable for variable in self.joint(step[1]) if variable not in output])

    def order(self) -> str:
        """The variables that it eliminates, each when its last step comes."""
        last_first = dict.fromkeys("".join([self.scopes[one] for step in self.steps for one in step[1]])[::-1])
        kept = self.scopes[self.outputs[0]]
        return "".join([variable for variable in reversed(last_first) if variable not in kept])

    @property
    def slices(self) -> int:
        return prod(self.sliced.values())

    @property
    def work(self) -> float:
        """The time of a run, in cells."""
        if not self.sliced:
            return self.cost + STEP_WORK * len(self.steps) + self._corrected
        shared, repeated = self.split_steps()
        return sum(map(self.step_work, shared)) + float(self.slices) * sum(map(self.step_work, repeated))

    def step_work(self, step: Step) -> int:
        return STEP_WORK + step[-1] + self._corrections.get(step[0], 0)

    @property
    def nbytes(self) -> int:
        return 400 * len(self.scopes)

    def add(self, inputs: Sequence[int], output: str | None = None, without: str = "", kind: int = 0) -> int:
        """Append the contraction of these slots to `output`, or else to their variables less those `without`."""
        scopes, small = self.scopes, self.shapes.small_cells
        result, subscripts, cells = self.shapes[",".join(map(scopes.__getitem__, inputs)), output, without]
        if len(inputs) > 2 and (cells * len(inputs) > 2 * small or len(inputs) > _MOST_OPERANDS):
            return self.add(self._two(inputs), output, without, kind)
        if cells > small:
            moved = self.cells(result)
            for slot, other in zip(inputs, inputs[::-1]):
                if len(inputs) == 2 and (own := set(scopes[slot]).difference(result, scopes[other])):
                    # A matrix product sums only what both operands have.
                    return self.add([self.add([slot], None, "".join(sorted(own)), kind), other], output, without, kind)
                moved += self.cells(scopes[slot])
            self._corrections[len(scopes)] = 4 * STEP_WORK + 2 * moved - (0 if kind else cells - cells // _BLAS_GAIN)
            self._corrected += self._corrections[len(scopes)]
            kind |= LARGE
        self.steps.append((len(scopes), inputs, subscripts, kind, cells))
        self.cost += cells
        scopes.append(result)
        return len(scopes) - 1

    def eliminate(self, turns: Sequence[str], keep: str, maximised: Container[str] = ()) -> Plan:
        """Bucket elimination (Dechter 1999). A turn is one variable, or several if their table is small."""
        scopes, steps, shapes, last = self.scopes, self.steps, self.shapes, len(turns)
        rank = {variable: index for index, turn in enumerate(turns) for variable in turn} | dict.fromkeys(keep, last)
        rank_of, scope_of, small = rank.__getitem__, scopes.__getitem__, shapes.small_cells
        buckets: defaultdict[int, list[int]] = defaultdict(list)
        for slot, scope in enumerate(scopes):
            buckets[min(map(rank_of, scope)) if scope else last].append(slot)
        for index, turn in enumerate(turns):
            bucket, kind = buckets[index], MAX if turn[0] in maximised else 0
            scope, subscripts, cells = shapes[",".join(map(scope_of, bucket)), None, turn]
            if cells * len(bucket) <= small and len(bucket) <= _MOST_OPERANDS:  # `add`, in line for the usual case
                steps.append((slot := len(scopes), bucket, subscripts, kind, cells))
                self.cost += cells
                scopes.append(scope)
            else:
                scope = scopes[slot := self.add(bucket, None, turn, kind)]
            buckets[min(map(rank_of, scope)) if scope else last].append(slot)
        return self._end(buckets[last], keep)

    def eliminate_small_first(self, variables: list[str], keep: str, kind: int, most_work: float) -> Plan | None:
        """Order and plan at once, nearly by min-size: each pass takes every variable whose table is under a threshold.

        None once its arithmetic is past `most_work`, as a better order is then worth its search.
        """
        scopes, steps, shapes = self.scopes, self.steps, self.shapes
        sizes, small = shapes.sizes, shapes.small_cells
        holders: defaultdict[str, list[int]] = defaultdict(list)
        for slot, scope in enumerate(scopes):
            for variable in scope:
                holders[variable].append(slot)
        used: set[int] = set()
        threshold = _FIRST_THRESHOLD
        while variables:
            if threshold > most_work:
                return None
            passed = []
            for variable in variables:
                bucket, terms = [], ""
                for slot in holders[variable]:
                    if slot not in used:
                        bucket.append(slot)
                        terms += "," + scopes[slot]
                key = terms[1:], None, variable
                cells = shape[2] if (shape := shapes.get(key)) else prod(map(sizes.get, set(terms), _ONES))
                if cells > threshold * sizes[variable]:
                    passed.append(variable)
                    continue
                if cells * len(bucket) <= small and len(bucket) <= _MOST_OPERANDS:  # `add`, in line for the usual case
                    scope, subscripts, _ = shape or shapes[key]
                    steps.append((slot := len(scopes), bucket, subscripts, kind, cells))
                    self.cost += cells
                    scopes.append(scope)
                else:
                    first = len(scopes)
                    scope = scopes[slot := self.add(bucket, None, variable, kind)]
                    used.update(range(first, slot))
                    if self.cost + self._corrected > most_work:
                        return None
                used.update(bucket)
                for other in scope:
                    holders[other].append(slot)
            variables, threshold = passed, 3 * threshold
        return self._end([slot for slot in range(len(scopes)) if slot not in used], keep)

    def _end(self, left: list[int], keep: str) -> Plan:
        is_done = self.steps and len(left) == 1 and self.scopes[-1] == keep
        self.outputs = [len(self.scopes) - 1 if is_done else self.add(left, keep)]
        return self

    def having(self, steps: list[Step]) -> Plan:
        """With only some of the steps. The caller fills the slots of the others, like leaves."""
        part = copy(self)
        part.steps, part.cost = steps, sum([step[-1] for step in steps])
        part._corrected = sum([self._corrections.get(step[0], 0) for step in steps])
        return part

    def sliced_leaves(self) -> list[int]:
        return [leaf for leaf in range(self.leaves) if not self.sliced.keys().isdisjoint(self.scopes[leaf])]

    def split_steps(self) -> tuple[list[Step], list[Step]]:
        """The steps that are the same in every slice, and the others."""
        if not self.sliced:
            return self.steps, []
        varying, shared, repeated = set(self.sliced_leaves()), [], []
        for step in self.steps:
            if varying.isdisjoint(step[1]):
                shared.append(step)
            else:
                varying.add(step[0])
                repeated.append(step)
        return shared, repeated

    def set_lifetimes(self) -> None:
        """For a plan that reads some slots twice, as derivatives and slices do."""
        _, repeated = self.split_steps()
        self.needed_until = {one: step[0] for step in self.steps for one in step[1]}
        anew = {step[0] for step in repeated}
        reused = [one for step in repeated for one in step[1] if one not in anew]
        self.needed_until.update(dict.fromkeys([*reused, *self.outputs], math.inf))

    def peak_cells(self, rows: int = 1) -> int:
        """The most cells alive at once, with the copies that a step makes of its operands."""
        size = {**self.shapes.sizes, ROW: rows}.__getitem__
        sizes = [prod(map(size, scope)) for scope in self.scopes]
        shared, repeated = self.split_steps()
        held = peak = 0
        made = {step[0] for step in self.steps}
        for slot, inputs, _, kind, _ in shared + repeated:
            held += sizes[slot]
            peak = max(peak, held + sum([sizes[one] for one in inputs]))
            if kind & LARGE and self.needed_until is not None:
                held -= sum([sizes[one] for one in inputs if one in made and self.needed_until.get(one, 0) <= slot])
        return peak

    def fits(self, max_memory: int) -> bool:
        return (_MOST_OPERANDS + 2) * 8 * self.cost <= max_memory or 8 * self.peak_cells() <= max_memory

    def _two(self, inputs: Sequence[int]) -> list[int]:
        """Multiply operands together until two are left: those over the same variables, and then the smallest."""
        alike: dict[frozenset[str], list[int]] = {}
        for slot in inputs:
            alike.setdefault(frozenset(self.scopes[slot]), []).append(slot)
        if len(alike) == 1:
            return [self._product(inputs[:-1]), inputs[-1]]
        waiting = [(self.cells(scope), self._product(slots), scope) for scope, slots in alike.items()]
        while len(waiting) > 2:
            waiting.sort(reverse=True)
            _, slot, scope = waiting.pop()
            growth = [other[0] * self.cells(scope - other[2]) for other in waiting[-8:]]
            cells = min(growth)
            _, other, others = waiting.pop(growth.index(cells) - len(growth))
            waiting.append((cells, self.add([other, slot]), scope | others))
        return [slot for _, slot, _ in waiting]

    def _product(self, slots: Sequence[int]) -> int:
        """A running product, so that few of its operands need be in memory at once."""
        is_small = self.cells(self.scopes[slots[0]]) * _MOST_OPERANDS <= 2 * self.shapes.small_cells
        stride, slot = _MOST_OPERANDS - 1 if is_small else 1, slots[0]
        for start in range(1, len(slots), stride):
            slot = self.add([slot, *slots[start : start + stride]])
        return slot
