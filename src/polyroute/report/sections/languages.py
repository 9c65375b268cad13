"""What each language gains or loses by a choice, and how often it gets the dear route."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from polyroute.languages import language_name
from polyroute.report.content import GAIN_FORMATS, Picture, Section, Topic
from polyroute.report.contest import Contest, contests_of
from polyroute.report.figures import Palette, forest
from polyroute.report.methods import Method
from polyroute.report.statistics import Lead, in_points, with_holm
from polyroute.report.study import Study
from polyroute.report.wording import brief

_BY = ("model", "dataset", "choice", "against")
_MOST_DRAWN = 3


def _remark(lead: Lead) -> str | None:
    if lead.is_clear:
        return "gains" if lead.mean > 0 else "loses"
    return "too few to tell" if lead.is_too_few or pd.isna(lead.low) else None


def _rows(contest: Contest, method: Method) -> Iterator[dict[str, Any]]:
    result_set, dear = contest.stored.result_set, contest.routers[method].dear_route
    usage = method.rows[["calls", "cost"]].assign(dear=method.asks(dear) if dear else float("nan"))
    means = usage.groupby(level="language").mean()
    for code, lead in contest.language_leads(method).items():
        yield {
            **{"model": result_set.model, "dataset": result_set.dataset, "choice": method.name},
            **{"against": f"against {contest.stored.best.name}", "language": code, "n": method.sizes[code]},
            **in_points(lead),
            **{"dear_calls": 100 * means["dear"][code], "calls": means["calls"][code]},
            **{"cost_per_1000": 1000 * means["cost"][code], "note": _remark(lead)},
        }


def _picture(contest: Contest, methods: list[Method], rows: pd.DataFrame, palette: Palette) -> Picture:
    model, dataset = contest.stored.result_set.model, contest.stored.result_set.dataset
    rows = rows[rows["choice"].isin([method.name for method in methods])]
    dear = {route.name for method in methods if (route := contest.routers[method].dear_route)}
    side, label = "calls", "calls per question"
    if rows["dear_calls"].notna().all():
        side, label = "dear_calls", f"% that ask {dear.pop() if len(dear) == 1 else 'the dear route'}"
    drawn = rows.assign(
        name=rows["language"].map(language_name), series=rows["choice"], value=rows["gain"], side=rows[side]
    )
    across = f"points against {contest.stored.best.name}", label
    figure = forest(drawn, f"{brief(model)} · {dataset}", across, palette)
    caption = f"Each language's gain or loss, with its 95% interval: {brief(model)} on {dataset}."
    return Picture(f"languages {brief(model)} {dataset}", caption, figure, Topic(model, dataset))


def by_language(study: Study) -> list[Section]:
    """The section, if a router was tested in several languages."""
    section = Section(
        "Who gains, who loses",
        "A mean can hide a language that pays for the saving. Each interval stands alone, so among many "
        "languages one may miss zero by chance; p holm corrects for their number. Dear calls is the share of "
        "questions on which the router's dearest route is asked.",
        pictures_first=True,
    )
    records = []
    contests = [each for own in contests_of(study).values() for each in own]
    for contest in sorted(contests, key=lambda each: -len(each.stored.result_set.models)):
        if not contest.named or len(contest.stored.best.sizes) < 2:
            continue
        own = [
            each
            for each in contest.ranked("router")
            if contest.stored.result_set.includes(contest.routers[each].run)
        ]
        methods = list(dict.fromkeys([*(each for each in contest.named if each in contest.routers), *own]))
        if rows := [row for method in methods for row in _rows(contest, method)]:
            section.pictures.append(
                _picture(contest, methods[:_MOST_DRAWN], pd.DataFrame(rows), study.palette)
            )
            records += rows
    caption = "Each language's gain in points, with its 95% interval, and what it costs."
    options: dict[str, Any] = {"formats": GAIN_FORMATS, "optional": ("dear_calls", "cost_per_1000", "note")}
    section.add_table("language_gains", caption, with_holm(records, _BY), _BY, folded=True, **options)
    return [section] if records else []
