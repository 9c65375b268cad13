"""What each route, rule and router costs, against what it scores."""

import re
from collections.abc import Collection, Hashable
from itertools import groupby
from typing import Any

import pandas as pd

from polyroute.report.comparisons import Comparison, comparisons_of
from polyroute.report.content import (
    GAIN_FORMATS,
    NOT_SERVABLE,
    HowToServe,
    Note,
    Picture,
    Section,
    Topic,
    unserved,
)
from polyroute.report.contest import contests_of
from polyroute.report.figures import Palette
from polyroute.report.frontier import Curves, best_measure, frontier, on_frontier, with_curves
from polyroute.report.methods import Method, TestedRouter
from polyroute.report.scoring import USAGE
from polyroute.report.sections.routers import NO_RUNS, PLACE, covered_routes, remark
from polyroute.report.statistics import in_points
from polyroute.report.study import Study
from polyroute.report.wording import brief

_USABLE_KINDS = ("fixed", "untrained", "router")
_COLUMNS = ["kind", "method", "accuracy", "low", "high", *USAGE, "cost_per_1000", "frontier", "note"]
_CURVE_COLUMNS = [
    "max_cost",
    "cost_per_1000",
    "cost_share",
    "accuracy",
    "gain",
    "low",
    "high",
    "worst_language",
]
_CURVE_COLUMNS += ["its_gain", "calls", "cost", "command"]
_LIMIT = re.compile(r"@[^/]+(?=/)")


def _identity(method: Method) -> Hashable:
    """The same for a choice in a verdict and in a comparison, which may name it and test it differently."""
    router = method.group if method.kind in ("router", "point") else None
    return method.kind, method.setting, router, frozenset(route.place for route in method.routes)


def _point(study: Study, method: Method, shares_a_line: bool) -> dict[str, Any]:
    """`series` names it in a legend. `colour` is the same for a method under any model, limit or routes."""
    is_usable, is_router, estimate = method.kind in _USABLE_KINDS, method.kind == "router", method.estimate
    unlimited = _LIMIT.sub("", method.name) if is_router else method.name
    series, plain = unlimited if shares_a_line else method.name, unlimited.partition(" (")[0]
    if routes := covered_routes(method):
        series = f"{plain} of {routes.replace('+', ', ')}"
    return {
        "kind": method.kind,
        "method": method.name,
        "accuracy": 100 * method.accuracy,
        **({"low": 100 * estimate.low, "high": 100 * estimate.high} if is_usable else {}),
        **{**method.usage, "cost_per_1000": 1000 * method.usage["cost"]},
        "note": remark(method),
        "series": f"{series} ({NOT_SERVABLE})" if remark(method) == NOT_SERVABLE else series,
        "colour": method.routes[0].stored_strategy if method.kind == "fixed" else plain,
        "usable": is_usable and method.servable,
        "is_experiment": bool(is_router and method.group and study.is_experiment(method.group.newest)),
    }


def _curve(comparison: Comparison, tested: TestedRouter, named: Collection[Hashable]) -> pd.DataFrame:
    """A row for each point at which a router can be served, as a mean over seeds. Empty if it has none."""
    best, rows = tested.as_scored(comparison.best), []
    for (limit, value), point in tested.points.items():
        if limit == "max_cost" or _identity(point) in named:
            differences = point.differences(best)
            code, worst = min(
                differences.groupby("language")["value"].mean().items(), key=lambda item: item[1]
            )
            rows.append(
                {
                    **{limit: value, "accuracy": point.accuracy, **point.usage},
                    **in_points(point.lead_over(best)),
                    **({"worst_language": code, "its_gain": 100 * worst} if len(best.sizes) > 1 else {}),
                    "is_named": _identity(point) in named,
                }
            )
    curve = pd.DataFrame(rows) if rows else _recorded_curve(tested, best)
    if curve.empty:
        return curve
    costs = {"cost_per_1000": 1000 * curve["cost"], "cost_share": curve["cost"] / best.usage["cost"]}
    return curve.assign(accuracy=100 * curve["accuracy"], **costs).sort_values("cost", kind="stable")


