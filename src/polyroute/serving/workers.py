"""Where responses are scored, which is most of a routed request's work: in processes, or else in threads."""

import asyncio
import logging
import multiprocessing
import os
import pickle
import signal
import socket
import stat
import sys
import time
import traceback
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from polyroute.base.errors import UserError
from polyroute.records import Question
from polyroute.routing.inquiry import Received, Step
from polyroute.routing.router import Router
from polyroute.routing.saved import RouterFile
from polyroute.routing.turn import Turn
from polyroute.tasks import get_task

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
_SIZE_BYTES = 8
_STANDARD_STREAMS = (0, 1, 2)
# A job that was the first in line at so many deaths of its worker is taken for their cause.
_MOST_DEATHS = 3
# The least time from one start to the next.
_RESTART_SECONDS = 0.5
# Their threads mostly wait for another process.
_STALLING_THREADS = 32


def _packed(value: Any) -> bytes:
    content = pickle.dumps(value)
    return len(content).to_bytes(_SIZE_BYTES) + content


def _drop_sockets(kept: socket.socket) -> None:
    """Let go of the proxy's connections, which would stay open while this process holds them."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in [int(path.name) for path in Path("/proc/self/fd").iterdir()]:
        with suppress(OSError):
            if number not in (*_STANDARD_STREAMS, kept.fileno()) and stat.S_ISSOCK(os.fstat(number).st_mode):
                os.dup2(nothing, number)


def _work(saved: RouterFile, channel: socket.socket) -> None:
    """A worker outlasts Ctrl-C, since the proxy needs it for its last requests, and ends with the proxy."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _drop_sockets(channel)
    with channel.makefile("rb") as jobs, suppress(ConnectionError):
        while size := int.from_bytes(jobs.read(_SIZE_BYTES)):
            function, arguments = pickle.loads(jobs.read(size))
            try:
                outcome = function(saved, *arguments)
            except UserError as error:
                outcome = UserError(str(error))
            except Exception:  # Not every error can be pickled.
                outcome = RuntimeError(traceback.format_exc())
            channel.sendall(_packed(outcome))


@dataclass
class _Job:
    content: bytes
    outcome: asyncio.Future[Any]
    deaths: int = 0


class _Worker:
    """A forked process that does its jobs in turn. When it dies, a new one takes them over."""

    def __init__(self, saved: RouterFile) -> None:
        self.jobs: deque[_Job] = deque()
        self.restarts = 0
        self._saved = saved
        self._writer: asyncio.StreamWriter | None = None

    @property
    def is_alive(self) -> bool:
        return self._writer is not None

    def submit(self, content: bytes) -> asyncio.Future[Any]:
        self.jobs.append(job := _Job(content, asyncio.get_running_loop().create_future()))
        if self._writer and not self._writer.is_closing():
            self._writer.write(content)
        return job.outcome

    async def keep_alive(self) -> None:
        while True:
            started = time.monotonic()
            with suppress(asyncio.IncompleteReadError, OSError):
                await self._live()
            log.warning("A worker process died. Another takes its place.")
            self.restarts += 1
            if self.jobs:
                self.jobs[0].deaths += 1
                if self.jobs[0].deaths == _MOST_DEATHS:
                    self._settle(RuntimeError("Scoring this request ends its worker process."))
            await asyncio.sleep(started + _RESTART_SECONDS - time.monotonic())

    async def _live(self) -> None:
        ours, theirs = socket.socketpair()
        process = multiprocessing.get_context("fork").Process(target=_work, args=(self._saved, theirs))
        process.daemon = True
        with theirs:
            process.start()
        try:
            reader, self._writer = await asyncio.open_connection(sock=ours)
            self._writer.write(b"".join(job.content for job in self.jobs))
            while True:
                size = int.from_bytes(await reader.readexactly(_SIZE_BYTES))
                self._settle(pickle.loads(await reader.readexactly(size)))
        finally:
            (self._writer or ours).close()
            self._writer = None
            process.kill()
            process.join()

    def _settle(self, outcome: Any) -> None:
        waiting = self.jobs.popleft().outcome
        if not waiting.done():  # Its client may have left.
            (waiting.set_exception if isinstance(outcome, Exception) else waiting.set_result)(outcome)


def _step(saved: RouterFile, question: Question, received: Received, is_last: bool) -> Step:
    return Step.of(Turn(saved, question), received, is_last)


class Workers:
    """`count` processes, or threads where there are none. A task that may stall has threads of its own.

    The processes are forked, so that they have the user's plugins, which is safe only on Linux. Features that
    need large models get none: each would hold its own copy, and keeps nothing between a question's steps.
    """

    def __init__(self, router: Router, count: int) -> None:
        router.warm_up()
        self._saved = router.saved
        can_fork = sys.platform == "linux" and not router.saved.features.is_heavy
        self._workers = [_Worker(router.saved) for _ in range(count if can_fork else 0)]
        self._stalling = ThreadPoolExecutor(_STALLING_THREADS)

    @property
    def are_alive(self) -> bool:
        return all(worker.is_alive for worker in self._workers)

    @property
    def restarts(self) -> int:
        return sum(worker.restarts for worker in self._workers)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        keepers = [asyncio.create_task(worker.keep_alive()) for worker in self._workers]
        try:
            yield
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.gather(*keepers, return_exceptions=True)

    def step_taker(self, question: Question) -> Callable[..., Any] | None:
        """How an `Inquiry` is to take its steps. None leaves them to its own thread, which remembers more."""
        if self._workers or get_task(question.task).may_stall:
            return lambda *arguments: self.run(_step, *arguments)
        return None

    async def run(self, function: Callable[..., _Result], question: Question, *arguments: Any) -> _Result:
        """The result of a module's function for the router's file, the question and the arguments."""
        may_stall = get_task(question.task).may_stall
        if may_stall or not self._workers:
            threads, loop = self._stalling if may_stall else None, asyncio.get_running_loop()
            return await loop.run_in_executor(threads, function, self._saved, question, *arguments)
        worker = min(self._workers, key=lambda each: (not each.is_alive, len(each.jobs)))
        return await worker.submit(_packed((function, (question, *arguments))))
