"""Table 7, Metadata."""

from polyroute.features.base import FeatureGroup
from polyroute.records import Question


class Metadata(FeatureGroup):
    title = "Metadata"

    def categories(self, question: Question) -> dict[str, str]:
        subject = ":".join(filter(None, (question.category, question.subject)))
        return {"language": question.language, "dataset": question.dataset or "", "subject": subject}
