"""What the routers learned from: importance, ablations, coverage and hyperparameters."""

from collections import defaultdict

import pandas as pd

from polyroute.analysis.content import Section
from polyroute.analysis.methods import TestedRouter
from polyroute.analysis.runs import SeedGroup, TrainedRun
from polyroute.analysis.sections.routers import NO_RUNS
from polyroute.analysis.study import Study
from polyroute.base.components import digest
from polyroute.base.nesting import flatten

_BY = ("model", "dataset", "router")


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
            TestedRouter(study, SeedGroup(runs), full.newest.dataset).router
            for runs in ([run for run in each.runs if run.about["seed"] in seeds] for each in (group, full))
        )
        change = dict(zip(("change", "low", "high"), own.lead_over(whole), strict=True))
        rows.append(
            {
                **_place(study, full.newest),
                "dropped": ", ".join(group.newest.about["dropped"]) or "nothing",
                "accuracy": 100 * own.accuracy,
                **{name: 100 * value for name, value in change.items()},
                "seeds": len(seeds),
            }
        )
    return rows


def ablations(study: Study) -> Section:
    section = Section(
        "Feature ablations",
        "Runs that differ only in the groups they drop, on the same responses, against the one that drops "
        "the fewest.",
    )
    families = defaultdict(list)
    for group in study.groups:
        if not (run := group.newest).outdated:
            settings = {key: value for key, value in run.settings.items() if key != "features.drop"}
            families[run.model, run.dataset, run.about["fingerprint"], digest(settings)].append(group)
    rows = [row for family in families.values() if len(family) > 1 for row in _ablation_rows(study, family)]
    caption = "Accuracy (%), and its change in points with a 95% interval."
    formats = dict.fromkeys(("change", "low", "high"), "{:+z.2f}")
    section.add_table("ablations", caption, rows, _BY, formats=formats)
    if not rows:
        section.missing.append(
            "Add `-m 'features.drop=[],[overlap],[metadata],[evidence]'` to `polyroute train`."
        )
    return section
