"""Counting every request that may be billed, whether or not it is answered."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass

from polyroute.chat.calls import Reply
from polyroute.money import Usage


@dataclass
class Attempt:
    """One request for a call. One that never ends, as after a timeout, counts at `worst_cost`."""

    worst_cost: float | None
    has_ended: bool = False
    # The reply that was billed, usable or not.
    reply: Reply | None = None
    # Why it did not answer the call, and the seconds after which to try again, if at all.
    error: Exception | None = None
    retry_in: float | None = None

    def answered(self, reply: Reply) -> Reply:
        self.has_ended, self.reply = True, reply
        return reply

    def failed(self, paid: Reply | None = None) -> None:
        """End it without an answer. It was free, unless a reply is given."""
        self.has_ended, self.reply = True, paid

    def result(self) -> Reply:
        if self.error:
            raise self.error
        assert self.reply is not None
        return self.reply

    def usage(self) -> Usage:
        if self.reply:
            return self.reply.usage(self.worst_cost)
        return Usage() if self.has_ended else Usage.billed(None, self.worst_cost)


class Meter:
    """The usage of all the requests that pass through it."""

    def __init__(self) -> None:
        self.usage = Usage()

    @asynccontextmanager
    async def attempt(
        self, worst_case: Usage | None = None, turn: AbstractAsyncContextManager[object] | None = None
    ) -> AsyncIterator[Attempt]:
        """Wraps one request, from when it gets its `turn`. `worst_case` is the most it can use, if known."""
        async with turn or nullcontext():
            attempt = Attempt(worst_case.cost if worst_case else None)
            try:
                yield attempt
            finally:
                self.usage.add(attempt.usage())
