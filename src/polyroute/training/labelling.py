"""From lined-up responses to a labelled batch: their features, scores and costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from polyroute.base.components import digest
from polyroute.features import Cache, FeatureSet
from polyroute.features.responses import parse_responses, reading_version
from polyroute.generation.strategies import Strategy
from polyroute.money import Prices
from polyroute.records import Example
from polyroute.routes import Route
from polyroute.routing.batch import LabelledBatch, make_batch
from polyroute.routing.needs import Needs
from polyroute.store.lines import response_key
from polyroute.tasks import SpanMetric, get_task, grade
from polyroute.tasks.span import span_tokens
from polyroute.training.joining import Row


def is_graded(example: Example) -> bool:
    """Whether the response that is stored with this example can be scored."""
    has_usable_gold = example.reference.golds and not get_task(example.question.task).free_form
    return bool(has_usable_gold) or example.reference.score is not None


def _wordings(examples: Sequence[Example], cache: Cache) -> np.ndarray:
    """For each question, fingerprints of its own text and its English one; "" for one that it lacks."""

    def fingerprints(texts: list[tuple[str | None, str]]) -> list[bytes]:
        return [digest(span_tokens(text, language)).encode() if text else b"" for text, language in texts]

    pairs = (((e.question.text, e.question.language), (e.reference.question_en, "en")) for e in examples)
    found = cache.fetch(f"wordings-{reading_version()}", list(chain.from_iterable(pairs)), fingerprints)
    return np.array([each.decode() for each in found], object).reshape(len(examples), 2)


@dataclass(frozen=True)
class Labeller:
    dataset: str
    routes: tuple[Route, ...]
    strategies: Mapping[str, Strategy]
    needs: Needs
    features: FeatureSet
    cache: Cache
    span_metric: SpanMetric
    prices: Prices

    def label(self, table: list[list[Row]]) -> LabelledBatch:
        """The batch of `table`, which holds questions of one language, each with a row per route."""
        examples = [rows[0][0] for rows in table]
        language = examples[0].question.language
        cache, names = self.cache.within(language), [route.name for route in self.routes]
        expected = {name: strategy.reply_language(language) for name, strategy in self.strategies.items()}
        price = {route.name: self.prices.for_route(route) for route in self.routes}
        cells = [(name, *row) for rows in table for name, row in zip(names, rows, strict=True)]
        parsed = parse_responses(
            [(example.question, response, expected.get(name)) for name, example, response in cells], cache
        )
        answers = [each.reading.answer for each in parsed]
        scores = [
            grade(answer, example.reference, example.question, self.span_metric)
            for answer, (_, example, _) in zip(answers, cells, strict=True)
        ]

        def by_route(values: Sequence[Any], kind: type = float) -> np.ndarray:
            return np.array(values, kind).reshape(len(table), len(names))

        return LabelledBatch(
            dataset=self.dataset,
            batch=make_batch(self.features, names, parsed, cache, self.needs),
            ids=np.array([example.id for example in examples], object),
            wordings=_wordings(examples, cache),
            answers=by_route(answers, object),
            correct=by_route(scores),
            calls=by_route([response.calls for _, _, response in cells]),
            tokens=by_route([response.tokens for _, _, response in cells]),
            cost=by_route([price[name].of(response) for name, _, response in cells]),
            truncated=by_route([response.truncated for _, _, response in cells]),
            response_keys=by_route(
                [response_key(example, response) for _, example, response in cells], object
            ),
            chance=np.array([get_task(each.question.task).chance(each.question) for each in examples], float),
        )
