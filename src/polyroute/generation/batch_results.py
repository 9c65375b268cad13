"""Storing a batch's results. Any job can do it, and collecting a batch again stores nothing twice."""

import json
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from polyroute.backends.batches import BatchApi, Progress, as_received
from polyroute.backends.masking import KeyMask
from polyroute.backends.meter import Attempt
from polyroute.backends.rejections import Rejection
from polyroute.backends.remote import RemoteModel
from polyroute.backends.replies import accept
from polyroute.chat.calls import Reply
from polyroute.chat.usage import billed_cost
from polyroute.generation.batch_files import BatchedCall, BatchRecord, Endings
from polyroute.generation.purchases import store_attempt
from polyroute.money import Usage
from polyroute.store import ShardWriter, Store

# The tokens that an account may have queued, which OpenAI checks after taking a batch, and Azure before.
QUEUE_IS_FULL = r"token_limit_exceeded|enqueued token limit"
QUEUE_WAS_FULL = "refused for a full queue"


def _at_batch_price(reply: Reply, endpoint: RemoteModel) -> Reply:
    """The reply with both its batch cost and its live cost. Only a cost that it reports is the batch's."""
    if not reply.cost or reply.body is None:
        return reply
    share = endpoint.provider.batch_price
    if billed_cost(reply.body, None):
        return replace(reply, live_cost=endpoint.token_cost(reply.body) or reply.cost / share)
    return replace(reply, cost=reply.cost * share, live_cost=reply.cost)


def _attempt(result: dict[str, Any], batched: BatchedCall, endpoint: RemoteModel, mask: KeyMask) -> Attempt:
    """A line of results, checked as a live reply is. Its `error` is a `Rejection`."""
    attempt = Attempt(batched.worst_cost)
    try:
        accept(as_received(result), endpoint, mask, attempt)
    except Rejection as rejection:
        is_refused = attempt.reply and attempt.reply.refused
        attempt.error = None if is_refused else rejection
    attempt.reply = attempt.reply and _at_batch_price(attempt.reply, endpoint)
    return attempt


def _store(writer: ShardWriter, batched: BatchedCall, attempt: Attempt) -> None:
    if attempt.reply and attempt.reply.cost is None:  # It then counts at its estimate.
        writer.add_sent(batched.key, attempt.worst_cost)
    store_attempt(writer, batched.key, batched.call, attempt)


def _without_result(progress: Progress, line: int, mask: KeyMask) -> Rejection:
    """Why a batch that has ended has no result for one of its lines."""
    if progress.status != "failed":
        return Rejection(None, f"its batch was {progress.status} without its result")
    errors = progress.errors()
    at_fault = [error for error in errors if error.get("line") in (line, None)]
    text = mask.in_error(json.dumps((at_fault or errors)[:3], ensure_ascii=False))
    rejection = Rejection(400 if at_fault else None, f"its batch failed: {text}")
    return replace(rejection, status=429) if rejection.mentions(QUEUE_IS_FULL) else rejection


def _ending(rejection: Rejection, progress: Progress) -> list[Any]:
    """A rejection as its batch's record keeps it. A cancelled call is not asked again by the same run."""
    return [
        rejection.status,
        rejection.text[:2000],
        None,
        rejection.is_final or progress.status == "cancelled",
    ]


def collect(batch: BatchRecord, progress: Progress, api: BatchApi, store: Store) -> tuple[Usage, Endings]:
    """Store what a batch has delivered. Returns the usage of what is new, and how each call ended."""
    owed, mask, new = batch.offsets(), api.endpoint.provider.mask(), Usage()
    lines = {key: number for number, key in enumerate(owed, start=1)}
    endings: Endings = {}
    unusable: list[tuple[BatchedCall, Attempt]] = []
    cost = worst_cost = 0.0
    reported = billed_cost(progress.report, None)
    with ExitStack() as stack, batch.calls_path.open("rb") as calls:
        writers = [stack.enter_context(store.shard(header).writer()) for header in batch.shard_headers]
        for result in api.results(batch, progress):
            if (offset := owed.pop(str(result.get("custom_id")), None)) is None:
                continue
            calls.seek(offset)
            batched = BatchedCall.parse(calls.readline())
            attempt, writer = _attempt(result, batched, api.endpoint, mask), writers[batched.shard]
            if reported:  # A result without usage has its share of the batch's cost, and not its worst case.
                attempt.worst_cost = reported / max(1, progress.done)
            if isinstance(attempt.error, Rejection):
                if not progress.has_ended:
                    continue
                endings[batched.key] = _ending(attempt.error, progress)
                unusable += [(batched, attempt)] if attempt.reply else []
            else:
                endings[batched.key] = None
                if writer.reply(batched.key) != attempt.reply:
                    _store(writer, batched, attempt)
                    new.add(attempt.usage())
            cost, worst_cost = cost + (attempt.usage().cost or 0), worst_cost + (batched.worst_cost or 0)
        if reported and reported > cost and owed and progress.has_ended:  # Billed, but not delivered.
            calls.seek(next(iter(owed.values())))
            bill = Reply({"usage": {"cost": reported - cost}}, api.endpoint.address, cost=reported - cost)
            lost = Attempt(has_ended=True, reply=bill, error=Rejection(None, "no result"))
            unusable.append((BatchedCall.parse(calls.readline()), lost))
        # These come last, because a second collection could not tell that they are already stored.
        for batched, attempt in unusable:
            _store(writers[batched.shard], batched, attempt)
            new.add(attempt.usage())
    batch.cost += max(cost, reported or 0)
    batch.reserved = max(0.0, batch.reserved - worst_cost)
    if not progress.has_ended:
        batch.drop_calls(endings)
        batch.size, batch.done = batch.size - len(endings), 0
        batch.save()
        return new, endings
    if progress.status == "completed" and endings and not reported:  # A missing result may have been billed.
        batch.cost += batch.reserved
    endings |= {key: _ending(_without_result(progress, lines[key], mask), progress) for key in owed}
    if progress.status == "failed" and _without_result(progress, 1, mask).is_overload:
        batch.status = QUEUE_WAS_FULL
    batch.mark_collected(endings)
    api.delete_upload(batch)
    return new, endings
