"""The calls that the store has already paid for."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

from polyroute.backends.backend import Backend
from polyroute.base.errors import UserError
from polyroute.chat.calls import Call, Reply
from polyroute.generation.strategies import Strategy
from polyroute.records import Question, Response
from polyroute.store import Header, ShardWriter, Store
from polyroute.store.calls import CallIndex
from polyroute.store.format1 import Format1Calls


async def _prompts(header: Header, question: Question, response: Response) -> list[str]:
    """The prompts that led to a response, found by asking again and giving back the stored texts."""
    texts, prompts = [*response.steps, response.text], list[str]()

    async def generate(prompt: str) -> Response:
        prompts.append(prompt)
        return Response(texts[len(prompts) - 1])

    # Its class may be a plugin that is not loaded, or may ask more often than the texts show.
    with suppress(UserError, IndexError):
        await Strategy.from_spec(header.prompt or {}).ask(question, generate)
    return prompts if len(prompts) == len(texts) else []


@dataclass
class PaidCalls:
    """Every reply that a model's settings have in the store, and those that a job's writers add to it."""

    sources: Sequence[ShardWriter | CallIndex]
    by_prompt: Format1Calls

    @classmethod
    async def find(cls, store: Store, backend: Backend, writers: Sequence[ShardWriter] = ()) -> Self:
        own = {writer.path for writer in writers}
        files = [file for file in store.files_with(backend.settings()) if file.path not in own]
        # One prompt may have been bought under several strategies. The job's own comes last, and wins.
        own_strategies = {path.parent.name for path in own}
        files.sort(key=lambda file: file.path.parent.name in own_strategies)
        by_prompt = Format1Calls()
        for file in files:
            if file.header.model == backend.name:
                await by_prompt.add(file, partial(_prompts, file.header))
        return cls([*writers, CallIndex(files, backend.name, backend.address)], by_prompt)

    def reply(self, key: str, call: Call) -> Reply | None:
        for source in self.sources:
            if (reply := source.reply(key)) and reply.answers(call):
                return reply
        return self.by_prompt.reply(call)
