"""What an import changes: in each shard that its rows belong to, and in all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from polyroute.base.errors import UserError
from polyroute.chat.fields import allowed_text
from polyroute.records import Example, Question, Response
from polyroute.store.header import Header
from polyroute.store.shard import Shard, ShardWriter

# The fields of a response that a later import may fill in.
_DETAILS = ("steps", "option_logprobs", "recorded_calls", "host")


@dataclass(frozen=True)
class LoggedUse:
    """One use's part of a log. `cost` is what the log says that it cost, or None if a row does not say."""

    name: str
    questions: Sequence[Question]
    cost: float | None


@dataclass(frozen=True)
class LoggedDataset:
    """How many of a log's requests there are in each language and of each task, and its uses."""

    name: str
    languages: Counter[str]
    tasks: Counter[str]
    has_detected_languages: bool
    is_traffic: bool
    uses: Sequence[LoggedUse] = ()


@dataclass
class ImportResult:
    """`added` counts new rows per shard; `fingerprint` covers every row read.

    `differing` responses of another store were left out, since this one has its own. `logs` are the datasets
    that came from an application's log.
    """

    added: list[tuple[Header, int]] = field(default_factory=list)
    rows: int = 0
    failed: int = 0
    fingerprint: str = ""
    differing: int = 0
    logs: list[LoggedDataset] = field(default_factory=list)


def _is_same_reply(first: Response, second: Response) -> bool:
    """Whether two responses differ at most in how they spell a blank or the number of calls."""
    first, second = (
        replace(each, recorded_calls=each.calls, reasoning=each.reasoning or None) for each in (first, second)
    )
    return first == second


def _adds_details(response: Response, stored: Response) -> bool:
    """Whether a response is the stored one, with details of its calls that were unknown."""
    unknown = {name: getattr(stored, name) for name in _DETAILS if not getattr(stored, name)}
    return _is_same_reply(replace(response, **unknown), stored)


def _is_read_anew(response: Response, stored: Response) -> bool:
    """Whether a logged reply is the stored one, of which an earlier release misread the usage or calls."""
    with_calls = f'{stored.text}\n\n{{"tool_calls":'
    return response.text == stored.text or response.text.startswith(with_calls)


def _is_unchanged(example: Example, stored: Example, writer: ShardWriter) -> bool:
    """A row without a score does not remove the stored one."""
    return example in (stored, stored.with_score(None)) or writer.is_current(example)


def _is_corrected(question: Question, stored: Question) -> bool:
    """Whether the model was asked the same, and only how polyroute reads that has changed."""
    if question.request or stored.request:
        return allowed_text(stored.request) in (None, question.request) and question.text == stored.text
    same_options = question.options == stored.options or "label" in (question.task, stored.task)
    return question.text == stored.text and same_options and stored.context in (None, question.context)


class ShardChanges:
    """The rows that were read for one shard, and what they change in it.

    They are `new`, or stored ones that are `restated` with another gold, or `corrected`, as in their task.
    """

    def __init__(self, shard: Shard) -> None:
        self.shard = shard
        self.responses: dict[str, tuple[Example, Response]] = {}
        self.places: dict[str, str] = {}
        self.failures: list[tuple[Example, str]] = []
        self.new: list[tuple[Example, Response]] = []
        self.restated: list[Example] = []
        self.corrected: list[tuple[Example, Response]] = []
        self.is_logged = self.has_detected_language = False

    @property
    def size(self) -> int:
        return len(self.new) + len(self.restated) + len(self.corrected)

    def plan(self, writer: ShardWriter) -> None:
        """Sort the rows by what they change. Raises if one would replace a stored response."""
        stored = self.shard.read().rows
        for key, (example, response) in self.responses.items():
            if key not in stored:
                self.new.append((example, response))
                continue
            stored_example, stored_response = stored[key]
            is_same_question = example.question.asked == stored_example.question.asked
            is_same_reply = _is_same_reply(response, stored_response)
            if is_same_reply and _is_unchanged(example, stored_example, writer):
                continue
            if is_same_question and is_same_reply:
                self.restated.append(example)
            elif is_same_reply and _is_corrected(example.question, stored_example.question):
                self.corrected.append((example, stored_response))
            elif (
                example.question.request
                and self.shard.header.settings is None
                and _is_read_anew(response, stored_response)
                and _is_corrected(example.question, stored_example.question)
            ):
                self.corrected.append((example, response))
            elif _adds_details(response, stored_response) and (
                is_same_question or _is_corrected(example.question, stored_example.question)
            ):
                self.new.append((example, response))
            else:
                raise self._overwriting(key)

    def apply(self, writer: ShardWriter) -> None:
        for example, response in self.new:
            writer.add(example, response)
        for example, response in self.corrected:
            writer.add(example, response, reused=True)
        for example in self.restated:
            writer.restate(example)
        for example, error in {example.id: (example, error) for example, error in self.failures}.values():
            if example.id not in writer.failed and not writer.has_id(example):
                writer.add_failure(example, error)
        writer.close()
        if self.size:
            self.shard.mark_used()

    def _overwriting(self, key: str) -> UserError:
        header = self.shard.header
        return UserError(
            f"{self.places[key]}: {header.model} already has another {header.strategy} response to question "
            f"{key} of {header.dataset} ({header.language}). Stored responses are never overwritten; import "
            "these under another name, with values.model=NAME. Nothing was imported."
        )
