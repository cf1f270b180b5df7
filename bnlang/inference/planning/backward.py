"""The backward pass, as more steps: derivatives of a plan's total, which give marginals and expected counts."""

from __future__ import annotations

from collections.abc import Iterable

from bnlang.inference.planning.plan import Plan


class Backward(Plan):
    """A plan whose leaves are all the slots of a forward plan, and then a seed that multiplies every derivative.

    With 1 / total for a seed, a slot times its derivative is the posterior of its variables (Darwiche 2003).
    """

    def __init__(self, forward: Plan) -> None:
        super().__init__([*forward.scopes, forward.scopes[-1]], forward.shapes)
        self.forward = forward
        self._derivatives = {len(forward.scopes) - 1: len(forward.scopes)}
        self._readers = {one: slot for slot, step in enumerate(forward.steps, forward.leaves) for one in step[0]}

    def derivative(self, slot: int) -> int:
        """The slot of the derivative by `slot`. It has no axis for a variable that it does not depend on."""
        path = [slot]
        while path[-1] not in self._derivatives:
            path.append(self._readers[path[-1]])
        for one in reversed(path[:-1]):
            reader = self._readers[one]
            inputs = [self._derivatives[reader], *(other for other in self._inputs(reader) if other != one)]
            present = self.joint(inputs)
            self._derivatives[one] = self.add(inputs, "".join(v for v in self.scopes[one] if v in present))
        return self._derivatives[slot]

    def posterior(self, slot: int, variables: str) -> int:
        """The slot of the posterior of some of the variables of `slot`."""
        return self.add([slot, self.derivative(slot)], variables)

    def marginals(self, variables: Iterable[str]) -> list[int]:
        """A slot for each variable's posterior, taken wherever the tables that hold it are smallest."""
        forward = self.forward
        cheapest: dict[str, tuple[float, int, bool]] = {}
        for slot, (inputs, _, cells) in enumerate(forward.steps, forward.leaves):
            scope = forward.scopes[slot]
            offer = cells * len(inputs), slot, True
            for variable in forward.eliminated.get(slot, "") and forward.summed(slot):
                cheapest[variable] = min(cheapest.get(variable, offer), offer)
            offer = forward.cells(scope), slot, False
            for variable in scope:
                cheapest[variable] = min(cheapest.get(variable, offer), offer)
        slots = []
        for variable in variables:
            _, slot, inside = cheapest[variable]
            slots.append(self.add([*(self._inputs(slot) if inside else [slot]), self.derivative(slot)], variable))
        return slots

    @property
    def bound(self) -> int:
        return self.forward.bound + super().bound

    def peak_cells(self, frees: bool = False) -> int:
        kept = sum(map(self.cells, self.scopes[self.forward.leaves : self.leaves]))
        return kept + super().peak_cells(False)

    def _inputs(self, slot: int) -> Iterable[int]:
        return self.forward.steps[slot - self.forward.leaves][0]
