"""Whether two formulas are equal, by math-verify, within a time limit that holds on any thread.

math-verify's own limit is a signal, which only the main thread can take, and which cannot stop a long
calculation in C. So formulas are compared in worker processes, which can be ended.
"""

import atexit
import faulthandler
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any

from polyroute.base.extras import require
from polyroute.base.parallel import Pool, WorkerDied

log = logging.getLogger(__name__)

TIME_LIMIT_SECONDS = 5.0
_MAX_WORKERS = 4
# After this many times its limit on the clock, a worker that no signal reached ends itself.
_LAST_RESORT = 4
# A formula with a decimal point may be rounded, by this share of its value at most.
_ROUNDING = 0.02


@cache
def _pool(process_id: int) -> Pool:
    """The workers of a process. A forked one must not share its parent's."""
    require("math", "The task `math`")
    # A pair that ends its worker would end the next one too.
    pool = Pool(_MAX_WORKERS, _silence, tries=1)
    atexit.register(pool.close)
    return pool


@lru_cache(maxsize=100_000)
def are_equivalent(gold: str, answer: str) -> bool:
    """Whether two LaTeX formulas are equal. The order matters: `x = 2` answers `2`, and not the reverse."""
    verdict = None
    with suppress(WorkerDied):
        verdict = _pool(os.getpid()).submit(_compare_in_time, gold, answer, TIME_LIMIT_SECONDS).result()
    if verdict is None:
        log.warning(f"{gold[:60]!r} and {answer[:60]!r} could not be compared in time, and count as unequal.")
    return bool(verdict)


def _silence() -> None:
    """Discard a worker's output: math-verify complains of every formula that it cannot parse."""
    nothing = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(nothing, stream.fileno())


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


@lru_cache(maxsize=4096)
def _parsed(formula: str) -> list[object]:
    from math_verify import LatexExtractionConfig, parse

    # Only the formula as a whole: otherwise math-verify takes a number from one that it cannot parse.
    whole = [LatexExtractionConfig(try_extract_without_anchor=False, boxed_match_priority=0)]
    return parse(f"\\boxed{{{formula}}}", whole, extraction_mode="first_match", parsing_timeout=None)


def _compare(gold: str, answer: str) -> bool:
    from math_verify import verify

    is_equal = verify(_parsed(gold), _parsed(answer), timeout_seconds=None)
    return bool(is_equal) and not _differ_in_value(_parsed(gold)[0], _parsed(answer)[0])


@cache
def _warm_up() -> None:
    """A worker's first comparison is slow, which must not count against a pair's time."""
    _compare(r"\frac{x}{2}", "0.5x")


def _compare_in_time(gold: str, answer: str, seconds: float) -> bool | None:
    """A worker's job. Returns None if the time ran out."""
    _warm_up()
    with suppress(_OutOfTime), _time_limit(seconds):
        return _compare(gold, answer)
    return None
