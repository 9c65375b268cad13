"""The fields of a chat request that may be stored, recorded and replayed.

A logged request may hold keys, tokens, cookies and addresses at any depth and under any name, so only the
fields that are listed here are kept.
"""

from collections.abc import Mapping
from typing import Any

import orjson

# A shape lists an object's allowed fields, each with its own shape. It applies to each item of a list.
# `_WHOLE` keeps a value as it is, since it is the application's text or schema. `_PLAIN` keeps no object.
_WHOLE: Any = None
_PLAIN: dict[str, Any] = {}


def _plain(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, _PLAIN)


def _whole(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, _WHOLE)


_CACHING = {"cache_control": _plain("type", "ttl")}
_FUNCTION = _plain("name", "description", "strict") | _whole("parameters", "format")
_TOOL = _plain("type") | {"function": _FUNCTION, "custom": _FUNCTION} | _CACHING
_CALLED = _plain("name") | _whole("arguments", "input")
_TOOL_CALL = {
    **_plain("id", "type", "index"),
    "function": _CALLED,
    "custom": _CALLED,
    "extra_content": {"google": _plain("thought_signature")},
}
_PART = {
    **_plain("type", "text", "refusal", "signature", "data", "annotations", "logprobs"),
    **_whole("thinking"),
    **dict.fromkeys(("image_url", "video_url", "audio_url"), _plain("url", "detail", "format")),
    "input_audio": _plain("data", "format"),
    "file": _plain("file_data", "file_id", "filename", "format"),
    **_CACHING,
}
_MESSAGE = {
    **_plain("role", "name", "tool_call_id", "refusal", "prefix", "reasoning", "reasoning_content"),
    **_whole("reasoning_details", "thinking_blocks", "annotations"),
    "content": _PART,
    "tool_calls": _TOOL_CALL,
    "function_call": _CALLED,
    "audio": _plain("id"),
    **_CACHING,
}
_REQUEST = {
    "messages": _MESSAGE,
    "tools": _TOOL,
    "functions": _FUNCTION,
    "response_format": _plain("type", "name", "description", "strict") | _whole("schema", "json_schema"),
    # OpenAI's settings.
    **_plain("temperature", "top_p", "seed", "n", "stop", "presence_penalty", "frequency_penalty"),
    **_plain("max_tokens", "max_completion_tokens", "logprobs", "top_logprobs", "parallel_tool_calls"),
    **_plain("reasoning_effort", "verbosity", "modalities", "service_tier"),
    **_plain("prompt_cache_key", "prompt_cache_retention"),
    **_whole("tool_choice", "function_call", "logit_bias", "prediction"),
    "prompt_cache_options": _plain("mode", "ttl"),
    "web_search_options": _plain("search_context_size") | _whole("user_location"),
    "audio": _plain("voice", "format"),
    # Those of vLLM, llama.cpp, OpenRouter and others.
    **_plain("top_k", "min_p", "top_a", "typical_p", "repetition_penalty", "repeat_penalty", "min_tokens"),
    **_plain("length_penalty", "stop_token_ids", "ignore_eos", "enable_thinking", "thinking_budget"),
    **_plain("add_generation_prompt", "continue_final_message", "include_reasoning", "random_seed"),
    **_plain("guided_regex", "guided_choice", "guided_grammar", "grammar"),
    **_whole("guided_json", "json_schema", "structured_outputs"),
    "reasoning": _plain("effort", "max_tokens", "exclude", "enabled", "summary"),
    "thinking": _plain("type", "budget_tokens"),
    "chat_template_kwargs": _plain("thinking", "enable_thinking", "reasoning_effort", "thinking_budget"),
    **_CACHING,
}
# These say who asks or how the reply travels. They are never stored, and not worth a mention.
_ENVELOPE = (
    *("model", "stream", "stream_options", "user", "safety_identifier", "metadata", "store", "polyroute"),
)
_OWN_TOOLS = ("function", "custom")


def _kept(value: Any, shape: Any, path: str, dropped: set[str]) -> Any:
    if shape is _WHOLE:
        return value
    if isinstance(value, list | tuple):
        return [_kept(item, shape, path, dropped) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, part in value.items():
        if name in shape:
            kept[name] = _kept(part, shape[name], f"{path}{name}.", dropped)
        elif part is not None:
            dropped.add(f"{path}{name}")
    return kept


def _is_hosted(tool: Any) -> bool:
    """Whether the provider runs a tool, such as an MCP server or a search, with the application's access."""
    return isinstance(tool, dict) and tool.get("type", "function") not in _OWN_TOOLS


def allowed(request: Mapping[str, Any]) -> tuple[dict[str, Any], set[str]]:
    """A request with only its allowed fields, and the dotted names of those that were dropped."""
    asked = {name: value for name, value in request.items() if name not in _ENVELOPE}
    dropped: set[str] = set()
    tools = asked.get("tools")
    if isinstance(tools, list) and any(map(_is_hosted, tools)):
        dropped = {f"tools of type {tool['type']}" for tool in tools if _is_hosted(tool)}
        asked["tools"] = [tool for tool in tools if not _is_hosted(tool)]
        if not asked["tools"]:
            for name in ("tools", "tool_choice", "parallel_tool_calls"):
                asked.pop(name, None)
    return _kept(asked, _REQUEST, "", dropped), dropped


def allowed_text(request: str | None) -> str | None:
    """A stored request with only its allowed fields. Earlier releases stored others too."""
    if request is None:
        return None
    kept, dropped = allowed(orjson.loads(request))
    return orjson.dumps(kept).decode() if dropped else request
