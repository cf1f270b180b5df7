"""Variable elimination compiled to a list of contractions, from scopes and sizes alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import prod

from bnlang.errors import TooLarge, in_bytes
from bnlang.inference.lowering import LETTERS, ROW
from bnlang.inference.planning.ordering import Schedule

DIRECT_CELLS = 5_000  # up to here, one einsum call is quicker than arranging matrices
_WHOLE_CELLS = 4_000  # cells times operands: a query this small is one step
_MOST_OPERANDS = 20
_SMALL_CELLS = 2 * DIRECT_CELLS // _MOST_OPERANDS
_MOST_SHAPES = 50_000

# The slots that a step reads, its subscripts as einsum takes them, and the cells of its operands' joint table.
# A plain tuple, since making these is most of a small query's time.
Step = tuple[Sequence[int], str, int]


class TooWide(TooLarge):
    """A step over more variables than any memory could hold."""

    def __init__(self) -> None:
        super().__init__(
            "this query needs a table over more than 50 variables, which is beyond any --max-memory",
            "ask about fewer variables at once, or estimate the answer with --samples N",
        )


class Shapes(dict[tuple[str, str | None, str], tuple[str, str, int]]):
    """A step's output, subscripts and cells, by the arguments of `Plan.add`. A network's plans share many steps."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes = sizes

    def __missing__(self, key: tuple[str, str | None, str]) -> tuple[str, str, int]:
        terms, output, without = key
        joint = "".join(dict.fromkeys(terms.replace(",", "")))
        if len(joint) > 50:
            if len(without) > 1:
                return "", "", 1 << 62  # to be tried again, a variable at a time
            raise TooWide
        if output is None:
            output = joint
            for variable in without:
                output = output.replace(variable, "")
            if ROW in output:
                output = output.replace(ROW, "") + ROW
        subscripts = f"{terms}->{output}"
        if not joint.isascii():
            for variable, letter in zip(joint, LETTERS):
                subscripts = subscripts.replace(variable, letter)
        if len(self) > _MOST_SHAPES:
            self.clear()
        shape = self[key] = output, subscripts, prod(map(self.sizes.__getitem__, joint))
        return shape


