"""One model as the proxy holds it, with its connections, its queue and its circuit breaker."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import ClientError

from polyroute.backends.backend import RequestFailed, UpstreamError
from polyroute.backends.connection import Connection
from polyroute.backends.endpoint import Endpoint
from polyroute.backends.meter import Meter
from polyroute.backends.replies import OverLimit, Received
from polyroute.backends.transport import Transport
from polyroute.serving.exchange import Exchange
from polyroute.serving.failover import CircuitBreaker, Fallback, leaving_time_for
from polyroute.serving.monitoring import Monitor
from polyroute.serving.settings import Settings
from polyroute.serving.spending import Account

# The upstream's verdicts on a request, which say nothing of the model's health.
REQUEST_STATUSES = (400, 413, 422)
# A call whose client leaves after this share of the deadline counts as a hung one.
_HUNG_SHARE = 0.1
_POLL_SECONDS = 0.05
# Audits add at most this share to `provider.requests_per_minute`.
_AUDITS_RATE_SHARE = 0.1


def _unavailable(status: int, message: str, retry_after: float | None = None) -> RequestFailed:
    """A failure that this server declares, and so has no body from the upstream."""
    failure = RequestFailed(message)
    failure.status, failure.retry_after = status, retry_after
    return failure


class Upstream:
    """A model that the proxy calls, under the router's name for it.

    Audits have a connection of their own, so that they take no place in the queue of live requests.
    """

    def __init__(self, model: str, endpoint: Endpoint, settings: Settings, monitor: Monitor) -> None:
        self.model, self.endpoint, self.breaker = model, endpoint, CircuitBreaker(model)
        self.capacity = endpoint.capacity + settings.max_queue
        self._hung_seconds, self._monitor = _HUNG_SHARE * settings.deadline, monitor
        rate = endpoint.provider.requests_per_minute
        slower = endpoint.provider.replace(requests_per_minute=rate and _AUDITS_RATE_SHARE * rate)
        self._live, self._for_audits = Connection(endpoint), Connection(endpoint.replace(provider=slower))
        self._unmetered = Transport(endpoint.provider)
        # How many calls of each request wait or run here.
        self._calls: Counter[Account] = Counter()
        self._audit_calls = 0
        self._audit_door = asyncio.Lock()

    def is_called(self, name: object) -> bool:
        """Whether a request's `model` field names this model."""
        return name in (self.model, self.endpoint.name, self.endpoint.id)

    async def forward(self, method: str, path: str, query: str, body: bytes | None) -> Received:
        """The masked reply to a request that generates nothing, and so is not metered."""
        try:
            received = await self._unmetered.forward(method, path, query, body)
        except (ClientError, OverLimit):
            raise RequestFailed(f"no reply from {self.endpoint.address}") from None
        return received._replace(content=self._live.mask.in_bytes(received.content))

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with self._live, self._for_audits:
            yield
        await self._unmetered.close()

    @asynccontextmanager
    async def calling(
        self, exchange: Exchange, account: Account, fallback: Callable[[], Fallback]
    ) -> AsyncIterator[tuple[Connection, Meter]]:
        """Wraps one call, and tells the circuit breaker how it ended. Yields the call's connection and meter.

        Raises `RequestFailed` if the queue is full, or if it is time to turn to the `fallback`.
        """
        meter, started = Meter(within=account), time.monotonic()
        try:
            async with (
                self._spare_place() if account.is_audit else self._place(account) as connection,
                leaving_time_for(fallback, exchange, self.endpoint.provider.timeout),
            ):
                self.breaker.called()
                yield connection, meter
        except TimeoutError:
            failure = _unavailable(504, f"no reply from {self.model} in {time.monotonic() - started:.1f} s")
            if meter.was_sent:
                self.breaker.failed(failure)
            raise failure from None
        except UpstreamError as failure:
            if meter.was_sent and failure.status not in REQUEST_STATUSES and not failure.refused:
                self.breaker.failed(failure)
            raise
        except asyncio.CancelledError:
            is_silent = meter.was_sent and (account.is_audit or not exchange.has_begun)
            if is_silent and time.monotonic() - started >= self._hung_seconds:
                self.breaker.failed("no reply before its request ended")
            raise
        else:
            self.breaker.answered()
        finally:
            self._monitor.count_calls(self.model, account.is_audit, meter.usage)

    @asynccontextmanager
    async def _place(self, account: Account) -> AsyncIterator[Connection]:
        if account not in self._calls and len(self._calls) >= self.capacity:
            raise _unavailable(503, f"the queue of {self.model} is full", retry_after=1)
        self._calls[account] += 1
        try:
            yield self._live
        finally:
            self._calls[account] -= 1
            if not self._calls[account]:
                del self._calls[account]

    @asynccontextmanager
    async def _spare_place(self) -> AsyncIterator[Connection]:
        """An audit's call starts only while no live one has to wait."""
        async with self._audit_door:
            while self._calls.total() + self._audit_calls >= self.endpoint.capacity:
                await asyncio.sleep(_POLL_SECONDS)
        self._audit_calls += 1
        try:
            yield self._for_audits
        finally:
            self._audit_calls -= 1
