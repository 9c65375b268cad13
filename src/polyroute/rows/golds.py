"""A row's gold answers, in the forms that datasets give them, and the labels that options carry."""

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
from polyroute.rows.cells import cell_text
from polyroute.rows.fields import Fields, without_float_mark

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


def without_working(cell: Any) -> Any:
    """The result of a worked solution. Any other gold stays as it is."""
    final_line = _FINAL_LINE.search(cell.strip()) if isinstance(cell, str) and "####" in cell else None
    return final_line[1] if final_line else cell


@dataclass(frozen=True)
class Gold:
    """One gold of a row, in the form in which a task reads it: see `tasks.GoldCell`."""

    row: Fields
    cell: Any
    text: str

    @property
    def first_option(self) -> int | None:
        return self.row.layout.first_option

    def number(self) -> Decimal:
        return self.row.amount("answer", self.cell)

    def override(self, setting: str) -> str:
        return f"{self.row.layout.prefix}{setting}"

    def error(self, problem: str) -> UserError:
        return self.row.error(problem)


def latin_letter(row: Fields, cell: Any, question: Question, labels: Sequence[str]) -> Any:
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
