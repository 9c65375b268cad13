"""Signs for the tasks whose answer is selected: an option, or a span of the passage."""

import math
import re

from polyroute.answers.scoring import span_tokens
from polyroute.answers.text import sentences
from polyroute.features.base import Reply, clip, share
from polyroute.languages.words import words

COLUMNS = (
    *("question_options", "letter_share", "letters_named", "last_letter_is_answer", "option_quoted"),
    *("option_support", "option_support_margin", "option_length_rank", "option_position"),
    *(
        "span_length",
        "span_in_passage",
        "span_words_in_passage",
        "span_words_in_question",
        "span_near_question",
    ),
)
_LETTER = re.compile(r"(?<![A-Za-z])[A-Z](?![A-Za-z']| [a-z]{3})")


def choice_signals(reply: Reply) -> dict[str, float]:
    options, answer = reply.question.lettered, reply.reading.answer
    values: dict[str, float] = {"question_options": len(options)}
    if answer is None or answer not in options:
        return values
    named = [
        letter for letter in _LETTER.findall(f"{clip(reply.reasoning)}\n{reply.text}") if letter in options
    ]
    said = set(words(reply.text))
    support = {
        letter: sum(map(said.__contains__, words(text))) / max(1, len(words(text)))
        for letter, text in options.items()
    }
    return values | {
        "letter_share": share(named.count(answer), len(named)),
        "letters_named": len(set(named)) / len(options),
        "last_letter_is_answer": named[-1:] == [answer],
        "option_quoted": options[answer].strip(" .。") in reply.text,
        "option_support": support[answer],
        "option_support_margin": support[answer]
        - max((s for a, s in support.items() if a != answer), default=0),
        "option_length_rank": sum(len(text) < len(options[answer]) for text in options.values())
        / len(options),
        "option_position": list(options).index(answer) / len(options),
    }


def span_signals(reply: Reply) -> dict[str, float]:
    question, answer = reply.question, reply.reading.answer
    if answer is None:
        return {}
    span, asked = (
        span_tokens(answer, question.language),
        set(span_tokens(clip(question.text), question.language)),
    )
    values = {
        "span_length": math.log1p(len(span)),
        "span_words_in_question": share(sum(token in asked for token in span), len(span)),
    }
    if question.context:
        parts = [span_tokens(sentence, question.language) for sentence in sentences(clip(question.context))]
        passage = [token for part in parts for token in part]
        holding = [part for part in parts if " ".join(span) in " ".join(part)]
        values |= {
            "span_in_passage": " ".join(span) in " ".join(passage),
            "span_words_in_passage": share(len(set(span).intersection(passage)), len(set(span))),
            "span_near_question": share(
                max((len(asked.intersection(part)) for part in holding), default=0), len(asked)
            ),
        }
    return values
