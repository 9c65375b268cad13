"""The label that a reply is, or plainly states. A label that it only mentions is not its answer."""

import re
from collections.abc import Sequence
from functools import lru_cache

import regex

from polyroute.languages.phrases import Languages, phrases
from polyroute.languages.spelling import fold
from polyroute.reading.markup import COLONS, first_and_last
from polyroute.reading.mentions import is_negated
from polyroute.reading.text import plain

_NEAR_CHARS = 100
_SPACING = re.compile(r"(?:[^\S\n]|_|(?<=[^\W\d])-(?=\w))+")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hangul}"
_WORD_CHAR = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_MARKUP = " *`\"'“”„«»「」[]#"
_MARKS = f"[{re.escape(_MARKUP)}]*"
# What follows a label that ends its statement: a stop, a closing tag, an explanation.
_ENDS_STATEMENT = re.compile(
    rf"{_MARKS}(?:$|[\n.。।!,､、،;(}}–—-]|</|because\b|(?:explanation|reason\w*|rationale|confidence):)"
)
_EXPLAINS = re.compile(rf"{_MARKS}[{COLONS}](?: [^\W\d]\S*){{3}}")
_FIELD_NAME = re.compile(rf" \w+[{COLONS}]")
# As in `Toxic: no`, where the label is a heading.
_TAKES_BACK = re.compile(rf"{_MARKS}[{COLONS}(–—-]{_MARKS}(?:no|not|false|none|n/a|0%?)(?![\w.]\w)\b")
# As in `a billing issue`.
_NOUN = regex.compile(
    rf" (?:issue|problem|question|request|ticket|matter|inquiry|category|review|sentiment)|[{_UNSPACED}]{{2}}"
)
_LIST_JOINT = re.compile(r"[^\w\n.。]*(?:\w{1,8}[^\w\n.。]+){0,2}")
_CLAUSE_ENDS = re.compile(r"[\n.。!?,､、;]|\bbut\b")
_ARTICLE = re.compile(r"\b(?:an?|the)$")
_CLASSIFIES = re.compile(r"\b(?:as|under|belongs to|it's|label|category)$|属于$")
_DOUBTS = re.compile(r"n['’]t\b|\b(?:cannot|no|if|whether|please|sorry|possibly|maybe)\b")


def normal_label(text: str, language: str) -> str:
    """A label without case, and with a space for `_` and `-`."""
    return _SPACING.sub(" ", fold(plain(text), language).replace("ı", "i")).strip(" \n.。!")


@lru_cache(maxsize=256)
def closed_set(options: tuple[str, ...], language: str) -> tuple[dict[str, str], regex.Pattern[str]]:
    """Each option by its normal form, and a pattern for those forms as whole words, longest first."""
    labels = {normal: option for option in reversed(options) if (normal := normal_label(option, language))}
    forms = "|".join(map(regex.escape, sorted(labels, key=len, reverse=True))) or "(?!)"
    edge = f"(?!(?<={_WORD_CHAR}){_WORD_CHAR})"
    return labels, regex.compile(f"{edge}(?:{forms}){edge}", regex.VERSION1)


class _Mention:
    """One place where a reply, in its normal form, has a label."""

    def __init__(self, found: regex.Match[str], languages: Languages) -> None:
        text, self.label, self._languages = found.string, found[0], languages
        self._labels = found.re
        self._before = text[max(0, found.start() - _NEAR_CHARS) : found.start()].rstrip(_MARKUP)
        self._after = text[found.end() : found.end() + _NEAR_CHARS]
        self.is_denied = is_negated(text, *found.span(), languages)

    @property
    def is_field(self) -> bool:
        """Whether it is the value after a colon or in a tag, or is a line of its own."""
        is_line = self._opens_line and not self._after.partition("\n")[0].strip(_MARKUP)
        return is_line or self._before.endswith((*COLONS, ">"))

    @property
    def _opens_line(self) -> bool:
        return not self._before.rpartition("\n")[2].strip(f"{_MARKUP}-•")

    @property
    def _is_doubted(self) -> bool:
        clause = self._labels.sub(" ", _CLAUSE_ENDS.split(self._before)[-1])
        return bool(_DOUBTS.search(clause) or phrases("negations", self._languages).search(clause))

    def ends_statement(self, after_noun: bool = False) -> bool:
        """Whether neither a longer name, a sentence nor a list goes on from it."""
        after = self._after
        if after_noun and (noun := _NOUN.match(after)):
            after = after[noun.end() :]
        opens_next_field = self._before.endswith(tuple(COLONS)) and _FIELD_NAME.match(after)
        has_end = _ENDS_STATEMENT.match(after) or _EXPLAINS.match(after) or opens_next_field
        if not has_end or _TAKES_BACK.match(after):
            return False
        following = self._labels.search(after)
        if following is None or is_negated(after, *following.span(), self._languages):
            return True
        joint = after[: following.start()]
        return "because" in joint or ":" in joint or not _LIST_JOINT.fullmatch(joint)

    def stands_apart(self) -> bool:
        return (self.is_field or self._opens_line) and self.ends_statement() and not self._is_doubted

    def is_predicate(self) -> bool:
        """Whether a sentence says that something is this label."""
        before = _ARTICLE.sub("", self._before).rstrip()
        links = phrases("links", self._languages).finditer(before)
        is_linked = _CLASSIFIES.search(before) or any(link.end() == len(before) for link in links)
        return bool(is_linked) and self.ends_statement(after_noun=True) and not self._is_doubted

    def is_the_alternative(self) -> bool:
        """Whether it ends the reply, as in `not billing but refund`."""
        return not self._after.strip(_MARKUP) and not self._is_doubted


def stated_label(reply: str, options: Sequence[str], language: str, languages: Languages) -> str | None:
    """The one option that a reply sets apart, or else the one that a sentence of it states.

    `languages` are those whose phrases count. A reply that gives up has a label only in a field of its own.
    """
    labels, pattern = closed_set(tuple(options), language)
    text = normal_label(reply, language)
    if whole := labels.get(text) or labels.get(text.strip(f"{_MARKUP}.")):
        return whole
    mentions = [_Mention(found, languages) for found in first_and_last(pattern.finditer(text))]
    undenied = [each for each in mentions if not each.is_denied]
    stated = [each for each in undenied if each.stands_apart()]
    if phrases("refusals", languages).search(pattern.sub(" ", text)):
        stated = [each for each in stated if each.is_field]
    elif not any(each.is_field for each in stated):
        stated += [each for each in undenied if each.is_predicate()]
        if not stated and len(undenied) == 1 < len(mentions) and undenied[0].is_the_alternative():
            stated = undenied
    named = {labels[each.label] for each in stated}
    return named.pop() if len(named) == 1 else None
