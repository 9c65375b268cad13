"""A client's chat request: checking it, and the parts of it that routing depends on."""

from typing import Any, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from polyroute.base.errors import UserError
from polyroute.base.json_values import mapping
from polyroute.chat.messages import INSTRUCTION_ROLES, is_text, message_text

_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")
# Fields that dictate the reply's form or read its tokens, which a route's own prompt and reply would break.
_FORM_FIELDS = (
    *("stop", "response_format", "n", "logprobs", "top_logprobs", "modalities", "audio", "prediction"),
    *("web_search_options", "structured_outputs", "grammar", "json_schema"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)
# The values of those fields that ask for nothing special, besides empty ones.
_PLAIN_FORM = {"response_format": {"type": "text"}, "n": 1, "modalities": ["text"]}
_ENVELOPE = ("model", "messages", "stream", "stream_options")


def parse_object(content: bytes) -> dict[str, Any]:
    """The JSON object in a request's body. Raises `UserError` for anything else."""
    try:
        given = orjson.loads(content)
        orjson.dumps(given)  # It writes less deeply than it reads.
    except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        raise UserError(f"body: not valid JSON ({error}). JSON has no NaN or Infinity.") from None
    if not isinstance(given, dict):
        raise UserError("body: not a JSON object.")
    if not isinstance(given.get("messages", []), list):
        raise UserError("messages: not a list.")
    return given


def without_details(given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name != "polyroute"}


class Details(BaseModel):
    """The request's `polyroute` field: what the caller knows about the question."""

    model_config = ConfigDict(extra="forbid")

    language: str | None = None
    task: str | None = None
    options: list[str] | None = None
    context: str | None = None
    subject: str | None = None
    category: str | None = None

    @property
    def describes_question(self) -> bool:
        return bool(self.task or self.options or self.context)


class ChatMessage(BaseModel):
    role: str
    content: Any = None
    tool_calls: Any = None
    function_call: Any = None

    @property
    def text(self) -> str | None:
        """The message's text, or None if it holds anything else, such as an image or a tool call."""
        message = vars(self)
        return message_text(message) if is_text(message) else None


class ChatRequest(BaseModel):
    """A checked chat request. `body` is the request as it came, without its `polyroute` field.

    `twin_of` is the Responses request that this one was translated from, if any.
    """

    body: dict[str, Any]
    twin_of: dict[str, Any] | None
    messages: list[ChatMessage] = Field(min_length=1)
    model: Any = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    temperature: FiniteFloat | None = None
    top_p: FiniteFloat | None = None
    seed: int | None = None
    polyroute: Details = Details()

    @classmethod
    def of(cls, given: dict[str, Any], twin_of: dict[str, Any] | None = None) -> Self:
        own = {"body": without_details(given), "twin_of": twin_of, "polyroute": given.get("polyroute") or {}}
        try:
            return cls.model_validate(given | own)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            raise UserError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None

    @property
    def turns(self) -> list[ChatMessage]:
        return [message for message in self.messages if message.role not in INSTRUCTION_ROLES]

    @property
    def wants_usage(self) -> bool:
        """Whether a stream is to end with the usage."""
        return bool((self.stream_options or {}).get("include_usage"))

    @property
    def system_prompt(self) -> str:
        return "\n\n".join(each.text or "" for each in self.messages if each.role in INSTRUCTION_ROLES)

    @property
    def form_fields(self) -> set[str]:
        """The names of the request's fields that dictate the reply's form."""
        return {
            name for name in _FORM_FIELDS if self.body.get(name) and self.body[name] != _PLAIN_FORM.get(name)
        }

    @property
    def wants_json(self) -> bool:
        return mapping(self.body.get("response_format")).get("type") in ("json_object", "json_schema")

    @property
    def tool_choice(self) -> Any:
        """What the request says about calling tools: "none" if it offers none, and "auto" by default."""
        if not (self.body.get("tools") or self.body.get("functions")):
            return "none"
        return self.body.get("tool_choice") or self.body.get("function_call") or "auto"

    def without_tools(self) -> dict[str, Any]:
        return {name: value for name, value in self.body.items() if name not in _TOOL_FIELDS}

    def settings(self) -> dict[str, Any]:
        """The fields that every routed call keeps."""
        dropped = (*_ENVELOPE, *_TOOL_FIELDS, *_FORM_FIELDS)
        return {name: value for name, value in self.body.items() if name not in dropped and value is not None}
