"""Naming a route's setups, and choosing one. A setup is a pair of model settings and a prompt template."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from polyroute.base.components import digest
from polyroute.base.containers import flatten, grouped
from polyroute.base.errors import UserError
from polyroute.routes import split_sample
from polyroute.store.header import IMPORTED, read_header, strategy_settings
from polyroute.store.shard import Shard

log = logging.getLogger(__name__)
# A setup with this share of the fullest one's responses is equally full, since a few requests may fail.
_FULL_SHARE = 0.9


@dataclass
class _NamedShard:
    """A shard, with the name of its setup and every word by which `setups=` can pick it."""

    shard: Shard
    name: str
    words: set[str]

    @cached_property
    def size(self) -> int:
        return len(self.shard.read().rows)

    @property
    def language(self) -> str:
        return self.shard.header.language

    @property
    def setup(self) -> tuple[str, str]:
        """What the languages of one `generate` command share: the model's settings and the strategy's."""
        settings = strategy_settings(self.shard.header.prompt)
        if translations := settings.get("translations"):  # Each language may have a file of its own.
            settings["translations"] = {**translations, "path": None}
        return self.shard.setup, digest(settings)

    def matches(self, name: str) -> bool:
        return name == self.name or set(name.split("+")) <= self.words


def _setting_words(settings: dict[str, Any] | None) -> set[str]:
    """Each setting as a word that an override can hold, such as `temperature-0.7`."""
    if settings is None:
        return {IMPORTED}
    return {re.sub(r"[^A-Za-z0-9_.-]+", "_", f"{key}-{value}".lower()) for key, value in flatten(settings)}


def _created(shard: Shard) -> float:
    _, _, created = read_header(shard.files[0])
    return created


def _template_numbers(shards: Sequence[Shard]) -> list[int]:
    """The number of each shard's prompt template, counted from 1 in the order of their first use."""
    seen_in_language: dict[tuple[str, str], list[str | None]] = defaultdict(list)
    order: dict[tuple[str, int], int] = {}
    numbers = {}
    for shard in sorted(shards, key=_created):
        if shard.header.prompt is None:
            continue
        settings = digest(strategy_settings(shard.header.prompt))
        seen = seen_in_language[settings, shard.header.language]
        if shard.header.wording not in seen:
            seen.append(shard.header.wording)
        numbers[shard.path] = order.setdefault((settings, seen.index(shard.header.wording)), len(order) + 1)
    return [numbers.get(shard.path, 1) for shard in shards]


def _named(shards: Sequence[Shard]) -> list[_NamedShard]:
    """One route's shards, each named by what sets its setup apart from the others."""
    numbers = _template_numbers(shards)
    settings = [_setting_words(shard.header.settings) for shard in shards]
    generated = [words for words in settings if IMPORTED not in words]
    common = set.intersection(*generated) if generated else set()
    named = []
    for shard, own, number in zip(shards, settings, numbers, strict=True):
        template = [f"wording-{number}"] if shard.header.prompt else []
        distinct = sorted(own - common) + (template if max(numbers) > 1 else [])
        named.append(_NamedShard(shard, "+".join(distinct) or "default", {shard.setup, *own, *template}))
    return named


def setup_names(shards: Sequence[Shard]) -> list[str]:
    """The name by which `setups=` picks each of one route's shards."""
    return [each.name for each in _named(shards)]


def _fullest_then_latest(rivals: Sequence[list[_NamedShard]]) -> list[_NamedShard]:
    """The group of shards with the most responses, and among equally full groups the one used last."""

    def size(group: list[_NamedShard]) -> int:
        places = grouped(group, lambda each: (each.shard.header.strategy, each.language))
        return sum(max(each.size for each in own) for own in places.values())

    full = rivals
    if len(rivals) > 1:  # Counting reads the files.
        largest = max(map(size, rivals))
        full = [group for group in rivals if size(group) >= _FULL_SHARE * largest]
    return max(full, key=lambda group: max(each.shard.last_used for each in group))


def _joinable(by_strategy: dict[str, list[_NamedShard]]) -> dict[str, list[_NamedShard]]:
    """The routes' shards, less the setups that have none of the languages which all the routes share."""
    languages = [{each.language for each in own} for own in by_strategy.values()]
    shared = set.intersection(*languages) if languages else set()
    kept = {}
    for strategy, own in by_strategy.items():
        setups = {each.setup for each in own if each.language in shared}
        kept[strategy] = [each for each in own if each.setup in setups] or own
    return kept


def _described(shards: list[_NamedShard]) -> str:
    by_name = grouped(shards, lambda each: each.name)
    sizes = {name: sum(each.size for each in group) for name, group in by_name.items()}
    return "; ".join(f"{name} ({size:,} response{'s' * (size != 1)})" for name, size in sizes.items())


