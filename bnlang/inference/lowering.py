"""The network as the engine sees it: each variable is one character, its symbol, so a scope is a string, as in einsum.

A CPD lowers to one factor or, over helper variables, to several. Each factor is the conditional distribution of its
last variable, which is said to own it.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from bnlang.core import CPD, Network, Variable
from bnlang.errors import TooLarge

ROW = "z"  # the axis of a batch's rows

Factor = tuple[str, np.ndarray]  # a symbol for each axis, and the values
Symbols = tuple[str, ...]  # quicker to walk than a string, whose characters are made and hashed anew

_FIRST_SYMBOL = 128  # past ASCII, so that none is also one of einsum's letters
_STATES = attrgetter("states")
_LOCK = threading.RLock()  # one for all, so that an engine can be pickled and sent to a cluster


class Lowered:
    """A discrete CPD is lowered when `parents` is first asked for its child, so a question pays only for its ancestors.

    A variable that cannot vary (it has one state, or is a real constant) tells nothing, so it is nobody's parent.
    """

    def __init__(self, network: Network) -> None:
        network.require_tables()
        has_reals = not all(map(_STATES, network.variables.values()))
        if has_reals:
            from bnlang.cpds.formulas.thresholds import with_pieces

            network = with_pieces(network)
        self.network = network
        # By name. All that follows is by symbol.
        self.symbols = dict(zip(network.order, _symbols(0, len(network.order))))
        self.variables = dict(zip(self.symbols.values(), map(network.variables.__getitem__, network.order)))
        sizes = zip(self.variables, map(len, map(_STATES, self.variables.values())))
        self.sizes = {symbol: size for symbol, size in sizes if size} if has_reals else dict(sizes)
        self.parents: dict[str, Symbols] = _Parents(self)
        self.children: dict[str, list[str]] = defaultdict(list)  # those that have been lowered so far
        self.factors: dict[str, Factor] = {}  # by owner
        self.helpers: dict[str, str] = {}  # the variable in whose CPD each one is
        self.reals: dict[str, CPD] = {}
        self.constants: set[str] = set()  # real variables that never varied, which are not in `reals`
        self.centres: dict[str, float] = {}  # of every real variable: its overall mean if it is normal, and else 0
        self.general: dict[str, CPD] = {}  # CPDs that are neither factors nor linear Gaussian: see `pointwise`
        self.functions: dict[str, CPD] = {}  # real variables that their parents determine, parents first
        self._is_whole = self._is_lowering_all = False
        self._implied: dict[tuple[str, int], list[tuple[str, int]]] = {}
        self._ruled_out: dict[str, frozenset[int]] = {}
        if has_reals:
            self._add_reals()

    def spell(self, names: Iterable[str]) -> str:
        return "".join(map(self.symbols.__getitem__, names))

    def varies(self, symbol: str) -> bool:
        return self.sizes.get(symbol) != 1 and symbol not in self.constants

    def family(self, owner: str) -> str:
        return "".join(self.parents[owner]) + owner

    def inputs(self, cpd: CPD, known: Mapping[str, Any]) -> dict[str, Any]:
        """A CPD's parents by name, from what is known by symbol. One that cannot vary has its one value."""
        pairs = zip(cpd.parents, self.spell(cpd.parents))
        return {name: known[symbol] if self.varies(symbol) else self.centres.get(symbol, 0) for name, symbol in pairs}

    @cached_property
    def ranks(self) -> dict[str, int]:
        """Every variable's place in an order that has parents first, and each link of a chain just after its input.

        Chains over the same inputs then advance side by side, so eliminating in this order keeps one link of each.
        """
        self.lower_all()
        places = {symbol: (index, 0) for index, symbol in enumerate(self.symbols.values())}
        for count, (owner, (family, _)) in enumerate(self.factors.items() if self.helpers else (), 1):
            if owner in self.helpers or not self.helpers.keys().isdisjoint(family):
                places[owner] = max([places[parent][0] for parent in family[:-1]], default=-1), count
        return {symbol: rank for rank, symbol in enumerate(sorted(places, key=places.__getitem__))}

    def in_order(self, symbols: Iterable[str]) -> str:
        """Parents first."""
        return "".join(sorted(symbols, key=self.ranks.__getitem__ if self.helpers else None))

    def ancestors(self, starts: Iterable[str], cut: Iterable[str] = ()) -> set[str]:
        """The starts and their ancestors, going no further than `cut` and leaving it out.

        Every other variable is barren (Shachter 1986): its factor sums to 1, and so changes no answer about these.
        """
        parents, found = self.parents, set(cut)
        waiting = list(set(starts) - found)
        found.update(waiting)
        for variable in waiting:
            for parent in parents[variable]:
                if parent not in found:
                    found.add(parent)
                    waiting.append(parent)
        return set(waiting)

    def take_connected(self, targets: str, known: Set[str], owners: set[str]) -> str:
        """Remove from `owners`, and return, those whose factors unknown variables link to the targets.

        The rest are d-separated from the targets, and only scale the answer.
        """
        parents, children = self.parents, self.children
        free = [target for target in targets if target not in known]
        seen, found = set(free), []
        for variable in free:
            for owner in (variable, *children.get(variable, ())):
                if owner in owners:
                    owners.remove(owner)
                    found.append(owner)
                    for member in (owner, *parents[owner]):
                        if member not in seen and member not in known:
                            seen.add(member)
                            free.append(member)
        return self.in_order(found)

    def may_have_helpers(self, variables: Iterable[str]) -> bool:
        """False only if none of these variables' CPDs has any."""
        if not self._is_whole:
            for variable in variables:
                self.parents[variable]
        return bool(self.helpers)

    def implied_helpers(self, owner: str, state: int) -> list[tuple[str, int]]:
        """The helpers among a variable's parents that have only one state in which it can take this one."""
        if (owner, state) not in self._implied:
            family, values = self.factors[owner]
            places = np.nonzero(values[..., state]) if self.helpers.keys() & family[:-1] else ()
            self._implied[owner, state] = [
                (parent, int(states[0]))
                for parent, states in zip(family, places)
                if parent in self.helpers and len(set(states.tolist())) == 1
            ]
        return self._implied[owner, state]

    def ruled_out(self, owner: str) -> frozenset[int]:
        """A variable's states that have probability 0 under some states of its parents."""
        if owner in self.general:
            return frozenset(range(self.sizes[owner]))
        if owner not in self._ruled_out:
            values = self.factors[owner][1]
            has_zeros = np.count_nonzero(values) < values.size
            least = values.reshape(-1, values.shape[-1]).min(0).tolist() if has_zeros else []
            self._ruled_out[owner] = frozenset([state for state, entry in enumerate(least) if not entry])
        return self._ruled_out[owner]

    def lower_all(self) -> None:
        with _LOCK:
            self._is_lowering_all = True
            for symbol in () if self._is_whole else self.symbols.values():
                self.lower(symbol)
            self._is_whole = True

    def lower(self, child: str) -> None:
        with _LOCK:
            if child in self.parents:
                return
            cpd = self.network.tables[self.variables[child].name]
            try:
                factors = cpd.factors(self.network)
            except TooLarge:  # it is small enough once most of its parents are known
                self.general[child] = cpd
                self._link(child, self._varying(cpd.parents))
                return
            if len(factors) > 1 and not self._is_lowering_all:
                self.lower_all()  # in order, so that no helper's symbol depends on what was asked first
                return
            symbols = self.symbols if len(factors) == 1 else self._add_helpers(child, factors)
            for names, values in factors:
                family = tuple(map(symbols.__getitem__, names))
                if 1 in values.shape:
                    family = (*filter(self.varies, family[:-1]), family[-1])
                    values = values.reshape([self.sizes[member] for member in family])
                self.factors[family[-1]] = "".join(family), values
                self._link(family[-1], family[:-1])

    def _add_helpers(self, child: str, factors: Sequence[tuple[Sequence[str], np.ndarray]]) -> dict[str, str]:
        """Returns the symbols of all the variables in these factors."""
        symbols = {name: self.symbols.get(name, "") for names, _ in factors for name in names}
        for helper, (names, values) in zip(_symbols(len(self.variables), len(factors) - 1), factors):
            symbols[names[-1]], self.helpers[helper], self.sizes[helper] = helper, child, values.shape[-1]
            self.variables[helper] = Variable(names[-1], states=_helper_states(values.shape[-1]))
        return symbols

    def _varying(self, names: Iterable[str]) -> Symbols:
        return tuple(filter(self.varies, self.spell(names)))

    def _link(self, child: str, parents: Symbols) -> None:
        for parent in parents:
            self.children[parent].append(child)
        self.parents[child] = parents  # last, as other threads take this for the sign that it is lowered

    def _add_reals(self) -> None:
        network = self.network
        for symbol, variable in self.variables.items():
            cpd = network.tables[variable.name]
            if not (cpd.is_real or cpd.real_parents):
                continue
            is_function = cpd.is_real and not cpd.uniform_count
            has_noise = not is_function or not self.general.keys() >= set(self.spell(cpd.real_parents))
            if cpd.is_linear_gaussian and (has_noise or not cpd.real_parents):
                normals, position = network.normals[variable.name], cpd.children.index(variable.name)
                self.centres[symbol] = float(normals.centre[position])
                if normals.constant[position]:
                    self.constants.add(symbol)
                    self._link(symbol, ())
                    continue
            else:
                self.general[symbol] = cpd
            if cpd.is_real:
                self.reals[symbol] = cpd
                self.centres.setdefault(symbol, 0.0)
            if is_function:
                self.functions[symbol] = cpd
            self._link(symbol, self._varying(network.parents[variable.name]))


class _Parents(dict[str, Symbols]):
    def __init__(self, lowered: Lowered) -> None:
        self._lowered: Any = weakref.ref(lowered)  # a cycle would keep a dropped model's tables until a collection

    def __missing__(self, child: str) -> Symbols:
        self._lowered().lower(child)
        return self[child]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parents, (self._lowered(),), None, None, iter(self.items())


def _symbols(taken: int, count: int) -> Iterator[str]:
    if _FIRST_SYMBOL + taken + count > sys.maxunicode:
        raise TooLarge("a numeric query needs a network of at most 1,100,000 variables", "split the network")
    return map(chr, range(_FIRST_SYMBOL + taken, _FIRST_SYMBOL + taken + count))


def _helper_states(count: int) -> tuple[str, ...]:
    """Only a trace shows them."""
    return ("no", "yes") if count == 2 else tuple(map(str, range(count)))
