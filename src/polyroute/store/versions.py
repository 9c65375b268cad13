"""Choosing among a route's responses when it has been run under several settings or wordings."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.base.groups import grouped
from polyroute.base.nesting import flatten
from polyroute.routes import split_sample
from polyroute.store.header import IMPORTED, strategy_settings
from polyroute.store.shard import Shard, open_file

log = logging.getLogger(__name__)
# Data is complete with this share of the most questions that any rival has, since a few requests may fail.
_COMPLETE_SHARE = 0.9


def _setting_names(settings: dict[str, Any] | None) -> set[str]:
    """Each setting as a word that an override can hold, such as `temperature-0.7`."""
    if settings is None:
        return {IMPORTED}
    return {re.sub(r"[^A-Za-z0-9_.-]+", "_", f"{key}-{value}".lower()) for key, value in flatten(settings)}


@dataclass
class _Candidate:
    """A shard, with the name by which `setups` picks it and every word that would."""

    shard: Shard
    name: str
    words: set[str]

    @cached_property
    def size(self) -> int:
        return len(self.shard.read().rows)

    @property
    def family(self) -> tuple[str, str]:
        """Shared by the languages of one `generate` command."""
        settings = strategy_settings(self.shard.header.prompt)
        if translations := settings.get("translations"):  # Each language may have a file of its own.
            settings["translations"] = {**translations, "path": None}
        return self.shard.setup, digest(settings)

    def matches(self, name: str) -> bool:
        return name == self.name or set(name.split("+")) <= self.words


def _wording_numbers(shards: Sequence[Shard]) -> list[int]:
    """Each shard's wording, numbered from 1 in the order in which one route's wordings were first used."""
    seen_in_language: dict[tuple[str, str], list[str | None]] = defaultdict(list)
    order: dict[tuple[str, int], int] = {}
    numbers = {}
    for shard in sorted(shards, key=lambda shard: open_file(shard.files[0]).created):
        if shard.header.prompt is None:
            continue
        settings = digest(strategy_settings(shard.header.prompt))
        seen = seen_in_language[settings, shard.header.language]
        if shard.header.wording not in seen:
            seen.append(shard.header.wording)
        numbers[shard.path] = order.setdefault((settings, seen.index(shard.header.wording)), len(order) + 1)
    return [numbers.get(shard.path, 1) for shard in shards]


def _candidates(shards: Sequence[Shard]) -> list[_Candidate]:
    """One route's shards, each named by what sets it apart from the others."""
    numbers = _wording_numbers(shards)
    settings = [_setting_names(shard.header.settings) for shard in shards]
    generated = [names for names in settings if IMPORTED not in names]
    common = set.intersection(*generated) if generated else set()
    candidates = []
    for shard, own, number in zip(shards, settings, numbers, strict=True):
        wording = [f"wording-{number}"] if shard.header.prompt else []
        distinct = sorted(own - common) + (wording if max(numbers) > 1 else [])
        candidates.append(_Candidate(shard, "+".join(distinct) or "default", {shard.setup, *own, *wording}))
    return candidates


def version_names(shards: Sequence[Shard]) -> list[str]:
    """The name by which `setups` picks each of one route's shards."""
    return [candidate.name for candidate in _candidates(shards)]


def _language(candidate: _Candidate) -> str:
    return candidate.shard.header.language


def _complete(groups: Collection[list[_Candidate]]) -> list[list[_Candidate]]:
    """The groups that cover about as many questions as any does. A lone one is not counted."""
    if len(groups) == 1:
        return list(groups)

    def size(group: list[_Candidate]) -> int:
        by_language = grouped(group, _language)
        return sum(max(candidate.size for candidate in rivals) for rivals in by_language.values())

    largest = max(map(size, groups))
    return [group for group in groups if size(group) >= _COMPLETE_SHARE * largest]


def _joinable(by_strategy: dict[str, list[_Candidate]]) -> dict[str, list[_Candidate]]:
    """Without the families that have none of the languages which all the routes have."""
    languages = [set(map(_language, own)) for own in by_strategy.values()]
    common = set.intersection(*languages) if languages else set()

    def kept(own: list[_Candidate]) -> list[_Candidate]:
        families = {candidate.family for candidate in own if _language(candidate) in common}
        return [candidate for candidate in own if candidate.family in families] or own

    return {strategy: kept(own) for strategy, own in by_strategy.items()}


def _last_used(group: list[_Candidate]) -> float:
    return max(candidate.shard.last_used for candidate in group)


def _described(candidates: list[_Candidate]) -> str:
    named = grouped(candidates, lambda candidate: candidate.name)
    sizes = {name: sum(candidate.size for candidate in group) for name, group in named.items()}
    return "; ".join(f"{name} ({size:,} response{'s' * (size != 1)})" for name, size in sizes.items())


