"""The shipped benchmarks: their columns and quirks, and recognising their rows in a file or a log."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import ascii_uppercase
from typing import Any, Self

import yaml
from pydantic import model_validator

from polyroute.base.errors import UserError
from polyroute.datasets.columns import ColumnDataset
from polyroute.datasets.hub import HubRow
from polyroute.languages import get_language, get_prompts
from polyroute.reading.numerals import canonical
from polyroute.records import Example, Question, Reference
from polyroute.rows.cells import cell_text, column_key
from polyroute.rows.layout import Layout
from polyroute.rows.row import Row
from polyroute.rows.tables import RECORD_SUFFIXES, read_records


def _slots(cells: Iterable[Any]) -> tuple[str, ...]:
    """Blank options keep their slot; only the unused ones at the end go."""
    options = ["" if cell is None else str(cell).strip() for cell in cells]
    while options and not options[-1]:
        options.pop()
    return tuple(options)


class CodedBenchmark(ColumnDataset):
    """A benchmark whose rows are read by code, with their texts untouched, as it has one fixed layout."""

    @abstractmethod
    def examples(self, rows: list[HubRow], language: str) -> Iterator[Example]:
        """The examples of one language, without their English reference."""

    @model_validator(mode="after")
    def _refuse_layout(self) -> Self:
        for name in (*Layout.model_fields, "config"):
            if getattr(self, name) not in (None, {}):
                raise UserError(f"{self.name} has no setting dataset.{name}. Use dataset=custom for that.")
        return self

    def example(self, row: HubRow, language: str, position: int) -> Example:
        return next(self.examples([row], language))

    def offered(self) -> list[str]:
        return [code for code in self.configs if not self.path or code in self._files]

    def _language_of(self, file: Path) -> str | None:
        """Repositories hold further files with a language in their name, such as machine translations."""
        return self._config_of(file) if file.name.endswith(RECORD_SUFFIXES) else None

    def rows(self, language: str) -> list[HubRow]:
        if self.path is None:
            return self._download(self.configs[language])
        return [cells for file in self._files[language] for _, cells in read_records(file)]

    def _selected(self, selector: str) -> list[str]:
        """A language that the benchmark has and the local copy lacks is a mistake, and is not skipped."""
        if selector in self.configs and selector not in self.offered():
            raise UserError(
                f"{self.path} has no file for '{selector}', such as {selector}.jsonl or {selector}.parquet."
            )
        return super()._selected(selector)

    def _read(self, language: str) -> list[Example]:
        rows = self.rows(language)
        try:
            return list(self.examples(rows, language))
        except KeyError as error:
            raise UserError(
                f"{self.path or self.source} ({language}) lacks {self.name}'s column {error}."
            ) from None


class GlobalMmlu(CodedBenchmark):
    def examples(self, rows: list[HubRow], language: str) -> Iterator[Example]:
        for row in rows:
            options = _slots(row[f"option_{letter}"] for letter in "abcd")
            topic = {"subject": row["subject"], "category": row["subject_category"]}
            question = Question(row["question"], language, "choice", options, dataset=self.name, **topic)
            label = row["cultural_sensitivity_label"]
            reference = Reference(row["answer"], subset=None if label == "-" else label)
            yield Example(row["sample_id"], question, reference)

    def is_translation(self, example: Example, english: Example) -> bool:
        # In this subject the Chinese rows are other questions than their English namesakes.
        question = example.question
        mismatched = question.language == "zh" and question.subject == "high_school_world_history"
        return not mismatched and super().is_translation(example, english)


class MmluProx(CodedBenchmark):
    """The id includes the row's source, as a `question_id` may name another question elsewhere."""

    def examples(self, rows: list[HubRow], language: str) -> Iterator[Example]:
        for row in rows:
            options = _slots(row.get(f"option_{slot}") for slot in range(10))
            question = Question(
                row["question"], language, "choice", options, category=row["category"], dataset=self.name
            )
            key = f"{row['question_id']}/{row['src']}/{row['question_id_src']}"
            yield Example(key, question, Reference(row["answer"]))


