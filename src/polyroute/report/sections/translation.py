"""RQ3: does translation's gain follow a language's resource level, or the translation's quality?"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from polyroute.base.parallel import run_all
from polyroute.features import Cache
from polyroute.generation.adherence import is_translating
from polyroute.languages import LEVELS, get_language
from polyroute.report.content import Note, Picture, Section, Topic
from polyroute.report.figures import heatmap
from polyroute.report.quality import Metric, Unavailable
from polyroute.report.study import Study
from polyroute.results.run import Run
from polyroute.results.wording import brief, tidy
from polyroute.routes import Route
from polyroute.stats import clustered_regression

_PLACE = ["model", "dataset", "strategy"]
_BY = (*_PLACE, "metric", "routed_by", "test_set")
_CAPTIONS = {
    "table4_quality": "Tables 4 and 12 to 16. Accuracy, gap and selection rate (%) up to each percentile.",
    "quality_deciles": "The same, within each decile.",
    "quality_by_level": "Each resource level's translations (%) by decile.",
    "gain_regression": "Translation's gain over native, in points, regressed on resource level and quality. "
    "The 95% intervals are clustered by question, so they speak of these languages only.",
}
_FORMATS = dict.fromkeys(("points", "low", "high", "gap"), "{:+z.1f}")
_BINS = 10
_MIN_TRANSLATIONS = 20
_MIN_REGRESSION_ROWS = 30
_PAIRS_WORTH_WORKERS = 3000


def _scores(rows: pd.DataFrame, metric: Metric, cache: Cache, jobs: int) -> pd.Series:
    parts = [part for _, part in rows.groupby("language")]
    work = [
        (list(zip(p["translation"], p["reference"], strict=True)), cache.within(p["language"].iloc[0]))
        for p in parts
    ]
    values = run_all(metric.cached, work, jobs if len(rows) > _PAIRS_WORTH_WORKERS else 1, metric.title)
    return pd.concat(pd.Series(scores, part.index) for scores, part in zip(values, parts, strict=True))


def _routers_for(study: Study, model: str, dataset: str, strategy: str) -> list[Run]:
    """The routers over a model's Native and this strategy, those that were trained on this dataset first."""
    wanted = {(model, "native"), (model, strategy)}
    fitting = [
        run
        for run in study.routers
        if run in study.main_routers and study.is_comparable(run)
        if dataset in run.metrics and wanted <= {route.place for route in run.routes}
    ]
    return sorted(fitting, key=lambda run: (run.dataset != dataset, len(run.models), study.label(run)))


def _questions(
    study: Study, rows: pd.DataFrame, model: str, dataset: str, strategy: str
) -> Iterator[tuple[pd.DataFrame, str, str]]:
    """For each router, its test questions' scored translations and outcomes, its name, and theirs.

    Without a router, they are all the stored questions.
    """
    native = study.own_rows(Route("native", model, "native"), dataset)
    scores = native["correct"].dropna().rename("native").reset_index()
    joined = rows.rename(columns={"correct": "translate"}).merge(scores)
    joined["gain"] = joined["translate"] - joined["native"]
    joined["level"] = [get_language(code).resource for code in joined["language"]]
    runs = _routers_for(study, model, dataset, strategy)
    if not runs:
        yield joined.assign(router=np.nan, translate_rate=np.nan), "", "all stored questions"
    for run in runs:
        tested = run.tested_on(dataset)
        names = [route.name for route in run.routes if route.place == (model, strategy)]
        decisions = tested[["language", "id"]].assign(
            router=tested["correct"].astype(float), translate_rate=tested["choice"].isin(names).astype(float)
        )
        name = study.label(run) + (f", seed {run.seed}" if len(study.seeds(run)) > 1 else "")
        if run.model != model:
            name += f", over {brief(run.model)}"
        domain = "" if run.dataset == dataset else f", trained on {run.dataset}"
        yield joined.merge(decisions), name, f"its test questions{domain}"


def quality_bins(rows: pd.DataFrame, cumulative: bool) -> pd.DataFrame:
    """Means by `decile`. A cumulative row holds all deciles up to its own, so the last is the total."""
    table = []
    for decile in range(1, _BINS + 1):
        part = rows[rows["decile"] <= decile] if cumulative else rows[rows["decile"] == decile]
        means = 100 * part[["native", "translate", "router", "gain", "translate_rate"]].mean()
        label = f"{10 * decile}%" if cumulative else f"{10 * decile - 10} to {10 * decile}%"
        size = {"percentile": label, "n": len(part), "quality": part["quality"].mean()}
        table.append({**size, **means.rename({"gain": "gap"})})
    return pd.DataFrame(table)


