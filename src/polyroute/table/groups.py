"""Which questions are copies or translations of each other. They share a fold, and are resampled together."""

import unicodedata
from collections.abc import Iterable, Sequence

import orjson

from polyroute.base.components import digest
from polyroute.records import Example, Question


def _fingerprint(text: str, options: Iterable[str], context: str | None, turns: Iterable[str] = ()) -> str:
    """Return a digest that ignores case, spacing, final punctuation and the order of the options."""

    def plain(part: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", part).casefold().split()).rstrip(" .?!。؟")

    return digest([plain(text), sorted(map(plain, options)), plain(context or ""), list(turns)])


def _earlier_turns(question: Question) -> list[str]:
    """Return what was said before the question, since "yes" means something else in every conversation."""
    messages = orjson.loads(question.request)["messages"][:-1] if question.request else []
    return [str(each.get("content")) for each in messages if each.get("role") in ("user", "assistant")]


def identities(example: Example) -> tuple[str, ...]:
    """Return fingerprints of the whole question, and of its English version if that is whole too."""
    question, english = example.question, example.reference
    own = _fingerprint(question.text, question.options, question.context, _earlier_turns(question))
    has_options = bool(english.options_en) == bool(question.options)
    has_context = bool(english.context_en) == bool(question.context)
    if not (english.question_en and has_options and has_context):
        return (own,)
    return own, _fingerprint(english.question_en, english.options_en, english.context_en)


def groups_of(ids: Sequence[str], identities: Sequence[Iterable[str]]) -> list[str]:
    """Return each question's group, which is named by its lowest id.

    Questions that share an id or an identity are in one group.
    """
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet()
    first_with: dict[str, str] = {}
    for key, own in zip(ids, identities, strict=True):
        for identity in own:
            if (first := first_with.setdefault(identity, key)) != key:
                groups.add(key)
                groups.add(first)
                groups.merge(key, first)
    names: dict[str, str] = {}
    for members in groups.subsets():
        names |= dict.fromkeys(members, min(members))
    return [names.get(key, key) for key in ids]
