"""A job: plan the missing calls, buy them, and store each reply as it arrives."""

import asyncio
import math
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

from polyroute.backends.backend import Backend
from polyroute.backends.endpoint import Endpoint
from polyroute.base.components import digest
from polyroute.budget import Budget, LimitReached, SharedLimit
from polyroute.generation.batching import JobBatches, Watched, wait_for_any
from polyroute.generation.materials import Supply, benchmark_english
from polyroute.generation.older_prompts import OlderPrompt
from polyroute.generation.outcome import Outcome
from polyroute.generation.plan import Gap, JobPlan
from polyroute.generation.purchases import Purchases
from polyroute.generation.strategies import Materials, Strategy
from polyroute.money import Usage
from polyroute.records import Example
from polyroute.store import Shard, Store

_Result = TypeVar("_Result")


class Job:
    """One model, dataset and strategy, over the languages of `examples` and `samples` samples."""

    outcome: Outcome

    def __init__(
        self,
        store: Store,
        backend: Backend,
        strategy: Strategy,
        dataset: str,
        examples: Mapping[str, Sequence[Example]],
        samples: int = 1,
        supply: Supply | None = None,
        retry_refused: bool = False,
    ) -> None:
        self.store, self.backend, self.examples, self.samples = store, backend, examples, samples
        self.strategy, self.dataset = strategy.pin(examples), dataset
        if older := OlderPrompt.find(self.strategy, store, backend, dataset):
            as_stored = Job(store, backend, older.strategy, dataset, examples, samples, supply, retry_refused)
            is_finished = not as_stored.calls_to_buy()
            if older.applies(as_stored.outcome.total("stored"), is_finished):
                self.strategy = as_stored.strategy
        supply = supply or (benchmark_english if strategy.asks_english else lambda _: Materials())
        self._plan = JobPlan(store, backend, self.strategy, dataset, examples, samples, supply, retry_refused)
        self.title, self.outcome = self._plan.title, self._plan.outcome
        self._batches = JobBatches(self._plan, backend) if isinstance(backend, Endpoint) else None
        self.is_batched = isinstance(backend, Endpoint) and backend.provider.batch

    @property
    def shards(self) -> dict[str, Shard]:
        """The first sample's, by language."""
        return {language: shard for (language, sample), shard in self._plan.shards.items() if sample == 1}

    def in_batches(self, live: Usage) -> Usage:
        """The same calls at the price of the provider's batches, if it has any."""
        provider = self.backend.provider if isinstance(self.backend, Endpoint) else None
        share = provider.batch_price if provider and provider.batch_api else 1
        return replace(live, cost=live.cost and live.cost * share)

    def dry_run(self) -> Usage:
        """An estimate for the calls that are neither stored nor pending, at the live prices."""
        return Usage.of(self.calls_to_buy().values())

    def preview(self) -> Usage:
        """`dry_run` on a plan of its own, so that the job can still run and count its responses once."""
        twin = copy(self)
        twin._plan = replace(self._plan)
        twin._batches = JobBatches(twin._plan, self.backend) if isinstance(self.backend, Endpoint) else None
        return twin.dry_run()

    def calls_to_buy(self) -> dict[str, Usage]:
        """`dry_run`'s parts, each under a name that is the same in every job that would make those calls."""
        if self._batches:
            self._batches.read_state()
        return _run(self._estimate(self._plan.gaps()))

    def run(
        self,
        max_cost: float | None = None,
        shared: SharedLimit | None = None,
        wait: bool = True,
        cancel: bool = False,
    ) -> Outcome:
        """Get the missing responses, within `max_cost` and within the limit that is `shared` with other jobs.

        A job in batches can `wait` for them, or return at once. `cancel` stops them, and buys nothing.
        """
        cap = math.inf if max_cost is None else max_cost
        if self._batches is None:
            if not cancel:
                self._buy_live(Budget(cap, shared))
            return self.outcome
        with self._batches.session():
            if self.is_batched or cancel:
                self._buy_in_batches(self._batches, cap, shared, wait, cancel)
            else:
                self._buy_live(self._batches.catch_up(cap, shared))
        return self.outcome

    def watched(self) -> Watched:
        """The batches that the job waits for, for `wait_for_any`."""
        return self._batches.watched() if self._batches else []

    def _buy_live(self, budget: Budget) -> None:
        try:
            with closing(budget), self._plan.writing():
                if self._batches:  # Only now, since whoever held the shards may have sent a batch.
                    self._batches.read_state()
                _run(self._ask(self._plan.gaps(), budget))
        except LimitReached as reached:
            self.outcome.unaffordable = reached.worst_cost

    def _buy_in_batches(
        self, batches: JobBatches, max_cost: float, shared: SharedLimit | None, wait: bool, cancel: bool
    ) -> None:
        """In rounds: store what has come back, plan the calls that are missing now, and submit them."""
        gaps = None
        while True:
            with batches.folder.lock():
                if cancel:
                    batches.cancel()
                batches.collect()
                with self._plan.writing(), batches.round(max_cost, shared) as budget:
                    gaps = self._plan.gaps() if gaps is None else gaps
                    new, gaps = _run(batches.write(gaps, budget, may_buy=not cancel))
                    was_queue_full = batches.submit(new)
            if was_queue_full:
                continue
            if not (wait and (watched := batches.watched())):
                return
            wait_for_any(watched)

    async def _estimate(self, gaps: list[Gap]) -> dict[str, Usage]:
        estimates, address = {}, self.backend.address
        async for order in self._plan.orders(gaps):
            if order.key in self._plan.pending:
                self._plan.wait_for(order)
            else:
                estimates[digest([address, order.key])] = self.backend.estimate(order.call)
            # The prompts of later calls depend on this reply, so they are taken to be as long.
            if (later := self.strategy.calls - order.number - 1) > 0:
                name = digest([address, order.key, self.strategy.name])
                estimates[name] = self.backend.estimate(order.call, later)
        return estimates

    async def _ask(self, gaps: list[Gap], budget: Budget) -> None:
        if unpaid := [order.gap async for order in self._plan.orders(gaps)]:
            async with self.backend.session() as session:
                await Purchases(self._plan, session, budget).fill(unpaid)


def _run(work: Coroutine[Any, Any, _Result]) -> _Result:
    """`asyncio.run`, which also works where a loop is already running, as in a notebook."""
    if not _is_in_a_loop():
        return asyncio.run(work)
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            return thread.submit(loop.run_until_complete, task).result()
        except KeyboardInterrupt:  # Leaving the block waits for the task, so that its files are still open.
            loop.call_soon_threadsafe(task.cancel)
            raise


def _is_in_a_loop() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False
