"""One model as the proxy holds it: its own queue, its calls' time, and a rest when it keeps failing."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from polyroute.backends.backend import RequestFailed, UpstreamError
from polyroute.backends.connection import Connection
from polyroute.backends.endpoint import Endpoint
from polyroute.serving.monitoring import Monitor
from polyroute.serving.settings import Settings
from polyroute.serving.spending import Account, CallMeter

log = logging.getLogger(__name__)
# The upstream's verdicts on a request, which say nothing of the model's health.
REQUEST_STATUSES = (400, 413, 422)
_FAILURES_IN_A_ROW = 3
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 5.0, 60.0
# A call whose client leaves after this share of the deadline counts as a hung one.
_HUNG_SHARE = 0.1
_POLL_SECONDS = 0.05
# Audits add at most this share to `provider.requests_per_minute`.
_AUDITS_RATE_SHARE = 0.1


class Health:
    """A model that keeps failing rests. After each rest one call tries it, and the next rest is longer."""

    def __init__(self, model: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._model, self._clock = model, clock
        self._failures, self._rest, self._rests_until = 0, 0.0, 0.0

    @property
    def is_resting(self) -> bool:
        return self._clock() < self._rests_until

    def called(self) -> None:
        if self._failures >= _FAILURES_IN_A_ROW and not self.is_resting:
            self._start_rest(min(2 * self._rest, _LONGEST_REST_SECONDS))

    def answered(self) -> None:
        if self._failures >= _FAILURES_IN_A_ROW:
            log.info("%s answers again.", self._model)
        self._failures, self._rests_until = 0, 0.0

    def failed(self, cause: object) -> None:
        self._failures += 1
        if self._failures == _FAILURES_IN_A_ROW:
            log.warning("%s keeps failing, so other models take its place for now: %s", self._model, cause)
            self._start_rest(_FIRST_REST_SECONDS)

    def _start_rest(self, seconds: float) -> None:
        self._rest, self._rests_until = seconds, self._clock() + seconds


class Patience(NamedTuple):
    """When a request ends, on the event loop's clock, and whether something else could answer it now."""

    ends_at: float
    has_alternative: Callable[[], bool]


def unavailable(status: int, message: str, retry_after: float | None = None) -> RequestFailed:
    """A failure that this server declares, and so has no body from the upstream."""
    failure = RequestFailed(message)
    failure.status, failure.retry_after = status, retry_after
    return failure


@asynccontextmanager
async def _part_of_deadline(patience: Patience, longest: float) -> AsyncIterator[None]:
    """Raises `TimeoutError` after half of the time that is left, if by then there is an alternative."""
    loop = asyncio.get_running_loop()

    def look_later() -> asyncio.TimerHandle:
        return loop.call_later(max(min((patience.ends_at - loop.time()) / 2, longest), _POLL_SECONDS), look)

    def look() -> None:
        nonlocal next_look
        if patience.has_alternative():
            timer.reschedule(loop.time())
        else:
            next_look = look_later()

    async with asyncio.timeout(None) as timer:
        next_look = look_later()
        try:
            yield
        finally:
            next_look.cancel()


class Upstream:
    """`model` is the router's name for it. Audits have connections of their own, and hold no live place."""

    def __init__(self, model: str, endpoint: Endpoint, settings: Settings, monitor: Monitor) -> None:
        self.model, self.endpoint, self.health = model, endpoint, Health(model)
        self.capacity = endpoint.capacity + settings.max_queue
        self._hung_seconds, self._monitor = _HUNG_SHARE * settings.deadline, monitor
        rate = endpoint.provider.requests_per_minute
        slower = endpoint.provider.replace(requests_per_minute=rate and _AUDITS_RATE_SHARE * rate)
        self._live, self._for_audits = Connection(endpoint), Connection(endpoint.replace(provider=slower))
        # By account, its calls that wait or run here.
        self._calls: Counter[Account] = Counter()
        self._audit_calls = 0
        self._audit_door = asyncio.Lock()

    def is_called(self, name: object) -> bool:
        return name in (self.model, self.endpoint.name, self.endpoint.id)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with self._live, self._for_audits:
            yield

    @asynccontextmanager
    async def calling(
        self, account: Account, patience: Patience
    ) -> AsyncIterator[tuple[Connection, CallMeter]]:
        """Wraps one call. Raises `RequestFailed` if the queue is full, or the call has had its time."""
        meter, started = CallMeter(account), time.monotonic()
        try:
            async with (
                self._spare_place() if account.is_audit else self._place(account) as connection,
                _part_of_deadline(patience, self.endpoint.provider.timeout),
            ):
                self.health.called()
                yield connection, meter
        except TimeoutError:
            failure = unavailable(504, f"no reply from {self.model} in {time.monotonic() - started:.1f} s")
            if meter.was_sent:
                self.health.failed(failure)
            raise failure from None
        except UpstreamError as failure:
            if meter.was_sent and failure.status not in REQUEST_STATUSES and not failure.refused:
                self.health.failed(failure)
            raise
        except asyncio.CancelledError:
            if meter.was_sent and time.monotonic() - started >= self._hung_seconds:
                self.health.failed("no reply before its request ended")
            raise
        else:
            self.health.answered()
        finally:
            self._monitor.count_calls(self.model, account.is_audit, meter.usage)

    @asynccontextmanager
    async def _place(self, account: Account) -> AsyncIterator[Connection]:
        if account not in self._calls and len(self._calls) >= self.capacity:
            raise unavailable(503, f"the queue of {self.model} is full", retry_after=1)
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
