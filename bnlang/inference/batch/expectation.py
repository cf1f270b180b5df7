"""EM's E-step: expected counts and moments, from the backward pass over rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnlang.core import CPD, Moments, Network, Normals
from bnlang.errors import BnError
from bnlang.inference.batch.batches import EM_PASSES, BatchPlan, Pattern, by_symbol, with_functions
from bnlang.inference.batch.chunks import BatchRun, Columns, Gather, Program, require_possible
from bnlang.inference.engine import Engine
from bnlang.inference.gaussian.equations import Equations
from bnlang.inference.gaussian.groups import Group
from bnlang.inference.gaussian.integration import Integral
from bnlang.inference.pointwise import Text
from bnlang.inference.policy import DEFAULT_POLICY, NeedsDraws, Policy

if TYPE_CHECKING:
    from bnlang.inference.batch.islands import Islands

_MANY_TABLES = 100  # with fewer, a plan for all the rows is seldom slower than their islands
_STEP_CELLS = 25_000  # what planning and Python's overhead cost for each step

Sums = dict[str, np.ndarray]  # by a table's first child that varies


class ExpectedCounts(NamedTuple):
    log_likelihood: float
    counts: dict[str, np.ndarray]  # by child, shaped like its table
    moments: dict[str, Moments]  # by first child: of the real parents and then the children
    row_logs: np.ndarray


class Expectation:
    """Planned once for these rows, and run for any parameters.

    A row in which a childless table's children are all missing adds nothing to that table.
    """

    def __init__(
        self, network: Network, columns: Columns, weights: np.ndarray, policy: Policy = DEFAULT_POLICY
    ) -> None:
        self._engine = engine = Engine(network, policy._replace(max_time=policy.max_time / EM_PASSES))
        self.lowered = lowered = engine.lowered
        self.cells, self.weights = with_functions(lowered, by_symbol(lowered, columns)), np.asarray(weights, float)
        self.learnable = [cpd for cpd in network.families if cpd.is_learnable]
        counted = {lowered.symbols[cpd.children[0]] for cpd in self.learnable}
        pattern, owners = Pattern.of(lowered, self.cells), "".join(lowered.ranks)
        if lowered.general:  # a barren formula must not ask for draws
            owners = lowered.in_order(lowered.ancestors([*self.cells, *counted]))
        has_islands = len(lowered.ranks) == len(lowered.factors) >= _MANY_TABLES
        rival = self._islands.row_work if has_islands else math.inf
        try:
            self.batch = BatchPlan(engine, owners, self.cells, pattern, "", len(weights), counted, rival)
        except NeedsDraws as error:
            name = lowered.variables[error.needed[0]].name
            cause = f"a formula needs {name}, which some rows lack, so EM has no exact step"
            raise BnError(cause, f"leave those rows out, or declare `var {name} in bins [CUT, ...]`") from None
        self._counted = [leaf for leaf, owner in enumerate(self.batch.owners) if owner in counted]

    def run(
        self, probabilities: Mapping[str, np.ndarray], normals: Mapping[str, Normals], texts: Mapping[str, Any] = {}
    ) -> ExpectedCounts:
        """Parameters that are left out are the network's own."""
        lowered = self.lowered
        tables = {lowered.symbols[name]: values for name, values in probabilities.items()}
        tables = {owner: values.reshape(lowered.factors[owner][1].shape) for owner, values in tables.items()}
        row_logs, sums = self._by_case(tables) if self.batch.is_by_case else self._by_chunk(tables, normals, texts)
        counts: dict[str, Any] = {}
        moments = {}
        for cpd in self.learnable:
            name = cpd.children[0]
            if name in texts:
                counts[name] = sums.get(lowered.symbols[name], np.zeros(texts[name].counts.shape)), texts[name].words
            elif cpd.is_real:
                moments[name] = self._moments(cpd, sums)
            else:
                counts[name] = sums[lowered.symbols[name]].reshape(lowered.network.shape((*cpd.parents, name)))
        return ExpectedCounts(float(row_logs @ self.weights), counts, moments, row_logs)

    def best_split(self) -> str | None:
        """A partly observed variable whose observed rows would repay a plan of their own, in which it takes no axis."""
        if self.batch.is_by_case:
            return None
        plan, saved = self.batch.program.plan, dict.fromkeys(self.batch.partial, 0.0)
        forward = [step for step in plan.steps if step[0] <= plan.outputs[0]]
        for _, inputs, _, _, cells in forward:
            for variable in saved.keys() & plan.joint(inputs):
                saved[variable] += (
                    cells * plan.slices / self.batch.planned_rows * (1 - 1 / self.lowered.sizes[variable])
                )
        saved = {variable: cells * np.count_nonzero(self.cells[variable] >= 0) for variable, cells in saved.items()}
        best = max(saved, key=saved.__getitem__, default=None)
        return self.lowered.variables[best].name if best and saved[best] > _STEP_CELLS * len(forward) else None

    def _by_chunk(
        self, tables: Mapping[str, np.ndarray], normals: Mapping[str, Normals], texts: Mapping[str, Any]
    ) -> tuple[np.ndarray, Sums]:
        lowered, batch = self.lowered, self.batch
        gathers, partial, densities, plan, _ = batch.program
        gathers = [
            Gather(batch.factor(owner, tables[owner]), batch.observed) if owner in tables else gather
            for owner, gather in zip(batch.owners, gathers)
        ]
        if normals:
            equations = dict(batch.engine.equations)
            for name, new in normals.items():
                cpd = lowered.network.tables[name]
                if any(symbol in lowered.reals for symbol in lowered.spell(cpd.children)):
                    equations.update(dict.fromkeys(lowered.spell(cpd.children), Equations.of(lowered, cpd, new)))
            densities = batch.densities(equations)
        densities = [
            one.having(texts.get(one.cpd.children[0], one.cpd)) if isinstance(one, Text) else one for one in densities
        ]
        program, logs, sums = Program(gathers, partial, densities, plan), [], Sums()
        for row_logs, part in batch.map(self.cells, len(self.weights), self._finish, program, self.weights):
            logs.append(row_logs)
            sums = {key: sums.get(key, 0) + values for key, values in part.items()}
        return np.concatenate(logs), sums

    def _by_case(self, tables: Mapping[str, np.ndarray]) -> tuple[np.ndarray, Sums]:
        lowered = self.lowered
        lowered.factors |= {owner: (lowered.factors[owner][0], values) for owner, values in tables.items()}  # its own
        return self._islands.expected(self.weights)

    @cached_property
    def _islands(self) -> Islands:
        from bnlang.inference.batch.islands import Islands

        return Islands(self._engine, self.cells, len(self.weights))

    def _finish(self, chunk: BatchRun) -> tuple[np.ndarray, Sums]:
        sums: Sums = {}
        for leaf, posterior in zip(self._counted, chunk.posteriors):
            owner = self.batch.owners[leaf]
            counts = self._scattered(chunk, chunk.program.gathers[leaf], posterior)
            sums[owner] = counts[..., 1:] if owner in self.batch.padded else counts
        for group, posterior in zip(chunk.program.densities, chunk.posteriors[len(self._counted) :]):
            if isinstance(group, Text):
                sums[group.owner] = group.expected_counts(chunk.cells, chunk.cells.reals[group.owner], posterior)
            elif isinstance(group, Group):
                self._add_products(sums, chunk, group, posterior.reshape(group.configurations, -1))
        row_logs = chunk.joint.logs
        require_possible(row_logs, chunk.cells.rows.start)
        return row_logs, sums

    def _scattered(self, chunk: BatchRun, gather: Gather, posterior: np.ndarray) -> np.ndarray:
        """Each row's posterior, added into the slice of the table that the row took."""
        if not gather.keys:
            return posterior
        *free, keyed = gather.values.shape
        places = np.arange(0, gather.values.size, keyed)[:, None] + gather.index(chunk.cells)
        counts = np.bincount(places.ravel(), posterior.ravel(), gather.values.size)
        return counts.reshape(*free, *(size for _, size in gather.keys)).transpose(np.argsort(gather.order))

    def _add_products(self, sums: Sums, chunk: BatchRun, group: Group, posterior: np.ndarray) -> None:
        """For each table, the expected outer product of (1, its reals about their centres)."""
        for table in group.tables:
            sums[table.children[0]] = np.zeros((*table.bias.shape[:-1], len(table.reals) + 1, len(table.reals) + 1))
        centred = group.centred(chunk.cells.reals, chunk.cells.count)
        for alike, states in group.patterns(chunk.cells, centred):
            cells = centred[:, alike]
            solution = group.solve(states, cells)
            for table, columns in zip(group.tables, group.columns):
                if any(self._informs(child, table, solution) for child in table.children):
                    products = _products(table, solution, cells[columns], posterior[:, alike])
                    total = sums[table.children[0]]
                    places = np.arange(total[..., 0, 0].size).reshape(total.shape[:-2])[group.index(table, states)]
                    np.add.at(total.reshape(-1, *products.shape[1:]), np.broadcast_to(places, len(products)), products)

    def _informs(self, child: str, table: Equations, solution: Integral) -> bool:
        is_observed = child not in solution.conditionals
        return is_observed or any(other not in table.children for other in self.lowered.children[child])

    def _moments(self, table: CPD, sums: Sums) -> Moments:
        lowered = self.lowered
        members = lowered.spell(table.real_parents + table.children)
        shape = lowered.network.shape(table.discrete_parents)
        products = np.zeros((*shape, len(members) + 1, len(members) + 1))  # a constant stays at its centre
        for child in lowered.spell(table.children):
            if child in sums:
                varying = np.array([0, *(i for i, member in enumerate(members, 1) if member in lowered.reals)])
                products[..., varying[:, None], varying] = sums[child].reshape(*shape, len(varying), len(varying))
        n, totals = products[..., 0, 0], products[..., 0, 1:]
        offsets = totals / np.where(n > 0, n, 1)[..., None]
        scatter = products[..., 1:, 1:] - offsets[..., :, None] * totals[..., None, :]
        centres = np.array([lowered.centres[member] for member in members])
        return Moments(n, np.where(n[..., None] > 0, offsets + centres, 0), scatter)


def _products(table: Equations, solution: Integral, centred: np.ndarray, posterior: np.ndarray) -> np.ndarray:
    columns = np.ones((len(posterior), len(table.reals) + 1, posterior.shape[1]))
    columns[:, 1:] = centred
    hidden = {real: position for position, real in enumerate(table.reals, 1) if real in solution.conditionals}
    for real, position in hidden.items():
        columns[:, position] = solution.means[real]
    products = (columns * posterior[:, None]) @ columns.swapaxes(1, 2)
    if hidden:
        places = np.array(list(hidden.values()))
        products[:, places[:, None], places] += solution.covariance("".join(hidden)) * products[:, :1, :1]
    return products
