"""Streamed replies: putting their chunks together, and writing a completion as a stream."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from polyroute.base.json_values import listed, mapping
from polyroute.chat.calls import CUT_SHORT
from polyroute.chat.messages import message_text, thinking_in_parts

DONE = b"data: [DONE]\n\n"
# The text that a chunk adds to a message, by field: `content` or `reasoning_content`.
Delta = dict[str, str]
_DATA = b"data:"
# Fields of the whole reply, which any chunk may carry.
_REPLY_FIELDS = ("model", "provider", "usage", "error")
_LAST_EVENTS = ("response.completed", "response.incomplete")
_FAILING_EVENTS = ("response.failed", "error")


def _string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _objects(value: Any) -> list[dict[str, Any]]:
    return [mapping(item) for item in listed(value)]


def json_object(content: bytes) -> dict[str, Any]:
    """The JSON object that the bytes spell, or an empty one for anything else, such as `[DONE]`."""
    with suppress(orjson.JSONDecodeError):
        return mapping(orjson.loads(content))
    return {}


def _is_json(arguments: str) -> bool:
    return arguments.strip() == "{}" or bool(json_object(arguments.encode(errors="replace")))


class StreamAccumulator:
    """Builds a chat completion from the chunks of a stream, live or from a log. It keeps the first choice.

    Of a text completion or a Responses stream it takes only the usage, the error and `generated_bytes`, the
    size of all that the model wrote. The openai package has an accumulator too, but that one fails on a tool
    call without an `index`.
    """

    def __init__(self) -> None:
        self.generated_bytes = 0
        self.finish_reason: str | None = None
        # Why the server itself broke the stream off, if it did.
        self.failure: str | None = None
        # Of a Responses stream, the finished reply.
        self.response: dict[str, Any] = {}
        self.is_refusal = self._has_ended = False
        self._is_finished_by_choice: dict[str, bool] = {}
        self._fields: dict[str, Any] = {}
        self._texts: dict[str, list[str]] = {"content": [], "reasoning_content": []}
        self._calls: list[dict[str, Any]] = []
        self._call_at_index: dict[str, dict[str, Any]] = {}
        self._logprobs: list[dict[str, Any]] = []

    @property
    def is_whole(self) -> bool:
        """Whether the server said that the reply was finished. A closed connection does not show that."""
        finished = self._is_finished_by_choice.values()
        return self.failure is None and (self._has_ended or (any(finished) and all(finished)))

    def add_lines(self, lines: bytes) -> Delta:
        """Take in whole lines of server-sent events, and return the text that they add."""
        added: Delta = {}
        for line in lines.splitlines():
            if line.startswith(_DATA):
                self._has_ended |= line.removeprefix(_DATA).strip() == b"[DONE]"
                for name, text in self.add(json_object(line.removeprefix(_DATA))).items():
                    added[name] = added.get(name, "") + text
        return added

    def add(self, chunk: dict[str, Any]) -> Delta:
        """Take in one chunk, and return the text that it adds."""
        reply = mapping(chunk.get("response")) or chunk
        self._fields |= {name: reply[name] for name in _REPLY_FIELDS if reply.get(name)}
        self.generated_bytes += len(_string(chunk.get("delta")).encode(errors="replace"))
        self._note_ending(chunk)
        added: Delta = {}
        for choice in _objects(chunk.get("choices")):
            self._count_bytes(choice)
            if not choice.get("index"):
                added = self._add_choice(choice)
        return added

    def completion(self) -> dict[str, Any]:
        """The chat completion that the chunks so far amount to."""
        message: dict[str, Any] = {name: "".join(texts) for name, texts in self._texts.items()}
        message["tool_calls"] = self._calls
        choice = {
            "message": message,
            "finish_reason": self.finish_reason,
            "logprobs": {"content": self._logprobs},
        }
        return {**self._fields, "choices": [choice]}

    def _note_ending(self, chunk: dict[str, Any]) -> None:
        if chunk.get("type") in _LAST_EVENTS:
            self._has_ended, self.response = True, mapping(chunk.get("response"))
        if chunk.get("error") or chunk.get("type") in _FAILING_EVENTS:
            self.failure = _string(mapping(self._fields.get("error") or chunk).get("message")) or "an error"
        for choice in _objects(chunk.get("choices")):
            index, reason = str(choice.get("index") or 0), choice.get("finish_reason")
            self._is_finished_by_choice[index] = bool(reason or self._is_finished_by_choice.get(index))
            self.is_refusal |= bool(mapping(choice.get("delta")).get("refusal"))
            if reason in CUT_SHORT:
                self.failure = self.failure or reason

    def _count_bytes(self, choice: dict[str, Any]) -> None:
        delta = mapping(choice.get("delta"))
        written = [choice.get("text"), *(value for name, value in delta.items() if name != "role")]
        if isinstance(parts := delta.get("content"), list):
            written += [message_text(delta, separator=""), thinking_in_parts(parts)]
        for call in _objects(delta.get("tool_calls")):
            written += mapping(call.get("function") or call.get("custom")).values()
        self.generated_bytes += len("".join(map(_string, written)).encode(errors="replace"))

    def _add_to_call(self, piece: dict[str, Any]) -> None:
        """Add a piece of a tool call. Some servers give parallel calls the same index, or none.

        A piece then opens a new call if it has a new id, or has none and names a tool after whole arguments.
        """
        kind, field = ("custom", "input") if piece.get("custom") else ("function", "arguments")
        name, text = (_string(mapping(piece.get(kind)).get(key)) for key in ("name", field))
        index, id = str(piece.get("index")), piece.get("id")
        call = self._call_at_index.get(index)
        if id and call and call["id"] != id:
            call = next((each for each in self._calls if each["id"] == id), None)
        if call is None or kind not in call or (name and not id and _is_json(call[kind][field])):
            call = {"id": id, "type": kind, kind: {"name": "", field: ""}}
            self._calls.append(call)
        self._call_at_index[index] = call
        if name != call[kind]["name"]:  # Some servers repeat the name in every piece.
            call[kind]["name"] += name
        call[kind][field] += text

    def _add_choice(self, choice: dict[str, Any]) -> Delta:
        delta = mapping(choice.get("delta"))
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        self._logprobs += _objects(mapping(choice.get("logprobs")).get("content"))
        for call in _objects(delta.get("tool_calls")):
            self._add_to_call(call)
        if function := mapping(delta.get("function_call")):
            self._add_to_call({"function": function})
        thinking = delta.get("reasoning_content") or delta.get("reasoning")
        added = {
            "content": message_text(delta, separator="") or _string(delta.get("refusal")),
            "reasoning_content": _string(thinking) or thinking_in_parts(delta.get("content")),
        }
        added = {name: text for name, text in added.items() if text}
        for name, text in added.items():
            self._texts[name].append(text)
        return added


def event(content: dict[str, Any]) -> bytes:
    return b"data: " + orjson.dumps(content) + b"\n\n"


def chunk(heading: dict[str, Any], delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
    """One chunk of a stream. `heading` has the fields that all of its chunks share."""
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {**heading, "object": "chat.completion.chunk", "choices": [choice], "usage": None}


def completion_events(completion: dict[str, Any], with_usage: bool) -> Iterator[bytes]:
    """A finished completion as a stream."""
    [choice] = completion["choices"]
    yield event(chunk(completion, choice["message"]))
    yield event(chunk(completion, {}, choice["finish_reason"]))
    if with_usage:
        yield event({**chunk(completion, {}), "choices": [], "usage": completion["usage"]})
    yield DONE
