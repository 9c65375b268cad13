"""The questions and the table of the study in docs/study.md. study.sh runs it.

python -m benchmarks.study questions BENCHMARKS FOLDER
python -m benchmarks.study table ROOT

BENCHMARKS has global_mmlu_lite/ and xquad/, each with a LANGUAGE.jsonl.gz in the hub's columns.
"""

import gzip
import json
import sys
from pathlib import Path

from benchmarks.common import print_table
from polyroute import load_responses
from polyroute.report.study import strategy_order
from polyroute.stats import Sample, paired_difference

LANGUAGES = ("de", "zh")
KNOWLEDGE_QUESTIONS = 200
PASSAGES, QUESTIONS_PER_PASSAGE = 25, 4
# A strategy is set against the one that asks alike without translating: `native`, unless it is named here.
BASELINES = {"direct": "direct", "direct_translate": "direct"}


def read_rows(folder: Path, language: str) -> list[dict]:
    with gzip.open(folder / f"{language}.jsonl.gz", "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def shortest_ids(english: list[dict]) -> set[str]:
    """The questions with the fewest characters in English, options included."""

    def characters(row: dict) -> int:
        return sum(len(row[column]) for column in ("question", *(f"option_{x}" for x in "abcd")))

    return {row["sample_id"] for row in sorted(english, key=characters)[:KNOWLEDGE_QUESTIONS]}


def spread_ids(english: list[dict]) -> set[str]:
    """The first questions of passages that are evenly spread through the benchmark."""
    by_passage: dict[str, list[str]] = {}
    for row in english:
        by_passage.setdefault(row["context"], []).append(row["id"])
    full = [ids[:QUESTIONS_PER_PASSAGE] for ids in by_passage.values() if len(ids) >= QUESTIONS_PER_PASSAGE]
    return {key for index in range(PASSAGES) for key in full[index * len(full) // PASSAGES]}


def write_questions(benchmarks: Path, folder: Path) -> None:
    for name, column, choose in (
        ("global_mmlu_lite", "sample_id", shortest_ids),
        ("xquad", "id", spread_ids),
    ):
        ids = choose(read_rows(benchmarks / name, "en"))
        (folder / name).mkdir(parents=True, exist_ok=True)
        for language in ("en", *LANGUAGES):
            lines = [json.dumps(row) for row in read_rows(benchmarks / name, language) if row[column] in ids]
            (folder / name / f"{language}.jsonl").write_text("\n".join(lines) + "\n")


def with_interval(values, sign=""):
    """Questions on one passage are resampled together."""
    rows = values.dropna().reset_index()
    found = paired_difference(Sample.of(rows["score"], rows["passage"], rows["language"]))
    mean, low, high = 100 * found.mean, 100 * found.low, 100 * found.high
    return f"{mean:{sign}.1f} ({low:{sign}.1f}, {high:{sign}.1f})"


def table_row(strategy, by_strategy):
    responses, baseline = by_strategy[strategy], BASELINES.get(strategy, "native")
    scores = responses["score"]
    gains = (scores - by_strategy[baseline]["score"]).dropna()
    return {
        "strategy": strategy,
        "n": len(scores),
        **{code: f"{100 * own.mean():.1f}" for code, own in scores.groupby("language")},
        "both": with_interval(scores),
        "gain": None if strategy == baseline else f"{with_interval(gains, '+')} on {baseline}",
        "tokens read": f"{responses['prompt_tokens'].mean():.0f}",
        "written": f"{responses['completion_tokens'].mean():.0f}",
        "no answer": f"{responses['answer_read'].isna().mean():.1%}",
        "cut off": f"{(responses['finish_reason'] == 'length').mean():.1%}",
    }


def print_strategies(title, responses):
    """A question without a passage stands in for its own."""
    passages = responses["context_en"].fillna(responses["id"])
    indexed = responses.assign(passage=passages).set_index(["language", "id", "passage"])
    by_strategy = dict(list(indexed.groupby("strategy")))
    names = sorted(by_strategy, key=strategy_order)
    print_table(title, [table_row(name, by_strategy) for name in names])


def print_tables(root):
    for dataset, responses in load_responses(root).groupby("dataset"):
        print_strategies(dataset, responses)
        if dataset == "xquad":
            print_strategies("xquad, by F1", load_responses(root, dataset="xquad", span_metric="f1"))


if __name__ == "__main__":
    {"questions": write_questions, "table": print_tables}[sys.argv[1]](*map(Path, sys.argv[2:]))
