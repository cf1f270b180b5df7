"""The engine: prune, order, plan and execute, with what is worth keeping between queries."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from bnlang.inference import ordering
from bnlang.inference.gaussians import Equations
from bnlang.inference.lowering import ROW, Lowered
from bnlang.inference.plan import Plan, TooWide, check_memory
from bnlang.network import Network
from bnlang.results import Trace

DEFAULT_MAX_MEMORY = 2 * 2**30

_CACHE_BYTES = 2**26
_WHOLE_ORDER_RUNS = 10  # the network's own order serves many queries, so it is worth a longer search

Compiled = TypeVar("Compiled")


class Options(NamedTuple):
    trace: bool = False
    order: tuple[str, ...] = ()  # variables to eliminate first
    samples: int | None = None  # estimate from this many
    seed: int = 0


class Engine:
    """Safe across threads: what it keeps is never changed, only added or replaced, so a race just repeats some work."""

    def __init__(self, network: Network, max_memory: int = DEFAULT_MAX_MEMORY) -> None:
        self.network = network
        self.max_memory = max_memory
        self.first = ""  # the order that the user asked for
        self.traces: list[Trace] | None = None
        self.compiled: dict[Hashable, Any] = {}  # by which variables are asked and observed, never by their values
        self.unwatched = self
        self._held = 0

    @cached_property
    def lowered(self) -> Lowered:
        return Lowered(self.network)

    @cached_property
    def equations(self) -> dict[str, Equations]:
        """Each real variable's table, made when it is first needed."""
        return _Equations(self.lowered)

    @cached_property
    def tree(self) -> ordering.EliminationTree:
        lowered = self.lowered
        scopes = [axes for axes, _ in lowered.factors.values()]
        return ordering.EliminationTree(
            ordering.search(scopes, lowered.sizes, [list(lowered.sizes)], _WHOLE_ORDER_RUNS)
        )

    @property
    def is_watched(self) -> bool:
        return self.traces is not None or bool(self.first)

    def watched(self, options: Options) -> Engine:
        """An engine for one query, which follows the order given and records its steps if asked to."""
        first = self.lowered.spell(options.order)
        engine = copy.copy(self)
        engine.first, engine.traces, engine.compiled = first, [] if options.trace else None, {}
        return engine

    def keep(self, key: Hashable, compiled: Compiled, size: int) -> Compiled:
        """Put something of about this many bytes in the cache, which starts afresh when it is full."""
        self.hold(size)
        self.compiled[key] = compiled
        return compiled

    def hold(self, size: int) -> None:
        self._held += size
        if self._held > _CACHE_BYTES:
            self.compiled, self._held = {}, size

    def plan(
        self,
        scopes: list[str],
        variables: list[str],
        keep: str,
        *,
        maximised: Collection[str] = (),
        sizes: dict[str, int] | None = None,
        runs: float = 1,
        stepwise: bool = False,
    ) -> Plan:
        """A plan that eliminates the variables, in the cheapest order that is worth looking for.

        They come in an order that costs nothing to try. Next is the whole network's order, and last a search.
        """
        sizes = sizes or self.lowered.sizes
        if len(variables) < 9 and not (stepwise or self.is_watched):
            if tiny := Plan(scopes, sizes).in_one_step(variables, keep):
                return tiny
        worth_a_pass = len(variables) * ordering.QUICK_PASS / runs

        def stages(order: Sequence[str]) -> list[list[str]]:
            return [[v for v in order if v not in maximised], [v for v in order if v in maximised]]

        def by_tree() -> list[str]:
            return self.tree.towards(keep.replace(ROW, "")[:1], variables)

        def by_search() -> list[str]:
            return ordering.search(scopes, sizes, stages(variables), runs).variables

        sources: list[Callable[[], list[str]]] = [by_search]
        if len(variables) * 20 >= len(self.lowered.sizes) and not self.is_watched:
            sources.insert(0, by_tree)
        if len(variables) <= 12:
            sources.insert(0, lambda: variables)
        best = None
        for source in sources:
            order = source()
            if self.first:
                order = list(dict.fromkeys([*(v for v in self.first if v in order), *order]))
            if maximised:
                order = [variable for stage in stages(order) for variable in stage]
            try:
                plan = Plan(scopes, sizes).eliminate(order, keep, maximised)
            except TooWide:
                continue
            best = plan if best is None or plan.cost < best.cost else best
            if best.cost <= worth_a_pass * (1 if source is not by_tree else 8):
                break
        if best is None:
            raise TooWide
        return best

    def check_fits(self, plan: Plan, frees: bool = True, beside: int = 0) -> None:
        """Refuse a plan that needs too much memory, with `beside` cells more."""
        if (plan.bound + beside) * 8 > self.max_memory:
            check_memory(plan.peak_cells(frees) + beside, self.max_memory)


class _Equations(dict[str, Equations]):
    def __init__(self, lowered: Lowered) -> None:
        self.lowered = lowered

    def __missing__(self, real: str) -> Equations:
        table = self.lowered.reals[real]
        equations = Equations.of(self.lowered, table, self.lowered.network.normals[table.children[0]])
        self.update(dict.fromkeys(equations.children, equations))
        return equations
