"""The interface of a model: a `Backend` holds its settings, and opens a `Session` that takes calls."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from polyroute.backends.meter import Attempt, Meter
from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.base.json_values import mapping
from polyroute.chat.calls import Call, Reply, Send
from polyroute.languages.spelling import normalize
from polyroute.money import Price, Usage
from polyroute.records import Response

Generate = Callable[[str], Awaitable[Response]]
# Room for what a chat template adds: a default system prompt, and the marks around each message.
_TEMPLATE_TOKENS, _MESSAGE_TOKENS = 120, 8


class UpstreamError(Exception):
    """A call that failed. If the server answered, these fields hold what it said, with the API key masked."""

    status: int | None = None
    body: str = ""
    retry_after: float | None = None
    # Whether a content filter refused the prompt, which asking again does not change.
    refused: bool = False
    # An unusable reply that was billed all the same.
    reply: Reply | None = None


class RequestFailed(UpstreamError):
    """One request got no usable reply. That is never a wrong answer: the next run asks again."""


class Hopeless(UpstreamError, UserError):
    """Every call would fail alike, until the user applies the fix that the message names."""


class Session(ABC):
    """An open model, which takes calls."""

    @abstractmethod
    async def send(self, call: Call, meter: Meter | None = None) -> Reply:
        """The reply to a call. Every request that it takes is counted on the meter.

        Raises `RequestFailed`, or `UserError` if every call would fail.
        """


class FunctionSession(Session):
    """A function in this process that replies to calls. A `backend` gives the calls their prices."""

    def __init__(self, reply_to: Send, backend: "Backend | None" = None) -> None:
        self._reply_to, self._backend = reply_to, backend

    async def send(self, call: Call, meter: Meter | None = None) -> Reply:
        attempt = Attempt(self._backend.worst_case(call).cost if self._backend else None)
        async with (meter or Meter()).counting(attempt):
            try:
                reply = await self._reply_to(call)
            except Exception as error:
                attempt.end()
                attempt.error = error
                raise
            attempt.end(reply)
        return reply


def prompt_text(message: Any) -> str:
    """All that a server may put into the prompt for a message, or for another part of a request."""
    content = mapping(message).get("content")
    return content if isinstance(content, str) and len(message) <= 2 else json.dumps(message)


def most_prompt_tokens(texts: Iterable[str]) -> int:
    """An upper bound on the tokens of a prompt with these messages, in any script.

    A tokenizer falls back on one token per UTF-8 byte, of the text as given or as NFKC spells it.
    """

    def most_bytes(text: str) -> int:
        return max(len(form.encode(errors="surrogatepass")) for form in (text, normalize("NFKC", text)))

    return _TEMPLATE_TOKENS + sum(_MESSAGE_TOKENS + most_bytes(text) for text in texts)


class Backend(Component):
    """A model with its settings and prices: dollars per million tokens, or else `call_price` per call.

    `expected_tokens` is a reply's length, for estimates only.
    """

    id: str
    name: str = "model"
    max_tokens: PositiveInt = 4096
    temperature: NonNegativeFloat | None = 0.0
    logprobs: bool = False
    input_price: NonNegativeFloat | None = None
    output_price: NonNegativeFloat | None = None
    expected_tokens: PositiveInt = 400
    call_price: NonNegativeFloat | None = None

    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many requests to keep in flight."""

    @abstractmethod
    def session(self) -> AbstractAsyncContextManager[Session]:
        """Open the model, for the length of an `async with` block."""

    @property
    def address(self) -> str | None:
        """The base URL that calls go to, if there is one."""
        return None

    def check(self) -> None:
        """Raise a `UserError` if no request could succeed, before a dataset is downloaded."""

    def settings(self) -> dict[str, Any]:
        """All that shapes a reply, besides the call. It is part of every call's key."""
        return {
            "id": self.id,
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            "logprobs": self.logprobs,
        }

    @cached_property
    def tariff(self) -> Price:
        return Price(input=self.input_price, output=self.output_price, call=self.call_price)

    def price(self, prompt_tokens: int | None, completion_tokens: int | None) -> float | None:
        return self.tariff.of_call(prompt_tokens, completion_tokens)

    def reply_limit(self, call: Call) -> int:
        """The most tokens that the call's reply can have."""
        return min(self.max_tokens, call.max_tokens or self.max_tokens)

    def estimate(self, call: Call, calls: int = 1) -> Usage:
        """The likely usage of that many such calls, at four UTF-8 bytes a token, which suits most scripts."""
        completion_tokens = min(self.expected_tokens, self.reply_limit(call))
        return self.tariff.usage(len(call.text.encode()) // 4, completion_tokens, calls)

    def worst_case(self, call: Call) -> Usage:
        """The most that one request for the call can use."""
        return self.tariff.usage(most_prompt_tokens(map(prompt_text, call.messages)), self.max_tokens)


def recorded(name: str, **_: Any) -> Backend:
    raise UserError(
        f"model=recorded names imported responses, and cannot be asked. To call '{name}', use "
        f"model=custom model.name={name} model.id=ID provider=PROVIDER."
    )
