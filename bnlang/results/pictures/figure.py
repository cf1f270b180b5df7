"""Every matplotlib figure is made here, as bands of charts from top to bottom.

All have one style, fonts for every script, and the same bytes each time.
"""

from __future__ import annotations

import io
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from bnlang.errors import BnError
from bnlang.results.pictures import INK, MUTED, Picture, deliver, picture_format, warn_of_missing_glyphs
from bnlang.system.files import FilePath

try:
    from matplotlib import colormaps, font_manager, style
    from matplotlib.axes import Axes
    from matplotlib.colors import to_rgb
    from matplotlib.figure import Figure, FigureBase
    from matplotlib.patches import Patch
    from matplotlib.text import Text
except ImportError:
    raise BnError("plots need matplotlib, which is not installed", 'pip install "bnlang[plot]"') from None

__all__ = ["COLOURS", "FORMATS", "Axes", "Band", "Chart", "colormaps", "draw", "legend", "round_step", "to_rgb"]

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933", "#444444")
FORMATS = ("svg", "png", "pdf")
LINE_INCHES, LEAST_WIDTH = 0.2, 4.3
FONT = "DejaVu Sans"  # comes with matplotlib
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 1,
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
    "text.parse_math": False,  # a label's $ is money
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "bnlang",  # the same plot gives the same file
    "savefig.dpi": 150,
}
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_styling = threading.Lock()  # matplotlib's settings are global


class Chart(NamedTuple):
    """One panel of a figure. Sizes are in inches."""

    draw: Callable[[Axes], None]
    height: float = 2.0
    margin: float = 0.75  # more height, for its title, ticks and axis label
    width: float = 3.3


class Band(NamedTuple):
    """A grid of charts, under a title or a legend, and over some notes."""

    rows: Sequence[Sequence[Chart]]
    title: str = ""
    notes: str = ""
    legend: Sequence[tuple[Any, str]] = ()  # colours and their labels. The title is then the legend's.

    @property
    def row_heights(self) -> list[float]:
        return [max(chart.height for chart in row) for row in self.rows]

    @property
    def height(self) -> float:
        lines = len(self.title.splitlines()) + len(self.notes.splitlines()) + bool(self.legend)
        margins = sum(max(chart.margin for chart in row) for row in self.rows)
        return sum(self.row_heights) + margins + LINE_INCHES * (lines + 1)


def draw(bands: Iterable[Band], path: FilePath | None) -> Picture | None:
    """In the format of the file's extension, which is checked before any band is asked for."""
    kind, content = picture_format(path, FORMATS), io.BytesIO()
    bands = list(bands)
    heights = [band.height for band in bands]
    width = max(sum(chart.width for chart in row) for band in bands for row in band.rows)
    with _styling, style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # said once, below
        figure = Figure((max(width, LEAST_WIDTH), sum(heights)), layout="constrained")
        for band, part in zip(bands, figure.subfigures(len(bands), squeeze=False, height_ratios=heights).flat):
            _draw_band(band, part)
        missing = _choose_fonts(figure.findobj(Text))
        figure.savefig(content, format=kind, metadata=_UNDATED.get(kind))
    if kind != "svg":
        warn_of_missing_glyphs(missing)
    return deliver(content.getvalue(), path)


def _draw_band(band: Band, part: FigureBase) -> None:
    across = len(band.rows[0])
    grid = part.add_gridspec(len(band.rows), across, height_ratios=band.row_heights, wspace=0.06, hspace=0.08)
    for down, row in enumerate(band.rows):
        for place, chart in enumerate(row):
            chart.draw(part.add_subplot(grid[down, place]))
    if band.legend:
        columns = min(len(band.legend), 5, 2 * across + 1)
        legend(part, band.legend, title=band.title or None, loc="outside upper center", ncols=columns, fontsize=10)
    elif band.title:
        part.suptitle(band.title, fontsize=11, fontweight="bold")
    if band.notes:
        part.supxlabel(band.notes, fontsize=8, color=MUTED)


def legend(owner: Axes | FigureBase, entries: Sequence[tuple[Any, str]], **placing: Any) -> None:
    """Labels are set afterwards, as matplotlib would drop one that starts with an underscore."""
    made = owner.legend([Patch(color=colour) for colour, _ in entries], ["-"] * len(entries), **placing)
    for text, (_, label) in zip(made.get_texts(), entries):
        text.set_text(label)


def round_step(least: float) -> int:
    """Between labelled states: 1, 2, 5, 10, 20 ..."""
    return next(step * 10**power for power in range(9) for step in (1, 2, 5) if step * 10**power >= least)


def _choose_fonts(texts: Sequence[Text]) -> list[str]:
    """Give the texts installed fonts enough for their scripts, and return the characters that none has."""
    missing = {character for text in texts for character in text.get_text() if character.isprintable()}
    families = []
    for entry in sorted(font_manager.fontManager.ttflist, key=_preference):
        if missing and entry.style == "normal" and os.path.isfile(entry.fname) and "Last Resort" not in entry.name:
            font = font_manager.get_font(entry.fname)
            if covered := {character for character in missing if font.get_char_index(ord(character))}:
                families.append(entry.name)
                missing -= covered
    for text in texts:
        text.set_fontfamily([*families, "sans-serif"])
    return sorted(missing)


def _preference(font: font_manager.FontEntry) -> tuple[object, ...]:
    """Sorts `FONT` first, then regular sans-serif fonts. Among a font's CJK faces, simplified Chinese is first."""
    name = font.name
    return name != FONT, font.weight not in (400, "normal"), "Sans" not in name, "Mono" in name, " SC" not in name, name
