"""What the routers learned from: importance, ablations, coverage and hyperparameters."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from polyroute.base.containers import flatten
from polyroute.report.content import Note, Section, in_points, with_holm
from polyroute.report.sections.routers import NO_RUNS
from polyroute.report.study import FELL_BACK, Study
from polyroute.results.frame import Results, compare
from polyroute.results.labels import CONSTANT
from polyroute.results.run import Run
from polyroute.results.wording import brief

_BY = ("model", "dataset", "router")
_LEARNED = ("learned", "learned_change", "learned_low", "learned_high")


def _place(study: Study, run: Run) -> dict[str, str]:
    return {**study.topic_of(run)._asdict(), "router": study.label(run)}


def _importance_rows(study: Study, run: Run) -> Iterator[dict[Any, Any]]:
    """A row for each measure that the router has, with each group's share as a mean over seeds."""
    shares = pd.concat(each.importance for each in study.seeds(run))
    means = shares.groupby("title", sort=False)[["gain", "permutation"]].mean()
    place = {**_place(study, run), "test_questions": study.test_questions(run, run.dataset)}
    # A classifier to which no group matters has no shares, and still gets a row.
    for measure in [name for name in means if means[name].notna().any()] or ["permutation"]:
        yield {**place, "measure": measure, **(100 * means[measure])}


def _hyperparameter_rows(study: Study, run: Run) -> Iterator[dict[str, Any]]:
    for name, value in flatten(run.hyperparameters):
        if not name.endswith("name"):
            shown = f"{value:.4g}" if isinstance(value, float) else str(value)
            fitted = {"trials": run.trials, "training_labels": run.training_labels}
            yield {**_place(study, run), **fitted, "hyperparameter": name, "value": shown}


def importance(study: Study) -> Section:
    section = Section(
        "Features and hyperparameters",
        "Gain is a group's share of XGBoost's split gain. Permutation is its share of the test loss that "
        "is added by shuffling each group in turn, and applies to every classifier.",
    )
    if not (runs := study.main_routers):
        section.missing.append(NO_RUNS)
        return section
    shares = [row for run in runs if run.importance is not None for row in _importance_rows(study, run)]
    section.add_table("table3_importance", "Table 3. Importance (%) by feature group.", shares, _BY[:2])
    for run in (run for run in runs if run.fell_back):
        text = (
            f"{run.method} of {brief(run.model)} on {run.dataset} fell back to an untrained rule. Its row "
            "shows what its classifier learned, which that rule does not use."
        )
        section.notes.append(Note(text, study.topic_of(run)))
    settings = [row for run in runs for row in _hyperparameter_rows(study, run)]
    caption = "Table 6. Hyperparameters of the saved routers; with 0 trials they are the configured ones."
    section.add_table("table6_hyperparameters", caption, settings, _BY, folded=True)
    covered = [
        run.coverage.assign(model=study.topic_of(run).model) for run in runs if run.coverage is not None
    ]
    if any(map(len, covered)):
        wide = 100 * pd.concat(covered).pivot_table(
            "covered", ["model", "dataset", "route", "language"], "group"
        )
        caption = "Share (%) of responses that each group's tool could analyse."
        section.add_table("feature_coverage", caption, wide.reset_index(), _BY[:2], folded=True)
    return section


def _ablation_rows(study: Study, family: list[Run]) -> Iterator[dict[str, Any]]:
    """Each router against the one that drops the fewest groups, on the seeds that both have, if any."""
    ordered = sorted(family, key=lambda run: (len(run.dropped), run.dropped))
    full = ordered[0]
    for run in ordered:
        seeds = {each.seed for each in study.seeds(run)} & {each.seed for each in study.seeds(full)}
        if not seeds:
            continue
        own, whole = (
            study.results(each, full.dataset).where(seed=seeds, method=["router", "learned"])
            for each in (run, full)
        )
        both = Results.join([own, whole.renamed({"router": "full router", "learned": "full learned"})])
        comparison = compare(both, "router", "full router")
        row = {
            **_place(study, full),
            "dropped": ", ".join(run.dropped) or "nothing",
            "accuracy": 100 * comparison.own.score,
            **in_points(comparison.gain, "change"),
            "seeds": len(seeds),
            "test_questions": comparison.questions,
            "note": FELL_BACK if run.fell_back else CONSTANT if run.is_constant else None,
            **dict.fromkeys(_LEARNED, math.nan),
        }
        if run is full:
            row["p_value"] = math.nan
        if any(each.fell_back for each in family):
            learned = compare(both, "learned", "full learned")
            shares = learned.own.score, learned.gain.mean, learned.gain.low, learned.gain.high
            row |= {name: 100 * share for name, share in zip(_LEARNED, shares, strict=True)}
        yield row


def ablations(study: Study) -> Section:
    section = Section(
        "Feature ablations",
        "Runs that differ only in the groups they drop, on the same responses, against the one that drops "
        "the fewest. Where a router fell back, its features decide nothing, so the columns named learned "
        "compare the rules that were learned.",
    )
    families = defaultdict(list)
    for run in study.routers:
        if run not in study.outdated and not run.evaluated:
            families[run.model, run.dataset, run.fingerprint, run.recipe("features.drop")].append(run)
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
