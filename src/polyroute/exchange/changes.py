"""What imported rows change in the shard that they belong to."""

from dataclasses import dataclass, field, replace

from polyroute.base.errors import UserError
from polyroute.exchange.entries import Entry
from polyroute.records import Example, Response
from polyroute.store.header import Header, open_file
from polyroute.store.shard import Shard, ShardWriter

_Pair = tuple[Example, Response]


@dataclass
class Batch:
    """The rows that were read for one shard."""

    header: Header
    responses: dict[str, _Pair] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    failures: list[Entry] = field(default_factory=list)
    # An export holds all the fields that its rows had, so any further one was put there on purpose.
    is_exported: bool = False


def _in_format_1(example: Example, response: Response) -> _Pair:
    """A row without the fields that format 1 did not import."""
    reference = replace(example.reference, alternatives=(), score=None, context_en=None, answer_en=None)
    response = replace(response, steps=(), option_logprobs=(), recorded_calls=None, host=None)
    return replace(example, reference=reference), response


def _format_1_ids(shard: Shard) -> set[str]:
    """The questions whose newest response is in a file of format 1."""
    ids: dict[bool, set[str]] = {True: set(), False: set()}
    is_old = {path: open_file(path).format == 1 for path in shard.files}
    for path in shard.files if any(is_old.values()) else ():
        ids[is_old[path]].update(Shard(path, shard.header, shard.setup).read().rows)
    return ids[True] - ids[False]


def _is_same_reply(first: Response, second: Response) -> bool:
    """Whether two responses differ at most in how they spell a blank or the number of calls."""
    first, second = (
        replace(each, recorded_calls=each.calls, reasoning=each.reasoning or None) for each in (first, second)
    )
    return first == second


def _overwriting(place: str, header: Header, example: Example) -> UserError:
    return UserError(
        f"{place}: {header.model} already has another {header.strategy} response to question {example.id} "
        f"of {header.dataset} ({header.language}). Stored responses are never overwritten; import these "
        "under another name, with values.model=NAME. Nothing was imported."
    )


@dataclass
class Changes:
    """What a batch changes in its shard: `new` responses, and stored ones whose gold or metadata changed."""

    new: list[_Pair] = field(default_factory=list)
    restated: list[Example] = field(default_factory=list)
    fuller: int = 0

    @property
    def size(self) -> int:
        return len(self.new) + len(self.restated)


def _is_unchanged(example: Example, stored: Example, writer: ShardWriter) -> bool:
    """A row without a score does not remove the stored one."""
    unscored = replace(stored, reference=replace(stored.reference, score=None))
    return example in (stored, unscored) or writer.is_current(example)


def changes_for(batch: Batch, shard: Shard, writer: ShardWriter, update: bool) -> Changes:
    """Raises if a row would replace a stored response. One of format 1 gains fields only with `update`."""
    changes, stored = Changes(), shard.read().rows
    format_1_ids = set() if batch.is_exported else _format_1_ids(shard)
    for key, (example, response) in batch.responses.items():
        if key not in stored:
            changes.new.append((example, response))
            continue
        stored_example, stored_response = stored[key]
        is_same_question = example.question.asked == stored_example.question.asked
        is_same_reply = _is_same_reply(response, stored_response)
        if is_same_reply and _is_unchanged(example, stored_example, writer):
            continue
        old_example, old_response = _in_format_1(example, response)
        is_same_text = example.question.text == stored_example.question.text
        if key in format_1_ids and old_response == stored_response and is_same_text:
            is_corrected = is_same_question and not _is_unchanged(old_example, stored_example, writer)
            if update or is_corrected:
                changes.new.append((example, response))
            else:
                changes.fuller += 1
        elif is_same_question and is_same_reply:
            changes.restated.append(example)
        else:
            raise _overwriting(batch.places[key], shard.header, example)
    return changes


def apply_changes(batch: Batch, changes: Changes, shard: Shard, writer: ShardWriter) -> None:
    for example, response in changes.new:
        writer.add(example, response)
    for example in changes.restated:
        writer.restate(example)
    for entry in {entry.example.id: entry for entry in batch.failures}.values():
        if entry.example.id not in writer.failed and not writer.has_id(entry.example):
            writer.add_failure(entry.example, entry.error or "")
    writer.close()
    if changes.size:
        shard.mark_used()
