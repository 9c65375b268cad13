"""Table 7, language detection confidence and mismatch."""

from functools import cache
from typing import Any, Literal

from polyroute.features.base import FeatureGroup, Row
from polyroute.languages import base_code
from polyroute.languages.detection import detect, is_detectable, written_in
from polyroute.reading.measures import MISSING
from polyroute.tasks import ParsedResponse


@cache
def _factory() -> Any:
    from langdetect.detector_factory import PROFILES_DIRECTORY, DetectorFactory

    factory = DetectorFactory()
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)
    return factory


def _langdetect(text: str, language: str) -> tuple[str, float] | None:
    """langdetect's language and confidence; None for one that it lacks, as it calls Yoruba Vietnamese."""
    from langdetect import LangDetectException

    if language not in map(base_code, _factory().get_lang_list()):
        return None
    detector = _factory().create()
    detector.append(text)
    try:
        ranking = detector.get_probabilities()
    except LangDetectException:
        return None
    return (base_code(ranking[0].lang), ranking[0].prob) if ranking else None


class LanguageId(FeatureGroup):
    detector: Literal["langdetect", "py3langid"] = "langdetect"

    title = "Language ID"
    probe = "language_detection_confidence"

    @property
    def columns(self) -> tuple[str, ...]:
        return "language_detection_confidence", "language_mismatch"

    def source(self, reply: ParsedResponse) -> tuple[str, str, str | None]:
        return reply.text, reply.question.language, reply.expected_language

    def row(self, source: tuple[str, str, str | None]) -> Row:
        text, question_language, expected = source
        language = written_in(text, question_language)
        if self.detector == "langdetect":
            found = _langdetect(text, language)
        else:
            found = detect(text, question_language) if is_detectable(language) else None
        if found is None:
            return MISSING, MISSING
        return found[1], MISSING if expected is None else found[0] != base_code(expected)
