"""The first line of a store file: whose responses it holds, and under which settings and wording."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from polyroute.base.components import digest

FORMAT = 2
IMPORTED = "imported"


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
    """A file with what its first line says."""

    path: Path
    header: Header
    format: int
    created: float
