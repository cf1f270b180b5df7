"""A diagram's real variables, integrated out. They leave likelihoods of evidence, and means in the utilities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bnlang.core import CPD, Factor
from bnlang.core.expressions import grid
from bnlang.core.findings import Observed
from bnlang.core.graph import components
from bnlang.cpds.formulas.decomposition import aligned
from bnlang.cpds.utility import UtilityTerm
from bnlang.errors import BnError, clipped
from bnlang.inference import posteriors
from bnlang.inference.conditioning import detached
from bnlang.inference.engine import Engine


def without_reals(
    engine: Engine, cpds: Sequence[CPD], observed: Mapping[str, float], terms: Sequence[UtilityTerm]
) -> tuple[list[Factor], list[Factor], list[UtilityTerm]]:
    """The factors of the discrete CPDs among these, the likelihoods of the real ones, and terms that name no real."""
    network, factors, likelihoods = engine.network, [], []
    normals: dict[str, CPD] = {}
    for cpd in dict.fromkeys(cpds):
        (name, *others), unknown = cpd.children, [one for one in cpd.real_parents if one not in observed]
        if cpd.is_linear_gaussian:
            normals |= dict.fromkeys(cpd.children, cpd)
        elif cpd.is_real and name in observed and not unknown and not others and cpd.closed_form.has_density:
            engine.policy.check_memory(np.prod(shape := network.shape(cpd.discrete_parents), dtype=float))
            logs = cpd.log_density(network, {**grid(cpd.discrete_parents, shape), **observed}, observed[name])
            scaled = np.exp(logs - np.nan_to_num(logs.max()))
            likelihoods.append((cpd.discrete_parents, np.broadcast_to(scaled, shape)))
        elif (exact := cpd.with_observed(network, observed)) is None:
            what = "is not a normal with a linear mean" if cpd.is_real else f"depends on the real {clipped(unknown[0])}"
            mend = "declare the real variable `in bins [CUT, ...]`, or give its value in `decide` or `voi`"
            raise BnError(f"{clipped(name)} {what}, so the expected utilities have no exact values", mend)
        elif exact.is_real:
            normals[name] = exact
        else:
            factors += exact.factors(network)
    means: dict[str, Factor] = {}
    wanted = {term.real for term in terms if term.real}
    for group in _groups(normals, observed):
        switches = tuple({parent: None for name in group for parent in normals[name].discrete_parents})
        inputs = {
            parent: observed[parent] for name in group for parent in normals[name].real_parents if parent not in group
        }
        # The switches are uniform here, so their posterior is the likelihood of the group.
        part = Engine(detached(network, {name: normals[name] for name in group}, inputs), engine.policy)
        imposed = [Observed("", name, value, intervened=True) for name, value in inputs.items()]
        findings = [Observed(f"{name}={observed[name]:g}", name, observed[name]) for name in group if name in observed]
        if findings:
            likelihoods.append((switches, posteriors.joint(part, switches, [*findings, *imposed])))
        for name in wanted.intersection(group):
            means[name] = (
                switches,
                np.nan_to_num(posteriors.mixture(part, name, switches, [*findings, *imposed]).mean),
            )
    return factors, likelihoods, [_times(term, means[term.real]) if term.real else term for term in terms]


def _groups(normals: Mapping[str, CPD], observed: Mapping[str, float]) -> list[list[str]]:
    """The real variables that depend on each other, given all the discrete ones."""
    edges = ((name, one) for name, cpd in normals.items() for one in cpd.children + cpd.real_parents)
    links = [(name, one) for name, one in edges if one not in observed or one in normals[name].children]
    places = {name: at for at, name in enumerate(normals)}
    return [sorted(group & places.keys(), key=places.__getitem__) for group in components(normals, links)]


def _times(term: UtilityTerm, mean: Factor) -> UtilityTerm:
    switches, means = mean
    names = tuple(dict.fromkeys(term.variables + switches))
    return UtilityTerm(names, aligned(term.values, term.variables, names) * aligned(means, switches, names))
