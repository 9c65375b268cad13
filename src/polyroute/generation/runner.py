"""A job: plan the missing calls, buy them, and store each reply as it arrives."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

from polyroute.backends.backend import Backend, as_session
from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.generation.budget import CapReached, CostCap
from polyroute.generation.ledger import SharedCap
from polyroute.generation.materials import Supply, benchmark_english
from polyroute.generation.outcome import MAX_FAILURES_IN_A_ROW, Outcome
from polyroute.generation.plan import Gap, JobPlan
from polyroute.generation.purchases import Purchases
from polyroute.generation.strategies import Materials, Strategy
from polyroute.money import Usage
from polyroute.records import Example
from polyroute.store import Shard, Store

__all__ = ["MAX_FAILURES_IN_A_ROW", "Job", "Outcome"]

_Result = TypeVar("_Result")


class Job:
    """One model, dataset and strategy, over the languages of `examples` and `samples` samples."""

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
        self.title = f"{backend.name} {dataset} {strategy.name}"
        supply = supply or (benchmark_english if strategy.asks_english else lambda _: Materials())
        self._plan = JobPlan(store, backend, self.strategy, dataset, examples, samples, supply, retry_refused)
        self.outcome = self._plan.outcome

    @property
    def shards(self) -> dict[str, Shard]:
        """The first sample's, by language."""
        return {language: shard for (language, sample), shard in self._plan.shards.items() if sample == 1}

    def dry_run(self) -> Usage:
        """An estimate for the calls that are not stored yet."""
        return Usage.of(self.calls_to_buy().values())

    def calls_to_buy(self) -> dict[str, Usage]:
        """`dry_run`'s parts, each under a name that is the same in every job that would make those calls."""
        return _run(self._estimate(self._plan.gaps()))

    def run(self, max_cost: float | None = None, ledger: SharedCap | None = None) -> Outcome:
        """Get the missing responses, within `max_cost` and within the cap that `ledger` shares out."""
        if (max_cost is not None or ledger) and self.backend.price(0, 0) is None:
            raise UserError(
                f"{'max_total_cost' if max_cost is None else 'max_cost'} needs prices: set model.input_price "
                "and model.output_price ($ per million tokens)."
            )
        try:
            with self._plan.writing(), closing(CostCap(max_cost, ledger)) as cap:
                _run(self._buy(self._plan.gaps(), cap))
        except CapReached as reached:
            self.outcome.capped, self.outcome.unaffordable = True, reached.worst_cost
        return self.outcome

    async def _estimate(self, gaps: list[Gap]) -> dict[str, Usage]:
        estimates, address = {}, self.backend.address
        async for order in self._plan.orders(gaps):
            estimates[digest([address, order.key])] = self.backend.estimate(order.call)
            # The prompts of later calls depend on this reply, so they are taken to be as long.
            if (later := self.strategy.calls - order.number - 1) > 0:
                name = digest([address, order.key, self.strategy.name])
                estimates[name] = self.backend.estimate(order.call, later)
        return estimates

    async def _buy(self, gaps: list[Gap], cap: CostCap) -> None:
        if unpaid := [order.gap async for order in self._plan.orders(gaps)]:
            async with self.backend.session() as generate:
                await Purchases(self._plan, as_session(generate), cap).fill(unpaid)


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