def gain_regression(rows: pd.DataFrame) -> pd.DataFrame | None:
    """`gain` regressed on `level` and standardised `quality`, clustered by `id`. None if nothing varies."""
    if len(rows) < _MIN_REGRESSION_ROWS or rows[["quality", "gain", "id"]].nunique().min() < 2:
        return None
    first, *others = [level for level in LEVELS if (rows["level"] == level).any()]
    terms = pd.DataFrame({f"{first}-resource at mean quality": 1.0}, rows.index)
    for level in others:
        terms[f"{level}-resource, against {first}"] = (rows["level"] == level).astype(float)
    quality = rows["quality"]
    terms["quality, per standard deviation"] = (quality - quality.mean()) / quality.std()
    fitted = clustered_regression(100 * rows["gain"], terms, rows["id"])
    return fitted.rename(columns={"mean": "points"}).assign(n=len(rows)).rename_axis("term").reset_index()


def _with_deciles(rows: pd.DataFrame) -> pd.DataFrame:
    """Equal scores are ordered at random, so that no language lands in a bin by its name."""
    shuffled = rows.sample(frac=1, random_state=0)
    ranks = shuffled["quality"].rank(method="first")
    return shuffled.assign(decile=np.ceil(ranks * _BINS / len(rows)).astype(int))


def _add_parsed_shares(section: Section, rows: pd.DataFrame) -> None:
    parsed, referenced = rows["translation"].notna(), rows["reference"].notna()
    flags = rows[_PLACE].assign(parsed=parsed, with_reference=referenced, scorable=parsed & referenced)
    grouped = flags.groupby(_PLACE)
    shares = (100 * grouped.mean()).assign(responses=grouped.size()).reset_index()
    caption = "Share (%) of responses whose translation could be parsed and scored."
    section.add_table("translations_parsed", caption, shares)
    section.notes += [
        Note(
            f"Only {tidy(row.scorable):.0f}% of the {row.strategy} responses of {row.model} on {row.dataset} "
            "can be scored, so its bins below say little about the rest.",
            Topic(str(row.model), str(row.dataset)),
        )
        for row in shares.itertuples()
        if row.scorable < 50 and row.scorable * row.responses >= 100 * _MIN_TRANSLATIONS
    ]


def _level_shares(questions: pd.DataFrame) -> pd.DataFrame:
    levels = 100 * pd.crosstab(questions["level"], questions["decile"], normalize="index")
    return levels.loc[[level for level in LEVELS if level in levels.index]]


def _binned(questions: pd.DataFrame, place: dict[str, str]) -> dict[str, pd.DataFrame]:
    """One router's and metric's rows of each table."""
    frames = {
        "table4_quality": quality_bins(questions, cumulative=True),
        "quality_deciles": quality_bins(questions, cumulative=False),
        "quality_by_level": _level_shares(questions).rename(columns=str).reset_index(),
        "gain_regression": gain_regression(questions),
    }
    return {name: rows.assign(**place)[[*place, *rows]] for name, rows in frames.items() if rows is not None}


def _level_picture(questions: pd.DataFrame, place: dict[str, str]) -> Picture:
    levels = _level_shares(questions)
    title = " · ".join(place[name] for name in ("model", "dataset", "metric"))
    figure = heatmap(levels, title, "quality decile, from worst to best", "share of level (%)", top=None)
    caption = f"Each level (%) by decile (the paper's Figures 2, 12 and 13): {title}, {place['strategy']}."
    topic = Topic(place["model"], place["dataset"])
    return Picture(f"quality {title} {place['strategy']}", caption, figure, topic, levels)


def translation_quality(study: Study, metrics: Sequence[Metric], cache: Cache, jobs: int) -> Section:
    section = Section(
        "RQ3: translation quality",
        "The model's own translation is parsed from its response and scored against the benchmark's "
        "English text. Questions are then binned by that score; each router has a table, of its test "
        "questions alone.",
    )
    translating = list(filter(is_translating, study.responses["strategy"].unique()))
    rows = study.responses[study.responses["strategy"].isin(translating)]
    if not rows.empty:
        _add_parsed_shares(section, rows)
    rows = rows.dropna(subset=["translation", "reference"])
    found = []
    for metric in metrics if len(rows) >= _MIN_TRANSLATIONS else ():
        try:
            scored = rows.assign(quality=_scores(rows, metric, cache, jobs))
        except Unavailable as problem:
            section.missing.append(str(problem))
            continue
        for key, part in scored.groupby(_PLACE):
            tested = [each for each in _questions(study, part, *key) if len(each[0]) >= _MIN_TRANSLATIONS]
            for at, (questions, router, test_set) in enumerate(tested):
                place = dict(zip(_BY, (*key, metric.title, router, test_set), strict=True))
                binned = _with_deciles(questions)
                found.append(_binned(binned, place))
                if at == 0:  # No router shapes the figure, so one is enough.
                    section.pictures.append(_level_picture(binned, place))
    if not found:
        section.missing.append(
            f"This needs native responses, and at least {_MIN_TRANSLATIONS} translations with an English "
            "reference: `polyroute generate -m dataset=global_mmlu_lite strategy=native,translate`."
        )
    for name, caption in _CAPTIONS.items():
        if parts := [frames[name] for frames in found if name in frames]:
            frame, folded = pd.concat(parts, ignore_index=True), name.startswith("quality_")
            section.add_table(name, caption, frame, _BY, formats=_FORMATS, folded=folded)
    return section
