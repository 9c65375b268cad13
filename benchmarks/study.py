"""The study of granite-3.3-2b in docs/study.md: its questions, its routes and its commands.

    python -m benchmarks.study questions BENCHMARKS FOLDER

BENCHMARKS has global_mmlu_lite/ and xquad/, each with a LANGUAGE.jsonl.gz in the hub's columns.
"""

import gzip
import json
import sys
from pathlib import Path

LANGUAGES = ("de", "zh")
KNOWLEDGE_QUESTIONS = 200
PASSAGES, QUESTIONS_PER_PASSAGE = 25, 4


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


if __name__ == "__main__":
    write_questions(Path(sys.argv[2]), Path(sys.argv[3]))
