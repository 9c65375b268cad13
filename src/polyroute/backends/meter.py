"""Counting every request that may be billed, whether or not it is answered."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from polyroute.budget import Budget
from polyroute.chat.calls import Reply
from polyroute.money import Usage

if TYPE_CHECKING:
    from polyroute.backends.remote import RemoteModel


@dataclass
class Attempt:
    """One request for a call. If it never ends, as after a timeout, it counts at `worst_cost`."""

    worst_cost: float | None = None
    # For a retry, the seconds to wait before it is sent.
    delay: float = 0.0
    was_sent: bool = False
    has_ended: bool = False
    # The reply that was billed, usable or not, and what its tokens cost at the model's prices.
    reply: Reply | None = None
    token_cost: float | None = None
    # Why it did not answer the call.
    error: Exception | None = None

    def end(self, billed: Reply | None = None) -> None:
        """Note that the request has ended. It was free, unless a reply is given."""
        self.has_ended, self.reply = True, billed

    def usage(self) -> Usage:
        if self.reply:
            return self.reply.usage(self.worst_cost)
        if self.was_sent and not self.has_ended:
            return Usage.billed(None, self.worst_cost)
        return Usage()


class Meter:
    """The usage of one caller's requests. With a `budget`, each of them is reserved before it is sent.

    A meter `within` another counts a part of that one's requests, and uses its budget.
    """

    def __init__(
        self, budget: Budget | None = None, rank: int | None = None, within: "Meter | None" = None
    ) -> None:
        self.usage, self.was_sent = Usage(), False
        self._budget, self._rank, self._within = budget, rank, within

    def countable(self, endpoint: "RemoteModel", body: dict[str, Any], path: str) -> dict[str, Any]:
        """The body to send, with any change that is needed to count its cost."""
        return self._within.countable(endpoint, body, path) if self._within else body

    @asynccontextmanager
    async def counting(
        self, attempt: Attempt, turn: AbstractAsyncContextManager[object] | None = None
    ) -> AsyncIterator[None]:
        """Wraps one request, which first waits for room in the budget and then for its `turn`."""
        async with self.reserving(attempt), turn or nullcontext():
            with self.sending(attempt):
                yield

    @asynccontextmanager
    async def reserving(self, attempt: Attempt) -> AsyncIterator[None]:
        """Holds the attempt's worst case for the block, then settles it. Raises `LimitReached`."""
        budget = self._budget
        if budget is None or not budget.is_limited:
            async with self._within.reserving(attempt) if self._within else nullcontext():
                yield
            return
        reservation = await budget.reserve(attempt.worst_cost or 0.0, self._rank)
        try:
            yield
        finally:
            usage = attempt.usage()
            if attempt.reply and usage.cost:
                budget.learn(usage.cost, reservation.worst_cost, attempt.token_cost)
            budget.settle(reservation, None if usage.estimated_calls else usage.cost)

    @contextmanager
    def sending(self, attempt: Attempt) -> Iterator[None]:
        """Wraps the time for which the request is in flight."""
        with self._within.sending(attempt) if self._within else nullcontext():
            self.was_sent = attempt.was_sent = True
            try:
                yield
            finally:
                self.usage.add(attempt.usage())
