"""An open endpoint: the one path that every live request takes, from generation, a router or the proxy."""

import asyncio
import copy
import json
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, Self

import aiohttp

from polyroute.backends.backend import Session
from polyroute.backends.meter import Attempt, Meter
from polyroute.backends.rejections import Rejection, RetryRule
from polyroute.backends.replies import OverLimit, Received, judge
from polyroute.backends.throttle import Throttle
from polyroute.backends.transport import CHAT, NOT_CONNECTED, Transport
from polyroute.chat.calls import Call, Reply
from polyroute.records import Response

if TYPE_CHECKING:
    from polyroute.backends.endpoint import Endpoint

# Reads a reply while it arrives, as the proxy does to relay a stream.
Read = Callable[[aiohttp.ClientResponse], Awaitable[Received]]
_LONG_WAIT_SECONDS = 2
log = logging.getLogger(__name__)


class Connection(Session):
    """An open endpoint. Its calls share one pool of connections and one rate limit."""

    def __init__(self, endpoint: "Endpoint") -> None:
        self.endpoint = endpoint
        self._provider = provider = endpoint.provider
        self.mask, self._transport = provider.mask(), Transport(provider)
        self._throttle = Throttle(provider.concurrency, provider.requests_per_minute)
        self._rule = RetryRule(endpoint, provider.retries)
        self._was_answered = asyncio.Event()
        self._warned_at: dict[str, float] = {}
        self._fields: dict[str, Any] = {}
        self._before: Sequence[dict[str, Any]] = ()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.close()

    def variant(
        self,
        fields: dict[str, Any] | None = None,
        retries: int | None = None,
        before: Sequence[dict[str, Any]] = (),
        waits: bool = True,
    ) -> Self:
        """The same pool and rate limit, with `fields` in every request and `before` ahead of its messages."""
        variant = copy.copy(self)
        variant._fields, variant._before = fields or {}, before
        variant._rule = RetryRule(self.endpoint, self._rule.retries if retries is None else retries, waits)
        return variant

    def turn(self) -> AbstractAsyncContextManager[None]:
        return self._throttle.slot()

    async def send(self, call: Call) -> Reply:
        return await self.send_metered(call, Meter())

    async def send_metered(self, call: Call, meter: Meter) -> Reply:
        return await self.complete(list(call.messages), meter, **self.endpoint.call_fields(call))

    async def send_once(self, call: Call, attempt: Attempt, failures: int = 0) -> None:
        await self._send_once(self.endpoint.request(call), attempt, failures, self._transport.read)

    async def generate(self, prompt: str) -> Response:
        return await self(prompt)

    async def chat(self, messages: list[dict[str, Any]], **overrides: Any) -> Response:
        return (await self.complete(messages, **overrides)).read()

    async def complete(
        self, messages: list[dict[str, Any]], meter: Meter | None = None, **overrides: Any
    ) -> Reply:
        body = self.endpoint.body([*self._before, *messages], self._fields | overrides)
        return await self.request(body, meter or Meter())

    async def request(self, body: dict[str, Any], meter: Meter, read: Read | None = None) -> Reply:
        """The reply to a chat request. Every attempt that it takes is counted on the meter."""
        body = self._provider.with_hosts(body)
        worst_case, failures = self.endpoint.worst_case_of(body), 0
        while True:
            async with meter.attempt(worst_case, self.turn()) as attempt:
                await self._send_once(body, attempt, failures, read or self._transport.read)
            if attempt.retry_in is None:
                return attempt.result()
            await asyncio.sleep(attempt.retry_in)
            failures += 1

    @asynccontextmanager
    async def relay(
        self, body: dict[str, Any] | None, meter: Meter, path: str = CHAT
    ) -> AsyncIterator[tuple[aiohttp.ClientResponse, Attempt]]:
        """The server's own reply to a body, or to a GET, within the rate limit. The caller ends the attempt.

        It is not retried, timed, read or masked. A broken connection raises `RequestFailed`.
        """
        content = None if body is None else json.dumps(self._provider.with_hosts(body)).encode()
        worst_case = None if body is None else self.endpoint.worst_case_of(body)
        async with meter.attempt(worst_case, self.turn()) as attempt:
            try:
                with self._as_rejection(attempt):
                    async with self._transport.open(content, path) as reply:
                        yield reply, attempt
            except Rejection as rejection:
                raise rejection.failure() from None

    def lines(self, reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        return self._transport.lines(reply)

    async def _send_once(self, body: dict[str, Any], attempt: Attempt, failures: int, read: Read) -> None:
        started = time.monotonic()
        try:
            with self._as_rejection(attempt):
                async with (
                    asyncio.timeout(self._provider.timeout),
                    self._transport.open(json.dumps(body).encode()) as arriving,
                ):
                    received = await read(arriving)
            latency = round(time.monotonic() - started, 4)
            self._accept(judge(received, self.endpoint, self.mask, attempt, latency))
        except Rejection as rejection:
            self._rule.apply(rejection, body, attempt, failures, self._was_answered.is_set())
            if rejection.is_overload and attempt.retry_in is not None:
                self._slow_down(rejection, started, attempt.retry_in)

    @contextmanager
    def _as_rejection(self, attempt: Attempt) -> Iterator[None]:
        """Raises a `Rejection` if no whole reply arrives. A request that left may be billed all the same."""
        try:
            yield
        except OverLimit as error:
            raise Rejection(None, str(error), is_final=True) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            if isinstance(error, NOT_CONNECTED):
                attempt.failed()
            cause = f"no reply from {self._provider.base_url}: {str(error) or 'timed out'}"
            raise Rejection(None, self.mask.in_error(cause)) from None

    def _accept(self, reply: Reply) -> None:
        """Note a usable reply, and warn of what it shows about the settings."""
        response, endpoint = reply.read(), self.endpoint
        self._throttle.succeeded()
        if not self._was_answered.is_set():
            self._was_answered.set()
            if endpoint.thinking and not response.reasoning and not self._provider.hides_reasoning:
                self._warn(
                    "Thinking is on, but the first reply has no reasoning. Check provider.thinking_on."
                )
            if endpoint.temperature is not None and not endpoint.takes_temperature:
                log.info("%s takes no temperature, so it samples at its own default.", endpoint.id)
        if (context := self._provider.context_tokens) and (response.tokens or 0) >= context:
            self._warn(
                "A call filled the context of %d tokens, so the server may have dropped part of it. Give the "
                "server more (OLLAMA_CONTEXT_LENGTH for Ollama), and set provider.context_tokens to match.",
                context,
            )

    def _slow_down(self, rejection: Rejection, started: float, pause: float) -> None:
        self._throttle.overloaded(started, pause)
        if pause >= _LONG_WAIT_SECONDS:
            self._warn(
                "Rate-limited: waiting %.0f s (%s). To avoid this, lower provider.concurrency or set "
                "provider.requests_per_minute.",
                pause,
                rejection,
                every=30,
            )

    def _warn(self, message: str, *values: object, every: float = math.inf) -> None:
        """Log a warning once, or once in `every` seconds."""
        now = time.monotonic()
        if message not in self._warned_at or now - self._warned_at[message] >= every:
            self._warned_at[message] = now
            log.warning(message, *values)
