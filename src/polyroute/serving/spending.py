"""Holding what the proxy spends in an hour or a day to a limit, by reserving each call's worst case."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass

from polyroute.backends.backend import RequestFailed
from polyroute.backends.endpoint import Endpoint
from polyroute.backends.meter import Attempt, Meter
from polyroute.base.errors import UserError
from polyroute.chat.calls import Call
from polyroute.generation.budget import CapReached, CostCap
from polyroute.money import Usage
from polyroute.records import Question, Response
from polyroute.routing.saved import RouterFile
from polyroute.serving.settings import Spending

_SECONDS = {"hour": 3600, "day": 86400}
_BUCKET_SECONDS = 10
# Audits leave the rest of the limit to live requests.
_AUDITS_SHARE = 0.9
# A prompt of a usual length, to compare routes' prices by.
_PROMPT = Call.of("x" * 800)


def check_prices(endpoints: Mapping[str, Endpoint]) -> None:
    for endpoint in endpoints.values():
        if endpoint.price(0, 0) is None:
            key = "model" if len(endpoints) == 1 else "+models.NAME"
            raise UserError(
                f"spending.limit needs the prices of {endpoint.name}, in dollars per million tokens. Set "
                f"{key}.input_price and {key}.output_price."
            )


class RouteCosts:
    """Each route's mean cost: as measured live, else as measured in training, else as its prices suggest."""

    def __init__(self, saved: RouterFile, endpoints: Mapping[str, Endpoint]) -> None:
        self._measured: dict[str, Usage] = {}
        self._expected: dict[str, float] = {}
        question = Question(_PROMPT.text, "en", saved.trained_on["tasks"][0])
        for route, needs in zip(saved.routes, saved.needs, strict=True):
            if route in saved.team and not needs:
                endpoint, strategy = endpoints[saved.route(route).model], saved.strategy(route)
                usage = endpoint.estimate(strategy.answering_call(_PROMPT, question))
                usage.add(endpoint.estimate(_PROMPT, strategy.calls - 1))
                self._expected[route] = saved.prices.get(route) or usage.cost or 0.0

    def add(self, responses: Mapping[str, Response]) -> None:
        for route, response in responses.items():
            if response.cost is not None:
                self._measured.setdefault(route, Usage()).add(Usage(calls=1, cost=response.cost))

    def cheapest(self) -> str:
        """Of the routes that need no other."""
        measured = {route: (usage.cost or 0.0) / usage.calls for route, usage in self._measured.items()}
        return min(self._expected, key=(self._expected | measured).__getitem__)


@dataclass
class _Bucket:
    start: float
    cost: float = 0.0


