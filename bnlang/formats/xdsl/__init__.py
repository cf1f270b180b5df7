"""XDSL, the XML format of GeNIe and SMILE."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.labels import NUMBER, normal_name
from bnlang.core.probabilities import bad_rows, check_table_size, rescaled
from bnlang.cpds.terms.noisy_max import NoisyMaxCPD
from bnlang.cpds.terms.noisy_or import NoisyOrCPD
from bnlang.errors import Place, clipped, listing
from bnlang.formats.common import xmlfile
from bnlang.formats.common.cpts import ROUNDING, CPTError, Family, RawCPT, shape
from bnlang.formats.common.importing import Importer, Levels
from bnlang.formats.common.xmlfile import Element
from bnlang.formats.xdsl.equation_nodes import EquationNodes
from bnlang.formats.xdsl.temporal_plate import TemporalPlate
from bnlang.formats.xdsl.writer import WRITER
from bnlang.system.reporting import notes

__all__ = ["WRITER", "read"]

_LAST_KNOWN_AGRUM = (3, 3, 1)


def read(text: str, file: str) -> Network:
    root = xmlfile.parse(text, file, "smile")
    importer = Importer(file, partial(Place, file))
    importer.name = root.attributes.get("id", "")
    nodes = [node for group in root.all("nodes") for node in group.children]
    is_dynamic = any("dynamic" in node.attributes for node in nodes) or any(one.children for one in root.all("dynamic"))
    plate = TemporalPlate(root, nodes, importer) if is_dynamic else None
    agrum_version = _agrum_version(root)
    decoders: dict[str, tuple[Callable[..., RawCPT | CPD], str]] = {  # each with the element that holds its numbers
        "cpt": (partial(_cpt, agrum_version), "probabilities"),
        "deterministic": (_deterministic, "resultingstates"),
        "noisymax": (_noisy_max, "parameters"),
    }
    equations = EquationNodes(nodes, importer)
    sums: dict[str, Element] = {}
    for node in plate.unrolled_nodes() if plate else nodes:
        name, states = node.attributes.get("id", ""), [state.attributes.get("id", "") for state in node.all("state")]
        parents = node.text("parents").split()
        if node.tag == "equation":
            equations.add(name, parents, node.line)
            continue
        parents = [*map(equations.as_parent, parents)] if equations.nodes else parents
        if node.tag == "decision":
            importer.add_decision(name, states, node.line, Levels())
            importer.add_cpd(name, parents, None, node.line)
        elif node.tag == "utility":
            importer.add_utility(name, node.line)
            importer.add_cpd(name, parents, node.words("utilities").child_fastest, node.line)
        elif node.tag == "mau":
            sums[normal_name(name)] = node
        elif node.tag not in decoders:
            importer.refuse(name, f"is a node of the kind <{clipped(node.tag)}>", node.line)
        else:
            decode, numbers = decoders[node.tag]
            filled = partial(decode, node) if node.text(numbers) else None
            importer.add_variable(name, states, node.line, Levels())
            importer.add_cpd(name, parents, filled, node.line, is_full_table=node.tag != "noisymax")
    _describe(root, {node.attributes.get("id", "") for node in nodes if node.tag != "mau"}, importer)
    equations.check_bounds(root)
    _weigh_utilities(sums, importer)
    network = importer.build()
    if plate:
        network = plate.with_time(network)
    if equations.nodes:
        network = equations.define(network)
    if agrum_version is not None and any(len(parents) > 1 for parents in network.parents.values()):
        notes.warning(f"{file} is read in pyAgrum's order, the first parent fastest, since pyAgrum wrote it")
    return network


def _describe(root: Element, names: set[str], importer: Importer) -> None:
    """Titles and notes are kept with the layout, where nodes may lie in submodels."""
    pending = [genie for extension in root.all("extensions") for genie in extension.all("genie")]
    while pending:
        part = pending.pop()
        pending += part.all("node", "submodel")
        note = re.sub(r"\\([n\\])", lambda escape: escape[1].replace("n", "\n"), part.text("comment"))
        if part.tag == "genie":
            importer.describe(None, part.attributes.get("name", ""), note)
        elif part.tag == "node" and part.attributes.get("id") in names:
            importer.describe(part.attributes["id"], part.text("name"), note)


def _weigh_utilities(sums: dict[str, Element], importer: Importer) -> None:
    """Here utilities just add up, so each is multiplied by its weight in GeNIe's multi-attribute utility nodes."""
    shares = {name: Counter({name: 1.0}) for name, role in importer.roles.items() if role == "utility"}
    totals = dict.fromkeys(shares)  # those that are no part of another
    for name, node in sums.items():  # GeNIe writes parents first
        parents, weights = [*map(normal_name, node.text("parents").split())], node.text("weights").split()
        is_sum = len(weights) == len(parents) and all(map(NUMBER.fullmatch, weights)) and not node.all("expression")
        if not (is_sum and all(parent in shares for parent in parents)):
            return importer.refuse(name, "is not a weighted sum of utilities", node.line, "make it one utility table")
        shares[name], totals[name] = Counter(), None
        for parent, weight in zip(parents, weights):
            shares[name].update({utility: float(weight) * share for utility, share in shares[parent].items()})
            totals.pop(parent, None)
    if sums and len(totals) > 1:
        cause = f"is not the only total of the utilities: these are {listing(totals)}"
        importer.refuse(name, cause, node.line, "make them all parents of one multi-attribute utility node")
    elif sums:
        importer.weights = dict(shares[name])
        if weighted := [utility for utility, weight in shares[name].items() if weight != 1]:
            notes.info(f"these utilities are multiplied by their weights in {clipped(name)}: {listing(weighted)}")
    return None


