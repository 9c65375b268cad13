"""OpenAI's Responses API: its requests and replies translated to chat completions."""

from typing import Any

from polyroute.base.json_values import first_mapping, listed, mapping

RESPONSES = "responses"
# The fields that a chat request has too, with their names there.
_CHAT_NAMES = {
    "max_output_tokens": "max_tokens",
    **{name: name for name in ("model", "temperature", "top_p", "user", "safety_identifier", "polyroute")},
    **{name: name for name in ("service_tier", "prompt_cache_key", "tools", "tool_choice")},
}
_TEXT_PARTS = ("input_text", "output_text")


def input_items(request: dict[str, Any]) -> list[Any]:
    """A request's `input` as a list, where it may also be one string."""
    given = request.get("input")
    return given if isinstance(given, list) else [{"role": "user", "content": given}]


def as_chat_message(item: dict[str, Any]) -> dict[str, Any]:
    """A message of the Responses API as one of a chat. A chat message stays as it is."""
    if item.get("type") == "message":
        item = {"role": item.get("role"), "content": item.get("content")}
    if not isinstance(item.get("content"), list):
        return item
    parts = [
        {**part, "type": "text"} if mapping(part).get("type") in _TEXT_PARTS else part
        for part in item["content"]
    ]
    return {**item, "content": parts}


def _response_format(form: dict[str, Any]) -> dict[str, Any] | None:
    if form.get("type") == "json_schema":
        return {"type": "json_schema", "json_schema": {name: form[name] for name in form if name != "type"}}
    return form or None


def as_chat_request(request: dict[str, Any]) -> dict[str, Any]:
    """The chat request that a Responses request amounts to, not streamed.

    Tools and the items of tool calls are copied without translation.
    """
    messages = [as_chat_message(mapping(item)) for item in input_items(request)]
    if instructions := request.get("instructions"):
        messages.insert(0, {"role": "system", "content": instructions})
    text = mapping(request.get("text"))
    chat = {
        **{_CHAT_NAMES[name]: value for name, value in request.items() if name in _CHAT_NAMES},
        "messages": messages,
        "response_format": _response_format(mapping(text.get("format"))),
        "verbosity": text.get("verbosity"),
        "reasoning_effort": mapping(request.get("reasoning")).get("effort"),
    }
    if not chat.get("tools"):
        chat |= {"tools": None, "tool_choice": None}
    return {name: value for name, value in chat.items() if value is not None}


def as_completion(response: dict[str, Any]) -> dict[str, Any]:
    """A reply of the Responses API as a chat completion, with the first message of its output."""
    messages = [item for item in listed(response.get("output")) if mapping(item).get("type") == "message"]
    return {**response, "choices": [{"message": first_mapping(messages)}]}