class Plan:
    """Arrays live in numbered slots: first the leaves, which the caller fills, and then one for each step."""

    def __init__(self, scopes: Iterable[str], shapes: Shapes) -> None:
        self.scopes = list(scopes)
        self.shapes = shapes
        self.sizes = shapes.sizes
        self.leaves = len(self.scopes)
        self.steps: list[Step] = []
        self.eliminated: dict[int, str] = {}  # by slot: the variables of the bucket that it ends
        self.first_max = 1 << 62  # the slot from which steps maximise and no longer sum
        self.cost = 0  # multiplications, roughly

    def cells(self, scope: Iterable[str]) -> int:
        return prod(map(self.sizes.__getitem__, scope))

    def joint(self, slots: Iterable[int]) -> str:
        return "".join(dict.fromkeys("".join([self.scopes[slot] for slot in slots])))

    def summed(self, slot: int) -> str:
        """The variables that the step of this slot does away with."""
        return "".join(v for v in self.joint(self.steps[slot - self.leaves][0]) if v not in self.scopes[slot])

    @property
    def order(self) -> list[str]:
        return [variable for slot in self.eliminated for variable in self.summed(slot)]

    def add(self, inputs: Sequence[int], output: str | None = None, without: str = "") -> int:
        """Append the contraction of these slots to `output`, or else to their variables less those `without`."""
        scopes = self.scopes
        terms = ",".join(map(scopes.__getitem__, inputs))
        result, subscripts, cells = self.shapes[terms, output, without]
        if cells > _SMALL_CELLS or len(inputs) > _MOST_OPERANDS:
            if len(inputs) > 2 and (cells * len(inputs) > 2 * DIRECT_CELLS or len(inputs) > _MOST_OPERANDS):
                return self.add(self._fewer(inputs), output, without)
            if output is not None and len(inputs) == 2 and cells > DIRECT_CELLS:
                for slot, other in (inputs, inputs[::-1]):  # a matrix product sums only what both operands have
                    needed = "".join([v for v in scopes[slot] if v in output or v in scopes[other]])
                    if needed != scopes[slot]:
                        return self.add([self.add([slot], needed), other], output)
        self.steps.append((inputs, subscripts, cells))
        self.cost += cells
        scopes.append(result)
        return len(scopes) - 1

    def eliminate(self, order: Schedule, keep: str, maximised: Collection[str] = ()) -> Plan:
        """Bucket elimination (Dechter 1999), which leaves the last slot over `keep`. Maximised variables come last."""
        scopes, last = self.scopes, len(order.turns)
        rank = order.rank | dict.fromkeys(keep, last)
        rank_of, scope_of, shapes = rank.__getitem__, scopes.__getitem__, self.shapes
        buckets: defaultdict[int, list[int]] = defaultdict(list)
        for slot, scope in enumerate(scopes):
            buckets[min(map(rank_of, scope)) if scope else last].append(slot)
        for index in filter(buckets.__contains__, range(last)):
            variables, bucket = order.turns[index], buckets[index]
            if variables in maximised:
                self.first_max = min(self.first_max, len(scopes))
            scope, subscripts, cells = shapes[",".join(map(scope_of, bucket)), None, variables]
            if cells * (len(bucket) + 2) <= _WHOLE_CELLS and len(bucket) <= _MOST_OPERANDS:  # `add`, in line: most are
                self.eliminated[slot := len(scopes)] = variables
                self.steps.append((bucket, subscripts, cells))
                self.cost += cells
                scopes.append(scope)
                buckets[min(map(rank_of, scope)) if scope else last].append(slot)
                continue
            for slot in self._one_by_one(bucket, variables):
                buckets[min(map(rank_of, scopes[slot])) if scopes[slot] else last].append(slot)
        if not self.steps or len(buckets[last]) > 1 or scopes[-1] != keep:
            self.add(buckets[last], keep)
        return self

    def _one_by_one(self, bucket: list[int], variables: str) -> list[int]:
        """Eliminate these variables from these slots, and return the slots that are left."""
        scopes = self.scopes
        for variable in variables:
            holders = [slot for slot in bucket if variable in scopes[slot]] if len(variables) > 1 else bucket
            if holders:
                bucket = [slot for slot in bucket if variable not in scopes[slot]] if len(holders) < len(bucket) else []
                bucket.append(self.add(holders, None, variable))
                self.eliminated[bucket[-1]] = variable
        return bucket

    def in_one_step(self, variables: Sequence[str], keep: str) -> Plan | None:
        """The whole elimination as one call, if it is tiny."""
        if self.leaves > _MOST_OPERANDS or self.cells(variables) * self.cells(keep) * self.leaves > _WHOLE_CELLS:
            return None
        self.eliminated[self.add(range(self.leaves), keep)] = "".join(variables)
        return self

    @property
    def bound(self) -> int:
        """More than `peak_cells`, and quick to tell."""
        return (_MOST_OPERANDS + 2) * self.cost

    def peak_cells(self, frees: bool) -> int:
        """The most cells alive at once, with the copies that a step makes of its operands."""
        held = peak = 0
        for slot, (inputs, _, _) in enumerate(self.steps, self.leaves):
            sizes = [self.cells(self.scopes[one]) for one in inputs]
            held += self.cells(self.scopes[slot])
            peak = max(peak, held + sum(sizes) + self.cells(self.scopes[slot]) * (slot >= self.first_max))
            if frees:
                held -= sum(size for one, size in zip(inputs, sizes) if one >= self.leaves)
        return peak

    def _fewer(self, inputs: Sequence[int]) -> list[int]:
        """Multiply operands together until two are left: those over the same variables, and then the smallest."""
        alike: dict[frozenset[str], list[int]] = {}
        for slot in inputs:
            alike.setdefault(frozenset(self.scopes[slot]), []).append(slot)
        if len(alike) == 1:
            return [self._product(inputs[:-1]), inputs[-1]]
        size = self.sizes.__getitem__
        waiting = [
            (prod(map(size, scope)), self._product(slots) if len(slots) > 1 else slots[0], scope)
            for scope, slots in alike.items()
        ]
        while len(waiting) > 2:
            waiting.sort(reverse=True)
            _, slot, scope = waiting.pop()
            growth = [other[0] * prod(map(size, scope - other[2])) for other in waiting[-8:]]
            cells = min(growth)
            _, other, others = waiting.pop(growth.index(cells) - len(growth))
            waiting.append((cells, self.add([other, slot]), scope | others))
        return [slot for _, slot, _ in waiting]

    def _product(self, slots: Sequence[int]) -> int:
        """A running product, so that few of its operands need be in memory at once."""
        stride = 1 if self.cells(self.scopes[slots[0]]) * _MOST_OPERANDS > 2 * DIRECT_CELLS else _MOST_OPERANDS - 1
        slot = slots[0]
        for start in range(1, len(slots), stride):
            slot = self.add([slot, *slots[start : start + stride]])
        return slot


def check_memory(cells: int, max_memory: int) -> None:
    if cells * 8 > max_memory:
        raise TooLarge(
            f"this query needs about {in_bytes(cells * 8)} of memory, and the limit is {in_bytes(max_memory)}",
            "raise --max-memory, ask about fewer variables at once, or estimate the answer with --samples N",
        )
