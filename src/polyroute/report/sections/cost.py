"""What each route, rule and router costs, against what it scores."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import pandas as pd

from polyroute.report.choices import choices_of
from polyroute.report.content import GAIN_FORMATS, NOT_SERVABLE, Note, Picture, Section, Topic, in_points
from polyroute.report.frontier import Curves, best_measure, frontier, on_frontier, with_curves
from polyroute.report.scoreboards import Entry, Scoreboard, router_boards, stored_board, with_stored
from polyroute.report.scoring import USAGE
from polyroute.report.sections.routers import NO_RUNS, PLACE, covered_routes, remark
from polyroute.report.study import Study, route_id
from polyroute.results.run import Run
from polyroute.results.wording import brief

_USABLE_KINDS = ("fixed", "untrained", "router")
_COLUMNS = ["kind", "method", "accuracy", "low", "high", *USAGE, "cost_per_1000", "frontier", "note"]
_CURVE_COLUMNS = [
    *(*PLACE, "router", "max_cost", "cost_per_1000", "cost_share", "accuracy", "gain", "low", "high"),
    *("worst_language", "its_gain", "calls", "cost", "command"),
]


def _figures(board: Scoreboard, entry: Entry) -> dict[str, Any]:
    own = board.summary.loc[entry.name]
    return {**own[USAGE], "accuracy": 100 * own["accuracy"], "cost_per_1000": 1000 * own["cost"]}


def _series_names(study: Study, board: Scoreboard) -> dict[Entry, str]:
    """Each method's name in a legend. Routers that differ only in their limit share a name, and so a line."""
    names = {}
    for entry in board.listed:
        routes = covered_routes(entry)
        names[entry] = f"{entry.title} of {routes.replace('+', ', ')}" if routes else entry.name
    unlimited = {entry: entry.name.replace(run.method, entry.title) for run, entry in board.routers.items()}
    counts = Counter(unlimited.values())
    names |= {entry: name for entry, name in unlimited.items() if counts[name] > 1}
    return {
        entry: f"{name} ({NOT_SERVABLE})" if remark(study, entry) == NOT_SERVABLE else name
        for entry, name in names.items()
    }


class _Plot:
    """A scoreboard's methods as `points`, and the `curves` of its routers, as `frontier` draws them."""

    def __init__(self, study: Study, board: Scoreboard) -> None:
        self.study, self.board, self.series = study, board, _series_names(study, board)
        verdicts = choices_of(study)[board.topic][:1] if board.routers else []
        named = [entry for choices in verdicts for entry in choices.named]
        self.numbers = {entry.identity: number for number, entry in enumerate(named, 1)}
        points = pd.DataFrame(self._point(entry) for entry in board.listed if entry.kind != "per_language")
        self.router_curves = {run: self._curve(run) for run in board.routers if not study.is_experiment(run)}
        self.curves: Curves = {
            self.series[board.routers[run]]: curve for run, curve in self.router_curves.items() if len(curve)
        }
        measure = best_measure(points[points["usable"] & (points["kind"] != "untrained")])
        is_on_frontier = on_frontier(with_curves(points, self.curves), measure)
        self.points = points.assign(**board.place, frontier=is_on_frontier.map({True: "yes", False: None}))

    def _point(self, entry: Entry) -> dict[str, Any]:
        """A method's row. Its `colour` is the same under any model, limit or routes."""
        board, route, is_usable = self.board, entry.routes[0], entry.kind in _USABLE_KINDS
        estimate = board.results.estimate(entry.name)
        asked = {each.place for run in board.routers for each in run.candidate_routes}
        return {
            "kind": entry.kind,
            "method": entry.name,
            **_figures(board, entry),
            **({"low": 100 * estimate.low, "high": 100 * estimate.high} if is_usable else {}),
            "note": remark(self.study, entry),
            "series": self.series[entry],
            "colour": route.stored_strategy if entry.kind == "fixed" else entry.title,
            "route": route_id(route),
            "usable": is_usable and entry.servable,
            "is_experiment": bool(
                entry.kind == "router" and entry.run and self.study.is_experiment(entry.run)
            ),
            "choice": self.numbers.get(entry.identity, 0),
            "is_asked": route.place in asked,
        }

    def _curve(self, run: Run) -> pd.DataFrame:
        """A row for each point at which a router can be served, cheapest first, if it has a curve."""
        board, rows = self.board, []
        for point in board.of_kind("point"):
            number = self.numbers.get(point.identity, 0)
            if point.run is not run or (point.max_cost is None and not number):
                continue
            comparison = board.compare(point, board.best)
            gains = board.by_language.loc[point.name] - board.by_language.loc[board.best.name]
            worst = (
                {"worst_language": gains.idxmin(), "its_gain": 100 * gains.min()} if len(gains) > 1 else {}
            )
            rows.append(
                {
                    **board.place,
                    "router": board.routers[run].name,
                    "max_cost": point.max_cost,
                    **_figures(board, point),
                    "cost_share": comparison.cost_share,
                    **in_points(comparison.gain),
                    **worst,
                    "command": self.study.commands.serve(point.routes, run, point.setting)[1],
                    "choice": number,
                }
            )
        return pd.DataFrame(rows).sort_values("cost", kind="stable") if rows else pd.DataFrame()

    def curve_rows(self) -> list[dict[Hashable, Any]]:
        curves = (curve.reindex(columns=_CURVE_COLUMNS) for curve in self.router_curves.values())
        return [row for curve in curves for row in curve.dropna(subset="max_cost").to_dict("records")]

    @property
    def is_worth_drawing(self) -> bool:
        if self.board.routers:
            return bool(self.router_curves)
        return bool((self.points[USAGE].nunique() > 1).any()) and not self.study.is_minor(self.board.topic)

    def picture(self) -> Picture:
        board, (model, dataset) = self.board, self.board.topic
        shown = self.points[~self.points["is_experiment"]]
        has_priced_curve = any(curve["cost"].notna().any() for curve in self.curves.values())
        best_cost = board.cost(board.best) if has_priced_curve else None
        figure = frontier(shown, f"{brief(model)} · {dataset}", self.study.palette, self.curves, best_cost)
        caption = f"{brief(model)} on {dataset}: {board.test_set}."
        return Picture(f"cost {brief(model)} {dataset} {board.test_set}", caption, figure, board.topic)


