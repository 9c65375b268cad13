"""A job's plan: the responses that its shards lack, and the call that each of them needs next."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import NamedTuple

from tqdm import tqdm

from polyroute.backends.backend import Backend
from polyroute.base.errors import UserError
from polyroute.chat.calls import CUT_SHORT, REFUSED, Call, Reply
from polyroute.generation.as_is import AsIs
from polyroute.generation.materials import Supply
from polyroute.generation.outcome import Outcome
from polyroute.generation.strategies import NoLogprobs, Strategy
from polyroute.records import Example
from polyroute.routes import with_sample
from polyroute.store import Header, ShardWriter, Store
from polyroute.store.calls import PaidCalls
from polyroute.store.header import wording_id
from polyroute.store.shard import ShardIndex
from polyroute.tasks import known_tasks

# A language and a sample number, which pick one of a job's shards.
Place = tuple[str, int]


class Gap(NamedTuple):
    """A response that the store lacks."""

    example: Example
    sample: int

    @property
    def place(self) -> Place:
        return self.example.question.language, self.sample


class Order(NamedTuple):
    """A call that a gap needs, and how many calls come before it."""

    gap: Gap
    key: str
    call: Call
    number: int


@dataclass
class Unpaid(Exception):
    """Stops a strategy at a call whose reply is not stored."""

    order: Order


class OnlyThinking(UserError):
    """A model spent a short reply's tokens on thinking."""


def shard_header(backend: Backend, strategy: Strategy, dataset: str, place: Place, tasks: Set[str]) -> Header:
    """The header under which a route's responses to questions of these tasks are stored."""
    language, sample = place
    spec, name = strategy.pin([language]).spec(), with_sample(strategy.name, sample)
    wording = wording_id(spec, language, known_tasks().keys() - tasks)
    return Header(backend.name, dataset, name, language, backend.settings(), spec, wording)


