"""What a text shows of its kind, as numbers that mean the same in every language."""

import math
import re
from functools import cache
from importlib.resources import files

import regex
import yaml

from polyroute.languages import base_code
from polyroute.languages.spelling import normalize
from polyroute.languages.words import is_unspaced, words
from polyroute.reading.measures import clip
from polyroute.reading.numerals import find_spelled

Traits = dict[str, float]
_READ_CHARS = 1500
_CLAUSE_WORDS = 7
# Words are compared by their first letters, so that their endings do not matter. Shorter ones are grammar.
_STEM_CHARS, _SHORTEST_STEM_BYTES = 5, 4
_DIGIT = re.compile(r"\d")
_CLAUSE_END = regex.compile(r"[.!?,;:]\s+|[。！？।؟，、；،\n]|(?<=\p{Thai}) (?=\p{Thai})")
_PATTERNS = {
    "code": re.compile(r"(?<![\d.,$])(?:0\d{2,}|\d{4,}[1-9])(?![\d,])|\b[A-Za-z]+\d|#\d", re.ASCII),
    "year": re.compile(r"(?<![\d$])(?:1[89]|20)(?!00)\d\d(?!\d)"),
    "clock": re.compile(r"\d:\d\d|\dh\b"),
    "formula": re.compile(r"\\[a-z]{2}|[=^]|\$[a-z(]"),
    "exclamation": re.compile("[!！]"),
    "question_mark": re.compile("[?？؟]"),
}


def _pattern(entry: str) -> str:
    """An entry of phrases.yaml as a whole word, where the script marks words."""
    stem = regex.escape(entry.removesuffix("*"), literal_spaces=True)
    if is_unspaced(entry):
        return stem
    end = "" if entry.endswith(("*", "'")) else r"(?![\p{L}\p{M}])"
    return rf"(?<![\p{{L}}\p{{M}}]){stem}{end}"


@cache
def _phrase_lists() -> dict[str, dict[str, str]]:
    return yaml.safe_load(files(__package__).joinpath("phrases.yaml").read_text("utf-8"))


@cache
def _phrases(language: str) -> dict[str, regex.Pattern[str]]:
    return {
        kind: regex.compile("|".join(map(_pattern, normalize("NFKC", entries).split(", "))))
        for kind, entries in _phrase_lists()[language].items()
    }


def _stems(text: str) -> list[str]:
    long_enough = (word for word in words(text) if len(word.encode()) >= _SHORTEST_STEM_BYTES)
    return [word[:_STEM_CHARS] for word in long_enough if not word[0].isdigit()]


def _clauses(text: str) -> list[str]:
    """A long text without punctuation is taken to end in a clause of a usual length."""
    clauses = [clause for clause in _CLAUSE_END.split(text) if words(clause)]
    if len(clauses) > 1:
        return clauses
    run = words(text)
    is_long = len(run) > 2 * _CLAUSE_WORDS
    return [" ".join(run[:-_CLAUSE_WORDS]), " ".join(run[-_CLAUSE_WORDS:])] if is_long else [text]


def _up_to(count: int, cap: int) -> float:
    """A count on a log scale that ends at `cap`, so that length alone never decides."""
    return math.log2(1 + min(count, cap))


def form_traits(text: str, language: str) -> Traits:
    """The traits that need no list of the language's phrases."""
    text = clip(text.strip(), _READ_CHARS)
    *body, ending = _clauses(text)
    body_stems, ending_stems = [stem for clause in body for stem in _stems(clause)], _stems(ending)
    stems = body_stems + ending_stems
    has_number = bool(_DIGIT.search(text) or find_spelled(text, language))
    return {
        "length": _up_to(len(words(text)), 14),
        "several_clauses": bool(body),
        "repeated_words": _up_to(len(stems) - len(set(stems)), 4),
        "ending_repeats_words": _up_to(len(set(ending_stems) & set(body_stems)), 3),
        "has_number": has_number,
        "ends_without_number": has_number and not _DIGIT.search(ending),
        **{name: bool(pattern.search(text)) for name, pattern in _PATTERNS.items()},
    }


def phrase_traits(text: str, language: str) -> Traits:
    """How many phrases of each kind the text holds. Empty for a language that phrases.yaml lacks."""
    if base_code(language) not in _phrase_lists():
        return {}
    folded = normalize("NFKC", clip(text, _READ_CHARS)).replace("İ", "I").replace("’", "'").lower()
    found = {kind: set(pattern.findall(folded)) for kind, pattern in _phrases(base_code(language)).items()}
    return {kind: _up_to(len(phrases), 1 if kind == "amount" else 3) for kind, phrases in found.items()}
