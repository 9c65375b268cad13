"""How many questions a router needs, and whether it carries over to other languages, datasets and models."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from polyroute.languages import display_order, selects
from polyroute.report.content import GAIN_FORMATS, Picture, Section, Topic, in_points
from polyroute.report.figures import forest, growth
from polyroute.report.scoreboards import Scoreboard, router_boards
from polyroute.report.sections.routers import remark
from polyroute.report.study import FELL_BACK, Study
from polyroute.results.frame import compare
from polyroute.results.labels import name_among
from polyroute.results.methods import UNTRAINED_RULES
from polyroute.results.run import Run
from polyroute.results.wording import brief

_AS_TRAINED = "as trained"
_LIMIT = "split.train_limit"
_GAIN, _COST = "points over the best fixed route", "% of its cost"
_BY = ("model", "dataset", "router")
_OPTIONS: dict[str, Any] = {
    "formats": GAIN_FORMATS
    | {"learned_gain": "{:+z.1f}", "rule_gain": "{:+z.1f}", "training_questions": "{:,.0f}"},
    "optional": ("learned_gain", "rule_gain", "cost_share", "note"),
    "csv_only": ("p_value",),
}
# A router, and the scoreboard of one dataset that it was tested on.
Test = tuple[Run, Scoreboard]


def _result(study: Study, run: Run, board: Scoreboard, languages: Collection[str] = ()) -> dict[str, Any]:
    """A router's gain and cost beside the best fixed route, in some languages or in all."""
    router, baseline = board.routers[run], board.baseline_of(run)
    own = study.results(run, board.topic.dataset)
    if languages:
        own = own.where(language=languages)
        comparison = compare(board.results.where(language=languages), router.name, baseline.name)
    else:
        comparison = board.compare(router, baseline)

    def best_gain(*methods: str) -> float:
        scores = [own.outcome(method).score for method in methods if method in own.methods]
        return 100 * (max(scores, default=math.nan) - comparison.baseline.score)

    return {
        **in_points(comparison.gain),
        "learned_gain": best_gain("learned") if run.fell_back else math.nan,
        "rule_gain": best_gain(*UNTRAINED_RULES),
        "calls": comparison.own.calls,
        "cost_share": math.nan if comparison.cost_share is None else 100 * comparison.cost_share,
        "note": FELL_BACK if run.fell_back else remark(study, router),
    }


def _size_rows(study: Study, tests: list[Test]) -> list[dict[str, Any]]:
    """The routers that differ from others only in how many questions they were trained on."""
    families: dict[tuple[Topic, str], list[Test]] = defaultdict(list)
    for run, board in sorted(tests, key=lambda test: test[0].training_questions or 0):
        if run.source == (run.model, board.topic.dataset) and run.training_questions:
            families[board.topic, run.recipe(_LIMIT)].append((run, board))
    swept = {key: own for key, own in families.items() if len({run.train_limit for run, _ in own}) > 1}
    fullest = {key: own[-1][0] for key, own in swept.items()}
    rows = []
    for (topic, recipe), own in swept.items():
        peers = [run for (other, its), run in fullest.items() if other == topic and its != recipe]
        place = {**topic._asdict(), "router": name_among(fullest[topic, recipe], peers)}
        rows += [
            {**place, "training_questions": run.training_questions, **_result(study, run, board)}
            for run, board in own
        ]
    return rows


def _moves(run: Run, board: Scoreboard) -> Iterator[tuple[str, list[str]]]:
    """Each part of a router's test questions: how far it lies from training, and its languages if not all."""
    model, dataset = run.source
    changes = [f"model {brief(run.model)}"] if model != run.model else []
    changes += [f"dataset {board.topic.dataset}"] if dataset != board.topic.dataset else []
    if changes:
        yield f"on the {' and '.join(changes)}{', same questions' if run.saw_its_test else ''}", []
        return
    if run.saw_its_test:
        return
    codes = sorted(board.by_language.columns, key=display_order)
    seen = [code for code in codes if any(selects(each, code) for each in run.train_languages or [code])]
    if unseen := [code for code in codes if code not in seen]:
        yield f"from {' '.join(seen)} to the other {len(unseen)}", unseen
        if seen:
            yield f"in {' '.join(seen)} alone", seen
    else:
        yield _AS_TRAINED, []


def _training_of(study: Study, run: Run) -> Run:
    """The run that trained a run's router if the report has it, and else the run itself."""
    trainings = (each for each in study.runs if each.router_path == run.router_path and not each.evaluated)
    return next(trainings, run) if run.evaluated else run


