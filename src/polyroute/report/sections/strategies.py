"""What the stored responses show without a router: RQ1, their health and their numbers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pandas as pd

from polyroute.generation.adherence import TOLERATED_SHARE
from polyroute.generation.hosts import Served, uneven_serving
from polyroute.languages import display_order, language_name
from polyroute.report.content import (
    GAIN_FORMATS,
    NOT_SERVABLE,
    Note,
    Picture,
    ResultTable,
    Section,
    Topic,
    by_language,
    in_points,
    with_holm,
)
from polyroute.report.figures import dots
from polyroute.report.scoring import CHECKED, LAPSES, QUESTION
from polyroute.report.study import Study, strategy_order
from polyroute.results.frame import Results, compare_by_language
from polyroute.results.labels import DEFAULT_ROUTES
from polyroute.results.wording import counted, listed, points, tidy
from polyroute.stats import Difference

NO_RESPONSES = (
    "There are no responses. Run `polyroute generate -m strategy=native,translate` or `polyroute import "
    "path=FILE`."
)
# A fault is flagged when it exceeds the best strategy's by this many points, and by half the gap.
_FLAG_POINTS = 2
# A finding names this many languages, and a verdict has the findings of this many models.
_MOST_NAMED = 3
_DIFFERENCE = "translate minus native"
_PLACE = ["model", "dataset"]
_LAPSES = {"skipped_translation": "hold no translation", "answered_first": "answer before any reasoning"}


def _ordered(rows: pd.DataFrame) -> pd.DataFrame:
    orders = {"strategy": strategy_order, "language": display_order}
    keys = [name for name in ("model", "dataset", "subset", "strategy", "language") if name in rows]
    return rows.sort_values(keys, key=lambda column: column.map(orders.get(str(column.name), str)))


def _with_difference(part: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """One small table's rows, and below them Translate's lead over Native where it has both."""
    rows = part.set_index("strategy")
    if not {"native", "translate"} <= set(rows.index):
        return part
    languages = rows.loc["translate", columns].astype(float) - rows.loc["native", columns].astype(float)
    names = part.iloc[0][: part.columns.get_loc("strategy")]
    lead = {**names, "strategy": _DIFFERENCE, **languages, "mean": languages.mean()}
    return pd.concat([part, pd.DataFrame([lead])])


def _accuracy(study: Study, rows: pd.DataFrame, name: str, caption: str, *by: str) -> ResultTable:
    means = rows.groupby([*by, "strategy", "language"], as_index=False).agg(accuracy=("correct", "mean"))
    table = by_language(name, caption, _ordered(means), [*by, "strategy"], by)
    faults = 100 * rows.groupby([*by, "strategy"])[["unparsed", "truncated"]].mean()
    faults["n"] = rows.groupby([*by, "strategy"]).size()
    frame = table.frame.join(faults, on=[*by, "strategy"])
    unservable = {place for place, column in study.columns.items() if not column.servable}
    places = frame[["model", "dataset", "strategy"]].itertuples(index=False)
    frame["note"] = [NOT_SERVABLE if tuple(place) in unservable else None for place in places]
    parts = (_with_difference(part, list(table.languages)) for _, part in frame.groupby(list(by), sort=False))
    frame = pd.concat(parts, ignore_index=True).astype({"n": "Int64"})
    return replace(
        table,
        frame=frame,
        blank="unknown",
        optional=("note",),
        unranked=tuple(frame.index[frame["note"].notna()]),
        differences=tuple(frame.index[frame["n"].isna()]),
    )


@lru_cache(maxsize=1)
def _translate_gains(study: Study) -> dict[Topic, dict[str, Difference]]:
    """By model and dataset, Translate's gain over Native in each language that has both."""
    scored, gains = study.responses, {}
    rows = scored.loc[scored["strategy"].isin(DEFAULT_ROUTES), [*_PLACE, "strategy", *QUESTION, "correct"]]
    for (model, dataset), own in rows.groupby(_PLACE):
        results = study.as_results(own.assign(method=own["strategy"]), str(dataset))
        if len(results.methods) == len(DEFAULT_ROUTES):
            compared = compare_by_language(results, "translate", "native")
            gains[Topic(str(model), str(dataset))] = {code: each.gain for code, each in compared.items()}
    return gains


