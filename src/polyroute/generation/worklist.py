"""A job's shards: which responses they lack, and adding the ones that it gets."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import NamedTuple

from polyroute.backends.backend import Backend
from polyroute.calls import CUT_SHORT, REFUSED, Call, Reply
from polyroute.generation.as_is import AsIs
from polyroute.generation.materials import Supply
from polyroute.generation.outcome import Outcome
from polyroute.generation.strategies import Strategy
from polyroute.records import Example, Response
from polyroute.routes import with_sample
from polyroute.store import Header, ShardWriter, Store
from polyroute.store.header import wording_id
from polyroute.store.shard import ShardIndex
from polyroute.tasks import known_tasks

# A language and a sample number, which pick one of a job's shards.
Place = tuple[str, int]
# The key, call and reply of each call that a response took.
Calls = list[tuple[str, Call, Reply]]


class Request(NamedTuple):
    """One response to get."""

    example: Example
    sample: int

    @property
    def place(self) -> Place:
        return self.example.question.language, self.sample


@dataclass
class Worklist:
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
        self.unwanted = (*CUT_SHORT, REFUSED) if self.retry_refused else CUT_SHORT
        self._settings = self.backend.settings()
        # Locks are taken in this order, so two jobs cannot deadlock.
        self.shards = {
            (language, sample): self.store.shard(self._header(language, sample))
            for sample in range(1, self.samples + 1)
            for language in sorted(self.examples)
        }
        self.writers: dict[Place, ShardWriter] = {}
        self._marked: set[Place] = set()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with ExitStack() as stack:
            self.writers = {
                place: stack.enter_context(shard.writer()) for place, shard in self.shards.items()
            }
            stack.callback(self.writers.clear)
            yield

    def missing(self) -> list[Request]:
        """The requests that have no response, in the order in which to ask. The others are counted."""
        indexes = {place: self.writers.get(place) or shard.index() for place, shard in self.shards.items()}
        by_shard = [list(self._missing_in(place, index)) for place, index in indexes.items()]
        # Languages take turns, so that a run that stops early leaves them equally covered.
        missing = [request for request in chain.from_iterable(zip_longest(*by_shard)) if request]
        # Those that failed before come last, so that they cannot stop the run before the others.
        return sorted(missing, key=lambda request: request.example.id in indexes[request.place].failed)

    async def respond(
        self, request: Request, get: Callable[[str, Call], Awaitable[Reply]]
    ) -> tuple[Response, Calls]:
        """Run the strategy, with `get` supplying each call's reply."""
        calls: Calls = []

        async def send(call: Call) -> Reply:
            if len(calls) + 1 >= self.strategy.calls and not isinstance(self.strategy, AsIs):
                call = call.within(request.example.question.request)
            key = call.key(self._settings)
            reply = await get(key, call)
            calls.append((key, call, reply))
            return reply

        example = request.example
        response = await self.strategy.respond(example.question, send, self.supply(example), request.sample)
        return response, calls

    def keep(self, request: Request, response: Response, calls: Calls, name: str) -> None:
        """Count a response under `name`, and store it unless this is a dry run."""
        if writer := self.writers.get(request.place):
            writer.add(request.example, response, [(key, reply) for key, _, reply in calls])
        self._count(request.place, name if calls else "not_needed", response.finish_reason if calls else None)

    def _header(self, language: str, sample: int) -> Header:
        spec = self.strategy.pin([language]).spec()
        unasked = known_tasks().keys() - {example.question.task for example in self.examples[language]}
        name = with_sample(self.strategy.name, sample)
        wording = wording_id(spec, language, unasked)
        return Header(self.backend.name, self.dataset, name, language, self._settings, spec, wording)

    def _graded(self, example: Example) -> Example:
        """The example as it is stored. An answer copied from the English passage has the English gold."""
        reference = example.reference
        if not (self.strategy.asks_english and reference.answer_en):
            return example
        return replace(
            example, reference=replace(reference, alternatives=(*reference.alternatives, reference.answer_en))
        )

    def _missing_in(self, place: Place, index: ShardIndex) -> Iterator[Request]:
        language, sample = place
        for example in map(self._graded, self.examples[language]):
            if (materials := self.supply(example)) is None:
                self.outcome.counts[language]["unavailable"] += 1
                continue
            interruption = index.interruption(example)
            if interruption not in self.unwanted and _holds(index, example, materials.fingerprint):
                self._count(place, "stored", interruption)
            else:
                yield Request(example, sample)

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
