"""Under a spending limit, a request has a known worst case, or is given a token limit, or is refused.

What is known is listed, since providers keep adding fields that cost extra.
"""

from collections.abc import Collection, Iterator
from typing import Any

from polyroute.backends.remote import RemoteModel
from polyroute.backends.transport import CHAT
from polyroute.backends.worst_case import ANY_LIMIT, IMAGE_TYPES, parts, turns
from polyroute.base.json_values import listed, mapping
from polyroute.chat.calls import EMBEDDINGS
from polyroute.chat.responses import RESPONSES
from polyroute.money import list_price

# Fields that cost nothing, or only tokens that the worst case counts.
_KNOWN_FIELDS = {
    "model", "messages", "input", "prompt", "suffix", "instructions", "tools", "functions", "tool_choice",
    "function_call", "parallel_tool_calls", "response_format", "text", "prediction", "n", "best_of",
    "max_tokens", "max_completion_tokens", "max_output_tokens", "min_tokens", "stream", "stream_options",
    "stop", "stop_token_ids", "seed", "echo", "logprobs", "top_logprobs", "logit_bias", "temperature",
    "top_p", "top_k", "top_a", "min_p", "typical_p", "frequency_penalty", "presence_penalty",
    "repetition_penalty", "repeat_penalty", "reasoning", "reasoning_effort", "include_reasoning", "thinking",
    "enable_thinking", "chat_template_kwargs", "verbosity", "user", "safety_identifier", "metadata", "store",
    "include", "truncation", "usage", "prompt_cache_key", "prompt_cache_retention", "session_id",
    "keep_alive", "encoding_format", "dimensions", "input_type",
}  # fmt: skip
# Fields that are known to cost nothing with these values only.
_KNOWN_VALUES: dict[str, tuple[Any, ...]] = {
    "service_tier": ("auto", "default", "flex"),
    "modalities": (["text"],),
}
# The kinds of turns, parts and tools that are billed as the request's own text, or as an image.
_KNOWN_TYPES = (
    *(None, "message", "text", "input_text", "output_text", "refusal", "thinking", *IMAGE_TYPES),
    *("function", "function_call", "function_call_output"),
    *("custom", "custom_tool_call", "custom_tool_call_output"),
)
# None stands for the provider's own name.
_LIMIT_FIELD_BY_PATH = {CHAT: None, RESPONSES: "max_output_tokens", "completions": "max_tokens"}
_MOST_SAMPLES = 10_000


def _is_count(value: Any, most: float = 1e9) -> bool:
    return type(value) in (int, float) and 1 <= value <= most


def with_token_limit(endpoint: RemoteModel, body: dict[str, Any], path: str) -> dict[str, Any]:
    """The request with one token limit, under the name that its API heeds: its own, or else the model's."""
    if path not in _LIMIT_FIELD_BY_PATH:
        return body
    name = _LIMIT_FIELD_BY_PATH[path] or endpoint.provider.token_limit_field
    limits = [body[each] for each in (name, *ANY_LIMIT) if _is_count(body.get(each))]
    others = {each: value for each, value in body.items() if each not in ANY_LIMIT}
    return {**others, name: limits[0] if limits else endpoint.max_tokens}


def unknown_costs(
    endpoint: RemoteModel, body: dict[str, Any], path: str, allowed: Collection[str]
) -> list[str]:
    """The names of the fields, types and models in a request that its worst case does not cover."""
    found = [*_unknown_fields(endpoint, body), *_unknown_types(body), *_unknown_model(endpoint, body)]
    if path not in (*_LIMIT_FIELD_BY_PATH, EMBEDDINGS):  # It takes no token limit.
        found.append(path)
    return [name for name in dict.fromkeys(found) if name not in allowed]


def _unknown_fields(endpoint: RemoteModel, body: dict[str, Any]) -> Iterator[str]:
    configured = endpoint.provider.thinking_off | endpoint.switch | endpoint.extra_body
    for name, value in body.items():
        if name in ("n", "best_of"):
            is_known = _is_count(value, _MOST_SAMPLES)
        elif name == "prompt":  # As an object, it names a prompt that the provider has stored.
            is_known = not isinstance(value, dict)
        else:
            is_known = name in _KNOWN_FIELDS or value in _KNOWN_VALUES.get(name, ())
        if not (is_known or value is None or value is False or value == [] or value == configured.get(name)):
            yield name


def _unknown_types(body: dict[str, Any]) -> Iterator[str]:
    for turn in map(mapping, turns(body)):
        if turn.get("audio"):
            yield "audio"
        if "id" in turn and not turn.keys() & {"type", "role"}:
            yield "item_reference"
    inner = [part for turn in turns(body) for part in parts(turn)]
    for item in map(mapping, (*turns(body), *inner, *listed(body.get("tools")))):
        # Without that content, the provider looks the reasoning up.
        is_whole_reasoning = item.get("type") == "reasoning" and item.get("encrypted_content")
        if not (item.get("type") in _KNOWN_TYPES or is_whole_reasoning):
            yield str(item["type"])


def _unknown_model(endpoint: RemoteModel, body: dict[str, Any]) -> Iterator[str]:
    """An embedding model is counted at the endpoint's prices, so its own must be known to be no higher."""
    if (model := str(body.get("model"))) != endpoint.id:
        published = list_price(model, endpoint.provider.name, endpoint.address)
        published = published or list_price(model.removeprefix("openai/"), "openai")  # At a gateway.
        if not published or (published.price.input or 0) > (endpoint.input_price or 0):
            yield model
