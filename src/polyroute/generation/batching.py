"""Buying a plan's calls in batches: each once, within the cap, wherever a command is stopped."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial

from tqdm import tqdm

from polyroute.backends.backend import Hopeless, UpstreamError
from polyroute.backends.batches import (
    BatchApi,
    BatchError,
    BatchUnknown,
    Progress,
    batch_api,
    may_have_started,
    request_line,
)
from polyroute.backends.endpoint import Endpoint
from polyroute.backends.rejections import Rejection
from polyroute.backends.retries import RetryRule
from polyroute.base.errors import UserError
from polyroute.budget import Budget, SharedLimit
from polyroute.generation.batch_files import BatchedCall, BatchFolder, BatchRecord, BatchWriter
from polyroute.generation.batch_results import QUEUE_IS_FULL, QUEUE_WAS_FULL, collect
from polyroute.generation.plan import Gap, JobPlan, Order
from polyroute.store.header import setup_id

# Batches, each with the API to ask about it.
Watched = list[tuple[BatchApi, BatchRecord]]
_TRY_LATER = "Run this again later. If the batch is gone, cancel=true gives it up."
_LONGEST_POLL_SECONDS = 60
# A wait of hours should outlast an outage of minutes, so a poll gets this many times `provider.retries`.
_POLL_PATIENCE = 3
# How OpenRouter refuses a model that has no batches. Others answer 404 or 405.
_NO_BATCH_ENDPOINT = r":batch\b"
log = logging.getLogger(__name__)


class JobBatches:
    """A job's own batches, and those of other jobs that hold calls which it must not buy again."""

    def __init__(self, plan: JobPlan, endpoint: Endpoint) -> None:
        self._plan, self._endpoint, self._provider = plan, endpoint, endpoint.provider
        self.folder, self._setup = BatchFolder(plan.store), setup_id(endpoint.settings())
        self._identities = {shard.header.identity for shard in plan.shards.values()}
        # By a call's key: how it last failed in the job's collected batches, and how often.
        self._rejections: dict[str, Rejection] = {}
        self._failures: Counter[str] = Counter()

    @cached_property
    def api(self) -> BatchApi:
        return batch_api(self._endpoint)

    def _related(self) -> list[BatchRecord]:
        """The batches with this model's settings, under its name or sent to its endpoint."""
        return [
            batch
            for batch in self.folder.batches()
            if batch.setup == self._setup and (batch.model == self._endpoint.name or self._can_reach(batch))
        ]

    def _own(self) -> list[BatchRecord]:
        return [
            batch
            for batch in self._related()
            if any(header.identity in self._identities for header in batch.shard_headers)
        ]

    def _can_reach(self, batch: BatchRecord) -> bool:
        return (batch.endpoint, batch.api) == (self._provider.base_url, self._provider.batch_api)

    def _committed(self) -> float:
        """What the job's batches have cost, and have reserved."""
        return sum(batch.cost + batch.reserved for batch in self._own())

    def _count_against(self, budget: Budget) -> None:
        """Count every batch that was bought under a shared limit against that limit."""
        if budget.shared:
            shared = [batch for batch in self.folder.batches() if batch.is_shared]
            budget.hold("batches", sum(batch.cost + batch.reserved for batch in shared))

    def cancel(self) -> None:
        """Ask the provider to stop the job's batches. One that it does not know is given up."""
        for batch in (batch for batch in self._own() if not batch.is_collected):
            if not self._can_reach(batch):
                raise UserError(f"Batch {batch.id} went to {batch.endpoint}. Cancel it with that provider.")
            try:
                progress = _progress_of(batch, self.api, self.folder)
            except BatchError as error:
                if error.rejection.status not in (404, 405, 410):
                    raise
                log.warning("%s That batch is given up.", error)
                batch.delete()
                continue
            if progress and not progress.has_ended and progress.status != "cancelling":
                self.api.cancel(batch)

    def collect(self) -> None:
        """Store what pending batches have delivered."""
        for batch in self._related():
            if batch.is_collected or not self._can_reach(batch):
                continue
            try:
                progress = _progress_of(batch, self.api, self.folder)
            except BatchError as error:
                raise BatchError(f"{error} {_TRY_LATER}", error.rejection) from None
            if progress:
                batch.status, batch.done = progress.status, progress.done
                batch.save()
                if progress.has_ended or (progress.done and not self.api.runs_by_itself):
                    usage, endings = collect(batch, progress, self.api, self._plan.store)
                    self._plan.outcome.usage.add(usage)
                    self._plan.just_bought.update(key for key, ending in endings.items() if ending is None)

    def read_state(self) -> None:
        """Learn which calls are pending, and how those of the job's collected batches ended."""
        pending = [batch for batch in self._related() if not batch.is_collected]
        self._plan.pending = {key: batch.name for batch in pending for key in batch.offsets()}
        self._rejections, self._failures = {}, Counter()
        self._plan.awaited, self._plan.outcome.pending = set(), 0
        for batch in (batch for batch in self._own() if batch.is_collected):
            for key, ending in batch.endings().items():
                if ending is None:
                    self._plan.just_bought.add(key)
                else:
                    self._rejections[key] = Rejection(*ending)
                    self._failures[key] += 1

    @contextmanager
    def session(self) -> Iterator[None]:
        """Wraps a run. If it is killed, or loses the Batch API, the next run goes on under the same cap."""
        try:
            yield
        except UserError as error:
            if not isinstance(error, BatchError):
                self._close()
            raise
        self._plan.outcome.batches = self._awaited()
        self._close()

    def catch_up(self, max_cost: float, shared: SharedLimit | None) -> Budget:
        """Store what batches have delivered, and return the budget that they leave for live calls."""
        if not self.folder.batches():
            return Budget(max_cost, shared)
        with self.folder.lock():
            try:
                self.collect()
            except BatchError as error:
                log.warning("%s", error)
            return self._budget(max_cost, shared)

    @contextmanager
    def round(self, max_cost: float, shared: SharedLimit | None) -> Iterator[Budget]:
        """Wraps one round's planning and submitting, and gives the budget for its new batches."""
        self.read_state()
        self._plan.outcome.unaffordable = None
        with closing(self._budget(max_cost, shared)) as budget:
            try:
                yield budget
            finally:
                self._count_against(budget)

    def _budget(self, max_cost: float, shared: SharedLimit | None) -> Budget:
        """What is left to spend after the batches that have been submitted."""
        budget = Budget(max_cost - self._committed(), shared)
        self._count_against(budget)
        return budget

    def _close(self) -> None:
        """If the job has no batch pending, forget its batches, so that the next run may spend and retry."""
        if not self._own():
            return
        with self.folder.lock():
            own = self._own()
            for batch in own if all(batch.is_collected for batch in own) else ():
                batch.headers = []  # Under max_total_cost, it counts until every job's batches have ended.
                batch.save() if batch.is_shared else batch.delete()

    async def write(
        self, gaps: Sequence[Gap], budget: Budget, may_buy: bool
    ) -> tuple[list[BatchRecord], list[Gap]]:
        """Write the gaps' next calls to new batches, within the budget. Returns those, and the gaps left."""
        plan, provider, left = self._plan, self._provider, list[Gap]()
        shard_numbers = {place: number for number, place in enumerate(plan.shards)}
        room, new_batch = self._room_in_queue(), partial(self._new_batch, budget.shared is not None)
        self.folder.delete_strays()
        with BatchWriter(new_batch, provider.batch_requests, provider.batch_megabytes * 1e6) as writer:
            async for order in plan.orders(gaps):
                is_new = may_buy and order.key not in plan.pending
                if is_new and (error := self._final_error(order)):
                    plan.fail(order.gap, error)
                    continue
                left.append(order.gap)
                if is_new and room > 0 and not plan.outcome.capped:
                    self._add(order, shard_numbers[order.gap.place], writer, budget)
                    room -= 1
                if order.key in plan.pending:
                    plan.wait_for(order)
        return writer.batches, left

    def _add(self, order: Order, shard_number: int, writer: BatchWriter, budget: Budget) -> None:
        """Put a call into a new batch, or note that the budget has no room for it."""
        body = self.api.body(order.call)
        live_cost = self._endpoint.worst_case_of(body).cost
        worst_cost = live_cost and live_cost * self._provider.batch_price
        if budget.is_limited and not budget.try_reserve(worst_cost or 0.0):
            self._plan.outcome.unaffordable = worst_cost or 0.0
            return
        call = BatchedCall(order.key, order.call, shard_number, worst_cost)
        self._plan.pending[order.key] = writer.add(call, request_line(order.key, body)).name

    def submit(self, batches: Sequence[BatchRecord]) -> bool:
        """Start each batch. Where the provider takes no more for now, the rest wait for the next round.

        Returns whether one was too large for the provider's queue, so that a smaller one is to follow now.
        """
        for batch in batches:
            try:
                _start(batch, self.api, self.folder)
            except BatchError as error:
                rejection, has_pending = error.rejection, any(not each.is_collected for each in self._own())
                is_queue_full = rejection.status == 400 and rejection.mentions(QUEUE_IS_FULL)
                if has_pending and (rejection.is_overload or is_queue_full):
                    log.warning("%s The rest are sent when a batch has ended.", error)
                    return False
                if is_queue_full and batch.size > 1:
                    batch.status = QUEUE_WAS_FULL
                    batch.mark_collected({})
                    return True
                if rejection.status in (404, 405) or rejection.mentions(_NO_BATCH_ENDPOINT):
                    advice = "It may have no batches of this model: leave out provider.batch=true."
                    raise BatchError(f"{error} {advice}", error.rejection) from None
                raise
        return False

    def _new_batch(self, is_shared: bool) -> BatchRecord:
        return BatchRecord(
            folder=self.folder.path,
            title=self._plan.title,
            model=self._endpoint.name,
            setup=self._setup,
            endpoint=self._provider.base_url,
            api=str(self._provider.batch_api),
            headers=[vars(shard.header) for shard in self._plan.shards.values()],
            is_shared=is_shared,
        )

    def _final_error(self, order: Order) -> Exception | None:
        """The error of a call that a batch did not answer, unless the retry rule says to ask again."""
        if (rejection := self._rejections.get(order.key)) is None:
            return None
        was_answered = bool(self._plan.just_bought)
        rule = RetryRule(self._endpoint, self._provider.retries, was_answered=lambda: was_answered)
        verdict = rule.verdict(rejection, self.api.body(order.call), self._failures[order.key])
        if isinstance(verdict, Hopeless):
            raise verdict
        return verdict if isinstance(verdict, UpstreamError) else None

    def _room_in_queue(self) -> float:
        """How many more requests to submit: half of the smallest batch that the provider had no room for."""
        own = self._own()
        refused = [batch.size for batch in own if batch.status == QUEUE_WAS_FULL]
        queued = sum(batch.size for batch in own if not batch.is_collected)
        return max(1, min(refused) // 2) - queued if refused else math.inf

    def _awaited(self) -> list[BatchRecord]:
        """The job's own pending batches, and others' that hold calls which it needs."""
        names = self._plan.awaited | {batch.name for batch in self._own()}
        return [batch for batch in self._related() if batch.name in names and not batch.is_collected]

    def watched(self) -> Watched:
        """The awaited batches that will end by themselves, each with the API to ask about it."""
        reachable = [batch for batch in self._awaited() if self._can_reach(batch)]
        return [(self.api, batch) for batch in reachable if self.api.runs_by_itself]


def _start(batch: BatchRecord, api: BatchApi, folder: BatchFolder) -> None:
    """Start a batch. Its record is saved first: whoever finds that without an id asks the provider."""
    batch.file_id = api.upload(batch)
    batch.save()
    try:
        batch.id = api.create(batch, {each.id for each in folder.batches()})
    except BatchUnknown:
        raise
    except BatchError as error:
        if not may_have_started(error.rejection):
            batch.delete()
            api.delete_upload(batch)
            raise
        if not _find(batch, api, folder):
            raise
    batch.status = "submitted" if api.runs_by_itself else "waiting for vllm"
    batch.save()
    if api.runs_by_itself:
        batch.requests_path.unlink()
        log.info("Submitted batch %s, of %d requests.", batch.id, batch.size)


def _find(batch: BatchRecord, api: BatchApi, folder: BatchFolder) -> bool:
    batch.id = api.find(batch, {each.id for each in folder.batches()})
    return batch.id is not None


def _progress_of(batch: BatchRecord, api: BatchApi, folder: BatchFolder) -> Progress | None:
    """The batch's progress. If the provider never took it, its record is deleted and this is None."""
    if batch.id is None and not _find(batch, api, folder):
        batch.delete()
        return None
    return api.progress(batch)


def _for_polling(api: BatchApi) -> BatchApi:
    provider = api.endpoint.provider
    return batch_api(
        api.endpoint.replace(provider=provider.replace(retries=_POLL_PATIENCE * provider.retries))
    )


def wait_for_any(watched: Watched) -> set[str]:
    """Show the batches' progress until some have ended, and return their names. Polls grow rarer."""
    patient = {api: _for_polling(api) for api in {api for api, _ in watched}}
    batches = {batch.name: (patient[api], batch) for api, batch in watched}.values()
    seconds = min(api.endpoint.provider.backoff for api, _ in batches)
    total = sum(batch.size for _, batch in batches)
    with tqdm(total=total, desc="batches", unit=" requests") as bar:
        while True:
            time.sleep(seconds)
            seconds = min(_LONGEST_POLL_SECONDS, 1.5 * seconds)
            try:
                states = {batch.name: api.progress(batch) for api, batch in batches}
            except BatchError as error:
                raise BatchError(f"{error} {_TRY_LATER}", error.rejection) from None
            bar.n = sum(state.done for state in states.values())
            bar.set_postfix_str(", ".join(sorted({state.status for state in states.values()})))
            if ended := {name for name, state in states.items() if state.has_ended}:
                return ended
