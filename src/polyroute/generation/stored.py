"""The strategy that stored responses were made with."""

from collections.abc import Iterable

from polyroute.generation.strategies import Strategy
from polyroute.store import Shard


def strategy_of(shards: Iterable[Shard]) -> Strategy | None:
    """One route's strategy, with each language's latest prompt template. None if all were imported."""
    oldest_first = sorted(shards, key=lambda shard: shard.last_used)
    if not (specs := [shard.header.prompt for shard in oldest_first if shard.header.prompt]):
        return None
    pinned = {language: wording for spec in specs for language, wording in spec["pinned"].items()}
    # Each language may show other questions as examples, and none of them may be tested on.
    shot_ids = sorted({key for spec in specs for key in spec.get("shot_ids", ())})
    return Strategy.from_spec({**specs[-1], "pinned": pinned, "shot_ids": shot_ids})
