"""Results, in the terminal."""

import logging
from typing import TYPE_CHECKING, Any

import pandas as pd

from polyroute.analysis.wording import cost_of, gain_of, interval, percent, points, usage
from polyroute.languages import display_order

if TYPE_CHECKING:
    pass

log = logging.getLogger(__name__)


def coverage_lines(covered: pd.DataFrame) -> Any:
    """A language counts as covered on a route if the group gave a value for most of its responses."""
    for group, rows in covered.groupby("group", sort=False):
        gaps = rows[rows["covered"] < 0.5]
        whole = [code for code in rows["language"].unique() if code not in set(gaps["language"])]
        missing = [
            f"{route} in {' '.join(part['language'].unique())}" for route, part in gaps.groupby("route")
        ]
        note = f"; missing for {', '.join(missing)}" if missing else ""
        yield (f"The feature group {group} covers {' '.join(whole) or 'no language on every route'}{note}.")


def _accuracy_table(result: dict[str, Any]) -> str:
    columns = {
        code: result["languages"][code]["accuracy"] for code in sorted(result["languages"], key=display_order)
    }
    table = 100 * pd.DataFrame({**columns, "mean": result["accuracy"]})
    for name in ("unparsed", "truncated"):
        shares = {route: values[name] for route, values in result["routes"].items()}
        table[name] = pd.Series(
            {route: "unknown" if v is None else f"{100 * v:.1f}" for route, v in shares.items()}
        )
    return table.to_string(float_format="{:.1f}".format, na_rep="")


def _print_baselines(result: dict[str, Any]) -> Any:
    for name, spent in result["baseline_usage"].items():
        yield (
            f"Untrained {name}: {percent(result['baselines'][name])}, at {usage(**spent)}. "
            f"The router against it: {interval(result['gain_over'][name])}."
        )
    if (chance := result["baselines"]["chance_oracle"]) is not None:
        yield (f"With random guessers in place of the other routes, the oracle would be {percent(chance)}.")


def _print_curve(result: dict[str, Any]) -> Any:
    best = result["accuracy"][result["best_fixed"]]
    rows = [
        {
            "policy.max_cost": f"{point['max_cost']:g}",
            "cost": "unknown" if point["cost_share"] is None else percent(point["cost_share"]),
            "accuracy": percent(point["accuracy"]),
            "points": points(point["accuracy"] - best),
        }
        for point in result["curve"]
    ]
    yield (f"The curve, against {result['best_fixed']}. `serve max_cost=` moves the router along it.")
    yield (pd.DataFrame(rows).to_string(index=False))


def _print_dataset(dataset: str, result: dict[str, Any]) -> Any:
    yield (f"\n{dataset}: accuracy (%) on {result['n']:,} test questions\n{_accuracy_table(result)}")
    share = result["cost_share"]
    relative = "" if share is None else f", {share:.0%} of the cost of {result['best_fixed']}"
    yield (f"Router: {gain_of(result)} It takes {cost_of(result)}{relative}.")
    yield from _print_baselines(result)
    if (error := result["calibration"]["ece"]) is not None:
        yield (f"Calibration error: {error:.3f}.")
    if overlap := result.get("overlap"):
        yield (
            f"{overlap['shared_questions']:,} questions are also in the training dataset; "
            f"{overlap['left_out']:,} were trained on, and are left out."
        )
    if 0 < result["fallback_share"] < 1:
        yield (
            f"{result['fallback_share']:.0%} of these came from a fold that fell back to an untrained rule."
        )
    if "curve" in result:
        yield from _print_curve(result)


def summary_lines(metrics: dict[str, Any], fit: Any) -> Any:
    fallback = fit.fallback_note
    for dataset, result in metrics.items():
        yield from _print_dataset(dataset, result)
    yield (
        "\nAn interval covers the draw of test questions. It leaves out the draw of training questions; "
        "-m seed=0,1,2 shows that."
    )
    if fallback:
        yield (f"Validation showed no gain from learning, so the saved router falls back to: {fallback}.")


def warnings_of(about: dict[str, Any], metrics: dict[str, Any]) -> Any:
    for dataset, result in metrics.items():
        reached = {
            "budget": result["calls_per_question"],
            "max_cost": result["cost_share"] or 0,
            "tolerance": -100 * result["gain"]["mean"],
        }
        for limit, value in reached.items():
            if about[limit] is not None and value > about[limit] + 1e-9:
                log.warning(
                    "On %s the router went over policy.%s (%.2f), which it fits to the training questions.",
                    dataset, limit, value,
                )  # fmt: skip

    return []
