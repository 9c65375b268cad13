"""`join_routes`, as a release offered it. `table.Table` does this job."""

from collections.abc import Mapping, Sequence
from typing import Any

from polyroute.routes import Route
from polyroute.store import Shard
from polyroute.table import Column, Table


def join_routes(
    routes: Sequence[Route],
    shards: Sequence[Shard | None],
    strategies: Mapping[str, Any],
    needs: Any,
    limit: int | None,
) -> Table:
    """The questions that every route answered, in the language of `shards`."""
    language = next(shard.header.language for shard in shards if shard)
    columns = [
        Column(route, {language: shard} if shard else {}, strategies.get(route.name))
        for route, shard in zip(routes, shards, strict=True)
    ]
    table = Table.read(columns, language, limit=limit)
    return table.where(table.exists.all(axis=1))
