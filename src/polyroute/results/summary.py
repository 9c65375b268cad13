"""A run's results as text: in full for details.txt, in brief, and beside those of other runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from polyroute.languages import display_order, language_name
from polyroute.results.comparison import Comparison, describe, describe_cost, describe_score, interval
from polyroute.results.methods import cheaper_choices
from polyroute.results.run import Limits
from polyroute.results.scorecard import Scorecard
from polyroute.results.wording import aligned, counted, percent, points, tidy, usage
from polyroute.stats import Difference

NOT_ACCURACY = (
    "Agreement is not accuracy: where the two differ, either may be right. `polyroute review` tells which."
)
# The mean over questions is given too if it is this far from the mean over languages.
_NOTABLE_GAP = 0.005


def _figure(share: float | None, unknown: str = "unknown") -> str:
    """A share as a table's cell, in percent."""
    return unknown if share is None else f"{tidy(100 * share):.1f}"


def _latency(seconds: Mapping[str, float] | None) -> str:
    return "unknown" if seconds is None else f"{seconds['median']:.2f} / {seconds['p95']:.2f} s"


def _share(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.0%}"


def gain_cell(gain: Difference) -> str:
    """A gain with its interval, as a table's cell: `+1.8 (+0.5, +3.0)`."""
    bounds = f"{points(gain.low)}, {points(gain.high)}" if gain.has_interval else "too few"
    return f"{points(gain.mean)} ({bounds})"


def is_part_of_bill(entry: Mapping[str, Any]) -> bool:
    """Whether some of a log's requests never reach the router that was tested."""
    uses = entry.get("uses", {}).values()
    return any(use["routed_share"] < 1 or use["bill_share"] not in (1, None) for use in uses)


def _use_row(name: str, use: Mapping[str, Any]) -> list[str]:
    cells = [name, use["task"], f"{use['n']:,}", _share(use["bill_share"]), _share(use["cost_share"])]
    if use["routed_share"] and (differs := use["disagreement"]):
        code, own = max(use["languages"].items(), key=lambda pair: pair[1]["disagreement"]["rate"])
        bound = percent(differs["bound"]) if differs.get("bound") else "none"
        cells += [percent(differs["rate"]), bound, f"{code} {percent(own['disagreement']['rate'])}"]
    else:
        cells += ["not routed", "", ""]
    return [*cells, _latency(use["seconds"]["router"]), _latency(use["seconds"]["reference"])]


def bill_lines(dataset: str, entry: Mapping[str, Any], with_times: bool = True) -> Iterator[str]:
    """A log's results by use, and the saving as a share of its whole bill."""
    heading = ["use", "task", "requests", "of the bill", "cost", "differs", "promise", "worst language"]
    rows = [_use_row(name, use) for name, use in entry["uses"].items()]
    if with_times:
        yield f"\n{dataset}, by use, against {entry['best_fixed']}. Times are the median / 95th percentile."
        yield from aligned([[*heading, "router's time", "reference's"], *rows])
    else:
        yield f"Each use's cost and answers are set against those of {entry['best_fixed']}."
        yield from ("", *aligned([heading, *(row[: len(heading)] for row in rows)]), "")
    yield from saving_lines(entry)


def saving_lines(entry: Mapping[str, Any]) -> Iterator[str]:
    if entry["cost_share"] is not None:
        saving, with_audits = entry["saving"], 1 - entry.get("cost_share_with_audits", entry["cost_share"])
        yield f"The router saves {saving:z.0%} of the whole bill, and {with_audits:z.0%} after the audits."


def _score_table(card: Scorecard) -> str:
    import pandas as pd

    languages, routes = card.entry["languages"], card.entry["routes"]
    others = ["router"] if card.reference else ["per_language", "router", "oracle"]
    mean = "all questions" if card.reference else "mean of languages"
    rows = {}
    for method in (*routes, *map(card.name, others)):
        row = {
            code: _figure(languages[code]["accuracy"][method])
            for code in sorted(languages, key=display_order)
        }
        row[mean] = _figure(card.scores[method])
        for lapse in ("unparsed", "truncated"):
            row[lapse] = _figure(routes[method][lapse]) if method in routes else ""
        rows[method] = row
    return pd.DataFrame.from_dict(rows, orient="index").to_string()


