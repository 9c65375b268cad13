"""RQ2: routers beside the fixed strategies, the untrained rules and the oracles."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from polyroute.report.comparisons import Comparison, comparisons_of
from polyroute.report.content import (
    GAIN_FORMATS,
    NOT_SERVABLE,
    Note,
    ResultTable,
    Section,
    Topic,
    by_language,
)
from polyroute.report.methods import Method, TestedRouter
from polyroute.report.study import Study
from polyroute.report.wording import brief, percent, route_list

NO_RUNS = "No router has been trained on gold or scores. Run `polyroute train model=MODEL dataset=DATASET`."
PLACE = ["model", "dataset", "test_set"]
_RULES = ("retry", "majority", "agreement")


def covered_routes(method: Method) -> str | None:
    """The routes of an oracle or a vote, which need not be all that stand beside it."""
    is_over_several = method.kind in ("oracle", "chance_oracle") or method.name.startswith(
        ("majority", "agreement")
    )
    if method.kind == "fixed" or not is_over_several:
        return None
    return route_list([route.name for route in method.routes])


def remark(method: Method) -> str | None:
    """What keeps a route or a router out of verdicts."""
    if method.kind == "router" and method.group and method.group.newest.outdated:
        return "outdated"
    if method.kind == "router" and method.group and method.group.newest.saw_its_test:
        return "trained on these questions"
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
        | {"covers": None if "(" in method.name else covered_routes(method)}
        | {"is_ranked": method.servable and not method.kind.endswith("oracle")}
        for place, method in placed
    ).astype({"spread": float, "seeds": "Int64"})
    frame = table.frame.merge(details.drop_duplicates([*PLACE, "method"]))
    unranked = tuple(frame.index[~frame.pop("is_ranked")])
    optional = ("spread", "seeds", "note", "covers")
    return replace(table, frame=frame, unranked=unranked, optional=optional)


def _gain_row(comparison: Comparison, tested: TestedRouter) -> dict[str, Any]:
    router, group, dataset, best = tested.router, tested.group, tested.dataset, comparison.best_for(tested)
    gain = router.lead_over(tested.as_scored(best))
    baselines = {name: method.accuracy for name, method in tested.baselines.items()}
    headroom = baselines["oracle"] - (router.accuracy - gain.mean)
    fallback_share = group.mean(dataset, "fallback_share")
    shares = {
        "gain": gain.mean,
        "low": gain.low,
        "high": gain.high,
        **{name.replace(" ", "_"): baselines.get(name) for name in (*_RULES, "chance oracle")},
        "mix": None if tested.is_repriced else group.mean(dataset, "baselines", "mix"),
        "learned": tested.learned.accuracy if tested.learned and fallback_share else None,
        "headroom_recovered": gain.mean / headroom if headroom > 1e-9 else None,
    }
    return {
        "model": comparison.result_set.model,
        "dataset": dataset,
        "router": router.name,
        "trained_on": tested.run.source[1],
        "accuracy": 100 * router.accuracy,
        **_seeds(router, dataset),
        "best_fixed": best.name,
        **{name: float("nan") if share is None else 100 * share for name, share in shares.items()},
        "calls": router.usage["calls"],
        "cost_per_1000": 1000 * router.usage["cost"],
        "calibration_error": group.mean(dataset, "calibration", "ece"),
        "fell_back": 100 * fallback_share,
        "note": remark(router),
    }


def _gains(comparisons: list[Comparison]) -> ResultTable:
    rows = [_gain_row(comparison, tested) for comparison in comparisons for tested in comparison.routers]
    return ResultTable(
        "router_gains",
        "Each router's gain in points over the best fixed route, with its 95% interval, beside the accuracy "
        "(%) of the untrained rules. Where a router fell back, learned is its own rule's accuracy.",
        pd.DataFrame(rows).sort_values(["model", "dataset", "router"], ignore_index=True),
        ("model", "dataset"),
        formats=GAIN_FORMATS | {"headroom_recovered": "{:z.0f}%"},
        optional=("spread", *_RULES, "mix", "learned", "chance_oracle", "cost_per_1000", "note"),
    )


def _chance_notes(comparison: Comparison) -> Iterator[Note]:
    """Where guessing would add more to the best route than the other routes do."""
    model, dataset, _ = comparison.place.values()
    for tested in comparison.routers:
        chance, oracle = tested.baselines.get("chance oracle"), tested.baselines["oracle"]
        if chance and chance.accuracy > oracle.accuracy:
            text = (
                f"On {dataset}, the chance oracle of {covered_routes(oracle)} ({brief(model)}) is above the "
                f"real one: {percent(chance.accuracy)} against {percent(oracle.accuracy)}. These routes make "
                "the same mistakes, so random guesses would be right more often where the best one is wrong. "
                "The oracle's lead is therefore no sign that a router could gain it."
            )
            yield Note(text, Topic(model, dataset))


def routers(study: Study) -> Section:
    section = Section(
        "RQ2: learned routers",
        "Can the choice be learned? A router is named policy/classifier, and must beat the rules that need "
        "no training, such as retry. One that fell back is such a rule itself. "
        "The oracle is right whenever one route is; the chance oracle shows "
        "how much of that a random guesser would give. Runs that differ only in seed are one row: their "
        "mean, with their standard deviation as its spread.",
    )
    if not study.groups:
        section.missing.append(NO_RUNS)
        return section
    section.tables += [table2(study), _gains(comparisons_of(study).tested)]
    section.notes += dict.fromkeys(
        note for each in comparisons_of(study).tested for note in _chance_notes(each)
    )
    for run in (group.newest for group in study.groups):
        if not run.outdated and "baselines" not in run.metrics[run.dataset]:
            text = (
                f"{study.label(run)} of {run.model} on {run.dataset} is older than the untrained rules. To "
                "see them beside it, train it again, with no new call:"
            )
            topic = Topic(study.result_set(run, run.dataset).model, run.dataset)
            section.notes.append(Note(text, topic, run.retrain))
    return section
