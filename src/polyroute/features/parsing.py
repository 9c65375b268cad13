"""Table 7, POS and Syntax, which share one tagging and parsing pass per text."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

from polyroute.base.components import digest
from polyroute.features.base import Matrix, Row
from polyroute.features.cache import Cache
from polyroute.features.pipelines import PipelineGroup, load_stanza
from polyroute.languages import get_language
from polyroute.reading.measures import MISSING
from polyroute.tasks import ParsedResponse


class TaggedWord(NamedTuple):
    """A tagged word. `head` is an index within the sentence; -1 for the root."""

    tag: str
    head: int


class Parse(NamedTuple):
    pos_noun_verb_ratio: float
    pos_diversity_unique_tags: float
    pos_diversity_score: float
    syntactic_depth_max: float
    syntactic_complexity_score: float


def _depth(sentence: Sequence[TaggedWord]) -> int:
    """The depth of a sentence's tree, in which the root has depth 1."""
    children: dict[int, list[int]] = {}
    for index, word in enumerate(sentence):
        children.setdefault(word.head, []).append(index)
    depth, level = 0, children.get(-1, [])
    while level:
        depth, level = depth + 1, [child for index in level for child in children.get(index, [])]
    return depth


def summarise(sentences: Sequence[Sequence[TaggedWord]]) -> Parse:
    tags = [word.tag for sentence in sentences for word in sentence if word.tag not in ("PUNCT", "SPACE")]
    if not tags:
        return Parse(*[MISSING] * len(Parse._fields))
    depth = max(map(_depth, sentences))
    ratio = (tags.count("NOUN") + tags.count("PROPN")) / max(1, tags.count("VERB"))
    return Parse(ratio, len(set(tags)), len(set(tags)) / len(tags), depth, depth / math.log2(len(tags) + 1))


class ParseGroup(PipelineGroup):
    """A group that reads a parse. `stanza_options` go to `stanza.Pipeline`, such as paths of models."""

    parser: Literal["stanza", "spacy"] = "stanza"
    stanza_options: dict[str, str | bool | int] = {}

    @cached_property
    def cache_name(self) -> str:
        settings = self.model_dump(mode="json", exclude=set(self.runtime_fields))
        return f"parse-{digest([self.version, settings, self.outside_inputs(), *self.code_digests])}"

    def load_models(self, language: str) -> None:
        if self.parser == "stanza":
            self._stanza_pipeline(language)
        else:
            self.spacy(language)

    def extract(self, replies: Sequence[ParsedResponse], cache: Cache) -> Matrix:
        parses = self.cached_rows([self.source(reply) for reply in replies], cache).reshape(
            -1, len(Parse._fields)
        )
        return parses[:, [Parse._fields.index(column) for column in self.columns]]

    def rows(self, sources: list[tuple[str, str]]) -> list[Row]:
        return self.by_language(
            sources, len(Parse._fields), self._stanza if self.parser == "stanza" else self._spacy
        )

    def _stanza_pipeline(self, language: str) -> Any:
        code = get_language(language).stanza
        return code and load_stanza(code, self.models_dir, self.download, tuple(self.stanza_options.items()))

    def _stanza(self, language: str, texts: list[str]) -> Iterable[Row] | None:
        pipeline = self._stanza_pipeline(language)
        if not pipeline:
            return None
        return [
            summarise(
                [
                    [TaggedWord(word.upos, word.head - 1) for word in sentence.words]
                    for sentence in doc.sentences
                ]
            )
            for doc in pipeline.bulk_process(texts)
        ]

    def _spacy(self, language: str, texts: list[str]) -> Iterable[Row] | None:
        nlp = self.spacy(language)
        if not nlp:
            return None
        return [
            summarise(
                [
                    [TaggedWord(t.pos_, -1 if t.head == t else t.head.i - s.start) for t in s]
                    for s in doc.sents
                ]
            )
            for doc in nlp.pipe(texts, batch_size=16, disable=["ner"])
        ]


class Pos(ParseGroup):
    title = "POS"
    probe = "pos_diversity_score"

    @property
    def columns(self) -> tuple[str, ...]:
        return "pos_noun_verb_ratio", "pos_diversity_unique_tags", "pos_diversity_score"


class Syntax(ParseGroup):
    title = "Syntax"
    probe = "syntactic_depth_max"

    @property
    def columns(self) -> tuple[str, ...]:
        return "syntactic_depth_max", "syntactic_complexity_score"
