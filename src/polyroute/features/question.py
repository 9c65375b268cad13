"""Table 7, Metadata and Question-Level: what the question alone decides."""

import regex

from polyroute.features.base import FeatureGroup, Row
from polyroute.reading.measures import share
from polyroute.records import Question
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


class Metadata(FeatureGroup):
    title = "Metadata"

    def categories(self, question: Question) -> dict[str, str]:
        subject = ":".join(filter(None, (question.category, question.subject)))
        return {"language": question.language, "dataset": question.dataset or "", "subject": subject}