def _recorded_curve(tested: TestedRouter, best: Method) -> pd.DataFrame:
    """The curve in metrics.json, which is all that an older run has. It holds only at the run's prices."""
    steps = [step for run in tested.group.runs for step in run.metrics[tested.dataset].get("curve", ())]
    if not steps or tested.is_repriced:
        return pd.DataFrame()
    by_limit = (
        pd.DataFrame(steps)[["max_cost", "accuracy", "cost", "calls"]].astype(float).groupby("max_cost")
    )
    means = by_limit.mean()[by_limit.size() == len(tested.group.runs)].reset_index()
    return means.assign(gain=100 * (means["accuracy"] - best.accuracy), is_named=False)


class _Plot:
    """A comparison's methods as points, and the curves of its routers."""

    def __init__(self, study: Study, comparison: Comparison) -> None:
        self.comparison = comparison
        contests = contests_of(study)[comparison.result_set]
        named = {_identity(method) for each in contests[:1] for method in each.named if comparison.routers}
        asked = {route.place for tested in comparison.routers for route in tested.run.team}
        methods = [method for method in comparison.methods if method.kind != "per_language"]
        unlimited = [_LIMIT.sub("", method.name) for method in methods if method.kind == "router"]
        self.points = pd.DataFrame(
            _point(study, method, unlimited.count(_LIMIT.sub("", method.name)) > 1)
            | {"is_named": _identity(method) in named, "is_asked": method.place in asked}
            for method in methods
        )
        main = [tested for tested in comparison.routers if not study.is_experiment(tested.run)]
        self.router_curves = {tested: _curve(comparison, tested, named) for tested in main}

    @property
    def curves(self) -> Curves:
        series = dict(zip(self.points["method"], self.points["series"], strict=True))
        return {
            series[tested.router.name]: curve for tested, curve in self.router_curves.items() if len(curve)
        }

    @property
    def rows(self) -> pd.DataFrame:
        points = self.points
        measure = best_measure(points[points["usable"] & (points["kind"] != "untrained")])
        edge = on_frontier(with_curves(points, self.curves), measure)
        return points.assign(**self.comparison.place, frontier=edge.map({True: "yes", False: None}))

    def picture(self, palette: Palette) -> Picture:
        model, dataset, test_set = self.comparison.place.values()
        shown = self.points[~self.points["is_experiment"]]
        best_cost = self.comparison.best.usage["cost"] if self.curves else None
        figure = frontier(shown, f"{brief(model)} · {dataset}", palette, self.curves, best_cost)
        caption = f"{brief(model)} on {dataset}: {test_set}."
        return Picture(f"cost {brief(model)} {dataset} {test_set}", caption, figure, Topic(model, dataset))

    def curve_rows(self, how_to_serve: HowToServe) -> list[dict[str, Any]]:
        rows = []
        for tested, curve in self.router_curves.items():
            for row in curve.dropna(subset="max_cost").to_dict("records") if len(curve) else ():
                command = how_to_serve(tested.run.team, tested.run, f"max_cost={row['max_cost']:g}").command
                cells = {name: row.get(name, float("nan")) for name in _CURVE_COLUMNS}
                rows.append(
                    {**self.comparison.place, "router": tested.router.name, **cells, "command": command}
                )
        return rows


def _across_models(dataset: str, plots: list[_Plot], palette: Palette) -> Picture:
    """Every stored route of every model on one dataset."""
    points, stored = (
        pd.concat((each.rows for each in plots), ignore_index=True),
        [p.comparison for p in plots],
    )
    points["series"] = points["model"] + "/" + points["series"].str.replace(r"^\S*/", "", regex=True)
    caption = f"Every model's routes on {dataset}."
    if any(not each.best.rows.index.equals(stored[0].best.rows.index) for each in stored):
        sizes = ", ".join(f"{each.result_set.model} {len(each.best.rows):,}" for each in stored)
        caption += f" They answered different questions ({sizes}), so compare them with care."
    figure = frontier(points.assign(is_asked=False), f"every model · {dataset}", palette)
    return Picture(f"cost every model {dataset}", caption, figure, Topic(dataset=dataset))


