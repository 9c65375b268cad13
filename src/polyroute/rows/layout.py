"""The fields of a row, and which of a table's columns holds each."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from string import ascii_lowercase
from typing import Any, ClassVar, Literal, Self

from pydantic import ValidationInfo, field_validator

from polyroute.base.components import Component
from polyroute.base.errors import UserError, suggest
from polyroute.rows.cells import column_key
from polyroute.rows.tables import Line

FIELDS = (
    *("model", "dataset", "id", "language", "strategy", "task", "question", "options", "context", "answer"),
    *("other_answers", "question_en", "options_en", "context_en", "answer_en", "subject", "category"),
    *("subset", "response", "reasoning", "finish_reason", "score", "translation", "calls", "prompt_tokens"),
    *("completion_tokens", "latency", "cost", "logprobs", "option_logprobs", "host"),
    *("request", "system_prompt", "ignored_fields", "audited", "use", "streamed"),
)
# Those that conf/layout.yaml lists under `values`, since one value for all rows makes sense.
SHARED_FIELDS = (
    *("model", "dataset", "language", "strategy", "task", "options", "subject", "category", "calls"),
    *("system_prompt", "ignored_fields", "use"),
)
OTHER_NAMES = {
    "options": ("choices",),
    "answer": ("answers",),
    "context": ("passage", "paragraph", "story"),
    "response": ("completion",),
}
_OPTION_COLUMN = re.compile(r"option_?(?:[a-z]|\d+)")


class Layout(Component):
    """How a user's table maps to `FIELDS`.

    `columns` names the column of a field, several to join, or none as `[]`; `values` fixes a field for all
    rows.
    """

    columns: dict[str, str | list[str]] = {}
    values: dict[str, str | list[str]] = {}
    decimal: Literal[".", ","] | None = None
    first_option: Literal[0, 1] | None = None
    # What precedes these settings in an override, for messages.
    prefix: ClassVar[str] = ""

    @field_validator("columns", "values", mode="before")
    @classmethod
    def _known_fields(cls, mapping: Any, info: ValidationInfo) -> dict[str, Any]:
        if not isinstance(mapping, dict):
            raise UserError(f"Set one field at a time, as in {cls.prefix}{info.field_name}.language=NAME.")
        for field in mapping:
            if field not in FIELDS:
                raise UserError(f"'{field}' is not a field. {suggest(field, FIELDS)}")
        return {field: value for field, value in mapping.items() if value is not None}

    def keys(self, field: str) -> list[str]:
        names = self.columns.get(field, field)
        return [column_key(name) for name in ([names] if isinstance(names, str) else names)]

    def how_to_supply(self, field: str) -> str:
        """The end of a message about a field whose column is missing."""
        advice = f"Name the right column with {self.prefix}columns.{field}=NAME"
        if field in SHARED_FIELDS:
            advice += f", or give all rows one with {self.prefix}values.{field}=VALUE"
        if field == "language":
            advice += f". {self.prefix}values.language=auto detects each row's"
        elif field == "strategy":
            advice += ". For an application's own prompts, that is as_is"
        elif field == "question":
            advice += ". It may hold a text, or OpenAI messages"
        return f"{advice}."


def _option_columns(present: Collection[str]) -> list[str]:
    """The columns that hold one option each: `option_a`, `option_b`, or else `a`, `b`, `c`."""
    if named := sorted(filter(_OPTION_COLUMN.fullmatch, present), key=lambda key: (len(key), key)):
        return named
    lettered = list(takewhile(present.__contains__, ascii_lowercase))
    return lettered if len(lettered) > 2 and "choices" not in present else []


@dataclass(frozen=True)
class Columns:
    """A layout, applied to one table. `keys` lists each field's columns, and is empty for one left out."""

    layout: Layout
    keys: dict[str, list[str]]

    @classmethod
    def among(cls, present: Collection[str], layout: Layout) -> Self:
        """The columns that the layout names, or else those of the table that have a field's usual name."""
        keys = {field: layout.keys(field) for field in FIELDS}
        for field, other_names in OTHER_NAMES.items():
            if field not in layout.columns and field not in present:
                keys[field] = [name for name in other_names if name in present][:1] or keys[field]
        if "answer" not in layout.columns and keys["answer"] == keys["response"]:
            keys["answer"] = []  # A reply is not its own gold.
        if "options" not in layout.columns and "options" not in present:
            keys["options"] = _option_columns(present) or keys["options"]
        return cls(layout, keys)

    @cached_property
    def _plain_keys(self) -> dict[str, str]:
        """The column of each field that is one whole column."""
        return {field: keys[0] for field, keys in self.keys.items() if len(keys) == 1 and "." not in keys[0]}

    @cached_property
    def _other_keys(self) -> dict[str, list[str]]:
        return {field: keys for field, keys in self.keys.items() if keys and field not in self._plain_keys}

    def fields_of(self, line: Line) -> dict[str, Any]:
        """The cell of each field that a line has. A field with several columns gets the list of them."""
        cells = line.cells
        fields = {field: cells[key] for field, key in self._plain_keys.items() if key in cells}
        for field, keys in self._other_keys.items():
            if any(map(line.has, keys)):
                fields[field] = list(map(line.get, keys)) if len(keys) > 1 else line.get(keys[0])
        return fields | self.layout.values

    def missing(self, line: Line, field: str, key: str | None = None) -> UserError:
        """The error for a line that lacks a field's column `key`, by default its first."""
        key = key or next(iter(self.keys[field]), field)
        found = ", ".join(line.cells)[:300]
        advice = self.layout.how_to_supply(field)
        if "custom_id" in line.cells and field in ("question", "response"):
            advice = f"For a batch, first join its input file and its output file on custom_id. {advice}"
        return UserError(f"{line.place}: no column '{key}' among {found}. {advice}")
