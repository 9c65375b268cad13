"""Reading the answers of many responses, through the cache."""

import inspect
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import orjson

from polyroute.base.components import digest
from polyroute.features.cache import Cache
from polyroute.languages import known_languages
from polyroute.reading.measures import clip
from polyroute.reading.text import split_thinking
from polyroute.records import Question, Response
from polyroute.tasks import ParsedResponse, Reading, get_task, read_answer


@cache
def package_version(package: str, suffixes: tuple[str, ...] = (".py",)) -> str:
    """A fingerprint of a package's own files of these kinds."""
    sources = (file for file in files(package).iterdir() if file.name.endswith(suffixes))
    return digest(sorted(file.read_text("utf-8") for file in sources))


@cache
def reader_version() -> str:
    """A fingerprint of the code that reads answers."""
    return digest([package_version(f"polyroute.{name}") for name in ("tasks", "reading", "languages")])


@cache
def language_versions() -> dict[str, str]:
    """A fingerprint of each language file, less its prompts. A reply in any language may be read by all."""
    return {code: digest(file.model_dump(exclude={"prompts"})) for code, file in known_languages().items()}


@cache
def task_version(name: str) -> str:
    """A fingerprint of the module that defines a task, which may be a plugin."""
    kind = type(get_task(name))
    try:
        return digest(inspect.getsource(inspect.getmodule(kind) or kind))
    except (OSError, TypeError):  # A class that was typed into a notebook has no file.
        return kind.__qualname__


def reading_version() -> str:
    """A fingerprint of all that shipped code reads an answer by, for cache keys."""
    return digest([reader_version(), language_versions()])


def parse_responses(
    items: Sequence[tuple[Question, Response, str | None]], cache: Cache
) -> list[ParsedResponse]:
    """Each item is a question, a response and the language that its strategy asked for."""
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
