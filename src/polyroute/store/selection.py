"""The shards that `status` and `export` are asked about."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from polyroute.base.errors import UserError
from polyroute.languages import language_code, selects
from polyroute.store.catalog import Store
from polyroute.store.shard import Shard
from polyroute.store.versions import version_names


@dataclass(frozen=True)
class Selection:
    """What is left empty selects everything. A route is `STRATEGY` or `MODEL/STRATEGY`."""

    models: Sequence[str] = ()
    datasets: Sequence[str] = ()
    routes: Sequence[str] = ()
    languages: Sequence[str] = ()

    def shards(self, store: Store) -> list[tuple[Shard, str]]:
        """Each shard with the name of its version. A name that selects nothing is refused."""
        by_route = defaultdict(list)
        for shard in store.shards():
            by_route[shard.header.identity[:3]].append(shard)
        found = [pair for own in by_route.values() for pair in zip(own, version_names(own), strict=True)]
        for kind, wanted in vars(self).items():
            found = _narrowed(found, kind, wanted) if wanted else found
        return found


def _narrowed(found: list[tuple[Shard, str]], kind: str, wanted: Sequence[str]) -> list[tuple[Shard, str]]:
    for name in wanted:
        if not any(_matches(shard, kind, name) for shard, _ in found):
            stored = ", ".join(sorted({_names(shard, kind)[0] for shard, _ in found})) or "none"
            raise UserError(f"No stored response fits '{name}'. The {kind} to choose from: {stored}.")
    return [(shard, version) for shard, version in found if any(_matches(shard, kind, n) for n in wanted)]


def _names(shard: Shard, kind: str) -> list[str]:
    header = shard.header
    routes = [header.strategy, f"{header.model}/{header.strategy}"]
    return {
        "models": [header.model],
        "datasets": [header.dataset],
        "routes": routes,
        "languages": [header.language],
    }[kind]


def _matches(shard: Shard, kind: str, name: str) -> bool:
    if kind == "languages":
        return selects(language_code(name), shard.header.language)
    return name in _names(shard, kind)
