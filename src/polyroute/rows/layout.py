"""The fields of a row, and how a table's columns map to them."""

from typing import Any, ClassVar, Literal

from pydantic import ValidationInfo, field_validator

from polyroute.base.components import Component
from polyroute.base.errors import UserError, suggest
from polyroute.rows.cells import column_key

FIELDS = (
    *("model", "dataset", "id", "language", "strategy", "task", "question", "options", "context", "answer"),
    *("other_answers", "question_en", "options_en", "context_en", "answer_en", "subject", "category"),
    *("subset", "response", "reasoning", "finish_reason", "score", "translation", "calls", "prompt_tokens"),
    *("completion_tokens", "latency", "cost", "logprobs", "option_logprobs", "host"),
    *("request", "system_prompt", "ignored_fields", "audited"),
)
# Those that conf/layout.yaml lists under `values`, since one value for all rows makes sense.
SHARED_FIELDS = (
    *("model", "dataset", "language", "strategy", "task", "options", "subject", "category", "calls"),
    *("system_prompt", "ignored_fields"),
)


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
