"""The plot of a regression: the target given each feature alone, and with data the predictions and residuals."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bnlang.core import Variable
from bnlang.data import Source
from bnlang.errors import BnError, clipped
from bnlang.inference import Engine
from bnlang.inference.batch.cells import real_posteriors
from bnlang.learning.settings import Settings
from bnlang.queries.common.dispatch import answer
from bnlang.queries.marginals import MarginalsQuery
from bnlang.render.plots.discrete_target import MOST_FEATURES, MOST_POINTS, label_states, shown_states, wrapped
from bnlang.render.plots.sampled_rows import SampledRows, sampled_rows
from bnlang.results import digits
from bnlang.results.pictures import FAINT, INK, caption
from bnlang.results.pictures.figure import COLOURS, Axes, Band, Chart
from bnlang.system.reporting import notes

LEVELS = (0.05, 0.95)
POINTS = 60  # of a real feature, at even levels of its distribution


class Effect(NamedTuple):
    """The target given one feature, at some of its values or states."""

    feature: Variable
    values: np.ndarray
    means: np.ndarray
    bounds: np.ndarray  # (2, values)
    variance: float  # of the means: how much of the target's the feature explains


def bands(engine: Engine, target: Variable, source: Source | None, settings: Settings) -> Iterator[Band]:
    shown, name = effects(engine, target, MOST_FEATURES), caption(target.name, 20)
    features = [effect.feature.name for effect in shown]
    rows = None if source is None else sampled_rows(engine, target, source, settings, features)
    rows = rows if rows and rows.is_labelled else None
    charts = [Chart(partial(_effect, name, effect, rows)) for effect in shown]
    entries = [(COLOURS[0], "mean"), ((COLOURS[0], 0.25), f"{LEVELS[0]:.0%} to {LEVELS[1]:.0%}")]
    if rows:
        charts += _fit(name, rows)
        entries.append((FAINT, "data"))
    yield Band(wrapped(charts), legend=entries)


def effects(engine: Engine, target: Variable, most: int) -> list[Effect]:
    """Those of the features that explain most, the largest first."""
    found = []
    for name, marginal in answer(engine, MarginalsQuery("P(*)")).items():
        feature = engine.network.variables[name]
        if name == target.name or target.name in _inputs(engine, name):
            continue
        if feature.is_real:
            quantiles = marginal.mixture.quantiles(np.linspace(0.005, 0.995, POINTS))
            values, weights = np.unique(quantiles, return_counts=True)
        else:
            values = shown_states(feature, marginal.values)
            weights = marginal.values[values]
        if len(values) > 1:
            mixture = real_posteriors(engine, target.name, {name: values}, len(values))
            variance = float(np.cov(mixture.mean, aweights=weights, ddof=0))
            found.append(Effect(feature, values, mixture.mean, mixture.quantiles(LEVELS), variance))
    if not found:
        raise BnError(f"there is nothing to plot: no variable but {clipped(target.name)} varies")
    if len(found) > most:
        notes.info(f"of {len(found):,} features, the plot shows the {most} that explain most of the target's variance")
    return sorted(found, key=lambda effect: -effect.variance)[:most]


def _inputs(engine: Engine, name: str) -> Sequence[str]:
    """If a real variable is a function of its parents, those parents. It tells nothing new about them."""
    cpd = engine.network.tables[name]
    return cpd.parents if cpd.is_real and not cpd.uniform_count else ()


def _effect(name: str, effect: Effect, rows: SampledRows | None, axes: Axes) -> None:
    feature, values, means, (low, high), _ = effect
    band: dict[str, Any] = {"color": COLOURS[0], "alpha": 0.25, "linewidth": 0}
    seen = rows.features[feature.name] if rows else np.zeros(0)
    if feature.is_real:
        known = seen[np.isfinite(seen)]  # the curve stops where the data does, if that is sooner
        xs = values.clip(known.min(), known.max()) if len(np.unique(known.clip(*values[[0, -1]]))) > 1 else values
        axes.fill_between(xs, np.interp(xs, values, low), np.interp(xs, values, high), **band)
        axes.plot(xs, np.interp(xs, values, means), color=COLOURS[0])
        axes.set_xlabel(caption(feature.name, 20))
    else:
        places = label_states(axes, feature, values)
        axes.bar(places, high - low, 0.7, low, **band)
        axes.hlines(means, places - 0.35, places + 0.35, color=COLOURS[0])
        axes.use_sticky_edges = False
        place_of = dict(zip(values.tolist(), places.tolist()))
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(seen))
        seen = np.array([place_of.get(state, np.nan) for state in seen.tolist()]) + jitter
    if rows:
        _scatter(axes, seen, rows.truth)
    axes.set(title=f"{name} | {caption(feature.name, 20)}", ylabel=name)
    if axes is not (first := axes.figure.axes[0]):
        axes.sharey(first)


def _fit(name: str, rows: SampledRows) -> list[Chart]:
    known = ~np.isnan(rows.truth)
    truth, predicted, weights = rows.truth[known], rows.predicted[known, 0], rows.weights[known]
    squared, variance = np.average((truth - predicted) ** 2, weights=weights), np.cov(truth, aweights=weights, ddof=0)

    def observed(axes: Axes) -> None:
        _scatter(axes, predicted, truth)
        axes.axline((predicted.mean(),) * 2, slope=1, color=INK, linestyle=":", linewidth=1)
        explained = f": R² {digits.number(1 - squared / variance, 3)}" if variance else ""
        axes.set(title=f"From all features{explained}", xlabel=f"predicted {name}", ylabel=f"observed {name}")

    def residuals(axes: Axes) -> None:
        _scatter(axes, predicted, truth - predicted)
        axes.axhline(0, color=INK, linestyle=":", linewidth=1)
        title = f"Residuals: RMSE {digits.number(math.sqrt(squared), 3)}"
        axes.set(title=title, xlabel=f"predicted {name}", ylabel="observed - predicted")

    return [Chart(observed), Chart(residuals)]


def _scatter(axes: Axes, xs: np.ndarray, ys: np.ndarray) -> None:
    size = 16 if len(xs) < 300 else 5
    axes.scatter(xs[:MOST_POINTS], ys[:MOST_POINTS], size, FAINT, alpha=0.6, linewidths=0, zorder=0)
