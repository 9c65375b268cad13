"""Questions about a passage. The answer is a phrase copied from it."""

import math
import re
from collections.abc import Sequence

from polyroute.reading.candidates import WINDOW, Reader, Reading
from polyroute.reading.guessing import labelled_lines
from polyroute.reading.markup import COLONS, Statement, boxes
from polyroute.reading.matching import gives
from polyroute.reading.measures import clip, share
from polyroute.reading.text import first_sentence, sentences, unwrap
from polyroute.reading.tokens import contains, span_tokens, token_f1
from polyroute.reading.values import by_value
from polyroute.records import Question
from polyroute.tasks.base import ParsedResponse, SpanMetric, Task

_LABEL = re.compile(rf"[^\n{COLONS}.]{{0,25}}?[{COLONS}][\s*_]{{0,20}}")
_CLOSING_QUOTES = dict(zip("\"'«“„‘「『[`", "\"'»”“’」』]`", strict=True))
_FULL_STOPS = ".。।።۔"
# Small models close a tag of their own, or the translation's, after the answer.
_STRAY_TAGS = re.compile(r"(?: ?</[a-z_]{3,20}>){1,3}\s{0,3}$")
_STRESSED = re.compile(r'\*\*([^*\n]{1,200})\*\*|[“"«„「]([^“”"«»「」\n]{1,200})[”"»“」]')


def score_tokens(found: Sequence[str], wanted: Sequence[str], span_metric: SpanMetric) -> float:
    """The score of an answer's tokens: 1 or 0, or with the metric `f1` a value between."""
    if span_metric == "f1":
        return token_f1(found, wanted)
    return float(found == wanted if span_metric == "exact" else contains(found, wanted))


def score_phrase(answer: str, gold: str, question: Question, language: str, span_metric: SpanMetric) -> float:
    """An answer's score under the rules of `language`, as it is written or with its values in one form.

    A phrase that is copied from the passage asserts all that it holds.
    """
    if answer.strip() == gold.strip():
        return 1.0
    is_copied = answer in (question.context or "")
    if span_metric == "contains" and not is_copied:
        return float(gives(answer, gold, question, language))
    found, wanted = span_tokens(answer, language), span_tokens(gold, language)
    if not wanted:
        return 0.0
    found_values, wanted_values = (
        span_tokens(by_value(text, question.language), language) for text in (answer, gold)
    )
    return max(
        score_tokens(found, wanted, span_metric), score_tokens(found_values, wanted_values, span_metric)
    )


def bare(line: str) -> str | None:
    """A line without its markup, quotes and full stop."""
    line = _STRAY_TAGS.sub("", next((box for _, box in boxes(line)), line))
    line = unwrap(line).replace("**", "").strip(" \t\r*_")
    ends_in_initials = re.search(r"\b[A-Z]\.[A-Z]\.$", line)
    if not ends_in_initials:
        line = line.rstrip(_FULL_STOPS)
    if line[:1] in _CLOSING_QUOTES and (end := line.find(_CLOSING_QUOTES[line[0]], 1)) > 0:
        trailing = line[end + 1 :].strip()
        line = line[1:end].rstrip(_FULL_STOPS) if not trailing or trailing.startswith("(") else line
    return line.strip() or None


class SpanReader(Reader):
    normalizes = False
    heeds_corrections = False

    def statements(self) -> list[Statement]:
        """What stands in a box, or on the line after a cue and a colon."""
        found = boxes(self.text)
        for cue in self.cue_words:
            end = cue.end() - cue[0].endswith(tuple(COLONS))
            if label := _LABEL.match(self.text, end):
                line = self.text[label.end() : label.end() + WINDOW].partition("\n")[0]
                found.append(Statement(cue.start(), line))
        if not found and self.lacks_cues and (passage := self.question.context):
            quoted = [each for each in labelled_lines(self.text) if (bare(each.answer) or "\0") in passage]
            found = sorted(quoted, key=lambda each: len(each.answer))[:1]
        return sorted(Statement(at, answer) for at, line in found if (answer := bare(line)))

    def announced(self) -> str | None:
        for cue in self.last_announcements():
            sentence = first_sentence(cue.rest)
            if not self.says("refusals", sentence) and (answer := bare(sentence.rstrip(f"{_FULL_STOPS}\"'"))):
                return answer
        return None

    def is_answered(self, end: int) -> bool:
        """Whether the text before an offset is an answer. Without a cue, it must come from the passage."""
        phrase = bare(self.text[:end].strip())
        return phrase is not None and phrase in (self.question.context or "")

    def conclusion(self, text: str) -> str | None:
        """The one stressed or quoted phrase of the last sentence, or else that sentence."""
        last = "".join(sentences(text)[-1:])
        if self.says("refusals", last) or last.rstrip("* ").endswith(tuple(COLONS)):
            return None
        stressed = _STRESSED.findall(last)
        return bare("".join(stressed[0]) if len(stressed) == 1 else last)


class Span(Task):
    name = "span"
    quotes_passage = True
    response_columns = (
        *("span_length", "span_in_passage", "span_words_in_passage"),
        *("span_words_in_question", "span_near_question"),
    )

    def read(self, text: str, question: Question) -> Reading:
        return SpanReader(text, question).read()

    def suits(self, options: Sequence[str], context: str | None) -> bool:
        return bool(context) and not options

    def comparable(self, answer: str, question: Question) -> str:
        return " ".join(span_tokens(answer, question.language))

    def score(self, answer: str, gold: str, question: Question, span_metric: SpanMetric) -> float:
        return score_phrase(answer, gold, question, question.language, span_metric)

    def evidence(self, parsed: ParsedResponse) -> dict[str, float]:
        question, answer = parsed.question, parsed.reading.answer
        if answer is None:
            return {}
        span = span_tokens(answer, question.language)
        asked = set(span_tokens(clip(question.text), question.language))
        values = {
            "span_length": math.log1p(len(span)),
            "span_words_in_question": share(sum(token in asked for token in span), len(span)),
        }
        if question.context:
            parts = [
                span_tokens(sentence, question.language) for sentence in sentences(clip(question.context))
            ]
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
