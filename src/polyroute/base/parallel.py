"""Work in other processes, all of it on loky: `run_all` for a batch, and `Pool` for jobs that keep coming.

A loky worker is a fresh interpreter, so it is safe beside threads and on every platform. loky also replaces
a worker that has grown by 300 MB, as one does that loads the NLP models of one language after another.
"""

import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from polyroute.base.collector import rare_collections
from polyroute.base.containers import drained

log = logging.getLogger(__name__)
Result = TypeVar("Result")
_Setup = Callable[[], object]
_PARENT_CHECK_SECONDS = 1.0
_setup_makers: list[Callable[[], _Setup]] = []


def share_with_workers(make_setup: Callable[[], _Setup]) -> None:
    """Give workers some state of this process, such as a registry that plugins have added to.

    `make_setup` is called here, and returns the function that restores the state in a worker.
    """
    _setup_makers.append(make_setup)


def _shared_setups() -> list[_Setup]:
    return [make_setup() for make_setup in _setup_makers]


@rare_collections()
def _run_after(setups: Sequence[_Setup], work: Callable[..., Result], *arguments: Any) -> Result:
    for setup in setups:
        setup()
    return work(*arguments)


def run_all(work: Callable[..., Result], arguments: list[Any], jobs: int, title: str) -> list[Result]:
    """The results of `work` for each tuple of `arguments`, with a progress bar. One job needs no process.

    The list is emptied as the work goes on, so that the memory of finished work can be freed.
    """
    from joblib import Parallel, delayed
    from tqdm import tqdm

    # This is how loky reports that it has replaced a large worker. No work is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    count, setups = len(arguments), _shared_setups()
    pool = Parallel(max(1, min(jobs, count)), backend="loky", return_as="generator", batch_size=1)
    results = pool(delayed(_run_after)(setups, work, *each) for each in drained(arguments))
    return list(tqdm(results, title, count, delay=2, mininterval=1, leave=False, disable=None))


def end_workers() -> None:
    """Free the memory of `run_all`'s processes, which otherwise wait for more work."""
    from joblib.externals.loky import get_reusable_executor

    get_reusable_executor(reuse=True).shutdown()


class WorkerDied(Exception):
    """A job's worker died while running it, as often as its pool allows."""


@dataclass
class _Job:
    work: Callable[[], Any]
    tries_left: int
    outcome: Future[Any] = field(default_factory=Future)


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_SECONDS)
    os._exit(1)


def _start_worker(parent: int, setups: Sequence[_Setup]) -> None:
    """A worker outlasts Ctrl-C, since its parent may have work to finish, but never outlasts its parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=(parent,), daemon=True).start()
    for setup in setups:
        setup()


class _Worker:
    """One process, which starts with its first job and does its jobs in turn.

    It has an executor to itself, because a death fails every job of the executor that it happens in.
    """

    def __init__(self, setup: _Setup) -> None:
        self.job_count = self.restarts = 0
        self.is_restarting = False
        self._setup = setup
        self._executor: Any = None
        self._lock = threading.RLock()

    def submit(self, job: _Job) -> None:
        with self._lock:
            try:
                executor = self._executor = self._executor or self._new_executor()
                running = executor.submit(job.work)
            except BrokenExecutor:  # It died while it was idle.
                self._note_death()
                self.submit(job)
            except Exception as error:  # No process could be started.
                job.outcome.set_exception(error)
            else:
                self.job_count += 1
                running.add_done_callback(partial(self._settle, job, executor))

    def close(self) -> None:
        with self._lock:
            executor, self._executor = self._executor, None
        if executor:
            executor.shutdown(kill_workers=True)

    def _new_executor(self) -> Executor:
        from joblib.externals.loky import ProcessPoolExecutor

        setups = [*_shared_setups(), self._setup]
        return ProcessPoolExecutor(1, initializer=_start_worker, initargs=(os.getpid(), setups))

    def _note_death(self) -> None:
        log.warning("A worker process died. Another takes its place.")
        self._executor, self.is_restarting = None, True
        self.restarts += 1

    def _settle(self, job: _Job, executor: Executor, done: Future[Any]) -> None:
        error = done.exception()
        has_died = isinstance(error, BrokenExecutor)
        with self._lock:
            self.job_count -= 1
            if has_died and executor is self._executor:
                # Jobs fail in their order, so the first to do so is the one that was running.
                job.tries_left -= 1
                self._note_death()
            if has_died and job.tries_left:
                self.submit(job)
                return
            self.is_restarting = False
        if has_died:
            job.outcome.set_exception(WorkerDied(str(error)))
        elif error:
            job.outcome.set_exception(error)
        else:
            job.outcome.set_result(done.result())


class Pool:
    """Up to `size` processes, each of which runs `setup` first. One starts only when the others are busy.

    When a worker dies, a new one takes over its jobs. The job that it was running is started `tries` times
    in all, and then fails with `WorkerDied`. No other job is affected.
    """

    def __init__(self, size: int, setup: _Setup, tries: int) -> None:
        self._workers, self._tries = [_Worker(setup) for _ in range(size)], tries
        self._choosing = threading.Lock()

    @property
    def is_restarting(self) -> bool:
        return any(worker.is_restarting for worker in self._workers)

    @property
    def restarts(self) -> int:
        return sum(worker.restarts for worker in self._workers)

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Give a job to the worker that has the fewest. It cannot be cancelled."""
        job = _Job(partial(work, *arguments), self._tries)
        job.outcome.set_running_or_notify_cancel()
        with self._choosing:
            min(self._workers, key=lambda worker: (worker.is_restarting, worker.job_count)).submit(job)
        return job.outcome

    def close(self) -> None:
        """End the processes at once, with any jobs that they have."""
        for worker in self._workers:
            worker.close()
