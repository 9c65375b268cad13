"""Getting a job ready: the questions that its strategy can ask, and the model's settings for a replay."""

import logging

from polyroute.backends.backend import Backend
from polyroute.backends.endpoint import Endpoint
from polyroute.base.errors import UserError
from polyroute.datasets.base import Dataset, are_few
from polyroute.datasets.local import FileDataset
from polyroute.generation.shots import Examples, with_shots
from polyroute.generation.strategies import Strategy
from polyroute.languages import warn_of_missing_cues
from polyroute.records import Example

log = logging.getLogger(__name__)


def questions_to_ask(strategy: Strategy, dataset: Dataset) -> tuple[Strategy, Examples]:
    """The strategy with its few-shot examples pinned, and the dataset's examples that it can ask."""
    strategy, examples = with_shots(strategy, dataset, dataset.storable())
    if strategy.asks_english and isinstance(dataset, FileDataset):
        examples = {language: dataset.with_english_rows(rows) for language, rows in examples.items()}
    examples = _askable(strategy, examples)
    warn_of_missing_cues(code for code, rows in examples.items() if any(map(_needs_cues, rows)))
    return strategy, examples


def has_requests(examples: Examples) -> bool:
    """Whether any of the questions comes with an application's logged request."""
    return any(example.question.request for rows in examples.values() for example in rows)


def for_replay(backend: Backend, needs_limit: bool, sets_temperature: bool) -> Backend:
    """The model for replaying logged requests. It adds a token limit only if that is set or needed."""
    if sets_temperature and backend.temperature is not None:
        log.warning(
            "A logged request keeps its own temperature. To replace it, add "
            "+strategy.settings.temperature=%s in place of model.temperature.",
            backend.temperature,
        )
    is_default = backend.max_tokens == Backend.model_fields["max_tokens"].default
    if isinstance(backend, Endpoint) and is_default and not needs_limit:
        return backend.replace(adds_limit=False)
    return backend


def _needs_cues(example: Example) -> bool:
    """Whether its answer is found by the language's word for "answer"."""
    return example.question.task not in ("json", "label", "open")


def _askable(strategy: Strategy, examples: Examples) -> Examples:
    """The examples, less a few stray ones in languages for which the strategy has no prompt template."""
    errors = {}
    for language in examples:
        try:
            strategy.wording(language)
        except UserError as error:
            errors[language] = error
    if not errors:
        return examples
    count = sum(len(examples[language]) for language in errors)
    first_error = next(iter(errors.values()))
    if not are_few(count, sum(map(len, examples.values()))):
        raise first_error
    listing = ", ".join(f"{len(examples[language])} in {language}" for language in errors)
    log.warning("%s leaves out %d questions (%s). %s", strategy.name, count, listing, first_error)
    return {language: rows for language, rows in examples.items() if language not in errors}
