"""Prices and usage. `Prices.for_route` and `Price.of` are the one place that decides what a response costs.

A response costs the first of these that is known:

1. the price given to this command, with `prices=`;
2. the price that was given in that way when the router was trained;
3. the cost recorded with it: reported by the provider, logged, or computed when it was generated;
4. its model's own price: the one set for the model, or else its `list_price`.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field

from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.base.json_values import amount
from polyroute.records import Response
from polyroute.routes import Route, split_sample

log = logging.getLogger(__name__)

# What a cached prompt token costs beside a plain one, at OpenAI from GPT-5.6 and at Anthropic.
CACHE_READ_FACTOR, CACHE_WRITE_FACTOR = 0.1, 1.25
# No list price rises for a prompt of fewer tokens than this.
SHORTEST_LONG_PROMPT = 32_000
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Component):
    """Dollars per million prompt (`input`) and completion (`output`) tokens, or else dollars per `call`.

    Prompt tokens that are read from the provider's cache, or written to it, may have prices of their own.
    `is_preset` marks a model's own price, as opposed to one that the user gave with `prices=`.
    `tiers` are the prices of all of a call's tokens once its prompt is longer than so many, in rising order.
    """

    input: Dollars | None = None
    output: Dollars | None = None
    call: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    is_preset: bool = False
    tiers: "tuple[tuple[int, Price], ...] | None" = None

    @property
    def is_per_token(self) -> bool:
        return self.input is not None and self.output is not None

    @property
    def is_known(self) -> bool:
        return self.is_per_token or self.call is not None

    @property
    def is_given(self) -> bool:
        """Whether the user gave it, so that it outranks a response's recorded cost."""
        return self.is_known and not self.is_preset

    def for_prompt(self, tokens: float | None) -> "Price":
        """The tier that applies to a call with so many prompt tokens."""
        reached = [price for start, price in self.tiers or () if (tokens or 0) > start]
        return reached[-1] if reached else self

    def of(self, response: Response) -> float | None:
        """What a stored response costs, or None if that is unknown.

        A recorded cost of zero gives way to the model's price, so that a model that you run can have one.
        """
        if not response.calls:
            return 0.0
        tier = self.for_prompt((response.prompt_tokens or 0) / response.calls)
        priced = tier.of_tokens(response.prompt_tokens, response.completion_tokens)
        if priced is None and self.call is not None:
            priced = self.call * response.calls
        if priced is None:
            if self.is_given and response.cost is not None:
                _warn_of_uncounted_tokens(self)
            return response.cost
        return priced if self.is_given or not response.cost else response.cost

    def of_tokens(
        self, prompt: float | None, completion: float | None, read: float = 0, written: float = 0
    ) -> float | None:
        """The cost of these tokens. `read` and `written` are the prompt's tokens that used the cache."""
        if prompt is None or completion is None or self.input is None or self.output is None:
            return None
        read_price = self.input if self.cache_read is None else self.cache_read
        write_price = CACHE_WRITE_FACTOR * self.input if self.cache_write is None else self.cache_write
        plain = prompt - read - written
        return (
            plain * self.input + read * read_price + written * write_price + completion * self.output
        ) / 1e6

    def of_call(
        self, prompt: float | None, completion: float | None, read: float = 0, written: float = 0
    ) -> float | None:
        """The cost of one call: by its tokens if they are counted and priced, and else the price per call."""
        by_tokens = self.for_prompt(prompt).of_tokens(prompt, completion, read, written)
        return self.call if by_tokens is None else by_tokens

    def usage(self, prompt: int, completion: int, calls: int = 1) -> "Usage":
        """The usage of that many calls, each with these tokens."""
        cost = self.of_call(prompt, completion)
        return Usage(calls, calls * prompt, calls * completion, cost and calls * cost)

    def worst_case(self, prompt: int, completion: int) -> "Usage":
        """The usage of one call that writes its whole prompt to the cache, if that costs more."""
        tier = self.for_prompt(prompt)
        written = prompt if (tier.cache_write or 0) > (tier.input or 0) else 0
        return Usage(1, prompt, completion, self.of_call(prompt, completion, written=written))

    def updated(self, given: "Price") -> "Price":
        """This price with the parts that `given` sets. A price per call alone replaces those per token."""
        parts = given.model_dump(exclude_none=True, exclude={"is_preset"})
        if not parts:
            return self
        if parts.keys() == {"call"} and self.is_per_token:
            return Price(**parts)
        old_cache_prices = {"cache_read": None, "cache_write": None} if "input" in parts else {}
        old_tiers = {"tiers": None} if parts.keys() & {"input", "output"} else {}
        return self.replace(**(old_cache_prices | old_tiers | parts), is_preset=False)

    def describe(self) -> str:
        if self.is_per_token:
            rise = f", and more above {self.tiers[0][0]:,} prompt tokens" if self.tiers else ""
            return f"${self.input:g} in and ${self.output:g} out per million tokens{rise}"
        return "unknown" if self.call is None else f"${self.call:g} per call"


@cache
def _warn_of_uncounted_tokens(price: Price) -> None:
    log.warning(
        "Some responses have no token counts, so the given price of %s cannot apply, and they keep their "
        "recorded cost. A price per call applies to every response.",
        price.describe(),
    )


def price_names(route: Route) -> tuple[str, ...]:
    """The names under which a route may be priced, from the most general to the most exact."""
    full_name = f"{route.model}/{route.strategy}"
    return route.model, route.strategy, full_name, split_sample(route.name)[0], route.name