@dataclass
class JobPlan:
    """The responses that one job is to have. It counts them in `outcome`."""

    store: Store
    backend: Backend
    strategy: Strategy
    dataset: str
    examples: Mapping[str, Sequence[Example]]
    samples: int
    supply: Supply
    retry_refused: bool

    def __post_init__(self) -> None:
        self.outcome = Outcome()
        # A stored reply with one of these finish reasons is asked again.
        self._unwanted = (*CUT_SHORT, REFUSED) if self.retry_refused else CUT_SHORT
        self._settings = self.backend.settings()
        # Locks are taken in this order, so two jobs cannot deadlock.
        self.shards = {
            (language, sample): self.store.shard(self._header(language, sample))
            for sample in range(1, self.samples + 1)
            for language in sorted(self.examples)
        }
        self.writers: dict[Place, ShardWriter] = {}
        self._marked: set[Place] = set()
        self.title = f"{self.backend.name} {self.dataset} {self.strategy.name}"
        # By a call's key, the name of the pending batch that has it; and those that some gap waits for.
        self.pending: dict[str, str] = {}
        self.awaited: set[str] = set()
        # The keys of the calls that the job's batches have delivered. Their replies stand, whatever they are.
        self.just_bought: set[str] = set()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Holds the shards. Outside this block nothing is stored, as in a dry run."""
        with ExitStack() as stack:
            stack.callback(self.writers.clear)
            for place, shard in self.shards.items():
                self.writers[place] = stack.enter_context(shard.writer())
            yield

    def gaps(self) -> list[Gap]:
        """The missing responses, in the order in which to ask. The others are counted."""
        indexes = {place: self.writers.get(place) or shard.index() for place, shard in self.shards.items()}
        by_shard = [list(self._gaps_in(place, index)) for place, index in indexes.items()]
        # Languages take turns, so that a run that stops early leaves them equally covered.
        gaps = [gap for gap in chain.from_iterable(zip_longest(*by_shard)) if gap]
        # Those that failed before come last, so that they cannot stop the run before the others.
        return sorted(gaps, key=lambda gap: gap.example.id in indexes[gap.place].failed)

    async def orders(self, gaps: Sequence[Gap]) -> AsyncIterator[Order]:
        """Each gap's first call that is not paid for. A gap that needs none is filled."""

        async def from_store(order: Order) -> Reply:
            if reply := self.paid_reply(order):
                return reply
            raise Unpaid(order)

        if not gaps:
            return
        unusable: list[tuple[Gap, UserError]] = []
        backend, writers = self.backend, list(self.writers.values())
        self._paid = PaidCalls(self.store, backend.name, backend.settings(), backend.address, writers)
        progress = tqdm(gaps, "planning", unit=" questions", delay=3, leave=False, disable=None)
        for count, gap in enumerate(progress):
            if count % 1000 == 0:
                await asyncio.sleep(0)  # Ctrl-C takes effect only here.
            try:
                await self.fill(gap, from_store, "stored")
            except Unpaid as unpaid:
                yield unpaid.order
            except (NoLogprobs, OnlyThinking) as error:
                unusable.append((gap, error))
        for gap, cause in unusable:  # Last, since whether the job stops depends on the other replies.
            self.fail(gap, self.outcome.as_failure(cause))

    def paid_reply(self, order: Order) -> Reply | None:
        """The call's reply from anywhere in the store, once `orders` has begun. Its shard gets a copy."""
        if order.key in self.just_bought:
            reply = self._paid.reply(order.key, replace(order.call, top_logprobs=0))
        else:
            reply = self._paid.reply(order.key, order.call)
            if reply and (reply.finish_reason in self._unwanted or self._is_all_thinking(order.call, reply)):
                return None
        if reply and (writer := self.writers.get(order.gap.place)):
            writer.add_call(order.key, order.call, reply, reused=True)
        return reply

    async def fill(self, gap: Gap, get: Callable[[Order], Awaitable[Reply]], counted_as: str) -> None:
        """Run the strategy, with `get` supplying each call's reply, and store its response."""
        example, answered = gap.example, list[tuple[Order, Reply]]()

        async def send(call: Call) -> Reply:
            if len(answered) + 1 >= self.strategy.calls and not isinstance(self.strategy, AsIs):
                call = call.within(example.question.request)
            order = Order(gap, call.key(self._settings), call, len(answered))
            answered.append((order, reply := await get(order)))
            if self._is_all_thinking(call, reply) and not self.outcome.has_responses:
                raise OnlyThinking(
                    f"{self.backend.id} used all {self.backend.reply_limit(call)} tokens of its reply "
                    "before it answered, as a model does that thinks by default. Add model.thinking=false, "
                    f"or give it room to think: {self._more_room()}."
                )
            return reply

        response = await self.strategy.respond(example.question, send, self.supply(example), gap.sample)
        if writer := self.writers.get(gap.place):
            writer.add(example, response, [(order.key, reply) for order, reply in answered])
        if not answered:
            self._count(gap.place, "not_needed", None)
            return
        if any(order.key in self.just_bought for order, _ in answered):
            counted_as = "generated"
        self._count(gap.place, counted_as, response.finish_reason)
        if counted_as == "generated":
            self.outcome.add_generated(example.question, response)

    def wait_for(self, order: Order) -> None:
        """Count a gap whose call is in a pending batch."""
        self.awaited.add(self.pending[order.key])
        self.outcome.pending += 1

    def fail(self, gap: Gap, error: Exception) -> None:
        """Record that a gap stays, which is never a wrong answer."""
        if writer := self.writers.get(gap.place):
            writer.add_failure(gap.example, str(error))
        self.outcome.counts[gap.place[0]]["failed"] += 1
        self.outcome.errors[str(error)] += 1

    def _is_all_thinking(self, call: Call, reply: Reply) -> bool:
        """Whether the call's own limit, which is meant for the visible reply, left no room for any."""
        if not (call.max_tokens and reply.finish_reason == "length"):
            return False
        return not reply.read().text and self.backend.reply_limit(call) < self.backend.max_tokens

    def _more_room(self) -> str:
        is_as_is = isinstance(self.strategy, AsIs)
        return (
            f"+strategy.settings.max_tokens={self.backend.max_tokens}" if is_as_is else "model.thinking=true"
        )

    def _header(self, language: str, sample: int) -> Header:
        tasks = {example.question.task for example in self.examples[language]}
        return shard_header(self.backend, self.strategy, self.dataset, (language, sample), tasks)

    def _as_stored(self, example: Example) -> Example:
        """The example with the English gold as well, if its answer is copied from the English passage."""
        reference = example.reference
        if not (self.strategy.asks_english and reference.answer_en):
            return example
        alternatives = (*reference.alternatives, reference.answer_en)
        return replace(example, reference=replace(reference, alternatives=alternatives))

    def _gaps_in(self, place: Place, index: ShardIndex) -> Iterator[Gap]:
        language, sample = place
        for example in map(self._as_stored, self.examples[language]):
            if (materials := self.supply(example)) is None:
                self.outcome.counts[language]["unavailable"] += 1
                continue
            interruption = index.interruption(example)
            if interruption not in self._unwanted and _holds(index, example, materials.fingerprint):
                self._count(place, "stored", interruption)
            else:
                yield Gap(example, sample)

    def _count(self, place: Place, name: str, finish_reason: str | None) -> None:
        """Count a response. A shard's first marks it as the latest, so a run without one hides nothing."""
        counts = self.outcome.counts[place[0]]
        counts[name] += 1
        if finish_reason == REFUSED:
            counts["refused"] += 1
        if place in self.writers and place not in self._marked:
            self._marked.add(place)
            self.writers[place].create()
            self.shards[place].mark_used()


def _holds(index: ShardIndex, example: Example, saw: str | None) -> bool:
    """Whether the shard has the response. A writer stores it again if only the gold or metadata changed."""
    if index.is_current(example, saw):
        return True
    response = index.response_to(example)
    if response is None or response.saw != saw:
        return False
    if isinstance(index, ShardWriter):
        index.restate(example)
    return True
