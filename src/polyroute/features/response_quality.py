"""Table 7, Response Quality: rare words, punctuation faults and lexical diversity."""

import gzip
import re
from collections.abc import Sequence
from functools import cache
from itertools import islice
from statistics import median
from typing import Literal

from polyroute.features.base import FeatureGroup, Row
from polyroute.languages.detection import detect_all, written_in
from polyroute.languages.words import words
from polyroute.reading.measures import MISSING, share

COMMON_WORDS = 10_000
# The class is written twice because that is faster to search for than `{2,}`.
_MARK_RUN = re.compile(r"[.,;:!?。，；：！？।][.,;:!?。，；：！？।]+")
_SOUND_RUNS = {"...", ".,", ".:", ".;"}  # An ellipsis, or an abbreviation before a mark.
_FINAL_MARKS = tuple(".!?…。！？।॥෴؟۔")
_CLOSERS = " \n\t*_\"'”’»)]}）」"


@cache
def _frequencies(language: str) -> dict[str, float] | None:
    """Each word's frequency; None for a language that wordfreq lacks and would answer in English."""
    import wordfreq

    return wordfreq.get_frequency_dict(language) if language in wordfreq.available_languages() else None


@cache
def _common(language: str) -> frozenset[str] | None:
    """The words of `wordfreq.top_n_list`, which would read all of a list that is thirty times as long."""
    import msgpack
    import wordfreq

    if (path := wordfreq.available_languages().get(language)) is None:
        return None
    with gzip.open(path) as file:
        bands = msgpack.Unpacker(file, read_size=2**16)
        bands.read_array_header()
        bands.skip()  # The format's name. Lists of words follow, from the most frequent down.
        listed = (word for band in bands for word in band if not wordfreq.has_digit_sequence(word))
        return frozenset(islice(listed, COMMON_WORDS))


def _is_stem_and_ending(word: str, common: frozenset[str]) -> bool:
    """Whether a word is two common parts. The Korean list holds stems and endings apart."""
    return any(word[:cut] in common and word[cut:] in common for cut in range(1, min(len(word), 12)))


class ResponseQuality(FeatureGroup):
    """Signs of poor writing.

    A `rare` word is outside the top 10,000 (Appendix B.2), or below its text's median (Table 7).
    """

    rare: Literal["top10k", "median"] = "top10k"

    title = "Response Quality"
    probe = "rare_word_ratio"

    @property
    def columns(self) -> tuple[str, ...]:
        return (
            "rare_word_ratio",
            "grammar_fluency_score",
            "grammar_malformed_punct",
            "grammar_missing_final_period",
            "lexical_diversity",
        )

    def rows(self, sources: list[tuple[str, str]]) -> Sequence[Row]:
        detect_all(sources)
        return [self.row(source) for source in sources]

    def row(self, source: tuple[str, str]) -> Row:
        text, question_language = source
        tokens, language = words(text), written_in(text, question_language)
        malformed = sum(run not in _SOUND_RUNS for run in _MARK_RUN.findall(text))
        # Thai ends its sentences without a mark.
        unfinished = MISSING if language == "th" else not text.rstrip(_CLOSERS).endswith(_FINAL_MARKS)
        fluency = 0.82**malformed * (0.9 if unfinished == 1 else 1)
        return (
            self._rare_share(tokens, language),
            fluency,
            malformed,
            unfinished,
            share(len(set(tokens)), len(tokens)),
        )

    def _rare_share(self, tokens: tuple[str, ...], language: str) -> float:
        spelled = [token.casefold() for token in tokens if not token[0].isdigit()]
        if self.rare == "top10k":
            common = _common(language)
            if common is None:
                return MISSING
            rare = [word for word in spelled if word not in common]
            if language == "ko":
                rare = [word for word in rare if not _is_stem_and_ending(word, common)]
            return share(len(rare), len(spelled))
        frequencies = _frequencies(language)
        if frequencies is None or not spelled:
            return MISSING
        values = [frequencies.get(word, 0.0) for word in spelled]
        middle = median(values)
        return sum(value < middle for value in values) / len(values)
