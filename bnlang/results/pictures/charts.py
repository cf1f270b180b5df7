"""Results as a figure. Each is a band, whose panels are bars, curves, densities, a tornado or a table."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from bnlang.core.labels import number_label
from bnlang.errors import TooLarge, stated
from bnlang.results import Result, digits
from bnlang.results.blocks import Bar, Block
from bnlang.results.panels import Densities, Frame, Panel, Tornado
from bnlang.results.pictures import INK, MUTED, Picture, caption, short_labels
from bnlang.results.pictures.figure import COLOURS, Axes, Band, Chart, draw, legend, round_step
from bnlang.results.terminal import width
from bnlang.system.files import FilePath

MOST_RESULTS = 24
MOST_PANELS = 36  # of one result
WIDTHS = {1: 6.8, 2: 4.2, 3: 3.8}  # of a panel in inches, by the number across
MOST_BARS, MOST_SMALL_BARS = 30, 12
MOST_LINES, MOST_COLUMNS = 40, 12  # of a table
MOST_MARKED = 30  # points of a curve
ROW_INCHES, LETTER_INCHES = 0.24, 0.08
LOG_RATIO = 1000  # between the ends of an axis, from which it is logarithmic


def plot(results: Sequence[Result], path: FilePath | None) -> Picture | None:
    if len(results) > MOST_RESULTS:
        raise TooLarge(f"a picture holds {MOST_RESULTS} answers, and these are {len(results):,}", "name the queries")
    return draw(map(_band, results), path)


def _band(result: Result) -> Band:
    panels, (title, notes) = result.panels(), result.captions()
    if len(panels) > MOST_PANELS:
        notes = [*notes, f"the first {MOST_PANELS} of {len(panels):,} panels"]
    is_text = isinstance(panels[0], Block)
    across = 1 if is_text else 2 if len(panels) == 4 else min(len(panels), 3)
    charts = [_chart(panel, across) for panel in panels[:MOST_PANELS]]
    title = "" if is_text else "\n".join(textwrap.wrap(caption(title, 200), 70))
    return Band([charts[at : at + across] for at in range(0, len(charts), across)], title, "; ".join(notes))


def _chart(panel: Panel, across: int) -> Chart:
    is_small, sized = across > 1, partial(Chart, width=WIDTHS[across])
    height = 1.7 if is_small else 3.0
    if isinstance(panel, Block):
        return _table(panel)
    if isinstance(panel, Tornado):
        return Chart(partial(_tornado, panel), ROW_INCHES * len(panel.swings), 0.9, 8 / across)
    if isinstance(panel, Densities):
        return sized(partial(_densities, panel), height)
    if panel.is_ordered and not panel.along:
        states = list(dict.fromkeys(row[-1] for row in panel.rows))
        short = dict(zip(states, short_labels(states)))
        panel = panel._replace(rows=[(*row[:-1], short[row[-1]]) for row in panel.rows])
    most = MOST_SMALL_BARS if is_small else MOST_BARS
    if panel.along or (panel.is_ordered and len(panel.rows) > most):
        return sized(partial(_curves, panel, height), height)
    if len(panel.rows) > MOST_SMALL_BARS and len(possible := np.flatnonzero(~np.isnan(panel.values))) > 0:
        panel = panel.take(possible.tolist())
    sizes = np.nan_to_num(abs(panel.values), nan=-1)
    shown = panel.take(sorted(np.argsort(-sizes, kind="stable")[:most].tolist()))
    note = f": the largest {most} of {len(panel.rows):,}" if len(panel.rows) > most else ""
    return sized(partial(_bars, shown, note, 22 if is_small else 44), ROW_INCHES * (_places(shown)[-1] + 1))


def _bars(frame: Frame, note: str, letters: int, axes: Axes) -> None:
    places, (low, high) = _places(frame), _ends(frame)
    values = np.where(np.isfinite(frame.values), frame.values, 0)
    axes.barh(places, values, 0.72, color=_colours(frame))
    if frame.errors is not None or frame.bounds is not None:
        axes.errorbar((low + high) / 2, places, xerr=(high - low) / 2, fmt="none", color=INK, lw=1, capsize=2.5)
    for at, place in enumerate(places):  # in a column of their own, where no bar or whisker can hide them
        text = _value_text(frame, at)
        axes.annotate(text, (1, place), (8, 0), ("axes fraction", "data"), "offset points", va="center_baseline")
    _label_bars(axes, places, [_label(frame.keys, row, letters) for row in frame.rows])
    axes.axvline(0, color=INK, linewidth=0.8, clip_on=False)
    cell: Any = axes.get_subplotspec()  # a taller neighbour must not make these bars thicker
    height = cell.get_gridspec().get_height_ratios()[cell.rowspan.start]
    axes.set(title=caption(frame.title, 36), xlabel=frame.measure + note, ylim=(height / ROW_INCHES - 0.4, -0.6))
    if frame.measure == "probability":
        axes.set_xlim(0, 1 if values.max() > 0.25 or np.count_nonzero(values) < 2 else None)


def _label_bars(axes: Axes, places: np.ndarray, labels: Sequence[str]) -> None:
    axes.set_yticks(places, labels)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=5)
    axes.ticklabel_format(axis="x", useOffset=False, scilimits=(-3, 6))


def _places(frame: Frame) -> np.ndarray:
    """Each bar's position, with a gap between groups of rows. A group's rows differ only in their last key."""
    is_new = [row[:-1] != before[:-1] for before, row in zip(frame.rows, frame.rows[1:])]
    return np.arange(len(frame.rows)) + 0.5 * np.cumsum([0, *is_new]) * (not all(is_new))


def _colours(frame: Frame) -> list[str]:
    """By the last key, where there are several. Otherwise the best option, or a negative value, stands out."""
    states = list(dict.fromkeys(row[-1:] for row in frame.rows))
    if len(frame.keys) > 1 and len(states) <= len(COLOURS):
        return [COLOURS[states.index(row[-1:])] for row in frame.rows]
    if frame.best is not None:
        return [COLOURS[2 if at == frame.best else 0] for at in range(len(frame.rows))]
    return [COLOURS[int(value < 0)] for value in frame.values]


def _value_text(frame: Frame, at: int) -> str:
    if np.isnan(value := frame.values[at]):
        return "impossible"
    error = frame.errors[at] if frame.errors is not None and frame.errors[at] > 0 else None
    text = " ".join([digits.probability(value), *digits.standard_error(error)])
    if frame.bounds is not None:
        text += "  ({} to {})".format(*(digits.number(end, 3) for end in frame.bounds[at]))
    return f"{text}  best" if at == frame.best else text


def _ends(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Of each whisker or band: the interval, or else one standard error either way."""
    if frame.bounds is not None:
        return frame.bounds[:, 0], frame.bounds[:, 1]
    errors = np.nan if frame.errors is None else np.where(frame.errors > 0, frame.errors, np.nan)
    return frame.values - errors, frame.values + errors


