"""What responses say: their answers, read through the cache, and how sure the model was of each option."""

import inspect
import math
import uuid
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from string import ascii_uppercase

import orjson

from polyroute.base.components import digest
from polyroute.chat.thinking import split_thinking
from polyroute.features.cache import Cache
from polyroute.languages import known_languages
from polyroute.reading.measures import clip
from polyroute.records import Question, Response
from polyroute.tasks import ParsedResponse, Reading, get_task, read_answer, require_extras


@cache
def package_version(package: str, suffixes: tuple[str, ...] = (".py",)) -> str:
    """A fingerprint of a package's own files of these kinds."""
    sources = (file for file in files(package).iterdir() if file.name.endswith(suffixes))
    return digest(sorted(file.read_text("utf-8") for file in sources))


@cache
def reader_version() -> str:
    """A fingerprint of the code that reads answers."""
    packages = [package_version(f"polyroute.{name}") for name in ("tasks", "reading", "languages")]
    return digest([*packages, package_version("polyroute.chat", ("thinking.py",))])


@cache
def language_versions() -> dict[str, str]:
    """A fingerprint of each language file, less its prompts. A reply in any language may be read by all."""
    return {code: digest(file.model_dump(exclude={"prompts"})) for code, file in known_languages().items()}


def task_version(name: str) -> str:
    return class_version(type(get_task(name)))


@cache
def class_version(kind: type) -> str:
    """A fingerprint of the module that defines a class, which may be a plugin."""
    try:
        return digest(inspect.getsource(inspect.getmodule(kind) or kind))
    except (OSError, TypeError):  # A notebook has no file, so there each definition counts as new.
        return uuid.uuid4().hex


def reading_version() -> str:
    """A fingerprint of all that shipped code reads an answer by, for cache keys."""
    return digest([reader_version(), language_versions()])


def parse_responses(
    items: Sequence[tuple[Question, Response, str | None]], cache: Cache
) -> list[ParsedResponse]:
    """Each item is a question, a response and the language that its strategy asked for."""
    require_extras(question.task for question, _, _ in items)
    readings = cache.fetch(
        f"answers-{reading_version()}",
        [(response.text, question, task_version(question.task)) for question, response, _ in items],
        lambda sources: [orjson.dumps(read_answer(text, question)) for text, question, _ in sources],
    )
    parsed = []
    for (question, response, expected), stored in zip(items, readings, strict=True):
        fields = orjson.loads(stored)
        reading = Reading(fields["answer"], fields["cued"], tuple(fields["stated"]))
        thinking, visible = split_thinking(response.text)
        parsed.append(
            ParsedResponse(
                question, response, reading, expected, clip(visible), response.reasoning or thinking
            )
        )
    return parsed


PROBABILITY_COLUMNS = ("option_probability", "option_lead", "option_entropy")


def option_probabilities(response: ParsedResponse) -> dict[str, float]:
    """The response's probability for each option's letter, summing to 1. Empty if it has none."""
    logprobs = response.response.option_logprobs
    if not logprobs or len(logprobs) != len(response.question.options) or not math.isfinite(max(logprobs)):
        return {}
    weights = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
    return {letter: weight / sum(weights) for letter, weight in zip(ascii_uppercase, weights, strict=False)}


def probability_signals(response: ParsedResponse) -> dict[str, float]:
    """The chosen option's probability, its lead over the next, and the entropy as a share of its maximum."""
    probabilities, answer = option_probabilities(response), response.reading.answer
    if answer not in probabilities or len(probabilities) < 2:
        return {}
    runner_up = max(value for letter, value in probabilities.items() if letter != answer)
    entropy = -sum(value * math.log(value) for value in probabilities.values() if value)
    return {
        "option_probability": probabilities[answer],
        "option_lead": probabilities[answer] - runner_up,
        "option_entropy": entropy / math.log(len(probabilities)),
    }
