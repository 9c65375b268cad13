"""Whether a reply asserts something that it mentions, or denies it."""

from functools import lru_cache

import regex

from polyroute.languages.phrases import Languages, phrases

_REACH_CHARS = 40
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}"
_MARKUP = r"""[ *_"'“”„«»「」()\[\]]*"""
# A denial reaches over three words to what follows it, and over a particle to what it follows.
_REACH = regex.compile(
    rf"(?:{_MARKUP}[[\w'-]--[{_UNSPACED}]]++){{0,3}}{_MARKUP}|[{_UNSPACED}]{{1,2}}{_MARKUP}", regex.VERSION1
)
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
    denial = particle and phrases("denials_after", languages).match(lowered, particle.end())
    if not denial:
        return False
    following = lowered[denial.end() : denial.end() + _REACH_CHARS].lstrip()
    return not phrases("denial_ends", languages).match(following) or not denial[0].isascii()
