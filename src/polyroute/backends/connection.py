"""An open endpoint: the one path that every live request takes, from generation, a router or the proxy."""

import asyncio
import json
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Self

import aiohttp

from polyroute.backends.backend import Session
from polyroute.backends.meter import Attempt, Meter
from polyroute.backends.rejections import Rejection
from polyroute.backends.remote import RemoteModel
from polyroute.backends.replies import OverLimit, Received, accept
from polyroute.backends.retries import RetryRule
from polyroute.backends.throttle import Throttle
from polyroute.backends.transport import CHAT, NOT_CONNECTED, Transport
from polyroute.chat.calls import EMBEDDINGS, Call, Reply
from polyroute.records import Response

# Reads a reply while it arrives, as the proxy does to relay a stream.
Read = Callable[[aiohttp.ClientResponse], Awaitable[Received]]
_LONG_WAIT_SECONDS = 2
log = logging.getLogger(__name__)


class Connection(Session):
    """An open endpoint. Its calls share one pool of connections and one rate limit."""

    def __init__(self, endpoint: RemoteModel) -> None:
        self.endpoint = endpoint
        self._provider = provider = endpoint.provider
        self.mask, self._transport = provider.mask(), Transport(provider)
        # A client's own request may go to any of OpenRouter's hosts, as it would without the proxy.
        self._for_clients = provider.replace(require_parameters=False)
        self._throttle = Throttle(provider.concurrency, provider.requests_per_minute)
        self._was_answered = False
        self._warned_at: dict[str, float] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._transport.close()

    async def send(
        self,
        call: Call | dict[str, Any],
        meter: Meter | None = None,
        read: Read | None = None,
        retries: int | None = None,
        waits: bool = True,
    ) -> Reply:
        """The reply to a call, or to the whole body of a chat request.

        `retries` replaces the provider's number of them, and `waits` is as in `RetryRule`.
        """
        meter, read = meter or Meter(), read or self._transport.read
        if isinstance(call, Call):
            call = self.endpoint.body(list(call.messages), self.endpoint.call_fields(call))
        body = self._provider.with_hosts(meter.countable(self.endpoint, call, CHAT))
        retries = self._provider.retries if retries is None else retries
        rule = RetryRule(self.endpoint, retries, waits, lambda: self._was_answered)
        rejection, started = None, 0.0
        for attempt in rule.attempts(body, self.endpoint.worst_case_of(body).cost):
            if rejection:
                await self._back_off(rejection, started, attempt.delay)
            async with meter.counting(attempt, self._throttle.slot()):
                started = time.monotonic()
                try:
                    reply = await self._exchange(body, attempt, read, started)
                except Rejection as error:
                    attempt.error = rejection = error
        return reply

    @asynccontextmanager
    async def relay(
        self, body: dict[str, Any] | None, meter: Meter, path: str = CHAT
    ) -> AsyncIterator[tuple[aiohttp.ClientResponse, Attempt]]:
        """The server's own reply to a body, or to a GET, within the rate limit. The caller ends the attempt.

        It is not retried, timed, read or masked. A broken connection raises `RequestFailed`.
        """
        content, attempt = None, Attempt()
        if body is not None:
            body = meter.countable(self.endpoint, body, path)
            content = json.dumps(self._for_clients.with_hosts(body)).encode()
            attempt.worst_cost = self.endpoint.worst_case_of(body, writes=path != EMBEDDINGS).cost
        async with meter.counting(attempt, self._throttle.slot()):
            try:
                with self._as_rejection(attempt):
                    async with self._transport.open(content, path) as reply:
                        yield reply, attempt
            except Rejection as rejection:
                raise rejection.failure() from None

    def lines(self, reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        return self._transport.lines(reply)

    async def _exchange(self, body: dict[str, Any], attempt: Attempt, read: Read, started: float) -> Reply:
        """Make one HTTP request. Raises a `Rejection` unless its reply is usable."""
        with self._as_rejection(attempt):
            async with (
                asyncio.timeout(self._provider.timeout),
                self._transport.open(json.dumps(body).encode()) as arriving,
            ):
                received = await read(arriving)
        reply = accept(received, self.endpoint, self.mask, attempt, round(time.monotonic() - started, 4))
        self._throttle.succeeded()
        self._check_settings(reply.read())
        return reply

    @contextmanager
    def _as_rejection(self, attempt: Attempt) -> Iterator[None]:
        """Raises a `Rejection` if no whole reply arrives. A request that left may be billed all the same."""
        try:
            yield
        except OverLimit as error:
            raise Rejection(None, str(error), is_final=True) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            if isinstance(error, NOT_CONNECTED):
                attempt.end()
            cause = f"no reply from {self._provider.base_url}: {str(error) or 'timed out'}"
            raise Rejection(None, self.mask.in_error(cause)) from None

    def _check_settings(self, response: Response) -> None:
        """Warn of what a usable reply shows about the settings."""
        endpoint = self.endpoint
        if not self._was_answered:
            self._was_answered = True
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

    async def _back_off(self, rejection: Rejection, started: float, seconds: float) -> None:
        """Wait before a retry. If the server is overloaded, the other requests slow down too."""
        if rejection.is_overload:
            self._throttle.overloaded(started, seconds)
            if seconds >= _LONG_WAIT_SECONDS:
                self._warn(
                    "Rate-limited: waiting %.0f s (%s). To avoid this, lower provider.concurrency or set "
                    "provider.requests_per_minute.",
                    seconds,
                    rejection,
                    every=30,
                )
        await asyncio.sleep(seconds)

    def _warn(self, message: str, *values: object, every: float = math.inf) -> None:
        """Log a warning once, or once in `every` seconds."""
        now = time.monotonic()
        if message not in self._warned_at or now - self._warned_at[message] >= every:
            self._warned_at[message] = now
            log.warning(message, *values)
