"""The strategy that stored responses were made with, and going on with its edition of the wording."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from polyroute.base.errors import UserError
from polyroute.generation.strategies import Strategy
from polyroute.store import Shard, Store

log = logging.getLogger(__name__)
# The settings of the preset with a name.
Preset = Callable[[str], Mapping[Any, Any] | None]


def strategy_of(shards: Iterable[Shard]) -> Strategy | None:
    """One route's strategy, with the wording that each language last used. None if all were imported."""
    oldest_first = sorted(shards, key=lambda shard: shard.last_used)
    if not (specs := [shard.header.prompt for shard in oldest_first if shard.header.prompt]):
        return None
    pinned = {language: wording for spec in specs for language, wording in spec["pinned"].items()}
    # Each language may show other questions as examples, and none of them may be tested on.
    shot_ids = sorted({key for spec in specs for key in spec.get("shot_ids", ())})
    return Strategy.from_spec({**specs[-1], "pinned": pinned, "shot_ids": shot_ids})


def _first_edition(strategy: Strategy, preset: Preset) -> Strategy:
    """The strategy with each shipped text as it first was. The user's own texts stay."""
    earlier = yaml.safe_load(Path(__file__).with_name("first_edition.yaml").read_bytes())
    changes = {
        field: text
        for name, texts in earlier.items()
        for field, text in texts.items()
        if hasattr(strategy, field) and getattr(strategy, field) == (preset(name) or {}).get(field)
    }
    return strategy.replace(edition=1, **changes)


def _edition_in_use(shards: Iterable[Shard], first: Strategy, second: Strategy) -> Strategy | None:
    """Of a strategy's two editions, the one whose texts were used last in these shards."""

    @cache
    def texts(language: str) -> tuple[set[str], set[str]]:
        with suppress(UserError):  # Another strategy may have asked in a language that this one cannot.
            return set(first.wording(language).values()), set(second.wording(language).values())
        return set(), set()

    for shard in sorted(shards, key=lambda shard: shard.last_used, reverse=True):
        language, spec = shard.header.language, shard.header.prompt or {}
        used, (old, new) = set(spec.get("pinned", {}).get(language, {}).values()), texts(language)
        if used & (old ^ new):
            return first if used & (old - new) else second
    return None


@cache
def _say_how_to_switch(folder: Path) -> None:
    log.warning(
        "This folder holds responses to the first edition of the prompts, so it goes on with that, and buys "
        "nothing again. Small models follow the second far better. To switch, which asks every question "
        "anew, run generate once with strategy.edition=2."
    )


def with_edition(strategy: Strategy, store: Store, model: str, dataset: str, preset: Preset) -> Strategy:
    """The strategy in the edition that it names, or else in the one that the store's responses have.

    The route's own responses decide, then the model's other ones, and then those of any model.
    """
    if strategy.edition == 2:
        return strategy
    first = _first_edition(strategy, preset)
    if strategy.edition == 1:
        return first
    own = [shard for shard in store.shards(model, dataset) if shard.header.strategy == strategy.name]
    found = (
        _edition_in_use(own, first, strategy)
        or _edition_in_use(store.shards(model), first, strategy)
        or _edition_in_use(store.shards(), first, strategy)
    )
    if found is first:
        _say_how_to_switch(store.folder)
    return found or strategy
