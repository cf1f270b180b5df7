"""What every writer needs first: full tables, and names that its format can hold."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnlang.errors import BnError, clipped, listing
from bnlang.formats.draft import NO_NAME
from bnlang.network import DiscreteTable, Kind, Network, Variable

_SIGNS = {"<=": "le", ">=": "ge", "<": "lt", ">": "gt", "..": "_to_", "-": "minus", "+": "_plus"}
_SIGN = re.compile(r"[<>]=?|\.\.|(?<!\w)-(?=[\d.])|\+")
_MOST_LISTED = 40


class Writer(NamedTuple):
    title: str
    lines: Callable[[Network], Iterator[str]]  # of a network from `exported`
    name: str | None = None  # a pattern for the names of variables that the format holds; None if it has no names
    state: str | None = None


def exported(network: Network, writer: Writer) -> tuple[Network, list[str]]:
    """The network as the format will hold it, and a warning for each way in which that differs."""
    _check(network, writer.title)
    names = dict(zip(network.variables, _spelled(list(network.variables), writer.name, "v")))
    variables, tables = {}, {}
    for old, new in names.items():
        variables[new] = Variable(new, Kind.DISCRETE, _spelled(network.variables[old].states, writer.state, "s"))
        parents = tuple(names[parent] for parent in network.parents[old])
        tables[new] = DiscreteTable((new,), parents, network.probabilities(old))
    (name,) = _spelled([network.name or NO_NAME], writer.name, "n")
    held = Network(variables, {child: table.parents for child, table in tables.items()}, tables, name=name)
    return held, list(_warnings(network, held, writer))


def rows(network: Network, name: str, separator: str = " ") -> Iterator[str]:
    """A table's rows, the last parent fastest, in the fewest digits that keep every bit."""
    values = network.probabilities(name)
    table = values.reshape(-1, values.shape[-1])
    for chunk in np.array_split(table, 1 + table.size // 2**16):
        yield from (separator.join(map(repr, row)) for row in chunk.tolist())


def _check(network: Network, title: str) -> None:
    if not network.variables:
        raise BnError(f"{title} cannot hold a model with no variables")
    if real := [name for name, variable in network.variables.items() if variable.is_real]:
        mend = "declare them `in bins` and learn again, or keep the model as .bn"
        raise BnError(f"{title} cannot hold real variables: {listing(real)}", mend)
    network.require_tables()


def _spelled(names: Sequence[str], allowed: str | None, prefix: str) -> tuple[str, ...]:
    """Names that fit stay. The others become identifiers, numbered if need be, that no other name has."""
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


def _warnings(network: Network, held: Network, writer: Writer) -> Iterator[str]:
    pairs = list(zip(network.variables.values(), held.variables.values()))
    changes = [(old.name, new.name) for old, new in pairs]
    if writer.name is None:
        lead = f"{writer.title} has no names, so states are numbered from 0 in their order, and so are the variables"
    else:
        lead = f"{writer.title} cannot hold some names, which are changed"
        changes.append((f"network {network.name or NO_NAME}", f"network {held.name}"))
        for old, new in pairs:
            states = zip(old.states, new.states)
            changes += [(f"{old.name}={was}", f"{new.name}={now}") for was, now in states if was != now]
    changed = [f"{clipped(was)} -> {now}" for was, now in changes if was != now]
    if changed or (writer.name is None and any(old.states != new.states for old, new in pairs)):
        yield f"{lead}: {listing(changed, _MOST_LISTED)}".removesuffix(": ")
    if binned := [old.name for old, _ in pairs if old.kind is Kind.BINS]:
        yield f"{writer.title} has no bins, so these take their states and no longer numbers: {listing(binned)}"
    if network.losses:
        yield f"{writer.title} has no loss blocks, so these are left out: {listing(network.losses)}"
