"""Files of format 1, in the terms of today's. They are read where they lie, and never changed."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from polyroute.base.components import digest
from polyroute.chat.calls import USAGE_FIELDS, Call, Reply
from polyroute.records import Example, Question, Response
from polyroute.store.header import Header, StoreFile, wording_id
from polyroute.store.lines import Line, ResponseLine, StepLine, line_at, read_lines

# Finds the prompts that led to a response, in order. It gives none where it cannot tell.
PromptsOf = Callable[[Question, Response], Awaitable[list[str]]]
_TASKS = {"choice", "number", "span"}


def _examples(path: Path) -> Iterable[Example]:
    return (line.example for _, line in read_lines(path, warn=False) if isinstance(line, ResponseLine))


def with_wording(header: Header, path: Path) -> Header:
    """The header with the `wording` that it lacks. The first question shows which task's line was used."""
    if header.prompt is None:
        return header
    task = next((example.question.task for example in _examples(path)), "")
    return replace(header, wording=wording_id(header.prompt, header.language, _TASKS - {task}))


def translated(line: Line, header: Header) -> Line:
    """A line, saying of a generated response that its cost follows from a price."""
    if header.settings is None or not isinstance(line, ResponseLine):
        return line
    return line._replace(changes={**line.changes, "cost_is_computed": True})


def as_imported(example: Example, response: Response) -> tuple[Example, Response]:
    """A row without the fields that format 1 did not import."""
    reference = replace(example.reference, alternatives=(), score=None, context_en=None, answer_en=None)
    response = replace(response, steps=(), option_logprobs=(), recorded_calls=None, host=None)
    return replace(example, reference=reference), response


def answered_ids(files: Sequence[StoreFile]) -> set[str]:
    """The questions whose newest response, among a shard's files, is in one of format 1."""
    old = {example.id for file in files if file.format == 1 for example in _examples(file.path)}
    newer = [file for file in files if old and file.format > 1]
    return old - {example.id for file in newer for example in _examples(file.path)}


def _response_at(path: Path, offset: int) -> Response:
    line = line_at(path, offset)
    assert isinstance(line, StepLine | ResponseLine)
    return line.response if isinstance(line, StepLine) else line.response(())


class Format1Calls:
    """The calls that such files paid for. They kept wordings and not prompts, so those are made again."""

    def __init__(self) -> None:
        # By a prompt's fingerprint: a file, a line's offset, and those of the steps that its usage includes.
        self._places: dict[str, tuple[Path, list[int]]] = {}

    async def add(self, file: StoreFile, prompts_of: PromptsOf | None) -> None:
        """A file that is added later wins, and one of a later format adds nothing."""
        steps = defaultdict[str, dict[str, int]](dict)
        for offset, line in read_lines(file.path, warn=False) if file.format == 1 else ():
            if isinstance(line, StepLine):
                self._places[line.prompt] = file.path, [offset]
                steps[line.id][line.prompt] = offset
            elif isinstance(line, ResponseLine) and prompts_of:
                prompts = list(map(digest, await prompts_of(line.example.question, line.response(()))))
                own = steps[line.example.id]
                if prompts and all(step in own for step in prompts[:-1]):
                    self._places[prompts[-1]] = file.path, [offset, *(own[step] for step in prompts[:-1])]

    def reply(self, call: Call) -> Reply | None:
        """The reply to a plain prompt, with the usage of that one call."""
        if not self._places or call != Call.of(call.text) or digest(call.text) not in self._places:
            return None
        path, offsets = self._places[digest(call.text)]
        whole, *steps = (_response_at(path, offset) for offset in offsets)
        own: dict[str, Any] = {}
        for name in USAGE_FIELDS:
            figures = [getattr(each, name) for each in (whole, *steps)]
            own[name] = None if None in figures else figures[0] - sum(figures[1:])
        return Reply(response=replace(whole, steps=(), cost_is_computed=True, **own))