@dataclass(frozen=True)
class Prices:
    """Every price that a command knows.

    `given` are this command's, by the name of a model, a strategy or a route. `own` are the models' own, by
    model. `trained` are those that a router or a run was trained with, by route.
    """

    given: Mapping[str, Price] = field(default_factory=dict)
    own: Mapping[str, Price] = field(default_factory=dict)
    trained: Mapping[str, Price] = field(default_factory=dict)

    def for_route(self, route: Route) -> Price:
        """The route's price. Among the given ones, the most exact name wins."""
        trained = self.trained.get(route.name, Price())
        own = self.own.get(route.model, Price())
        price = own.replace(is_preset=True) if own.is_known and not trained.is_given else trained
        names = [name for name in price_names(route) if name in self.given]
        for name in names:
            price = price.updated(self.given[name])
        if names and not price.is_known:
            raise UserError(
                f"The price of {names[-1]} is incomplete. Give both prices per million tokens, as in "
                f'"prices={{{names[-1]}:{{input:2,output:8}}}}", or one number of dollars per call.'
            )
        return price


class ListPrice(NamedTuple):
    """A published price, and the entry of genai-prices that it comes from."""

    price: Price
    entry: str

    def __str__(self) -> str:
        return f"{self.price.describe()}, the list price of {self.entry} in genai-prices"


@cache
def list_price(model_id: str, provider: str | None = None, base_url: str | None = None) -> ListPrice | None:
    """A model's published price, from the data that ships with genai-prices. Nothing is downloaded.

    It is the price of the provider that the URL or the name identifies. At any other server, such as a
    gateway, it is the price of the model's maker, or OpenRouter's for an id of the form `maker/model`.
    """
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    clues = (
        (None, None, base_url),
        (None, provider, None),
        (None, "openrouter", None) if "/" in model_id else (model_id.lower(), None, None),
    )
    for clue in clues:
        try:
            seller = snapshot.find_provider(*clue)
        except LookupError:
            continue
        model = seller.find_model(model_id.lower(), all_providers=snapshot.providers)
        if model is None:
            return None
        # Some providers charge less at night. A cap must hold at any hour, so the dearest one counts.
        today = datetime.now(UTC)
        by_hour = [_token_price(model.get_prices(today.replace(hour=hour))) for hour in range(24)]
        price = max(by_hour, key=lambda each: each.output or 0)
        if "embed" in model.id and price.output is None:
            price = price.replace(output=0.0)
        return ListPrice(price, f"{model.id} at {seller.name}") if price.is_known else None
    return None


def _token_price(listed: Any) -> Price:
    """A price of genai-prices as ours. There, each kind of token has a number, or a `base` and `tiers`."""
    rates = {kind: rate for kind in _TOKEN_KINDS if (rate := vars(listed).get(f"{kind}_mtok")) is not None}

    def from_start(start: int) -> Price:
        parts: dict[str, Any] = {}
        for kind, rate in rates.items():
            reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
            parts[kind] = float(reached[-1] if reached else getattr(rate, "base", rate))
        return Price(**parts, is_preset=True)

    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())})
    return from_start(0).replace(tiers=tuple((start, from_start(start)) for start in starts) or None)


@dataclass
class Usage:
    """A running total. A figure becomes None, unknown, once one part of it is.

    `estimated_calls` got no reply, or one without usage. Each counts at the most that it can have cost, and
    `estimated_cost` is their part of `cost`. The tokens are those of the replies that arrived.
    """

    calls: int = 0
    prompt_tokens: int | None = 0
    completion_tokens: int | None = 0
    cost: float | None = 0.0
    estimated_calls: int = 0
    estimated_cost: float = 0.0

    @classmethod
    def of(cls, responses: "Iterable[Response | Usage]") -> Self:
        usage = cls()
        for response in responses:
            usage.add(response)
        return usage

    @classmethod
    def billed(cls, response: Response | None, worst_cost: float | None) -> Self:
        """The usage of one request, from its reply. It costs `worst_cost` if no reply says otherwise."""
        usage = cls(calls=1, cost=None) if response is None else cls.of([response])
        usage.cost = amount(usage.cost)
        if usage.cost is None and worst_cost is not None:
            usage.cost, usage.estimated_cost = worst_cost, worst_cost
            usage.estimated_calls = usage.calls
        return usage

    @property
    def tokens(self) -> int | None:
        if self.prompt_tokens is None or self.completion_tokens is None:
            return None
        return self.prompt_tokens + self.completion_tokens

    def add(self, part: "Response | Usage") -> None:
        self.calls += part.calls
        for name in ("prompt_tokens", "completion_tokens", "cost"):
            total, value = getattr(self, name), getattr(part, name)
            setattr(self, name, None if total is None or value is None else total + value)
        if isinstance(part, Usage):
            self.estimated_calls += part.estimated_calls
            self.estimated_cost += part.estimated_cost

    def __str__(self) -> str:
        is_counted = self.tokens or (self.tokens == 0 and not self.estimated_calls)
        tokens = f"{self.prompt_tokens:,} in, {self.completion_tokens:,} out" if is_counted else "unknown"
        text = f"{self.calls:,} calls; tokens: {tokens}; cost: {dollars(self.cost)}"
        if self.cost and self.estimated_cost:
            text += (
                f", of which {dollars(self.estimated_cost)} is estimated: the worst case of "
                f"{self.estimated_calls:,} calls with no reply or no usage"
            )
        return text


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.4f}"


def estimate_text(live: Usage, batch_cost: float | None) -> str:
    """An estimate at the live prices and, where that is less, at those of batches."""
    if live.cost and batch_cost and batch_cost < live.cost:
        return f"{live} live, or {dollars(batch_cost)} with provider.batch=true, if the model has batches"
    return str(live)
