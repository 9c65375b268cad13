"""The body of every request that the proxy sends upstream."""

from enum import Enum, auto
from typing import Any

from polyroute.backends.endpoint import Endpoint
from polyroute.chat.calls import LIMIT_FIELDS, Call
from polyroute.chat.requests import ChatRequest
from polyroute.generation.as_is import AsIs
from polyroute.generation.strategies import Strategy
from polyroute.serving.triage import Routable

_STREAM_FIELDS = ("stream", "stream_options")


class Adds(Enum):
    """Which of the model's settings are added where a request has none of its own."""

    # For a request that is passed through.
    NOTHING = auto()
    # For an `as_is` route: the thinking switch and `extra_body`, with which that route was measured.
    EXTRAS = auto()
    # The same, with the fields renamed or left out as the provider requires.
    EXTRAS_IN_PROVIDERS_TERMS = auto()
    # For a route with a prompt template of its own: the token limit and the sampling too.
    EVERYTHING = auto()


def upstream_body(endpoint: Endpoint, fields: dict[str, Any], adds: Adds = Adds.NOTHING) -> dict[str, Any]:
    """The request with these fields, addressed to the endpoint's model."""
    if adds is Adds.EVERYTHING:
        return endpoint.body(fields["messages"], fields)
    extras = {} if adds is Adds.NOTHING else endpoint.switch | endpoint.extra_body
    body = {**extras, **fields, "model": endpoint.id}
    if "messages" in body:
        body = _with_providers_limit(endpoint, body)
    if adds is Adds.EXTRAS_IN_PROVIDERS_TERMS:
        return endpoint.body(body["messages"], {"max_tokens": None, "temperature": None, **body})
    return body


def _with_providers_limit(endpoint: Endpoint, body: dict[str, Any]) -> dict[str, Any]:
    """A chat request with its token limit under the one name that the provider knows, as in `generate`."""
    limits = [body[name] for name in LIMIT_FIELDS if body.get(name) is not None]
    others = {name: value for name, value in body.items() if name not in LIMIT_FIELDS}
    return {**others, endpoint.provider.token_limit_field: limits[-1]} if limits else body


def route_body(
    endpoint: Endpoint, strategy: Strategy, call: Call, routable: Routable, may_stream: bool
) -> dict[str, Any]:
    """The request for one call of a route.

    With `may_stream`, an `as_is` route streams if the client does, and any other route always streams.
    """
    chat = routable.chat
    if not isinstance(strategy, AsIs):
        fields = _template_fields(endpoint, call, chat)
        if may_stream:
            fields |= {"stream": True, "stream_options": {"include_usage": True}}
        return upstream_body(endpoint, fields, Adds.EVERYTHING)
    fields = chat.body | _as_is_fields(strategy, call, chat)
    needs_providers_terms = chat.twin_of or not endpoint.takes_temperature
    adds = Adds.EXTRAS_IN_PROVIDERS_TERMS if needs_providers_terms else Adds.EXTRAS
    body = upstream_body(endpoint, fields, adds)
    left_out = {name for name, value in strategy.settings.items() if value is None and body.get(name) is None}
    if not may_stream:
        left_out.update(_STREAM_FIELDS)
    return {name: value for name, value in body.items() if name not in left_out}


def _as_is_fields(strategy: AsIs, call: Call, chat: ChatRequest) -> dict[str, Any]:
    """What an `as_is` route changes about the client's request: only what the user set in its training."""
    fields = {**strategy.settings, **_seed(call, chat)} if call.sample > 1 else dict(strategy.settings)
    if call.top_logprobs:
        fields |= {"logprobs": True, "top_logprobs": call.top_logprobs}
    return fields


def _template_fields(endpoint: Endpoint, call: Call, chat: ChatRequest) -> dict[str, Any]:
    """The route's own messages with the client's settings. What the call needs outranks those settings."""
    fields = chat.settings() | endpoint.call_fields(call) | _seed(call, chat)
    if not chat.wants_json:
        fields.pop("response_format", None)
    return {**fields, "messages": list(call.messages)}


def _seed(call: Call, chat: ChatRequest) -> dict[str, int]:
    """The client's seed, changed for each further sample, since one seed would make them all the same."""
    return {} if chat.seed is None else {"seed": chat.seed + call.sample - 1}
