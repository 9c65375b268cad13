"""What the routers learned from: importance, ablations, coverage and hyperparameters."""

from collections import defaultdict

import pandas as pd

from polyroute.base.nesting import flatten
from polyroute.report.content import Note, Section, Topic
from polyroute.report.methods import TestedRouter
from polyroute.report.runs import FELL_BACK, SeedGroup, TrainedRun
from polyroute.report.sections.routers import NO_RUNS
from polyroute.report.statistics import in_points, with_holm
from polyroute.report.study import Study
from polyroute.report.wording import brief

_BY = ("model", "dataset", "router")
_LEARNED = ("learned", "learned_change", "learned_low", "learned_high")


def _place(study: Study, run: TrainedRun) -> dict[str, str]:
    model = study.result_set(run, run.dataset).model
    return {"model": model, "dataset": run.dataset, "router": study.label(run)}


def _mean_importance(group: SeedGroup) -> pd.DataFrame:
    shares = pd.concat(run.importance for run in group.runs)
    return 100 * shares.groupby("title", sort=False)[["gain", "permutation"]].mean()


def importance(study: Study) -> Section:
    section = Section(
        "Features and hyperparameters",
        "Gain is a group's share of XGBoost's split gain. Permutation is its share of the test loss that "
        "is added by shuffling each group in turn, and applies to every classifier.",
    )
    runs = study.main_runs()
    if not runs:
        section.missing.append(NO_RUNS)
        return section
    shares = [
        {**_place(study, group.newest), "measure": measure, **values}
        for group in study.main_groups()
        for measure, values in _mean_importance(group).items()
        if values.notna().any()
    ]
    section.add_table("table3_importance", "Table 3. Importance (%) by feature group.", shares, _BY[:2])
    for run in (run for run in runs if run.fell_back):
        text = (
            f"{run.method} of {brief(run.model)} on {run.dataset} fell back to an untrained rule. Its row "
            "shows what its classifier learned, which that rule does not use."
        )
        section.notes.append(Note(text, Topic(_place(study, run)["model"], run.dataset)))
    settings = [
        {
            **_place(study, run),
            "trials": run.about["trials"],
            "hyperparameter": name,
            "value": f"{value:.4g}" if isinstance(value, float) else str(value),
        }
        for run in runs
        for name, value in flatten(run.about["hyperparameters"])
        if not name.endswith("name")
    ]
    caption = "Table 6. Hyperparameters of the saved routers; with 0 trials they are the configured ones."
    section.add_table("table6_hyperparameters", caption, settings, _BY, folded=True)
    covered = pd.concat(run.coverage.assign(model=_place(study, run)["model"]) for run in runs)
    if not covered.empty:
        wide = 100 * covered.pivot_table("covered", ["model", "dataset", "route", "language"], "group")
        caption = "Share (%) of responses that each group's tool could analyse."
        section.add_table("feature_coverage", caption, wide.reset_index(), _BY[:2], folded=True)
    return section


def _ablation_rows(study: Study, family: list[SeedGroup]) -> list[dict[str, object]]:
    """Each is compared with the fullest on the seeds that both have, and left out if they share none."""
    ordered = sorted(family, key=lambda group: (len(drop := group.newest.about["dropped"]), drop))
    full, rows = ordered[0], []
    for group in ordered:
        seeds = set.intersection(*({run.about["seed"] for run in each.runs} for each in (group, full)))
        if not seeds:
            continue
        own, whole = (
            TestedRouter(study, SeedGroup(runs), full.newest.dataset)
            for runs in ([run for run in each.runs if run.about["seed"] in seeds] for each in (group, full))
        )
        row: dict[str, object] = {
            **_place(study, full.newest),
            "dropped": ", ".join(group.newest.about["dropped"]) or "nothing",
            "accuracy": 100 * own.router.accuracy,
            **in_points(own.router.lead_over(whole.router), "change"),
            "seeds": len(seeds),
            "note": FELL_BACK if group.newest.fell_back else None,
            **dict.fromkeys(_LEARNED, float("nan")),
        }
        if group is full:
            row["p_value"] = float("nan")
        if any(each.newest.fell_back for each in family) and own.learned and whole.learned:
            lead = own.learned.lead_over(whole.learned)
            shares = own.learned.accuracy, lead.mean, lead.low, lead.high
            row |= {name: 100 * share for name, share in zip(_LEARNED, shares, strict=True)}
        rows.append(row)
    return rows


def ablations(study: Study) -> Section:
    section = Section(
        "Feature ablations",
        "Runs that differ only in the groups they drop, on the same responses, against the one that drops "
        "the fewest. Where a router fell back, its features decide nothing, so the columns named learned "
        "compare the rules that were learned.",
    )
    families = defaultdict(list)
    for group in study.groups:
        if not ((run := group.newest).outdated or run.about.get("evaluated")):
            data = run.model, run.dataset, run.about["fingerprint"]
            families[data, run.recipe("features.drop")].append(group)
    rows = [row for family in families.values() if len(family) > 1 for row in _ablation_rows(study, family)]
    caption = "Accuracy (%), and its change in points with a 95% interval."
    formats = dict.fromkeys(("change", "low", "high", *_LEARNED[1:]), "{:+z.2f}")
    optional = ("p_value", "p_holm", "note", *_LEARNED)
    section.add_table("ablations", caption, with_holm(rows, _BY), _BY, formats=formats, optional=optional)
    if not rows:
        section.missing.append(
            "Add `-m 'features.drop=[],[overlap],[metadata],[evidence]'` to `polyroute train`."
        )
    return section
