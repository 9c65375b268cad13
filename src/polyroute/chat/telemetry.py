"""The messages in spans, translated to the chat API's: OpenTelemetry's GenAI ones, and OpenInference's."""

from typing import Any

from polyroute.base.json_values import listed, mapping
from polyroute.chat.messages import Message, assembled, image_part, tool_call, tool_result


def _content_part(part: dict[str, Any]) -> dict[str, Any]:
    """One of a GenAI message's `parts`. One of an unknown kind stays as it is, and is then refused."""
    kind, content = part.get("type"), part.get("content", part.get("text"))
    if kind == "text":
        return {"type": "text", "text": content}
    if kind == "reasoning":
        return {"type": "thinking", "thinking": content}
    if kind == "uri" and part.get("modality") == "image":
        return image_part(part.get("uri"))
    if kind == "blob" and part.get("modality") == "image":
        return image_part(f"data:{part.get('mime_type')};base64,{content}")
    return part


def from_genai(message: Message) -> list[Message]:
    parts, calls, results = [], [], []
    for part in map(mapping, message["parts"]):
        if part.get("type") == "tool_call":
            calls.append(tool_call(part.get("id"), part.get("name"), part.get("arguments")))
        elif part.get("type") == "tool_call_response":
            results.append(tool_result(part.get("id"), part.get("response", part.get("result"))))
        else:
            parts.append(_content_part(part))
    return assembled(message.get("role"), parts, calls, results)


def _openinference_part(item: Any) -> dict[str, Any]:
    part = mapping(mapping(item).get("message_content"))
    url = mapping(mapping(part.get("image")).get("image")).get("url")
    return image_part(url) if url else _content_part(part)


def from_openinference(item: Any) -> Message:
    """One of `llm.input_messages` or `llm.output_messages`, with objects in place of its dotted keys."""
    own = mapping(mapping(item).get("message"))
    message = {name: own[name] for name in ("role", "content", "name", "tool_call_id") if own.get(name)}
    if parts := listed(own.get("contents")):
        message["content"] = list(map(_openinference_part, parts))
    if calls := listed(own.get("tool_calls")):
        message["tool_calls"] = [{"type": "function", **mapping(mapping(c).get("tool_call"))} for c in calls]
    if name := own.get("function_call_name"):
        message["function_call"] = {"name": name, "arguments": own.get("function_call_arguments_json")}
    return {"content": None} | message
