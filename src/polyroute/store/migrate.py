"""What earlier releases stored, in today's terms. No other module knows an older format of the store.

A file of format 1 is read through a copy in today's format, which lies in the folder `.migrated` beside it.
The old file is never changed and stays the source: without it the copy is ignored, and a deleted or outdated
copy is made again. A copy appears whole or not at all, and always has the same content, so a kill or a second
process does no harm. Where the store cannot be written to, the copy is a temporary file.
"""

import glob
import logging
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson

from polyroute.base.components import digest
from polyroute.base.files import replacing
from polyroute.chat.calls import USAGE_FIELDS, Call, Reply
from polyroute.chat.thinking import split_thinking
from polyroute.records import Question, Response
from polyroute.store import lines
from polyroute.store.header import Header, header_line, wording_id
from polyroute.store.lines import DamagedLine, ResponseLine

log = logging.getLogger(__name__)
FOLDER = ".migrated"
_FORMAT_1_TASKS = {"choice", "number", "span"}
# The fingerprints of the instructions that earlier releases shipped, in English and in each language's file.
_RETIRED_TEXTS = frozenset(
    """
    014ee098f2 0639721469 0bf769f414 0c58845636 0cb218c410 0d4507b907 0d4ff56c8c 0ea4e7ba39 11aba38cb4
    1377015590 15f73f250a 172cc76182 1e6d556f23 2782469656 2c69c7833f 2d11188762 2da81b328c 2f2cb6f735
    314fa5cb02 315741f538 328ed1d0a0 338967807b 339d26f865 356d0d0642 38b5189ac7 3a53783068 3bf1adda3a
    3fff6377f9 405de09301 43bd675f35 4642d15945 473e26aae6 47a10f10b1 4bd9cbfc4c 4c56ab051c 4d6b82c108
    4f373734a9 5447cc380a 5a1bcd9a3f 5dbea40130 610e57c22a 62a5c408fd 676b741b54 6966292e91 6a07be7c58
    6f0c79b13c 75237990b0 76d8b7bd70 79797145e6 7a8b13ca2e 7b48c93e53 7c05397d97 7e81c36417 83ca76cd65
    8469848569 87cd9b77d3 913cfc8be7 9173e0804a 944a9c2479 96d5681cd6 a0d477c1e2 a1f1af7b18 a22f629f85
    a35434cf1a ab6d6ae715 b09de36da5 b22412b267 bc177296ad bd358a57b3 bdd0bf63cb c050f67a11 c5d8d74c29
    c83c65666e c8b49cdd19 c9e466bcf6 cca7e5fa26 cd57dba351 d0057a80a0 d09ae7db42 d172c665e7 d238eea775
    d88cc9415a d93e1cab87 da7bb4dd87 df2e37030c e2b838a6c2 e48f2e93a5 e98ebf9fb7 e9fa0555e2 edb8bd7f65
    ee2fe9a99d ef582da52d f01d764d4b f163e2d59b f5ca49711a f619c06b0f f6658f05ee fbb0002d3f fddef45f49
    """.split()  # noqa: SIM905
)


def is_retired_text(text: str) -> bool:
    """Whether an earlier release shipped this piece of a prompt template, which has since been replaced."""
    return digest(text)[:10] in _RETIRED_TEXTS


def asks_for_reasoning(instruction: str) -> bool:
    """The value of `strategy.reasoning` for a user's instruction that was stored or configured without it."""
    return any(mark in instruction for mark in ("Reasoning:", "step by step", "thinking briefly"))


def unfinished_step_key(call: Call) -> str | None:
    """The key under which a migrated file holds this call, if it was the first step of a failed response.

    Format 1 kept only a fingerprint of such a call's prompt, so its real key is not known.
    """
    return _step_key(digest(call.text)) if call == Call.of(call.text) else None


def _step_key(prompt_fingerprint: str) -> str:
    return prompt_fingerprint.rjust(lines.KEY_LENGTH, "0")


