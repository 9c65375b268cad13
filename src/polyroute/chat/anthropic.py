"""Anthropic's Messages API, translated to chat requests and completions."""

from typing import Any

from polyroute.base.json_values import listed, mapping
from polyroute.chat.messages import Message, assembled, image_part, tool_call, tool_result

_OWN_BLOCKS = ("tool_use", "tool_result", "image")
_TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_OWN_FIELDS = ("stop_sequences", "output_config", "output_format")
# The field of a block to which each kind of streamed delta adds.
_STREAMED_FIELDS = ("text", "thinking", "partial_json")


def has_own_blocks(message: Message) -> bool:
    return any(mapping(block).get("type") in _OWN_BLOCKS for block in listed(message.get("content")))


def _image(block: dict[str, Any]) -> dict[str, Any]:
    source = mapping(block.get("source"))
    if source.get("type") == "base64":
        return image_part(f"data:{source.get('media_type')};base64,{source.get('data')}")
    return image_part(source["url"]) if source.get("url") else block


def as_chat_messages(message: Message) -> list[Message]:
    parts, calls, results = [], [], []
    for block in map(mapping, message["content"]):
        kind = block.get("type")
        if kind == "tool_use":
            calls.append(tool_call(block.get("id"), block.get("name"), block.get("input")))
        elif kind == "tool_result":
            results.append(tool_result(block.get("tool_use_id"), block.get("content")))
        else:
            parts.append(_image(block) if kind == "image" else block)
    return assembled(message.get("role"), parts, calls, results)


def as_chat_tool(tool: dict[str, Any]) -> dict[str, Any]:
    function = {name: tool[name] for name in ("name", "description", "strict") if name in tool}
    return {"type": "function", "function": function | {"parameters": tool["input_schema"]}}


def with_chat_settings(request: dict[str, Any]) -> dict[str, Any]:
    """A request with Anthropic's own settings in the chat API's form. Any other stays as it is."""
    chat = {name: value for name, value in request.items() if name not in _OWN_FIELDS}
    if stop := request.get("stop_sequences"):
        chat["stop"] = stop
    output = mapping(request.get("output_config"))
    if effort := output.get("effort"):
        chat["reasoning_effort"] = effort
    if schema := mapping(output.get("format") or request.get("output_format")).get("schema"):
        form = {"name": "output", "schema": schema, "strict": True}
        chat["response_format"] = {"type": "json_schema", "json_schema": form}
    choice = mapping(request.get("tool_choice"))
    if choice.get("type") == "tool":
        chat["tool_choice"] = {"type": "function", "function": {"name": choice.get("name")}}
    elif plain_choice := _TOOL_CHOICES.get(str(choice.get("type"))):
        chat["tool_choice"] = plain_choice
    if choice.get("disable_parallel_tool_use"):
        chat["parallel_tool_calls"] = False
    return chat


def streamed_message(events: list[Any]) -> dict[str, Any]:
    """The reply that a stream's events amount to. One that never says why it stopped has failed."""
    reply: dict[str, Any] = {"role": "assistant"}
    blocks: dict[str, dict[str, Any]] = {}
    for event in map(mapping, events):
        reply |= mapping(event.get("message"))
        reply["usage"] = mapping(reply.get("usage")) | mapping(event.get("usage"))
        delta, index = mapping(event.get("delta")), str(event.get("index"))
        reply["stop_reason"] = delta.get("stop_reason") or reply.get("stop_reason")
        if block := mapping(event.get("content_block")):
            blocks[index] = dict(block)
        for name in _STREAMED_FIELDS:
            if name in delta and index in blocks:
                blocks[index][name] = f"{blocks[index].get(name, '')}{delta[name]}"
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = arguments
    return reply | {"content": list(blocks.values()), "stop_reason": reply["stop_reason"] or "error"}
