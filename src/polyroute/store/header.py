"""The first line of a store file: whose responses it holds, and under which settings and wording."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.languages import language_code
from polyroute.store.lines import ResponseLine, read_lines

FORMAT = 2
IMPORTED = "imported"
_FORMAT_1_TASKS = {"choice", "number", "span"}


@dataclass(frozen=True)
class Header:
    """`settings` are the model id and sampling, and `prompt` the strategy's spec. Imports have neither.

    `strategy` includes a sample number after the first, as in `native@2`. `wording` is `wording_id`'s.
    """

    model: str
    dataset: str
    strategy: str
    language: str
    settings: dict[str, Any] | None = None
    prompt: dict[str, Any] | None = None
    wording: str | None = None

    @property
    def setup(self) -> str:
        return setup_id(self.settings)

    @property
    def identity(self) -> tuple[str | None, ...]:
        """Files that share this hold the same responses, and are read as one shard."""
        return self.model, self.dataset, self.strategy, self.language, self.setup, self.wording


def setup_id(settings: dict[str, Any] | None) -> str:
    return IMPORTED if settings is None else f"s{digest(settings)[:10]}"


def strategy_settings(spec: dict[str, Any] | None) -> dict[str, Any]:
    """What a strategy's spec sets for all languages, less its class and its blank fields."""
    ignored = ("_target_", "name", "pinned", "wordings", "shot_ids")
    return {name: value for name, value in (spec or {}).items() if value and name not in ignored}


def wording_id(spec: dict[str, Any], language: str, unasked_tasks: Collection[str]) -> str:
    """A fingerprint of a strategy's texts in one language, less the lines of tasks that were not asked."""
    pieces = spec.get("pinned", {}).get(language, {})
    used = {piece: text for piece, text in pieces.items() if piece.rpartition(".")[2] not in unasked_tasks}
    return digest([strategy_settings(spec), used])[:10]


class StoreFile(NamedTuple):
    """A file with what its first line says. `created` is 0 in format 1."""

    path: Path
    header: Header
    format: int
    created: float


def _from_format_1(header: Header, path: Path) -> Header:
    """Format 1 has no `wording`. Its first question shows which task's line was used."""
    if header.prompt is None:
        return header
    tasks = (
        line.example.question.task
        for _, line in read_lines(path, warn=False)
        if isinstance(line, ResponseLine)
    )
    return replace(
        header, wording=wording_id(header.prompt, header.language, _FORMAT_1_TASKS - {next(tasks, "")})
    )


def _respelled(header: Header) -> Header:
    """The header with its language's code as it is spelled now."""
    code, prompt = language_code(header.language), header.prompt
    if prompt and header.language in prompt.get("pinned", {}):
        prompt = {**prompt, "pinned": {code: prompt["pinned"][header.language]}}
    return replace(header, language=code, prompt=prompt)


def open_file(path: Path) -> StoreFile:
    with path.open("rb") as file:
        first_line = file.readline()
    try:
        fields = orjson.loads(first_line)
        version, created = fields.pop("format"), fields.pop("created", 0.0)
        header = Header(**fields) if version <= FORMAT else None
    except (orjson.JSONDecodeError, AttributeError, KeyError, TypeError):
        raise UserError(f"{path} does not begin with a store header. Move it out of the store.") from None
    if header is None:
        raise UserError(f"{path} has format {version}, from a newer polyroute. Upgrade to read it.")
    return StoreFile(
        path, _respelled(_from_format_1(header, path) if version == 1 else header), version, created
    )
