"""A prompt template as a log shows it: the parts that its requests share, and the slots where they vary.

A template holds hashes and lengths, and none of the text. `import` and the proxy both match by it.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

import orjson
import regex
from xxhash import xxh3_64_hexdigest

from polyroute.base.components import Component
from polyroute.chat.messages import INSTRUCTION_ROLES, message_text, system_prompt_of
from polyroute.records import canonical_request

# A number or a date, a character of a script without spaces, a word, white space, or any other character.
_TOKEN = regex.compile(
    r"\d+(?:[-/:.,T]\d+)*|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
    r"|[[\p{L}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+|\s+|.",
    regex.DOTALL | regex.V1,
)
_NUMERIC = re.compile(r"[\d\s:.,/TZ+-]*")
_DATE = re.compile(r"\d[-/:.]\d+[-/:.]\d|\d:\d\d")
# Between two slots, fixed text is found as runs of this many tokens, which is about three words.
_RUN_TOKENS = 5
# This many texts are always compared, so that what two of them share by chance is not taken for fixed.
_TEXTS_COMPARED = 30
# A part that took no more values than this, each on many requests, is a choice among them and no free slot.
_MOST_CHOICES, _REQUESTS_PER_CHOICE = 3, 5
# A slot may hold a somewhat longer text than any in the log.
_SLOT_GROWTH, _SLOT_SPARE_CHARS = 1.5, 10
# Fixed text of this many words is an instruction. People's own messages share shorter phrases by chance.
INSTRUCTION_WORDS = 8
# Fields that affect billing or caching, pick or add equally likely replies, or only cut a reply short.
_NO_BEARING = (
    *("messages", "seed", "n", "prompt_cache_key", "prompt_cache_retention", "service_tier"),
    *("stop", "max_tokens", "max_completion_tokens"),
)
_DEFAULTS = {"response_format": {"type": "text"}, "tool_choice": "auto", "logprobs": False}
_FORM_FIELDS = ("tools", "functions", "response_format")


def _hash(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="surrogatepass"))


def _common_length(sequences: Sequence[Any]) -> int:
    """The number of items with which all the sequences begin."""
    first, last = min(sequences), max(sequences)
    return next((at for at, item in enumerate(first) if item != last[at]), len(first))


def word_count(text: str) -> int:
    return sum(token[0].isalpha() for token in _TOKEN.findall(text))


class Request(NamedTuple):
    """A chat request in the parts that a template describes. `settings` has a hash of each field's value."""

    instructions: str
    turns: list[dict[str, Any]]
    settings: dict[str, str]

    @classmethod
    def of(cls, body: Mapping[str, Any]) -> Self:
        fields = {name: value for name, value in body.items() if name not in _NO_BEARING}
        settings = {
            name: _hash(orjson.dumps(value).decode())
            for name, value in orjson.loads(canonical_request(fields)).items()
            if value not in ([], {}, _DEFAULTS.get(name))
        }
        turns = [message for message in body["messages"] if message["role"] not in INSTRUCTION_ROLES]
        return cls(system_prompt_of(body["messages"]).strip(), turns, settings)

    @property
    def message(self) -> str:
        """The user's last message."""
        texts = (message_text(turn) for turn in reversed(self.turns) if turn["role"] == "user")
        return next(texts, "").strip()

    @property
    def form(self) -> tuple[str | None, ...]:
        """The hashes of its tools and its schema."""
        return tuple(map(self.settings.get, _FORM_FIELDS))

    def earlier_turns(self) -> Iterator[str]:
        """A hash of each turn before the last."""
        return (_hash(f"{turn['role']}:{message_text(turn)}") for turn in self.turns[:-1])


def _are_choices(values: Sequence[str]) -> bool:
    distinct = len(set(values))
    return distinct == 1 or distinct <= min(_MOST_CHOICES, len(values) / _REQUESTS_PER_CHOICE)


