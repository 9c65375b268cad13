"""How `spending.limit` applies to the proxy's requests and audits, and which route is the cheapest."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from polyroute.backends.backend import RequestFailed
from polyroute.backends.endpoint import Endpoint
from polyroute.backends.meter import Attempt, Meter
from polyroute.backends.remote import RemoteModel
from polyroute.base.errors import UserError
from polyroute.base.json_values import mapping
from polyroute.budget import Budget, LimitReached, SharedLimit
from polyroute.chat.calls import Call
from polyroute.chat.responses import RESPONSES
from polyroute.money import Usage
from polyroute.records import Question, Response
from polyroute.routing.saved import RouterFile
from polyroute.serving.bounds import unknown_costs, with_token_limit
from polyroute.serving.settings import Spending

log = logging.getLogger(__name__)
_SECONDS = {"hour": 3600, "day": 86400}
_DATABASE_TIMEOUT_SECONDS = 10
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
    """The proxy's budget, which it shares with all the proxies that use the database at `url`."""

    def __init__(self, spending: Spending, url: str) -> None:
        self.settings, shared = spending, None
        if spending.limit is not None:
            name, window = f"serve per {spending.per}", _SECONDS[spending.per]
            shared = SharedLimit(spending.limit, url, name, window, _DATABASE_TIMEOUT_SECONDS)
        self.budget = Budget(shared=shared)

    def has_room_for_audit(self, amount: float = 0.0) -> bool:
        return self.budget.committed() + amount < _AUDITS_SHARE * self.budget.limit

    def refusal(self, amount: float) -> RequestFailed:
        message = f"This server has reached its spending limit per {self.settings.per}."
        if amount > self.budget.limit > 0:
            message = "This request could cost more than the whole spending limit. Lower max_tokens."
        return _failure(429, message, self.budget.seconds_to_wait(amount) or 1.0)


def _failure(status: int, message: str, retry_after: float | None = None) -> RequestFailed:
    failure = RequestFailed(message)
    failure.status, failure.retry_after = status, retry_after
    return failure


class Account(Meter):
    """The meter of one client's request, or of its audit. Every call that the proxy makes passes it."""

    def __init__(self, spender: Spender, is_audit: bool = False) -> None:
        super().__init__(spender.budget)
        self.spender, self.is_audit = spender, is_audit
        # Whether it is served past the limit, under `spending.then=cheapest`.
        self.is_exempt = False
        # The error with which the limit last refused one of its calls.
        self.refusal: RequestFailed | None = None

    @property
    def met_limit(self) -> bool:
        return self.refusal is not None

    def countable(self, endpoint: RemoteModel, body: dict[str, Any], path: str) -> dict[str, Any]:
        """The body asks for a stream's usage. Under a limit, it has a known worst case or is refused."""
        if self.spender.budget.is_limited:
            body = with_token_limit(endpoint, body, path)
            unknown = unknown_costs(endpoint, body, path, self.spender.settings.allow)
            if unknown and not self.is_exempt:
                self.refusal = _failure(
                    400,
                    f"This server has a spending limit, and cannot tell beforehand what a request with "
                    f"{', '.join(unknown)} costs. Leave that out, or have it listed in spending.allow.",
                )
                raise self.refusal
        if body.get("stream") and path != RESPONSES:  # Its streams always end with their usage.
            return {**body, "stream_options": {**mapping(body.get("stream_options")), "include_usage": True}}
        return body

    @asynccontextmanager
    async def reserving(self, attempt: Attempt) -> AsyncIterator[None]:
        budget = self.spender.budget
        if self.is_exempt:
            try:
                yield
            finally:
                budget.charge(attempt.usage().cost or 0.0)
            return
        if self.refusal and self.refusal.status == 503:  # A stuck database is waited for only once.
            raise self.refusal
        async with AsyncExitStack() as stack:
            try:
                await budget.refresh()
                self._check_room(attempt.worst_cost or 0.0)
                await stack.enter_async_context(super().reserving(attempt))
            except LimitReached as reached:
                self.refusal = self.spender.refusal(reached.worst_cost)
                raise self.refusal from None
            except UserError as problem:
                log.warning("%s", problem)
                self.refusal = _failure(503, "This server cannot check its spending limit just now.", 1)
                raise self.refusal from None
            yield

    def _check_room(self, amount: float) -> None:
        """Refuse at once what would not fit even if every call in flight were free."""
        is_audit_too_dear = self.is_audit and not self.spender.has_room_for_audit(amount)
        if is_audit_too_dear or self.spender.budget.seconds_to_wait(amount) is not None:
            raise LimitReached(amount)
