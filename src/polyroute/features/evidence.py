"""Cheap signs that a response is right or wrong, none of which needs the gold answer."""

import math
import zlib
from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

from pydantic import field_validator

from polyroute.features.base import FeatureGroup, Row
from polyroute.features.responses import (
    PROBABILITY_COLUMNS,
    probability_signals,
    reading_version,
    task_version,
)
from polyroute.languages.detection import detect, detect_all
from polyroute.languages.phrases import finder, lower
from polyroute.languages.words import words
from polyroute.reading.measures import MISSING, clip, share
from polyroute.tasks import ParsedResponse, comparable, get_task, known_tasks, read_answer

_QUESTION_COLUMNS = ("question_length", "question_context_length")
_RESPONSE_COLUMNS = (
    *("parsed", "cued", "truncated", "unfinished", "length", "lines"),
    *("length_over_question", "compression", "repeated_phrases", "asks_back", "in_english", "statements"),
    *(
        "statement_agreement",
        "hedges",
        "corrections",
        "refusals",
        "reasoning_length",
        "reasoning_compression",
    ),
    *("reasoning_hedges", "reasoning_corrections", "reasoning_agrees", "reasoning_statement_agreement"),
    *("logprob_mean", "logprob_min", "logprob_end"),
)
_REASONING_CHARS = 6000


def _compression(text: str) -> float:
    data = text.encode()
    return share(len(zlib.compress(data, 1)), len(data))


def _count(field: str, lowered: str) -> float:
    return math.log1p(len(finder(field).find(lowered)))


def _agreement(stated: tuple[str, ...], reply: ParsedResponse) -> float:
    answer = comparable(reply.reading.answer or "", reply.question)
    return share(sum(comparable(other, reply.question) == answer for other in stated), len(stated))


def _signals(reply: ParsedResponse) -> dict[str, float]:
    """The signs that apply to every task."""
    question, text, reading = reply.question, reply.text, reply.reading
    tokens, lowered = words(text), lower(text)
    asked = len(words(clip(question.text)))
    phrases_of_four = list(zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False))
    detected = detect(text, question.language)
    values = {
        "question_length": math.log1p(asked),
        "question_context_length": math.log1p(len(question.context or "")),
        "parsed": reading.answer is not None,
        "cued": reading.cued,
        "unfinished": text[-1:].isalpha() or text[-1:] in ",:=+-\ufffd",
        "length": math.log1p(len(tokens)),
        "lines": math.log1p(text.count("\n")),
        "length_over_question": math.log1p(len(tokens)) - math.log1p(asked),
        "compression": _compression(text),
        "repeated_phrases": 1 - share(len(set(phrases_of_four)), len(phrases_of_four)),
        "asks_back": math.log1p(text.count("?") + text.count("？")),
        "in_english": detected is not None and detected[0] == "en",
        "statements": math.log1p(len(reading.stated)),
        "statement_agreement": _agreement(reading.stated, reply),
        **{field: _count(field, lowered) for field in ("hedges", "corrections", "refusals")},
    }
    if reply.response.truncated is not None:
        values["truncated"] = reply.response.truncated
    if reply.reasoning:
        thinking = clip(reply.reasoning, _REASONING_CHARS)
        concluded = read_answer(thinking[-_REASONING_CHARS // 2 :], question)
        values |= {
            "reasoning_length": math.log1p(len(reply.reasoning)),
            "reasoning_compression": _compression(thinking),
            "reasoning_hedges": _count("hedges", lower(thinking)),
            "reasoning_corrections": _count("corrections", lower(thinking)),
            "reasoning_agrees": _agreement((concluded.answer,) if concluded.answer else (), reply),
            "reasoning_statement_agreement": _agreement(concluded.stated, reply),
        }
    if logprobs := reply.response.logprobs:
        values |= {
            "logprob_mean": sum(logprobs) / len(logprobs),
            "logprob_min": max(-20, min(logprobs)),
            "logprob_end": max(-20, min(logprobs[-8:])),
            # Tuned models are nearly always sure, and what tells is whether to three places or to six.
            "logprob_doubt": math.log(1e-7 + max(0, -sum(logprobs) / len(logprobs))),
        }
    return values


class Evidence(FeatureGroup):
    """The signs that apply to every task, then those of each of `tasks`. `known` lists every known task."""

    tasks: tuple[str, ...] = ("number", "choice", "span")
    # Off unless asked for, so that an older router keeps its columns.
    option_probabilities: bool = False
    logprob_doubt: bool = False

    title = "Evidence"

    @field_validator("tasks", mode="before")
    @classmethod
    def _list_known(cls, tasks: Any) -> Any:
        if tasks != "known":
            return tasks
        with_evidence = (
            name for name, task in known_tasks().items() if task.response_columns or task.question_columns
        )
        return tuple(dict.fromkeys([*cls.model_fields["tasks"].default, *with_evidence]))

    @cached_property
    def _columns(self) -> tuple[str, ...]:
        own = (column for name in self.tasks for column in get_task(name).response_columns)
        added = list(PROBABILITY_COLUMNS) if self.option_probabilities else []
        if self.logprob_doubt:
            added.append("logprob_doubt")
        return tuple(dict.fromkeys([*self.question_columns, *_RESPONSE_COLUMNS, *own, *added]))

    @property
    def columns(self) -> tuple[str, ...]:
        return self._columns

    @property
    def question_columns(self) -> tuple[str, ...]:
        own = (column for name in self.tasks for column in get_task(name).question_columns)
        return *_QUESTION_COLUMNS, *own

    def outside_inputs(self) -> Any:
        return reading_version(), [task_version(name) for name in self.tasks]

    def source(self, reply: ParsedResponse) -> Any:
        return reply

    def rows(self, sources: list[ParsedResponse]) -> Sequence[Row]:
        detect_all((reply.text, reply.question.language) for reply in sources)
        return [self.row(source) for source in sources]

    def row(self, source: ParsedResponse) -> Row:
        signals = _signals(source)
        signals.update(get_task(source.question.task).evidence(source))
        signals.update(probability_signals(source))
        return list(map(signals.get, self.columns, repeat(MISSING)))
