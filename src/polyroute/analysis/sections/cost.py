"""What each route, rule and router costs, against what it scores."""

import re
from itertools import groupby
from typing import Any

import pandas as pd

from polyroute.analysis.comparisons import Comparison, comparisons_of
from polyroute.analysis.content import NOT_SERVABLE, Note, Picture, ResultTable, Section, Topic
from polyroute.analysis.figures import Palette
from polyroute.analysis.frontier import Curves, best_measure, frontier, on_frontier, with_curves
from polyroute.analysis.methods import Method, TestedRouter, mean_with_interval
from polyroute.analysis.scoring import USAGE
from polyroute.analysis.sections.routers import NO_RUNS, PLACE, remark
from polyroute.analysis.study import Study

_USABLE_KINDS = ("fixed", "untrained", "router")
_COLUMNS = ["kind", "method", "accuracy", "low", "high", "calls", "tokens", "cost", "frontier", "note"]
_FORMATS = {"cost": "${:.5f}", "max_cost": "{:.2f}", "cost_share": "{:.2f}"}
_LIMIT = re.compile(r"@[^/]+(?=/)")


def _point(method: Method, shares_a_line: bool) -> dict[str, Any]:
    """`series` names it in a legend. `colour` is the same for a method under any model, limit or routes."""
    is_usable = method.kind in _USABLE_KINDS
    _, low, high = mean_with_interval(method.rows["correct"]) if is_usable else [float("nan")] * 3
    unlimited = _LIMIT.sub("", method.name) if method.kind == "router" else method.name
    series = unlimited if shares_a_line else method.name
    is_ablation = bool(method.kind == "router" and method.group and method.group.newest.about["dropped"])
    return {
        "kind": method.kind,
        "method": method.name,
        **{"accuracy": 100 * method.accuracy, "low": 100 * low, "high": 100 * high, **method.usage},
        "note": remark(method),
        "series": f"{series} ({NOT_SERVABLE})" if remark(method) == NOT_SERVABLE else series,
        "colour": method.routes[0].stored_strategy
        if method.kind == "fixed"
        else unlimited.partition(" (")[0],
        "usable": is_usable and method.servable,
        "is_ablation": is_ablation,
    }


def _points(comparison: Comparison) -> pd.DataFrame:
    methods = [method for method in comparison.methods if method.kind != "per_language"]
    unlimited = [_LIMIT.sub("", method.name) for method in methods if method.kind == "router"]
    points = pd.DataFrame(_point(m, unlimited.count(_LIMIT.sub("", m.name)) > 1) for m in methods)
    if (is_oracle := points["kind"] == "oracle").sum() == 1:
        points.loc[is_oracle, "series"] = "oracle"
    measure = best_measure(points[points["usable"] & (points["kind"] != "untrained")])
    edge = on_frontier(with_curves(points, _curves(comparison, points)), measure)
    return points.assign(**comparison.place, frontier=edge.map({True: "yes", False: None}))


def _curve(tested: TestedRouter) -> pd.DataFrame:
    """The results along which a router can be moved, as a mean over seeds. Empty if it has none."""
    steps = [step for run in tested.group.runs for step in run.metrics[tested.dataset].get("curve", ())]
    if not steps or tested.is_repriced or tested.group.newest.outdated:
        return pd.DataFrame()
    by_limit = pd.DataFrame(steps).astype(float).groupby("max_cost", as_index=False)
    means = by_limit.mean()[by_limit.size()["size"] == len(tested.group.runs)]
    return means.assign(accuracy=100 * means["accuracy"])


def _curves(comparison: Comparison, points: pd.DataFrame) -> Curves:
    series = dict(zip(points["method"], points["series"], strict=True))
    return {series[tested.router.name]: _curve(tested) for tested in comparison.routers}


def _costs_vary(points: pd.DataFrame) -> bool:
    return bool((points[USAGE].nunique() > 1).any())


