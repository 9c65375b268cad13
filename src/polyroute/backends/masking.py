"""Hiding an API key in what a server sends back."""

import re

MASK = "***"


def _is_placeholder(key: str) -> bool:
    """Whether it is a word such as EMPTY, which local servers take, and which a reply may use on its own."""
    return len(key) < 8 or (key.isalpha() and len(key) < 12)


def _spellings(character: str) -> str:
    """A pattern for a character as itself, or escaped for JSON (to any usual depth), a URL or HTML."""
    code = ord(character)
    escaped = rf"(?i:\\{{1,8}}u{code:04x}|%(?:25)?{code:02x}|&#0*{code};|&#x0*{code:x};)"
    if character.isalnum():
        return f"(?:{character}|{escaped})"
    named = r"|&(?:amp|lt|gt|quot|apos);" if character in "&<>\"'" else ""
    return rf"(?:{escaped}{named}|\\{{0,8}}{re.escape(character)})"


class KeyMask:
    """Replaces a key, however it is escaped."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._pattern = None if _is_placeholder(key) else re.compile("".join(map(_spellings, key)))

    def __call__(self, text: str) -> str:
        if self._pattern is None or len(text) < len(self._key):
            return text
        may_be_escaped = "\\" in text or "%" in text or "&" in text
        return self._pattern.sub(MASK, text) if may_be_escaped else text.replace(self._key, MASK)

    def in_error(self, text: str) -> str:
        """Servers echo a key that they refuse. In an error, even a key that is a plain word is hidden."""
        return self(text).replace(self._key, MASK) if len(self._key) > 3 else text

    def in_bytes(self, data: bytes) -> bytes:
        """A key is ASCII, so Latin-1 finds it and leaves every other byte as it is."""
        return self(data.decode("latin-1")).encode("latin-1")
