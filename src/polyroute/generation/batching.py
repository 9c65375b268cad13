"""Buying a plan's calls in batches: each once, within the cap, wherever a command is stopped."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

from polyroute.backends.backend import Hopeless
from polyroute.backends.batches import BatchApi, BatchError, batch_api, request_line
from polyroute.backends.endpoint import Endpoint
from polyroute.backends.meter import Attempt
from polyroute.backends.rejections import Rejection, RetryRule
from polyroute.base.errors import UserError
from polyroute.generation.batch_files import BatchedCall, BatchFolder, BatchRecord, BatchWriter
from polyroute.generation.batch_requests import TRY_LATER, Watched, progress_of, start
from polyroute.generation.batch_results import QUEUE_WAS_FULL, collect
from polyroute.generation.ledger import SharedCap
from polyroute.generation.plan import Gap, JobPlan, Order
from polyroute.store.header import setup_id

log = logging.getLogger(__name__)


class Allowance:
    """What a job may still reserve for new batches, under its own cap and its multirun's."""

    def __init__(self, left: float, shared_cap: SharedCap | None, is_closed: bool = False) -> None:
        """One that `is_closed`, as on cancelling, allows nothing, and that is no cap's doing."""
        self._left, self._shared_cap, self._reserved = left, shared_cap, 0.0
        self.is_shared, self.is_closed = shared_cap is not None, is_closed
        # The worst case of the first call that did not fit.
        self.unaffordable: float | None = None

    def reserve(self, dollars: float) -> bool:
        fits = self._reserved + dollars <= self._left
        if fits and (not self._shared_cap or self._shared_cap.claim(self._reserved, dollars, True)):
            self._reserved += dollars
        else:
            self.unaffordable = dollars
        return self.unaffordable is None


class JobBatches:
    """The batches that bear on a job: its own, and others with calls of its model that it must not buy."""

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
        """As for stored calls, those under another model's name count only if they went to this endpoint."""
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

    def _count_against(self, shared_cap: SharedCap | None) -> None:
        if shared_cap:
            shared = [batch for batch in self.folder.batches() if batch.is_shared]
            shared_cap.hold("batches", sum(batch.cost + batch.reserved for batch in shared))

    def cancel(self) -> None:
        """Ask the provider to stop the job's batches. One that it does not know is given up."""
        for batch in (batch for batch in self._own() if not batch.is_collected):
            if not self._can_reach(batch):
                raise UserError(f"Batch {batch.id} went to {batch.endpoint}. Cancel it with that provider.")
            try:
                progress = progress_of(batch, self.api, self.folder)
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
                progress = progress_of(batch, self.api, self.folder)
            except BatchError as error:
                raise BatchError(f"{error} {TRY_LATER}", error.rejection) from None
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
        """Wraps a run. One that is killed, or loses the Batch API, leaves its allowance to the next."""
        try:
            yield
        except UserError as error:
            if not isinstance(error, BatchError):
                self._close()
            raise
        self._plan.outcome.batches = self._awaited()
        self._close()

    def catch_up(self, shared_cap: SharedCap | None) -> float:
        """Before buying live, store what batches have delivered. Returns what they take of the job's cap."""
        if self.folder.batches():
            with self.folder.lock():
                try:
                    self.collect()
                except BatchError as error:
                    log.warning("%s", error)
                self._count_against(shared_cap)
        return self._committed()

    @contextmanager
    def allowance(
        self, max_cost: float, shared_cap: SharedCap | None, is_closed: bool
    ) -> Iterator[Allowance]:
        """Wraps one round's planning and submitting, and gives what it may reserve."""
        outcome = self._plan.outcome
        self.read_state()
        self._count_against(shared_cap)
        allowance = Allowance(max_cost - self._committed(), shared_cap, is_closed)
        try:
            yield allowance
        finally:
            self._count_against(shared_cap)
            if shared_cap:
                shared_cap.release(0.0)
        outcome.capped, outcome.unaffordable = allowance.unaffordable is not None, allowance.unaffordable

    def _close(self) -> None:
        """If the job has no batch pending, end its allowance: the next run may spend, and retry, anew."""
        if not self._own():
            return
        with self.folder.lock():
            own = self._own()
            for batch in own if all(batch.is_collected for batch in own) else ():
                batch.headers = []  # Under max_total_cost, it counts until every job's batches have ended.
                batch.save() if batch.is_shared else batch.delete()

    async def write(self, gaps: Sequence[Gap], allowance: Allowance) -> tuple[list[BatchRecord], list[Gap]]:
        """Write the gaps' next calls to new batches, as far as allowed. Returns those, and the gaps left."""
        plan, provider, left = self._plan, self._provider, list[Gap]()
        shard_numbers = {place: number for number, place in enumerate(plan.shards)}
        room, new_batch = self._room_in_queue(), partial(self._new_batch, allowance.is_shared)
        self.folder.delete_strays()
        with BatchWriter(new_batch, provider.batch_requests, provider.batch_megabytes * 1e6) as writer:
            async for order in plan.orders(gaps):
                is_new = order.key not in plan.pending and not allowance.is_closed
                if is_new and (error := self._final_error(order)):
                    plan.fail(order.gap, error)
                    continue
                left.append(order.gap)
                if is_new and room > 0 and allowance.unaffordable is None:
                    body = self.api.body(order.call)
                    worst_cost = self._endpoint.worst_case_of(body).cost
                    worst_cost = worst_cost and worst_cost * provider.batch_price
                    if allowance.reserve(worst_cost or 0.0):
                        batched = BatchedCall(
                            order.key, order.call, shard_numbers[order.gap.place], worst_cost
                        )
                        plan.pending[order.key] = writer.add(batched, request_line(order.key, body)).name
                        room -= 1
                if order.key in plan.pending:
                    plan.wait_for(order)
        return writer.batches, left

    def submit(self, batches: Sequence[BatchRecord]) -> None:
        """Start each batch. Where the provider takes no more for now, the rest wait for the next round."""
        for batch in batches:
            try:
                start(batch, self.api, self.folder)
            except BatchError as error:
                if error.rejection.is_overload and any(not each.is_collected for each in self._own()):
                    log.warning("%s The rest are sent when a batch has ended.", error)
                    return
                if error.rejection.status in (404, 405):
                    advice = "It may have no batches of this model: leave out provider.batch=true."
                    raise BatchError(f"{error} {advice}", error.rejection) from None
                raise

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
        attempt, rule = Attempt(None), RetryRule(self._endpoint, self._provider.retries)
        was_answered = bool(self._plan.just_bought)
        rule.apply(rejection, self.api.body(order.call), attempt, self._failures[order.key] - 1, was_answered)
        if isinstance(attempt.error, Hopeless):
            raise attempt.error
        return attempt.error if attempt.retry_in is None else None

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
