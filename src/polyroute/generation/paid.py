"""The calls that the store has already paid for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from polyroute.backends.backend import Backend
from polyroute.chat.calls import Call, Reply
from polyroute.store import ShardWriter, Store
from polyroute.store.calls import CallIndex
from polyroute.store.migrate import unfinished_step_key


@dataclass
class PaidCalls:
    """Every reply that a model's settings have in the store, and those that a job's writers add to it."""

    sources: Sequence[ShardWriter | CallIndex]

    @classmethod
    async def find(cls, store: Store, backend: Backend, writers: Sequence[ShardWriter] = ()) -> Self:
        own = {writer.path for writer in writers}
        files = [file for file in store.files_with(backend.settings()) if file.path not in own]
        # One prompt may have been bought under several strategies. The job's own comes last, and wins.
        own_strategies = {writer.header.strategy for writer in writers}
        files.sort(key=lambda file: (not file.is_migrated, file.header.strategy in own_strategies))
        return cls([*writers, CallIndex(files, backend.name, backend.address)])

    def reply(self, key: str, call: Call) -> Reply | None:
        """The stored reply that answers a call, if there is one."""
        if reply := self._under(key, call):
            return reply
        step_key = unfinished_step_key(call)
        return self._under(step_key, call) if step_key else None

    def _under(self, key: str, call: Call) -> Reply | None:
        for source in self.sources:
            if (reply := source.reply(key)) and reply.answers(call):
                return reply
        return None
