"""What responses show without a gold answer: how far routes agree, how long they are and what they cost."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import pandas as pd

from polyroute.report.content import Section, by_language
from polyroute.report.scoring import QUESTION, answers_agree
from polyroute.report.study import Study, strategy_order
from polyroute.routes import Route, split_sample

_BY = ("model", "dataset")


def _agreement(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """For each pair of one model's strategies, the share of equal answers by language."""
    found = []
    for first, second in combinations(sorted(rows["strategy"].unique(), key=strategy_order), 2):
        own, other = (rows[rows["strategy"] == strategy] for strategy in (first, second))
        both = own.merge(other[[*QUESTION, "answer"]], on=QUESTION)
        agrees = list(map(answers_agree, both["answer_x"], both["answer_y"], both["question"]))
        shares = both.assign(accuracy=agrees).groupby([*_BY, "language"], as_index=False)["accuracy"].mean()
        found += [shares.assign(routes=f"{first} and {second}")] if agrees else []
    return found


def _usage(study: Study, rows: pd.DataFrame) -> list[dict[str, Any]]:
    records = []
    for (model, dataset, strategy), own in rows.groupby([*_BY, "strategy"]):
        spent = study.route_rows(Route(strategy, model, *split_sample(strategy)), dataset).mean(skipna=False)
        place = {"model": model, "dataset": dataset, "strategy": strategy}
        length = {"responses": len(own), "characters": own["characters"].mean(), "tokens": spent["tokens"]}
        records.append({**place, **length, "calls": spent["calls"], "cost_per_1000": 1000 * spent["cost"]})
    return sorted(records, key=lambda row: (row["model"], row["dataset"], strategy_order(row["strategy"])))


def without_gold(study: Study) -> list[Section]:
    """The section, if any response has neither a gold answer nor a score."""
    rows = study.answered[study.answered["correct"].isna()]
    if rows.empty:
        return []
    section = Section(
        "Without gold: agreement, length and cost",
        "These responses have no gold answer and no score, so their accuracy is unknown. Where two routes "
        "agree on a question, routing between them cannot change its answer. For accuracy, give your file an "
        "`answer` column and run `polyroute generate` again, which buys nothing twice. Score free text with "
        "`polyroute grade`, or import a `score`.",
    )
    if pairs := [shares for _, part in rows.groupby(list(_BY)) for shares in _agreement(part)]:
        caption = "Share (%) of questions on which two routes give the same answer."
        table = by_language("agreement", caption, pd.concat(pairs), [*_BY, "routes"], _BY)
        section.tables.append(replace(table, marks_best=False))
    caption = "The mean length of a reply, usage per question, and cost per 1,000 questions."
    section.add_table("length_and_cost", caption, _usage(study, rows), _BY, blank="unknown")
    return [section]
