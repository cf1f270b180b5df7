"""`P(r, f | w, m=0)`: the distribution of discrete variables, or the mean, sd and quantiles of a real one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bnlang.core import Variable
from bnlang.core.findings import Finding
from bnlang.errors import TooLarge, stated
from bnlang.inference import Engine, posteriors
from bnlang.language.calls import CheckedCall
from bnlang.language.spelling import shown
from bnlang.queries.common.open_variables import for_each_state, refuse_open_reals
from bnlang.queries.common.query import Answer, Quantity, Query
from bnlang.queries.common.values import IMPOSSIBLE, Values, stacked, stated_combinations
from bnlang.results import digits, present
from bnlang.results.blocks import Block, Row, combinations, conditional, left_off
from bnlang.results.panels import Columns, Densities, Frame, Panel

if TYPE_CHECKING:
    from bnlang.inference.gaussian.mixtures import Mixture
    from bnlang.inference.sampling.tables import Table

_MOST_AXES = 50
_MOST_COLUMNS = 12
_MOST_DENSITIES = 10  # in one picture
_SMOOTH_BINS, _SAMPLE_BINS = 400, 40
_LEVELS = (0.05, 0.5, 0.95)


def read(call: CheckedCall) -> Query:
    if len(call.asked) > 1 and any(isinstance(argument, tuple) for argument in call.asked):
        position = next(at for at, argument in enumerate(call.asked) if not isinstance(argument, tuple))
        mend = "give each a state, or join them with `and`, for a probability; evidence goes after the `|`"
        raise call.mistake(position, "this mixes whole variables with events", mend)
    names = call.names(with_given=True)
    for position, name in enumerate(names):
        if len(names) > 1 and call.variable(name).is_real:
            cause = f"{shown(name)} is real, so it cannot be part of a table of probabilities"
            raise call.mistake(position, cause, "ask about it alone, with any discrete variables after the `|`")
    if call.given:
        refuse_open_reals(call)
    # Twin networks and identifiability need the open variables as evidence, and not as part of what is asked.
    is_causal = call.given and any(getattr(finding, "intervened", False) for finding in call.evidence)
    if call.imposed or (is_causal and (call.is_counterfactual or call.network.hidden)):
        return for_each_state(call, read)
    return DistributionQuery(call, names, call.given, call.evidence)


@dataclass
class DistributionQuery(Query):
    """`P(r, f | w, m=0)`: `variables` are r and f, and `given` is w."""

    variables: tuple[str, ...]
    given: tuple[str, ...] = ()
    evidence: tuple[Finding, ...] = ()

    can_estimate = True

    def solve(self, engine: Engine) -> Distribution | RealDistribution:
        axes = tuple(map(engine.network.variables.__getitem__, self.given + self.variables))
        if len(axes) > _MOST_AXES:
            raise TooLarge(f"a joint answer may have {_MOST_AXES} variables, and this has {len(axes)}", "ask for P(*)")
        if axes[-1].states:
            values = posteriors.joint(engine, self.given + self.variables, self.evidence, len(self.given))
            return Distribution(axes, values, self.given)
        mixture = posteriors.mixture(engine, axes[-1].name, self.given, self.evidence)
        return RealDistribution.of(axes[-1].name, mixture, axes[:-1])

    def by_draw(self, engine: Engine, axis: str) -> np.ndarray:
        given = (axis, *self.given)
        if not engine.network.variables[self.variables[0]].is_real:
            return posteriors.joint(engine, given + self.variables, self.evidence, len(given))
        mixture = posteriors.mixture(engine, self.variables[0], given, self.evidence)
        return np.stack([mixture.mean, mixture.sd], -1)

    def estimate(self, engine: Engine, samples: int | None, seed: int) -> Distribution | RealDistribution:
        from bnlang.inference.sampling.tables import table

        found = table(engine, self.variables, self.given, self.evidence, samples, seed)
        return estimated(engine, self.variables, self.given, found).estimated_from(found.effective)


def estimated(engine: Engine, names: tuple[str, ...], given: tuple[str, ...], table: Table) -> Any:
    axes, shape = tuple(engine.network.variables[name] for name in given + names), engine.network.shape(given)
    if axes[-1].states:
        shape += engine.network.shape(names)
        return Distribution(axes, table.means.reshape(shape), given, table.errors.reshape(shape))
    mean, error, sd = (part.reshape(shape) for part in table[:3])
    return RealDistribution.of(names[0], table.mixture(shape), axes[:-1], (mean, sd, error))


class Distribution(Values):
    measure = "probability"

    def answer_blocks(self) -> list[Block]:
        """A row for each condition where that fits, as a model's own tables are written; else one for each number."""
        *conditions, last = self.axes
        title = self.title or f"P({conditional(self.variables[len(self.given) :], self.given)})"
        if not (self.given and len(self.given) == len(conditions) and len(last.states) <= _MOST_COLUMNS):
            return [super().answer_blocks()[0]._replace(title=title)]
        header, cells, rows = [*self.given], self.cells(), list[Row]()
        for state in last.states:
            header += [stated(last.name, state), *([] if self.errors is None else [""])]
        for key, value in zip(combinations(conditions), self.values[..., 0].flat):
            row = [cell for _ in last.states for cell in next(cells)]
            rows.append([*key, IMPOSSIBLE] if np.isnan(value) else [*key, *row])
        return [Block(title, header, rows, left_off(self.values.size // len(last.states), len(rows)))]


@dataclass(eq=False, repr=False)
class RealDistribution(Answer):
    """A real variable's mean, sd and quantiles: numbers, or arrays with an axis for each `given` variable."""

    variable: str
    mean: Any
    sd: Any
    given: tuple[Variable, ...] = ()
    error: Any = None  # the standard error of an estimated mean
    mixture: Any = None  # from which the quantiles come, when they are first wanted

    @classmethod
    def of(cls, variable: str, mixture: Mixture, given: tuple[Variable, ...] = (), estimate: Any = None) -> Self:
        """An `estimate` is a mean, an sd and an error. Arrays become plain numbers if nothing is given."""
        mean, sd, error = estimate or (mixture.mean, mixture.sd, None)
        if given:
            return cls(variable, mean, sd, given, error, mixture)
        return cls(variable, float(mean), float(sd), (), None if error is None else float(error), mixture)

    @cached_property
    def quantiles(self) -> dict[float, Any]:
        """At 0.05, 0.5 and 0.95."""
        found = self.mixture.quantiles(_LEVELS)
        return dict(zip(_LEVELS, found if self.given else found.tolist()))

    @cached_property
    def cases(self) -> list[Mixture | None]:
        """The mixture for each combination of the given states, or None where that is impossible."""
        means = np.asarray(self.mean)
        return [None if np.isnan(means[index]) else self.mixture.case(index) for index in np.ndindex(means.shape)]

    def stacked(self, given: tuple[Variable, ...], rows: Sequence[Self | None]) -> Self:
        result = replace(self, given=given, **{field: stacked(given, rows, field) for field in ("mean", "sd", "error")})
        own = [[row.quantiles[level] if row else np.nan for row in rows] for level in _LEVELS]
        result.quantiles = dict(zip(_LEVELS, np.reshape(own, (len(_LEVELS), *np.shape(result.mean)))))
        result.cases = [row.mixture if row else None for row in rows]
        return result

    def set_zero_errors(self) -> None:
        self.error = 0 * self.sd

    def fields(self) -> dict[str, Any]:
        names = [axis.name for axis in self.given]
        given = {"given": names, "states": [axis.states for axis in self.given]} if names else {}
        always = {"variables": [*names, self.variable], "mean": self.mean, "sd": self.sd}
        quantiles = {"quantiles": {str(level): value for level, value in self.quantiles.items()}}
        return always | quantiles | given | present(error=self.error)

    def answer_blocks(self) -> list[Block]:
        cells = map(_moment_cells, *self._moments(), *map(np.ravel, self.quantiles.values()))
        rows = [[*key, *row] for key, row in zip(combinations(self.given), cells)]
        header = [*(axis.name for axis in self.given), "mean", *([] if self.error is None else [""]), "sd"]
        header += [f"{level:.0%}" for level in _LEVELS]
        return [Block(self.title or f"P({self.variable})", header, rows, left_off(np.size(self.mean), len(rows)))]

    def _moments(self) -> list[list[Any]]:
        """For each case: the means, the sds, and the means' errors."""
        return [
            np.broadcast_to(part, np.shape(self.mean)).ravel().tolist() for part in (self.mean, self.sd, self.error)
        ]

    def answer_frame(self) -> Frame:
        rows = list(product(*(axis.states for axis in self.given), ("mean", "sd")))
        errors = None if self.error is None else np.stack([self.error, np.nan * self.error], -1).ravel()
        return Frame((*(axis.name for axis in self.given), "statistic"), rows, self.numbers(), errors=errors)

    def columns(self) -> Columns:
        """As it prints: a row for each combination of the given states."""
        mean, sd = (part.columns() for part in self.frame().split(len(self.given)).values())
        *keys, (_, means) = mean[: len(self.given) + 1]
        others = [(f"sd_{name}", column) for name, column in sd[len(keys) + 1 :] if name != "error"]
        quantiles = [(f"{level:.0%}", np.ravel(found)) for level, found in self.quantiles.items()]
        return [*keys, ("mean", means), *mean[len(keys) + 1 :], ("sd", np.ravel(self.sd)), *others, *quantiles]

    def panels(self) -> Sequence[Panel]:
        """Densities; or the means and sds, if there are too many cases to tell apart or one is certain."""
        if np.size(self.mean) <= _MOST_DENSITIES:
            cases = {", ".join(key): case for key, case in zip(stated_combinations(self.given), self.cases) if case}
            is_smooth = all(case.variances.all() for case in cases.values())
            bins, tail = (_SMOOTH_BINS, 0.001) if is_smooth else (_SAMPLE_BINS, 0.005)
            histograms = {label: case.histogram(bins, tail) for label, case in cases.items()}
            if all(edges.size for edges, _ in histograms.values()):
                return [Densities(self.variable, histograms, is_smooth)]
        parts = self.frame().split(len(self.given))
        return [part._replace(measure=name) for name, part in parts.items()] if self.given else [self.frame()]

    def captions(self) -> tuple[str, list[str]]:
        title, notes = super().captions()
        if self.given:
            return title, [] if self.is_exact else ["an estimate"]
        summary = ", ".join(" ".join(map(str, row)) for row in self.rows())
        if self.intervals:
            low, high = (digits.mean(end, self.sd) for end in self.intervals["mean"])
            notes[-1] += f": {low} to {high} for the mean"
        return title, [summary, *notes]

    def rows(self) -> list[Row]:
        """A row for the mean and one for the sd, where nothing is `given`."""
        *mean, sd = _moment_cells(self.mean, self.sd, self.error)
        return [["mean", *mean], ["sd", sd]]

    def interval_fields(self, bounds: np.ndarray) -> dict[str, Any]:
        shape = (*np.shape(self.mean), 2)
        return {"intervals": {"mean": bounds[::2].reshape(shape), "sd": bounds[1::2].reshape(shape)}}

    def quantities(self) -> dict[str, Quantity]:
        """Shifting a normal by d sds moves about 0.4 d of its mass, hence the scale. The sd gets the mean's error."""
        return {
            ", ".join([*key, moment]): Quantity(value, 2.5 * sd, True, error)
            for key, mean, sd, error in zip(stated_combinations(self.given), *self._moments())
            for moment, value in (("mean", mean), ("sd", sd))
        }


def _moment_cells(mean: float, sd: float, error: float | None, *quantiles: float) -> list[str]:
    if np.isnan(mean):
        return [IMPOSSIBLE]
    cells = [digits.mean(mean, sd), *digits.standard_error(error), digits.number(sd)]
    return cells + [digits.mean(quantile, min(sd, quantiles[-1] - quantiles[0])) for quantile in quantiles]