class SetupChooser:
    """Picks one shard per strategy and language among those of one model and dataset.

    A route takes its fullest setup, and among equally full ones the latest. In `setups`, `STRATEGY:NAME` or
    `MODEL/STRATEGY:NAME` picks for one route, and a bare name leaves out all responses made without it.
    """

    def __init__(self, shards: Sequence[Shard], setups: Sequence[str]) -> None:
        self._model, self._dataset = shards[0].header.model, shards[0].header.dataset
        self._filters = [name for name in setups if ":" not in name]
        self._picks = dict(name.rsplit(":", 1) for name in setups if ":" in name)
        by_strategy = grouped(shards, lambda shard: shard.header.strategy)
        self._stored = {strategy: _named(own) for strategy, own in by_strategy.items()}

    def choose(self, strategies: Collection[str] | None, quiet: bool) -> dict[tuple[str, str], Shard]:
        """The shards of `strategies`, which are to be joined in a table; or with None, of each on its own."""
        allowed = self._filtered()
        if strategies is not None:
            allowed = _joinable({name: own for name, own in allowed.items() if name in strategies})
        chosen: dict[tuple[str, str], Shard] = {}
        for strategy, own in allowed.items():
            # A router treats a strategy's samples as interchangeable, so they are counted together.
            base = split_sample(strategy)[0]
            samples = (
                [name for name in allowed if split_sample(name)[0] == base] if strategies else [strategy]
            )
            setup = self._setup_of(strategy, [each for name in samples for each in allowed[name]])
            picks = self._by_language(strategy, [each for each in own if each.setup == setup])
            if self._filters:  # Several named setups pool their languages.
                others = [each for each in own if each.shard.setup != setup[0]]
                picks = self._by_language(strategy, others) | picks
            if not quiet:
                self._announce(strategy, list(picks.values()))
            chosen |= {(strategy, language): each.shard for language, each in picks.items()}
        return chosen

    def _filtered(self) -> dict[str, list[_NamedShard]]:
        """Each strategy's shards that one of the bare names in `setups` matches."""
        if not self._filters:
            return self._stored
        allowed = {
            strategy: kept
            for strategy, own in self._stored.items()
            if (kept := [each for each in own if any(map(each.matches, self._filters))])
        }
        if not allowed:
            stored = ". ".join(f"{strategy}: {_described(own)}" for strategy, own in self._stored.items())
            raise UserError(
                f"{self._model} on {self._dataset} has none of setups={self._filters}. Stored: {stored}."
            )
        return allowed

    def _pick_for(self, strategy: str) -> str | None:
        return self._picks.get(f"{self._model}/{strategy}") or self._picks.get(strategy)

    def _picked(self, strategy: str, shards: list[_NamedShard]) -> list[_NamedShard]:
        """Those of the shards that `setups` names for this route."""
        name = self._pick_for(strategy)
        return [each for each in shards if name and each.matches(name)]

    def _setup_of(self, strategy: str, with_samples: list[_NamedShard]) -> tuple[str, str]:
        own = [each for each in with_samples if each.shard.header.strategy == strategy]
        picked = self._picked(strategy, own)
        if self._pick_for(strategy) and not picked and len({each.name for each in own}) > 1:
            raise UserError(
                f"setups names no stored setup of {strategy} for {self._model} on {self._dataset}. "
                f"Stored: {_described(own)}."
            )
        by_setup = grouped(with_samples, lambda each: each.setup)
        rivals = [by_setup[setup] for setup in dict.fromkeys(each.setup for each in picked or own)]
        return _fullest_then_latest(rivals)[0].setup

    def _by_language(self, strategy: str, shards: list[_NamedShard]) -> dict[str, _NamedShard]:
        """One shard per language, since the user may have given a language several texts of its own."""
        chosen = {}
        for language, rivals in grouped(shards, lambda each: each.language).items():
            [chosen[language]] = _fullest_then_latest(
                [[each] for each in self._picked(strategy, rivals) or rivals]
            )
        return chosen

    def _announce(self, strategy: str, chosen: list[_NamedShard]) -> None:
        used = {each.shard.path for each in chosen}
        if others := [each for each in self._stored[strategy] if each.shard.path not in used]:
            log.warning(
                "%s on %s has several setups of %s. Using %s. Left out: %s. By default a route takes its "
                "fullest setup, and then the latest. Pick one with setups=[%s/%s:%s].",
                self._model, self._dataset, strategy, _described(chosen), _described(others),
                self._model, strategy, others[0].name,
            )  # fmt: skip
