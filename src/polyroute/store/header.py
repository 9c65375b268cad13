"""The first line of a store file: whose responses it holds, and under which settings and prompt template."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from polyroute.base.components import digest
from polyroute.base.errors import UserError

FORMAT = 2
IMPORTED = "imported"
_FIELD_TYPES: dict[str, Any] = {
    **dict.fromkeys(("model", "dataset", "strategy", "language"), str),
    **dict.fromkeys(("settings", "prompt"), dict | None),
    "wording": str | None,
}


class DamagedHeader(UserError):
    """A file in the store does not say whose responses it holds."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} does not begin with a store header.")


@dataclass(frozen=True)
class Header:
    """Whose responses a file holds, and the setup that they were generated with.

    `settings` are the model id and sampling, `prompt` is the strategy's spec, and `wording` the fingerprint
    of its prompt template. Imports have none of these. `strategy` includes a sample number after the first,
    as in `native@2`.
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
        """The model settings' part of the setup: their fingerprint, or `imported`."""
        return setup_id(self.settings)

    @property
    def identity(self) -> tuple[str | None, ...]:
        """Files that share this hold the same responses, and are read as one shard."""
        return self.model, self.dataset, self.strategy, self.language, self.setup, self.wording


def setup_id(settings: dict[str, Any] | None) -> str:
    return IMPORTED if settings is None else f"s{digest(settings)[:10]}"


def strategy_settings(spec: dict[str, Any] | None) -> dict[str, Any]:
    """What a strategy's spec sets for all languages, less its class and what changes no prompt."""
    ignored = ("_target_", "name", "pinned", "wordings", "shot_ids", "reasoning")
    return {name: value for name, value in (spec or {}).items() if value and name not in ignored}


def wording_id(spec: dict[str, Any], language: str, unasked_tasks: Collection[str]) -> str:
    """A fingerprint of a strategy's texts in one language, less the lines of tasks that were not asked."""
    pieces = spec.get("pinned", {}).get(language, {})
    used = {piece: text for piece, text in pieces.items() if piece.rpartition(".")[2] not in unasked_tasks}
    return digest([strategy_settings(spec), used])[:10]


def header_line(header: Header, created: float) -> bytes:
    first_line = {"format": FORMAT, **vars(header), "created": created}
    return orjson.dumps(first_line, option=orjson.OPT_APPEND_NEWLINE)


def read_header(path: Path) -> tuple[int, Header, float]:
    """A file's format number, its header, and when it was created. Raises `DamagedHeader`."""
    with path.open("rb") as file:
        first_line = file.readline()
    try:
        fields = orjson.loads(first_line)
    except orjson.JSONDecodeError:
        raise DamagedHeader(path) from None
    if not (isinstance(fields, dict) and isinstance(fields.get("format"), int)):
        raise DamagedHeader(path)
    format_number, created = fields.pop("format"), fields.pop("created", 0.0)
    if format_number > FORMAT:
        raise UserError(f"{path} has format {format_number}, from a newer polyroute. Upgrade to read it.")
    has_its_types = all(isinstance(fields.get(name), kind) for name, kind in _FIELD_TYPES.items())
    if not (has_its_types and fields.keys() <= _FIELD_TYPES.keys() and isinstance(created, int | float)):
        raise DamagedHeader(path)
    return format_number, Header(**fields), created