def _curve_table(card: Scorecard) -> str:
    import pandas as pd

    rows = [
        {
            "policy.max_cost": f"{point['max_cost']:g}",
            "cost": "unknown" if point["cost_share"] is None else percent(point["cost_share"]),
            "accuracy": percent(point["accuracy"]),
            "points": points(point["accuracy"] - card.scores[card.best_route]),
        }
        for point in card.entry["curve"]
    ]
    return pd.DataFrame(rows).to_string(index=False)


def _router_lines(card: Scorecard) -> Iterator[str]:
    entry, comparison = card.entry, card.against_best
    yield describe(comparison, "The router")
    if not (card.reference or "curve" in entry) and entry["headroom_recovered"] is not None:
        yield f"It recovers {entry['headroom_recovered']:z.0%} of the oracle's gain over {card.best_route}."
    yield from latency_lines(card)
    if len(entry["languages"]) > 1:
        yield worst_language_line(*card.worst_language)


def latency_lines(card: Scorecard) -> Iterator[str]:
    if all((seconds := card.entry.get("seconds", {"router": None})).values()):
        yield (
            f"Latency, as median / 95th percentile: {_latency(seconds['router'])} for the router, and "
            f"{_latency(seconds['reference'])} for {card.best_route}."
        )


def worst_language_line(language: str, worst: Comparison, baseline: str | None = None) -> str:
    place = f"{language_name(language)} ({language}), {counted(worst.questions, 'question')}"
    return f"Worst language: {place}. {describe_score(worst, 'The router', baseline)}"


def can_mix(entry: Mapping[str, Any]) -> bool:
    """Whether a mix of priced routes can cost as little as the router. None can where a student saves."""
    return tidy(entry["cost_per_question"]) >= tidy(min(route["cost"] for route in entry["routes"].values()))


def _baseline_lines(card: Scorecard) -> Iterator[str]:
    for comparison in card.against_rules:
        rule = comparison.baseline
        assert rule.calls is not None
        spent = usage(rule.calls, rule.tokens, rule.cost)
        yield (
            f"Untrained {rule.method}: {percent(rule.score)}, at {spent}. "
            f"{describe_score(comparison, 'The router', 'that rule')}"
        )
    cost = card.entry["cost_per_question"]
    mix, cheaper = cheaper_choices(card.entry["routes"], card.scores, card.best_route, cost)
    if mix is not None and can_mix(card.entry):
        yield f"Fixed routes mixed at random, at the router's cost: {percent(mix)}."
    if cheaper:
        score, share = percent(cheaper["accuracy"]), cheaper["cost_share"]
        yield f"Best cheaper route: {cheaper['route']}, {score} at {share:.0%} of the cost."
    chance = card.scores.get(card.name("chance_oracle"))
    if chance is not None and not (card.reference or "curve" in card.entry):
        yield f"With random guessers in place of the other routes, the oracle would be {percent(chance)}."


def caveat_lines(card: Scorecard) -> Iterator[str]:
    """What a reader must know to take the router's gain rightly."""
    entry, by_question = card.entry, card.gain_by_question
    if abs(by_question.mean - card.against_best.gain.mean) > _NOTABLE_GAP:
        yield f"The router's gain is a mean over languages. Over questions, it is {interval(by_question)}."
    if (overlap := entry.get("overlap")) and overlap["shared_questions"]:
        yield (
            f"{overlap['shared_questions']:,} questions are also in the training dataset; "
            f"{overlap['left_out']:,} of them are left out here."
        )
    if share := entry["fallback_share"]:
        yield f"{share:.0%} of the test questions came from a fold that fell back to an untrained rule."


