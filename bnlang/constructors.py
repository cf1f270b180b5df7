"""The ways to make a model: from a file, text, arrays or data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bnlang import arguments, formats, language
from bnlang.arguments import Names
from bnlang.core import CPD, Network, Variable
from bnlang.core.labels import name_text
from bnlang.core.probabilities import bad_rows, check_table_size, rescaled
from bnlang.cpds import TabularCPD
from bnlang.errors import BnError, clipped, listing
from bnlang.model import Model
from bnlang.queries import REGISTRY
from bnlang.results.blocks import conditional
from bnlang.system import files
from bnlang.system.files import FilePath


def load(path: FilePath, *, encoding: str | None = None) -> Model:
    """Read a model in the format of its extension. `-` is standard input. The default encoding is UTF-8."""
    return read_model(path, encoding)


def read_model(path: FilePath, encoding: str | None, *, is_shared: bool = False) -> Model:
    """As `load`. An encoding that `is_shared` with other files, such as data, applies only if the model needs one."""
    file = files.STANDARD_INPUT if path == "-" else arguments.path(path)
    version = files.FileVersion(file)
    content, extension = files.read_bytes(file), files.extension(file)
    if encoding and is_shared and not formats.needs_encoding(content):
        encoding = None
    is_bn = extension and extension in files.TEXT_EXTENSIONS
    if not is_bn and (imported := formats.read(content, file, encoding)):
        return Model(imported, version=version)
    document = language.read_model(files.decode(content, file, encoding), file, REGISTRY)
    return Model(document.network, document, version=version)


def loads(text: str) -> Model:
    """Read a model from `.bn` text."""
    document = language.read_model(arguments.text(text, "a model"), registry=REGISTRY)
    return Model(document.network, document)


def from_arrays(
    states: Mapping[str, Sequence[object]],
    tables: Mapping[str, Any],
    parents: Mapping[str, Sequence[str]] | None = None,
    *,
    name: str | None = None,
) -> Model:
    """A discrete model without text. Each table has an axis for each of its variable's parents, and then its own."""
    return Model(replace(_network_of(states, tables, parents or {}), name=name))


def discover(
    data: Any,
    *,
    target: str | None = None,
    method: str | None = None,
    score: str | None = None,
    start: Model | FilePath | None = None,
    ignore: Names = (),
    forbid: Sequence[str | tuple[str, str]] | str = (),
    max_parents: int | None = None,
    level: float | None = None,
    bootstrap: int | None = None,
    alpha: float | None = None,
    bdeu: float | None = None,
    variance: str | None = None,
    **settings: Any,
) -> Model:
    """Find a structure in data, and learn its tables. With a `target` it is a classifier. Settings are `learn`'s."""
    from bnlang.learning.structure import discovery
    from bnlang.learning.structure.options import Search

    if start is not None and not isinstance(start, Model):
        start = read_model(start, settings.get("encoding"), is_shared=True)
    begun = Model(Network({}, {})) if start is None else start
    if begun.network.plates:
        raise BnError("discovery finds edges between plain variables, and this start model has indexed ones")
    ignored, forbidden = arguments.listed(ignore), arguments.listed(forbid)
    search = Search(target, method, score, ignored, forbidden, max_parents, level, bootstrap)
    network = arguments.with_estimators(begun.network, alpha, bdeu, variance)
    chosen = arguments.settings(settings)
    source, record = arguments.learning_source(data, settings), begun.how_learned()
    record.continue_weights(source, chosen)
    found = discovery.discover(source, network, search, chosen)
    record = replace(
        record.after_discovery(network, found.network, source, search, chosen), confidence=found.confidence
    )
    comments = {"heading": found.heading, "edge_notes": found.edge_notes}
    return begun.relearned(found.network, chosen.update, record, comments)


def _network_of(
    states: Mapping[str, Sequence[object]], tables: Mapping[str, Any], parents: Mapping[str, Sequence[str]]
) -> Network:
    variables = [Variable.discrete(name_text(name), arguments.listed(labels)) for name, labels in states.items()]
    by_name = {variable.name: variable for variable in variables}
    if len(by_name) < len(variables):
        raise BnError("two variables have the same name")
    bare = Network(by_name, dict.fromkeys(by_name, ()))
    edges = {bare.variable(child).name: arguments.names(bare, its) for child, its in parents.items()}
    network = replace(bare, parents={**bare.parents, **edges})
    given, cells = {network.variable(name).name: values for name, values in tables.items()}, 0
    for name in given:
        cells = check_table_size(name, network.shape((*network.parents[name], name)), cells)
    built = (_table(network, name, values) for name, values in given.items())
    return replace(network, tables={table.children[0]: table for table in built})


def _table(network: Network, name: str, given: Any) -> CPD:
    family = (*network.parents[name], name)
    shape = network.shape(family)
    values = _numbers(given, f"the table of {clipped(name)}")
    if values.shape != shape:
        cause = f"the table of {clipped(name)} has the shape {values.shape}, not {shape}"
        raise BnError(cause, f"give it an axis for each of {listing(family)}, in that order")
    for row in np.argwhere(bad_rows(values))[:1]:
        key = [f"{parent}={network.variables[parent].states[index]}" for parent, index in zip(family, row)]
        cause = f"P({conditional([name], key)}) is not a distribution: {listing(values[tuple(row)])}"
        raise BnError(cause, "probabilities lie in [0, 1] and sum to 1 along the last axis")
    return TabularCPD((name,), family[:-1], rescaled(values))


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        return np.array(values, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError):
        raise BnError(f"{what} is not an array of numbers") from None
