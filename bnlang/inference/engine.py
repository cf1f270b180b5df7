"""A network with a policy, and all that is kept between questions about it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from bnlang.core import Network
from bnlang.inference.cache import Cache
from bnlang.inference.compiled.compiler import Compiler
from bnlang.inference.execution.underflow import least_power
from bnlang.inference.lowering import Lowered
from bnlang.inference.planning.plan import Shapes
from bnlang.inference.policy import DEFAULT_POLICY, SECONDS_PER_CELL, Policy

if TYPE_CHECKING:
    from bnlang.inference.gaussian.equations import EquationsByReal
    from bnlang.inference.traces import Trace

_DERIVED_CACHE_BYTES = 2**21
_VARIABLE_BYTES = 1000  # what a network and its lowering take for each variable, beside the tables that they share


class Engine:
    """Safe across threads: what it keeps is only ever added to or replaced, so a race just repeats some work.

    It needs the network's tables only once a question does.
    """

    def __init__(self, network: Network, policy: Policy = DEFAULT_POLICY, sharing: Engine | None = None) -> None:
        self.network, self.policy, self._sharing = network, policy, sharing
        self.may_compile = policy.compile_price < math.inf and not policy.is_stepwise  # or do anything else ahead
        self.is_fresh = True  # until its first question
        self.cache = Cache()
        self._least_powers: dict[str, float] = {}
        self.traces: list[Trace] = []  # if the policy asks for them

    @cached_property
    def lowered(self) -> Lowered:
        return self._sharing.lowered if self._sharing else Lowered(self.network)

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes(self.lowered.sizes, self.policy.small_cells)

    @cached_property
    def equations(self) -> EquationsByReal:
        from bnlang.inference.gaussian.equations import EquationsByReal

        return EquationsByReal(self.lowered)

    @cached_property
    def compiler(self) -> Compiler:
        return Compiler(self.lowered, self.shapes, self.policy)

    @cached_property
    def uncompiled(self) -> Engine:
        """An engine that plans every question afresh, so that evidence which is irrelevant changes no bit of it."""
        return self if self.policy.compile_price == math.inf else self.with_policy(compile_price=math.inf)

    def least_power(self, owner: str) -> float:
        """A bound on the entries of a variable's factor, from which to prove that nothing underflows."""
        if owner not in self._least_powers:
            self._least_powers[owner] = least_power(self.lowered.factors[owner][1])
        return self._least_powers[owner]

    def within(self, work: float) -> Engine:
        """An engine that refuses what would take more than this, so that the caller can turn to another way."""
        return self.with_policy(max_time=min(work * SECONDS_PER_CELL, self.policy.max_time))

    def derived(self, key: Hashable, transform: Callable[[], Network]) -> Engine:
        """The engine of a network that is made from this one. It is kept, so that repeated questions share plans."""
        if kept := self.cache.get(_Derived, key):
            return kept.engine
        engine = Engine(transform(), self.policy)
        engine.cache, engine.traces = Cache(_DERIVED_CACHE_BYTES), self.traces
        own = (cpd.cells for name, cpd in engine.network.tables.items() if name not in self.network.tables)
        size = _DERIVED_CACHE_BYTES + _VARIABLE_BYTES * len(engine.network.variables) + 8 * sum(own)
        return self.cache.put(key, _Derived(engine, size)).engine

    def with_policy(self, **changes: Any) -> Engine:
        return Engine(self.network, self.policy._replace(**changes), self)


class _Derived(NamedTuple):
    engine: Engine
    nbytes: int
