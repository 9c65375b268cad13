"""Calls to an endpoint: pacing, retries, and telling a failed request from a hopeless run."""

import asyncio
import copy
import json
import logging
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

from aiohttp import ClientResponse

from polyroute.backends.backend import Hopeless, RequestFailed, Session, UpstreamError
from polyroute.backends.masking import MASK
from polyroute.backends.meter import Attempt, Meter
from polyroute.backends.rejections import MAX_RETRY_AFTER, Rejection, hopeless
from polyroute.backends.replies import OverLimit, Unreadable, parse_body
from polyroute.backends.throttle import Throttle
from polyroute.backends.transport import NoReply, Received, Transport
from polyroute.calls import CUT_SHORT, Call, Reply
from polyroute.money import amount, mapping, token_counts
from polyroute.records import Response

if TYPE_CHECKING:
    from polyroute.backends.endpoint import Endpoint

# A call that is rate-limited for this many seconds is reported, and no more often than the second figure.
_LONG_WAIT, _REPORT_EVERY = 2, 30
# How much of a body that cannot be read is stored.
_KEPT_CHARS = 1_000_000
_Error = TypeVar("_Error", bound=UpstreamError)
log = logging.getLogger(__name__)


@dataclass
class _History:
    """What a connection and its variants have seen so far."""

    was_answered: bool = False
    warned_at: dict[str, float] = field(default_factory=dict)

    def warn(self, message: str, *values: object, every: float = float("inf")) -> None:
        now = time.monotonic()
        if message not in self.warned_at or now - self.warned_at[message] >= every:
            self.warned_at[message] = now
            log.warning(message, *values)


def _caused_by(rejection: Rejection, error: _Error) -> _Error:
    error.status, error.body, error.retry_after = rejection.status, rejection.text, rejection.retry_after
    return error


