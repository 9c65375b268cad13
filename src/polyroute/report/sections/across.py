"""Each router across datasets: its significance, its selection rates, and the paper's figures beside it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from polyroute.languages import language_name
from polyroute.report.content import Note, Picture, ResultTable, Section, Topic, by_language, with_holm
from polyroute.report.figures import heatmap
from polyroute.report.scoreboards import Scoreboard, router_boards, with_stored
from polyroute.report.sections.routers import NO_RUNS, PLACE, accuracy_rows
from polyroute.report.study import FELL_BACK, Study, route_id, strategy_order
from polyroute.results.labels import CONSTANT, DEFAULT_ROUTES, name_among
from polyroute.results.run import Run
from polyroute.results.wording import brief
from polyroute.stats import wilcoxon

_PAPERS_CLASSIFIERS = ("xgb", "mlp")
# Leads that are equal to this many decimals are tied. Errors of rounding would otherwise rank them.
_TIE_DECIMALS = 9


def _by_recipe(study: Study, routers: Sequence[Run]) -> dict[tuple[str, str], dict[str, Run]]:
    """By model and recipe's name, the router for each dataset: one that was trained on it, if any was."""
    chosen: dict[tuple[str, str], dict[str, Run]] = defaultdict(dict)
    for run in routers:
        for dataset in run.metrics:
            own = chosen[study.topic_of(run, dataset).model, run.recipe()]
            if dataset == run.dataset or dataset not in own:
                own[dataset] = run
    examples = {key: next(iter(own.values())) for key, own in chosen.items()}
    named = {}
    for (model, recipe), own in chosen.items():
        peers = [run for (other, its), run in examples.items() if other == model and its != recipe]
        marked = {
            FELL_BACK: [dataset for dataset, run in own.items() if run.fell_back],
            CONSTANT: [dataset for dataset, run in own.items() if run.is_constant],
        }
        marks = [
            mark if len(datasets) == len(own) else f"{mark} on {'+'.join(datasets)}"
            for mark, datasets in marked.items()
            if datasets
        ]
        named[model, name_among(examples[model, recipe], peers, marks)] = own
    return dict(sorted(named.items()))


def _accuracies(study: Study, run: Run, dataset: str) -> pd.DataFrame:
    """Accuracy (%) as a mean over seeds, with a row for each language and a column for each method."""
    methods = ["router", *map(route_id, run.routes)]
    rows = study.results(run, dataset).where(method=methods).frame
    by_seed = rows.groupby(["language", "method", "seed"])["score"].mean()
    return 100 * by_seed.groupby(["language", "method"]).mean().unstack()


def signed_rank_test(differences: pd.Series) -> dict[str, Any]:
    """A row of Table 11, from a router's lead in each language-dataset pair."""
    differences = differences.round(_TIE_DECIMALS)
    direction, p_value = wilcoxon(differences)
    return {
        "pairs": len(differences),
        "better": int((differences > 0).sum()),
        "worse": int((differences < 0).sum()),
        "mean_difference": differences.mean(),
        "direction": direction,
        "p_value": p_value,
    }


def significance(study: Study) -> Section:
    section = Section(
        "Significance",
        "Wilcoxon's signed-rank test over language-dataset pairs. It is two-sided, so read the direction "
        "too. With fewer than six pairs it cannot reach p < 0.05. "
        "A row joins only runs with the same settings, and p holm corrects for all the tests of its model.",
    )
    rows = []
    for (model, router), runs in _by_recipe(study, study.current_routers).items():
        accuracy = pd.concat(_accuracies(study, run, dataset) for dataset, run in runs.items())
        routes = {route.name: route for run in runs.values() for route in run.routes}
        tested = {
            "datasets": ", ".join(runs),
            "test_questions": sum(study.test_questions(run, dataset) for dataset, run in runs.items()),
        }
        for name in sorted(routes, key=strategy_order):
            lead = (accuracy["router"] - accuracy[route_id(routes[name])]).dropna()
            place = {"model": model, "router": router, "baseline": name}
            rows.append({**place, **signed_rank_test(lead), **tested})
    caption = "Table 11. Routers against fixed strategies, on their test questions."
    formats = {"mean_difference": "{:+z.2f}", "p_value": "{:.3g}", "p_holm": "{:.3g}"}
    section.add_table("table11_wilcoxon", caption, with_holm(rows, ["model"]), ["model"], formats=formats)
    if not rows:
        section.missing.append(NO_RUNS)
    return section


def _translate_rates(study: Study, run: Run, dataset: str) -> pd.Series:
    """By language, how often any model's Translate was picked. It is empty if that is no route of the run."""
    names = [route.name for route in run.routes if route.strategy == "translate"]
    tested = pd.concat((each.tested_on(dataset) for each in study.seeds(run)), ignore_index=True)
    rates = tested["choice"].isin(names).groupby(tested["language"]).mean()
    return rates if names else rates.iloc[:0]