def _largest(gains: dict[str, Difference]) -> str:
    """The languages with the largest differences, as in "Telugu (+40.0 points), Thai (+9.2) and ..."."""
    first, *others = sorted(gains, key=lambda code: -abs(gains[code].mean))
    phrases = [f"{language_name(first)} ({points(gains[first].mean)} points)"]
    phrases += [f"{language_name(code)} ({points(gains[code].mean)})" for code in others]
    if len(phrases) > _MOST_NAMED + 1:
        phrases[_MOST_NAMED:] = [f"{len(phrases) - _MOST_NAMED} more languages"]
    return listed(phrases)


def _finding(model: str, gains: dict[str, Difference]) -> str:
    helped = {code: gain for code, gain in gains.items() if gain.low > 0}
    hurt = {code: gain for code, gain in gains.items() if gain.high < 0}
    everywhere = f"{len(gains)} languages" if len(gains) > 1 else language_name(next(iter(gains)))
    if not (helped or hurt):
        return f"Translating to English makes no clear difference to {model} in {everywhere}."
    effects = [
        f"{verb} {model} in {_largest(own)}" for verb, own in (("helps", helped), ("hurts", hurt)) if own
    ]
    rest = len(gains) - len(helped) - len(hurt)
    unclear = f" In {counted(rest, 'other language')}, it makes no clear difference." if rest else ""
    return f"Translating to English {', and '.join(effects)}.{unclear}"


def translation_findings(study: Study, models: Sequence[str], dataset: str) -> list[str]:
    """The paper's question, in a sentence for each of the first models: where does translating help?"""
    findings = []
    for model in models:
        gains = _translate_gains(study).get(Topic(model, dataset), {})
        if gains := {code: gain for code, gain in gains.items() if gain.has_interval}:
            findings.append(_finding(model, gains))
    return findings[:_MOST_NAMED]


def _with_translates_lead(study: Study, rows: pd.DataFrame, dataset: str) -> Results:
    """The strategies' results, and as one more method, Translate's score minus Native's."""
    scores = rows.pivot(index=QUESTION, columns="strategy", values="correct")
    scores = scores[sorted(scores.columns, key=strategy_order)]
    if set(DEFAULT_ROUTES) <= set(scores.columns):
        scores[_DIFFERENCE] = scores["translate"] - scores["native"]
    long = scores.melt(var_name="method", value_name="correct", ignore_index=False)
    return study.as_results(long.reset_index(), dataset)


