"""Whether two formulas are equal, by math-verify, within a time limit that holds on any thread.

math-verify's own limit is a signal, which only the main thread can take, and which cannot stop a long
calculation in C. So this module also runs as a worker process, which ends itself when its time is up.
"""

import atexit
import faulthandler
import json
import logging
import os
import subprocess
import sys
import threading
from functools import lru_cache
from importlib.util import find_spec

from polyroute.base.errors import UserError

log = logging.getLogger(__name__)

TIME_LIMIT_SECONDS = 5.0


class _Worker:
    """The process that compares formulas. It starts on first use, and again after it ran out of time."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """A forked process must not share its parent's worker."""
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def compare(self, gold: str, answer: str) -> bool:
        with self._lock:
            process = self._process = self._process or self._start()
            assert process.stdin and process.stdout
            try:
                print(json.dumps([gold, answer, TIME_LIMIT_SECONDS]), file=process.stdin, flush=True)
                verdict = process.stdout.readline()
            except BaseException:  # After an interrupt, its verdict would be taken for the next pair's.
                self.stop()
                raise
            if verdict:
                return bool(json.loads(verdict))
            self.stop()
        log.warning(f"{gold[:60]!r} and {answer[:60]!r} could not be compared in time, and count as unequal.")
        return False

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()

    @staticmethod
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


_worker = _Worker()
atexit.register(_worker.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_worker.forget)


@lru_cache(maxsize=100_000)
def are_equivalent(gold: str, answer: str) -> bool:
    """Whether two LaTeX formulas are equal. The order matters: `x = 2` answers `2`, and not the reverse."""
    return _worker.compare(gold, answer)


def serve() -> None:
    """The worker: says that it is ready, then answers each line of standard input with a verdict."""
    from math_verify import LatexExtractionConfig, parse, verify

    @lru_cache(maxsize=4096)
    def parsed(formula: str) -> list[object]:
        # Only the formula as a whole: otherwise math-verify takes a number from one that it cannot parse.
        whole = [LatexExtractionConfig(try_extract_without_anchor=False, boxed_match_priority=0)]
        return parse(f"\\boxed{{{formula}}}", whole, extraction_mode="first_match", parsing_timeout=None)

    verdicts = sys.stdout
    with open(os.devnull, "w") as sys.stdout:  # noqa: PTH123
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
        verify(parsed(r"\frac{x}{2}"), parsed("0.5x"), timeout_seconds=None)  # The first call is slow.
        print("ready", file=verdicts, flush=True)
        for line in sys.stdin:
            gold, answer, seconds = json.loads(line)
            faulthandler.dump_traceback_later(seconds, exit=True)
            is_equal = verify(parsed(gold), parsed(answer), timeout_seconds=None)
            faulthandler.cancel_dump_traceback_later()
            print(json.dumps(bool(is_equal)), file=verdicts, flush=True)