def selection(study: Study) -> Section:
    section = Section(
        "Translate selection rate",
        "How often each router picks Translate (the paper's Figures 1 and 9 to 11).",
    )
    rows = [
        {"model": model, "router": router, "dataset": dataset, "language": language, "accuracy": rate}
        for (model, router), runs in _by_recipe(study, study.main_routers).items()
        for dataset, run in runs.items()
        for language, rate in _translate_rates(study, run, dataset).items()
    ]
    if not rows:
        section.missing.append("No router has translate among its `routes`." if study.routers else NO_RUNS)
        return section
    caption, index = (
        "Translate selection rate (%) on each router's test questions.",
        ["model", "router", "dataset"],
    )
    table = by_language("selection_rate", caption, pd.DataFrame(rows), index, ["model"])
    section.tables.append(replace(table, folded=True, marks_best=False))
    for model, part in table.frame.groupby("model"):
        name = brief(str(model))
        percent = part.set_index(part["router"] + " · " + part["dataset"])[list(table.languages)]
        percent = percent.dropna(axis=1, how="all")
        figure = heatmap(percent, name, "", "Translate (%)", languages=True)
        caption = f"Translate selection rate (%) of the routers of {name}, from high to low resource."
        cells = percent.rename(columns=language_name)
        section.pictures.append(Picture(f"selection {model}", caption, figure, Topic(str(model)), cells))
    return section


def published() -> pd.DataFrame:
    """The paper's accuracies in percent, by model, dataset, method and language."""
    wide = pd.read_csv(Path(__file__).parents[1] / "published.csv", comment="#")
    return wide.melt(["model", "dataset", "method"], var_name="language", value_name="accuracy").dropna()


def _published_alone() -> ResultTable:
    means = published().pivot_table("accuracy", ["model", "dataset"], "method", sort=False)
    frame = means.rename_axis(["paper's model", "benchmark"]).rename_axis(columns=None).reset_index()
    return ResultTable("the_paper", "The paper's own accuracies (%), as means over its languages.", frame)


def _papers_routers(study: Study, board: Scoreboard) -> dict[str, Run]:
    """By classifier, the newest router on a scoreboard that follows the paper's method."""
    return {
        run.classifier: run
        for run in reversed(study.routers)
        if run in board.routers and run in study.main_routers
        if run.policy == "pair" and run.classifier in _PAPERS_CLASSIFIERS
        if [route.stored_strategy for route in run.routes] == DEFAULT_ROUTES
    }


def _in_the_papers_terms(study: Study, board: Scoreboard) -> pd.DataFrame:
    """A scoreboard's accuracies by language, under the names that the paper gives its methods."""
    names = {entry.name: entry.routes[0].stored_strategy for entry in board.of_kind("fixed")}
    for classifier, run in _papers_routers(study, board).items():
        names[board.routers[run].name] = classifier
        oracles = board.of_kind("oracle")
        places = {route.place for route in run.routes}
        names |= {each.name: "oracle" for each in oracles if {route.place for route in each.routes} == places}
    return accuracy_rows(board, names)


def beside_the_paper(study: Study) -> Section:
    section = Section(
        "Beside the paper",
        'The accuracies published by Wu, Wei, Huang and Chen in "No One Fits All", Tables 9 and 10. The '
        "paper does not give its prompts' text or its test questions, so expect differences. Within one "
        "table, all of your methods are scored on the same questions.",
    )
    paper = published()
    boards = [board for board in router_boards(study) if _papers_routers(study, board)]
    in_paper = set(zip(paper["model"], paper["dataset"], strict=True))
    boards = with_stored(study, boards) if not in_paper.isdisjoint(study.topics) else []
    keys = ["model", "dataset", "method", "language"]
    parts = [
        paper.merge(_in_the_papers_terms(study, board), on=keys, suffixes=("_paper", "")) for board in boards
    ]
    if not any(map(len, parts)):
        section.tables.append(_published_alone())
        text = "None of these responses is of the paper's models and datasets. To set yours beside it:"
        command = "polyroute generate -m model=deepseek,llama dataset=global_mmlu strategy=native,translate"
        section.notes.append(Note(text, command=command))
        return section
    both = pd.concat(parts)
    theirs = both.assign(source="paper", accuracy=both["accuracy_paper"] / 100)
    rows = pd.concat([both.assign(source="yours"), theirs]).sort_values([*PLACE, "method"], kind="stable")
    table = by_language("beside_the_paper", "Accuracy (%).", rows, [*PLACE, "method", "source"], PLACE)
    section.tables.append(replace(table, marks_best=False))
    return section
