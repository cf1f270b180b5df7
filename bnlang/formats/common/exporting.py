"""What the writers share: full tables, names that the format can hold, and a report of what that changed."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnlang.core import CPD, Kind, Network, Variable
from bnlang.core.probabilities import check_table_size
from bnlang.core.variables import NO_DESCRIPTION, Description, printable
from bnlang.cpds import TabularCPD
from bnlang.errors import BnError, TooLarge, clipped, listing
from bnlang.formats.common.importing import NO_NAME
from bnlang.inference.decisions.no_forgetting import remembered, unlinked_decisions, with_arrows
from bnlang.system import files
from bnlang.system.reporting import notes

_SIGNS = {"<=": "le", ">=": "ge", "<": "lt", ">": "gt", "..": "_to_", "-": "minus", "+": "_plus"}
_SIGN = re.compile(r"[<>]=?|\.\.|(?<!\w)-(?=[\d.])|\+")
_MAX_LISTED = 40


def _refuse_time(network: Network, path: files.FilePath) -> None:
    cause = "this model has time, and so no end, which this format cannot hold"
    raise BnError(cause, "write .xdsl, give its ranges an end, or in Python save `model.unrolled(LAST)`")


class Writer(NamedTuple):
    """How to write one format."""

    title: str
    lines: Callable[[Network], Iterator[str]]  # is given a network with only legal names, each with a description
    legal_name: str | None = None  # a pattern for variables' names. None if the format numbers them instead
    legal_state: str | None = None
    holds: Callable[[CPD], bool] = lambda cpd: False  # whether the format has a CPD's kind, so that it is not expanded
    has_decisions: bool = False
    write_with_time: Callable[[Network, files.FilePath], None] = _refuse_time

    def write(self, network: Network, path: files.FilePath) -> None:
        """Write a whole file or none, and then report whatever the format changed or left out."""
        _check_exportable(network, self)
        exported = _exported(_with_memory(network), self)
        with files.writing(path) as file:
            length = 0
            for line in self.lines(exported):
                length += file.write(f"{line}\n".encode())
                _check_length(length)
        _report_renaming(network, exported, self)
        _report_omissions(network, self)


def rows(network: Network, name: str, separator: str = " ") -> Iterator[str]:
    """A table's rows, the last parent fastest, in the fewest digits that read back as the same floats."""
    cpd = network.tables[name]
    values = cpd.labelled_arrays(network)[name].values if cpd.role == "utility" else network.probabilities(name)
    table = values.reshape(-1, values.shape[-1])
    for chunk in np.array_split(table, 1 + table.size // 2**16):
        yield from (separator.join(map(repr, row)) for row in chunk.tolist())


def _check_exportable(network: Network, writer: Writer) -> None:
    title = writer.title
    if not network.variables:
        raise BnError(f"{title} cannot hold a model with no variables")
    if (diagram := network.decisions + network.utilities) and not writer.has_decisions:
        raise BnError(
            f"{title} cannot hold decisions and utilities: {listing(diagram)}", "write .xdsl, .net or .bifxml"
        )
    if formulas := [name for name in network.utilities if not network.tables[name].labelled_arrays(network)]:
        cause = f"{title} holds utilities only as tables, and these are too wide or have real parents"
        raise BnError(f"{cause}: {listing(formulas)}", "keep the model as .bn")
    if real := [name for name, variable in network.variables.items() if variable.is_real and name not in diagram]:
        mend = "declare them `in bins` and learn again, or keep the model as .bn"
        raise BnError(f"{title} cannot hold real variables: {listing(real)}", mend)
    if network.texts:
        raise BnError(f"{title} cannot hold free text: {listing(network.texts)}", "keep the model as .bn")
    network.require_tables()
    full = (child for child in network.variables if not _is_kept(network.tables[child], writer))
    shapes = {child: network.shape((*network.parents[child], child)) for child in full}
    for child, shape in shapes.items():
        check_table_size(child, shape)
    _check_length(len("0.0 ") * sum(map(math.prod, shapes.values())))  # a lower bound, before any CPD is expanded


def _is_kept(cpd: CPD, writer: Writer) -> bool:
    return cpd.role != "chance" or writer.holds(cpd)


def _with_memory(network: Network) -> Network:
    """With arrows for the order of the decisions and for what they remember, which other tools do not assume."""
    added = remembered(network)
    for first, then in unlinked_decisions(network):
        added[then] = list(dict.fromkeys([*added.get(then, ()), first]))
    if not added:
        return network
    arrows = [f"{clipped(parent)} -> {clipped(child)}" for child in added for parent in added[child]]
    notes.info(f"arrows are added for what decisions remember: {listing(arrows)}")
    return with_arrows(network, added)


def _check_length(length: int) -> None:
    if length > files.MAX_MODEL_BYTES:
        raise TooLarge("written in full, the tables would pass the 256 MB that a model file may hold", "keep it as .bn")


def _exported(network: Network, writer: Writer) -> Network:
    """The network as the format can hold it: full tables for the kinds that it lacks, and every name legal."""
    names = dict(zip(network.variables, _legal_names(list(network.variables), writer.legal_name, "v")))
    variables, tables = {}, dict[str, CPD]()
    for old, new in names.items():
        states = () if network.tables[old].role == "utility" else network.variables[old].states
        variables[new] = Variable(new, Kind.DISCRETE, _legal_names(states, writer.legal_state, "s"))
        parents = tuple(names[parent] for parent in network.parents[old])
        cpd = network.tables[old]
        tables[new] = cpd.renamed(names) if _is_kept(cpd, writer) else TabularCPD((new,), parents, cpd.table(network))
    (name,) = _legal_names([network.name or NO_NAME], writer.legal_name, "n")
    described = {new: network.descriptions.get(old, NO_DESCRIPTION) for old, new in [(None, None), *names.items()]}
    descriptions = {new: Description(*map(printable, one)) if any(one) else one for new, one in described.items()}
    edges = {child: table.parents for child, table in tables.items()}
    return Network(variables, edges, tables, name=name, descriptions=descriptions)


def _legal_names(names: Sequence[str], allowed: str | None, prefix: str) -> tuple[str, ...]:
    """Legal names are kept. The others become identifiers, with a number added where two would be the same."""
    if allowed is None:
        return tuple(map(str, range(len(names))))
    fits = re.compile(allowed).fullmatch
    taken = set(filter(fits, names))
    repeats: Counter[str] = Counter()

    def renamed(name: str) -> str:
        stem = _identifier(name)
        new = stem = stem if stem[:1].isalpha() and fits(stem) else f"{prefix}_{stem}"
        while new in taken:
            repeats[stem] += 1
            new = f"{stem}_{repeats[stem] + 1}"
        taken.add(new)
        return new

    return tuple(name if fits(name) else renamed(name) for name in names)


def _identifier(name: str) -> str:
    """`Não` is `Nao`, `>=24` is `ge24`, and a letter outside ASCII is its code point."""
    plain = "".join(part for part in unicodedata.normalize("NFKD", name) if not unicodedata.combining(part))
    worded = _SIGN.sub(lambda sign: _SIGNS[sign[0]], plain)
    coded = re.sub(r"[^\W\x00-\x7f]", lambda letter: f"u{ord(letter[0]):04X}", worded)
    return re.sub(r"\W+", "_", coded, flags=re.ASCII).strip("_")


def _report_renaming(network: Network, exported: Network, writer: Writer) -> None:
    pairs = list(zip(network.variables.values(), exported.variables.values()))
    changes = [f"{clipped(old.name)} -> {new.name}" for old, new in pairs if old.name != new.name]
    if writer.legal_name is None:
        if network.variables != exported.variables:
            lead = f"{writer.title} has no names, so variables and states are numbered from 0, in their order"
            notes.warning(f"{lead}: {listing(changes, _MAX_LISTED)}" if changes else lead)
        return
    if network.name and network.name != exported.name:
        changes.insert(0, f"network {clipped(network.name)} -> {exported.name}")
    for old, new in pairs:
        states = zip(old.states, new.states)
        changes += [f"{clipped(old.name)}={clipped(was)} -> {now}" for was, now in states if was != now]
    if changes:
        notes.warning(f"{writer.title} cannot hold some names, which are changed: {listing(changes, _MAX_LISTED)}")


def _report_omissions(network: Network, writer: Writer) -> None:
    title, tables = writer.title, network.tables
    if binned := [name for name, variable in network.variables.items() if variable.kind is Kind.BINS]:
        notes.warning(f"{title} has no bins, so evidence on these must name a state, not a number: {listing(binned)}")
    if network.hidden:
        notes.warning(
            f"{title} cannot mark variables as hidden, so these go as ordinary ones: {listing(sorted(network.hidden))}"
        )
    if network.losses:
        notes.warning(f"{title} has no loss blocks, so these are left out: {listing(network.losses)}")
    plain = (name for name in network.variables if not _is_kept(tables[name], writer))
    if expanded := [name for name in plain if tables[name].cases or tables[name].listing(network)]:
        notes.info(f"these are written as full tables of probabilities: {listing(expanded)}")
