"""The plot of a classifier. Each feature has two charts, one above the other; so have the best pair, and the scores."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from bnlang.core import Variable
from bnlang.data import Source
from bnlang.errors import BnError, clipped
from bnlang.inference import Engine
from bnlang.learning.settings import Settings
from bnlang.render.plots.class_densities import Classifier
from bnlang.render.plots.sampled_rows import SampledRows, sampled_rows
from bnlang.results import digits
from bnlang.results.pictures import FAINT, caption, rounded_apart, short_labels
from bnlang.results.pictures.figure import COLOURS, Axes, Band, Chart, colormaps, legend, round_step, to_rgb
from bnlang.system.reporting import notes

MOST_FEATURES = 6
MOST_COLUMNS = 4
MARKERS = "os^Dv<>PXh"
MOST_STATES = 8
MOST_TICKS = 10
AXIS_LETTERS, LEGEND_LETTERS = 34, 40  # that fit across one chart
MOST_POINTS = 1_500
CONTOUR_SHARES = (0.5, 0.95)
RUG = 0.04  # the height of each class's row of ticks, as a share of the panel's
_UPRIGHT: dict[str, Any] = {"rotation": 90, "ha": "center", "va": "top", "fontsize": 8}

Column = tuple[Callable[[Axes], None], Callable[[Axes], None]]


def bands(engine: Engine, target: Variable, source: Source | None, settings: Settings) -> Iterator[Band]:
    model = Classifier(engine, target)
    features, pair = _chosen_features(model)
    if len(model.classes) < len(model.prior):
        notes.info(f"of {len(model.prior):,} classes, the plot shows the {len(model.classes)} most probable")
    reals = list(dict.fromkeys(feature.name for feature in [*features, *pair] if feature.is_real))
    rows = None if source is None else sampled_rows(engine, target, source, settings, reals, model.classes)
    columns = [_real_feature(model, one, rows) if one.is_real else _discrete_feature(model, one) for one in features]
    if len(pair) == 2:
        columns.append(_plane(model, pair, rows))
    if rows and rows.is_labelled:
        columns.append((partial(_roc, model, rows), partial(_calibration, model, rows)))
    grid = [list(map(Chart, row)) for group in wrapped(columns) for row in zip(*group)]
    letters = max(LEGEND_LETTERS * len(grid[0]) // min(len(model.labels), 5) - 6, 24)
    labels = (caption(label, letters) for label in short_labels(model.labels))
    yield Band(grid, caption(target.name, 40), legend=list(zip(_class_colours(model), labels)))


def wrapped(items: Sequence[Any]) -> list[Sequence[Any]]:
    """In as few rows as will do, of about equal length."""
    across = math.ceil(len(items) / math.ceil(len(items) / MOST_COLUMNS))
    return [items[at : at + across] for at in range(0, len(items), across)]


def _chosen_features(model: Classifier) -> tuple[list[Variable], list[Variable]]:
    """Those that get panels of their own, most informative first; and the best two real ones, as declared."""
    variables, ranked = model.network.variables, model.ranked_features()
    if not ranked:
        raise BnError(f"there is nothing to plot: no variable but {clipped(model.target.name)} varies")
    alone = ([name for name, information in ranked.items() if information] or list(ranked))[:MOST_FEATURES]
    pair = [name for name in ranked if variables[name].is_real][:2]  # even if neither is informative alone
    if len(alone) < len(ranked):
        notes.info(f"of {len(ranked):,} features, the plot shows the {len(alone)} with most to tell about the class")
    return [variables[name] for name in alone], [one for one in variables.values() if one.name in pair]


def _real_feature(model: Classifier, feature: Variable, rows: SampledRows | None) -> Column:
    name, target, colours = _name(feature), _name(model.target), _class_colours(model)
    values = model.grid(feature.name, 300, rows.features[feature.name] if rows else None)
    span = values[0], values[-1]

    def class_densities(axes: Axes) -> None:
        densities = np.exp(model.log_densities({feature.name: values}))
        height = min(densities.max(), 20 * densities.max(1).min())  # one class's spike must not flatten the rest
        for lane, (index, density, colour) in enumerate(zip(model.classes, densities, colours), 1):
            axes.plot(values, density, color=colour)
            axes.fill_between(values, density, color=colour, alpha=0.12, linewidth=0)
            if rows:
                seen = rows.features[feature.name][:MOST_POINTS][rows.truth[:MOST_POINTS] == index]
                axes.plot(seen, np.full(len(seen), -lane * RUG * height), "|", color=colour, alpha=0.6)
        axes.set_ylim(-(len(model.classes) + 1) * RUG * height if rows else 0, 1.05 * height)
        axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= axes.get_ylim()[1]])
        axes.set(title=f"p({name} | {target})", xlabel=name, ylabel="density", xlim=span)

    def posteriors(axes: Axes) -> None:
        for curve, colour in zip(model.posteriors({feature.name: values}).T[model.classes], colours):
            axes.plot(values, curve, color=colour)
        axes.set(title=f"P({target} | {name})", xlabel=name, ylabel="probability", xlim=span, ylim=(-0.02, 1.02))

    return class_densities, posteriors


def _discrete_feature(model: Classifier, feature: Variable) -> Column:
    """Bars; or steps, for bins and for a long scale whose bars would be too thin."""
    name, target, colours = _name(feature), _name(model.target), _class_colours(model)
    frequencies = model.frequencies(feature.name)
    shown = shown_states(feature, model.prior[model.classes] @ frequencies)
    has_bars, edges = len(shown) <= MOST_STATES and not feature.cuts, np.arange(len(feature.states) + 1) - 0.5

    def side_by_side(axes: Axes) -> None:
        places, width = label_states(axes, feature, shown), 0.8 / len(model.classes)
        for at, colour in enumerate(colours):
            if has_bars:
                axes.bar(places - 0.4 + (at + 0.5) * width, frequencies[at, shown], width, color=colour)
            else:
                axes.stairs(frequencies[at], edges, color=colour, linewidth=1.5)
        axes.set(title=f"P({name} | {target})", ylabel="probability")

    def stacked(axes: Axes) -> None:
        places = label_states(axes, feature, shown)
        posteriors = model.posteriors({feature.name: shown}).T[model.classes]
        for shares, top, colour in zip(posteriors, posteriors.cumsum(0), colours):
            if has_bars:
                axes.bar(places, shares, 0.7, bottom=top - shares, color=colour)
            else:
                bounds = np.full((2, len(feature.states)), np.nan)
                bounds[:, shown] = top - shares, top
                axes.fill_between(edges.repeat(2)[1:-1], *bounds.repeat(2, 1), color=colour, linewidth=0)
        axes.set(title=f"P({target} | {name})", ylabel="probability", ylim=(0, 1))

    return side_by_side, stacked


def shown_states(feature: Variable, chances: np.ndarray) -> np.ndarray:
    """All that can occur of a scale; otherwise the commonest, in the order declared."""
    most = len(chances) if feature.is_ordered else MOST_STATES
    return np.sort(np.argsort(-chances, kind="stable")[: min(most, np.count_nonzero(chances))])


def label_states(axes: Axes, feature: Variable, shown: np.ndarray) -> np.ndarray:
    """Return the places of these states on the axis. A scale keeps a place for each of its own."""
    states: Sequence[str] = feature.states if feature.is_ordered else [feature.states[index] for index in shown]
    if feature.cuts:
        _label_cuts(axes, feature)
    else:
        ticks = range(0, len(states), round_step(len(states) / MOST_TICKS))
        labels = [caption(label, 18) for label in short_labels(states)[:: ticks.step]]
        slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(ticks, labels, **slant if len(labels) * max(map(len, labels)) > AXIS_LETTERS else {})
    part = "" if len(states) == len(feature.states) else f": {len(shown)} of {len(feature.states):,} states"
    axes.set(xlabel=_name(feature) + part, xlim=(-0.6, len(states) - 0.4))
    return shown if feature.is_ordered else np.arange(len(shown))


def _label_cuts(axes: Axes, feature: Variable) -> None:
    """Ticks between the bins, as many as have room for a label. A state for empty cells is set apart."""
    labels = rounded_apart(feature.cuts)
    step = math.ceil(len(feature.states) * (max(map(len, labels)) + 1) / AXIS_LETTERS)
    axes.set_xticks(np.arange(0, len(labels), step) + 0.5, labels[::step])
    if feature.has_blank:
        axes.axvline(len(labels) + 0.5, color=FAINT, linewidth=0.8)
        axes.text(len(labels) + 1, 0.98, "empty", transform=axes.get_xaxis_transform(), **_UPRIGHT)


def _class_colours(model: Classifier) -> list[Any]:
    """Bins, and more classes than there are distinct colours, get shades of one scale."""
    count = len(model.classes)
    if count > len(COLOURS) or (model.target.cuts and count > 2):
        return list(colormaps["viridis"](np.linspace(0, 0.9, count)))
    return list(COLOURS[:count])


def _plane(model: Classifier, pair: Sequence[Variable], rows: SampledRows | None) -> Column:
    """Two real features: each class's contours, and the decision regions under the data."""
    names = [feature.name for feature in pair]
    xs, ys = (model.grid(name, 110, rows.features[name] if rows else None) for name in names)
    points = dict(zip(names, (axis.ravel() for axis in np.meshgrid(xs, ys))))
    frame = {"xlabel": _name(pair[0]), "ylabel": _name(pair[1]), "xlim": (xs[0], xs[-1]), "ylim": (ys[0], ys[-1])}

    def contours(axes: Axes) -> None:
        log_areas = np.add.outer(np.log(np.gradient(ys)), np.log(np.gradient(xs))).ravel()
        for logs, colour in zip(model.log_densities(points), _class_colours(model)):
            inside = _mass_inside(logs, log_areas).reshape(len(ys), len(xs))
            axes.contour(xs, ys, inside, CONTOUR_SHARES, colors=[colour], linewidths=(1.6, 0.8))
        axes.set(title=" and ".join(f"{share:.0%}" for share in CONTOUR_SHARES) + " of each class", **frame)

    def regions(axes: Axes) -> None:
        _regions(axes, model, xs, ys, model.posteriors(points))
        if rows:
            _scatter(axes, model, rows, names)
        axes.set(**frame)

    return contours, regions


