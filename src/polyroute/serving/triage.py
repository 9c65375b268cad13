"""Whether a request is one that the router knows how to answer, and the question in it if so."""

from typing import NamedTuple

from polyroute.languages import base_code, language_code
from polyroute.languages.detection import detect
from polyroute.languages.words import words
from polyroute.reading.measures import clip
from polyroute.records import Question
from polyroute.routing.router import Router
from polyroute.routing.scope import Scope
from polyroute.serving.options import Typed, split_options
from polyroute.serving.requests import ChatRequest
from polyroute.tasks import get_task

# A shorter turn, such as "ok, and then?", takes its language from the user's earlier ones too.
_DETECTABLE_CHARS = 40
_SAMPLE_CHARS = 1000


class Routable(NamedTuple):
    """A question for the router, and how the user typed it."""

    question: Question
    typed: Typed


class Triage:
    def __init__(self, router: Router, route_with_tools: bool) -> None:
        self._router = router
        self._scope = router.saved.scope or Scope.stock()
        self._tasks: list[str] = router.saved.trained_on["tasks"]
        self._free_form = next((task for task in self._tasks if get_task(task).free_form), None)
        self._routable_tool_choices = ("none", "auto") if route_with_tools else ("none",)

    def warm_up(self) -> None:
        """Load the language detector and the phrase lists now, so that no request holds up the others."""
        sample = "Wie viele? 多少"
        detect(sample)
        for language in ("en", *self._router.saved.trained_on["languages"]):
            self._recognised(Typed(sample), language_code(language))

    def __call__(self, chat: ChatRequest) -> Routable | str:
        """The question, or the reason why the request goes straight to the model."""
        try:
            return self._obstacle(chat) or self._question(chat)
        finally:  # These remember texts until features are computed, which may never happen.
            words.cache_clear()
            detect.cache_clear()

    def _obstacle(self, chat: ChatRequest) -> str | None:
        turns, named = chat.turns, chat.polyroute.task
        if chat.tool_choice not in self._routable_tool_choices:
            return "tools"
        takes_chats = get_task(named).free_form if named else self._free_form
        is_chat = all(turn.role in ("user", "assistant") for turn in turns)
        if not turns or turns[-1].role != "user" or not is_chat or (len(turns) > 1 and not takes_chats):
            return "multi-turn"
        is_text = all(message.text is not None for message in chat.messages)
        return (
            "free-form" if chat.dictates_form or not is_text or not (turns[-1].text or "").strip() else None
        )

    def _question(self, chat: ChatRequest) -> Routable | str:
        details, message = chat.polyroute, chat.turns[-1].text or ""
        language = language_code(details.language) if details.language else detected_language(chat)
        trained = self._router.saved.trained_on["languages"]
        if base_code(language) == "en" and "en" not in map(base_code, trained):
            return "english"
        typed = split_options(message, language) if details.options is None else Typed(message)
        task = details.task
        if not (task or details.options or details.context):
            task = self._free_form if len(chat.turns) > 1 else self._recognised(typed, language)
            if task is None:
                return "free-form"
        if task and (get_task(task).free_form or not get_task(task).suits(typed.options, details.context)):
            typed = Typed(message)
        known = details.model_dump() | {"language": language, "task": task}
        known["options"] = details.options or typed.options
        return Routable(self._router.question(typed.text, **known), typed)

    def _recognised(self, typed: Typed, language: str) -> str | None:
        return self._scope.task_of(typed.text, language, typed.options, self._tasks) or self._free_form


def detected_language(chat: ChatRequest) -> str:
    said = [turn.text or "" for turn in chat.turns if turn.role == "user"]
    text = " ".join(
        [*(said if len(said[-1]) < _DETECTABLE_CHARS else said[-1:]), *(chat.polyroute.options or ())]
    )
    found = detect(clip(text, _SAMPLE_CHARS)) or detect(clip(chat.polyroute.context or "", _SAMPLE_CHARS))
    return found[0] if found else "en"
