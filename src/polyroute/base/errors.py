"""The error for mistakes that a user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """The commands print this message, which names the fix, and exit without a traceback."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(known)
    # A group that all the names share, such as `strategy.`, would make any two of them look alike.
    group = f"{name.partition('.')[0]}."
    if not all(each.startswith(group) for each in names):
        group = ""
    close = get_close_matches(name.removeprefix(group), [each.removeprefix(group) for each in names], n=1)
    return f"Did you mean '{group}{close[0]}'?" if close else f"Choose from: {', '.join(names)}."
