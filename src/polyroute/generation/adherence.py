"""Whether replies follow their strategy: translate if it asks for that, reason, and only then answer."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from polyroute.chat.thinking import split_thinking
from polyroute.generation.strategies import Strategy, translation_failed
from polyroute.languages import base_code, display_order
from polyroute.languages.phrases import every_language, lower, phrases
from polyroute.reading.markup import COLONS
from polyroute.reading.parts import bare_translation, split_translation
from polyroute.reading.text import first_sentence
from polyroute.records import Question, Response
from polyroute.routes import split_sample
from polyroute.tasks import read_answer

# Above this share of lapses in a language, a route's accuracy there is not that of its strategy.
TOLERATED_SHARE = 0.1
# For imported responses, which come with a strategy's name alone.
_TRANSLATING_FIRST = ("self_translate", "direct_translate")
TRANSLATING = ("translate", *_TRANSLATING_FIRST)
_MAX_CHARS, _OPENING_CHARS = 12_000, 600
# A cue that comes later in the first sentence has a reason before it, and so has a longer answer.
_LEAD_CHARS = 24
_HEADING = re.compile(rf"\A[\s#*_-]{{0,8}}([^\d\n{COLONS}.,。]{{1,30}})[{COLONS}][\s*_]*")
_LIST_MARK = re.compile(r"\A[\s*#-]{0,8}\d[.)]\s+(?=[^\s\d])")
_OPTION_LINE = re.compile(r"[ *(]{0,3}[A-Z][.)]")
_MARKED_ANSWER = re.compile(r"[\s$*\\(\[]{0,8}(?:boxed|<answer>|```|\{)")
_WORD = re.compile(r"[^\W\d_]{2}")
_LAPSES = {
    "skipped_translation": "skipped the translation",
    "answered_first": "answered before any reasoning",
}


class Lapses(NamedTuple):
    """What one reply did against its prompt. None where the prompt asks for no such part."""

    skipped_translation: bool | None = None
    answered_first: bool | None = None


class Adherence(NamedTuple):
    """A number of replies, and the share with each lapse among those that were asked for that part."""

    replies: int
    skipped_translation: float | None
    answered_first: float | None

    @property
    def is_poor(self) -> bool:
        return max(self.skipped_translation or 0, self.answered_first or 0) > TOLERATED_SHARE


def is_translating(strategy: str) -> bool:
    return split_sample(strategy)[0] in TRANSLATING


def parse_translation(response: Response, strategy: str) -> str | None:
    """The translation of the question in a response, on one line."""
    if split_sample(strategy)[0] in _TRANSLATING_FIRST and response.steps:
        return bare_translation(response.steps[0][:_MAX_CHARS])
    return bare_translation(split_translation(response.text[:_MAX_CHARS]).translation or "")


def _opens_with_answer(text: str, question: Question) -> bool:
    """Whether the first thing under any heading is the answer, stated or bare."""
    cues, text = phrases("cues", every_language()), text[:_OPENING_CHARS]
    if (heading := _HEADING.match(text)) and not cues.search(lower(heading[1])):
        text = text[heading.end() :]
    first, *others = [line for line in _LIST_MARK.sub("", text).splitlines() if line.strip()] or [""]
    if _MARKED_ANSWER.match(first):
        return True
    if first.rstrip("* ").endswith(tuple(COLONS)) and others:
        first += f" {others.pop(0)}"
    sentence = first_sentence(first)
    if "=" in sentence:
        return False
    if (cue := cues.search(lower(sentence))) and cue.start() <= _LEAD_CHARS:
        return bool(read_answer(sentence, question).stated)
    if question.options and _OPTION_LINE.match(first):
        return not any(map(_OPTION_LINE.match, others[:3]))  # Or it goes through the options.
    is_bare = len(first.encode()) <= _LEAD_CHARS and len(first.split()) <= 3 and not first.startswith("#")
    # Any few words pass for a short answer, so only a number or an option counts where more text follows.
    is_telling = not others or bool(question.options) or not _WORD.search(first)
    return is_bare and is_telling and read_answer(first, question).answer is not None


def _is_copy(translation: str, question: Question) -> bool:
    opening = question.text[:60]
    return len(_WORD.findall(opening)) > 3 and opening in translation


def lapses(question: Question, response: Response, strategy: Strategy) -> Lapses:
    """How a response departs from the strategy that it was asked by."""
    thinking, text = split_thinking(response.text[:_MAX_CHARS])
    if not (text and response.calls):
        return Lapses()
    target = strategy.translates_into(question.language) if strategy.servable else None
    has_own_call = strategy.calls > 1
    parts, skipped, answered_first = split_translation(text), None, None
    if target and base_code(target) != base_code(question.language) and (response.steps or not has_own_call):
        translation = split_thinking(response.steps[0])[1] if has_own_call else parts.translation or ""
        skipped = translation_failed(translation, question) or _is_copy(translation, question)
    if strategy.reasons(question.language):
        working = parts.spill or parts.rest
        # A reply that stops after its translation has not reasoned either.
        lacks_reasoning = _opens_with_answer(working, question) if working else not response.truncated
        answered_first = lacks_reasoning and not (thinking or response.reasoning)
    return Lapses(skipped, answered_first)


def _share(flags: Iterable[bool | None]) -> float | None:
    known = [flag for flag in flags if flag is not None]
    return sum(known) / len(known) if known else None


def adherence(answered: Iterable[tuple[Question, Response]], strategy: Strategy) -> dict[str, Adherence]:
    """One route's adherence by language. It is empty where the strategy asks for no parts."""
    found = defaultdict(list)
    for question, response in answered:
        if (own := lapses(question, response, strategy)) != Lapses():
            found[question.language].append(own)
    return {
        language: Adherence(len(found[language]), *map(_share, zip(*found[language], strict=True)))
        for language in sorted(found, key=display_order)
    }


def adherence_lines(by_language: Mapping[str, Adherence]) -> list[str]:
    """A line for each kind of lapse, with its share in each language."""
    lines = []
    for lapse, what in _LAPSES.items():
        shares = {code: getattr(own, lapse) for code, own in by_language.items()}
        if listed := [f"{code} {share:.0%}" for code, share in shares.items() if share is not None]:
            lines.append(f"Replies that {what}: {', '.join(listed)}.")
    return lines


def adherence_warning(route: str, by_language: Mapping[str, Adherence]) -> str | None:
    """A warning if the route's replies do not show what its strategy does."""
    if not (poor := [code for code, own in by_language.items() if own.is_poor]):
        return None
    return (
        f"In {', '.join(poor)}, over {TOLERATED_SHARE:.0%} of {route}'s replies skip the translation or the "
        "reasoning that it stands for, so a comparison with it may measure the prompt and not the strategy. "
        "Read some of them, and try another wording: see docs/strategies.md."
    )
