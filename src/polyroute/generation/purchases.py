"""Buying a job's calls: each once, within the cap, and stored before anything else is done with it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from polyroute.backends.backend import Backend, Generate, RequestFailed, sender
from polyroute.backends.meter import Attempt, Meter, Turn
from polyroute.calls import Call, Reply
from polyroute.generation.budget import CostCap, Reservation
from polyroute.money import Usage
from polyroute.store import ShardWriter

_SPARE_BYTES_PER_CALL = 64_000
log = logging.getLogger(__name__)


@contextmanager
def spare_room(folder: Path, calls: int) -> Iterator[Callable[[], None]]:
    """Holds disk space for the replies of that many calls, and gives the function that frees it."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=folder, buffering=0) as file:
        file.write(bytes(calls * _SPARE_BYTES_PER_CALL))
        yield file.close


class Order(NamedTuple):
    """A call to get, the shard that pays for it, and its question's place in the queue."""

    key: str
    call: Call
    writer: ShardWriter
    rank: int


class Purchases:
    """`stored` looks a call up, `usage` is added to, and `free_room` is `spare_room`'s."""

    def __init__(
        self,
        backend: Backend,
        generate: Generate,
        stored: Callable[[str, Call], Reply | None],
        cap: CostCap,
        usage: Usage,
        free_room: Callable[[], None],
    ) -> None:
        self._backend, self._generate, self._stored = backend, generate, stored
        self._cap, self._usage, self._free_room = cap, usage, free_room
        self._being_bought: dict[str, asyncio.Event] = {}
        self._in_flight = 0
        self._one_landed = asyncio.Event()
        self._first_error: Exception | None = None

    async def get(self, order: Order) -> Reply:
        """The reply from the store, or else from the model. A filter's refusal is a reply too."""
        while order.key in self._being_bought:  # Another question makes the same call.
            await self._being_bought[order.key].wait()
        if reply := self._stored(order.key, order.call):
            order.writer.add_call(order.key, order.call, reply, reused=True)
            return reply
        self._being_bought[order.key] = asyncio.Event()
        try:
            return await sender(self._generate, _OrderMeter(self, order))(order.call)
        except RequestFailed as error:
            if error.refused and error.reply:
                return error.reply
            raise
        finally:
            self._being_bought.pop(order.key).set()

    async def stop(self, error: Exception) -> Exception:
        """Send no more, and wait for the requests in flight, which are paid for. Returns the first error."""
        self._free_room()
        if self._first_error is None:
            self._first_error = error
            with suppress(TimeoutError):
                await asyncio.wait_for(self._landed(), 2)
            if self._in_flight:
                log.warning("Stopping once the %d requests in flight are stored.", self._in_flight)
        await self._landed()
        return self._first_error

    @asynccontextmanager
    async def attempt(
        self, order: Order, worst_case: Usage | None, turn: Turn | None
    ) -> AsyncIterator[Attempt]:
        """Wraps one request: reserves its worst case, waits for its turn, and stores and charges its end."""
        attempt = Attempt((worst_case or self._backend.worst_case(order.call)).cost)
        async with (
            self._cap.reserved(attempt.worst_cost or 0.0, order.rank) as reservation,
            turn or nullcontext(),
        ):
            if self._first_error:
                raise _Stopped
            order.writer.add_sent(order.key, attempt.worst_cost)
            self._in_flight += 1
            try:
                yield attempt
            finally:
                self._in_flight -= 1
                self._one_landed.set()
                try:
                    self._store(order, attempt)
                finally:
                    self._charge(attempt, reservation)

    async def _landed(self) -> None:
        while self._in_flight:
            self._one_landed.clear()
            await self._one_landed.wait()

    def _store(self, order: Order, attempt: Attempt) -> None:
        if not attempt.has_ended:
            return
        if attempt.is_answered and attempt.reply:
            write = partial(order.writer.add_call, order.key, order.call, attempt.reply)
        else:
            write = partial(order.writer.add_unusable, order.key, attempt.reply)
        try:
            write()
        except OSError:
            self._free_room()
            write()
            raise

    def _charge(self, attempt: Attempt, reservation: Reservation) -> None:
        usage = attempt.usage()
        self._usage.add(usage)
        if attempt.reply and usage.cost and attempt.worst_cost is not None:
            priced = self._backend.price(usage.prompt_tokens, usage.completion_tokens)
            allowed = min(priced or attempt.worst_cost, attempt.worst_cost)
            self._cap.learn(usage.cost, allowed, attempt.worst_cost)
        reservation.spent = None if usage.estimated_calls else usage.cost


class _Stopped(Exception):
    """A request that was not sent, because another's error is ending the job."""


class _OrderMeter(Meter):
    def __init__(self, purchases: Purchases, order: Order) -> None:
        self._purchases, self._order = purchases, order

    @asynccontextmanager
    async def attempt(
        self, worst_case: Usage | None = None, turn: Turn | None = None
    ) -> AsyncIterator[Attempt]:
        async with self._purchases.attempt(self._order, worst_case, turn) as attempt:
            yield attempt