def migrated(path: Path, header: Header, may_write: bool) -> Path:
    """The path of a format 1 file's copy in today's format, which is made if it is missing."""
    stat = path.stat()
    name = f"{path.stem}.from-v1-{digest([stat.st_size, str(stat.st_mtime_ns)])[:10]}.jsonl"
    beside = path.parent / FOLDER / name
    if beside.exists():
        return beside
    temporary = Path(_temporary_folder().name, digest(os.fsencode(path.resolve()).hex()), name)
    if temporary.exists():
        return temporary
    if may_write:
        with suppress(OSError):  # The store is read-only, or its disk is full.
            _write_copy(path, header, beside)
            return beside
    _write_copy(path, header, temporary)
    return temporary


@cache
def _temporary_folder() -> TemporaryDirectory[str]:
    """A folder that is deleted when the process ends."""
    return TemporaryDirectory(prefix="polyroute-")


@cache
def _announce() -> None:
    log.info("Reading store files of format 1 through copies in today's format. The files stay as they are.")


def _write_copy(path: Path, header: Header, copy: Path) -> None:
    _announce()
    if (marker := path.with_suffix(".used")).exists():
        with replacing(copy.with_suffix(".used")) as scratch:
            shutil.copyfile(marker, scratch)
    with replacing(copy) as scratch, scratch.open("wb") as file:
        file.write(header_line(_with_wording(header, path), created=0.0))
        file.writelines(_Conversion(header).lines_of(path))
        file.flush()
        os.fsync(file.fileno())
    for other in copy.parent.glob(f"{glob.escape(path.stem)}.from-v1-*"):
        if other.stem != copy.stem:
            other.unlink(missing_ok=True)


def _with_wording(header: Header, path: Path) -> Header:
    """The header with the `wording` that it lacks. The first question shows which task's line was used."""
    if header.prompt is None:
        return header
    responses = (line for _, line in lines.read_lines(path, warn=False) if isinstance(line, ResponseLine))
    task = next((line.example.question.task for line in responses), "")
    return replace(header, wording=wording_id(header.prompt, header.language, _FORMAT_1_TASKS - {task}))


def _json_line(data: dict[str, Any]) -> bytes:
    return orjson.dumps(data, option=orjson.OPT_APPEND_NEWLINE)


