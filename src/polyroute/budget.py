"""Keeping a bill under a limit: reserve each request's worst case before it is sent, then settle its cost.

Jobs, sweeps, batches and the proxy all use `Budget`.
"""

import asyncio
import itertools
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from polyroute.base.errors import UserError

if TYPE_CHECKING:
    from polyroute.base.ledger import Claim, Ledger

IN_MEMORY = "sqlite://"
# Until a reply has shown that the prices are right, no more than this share of the limit is in flight.
_FIRST_WAVE_SHARE = 0.1
# Seconds between looks at the database while other processes hold what is left, and at other times.
_POLL_SECONDS, _REFRESH_SECONDS = 0.05, 2
_MARKUP_WORTH_A_WARNING = 1.1
# Under a limit with a time window, each reply halves the weight of those before it.
_KEPT_WEIGHT = 0.5
# For how long two dear replies in a row are taken to show that the prices are wrong.
_WRONG_PRICES_SECONDS = 600
log = logging.getLogger(__name__)


def sqlite_url(path: Path) -> str:
    """The SQLAlchemy URL of a SQLite file."""
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path.resolve())).render_as_string()


@dataclass(frozen=True)
class SharedLimit:
    """Dollars that all budgets of this `name` in the database at `url` may spend together.

    With a `window`, the limit applies to any span of that many seconds. `timeout` is how long to wait for
    the database.
    """

    dollars: float
    url: str = field(repr=False)  # It may hold a password.
    name: str = "total"
    window: float | None = None
    timeout: float = 60


class LimitReached(Exception):
    """A request could pass the limit, and no reservation is left to come free."""

    def __init__(self, worst_cost: float) -> None:
        self.worst_cost = worst_cost


@dataclass(eq=False, slots=True)
class Reservation:
    """Money set aside for one request. `worst_cost` is the most that the model's prices allow it to cost."""

    worst_cost: float
    amount: float


class _Markup:
    """How far the bills exceed what the model's prices and token limit allow, which may be set too low.

    A job keeps the highest `factor` that it has seen. A proxy runs for ever, so there it `falls` again.
    """

    def __init__(self, falls: bool, clock: Callable[[], float]) -> None:
        self.factor, self.has_seen_a_bill = 1.0, False
        self._falls, self._clock = falls, clock
        self._billed = self._expected = self._most_over_worst = self._dearest_unpriced = 0.0
        self._last_factor = self._repeated_factor = 1.0
        self._seen_at = -math.inf

    def applied_to(self, worst_cost: float) -> float:
        return max(worst_cost * self.factor, self._dearest_unpriced)

    def least_for(self, worst_cost: float) -> float:
        """What a request reserves if it goes alone. So a single dear reply cannot lock everybody out."""
        if not self._falls:
            return self.applied_to(worst_cost)
        is_recent = self._clock() < self._seen_at + _WRONG_PRICES_SECONDS
        return min(self.applied_to(worst_cost), worst_cost * (self._repeated_factor if is_recent else 1.0))

    def add(self, cost: float, expected: float, worst_cost: float) -> None:
        self.has_seen_a_bill, self._seen_at = True, self._clock()
        kept = _KEPT_WEIGHT if self._falls else 1.0
        self._dearest_unpriced *= kept
        if not expected:  # No factor turns a price of 0 into this cost.
            self._dearest_unpriced = max(self._dearest_unpriced, cost)
            return
        # Sums are compared, so that one reply with odd token counts does not end the run.
        self._billed = kept * self._billed + cost
        self._expected = kept * self._expected + expected
        self._most_over_worst = max(kept * self._most_over_worst, cost / worst_cost)
        self.factor = max(1.0, self._most_over_worst, self._billed / self._expected)
        self._repeated_factor = max(1.0, min(self._last_factor, cost / expected))
        self._last_factor = cost / expected


