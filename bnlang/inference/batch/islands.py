"""The E-step for a wide table of discrete columns, in which a row's gaps are far apart.

A row's missing cells are independent unless tables link them, so they fall into connected components: its islands.
Those of few joint states are enumerated, for many rows at once. The others are eliminated, a row at a time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from bnlang.inference.batch.chunks import Columns, require_possible
from bnlang.inference.elimination import Elimination
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.execution.underflow import log_sum, logs_of
from bnlang.inference.planning.planner import Goal
from bnlang.system.reporting import progress

_ENUMERATED = 256  # joint states
_TERMS_AT_ONCE = 2**16
_TERM_WORK, _STATE_WORK, _ELIMINATED_WORK = 40, 20, 30_000  # for each term: found; in each joint state; or in a plan


class Islands:
    """A term is one table in one row, and its place is that of its entry among all the tables laid end to end."""

    def __init__(self, engine: Engine, cells: Columns, count: int) -> None:
        self._engine, lowered = engine, engine.lowered
        self._owners = list(lowered.ranks)
        factors = [lowered.factors[owner] for owner in self._owners]
        self._starts = np.cumsum([0, *(values.size for _, values in factors)])
        self._sizes = np.array([values.shape[-1] for _, values in factors])
        self._is_childless = np.array([not lowered.children[owner] for owner in self._owners])
        self._codes = np.array([cells.get(owner, np.full(count, -1, np.int8)) for owner in self._owners])
        tables, members, strides = zip(
            *[
                (table, lowered.ranks[member], np.prod(values.shape[axis + 1 :], dtype=int))
                for table, (family, values) in enumerate(factors)
                for axis, member in enumerate(family)
            ]
        )
        self._strides = csr_array((strides, (tables, members))).tocsc()
        self._rows_at_once = max(_TERMS_AT_ONCE // len(factors), 1)

    @property
    def row_work(self) -> float:
        """For a typical row, if no island is wide."""
        codes = self._codes[:, :: -(-self._codes.shape[1] // self._rows_at_once)]
        sets = self._in(codes)
        work = (_ELIMINATED_WORK * len(terms) if at is None else _STATE_WORK * at.size for terms, _, at in sets)
        return _TERM_WORK * len(codes) + sum(work) / codes.shape[1]

    def expected(self, weights: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Each row's log-likelihood under the engine's factors as they now are, and each factor's expected counts."""
        engine = self._engine.with_policy()  # which knows nothing of their earlier numbers
        factors = [engine.lowered.factors[owner][1] for owner in self._owners]
        entries, row_logs = logs_of(np.concatenate(factors, None)), np.zeros(len(weights))
        counts = np.zeros(len(entries))
        parts = zip(self._owners, factors, np.split(counts, self._starts[1:-1]))
        sums = {owner: part.reshape(values.shape) for owner, values, part in parts}
        with progress("rows", len(weights), " rows") as advance:
            for start in range(0, len(weights), self._rows_at_once):
                codes, left = self._codes[:, start : start + self._rows_at_once], defaultdict(list)
                for terms, islands, places in self._in(codes):
                    tables, rows = np.divmod(terms, codes.shape[1])
                    rows += start
                    if places is None:
                        for row, table in zip(rows.tolist(), tables.tolist()):
                            left[row].append(self._owners[table])
                    elif islands is None:
                        np.add.at(row_logs, rows, entries[places])
                        np.add.at(counts, places, weights[rows])
                    else:
                        _, firsts, own = np.unique(islands, return_index=True, return_inverse=True)
                        logs = csr_array((np.ones(len(own)), (own, np.arange(len(own))))) @ entries[places]
                        totals = log_sum(logs, 1)
                        np.add.at(row_logs, rows[firsts], totals)
                        shares = np.exp(logs - np.maximum(totals, -1e300)[:, None]) * weights[rows[firsts], None]
                        np.add.at(counts, places.ravel(), shares[own].ravel())
                for row, owners in left.items():
                    row_logs[row] += self._eliminate(engine, "".join(owners), row, weights[row], sums)
                advance(codes.shape[1])
        require_possible(row_logs, 0)
        return row_logs, sums

    def _in(self, codes: np.ndarray) -> Iterator[tuple[np.ndarray, Any, Any]]:
        """Sets of these rows' terms, with the island of each, and its place in each of that island's joint states.

        A term with no gap has no island, and one of a large island has no places.
        """
        is_barren = (codes < 0) & self._is_childless[:, None]  # such a term sums to 1
        places = (self._starts[:-1, None] + self._strides @ np.maximum(codes, 0)).ravel()
        variables, rows = np.nonzero((codes < 0) & ~is_barren)  # the gaps
        links = self._strides[:, variables].tocoo()
        linked = links.row.astype(int) * codes.shape[1] + rows[links.col]
        kept = ~is_barren.ravel()[linked]
        terms, at = np.unique(linked[kept], return_inverse=True)
        is_complete = ~is_barren.ravel()
        is_complete[terms] = False
        yield np.flatnonzero(is_complete), None, places[is_complete]
        if not len(terms):
            return
        strides = csr_array((links.data[kept], (at, links.col[kept])))  # (terms, gaps)
        _, islands = connected_components(strides.T @ strides, directed=False)
        term_islands, sizes = islands[strides.indices[strides.indptr[:-1]]], self._sizes[variables]
        joint, radices = np.ones(len(islands), int), np.zeros(len(islands), int)
        for gap, (island, size) in enumerate(zip(islands.tolist(), sizes.tolist())):
            radices[gap] = joint[island]
            joint[island] = min(joint[island] * size, _ENUMERATED + 1)
        for states in np.unique(joint[islands]):
            own, gaps = joint[term_islands] == states, joint[islands] == states
            if states > _ENUMERATED:
                yield terms[own], term_islands[own], None
            else:
                chosen = np.arange(states) // radices[gaps, None] % sizes[gaps, None]
                yield terms[own], term_islands[own], places[terms[own], None] + strides[own][:, gaps] @ chosen

    def _eliminate(self, engine: Engine, owners: str, row: int, weight: float, sums: dict[str, np.ndarray]) -> float:
        """Add to these tables' counts, and return the log of their product's total."""
        factors, ranks = [engine.lowered.factors[owner] for owner in owners], engine.lowered.ranks
        codes = {member: self._codes.item(ranks[member], row) for family, _ in factors for member in family}
        evidence = Evidence({member: code for member, code in codes.items() if code >= 0})
        solution = Elimination(engine, owners, evidence, Goal(posteriors=evidence.unobserved(factors))).solve(evidence)
        for (family, _), posterior in zip(factors, solution.posteriors):
            counts = sums[family[-1]][*[evidence.states.get(one, slice(None)) for one in family], ...]
            counts += weight * posterior.reshape(counts.shape)
        return solution.joint.log_total
