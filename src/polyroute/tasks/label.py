"""Classification. The answer is one of the question's options, such as `billing`, which have no letters."""

import re
from collections.abc import Sequence
from functools import lru_cache

import regex

from polyroute.languages.spelling import fold
from polyroute.reading.candidates import Reading
from polyroute.reading.markup import COLONS
from polyroute.reading.mentions import is_negated
from polyroute.reading.text import plain
from polyroute.records import Question
from polyroute.tasks.base import GoldCell, Task
from polyroute.tasks.span import SpanReader, bare

# Without a closed set, a longer text is prose.
_LABEL_CHARS = 100
_SPACING = re.compile(r"(?:[^\S\n]|_|(?<=[^\W\d])-(?=\w))+")
_WORD_CHAR = (
    r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hangul}]]"
)
_MARKUP = " *`\"'“”„«»「」[]#>"
_ENDS_STATEMENT = re.compile(rf"[{re.escape(_MARKUP)}]*(?:$|[\n.。!,､;:(–—-])")
_LIST_JOINT = re.compile(r"[^\w\n.。]*(?:\w{1,4}[^\w\n.。]+)?")


def _normal(text: str, language: str) -> str:
    """A label without case, and with a space for `_` and `-`."""
    return _SPACING.sub(" ", fold(plain(text), language).replace("ı", "i")).strip(" \n.。!")


@lru_cache(maxsize=256)
def _closed_set(options: tuple[str, ...], language: str) -> tuple[dict[str, str], regex.Pattern[str]]:
    """Each option by its normal form, and a pattern for those forms as whole words, longest first."""
    labels = {normal: option for option in reversed(options) if (normal := _normal(option, language))}
    forms = "|".join(map(regex.escape, sorted(labels, key=len, reverse=True))) or "(?!)"
    edge = f"(?!(?<={_WORD_CHAR}){_WORD_CHAR})"
    return labels, regex.compile(f"{edge}(?:{forms}){edge}", regex.VERSION1)


def _stands_apart(mention: regex.Match[str], pattern: regex.Pattern[str]) -> bool:
    """Whether a label opens a line or follows a colon, and neither a sentence nor a list goes on from it."""
    text = mention.string
    before = text[max(0, mention.start() - 10) : mention.start()].rstrip(_MARKUP)
    if before[-1:] not in f"\n{COLONS}" or not _ENDS_STATEMENT.match(text, mention.end()):
        return False
    following = pattern.search(text, mention.end(), mention.end() + _LABEL_CHARS)
    if following is None or is_negated(text, following.start(), following.end(), frozenset(["en"])):
        return True
    return not _LIST_JOINT.fullmatch(text, mention.end(), following.start())


class LabelReader(SpanReader):
    def announced(self) -> str | None:
        return super().announced() if self.question.options else None

    def is_answered(self, end: int) -> bool:
        return self.conclusion(self.text[:end].strip()) is not None

    def conclusion(self, text: str) -> str | None:
        """The option that the text picks. Without options, its first line, if that is short."""
        if self.question.options:
            return self.label_in(text)
        lines = (line for line in text.splitlines() if line.strip() and not line.startswith("```"))
        return self.label_in(next(lines, ""))

    def label_in(self, text: str) -> str | None:
        """The one option that a text names and does not reject, or else the one that it sets apart."""
        language = self.question.language
        if not self.question.options:
            return (len(text) <= _LABEL_CHARS and _normal(bare(text) or "", language)) or None
        if text in self.question.options:
            return text
        labels, pattern = _closed_set(tuple(self.question.options), language)
        text = _normal(text, language)
        mentions = [
            each for each in pattern.finditer(text) if not is_negated(text, *each.span(), self.languages)
        ]
        if len({each[0] for each in mentions}) > 1 or self.says("refusals", pattern.sub(" ", text)):
            mentions = [each for each in mentions if _stands_apart(each, pattern)]
        named = {labels[each[0]] for each in mentions}
        return named.pop() if len(named) == 1 else None


class Label(Task):
    name = "label"
    line = 'End with a line of the form "Answer: X", where X is the one label that fits best, word for word.'
    shows_letters = False
    picks_one_letter = False

    def read(self, text: str, question: Question) -> Reading:
        if text and text in question.options:
            return Reading(text)
        reader = LabelReader(text, question)
        reading = reader.read()
        stated = tuple(filter(None, map(reader.label_in, reading.stated)))
        answer = stated[-1] if stated else reader.label_in(reading.answer or "")
        if answer is None and question.options and not reading.stated:
            return Reading(reader.conclusion(reader.text))
        return Reading(answer, reading.cued, stated)

    def suits(self, options: Sequence[str], context: str | None) -> bool:
        return True

    def gold(self, cell: GoldCell, question: Question) -> str:
        """One of the options, or its position if the file says where positions start."""
        if not question.options or cell.text in question.options:
            return cell.text
        labels, _ = _closed_set(tuple(question.options), question.language)
        if cell.first_option is not None:
            labels = {str(n): option for n, option in enumerate(question.options, cell.first_option)} | labels
        if label := labels.get(_normal(cell.text, question.language)):
            return label
        raise cell.error(
            f"the answer '{cell.text[:40]}' is none of the labels {', '.join(question.options)[:200]}. "
            f"Add it to {cell.override('values.options')}, or if answers are positions, set "
            f"{cell.override('first_option')} to 0 or 1"
        )

    def comparable(self, answer: str, question: Question) -> str:
        return _normal(answer, question.language)

    def chance(self, question: Question) -> float | None:
        return 1 / len(question.options) if question.options else None
