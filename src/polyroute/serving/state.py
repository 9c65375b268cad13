"""Where the proxies of a project keep what they share: spending, audits and routed turns."""

import re
from pathlib import Path

from polyroute.budget import IN_MEMORY, sqlite_url

FILE = "state.db"
_PASSWORD = re.compile(r"(?P<user>[\w+]+://[^:/@]*):.*(?P<place>@[^@]*)")
# The URLs that were given with a password, by their form without it.
_with_password: dict[str, str] = {}


def set_password_aside(url: str) -> str:
    """A URL without its password, to be saved and shown. Only `state_url` puts the password back."""
    if not (parts := _PASSWORD.fullmatch(url)):
        return url
    _with_password[bare := parts["user"] + parts["place"]] = url
    return bare


def state_url(state: str | None, root: Path | None) -> str:
    """The URL of `state=`, else of a SQLite file in the project. Without a project, nothing is kept."""
    if state:
        return _with_password.get(state, state)
    return sqlite_url(root / FILE) if root else IN_MEMORY
