"""What `generate` needs of a dataset."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

import orjson
from pydantic import BeforeValidator, PositiveInt

from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.languages import language_code
from polyroute.records import Example
from polyroute.tasks import get_task, require_extras

if TYPE_CHECKING:
    import pandas as pd


def are_few(count: int, total: int) -> bool:
    """Whether `count` odd rows are few enough to leave out. More would point to a wrong setting."""
    return count <= max(5, total / 20) and 2 * count < total


def language_list(value: str | list[str] | tuple[str, ...] | None) -> tuple[str, ...] | None:
    """`dataset.languages=de` and `dataset.languages=[de]` mean the same."""
    if value is None:
        return None
    codes = [value] if isinstance(value, str) else value
    return tuple(dict.fromkeys(language_code(str(code)) for code in codes))


Languages = Annotated[tuple[str, ...] | None, BeforeValidator(language_list)]


def with_english(example: Example, english: Example) -> Example:
    """The example with its English version in its reference."""
    reference = replace(
        example.reference,
        question_en=english.question.text,
        options_en=english.question.options,
        context_en=english.question.context,
        answer_en=None if get_task(example.question.task).shares_gold else english.reference.answer,
    )
    return replace(example, reference=reference)


class Dataset(Component):
    """A source of examples. `limit` keeps that many questions per language, the same ones in each."""

    name: str
    languages: Languages = None
    limit: PositiveInt | None = None

    @abstractmethod
    def load(self) -> dict[str, list[Example]]:
        """The examples of each language."""

    def opened(self, store: Path, frame: "pd.DataFrame | None" = None) -> Self:
        """The dataset, given what its settings cannot name: the project's store, and a DataFrame."""
        return self

    def storable(self) -> dict[str, list[Example]]:
        """`load`, checked before anything is paid for: the examples must be fit to score and to store."""
        examples = self.load()
        require_extras(example.question.task for rows in examples.values() for example in rows)
        for language, rows in examples.items():
            for example in rows:
                try:
                    orjson.dumps(example)
                except orjson.JSONEncodeError as error:
                    raise UserError(
                        f"Question {example.id!a} of {self.name} ({language}) cannot be stored: {error}. "
                        "Correct it where the dataset is loaded."
                    ) from None
        return examples

    def origin(self) -> dict[str, str | None]:
        """Where the questions were loaded from, for a run's record."""
        return {}
