"""One request to a model, the reply that it got, and reading that reply as a `Response`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import orjson
import xxhash

from polyroute.base.json_values import first_mapping, listed, mapping, number
from polyroute.chat.fields import allowed
from polyroute.chat.messages import INSTRUCTION_ROLES, Message, message_text, thinking_and_text
from polyroute.chat.usage import billed_cost, token_counts
from polyroute.money import Usage
from polyroute.records import Response

# The path of the one API whose requests have no reply to write.
EMBEDDINGS = "embeddings"
# The names under which a request may limit its reply's tokens.
LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
USAGE_FIELDS = ("prompt_tokens", "completion_tokens", "latency", "cost")
# The finish reason of what a filter refused, and those of a reply that the server broke off.
REFUSED = "content_filter"
CUT_SHORT = ("abort", "aborted", "error", "insufficient_system_resource", "network_error")
# What OpenAI sends for a token with no chance. Others send -Infinity.
LEAST_LOGPROB = -9999.0


@dataclass(frozen=True, slots=True)
class Call:
    """One request. With the model's settings, its content is the key that its reply is stored under."""

    messages: tuple[Message, ...]
    sample: int = 1
    # How often the same response has already made this call, as a strategy that votes does.
    repeat: int = 0
    # How many likely tokens to list at each position, with their log-probabilities.
    top_logprobs: int = 0
    # A limit on the visible reply, below the model's own.
    max_tokens: int | None = None
    # Further fields of the request, which go before the model's settings. None leaves a field out.
    fields: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, prompt: str) -> Self:
        return cls(({"role": "user", "content": prompt},))

    @property
    def text(self) -> str:
        """The messages as one prompt, for a model that takes no other."""
        return "\n\n".join(message_text(message, separator="") for message in self.messages)

    def within(self, request: str | None) -> Self:
        """The call as a part of an application's request: with its instructions, earlier turns and format.

        All instructions become one `system` message: chat templates reject a second, and `developer`.
        """
        if request is None:
            return self
        body, _ = allowed(orjson.loads(request))
        theirs, (*shots, prompt) = body["messages"], self.messages
        asked_at = max((at for at, turn in enumerate(theirs) if turn["role"] == "user"), default=0)
        instructions = [each for each in (*theirs, *shots) if each["role"] in INSTRUCTION_ROLES]
        turns = [each for each in (*shots, *theirs[:asked_at]) if each["role"] not in INSTRUCTION_ROLES]
        if system := "\n\n".join(filter(None, (message_text(each, separator="") for each in instructions))):
            turns.insert(0, {"role": "system", "content": system})
        form = {"response_format": body["response_format"]} if "response_format" in body else {}
        return replace(self, messages=(*turns, prompt), fields=form | self.fields)

    def content(self) -> dict[str, Any]:
        """The call as JSON data. Unset fields are left out, so that a new one changes no stored key."""
        optional = ("repeat", "top_logprobs", "max_tokens", "fields")
        given = {name: value for name in optional if (value := getattr(self, name))}
        return {"messages": self.messages, "sample": self.sample, **given}

    def key(self, settings: dict[str, Any]) -> str:
        content = {"settings": settings, **self.content()}
        return xxhash.xxh3_128_hexdigest(orjson.dumps(content, option=orjson.OPT_SORT_KEYS))


class Token(NamedTuple):
    """A token of a reply, and the likely ones at its position as (text, log-probability)."""

    text: str
    logprob: float
    alternatives: list[tuple[str, float]]


