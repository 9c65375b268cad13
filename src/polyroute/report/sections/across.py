"""Each router across datasets: its significance, its selection rates, and the paper's figures beside it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from polyroute.languages import display_order, language_name
from polyroute.report.content import Note, Picture, ResultTable, Section, Topic, by_language
from polyroute.report.figures import heatmap
from polyroute.report.runs import FELL_BACK, SeedGroup, name_among
from polyroute.report.sections.routers import NO_RUNS
from polyroute.report.statistics import published, wilcoxon, with_holm
from polyroute.report.study import Study, strategy_order
from polyroute.report.wording import brief


def _by_recipe(study: Study, groups: Sequence[SeedGroup]) -> dict[tuple[str, str], dict[str, SeedGroup]]:
    """By model and named recipe: the runs to use for each dataset, ones trained on it if there are any."""
    chosen: dict[tuple[str, str], dict[str, SeedGroup]] = defaultdict(dict)
    for group in groups:
        run = group.newest
        for dataset in run.metrics:
            own = chosen[study.result_set(run, dataset).model, run.recipe()]
            if dataset == run.dataset or dataset not in own:
                own[dataset] = group
    examples = {key: next(iter(own.values())).newest for key, own in chosen.items()}
    named = {}
    for (model, recipe), own in chosen.items():
        peers = [run for (other, its), run in examples.items() if other == model and its != recipe]
        fallen = [dataset for dataset, group in own.items() if group.newest.fell_back]
        mark = FELL_BACK if len(fallen) == len(own) else f"{FELL_BACK} on {'+'.join(fallen)}"
        named[model, name_among(examples[model, recipe], peers, [mark] if fallen else [])] = own
    return dict(sorted(named.items()))


def _accuracies(groups: dict[str, SeedGroup]) -> pd.DataFrame:
    """By dataset, language and method, as a mean over seeds."""
    rows = pd.DataFrame(
        {"dataset": dataset, "language": language, "method": method, "accuracy": accuracy}
        for dataset, group in groups.items()
        for run in group.runs
        for language, values in run.metrics[dataset]["languages"].items()
        for method, accuracy in values["accuracy"].items()
    )
    return rows.groupby(["dataset", "language", "method"], as_index=False, sort=False).mean()


def _translate_rates(group: SeedGroup, dataset: str) -> pd.Series:
    """By language, how often any model's Translate was picked. Empty if that is not among the routes."""
    names = [route.name for route in group.newest.routes if route.strategy == "translate"]
    tested = group.tested_on(dataset)
    rates = tested["choice"].isin(names).groupby(tested["language"]).mean()
    return rates if names else rates.iloc[:0]


def significance(study: Study) -> Section:
    section = Section(
        "Significance",
        "Wilcoxon's signed-rank test over language-dataset pairs. It is two-sided, so read the direction "
        "too. With fewer than six pairs it cannot reach p < 0.05. "
        "A row joins only runs with the same settings, and p holm corrects for all the tests of its model.",
    )
    rows = [
        {"model": model, "router": method, **test}
        for (model, method), runs in _by_recipe(study, study.current_groups()).items()
        for accuracy in [_accuracies(runs).eval("accuracy = 100 * accuracy")]
        for test in wilcoxon(
            accuracy,
            "router",
            sorted({r for group in runs.values() for r in group.newest.about["routes"]}, key=strategy_order),
        )
    ]
    caption = "Table 11. Routers against fixed strategies."
    formats = {"mean_difference": "{:+z.2f}", "p_value": "{:.6f}", "p_holm": "{:.6f}"}
    section.add_table("table11_wilcoxon", caption, with_holm(rows, ["model"]), ["model"], formats=formats)
    if not rows:
        section.missing.append(NO_RUNS)
    return section


def selection(study: Study) -> Section:
    section = Section(
        "Translate selection rate",
        "How often each router picks Translate (the paper's Figures 1 and 9 to 11).",
    )
    rows = [
        {"model": model, "router": method, "dataset": dataset, "language": language, "accuracy": rate}
        for (model, method), runs in _by_recipe(study, study.main_groups()).items()
        for dataset, group in runs.items()
        for language, rate in _translate_rates(group, dataset).items()
    ]
    if not rows:
        section.missing.append(NO_RUNS if not study.groups else "No router has translate among its `routes`.")
        return section
    caption, index = "Translate selection rate (%).", ["model", "router", "dataset"]
    table = by_language("selection_rate", caption, pd.DataFrame(rows), index, ["model"])
    section.tables.append(replace(table, folded=True, marks_best=False))
    for model, part in table.frame.groupby("model"):
        names = part["router"] + " · " + part["dataset"]
        percent = part.set_index(names)[list(table.languages)].dropna(axis=1, how="all")
        figure = heatmap(percent, brief(str(model)), "", "Translate (%)", languages=True)
        caption = (
            f"Translate selection rate (%) of the routers of {brief(str(model))}, from high to low resource."
        )
        cells = percent.rename(columns=language_name)
        section.pictures.append(Picture(f"selection {model}", caption, figure, Topic(str(model)), cells))
    return section


def _published_alone() -> ResultTable:
    means = published().pivot_table("accuracy", ["model", "dataset"], "method", sort=False)
    frame = means.rename_axis(["paper's model", "benchmark"]).rename_axis(columns=None).reset_index()
    return ResultTable("the_paper", "The paper's own accuracies (%), as means over its languages.", frame)


def beside_the_paper(study: Study) -> Section:
    section = Section(
        "Beside the paper",
        'The accuracies published by Wu, Wei, Huang and Chen in "No One Fits All", Tables 9 and 10. The '
        "paper does not give its prompts' text or its test questions, so expect differences.",
    )
    stored = study.responses.groupby(["model", "dataset", "strategy", "language"], as_index=False).agg(
        accuracy=("correct", "mean")
    )
    ours = [stored.rename(columns={"strategy": "method"})]
    for (model, _), runs in _by_recipe(study, study.main_groups()).items():
        if (method := next(iter(runs.values())).newest.routed_method) in ("pair/xgb", "pair/mlp"):
            names = {"router": method.removeprefix("pair/"), "oracle": "oracle"}
            accuracy = _accuracies(runs)
            ours.append(
                accuracy[accuracy["method"].isin(names)].replace({"method": names}).assign(model=model)
            )
    keys = ["model", "dataset", "method", "language"]
    paper = published().rename(columns={"accuracy": "paper"})
    both = paper.merge(pd.concat(ours).drop_duplicates(keys), on=keys)
    if both.empty:
        section.tables.append(_published_alone())
        text = "None of these responses is of the paper's models and datasets. To set yours beside it:"
        command = "polyroute generate -m model=deepseek,llama dataset=global_mmlu strategy=native,translate"
        section.notes.append(Note(text, command=command))
        return section
    both = both.sort_values("language", key=lambda column: column.map(display_order), kind="stable")
    rows = pd.concat([both.assign(source="yours"), both.assign(source="paper", accuracy=both["paper"] / 100)])
    rows = rows.sort_values(keys[:3], kind="stable")
    table = by_language("beside_the_paper", "Accuracy (%).", rows, [*keys[:3], "source"], keys[:2])
    section.tables.append(replace(table, marks_best=False))
    return section
