"""A remote model as plain data: its settings, the request body for a call, and what a reply costs."""

import re
from functools import cached_property
from typing import Any

from pydantic import Field, NonNegativeFloat

from polyroute.backends.backend import Backend
from polyroute.backends.provider import Provider
from polyroute.backends.worst_case import most_input_tokens, most_output_tokens
from polyroute.base.errors import UserError
from polyroute.base.json_values import mapping
from polyroute.chat.calls import LIMIT_FIELDS, Call, Reply
from polyroute.chat.usage import billed_cost, cached_token_counts, token_counts
from polyroute.money import (
    CACHE_READ_FACTOR,
    CACHE_WRITE_FACTOR,
    SHORTEST_LONG_PROMPT,
    Price,
    Usage,
    list_price,
)


class RemoteModel(Backend):
    """The settings of a model behind an OpenAI-compatible API. Nothing here touches the network.

    `ids` lists the model's id at each provider, for config to choose from. Without `adds_limit`, a request
    that has no token limit is sent without one. Without `keeps_tier`, a request's `service_tier` is left
    out, since the model's prices are those of the standard tier. Neither changes a call's key.
    """

    provider: Provider
    ids: dict[str, str] = {}
    thinking: bool | None = None
    top_p: float | None = Field(default=None, gt=0, le=1)
    seed: int | None = None
    extra_body: dict[str, Any] = {}
    cache_read_price: NonNegativeFloat | None = None
    cache_write_price: NonNegativeFloat | None = None
    adds_limit: bool = True
    keeps_tier: bool = True

    @property
    def capacity(self) -> int:
        return self.provider.concurrency

    @property
    def switch(self) -> dict[str, Any]:
        """The fields that turn thinking on or off in a request."""
        if self.thinking and self._matches(self.provider.no_thinking_on):
            return {}
        return {True: self.provider.thinking_on, False: self.provider.thinking_off, None: {}}[self.thinking]

    @property
    def _switch_in_keys(self) -> dict[str, Any]:
        """The switch as stored calls spell it. Claude's from 4.7 are keyed with the type `adaptive`."""
        if self.thinking and self.provider.name == "anthropic" and not self.takes_temperature:
            return self.provider.thinking_on | {"thinking": {"type": "adaptive"}}
        return self.switch

    @property
    def address(self) -> str:
        return self.provider.base_url

    @property
    def takes_temperature(self) -> bool:
        return not self._matches(self.provider.no_temperature)

    def _matches(self, pattern: str | None) -> bool:
        return bool(pattern and re.search(pattern, self.id))

    @cached_property
    def tariff(self) -> Price:
        """The model's prices. Cached tokens count in full, unless the discount for this model is known."""
        read, write = self.cache_read_price, self.cache_write_price
        if self.input_price and self._matches(self.provider.priced_cache):
            read = CACHE_READ_FACTOR * self.input_price if read is None else read
            write = CACHE_WRITE_FACTOR * self.input_price if write is None else write
        return Price(
            input=self.input_price,
            output=self.output_price,
            call=self.call_price,
            cache_read=read,
            cache_write=write,
        )

    def _tariff_for(self, prompt_tokens: int | None) -> Price:
        """The prices for a prompt of this length. A model at its list price has that price's tiers too."""
        if (prompt_tokens or 0) < SHORTEST_LONG_PROMPT:  # The list is slow to load.
            return self.tariff
        own = list_price(self.id, self.provider.name, self.address)
        for listed in (own, list_price(self.ids.get("openrouter", ""), "openrouter")):
            if listed and (listed.price.input, listed.price.output) == (self.input_price, self.output_price):
                return self.tariff.replace(tiers=listed.price.tiers)
        return self.tariff

    def check(self) -> None:
        self.provider.key()
        if self.thinking is False and self._matches(self.provider.always_thinks):
            raise UserError(f"{self.id} cannot stop thinking. Add model.thinking=null.")

    def settings(self) -> dict[str, Any]:
        optional = self.model_dump(include={"thinking", "top_p", "seed", "extra_body"}, exclude_defaults=True)
        shaping = {
            "switch": self._switch_in_keys,
            "hosts": self.provider.hosts,
            "quantizations": self.provider.quantizations,
        }
        return {**super().settings(), **optional, **{name: value for name, value in shaping.items() if value}}

    def body(self, messages: list[dict[str, Any]], overrides: dict[str, Any]) -> dict[str, Any]:
        """A request body with the provider's own field names. Only `extra_body` is sent as it was written."""
        sampling = {name: getattr(self, name) for name in ("max_tokens", "temperature", "top_p", "seed")}
        if not self.adds_limit:
            del sampling["max_tokens"]
        if (role := self.provider.developer_role) != "developer":
            messages = [
                each | {"role": role} if each.get("role") == "developer" else each for each in messages
            ]
        own = {"model": self.id, "messages": messages, **sampling, "logprobs": self.logprobs or None}
        body = {**self._adapted(own), **self.switch, **self.extra_body, **self._adapted(overrides)}
        return {name: value for name, value in body.items() if value is not None}

    def _adapted(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields with the provider's name for the token limit, less the sampling that it refuses."""
        refused = () if self.takes_temperature else ("temperature", "top_p")
        return {
            self.provider.token_limit_field if name in LIMIT_FIELDS else name: value
            for name, value in fields.items()
            if name not in refused
        }

    def request(self, call: Call) -> dict[str, Any]:
        """The body that is sent for a call."""
        return self.provider.with_hosts(self.body(list(call.messages), self.call_fields(call)))

    def reply_limit(self, call: Call) -> int:
        return most_output_tokens(self.body([], self.call_fields(call)), self.max_tokens)

    def worst_case(self, call: Call) -> Usage:
        return self.worst_case_of(self.request(call))

    def worst_case_of(self, request: dict[str, Any], writes: bool = True) -> Usage:
        """The most that a request's body can use. One that `writes` nothing asks for embeddings."""
        output = most_output_tokens(request, self.max_tokens) if writes else 0
        prompt = most_input_tokens(request)
        return self._tariff_for(prompt).worst_case(prompt, output)

    def token_cost(self, body: dict[str, Any]) -> float | None:
        """A reply's tokens at the model's prices."""
        prompt, completion = token_counts(body)
        if completion == 0:  # Only the reply's text shows whether that was counted.
            completion = Reply(body).read().completion_tokens
        return self._tariff_for(prompt).of_call(prompt, completion, *cached_token_counts(body))

    def cost(self, body: dict[str, Any]) -> float | None:
        """What a reply's body was billed, or None if it does not show that."""
        cost = billed_cost(body, self.token_cost(body))
        is_free = not self.tariff.is_known and mapping(body.get("usage")).get("cost") == 0
        return 0.0 if cost is None and is_free else cost

    def call_fields(self, call: Call) -> dict[str, Any]:
        """The fields of the request body that depend on the call."""
        fields: dict[str, Any] = {}
        if self.seed is not None:  # Under one seed, every sample would be the same.
            fields["seed"] = self.seed + call.sample - 1
        if call.top_logprobs:
            fields |= {"logprobs": True, "top_logprobs": call.top_logprobs}
        # Thinking counts against a limit too. An application's own limit is among the call's fields.
        thinks = self.thinking or self._matches(self.provider.always_thinks)
        if call.max_tokens and not (thinks or call.fields.keys() & LIMIT_FIELDS):
            fields["max_tokens"] = min(call.max_tokens, self.max_tokens)
            if self.thinking is None and self._matches(self.provider.thinks_by_default):
                fields |= self.provider.thinking_off
        fields |= call.fields
        if not self.keeps_tier:
            fields.pop("service_tier", None)
        return fields