def _learning_lines(card: Scorecard) -> Iterator[str]:
    learned, router = (card.scores[card.name(method)] for method in ("learned", "router"))
    if card.entry["fallback_share"] and learned != router:
        yield f"The learned rule alone would have {percent(learned)}."
    if (error := card.entry["calibration"]["ece"]) is not None:
        yield f"Calibration error: {error:.3f}."


def summary_lines(metrics: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """All that `train` and `evaluate` say of their results on each dataset."""
    for dataset, entry in metrics.items():
        if len(entry.get("uses", ())) > 1:
            yield from bill_lines(dataset, entry)
            continue
        card = Scorecard(entry)
        measure = f"agreement with {card.reference}" if card.reference else "accuracy"
        yield f"\n{dataset}: {measure} (%) on {counted(entry['n'], 'test question')}"
        yield _score_table(card)
        yield from _router_lines(card)
        if is_part_of_bill(entry):
            yield from bill_lines(dataset, entry)
        yield from _baseline_lines(card)
        yield from caveat_lines(card)
        yield from _learning_lines(card)
        if "curve" in entry and not card.reference:
            yield f"The curve, against {card.best_route}. `serve max_cost=` moves the router along it."
            yield _curve_table(card)
    if any("disagreement" in entry for entry in metrics.values()):
        yield NOT_ACCURACY


def brief_lines(card: Scorecard) -> Iterator[str]:
    """A result in three lines: the scores beside that of the best untrained rule, the gain, and the cost."""
    comparison, over_rule = card.against_best, card.against_best_rule
    scores = percent(comparison.own.score)
    if card.reference:
        scores += " agreement, which is not accuracy"
    else:
        scores += f" against {percent(comparison.baseline.score)} for {card.best_route}"
    if over_rule:
        scores += f"; untrained {over_rule.baseline.method} {percent(over_rule.baseline.score)}"
    yield scores
    yield describe_score(comparison, "The router")
    yield describe_cost(comparison)


def _side_by_side_cells(card: Scorecard) -> dict[str, str]:
    comparison, over_rule = card.against_best, card.against_best_rule
    language, worst = card.worst_language
    rule, fallback = over_rule and over_rule.baseline, card.entry["fallback_share"]
    return {
        "router": _figure(comparison.own.score),
        "learned": _figure(card.scores[card.name("learned")]),
        "best route": _figure(comparison.baseline.score),
        "gain (95%)": gain_cell(comparison.gain),
        "best untrained": f"{rule.method} {_figure(rule.score)}" if rule else "",
        "calls": f"{comparison.own.calls:.2f}",
        "cost %": _figure(comparison.cost_share, unknown=""),
        "worst language": f"{language} {points(worst.gain.mean)}",
        "fell back": {0: "no", 1: "yes"}.get(fallback, f"{fallback:.0%} of folds"),
    }


def side_by_side(results: Sequence[tuple[Mapping[str, str], Scorecard]]) -> str:
    """A table with a row for each result, led by the cells that are given with it."""
    import pandas as pd

    rows = [{**leading, **_side_by_side_cells(card)} for leading, card in results]
    return pd.DataFrame(rows).to_string(index=False)


def exceeded_limits(limits: Limits, metrics: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """A sentence for each of a policy's limits that the router went over on test questions."""
    for dataset, entry in metrics.items():
        worst = entry["worst_language"]
        reached = {
            "budget": entry["calls_per_question"],
            "max_cost": entry["cost_share"] or 0,
            "tolerance": -100 * entry["gain_by_question"]["mean"],
            "max_disagreement": entry.get("disagreement", {}).get("rate", 0),
            "language_tolerance": -100 * worst["mean"],
        }
        for name, value in reached.items():
            limit = getattr(limits, name)
            if limit is not None and tidy(value) > limit:
                where = f" in {worst['language']}" if name == "language_tolerance" else ""
                yield (
                    f"On {dataset} the router went over policy.{name} ({value:.2f}{where}), which it fits "
                    "to the training questions."
                )
