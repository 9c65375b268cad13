"""The flow figure: from all questions, by the routes that a method asks, to the route that answers."""

from collections.abc import Mapping
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyroute.report.content import Picture, Topic
from polyroute.report.figures import STYLE, WIDTH, Palette
from polyroute.results.wording import brief, listed, whole_percent

_MOST_COMBINATIONS = 5
_OTHER_COMBINATIONS = "other combinations"
# Earlier releases did not record whose answer a rule, or a point of a curve, took among several.
_UNKNOWN = "one of those asked"
_LABEL_CHARS = 26
# In inches: the height of all questions together, of a label's line, and of the gap between two bars.
_FULL_HEIGHT, _LINE_HEIGHT, _GAP = 1.3, 0.155, 0.08
_BAR_WIDTH = 0.02
_GREY = "0.45"


def flows(rows: pd.DataFrame, names: Mapping[str, str]) -> pd.Series:
    """The share of a method's rows of `Results`, by who is asked and who answers."""

    def in_words(asked: str) -> str:
        routes = [names.get(route, route) for route in asked.split(",")]
        return listed(routes) if routes[1:] else f"only {routes[0]}"

    asked = rows["asked"].map({each: in_words(each) for each in rows["asked"].unique()})
    if len(counts := asked.value_counts()) > _MOST_COMBINATIONS:
        asked = asked.where(asked.isin(counts.index[: _MOST_COMBINATIONS - 1]), _OTHER_COMBINATIONS)
    only_route = rows["asked"].mask(rows["asked"].str.contains(","), _UNKNOWN)
    answers = rows["choice"].astype(object).fillna(only_route).map(lambda route: names.get(route, route))
    return pd.DataFrame({"asked": asked, "answers": answers}).value_counts(normalize=True)


def _draw_bars(axes: Axes, x: float, shares: pd.Series, colours: Mapping[str, str]) -> dict[str, float]:
    """Draws a column of labelled bars around the height 0, and returns the top of each."""
    labels = [fill(f"{name}: {whole_percent(share)}", _LABEL_CHARS) for name, share in shares.items()]
    heights = _FULL_HEIGHT * shares.to_numpy()
    slots = np.maximum(heights, [_LINE_HEIGHT * len(label.splitlines()) for label in labels]) + _GAP
    middles = slots.cumsum() - slots / 2 - slots.sum() / 2
    axes.bar(
        x, heights, _BAR_WIDTH, middles - heights / 2, color=[colours.get(n, _GREY) for n in shares.index]
    )
    axes.update_datalim([(x, -slots.sum() / 2), (x, slots.sum() / 2)])
    for label, middle in zip(labels, middles, strict=True):
        axes.text(x - _BAR_WIDTH, middle, label, ha="right", va="center", fontsize=9)
    return dict(zip(shares.index, middles - heights / 2, strict=True))


def _draw_band(axes: Axes, x: float, start: float, end: float, share: float, colour: str) -> None:
    """A band from the column at `x` to the next, whose top edge runs from `start` to `end`."""
    across = np.linspace(0, 1, 30)
    top = start + (end - start) * (1 - np.cos(np.pi * across)) / 2
    axes.fill_between(x + across, top, top + _FULL_HEIGHT * share, color=colour, alpha=0.22, linewidth=0)


@rc_context(STYLE)
def _figure(shares: pd.Series) -> Figure:
    asked, answers = (shares.groupby(level=level).sum().sort_values(ascending=False) for level in (0, 1))
    palette = Palette()
    colours = {name: palette.style(name)["color"] for name in answers.index if name != _UNKNOWN}
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.bar(0, _FULL_HEIGHT, _BAR_WIDTH, -_FULL_HEIGHT / 2, color=_GREY)
    asked_tops, answer_tops = _draw_bars(axes, 1, asked, {}), _draw_bars(axes, 2, answers, colours)
    start = -_FULL_HEIGHT / 2
    for routes in asked.index:
        _draw_band(axes, 0, start, asked_tops[routes], asked[routes], "0.6")
        start += _FULL_HEIGHT * asked[routes]
        for route, share in shares[routes].reindex(answers.index).dropna().items():
            _draw_band(axes, 1, asked_tops[routes], answer_tops[route], share, colours.get(route, _GREY))
            asked_tops[routes] += _FULL_HEIGHT * share
            answer_tops[route] += _FULL_HEIGHT * share
    top, bottom = axes.dataLim.intervaly
    for x, title, side in (
        (0, "All questions", "left"),
        (1, "Who is asked", "right"),
        (2, "Who answers", "right"),
    ):
        axes.text(x, top - _GAP, title, ha=side, fontweight="bold")
    top, bottom = top - _GAP - 2 * _LINE_HEIGHT, bottom + _GAP
    axes.set(xlim=(-2 * _BAR_WIDTH, 2 + 2 * _BAR_WIDTH), ylim=(bottom, top))
    axes.set_axis_off()
    figure.set_size_inches(WIDTH, bottom - top)
    return figure


def flow_picture(rows: pd.DataFrame, names: Mapping[str, str], topic: Topic, subject: str) -> Picture | None:
    """The flow of a method's rows of `Results`, which `subject` names. None if it asks only one route."""
    if len(shares := flows(rows, names)) == 1:
        return None
    caption = f"Where {subject} sent the test questions."
    return Picture(f"flow {brief(topic.model)} {topic.dataset}", caption, _figure(shares), topic)
