"""Figures, in colour-blind safe colours and with shapes or numbers beside the colours.

They are narrow, with their legends below, so that they can be read on a phone and in a column of a paper.
"""

from collections.abc import Iterable, Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from polyroute.languages import language_name
from polyroute.results.wording import tidy

# Okabe and Ito's palette, then some of Paul Tol's. The number of the further colours and that of the
# markers have no common factor.
_RESERVED_COLOURS = {"native": "#0072B2", "translate": "#D55E00"}
_COLOURS = (
    *("#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#44AA99", "#555555"),
)
_MARKERS = ("o", "^", "D", "v", "s", "P", "X", "<", ">", "p")
_HEAT = "cividis"
WIDTH = 5.0
_PANEL_HEIGHT = 2.7
# Names are text, never TeX.
STYLE: Any = {
    "text.parse_math": False,
    "font.family": ["sans-serif", "DejaVu Sans"],
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
}


class Palette:
    """Gives each method a colour and a marker when first asked, and the same ones in every later figure.

    No other method gets the colours of native and translate.
    """

    def __init__(self) -> None:
        self._numbers = {method: number for number, method in enumerate(_RESERVED_COLOURS)}

    def style(self, method: str) -> dict[str, Any]:
        number = self._numbers.setdefault(method, len(self._numbers))
        colour = _COLOURS[(number - len(_RESERVED_COLOURS)) % len(_COLOURS)]
        return {"color": _RESERVED_COLOURS.get(method, colour), "marker": _MARKERS[number % len(_MARKERS)]}


def _wrapped(labels: Iterable[str]) -> list[str]:
    """Many labels are wrapped short enough for two columns."""
    texts = list(labels)
    return [fill(text, 27 if len(texts) > 6 else 55) for text in texts]


