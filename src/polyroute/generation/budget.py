"""Holding a run's bill under a cap, by reserving each request's worst case before it is sent."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from polyroute.generation.ledger import SharedCap
from polyroute.money import Usage, dollars

__all__ = ["CapReached", "CostCap", "Usage", "dollars"]

# Until a reply has shown that the prices are right, no more than this share of the cap is in flight.
_FIRST_WAVE_SHARE = 0.1
# Seconds between looks at the ledger, while other jobs hold what is left.
_POLL = 0.05
log = logging.getLogger(__name__)


class CapReached(Exception):
    """The next request could pass the cap, and no reservation is left to come free."""

    def __init__(self, worst_cost: float) -> None:
        self.worst_cost = worst_cost


@dataclass(eq=False)
class Reservation:
    """One request's worst case at the model's prices, and what it turned out to cost: None if unknown."""

    worst_cost: float
    spent: float | None = 0.0


class CostCap:
    """What one job has spent and reserved, against its own cap and the `ledger` of its multirun."""

    def __init__(self, cap: float | None, ledger: SharedCap | None = None) -> None:
        self._cap, self._ledger = float("inf") if cap is None else cap, ledger
        self._first_wave = _FIRST_WAVE_SHARE * min(self._cap, ledger.cap if ledger else self._cap)
        self._reservations: list[Reservation] = []
        self._spent = 0.0
        # By what factor the bills exceed what the prices allow for. None before any reply.
        self._markup: float | None = None
        self._billed = self._allowed = self._most_over_worst = 0.0
        self._dearest_unpriced = 0.0
        self._waiting: list[int] = []
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def reserved(self, worst_cost: float, rank: int) -> AsyncIterator[Reservation]:
        """Holds a request's worst case for the block, once that fits. Raises `CapReached` if it never will.

        The lowest rank goes first, so that the last money finishes questions and does not start more.
        """
        self._waiting.append(rank)
        try:
            await self._wait_for_room(worst_cost, rank)
        finally:
            self._waiting.remove(rank)
            self._wake()
        self._reservations.append(reservation := Reservation(worst_cost))
        try:
            yield reservation
        finally:
            self._reservations.remove(reservation)
            self._spent += self._amount(worst_cost) if reservation.spent is None else reservation.spent
            self._wake()

    def learn(self, cost: float, allowed: float, worst_cost: float) -> None:
        """Note a reply's cost beside the most that the prices and limits allowed it, which may be wrong."""
        before = self._markup or 1
        if allowed:  # The sums keep one reply with odd token counts from ending the run.
            self._billed, self._allowed = self._billed + cost, self._allowed + allowed
            self._most_over_worst = max(self._most_over_worst, cost / worst_cost)
        self._markup = max(1, self._most_over_worst, self._billed / self._allowed if self._allowed else 1)
        if not allowed:  # No factor turns a price of 0 into this cost.
            self._dearest_unpriced = max(self._dearest_unpriced, cost)
        if before <= 1.1 < self._markup and self._first_wave < float("inf"):
            log.warning(
                "A call cost %.1f times what model.input_price, model.output_price and model.max_tokens "
                "allow, so the cap now reserves that much more. It is a guarantee only if those are right.",
                self._markup,
            )

    @property
    def committed(self) -> float:
        """What is spent, and what is reserved."""
        return self._spent + sum(self._amount(each.worst_cost) for each in self._reservations)

    def adjust(self, dollars: float) -> None:
        """Count spending that had no reservation, or with a negative amount, stop counting some."""
        self._spent = max(0.0, self._spent + dollars)
        self._wake()

    def close(self) -> None:
        if self._ledger:
            self._ledger.release(self._spent)

    def _amount(self, worst_cost: float) -> float:
        """What to hold for a request, given all that the bills have shown so far."""
        return max(worst_cost * (self._markup or 1), self._dearest_unpriced)

    async def _wait_for_room(self, worst_cost: float, rank: int) -> None:
        while True:
            amount, is_next = self._amount(worst_cost), rank == min(self._waiting)
            if is_next and self._fits(amount):
                return
            if is_next and not self._reservations and not self._others_may_free(amount):
                raise CapReached(amount)
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL if is_next and self._ledger else None):
                    await self._changed.wait()

    def _fits(self, amount: float) -> bool:
        committed = self.committed
        if (
            self._markup is None
            and self._reservations
            and committed - self._spent + amount > self._first_wave
        ):
            return False
        if committed + amount > self._cap:
            return False
        return not self._ledger or self._ledger.claim(committed, amount, bool(self._reservations))

    def _others_may_free(self, amount: float) -> bool:
        return bool(self._ledger and self._spent + amount <= self._cap and self._ledger.others_are_busy())

    def _wake(self) -> None:
        if self._waiting:
            self._changed.set()
            self._changed = asyncio.Event()
