"""Patterns over the phrase lists of the language files, and which files a reply calls for."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from ahocorasick_rs import AhoCorasick

from polyroute.languages import core_languages, get_language, known_languages
from polyroute.languages.spelling import fold, lower

__all__ = [
    "Languages",
    "PhraseFinder",
    "alternation",
    "ends_with",
    "entries",
    "every_language",
    "finder",
    "lower",
    "opens_with",
    "phrases",
    "with_owners",
]

Languages = frozenset[str]
# Scripts whose phrases must stand as whole words: Latin, Greek, Cyrillic, Hebrew and Arabic.
_LETTER = "a-z\u00df-\u02af\u0370-\u04ff\u05d0-\u05ea\u0621-\u064a\u0671-\u06d3\u1e00-\u1eff"
_NOT_INSIDE_A_WORD = f"(?!(?<=[{_LETTER}])[{_LETTER}])"
_PHRASE_CHARS = 30
# The lists that are also sought in text from `fold`, where Persian نیست and Greek όχι are spelled otherwise.
_ALSO_FOLDED = {
    *("denials", "denials_after", "denial_ends", "asides", "asides_after"),
    *("ands", "ors", "thans", "thans_after"),
}
_ANY_ENDING = r"[^\W\d_]{0,12}"


def _branches(node: dict[str, dict]) -> str:
    """A trie as a regular expression, which `re` matches far faster than a flat list."""
    parts = [re.escape(char) + _branches(child) for char, child in node.items() if char not in ("", "*")]
    if "*" in node or "" in node:
        parts.append(_ANY_ENDING if "*" in node else "")
    return parts[0] if len(parts) == 1 else f"(?:{'|'.join(parts)})"


@cache
def _spellings(entry: str) -> set[str]:
    """An entry as it stands in text that was normalised, and in text that was not."""
    return {lower(unicodedata.normalize(form, entry)) for form in ("NFC", "NFKC")}


def alternation(entries: Iterable[str]) -> str:
    """A pattern that matches any entry in lower-cased text, longest first. A final `*` allows any ending."""
    trie: dict[str, dict] = {}
    for spelling in sorted({spelling for entry in entries for spelling in _spellings(entry)}):
        node = trie
        for char in spelling:
            node = node.setdefault(char, {})
        node[""] = {}
    if not trie:
        return "(?!)"
    could_start = f"(?=[{re.escape(''.join(trie))}])"  # Spares most positions the walk through the branches.
    return f"(?:{could_start}{_NOT_INSIDE_A_WORD}{_branches(trie)}{_NOT_INSIDE_A_WORD})"


def entries(field: str, languages: Languages) -> list[str]:
    """One list of the language files, such as `cues`, over several languages."""
    listed = [entry for code in sorted(languages) for entry in getattr(get_language(code), field)]
    return [*listed, *(fold(entry, "en") for entry in listed)] if field in _ALSO_FOLDED else listed


@lru_cache(maxsize=4096)
def phrases(field: str, languages: Languages | None = None) -> re.Pattern[str]:
    """A pattern for one list of the languages' files, by default the core ones', in text from `lower`."""
    return re.compile(alternation(entries(field, languages or core_languages())))


class PhraseFinder:
    """Finds what `alternation` matches, several times as fast in a long text.

    The pattern is tried only where the Aho-Corasick algorithm has seen the letters of an entry.
    """

    def __init__(self, listed: Sequence[str]) -> None:
        stems = {spelling.partition("*")[0] for entry in listed for spelling in _spellings(entry)}
        self._stems = AhoCorasick(sorted(stems - {""}))
        self._pattern = re.compile(alternation(listed))

    def find(self, lowered: str) -> list[re.Match[str]]:
        """The phrases in a text from `lower`, from left to right and without overlap."""
        valid = lowered if lowered.isascii() else lowered.encode(errors="replace").decode()
        seen = self._stems.find_matches_as_indexes(valid, overlapping=True)
        found, end = [], 0
        for start in sorted(start for _, start, _ in seen):
            if start >= end and (phrase := self._pattern.match(lowered, start)):
                found.append(phrase)
                end = phrase.end()
        return found


@lru_cache(maxsize=4096)
def finder(field: str, languages: Languages | None = None) -> PhraseFinder:
    """As `phrases`, for searching whole replies."""
    return PhraseFinder(entries(field, languages or core_languages()))


def ends_with(lowered: str, languages: Languages, *fields: str) -> bool:
    """Whether a text ends in a phrase from one of those lists."""
    start = max(0, len(lowered) - _PHRASE_CHARS)
    found = (phrase for field in fields for phrase in phrases(field, languages).finditer(lowered, start))
    return any(phrase.end() == len(lowered) for phrase in found)


def opens_with(lowered: str, languages: Languages, *fields: str) -> bool:
    return any(phrases(field, languages).match(lowered) for field in fields)


@cache
def every_language() -> Languages:
    return frozenset(known_languages())


@lru_cache(maxsize=4096)
def _owners(field: str, phrase: str) -> Languages:
    """The languages whose list holds a phrase that `phrases` matched."""
    return frozenset(
        code
        for code, file in known_languages().items()
        for entry in getattr(file, field)
        for spelling in _spellings(entry)
        if phrase == spelling or (spelling.endswith("*") and phrase.startswith(spelling[:-1]))
    )


def with_owners(languages: Languages, field: str, found: Iterable[str]) -> Languages:
    """The languages, and those of each found phrase that none of them accounts for."""
    for phrase in dict.fromkeys(found):
        owners = _owners(field, phrase)
        if languages.isdisjoint(owners):
            languages |= owners
    return languages
