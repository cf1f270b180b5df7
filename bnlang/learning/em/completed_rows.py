"""Incomplete rows as weighted complete ones, for the CPDs that exact EM has no expected statistics for.

A row becomes every combination of its missing cells' states or, if those are many or real, a fixed sample of them.
Each completion is then weighted by its posterior probability: the method of weights (Ibrahim 1990).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnlang.core import CPD, Network
from bnlang.core.cpd.estimators import Columns, set_key
from bnlang.learning.em.e_step import ImpossibleRow
from bnlang.learning.missing import Rows, barren_cells, blank_cells

COMPLETIONS = 64  # of one row, at most
_WIDER = 1.5  # a normal is proposed with this times its sd, as the rest of the row may point to its tails
_CHUNK_CELLS = 2**21


class Completions(NamedTuple):
    """Barren cells stay missing."""

    rows: Rows  # the incomplete ones
    columns: dict[str, np.ndarray]
    origins: np.ndarray  # the row that each completes, rising
    log_proposal: np.ndarray  # the log of the number of times that each was expected to be proposed

    def weighted(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        """The rows' log-likelihood, and each row's weight shared out, given each completion's log-probability."""
        logs, starts = logs - self.log_proposal, np.flatnonzero(np.diff(self.origins, prepend=-1))
        largest = np.maximum.reduceat(logs, starts)
        for row in np.flatnonzero(largest == -np.inf)[:1]:
            raise ImpossibleRow({name: column[row] for name, column in self.rows.columns.items()})
        shares = np.exp(logs - largest[self.origins])
        totals, weights = np.add.reduceat(shares, starts), self.rows.weights
        return float(weights @ (largest + np.log(totals))), shares * (weights / totals)[self.origins]


def completions(proposal: Network, network: Network, block: Rows, seed: int) -> Iterator[Completions]:
    """The same on every call. Cells are drawn from their CPDs in `proposal`, and are barren or not in `network`."""
    generator, step = np.random.default_rng(seed), _CHUNK_CELLS // (COMPLETIONS * len(block.columns)) + 1
    for start in range(0, block.length, step):
        yield _completed(proposal, network, block.take(slice(start, start + step)), generator)


def needed_cells(network: Network, columns: Columns) -> dict[str, np.ndarray]:
    """A mask for each variable that has missing cells which are not barren."""
    blank = blank_cells(columns)
    barren = barren_cells(network, blank)
    masks = ((name, mask & ~barren[name] if name in barren else mask) for name, mask in blank.items())
    return {name: mask for name, mask in masks if mask.any()}


def _completed(proposal: Network, network: Network, rows: Rows, generator: np.random.Generator) -> Completions:
    needed, counts = needed_cells(network, rows.columns), np.ones(rows.length)
    for name, mask in needed.items():
        counts[mask] = np.minimum(counts[mask] * (len(network.variables[name].states) or np.inf), COMPLETIONS + 1)
    origins = np.arange(rows.length).repeat(np.minimum(counts, COMPLETIONS).astype(int))
    columns = {name: column[origins] for name, column in rows.columns.items()}
    is_drawn, numbers = (counts > COMPLETIONS)[origins], np.arange(len(origins)) - origins.searchsorted(origins)
    log_proposal = np.log(COMPLETIONS) * is_drawn
    for name in filter(needed.__contains__, proposal.order):
        cpd, states, is_blank = proposal.tables[name], len(network.variables[name].states), needed[name][origins]
        if states:
            columns[name] = columns[name].astype(np.int32)
            listed = is_blank & ~is_drawn
            numbers[listed], columns[name][listed] = np.divmod(numbers[listed], states)
        if (drawn := is_blank & is_drawn).any():
            given = {parent: columns[parent][drawn] for parent in proposal.parents[name]}
            columns[name][drawn], logs = _drawn(proposal, cpd, name, given, int(drawn.sum()), generator)
            log_proposal[drawn] += logs
    return Completions(rows, columns, origins, log_proposal)


def _drawn(
    network: Network, cpd: CPD, name: str, given: Columns, count: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | float]:
    """Values with their log-probabilities. Each row's draws are a Latin hypercube, so one cell is a quadrature."""
    strata = generator.permuted(np.tile(np.arange(COMPLETIONS), (count // COMPLETIONS, cpd.uniform_count, 1)), axis=-1)
    uniforms = ((strata + generator.uniform(1e-9, 1, strata.shape)) / COMPLETIONS).mT.reshape(count, cpd.uniform_count)
    if cpd.is_linear_gaussian:
        from scipy.special import ndtri

        (mean, sd), noise = _normal(network, cpd, name, given), ndtri(uniforms[:, 0])
        return mean + _WIDER * sd * noise, -0.5 * noise**2 - np.log(_WIDER * sd)
    if cpd.is_real:  # its CPD is not learned, so its density is the same in the proposal and in the network
        values = cpd.draw(network, given, uniforms)
        return values, cpd.log_density(network, given, values) if cpd.closed_form.has_density else 0.0
    table = np.broadcast_to(cpd.probabilities_given(network, given), (count, len(network.variables[name].states)))
    states = (table[:, :-1].cumsum(1) < uniforms[:, :1]).sum(1)
    return states, np.log(table[np.arange(count), states])


def log_probabilities(network: Network, columns: Columns) -> np.ndarray:
    """Of each completion, without its barren cells and those that were set, and up to a constant."""
    blank, total = blank_cells(columns), np.zeros(len(next(iter(columns.values()))))
    for name, cpd in network.tables.items():
        seen = ~blank[name] if name in blank else slice(None)
        if (is_set := columns.get(set_key(name))) is not None:
            seen = ~(is_set | blank.get(name, False))
        given, values = {parent: columns[parent][seen] for parent in network.parents[name]}, columns[name][seen]
        if cpd.is_linear_gaussian:
            mean, sd = _normal(network, cpd, name, given)
            total[seen] -= 0.5 * ((values - mean) / sd) ** 2 + np.log(sd)
        elif cpd.closed_form.has_density:
            total[seen] += cpd.log_density(network, given, values)
    return total


def _normal(network: Network, cpd: CPD, name: str, given: Columns) -> tuple[np.ndarray, np.ndarray]:
    """A variable's mean and sd, given its parents and, in a joint table, the members before it."""
    normals, place = network.normals[name], cpd.children.index(name)
    row = tuple(given[parent] for parent in cpd.discrete_parents)
    means = normals.mean[row] + sum(
        normals.slopes[..., index][row] * given[parent][:, None] for index, parent in enumerate(cpd.real_parents)
    )
    if not place:
        return means[..., 0], np.sqrt(normals.cov[..., 0, 0][row])
    precision = np.linalg.inv(normals.cov[..., : place + 1, : place + 1])[..., place, :][row]
    errors = np.stack([given[member] for member in cpd.children[:place]], -1) - means[..., :place]
    return means[..., place] - (precision[..., :-1] * errors).sum(-1) / precision[..., -1], precision[..., -1] ** -0.5
