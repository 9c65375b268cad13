"""Asks what the store lacks, and stores each reply as it arrives."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress

from tqdm import tqdm

from polyroute.backends.backend import Backend, RequestFailed
from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.calls import Call, Reply
from polyroute.generation.budget import CapReached, CostCap
from polyroute.generation.ledger import Ledger
from polyroute.generation.materials import Supply, benchmark_english
from polyroute.generation.outcome import MAX_FAILURES_IN_A_ROW, FailureStreak, Outcome
from polyroute.generation.paid import NotStored, PaidCalls
from polyroute.generation.purchases import Order, Purchases, spare_room
from polyroute.generation.strategies import Materials, NoLogprobs, Strategy
from polyroute.generation.worklist import Request, Worklist
from polyroute.money import Usage, dollars
from polyroute.records import Example
from polyroute.store import Shard, Store

__all__ = ["MAX_FAILURES_IN_A_ROW", "Job", "Outcome"]

_PROGRESS_SECONDS = 1

LookUp = Callable[[str, Call], Reply | None]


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
        self.store, self.backend, self.strategy, self.examples = (
            store,
            backend,
            strategy.pin(examples),
            examples,
        )
        supply = supply or (benchmark_english if strategy.asks_english else lambda _: Materials())
        self._work = Worklist(
            store, backend, self.strategy, dataset, examples, samples, supply, retry_refused
        )
        self.samples, self.outcome = samples, self._work.outcome
        self._failures = FailureStreak(backend.capacity)

    @property
    def shards(self) -> dict[str, Shard]:
        """The first sample's, by language."""
        return {language: shard for (language, sample), shard in self._work.shards.items() if sample == 1}

    def dry_run(self) -> Usage:
        """An estimate for the calls that are not stored yet."""
        return Usage.of(self.calls_to_buy().values())

    def calls_to_buy(self) -> dict[str, Usage]:
        """`dry_run`'s parts, each under a name that is the same in every job that would make those calls."""
        missing = self._work.missing()
        return asyncio.run(self._estimate(missing)) if missing else {}

    def run(self, max_cost: float | None = None, ledger: Ledger | None = None) -> Outcome:
        """Get the missing responses, within `max_cost` and within the cap that `ledger` shares out."""
        if (max_cost is not None or ledger) and self.backend.price(0, 0) is None:
            raise UserError(
                f"{'max_total_cost' if max_cost is None else 'max_cost'} needs prices: set model.input_price "
                "and model.output_price ($ per million tokens)."
            )
        try:
            with self._work.writing(), closing(CostCap(max_cost, ledger)) as cap:
                if missing := self._work.missing():
                    asyncio.run(self._get_all(missing, cap))
        except CapReached as reached:
            self.outcome.capped, self.outcome.unaffordable = True, reached.worst_cost
        return self.outcome

    async def _look_up(self) -> LookUp:
        """The function that finds a call's reply in the store."""
        paid = await PaidCalls.find(self.store, self.backend, list(self._work.writers.values()))

        def stored(key: str, call: Call) -> Reply | None:
            reply = paid.reply(key, call)
            return reply if reply and reply.finish_reason not in self._work.unwanted else None

        return stored

    async def _from_store(self, request: Request, stored: LookUp) -> tuple[str, Call, int] | None:
        """Keep the response if it takes no new call. Otherwise: the first new call, and how many follow."""
        asked: list[tuple[str, Call]] = []

        async def get(key: str, call: Call) -> Reply:
            asked.append((key, call))
            if (reply := stored(key, call)) is None:
                raise NotStored
            return reply

        with suppress(NotStored):
            response, calls = await self._work.respond(request, get)
            if writer := self._work.writers.get(request.place):
                for key, call, reply in calls:
                    writer.add_call(key, call, reply, reused=True)
            self._work.keep(request, response, calls, "stored")
            return None
        return *asked[-1], max(0, self.strategy.calls - len(asked))

    async def _estimate(self, missing: list[Request]) -> dict[str, Usage]:
        stored, estimates = await self._look_up(), {}
        for request in missing:
            if first_new := await self._from_store(request, stored):
                key, call, following = first_new
                estimates[digest([self.backend.address, key])] = self.backend.estimate(call)
                if following:  # Their prompts depend on this reply, so they are taken to be as long.
                    name = digest([self.backend.address, key, self.strategy.name])
                    estimates[name] = self.backend.estimate(call, following)
        return estimates

    async def _get_all(self, missing: list[Request], cap: CostCap) -> None:
        stored = await self._look_up()
        checked = tqdm(missing, "looking for stored calls", unit=" questions", delay=3, leave=False)
        pending = [request for request in checked if await self._from_store(request, stored)]
        if not pending:
            return
        async with self.backend.session() as generate:
            with spare_room(self.store.folder, min(self.backend.capacity, len(pending))) as free_room:
                purchases = Purchases(self.backend, generate, stored, cap, self.outcome.usage, free_room)
                await self._ask_all(pending, purchases)

    async def _ask_all(self, pending: list[Request], purchases: Purchases) -> None:
        queue = enumerate(pending)

        async def work() -> None:
            try:
                for rank, request in queue:
                    await self._ask(request, rank, purchases)
                    progress.set_postfix_str(self._totals(), refresh=False)
                    progress.update()
            except Exception as error:
                raise await purchases.stop(error) from None

        async def show_calls() -> None:
            """With several calls to a question, many end before the first question does."""
            while True:
                await asyncio.sleep(_PROGRESS_SECONDS)
                if progress.postfix != self._totals():
                    progress.set_postfix_str(self._totals())

        progress = tqdm(
            total=len(pending), desc=self.strategy.name, unit=" questions", mininterval=_PROGRESS_SECONDS
        )
        with progress:
            showing = asyncio.create_task(show_calls())
            try:
                async with asyncio.TaskGroup() as workers:
                    for _ in range(min(self.backend.capacity, len(pending))):
                        workers.create_task(work())
            except ExceptionGroup as group:
                raise group.exceptions[0] from None
            finally:
                showing.cancel()

    def _totals(self) -> str:
        usage = self.outcome.usage
        return f"calls {usage.calls}, cost {dollars(usage.cost)}, failed {self.outcome.errors.total()}"

    def _as_failure(self, cause: RequestFailed | NoLogprobs) -> RequestFailed:
        """Missing log-probabilities stop the job only if no response has had them."""
        if isinstance(cause, RequestFailed):
            return cause
        if not (self.outcome.total("generated") or self.outcome.total("stored")):
            raise cause
        return RequestFailed("a reply without log-probabilities")

    async def _ask(self, request: Request, rank: int, purchases: Purchases) -> None:
        writer, counts = self._work.writers[request.place], self.outcome.counts[request.place[0]]
        try:
            response, calls = await self._work.respond(
                request, lambda key, call: purchases.get(Order(key, call, writer, rank))
            )
        except (RequestFailed, NoLogprobs) as cause:
            error = self._as_failure(cause)
            writer.add_failure(request.example, str(error))
            counts["failed"] += 1
            self.outcome.errors[str(error)] += 1
            self._failures.extend(error)
            return
        self._work.keep(request, response, calls, "generated")
        counts["truncated"] += bool(response.truncated)
        self.outcome.served.add(response)
        self._failures.end()