class Slot(Component):
    """A place where texts vary: among `choices`, if any, or else as freely as the other fields say."""

    choices: list[str] = []
    longest: int | None = None
    is_numeric: bool = False
    is_one_line: bool = False

    @classmethod
    def among(cls, values: Sequence[str]) -> Self:
        return cls(choices=sorted(set(map(_hash, values))), longest=max(map(len, values)))

    @classmethod
    def fit(cls, values: Sequence[str]) -> Self:
        distinct = set(values)
        is_date = len(distinct) > 1 and all(_DATE.search(value) for value in distinct)
        if _are_choices(values) and not is_date:
            return cls.among(values)
        return cls(
            longest=int(_SLOT_GROWTH * max(map(len, distinct))) + _SLOT_SPARE_CHARS,
            is_numeric=all(map(_NUMERIC.fullmatch, distinct)),
            is_one_line=not any("\n" in value for value in distinct),
        )

    def takes(self, value: str) -> bool:
        if self.longest is not None and len(value) > self.longest:
            return False
        if self.choices:
            return _hash(value) in self.choices
        if self.is_numeric and not _NUMERIC.fullmatch(value):
            return False
        return not (self.is_one_line and "\n" in value)


class Fixed(Component):
    """A text that never varied. `edges` are its first and last characters, by which it is found quickly."""

    length: int
    edges: str
    hash: str

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(length=len(text), edges=text[:1] + text[-1:], hash=_hash(text))

    def is_at(self, text: str, start: int) -> bool:
        return start >= 0 and _hash(text[start : start + self.length]) == self.hash

    def places(self, text: str, first: int, last: int) -> Iterator[int]:
        """Each position from `first` to `last` at which the text has it."""
        start = first - 1
        while (start := text.find(self.edges[0], start + 1, last + 1)) >= 0:
            if text.startswith(self.edges[1], start + self.length - 1) and self.is_at(text, start):
                yield start


def _shared_opening(texts: Sequence[str], step: int = 1) -> str:
    """The whole tokens with which all texts begin, or with a `step` of -1 those with which they end."""
    shared = _common_length([text[::step] for text in texts])
    # The next characters show whether the last token goes on.
    openings = {text[::step][: shared + 2][::step] for text in texts}
    tokens = [_TOKEN.findall(opening)[::step] for opening in openings]
    return "".join(tokens[0][: _common_length(tokens)][::step])


def _token_runs(tokens: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*(tokens[offset:] for offset in range(_RUN_TOKENS)), strict=False))


def _joined_runs(tokens: Sequence[str], shared: Counter[tuple[str, ...]]) -> list[str]:
    """The stretches of `tokens` that consist of shared runs."""
    spans: list[list[int]] = []
    for start, run in enumerate(_token_runs(tokens)):
        end = start + _RUN_TOKENS
        if run not in shared:
            continue
        if spans and spans[-1][1] == end - 1:
            spans[-1][1] = end
        else:
            spans.append([max(start, spans[-1][1]) if spans else start, end])
    return ["".join(tokens[start:end]) for start, end in spans]


def _between(text: str, parts: Sequence[str]) -> list[str]:
    """What the text has before, between and after the parts. It is cut short at a part that is missing."""
    values: list[str] = []
    for part in parts:
        value, found, text = text.partition(part)
        if not found:
            return values
        values.append(value)
    return [*values, text]


def _shared_parts(texts: Sequence[str]) -> list[str]:
    """The stretches that all texts have, equally often and in the same order."""
    tokens = _TOKEN.findall(texts[0])
    shared = Counter(_token_runs(tokens))
    parts = _joined_runs(tokens, shared)
    for number, text in enumerate(texts):
        if parts and (number < _TEXTS_COMPARED or len(_between(text, parts)) <= len(parts)):
            own = Counter(_token_runs(_TOKEN.findall(text)))
            shared = Counter({run: count for run, count in shared.items() if own[run] == count})
            parts = _joined_runs(tokens, shared)
    # A short stretch that recurs belongs to the items of a list, such as passages, whose number may vary.
    recurring = {run for run, count in shared.items() if count > 1}
    parts = [
        part
        for part in parts
        if word_count(part) >= INSTRUCTION_WORDS or recurring.isdisjoint(_token_runs(_TOKEN.findall(part)))
    ]
    for text in texts:
        while (found := len(_between(text, parts))) <= len(parts):
            del parts[found]
    return parts


def _is_instruction(part: str) -> bool:
    """Whether a text that all users' messages have is the application's, and no turn of phrase."""
    words = word_count(part)
    return words >= INSTRUCTION_WORDS or (words > 0 and any(mark in part for mark in ":：\n"))