def figure_with_legend(labels: Iterable[str], panels: float = 1, width: float = WIDTH) -> tuple[Figure, int]:
    """A figure with room below for these labels, and the number of columns to set them in."""
    lines = [line for label in _wrapped(labels) for line in label.splitlines()]
    columns = max(1, min(4, int(width / (0.45 + 0.072 * max(map(len, lines))))))
    height = 0.6 + _PANEL_HEIGHT * panels + 0.2 * -(-len(lines) // columns)
    return Figure((width, height), layout="constrained"), columns


def finish(figure: Figure, axes: Axes, title: str, columns: int) -> Figure:
    handles, labels = axes.get_legend_handles_labels()
    figure.suptitle(fill(title, 55), fontsize=11)
    spacing: dict[str, Any] = {"columnspacing": 1, "handlelength": 1.6, "handletextpad": 0.5}
    figure.legend(
        handles,
        _wrapped(labels),
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=9,
        **spacing,
    )
    return figure


def _name_languages(axes: Axes, codes: Iterable[str]) -> None:
    names = [language_name(code) for code in codes]
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")


def shade(value: float, top: float) -> tuple[str, str]:
    """The colours of a heatmap's cell and of its text."""
    if np.isnan(value):
        return "white", "black"
    return to_hex(colormaps[_HEAT](value / (top or 1))), "white" if value < top / 2 else "black"


@rc_context(STYLE)
def heatmap(
    percent: pd.DataFrame,
    title: str,
    across: str,
    scale: str,
    top: float | None = 100,
    languages: bool = False,
) -> Figure:
    """Colours run from 0 to `top`, or to the largest value. With `languages`, the columns are their codes."""
    values = percent.to_numpy(float)
    top = top or float(np.nanmax(values))
    height, width = percent.shape
    names = [fill(str(name), 32) for name in percent.index]
    label_width = 0.08 * max(len(line) for name in names for line in name.splitlines())
    row_height = max(0.38, 0.19 * max(name.count("\n") + 1 for name in names))
    size = max(WIDTH, 0.6 + label_width + 0.4 * width), 1.35 + 0.5 * languages + row_height * max(height, 2)
    figure = Figure(size, layout="constrained")
    axes = figure.subplots()
    axes.imshow(values, cmap=_HEAT, vmin=0, vmax=top, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        text = "–" if np.isnan(value) else f"{tidy(value):.0f}"
        axes.text(column, row, text, ha="center", va="center", color=shade(value, top)[1])
    if languages:
        _name_languages(axes, percent.columns)
    else:
        axes.set_xticks(range(width), [str(name) for name in percent.columns])
    axes.set_yticks(range(height), names)
    axes.set(xlabel=across, frame_on=False)
    axes.tick_params(length=0)
    figure.suptitle(fill(f"{title}: {scale}", 55), fontsize=11)
    return figure


@rc_context(STYLE)
def dots(
    percent: pd.DataFrame, title: str, palette: Palette | None = None, labels: Iterable[str] = ()
) -> Figure:
    """A marker per strategy (row) over the languages (columns). `labels` rename the rows."""
    palette, labels = palette or Palette(), list(labels) or list(percent.index)
    figure, columns = figure_with_legend(labels, width=max(WIDTH, 1 + 0.28 * percent.shape[1]))
    axes = figure.subplots()
    offsets = np.linspace(-0.15, 0.15, len(percent))
    for (name, values), offset, label in zip(percent.iterrows(), offsets, labels, strict=True):
        axes.plot(np.arange(len(values)) + offset, values, ls="", label=label, **palette.style(str(name)))
    _name_languages(axes, percent.columns)
    axes.set(ylabel="accuracy (%)", xlim=(-0.5, percent.shape[1] - 0.5))
    axes.grid(axis="y", alpha=0.3)
    return finish(figure, axes, title, columns)


@rc_context(STYLE)
def forest(
    rows: pd.DataFrame, title: str, across: Sequence[str], palette: Palette, mark: float = 0
) -> Figure:
    """For each `name` and `series`: its `value` from `low` to `high`, and beside it a bar of `side`.

    `across` labels the two panels, and the first has an upright line at `mark`.
    """
    names, series = rows["name"].unique().tolist(), rows["series"].unique()
    wrapped = [fill(name, 30) for name in names]
    most = rows["name"].value_counts().max()
    row_height = max(0.12 + 0.1 * most, 0.06 + 0.16 * max(name.count("\n") + 1 for name in wrapped))
    figure, columns = figure_with_legend(series, (0.5 + row_height * len(names)) / _PANEL_HEIGHT, WIDTH + 0.5)
    values, bars = figure.subplots(1, 2, width_ratios=(2.2, 1))
    by_name = rows.groupby("name")["series"]
    height = 0.8 / most
    places = rows["name"].map(names.index) + height * (
        by_name.cumcount() - (by_name.transform("size") - 1) / 2
    )
    for name, own in rows.assign(place=places).groupby("series", sort=False):
        style = palette.style(str(name))
        values.hlines(own["place"], own["low"], own["high"], color=style["color"], linewidth=1.2)
        values.plot(own["value"], own["place"], ls="", markersize=5, label=name, **style)
        bars.barh(own["place"], own["side"], 0.85 * height, color=style["color"])
    values.axvline(mark, color="0.3", linewidth=1, zorder=0)
    values.set_yticks(range(len(names)), wrapped)
    bars.set_yticks([])
    for axes, label, width in zip((values, bars), across, (38, 14), strict=True):
        axes.set(xlabel=fill(label, width), ylim=(len(names) - 0.5, -0.5), axisbelow=True)
        axes.grid(axis="x", alpha=0.3)
    return finish(figure, values, title, columns)


@rc_context(STYLE)
def growth(rows: pd.DataFrame, title: str, panels: dict[str, str], palette: Palette) -> Figure:
    """Each `series` by `training_questions`. `panels` labels its columns; the first has an interval."""
    figure, columns = figure_with_legend(rows["series"].unique(), 0.3 + 0.7 * len(panels))
    every = np.ravel(figure.subplots(len(panels), sharex=True))
    for name, own in rows.sort_values("training_questions").groupby("series", sort=False):
        style, sizes = palette.style(str(name)), own["training_questions"]
        every[0].fill_between(sizes, own["low"], own["high"], color=style["color"], alpha=0.15, linewidth=0)
        for axes, column in zip(every, panels, strict=True):
            axes.plot(sizes, own[column], markersize=5, linewidth=1.2, label=name, **style)
    every[0].axhline(0, color="0.3", linewidth=1, zorder=0)
    for axes, label in zip(every, panels.values(), strict=True):
        axes.set(ylabel=fill(label, 26), xscale="log")
        axes.grid(alpha=0.3)
    ticks = sorted(set(rows["training_questions"].round()))
    every[-1].set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    every[-1].set_xlabel("training questions")
    every[-1].minorticks_off()
    return finish(figure, every[0], title, columns)
