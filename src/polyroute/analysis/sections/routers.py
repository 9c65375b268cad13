"""RQ2: routers beside the fixed strategies, the untrained rules and the oracles."""

from dataclasses import replace
from typing import Any

import pandas as pd

from polyroute.analysis.comparisons import Comparison, comparisons_of
from polyroute.analysis.content import NOT_SERVABLE, Note, ResultTable, Section, Topic, by_language
from polyroute.analysis.methods import Method, TestedRouter
from polyroute.analysis.study import Study

NO_RUNS = (
    "No router has been trained. Run `polyroute train model=recorded model.name=MODEL dataset=recorded "
    "dataset.name=DATASET`."
)
PLACE = ["model", "dataset", "test_set"]
_GAIN_FORMATS = {
    **dict.fromkeys(("gain", "low", "high"), "{:+z.1f}"),
    **dict.fromkeys(("headroom_recovered", "fell_back"), "{:z.0f}%"),
}


def remark(method: Method) -> str | None:
    """What keeps a route or a router out of verdicts."""
    if method.kind == "router" and method.group and method.group.newest.outdated:
        return "outdated"
    return NOT_SERVABLE if method.kind in ("fixed", "router") and not method.servable else None


def _seeds(method: Method, dataset: str) -> dict[str, Any]:
    group = method.group if method.kind == "router" else None
    return {
        "spread": group and 100 * group.spread(dataset, "accuracy", "router"),
        "seeds": group and len(group.runs),
    }


def table2(study: Study) -> ResultTable:
    placed = [(each.place, method) for each in comparisons_of(study).tested for method in each.methods]
    rows = pd.DataFrame(
        {**place, "method": method.name, "language": language, "accuracy": accuracy}
        for place, method in placed
        for language, accuracy in method.by_language.items()
    )
    caption = "Tables 2, 9 and 10. Accuracy (%) on the test questions of routes, rules, routers and oracles."
    table = by_language("table2_routers", caption, rows, [*PLACE, "method"], PLACE)
    details = pd.DataFrame(
        {**place, "method": method.name, **_seeds(method, place["dataset"]), "note": remark(method)}
        | {"is_ranked": method.servable and not method.kind.endswith("oracle")}
        for place, method in placed
    ).astype({"spread": float, "seeds": "Int64"})
    frame = table.frame.merge(details.drop_duplicates([*PLACE, "method"]))
    unranked = tuple(frame.index[~frame.pop("is_ranked")])
    optional = ("spread", "seeds", "note")
    return replace(table, frame=frame, unranked=unranked, optional=optional)


def _gain_row(comparison: Comparison, tested: TestedRouter) -> dict[str, Any]:
    router, group, dataset, best = tested.router, tested.group, tested.dataset, comparison.best_for(tested)
    gain = router.lead_over(tested.as_scored(best))
    baselines = {name: method.accuracy for name, method in tested.baselines.items()}
    headroom = baselines["oracle"] - (router.accuracy - gain.mean)
    shares = {
        "gain": gain.mean,
        "low": gain.low,
        "high": gain.high,
        **{name.replace(" ", "_"): baselines.get(name) for name in ("retry", "majority", "chance oracle")},
        "headroom_recovered": gain.mean / headroom if headroom > 1e-9 else None,
    }
    return {
        "model": comparison.result_set.model,
        "dataset": dataset,
        "router": router.name,
        "trained_on": group.newest.dataset,
        "accuracy": 100 * router.accuracy,
        **_seeds(router, dataset),
        "best_fixed": best.name,
        **{name: float("nan") if share is None else 100 * share for name, share in shares.items()},
        "calls": router.usage["calls"],
        "cost_per_1000": 1000 * router.usage["cost"],
        "calibration_error": group.mean(dataset, "calibration", "ece"),
        "fell_back": 100 * group.mean(dataset, "fallback_share"),
        "note": remark(router),
    }


def _gains(comparisons: list[Comparison]) -> ResultTable:
    rows = [_gain_row(comparison, tested) for comparison in comparisons for tested in comparison.routers]
    return ResultTable(
        "router_gains",
        "Each router's gain in points over the best fixed route, with its 95% interval, beside the accuracy "
        "(%) of the untrained rules.",
        pd.DataFrame(rows).sort_values(["model", "dataset", "router"], ignore_index=True),
        ("model", "dataset"),
        formats=_GAIN_FORMATS,
        optional=("spread", "chance_oracle", "cost_per_1000", "note"),
    )


def routers(study: Study) -> Section:
    section = Section(
        "RQ2: learned routers",
        "Can the choice be learned? A router is named policy/classifier, and must beat two rules that need "
        "no training, retry and majority. The oracle is right whenever one route is; the chance oracle shows "
        "how much of that a random guesser would give. Runs that differ only in seed are one row: their "
        "mean, with their standard deviation as its spread.",
    )
    if not study.runs:
        section.missing.append(NO_RUNS)
        return section
    section.tables += [table2(study), _gains(comparisons_of(study).tested)]
    for run in (group.newest for group in study.groups):
        if not run.outdated and "baselines" not in run.metrics[run.dataset]:
            text = (
                f"{study.label(run)} of {run.model} on {run.dataset} is older than the untrained rules. To "
                "see them beside it, train it again, with no new call:"
            )
            topic = Topic(study.result_set(run, run.dataset).model, run.dataset)
            section.notes.append(Note(text, topic, run.retrain))
    return section
