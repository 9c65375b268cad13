"""RQ2: routers beside the fixed strategies, the untrained rules and the oracles."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from polyroute.report.content import GAIN_FORMATS, NOT_SERVABLE, Note, ResultTable, Section, by_language
from polyroute.report.paper_table import in_papers_layout
from polyroute.report.scoreboards import Entry, Scoreboard, router_boards
from polyroute.report.study import Study
from polyroute.results.methods import UNTRAINED_RULES, mixed_accuracy
from polyroute.results.run import Run
from polyroute.results.wording import brief, percent, route_list

NO_RUNS = "No router has been trained on gold or scores. Run `polyroute train model=MODEL dataset=DATASET`."
PLACE = ["model", "dataset", "test_set"]
# The methods whose result depends on every one of their routes.
_OVER_ALL_ROUTES = ("oracle", "chance_oracle", "majority", "agreement")
_LEAST_HEADROOM = 1e-9


def covered_routes(entry: Entry) -> str | None:
    """The routes of an oracle or a vote, which need not be all that stand beside it."""
    return route_list([route.name for route in entry.routes]) if entry.method in _OVER_ALL_ROUTES else None


def remark(study: Study, entry: Entry) -> str | None:
    """What keeps a route or a router out of verdicts."""
    if entry.kind == "router" and entry.run in study.outdated:
        return "outdated"
    if entry.kind == "router" and entry.run and entry.run.saw_its_test:
        return "trained on these questions"
    return NOT_SERVABLE if entry.kind in ("fixed", "router") and not entry.servable else None


def _seeds(study: Study, run: Run, dataset: str) -> dict[str, Any]:
    accuracy = study.metric(run, dataset, "accuracy", "router")
    return {"spread": 100 * accuracy.std(), "seeds": len(accuracy)}


def _details(study: Study, board: Scoreboard, entry: Entry) -> dict[str, Any]:
    """The cells of Table 2 that follow a method's accuracies."""
    seeds = {"spread": None, "seeds": None}
    if entry.kind == "router" and entry.run:
        seeds = _seeds(study, entry.run, board.topic.dataset)
    return {
        **board.place,
        "method": entry.name,
        **seeds,
        "note": remark(study, entry),
        "covers": covered_routes(entry) if entry.name == entry.title else None,
        "is_ranked": entry.servable and entry.kind not in ("oracle", "chance_oracle"),
    }


def accuracy_rows(board: Scoreboard, names: dict[str, str]) -> pd.DataFrame:
    """A row for each language and each of these methods, which `names` maps to the names to show."""
    accuracy = board.by_language.loc[list(names)].rename(index=names).stack().dropna()
    return accuracy.rename("accuracy").reset_index().assign(**board.place)


def _table2(study: Study, boards: list[Scoreboard]) -> ResultTable:
    rows = pd.concat(
        accuracy_rows(board, {each.name: each.name for each in board.listed}) for board in boards
    )
    caption = "Tables 2, 9 and 10. Accuracy (%) on the test questions of routes, rules, routers and oracles."
    table = by_language("table2_routers", caption, rows, [*PLACE, "method"], PLACE)
    details = pd.DataFrame(_details(study, board, entry) for board in boards for entry in board.listed)
    frame = table.frame.merge(details.astype({"spread": float, "seeds": "Int64"}))
    unranked = tuple(frame.index[~frame.pop("is_ranked")])
    optional = ("spread", "seeds", "note", "covers")
    return replace(
        table, frame=frame, unranked=unranked, optional=optional, latex=in_papers_layout(study, boards)
    )


def own_accuracies(study: Study, run: Run, dataset: str) -> dict[str, float]:
    """The accuracy of a run's untrained rules, oracles and learned rule. It is NaN for any that it lacks."""
    results = study.results(run, dataset)
    return {
        method: results.outcome(method).score if method in results.methods else math.nan
        for method in (*UNTRAINED_RULES, "chance_oracle", "oracle", "learned")
    }


