"""Free text. The answer is the final reply to the user, which only a grader can score."""

import math
import re

from polyroute.base.errors import UserError
from polyroute.languages import UNDETERMINED, base_code
from polyroute.languages.detection import written_in
from polyroute.languages.words import words
from polyroute.reading.candidates import Reading
from polyroute.reading.markup import TAG_CLOSES, TAG_OPENS
from polyroute.reading.measures import clip, share
from polyroute.reading.parts import split_translation
from polyroute.reading.tokens import token_f1
from polyroute.records import Question
from polyroute.tasks.base import ParsedResponse, SpanMetric, Task

_WORKING = re.compile(r"\b(?:reasoning|answer)[*_]{0,2}:", re.IGNORECASE)
_ANSWER_LABEL = re.compile(
    r"^[ *#]{0,6}(?:final )?(?:answer|reply)[ *]{0,3}:[ *]{0,3}", re.IGNORECASE | re.MULTILINE
)
# Two replies agree when they have at least this share of their words in common.
_AGREEING_OVERLAP = 0.5
# A shorter text does not show its language.
_DETECTABLE_CHARS = 40


def _is_in_users_language(answer: str, question: Question) -> bool:
    if len(answer) < _DETECTABLE_CHARS or question.language == UNDETERMINED:
        return True
    return written_in(answer, question.language) == base_code(question.language)


class Open(Task):
    name = "open"
    takes_passage = True
    free_form = True
    response_columns = (
        "open_length",
        "open_share_of_reply",
        "open_in_users_language",
        "open_covers_question",
    )

    def read(self, text: str, question: Question) -> Reading:
        """What the last answer tag opens; without one, all that follows any translation of the question."""
        *before_tag, final = TAG_OPENS.split(text)
        if before_tag:
            return Reading(TAG_CLOSES.split(final)[0].strip() or None, cued=True)
        # A user who asks for a translation may get that heading too, but no working under it.
        parts = split_translation(text, headed=_WORKING.search(text) is not None)
        if parts.translation is not None or parts.rest != text.strip():
            # Only here is a label sure to end the working. Elsewhere it may be part of a quiz.
            text = _ANSWER_LABEL.split(parts.rest or parts.spill)[-1]
        return Reading(text.strip() or None)

    def comparable(self, answer: str, question: Question) -> str:
        return " ".join(words(clip(answer)))

    def agree(self, first: str, second: str, question: Question) -> bool:
        """Whether two replies use mostly the same words, which is all that can be told without a judge."""
        return first == second or token_f1(words(clip(first)), words(clip(second))) >= _AGREEING_OVERLAP

    def score(self, answer: str, gold: str, question: Question, span_metric: SpanMetric) -> float:
        raise UserError(
            "Free text has no score of its own. Run `polyroute grade`, or import a `score` column."
        )

    def is_plausible(self, answer: str, question: Question) -> bool:
        """Whether it is in the language that the user wrote in."""
        return _is_in_users_language(answer, question)

    def evidence(self, parsed: ParsedResponse) -> dict[str, float]:
        question, answer = parsed.question, clip(parsed.reading.answer or "")
        if not answer:
            return {}
        asked = set(words(clip(question.text)))
        return {
            "open_length": math.log1p(len(words(answer))),
            "open_share_of_reply": share(len(answer), len(parsed.text)),
            "open_in_users_language": _is_in_users_language(answer, question),
            "open_covers_question": share(len(asked.intersection(words(answer))), len(asked)),
        }
