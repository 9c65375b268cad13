"""One model as the proxy holds it: its own queue, its calls' time, and a rest when it keeps failing."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from polyroute.backends.backend import RequestFailed, UpstreamError
from polyroute.backends.connection import Connection
from polyroute.backends.endpoint import Endpoint
from polyroute.backends.meter import Meter
from polyroute.serving.exchange import Exchange
from polyroute.serving.monitoring import Monitor
from polyroute.serving.settings import Settings
from polyroute.serving.spending import Account

log = logging.getLogger(__name__)
# For each thing that could answer in a call's place, whether it is sound: not a resting model.
Alternatives = Callable[[], list[bool]]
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


def _unavailable(status: int, message: str, retry_after: float | None = None) -> RequestFailed:
    """A failure that this server declares, and so has no body from the upstream."""
    failure = RequestFailed(message)
    failure.status, failure.retry_after = status, retry_after
    return failure


@asynccontextmanager
async def _part_of_deadline(
    exchange: Exchange, alternatives: Alternatives, longest: float
) -> AsyncIterator[None]:
    """Raises `TimeoutError` after half of the time that is left, if by then something else could answer.

    If only a resting model could, the call gets half of the rest as well.
    """
    loop = asyncio.get_running_loop()
    next_look: asyncio.TimerHandle

    def look_later(is_late: bool) -> asyncio.TimerHandle:
        seconds = min((exchange.ends_at - loop.time()) / 2, longest)
        return loop.call_later(max(seconds, _POLL_SECONDS), look, is_late)

    def look(is_late: bool) -> None:
        nonlocal next_look
        if exchange.has_begun:
            return
        if any(is_sound or is_late for is_sound in alternatives()):
            timer.reschedule(loop.time())
        else:
            next_look = look_later(is_late=True)

    async with asyncio.timeout(None) as timer:
        next_look = look_later(is_late=False)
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
        self, exchange: Exchange, account: Account, alternatives: Alternatives
    ) -> AsyncIterator[tuple[Connection, Meter]]:
        """Wraps one call. Raises `RequestFailed` if the queue is full, or the call has had its time."""
        meter, started = Meter(within=account), time.monotonic()
        try:
            async with (
                self._spare_place() if account.is_audit else self._place(account) as connection,
                _part_of_deadline(exchange, alternatives, self.endpoint.provider.timeout),
            ):
                self.health.called()
                yield connection, meter
        except TimeoutError:
            failure = _unavailable(504, f"no reply from {self.model} in {time.monotonic() - started:.1f} s")
            if meter.was_sent:
                self.health.failed(failure)
            raise failure from None
        except UpstreamError as failure:
            if meter.was_sent and failure.status not in REQUEST_STATUSES and not failure.refused:
                self.health.failed(failure)
            raise
        except asyncio.CancelledError:
            is_silent = meter.was_sent and (account.is_audit or not exchange.has_begun)
            if is_silent and time.monotonic() - started >= self._hung_seconds:
                self.health.failed("no reply before its request ended")
            raise
        else:
            self.health.answered()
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