class SpendingWindow:
    """The cost of the last hour or day. Work that reserves nothing counts at `first_guess` until it ends."""

    def __init__(
        self, spending: Spending, first_guess: float = 0.0, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.limit, self._per = spending.limit, spending.per
        self._first_guess, self._clock = first_guess, clock
        self._buckets: deque[_Bucket] = deque()
        self._spent, self._in_progress = 0.0, 0
        self._cap, self._arrivals, self._alone = CostCap(spending.limit), itertools.count(), asyncio.Lock()

    def seconds_to_wait(self, amount: float = 0.0) -> float | None:
        """None while there is room for an amount; else how long until there may be."""
        if self.limit is None:
            return None
        self._forget_the_past()
        if self._spent + self._in_progress * self._first_guess + amount < self.limit:
            return None
        left, wait = self._spent + amount, 1.0
        for bucket in self._buckets:
            if left < self.limit:
                break
            left, wait = left - bucket.cost, bucket.start + _SECONDS[self._per] - self._clock()
        return wait

    def has_room_for_audit(self, amount: float = 0.0) -> bool:
        self._forget_the_past()
        return self.limit is None or self._cap.committed + amount < _AUDITS_SHARE * self.limit

    def refusal(self, amount: float = 0.0) -> RequestFailed:
        failure = RequestFailed(f"This server has reached its spending limit per {self._per}.")
        failure.status, failure.retry_after = 429, self.seconds_to_wait(amount) or 1.0
        return failure

    @contextmanager
    def request(self, meter: Meter) -> Iterator[None]:
        """Counts work that reserves nothing, by what its meter shows at the end."""
        self._in_progress += 1
        try:
            yield
        finally:
            self._in_progress -= 1
            self._cap.adjust(meter.usage.cost or 0.0)
            self._add(meter.usage.cost)

    @asynccontextmanager
    async def reserved(self, worst_cost: float, meter: Meter) -> AsyncIterator[None]:
        """Holds a call's worst case once that fits, and then counts its meter. Raises `CapReached`."""
        if self.seconds_to_wait(worst_cost) is not None:
            raise CapReached(worst_cost)
        async with self._cap.reserved(worst_cost, next(self._arrivals)) as reservation:
            try:
                yield
            finally:
                reservation.spent = cost = meter.usage.cost or 0.0
                if cost and not meter.usage.estimated_calls:
                    self._cap.learn(cost, worst_cost, worst_cost)
                self._add(cost)

    @asynccontextmanager
    async def alone(self, meter: Meter) -> AsyncIterator[None]:
        """For calls that no limit this small could reserve: one at a time, until it is spent."""
        async with self._alone:
            if self.seconds_to_wait() is not None:
                raise CapReached(0.0)
            with self.request(meter):
                yield

    def _add(self, cost: float | None) -> None:
        if self.limit is None or not cost:
            return
        now = self._clock()
        if not self._buckets or now - self._buckets[-1].start >= _BUCKET_SECONDS:
            self._buckets.append(_Bucket(now))
        self._buckets[-1].cost += cost
        self._spent += cost

    def _forget_the_past(self) -> None:
        while self._buckets and self._buckets[0].start + _SECONDS[self._per] <= self._clock():
            cost = self._buckets.popleft().cost
            self._spent -= cost
            self._cap.adjust(-cost)


class Account(Meter):
    """What one request has used, or its audit, and how the spending limit applies to its calls."""

    def __init__(self, window: SpendingWindow, is_audit: bool = False) -> None:
        super().__init__()
        self.window, self.is_audit = window, is_audit
        self.is_exempt = False
        # Whether the client limited the reply's tokens itself, and whether a call was refused.
        self.is_bounded = self.met_limit = False

    @asynccontextmanager
    async def allowed(self, worst_cost: float, meter: Meter) -> AsyncIterator[None]:
        """Holds room for one call, whose cost `meter` will show. Raises `RequestFailed` if there is none."""
        window = self.window
        try:
            if window.limit is None or self.is_exempt:
                with window.request(meter):
                    yield
            elif self.is_audit and not window.has_room_for_audit(worst_cost):
                raise CapReached(worst_cost)
            elif worst_cost >= window.limit and not self.is_bounded:
                async with window.alone(meter):
                    yield
            else:
                async with window.reserved(worst_cost, meter):
                    yield
        except CapReached as reached:
            self.met_limit = True
            raise window.refusal(reached.worst_cost) from None


class CallMeter(Meter):
    """The usage of one call's attempts, each made only if its account allows it."""

    def __init__(self, account: Account) -> None:
        super().__init__()
        self._account = account
        self.was_sent = False

    @asynccontextmanager
    async def attempt(
        self, worst_case: Usage | None = None, turn: AbstractAsyncContextManager[object] | None = None
    ) -> AsyncIterator[Attempt]:
        own, worst_cost = Meter(), (worst_case.cost if worst_case else None) or 0.0
        try:
            async with self._account.allowed(worst_cost, own), own.attempt(worst_case, turn) as attempt:
                self.was_sent = True
                yield attempt
        finally:
            self.usage.add(own.usage)
            self._account.usage.add(own.usage)
