"""Writing XDSL, with a layout for GeNIe to show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from html import escape

import numpy as np

from bnlang.core import CPD, Network
from bnlang.cpds.terms.noisy_max import strongest_first
from bnlang.formats.common import xmlfile
from bnlang.formats.common.exporting import Writer, rows
from bnlang.formats.xdsl import time_slice
from bnlang.system import files

Point = tuple[int, int]


def _write_with_time(network: Network, path: files.FilePath) -> None:
    folded = time_slice.folded(network)
    WRITER._replace(lines=partial(_lines, folded=folded)).write(folded.first_slice, path)
    time_slice.report_folding(network, folded.tables)


def _lines(network: Network, folded: time_slice.Folded | None = None) -> Iterator[str]:
    names = dict(zip(folded.first_slice.variables, network.variables)) if folded else {}  # as XDSL can hold them
    types = {names[name]: f' dynamic="{kind}"' for name, kind in folded.types.items()} if folded else {}
    yield f'{xmlfile.DECLARATION}\n<smile version="1.0" id="{network.name}" numsamples="10000">\n  <nodes>'
    for name in network.order:
        cpd = network.tables[name]
        noisy = strongest_first(cpd)
        tag = "noisymax" if noisy else cpd.role.replace("chance", "cpt")
        yield f'    <{tag} id="{name}"{types.get(name, "")}>'
        yield from (f'      <state id="{state}" />' for state in network.variables[name].states)
        if network.parents[name]:
            yield f"      <parents>{' '.join(network.parents[name])}</parents>"
        if noisy:
            yield from _noisy_max_lines(*noisy)
        elif tag != "decision":
            numbers = "utilities" if tag == "utility" else "probabilities"
            yield f"      <{numbers}>{' '.join(rows(network, name))}</{numbers}>"
        yield f"    </{tag}>"
    yield "  </nodes>"
    positions = _positions(network)
    if folded:
        yield from _temporal_lines(folded, names)
    title, note = network.descriptions[None]
    yield f'  <extensions>\n    <genie version="1.0" app="bnlang" name="{escape(title) or network.name}">'
    yield from _comment(note, "      ")
    if folded:
        positions, (right, bottom) = _around_plate(positions, {names[name]: one for name, one in folded.types.items()})
        yield f'      <plate leftwidth="{_PANEL}" rightwidth="{_PANEL}">0 0 {right} {bottom}</plate>'
    uses = Counter([*positions, *(network.descriptions[name].title for name in positions)])
    for name, (x, y) in positions.items():
        title, note = described = network.descriptions[name]
        if uses[title] > 1:  # pyAgrum takes titles for names, and refuses two that are the same
            title, note = "", str(described)
        yield f'      <node id="{name}">\n        <name>{escape(title, quote=False) or name}</name>\n        {_STYLE}'
        yield f"        <position>{x} {y} {x + 100} {y + 40}</position>"
        yield from _comment(note, "        ")
        yield "      </node>"
    yield "    </genie>\n  </extensions>\n</smile>"


def _comment(note: str, indent: str) -> list[str]:
    text = escape(note, quote=False).replace("\\", r"\\").replace("\n", r"\n")
    return [f"{indent}<comment>{text}</comment>"] if note else []


def _temporal_lines(folded: time_slice.Folded, names: dict[str, str]) -> Iterator[str]:
    yield f'  <dynamic numslices="{folded.slices}">'
    for child, order, parents, values in folded.tables:
        yield f'    <cpt id="{names[child]}" order="{order}">'
        yield f"      <parents>{' '.join(names[parent] for parent in parents)}</parents>"
        yield f"      <probabilities>{' '.join(map(repr, values.ravel().tolist()))}</probabilities>\n    </cpt>"
    yield "  </dynamic>"


def _is_noisy_max(cpd: CPD) -> bool:
    """GeNIe's has the strongest state first, and a state of each parent that is no cause."""
    noisy = strongest_first(cpd)
    return bool(noisy and cpd.parents and not any(own[:, :-1].any(1).all() for own in noisy[0]))


def _noisy_max_lines(effects: list[np.ndarray], leak: np.ndarray) -> Iterator[str]:
    orders = [np.argsort(~own[:, :-1].any(1), kind="stable") for own in effects]  # the causes first
    parameters = np.vstack([*(own[order] for own, order in zip(effects, orders)), leak])
    yield f"      <strengths>{' '.join(map(str, np.concatenate(orders)))}</strengths>"
    yield f"      <parameters>{' '.join(map(repr, parameters.ravel().tolist()))}</parameters>"


def _positions(network: Network) -> dict[str, Point]:
    """A layout with each node one row below its lowest parent. Without one, the nodes would lie on one spot."""
    positions: dict[str, Point] = {}
    lefts: dict[int, int] = {}
    for name in network.order:
        top = max((positions[parent][1] + 100 for parent in network.parents[name]), default=20)
        lefts[top] = lefts.get(top, -120) + 140
        positions[name] = lefts[top], top
    return positions


def _around_plate(positions: dict[str, Point], types: dict[str, str]) -> tuple[dict[str, Point], Point]:
    """GeNIe shows a node's type by its place: in the plate, in the panel at its right, or outside. Also its corner."""
    right, bottom = (max(point[axis] for point in positions.values()) + 140 for axis in (0, 1))
    terminal = [name for name in positions if types.get(name) == "terminal"]
    bottom = max(bottom, 60 * len(terminal) + 40)
    placed = {name: (x + _PANEL, y + (20 if name in types else bottom)) for name, (x, y) in positions.items()}
    placed |= {name: (right + _PANEL + 10, 40 + 60 * rank) for rank, name in enumerate(terminal)}
    return placed, (right + 2 * _PANEL, bottom)


_PANEL = 120  # the width of those at either side of the temporal plate
_STYLE = '<interior color="e5f6f7" /><outline color="000080" /><font color="000000" name="Arial" size="8" />'
_IDENTIFIER = "[A-Za-z][A-Za-z0-9_]*"
WRITER = Writer(
    "XDSL",
    _lines,
    legal_name=_IDENTIFIER,
    legal_state=_IDENTIFIER,
    holds=_is_noisy_max,
    has_decisions=True,
    write_with_time=_write_with_time,
)
