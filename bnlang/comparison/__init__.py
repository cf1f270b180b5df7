"""`diff`: what changed between two networks, and which answers moved. Parts are matched by name, never by position."""

from __future__ import annotations

from collections.abc import Sequence

from bnlang import inference
from bnlang.comparison import answers, rows, structure
from bnlang.queries import Query
from bnlang.render.changes import Changes


def compare(old: inference.Engine, new: inference.Engine, queries: Sequence[tuple[Query, Query]]) -> Changes:
    """`queries` holds each question as checked against the old network and against the new."""
    networks = old.network, new.network
    return Changes(
        variables=structure.edits(*map(structure.variables, networks)),
        edges=structure.edits(*map(structure.edges, networks)),
        statements=structure.edits(*map(structure.statements, networks)),
        tables=rows.table_changes(*networks),
        marginals=answers.marginal_moves(old, new),
        queries=answers.query_moves(old, new, queries),
    )