class Connection(Session):
    """An open endpoint. Its calls share one pool of connections and one rate limit."""

    def __init__(self, endpoint: "Endpoint") -> None:
        self._endpoint = endpoint
        self._provider = provider = endpoint.provider
        self._mask, self._transport = provider.mask(), Transport(provider)
        self._throttle = Throttle(provider.concurrency, provider.requests_per_minute)
        self._history = _History()
        self._retries = provider.retries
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
    ) -> Self:
        """The same pool and rate limit, with `fields` in every request and `before` ahead of its messages."""
        variant = copy.copy(self)
        variant._fields, variant._before = fields or {}, before
        variant._retries = self._retries if retries is None else retries
        return variant

    async def send(self, call: Call) -> Reply:
        return await self.send_metered(call, Meter())

    async def send_metered(self, call: Call, meter: Meter) -> Reply:
        return await self.complete(list(call.messages), meter=meter, **self._endpoint.call_fields(call))

    async def generate(self, prompt: str) -> Response:
        return await self(prompt)

    async def chat(self, messages: list[dict[str, Any]], **overrides: Any) -> Response:
        return (await self.complete(messages, **overrides)).read()

    async def complete(
        self, messages: list[dict[str, Any]], meter: Meter | None = None, **overrides: Any
    ) -> Reply:
        """The reply to these messages. Every attempt that it takes is counted on the meter."""
        body = self._endpoint.body([*self._before, *messages], self._fields | overrides)
        request = self._provider.with_hosts(body)
        worst_case, meter = self._endpoint.worst_case_of(request), meter or Meter()
        failures, waited = 0, 0.0
        while True:
            async with meter.attempt(worst_case, self._throttle.slot()) as attempt:
                started = time.monotonic()
                try:
                    return await self._attempt(request, attempt, started)
                except Rejection as rejection:
                    pause = self._pause(rejection, request, attempt, failures)
                    waited += pause
                    if rejection.is_overload:
                        self._throttle.overloaded(started, pause)
                        self._show_wait(rejection, pause, waited)
            await asyncio.sleep(pause)
            failures += 1

    @asynccontextmanager
    async def post(
        self, body: bytes, on_start: Callable[[], None] = lambda: None
    ) -> AsyncIterator[ClientResponse]:
        """The server's own reply to a body, within the rate limit: not retried, timed, read or masked.

        `on_start` is called when the request leaves, from which moment it may be billed.
        """
        async with self._throttle.slot():
            on_start()
            async with self._transport.post(body) as reply:
                yield reply

    async def _attempt(self, request: dict[str, Any], attempt: Attempt, started: float) -> Reply:
        """Send the request once, and tell `attempt` what was billed before judging it."""
        try:
            received = await self._transport.exchange(request)
        except NoReply as error:
            if not error.was_sent:
                attempt.failed()
            raise Rejection(None, self._masked(f"no reply from {self._provider.base_url}: {error}")) from None
        except OverLimit as error:
            raise RequestFailed(str(error)) from None
        body, problem = self._parse(received)
        reply = Reply(
            body, self._provider.base_url, round(time.monotonic() - started, 4), self._endpoint.cost(body)
        )
        rejection = self._error_in(received, reply)
        if rejection and rejection.is_refusal:
            refusal = attempt.answered(replace(reply, cost=reply.cost or 0.0, refused=True))
            raise _caused_by(rejection, RequestFailed(str(rejection), reply=refusal))
        shows_work = reply.choice or reply.cost or any(token_counts(body))
        attempt.failed(None if rejection and not shows_work else reply)
        if rejection:
            raise rejection
        if isinstance(problem, OverLimit):
            raise RequestFailed(str(problem), reply=reply)
        if not reply.choice:
            raise Rejection(None, f"not a chat completion: {self._masked_text(received)}")
        if reply.finish_reason in CUT_SHORT:
            raise Rejection(None, f"the server cut the reply short: {reply.finish_reason}")
        self._accept(reply)
        return attempt.answered(reply)

    def _parse(self, received: Received) -> tuple[dict[str, Any], Unreadable | None]:
        """The body as a JSON object. Any other is kept as text, beside the reason why it cannot be read."""
        try:
            body = parse_body(received.content, self._mask)
        except Unreadable as problem:
            return {"unreadable": self._masked_text(received)}, problem
        return (body if isinstance(body, dict) else {"unreadable": body}), None

    def _error_in(self, received: Received, reply: Reply) -> Rejection | None:
        """The error that the status reports, or one that came with HTTP 200."""
        if received.status >= 300:
            return Rejection(received.status, self._masked_text(received), received.retry_after)
        if error := mapping(reply.body).get("error") or reply.choice.get("error"):
            code = amount(mapping(error).get("code")) or 0
            text = self._masked(json.dumps({"error": error}, ensure_ascii=False))
            return Rejection(int(code) if 400 <= code < 600 else None, text, received.retry_after)
        return None

    def _masked(self, error: str) -> str:
        """Servers echo a key that they refuse. In an error, even a key that is a plain word is hidden."""
        key, error = self._provider.key(), self._mask(error)
        return error.replace(key, MASK) if len(key) > 3 else error

    def _masked_text(self, received: Received) -> str:
        return self._masked(received.content[: 2 * _KEPT_CHARS].decode(errors="replace"))[:_KEPT_CHARS]

    def _accept(self, reply: Reply) -> None:
        """Note a whole reply, and warn of what it shows about the settings. Raises if it is empty."""
        response, history, endpoint = reply.read(), self._history, self._endpoint
        if not history.was_answered:
            history.was_answered = True
            if endpoint.thinking and not response.reasoning and not self._provider.hides_reasoning:
                log.warning(
                    "Thinking is on, but the first reply has no reasoning. Check provider.thinking_on."
                )
            if endpoint.temperature is not None and not endpoint.takes_temperature:
                log.info("%s takes no temperature, so it samples at its own default.", endpoint.id)
        if (context := self._provider.context_tokens) and (response.tokens or 0) >= context:
            history.warn(
                "A call filled the context of %d tokens, so the server may have dropped part of it. Give the "
                "server more (OLLAMA_CONTEXT_LENGTH for Ollama), and set provider.context_tokens to match.",
                context,
            )
        self._throttle.succeeded()
        if response.is_empty:
            raise RequestFailed("an empty reply", reply=reply)

    def _pause(self, rejection: Rejection, request: dict[str, Any], attempt: Attempt, failures: int) -> float:
        """Seconds until the next attempt. Raises if there is to be none."""
        if fix := hopeless(rejection, self._endpoint, request, self._history.was_answered):
            raise _caused_by(rejection, Hopeless(fix)) from None
        is_too_long = (rejection.retry_after or 0) > MAX_RETRY_AFTER
        if not rejection.is_transient or failures >= self._retries or is_too_long:
            raise _caused_by(rejection, RequestFailed(str(rejection), reply=attempt.reply)) from None
        if rejection.retry_after is not None:
            return rejection.retry_after
        return min(60, self._provider.backoff * 2**failures) * random.uniform(0.5, 1)

    def _show_wait(self, rejection: Rejection, pause: float, waited: float) -> None:
        if waited >= _LONG_WAIT:
            self._history.warn(
                "Rate-limited: waiting %.0f s (%s). To avoid this, lower provider.concurrency or set "
                "provider.requests_per_minute.",
                pause,
                rejection,
                every=_REPORT_EVERY,
            )
