"""The frozen types that everything passes.

Features and routers receive a `Question` and a `Response`. The gold answer, and any score that follows from
it, lives in a `Reference`, which neither type can reach.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from string import ascii_uppercase as LETTERS
from typing import Any

import orjson

from polyroute.base.pieces import hold_in_pieces

# The fields of a chat request that say who asks or how the reply travels, and not what is asked.
_ENVELOPE = ("model", "stream", "stream_options", "user", "safety_identifier", "metadata", "store")


def _ordered(value: Any, keeps_order: bool = False) -> Any:
    """With sorted keys, but for a schema's properties, since a model writes those in the order given."""
    if isinstance(value, dict):
        keys = value if keeps_order else sorted(value)
        return {key: _ordered(value[key], key == "properties") for key in keys}
    if isinstance(value, list | tuple):
        return [_ordered(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def canonical_request(body: Mapping[str, Any]) -> str:
    """A chat request as `Question.request` holds it: one text for all that ask the same."""
    asked = {name: value for name, value in body.items() if name not in _ENVELOPE and value is not None}
    return orjson.dumps(_ordered(asked)).decode()


@dataclass(frozen=True, slots=True)
class Question:
    """What a user would type. A blank option keeps its slot, so that later letters stay right.

    `request` is the application's own chat request, where the question came from its log: canonical JSON of
    the messages and settings, without the model. `ignored_fields` are the dotted paths in a JSON answer that
    do not count when answers are compared. `use` names the application's job that the request belongs to,
    and `streamed` says that it asked for a stream.
    """

    text: str
    language: str
    task: str
    options: tuple[str, ...] = ()
    context: str | None = None
    subject: str | None = None
    category: str | None = None
    dataset: str | None = None
    request: str | None = None
    ignored_fields: tuple[str, ...] = ()
    use: str | None = None
    streamed: bool | None = None

    @property
    def asked(self) -> tuple[object, ...]:
        """The parts that reach the model. A corrected subject needs no new call."""
        parts = self.task, self.text, self.options, self.context
        return parts if self.request is None else (*parts, self.request)

    @property
    def lettered(self) -> dict[str, str]:
        return {letter: text for letter, text in zip(LETTERS, self.options, strict=False) if text}


# A log's requests nearly all repeat one long prompt.
hold_in_pieces(Question, "request")


@dataclass(frozen=True, slots=True)
class Reference:
    """What only the benchmark or a grader knows.

    `answer` is the gold, or "" where there is none, and `alternatives` count as well. `score` grades the one
    response that this reference is stored with, in place of polyroute's own scoring. `audited` says of the
    proxy's traffic whether the request was drawn at random to be put to every route; elsewhere it is None.
    """

    answer: str
    question_en: str | None = None
    options_en: tuple[str, ...] = ()
    subset: str | None = None
    alternatives: tuple[str, ...] = ()
    score: float | None = None
    context_en: str | None = None
    answer_en: str | None = None
    audited: bool | None = None

    @property
    def golds(self) -> tuple[str, ...]:
        return (self.answer, *self.alternatives) if self.answer else ()


@dataclass(frozen=True, slots=True)
class Example:
    """A question with its reference. Examples of one dataset that share an `id` are translations."""

    id: str
    question: Question
    reference: Reference

    def with_score(self, score: float | None) -> "Example":
        """With the score of the response that it is stored with."""
        return (
            self
            if score == self.reference.score
            else replace(self, reference=replace(self.reference, score=score))
        )


@dataclass(frozen=True, slots=True)
class Response:
    """What a route gave for a question: its last call's text, and the usage of all its calls.

    None means not recorded.
    """

    text: str
    reasoning: str | None = None
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    latency: float | None = None
    cost: float | None = None
    logprobs: tuple[float, ...] = ()
    # The texts of the calls before the last.
    steps: tuple[str, ...] = ()
    # One per option, in the question's order.
    option_logprobs: tuple[float, ...] = ()
    # The number of calls, where `steps` does not show it. 0 marks a route that had nothing to ask.
    recorded_calls: int | None = None
    # Who served the last call: the host that the reply names, or else the endpoint.
    host: str | None = None
    # A fingerprint of what the route read besides the question, such as other routes' responses.
    saw: str | None = None
    # Whether `cost` follows from the prices that generate was given, so that another price replaces it.
    cost_is_computed: bool = field(default=False, compare=False)
    # The model id that the last call's reply named.
    reported_model: str | None = field(default=None, compare=False)

    @property
    def calls(self) -> int:
        return 1 + len(self.steps) if self.recorded_calls is None else self.recorded_calls

    @property
    def tokens(self) -> int | None:
        if self.prompt_tokens is None or self.completion_tokens is None:
            return None
        return self.prompt_tokens + self.completion_tokens

    @property
    def is_empty(self) -> bool:
        """Whether the reply is blank without a finish reason that explains it."""
        return not (self.text or self.reasoning or self.finish_reason in ("length", "content_filter"))

    @property
    def truncated(self) -> bool | None:
        return None if self.finish_reason is None else self.finish_reason == "length"
