"""A logged request of any known API as a chat request. What cannot be translated exactly is refused."""

from typing import Any

from polyroute.base.json_values import listed, mapping
from polyroute.chat import anthropic, langchain, responses, telemetry
from polyroute.chat.messages import ROLES, Message, NotReplayable, UnreadableChat, as_text, tool_call

KNOWN_SHAPES = (
    "polyroute reads the requests and messages of OpenAI's Chat and Responses APIs, Anthropic's Messages, "
    "OpenTelemetry and LangChain. Convert it to one of those, or name its texts, as in "
    "columns.question=NAME.PART and columns.system_prompt=NAME.PART"
)
_OTHER_ROLES = {"human": "user", "ai": "assistant", "gpt": "assistant"}
_THINKING_PARTS = ("thinking", "reasoning", "redacted_thinking")
_PARTS = ("text", "refusal", "image_url", "video_url", "audio_url", "input_audio", "file", *_THINKING_PARTS)
# The fields by which a request names what only its provider holds.
_PROVIDER_STATE = ("previous_response_id", "conversation", "prompt")


def is_message(item: Any) -> bool:
    """Whether something is a message of any known API."""
    item = mapping(item)
    role = item.get("role") or ("value" in item and item.get("from"))
    return role in (*ROLES, *_OTHER_ROLES) or langchain.is_message(item) or responses.is_call_item(item)


def _chat_call(call: Any) -> Any:
    """A tool call of LangChain's or of a span. The chat API's stays as it is, with its arguments as text."""
    call = mapping(call)
    if function := mapping(call.get("function")):
        return call | {"function": function | {"arguments": as_text(function.get("arguments") or "")}}
    if call.get("name"):
        return tool_call(call.get("id"), call["name"], call.get("args") or call.get("arguments"))
    if call.get("custom"):
        return call
    raise UnreadableChat(f"one of its tool calls names no tool. {KNOWN_SHAPES}")


def _checked_part(part: Any) -> Any:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    kind = mapping(part).get("type")
    is_text = isinstance(mapping(part).get("text"), str)
    if kind not in _PARTS or (kind == "text" and not is_text):
        raise UnreadableChat(f"a message has a part of the unknown type {kind!s:.40}. {KNOWN_SHAPES}")
    return part


def _checked(given: Message) -> Message:
    message = {"content": None, **given}
    role = message["role"] = _OTHER_ROLES.get(str(given.get("role")), given.get("role"))
    if role not in ROLES:
        fault = f"has the unknown role {role!s:.40}" if role else "has no 'role'"
        raise UnreadableChat(f"one of its messages {fault}. {KNOWN_SHAPES}")
    content = message["content"]
    if role == "tool" and isinstance(content, dict):
        message["content"] = as_text(content)
    elif isinstance(content, dict):
        raise UnreadableChat(f"a message's content is an object, and not a text. {KNOWN_SHAPES}")
    elif isinstance(content, list):
        message["content"] = list(map(_checked_part, content))
    if calls := listed(message.get("tool_calls")):
        message["tool_calls"] = list(map(_chat_call, calls))
    return message


def _translated(item: Message) -> list[Message]:
    if langchain.is_message(item):
        item = langchain.as_chat_message(item)
    elif item.get("from") and not item.get("role"):  # ShareGPT's.
        item = {"role": item["from"], "content": item.get("value")}
    if isinstance(item.get("parts"), list):
        return telemetry.from_genai(item)
    return anthropic.as_chat_messages(item) if anthropic.has_own_blocks(item) else [item]


def chat_messages(items: list[Any]) -> list[Message]:
    """Messages of any known API as the chat API's."""
    messages = [message for item in items for message in _translated(mapping(item))]
    messages = responses.as_chat_messages(messages)
    if held := next(filter(responses.is_providers_item, messages), None):
        raise NotReplayable(f"only the provider can read its item of the type {held['type']:.40}")
    return list(map(_checked, messages))


def _without_thinking(message: Message) -> Message:
    """An earlier turn's thinking is signed for one provider, and others refuse it."""
    if not isinstance(message["content"], list):
        return message
    parts = [part for part in message["content"] if part["type"] not in _THINKING_PARTS]
    return message | {"content": parts or None}


def _chat_tool(tool: Any) -> Any:
    tool = mapping(tool)
    if tool.get("input_schema") is not None:
        return anthropic.as_chat_tool(tool)
    if not (tool.get("type") or tool.get("function")):
        if not tool.get("name"):
            raise UnreadableChat(f"one of its tools has no name. {KNOWN_SHAPES}")
        tool = tool | {"type": "function"}
    return responses.as_chat_tool(tool)


def chat_request(request: dict[str, Any]) -> dict[str, Any]:
    """A request whose `messages`, tools and settings may each be in another API's form."""
    for name in _PROVIDER_STATE:
        if request.get(name) and (name != "prompt" or isinstance(request[name], dict)):
            raise NotReplayable(f"its {name} names earlier turns or a prompt that only the provider has")
    chat, items = anthropic.with_chat_settings(request), request["messages"]
    tools = [*listed(chat.get("tools")), *(i["content"] for i in items if langchain.is_tool_definition(i))]
    if tools:
        chat["tools"] = list(map(_chat_tool, tools))
    if chat.get("tool_choice"):
        chat["tool_choice"] = responses.as_chat_tool(chat["tool_choice"])
    messages = chat_messages([item for item in items if not langchain.is_tool_definition(item)])
    return chat | {"messages": list(map(_without_thinking, messages))}
