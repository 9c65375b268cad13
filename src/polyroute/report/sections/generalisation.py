"""How many questions a router needs, and whether it carries over to other languages, datasets and models."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from polyroute.languages import display_order, selects
from polyroute.report.comparisons import Comparison, comparisons_of
from polyroute.report.content import GAIN_FORMATS, Picture, Section, Topic
from polyroute.report.figures import forest, growth
from polyroute.report.methods import TestedRouter
from polyroute.report.runs import FELL_BACK, TrainedRun, name_among
from polyroute.report.sections.routers import remark
from polyroute.report.statistics import in_points
from polyroute.report.study import Study
from polyroute.report.wording import brief

_AS_TRAINED = "as trained"
_LIMIT = "split.train_limit"
_GAIN, _COST = "points over the best fixed route", "% of its cost"
_OPTIONS: dict[str, Any] = {
    "formats": GAIN_FORMATS
    | {"learned_gain": "{:+z.1f}", "rule_gain": "{:+z.1f}", "training_questions": "{:,.0f}"},
    "optional": ("learned_gain", "rule_gain", "cost_share", "note"),
    "csv_only": ("p_value",),
}
Entry = tuple[Comparison, TestedRouter]


def _result(
    comparison: Comparison, tested: TestedRouter, languages: Collection[str] | None = None
) -> dict[str, Any]:
    """A router's gain and cost beside the best fixed route, in some languages or all."""
    languages = tested.router.by_language.index if languages is None else languages
    router, best = (
        each.in_languages(languages)
        for each in (tested.router, tested.as_scored(comparison.best_for(tested)))
    )
    rivals = {"learned_gain": tested.learned if tested.run.fell_back else None, "rule_gain": tested.best_rule}
    return {
        **in_points(router.lead_over(best)),
        **{
            name: 100 * (rival.in_languages(languages).accuracy - best.accuracy) if rival else float("nan")
            for name, rival in rivals.items()
        },
        "calls": router.usage["calls"],
        "cost_share": 100 * router.usage["cost"] / (best.usage["cost"] or float("nan")),
        "note": FELL_BACK if tested.run.fell_back else remark(tested.router),
    }


def _size_rows(entries: list[Entry]) -> list[dict[str, Any]]:
    """The routers that differ from others only in how many questions they were trained on."""
    families = defaultdict(list)
    for comparison, tested in entries:
        if (run := tested.run).source == (run.model, tested.dataset) and run.about.get("training_questions"):
            families[comparison.result_set, run.recipe(_LIMIT)].append((comparison, tested))
    swept = {
        key: own for key, own in families.items() if len({t.run.about["train_limit"] for _, t in own}) > 1
    }
    fullest = {
        key: max((t.run for _, t in own), key=lambda run: run.about["training_questions"])
        for key, own in swept.items()
    }
    rows = []
    for key, own in swept.items():
        peers = [run for other, run in fullest.items() if other != key and other[0] == key[0]]
        place = {"model": key[0].model, "dataset": key[0].dataset, "router": name_among(fullest[key], peers)}
        for comparison, tested in sorted(own, key=lambda entry: entry[1].run.about["training_questions"]):
            size = float(tested.run.about["training_questions"])
            rows.append({**place, "training_questions": size, **_result(comparison, tested)})
    return rows


def _languages_trained_on(tested: TestedRouter) -> list[str]:
    """Of those that it was tested in."""
    about = tested.run.about
    trained = (about.get("evaluated") or {}).get("languages") or about.get("train_languages")
    codes = sorted(tested.router.by_language.index, key=display_order)
    return [code for code in codes if not trained or any(selects(each, code) for each in trained)]


def _moves(tested: TestedRouter) -> Iterator[tuple[str, list[str] | None]]:
    """Each part of its test questions: how far it lies from training, in words, and its languages."""
    run, seen = tested.run, _languages_trained_on(tested)
    model, dataset = run.source
    changes = [f"model {brief(run.model)}"] if model != run.model else []
    changes += [f"dataset {tested.dataset}"] if dataset != tested.dataset else []
    unseen = [code for code in tested.router.by_language.index if code not in seen]
    if changes:
        yield f"on the {' and '.join(changes)}{', same questions' if run.saw_its_test else ''}", None
    elif run.saw_its_test:
        return
    elif run.about.get("train_languages") and unseen:
        yield f"from {' '.join(seen)} to the other {len(unseen)}", unseen
        yield from [(f"in {' '.join(seen)} alone", seen)] if seen else []
    else:
        yield _AS_TRAINED, None