def _agrum_version(root: Element) -> tuple[int, ...] | None:
    """The version of aGrUM, if that wrote the file."""
    apps = [genie.attributes.get("app", "") for extension in root.all("extensions") for genie in extension.all("genie")]
    return next((tuple(map(int, re.findall("[0-9]{1,9}", app)[:3])) for app in apps if "aGrUM" in app), None)


def _cpt(agrum_version: tuple[int, ...] | None, node: Element, family: Family) -> RawCPT:
    words = node.words("probabilities")
    if agrum_version is None or len(family) < 3:
        return words.child_fastest(family)
    if agrum_version > _LAST_KNOWN_AGRUM:
        cause = "is in an unknown order: aGrUM up to 3.3.1 reverses the parents in XDSL, and a later one wrote this"
        raise CPTError(cause, node.line, "have pyAgrum save it as BIF")
    return words.first_parent_fastest(family)


def _deterministic(node: Element, family: Family) -> RawCPT:
    return node.words("resultingstates").deterministic(family, family[-1].index)


def _noisy_max(node: Element, family: Family) -> NoisyMaxCPD:
    """GeNIe lists the child's strongest state first."""
    *causes, leak = (rows[:, ::-1] for rows in _effects(node, family))
    names, levels = tuple(variable.name for variable in family), len(family[-1].states)
    check_table_size(names[-1], [sum(map(len, causes)), levels, levels])
    return (NoisyOrCPD if levels == 2 else NoisyMaxCPD)(names[-1:], names[:-1], tuple(causes), leak[0], True)


def _effects(node: Element, family: Family) -> list[np.ndarray]:
    """For each parent, the child's distribution if that parent acted alone: (its states, the child's).

    The last item is the leak, as one row. GeNIe stores these "net" parameters, which leave the leak out (Díez 1993).
    """
    sizes, width = shape(family[:-1]), len(family[-1].states)
    words = node.words("parameters")
    numbers = words.numbers()
    if len(numbers) != (sum(sizes) + 1) * width:
        cause = f"needs {(sum(sizes) + 1) * width:,} parameters, and has {len(numbers):,}"
        raise CPTError(cause, words.at, "that is a row for each state of each parent, and one for the leak")
    parameters = np.reshape(numbers, (-1, width))
    if (bad := bad_rows(parameters, ROUNDING)).any():
        row = int(bad.argmax())
        raise CPTError(f"has parameters that are no distribution, in row {row + 1}", words.position(row * width))
    *blocks, leak = np.split(rescaled(parameters).clip(max=1), list(accumulate(sizes)))
    return [*(block[np.argsort(owners)] for block, owners in zip(blocks, _strengths(node, sizes))), leak]


def _strengths(node: Element, sizes: list[int]) -> list[np.ndarray]:
    """For each parent, the index of the state that each of its rows of parameters is for."""
    if not node.all("strengths"):
        return [np.arange(size) for size in sizes]
    words = node.words("strengths")
    *orders, rest = np.split(np.array(words.numbers()), list(accumulate(sizes)))
    if rest.size or any(sorted(order) != list(range(size)) for order, size in zip(orders, sizes)):
        raise CPTError("needs <strengths> that list each parent's states once, by their indices", words.at)
    return orders
