"""What each language gains or loses by a choice, and how often it gets the most expensive route."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from polyroute.languages import language_name
from polyroute.report.choices import Choices, choices_of
from polyroute.report.content import GAIN_FORMATS, Picture, Section, in_points, with_holm
from polyroute.report.figures import Palette, forest
from polyroute.report.scoreboards import Entry, Scoreboard, asks
from polyroute.report.study import Study
from polyroute.results.wording import brief, tidy
from polyroute.routes import Route
from polyroute.stats import Difference

_BY = ("model", "dataset", "choice", "against")
_MOST_DRAWN = 3


def _remark(gain: Difference) -> str | None:
    if gain.is_clear:
        return "gains" if gain.mean > 0 else "loses"
    return "too few to tell" if gain.is_too_few or not gain.has_interval else None


def _expensive_route(board: Scoreboard, entry: Entry) -> Route | None:
    """The most expensive route that a choice's router can ask. It is None unless their costs differ."""
    candidates = entry.run.candidate_routes if entry.run else []
    costs = {route: board.cost(own) for route in candidates for own in board.routes_among([route])}
    if any(map(math.isnan, costs.values())) or len(set(map(tidy, costs.values()))) < 2:
        return None
    return max(costs, key=costs.__getitem__)


def _rows(choices: Choices, entry: Entry) -> Iterator[dict[str, Any]]:
    board, expensive = choices.board, _expensive_route(choices.board, entry)
    rows = board.results.rows(entry.name)
    usage = rows.assign(expensive=asks(rows, expensive) if expensive else math.nan)
    means = usage.groupby("language")[["expensive", "calls", "cost"]].mean()
    for code, comparison in choices.by_language(entry).items():
        yield {
            **board.topic._asdict(),
            "choice": entry.name,
            "against": f"against {board.best.name}",
            "language": code,
            "n": comparison.questions,
            **in_points(comparison.gain),
            "dear_calls": 100 * means["expensive"][code],
            "calls": means["calls"][code],
            "cost_per_1000": 1000 * means["cost"][code],
            "note": _remark(comparison.gain),
        }


def _picture(board: Scoreboard, entries: list[Entry], rows: pd.DataFrame) -> Picture:
    model, dataset = board.topic
    rows = rows[rows["choice"].isin([entry.name for entry in entries])]
    expensive = {route.name for entry in entries if (route := _expensive_route(board, entry))}
    side, label = "calls", "calls per question"
    if rows["dear_calls"].notna().all():
        side, label = (
            "dear_calls",
            f"% that ask {expensive.pop() if len(expensive) == 1 else 'the expensive route'}",
        )
    drawn = rows.assign(
        name=rows["language"].map(language_name), series=rows["choice"], value=rows["gain"], side=rows[side]
    )
    across = f"points against {board.best.name}", label
    figure = forest(drawn, f"{brief(model)} · {dataset}", across, Palette())
    caption = f"Each language's gain or loss, with its 95% interval: {brief(model)} on {dataset}."
    return Picture(f"languages {brief(model)} {dataset}", caption, figure, board.topic)


def by_language(study: Study) -> list[Section]:
    """The section, if a router was tested in several languages."""
    section = Section(
        "Who gains, who loses",
        "A mean can hide a language that pays for the saving. Each interval stands alone, so among many "
        "languages one may miss zero by chance; p holm corrects for their number. The bars show how often "
        "the router's most expensive route is asked, or else its calls.",
        pictures_first=True,
    )
    records = []
    for topic in sorted(study.topics, key=lambda each: -len(study.topics[each])):
        for choices in choices_of(study)[topic]:
            if not choices.named:
                continue
            own_routers = [each for each in choices.ranked("router") if each.run in study.runs_on(topic)]
            entries = list(dict.fromkeys(each for each in (*choices.named, *own_routers) if each.run))
            if rows := [row for entry in entries for row in _rows(choices, entry)]:
                section.pictures.append(_picture(choices.board, entries[:_MOST_DRAWN], pd.DataFrame(rows)))
                records += rows
    caption = "Each language's gain in points, with its 95% interval, and what it costs."
    options: dict[str, Any] = {"formats": GAIN_FORMATS, "optional": ("dear_calls", "cost_per_1000", "note")}
    section.add_table("language_gains", caption, with_holm(records, _BY), _BY, folded=True, **options)
    return [section] if records else []
