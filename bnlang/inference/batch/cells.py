"""A real variable's posterior in each of many rows: a mixture, with a normal for each state of its unknown switches.

Where there is no closed form, the components are draws, and have no variance.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from bnlang.inference.batch.batches import BatchPlan, Pattern, by_symbol, with_functions
from bnlang.inference.batch.chunks import BatchRun, Columns, require_possible
from bnlang.inference.batch.prediction import log_likelihoods
from bnlang.inference.engine import Engine
from bnlang.inference.gaussian.equations import Equations
from bnlang.inference.gaussian.groups import Group
from bnlang.inference.gaussian.likelihoods import Likelihood
from bnlang.inference.gaussian.mixtures import Mixture
from bnlang.inference.pointwise import Known, likelihoods_of
from bnlang.inference.policy import NeedsDraws

_MOST_COMPONENTS = 2**10  # past this, draws are quicker

Parts = Iterator[tuple[np.ndarray, Mixture]]  # the indices of some rows, and arrays of (those rows, components)


def real_posteriors(engine: Engine, name: str, columns: Columns, count: int) -> Mixture:
    """All the rows at once. The variable's own column is no evidence."""
    parts = list(real_posterior_parts(engine, name, columns, count))
    arrays = np.zeros((3, count, max((part.weights.shape[1] for _, part in parts), default=1)))
    for rows, (weights, _, means, variances) in parts:
        arrays[:, rows, : weights.shape[1]] = weights, means, variances
    return Mixture(arrays[0], engine.lowered.centres[engine.lowered.symbols[name]], arrays[1], arrays[2])


def real_posterior_parts(engine: Engine, name: str, columns: Columns, count: int) -> Parts:
    """A few rows at a time, in no order."""
    lowered = engine.lowered
    real, cells = lowered.symbols[name], by_symbol(lowered, columns)
    cells.pop(real, None)
    lowered.lower_all()
    if count and not lowered.general and any(lowered.ruled_out(one) for one in cells if one in lowered.sizes):
        others = {other: column for other, column in columns.items() if other != name}
        require_possible(log_likelihoods(engine, others, count), 0)  # a zero may lie where the variable is not affected
    for rows, mixture in _parts(engine, real, cells, np.arange(count)) if count else ():
        if (is_impossible := np.isnan(mixture.weights[:, 0])).any():
            require_possible(np.array([-np.inf]), int(rows[is_impossible.argmax()]))
        yield rows, mixture


def _parts(engine: Engine, real: str, all_cells: Columns, rows: np.ndarray) -> Parts:
    lowered, centre = engine.lowered, engine.lowered.centres[real]
    cells = with_functions(lowered, {one: column[rows] for one, column in all_cells.items()})
    gaps = {one: column < 0 if one in lowered.sizes else np.isnan(column) for one, column in cells.items()}
    cells = {one: column for one, column in cells.items() if not gaps[one].all()}

    def normal(mean: np.ndarray | float, sd: np.ndarray | float) -> tuple[np.ndarray, Mixture]:
        ones = np.ones((len(rows), 1))
        return rows, Mixture(
            ones, centre, ones * np.reshape(mean - centre, (-1, 1)), ones * np.reshape(sd, (-1, 1)) ** 2
        )

    if real in cells or real in lowered.constants:
        yield normal(cells.get(real, centre), 0.0)
        return
    pattern = Pattern.of(lowered, cells)
    owners = lowered.take_connected(real, set(pattern.complete), lowered.ancestors(real + "".join(pattern)))
    # Rows that have all of its neighbours need far less than the others, and may have a closed form that those lack.
    near = "".join(lowered.family(one) for one in (real, *lowered.children[real]))
    has_gap = np.any([np.zeros(len(rows)), *(gaps[one] for one in set(near) if one in cells)], 0)
    if has_gap.any() and not has_gap.all():
        for some in rows[has_gap], rows[~has_gap]:
            yield from _parts(engine, real, all_cells, some)
        return
    cpd = lowered.reals[real]
    is_given = owners == real and all(one in cells and not gaps[one].any() for one in lowered.parents[real])
    if is_given and (mean_and_sd := cpd.closed_form.mean_and_sd):
        yield normal(*mean_and_sd(lowered.network, lowered.inputs(cpd, cells)))
        return
    try:
        batch = _SwitchBatch(engine, owners, cells, pattern, real, len(rows))
    except NeedsDraws:
        from bnlang.inference.sampling.rows import estimated_values

        for some, values in estimated_values(engine, owners, cells, len(rows), real):
            weights = np.where(np.isnan(values), np.nan, 1 / values.shape[1])
            yield rows[some], Mixture(weights, centre, values - centre, np.zeros(values.shape))
        return
    for some, mixture in batch.map(cells, len(rows), batch.mixture):
        yield rows[some], mixture


class _SwitchBatch(BatchPlan):
    """The posterior of the discrete variables that choose among a real one's normals."""

    def __init__(self, engine: Engine, owners: str, cells: Columns, pattern: Pattern, real: str, rows: int) -> None:
        lowered, self._real = engine.lowered, real
        states = {one for one in pattern.complete + pattern.padded if one in lowered.sizes}
        known = Known(states, set(pattern.complete), cells.keys() - lowered.sizes, real)
        self._densities = likelihoods_of(lowered, owners, engine.equations, known, _MOST_COMPONENTS)
        group = next((one for one in self._densities if real in one.reals), None)
        if not isinstance(group, Group) or group.configurations > _MOST_COMPONENTS:
            raise NeedsDraws("")
        self._group = group
        if not (group.scope or lowered.general):  # its one normal needs no weight
            self._densities, owners = [], ""
        super().__init__(engine, owners, cells, pattern, group.scope, rows)
        if self.is_by_case:
            raise NeedsDraws("")

    def densities(self, equations: Mapping[str, Equations]) -> list[Likelihood]:
        return self._densities

    def mixture(self, chunk: BatchRun) -> tuple[slice, Mixture]:
        group, cells, real = self._group, chunk.cells, self._real
        weights = chunk.joint.normalised(tuple(range(len(group.scope)))).reshape(-1, cells.count)
        means, variances = np.empty((2, *weights.shape))
        centred = group.centred(cells.reals, cells.count)
        for alike, integral in group.integrals(cells, centred):
            means[:, alike], variances[:, alike] = integral.means[real], group.variance(integral, real)
        return cells.rows, Mixture(weights.T, group.centres[real], means.T, variances.T)
