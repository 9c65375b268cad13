"""A row's gold answers, in the forms that datasets give them, and the labels that options carry."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

from polyroute.base.errors import UserError
from polyroute.languages import get_language
from polyroute.reading.text import plain
from polyroute.records import Question
from polyroute.rows.cells import cell_text, items, looks_like_texts, parse_structure
from polyroute.rows.row import Row, without_float_mark
from polyroute.tasks import get_task

_LABEL = re.compile(r"\s*(?:[(（\[](\w{1,2})[)）\]]|(\w{1,2})(?:[)）、．]|[.:](?=\s))|([①-⑳]))\s*")
_BRACKETED_LABEL = re.compile(r"[(（]\w[)）]")
# GSM8K's gold is a worked solution that ends in this line.
_FINAL_LINE = re.compile(r"(?:^|\s)#### *([^\n#]+)\Z")


@lru_cache(maxsize=4096)
def _bare(label: str) -> str:
    return plain(label).strip("()[]. ").upper()


def _label_series(language: str) -> list[Sequence[str]]:
    numbers = [str(number) for number in range(1, len(ascii_uppercase) + 1)]
    return [numbers, ascii_uppercase, *get_language(language).letters]


def without_labels(options: tuple[str, ...], language: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The options less labels of their own, such as `(1)`, and those labels.

    Labels must count up from the first. `1. Mai` and `2. Mai` have none, nor have `(1) and (2)` and the like.
    """
    matches = [match for option in options if (match := _LABEL.match(option))]
    if len(matches) < max(2, len(options)):
        return options, ()
    labels = tuple(_bare("".join(match.groups(""))) for match in matches)
    rest = tuple(option[match.end() :] for option, match in zip(options, matches, strict=True))
    counts_up = any(labels == tuple(map(_bare, each[: len(labels)])) for each in _label_series(language))
    stand_alone = all(rest) and len(set(rest)) > 1 and not all(map(_BRACKETED_LABEL.search, rest))
    return (rest, labels) if counts_up and stand_alone else (options, ())


def _without_working(cell: Any) -> Any:
    final_line = _FINAL_LINE.search(cell.strip()) if isinstance(cell, str) and "####" in cell else None
    return final_line[1] if final_line else cell


def gold_cells(row: Row) -> list[Any]:
    """Each gold of a row, as the file has it."""
    cell = row.cell("answer")
    if row.text("task").lower() == "json":
        whole = json.dumps(cell, default=str) if isinstance(cell, list | dict) else cell_text(cell)
        return [each for each in (whole, *row.texts("other_answers")) if each.strip() not in ("", "[]")]
    printed = isinstance(cell, str) and not row.exact and looks_like_texts(cell.strip())
    if printed and (cell := parse_structure(cell.strip())) is None:
        raise row.error('\'answer\' looks like a list, but is not a whole one such as ["one", "two"]')
    return [each for each in (*items(cell), *row.texts("other_answers")) if cell_text(each).strip()]


def final_golds(row: Row) -> list[Any]:
    """`gold_cells`, each without any working before its result."""
    return gold_cells(row) if row.exact else [_without_working(cell) for cell in gold_cells(row)]


@dataclass(frozen=True)
class _Gold:
    """One gold of a row, for its task to read."""

    row: Row
    cell: Any

    @property
    def text(self) -> str:
        return self.cell if self.row.exact and isinstance(self.cell, str) else cell_text(self.cell).strip()

    @property
    def first_option(self) -> int | None:
        return self.row.layout.first_option

    def number(self) -> Decimal:
        return self.row.amount("answer", self.cell)

    def override(self, setting: str) -> str:
        return f"{self.row.layout.prefix}{setting}"

    def error(self, problem: str) -> UserError:
        return self.row.error(problem)


def _latin_letter(row: Row, cell: Any, question: Question, labels: Sequence[str]) -> Any:
    """A gold that is an option's own label, or a letter of the question's script, as A, B or C."""
    text = without_float_mark(cell_text(cell).strip())
    is_position = row.layout.first_option is not None and text.isdecimal()
    if is_position:
        return plain(text)
    local_letters = () if text in question.options else get_language(question.language).letters
    for series in (labels, *local_letters):
        own = [_bare(label) for label in series[: min(len(question.options), len(ascii_uppercase))]]
        if _bare(text) in own:
            return ascii_uppercase[own.index(_bare(text))]
    return cell


def read_golds(row: Row, question: Question, labels: Sequence[str]) -> tuple[str, ...]:
    """The golds in the form that the task scores by. `labels` are those that the options came with."""
    task = get_task(question.task)
    cells = gold_cells(row) if task.free_form else final_golds(row)
    if question.options and task.shows_letters and not row.exact:
        labelled = dict(zip(row.texts("options"), labels, strict=False))
        cells = [_latin_letter(row, labelled.get(cell, cell), question, labels) for cell in cells]
    return tuple(dict.fromkeys(task.gold(_Gold(row, cell), question) for cell in cells))
