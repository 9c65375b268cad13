"""LangChain's messages and results, as LangSmith and Langfuse log them, translated to the chat API's."""

from typing import Any

from polyroute.base.json_values import listed, mapping
from polyroute.chat.messages import Message

_ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool", "function": "function"}
_FROM_KWARGS = ("tool_calls", "function_call", "refusal")


def _fields(item: dict[str, Any]) -> dict[str, Any]:
    """A message's own fields, which `dumpd` puts under `kwargs` and `message_to_dict` under `data`."""
    return mapping(item.get("kwargs") if item.get("lc") else item.get("data")) or item


def _role(item: dict[str, Any]) -> str | None:
    """A message's role, by its type or by its class, such as `AIMessageChunk`."""
    own = _fields(item)
    kind = own.get("type") or (listed(item.get("id")) or [item.get("type")])[-1]
    name = str(kind).lower().removesuffix("chunk").removesuffix("message")
    return own.get("role") or _ROLES.get(name)


def is_message(item: dict[str, Any]) -> bool:
    if item.get("role"):
        return item.get("additional_kwargs") is not None
    own = _fields(item)
    return (own.get("content") is not None or bool(own.get("tool_calls"))) and isinstance(_role(item), str)


def as_chat_message(item: dict[str, Any]) -> Message:
    """A message with a role. Its content and its tool calls may still be in its provider's form."""
    own, role = _fields(item), _role(item)
    further = mapping(own.get("additional_kwargs"))
    message = {"role": role, "content": own.get("content")}
    message |= {name: value for name in _FROM_KWARGS if (value := further.get(name) or own.get(name))}
    if role == "tool" and own.get("tool_call_id"):
        message["tool_call_id"] = own["tool_call_id"]
    if role == "function":
        message["name"] = own.get("name")
    if message.get("tool_calls") and isinstance(message["content"], list):  # The calls are there too.
        parts = message["content"]
        message["content"] = [part for part in parts if mapping(part).get("type") != "tool_call"]
    return message


def is_tool_definition(item: Any) -> bool:
    """Whether a message is one that Langfuse's handler adds for each tool that the model is offered."""
    content = mapping(mapping(item).get("content"))
    is_tool = any(content.get(name) for name in ("function", "input_schema", "parameters"))
    return is_tool and item.get("role") == "tool" and not item.get("tool_call_id")


def with_details(item: dict[str, Any]) -> dict[str, Any]:
    """A reply's message, with the model, usage and finish reason where a completion has them."""
    own = _fields(item)
    details = mapping(own.get("response_metadata"))
    return {
        **as_chat_message(item),
        "model": details.get("model_name") or details.get("model"),
        "usage": own.get("usage_metadata") or details.get("token_usage") or details.get("usage"),
        "finish_reason": details.get("finish_reason") or details.get("stop_reason"),
    }


def first_generation(result: dict[str, Any]) -> dict[str, Any] | None:
    """The reply in an `LLMResult`, whose `generations` have one list for each prompt."""
    generation = result.get("generations")
    while isinstance(generation, list) and generation:
        generation = generation[0]
    generation = _fields(mapping(generation))
    if not (generation.get("message") or isinstance(generation.get("text"), str)):
        return None
    reply = with_details(mapping(generation.get("message")) or {"type": "ai", "content": generation["text"]})
    output = mapping(result.get("llm_output") or result.get("llmOutput"))
    reason = mapping(generation.get("generation_info")).get("finish_reason")
    beside = {"model": output.get("model_name"), "usage": output.get("token_usage"), "finish_reason": reason}
    return reply | {name: reply[name] or value for name, value in beside.items()}