def _pictures(study: Study, plots: list[_Plot], stored: list[Comparison]) -> list[Picture]:
    """One for each plot that shows something, and one for each dataset with models that no router joins."""
    pictures = []
    for plot in plots:
        comparison, costs_vary = plot.comparison, (plot.points[USAGE].nunique() > 1).any()
        if plot.router_curves or (
            costs_vary and not (comparison.routers or study.is_minor(comparison.result_set))
        ):
            pictures.append(plot.picture(study.palette))
    joined = {
        (frozenset(each.comparison.result_set.models), each.comparison.result_set.dataset) for each in plots
    }
    single = sorted((e for e in stored if len(e.result_set.models) == 1), key=lambda e: e.result_set.dataset)
    for dataset, same in groupby(single, key=lambda each: each.result_set.dataset):
        models = {each.result_set.model: each for each in same}
        if len(models) > 1 and (frozenset(models), dataset) not in joined:
            pictures.append(
                _across_models(dataset, [_Plot(study, each) for each in models.values()], study.palette)
            )
    return pictures


def cost(study: Study, how_to_serve: HowToServe = unserved) -> Section:
    section = Section(
        "Accuracy against cost",
        "Up and to the left is better. The frontier joins the servable methods that no other beats on both. "
        "Bars are 95% intervals of accuracy; those of the paired gains are narrower. A dotted curve is one "
        "router at other limits, and markers that coincide are nested.",
        pictures_first=True,
    )
    comparisons = comparisons_of(study)
    stored = [found for each in study.result_sets if (found := comparisons.stored(each))]
    current = [each for each in comparisons.tested if not each.routers[0].run.outdated]
    routed = {each.result_set for each in current}
    shown = current + [each for each in stored if each.result_set not in routed]
    if not study.groups:
        section.missing.append(NO_RUNS)
    if not shown:
        return section
    plots = [_Plot(study, each) for each in sorted(shown, key=lambda each: tuple(each.place.values()))]
    frame = pd.concat((plot.rows for plot in plots), ignore_index=True)[[*PLACE, *_COLUMNS]]
    caption = (
        "Accuracy (%) with its 95% interval, calls and tokens per question, and cost per 1,000 questions."
    )
    options: dict[str, Any] = {"csv_only": ("cost",), "optional": ("low", "high", "frontier", "note")}
    section.add_table("accuracy_against_cost", caption, frame, PLACE, blank="unknown", folded=True, **options)
    caption = (
        "What each share of the cost buys. Served with max_cost=0.6, an economy router takes the rule that "
        "was most accurate on its training questions at up to 0.6 of the best fixed route's cost. Cost is "
        "per 1,000 questions, and gains are points over that route, with a 95% interval."
    )
    formats = GAIN_FORMATS | {"max_cost": "{:g}", "its_gain": "{:+z.1f}", "cost_share": "{:.0%}"}
    options["optional"] = ("low", "high", "worst_language", "its_gain")
    curves = [row for plot in plots for row in plot.curve_rows(how_to_serve)]
    section.add_table("cost_curves", caption, curves, [*PLACE, "router"], formats=formats, **options)
    section.pictures += _pictures(study, plots, stored)
    if frame.loc[frame["kind"] == "fixed", "cost"].isna().any():
        text = (
            "Where a route has no price, tokens or calls stand in for money. Give dollars per call with "
            "`polyroute analyze +prices.MODEL=0.002`."
        )
        section.notes.append(Note(text))
    if study.groups and not any("@" in run.method for run in study.runs):
        section.missing.append("For a curve of costs, add `policy=economy` to `polyroute train`.")
    return section
