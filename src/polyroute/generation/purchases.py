"""Buying a plan's calls live: each once, within the cap, and stored before anything else is done with it."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from tempfile import TemporaryFile

from tqdm import tqdm

from polyroute.backends.backend import RequestFailed, Session
from polyroute.backends.meter import Attempt
from polyroute.chat.calls import Call, Reply
from polyroute.chat.usage import billed_cost
from polyroute.generation.budget import CostCap, Reservation
from polyroute.generation.outcome import FailureStreak
from polyroute.generation.plan import Gap, JobPlan, Order, Unpaid
from polyroute.generation.strategies import NoLogprobs
from polyroute.money import dollars
from polyroute.store import ShardWriter

_SPARE_BYTES_PER_CALL = 64_000
_PROGRESS_SECONDS = 1
log = logging.getLogger(__name__)


class Purchases:
    """Fetches each call from the store, or buys it within the cap."""

    def __init__(self, plan: JobPlan, session: Session, cap: CostCap) -> None:
        self._plan, self._session, self._cap = plan, session, cap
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
        try:
            for failures in count():
                attempt = await self._buy(order, rank, failures)
                if attempt.retry_in is None:
                    break
                await asyncio.sleep(attempt.retry_in)
        finally:
            self._being_bought.pop(order.key).set()
        # A filter's refusal is a reply too.
        return attempt.reply if attempt.reply and attempt.reply.refused else attempt.result()

    async def _buy(self, order: Order, rank: int, failures: int) -> Attempt:
        """One request: reserve its worst case, send it, store how it ended, and charge it."""
        attempt = Attempt(self._plan.backend.worst_case(order.call).cost)
        async with self._cap.reserved(attempt.worst_cost or 0.0, rank) as reservation, self._session.turn():
            if self._first_error:
                raise RuntimeError("the job is stopping")
            self._plan.writers[order.gap.place].add_sent(order.key, attempt.worst_cost)
            self._in_flight += 1
            self._all_landed.clear()
            try:
                await self._session.send_once(order.call, attempt, failures)
                self._store(order, attempt)
            finally:  # A request that Ctrl-C broke off is charged too.
                self._charge(attempt, reservation)
                self._in_flight -= 1
                if not self._in_flight:
                    self._all_landed.set()
        return attempt

    def _store(self, order: Order, attempt: Attempt) -> None:
        write = partial(store_attempt, self._plan.writers[order.gap.place], order.key, order.call, attempt)
        try:
            write()
        except OSError:
            self._spare_room.close()
            write()
            raise

    def _charge(self, attempt: Attempt, reservation: Reservation) -> None:
        usage = attempt.usage()
        self._plan.outcome.usage.add(usage)
        if attempt.reply and usage.cost and attempt.worst_cost is not None:
            # A cost that was computed follows from the prices, those of a cache included.
            is_computed = attempt.reply.body and not billed_cost(attempt.reply.body, None)
            by_tokens = self._plan.backend.price(usage.prompt_tokens, usage.completion_tokens)
            priced = usage.cost if is_computed else by_tokens
            allowed = min(priced or attempt.worst_cost, attempt.worst_cost)
            self._cap.learn(usage.cost, allowed, attempt.worst_cost)
        reservation.spent = None if usage.estimated_calls else usage.cost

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
        while True:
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