class Chooser:
    """Picks one shard per strategy and language among those of one model and dataset.

    A route takes the settings that cover the most questions; among equals, those that the most other routes
    share, and then the latest. In `setups`, `STRATEGY:NAME` or `MODEL/STRATEGY:NAME` picks for one route,
    and a bare name leaves out all responses that were not made with it.
    """

    def __init__(self, shards: Sequence[Shard], setups: Sequence[str]) -> None:
        self._model, self._dataset = shards[0].header.model, shards[0].header.dataset
        self._filters = [name for name in setups if ":" not in name]
        self._picks = dict(name.rsplit(":", 1) for name in setups if ":" in name)
        by_strategy = grouped(shards, lambda shard: shard.header.strategy)
        self._stored = {strategy: _candidates(own) for strategy, own in by_strategy.items()}

    def choose(self, strategies: Collection[str] | None) -> dict[tuple[str, str], Shard]:
        allowed = self._allowed()
        wanted = [strategy for strategy in allowed if strategies is None or strategy in strategies]
        if strategies:
            allowed = _joinable({strategy: allowed[strategy] for strategy in wanted})
        families = {strategy: self._complete_families(strategy, allowed[strategy]) for strategy in wanted}
        # Unless they are named as routes, a strategy's samples count as one.
        voters = [strategy for strategy in wanted if strategies or split_sample(strategy)[1] == 1]
        support = Counter(
            setup for voter in voters for setup in {family[0].shard.setup for family in families[voter]}
        )
        chosen: dict[tuple[str, str], Shard] = {}
        for strategy in wanted:
            ranked = sorted(families[strategy], key=lambda f: (support[f[0].shard.setup], _last_used(f)))
            picks = self._by_language(strategy, ranked[-1])
            if self._filters:  # Several named setups pool their languages.
                others = [c for c in allowed[strategy] if c.shard.setup != ranked[-1][0].shard.setup]
                picks = self._by_language(strategy, others) | picks
            self._announce(strategy, list(picks.values()))
            chosen |= {(strategy, language): candidate.shard for language, candidate in picks.items()}
        return chosen

    def _allowed(self) -> dict[str, list[_Candidate]]:
        if not self._filters:
            return self._stored
        allowed = {
            strategy: kept
            for strategy, own in self._stored.items()
            if (kept := [candidate for candidate in own if any(map(candidate.matches, self._filters))])
        }
        if not allowed:
            stored = ". ".join(f"{strategy}: {_described(own)}" for strategy, own in self._stored.items())
            raise UserError(
                f"{self._model} on {self._dataset} has none of setups={self._filters}. Stored: {stored}."
            )
        return allowed

    def _picked(self, strategy: str, candidates: list[_Candidate]) -> list[_Candidate]:
        """Those that `setups` names for this route."""
        name = self._picks.get(f"{self._model}/{strategy}") or self._picks.get(strategy)
        return [candidate for candidate in candidates if name and candidate.matches(name)]

    def _complete_families(self, strategy: str, candidates: list[_Candidate]) -> list[list[_Candidate]]:
        picked = {candidate.family for candidate in self._picked(strategy, candidates)}
        is_named = self._picks.keys() & {strategy, f"{self._model}/{strategy}"}
        if is_named and not picked and len({candidate.name for candidate in candidates}) > 1:
            raise UserError(
                f"setups names no stored version of {strategy} for {self._model} on {self._dataset}. "
                f"Stored: {_described(candidates)}."
            )
        families = grouped(candidates, lambda candidate: candidate.family)
        return _complete([group for family, group in families.items() if not picked or family in picked])

    def _by_language(self, strategy: str, candidates: list[_Candidate]) -> dict[str, _Candidate]:
        """Each language's wording: the named one, or else the latest that is complete."""
        chosen = {}
        for language, rivals in grouped(candidates, _language).items():
            complete = _complete([[candidate] for candidate in self._picked(strategy, rivals) or rivals])
            [chosen[language]] = max(complete, key=_last_used)
        return chosen

    def _announce(self, strategy: str, chosen: list[_Candidate]) -> None:
        used = {candidate.shard.path for candidate in chosen}
        if others := [candidate for candidate in self._stored[strategy] if candidate.shard.path not in used]:
            log.warning(
                "%s on %s has several versions of %s. Using %s. Left out: %s. "
                "Pick one with setups=[%s/%s:%s].",
                self._model, self._dataset, strategy, _described(chosen), _described(others),
                self._model, strategy, others[0].name,
            )  # fmt: skip