def _roc(model: Classifier, rows: SampledRows, axes: Axes) -> None:
    entries, colours, labels = [], _class_colours(model), short_labels(model.labels)
    for at in _scored_classes(model):
        if curve := rows.roc(at, model.classes[at]):
            axes.plot(curve.false_rate, curve.true_rate, color=colours[at], clip_on=False)
            entries.append((colours[at], f"{caption(labels[at], 16)}: AUC {digits.probability(curve.area)}"))
    _unit_square(axes, "ROC", "false positive rate", "true positive rate")
    if entries:
        legend(axes, entries[: len(COLOURS)], loc="lower right", frameon=True, edgecolor="none", framealpha=1)
    else:
        axes.text(0.5, 0.5, "the data has one class only", ha="center", backgroundcolor="white")


def _calibration(model: Classifier, rows: SampledRows, axes: Axes) -> None:
    colours = _class_colours(model)
    for at in _scored_classes(model):
        predicted, observed = rows.calibration(at, model.classes[at])
        axes.plot(predicted, observed, marker=MARKERS[at % len(MARKERS)], color=colours[at], clip_on=False)
    _unit_square(axes, "Calibration", "predicted probability", "observed share")


def _scored_classes(model: Classifier) -> Sequence[int]:
    """Places in `model.classes`. Each is scored against the rest, so of two classes the rarer is enough."""
    places = range(len(model.classes))
    is_binary = len(model.target.states) == 2
    return [min(reversed(places), key=lambda at: model.prior[model.classes[at]])] if is_binary else places


