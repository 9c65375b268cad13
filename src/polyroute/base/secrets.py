"""Keeping API keys out of what is saved."""

import os
import re
from functools import cache

_SECRET_NAME = r"(?:api[_-]?key|[_.-]token|secret|password|authorization)"
_SECRET_OVERRIDE = re.compile(
    rf"(?i:(?:{_SECRET_NAME}|\bkey|\btoken)['\"]?\s*[=:](?!\s))|://[^/\s]*@"
    r"|api_key_env=(?!(?:[A-Z_]{2}[A-Z0-9_]*|[a-z_]+)$)"
)


@cache
def _is_named_like_a_key(variable: str) -> bool:
    return bool(re.search(f"(?i)(?:{_SECRET_NAME}|_key)$", variable))


def secrets() -> list[str]:
    """The values of environment variables that are named like keys."""
    named = (os.environ[name].strip() for name in os.environ if _is_named_like_a_key(name))
    return [value for value in named if len(value) >= 12]


def holds_secret(override: str) -> bool:
    return bool(_SECRET_OVERRIDE.search(override)) or any(secret in override for secret in secrets())


def without_secrets(text: str) -> str:
    for secret in secrets():
        text = text.replace(secret, "***")
    return re.sub(r"(://[^:/@\s]*):\S*@", r"\1:***@", text)
