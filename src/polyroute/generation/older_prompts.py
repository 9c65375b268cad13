"""Routes that were stored with a prompt template which polyroute has since replaced.

Today's template would make every question a new call. So such a route is neither extended nor bought again
until the user asks for that, with `strategy.ask_anew=true`.
"""

import logging
from dataclasses import dataclass
from typing import Self

from polyroute.backends.backend import Backend
from polyroute.base.errors import UserError
from polyroute.generation.strategies import Strategy, shipped_texts
from polyroute.routes import split_sample
from polyroute.store import Header, Shard, Store
from polyroute.store.header import strategy_settings
from polyroute.store.migrate import is_retired_text

log = logging.getLogger(__name__)
_HOW_TO_ASK_ANEW = (
    "To ask every question anew with today's prompt, run this once with strategy.ask_anew=true. "
    "The stored responses are kept."
)


@dataclass(frozen=True)
class OlderPrompt:
    """A job's strategy with the older texts of its route's stored responses."""

    strategy: Strategy
    title: str
    # Whether those responses are stored under the job's dataset, and not only under another.
    is_same_dataset: bool

    @classmethod
    def find(cls, strategy: Strategy, store: Store, backend: Backend, dataset: str) -> Self | None:
        """None if the route was last used with today's template, or has never had an older one."""
        if strategy.ask_anew:
            return None
        own = _same_but_for_retired_texts(strategy, store.shards(backend.name, dataset), backend)
        found = own or _same_but_for_retired_texts(strategy, store.shards(backend.name), backend)
        if not found or not found[-1][1]:
            return None
        pinned, fields = dict(strategy.pinned), dict[str, str]()
        for header, retired in found:
            if retired and header.prompt:
                pinned |= header.prompt["pinned"]
                fields |= {piece: header.prompt[piece] for piece in retired & header.prompt.keys()}
        title = f"{backend.name} {dataset} {strategy.name}"
        # Its texts are settled, so a job that is given it must not look for older ones again.
        as_stored = strategy.replace(pinned=pinned, ask_anew=True, **fields)
        return cls(as_stored, title, is_same_dataset=bool(own))

    def applies(self, stored: int, is_finished: bool) -> bool:
        """Whether the job runs with the older texts, given how much of it is stored under them.

        Raises if that would buy anything.
        """
        if not (stored or self.is_same_dataset):
            return False
        if not is_finished:
            raise UserError(
                f"{self.title} is unfinished, and its {stored:,} stored responses were asked with an older "
                f"prompt, so nothing was bought. {_HOW_TO_ASK_ANEW}"
            )
        log.info("%s is complete, with an older prompt. %s", self.title, _HOW_TO_ASK_ANEW)
        return True


def _same_but_for_retired_texts(
    strategy: Strategy, shards: list[Shard], backend: Backend
) -> list[tuple[Header, set[str]]]:
    """The shards that this job's settings made, the latest last, each with its pieces that are retired."""
    found, settings = [], backend.settings()
    for shard in shards:
        header = shard.header
        if header.settings == settings and split_sample(header.strategy)[0] == strategy.name:
            retired = _retired_pieces(strategy, header)
            if retired is not None:
                found.append((shard.last_used, header, retired))
    return [(header, retired) for _, header, retired in sorted(found, key=lambda entry: entry[0])]


def _retired_pieces(strategy: Strategy, header: Header) -> set[str] | None:
    """The pieces of a stored template that have been replaced. None if the user changed anything since."""
    spec, language = header.prompt or {}, header.language
    try:
        today = strategy.wording(language)
    except UserError:  # The user's file for that language is gone.
        return None
    retired = {
        piece
        for piece, text in spec.get("pinned", {}).get(language, {}).items()
        if text != today.get(piece) and is_retired_text(spec.get(piece) or text)
    }
    then, now = strategy_settings(spec), strategy_settings(strategy.spec())
    for piece in retired & now.keys():
        if now[piece] in shipped_texts():
            then[piece] = now[piece]
    has_same_own_texts = spec.get("wordings", {}).get(language) == strategy.wordings.get(language)
    return retired if then == now and has_same_own_texts else None