class _Conversion:
    """Turns the lines of one file of format 1 into today's.

    Format 1 had no calls. A line held a whole response, after a `step` line for each call before its last.
    """

    def __init__(self, header: Header) -> None:
        self._header = header
        # By question id, and then by the fingerprint of the step's prompt.
        self._steps: dict[str, dict[str, Response]] = defaultdict(dict)
        self._written_steps: set[tuple[str, str]] = set()
        self._answered: set[str] = set()
        self._written_replies: dict[str, Reply] = {}

    def lines_of(self, path: Path) -> Iterator[bytes]:
        with path.open("rb") as file:
            file.readline()
            for raw in file:
                try:
                    yield from self._converted(raw)
                except DamagedLine:
                    # It stays, so that reading reports it. A torn last line is normal after a kill.
                    if raw.endswith(b"\n"):
                        yield raw
        yield from self._leftover_steps()

    def _converted(self, raw: bytes) -> Iterator[bytes]:
        data = lines.json_object(raw)
        if "step" in data:
            question_id, prompt = lines.text_at(data, "id"), lines.text_at(data, "prompt")
            step = lines.response_at(data, "step")
            self._steps[question_id][prompt] = replace(step, cost_is_computed=True)
        elif isinstance(line := lines.parse_line(raw), ResponseLine):
            yield from self._response_lines(line)
        else:
            yield _json_line(data)

    def _response_lines(self, line: ResponseLine) -> Iterator[bytes]:
        example, response, settings = line.example, line.response(()), self._header.settings
        self._answered.add(example.id)
        if settings is None:
            yield _json_line(lines.response_data(example, response, ()))
            return
        response = replace(response, cost_is_computed=True)
        calls = [(call.key(settings), call, reply) for call, reply in self._calls(line, response)]
        # A key stands for one reply. A second question with the same prompt keeps its own, without calls.
        if any(self._written_replies.get(key, reply) != reply for key, _, reply in calls):
            calls = []
        for key, call, reply in calls:
            self._written_steps.add((example.id, digest(call.text)))
            if key not in self._written_replies:
                self._written_replies[key] = reply
                yield _json_line(lines.call_data(key, call, reply, reused=False))
        yield _json_line(lines.response_data(example, response, [(key, reply) for key, _, reply in calls]))

    def _calls(self, line: ResponseLine, whole: Response) -> list[tuple[Call, Reply]]:
        """The calls that led to a response, each with its own usage. Empty if they cannot be known."""
        prompts = _prompts(self._header, line.example.question, whole.steps)
        stored_steps = self._steps[line.example.id]
        if len(prompts) != whole.calls or any(digest(prompt) not in stored_steps for prompt in prompts[:-1]):
            return []
        steps = [stored_steps[digest(prompt)] for prompt in prompts[:-1]]
        own_usage: dict[str, Any] = {}
        for name in USAGE_FIELDS:
            figures = [getattr(each, name) for each in (whole, *steps)]
            own_usage[name] = None if None in figures else figures[0] - sum(figures[1:])
        readings = [*steps, replace(whole, steps=(), **own_usage)]
        return [(Call.of(text), Reply(response=each)) for text, each in zip(prompts, readings, strict=True)]

    def _leftover_steps(self) -> Iterator[bytes]:
        """The steps that became no response's call. A question's response, if it has one, has their cost."""
        for question_id, steps in self._steps.items():
            for prompt, step in steps.items():
                if (question_id, prompt) not in self._written_steps:
                    reply, is_billed_elsewhere = Reply(response=step), question_id in self._answered
                    yield _json_line(lines.call_data(_step_key(prompt), Call(()), reply, is_billed_elsewhere))


def _prompts(header: Header, question: Question, steps: tuple[str, ...]) -> list[str]:
    """The prompts that format 1 sent for a question, which it did not store. Empty for a user's own class.

    This repeats the strategies as they were then, so it must not follow a change in today's.
    """
    spec = header.prompt or {}
    texts = spec.get("pinned", {}).get(header.language)
    if not texts or question.task not in _FORMAT_1_TASKS:
        return []
    kind = spec.get("_target_", "").removeprefix("polyroute.generation.strategies.")
    first_reply = split_thinking(steps[0])[1] if steps else ""
    if kind in ("Native", "Instructed"):
        return [_prompt(question, texts)]
    if kind == "SelfTranslate":
        passage = question.context if question.task == "span" else None
        source = _layout(replace(question, context=None) if passage else question, texts, label="")
        english = Question(first_reply or source, "en", question.task, context=passage)
        return [f"{texts['translation']}\n\n{source}", _prompt(english, texts)]
    if kind == "PromptRouting":
        decision = f"{texts['decision']}\n\n{_layout(question, texts, texts['question'] + ': ')}"
        verdict = re.compile(r"\b(NATIVE|TRANSLATE)\b")
        if (verdict.findall(first_reply) or verdict.findall(first_reply.upper()))[-1:] == ["NATIVE"]:
            texts = {piece.removeprefix("native."): text for piece, text in texts.items() if "." in piece}
        return [decision, _prompt(question, texts)]
    return []


def _prompt(question: Question, texts: dict[str, str]) -> str:
    asked = _layout(question, texts, label=f"{texts['question']}: ")
    return f"{texts['instruction']} {texts[question.task]}\n\n{asked}"


def _layout(question: Question, texts: dict[str, str], label: str) -> str:
    passage = [f"{texts['context']}: {question.context}\n"] if question.context else []
    options = [f"{letter}. {text}" for letter, text in question.lettered.items()]
    return "\n".join([*passage, f"{label}{question.text}", *options])
