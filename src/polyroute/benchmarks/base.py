"""What `generate` needs of a dataset."""

from abc import abstractmethod
from typing import Annotated

from pydantic import BeforeValidator, PositiveInt

from polyroute.components import Component
from polyroute.languages import language_code
from polyroute.records import Example


def language_list(value: str | list[str] | tuple[str, ...] | None) -> tuple[str, ...] | None:
    """`dataset.languages=de` and `dataset.languages=[de]` mean the same."""
    if value is None:
        return None
    return tuple(
        dict.fromkeys(language_code(str(code)) for code in ([value] if isinstance(value, str) else value))
    )


Languages = Annotated[tuple[str, ...] | None, BeforeValidator(language_list)]


class Dataset(Component):
    """`limit` keeps that many questions per language, the same ones in each."""

    name: str
    languages: Languages = None
    limit: PositiveInt | None = None

    @abstractmethod
    def load(self) -> dict[str, list[Example]]:
        """The examples of each language."""
