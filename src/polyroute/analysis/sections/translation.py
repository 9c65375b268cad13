"""RQ3: does translation help because of a language's resource level, or because of the translation's quality?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from polyroute.analysis.content import Picture, Section, Table
from polyroute.analysis.figures import heatmap
from polyroute.analysis.quality import Metric, Unavailable
from polyroute.analysis.statistics import gain_regression
from polyroute.analysis.study import Study
from polyroute.analysis.translations import TRANSLATING
from polyroute.features import Cache
from polyroute.languages import LEVELS, get_language
from polyroute.parallel import run_all

_PLACE = ["model", "dataset", "strategy"]
_BINS = 10
_MIN_TRANSLATIONS = 20
_PAIRS_WORTH_WORKERS = 3000


def _scores(rows: pd.DataFrame, metric: Metric, cache: Cache, jobs: int) -> pd.Series:
    parts = [part for _, part in rows.groupby("language")]
    work = [
        (list(zip(p["translation"], p["reference"], strict=True)), cache.within(p["language"].iloc[0]))
        for p in parts
    ]
    values = run_all(metric.cached, work, jobs if len(rows) > _PAIRS_WORTH_WORKERS else 1, metric.title)
    return pd.concat(pd.Series(scores, part.index) for scores, part in zip(values, parts, strict=True))


def _questions(
    study: Study, model: str, dataset: str, strategy: str, rows: pd.DataFrame
) -> tuple[pd.DataFrame, str]:
    """Each scored translation with both routes' outcomes, and the router's if there is one; and the router's name."""
    stored = study.responses
    native = stored[
        (stored["model"] == model) & (stored["dataset"] == dataset) & (stored["strategy"] == "native")
    ]
    joined = rows.rename(columns={"correct": "translate"}).merge(
        native[["language", "id", "correct"]].rename(columns={"correct": "native"})
    )
    joined = joined.assign(
        gain=joined["translate"] - joined["native"],
        level=[get_language(c).resource for c in joined["language"]],
    )
    run = study.router_for(model, dataset, ("native", strategy))
    if run is None:
        return joined.assign(router=np.nan, translate_rate=np.nan), ""
    tested = run.tested_on(dataset)
    decisions = tested[["language", "id"]].assign(
        router=tested["correct"].astype(float), translate_rate=(tested["choice"] == strategy).astype(float)
    )
    return joined.merge(decisions), study.label(run)


def quality_bins(rows: pd.DataFrame, cumulative: bool) -> pd.DataFrame:
    """Means by `decile`. Cumulative rows hold that decile and all below it, so the last is the overall result."""
    table = []
    for decile in range(1, _BINS + 1):
        part = rows[rows["decile"] <= decile] if cumulative else rows[rows["decile"] == decile]
        means = 100 * part[["native", "translate", "router", "gain", "translate_rate"]].mean()
        label = f"{10 * decile}%" if cumulative else f"{10 * decile - 10} to {10 * decile}%"
        table.append(
            {
                "percentile": label,
                "n": len(part),
                "quality": part["quality"].mean(),
                **means.rename({"gain": "gap"}),
            }
        )
    return pd.DataFrame(table)


def _with_deciles(rows: pd.DataFrame) -> pd.DataFrame:
    """Equal scores are ordered at random, so that no language lands in a bin by its name."""
    shuffled = rows.sample(frac=1, random_state=0)
    return shuffled.assign(
        decile=np.ceil(shuffled["quality"].rank(method="first") * _BINS / len(rows)).astype(int)
    )