def _transfer_rows(study: Study, tests: list[Test]) -> list[dict[str, Any]]:
    """The routers that were tested away from their training data, beside their like that were not."""
    families: dict[tuple[str, str, str], dict[str, Any]] = defaultdict(dict)
    examples: dict[tuple[str, str, str], Run] = {}
    for run, board in sorted(tests, key=lambda test: study.runs.index(test[0])):
        trained = _training_of(study, run)
        family = *trained.source, trained.recipe("train_languages")
        if family not in examples or not trained.train_languages:
            examples[family] = trained
        for move, languages in _moves(run, board):
            families[family].setdefault(move, (run, board, languages))
    moved = sorted(family for family, moves in families.items() if set(moves) - {_AS_TRAINED})
    rows = []
    for family in moved:
        peers = [examples[other] for other in moved if other != family and other[:2] == family[:2]]
        place = {"model": family[0], "dataset": family[1], "router": name_among(examples[family], peers)}
        for move in sorted(families[family], key=lambda move: (move != _AS_TRAINED, move)):
            rows.append({**place, "tested": move, **_result(study, *families[family][move])})
    return rows


def _size_picture(study: Study, topic: Topic, rows: pd.DataFrame) -> Picture:
    costs_vary = rows["cost_share"].notna().all() and rows["cost_share"].round().nunique() > 1
    panels = {"gain": _GAIN, "cost_share": _COST} if costs_vary else {"gain": _GAIN}
    # A router that fell back at some size gets a second line, for the rules that it learned.
    fallen = rows[rows.groupby("router")["learned_gain"].transform("count") > 0]
    as_learned = fallen[["training_questions"]].assign(
        series=fallen["router"] + ", as learned", gain=fallen["learned_gain"].fillna(fallen["gain"])
    )
    series = pd.concat([rows.assign(series=rows["router"]), as_learned])
    figure = growth(series, f"{brief(topic.model)} · {topic.dataset}", panels, study.palette)
    caption = "How much data a router needs. The band is a 95% interval, on the same test questions."
    return Picture(f"size {topic.model} {topic.dataset}", caption, figure, topic)


def _transfer_picture(study: Study, topic: Topic, rows: pd.DataFrame) -> Picture:
    side, label = (
        ("cost_share", _COST) if rows["cost_share"].notna().all() else ("calls", "calls per question")
    )
    drawn = rows.assign(name=rows["tested"], series=rows["router"], value=rows["gain"], side=rows[side])
    figure = forest(
        drawn, f"trained for {brief(topic.model)} on {topic.dataset}", (_GAIN, label), study.palette
    )
    caption = "Whether a router carries over, with 95% intervals."
    return Picture(f"transfer {topic.model} {topic.dataset}", caption, figure, topic)


def _by_topic(rows: list[dict[str, Any]]) -> list[tuple[Topic, pd.DataFrame]]:
    return [(Topic(*map(str, key)), own) for key, own in pd.DataFrame(rows).groupby(["model", "dataset"])]


def generalisation(study: Study) -> list[Section]:
    """The section, if a router has been trained."""
    section = Section(
        "Training data and transfer",
        "How many questions does a router need, and does it hold in languages, on datasets and for models "
        "that it was not trained on? Each gain is over the best fixed route on its own test questions.",
        pictures_first=True,
    )
    tests = [
        (run, board) for board in router_boards(study) for run in board.routers if run not in study.outdated
    ]
    if sizes := _size_rows(study, tests):
        caption = (
            "Gain in points by the number of training questions, beside that of the best untrained rule."
        )
        section.add_table("training_size", caption, sizes, _BY, **_OPTIONS)
        section.pictures += [_size_picture(study, *each) for each in _by_topic(sizes)]
    else:
        section.missing.append(
            f"For how much data it needs, add `-m {_LIMIT}=25,50,100,null` to `polyroute train`."
        )
    if transfers := _transfer_rows(study, tests):
        caption = "Gain in points away from the training data, beside that of the best untrained rule."
        section.add_table("transfer", caption, transfers, _BY, **_OPTIONS)
        section.pictures += [_transfer_picture(study, *each) for each in _by_topic(transfers)]
    else:
        section.missing.append(
            "For how it carries over, add `-m 'train_languages=[de,es],[zh,sw],null'` to `polyroute train`, "
            "or run `polyroute evaluate router=latest dataset=DATASET model=MODEL`."
        )
    return [section] if study.routers else []
