"""Finding shards, and choosing among those made with different settings."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from polyroute.components import digest
from polyroute.errors import UserError
from polyroute.store.shard import Header, Shard

IMPORTED = "imported"
log = logging.getLogger(__name__)


def _folder_name(name: str) -> str:
    """A name that is safe and distinct on every file system, case-blind ones included."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,79}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:60]}~{digest(name)[:8]}"


def _setup(header: Header) -> str:
    return IMPORTED if header.settings is None else f"s{digest(header.settings)[:10]}"


def sample_ids(ids: Iterable[str], limit: int | None) -> list[str]:
    """At most `limit` of them, sorted, and the same ones in every language."""
    return sorted(ids if limit is None else sorted(ids, key=digest)[:limit])


def worth_workers(shards: Sequence[Shard]) -> bool:
    """Whether reading these takes longer than starting processes to share the work."""
    return sum(shard.path.stat().st_size for shard in shards) > 4_000_000


@dataclass(frozen=True)
class Store:
    folder: Path

    def shard(self, header: Header) -> Shard:
        folders = map(_folder_name, (header.model, header.dataset, header.strategy))
        prompt = "" if header.prompt is None else f".p{digest(header.prompt)[:10]}"
        name = f"{header.language}.{_setup(header)}{prompt}.jsonl"
        return Shard(self.folder.joinpath(*folders, name), header, _setup(header))

    def shards(self, model: str | None = None, dataset: str | None = None) -> list[Shard]:
        pattern = "/".join("*" if name is None else _folder_name(name) for name in (model, dataset))
        headers = {path: Shard.read_header(path) for path in sorted(self.folder.glob(f"{pattern}/*/*.jsonl"))}
        return [Shard(path, header, _setup(header)) for path, header in headers.items()]

    def select(self, model: str, dataset: str, setups: Sequence[str] = ()) -> dict[tuple[str, str], Shard]:
        """One shard per (strategy, language), all of one model id and sampling unless `setups` lists more.

        The settings and the prompts that were used last win, and a warning names what is left out.
        """
        shards = sorted(self.shards(model, dataset), key=lambda shard: shard.last_used)
        stored = {shard.setup: shard.header.settings or IMPORTED for shard in shards}
        if not shards:
            return {}
        listing = "; ".join(f"{setup} is {settings}" for setup, settings in stored.items())
        if setups and not stored.keys() & set(setups):
            raise UserError(f"{model} on {dataset} has none of setups={list(setups)}. Stored: {listing}.")
        if not setups:
            setups = [shards[-1].setup]
            if len(stored) > 1:
                log.warning(
                    "%s on %s has responses under several settings: %s. Using the latest, %s; "
                    "choose with setups=[...].", model, dataset, listing, setups[0],
                )  # fmt: skip
        wanted = [shard for shard in shards if shard.setup in setups]
        chosen = {(shard.header.strategy, shard.header.language): shard for shard in wanted}
        if older := sorted({s.header.strategy for s in wanted if s not in chosen.values()}):
            log.warning(
                "%s on %s has responses to several prompts for %s. Using those of the latest generate run.",
                model, dataset, ", ".join(older),
            )  # fmt: skip
        return chosen
