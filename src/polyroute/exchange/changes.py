"""What an import changes: in each shard that its rows belong to, and in all."""

from collections import Counter
from dataclasses import dataclass, field, replace

from polyroute.base.errors import UserError
from polyroute.records import Example, Question, Response
from polyroute.store import format1
from polyroute.store.header import Header
from polyroute.store.shard import Shard, ShardWriter, open_file


@dataclass(frozen=True)
class LoggedDataset:
    """How many of a log's requests there are in each language and of each task."""

    name: str
    languages: Counter[str]
    tasks: Counter[str]
    has_detected_languages: bool
    is_traffic: bool


@dataclass
class ImportResult:
    """`added` counts new rows per shard; `fingerprint` covers every row read.

    `fuller` rows have fields that an earlier release left out of their stored response. `differing`
    responses of another store were left out, since this one has its own. `logs` are the datasets that
    came from an application's log.
    """

    added: list[tuple[Header, int]] = field(default_factory=list)
    rows: int = 0
    failed: int = 0
    fingerprint: str = ""
    fuller: int = 0
    differing: int = 0
    logs: list[LoggedDataset] = field(default_factory=list)


def _is_same_reply(first: Response, second: Response) -> bool:
    """Whether two responses differ at most in how they spell a blank or the number of calls."""
    first, second = (
        replace(each, recorded_calls=each.calls, reasoning=each.reasoning or None) for each in (first, second)
    )
    return first == second


def _is_unchanged(example: Example, stored: Example, writer: ShardWriter) -> bool:
    """A row without a score does not remove the stored one."""
    return example in (stored, stored.with_score(None)) or writer.is_current(example)


def _is_corrected(question: Question, stored: Question) -> bool:
    """Whether the model was asked the same, and only how polyroute reads that has changed."""
    if question.request or stored.request:
        return stored.request in (None, question.request) and question.text == stored.text
    same_options = question.options == stored.options or "label" in (question.task, stored.task)
    return question.text == stored.text and same_options and stored.context in (None, question.context)


class ShardChanges:
    """The rows that were read for one shard, and what they change in it.

    They are `new`, or stored ones that are `restated` with another gold, or `corrected`, as in their task.
    An export holds all the fields that its rows had, so any further one in it was put there on purpose.
    """

    def __init__(self, shard: Shard, is_exported: bool) -> None:
        self.shard, self._is_exported = shard, is_exported
        self.responses: dict[str, tuple[Example, Response]] = {}
        self.places: dict[str, str] = {}
        self.failures: list[tuple[Example, str]] = []
        self.new: list[tuple[Example, Response]] = []
        self.restated: list[Example] = []
        self.corrected: list[tuple[Example, Response]] = []
        self.fuller = 0
        self.is_logged = self.has_detected_language = False

    @property
    def size(self) -> int:
        return len(self.new) + len(self.restated) + len(self.corrected)

    def plan(self, writer: ShardWriter, update: bool) -> None:
        """Raises if a row would replace a stored response. One that lacks fields gains them with `update`."""
        stored = self.shard.read().rows
        sparse = set() if self._is_exported else format1.answered_ids(list(map(open_file, self.shard.files)))
        for key, (example, response) in self.responses.items():
            if key not in stored:
                self.new.append((example, response))
                continue
            stored_example, stored_response = stored[key]
            is_same_question = example.question.asked == stored_example.question.asked
            is_same_reply = _is_same_reply(response, stored_response)
            if is_same_reply and _is_unchanged(example, stored_example, writer):
                continue
            old_example, old_response = format1.as_imported(example, response)
            is_same_text = example.question.text == stored_example.question.text
            if key in sparse and old_response == stored_response and is_same_text:
                if update or (is_same_question and not _is_unchanged(old_example, stored_example, writer)):
                    self.new.append((example, response))
                else:
                    self.fuller += 1
            elif is_same_question and is_same_reply:
                self.restated.append(example)
            elif is_same_reply and _is_corrected(example.question, stored_example.question):
                self.corrected.append((example, stored_response))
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
