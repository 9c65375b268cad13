"""File operations that stay safe under a kill and between processes, and keep users' text private."""

import hashlib
import logging
import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)
_OWNER_ONLY = 0o077
# The umask that each open `private_files` found. The first is the caller's own.
_earlier_masks: list[int] = []
_masks_lock = threading.Lock()


@contextmanager
def private_files() -> Iterator[None]:
    """While this is open, other accounts cannot read any file or folder that the process creates.

    A umask also covers what Hydra, MLflow, SQLite and child processes write. A folder's default ACL takes its
    place, which is how a team shares a project. The last thread to leave puts the caller's umask back.
    """
    with _masks_lock:
        _earlier_masks.append(os.umask(_OWNER_ONLY))
    try:
        yield
    finally:
        with _masks_lock:
            os.umask(_earlier_masks.pop())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _fingerprint_of(file: Path, cache: Path) -> Path:
    with file.open("rb") as content:
        return cache / "written" / hashlib.file_digest(content, "sha256").hexdigest()


def note_written(file: Path, cache: Path) -> None:
    """Keep a fingerprint of a file that was written for a user, who may go on to edit it."""
    fingerprint = _fingerprint_of(file, cache)
    fingerprint.parent.mkdir(parents=True, exist_ok=True)
    fingerprint.touch()


def is_replaceable(path: Path, cache: Path) -> bool:
    """Whether nobody's work is lost with the file: it is missing, empty, or as `note_written` saw it."""
    return not (path.exists() and path.stat().st_size) or _fingerprint_of(path, cache).exists()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold `path` against other processes. The system releases the lock if this one dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{path}.lock")
    try:
        lock.acquire(timeout=2)
    except Timeout:
        log.info("Waiting for another process that is writing %s", path)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
