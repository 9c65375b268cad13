"""The most tokens that the body of a request can use, in any of OpenAI's APIs."""

from collections.abc import Iterator
from typing import Any

from polyroute.backends.backend import most_prompt_tokens, prompt_text
from polyroute.base.json_values import amount, listed, mapping
from polyroute.chat.calls import LIMIT_FIELDS

ANY_LIMIT = (*LIMIT_FIELDS, "max_output_tokens")
IMAGE_TYPES = ("image_url", "input_image")
# An image's tokens depend on its pixels, which its URL or its bytes do not show. This is meant to cover the
# dearest counting that we know of, gpt-4o-mini's.
IMAGE_TOKENS = 50_000
# Fields of a request, besides its turns, whose text a server puts into the prompt.
_PROMPT_FIELDS = ("tools", "functions", "response_format", "text", "instructions", "prompt", "suffix")
# The fields of a turn that may hold a list of parts.
_PART_FIELDS = ("content", "output")


def turns(request: dict[str, Any]) -> list[Any]:
    """A request's messages, or the items of its `input`."""
    given = request.get("input", [])
    return [*listed(request.get("messages")), *(given if isinstance(given, list) else [given])]


def parts(turn: Any) -> Iterator[Any]:
    for name in _PART_FIELDS:
        given = mapping(turn).get(name)
        yield from [given] if isinstance(given, dict) else listed(given)


def _is_image(part: Any) -> bool:
    return mapping(part).get("type") in IMAGE_TYPES


def _without_images(turn: dict[str, Any]) -> dict[str, Any]:
    others = {name: value for name, value in turn.items() if name not in _PART_FIELDS}
    return {**others, "content": [part for part in parts(turn) if not _is_image(part)]}


def most_input_tokens(request: dict[str, Any]) -> int:
    pieces, images = [request[name] for name in _PROMPT_FIELDS if name in request], 0
    for turn in turns(request):
        count = sum(map(_is_image, parts(turn)))
        pieces.append(_without_images(turn) if count else turn)
        images += count
    return most_prompt_tokens(map(prompt_text, pieces)) + IMAGE_TOKENS * images


def most_output_tokens(request: dict[str, Any], assumed_limit: int) -> int:
    """The tokens of all a request's replies. Each has the `assumed_limit` if the request sets none."""
    limit = max(amount(request.get(name)) or 0 for name in ANY_LIMIT) or assumed_limit
    if prediction := request.get("prediction"):  # Its rejected tokens are billed as output.
        limit += most_prompt_tokens([prompt_text(prediction)])
    samples = max(1, amount(request.get("n")) or 1, amount(request.get("best_of")) or 1)
    # A text completion's prompt is a text or a list of tokens, or else a list of several of those.
    prompts = sum(isinstance(each, str | list) for each in listed(request.get("prompt"))) or 1
    return int(limit * samples * prompts)
