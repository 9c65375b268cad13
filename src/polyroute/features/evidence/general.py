"""Signs that apply to every task."""

import math
import zlib

from polyroute.answers import comparable, read_answer
from polyroute.features.base import Reply, clip, share
from polyroute.languages.detection import detect
from polyroute.languages.phrases import lower, phrases
from polyroute.languages.words import words

COLUMNS = (
    *(
        "question_length",
        "question_context_length",
        "parsed",
        "cued",
        "truncated",
        "unfinished",
        "length",
        "lines",
    ),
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
    return math.log1p(len(phrases(field).findall(lowered)))


def _agreement(stated: tuple[str, ...], reply: Reply) -> float:
    answer = comparable(reply.reading.answer or "", reply.question)
    return share(sum(comparable(other, reply.question) == answer for other in stated), len(stated))


def signals(reply: Reply) -> dict[str, float]:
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
        }
    return values