def _training_of(study: Study, run: TrainedRun) -> TrainedRun:
    """The run that trained a run's router, if the report has it. Else the run itself."""
    trainings = (each for each in study.runs if each.router == run.router and not each.about.get("evaluated"))
    return next(trainings, run) if run.about.get("evaluated") else run


def _transfer_rows(study: Study, entries: list[Entry]) -> list[dict[str, Any]]:
    """The routers that were tested away from their training data, beside their like that were not."""
    families: dict[tuple[str, str, str], dict[str, Any]] = defaultdict(dict)
    examples: dict[tuple[str, str, str], TrainedRun] = {}
    for comparison, tested in sorted(entries, key=lambda entry: study.runs.index(entry[1].run)):
        trained = _training_of(study, tested.run)
        family = *trained.source, trained.recipe("train_languages")
        if family not in examples or not trained.about.get("train_languages"):
            examples[family] = trained
        for move, languages in _moves(tested):
            families[family].setdefault(move, (comparison, tested, languages))
    moved = sorted(family for family, moves in families.items() if set(moves) - {_AS_TRAINED})
    rows = []
    for family in moved:
        peers = [examples[other] for other in moved if other != family and other[:2] == family[:2]]
        place = {"model": family[0], "dataset": family[1], "router": name_among(examples[family], peers)}
        for move in sorted(families[family], key=lambda move: (move != _AS_TRAINED, move)):
            rows.append({**place, "tested": move, **_result(*families[family][move])})
    return rows


def _add_sizes(section: Section, rows: pd.DataFrame, study: Study) -> None:
    caption = "Gain in points by the number of training questions, beside that of the best untrained rule."
    section.add_table("training_size", caption, rows, ["model", "dataset", "router"], **_OPTIONS)
    for (model, dataset), own in rows.groupby(["model", "dataset"]):
        costs_vary = own["cost_share"].notna().all() and own["cost_share"].round().nunique() > 1
        panels = {"gain": _GAIN, "cost_share": _COST} if costs_vary else {"gain": _GAIN}
        learned = own[own.groupby("router")["learned_gain"].transform("count") > 0]
        learned = learned.assign(
            gain=learned["learned_gain"].fillna(learned["gain"]), low=None, high=None, cost_share=None
        )
        series = pd.concat(
            [own.assign(series=own["router"]), learned.assign(series=learned["router"] + ", as learned")]
        )
        figure = growth(
            series.astype(dict.fromkeys(["low", "high", "cost_share"], float)),
            f"{brief(str(model))} · {dataset}",
            panels,
            study.palette,
        )
        caption = "How much data a router needs. The band is a 95% interval, on the same test questions."
        section.pictures.append(
            Picture(f"size {model} {dataset}", caption, figure, Topic(str(model), str(dataset)))
        )


def _add_transfer(section: Section, rows: pd.DataFrame, study: Study) -> None:
    caption = "Gain in points away from the training data, beside that of the best untrained rule."
    section.add_table("transfer", caption, rows, ["model", "dataset", "router"], **_OPTIONS)
    for (model, dataset), own in rows.groupby(["model", "dataset"]):
        side, label = (
            ("cost_share", _COST) if own["cost_share"].notna().all() else ("calls", "calls per question")
        )
        drawn = own.assign(name=own["tested"], series=own["router"], value=own["gain"], side=own[side])
        figure = forest(drawn, f"trained for {brief(str(model))} on {dataset}", (_GAIN, label), study.palette)
        caption = "Whether a router carries over, with 95% intervals."
        section.pictures.append(
            Picture(f"transfer {model} {dataset}", caption, figure, Topic(str(model), str(dataset)))
        )


def generalisation(study: Study) -> list[Section]:
    """The section, if a router has been trained."""
    section = Section(
        "Training data and transfer",
        "How many questions does a router need, and does it hold in languages, on datasets and for models "
        "that it was not trained on? Each gain is over the best fixed route on its own test questions.",
        pictures_first=True,
    )
    entries = [
        (each, tested)
        for each in comparisons_of(study).tested
        for tested in each.routers
        if not tested.run.outdated
    ]
    if sizes := _size_rows(entries):
        _add_sizes(section, pd.DataFrame(sizes), study)
    else:
        section.missing.append(
            f"For how much data it needs, add `-m {_LIMIT}=25,50,100,null` to `polyroute train`."
        )
    if transfers := _transfer_rows(study, entries):
        _add_transfer(section, pd.DataFrame(transfers), study)
    else:
        section.missing.append(
            "For how it carries over, add `-m 'train_languages=[de,es],[zh,sw],null'` to `polyroute train`, "
            "or run `polyroute evaluate router=latest dataset=DATASET model=MODEL`."
        )
    return [section] if study.groups else []
