"""Getting a job ready: the questions to ask, their few-shot examples, and the model for a replay."""

import logging
import math
import re
from collections.abc import Mapping, Sequence

from polyroute.backends.backend import Backend
from polyroute.backends.endpoint import Endpoint
from polyroute.base.containers import grouped
from polyroute.base.errors import UserError
from polyroute.datasets.base import Dataset, are_few
from polyroute.datasets.local import FileDataset
from polyroute.generation.direct import Direct
from polyroute.generation.strategies import Strategy, Wording, labels, layout, prompt, shot_pieces
from polyroute.languages import warn_of_missing_cues
from polyroute.records import Example
from polyroute.store.catalog import sample_ids

Examples = Mapping[str, Sequence[Example]]
# The form of the last line, as a task's line quotes it: "Answer: X".
_FORM = re.compile(r"""["“„«「]\s*([^"“”„«»「」]+[:：]\s*)X\s*["”“»」]""")
# A sample has this many requests of each language, which is enough to test its own limit.
_LEAST_PER_LANGUAGE = 400
log = logging.getLogger(__name__)


def questions_to_ask(strategy: Strategy, dataset: Dataset) -> tuple[Strategy, Examples]:
    """The strategy with its few-shot examples pinned, and the dataset's examples that it can ask."""
    strategy, examples = _with_shots(strategy, dataset, dataset.storable())
    if strategy.asks_english and isinstance(dataset, FileDataset):
        examples = {language: dataset.with_english_rows(rows) for language, rows in examples.items()}
    examples = _askable(strategy, examples)
    warn_of_missing_cues(code for code, rows in examples.items() if any(map(_needs_cues, rows)))
    return strategy, examples


def replay_sample(examples: Mapping[str, Sequence[Example]], size: int) -> dict[str, list[Example]]:
    """About `size` requests of each of a log's uses, by language, and enough of each small language.

    The sample follows from the ids, so every model is asked the same requests.
    """
    every = [example for own in examples.values() for example in own]
    sample: dict[str, list[Example]] = {language: [] for language in examples}
    for of_use in grouped(every, lambda example: example.question.use).values():
        for language, own in grouped(of_use, lambda example: example.question.language).items():
            count = max(min(size, _LEAST_PER_LANGUAGE), math.ceil(size * len(own) / len(of_use)))
            kept = set(sample_ids((example.id for example in own), count))
            sample[language] += [example for example in own if example.id in kept]
    return sample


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
    if isinstance(backend, Endpoint):
        return backend.replace(adds_limit=needs_limit or not is_default, keeps_tier=False)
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


class _ShotsFile(FileDataset):
    def how_to_supply(self, field: str) -> str:
        return f"The file in strategy.shots_path needs a column named {field}."


def _shot(strategy: Strategy, example: Example, wording: Wording, worked: str | None) -> tuple[str, str]:
    """An example's prompt, and its worked reply or else its answer in the form that the prompt asks for."""
    question, answer = example.question, example.reference.answer
    if isinstance(strategy, Direct):
        question, answer = strategy.shown(question), strategy.mirrored(answer, question)
    texts = {**labels("en"), **wording}
    form = _FORM.search(texts.get(question.task, ""))
    asked = prompt(question, texts) if "instruction" in texts else layout(question, texts)
    return asked, worked or f"{form[1] if form else ''}{answer}"


def _first_solved(pool: Examples, language: str, count: int) -> list[Example]:
    solved = [example for example in pool.get(language, ()) if example.reference.answer]
    if len(solved) < count:
        raise UserError(
            f"strategy.shots={count} needs that many examples with an answer in '{language}', and there are "
            f"{len(solved)}. Lower it, or give a file of them with strategy.shots_path=FILE."
        )
    return solved[:count]


def _with_shots(strategy: Strategy, dataset: Dataset, examples: Examples) -> tuple[Strategy, Examples]:
    """The strategy with its shots pinned, and the examples that are left to ask.

    Shots are the first rows of `shots_path`, or else of the dataset. A question that serves as a shot in any
    language is asked in none.
    """
    if not strategy.shots:
        if strategy.shots_path:
            raise UserError("Say how many examples of strategy.shots_path to show, as in strategy.shots=3.")
        return strategy, examples
    whole = dataset.replace(limit=None, languages=tuple(examples)).load()
    pool, worked = whole, {}
    if strategy.shots_path:
        file = _ShotsFile(name=dataset.name, path=strategy.shots_path)
        pool, worked = file.load(), file.column("response")
    shots = {language: _first_solved(pool, language, strategy.shots) for language in examples}
    shown = {shot.question.asked for rows in shots.values() for shot in rows}
    taken = {example.id for rows in whole.values() for example in rows if example.question.asked in shown}
    pinned = {}
    for language, rows in shots.items():
        pinned[language] = wording = dict(strategy.wording(language))
        for number, shot in enumerate(rows, start=1):
            texts = _shot(strategy, shot, wording, worked.get((language, shot.id)))
            wording.update(zip(shot_pieces(number), texts, strict=True))
    left = {
        language: [example for example in rows if example.id not in taken]
        for language, rows in examples.items()
    }
    return strategy.replace(pinned=pinned, shot_ids=sorted(taken), shots_path=None), left
