"""What the proxy does about a model that fails or hangs: another one takes its place."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from enum import IntEnum
from typing import Protocol, TypeVar

from polyroute.serving.exchange import Exchange

log = logging.getLogger(__name__)
_FAILURES_TO_OPEN = 3
_FIRST_OPEN_SECONDS, _LONGEST_OPEN_SECONDS = 5.0, 60.0
_SHORTEST_WAIT_SECONDS = 0.05


class CircuitBreaker:
    """Opens after three failures in a row, and the model is skipped while it is open.

    When the time is up, one trial call is let through. A success closes the breaker, and otherwise it stays
    open for twice as long as before.
    """

    def __init__(self, model: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._model, self._clock = model, clock
        self._failures = 0
        self._open_seconds = self._open_until = 0.0

    @property
    def is_open(self) -> bool:
        return self._clock() < self._open_until

    def called(self) -> None:
        is_trial = self._failures >= _FAILURES_TO_OPEN and not self.is_open
        if is_trial:
            self._open(min(2 * self._open_seconds, _LONGEST_OPEN_SECONDS))

    def answered(self) -> None:
        if self._failures >= _FAILURES_TO_OPEN:
            log.info("%s answers again.", self._model)
        self._failures, self._open_until = 0, 0.0

    def failed(self, cause: object) -> None:
        self._failures += 1
        if self._failures == _FAILURES_TO_OPEN:
            log.warning("%s keeps failing, so other models take its place for now: %s", self._model, cause)
            self._open(_FIRST_OPEN_SECONDS)

    def _open(self, seconds: float) -> None:
        self._open_seconds, self._open_until = seconds, self._clock() + seconds


class Candidate(Protocol):
    """Something that can answer a request: a model, or a route."""

    @property
    def breaker(self) -> CircuitBreaker: ...


_Candidate = TypeVar("_Candidate", bound=Candidate)
_Answer = TypeVar("_Answer")


async def fail_over(
    candidates: Iterable[_Candidate],
    ask: Callable[[_Candidate, Sequence[_Candidate]], Awaitable[_Answer | None]],
    exchange: Exchange,
) -> _Answer | None:
    """The first answer that the candidates give when they are asked in turn, or None.

    `ask` takes a candidate and those that are still to come, and returns None if it failed. Candidates whose
    circuit breaker is open come last. None is asked once a part of a reply has reached the client.
    """
    waiting = sorted(candidates, key=lambda candidate: candidate.breaker.is_open)
    while waiting and not exchange.is_streaming:
        if (answer := await ask(waiting.pop(0), waiting)) is not None:
            return answer
    return None


class Fallback(IntEnum):
    """The best that the proxy could turn to if it gave up on a call."""

    NONE = 0
    # A model whose circuit breaker is open.
    DOUBTFUL = 1
    # Any other model, or a reply that has already arrived.
    SOUND = 2

    @classmethod
    def among(cls, candidates: Iterable[Candidate]) -> "Fallback":
        kinds = (cls.DOUBTFUL if candidate.breaker.is_open else cls.SOUND for candidate in candidates)
        return max(kinds, default=cls.NONE)


@asynccontextmanager
async def leaving_time_for(
    fallback: Callable[[], Fallback], exchange: Exchange, longest_seconds: float
) -> AsyncIterator[None]:
    """Wraps a call, and raises `TimeoutError` in time for a fallback to answer before the deadline.

    The call gets half of the time that is left. Unless there is a sound fallback by then, it gets half of
    the remainder as well. With no fallback at all, or once its reply has begun, it is not interrupted.
    """
    loop = asyncio.get_running_loop()
    next_check: asyncio.TimerHandle

    def check_later(needed: Fallback) -> asyncio.TimerHandle:
        seconds = min((exchange.ends_at - loop.time()) / 2, longest_seconds)
        return loop.call_later(max(seconds, _SHORTEST_WAIT_SECONDS), check, needed)

    def check(needed: Fallback) -> None:
        nonlocal next_check
        if exchange.has_begun:
            return
        if fallback() >= needed:
            timer.reschedule(loop.time())
        else:
            next_check = check_later(Fallback.DOUBTFUL)

    async with asyncio.timeout(None) as timer:
        next_check = check_later(Fallback.SOUND)
        try:
            yield
        finally:
            next_check.cancel()