def _unit_square(axes: Axes, title: str, x: str, y: str) -> None:
    axes.plot([0, 1], [0, 1], color=FAINT, linestyle=":", linewidth=1, zorder=0)
    axes.set(title=title, xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def _mass_inside(log_densities: np.ndarray, log_areas: np.ndarray) -> np.ndarray:
    """For each point, the probability of all that are denser: its contour at 0.5 holds half of the class."""
    densest_first = np.argsort(-log_densities, kind="stable")
    masses = (log_densities + log_areas)[densest_first]
    totals = np.exp(masses - masses.max()).cumsum()
    return (totals / totals[-1])[np.argsort(densest_first)]


def _regions(axes: Axes, model: Classifier, xs: np.ndarray, ys: np.ndarray, posteriors: np.ndarray) -> None:
    """Shade where each action has the least expected loss."""
    loss = model.network.losses.get(model.target.name)
    actions = loss.actions if loss else model.target.states
    merits = -posteriors @ loss.costs.T if loss else np.log(np.maximum(posteriors, 1e-300))
    colours = dict(zip(model.labels, _class_colours(model)))
    spare = iter(COLOURS[len(colours) :])
    entries = []
    for action in np.unique(merits.argmax(1)):
        # The border is where the lead over the runner-up is 0, which contouring finds between the grid's points.
        others = np.delete(merits, action, 1).max(1, initial=merits.min() - 1)
        lead = (merits[:, action] - others).reshape(len(ys), len(xs))
        colour = colours[actions[action]] if actions[action] in colours else next(spare, FAINT)
        shade = 0.8 + 0.2 * np.array(to_rgb(colour))
        axes.contourf(xs, ys, lead, [0, np.inf], colors=[shade])
        if lead.min() < 0 < lead.max():
            axes.contour(xs, ys, lead, [0], colors=FAINT, linewidths=0.7)
        entries.append((tuple(shade), caption(actions[action], 16)))
    if loss:
        legend(axes, entries[: len(COLOURS)], loc="upper right", frameon=True)
    axes.set_title(f"{'Action of least loss' if loss else 'Most probable class'}, from this pair")


def _scatter(axes: Axes, model: Classifier, rows: SampledRows, names: Sequence[str]) -> None:
    truth = rows.truth[:MOST_POINTS]
    xs, ys = (rows.features[name][:MOST_POINTS] for name in names)
    look: dict[str, Any] = {"s": 22 if len(truth) < 300 else 7, "edgecolors": "white", "linewidths": 0.3, "alpha": 0.85}
    axes.scatter(xs[np.isnan(truth)], ys[np.isnan(truth)], color=FAINT, **look)
    for index, colour, marker in zip(model.classes, _class_colours(model), cycle(MARKERS)):
        axes.scatter(xs[truth == index], ys[truth == index], color=colour, marker=marker, **look)


def _name(variable: Variable) -> str:
    return caption(variable.name, 20)
