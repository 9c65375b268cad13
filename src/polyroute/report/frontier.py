"""Accuracy against cost: which methods no other beats on both, and the figure that shows them."""

from collections import Counter
from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyroute.report.figures import STYLE, Palette, figure_with_legend, finish
from polyroute.results.wording import tidy

# By measure: what a value per question is multiplied by, and the axis's label.
_AXES = {
    "cost": (1000, "cost ($ per 1,000 questions)"),
    "tokens": (1, "tokens per question"),
    "calls": (1, "calls per question"),
}
_CEILINGS = ("oracle", "chance_oracle")
# One strategy has one colour and marker under every model, so the marker's filling tells models apart.
_FILLS = ("full", "none", "left", "right", "bottom", "top")
# With more fixed routes than this, only those that matter are named.
_MOST_NAMED = 8
_OTHERS = "other routes"
# Markers that are closer than these shares of the axes, across and up, would hide each other.
_TOUCHING = (0.015, 0.02)
# By series, the further points of a router that can be moved along them.
Curves = Mapping[str, pd.DataFrame]


def best_measure(usage: pd.DataFrame) -> str:
    """Money, else tokens, else calls: the first that is known for every row and is not all zero."""
    known = (name for name in ("cost", "tokens") if usage[name].notna().all() and usage[name].any())
    return next(known, "calls")


def on_frontier(points: pd.DataFrame, measure: str) -> pd.Series:
    """Whether each point is `usable`, and more accurate than every usable one that is as cheap."""
    usable = points.loc[points["usable"], [measure, "accuracy"]].dropna().map(tidy)
    spent, accuracy = (usable[name].to_numpy()[:, None] for name in (measure, "accuracy"))
    beats = (spent <= spent.T) & (accuracy >= accuracy.T) & ((spent < spent.T) | (accuracy > accuracy.T))
    return pd.Series(~beats.any(axis=0), usable.index).reindex(points.index, fill_value=False)


def with_curves(points: pd.DataFrame, curves: Curves) -> pd.DataFrame:
    """The points, and after them those on the curves of the usable ones."""
    usable = points.loc[points["usable"], "series"].unique()
    further = [curves[series].assign(usable=True) for series in usable if len(curves.get(series, ()))]
    return pd.concat([points, *further], ignore_index=True)


def _draw_frontier(axes: Axes, points: pd.DataFrame) -> None:
    """Steps up through the points on it, and on to the most expensive of all."""
    if len(edge := points[on_frontier(points, "x")].sort_values("x")):
        across, up = [*edge["x"], points["x"].max()], [*edge["accuracy"], edge["accuracy"].iloc[-1]]
        axes.step(across, up, where="post", color="0.85", linewidth=5, zorder=0, label="frontier")


def _marker_sizes(points: pd.DataFrame, is_log: bool) -> pd.Series:
    """A marker is larger for each later one that lies on it, and so still shows around them."""
    drawn = points[points["x"].notna() & (points["series"] != _OTHERS) & ~points["kind"].isin(_CEILINGS)]
    across, up = (
        np.log(drawn["x"].to_numpy()) if is_log else drawn["x"].to_numpy(),
        drawn["accuracy"].to_numpy(),
    )
    height = points[["accuracy", "high"]].max(axis=None) - points[["accuracy", "low"]].min(axis=None)
    is_near = np.abs(across[:, None] - across) <= _TOUCHING[0] * (
        across.max(initial=-np.inf) - across.min(initial=np.inf)
    )
    is_near &= np.abs(up[:, None] - up) <= _TOUCHING[1] * height
    covering = pd.Series(np.triu(is_near, 1).sum(axis=1), drawn.index)
    return 6.5 + 4.5 * covering.clip(upper=4).reindex(points.index, fill_value=0)


def _placed(axes: Axes, points: pd.DataFrame, curves: Curves, measure: str) -> pd.DataFrame:
    """The points with their `x`, on a labelled axis. If all cost the same, they stand side by side."""
    scale, label = _AXES[measure]
    spent = scale * points[measure]
    if spent.map(tidy, na_action="ignore").nunique() == 1:
        axes.set(xticks=[], xlabel=f"{label}: {spent.max():.3g} for all")
        return points.assign(x=spent.rank(method="first"))
    axes.set_xlabel(label)
    if spent.max() > 30 * spent.min() > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    reachable = with_curves(points, curves)
    _draw_frontier(axes, reachable.assign(x=scale * reachable[measure]))
    return points.assign(x=spent)


