"""Which questions a user's files hold now, so that removed and reworded ones are no longer used."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import orjson

from polyroute.base.components import digest
from polyroute.base.containers import grouped
from polyroute.base.errors import UserError
from polyroute.base.files import replacing
from polyroute.records import Example
from polyroute.store.lines import question_key

FILE = "questions.json"
# The source of questions that were stored before any file was listed.
_UNLISTED = ""


def _entries(examples: Iterable[Example]) -> set[str]:
    """Each question as `LANGUAGE TEXT KEY`, with fingerprints of its text alone and with its id."""
    return {f"{e.question.language} {digest(e.question.asked)} {question_key(e)}" for e in examples}


def _texts(entries: Iterable[str]) -> set[str]:
    return {entry.rpartition(" ")[0] for entry in entries}


def _superseded(listed: set[str], texts: set[str]) -> set[str]:
    """The entries of each language of which `texts` holds more than half."""
    by_language = grouped(listed, lambda entry: entry.partition(" ")[0])
    mostly_held = (own for own in by_language.values() if 2 * len(_texts(own) & texts) > len(_texts(own)))
    return set().union(*mostly_held)


@dataclass(frozen=True)
class Listing:
    """The questions of each file that a dataset was generated from, and those that none of them still has.

    A file replaces its own last listing. It also replaces a language of another file when it holds more than
    half of its questions, as an edited copy does. Otherwise it adds to the dataset, as a small trial does.
    """

    sources: dict[str, set[str]] = field(default_factory=dict)
    retired: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE
        if not path.exists():
            return cls()
        try:
            content = orjson.loads(path.read_bytes())
            sources = {name: set(entries) for name, entries in content["sources"].items()}
            return cls(sources, set(content["retired"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise UserError(
                f"{path} is damaged. Delete it and run generate again, which buys nothing twice."
            ) from None

    def write(self, folder: Path) -> None:
        with replacing(folder / FILE) as scratch:
            scratch.write_bytes(orjson.dumps(vars(self), default=sorted))

    def updated(
        self, source: str, examples: Iterable[Example], stored: Callable[[], Iterable[Example]]
    ) -> Self:
        """The listing once `source` holds `examples`. `stored` is read only if no file is listed yet."""
        entries = _entries(examples)
        texts = _texts(entries)
        kept, replaced = {}, set(self.retired)
        for name, listed in (self.sources or {_UNLISTED: _entries(stored())}).items():
            gone = listed if name == source else _superseded(listed, texts)
            replaced |= gone
            if left := listed - gone:
                kept[name] = left
        return type(self)({**kept, source: entries}, replaced.difference(entries, *kept.values()))

    def retired_keys(self, language: str) -> frozenset[str]:
        return frozenset(
            entry.rpartition(" ")[2] for entry in self.retired if entry.startswith(f"{language} ")
        )
