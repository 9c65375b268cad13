"""Whether a reply asserts something that it mentions, or denies it."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import regex

from polyroute.languages.phrases import Languages, phrases

_REACH_CHARS = 40
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}"
_MARKUP = r"""[ *_"'“”„«»「」()\[\]]*"""
# A denial reaches over three words to what follows it, and over a particle to what it follows.
_REACH = regex.compile(
    rf"(?:{_MARKUP}(?!-)[[\w'-]--[{_UNSPACED}]]++){{0,3}}{_MARKUP}|[{_UNSPACED}]{{1,2}}{_MARKUP}",
    regex.VERSION1,
)
_JOINT_MARKS = " *()"
_PARTICLE = regex.compile(rf"(?:'\p{{L}}{{1,4}})?{_MARKUP}(?:[가이은는도] ?)?")


@lru_cache(maxsize=4096)
def _ends_denial(text: str, languages: Languages) -> bool:
    return any(phrases(field, languages).search(text) for field in ("denial_ends", "conjunctions"))


def is_negated(lowered: str, start: int, end: int, languages: Languages) -> bool:
    """Whether a span of lower-cased text is denied: `not by Austen`, `Austen did not`, `Austen değil`.

    `not only Austen` and `not until 1813` deny nothing.
    """
    for denial in phrases("denials", languages).finditer(lowered, max(0, start - _REACH_CHARS), start + 1):
        between = lowered[denial.end() : start]
        if denial.end() <= start and _REACH.fullmatch(between) and not _ends_denial(between, languages):
            return True
    particle = _PARTICLE.match(lowered, end)
    later = phrases("denials_after", languages).match(lowered, particle.end() if particle else end)
    if later is None:
        return False
    following = lowered[later.end() : later.end() + _REACH_CHARS].lstrip()
    return not phrases("denial_ends", languages).match(following) or not later[0].isascii()


def undenied(lowered: str, spans: Sequence[tuple[int, int]], languages: Languages) -> list[tuple[int, int]]:
    """The spans that a text does not deny. A denial holds for a whole list, such as `A, B and D`."""
    groups: list[list[tuple[int, int]]] = []
    is_list = False
    for span, following in reversed(list(pairwise([*spans, None]))):
        assert span is not None
        joint = lowered[span[1] : following[0]].strip(_JOINT_MARKS) if following else ""
        is_joined = any(phrases(field, languages).fullmatch(joint.lstrip(", ")) for field in ("ands", "ors"))
        is_list = is_joined or joint in ("、", "/") or (is_list and joint == ",")
        if is_list:
            groups[-1].append(span)
        else:
            groups.append([span])
    kept = (group for group in groups if not any(is_negated(lowered, *span, languages) for span in group))
    return sorted(span for group in kept for span in group)
