"""Figures, in colour-blind safe colours and with shapes or numbers beside the colours."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

# Okabe and Ito's palette.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = ("o", "^", "D", "v", "P", "X", "*")
# Names are text, never TeX.
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
}


@rc_context(STYLE)
def heatmap(percent: pd.DataFrame, title: str, across: str, scale: str, top: float | None = 100) -> Figure:
    """Colours run from 0 to `top`, or to the largest value."""
    top = top or float(percent.max(axis=None))
    height, width = percent.shape
    label_width = 0.08 * max(len(str(name)) for name in percent.index)
    figure = Figure(
        (max(4.8, 1.6 + label_width + 0.5 * width), 1.35 + 0.38 * max(height, 2)), layout="constrained"
    )
    axes = figure.subplots()
    image = axes.imshow(percent.to_numpy(float), cmap="cividis", vmin=0, vmax=top, aspect="auto")
    for (row, column), value in np.ndenumerate(percent.to_numpy(float)):
        text = "–" if np.isnan(value) else f"{value:.0f}"
        axes.text(column, row, text, ha="center", va="center", color="white" if value < top / 2 else "black")
    axes.set_xticks(range(width), [str(name) for name in percent.columns])
    axes.set_yticks(range(height), [str(name) for name in percent.index])
    axes.set(xlabel=across, frame_on=False)
    axes.tick_params(length=0)
    figure.suptitle(title, fontsize=11)
    figure.colorbar(image, label=scale, aspect=10)
    return figure


@rc_context(STYLE)
def dots(percent: pd.DataFrame, title: str) -> Figure:
    """A marker per row, over the columns."""
    figure = Figure((max(5.0, 2.6 + 0.38 * percent.shape[1]), 3.1), layout="constrained")
    axes = figure.subplots()
    offsets = np.linspace(-0.15, 0.15, len(percent))
    for (name, values), offset, colour, marker in zip(
        percent.iterrows(), offsets, cycle(_COLOURS), cycle(_MARKERS)
    ):
        axes.plot(np.arange(len(values)) + offset, values, marker, color=colour, label=str(name))
    axes.set_xticks(range(percent.shape[1]), list(percent.columns))
    axes.set(
        xlabel="language, from high to low resource",
        ylabel="accuracy (%)",
        xlim=(-0.5, percent.shape[1] - 0.5),
    )
    axes.grid(axis="y", alpha=0.3)
    axes.set_title(title, fontsize=11)
    figure.legend(loc="outside right center", frameon=False)
    return figure


@rc_context(STYLE)
def frontier(points: pd.DataFrame, title: str) -> Figure:
    """`points` has method, kind (fixed, router or oracle), series, accuracy, calls and tokens."""
    # A route far below the others would squeeze them together, so it is only named.
    others = points[
        (points["kind"] != "fixed")
        | (points["accuracy"] == points.groupby("kind")["accuracy"].transform("max"))
    ]
    floor = others["accuracy"].min() - max(3, np.ptp(others["accuracy"]))
    below = points["accuracy"] < floor
    named = points["series"] + points["accuracy"].map(" ({:.1f}, off scale)".format)
    points = points.assign(
        series=points["series"].mask(below, named), accuracy=points["accuracy"].mask(below)
    )
    prices = [name for name in ("calls", "tokens") if points[name].notna().any()]
    figure = Figure(
        (2.4 + 3.6 * len(prices), max(3.2, 0.6 + 0.23 * points["series"].nunique())), layout="constrained"
    )
    panels = figure.subplots(1, len(prices), sharey=True, squeeze=False)[0]
    for axes, price in zip(panels, prices, strict=True):
        styles = zip(cycle(_COLOURS), cycle(_MARKERS))
        fixed_markers, dashes = cycle("s<>ph8"), cycle(("--", ":", "-."))
        for (kind, series), rows in points.sort_values(price).groupby(["kind", "series"]):
            if kind == "oracle":
                axes.axhline(
                    rows["accuracy"].max(), color="0.3", linestyle=next(dashes), linewidth=1, label=series
                )
            elif kind == "fixed":
                axes.plot(
                    rows[price],
                    rows["accuracy"],
                    next(fixed_markers),
                    color="black",
                    fillstyle="none",
                    markersize=12,  # Wide enough to ring a router that fell back to it.
                    label=series,
                )
            else:
                colour, marker = next(styles)
                axes.plot(
                    rows[price], rows["accuracy"], marker=marker, color=colour, linewidth=1, label=series
                )
        axes.set_xlabel(f"{price} per question")
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("accuracy (%)")
    figure.suptitle(title, fontsize=11)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False, fontsize=9
    )
    return figure
