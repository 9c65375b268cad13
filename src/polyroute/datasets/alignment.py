"""Which English row is a row's original, in a dataset whose ids are only positions."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from polyroute.base.containers import grouped
from polyroute.records import Example
from polyroute.tasks import get_task

# A row's English is trusted only if, this many rows to either side, at most one row contradicts its own.
_NEIGHBOURS = 6
_NUMBER = re.compile(r"\d+")


def has_positions_as_ids(examples: Sequence[Example]) -> bool:
    return all(example.id.isdecimal() for example in examples)


def in_english_order(examples: Sequence[Example], english: Mapping[str, Example]) -> list[Example]:
    """With the ids of the English rows, if the two order their subjects differently."""
    by_subject = grouped(english.values(), lambda example: example.question.subject)
    is_comparable = all(each.question.subject in by_subject for each in examples)
    pairs = ((each, english.get(each.id, each)) for each in examples)
    if not is_comparable or all(own.question.subject == other.question.subject for own, other in pairs):
        return list(examples)
    seen: Counter[str | None] = Counter()
    renumbered = []
    for example in examples:
        question = example.question
        originals, place = by_subject[question.subject], seen[question.subject]
        seen[question.subject] += 1
        key = originals[place].id if place < len(originals) else f"{question.language}/{example.id}"
        renumbered.append(replace(example, id=key))
    return renumbered


def _numbers(example: Example) -> set[int]:
    texts = (example.question.text, *example.question.options)
    return {int(digits[:20]) for text in texts for digits in _NUMBER.findall(text)}


def _contradicts(example: Example, english: Example) -> bool:
    """Whether two rows differ in a gold that translations share, or else in all of their several numbers."""
    if get_task(example.question.task).shares_gold and example.reference.answer:
        return example.reference.answer != english.reference.answer
    own, theirs = _numbers(example), _numbers(english)
    return len(own) > 1 and len(theirs) > 1 and own.isdisjoint(theirs)


def doubtful_ids(examples: Sequence[Example], english: Mapping[str, Example]) -> set[str]:
    """The rows that may be other questions than the English ones at their positions.

    A shifted row has the English gold by chance, so its neighbours count too. Where golds are in each
    language's own words, only the same number of rows shows that none has shifted.
    """
    joined = [example for example in examples if example.id in english]
    if len(examples) != len(english) and not all(get_task(each.question.task).shares_gold for each in joined):
        return {example.id for example in joined}
    contradictions = [_contradicts(example, english[example.id]) for example in joined]
    return {
        example.id
        for at, example in enumerate(joined)
        if contradictions[at] or sum(contradictions[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1]) > 1
    }
