"""Fetching what a strategy reads besides the question."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from polyroute.base.errors import UserError
from polyroute.datasets.base import Dataset
from polyroute.datasets.local import FileDataset, read_translations
from polyroute.generation.strategies import Materials, Strategy, Translations
from polyroute.records import Example, Question
from polyroute.routes import Route
from polyroute.store import Shard, Store
from polyroute.store.shard import ShardIndex

# An example's materials, or None if some are missing, so that it cannot be asked.
Supply = Callable[[Example], Materials | None]


def _in_english(
    question: Question, text: str | None, options: tuple[str, ...], context: str | None
) -> Materials | None:
    """It keeps the question's language, which is the one that the wording is pinned under."""
    if not text or len(options) != len(question.options):
        return None
    return Materials(
        english=replace(question, text=text, options=options, context=context or question.context)
    )


def benchmark_english(example: Example) -> Materials | None:
    question, reference = example.question, example.reference
    if question.language.partition("-")[0] == "en":
        return Materials(english=question)
    return _in_english(question, reference.question_en, reference.options_en, reference.context_en)


def _users_english(source: Translations, dataset: Dataset) -> Supply:
    own_file = dataset if isinstance(dataset, FileDataset) else None
    if source.path is None and (own_file is None or source.column == "question"):
        raise UserError(
            "Say where your translations are: strategy.translations.column=NAME for a column of "
            "dataset=file, or strategy.translations.path=FILE for a file with id, language and question."
        )
    found = read_translations(source.path or own_file, source.column, source.options)

    def supply(example: Example) -> Materials | None:
        question = example.question
        text, options = found.get((question.language, example.id), (None, ()))
        return _in_english(question, text, options or question.options, None)

    return supply


def _earlier_responses(routes: Sequence[Route], store: Store, dataset: str, setups: Sequence[str]) -> Supply:
    shards: dict[tuple[str, str], Shard] = {}
    for route in routes:
        own = store.select(route.model, dataset, setups, [route.stored_strategy])
        shards |= {(route.name, language): shard for (_, language), shard in own.items()}

    @cache
    def index(route: str, language: str) -> ShardIndex | None:
        return shards[route, language].index() if (route, language) in shards else None

    def supply(example: Example) -> Materials | None:
        earlier = {}
        for route in routes:
            stored = index(route.name, example.question.language)
            if stored is None or (response := stored.response_to(example)) is None:
                return None
            earlier[route.name] = response
        return Materials(earlier=earlier)

    return supply


def supply_for(
    strategy: Strategy, dataset: Dataset, store: Store, model: str, setups: Sequence[str] = ()
) -> Supply | None:
    """None if the strategy reads nothing but the question."""
    if strategy.after:
        return _earlier_responses(
            [Route.parse(name, model) for name in strategy.after], store, dataset.name, setups
        )
    if strategy.translations:
        return _users_english(strategy.translations, dataset)
    return benchmark_english if strategy.asks_english else None
