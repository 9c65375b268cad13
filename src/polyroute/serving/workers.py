"""Where responses are scored, which is most of a routed request's work: in processes, or else in threads."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

from polyroute.base.containers import grouped
from polyroute.base.parallel import Pool
from polyroute.records import Question
from polyroute.routing.inquiry import Step, next_steps, step_in_thread
from polyroute.routing.router import Router
from polyroute.routing.saved import RouterFile
from polyroute.routing.student import WithStudent
from polyroute.routing.turn import Received, Turn
from polyroute.tasks import get_task

_Result = TypeVar("_Result")
# A job that was running at this many deaths of its worker is taken for their cause.
_TRIES = 3
# These threads mostly wait for the process that compares formulas.
_STALLING_THREADS = 32
# A label with no more text than this is scored in less time than it takes to hand it to a worker and back.
_SHORT_CHARS = 2000
# In a worker process, the router that it scores for.
_saved: RouterFile


def dedicate_process() -> None:
    """Set up a process that has loaded its router, and is to do nothing but serve."""
    gc.freeze()  # The router and the word lists stay for good, so no collection needs to walk through them.
    threadpool_limits(1, "blas")  # Further threads gain nothing on a few rows, and spin while they wait.


def _load(saved: RouterFile) -> None:
    global _saved
    _saved = saved
    Router(saved).warm_up()
    dedicate_process()


def _with_router(function: Callable[..., _Result], question: Question, *arguments: Any) -> _Result:
    return function(_saved.of_use(question.use), question, *arguments)


def _step(saved: RouterFile, question: Question, received: Received, is_last: bool) -> Step:
    return next_steps([Turn(saved, question, received)], is_last)[0]


def _is_quick(saved: RouterFile) -> bool:
    """Whether a router gives labels, and reads them with no encoder and no feature group of the user's."""
    has_encoder = isinstance(saved.model, WithStudent) and saved.model.student.encoder is not None
    has_own_features = any(group.code_digests for group in saved.features.active.values())
    return "label" in saved.trained_on["tasks"] and not (has_encoder or has_own_features)


def _is_short_label(turn: Turn) -> bool:
    question = turn.question
    replies = (text for each in turn.responses.values() for text in (each.text, each.reasoning))
    length = sum(len(text or "") for text in (question.text, question.context, *replies))
    return question.task == "label" and length <= _SHORT_CHARS


class _Waiting(NamedTuple):
    turn: Turn
    is_last: bool
    step: asyncio.Future[Step]

    @property
    def kind(self) -> Hashable:
        """What the turns share that `next_steps` can take together."""
        return id(self.turn.saved), self.is_last, *self.turn.received


class QuickSteps:
    """Takes steps in the event loop: together if they wait at the same time, and never with a delay."""

    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []

    def take(self, turn: Turn, is_last: bool) -> asyncio.Future[Step]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._take_all)
        self._waiting.append(_Waiting(turn, is_last, loop.create_future()))
        return self._waiting[-1].step

    def _take_all(self) -> None:
        waiting, self._waiting = [each for each in self._waiting if not each.step.cancelled()], []
        for alike in grouped(waiting, lambda each: each.kind).values():
            self._take_together(alike)

    def _take_together(self, alike: list[_Waiting]) -> None:
        try:
            steps = next_steps([each.turn for each in alike], alike[0].is_last)
        except Exception as error:
            if len(alike) == 1:
                alike[0].step.set_exception(error)
                return
            for each in alike:  # Only the request that caused the error is to fail.
                self._take_together([each])
            return
        for each, step in zip(alike, steps, strict=True):
            each.step.set_result(step)


class Workers:
    """`count` processes, or threads if that is 0. A task that may stall always has threads of its own.

    Features that need large models use threads too, since each process would load its own copy. A short
    label needs neither, and is scored at once.
    """

    def __init__(self, router: Router, count: int) -> None:
        self._saved = router.saved
        is_heavy = any(each.features.is_heavy for each in router.saved.parts)
        self._count = 0 if is_heavy else count
        # Threads take turns at the features, so the event loop must not queue behind a large model.
        self._quick_uses = {each.use for each in router.saved.parts if _is_quick(each) and not is_heavy}
        may_stall = any(get_task(task).may_stall for task in router.saved.trained_on["tasks"])
        if (
            may_stall or self._quick_uses or not self._count
        ):  # Otherwise this process needs none of the word lists.
            router.warm_up()
        self.pool = Pool(self._count, partial(_load, router.saved), _TRIES)
        self._quick_steps = QuickSteps()
        self._stalling = ThreadPoolExecutor(_STALLING_THREADS)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Starts the processes, and waits until they are ready, so that no first request does."""
        with closing(self.pool):
            first_jobs = [self.pool.submit(bool) for _ in range(self._count)]
            await asyncio.gather(*map(asyncio.wrap_future, first_jobs))
            yield

    async def step(self, turn: Turn, is_last: bool) -> Step:
        """An `Inquiry`'s next step. In this process, the turn keeps what its earlier steps computed."""
        question = turn.question
        if not turn.has_text_to_read or (question.use in self._quick_uses and _is_short_label(turn)):
            return await self._quick_steps.take(turn, is_last)
        if self._count or get_task(question.task).may_stall:
            return await self.run(_step, question, turn.received, is_last)
        return await step_in_thread(turn, is_last)

    async def run(self, function: Callable[..., _Result], question: Question, *arguments: Any) -> _Result:
        """The result of a module's function for the saved router, the question and the arguments."""
        may_stall = get_task(question.task).may_stall
        if self._count and not may_stall:
            return await asyncio.wrap_future(self.pool.submit(_with_router, function, question, *arguments))
        threads, loop = self._stalling if may_stall else None, asyncio.get_running_loop()
        return await loop.run_in_executor(
            threads, function, self._saved.of_use(question.use), question, *arguments
        )
