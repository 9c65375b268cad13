"""Splitting a log into uses: the jobs that an application gives its model, each with its own prompt."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from polyroute.base.components import digest
from polyroute.base.containers import grouped
from polyroute.base.errors import UserError, suggest
from polyroute.chat.messages import INSTRUCTION_ROLES, is_text, message_text
from polyroute.logs.templates import INSTRUCTION_WORDS, Request, Template, word_count
from polyroute.records import Question

# The use of the requests whose prompts are too rare to have their own.
OTHER = "other"
# A prompt needs a fiftieth of the log's requests to be a use, but never fewer or more than these.
_FEWEST_REQUESTS, _ENOUGH_REQUESTS, _SMALLEST_SHARE = 5, 20, 0.02
# Requests that share a prompt are still several uses if nearly all have one of a few further instructions.
_MOST_VARIANTS, _VARIANTS_SHARE = 8, 0.8
# A system prompt is told by this many sentences at each end.
_END_SENTENCES = 40
_SENTENCE_END = re.compile(r"(?<=[.!?:])\s+|(?<=[。！？：])|\s*\n\s*")
_CHANGES_DAILY = re.compile(
    r"\d+|\b(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|January|February|March|April|May|June|July|August"
    r"|September|October|November|December)\b"
)
# An instruction that opens a user's message, and is followed by what it applies to.
_LEAD = re.compile(r"[^\n:：]{1,300}?(?:[:：]|(?<=[.。])(?=\n))(?=\s*\S)")
_LEAD_WORDS = 3
_NAME_DIGITS = 4

# A sentence of a system prompt, with its position from the start or, if negative, from the end.
_Sentence = tuple[int, str]


@lru_cache(maxsize=256)
def _sentences(instructions: str) -> frozenset[_Sentence]:
    found = [_CHANGES_DAILY.sub("0", each) for each in _SENTENCE_END.split(instructions) if each] or [""]
    from_end = zip(range(-1, -_END_SENTENCES - 1, -1), reversed(found), strict=False)
    return frozenset([*enumerate(found[:_END_SENTENCES]), *from_end])


class _Member(NamedTuple):
    """What tells a request's use. `lead` is the instruction that opens its message, if any does."""

    position: int
    form: tuple[str | None, ...]
    lead: str
    sentences: frozenset[_Sentence]


class Group(NamedTuple):
    """The positions of the requests that have one prompt template. Those with rare prompts have no `key`."""

    key: str | None
    positions: list[int]

    def name(self, task: str | None) -> str:
        """A name that follows from the fixed parts, so that another log of the application gets it too."""
        return OTHER if self.key is None else f"{task or 'use'}-{self.key[:_NAME_DIGITS]}"


def _fixed(members: Sequence[_Member]) -> frozenset[_Sentence]:
    return frozenset.intersection(*{member.sentences for member in members})


def _are_few(counts: Sequence[int], total: int) -> bool:
    return 2 <= len(counts) <= _MOST_VARIANTS and sum(counts) >= _VARIANTS_SHARE * total


def _differ_in_a_word(sentences: Sequence[str]) -> bool:
    """Whether they are one sentence with a slot, as for the customer's name or plan."""
    words = [set(sentence.split()) for sentence in sentences]
    shared = set.intersection(*words)
    return all(len(each - shared) <= len(shared) for each in words)


def _telling_sentence(members: Sequence[_Member], fewest: int) -> _Sentence | None:
    """A sentence that some of the requests have because they are another use, if there is one."""
    fixed = dict(_fixed(members))
    counts = Counter(each for member in members for each in member.sentences if each[0] not in fixed)
    frequent = sorted(
        (each for each, count in counts.items() if count >= fewest),
        key=lambda each: (-counts[each], each[0] < 0, abs(each[0]), each[1]),
    )
    fixed_words = sum(map(word_count, set(fixed.values())))
    if not fixed_words:
        return next(iter(frequent), None)
    for position, variants in grouped(frequent, lambda each: each[0]).items():
        # What follows a heading such as "Passages:" is data, however often it repeats.
        before = [text for at, text in fixed.items() if at >= 0 and (at < position or position < 0)]
        is_data = any(text.endswith((":", "：", ">")) for text in before)
        are_few = _are_few([counts[each] for each in variants], len(members))
        is_either_or = are_few and len(variants) == 2
        if is_data or (not is_either_or and _differ_in_a_word([text for _, text in variants])):
            continue
        if fixed_words < INSTRUCTION_WORDS or are_few:
            return variants[0]
    return None


def _by_instructions(members: list[_Member], fewest: int) -> Iterator[list[_Member]]:
    waiting = [members]
    while waiting:
        group = waiting.pop()
        if (sentence := _telling_sentence(group, fewest)) is None:
            yield group
        else:
            waiting.append([member for member in group if sentence not in member.sentences])
            waiting.append([member for member in group if sentence in member.sentences])


def _lead(request: Request) -> str:
    found = _LEAD.match(request.message)
    return _CHANGES_DAILY.sub("0", found[0]) if found and word_count(found[0]) >= _LEAD_WORDS else ""