def translation_quality(study: Study, metrics: Sequence[Metric], cache: Cache, jobs: int) -> Section:
    section = Section(
        "RQ3: translation quality",
        "The model's own translation is parsed from its response and scored against the benchmark's English text. "
        "Questions are then binned by that score; where there is a router, only its test questions are.",
    )
    rows = study.responses[study.responses["strategy"].isin(TRANSLATING)]
    usable = rows["translation"].notna() & rows["reference"].notna()
    if not rows.empty:
        flags = rows[_PLACE].assign(
            parsed=rows["translation"].notna(), with_reference=rows["reference"].notna(), scorable=usable
        )
        shares = (
            (100 * flags.groupby(_PLACE).mean()).assign(responses=flags.groupby(_PLACE).size()).reset_index()
        )
        section.tables.append(
            Table(
                "translations_parsed",
                "Share (%) of responses whose translation could be parsed and scored.",
                shares,
            )
        )
        section.notes += [
            f"Only {row.scorable:.0f}% of the {row.strategy} responses of {row.model} on {row.dataset} can be scored, so its bins below say little about the rest."
            for row in shares.itertuples()
            if row.scorable < 50 and row.scorable * row.responses >= 100 * _MIN_TRANSLATIONS
        ]
    rows = rows[usable].groupby(_PLACE).filter(lambda part: len(part) >= _MIN_TRANSLATIONS)
    tables: dict[str, list[pd.DataFrame]] = {
        name: [] for name in ("cumulative", "deciles", "levels", "regression")
    }
    for metric in metrics if len(rows) else ():
        try:
            scored = rows.assign(quality=_scores(rows, metric, cache, jobs))
        except Unavailable as problem:
            section.missing.append(str(problem))
            continue
        for (model, dataset, strategy), part in scored.groupby(_PLACE):
            questions, router = _questions(study, str(model), str(dataset), str(strategy), part)
            if len(questions) < _MIN_TRANSLATIONS:
                continue
            questions = _with_deciles(questions)
            levels = 100 * pd.crosstab(questions["level"], questions["decile"], normalize="index")
            levels = levels.loc[[level for level in LEVELS if level in levels.index]]
            found = {
                "cumulative": quality_bins(questions, cumulative=True),
                "deciles": quality_bins(questions, cumulative=False),
                "levels": levels.rename(columns=str).reset_index(),
                "regression": gain_regression(questions),
            }
            place = {
                "model": model,
                "dataset": dataset,
                "strategy": strategy,
                "metric": metric.title,
                "routed_by": router,
            }
            for name, frame in found.items():
                tables[name] += [] if frame is None else [frame.assign(**place)[[*place, *frame.columns]]]
            title = f"{model} · {dataset} · {metric.title}"
            figure = heatmap(
                levels, title, "quality decile, from worst to best", "share of level (%)", top=None
            )
            section.pictures.append(
                Picture(
                    f"quality {title} {strategy}",
                    f"Resource level by quality bin (Figures 2, 12 and 13), for {strategy}.",
                    figure,
                )
            )
    if not tables["cumulative"]:
        section.missing.append(
            f"This needs native responses, and at least {_MIN_TRANSLATIONS} translations with an English reference: "
            "`polyroute generate -m dataset=global_mmlu_lite strategy=native,translate`."
        )
    by = (*_PLACE, "metric", "routed_by")
    signed = dict.fromkeys(("points", "low", "high", "gap"), "{:+.1f}") | {
        "quality": "{:.3g}",
        "p_value": "{:.2g}",
    }
    for key, name, caption, folded in (
        ("cumulative", "table4_quality", "Tables 4 and 12 to 16. Accuracy, gap and selection rate (%) up to each quality percentile.", False),
        ("deciles", "quality_deciles", "The same, within each decile.", True),
        ("levels", "quality_by_level", "Each resource level's translations (%) by decile.", True),
        ("regression", "gain_regression", "Translation's gain over native, in points, regressed on resource level and quality together. "
            "The 95% intervals are clustered by question, so they speak of these languages only.", False),
    ):  # fmt: skip
        if tables[key]:
            section.tables.append(
                Table(
                    name,
                    caption,
                    pd.concat(tables[key], ignore_index=True),
                    by,
                    formats=signed,
                    folded=folded,
                )
            )
    return section
