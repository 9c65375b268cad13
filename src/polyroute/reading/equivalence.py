"""Whether two formulas are equal, by math-verify, within a time limit that holds on any thread.

math-verify's own limit is a signal, which only the main thread can take, and which cannot stop a long
calculation in C. So this module also runs as a worker process, which can be ended.
"""

import atexit
import faulthandler
import json
import logging
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from polyroute.base.errors import UserError

log = logging.getLogger(__name__)

TIME_LIMIT_SECONDS = 5.0
# The share of that limit for a formula that was in a pair that ran out of time. Most pairs take far less.
_SUSPECTS_SHARE = 0.05
_MAX_SUSPECTS = 10_000
_MAX_WORKERS = 4
# After this many times its limit on the clock, a worker that no signal reached ends itself.
_LAST_RESORT = 4
# A formula with a decimal point may be rounded, by this share of its value at most.
_ROUNDING = 0.02


def _start() -> subprocess.Popen[str]:
    if find_spec("math_verify") is None:
        raise UserError('The task `math` needs math-verify: pip install "math-verify[antlr4_9_3]"')
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert process.stdout
    if not process.stdout.readline():
        raise UserError(f"math-verify did not start: {process.communicate()[1].strip()[-300:]}")
    return process


def _stop(process: subprocess.Popen[str]) -> None:
    process.kill()
    process.communicate()


class _Workers:
    """The processes that compare formulas. One starts when all are busy, so a slow pair holds up no other."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """A forked process must not share its parent's workers."""
        self._places = threading.Semaphore(_MAX_WORKERS)
        self._idle: queue.LifoQueue[subprocess.Popen[str]] = queue.LifoQueue()

    def compare(self, gold: str, answer: str, seconds: float) -> bool | None:
        """None if the time ran out."""
        with self._places:
            try:
                process = self._idle.get_nowait()
            except queue.Empty:
                process = _start()
            assert process.stdin and process.stdout
            verdict = ""
            try:
                with suppress(BrokenPipeError):
                    print(json.dumps([gold, answer, seconds]), file=process.stdin, flush=True)
                    verdict = process.stdout.readline()
            finally:  # After an interrupt, its verdict would be taken for the next pair's.
                if verdict:
                    self._idle.put(process)
                else:
                    _stop(process)
        return json.loads(verdict or "null")

    def stop(self) -> None:
        while not self._idle.empty():
            _stop(self._idle.get())


_workers = _Workers()
_suspects: set[str] = set()
atexit.register(_workers.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.forget)


@lru_cache(maxsize=100_000)
def are_equivalent(gold: str, answer: str) -> bool:
    """Whether two LaTeX formulas are equal. The order matters: `x = 2` answers `2`, and not the reverse.

    A slow formula costs the full time limit once, however many others it is compared with.
    """
    share = 1 if _suspects.isdisjoint((gold, answer)) else _SUSPECTS_SHARE
    verdict = _workers.compare(gold, answer, share * TIME_LIMIT_SECONDS)
    if verdict is None:
        log.warning(f"{gold[:60]!r} and {answer[:60]!r} could not be compared in time, and count as unequal.")
        if len(_suspects) > _MAX_SUSPECTS:
            _suspects.clear()
        if share == 1:
            _suspects.update((gold, answer))
    return bool(verdict)


class _OutOfTime(BaseException):
    """math-verify would take an ordinary exception for a formula that it cannot read."""


def _give_up(signal_number: int, frame: object) -> None:
    raise _OutOfTime


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Counts processor time, so that a busy machine gives the same verdicts. Windows has no such timer."""
    faulthandler.dump_traceback_later(max(TIME_LIMIT_SECONDS, _LAST_RESORT * seconds), exit=True)
    if sys.platform != "win32":
        signal.signal(signal.SIGPROF, _give_up)
        signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.cancel_dump_traceback_later()


def _differ_in_value(gold: Any, answer: Any) -> bool:
    """Whether two numbers differ. math-verify takes all tiny ones for equal, as it rounds to fixed places."""
    from sympy import Eq, Expr, Float, UnevaluatedExpr

    first, second = (each.rhs if isinstance(each, Eq) else each for each in (gold, answer))
    # A percentage is left unevaluated, and equals its own number too.
    if not all(
        isinstance(each, Expr) and each.is_number and not each.has(UnevaluatedExpr)
        for each in (first, second)
    ):
        return False
    with suppress(TypeError, ArithmeticError):
        gap, size = abs((first - second).evalf(30)), abs(first.evalf(30))
        is_rounded = first.has(Float) or second.has(Float)
        return bool(gap.is_comparable and gap > size * (_ROUNDING if is_rounded else 1e-60))
    return False


def serve() -> None:
    """A worker: says that it is ready, then answers each line of standard input with a verdict."""
    from math_verify import LatexExtractionConfig, parse, verify

    @lru_cache(maxsize=4096)
    def parsed(formula: str) -> list[object]:
        # Only the formula as a whole: otherwise math-verify takes a number from one that it cannot parse.
        whole = [LatexExtractionConfig(try_extract_without_anchor=False, boxed_match_priority=0)]
        return parse(f"\\boxed{{{formula}}}", whole, extraction_mode="first_match", parsing_timeout=None)

    def compare(gold: str, answer: str) -> bool:
        is_equal = verify(parsed(gold), parsed(answer), timeout_seconds=None)
        return bool(is_equal) and not _differ_in_value(parsed(gold)[0], parsed(answer)[0])

    verdicts = sys.stdout
    with open(os.devnull, "w") as sys.stdout:  # noqa: PTH123
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
        compare(r"\frac{x}{2}", "0.5x")  # The first call is slow.
        print("ready", file=verdicts, flush=True)
        for line in sys.stdin:
            gold, answer, seconds = json.loads(line)
            verdict = None
            with suppress(_OutOfTime), _time_limit(seconds):
                verdict = compare(gold, answer)
            print(json.dumps(verdict), file=verdicts, flush=True)