def _ring_choices(axes: Axes, points: pd.DataFrame) -> None:
    """Rings the verdict's choices, and labels the first from below and the second from above."""
    chosen = points[points["choice"] > 0].dropna(subset=["x", "accuracy"])
    for point in chosen.to_dict("records"):
        place, size = (point["x"], point["accuracy"]), np.nan_to_num(point["size"], nan=4) + 7
        axes.scatter(*place, size**2, "none", edgecolors="black", zorder=4)
        axes.annotate(
            f"choice {point['choice']:.0f}",
            place,
            (-14, -26) if point["choice"] == 1 else (-14, 18),
            textcoords="offset points",
            ha="center",
            fontsize=9,
            arrowprops={"arrowstyle": "-", "linewidth": 0.8, "shrinkB": size / 2},
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
            zorder=5,
        )


def _draw(axes: Axes, points: pd.DataFrame, curves: Curves, measure: str, palette: Palette) -> None:
    points, scale = _placed(axes, points, curves, measure), _AXES[measure][0]
    points = points.assign(size=_marker_sizes(points, axes.get_xscale() == "log"))
    dashes = cycle(("--", ":", "-."))
    drawn: Counter[str] = Counter()
    for (kind, series, method), rows in points.groupby(["kind", "series", "colour"], sort=False):
        rows = rows.sort_values("x")
        if kind in _CEILINGS:
            axes.axhline(rows["accuracy"].max(), color="0.3", ls=next(dashes), linewidth=1, label=series)
        elif series == _OTHERS:
            axes.plot(rows["x"], rows["accuracy"], "o", color="0.65", markersize=3.5, label=series, zorder=1)
        else:
            style = palette.style(str(method))
            style["fillstyle"] = _FILLS[drawn[str(method)] % len(_FILLS)]
            drawn[str(method)] += 1
            axes.vlines(rows["x"], rows["low"], rows["high"], color=style["color"], linewidth=1, alpha=0.6)
            if style["fillstyle"] == "full":
                style |= {"markeredgecolor": "white", "markeredgewidth": 0.6}
            axes.plot(
                rows["x"], rows["accuracy"], ms=rows["size"].max(), lw=1, label=series, zorder=3, **style
            )
            if measure in (curve := curves.get(str(series), pd.DataFrame())):
                axes.plot(scale * curve[measure], curve["accuracy"], ".-", color=style["color"], ms=4, lw=1)
    on_curves = [each.assign(x=scale * each[measure]) for each in curves.values() if measure in each]
    _ring_choices(axes, pd.concat([points, *on_curves]))
    axes.set_ylabel("accuracy (%)")
    axes.grid(alpha=0.3)


def _with_few_names(points: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Of many fixed routes, only those that a router asks or that no other beats keep their names."""
    fixed = points[points["kind"] == "fixed"]
    if len(fixed) <= _MOST_NAMED:
        return points
    is_kept = on_frontier(fixed, measure) | fixed["is_asked"] | (fixed["choice"] > 0)
    series = fixed["series"].where(is_kept, _OTHERS).reindex(points.index)
    return points.assign(series=series.fillna(points["series"]), colour=series.fillna(points["colour"]))


@rc_context(STYLE)
def frontier(
    points: pd.DataFrame,
    title: str,
    palette: Palette,
    curves: Curves | None = None,
    best_cost: float | None = None,
) -> Figure:
    """`points` has kind, series, colour (a palette's key), usable, accuracy, low, high and the usage.

    A verdict's `choice` 1 and 2 are ringed and labelled. With `best_cost`, the top axis gives shares of it.
    Where only some points have a price, a second panel shows them all by another measure.
    """
    priced = points[~points["kind"].isin(_CEILINGS)]
    measures = [best_measure(priced)]
    points = _with_few_names(points, measures[0])
    if measures != ["cost"] and priced["cost"].any():
        measures.insert(0, "cost")
    labels = ["frontier", *points["series"].unique()]
    figure, columns = figure_with_legend(labels, len(measures) + 0.45 * bool(best_cost))
    panels = np.ravel(figure.subplots(len(measures)))
    for axes, measure in zip(panels, measures, strict=True):
        _draw(axes, points, curves or {}, measure, palette)
    if best_cost and measures[0] == "cost":
        percent = 100 / (_AXES["cost"][0] * best_cost)
        top = panels[0].secondary_xaxis("top", functions=(lambda x: x * percent, lambda x: x / percent))
        top.xaxis.set_major_formatter("{x:g}%")
        top.minorticks_off()
        top.set_xlabel("share of the best fixed route's cost")
    return finish(figure, panels[0], title, columns)
