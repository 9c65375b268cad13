"""When the next request may start."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# Seconds between the first requests. Started at once, they would end at once, and each wait for all the
# others to be handled.
_STAGGER = 0.002


class Throttle:
    """A rate limit, and a concurrency limit that halves on a 429 and grows by one per round of replies."""

    def __init__(self, concurrency: int, requests_per_minute: float | None) -> None:
        self.limit = float(concurrency)
        self._ceiling = concurrency
        self._interval = 60 / requests_per_minute if requests_per_minute else 0.0
        self._active = 0
        self._started = 0
        self._next_start = 0.0
        self._last_cut = 0.0
        self._door = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        """Waits its turn, and holds a place until the block ends."""
        async with self._door:
            while (wait := self._next_start - time.monotonic()) > 0 or self._active >= int(self.limit):
                self._freed.clear()
                await (asyncio.sleep(wait) if wait > 0 else self._freed.wait())
            started = time.monotonic()
            self._next_start = started + max(self._interval, _STAGGER * (self._started < self._ceiling))
            self._started += 1
            self._active += 1
        try:
            yield
        finally:
            self._active -= 1
            self._freed.set()

    def succeeded(self) -> None:
        self.limit = min(self._ceiling, self.limit + 1 / self.limit)

    def overloaded(self, started: float, pause: float) -> None:
        """Requests in flight together report one overload, so only the first of them cuts the limit."""
        now = time.monotonic()
        self._next_start = max(self._next_start, now + pause)
        if started >= self._last_cut:
            self.limit, self._last_cut = max(1.0, self.limit / 2), now