def _across_models(study: Study, dataset: str, boards: list[Scoreboard]) -> Picture:
    """Every stored route of every model on one dataset."""
    points = pd.concat((_Plot(study, board).points for board in boards), ignore_index=True)
    points["series"] = points["route"].where(points["usable"], points["route"] + f" ({NOT_SERVABLE})")
    questions = {board.topic.model: frozenset(board.questions) for board in boards}
    caption = f"Every model's routes on {dataset}."
    if len(set(questions.values())) > 1:
        sizes = ", ".join(f"{model} {len(own):,}" for model, own in questions.items())
        caption += f" They answered different questions ({sizes}), so compare them with care."
    figure = frontier(points, f"every model · {dataset}", study.palette)
    return Picture(f"cost every model {dataset}", caption, figure, Topic(dataset=dataset))


def _pictures(study: Study, plots: list[_Plot]) -> list[Picture]:
    """One for each plot that shows something, and one for each dataset with models that no router joins."""
    pictures = [plot.picture() for plot in plots if plot.is_worth_drawing]
    joined = {(frozenset(study.topics[plot.board.topic]), plot.board.topic.dataset) for plot in plots}
    single = [topic for topic, models in study.topics.items() if len(models) == 1]
    for dataset in sorted({topic.dataset for topic in single}):
        topics = [topic for topic in single if topic.dataset == dataset]
        if len(topics) > 1 and (frozenset(topic.model for topic in topics), dataset) not in joined:
            boards = [board for topic in topics if (board := stored_board(study, topic))]
            pictures += [_across_models(study, dataset, boards)] if len(boards) > 1 else []
    return pictures


def cost(study: Study) -> Section:
    section = Section(
        "Accuracy against cost",
        "Up and to the left is better. The frontier joins the servable methods that no other beats on both. "
        "Bars are 95% intervals of accuracy; those of the paired gains are narrower. A dotted curve is one "
        "router at other limits, and markers that coincide are nested. The verdict's choices are ringed.",
        pictures_first=True,
    )
    current = [board for board in router_boards(study) if study.outdated.keys().isdisjoint(board.routers)]
    if not study.routers:
        section.missing.append(NO_RUNS)
    elif not any(run.limits.label for run in study.runs):
        section.missing.append("For a curve of costs, add `policy=economy` to `polyroute train`.")
    if not (plots := [_Plot(study, board) for board in with_stored(study, current)]):
        return section
    frame = pd.concat((plot.points for plot in plots), ignore_index=True)[[*PLACE, *_COLUMNS]]
    section.add_table(
        "accuracy_against_cost",
        "Accuracy (%) with its 95% interval, calls and tokens per question, and cost per 1,000 questions.",
        frame,
        PLACE,
        blank="unknown",
        folded=True,
        csv_only=("cost",),
        optional=("low", "high", "frontier", "note"),
    )
    section.add_table(
        "cost_curves",
        "What each share of the cost buys. Served with max_cost=0.6, an economy router takes the rule that "
        "was most accurate on its training questions at up to 0.6 of the best fixed route's cost. Cost is "
        "per 1,000 questions, and gains are points over that route, with a 95% interval.",
        [row for plot in plots for row in plot.curve_rows()],
        [*PLACE, "router"],
        formats=GAIN_FORMATS | {"max_cost": "{:g}", "its_gain": "{:+z.1f}", "cost_share": "{:.0%}"},
        csv_only=("cost",),
        optional=("low", "high", "worst_language", "its_gain"),
    )
    section.pictures += _pictures(study, plots)
    if frame.loc[frame["kind"] == "fixed", "cost"].isna().any():
        text = (
            "Where a route has no price, tokens or calls stand in for money. Give dollars per call with "
            "`polyroute analyze +prices.MODEL=0.002`."
        )
        section.notes.append(Note(text))
    return section
