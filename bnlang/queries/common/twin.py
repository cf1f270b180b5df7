"""A counterfactual as an ordinary query on a twin network (Balke and Pearl 1994).

The world that is asked about keeps the variables' names. A variable that may differ between the worlds, and that the
evidence depends on, gets a second copy for the world that was seen. Both copies share its noise.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from bnlang.core import CPD, Network, Variable
from bnlang.core.findings import Finding, Had, Observed
from bnlang.core.graph import reachable
from bnlang.cpds.formulas.mechanisms import new_name
from bnlang.errors import BnError, clipped, listing
from bnlang.inference import Engine
from bnlang.inference.decisions.no_forgetting import remembered, with_arrows

_FACTUAL = "in fact"


def twin(
    engine: Engine, asked: Sequence[str], findings: Sequence[Finding], left_open: Sequence[str] = ()
) -> tuple[Engine, tuple[Finding, ...]]:
    """An ordinary engine and evidence. They are right for the `asked` variables, or for all if there are none."""
    network, facts = engine.network, [one for one in findings if not isinstance(one, Had)]
    network.require_tables()
    known = {one.variable: one.value for one in facts if isinstance(one, Observed)}
    supposed = [one for one in findings if isinstance(one, Had)]
    values = {one.variable: one.value for one in supposed}
    for one in supposed:
        if values[one.variable] != one.value:
            raise BnError(f"`had` gives {clipped(one.variable)} two values", "keep one of them")
    if network.decisions:
        engine = _under_policies(engine, facts, values.keys(), left_open)
        network = engine.network
    key = (
        "twin",
        *map(str, asked),
        *((type(one), one[1:] if isinstance(one, Observed) else one.variable) for one in findings),
    )
    engine = engine.derived(key, lambda: _twin_network(network, asked or list(network.variables), facts, known, values))
    copies = (new_name(network, one.variable, _FACTUAL) for one in facts)
    moved = [
        one._replace(variable=copy) if copy in engine.network.variables else one for one, copy in zip(facts, copies)
    ]
    return engine, (*(Observed(*one) for one in supposed if known.get(one.variable) != one.value), *moved)


def _under_policies(engine: Engine, facts: Sequence[Finding], supposed: Set[str], left_open: Sequence[str]) -> Engine:
    """A best policy says nothing of the situations that it never meets, so no decision may have to react to `had`."""
    from bnlang.inference.decisions.policies import under_best_policies

    network = engine.network
    given = {*supposed, *left_open, *(one.variable for one in facts if isinstance(one, Observed))}
    below = reachable(with_arrows(network, remembered(network)).children, supposed)
    if reacting := [name for name in network.decisions if name in below and name not in given]:
        cause = f"the model does not say how {listing(reacting)} would have been decided after this `had`"
        raise BnError(cause, "give the option that was taken as evidence, or put one in `had`")
    return under_best_policies(engine, facts, left_open)


def _twin_network(
    network: Network,
    asked: Iterable[str],
    facts: Sequence[Finding],
    known: Mapping[str, float],
    supposed: Mapping[str, float],
) -> Network:
    imposed = {one.variable for one in facts if isinstance(one, Observed) and one.intervened}
    pinned = imposed | supposed.keys()
    differing = {name for name, value in supposed.items() if known.get(name) != value}
    below = {name: [child for child in children if child not in pinned] for name, children in network.children.items()}
    changed = _whole_tables(network, reachable(below, differing))
    bearing = _ancestors(network, (one.variable for one in facts), imposed)
    needed = _ancestors(network, asked, pinned) - pinned
    worlds = _Worlds(network, changed & bearing)
    values = {name: known[name] for name in known.keys() - changed} | {**supposed}  # in the world that is asked about
    for cpd in network.families:
        name = cpd.children[0]
        if name not in changed:
            worlds.add_shared(cpd)
        elif name not in bearing:
            continue
        elif name not in needed or cpd.is_certain(network, known) or cpd.is_certain(network, values):
            worlds.add_factual(cpd)
        else:
            worlds.add_mechanism(cpd, changed.intersection(cpd.parents))
    return worlds.network()


def _ancestors(network: Network, names: Iterable[str], cut: Set[str]) -> set[str]:
    return _whole_tables(network, reachable(network.parents, names, cut))


def _whole_tables(network: Network, names: Iterable[str]) -> set[str]:
    return {child for name in names for child in network.tables[name].children}


class _Worlds:
    def __init__(self, network: Network, doubled: Set[str]) -> None:
        self.single = network
        self.variables, self.parents, self.tables = dict(network.variables), dict(network.parents), dict(network.tables)
        self.factual: dict[str, str] = {}
        for name in filter(doubled.__contains__, network.variables):
            self._double(network.variables[name])

    def network(self) -> Network:
        return replace(self.single, variables=self.variables, parents=self.parents, tables=self.tables, templates=())

    def add_shared(self, cpd: CPD) -> None:
        """A CPD whose child has the same value in both worlds, though its parents may not."""
        if not self.factual.keys().isdisjoint(cpd.parents):
            self.add_factual(cpd)

    def add_factual(self, cpd: CPD) -> None:
        self._add(cpd.renamed(self.factual))

    def add_mechanism(self, cpd: CPD, changed: Set[str]) -> None:
        if (mechanism := cpd.mechanism(self.single, changed)) is None:
            names = listing([parent for parent in cpd.parents if parent in changed])
            raise BnError(
                f"the model does not determine this counterfactual: {self.single.as_written(cpd)} gives probabilities, "
                f"and not what would have become of this case's {clipped(cpd.children[0])} with another {names}",
                "write it as a `noisy_or`, or with `:=` from its parents and a variable for its noise; or ask `do`",
            )
        for variable, noise in mechanism.noise:
            self.variables[variable.name] = variable
            self.add_factual(noise)
        if mechanism.is_residual:
            self.add_factual(cpd)
        for variable, step in mechanism.steps:
            self.variables[variable.name] = variable
            self._add(step)
            if not mechanism.is_residual:
                self._double(variable)
                self.add_factual(step)

    def _double(self, variable: Variable) -> None:
        name = self.factual[variable.name] = new_name(self.single, variable.name, _FACTUAL)
        self.variables[name] = replace(variable, name=name)

    def _add(self, cpd: CPD) -> None:
        for at, child in enumerate(cpd.children):
            self.tables[child], self.parents[child] = cpd, cpd.parents + cpd.children[:at]
