"""Where the proxies of a project keep what they share: spending, audits and routed turns."""

from pathlib import Path

from polyroute.budget import IN_MEMORY, sqlite_url

FILE = "state.db"


def state_url(state: str | None, root: Path | None) -> str:
    """The URL of `state=`, else of a SQLite file in the project. Without a project, nothing is kept."""
    return state or (sqlite_url(root / FILE) if root else IN_MEMORY)
