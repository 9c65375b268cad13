"""The calls that the store has already paid for, in files of either format."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from polyroute.backends.backend import Backend
from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.calls import USAGE_FIELDS, Call, Reply
from polyroute.generation.strategies import Strategy
from polyroute.records import Question, Response
from polyroute.store import ShardWriter, Store
from polyroute.store.calls import CallIndex
from polyroute.store.header import StoreFile
from polyroute.store.lines import ResponseLine, StepLine, line_at, read_lines


class NotStored(Exception):
    """Raised in place of a reply, to find out whether a response can be had without a new call."""


class _Format1Place(NamedTuple):
    """The offset of a step's line, or of a response's line and of the steps that its usage includes."""

    path: Path
    offset: int
    steps: tuple[int, ...] = ()

    def response(self) -> Response:
        line = line_at(self.path, self.offset)
        if isinstance(line, StepLine):
            return line.response
        assert isinstance(line, ResponseLine)
        whole, steps = line.response(()), [_Format1Place(self.path, step).response() for step in self.steps]
        usage = {name: [getattr(each, name) for each in (whole, *steps)] for name in USAGE_FIELDS}
        own: dict[str, Any] = {
            name: None if None in values else values[0] - sum(values[1:]) for name, values in usage.items()
        }
        return replace(whole, steps=(), **own)


async def _prompts(strategy: Strategy, question: Question, response: Response) -> list[str]:
    """The prompts that led to a response, found by asking again and giving back the stored texts."""
    texts, prompts = [*response.steps, response.text], list[str]()

    async def generate(prompt: str) -> Response:
        if len(prompts) == len(texts):
            raise NotStored
        prompts.append(prompt)
        return Response(texts[len(prompts) - 1])

    with suppress(NotStored):
        await strategy.ask(question, generate)
        return prompts if len(prompts) == len(texts) else []
    return []


async def _format_1_places(file: StoreFile) -> dict[str, _Format1Place]:
    """By each prompt's fingerprint. Format 1 kept the wording and not the prompts, so they are made again."""
    strategy = None
    with suppress(UserError):  # A plugin that is not loaded.
        strategy = Strategy.from_spec(file.header.prompt or {})
    places, steps = {}, defaultdict[str, dict[str, int]](dict)
    for offset, line in read_lines(file.path, warn=False):
        if isinstance(line, StepLine):
            places[line.prompt] = _Format1Place(file.path, offset)
            steps[line.id][line.prompt] = offset
        elif isinstance(line, ResponseLine) and strategy:
            prompts = [
                digest(text) for text in await _prompts(strategy, line.example.question, line.response(()))
            ]
            own_steps = steps[line.example.id]
            if prompts and all(step in own_steps for step in prompts[:-1]):
                places[prompts[-1]] = _Format1Place(
                    file.path, offset, tuple(own_steps[step] for step in prompts[:-1])
                )
    return places


class PaidCalls:
    """Every reply that a model's settings have in the store, and those that a job's writers add to it."""

    def __init__(
        self, writers: Sequence[ShardWriter], index: CallIndex, format_1: dict[str, _Format1Place]
    ) -> None:
        self._writers, self._index, self._format_1 = writers, index, format_1

    @classmethod
    async def find(cls, store: Store, backend: Backend, writers: Sequence[ShardWriter] = ()) -> Self:
        own = {writer.path for writer in writers}
        files = [file for file in store.files_with(backend.settings()) if file.path not in own]
        # Format 1 may have bought one prompt under several strategies. The job's own comes last, and wins.
        own_strategies = {path.parent.name for path in own}
        files.sort(key=lambda file: file.path.parent.name in own_strategies)
        format_1: dict[str, _Format1Place] = {}
        for file in files:
            if file.format == 1 and file.header.model == backend.name:
                format_1 |= await _format_1_places(file)
        index = CallIndex((file for file in files if file.format > 1), backend.name, backend.address)
        return cls(writers, index, format_1)

    def reply(self, key: str, call: Call) -> Reply | None:
        sources: list[ShardWriter | CallIndex] = [*self._writers, self._index]
        for source in sources:
            if (reply := source.reply(key)) and reply.answers(call):
                return reply
        if self._format_1 and call == Call.of(call.text) and (place := self._format_1.get(digest(call.text))):
            return Reply(response=place.response())
        return None