class Xquad(CodedBenchmark):
    split: str = "validation"
    config_prefix = "xquad."

    def examples(self, rows: list[HubRow], language: str) -> Iterator[Example]:
        for row in rows:
            question = Question(row["question"], language, "span", context=row["context"], dataset=self.name)
            gold, *alternatives = dict.fromkeys(row["answers"]["text"])
            yield Example(row["id"], question, Reference(gold, alternatives=tuple(alternatives)))


class Mcsqa(CodedBenchmark):
    """Hard rows of every split. The languages are not parallel, so ids carry the language."""

    split: str = "train+validation+test"
    parallel: bool = False

    def examples(self, rows: list[HubRow], language: str) -> Iterator[Example]:
        for row in rows:
            if row["hard"]:
                options = _slots(row["choices"]["text"])
                question = Question(row["question"], language, "choice", options, dataset=self.name)
                gold = ascii_uppercase[row["choices"]["label"].index(row["answerKey"])]
                yield Example(f"{language}/{row['id']}", question, Reference(gold))


class Xcopa(CodedBenchmark):
    """The column `question` only says `cause` or `effect`, and is wrong in some Indonesian and Swahili rows
    and half the Thai ones. The Chinese rows keep COPA's even split, so every language takes it from them.
    """

    parallel: bool = False

    def examples(self, rows: list[HubRow], language: str) -> Iterator[Example]:
        asks = {row["idx"]: row["question"] for row in (self.rows("zh") if "zh" in self.offered() else rows)}
        for position, row in enumerate(rows):
            yield self.example({**row, "question": asks.get(row["idx"], row["question"])}, language, position)

    def example(self, row: HubRow, language: str, position: int) -> Example:
        prompts, kind = get_language(language).prompts or get_prompts("en"), row["question"]
        text = f"{row['premise']} {prompts.cause if kind == 'cause' else prompts.effect}"
        options = (row["choice1"], row["choice2"])
        question = Question(text, language, "choice", options, subject=kind, dataset=self.name)
        return Example(str(row["idx"]), question, Reference("AB"[row["label"]]))


class Mgsm(CodedBenchmark):
    """Rows have no id; they are parallel by position."""

    def examples(self, rows: list[HubRow], language: str) -> Iterator[Example]:
        return (self.example(row, language, position) for position, row in enumerate(rows))

    def example(self, row: HubRow, language: str, position: int) -> Example:
        gold = canonical(Decimal(str(row["answer_number"]).replace(",", "")))
        question = Question(row["question"], language, "number", dataset=self.name)
        return Example(str(position), question, Reference(gold))


class Mmmlu(ColumnDataset):
    """An id is the subject and the row's number, which is in a column without a name.

    In some languages a subject ends in the name of its source file, which is cut off.
    """

    def identified(self, row: Row, example: Example, position: int) -> Example:
        subject = re.split(r"_test[.-]", example.question.subject or "")[0]
        number = cell_text(row.line.get("unnamed:_0")) or position
        key = example.id if row.has("id") else f"{subject}/{number}"
        return Example(key, replace(example.question, subject=subject or None), example.reference)


@cache
def _specs() -> list[dict[str, Any]]:
    """The files of conf/dataset that name a hub dataset. Each holds all that it needs, but for defaults."""
    paths = sorted((files("polyroute.conf") / "dataset").iterdir(), key=lambda path: path.name)
    specs = (yaml.load(path.read_bytes(), yaml.CSafeLoader) for path in paths if path.name.endswith(".yaml"))
    return [{key: spec[key] for key in spec if key != "defaults"} for spec in specs if spec.get("available")]


def preset_with_columns(columns: Iterable[str]) -> ColumnDataset | None:
    """The benchmark whose telling columns are among these."""
    present = set(map(column_key, columns))
    for spec in _specs():
        if spec.get("known_by") and present.issuperset(map(column_key, spec["known_by"])):
            return ColumnDataset.from_spec(spec)
    return None


def find_benchmark(source: str, columns: Iterable[str]) -> ColumnDataset | None:
    """The benchmark with this hub id (under any owner, since repositories move), or with these columns."""
    name = source.rstrip("/").rpartition("/")[2].lower()
    for spec in _specs():
        if spec["source"].rpartition("/")[2].lower() == name:
            return ColumnDataset.from_spec(spec)
    return preset_with_columns(columns)
