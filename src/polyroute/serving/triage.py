"""Whether a request is one that the router knows how to answer, and the question in it if so."""

import re
from collections.abc import Collection, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from polyroute.chat.fields import allowed
from polyroute.chat.requests import ChatRequest
from polyroute.generation.as_is import AsIs
from polyroute.languages import UNDETERMINED, base_code, get_language, language_code
from polyroute.languages.detection import chances, detect, forget_detections
from polyroute.languages.own_words import own_words, pieces_of, prose
from polyroute.languages.spelling import normalize
from polyroute.languages.words import forget_words
from polyroute.logs.uses import is_routable
from polyroute.reading.measures import clip
from polyroute.records import Question
from polyroute.routing.router import MAX_OPTIONS, Router
from polyroute.routing.scope import Scope
from polyroute.tasks import get_task

# A shorter turn, such as "ok, and then?", takes its language from the user's earlier ones too.
_DETECTABLE_CHARS = 40
_SAMPLE_CHARS = 1000
# An application's request is in a training language unless another is so many times as likely.
_TRAINED_LANGUAGE_ODDS = 100
# Fields that make the reply more than the one text that a router compares.
_NOT_ONE_TEXT = {"n", "modalities", "audio"}
_JSON_TASK = "json"
# `A.`, `a)`, `(A)`, `[A]`, `A:`, `A、`, `(1)`, `1.` or `①`. A number such as 1.5 or 1:30 is no label.
_OPTION = re.compile(
    r"(?:[(（\[【](?P<enclosed>\w{1,2})[)）\]】][.:]?|(?P<marked>\w{1,2})(?:[)）、：．]|[.:](?!(?<=\d.)\d))"
    r"|(?P<circled>[①-⑳]))\s*(?P<text>\S.*)"
)
_CUE = re.compile(r"(?:\n|(?<=[.!?。？！।؟]))[^\n\d.!?。？！।؟:：]{1,30}[:：]\Z")
_CUE_CHARS = 40
_NUMBERS = [str(number) for number in range(1, MAX_OPTIONS + 1)]


class Typed(NamedTuple):
    """A question as people type it, with its options on the last lines.

    `labels` has each option's own label, and `lines` has each option as it was written.
    """

    text: str
    options: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()


def _label(option: re.Match[str]) -> str:
    label = normalize("NFKC", option["enclosed"] or option["marked"] or option["circled"]).upper()
    return str(int(label)) if label.isdecimal() else label


def _series(language: str) -> list[list[str]]:
    """The orders in which options may be labelled."""
    local = (normalize("NFKC", row).upper() for row in get_language(language).letters)
    return [list(ascii_uppercase), _NUMBERS, *(row.split() if " " in row else list(row) for row in local)]


def split_options(message: str, language: str) -> Typed:
    """The question without a closing cue like `Answer:`, and any options that are labelled in order."""
    text = message.strip()
    if cue := _CUE.search(text, max(0, len(text) - _CUE_CHARS)):
        text = text[: cue.start()].rstrip()
    lines = text.splitlines()
    found: list[re.Match[str]] = []
    while len(lines) > 1 and len(found) < MAX_OPTIONS:
        if line := lines.pop().strip():
            if not (option := _OPTION.fullmatch(line)):
                break
            found.insert(0, option)
            labels = [_label(each) for each in found]
            if len(found) > 1 and any(series[: len(found)] == labels for series in _series(language)):
                options, written = zip(*((each["text"], each[0]) for each in found), strict=True)
                return Typed("\n".join(lines).rstrip(), options, tuple(labels), written)
    return Typed(text)


class Routable(NamedTuple):
    """A request that can be routed, with its question. `keeps_tools` says whether its tools go upstream."""

    chat: ChatRequest
    question: Question
    typed: Typed
    keeps_tools: bool = False


class _Tasks(NamedTuple):
    """The tasks whose prompt template a request matches, and those that only its text could show."""

    prompted: Sequence[str]
    by_text: Sequence[str]

    @property
    def free_form(self) -> str | None:
        return next((task for task in self.by_text if get_task(task).free_form), None)

    def declared(self, chat: ChatRequest) -> Sequence[str]:
        if chat.polyroute.task:
            return [chat.polyroute.task]
        return self.prompted or ([_JSON_TASK] if chat.wants_json and _JSON_TASK in self.by_text else [])


