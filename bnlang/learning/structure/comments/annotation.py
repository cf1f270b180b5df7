"""The comments that explain a discovered model."""

from __future__ import annotations

from collections.abc import Mapping

from bnlang.errors import listing
from bnlang.learning.structure.comments.equivalence import Edge, reversible
from bnlang.learning.structure.comments.strengths import strengths
from bnlang.learning.structure.constraints import Constraints
from bnlang.learning.structure.options import CLASSIFIERS, Search
from bnlang.learning.structure.sample import Sample
from bnlang.network import Network

_EITHER_WAY = "either direction"
_MOST_LISTED = 1000


def edge_notes(network: Network, search: Search, constraints: Constraints, sample: Sample | None) -> dict[Edge, str]:
    """Each edge's strength, and whether it was required or could as well be reversed."""

    def may_reverse(parent: str, child: str) -> bool:
        by_method = search.method in CLASSIFIERS and parent == search.target
        given = by_method or parent in constraints.required(child) or len(network.tables[child].children) > 1
        return not given and constraints.allows(network.variables[child], network.variables[parent])

    undecided = reversible(network, may_reverse)
    columns = {column.variable.name: column for column in sample.columns} if sample else {}
    found = {}
    for child in network.variables:
        bits = strengths(network, child, columns, sample.weights if sample else None)
        for parent in network.tables[child].parents:
            remarks = [f"{bits[parent]:.4f} bits"] if parent in bits else []
            if parent in constraints.required(child):
                remarks.append("required")
            elif (parent, child) in undecided:
                remarks.append(_EITHER_WAY)
            found[parent, child] = ", ".join(remarks)
    return found


def heading(search: Search, sample: Sample | None, notes: Mapping[Edge, str], left_out: Mapping[str, str]) -> list[str]:
    options = {"method": search.method, "target": search.target, "score": search.score}
    lines = [f"Discovered from data: {', '.join(f'{key} {value}' for key, value in options.items() if value)}."]
    if sample and sample.rows < sample.drawn_from:
        lines.append(f"The edges come from {sample.rows:,} of the {sample.drawn_from:,} rows, and the tables from all.")
    if notes:
        lines.append("An edge's bits are what the parent tells about the child in a row, beyond the other parents.")
    if search.method in CLASSIFIERS:
        lines.append(f"Edges point away from {search.target} by the method's design, not as a finding.")
    if any(note.endswith(_EITHER_WAY) for note in notes.values()):
        lines.append(f"Where an edge says `{_EITHER_WAY}`, the data cannot tell which way it points.")
    reasons: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        reasons.setdefault(reason, []).append(name)
    return lines + [f"Left out ({reason}): {listing(names, _MOST_LISTED)}" for reason, names in reasons.items()]