def _members(requests: Iterable[Request]) -> list[_Member]:
    """A member for each request. Equal sentences and equal sets of them are held once."""
    sentences: dict[_Sentence, _Sentence] = {}
    sets: dict[frozenset[_Sentence], frozenset[_Sentence]] = {}
    members = []
    for position, request in enumerate(requests):
        found = _sentences(request.instructions)
        if (known := sets.get(found)) is None:
            known = frozenset(sentences.setdefault(each, each) for each in found)
            sets[known] = known
        members.append(_Member(position, request.form, _lead(request), known))
    _sentences.cache_clear()
    return members


def _by_lead(members: list[_Member], fewest: int) -> dict[str, list[_Member]]:
    """The requests by the instruction that opens their message, if nearly all have one of a few."""
    by_lead = grouped(members, lambda member: member.lead)
    leads = {lead: own for lead, own in by_lead.items() if lead and len(own) >= fewest}
    if not _are_few([len(own) for own in leads.values()], len(members)):
        return {"": members}
    rest = [member for lead, own in by_lead.items() if lead not in leads for member in own]
    return leads | ({"": rest} if rest else {})


def split_uses(requests: Iterable[Request]) -> list[Group]:
    """The requests grouped by their tools, their schema and the fixed part of their prompt."""
    members = _members(requests)
    fewest = min(_ENOUGH_REQUESTS, max(_FEWEST_REQUESTS, round(_SMALLEST_SHARE * len(members))))
    fewest = min(fewest, len(members))
    forms = Counter(member.form for member in members)

    def form_of(member: _Member) -> tuple[object, ...]:
        """Tools or a schema that few requests have are a slot, which those requests share."""
        form = member.form
        return form if forms[form] >= fewest else tuple(each and "varies" for each in form)

    groups = []
    for form, same_form in grouped(members, form_of).items():
        for same_instructions in _by_instructions(same_form, fewest):
            for lead, own in _by_lead(same_instructions, fewest).items():
                fixed = sorted({text for _, text in _fixed(own)})
                is_a_use = len(own) >= fewest and (fixed or lead or any(form))
                key = digest([form, fixed, lead]) if is_a_use else None
                groups.append(Group(key, [member.position for member in own]))
    return groups


def request_of(question: Question) -> Request:
    """The request that asked a question. One without a logged request is a bare message."""
    plain = {"messages": [{"role": "user", "content": question.text}]}
    request = Request.of(orjson.loads(question.request) if question.request else plain)
    # The questions of a log share one copy of their system prompt.
    return request._replace(instructions=sys.intern(request.instructions))


def templates_of(requests: Sequence[Request]) -> list[Template]:
    """The prompt templates of some requests, each of which matches one of them."""
    return [Template.fit([requests[at] for at in group.positions]) for group in split_uses(requests)]


def matching_use(templates: Mapping[str, Sequence[Template]], request: Request) -> str | None:
    """The use that a request belongs to. Where several match, it is the one with the most fixed text."""
    fixed_words = {
        name: template.instructions.words + template.message.words
        for name, own in templates.items()
        for template in own
        if template.matches(request)
    }
    return max(fixed_words, key=fixed_words.__getitem__, default=None)


def use_names(questions: Sequence[Question]) -> list[str]:
    """Each logged question's use. Those that an earlier release stored without one get it here."""
    names = [question.use or "" for question in questions]
    if not (unnamed := [at for at, name in enumerate(names) if not name]):
        return names
    requests = list(map(request_of, questions))
    named = grouped((at for at, name in enumerate(names) if name), names.__getitem__)
    known = {name: templates_of([requests[at] for at in own]) for name, own in named.items()}
    for group in split_uses([requests[at] for at in unnamed]):
        own = [unnamed[at] for at in group.positions]
        [(task, _)] = Counter(questions[at].task for at in own).most_common(1)
        for at in own:
            names[at] = matching_use(known, requests[at]) or group.name(task)
    return names


def check_uses(wanted: Iterable[str], known: Iterable[str]) -> None:
    """Raise a `UserError` unless each name in `uses=` is that of a use."""
    names = sorted(set(known))
    for name in wanted:
        if name not in names:
            raise UserError(f"uses names {name}, which is no use of this log. {suggest(name, names)}")


def is_routable(body: Mapping[str, Any]) -> bool:
    """Whether a request is all text, ends in a user's message or a tool's result, and asks for one text."""
    messages = body["messages"]
    turns = [each for each in messages if each["role"] not in INSTRUCTION_ROLES]
    is_all_text = all(each["role"] == "assistant" or is_text(each) for each in messages)
    wants_one_text = body.get("n") in (None, 1) and body.get("modalities") in (None, [], ["text"])
    is_asking = bool(turns) and turns[-1]["role"] in ("user", "tool", "function")
    has_text = any(each["role"] == "user" and message_text(each).strip() for each in turns)
    return is_all_text and wants_one_text and is_asking and has_text and not body.get("audio")