def _label(keys: Sequence[str], row: Sequence[Any], letters: int) -> str:
    """A lone state needs no name, as the title has it. If they are too long, the names go before any state is cut."""
    states = [one if isinstance(one, str) else number_label(one) for one in row]
    named = ", ".join(map(stated, keys, states))
    if len(named) <= letters and not (len(row) == 1 and isinstance(row[0], str)):
        return caption(named)
    return ", ".join(caption(state, max(letters // len(row), 8)) for state in states)


def _curves(frame: Frame, height: float, axes: Axes) -> None:
    """Along a constant or an index; or else a whole scale of states, as steps."""
    across = 0 if frame.along else len(frame.keys) - 1
    keys, lines = frame.keys[:across] + frame.keys[across + 1 :], dict[tuple[Any, ...], list[int]]()
    for at, row in enumerate(frame.rows):
        lines.setdefault(row[:across] + row[across + 1 :], []).append(at)
    states = {state: at for at, state in enumerate(dict.fromkeys(row[across] for row in frame.rows))}
    xs = np.array([row[0] if frame.along else states[row[across]] for row in frame.rows])
    largest = sorted(lines, key=lambda key: -np.nansum(abs(frame.values[lines[key]])))[: len(COLOURS)]
    shown, (low, high) = [key for key in lines if key in largest], _ends(frame)
    for key, colour in zip(shown, COLOURS):
        rows = np.array(lines[key])[np.argsort(xs[lines[key]], kind="stable")]
        look: dict[str, Any] = {"color": colour, "linewidth": 0, "step": None if frame.along else "mid"}
        if frame.along:
            marker = "o" * (len(rows) <= MOST_MARKED)
            axes.plot(xs[rows], frame.values[rows], color=colour, marker=marker, markersize=3, clip_on=False)
        else:
            edges = np.arange(len(rows) + 1) - 0.5
            axes.stairs(frame.values[rows], edges, color=colour, fill=len(shown) == 1, alpha=0.8, linewidth=1.5)
        axes.fill_between(xs[rows], low[rows], high[rows], alpha=0.2, **look)
    if frame.along:
        _scale(axes, frame, xs)
    else:
        labels = [caption(state, 18) for state in states]
        ticks = range(0, len(labels), round_step(len(labels) * (max(map(width, labels)) + 2) / (18 * height)))
        axes.set_xticks(ticks, [labels[tick] for tick in ticks])
    _name_axes(axes, frame.title, frame.keys[across], frame.measure)
    if keys:
        title = f"{len(shown)} of {len(lines):,}" if len(shown) < len(lines) else None
        _side_legend(axes, [_label(keys, key, 30) for key in shown], title)


def _name_axes(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set(title=caption(title, 36), xlabel="" if x == title else caption(x, 36), ylabel=y)


def _scale(axes: Axes, frame: Frame, xs: np.ndarray) -> None:
    """Logarithmic for constants that were given as 1, 10, 100, and for values that span many powers of ten."""
    gaps, values = np.diff(np.unique(xs)), frame.values[np.isfinite(frame.values)]
    if xs.min() > 0 and len(gaps) > 1 and gaps[-1] >= 9 * gaps[0] and (np.diff(gaps) >= 0).all():
        _make_logarithmic(axes, "x")
    elif xs.dtype.kind == "i":
        axes.locator_params(axis="x", integer=True)
    if values.size and 0 < values.min() * LOG_RATIO < values.max() and np.median(values) < values.max() / 30:
        _make_logarithmic(axes, "y")
    elif frame.measure == "probability":
        axes.set_ylim(0, 1 if values.max(initial=0) > 0.25 else None)


def _make_logarithmic(axes: Axes, name: Literal["x", "y"]) -> None:
    """With plain labels, as matplotlib's own are formulas, which are switched off."""
    axes.set(**{f"{name}scale": "log"})
    getattr(axes, f"{name}axis").set_major_formatter("{x:g}")
    axes.tick_params(axis=name, which="minor", labelleft=False, labelbottom=False)


def _side_legend(axes: Axes, labels: Sequence[str], title: str | None = None) -> None:
    entries = [(colour, caption(label, 60)) for colour, label in zip(COLOURS, labels)]
    legend(axes, entries, loc="upper left", bbox_to_anchor=(1, 1), title=title)


def _densities(panel: Densities, axes: Axes) -> None:
    for (edges, densities), colour in zip(panel.histograms.values(), COLOURS):
        xs, ys = ((edges[1:] + edges[:-1]) / 2, densities)
        if not panel.is_smooth:
            xs, ys = edges.repeat(2), np.r_[0, densities.repeat(2), 0]
        axes.plot(xs, ys, color=colour, linewidth=1.3)
        axes.fill_between(xs, ys, color=colour, alpha=0.15, linewidth=0)
    _name_axes(axes, panel.title, panel.variable, "density")
    axes.set_ylim(0)
    axes.locator_params(nbins=6)
    if any(panel.histograms):
        _side_legend(axes, list(panel.histograms))


def _tornado(panel: Tornado, axes: Axes) -> None:
    labels, swings = zip(*panel.swings)
    places, entries = np.arange(len(swings)), []
    for sign, colour, word in ((-1, COLOURS[1], "lower"), (1, COLOURS[0], "higher")):
        axes.barh(places, sign * np.array(swings), 0.72, left=panel.centre, color=colour)
        entries.append((colour, f"{panel.step} {word}"))
    axes.axvline(panel.centre, color=INK, linewidth=0.8)
    _label_bars(axes, places, [caption(label, 56) for label in labels])
    axes.set_xlabel(f"the answer, now {digits.probability(panel.centre)}, to first order")
    axes.set_ylim(len(swings) - 0.4, -0.6)
    legend(axes, entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def _table(block: Block) -> Chart:
    """For a result that has words to show, and no numbers to draw."""
    rows = [[cell for cell in row if not isinstance(cell, Bar)] for row in block.rows[:MOST_LINES]]
    table = [[caption(cell, 40) for cell in row[:MOST_COLUMNS]] for row in [block.header, *rows] if row]
    is_cut = len(block.rows) > MOST_LINES or len(block.notes) > MOST_LINES or any(row[MOST_COLUMNS:] for row in rows)
    notes = [caption(note, 110) for note in block.notes[:MOST_LINES]] + ["... the rest is left out"] * is_cut
    title = caption(block.title, 100)
    starts = np.cumsum([0, *(max(map(width, column)) + 2 for column in zip_longest(*table, fillvalue=""))])

    def fill(axes: Axes) -> None:
        def write(text: str, letters: float, line: int, **look: Any) -> None:
            offset = 72 * LETTER_INCHES * letters, -72 * ROW_INCHES * line
            axes.annotate(text, (0, 1), offset, "axes fraction", "offset points", va="top", in_layout=False, **look)

        axes.set_axis_off()
        write(title, 0, 0, fontweight="bold", fontsize=10)
        for line, row in enumerate(table, 1):
            for start, cell in zip(starts, row):
                write(cell, start, line, color=MUTED if block.header and line == 1 else INK)
        for line, note in enumerate(notes, len(table) + 1):
            write(note, 0, line, color=MUTED if table else INK)

    letters = max(starts[-1], 1.2 * width(title), *map(width, notes))
    return Chart(fill, ROW_INCHES * (1 + len(table) + len(notes)), 0.1, max(LETTER_INCHES * letters + 0.3, WIDTHS[1]))
