"""How `spending.limit` applies to the proxy's requests and audits, and which route is the cheapest."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, nullcontext
from pathlib import Path

from polyroute.backends.backend import RequestFailed
from polyroute.backends.endpoint import Endpoint
from polyroute.backends.meter import Attempt, Meter
from polyroute.base.errors import UserError
from polyroute.budget import IN_MEMORY, Budget, LimitReached, SharedLimit, sqlite_url
from polyroute.chat.calls import Call
from polyroute.money import Usage
from polyroute.records import Question, Response
from polyroute.routing.saved import RouterFile
from polyroute.serving.settings import Spending

_SECONDS = {"hour": 3600, "day": 86400}
_STATE_FILE = "state.db"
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
            if route in saved.routes_in_use and not needs:
                endpoint, strategy = endpoints[saved.route(route).model], saved.strategy(route)
                usage = endpoint.estimate(strategy.answering_call(_PROMPT, question))
                usage.add(endpoint.estimate(_PROMPT, strategy.calls - 1))
                self._expected[route] = saved.prices.get(route) or usage.cost or 0.0

    def add(self, responses: Mapping[str, Response]) -> None:
        for route, response in responses.items():
            if response.cost is not None:
                self._measured.setdefault(route, Usage()).add(Usage(calls=1, cost=response.cost))

    def cheapest(self) -> str:
        """The cheapest of the routes that have no prerequisite."""
        measured = {route: (usage.cost or 0.0) / usage.calls for route, usage in self._measured.items()}
        return min(self._expected, key=(self._expected | measured).__getitem__)


class Spender:
    """The proxy's budget. With a `root`, the proxies of that project share it, and it outlasts a restart."""

    def __init__(self, spending: Spending, root: Path | None = None) -> None:
        self._per, shared = spending.per, None
        if spending.limit is not None:
            url = sqlite_url(root / _STATE_FILE) if root else IN_MEMORY
            shared = SharedLimit(spending.limit, url, f"serve per {spending.per}", _SECONDS[spending.per])
        self.budget = Budget(shared=shared)
        # Held by a call whose worst case is more than the whole limit.
        self.one_at_a_time = asyncio.Lock()

    def has_room_for_audit(self, amount: float = 0.0) -> bool:
        return self.budget.committed() + amount < _AUDITS_SHARE * self.budget.limit

    def refusal(self, amount: float = 0.0) -> RequestFailed:
        failure = RequestFailed(f"This server has reached its spending limit per {self._per}.")
        failure.status, failure.retry_after = 429, self.budget.seconds_to_wait(amount) or 1.0
        return failure


class Account(Meter):
    """The meter of one client's request, or of its audit. A call that the limit refuses fails with a 429."""

    def __init__(self, spender: Spender, is_audit: bool = False) -> None:
        super().__init__(spender.budget)
        self.spender, self.is_audit = spender, is_audit
        # Whether it is served past the limit, under `spending.then=cheapest`.
        self.is_exempt = False
        # Whether the client limited the reply's tokens itself, and whether a call was refused.
        self.is_bounded = self.met_limit = False

    @asynccontextmanager
    async def reserving(self, attempt: Attempt) -> AsyncIterator[None]:
        try:
            async with self._allowed(attempt) if self.spender.budget.is_limited else nullcontext():
                yield
        except LimitReached as reached:
            self.met_limit = True
            raise self.spender.refusal(reached.worst_cost) from None

    @asynccontextmanager
    async def _allowed(self, attempt: Attempt) -> AsyncIterator[None]:
        budget, worst_cost = self.spender.budget, attempt.worst_cost or 0.0
        await budget.refresh()
        if self.is_exempt:
            with self._unreserved(attempt):
                yield
        elif self.is_audit and not self.spender.has_room_for_audit(worst_cost):
            raise LimitReached(worst_cost)
        elif worst_cost >= budget.limit and not self.is_bounded:  # It could never be reserved.
            async with self.spender.one_at_a_time:
                self._check_room(0.0)
                with self._unreserved(attempt):
                    yield
        else:
            self._check_room(worst_cost)
            async with super().reserving(attempt):
                yield

    def _check_room(self, amount: float) -> None:
        """Refuse at once what would not fit even if every call in flight were free."""
        if self.spender.budget.seconds_to_wait(amount) is not None:
            raise LimitReached(amount)

    @contextmanager
    def _unreserved(self, attempt: Attempt) -> Iterator[None]:
        try:
            yield
        finally:
            self.spender.budget.charge(attempt.usage().cost or 0.0)
