"""Which language a text is written in."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import regex

from polyroute.base.containers import chunks
from polyroute.languages import base_code, core_languages

if TYPE_CHECKING:
    import numpy as np

    from polyroute.languages.identifier import Identifier

# A text, and the language that it is likely to be in, if any is.
Hinted = tuple[str, str | None]
# A language and its probability, or None for a text without letters.
Detected = tuple[str, float] | None

_SAMPLE_CHARS = 400
_NOT_PROSE = regex.compile(r"(?:\\[a-zA-Z]+|[^\p{L}\p{M}\u200d])+")
# A favoured language wins unless another is this many times as likely.
_FAVOURED_ODDS = 10
_TEXTS_AT_ONCE = 250
_MOST_REMEMBERED = 100_000
# Feature groups read the same texts in turn, and a log repeats its template.
_remembered: dict[Hinted, Detected] = {}


@cache
def _identifier() -> "Identifier":
    from polyroute.languages.identifier import Identifier

    return Identifier()


@lru_cache(maxsize=1024)
def is_detectable(code: str) -> bool:
    return base_code(code) in _identifier().languages


def _sample(text: str) -> str:
    """The words in the middle of a text, or its first ones if the middle has no letters."""
    start = max(0, (len(text) - _SAMPLE_CHARS) // 2)
    sample = _NOT_PROSE.sub(" ", text[start : start + _SAMPLE_CHARS]).strip()
    return sample or _NOT_PROSE.sub(" ", text).strip()[:_SAMPLE_CHARS]


def _probabilities(texts: Sequence[str]) -> Iterator["np.ndarray | None"]:
    """For each text, the probability of each of the identifier's languages, or None if it has no letters."""
    for part in chunks(texts, _TEXTS_AT_ONCE):
        samples = list(map(_sample, part))
        with_letters = list(filter(None, samples))
        rows = iter(_identifier().probabilities(with_letters) if with_letters else ())
        yield from (next(rows) if sample else None for sample in samples)


def chances(texts: Sequence[str]) -> Iterator[dict[str, float]]:
    """For each text, every language's probability. A text without letters has none."""
    for row in _probabilities(texts):
        yield {} if row is None else dict(zip(_identifier().languages, row.tolist(), strict=True))


def _pick(probabilities: "np.ndarray", hint: str | None) -> Detected:
    """py3langid confuses close relatives on short texts, so the core languages and the hint are favoured."""
    languages = _identifier().languages
    close = (probabilities * _FAVOURED_ODDS >= probabilities.max()).nonzero()[0].tolist()
    favoured = {*core_languages(), hint and base_code(hint)}
    best = max([at for at in close if languages[at] in favoured] or close, key=probabilities.__getitem__)
    return languages[best], float(probabilities[best])


def detect_all(texts: Iterable[Hinted]) -> list[Detected]:
    """`detect` for many texts and hints at once, which is faster. It then answers for those from memory."""
    texts = list(texts)
    found = {each: _remembered.get(each) for each in texts}
    new = [each for each, known in found.items() if not known]
    for (text, hint), row in zip(new, _probabilities([text for text, _ in new]), strict=True):
        found[text, hint] = None if row is None else _pick(row, hint)
    if len(_remembered) > _MOST_REMEMBERED:
        forget_detections()
    _remembered.update(found)
    return [found[each] for each in texts]


def detect(text: str, hint: str | None = None) -> Detected:
    """The language and its probability, or None for a text without letters."""
    return _remembered.get((text, hint)) or detect_all([(text, hint)])[0]


def forget_detections() -> None:
    _remembered.clear()


def written_in(text: str, question_language: str) -> str:
    """The language to analyse a reply in: the detected one when that is clear, else the question's."""
    found = detect(text, question_language)
    if found is None:
        return base_code(question_language)
    code, probability = found
    if code == "en" or (is_detectable(question_language) and probability >= 0.5):
        return code
    return base_code(question_language)