def _mix(board: Scoreboard, run: Run) -> float:
    """The accuracy of a random mix of the router's routes that costs as much as it does."""
    routes, budget = board.routes_among(run.routes), board.cost(board.routers[run])
    costs = list(map(board.cost, routes))
    if any(map(math.isnan, [budget, *costs])):
        return math.nan
    return mixed_accuracy(costs, list(map(board.accuracy, routes)), budget)


def _gain_row(study: Study, board: Scoreboard, run: Run) -> dict[str, Any]:
    router, baseline, dataset = board.routers[run], board.baseline_of(run), board.topic.dataset
    comparison, own = board.compare(router, baseline), own_accuracies(study, run, dataset)
    gain, headroom = comparison.gain, own["oracle"] - comparison.baseline.score
    fallback_share = study.metric(run, dataset, "fallback_share").mean()
    shares = {
        "gain": gain.mean,
        "low": gain.low,
        "high": gain.high,
        **{name: own[name] for name in (*UNTRAINED_RULES, "chance_oracle")},
        "mix": _mix(board, run),
        "learned": own["learned"] if fallback_share else math.nan,
        "headroom_recovered": gain.mean / headroom if headroom > _LEAST_HEADROOM else math.nan,
    }
    return {
        **board.topic._asdict(),
        "router": router.name,
        "trained_on": run.source[1],
        "test_questions": study.test_questions(run, dataset),
        "accuracy": 100 * board.accuracy(router),
        **_seeds(study, run, dataset),
        "best_fixed": baseline.name,
        **{name: 100 * share for name, share in shares.items()},
        "calls": board.summary["calls"][router.name],
        "cost_per_1000": 1000 * board.cost(router),
        "calibration_error": study.metric(run, dataset, "calibration", "ece").mean(skipna=False),
        "fell_back": 100 * fallback_share,
        "note": remark(study, router),
    }


def _gains(study: Study, boards: list[Scoreboard]) -> ResultTable:
    rows = [_gain_row(study, board, run) for board in boards for run in board.routers]
    return ResultTable(
        "router_gains",
        "Each router's gain in points over the best fixed route, with its 95% interval, beside the accuracy "
        "(%) of the untrained rules. Where a router fell back, learned is its own rule's accuracy.",
        pd.DataFrame(rows).sort_values(["model", "dataset", "router"], ignore_index=True),
        ("model", "dataset"),
        formats=GAIN_FORMATS | {"headroom_recovered": "{:z.0f}%"},
        optional=("spread", *UNTRAINED_RULES, "mix", "learned", "chance_oracle", "cost_per_1000", "note"),
    )


def _chance_notes(study: Study, board: Scoreboard) -> Iterator[Note]:
    """A note for each router where guessing would add more to the best route than its other routes do."""
    model, dataset = board.topic
    for run in board.routers:
        own = own_accuracies(study, run, dataset)
        if own["chance_oracle"] > own["oracle"]:
            text = (
                f"On {dataset}, the chance oracle of {route_list(run.route_names)} ({brief(model)}) is above "
                f"the real one: {percent(own['chance_oracle'])} against {percent(own['oracle'])}. These "
                "routes make the same mistakes, so random guesses would be right more often where the best "
                "one is wrong. The oracle's lead is therefore no sign that a router could gain it."
            )
            yield Note(text, board.topic)


def routers(study: Study) -> Section:
    section = Section(
        "RQ2: learned routers",
        "Can the choice be learned? A router is named policy/classifier, and must beat the rules that need "
        "no training, such as retry. One that fell back is such a rule itself. "
        "The oracle is right whenever one route is; the chance oracle shows "
        "how much of that a random guesser would give. Runs that differ only in seed are one row: their "
        "mean, with their standard deviation as its spread.",
    )
    if not (boards := router_boards(study)):
        section.missing.append(NO_RUNS)
        return section
    section.tables += [_table2(study, boards), _gains(study, boards)]
    section.notes += dict.fromkeys(note for board in boards for note in _chance_notes(study, board))
    return section
