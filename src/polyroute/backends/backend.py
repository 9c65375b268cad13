"""What the runner and the live router need of a model."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from polyroute.backends.meter import Meter
from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.calls import Call, Reply, Send
from polyroute.languages.spelling import normalize
from polyroute.money import Usage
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

    async def send_metered(self, call: Call, meter: Meter) -> Reply:
        """`send`, with each request that it takes counted on the meter."""
        async with meter.attempt() as attempt:
            try:
                return attempt.answered(await self.send(call))
            except Exception as error:
                attempt.failed(error.reply if isinstance(error, RequestFailed) else None)
                raise

    async def __call__(self, prompt: str) -> Response:
        return (await self.send(Call.of(prompt))).read()


class _FunctionSession(Session):
    def __init__(self, generate: Generate) -> None:
        self._generate = generate

    async def send(self, call: Call) -> Reply:
        return Reply(response=await self._generate(call.text))


def sender(generate: Generate, meter: Meter | None = None) -> Send:
    """How to make calls through a session, or through a plain function, which gets each as one prompt."""
    session = generate if isinstance(generate, Session) else _FunctionSession(generate)
    return session.send if meter is None else partial(session.send_metered, meter=meter)


def most_prompt_tokens(texts: Iterable[str]) -> int:
    """An upper bound on the tokens of a prompt with these messages, in any script.

    A tokenizer falls back on one token per UTF-8 byte, of the text as given or as NFKC spells it.
    """

    def most_bytes(text: str) -> int:
        return max(len(form.encode(errors="surrogatepass")) for form in (text, normalize("NFKC", text)))

    return _TEMPLATE_TOKENS + sum(_MESSAGE_TOKENS + most_bytes(text) for text in texts)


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

    def price(self, prompt_tokens: int | None, completion_tokens: int | None) -> float | None:
        if (
            prompt_tokens is None
            or completion_tokens is None
            or self.input_price is None
            or self.output_price is None
        ):
            return None
        return (prompt_tokens * self.input_price + completion_tokens * self.output_price) / 1e6

    def priced(self, prompt_tokens: int, completion_tokens: int, calls: int = 1) -> Usage:
        """The usage of that many calls, each with these tokens."""
        tokens = calls * prompt_tokens, calls * completion_tokens
        return Usage(calls, *tokens, self.price(*tokens))

    def estimate(self, call: Call, calls: int = 1) -> Usage:
        """The likely usage of that many such calls, at four UTF-8 bytes a token, which suits most scripts."""
        completion_tokens = min(self.expected_tokens, self.max_tokens, call.max_tokens or self.max_tokens)
        return self.priced(len(call.text.encode()) // 4, completion_tokens, calls)

    def worst_case(self, call: Call) -> Usage:
        """The most that one request for the call can use."""
        return self.priced(
            most_prompt_tokens(message["content"] for message in call.messages), self.max_tokens
        )


def recorded(name: str, **_: Any) -> Backend:
    raise UserError(
        f"model=recorded names imported responses, and cannot be asked. To call '{name}', use "
        f"model=custom model.name={name} model.id=ID provider=PROVIDER."
    )
