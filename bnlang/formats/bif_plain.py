"""A short cut for BIF as bnlearn, pgmpy, aGrUM and bnlang write it: bare names, and each row once, by its labels.

It only saves time. It gives up at anything else, any mistake included, and the grammar then reads or explains that.
"""

from __future__ import annotations

import math
import re
from itertools import product

import numpy as np

from bnlang.errors import BnError
from bnlang.formats.draft import network_name
from bnlang.formats.numbers import ROUNDING
from bnlang.network import DiscreteTable, Kind, Network, Table, Variable
from bnlang.network.tables import check_table_size, rescaled

_NAME, _STATE = r"[\w.-]++", r'[^\s,;(){}"]++'
_PROPERTIES = r'(?:property [^{}";\n]*+;\s*+)*+'

_NETWORK = re.compile(rf'\s*network ("?)({_NAME})\1 \{{\s*+{_PROPERTIES}\}}\s*+')
# The last choice in each of these takes whatever is left, as empty groups, so that no text is skipped.
_VARIABLE = re.compile(
    rf"variable ({_NAME}) \{{\s*+type discrete ?\[ ?[0-9]{{1,9}} ?\] \{{ ?({_STATE}(?:,{_STATE})*+) ?\}};"
    rf"\s*+{_PROPERTIES}\}}\s*+|(?s:.+)"
)
_TABLE = re.compile(rf"probability \( ?({_NAME})(?: \| ([\w.,-]++))? ?\) \{{\s*+([^}}]*+)\}}\s*+|(?s:.+)")
_ROW = re.compile(r"(?:\( ?([^ )]++) ?\)|table|default) ([0-9][-+.0-9eE, ]*+);\s*+|(?s:.+)")
_COMMENT = re.compile("//.*")


def read_plain(text: str) -> Network | None:
    if not text.isascii() or "/*" in text:
        return None
    text = (_COMMENT.sub("", text) if "//" in text else text).replace(", ", ",")
    try:
        return _network(text)
    except (BnError, KeyError, ValueError):
        return None


def _network(text: str) -> Network:
    header = _NETWORK.match(text)
    if not header:
        raise ValueError
    middle = text.index("\nprobability ", header.end()) + 1
    variables = _variables(_VARIABLE.findall(text, header.end(), middle))
    blocks = _TABLE.findall(text, middle)
    if len(blocks) != len(variables):
        raise ValueError
    known = _KnownRows()
    tables: dict[str, Table] = {child: _table(child, given, body, variables, known) for child, given, body in blocks}
    return Network(variables, {name: tables[name].parents for name in variables}, tables, name=network_name(header[2]))


def _variables(blocks: list[tuple[str, str]]) -> dict[str, Variable]:
    variables: dict[str, Variable] = {}
    checked: dict[str, tuple[str, ...]] = {}  # most variables share their states with others
    for name, listed in blocks:
        if not name or name in variables:
            raise ValueError
        if listed in checked:
            variables[name] = Variable(name, Kind.DISCRETE, checked[listed])
        else:
            variables[name] = Variable.discrete(name, listed.split(","))
            checked[listed] = variables[name].states
    return variables


class _KnownRows(dict[str, list[float]]):
    """Each distinct row is decoded and checked once: large networks repeat most of theirs."""

    def __init__(self) -> None:
        self.rounded: set[str] = set()

    def __missing__(self, text: str) -> list[float]:
        row = self[text] = [*map(float, text.split("," if "," in text else None))]
        error = abs(sum(row) - 1)
        if not error < ROUNDING or min(row) < 0:
            raise ValueError
        if error > 5e-16:
            self.rounded.add(text)
        return row


def _table(child: str, given: str, body: str, variables: dict[str, Variable], known: _KnownRows) -> DiscreteTable:
    parents = tuple(given.split(",")) if given else ()
    axes = [variables[parent].states for parent in parents]
    width = len(variables[child].states)
    shape = [*map(len, axes), width]
    check_table_size(child, shape)
    written = _ROW.findall(body)
    if len(written) * width != math.prod(shape) or len(set(parents)) != len(parents):
        raise ValueError
    by_labels = dict(written)
    numbers: list[float] = []
    for labels in product(*axes):
        row = known[by_labels[",".join(labels)]]
        if len(row) != width:
            raise ValueError
        numbers += row
    values = np.array(numbers).reshape(shape)
    return DiscreteTable(
        (child,), parents, values if known.rounded.isdisjoint(by_labels.values()) else rescaled(values)
    )
