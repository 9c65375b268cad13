"""The shards that `status` and `export` are asked about."""

from collections.abc import Sequence
from dataclasses import dataclass

from polyroute.base.containers import grouped
from polyroute.base.errors import UserError
from polyroute.languages import language_code, selects
from polyroute.store.catalog import Store
from polyroute.store.header import Header
from polyroute.store.setups import setup_names
from polyroute.store.shard import Shard

_FIELDS = {"models": "model", "datasets": "dataset", "routes": "strategy", "languages": "language"}


@dataclass(frozen=True)
class Selection:
    """What is left empty selects everything. A route is `STRATEGY` or `MODEL/STRATEGY`."""

    models: Sequence[str] = ()
    datasets: Sequence[str] = ()
    routes: Sequence[str] = ()
    languages: Sequence[str] = ()

    def shards(self, store: Store) -> list[tuple[Shard, str]]:
        """Each shard with the name of its setup. A name that selects nothing is refused."""
        by_route = grouped(store.shards(), lambda shard: shard.header.identity[:3])
        found = [pair for own in by_route.values() for pair in zip(own, setup_names(own), strict=True)]
        for kind, wanted in vars(self).items():
            for name in wanted:
                if not any(_matches(shard.header, kind, name) for shard, _ in found):
                    stored = sorted({getattr(shard.header, _FIELDS[kind]) for shard, _ in found})
                    choice = f"The {kind} to choose from: {', '.join(stored) or 'none'}."
                    raise UserError(f"No stored response fits '{name}'. {choice}")
            if wanted:
                found = [pair for pair in found if any(_matches(pair[0].header, kind, n) for n in wanted)]
        return found


def _matches(header: Header, kind: str, name: str) -> bool:
    if kind == "languages":
        return selects(language_code(name), header.language)
    is_full_route = kind == "routes" and name == f"{header.model}/{header.strategy}"
    return is_full_route or name == getattr(header, _FIELDS[kind])
