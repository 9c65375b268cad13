"""Table 7, Question-Level."""

import regex

from polyroute.features.base import FeatureGroup, Row
from polyroute.reading.measures import share
from polyroute.tasks import ParsedResponse

_PUNCTUATION = regex.compile(r"\p{P}")
_DIGIT = regex.compile(r"\p{Nd}")


class QuestionLevel(FeatureGroup):
    title = "Question-Level"

    @property
    def columns(self) -> tuple[str, ...]:
        return "question_punct_density", "question_num_density"

    @property
    def question_columns(self) -> tuple[str, ...]:
        return self.columns

    def source(self, reply: ParsedResponse) -> str:
        return reply.question.text

    def row(self, source: str) -> Row:
        return [share(len(pattern.findall(source)), len(source)) for pattern in (_PUNCTUATION, _DIGIT)]
