"""What the runner and the live router need of a model."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from polyroute.backends.meter import Attempt, Meter
from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.base.json_values import mapping
from polyroute.chat.calls import Call, Reply, Send
from polyroute.languages.spelling import normalize
from polyroute.money import Tariff, Usage
from polyroute.records import Response

Generate = Callable[[str], Awaitable[Response]]
# Room for what a chat template adds: a default system prompt, and the marks around each message.
_TEMPLATE_TOKENS, _MESSAGE_TOKENS = 120, 8


class UpstreamError(Exception):
    """A call that failed. If the server answered, these fields hold what it said, with the API key masked."""

    status: int | None = None
    body: str = ""
    retry_after: float | None = None
    # Whether a filter refused the prompt, which asking again does not change.
    refused: bool = False


class RequestFailed(UpstreamError):
    """One request got no usable reply. That is never a wrong answer: the next run asks again."""

    def __init__(self, message: str, paid: Response | None = None, reply: Reply | None = None) -> None:
        """`reply` is an unusable reply that was billed all the same, and `paid` its reading."""
        super().__init__(message)
        self.reply = Reply(response=paid) if paid else reply
        self.paid = self.reply.read() if self.reply else None
        self.refused = bool(self.reply and self.reply.refused)


class Hopeless(UpstreamError, UserError):
    """Every call would fail alike, until the user applies the fix that the message names."""


class Session(ABC):
    """An open model. It takes whole calls, and also works as a function from a prompt to a response."""

    @abstractmethod
    async def send(self, call: Call) -> Reply:
        """The reply. Raises `RequestFailed`, or `UserError` if every call would fail."""

    def turn(self) -> AbstractAsyncContextManager[None]:
        """What a request waits for before it leaves and holds until it ends, such as a rate limit."""
        return nullcontext()

    async def send_once(self, call: Call, attempt: Attempt, failures: int = 0) -> None:
        """Make one request for a call that has had so many `failures`, and note in `attempt` how it ended."""
        try:
            attempt.answered(await self.send(call))
        except Exception as error:
            attempt.failed(error.reply if isinstance(error, RequestFailed) else None)
            attempt.error = error

    async def send_metered(self, call: Call, meter: Meter) -> Reply:
        """`send`, with each request that it takes counted on the meter."""
        async with meter.attempt() as attempt:
            await self.send_once(call, attempt)
        return attempt.result()

    async def __call__(self, prompt: str) -> Response:
        return (await self.send(Call.of(prompt))).read()


class _FunctionSession(Session):
    def __init__(self, generate: Generate) -> None:
        self._generate = generate

    async def send(self, call: Call) -> Reply:
        return Reply(response=await self._generate(call.text))


def as_session(generate: Generate) -> Session:
    """A session itself, or one that gives each call to a plain function as one prompt."""
    return generate if isinstance(generate, Session) else _FunctionSession(generate)


def sender(generate: Generate, meter: Meter | None = None) -> Send:
    return partial(as_session(generate).send_metered, meter=meter or Meter())


def message_text(message: Any) -> str:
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
    def session(self) -> AbstractAsyncContextManager[Generate]:
        """A `Session`, or a plain function from a prompt to a response."""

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

    @property
    def tariff(self) -> Tariff:
        return Tariff(self.input_price, self.output_price, self.call_price)

    def price(self, prompt_tokens: int | None, completion_tokens: int | None) -> float | None:
        return self.tariff.of(prompt_tokens, completion_tokens)

    def priced(self, prompt_tokens: int, completion_tokens: int, calls: int = 1) -> Usage:
        return self.tariff.usage(prompt_tokens, completion_tokens, calls)

    def reply_limit(self, call: Call) -> int:
        """The most tokens that the call's reply can have."""
        return min(self.max_tokens, call.max_tokens or self.max_tokens)

    def estimate(self, call: Call, calls: int = 1) -> Usage:
        """The likely usage of that many such calls, at four UTF-8 bytes a token, which suits most scripts."""
        completion_tokens = min(self.expected_tokens, self.reply_limit(call))
        return self.priced(len(call.text.encode()) // 4, completion_tokens, calls)

    def worst_case(self, call: Call) -> Usage:
        """The most that one request for the call can use."""
        return self.priced(most_prompt_tokens(map(message_text, call.messages)), self.max_tokens)


def recorded(name: str, **_: Any) -> Backend:
    raise UserError(
        f"model=recorded names imported responses, and cannot be asked. To call '{name}', use "
        f"model=custom model.name={name} model.id=ID provider=PROVIDER."
    )