class Triage:
    """Decides which requests are routed.

    A request's task may be known from its `polyroute` field, from its application's prompt template, or from
    its response format. Any other request is routed only if its text is like the training questions.
    """

    def __init__(self, router: Router, route_with_tools: bool) -> None:
        self._router = router
        saved = router.saved
        self._scope = saved.scope or Scope.stock()
        self._tasks = saved.trained_on["tasks"]
        self._languages = set(map(base_code, saved.trained_on["languages"]))
        self._routable_tool_choices = ("none", "auto") if route_with_tools else ("none",)
        self._is_all_as_is = all(isinstance(saved.strategy(route), AsIs) for route in saved.routes_in_use)

    def warm_up(self) -> None:
        """Load the language detector and the phrase lists now, so that no request holds up the others."""
        sample = "Wie viele? 多少"
        detect(sample)
        for language in ("en", *self._router.saved.trained_on["languages"]):
            self._scope.task_of(sample, language_code(language), (), self._tasks)

    def __call__(self, chat: ChatRequest) -> Routable | str:
        """The question, or the reason why the request goes straight to the model."""
        if self._router.saved.trained_on.get("only_records"):
            return "no-router"
        try:
            tasks = _Tasks(
                self._scope.tasks_by_prompt(chat.body),
                self._scope.tasks_without_prompt(chat.body, self._tasks),
            )
            return self._obstacle(chat, tasks) or self._question(chat, tasks)
        finally:  # These remember texts until features are computed, which may never happen.
            forget_words()
            forget_detections()

    def _keeps_tools(self, chat: ChatRequest, prompted: Sequence[str]) -> bool:
        has_own = any(map(self._scope.has_tools, prompted))
        return self._is_all_as_is and (chat.tool_choice == "none" or has_own)

    def _obstacle(self, chat: ChatRequest, tasks: _Tasks) -> str | None:
        """Why the request's form rules out routing."""
        turns, named, prompted = chat.turns, chat.polyroute.task, tasks.prompted
        if chat.tool_choice not in self._routable_tool_choices and not self._keeps_tools(chat, prompted):
            return "tools"
        if self._is_all_as_is and allowed(chat.body)[1]:  # A replay would lose them.
            return "fields"
        if prompted and self._is_all_as_is and is_routable(chat.body):
            return None
        takes_chats = prompted or (get_task(named).free_form if named else tasks.free_form)
        is_chat = all(turn.role in ("user", "assistant") for turn in turns)
        if not turns or turns[-1].role != "user" or not is_chat or (len(turns) > 1 and not takes_chats):
            return "multi-turn"
        declared, dictated = tasks.declared(chat), chat.form_fields
        if not (declared or tasks.by_text or chat.polyroute.describes_question):
            return "other-prompt"
        if declared and self._is_all_as_is:
            dictated &= _NOT_ONE_TEXT
        elif chat.wants_json and (prompted or _JSON_TASK in declared):
            dictated -= {"response_format"}
        is_text = all(message.text is not None for message in chat.messages)
        return "free-form" if dictated or not is_text or not (turns[-1].text or "").strip() else None

    def _question(self, chat: ChatRequest, tasks: _Tasks) -> Routable | str:
        details, prompted = chat.polyroute, tasks.prompted
        message = next(turn.text or "" for turn in reversed(chat.turns) if turn.role == "user")
        if details.language:
            language = language_code(details.language)
        else:
            language = detected_language(chat, self._languages if prompted else ())
        if base_code(language) == "en" and "en" not in self._languages and not prompted:
            return "english"
        if self._languages and base_code(language) not in self._languages:
            return "other-language"
        typed = split_options(message, language) if details.options is None else Typed(message)
        task = None
        if declared := tasks.declared(chat):
            task = self._likeliest(declared, typed, language)
        elif not details.describes_question:
            if len(chat.turns) == 1:
                task = self._scope.task_of(typed.text, language, typed.options, tasks.by_text)
            if (task := task or tasks.free_form) is None:
                return "free-form"
        if task and not self._reads_as_typed(task, typed, details.context):
            typed = Typed(message)
        known = details.model_dump() | {"language": language, "task": task}
        known["options"] = details.options or typed.options
        keeps_tools = self._keeps_tools(chat, prompted)
        request = chat.body if keeps_tools else chat.without_tools()
        return Routable(chat, self._router.question(typed.text, **known, request=request), typed, keeps_tools)

    def _likeliest(self, tasks: Sequence[str], typed: Typed, language: str) -> str:
        if len(tasks) == 1:
            return tasks[0]
        suited = [task for task in tasks if get_task(task).suits(typed.options, None)]
        return self._scope.task_of(typed.text, language, typed.options, tasks) or [*suited, *tasks][0]

    @staticmethod
    def _reads_as_typed(task: str, typed: Typed, context: str | None) -> bool:
        """Whether a list or a cue at a message's end is no part of the text of such a question."""
        kind = get_task(task)
        return kind.shows_letters and not kind.free_form and kind.suits(typed.options, context)


def detected_language(chat: ChatRequest, favoured: Collection[str] = ()) -> str:
    """The language of what the user said. A `favoured` one wins unless another is far more likely."""
    said = [turn.text or "" for turn in chat.turns if turn.role == "user"]
    parts = [*(said if len(said[-1]) < _DETECTABLE_CHARS else said[-1:]), *(chat.polyroute.options or ())]
    written = prose(" ".join(parts))
    # One request cannot show which of its sentences are the application's, so any may be.
    text = clip(own_words(written, recurring=pieces_of(written)), _SAMPLE_CHARS)
    if favoured and (by_language := next(chances([text]))):
        trained = max(sorted(favoured), key=lambda code: by_language.get(code, 0.0))
        if by_language.get(trained, 0.0) >= max(by_language.values()) / _TRAINED_LANGUAGE_ODDS:
            return trained
    found = detect(text) or detect(clip(chat.polyroute.context or "", _SAMPLE_CHARS))
    return found[0] if found else UNDETERMINED if UNDETERMINED in favoured else "en"