def _figure(comparison: Comparison, points: pd.DataFrame, palette: Palette) -> Picture:
    """Ablations are left to their own table, unless no other router is there."""
    model, dataset, test_set = comparison.place.values()
    is_router = points["kind"] == "router"
    shown = points[~points["is_ablation"]] if (is_router & ~points["is_ablation"]).any() else points
    figure = frontier(shown, f"{model} · {dataset}", palette, _curves(comparison, points))
    caption = f"{model} on {dataset}: {test_set}."
    return Picture(f"cost {model} {dataset} {test_set}", caption, figure, Topic(model, dataset))


def _across_models(dataset: str, stored: list[Comparison], palette: Palette) -> Picture:
    """Every stored route of every model on one dataset."""
    points = pd.concat(map(_points, stored), ignore_index=True)
    points["series"] = points["model"] + "/" + points["series"].str.replace(r"^\S*/", "", regex=True)
    caption = f"Every model's routes on {dataset}."
    if any(not each.best.rows.index.equals(stored[0].best.rows.index) for each in stored):
        sizes = ", ".join(f"{each.result_set.model} {len(each.best.rows):,}" for each in stored)
        caption += f" They answered different questions ({sizes}), so compare them with care."
    figure = frontier(points, f"every model · {dataset}", palette)
    return Picture(f"cost every model {dataset}", caption, figure, Topic(dataset=dataset))


def _curves_table(comparisons: list[Comparison]) -> list[ResultTable]:
    parts = [
        curve.assign(**each.place, router=tested.router.name)[[*PLACE, "router", *curve]]
        for each in comparisons
        for tested in each.routers
        if len(curve := _curve(tested))
    ]
    if not parts:
        return []
    caption = "What an economy router scores and spends per question, when it is served at each max_cost."
    frame = pd.concat(parts, ignore_index=True)
    return [ResultTable("cost_curves", caption, frame, (*PLACE, "router"), formats=_FORMATS, folded=True)]


def cost(study: Study) -> Section:
    section = Section(
        "Accuracy against cost",
        "Up and to the left is better. The frontier joins the servable methods that no other beats on both. "
        "Bars are 95% intervals of accuracy; the paired intervals of the gains above are narrower. A thin "
        "line joins the limits of one policy.",
    )
    comparisons, palette = comparisons_of(study), study.palette
    stored = [found for each in study.result_sets if (found := comparisons.stored(each))]
    current = [each for each in comparisons.tested if not each.routers[0].group.newest.outdated]
    routed = {each.result_set for each in current}
    shown = current + [each for each in stored if each.result_set not in routed]
    if not study.runs:
        section.missing.append(NO_RUNS)
    if not shown:
        return section
    points = [(each, _points(each)) for each in sorted(shown, key=lambda each: tuple(each.place.values()))]
    frame = pd.concat((rows for _, rows in points), ignore_index=True)[[*PLACE, *_COLUMNS]]
    table = ResultTable(
        "accuracy_against_cost",
        "Accuracy (%) with its 95% interval, and usage per question.",
        frame,
        tuple(PLACE),
        formats=_FORMATS,
        blank="unknown",
        folded=True,
        optional=("low", "high", "frontier", "note"),
    )
    section.tables += [table, *_curves_table(current)]
    section.pictures += [
        _figure(each, rows, palette) for each, rows in points if each.routers or _costs_vary(rows)
    ]
    single = sorted((e for e in stored if len(e.result_set.models) == 1), key=lambda e: e.result_set.dataset)
    for dataset, same in groupby(single, key=lambda each: each.result_set.dataset):
        if len(models := list(same)) > 1:
            section.pictures.append(_across_models(dataset, models, palette))
    if frame.loc[frame["kind"] == "fixed", "cost"].isna().any():
        text = (
            "Where a route has no price, tokens or calls stand in for money. Give dollars per call with "
            "`polyroute analyze +prices.MODEL=0.002`."
        )
        section.notes.append(Note(text))
    if study.runs and not any("@" in run.method for run in study.runs):
        section.missing.append(
            "For a curve of budgets, add `-m policy=cascade policy.budget=1.1,1.3,1.5` to `polyroute train`."
        )
    return section
