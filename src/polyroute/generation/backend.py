"""What the runner and the live router need of a model."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from polyroute.components import Component
from polyroute.errors import UserError
from polyroute.records import Response

Generate = Callable[[str], Awaitable[Response]]


class RequestFailed(Exception):
    """One request got no usable reply. That is never a wrong answer: the next run asks again."""

    def __init__(self, message: str, paid: Response | None = None) -> None:
        super().__init__(message)
        self.paid = paid


class Backend(Component):
    """Prices are dollars per million tokens. `expected_tokens` is a reply's length, for estimates only."""

    id: str
    name: str = "model"
    max_tokens: PositiveInt = 4096
    temperature: NonNegativeFloat | None = 0.0
    logprobs: bool = False
    input_price: NonNegativeFloat | None = None
    output_price: NonNegativeFloat | None = None
    expected_tokens: PositiveInt = 400

    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many requests to keep in flight."""

    @abstractmethod
    def session(self) -> AbstractAsyncContextManager[Generate]:
        """A function from prompt to reply. It raises `RequestFailed`, or `UserError` if all would fail."""

    def check(self) -> None:
        """Raise a `UserError` if no request could succeed, before a dataset is downloaded."""

    def settings(self) -> dict[str, Any]:
        """Everything but the prompt that shapes a response. Responses are stored under its fingerprint."""
        return {
            "id": self.id,
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            "logprobs": self.logprobs,
        }

    def price(self, prompt_tokens: int | None, completion_tokens: int | None) -> float | None:
        if (
            prompt_tokens is None
            or completion_tokens is None
            or self.input_price is None
            or self.output_price is None
        ):
            return None
        return (prompt_tokens * self.input_price + completion_tokens * self.output_price) / 1e6


def recorded(name: str, **_: Any) -> Backend:
    raise UserError(
        f"model=recorded names imported responses, and cannot be asked. To call '{name}', use "
        f"model=custom model.name={name} model.id=ID provider=PROVIDER."
    )