def _string(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def finite_logprob(value: Any) -> float:
    """A log-probability that JSON can hold and features can average."""
    logprob = number(value)
    return min(logprob, 0.0) if logprob > LEAST_LOGPROB else LEAST_LOGPROB


def _token_entries(entries: Any) -> list[dict[str, Any]]:
    return [entry for entry in listed(entries) if mapping(entry).get("logprob") is not None]


def _token(entry: dict[str, Any]) -> tuple[str, float]:
    return message_text({"content": entry.get("token")}), finite_logprob(entry["logprob"])


@dataclass(frozen=True, slots=True)
class Reply:
    """What a call got back: the server's body, untouched, with its time and cost. Any body can be read."""

    body: dict[str, Any] | None = None
    # The base URL that was called.
    endpoint: str | None = None
    latency: float | None = None
    cost: float | None = None
    # In place of a body, where only the reading is known: as of a user's function or a migrated file.
    response: Response | None = None
    # Whether the body is an error with which a filter refused the prompt.
    refused: bool = False
    # Of a reply that was bought in a batch: what it would have cost live, as a router will pay.
    live_cost: float | None = None
    _reading: Response | None = field(default=None, init=False, compare=False, repr=False)

    @property
    def choice(self) -> dict[str, Any]:
        return first_mapping(mapping(self.body).get("choices"))

    @property
    def message(self) -> Message:
        return mapping(self.choice.get("message"))

    @property
    def finish_reason(self) -> str | None:
        reason = self.response.finish_reason if self.response else _string(self.choice.get("finish_reason"))
        # Gemini adds its grounds, as in "content_filter: PROHIBITED_CONTENT".
        return REFUSED if self.refused or (reason or "").startswith(REFUSED) else reason

    def read(self) -> Response:
        """The reply with its thinking split off, whether that came in a field, inline, or both."""
        reading = self._reading or self._read()
        object.__setattr__(self, "_reading", reading)  # Judging, billing and the strategy each read it.
        return reading

    def _read(self) -> Response:
        if self.body is None:
            return self.response or Response("")
        thinking, visible = thinking_and_text(self.message)
        prompt_tokens, completion_tokens = token_counts(self.body)
        if self.refused:
            prompt_tokens, completion_tokens = prompt_tokens or 0, completion_tokens or 0
        elif visible or thinking:
            completion_tokens = completion_tokens or None  # Text takes tokens, so a 0 was not counted.
        return Response(
            text=visible,
            reasoning=thinking or None,
            finish_reason=self.finish_reason,
            prompt_tokens=prompt_tokens,
            completion_tokens=completion_tokens,
            latency=self.latency,
            cost=self.cost if self.live_cost is None else self.live_cost,
            logprobs=tuple(round(finite_logprob(entry["logprob"]), 4) for entry in self._entries()),
            # OpenRouter names the host that it chose.
            host=_string(mapping(self.body).get("provider")) or self.endpoint,
            reported_model=_string(mapping(self.body).get("model")),
            cost_is_computed=bool(self.live_cost or (self.cost and not billed_cost(self.body, None))),
        )

    def usage(self, worst_cost: float | None = None) -> Usage:
        """What was billed for it. It counts at `worst_cost` if it does not show its cost."""
        response = self.read()
        return Usage.billed(replace(response, cost=self.cost) if self.live_cost else response, worst_cost)

    def tokens(self) -> list[Token]:
        return [
            Token(*_token(entry), list(map(_token, _token_entries(entry.get("top_logprobs")))))
            for entry in self._entries()
        ]

    def answers(self, call: Call) -> bool:
        """Whether it holds all that the call asked for. A refusal is all that there is to get."""
        if not call.top_logprobs or self.finish_reason == REFUSED:
            return True
        if self.body is None:
            return bool(self.read().logprobs or self.read().option_logprobs)
        return any(entry.get("top_logprobs") for entry in self._entries())

    def _entries(self) -> list[dict[str, Any]]:
        return _token_entries(mapping(self.choice.get("logprobs")).get("content"))


Send = Callable[[Call], Awaitable[Reply]]


def chain(responses: Sequence[Response]) -> Response:
    """The last response, charged with all the calls that led to it."""
    if len(responses) == 1:
        return responses[0]

    def total(name: str) -> Any:
        values = [getattr(response, name) for response in responses]
        return None if None in values else sum(values)

    usage = {name: total(name) for name in USAGE_FIELDS}
    usage["cost_is_computed"] = any(response.cost_is_computed for response in responses)
    if any(response.truncated for response in responses):
        usage["finish_reason"] = "length"
    return replace(responses[-1], steps=tuple(response.text for response in responses[:-1]), **usage)