class Pattern(Component):
    """Fixed texts with a slot between each two. The first and the last, at the ends, may be empty."""

    fixed: list[Fixed]
    slots: list[Slot]
    words: int

    @classmethod
    def fit(cls, texts: Sequence[str], is_users: bool = False) -> Self:
        """The narrowest pattern of the texts. In a user's message, a slot may hold anything."""
        distinct = list(dict.fromkeys(texts))
        opening = _shared_opening(distinct)
        ending = _shared_opening([text[len(opening) :] for text in distinct], step=-1)
        if is_users:
            opening, ending = (part if _is_instruction(part) else "" for part in (opening, ending))
        middles = {text: text[len(opening) : len(text) - len(ending)] for text in distinct}
        inner = _shared_parts(list(middles.values()))
        if is_users:
            inner = list(filter(_is_instruction, inner))
        parts = [opening, *inner, ending]
        words = sum(map(word_count, parts))
        if is_users:
            slots = [Slot()] * (len(inner) + 1)
        else:
            # Without an instruction to tell them by, only the very texts of the log are known to belong.
            fit = Slot.fit if words >= _RUN_TOKENS - 2 else Slot.among
            values = [_between(middles[text], inner) for text in texts]
            slots = [fit(column) for column in zip(*values, strict=True)]
        return cls(fixed=list(map(Fixed.of, parts)), slots=slots, words=words)

    def matches(self, text: str) -> bool:
        opening, *inner, ending = self.fixed
        last = len(text) - ending.length
        if last < opening.length or not (opening.is_at(text, 0) and ending.is_at(text, last)):
            return False
        starts = [opening.length]
        for slot, part in zip(self.slots, inner, strict=False):
            if not starts:
                return False
            latest = last - part.length
            if slot.longest is not None:
                latest = min(latest, starts[-1] + slot.longest)
            ends = (
                place + part.length
                for place in part.places(text, starts[0], max(latest, 0))
                if any(start <= place and slot.takes(text[start:place]) for start in starts)
            )
            # Where slots may hold anything, the earliest place leaves the most room for the rest.
            starts = list(islice(ends, 1 if slot.longest is None else None))
        return any(start <= last and self.slots[-1].takes(text[start:last]) for start in starts)


class Template(Component):
    """What the requests of one prompt template have in common.

    `settings` has the hashes of the values that each field took, with "" for its absence, or None where it
    varied freely. `examples` are the opening turns that every request has, and `roles` are those of the turns
    between these and the last.
    """

    instructions: Pattern
    message: Pattern
    settings: dict[str, list[str] | None]
    examples: list[str]
    roles: list[str]

    @classmethod
    def fit(cls, requests: Sequence[Request]) -> Self:
        settings = {}
        for name in sorted({name for request in requests for name in request.settings}):
            values = [request.settings.get(name, "") for request in requests]
            is_free = len(set(values)) > max(_MOST_CHOICES, len(values) / (4 * _REQUESTS_PER_CHOICE))
            settings[name] = None if is_free else sorted(set(values))
        histories = [list(request.earlier_turns()) for request in requests]
        examples = histories[0][: _common_length(histories)]
        return cls(
            instructions=Pattern.fit([request.instructions for request in requests]),
            message=Pattern.fit([request.message for request in requests], is_users=True),
            settings=settings,
            examples=examples,
            roles=sorted(
                {turn["role"] for request in requests for turn in request.turns[len(examples) : -1]}
            ),
        )

    @property
    def is_telling(self) -> bool:
        """Whether it has a prompt, tools or a schema. A bare message could be about anything."""
        has_instructions = self.instructions.words or self.instructions.slots[0].longest
        has_form = any(name in self.settings for name in _FORM_FIELDS)
        return bool(has_instructions or self.message.words or self.examples or has_form)

    def matches(self, request: Request) -> bool:
        for name in self.settings.keys() | request.settings.keys():
            values = self.settings.get(name, [""])
            if values is not None and request.settings.get(name, "") not in values:
                return False
        opening = [turn for turn, _ in zip(request.earlier_turns(), self.examples, strict=False)]
        return (
            opening == self.examples
            and all(turn["role"] in self.roles for turn in request.turns[len(opening) : -1])
            and self.instructions.matches(request.instructions)
            and self.message.matches(request.message)
        )
