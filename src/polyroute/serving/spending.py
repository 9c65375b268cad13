"""Holding what the proxy spends in an hour or a day to a limit."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from polyroute.backends.endpoint import Endpoint
from polyroute.backends.meter import Meter
from polyroute.base.errors import UserError
from polyroute.calls import Call
from polyroute.records import Question
from polyroute.routing.saved import RouterFile
from polyroute.serving.settings import Spending

_SECONDS = {"hour": 3600, "day": 86400}
_BUCKET_SECONDS = 10
# A prompt of a usual length, to compare routes' prices by.
_PROMPT = Call.of("x" * 800)


def expected_costs(saved: RouterFile, endpoints: Mapping[str, Endpoint]) -> dict[str, float]:
    """What each route is likely to cost at the endpoints' prices, of those that need no other route."""
    costs, question = {}, Question(_PROMPT.text, "en", saved.trained_on["tasks"][0])
    for route, needs in zip(saved.routes, saved.needs, strict=True):
        endpoint, strategy = endpoints[saved.route(route).model], saved.strategy(route)
        answering = endpoint.estimate(strategy.answering_call(_PROMPT, question))
        answering.add(endpoint.estimate(_PROMPT, strategy.calls - 1))
        if answering.cost is None:
            key = "model" if len(endpoints) == 1 else "+models.NAME"
            raise UserError(
                f"spending.limit needs the prices of {endpoint.name}, in dollars per million tokens. Set "
                f"{key}.input_price and {key}.output_price."
            )
        if not needs:
            costs[route] = answering.cost
    return costs


def cheapest_route(saved: RouterFile, expected: Mapping[str, float]) -> str:
    """The cheapest at today's prices; among equals, the one that cost least in training."""
    return min(expected, key=lambda route: (expected[route], saved.prices.get(route) or 0))


@dataclass
class _Bucket:
    start: float
    cost: float = 0.0
    requests: int = 0


class SpendingWindow:
    """The cost of the last hour or day. A request in progress counts at the mean, or at `first_guess`."""

    def __init__(
        self, spending: Spending, first_guess: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._limit, self._window = spending.limit, _SECONDS[spending.per]
        self._first_guess, self._clock = first_guess, clock
        self._buckets: deque[_Bucket] = deque()
        self._spent, self._requests, self._in_progress = 0.0, 0, 0

    def seconds_to_wait(self) -> float | None:
        """None while there is room for a request; else how long until there may be."""
        if self._limit is None:
            return None
        self._forget_the_past()
        mean = self._spent / self._requests if self._requests else self._first_guess
        if self._spent + self._in_progress * mean < self._limit:
            return None
        left, wait = self._spent, 1.0
        for bucket in self._buckets:
            if left < self._limit:
                break
            left, wait = left - bucket.cost, bucket.start + self._window - self._clock()
        return wait

    @contextmanager
    def request(self, meter: Meter) -> Iterator[None]:
        """Counts a request while it is served, and then what its meter shows."""
        self._in_progress += 1
        try:
            yield
        finally:
            self._in_progress -= 1
            if self._limit is not None and meter.usage.cost:
                self._add(meter.usage.cost)

    def _add(self, cost: float) -> None:
        now = self._clock()
        if not self._buckets or now - self._buckets[-1].start >= _BUCKET_SECONDS:
            self._buckets.append(_Bucket(now))
        self._buckets[-1].cost += cost
        self._buckets[-1].requests += 1
        self._spent, self._requests = self._spent + cost, self._requests + 1

    def _forget_the_past(self) -> None:
        while self._buckets and self._buckets[0].start + self._window <= self._clock():
            old = self._buckets.popleft()
            self._spent, self._requests = self._spent - old.cost, self._requests - old.requests
