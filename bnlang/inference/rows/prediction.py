"""Posteriors and likelihoods for many rows at once.

Columns hold states' indices, with -1 for a missing cell, or floats, with NaN. A variable with no column is unobserved.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from bnlang.errors import ImpossibleEvidence
from bnlang.inference.answers.distributions import joint
from bnlang.inference.cases.possibility import support
from bnlang.inference.engine import Engine
from bnlang.inference.evidence import Evidence
from bnlang.inference.lowering import Lowered
from bnlang.inference.planning.pruning import ancestry, connected
from bnlang.inference.rows.batches import Batch, Pattern, by_symbol
from bnlang.inference.rows.chunks import Chunk, Columns


def posteriors(engine: Engine, target: str, columns: Columns, count: int) -> np.ndarray:
    """(rows, states). The target's own column is no evidence."""
    symbol = engine.lowered.symbols[target]
    cells = by_symbol(engine.lowered, columns)
    cells.pop(symbol, None)
    if count == 1:
        with suppress(ImpossibleEvidence):  # the batch will say which row
            return joint(engine, symbol, _as_evidence(engine.lowered, cells))[None]
    found = np.empty((count, engine.lowered.sizes[symbol]))

    def finish(chunk: Chunk, rows: slice) -> None:
        values = chunk.result
        if chunk.arithmetic.in_logs:
            largest = values.max(0)
            require_possible(largest, rows)
            values = np.exp(values - largest)
        np.divide(values, values.sum(0), out=found[rows].T)

    if count:
        list(_batch(engine, symbol, cells, count).map(cells, count, finish))
    return found


def log_likelihoods(engine: Engine, columns: Columns, count: int) -> np.ndarray:
    cells = by_symbol(engine.lowered, columns)
    if not count:
        return np.zeros(0)
    return np.concatenate(list(_batch(engine, "", cells, count).map(cells, count, lambda chunk, _: chunk.row_logs())))


def require_possible(logs: np.ndarray, rows: slice) -> None:
    if logs.min() == -np.inf:
        error = ImpossibleEvidence("this row is impossible: the model gives it probability 0")
        error.row = rows.start + int(logs.argmin())
        raise error


def _as_evidence(lowered: Lowered, cells: Columns) -> Evidence:
    """One row is quicker as a plain question, which slices its tables and gathers nothing."""
    states, values = {}, {}
    for symbol, column in cells.items():
        cell = column.item()
        if symbol in lowered.reals:
            if cell == cell:
                values[symbol] = cell
        elif cell >= 0 and symbol in lowered.sizes:
            states[symbol] = cell
    return Evidence(states, values)


def _batch(engine: Engine, target: str, cells: Columns, count: int) -> Batch:
    lowered = engine.lowered
    pattern = Pattern.of(lowered, cells)
    scale = 4 ** ((count.bit_length() + 1) // 2)  # batches of about the same size share a plan
    key = Batch, target, pattern, scale
    if batch := engine.compiled.get(key):
        return batch
    mentioned = "".join(pattern)
    others = ancestry(lowered, target + mentioned)
    if target:
        owners = connected(lowered, target, set(pattern.complete), others)
        doubtful = [variable for variable in mentioned if variable in others and variable in lowered.excluded_states]
        owners += "".join(sorted(support(lowered, doubtful, pattern.complete)))
    else:
        owners = "".join(sorted(others))
    batch = Batch(engine, owners, pattern, target, scale // 2)
    return engine.keep(key, batch, batch.size)