def _subset_gaps(study: Study, labelled: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each method on CS against itself on CA. These are different questions, so their errors add up."""
    for (model, dataset), rows in labelled.groupby(_PLACE):
        sensitive, agnostic = (
            _with_translates_lead(study, rows[rows["subset"] == subset], str(dataset))
            for subset in ("CS", "CA")
        )
        for name in (name for name in sensitive.methods if name in agnostic.methods):
            first, second = sensitive.estimate(name), agnostic.estimate(name)
            place = {"model": model, "dataset": dataset, "strategy": name}
            means = {"CS": 100 * first.mean, "CA": 100 * second.mean}
            yield {**place, **means, **in_points(first - second, "difference")}


def fixed_strategies(study: Study) -> Section:
    section = Section(
        "RQ1: fixed strategies",
        "Does one strategy fit every language? Languages are grouped by resource level, and the best "
        "servable strategy for each is bold. A failed request is left out, and a reply without an answer "
        "counts as wrong.",
    )
    rows = study.responses
    if rows.empty:
        section.missing.append(NO_RESPONSES if study.answered.empty else "No response has a gold or a score.")
        return section
    caption = "Table 1. Accuracy (%) by strategy and language."
    table = _accuracy(study, rows, "table1_strategies", caption, "model", "dataset")
    section.tables.append(table)
    caption = (
        "Translate's gain over Native in points, with a 95% interval. p holm corrects for the languages."
    )
    records = [
        {**topic._asdict(), "language": code, **in_points(gain)}
        for topic, by_code in _translate_gains(study).items()
        for code, gain in by_code.items()
    ]
    gains = with_holm(records, _PLACE)
    section.add_table("translate_gains", caption, gains, _PLACE, formats=GAIN_FORMATS, folded=True)
    strategies = table.frame.drop(index=list(table.differences))
    for (model, dataset), part in strategies.groupby(["model", "dataset"]):
        if len(part) == 1:
            continue
        topic = Topic(str(model), str(dataset))
        percent = part.set_index("strategy")[list(table.languages)].dropna(axis=1, how="all")
        caption = f"Accuracy by strategy and language: {model} on {dataset}."
        labels = part["strategy"].mask(part["note"].notna(), part["strategy"] + f" ({NOT_SERVABLE})")
        figure = dots(percent, f"{model} · {dataset}", study.palette, labels)
        section.pictures.append(Picture(f"strategies {model} {dataset}", caption, figure, topic))
        if part["n"].nunique() > 1:
            text = (
                f"The strategies of {model} on {dataset} answered different numbers of questions (n), so "
                "compare them with care."
            )
            section.notes.append(Note(text, topic))
    if (labelled := rows[rows["subset"].notna()]).empty:
        section.missing.append(
            "Table 5 needs CS and CA labels: `polyroute generate -m dataset=global_mmlu_lite "
            "strategy=native,translate`."
        )
    else:
        caption = "Table 5. Accuracy (%) on culturally sensitive (CS) and culturally agnostic (CA) questions."
        by = "model", "dataset", "subset"
        section.tables.append(_accuracy(study, labelled, "table5_subsets", caption, *by))
        caption = "The difference between CS and CA in accuracy and in translate's gain, with a 95% interval."
        gaps = with_holm(list(_subset_gaps(study, labelled)), _PLACE)
        formats = GAIN_FORMATS | {"difference": "{:+z.1f}"}
        section.add_table("subset_differences", caption, gaps, _PLACE, formats=formats)
    return section


def _flag(row: pd.Series, best: pd.Series) -> str:
    gap = best["accuracy"] - row["accuracy"]
    excess = {name: row[name] - best[name] for name in ("unparsed", "truncated", "refused")}
    flags = [
        f"{tidy(more):.1f} points more {name} than {best['strategy']}, against a gap of {tidy(gap):.1f}"
        for name, more in excess.items()
        if gap > 0 and more >= max(_FLAG_POINTS, gap / 2)
    ]
    if row["failed"] >= _FLAG_POINTS:
        flags.append(f"{tidy(row['failed']):.1f}% failed, so it is scored on other questions")
    return "; ".join(flags)


def _serving_notes(study: Study) -> list[Note]:
    """Where a model's routes were served by different hosts, or only some replies have reasoning."""
    hosted = study.answered[study.answered["host"].notna() & (study.answered["refused"] == 0)]
    notes = []
    for (model, dataset), rows in hosted.groupby(["model", "dataset"]):
        served = {
            str(strategy): Served(Counter(own["host"]), int(own["has_reasoning"].sum()))
            for strategy, own in rows.groupby("strategy")
        }
        topic = Topic(str(model), str(dataset))
        notes += [Note(f"{model} on {dataset}: {text}", topic) for text in uneven_serving(served)]
    return notes


@lru_cache(maxsize=1)
def lapse_warnings(study: Study) -> dict[tuple[str, str, str], str]:
    """By stored route whose replies often skip a part of their prompt: what they skip, and where."""
    shares = study.requests.groupby([*_PLACE, "strategy", "language"])[LAPSES].mean()
    warnings = {}
    for place, own in shares[(shares > TOLERATED_SHARE).any(axis=1)].groupby([*_PLACE, "strategy"]):
        found = []
        for lapse, what in _LAPSES.items():
            poor = own[lapse].droplevel([0, 1, 2]).loc[lambda share: share > TOLERATED_SHARE].nlargest(99)
            worst = [f"{language_name(code)} {tidy(100 * share):.0f}%" for code, share in poor[:3].items()]
            worst += [f"{len(poor) - 3} more"] if len(poor) > 3 else []
            found += [f"{what} ({', '.join(worst)})"] if worst else []
        warnings[place] = " or ".join(found)
    return warnings


def _lapse_notes(study: Study) -> Iterator[Note]:
    for (model, dataset, strategy), lapses in lapse_warnings(study).items():
        text = f"{model} on {dataset}: many {strategy} replies {lapses}."
        yield Note(text, Topic(model, dataset))


def health(study: Study) -> Section:
    section = Section(
        "Health of the replies",
        "A gap between strategies may come from replies that were unparsed, truncated, refused or failed, "
        "and not from the language. A row is flagged when such replies could explain half its gap to that "
        "language's best strategy. Replies that skip the translation, or answer before any reasoning, "
        "measure the prompt more than the strategy.",
    )
    if study.requests.empty:
        section.missing.append(NO_RESPONSES)
        return section
    cells = study.requests.groupby([*_PLACE, "strategy", "language"])
    shares = 100 * cells[["correct", "unparsed", "truncated", "refused", "failed", *LAPSES]].mean()
    shares = shares.rename(columns={"correct": "accuracy"}).assign(requests=cells.size())
    frame = _ordered(shares.reset_index())
    ranked = frame.sort_values("accuracy", ascending=False, kind="stable")
    flags = {
        index: _flag(row, rivals.iloc[0])
        for _, rivals in ranked.groupby(["model", "dataset", "language"])
        for index, row in rivals.iterrows()
    }
    frame["flag"] = pd.Series(flags)
    options: dict[str, Any] = {"blank": "unknown", "optional": tuple(LAPSES)}
    section.add_table("health_flags", "Flagged rows (%).", frame[frame["flag"] != ""], **options)
    section.notes += [*_lapse_notes(study), *_serving_notes(study)]
    if not (section.tables or section.notes):
        section.notes.append(Note("Nothing is flagged."))
    if frame["failed"].any():
        section.missing.append(
            "Some requests failed. Run the same `polyroute generate` command again to retry them."
        )
    caption = (
        f"Shares (%) for every language and strategy. Skipped parts are counted on up to {CHECKED} replies."
    )
    section.add_table("health", caption, frame, _PLACE, folded=True, **options)
    return section


def datasets(study: Study) -> Section:
    section = Section("Datasets", "What the store holds.")
    rows = []
    for (model, dataset), part in study.answered.groupby(["model", "dataset"]):
        sizes = part.groupby("language")["id"].nunique()
        languages = sorted(sizes.index, key=display_order)
        extremes = sorted({sizes.min(), sizes.max()})
        rows.append(
            {
                "model": model,
                "dataset": dataset,
                "task": ", ".join(sorted(part["task"].unique())),
                "languages": " ".join(languages),
                "questions_per_language": " to ".join(f"{size:,}" for size in extremes),
                "strategies": ", ".join(sorted(part["strategy"].unique(), key=strategy_order)),
                "responses": len(part),
                "language_names": ", ".join(map(language_name, languages)),
            }
        )
    section.add_table("table8_datasets", "Table 8. Dataset statistics.", rows)
    if not rows:
        section.missing.append(NO_RESPONSES)
    return section