class Budget:
    """What one process may spend: at most its own `limit`, and at most what is left of a `shared` one.

    Only a shared limit touches a database. The coroutines do so in a thread, while `try_reserve`, `hold` and
    `close` block. Call `close` at the end, to give back what was not spent.
    """

    def __init__(
        self,
        limit: float | None = None,
        shared: SharedLimit | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.shared = shared
        self._own_limit = math.inf if limit is None else limit
        self._shared_limit = shared.dollars if shared else math.inf
        # The lower of the two. It is infinite if there is none.
        self.limit = min(self._own_limit, self._shared_limit)
        self._ledger = _open_ledger(shared, clock) if shared else None
        self._clock = clock
        # None while the ledger is being changed, since what was claimed may be given back.
        self._claim: Claim | None = None
        self._ledger_lock = asyncio.Lock()
        self._markup = _Markup(falls=bool(shared and shared.window), clock=clock)
        self._has_warned = False
        self._reservations: set[Reservation] = set()
        self._spent = self._reserved = 0.0
        self._arrivals = itertools.count()
        self._waiting_ranks: list[int] = []
        self._changed = asyncio.Event()
        self._renewal: asyncio.Task[None] | None = None

    @property
    def is_limited(self) -> bool:
        return self.limit < math.inf

    async def reserve(self, worst_cost: float, rank: int | None = None) -> Reservation:
        """Wait until a request's worst case fits, and reserve it. Raises `LimitReached` if it never will.

        The lowest rank goes first, so that a job's last money finishes questions and does not start more.
        Without ranks, requests go in the order of their arrival.
        """
        rank = next(self._arrivals) if rank is None else rank
        self._waiting_ranks.append(rank)
        try:
            while True:
                changed = self._changed
                if reservation := await self._reserve_if_next(worst_cost, rank):
                    break
                must_poll = self._ledger and rank == min(self._waiting_ranks)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS if must_poll else None):
                        await changed.wait()
        finally:
            self._waiting_ranks.remove(rank)
            self._wake()
        self._renew_soon()
        return reservation

    def try_reserve(self, worst_cost: float) -> Reservation | None:
        """Reserve a request's worst case if it fits now."""
        amount = self._markup.applied_to(worst_cost)
        if self._ledger and self._fits_own_limit(amount) and not self._is_claimed(amount):
            self._claim = None
            self._claim = self._ledger.claim(self._spent, self._reserved, amount)
        return self._take(worst_cost, amount)

    def settle(self, reservation: Reservation, cost: float | None) -> None:
        """Replace a reservation by what its request cost. An unknown cost counts as the worst case."""
        self._reservations.remove(reservation)
        self._reserved = self._reserved - reservation.amount if self._reservations else 0.0
        self._spend(self._markup.least_for(reservation.worst_cost) if cost is None else cost)

    def charge(self, cost: float) -> None:
        """Count what was spent without a reservation."""
        self._spend(cost)
        self._renew_soon()

    def learn(self, cost: float, worst_cost: float, expected: float | None = None) -> None:
        """Reserve more from now on if the provider billed more than the model's prices allow.

        `expected` is what the reply's tokens cost at those prices, if that is known.
        """
        if not self.is_limited:
            return
        markup, before = self._markup, self._markup.factor
        markup.add(cost, min(expected or worst_cost, worst_cost), worst_cost)
        if markup.factor != before or not worst_cost:
            for each in self._reservations:
                each.amount = markup.applied_to(each.worst_cost)
            self._reserved = sum(each.amount for each in self._reservations)
        if markup.factor > _MARKUP_WORTH_A_WARNING and not self._has_warned:
            self._has_warned = True
            log.warning(
                "A call cost %.1f times what model.input_price, model.output_price and model.max_tokens "
                "allow, so the cap now reserves that much more. It is a guarantee only if those are right.",
                markup.factor,
            )

    def hold(self, name: str, dollars: float) -> None:
        """Count an amount that outlives this process against the shared limit, as for pending batches.

        It replaces the last amount of that name, and takes the place of this budget's open reservations.
        """
        if self._ledger:
            self._ledger.hold(name, dollars)
        self._reservations.clear()
        self._reserved = 0.0

    async def refresh(self) -> None:
        """Look at the other processes' spending, unless that was done a moment ago."""
        if self._ledger and self._clock() >= self._ledger.read_at + _REFRESH_SECONDS:
            await self._ledger.database.in_thread(self._read_if_stale)

    def committed(self) -> float:
        """What is spent and reserved: by all processes if the limit is shared, as far as this one knows."""
        others = self._ledger.others.final + self._ledger.others.in_flight if self._ledger else 0.0
        return others + self._spent + self._reserved

    def seconds_to_wait(self, amount: float = 0.0) -> float | None:
        """How long until the shared limit's window has room for an amount. None if it has, or may soon."""
        if not self._ledger:
            return None
        excess = self._ledger.others.final + self._spent + amount - self._shared_limit
        return None if excess < 0 else max(1.0, self._ledger.seconds_until_free(excess))

    def close(self) -> None:
        """Write down what was spent. A reservation that is still open stays counted."""
        if self._renewal:
            self._renewal.cancel()
            self._renewal = None
        if self._ledger:
            self._claim = None
            self._ledger.renew(self._spent, self._reserved)
            self._ledger.database.close()

    async def aclose(self) -> None:
        """Like `close`, but it only warns if the database does not answer. The claim stays counted then."""
        if self._renewal:
            self._renewal.cancel()
        if self._ledger:
            await self._renew(self._ledger)
            self._ledger.database.close()

    def _read_if_stale(self) -> None:
        """Many requests may have queued a look, and the first serves them all."""
        if self._ledger and self._clock() >= self._ledger.read_at + _REFRESH_SECONDS:
            self._ledger.read()

    async def _reserve_if_next(self, worst_cost: float, rank: int) -> Reservation | None:
        if rank != min(self._waiting_ranks):
            return None
        amount = self._markup.applied_to(worst_cost)
        is_first_wave = bool(self._reservations) and not self._markup.has_seen_a_bill
        if is_first_wave and self._reserved + amount > _FIRST_WAVE_SHARE * self.limit:
            return None
        was_alone, least = not self._reservations, self._markup.least_for(worst_cost)
        reservation = await self._claim_and_take(worst_cost, amount)
        if not reservation and was_alone and least < amount:
            reservation = await self._claim_and_take(worst_cost, least)
        if not reservation and was_alone and not (self._reservations or self._others_may_free(least)):
            raise LimitReached(least)
        return reservation

    async def _claim_and_take(self, worst_cost: float, amount: float) -> Reservation | None:
        if self._ledger and self._fits_own_limit(amount) and not self._is_claimed(amount):
            async with self._ledger_lock:
                self._claim = None
                claim = partial(self._ledger.claim, self._spent, self._reserved, amount)
                self._claim = await self._ledger.database.in_thread(claim)
                self._renew_soon()
        return self._take(worst_cost, amount)

    def _take(self, worst_cost: float, amount: float) -> Reservation | None:
        if not self._fits_own_limit(amount) or (self._ledger and not self._is_claimed(amount)):
            return None
        self._reservations.add(reservation := Reservation(worst_cost, amount))
        self._reserved += amount
        return reservation

    def _fits_own_limit(self, amount: float) -> bool:
        return self._spent + self._reserved + amount <= self._own_limit

    def _is_claimed(self, amount: float) -> bool:
        if self._claim is None or self._clock() >= self._claim.ends_at:
            return False
        return self._spent + (self._reserved + amount) <= self._claim.total

    def _others_may_free(self, amount: float) -> bool:
        """Whether the amount would fit if the living processes gave back all that they have claimed."""
        if not self._ledger or not self._fits_own_limit(amount):
            return False
        others = self._ledger.others
        return others.in_flight > 0 and others.final + self._spent + amount <= self._shared_limit

    def _spend(self, cost: float) -> None:
        self._spent += cost
        self._wake()

    def _wake(self) -> None:
        if self._waiting_ranks:
            self._changed.set()
            self._changed = asyncio.Event()

    def _renew_soon(self) -> None:
        if self._ledger and (self._renewal is None or self._renewal.done()):
            self._renewal = asyncio.create_task(self._keep_renewing(self._ledger))

    async def _keep_renewing(self, ledger: "Ledger") -> None:
        """Show the other processes that this one lives while it has reservations, and then what it spent."""
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            if await self._renew(ledger) == (self._spent, 0):
                return

    async def _renew(self, ledger: "Ledger") -> tuple[float, float] | None:
        """Write down what is spent and reserved, and return those. None if the database failed."""
        async with self._ledger_lock:
            self._claim, figures = None, (self._spent, self._reserved)
            try:
                await ledger.database.in_thread(partial(ledger.renew, *figures))
            except UserError as error:  # The claim stays counted meanwhile.
                log.warning("%s", error)
                return None
        return figures


def _open_ledger(shared: SharedLimit, clock: Callable[[], float]) -> "Ledger":
    from polyroute.base.ledger import Ledger

    return Ledger(shared.url, shared.name, shared.dollars, shared.window, clock, shared.timeout)
