"""Which language a text is written in."""

from functools import cache, lru_cache
from typing import Any

import regex

from polyroute.languages import base_code, core_languages

_SAMPLE_CHARS = 400
_NOT_PROSE = regex.compile(r"(?:\\[a-zA-Z]+|[^\p{L}\p{M}\u200d])+")


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def is_detectable(code: str) -> bool:
    return base_code(code) in _identifier().nb_classes


def ranking(text: str) -> list[tuple[str, float]]:
    """Every language with its probability, likeliest first, by the middle of a text that has letters."""
    start = max(0, (len(text) - _SAMPLE_CHARS) // 2)
    sample = _NOT_PROSE.sub(" ", text[start : start + _SAMPLE_CHARS]).strip()
    sample = sample or _NOT_PROSE.sub(" ", text).strip()[:_SAMPLE_CHARS]
    return _identifier().rank(sample) if sample else []


@lru_cache(maxsize=100_000)  # As for `words`.
def detect(text: str, hint: str | None = None) -> tuple[str, float] | None:
    """The language and its probability, or None for a text without letters.

    py3langid confuses close relatives on short texts, so a core language, or the hint, wins unless another
    is ten times as likely.
    """
    ranked = ranking(text)
    if not ranked:
        return None
    favoured = {*core_languages(), hint and base_code(hint)}
    close = (pair for pair in ranked if pair[0] in favoured and pair[1] * 10 >= ranked[0][1])
    return next(close, ranked[0])


def written_in(text: str, question_language: str) -> str:
    """The language to analyse a reply in: the detected one when that is clear, else the question's."""
    found = detect(text, question_language)
    if found is None:
        return base_code(question_language)
    code, probability = found
    if code == "en" or (is_detectable(question_language) and probability >= 0.5):
        return code
    return base_code(question_language)
