"""Table 7, Word Overlap. "Answer" is the one extracted from the response."""

from polyroute.features.base import FeatureGroup, Row
from polyroute.languages.words import words
from polyroute.reading.measures import MISSING, clip
from polyroute.tasks import ParsedResponse

PAIRS = (("answer", "response"), ("question", "answer"), ("question", "response"))


def texts_of(reply: ParsedResponse) -> dict[str, str]:
    return {"question": clip(reply.question.text), "answer": reply.answer_text, "response": reply.text}


class Overlap(FeatureGroup):
    """Precision, recall and F1 over distinct words, with the first of each pair as the reference."""

    title = "Word Overlap"

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(
            f"word_overlap_{a}_{b}_{metric}" for a, b in PAIRS for metric in ("f1", "precision", "recall")
        )

    def source(self, reply: ParsedResponse) -> dict[str, str]:
        return texts_of(reply)

    def row(self, source: dict[str, str]) -> Row:
        sets = {name: set(words(text)) for name, text in source.items()}
        values: list[float] = []
        for reference, candidate in ((sets[a], sets[b]) for a, b in PAIRS):
            common = len(reference & candidate)
            if reference and candidate:
                values += (
                    2 * common / (len(reference) + len(candidate)),
                    common / len(candidate),
                    common / len(reference),
                )
            else:
                values += [MISSING] * 3
        return values
