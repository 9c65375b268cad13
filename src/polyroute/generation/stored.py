"""The strategy that stored responses were made with, and going on with its edition of the wording."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

import yaml

from polyroute.base.errors import UserError
from polyroute.generation.strategies import Native, PromptRouting, Strategy
from polyroute.store import Shard, Store

log = logging.getLogger(__name__)


def strategy_of(shards: Iterable[Shard]) -> Strategy | None:
    """One route's strategy, with the wording that each language last used. None if all were imported."""
    oldest_first = sorted(shards, key=lambda shard: shard.last_used)
    if not (specs := [shard.header.prompt for shard in oldest_first if shard.header.prompt]):
        return None
    pinned = {language: wording for spec in specs for language, wording in spec["pinned"].items()}
    # Each language may show other questions as examples, and none of them may be tested on.
    shot_ids = sorted({key for spec in specs for key in spec.get("shot_ids", ())})
    return Strategy.from_spec({**specs[-1], "pinned": pinned, "shot_ids": shot_ids})


@cache
def _first_texts() -> dict[str, str]:
    """The first edition's English texts, by the shipped text that took the place of each."""
    earlier = yaml.safe_load((files("polyroute.generation") / "first_edition.yaml").read_bytes())
    texts: dict[str, str] = {}
    for name, fields in earlier.items():
        preset = yaml.safe_load((files("polyroute.conf") / "strategy" / f"{name}.yaml").read_bytes())
        texts |= {preset[field]: text for field, text in fields.items()}
    return texts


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


def with_edition(strategy: Strategy, store: Store, model: str, dataset: str) -> Strategy:
    """The strategy in the edition that it names, or else in the one that the store's responses have.

    The route's own responses decide, then the model's other ones, and then those of any model. The user's own
    texts stay as they are.
    """
    texts = _first_texts()
    changes = {
        field: texts[text]
        for field in ("instruction", "translation")
        if (text := getattr(strategy, field, None)) in texts
    }
    if (
        strategy.edition == 2
        or strategy.pinned
        or not (changes or isinstance(strategy, Native | PromptRouting))
    ):
        return strategy
    first, second = strategy.replace(edition=1, **changes), strategy.replace(edition=2)
    if strategy.edition == 1:
        return first
    own = [shard for shard in store.shards(model, dataset) if shard.header.strategy == strategy.name]
    found = (
        _edition_in_use(own, first, second)
        or _edition_in_use(store.shards(model), first, second)
        or _edition_in_use(store.shards(), first, second)
    )
    if found is first:
        _say_how_to_switch(store.folder)
    return found or second
