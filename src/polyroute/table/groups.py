"""Which questions are copies or translations of each other. They share a fold, and are resampled together."""

import unicodedata
from collections.abc import Iterable, Sequence

import orjson

from polyroute.base.components import digest
from polyroute.records import Example, Question


def _fingerprint(text: str, options: Iterable[str], context: str | None, turns: Iterable[str] = ()) -> str:
    """The same for questions that differ only in case, spacing, final punctuation or their options' order."""

    def plain(part: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", part).casefold().split()).rstrip(" .?!。؟")

    return digest([plain(text), sorted(map(plain, options)), plain(context or ""), list(turns)])


def _earlier_turns(question: Question) -> list[str]:
    """What was said before the question, since "yes" is another question in every conversation."""
    messages = orjson.loads(question.request)["messages"][:-1] if question.request else []
    return [str(each.get("content")) for each in messages if each.get("role") in ("user", "assistant")]


def identities(example: Example) -> tuple[str, ...]:
    """Fingerprints of the whole question, and of its English version if that is whole too."""
    question, english = example.question, example.reference
    own = _fingerprint(question.text, question.options, question.context, _earlier_turns(question))
    is_whole = bool(english.options_en) == bool(question.options) and bool(english.context_en) == bool(
        question.context
    )
    if not (english.question_en and is_whole):
        return (own,)
    return own, _fingerprint(english.question_en, english.options_en, english.context_en)


def groups_of(ids: Sequence[str], identities: Sequence[Iterable[str]]) -> list[str]:
    """Each question's group: those that share an id or an identity, named by the first of their ids."""
    leaders = {key: key for key in ids}

    def leader(key: str) -> str:
        while leaders[key] != key:
            leaders[key] = leaders[leaders[key]]
            key = leaders[key]
        return key

    first_with: dict[str, str] = {}
    for key, own in zip(ids, identities, strict=True):
        for identity in own:
            first, second = sorted((leader(key), leader(first_with.setdefault(identity, key))))
            leaders[second] = first
    return [leader(key) for key in ids]
