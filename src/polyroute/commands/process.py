"""How a command behaves as a process: its signals, and what it prints."""

import asyncio
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from types import FrameType
from typing import Any, TextIO, cast

from polyroute.base.terminal import printable

_HYDRAS_LINE = "Error executing job with overrides:"
_CURSOR_UP = "\x1b[A"
_shown: set[str] = set()


def show_error(message: str) -> None:
    """Once, although a job and then its launcher both report it."""
    if (text := message.strip()) not in _shown:
        _shown.add(text)
        print(f"Error: {text}", file=sys.stderr)


@dataclass
class Interruption:
    """The signal that stopped a command."""

    signal: int = signal.SIGINT

    @property
    def exit_code(self) -> int:
        return 128 + self.signal


def _stop() -> None:
    raise KeyboardInterrupt


@contextmanager
def terminating_like_ctrl_c() -> Iterator[Interruption]:
    """SIGTERM takes the way out that Ctrl-C does, on which runs and files are closed."""
    interruption = Interruption()

    def interrupt(number: int, frame: FrameType | None) -> None:
        interruption.signal = number
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            raise KeyboardInterrupt from None
        loop.call_soon_threadsafe(_stop)  # Between its tasks' steps, so no reply in hand is dropped.

    is_ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if is_ours:
        signal.signal(signal.SIGTERM, interrupt)
    try:
        yield interruption
    finally:
        if is_ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


class _Printable:
    """A stream that spells out control characters, but for those by which a progress bar redraws itself."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if not text.replace(_CURSOR_UP, ""):
            return self._stream.write(text)
        line = text.removeprefix("\r")
        self._stream.write(text.removesuffix(line) + printable(line))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def printing_only_text() -> Iterator[None]:
    """No text of a user's or a model's can then send a command to the terminal."""
    with (
        redirect_stdout(cast(TextIO, _Printable(sys.stdout))),
        redirect_stderr(cast(TextIO, _Printable(sys.stderr))),
    ):
        yield


class _Withholding:
    """A stream that keeps back Hydra's line about a failed job, and passes on the rest."""

    def __init__(self, stream: TextIO, withheld: list[str]) -> None:
        self._stream, self._withheld = stream, withheld

    def write(self, text: str) -> int:
        if not text.startswith(_HYDRAS_LINE):
            return self._stream.write(text)
        self._withheld.append(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def withholding_hydras_line(withheld: list[str]) -> Iterator[None]:
    """Hydra has no switch for that line. It helps before a traceback, and is noise after a message."""
    with redirect_stderr(cast(TextIO, _Withholding(sys.stderr, withheld))):
        yield
