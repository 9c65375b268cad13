"""Table 7, named entities."""

from collections.abc import Iterable

from polyroute.features.base import Row
from polyroute.features.pipelines import PipelineGroup

# Persons, places and organisations, in each of the three label sets that spaCy's pipelines use.
_LABELS = {"PERSON", "GPE", "LOC", "ORG", "PER", "PS", "LC", "OG"}


class Entities(PipelineGroup):
    title = "Named Entities"
    probe = "named_entity_count"

    @property
    def columns(self) -> tuple[str, ...]:
        return ("named_entity_count",)

    def rows(self, sources: list[tuple[str, str]]) -> list[Row]:
        return self.by_language(sources, 1, self._count)

    def _count(self, language: str, texts: list[str]) -> Iterable[Row] | None:
        nlp = self.spacy(language)
        if not nlp:
            return None
        shares_encoder = "tok2vec" in nlp.pipe_names and "ner" in nlp.get_pipe("tok2vec").listening_components
        needed = {"ner", "tok2vec"} if shares_encoder else {"ner"}
        docs = nlp.pipe(texts, batch_size=16, disable=[name for name in nlp.pipe_names if name not in needed])
        return ([sum(entity.label_ in _LABELS for entity in doc.ents)] for doc in docs)
