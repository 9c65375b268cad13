"""What the stored responses show without a router: RQ1, their health and their numbers."""

from dataclasses import replace

import pandas as pd

from polyroute.analysis.content import Picture, Section, Table, by_language
from polyroute.analysis.figures import dots
from polyroute.analysis.study import Study, strategy_order
from polyroute.languages import display_order

NO_RESPONSES = (
    "There are no responses. Run `polyroute generate -m strategy=native,translate` or `polyroute import "
    "path=FILE`."
)
# A fault is flagged when it exceeds the best strategy's by this many points, and by half the gap.
_FLAG_POINTS = 2


def _ordered(rows: pd.DataFrame) -> pd.DataFrame:
    orders = {"strategy": strategy_order, "language": display_order}
    keys = [name for name in ("model", "dataset", "subset", "strategy", "language") if name in rows]
    return rows.sort_values(keys, key=lambda column: column.map(orders.get(str(column.name), str)))


def _accuracy(rows: pd.DataFrame, name: str, caption: str, *by: str) -> Table:
    means = rows.groupby([*by, "strategy", "language"], as_index=False).agg(accuracy=("correct", "mean"))
    table = by_language(name, caption, _ordered(means), [*by, "strategy"], by)
    faults = 100 * rows.groupby([*by, "strategy"])[["unparsed", "truncated"]].mean()
    faults["n"] = rows.groupby([*by, "strategy"]).size()
    return replace(table, frame=table.frame.join(faults, on=[*by, "strategy"]), blank="unknown")


def fixed_strategies(study: Study) -> Section:
    section = Section(
        "RQ1: fixed strategies",
        "Does one strategy fit every language? Languages are grouped by resource level, and the best "
        "strategy for each is bold. A failed request is left out, and a reply without an answer counts as "
        "wrong.",
    )
    rows = study.responses
    if rows.empty:
        section.missing.append(NO_RESPONSES)
        return section
    table = _accuracy(
        rows, "table1_strategies", "Table 1. Accuracy (%) by strategy and language.", "model", "dataset"
    )
    section.tables.append(table)
    for (model, dataset), part in table.frame.groupby(["model", "dataset"]):
        percent = part.set_index("strategy")[list(table.languages)].dropna(axis=1, how="all")
        caption = f"Accuracy by strategy and language: {model} on {dataset}."
        section.pictures.append(
            Picture(f"strategies {model} {dataset}", caption, dots(percent, f"{model} · {dataset}"))
        )
        if part["n"].nunique() > 1:
            section.notes.append(
                f"The strategies of {model} on {dataset} answered different numbers of questions (n), so "
                "compare them with care."
            )
    if (labelled := rows[rows["subset"].notna()]).empty:
        section.missing.append(
            "Table 5 needs CS and CA labels: `polyroute generate -m dataset=global_mmlu_lite "
            "strategy=native,translate`."
        )
    else:
        caption = (
            "Table 5. Accuracy (%) on the culturally sensitive (CS) and culturally agnostic (CA) questions."
        )
        section.tables.append(_accuracy(labelled, "table5_subsets", caption, "model", "dataset", "subset"))
    return section


def _flag(row: pd.Series, best: pd.Series) -> str:
    gap = best["accuracy"] - row["accuracy"]
    excess = {name: row[name] - best[name] for name in ("unparsed", "truncated")}
    flags = [
        f"{points:.1f} points more {name} than {best['strategy']}, against a gap of {gap:.1f}"
        for name, points in excess.items()
        if gap > 0 and points >= max(_FLAG_POINTS, gap / 2)
    ]
    if row["failed"] >= _FLAG_POINTS:
        flags.append(f"{row['failed']:.1f}% failed, so it is scored on other questions")
    return "; ".join(flags)


def health(study: Study) -> Section:
    section = Section(
        "Unparsed, truncated and failed",
        "A gap between strategies may come from replies that were cut off or could not be read, and not "
        "from the language. A row is flagged when such replies could explain half its gap to that "
        "language's best strategy.",
    )
    if study.requests.empty:
        section.missing.append(NO_RESPONSES)
        return section
    grouped = study.requests.assign(failed=study.requests["correct"].isna()).groupby(
        ["model", "dataset", "strategy", "language"]
    )
    shares = 100 * grouped[["correct", "unparsed", "truncated", "failed"]].mean()
    frame = _ordered(
        shares.rename(columns={"correct": "accuracy"}).assign(requests=grouped.size()).reset_index()
    )
    ranked = frame.sort_values("accuracy", ascending=False, kind="stable").drop_duplicates(
        ["model", "dataset", "language"]
    )
    best = {(row["model"], row["dataset"], row["language"]): row for _, row in ranked.iterrows()}
    frame["flag"] = [
        _flag(row, best[row["model"], row["dataset"], row["language"]]) for _, row in frame.iterrows()
    ]
    if (flagged := frame[frame["flag"] != ""]).empty:
        section.notes.append("Nothing is flagged.")
    else:
        section.tables.append(Table("health_flags", "Flagged rows (%).", flagged, blank="unknown"))
    if frame["failed"].any():
        section.missing.append(
            "Some requests failed. Run the same `polyroute generate` command again to retry them."
        )
    caption = "Shares (%) for every language and strategy."
    section.tables.append(Table("health", caption, frame, ("model", "dataset"), blank="unknown", folded=True))
    return section


def datasets(study: Study) -> Section:
    section = Section("Datasets", "What the store holds.")
    rows = []
    for model, dataset, part in study.by_dataset():
        sizes = part.groupby("language")["id"].nunique()
        rows.append(
            {
                "model": model,
                "dataset": dataset,
                "task": ", ".join(sorted(part["task"].unique())),
                "languages": " ".join(sorted(sizes.index, key=display_order)),
                "questions_per_language": " to ".join(
                    f"{size:,}" for size in sorted({sizes.min(), sizes.max()})
                ),
                "strategies": ", ".join(sorted(part["strategy"].unique(), key=strategy_order)),
                "responses": len(part),
            }
        )
    if rows:
        section.tables.append(Table("table8_datasets", "Table 8. Dataset statistics.", pd.DataFrame(rows)))
    else:
        section.missing.append(NO_RESPONSES)
    return section
