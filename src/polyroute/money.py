"""Prices, usage and what a reply cost. A cost is reported by the provider, or computed from a price."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from pydantic import Field

from polyroute.base.components import Component
from polyroute.base.json_values import amount
from polyroute.records import Response
from polyroute.routes import Route, split_sample

# What a cached prompt token costs beside a plain one, at OpenAI from GPT-5.6 and at Anthropic.
CACHE_READ_FACTOR, CACHE_WRITE_FACTOR = 0.1, 1.25


class Price(Component):
    """Dollars per million prompt (`input`) and completion (`output`) tokens, and dollars per call.

    A price that `is_preset` comes from a model's file, and not from the user's command.
    """

    input: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    output: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    call: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    is_preset: bool = False

    def of(self, response: Response) -> float | None:
        """A response's cost: the reported one, else a given price, else the computed one, else a preset.

        A cost of zero gives way to the next, so that a model that you run yourself can be given a price.
        """
        if not response.calls:
            return 0.0
        by_tokens = self.of_tokens(response.prompt_tokens, response.completion_tokens)
        by_calls = None if self.call is None else self.call * response.calls
        if response.cost_is_computed and not self.is_preset:
            ranked = by_tokens, by_calls, response.cost
        else:
            ranked = response.cost, by_tokens, by_calls
        known = [cost for cost in ranked if cost is not None]
        return next(filter(None, known), 0.0) if known else None

    def of_tokens(self, prompt: int | None, completion: int | None) -> float | None:
        return Tariff(self.input, self.output).of(prompt, completion)


class Tariff(NamedTuple):
    """What a provider charges for a model: dollars per million tokens, or else per call.

    Prompt tokens that are read from its cache, or written to it, may have prices of their own.
    """

    input: float | None
    output: float | None
    call: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None

    def of(
        self, prompt: float | None, completion: float | None, read: float = 0, written: float = 0
    ) -> float | None:
        """The cost of one call with these tokens. `read` and `written` are among those of the prompt."""
        if prompt is None or completion is None or self.input is None or self.output is None:
            return self.call
        read_price = self.input if self.cache_read is None else self.cache_read
        write_price = CACHE_WRITE_FACTOR * self.input if self.cache_write is None else self.cache_write
        plain = prompt - read - written
        return (
            plain * self.input + read * read_price + written * write_price + completion * self.output
        ) / 1e6

    def usage(self, prompt: int, completion: int, calls: int = 1) -> "Usage":
        """That many calls, each with these tokens."""
        cost = self.of(prompt, completion)
        return Usage(calls, calls * prompt, calls * completion, cost and calls * cost)

    def worst_case(self, prompt: int, completion: int) -> "Usage":
        """One call with these tokens, which writes its whole prompt to the cache if that costs more."""
        written = prompt if (self.cache_write or 0) > (self.input or 0) else 0
        return Usage(1, prompt, completion, self.of(prompt, completion, written=written))


def price_names(route: Route) -> tuple[str, ...]:
    """The names under which a route may be priced, from the most general to the most exact."""
    full_name = f"{route.model}/{route.strategy}"
    return route.model, route.strategy, full_name, split_sample(route.name)[0], route.name


@dataclass(frozen=True)
class Prices:
    """The prices given `by_name` of a model, a strategy or a route, and each model's own in `presets`."""

    by_name: Mapping[str, Price] = field(default_factory=dict)
    presets: Mapping[str, Price] = field(default_factory=dict)

    def for_route(self, route: Route) -> Price:
        """The more exact name wins, and its price per call replaces a more general one per token."""
        price = self.presets[route.model].replace(is_preset=True) if route.model in self.presets else Price()
        for name in price_names(route):
            given = self.by_name.get(name, Price()).model_dump(exclude_defaults=True)
            if given.keys() == {"call"} and price.of_tokens(0, 0) is not None:
                price = Price(**given)
            elif given:
                price = price.replace(**{"is_preset": False, **given})
        return price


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
        return f"{live} live, or {dollars(batch_cost)} with provider.batch=true"
    return str(live)
