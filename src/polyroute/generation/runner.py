"""Asks what the store lacks, and stores each response as it arrives."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from tqdm import tqdm

from polyroute.components import digest
from polyroute.errors import UserError
from polyroute.generation.backend import Backend, Generate, RequestFailed
from polyroute.generation.budget import CostCap, Usage, dollars, estimate
from polyroute.generation.strategies import Strategy
from polyroute.records import Example, Response
from polyroute.store import Header, Shard, ShardWriter, Store

# This many failures in a row mean that the endpoint is down, not that some requests are bad.
MAX_FAILURES_IN_A_ROW = 50


@dataclass
class Outcome:
    """`counts` has, per language: stored (before this run), generated, truncated and failed."""

    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    usage: Usage = field(default_factory=Usage)
    errors: Counter[str] = field(default_factory=Counter)
    capped: bool = False

    def total(self, name: str) -> int:
        return sum(counts[name] for counts in self.counts.values())


class Job:
    """One model, dataset and strategy, over the languages of `examples`."""

    def __init__(
        self,
        store: Store,
        backend: Backend,
        strategy: Strategy,
        dataset: str,
        examples: Mapping[str, Sequence[Example]],
    ) -> None:
        self.backend, self.strategy, self.examples = backend, strategy, examples
        self.outcome = Outcome()
        self.shards: dict[str, Shard] = {}
        for language in sorted(examples):  # Locks are taken in this order, so two jobs cannot deadlock.
            prompt = strategy.pin([language]).spec()
            self.shards[language] = store.shard(
                Header(backend.name, dataset, strategy.name, language, backend.settings(), prompt)
            )
        self._failures_in_a_row = 0

    def dry_run(self) -> Usage:
        """An estimate for the questions that have no response yet."""
        usage = Usage()
        for language, shard in self.shards.items():
            index = shard.index()
            for example in self.examples[language]:
                if index.is_current(example) or index.response_to(example):
                    self.outcome.counts[language]["stored"] += 1
                else:
                    usage.add(estimate(example.question, self.strategy, self.backend))
        return usage

    def run(self, max_cost: float | None = None) -> Outcome:
        if max_cost is not None and self.backend.price(0, 0) is None:
            raise UserError(
                "max_cost needs prices: set model.input_price and model.output_price ($ per million tokens)."
            )
        with ExitStack() as stack:
            writers = {
                language: stack.enter_context(shard.writer()) for language, shard in self.shards.items()
            }
            missing = [list(self._missing(language, writer)) for language, writer in writers.items()]
            # Languages take turns, so that a run that stops early leaves them equally covered.
            pending = [example for example in chain.from_iterable(zip_longest(*missing)) if example]
            # Those that failed before come last, so that they cannot stop the run before the others.
            pending.sort(key=lambda example: example.id in writers[example.question.language].failed)
            for language, counts in self.outcome.counts.items():
                if counts["stored"]:
                    self.shards[language].mark_used()
            if pending:
                asyncio.run(self._ask_all(pending, writers, CostCap(max_cost)))
        return self.outcome

    def _missing(self, language: str, writer: ShardWriter) -> Iterator[Example]:
        for example in self.examples[language]:
            if not writer.is_current(example):
                if (response := writer.response_to(example)) is None:
                    yield example
                    continue
                writer.add(example, response)  # Only its gold or metadata changed.
            self.outcome.counts[language]["stored"] += 1

    async def _ask_all(self, pending: list[Example], writers: dict[str, ShardWriter], cap: CostCap) -> None:
        queue = iter(pending)

        async def work(generate: Generate) -> None:
            for example in queue:
                if not await cap.admit():
                    return
                cap.settle(*await self._ask(example, writers[example.question.language], generate))
                progress.set_postfix_str(
                    f"cost {dollars(self.outcome.usage.cost)}, failed {self.outcome.errors.total()}",
                    refresh=False,
                )
                progress.update()

        async with self.backend.session() as generate:
            with tqdm(
                total=len(pending), desc=self.strategy.name, unit=" questions", mininterval=1
            ) as progress:
                try:
                    async with asyncio.TaskGroup() as workers:
                        for _ in range(min(self.backend.capacity, len(pending))):
                            workers.create_task(work(generate))
                except ExceptionGroup as group:
                    raise group.exceptions[0] from None
        self.outcome.capped = cap.reached

    async def _ask(self, example: Example, writer: ShardWriter, generate: Generate) -> tuple[float, bool]:
        """What the question cost, estimated where the server does not say, and whether it was answered."""
        counts = self.outcome.counts[example.question.language]
        paid = Usage()
        earlier = writer.steps.get(example.id, {})
        asked = 0

        async def generate_once(prompt: str) -> Response:
            nonlocal asked
            asked += 1
            is_step = asked < self.strategy.calls
            if is_step and digest(prompt) in earlier:
                return earlier[digest(prompt)]
            response = await generate(prompt)
            paid.add(response)
            self.outcome.usage.add(response)
            if is_step:
                writer.add_step(example, prompt, response)
            return response

        try:
            response = await self.strategy.ask(example.question, generate_once)
        except RequestFailed as error:
            if error.paid:
                paid.add(error.paid)
                self.outcome.usage.add(error.paid)
            writer.add_failure(example, str(error))
            counts["failed"] += 1
            self.outcome.errors[str(error)] += 1
            self._failures_in_a_row += 1
            if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
                raise UserError(
                    f"Stopped after {MAX_FAILURES_IN_A_ROW} failed requests in a row. The last: {error}\n"
                    "Check provider.base_url and the server, then run this again; stored responses are kept."
                ) from None
            return paid.cost or 0.0, False
        writer.add(example, response)
        if not counts["generated"]:
            self.shards[example.question.language].mark_used()
        counts.update(generated=1, truncated=int(bool(response.truncated)))
        self._failures_in_a_row = 0
        cost = (
            estimate(example.question, self.strategy, self.backend).cost if paid.cost is None else paid.cost
        )
        return cost or 0.0, True
