"""Buying a plan's calls live: each once, within the cap, and stored before anything else is done with it."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from tempfile import TemporaryFile

from tqdm import tqdm

from polyroute.backends.backend import RequestFailed, Session
from polyroute.backends.meter import Attempt, Meter
from polyroute.base.errors import UserError
from polyroute.budget import Budget
from polyroute.chat.calls import Call, Reply
from polyroute.generation.plan import Gap, JobPlan, Order, Unpaid
from polyroute.generation.strategies import NoLogprobs
from polyroute.money import dollars
from polyroute.store import ShardWriter

# This many failures in a row mean that the endpoint is down, not that some requests are bad.
MAX_FAILURES_IN_A_ROW = 50
_SMALLEST_WAVE = 8
_SPARE_BYTES_PER_CALL = 64_000
_PROGRESS_SECONDS = 1
log = logging.getLogger(__name__)


class FailureStreak:
    """Stops a job whose first wave of `capacity` requests is all rejected, or whose endpoint is down."""

    def __init__(self, capacity: int) -> None:
        self._first_wave = max(capacity, _SMALLEST_WAVE)
        self._length = 0
        self._is_all_rejected = True

    def end(self) -> None:
        self._length, self._is_all_rejected = 0, False

    def extend(self, error: RequestFailed) -> None:
        self._length += 1
        self._is_all_rejected &= 400 <= (error.status or 0) < 500
        if self._length >= MAX_FAILURES_IN_A_ROW or (
            self._is_all_rejected and self._length >= self._first_wave
        ):
            suspects = (
                "model.id, model.max_tokens and the other settings that this names"
                if self._is_all_rejected
                else "provider.base_url and the server"
            )
            raise UserError(
                f"Stopped after {self._length} failed requests in a row. The last: {error}\n"
                f"Check {suspects}, then run this again; stored responses are kept."
            ) from None


class _StoringMeter(Meter):
    """A meter whose requests are in flight inside the context that `storing` returns."""

    def __init__(
        self, budget: Budget, rank: int, storing: Callable[[Attempt], AbstractContextManager[None]]
    ) -> None:
        super().__init__(budget, rank)
        self._storing = storing

    @contextmanager
    def sending(self, attempt: Attempt) -> Iterator[None]:
        with self._storing(attempt), super().sending(attempt):
            yield


class Purchases:
    """Fetches each call from the store, or buys it within the cap."""

    def __init__(self, plan: JobPlan, session: Session, budget: Budget) -> None:
        self._plan, self._session, self._budget = plan, session, budget
        self._failures = FailureStreak(plan.backend.capacity)
        self._being_bought: dict[str, asyncio.Event] = {}
        self._in_flight = 0
        self._all_landed = asyncio.Event()
        self._first_error: Exception | None = None

    async def fill(self, gaps: Sequence[Gap]) -> None:
        """Ask for the gaps in order, as many at once as the model takes. Raises the error that stopped it."""
        queue, workers = enumerate(gaps), min(self._plan.backend.capacity, len(gaps))
        name, folder = self._plan.strategy.name, self._plan.store.folder
        with (
            tqdm(total=len(gaps), desc=name, unit=" questions", mininterval=_PROGRESS_SECONDS) as progress,
            TemporaryFile(dir=folder, buffering=0) as self._spare_room,
        ):
            # Closing this file makes room for the replies in flight, should the disk fill.
            self._spare_room.write(bytes(workers * _SPARE_BYTES_PER_CALL))
            showing = asyncio.create_task(self._show_calls(progress))
            try:
                async with asyncio.TaskGroup() as group:
                    for _ in range(workers):
                        group.create_task(self._work(queue, progress))
            except ExceptionGroup as errors:
                raise self._first_error or errors.exceptions[0] from None
            finally:
                showing.cancel()

    async def _work(self, queue: Iterator[tuple[int, Gap]], progress: tqdm) -> None:
        try:
            for rank, gap in queue:
                try:
                    await self._plan.fill(gap, partial(self._get, rank=rank), "generated")
                    self._failures.end()
                except Unpaid as unpaid:
                    self._plan.wait_for(unpaid.order)
                except (RequestFailed, NoLogprobs) as cause:
                    error = self._plan.outcome.as_failure(cause)
                    self._plan.fail(gap, error)
                    self._failures.extend(error)
                progress.set_postfix_str(self._totals(), refresh=False)
                progress.update()
        except Exception as error:
            await self._stop(error)
            raise

    async def _get(self, order: Order, rank: int) -> Reply:
        while order.key in self._being_bought:  # Another question makes the same call.
            await self._being_bought[order.key].wait()
        if reply := self._plan.paid_reply(order):
            return reply
        if order.key in self._plan.pending:
            raise Unpaid(order)
        self._being_bought[order.key] = asyncio.Event()
        meter = _StoringMeter(self._budget, rank, partial(self._storing, order))
        try:
            return await self._session.send(order.call, meter)
        except RequestFailed as error:
            if error.refused and error.reply:  # A content filter's refusal is a reply too.
                return error.reply
            raise
        finally:
            self._being_bought.pop(order.key).set()

    @contextmanager
    def _storing(self, order: Order, attempt: Attempt) -> Iterator[None]:
        """Wraps one request: the store notes it before it leaves, and gets its reply as soon as it ends."""
        if self._first_error:
            raise RuntimeError("the job is stopping")
        self._plan.writers[order.gap.place].add_sent(order.key, attempt.worst_cost)
        self._in_flight += 1
        self._all_landed.clear()
        try:
            yield
        finally:  # A request that Ctrl-C broke off is counted too.
            self._plan.outcome.usage.add(attempt.usage())
            self._in_flight -= 1
            if not self._in_flight:
                self._all_landed.set()
            self._store(order, attempt)

    def _store(self, order: Order, attempt: Attempt) -> None:
        write = partial(store_attempt, self._plan.writers[order.gap.place], order.key, order.call, attempt)
        try:
            write()
        except OSError:
            self._spare_room.close()
            write()
            raise

    async def _stop(self, error: Exception) -> None:
        """Send no more, and wait for the requests in flight, which are paid for."""
        self._spare_room.close()
        self._first_error = self._first_error or error
        if self._in_flight and self._first_error is error:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_landed.wait(), 2)
            if self._in_flight:
                log.warning("Stopping once the %d requests in flight are stored.", self._in_flight)
        if self._in_flight:
            await self._all_landed.wait()

    async def _show_calls(self, progress: tqdm) -> None:
        """With several calls to a question, many end before the first question does."""
        while not progress.disable:
            await asyncio.sleep(_PROGRESS_SECONDS)
            if progress.postfix != self._totals():
                progress.set_postfix_str(self._totals())

    def _totals(self) -> str:
        outcome = self._plan.outcome
        usage = outcome.usage
        return f"calls {usage.calls}, cost {dollars(usage.cost)}, failed {outcome.errors.total()}"


def store_attempt(writer: ShardWriter, key: str, call: Call, attempt: Attempt) -> None:
    """Store how a request ended. A refusal answers its call, since asking again would get the same."""
    if attempt.reply and (attempt.error is None or attempt.reply.refused):
        writer.add_call(key, call, attempt.reply)
    elif attempt.has_ended:
        writer.add_unusable(key, attempt.reply)
