"""What the end user is shown of a route's response."""

from string import ascii_uppercase

import regex

from polyroute.chat.calls import Reply
from polyroute.chat.messages import message_text
from polyroute.chat.thinking import split_thinking
from polyroute.languages import base_code, language_name
from polyroute.languages.detection import written_in
from polyroute.reading.markup import TAG_CLOSES, TAG_OPENS
from polyroute.reading.measures import clip
from polyroute.reading.parts import without_translation
from polyroute.routing.turn import Decision
from polyroute.serving.triage import Routable
from polyroute.tasks import get_task

TRANSLATION_PROMPT = (
    "Translate the following reply into {language}. Keep every number, formula, option label and quotation "
    "as it is. Give only the translation."
)
_WORD = regex.compile(r"[\p{L}\p{M}]{2}")
# A shorter text does not show its language.
_DETECTABLE_CHARS, _SAMPLE_CHARS = 40, 2000
# Longer than a closing tag, and than what stands between the tags where a model only mentions them.
_WITHHELD_CHARS = 16


def is_prose(task: str) -> bool:
    """Whether a task's replies are for people. A label or an object is for a program, which wants it bare."""
    return task not in ("label", "json")


def written_text(reply: Reply) -> str:
    """A reply's text as its model wrote it."""
    content = reply.message.get("content")
    if reply.message.get("tool_calls"):  # A response's text would spell them out.
        return message_text(reply.message, separator="")
    return content if isinstance(content, str) else reply.read().text


def shown_text(decision: Decision, routable: Routable) -> str:
    """The text for the client: the bare answer for a program or as free text, else the working too."""
    assert decision.response is not None
    if decision.answer and not is_prose(routable.question.task):
        return decision.answer
    if get_task(routable.question.task).free_form and decision.answer:
        return without_translation(decision.answer, headed=False)
    return without_translation(decision.response.text)


def with_own_label(text: str, decision: Decision, routable: Routable) -> str:
    """The text, ending in the chosen option as the user wrote it if the user's labels are not its letters."""
    by_letter = dict(
        zip(ascii_uppercase, zip(routable.typed.labels, routable.typed.lines, strict=True), strict=False)
    )
    label, line = by_letter.get(decision.answer or "", (decision.answer, ""))
    if label == decision.answer:
        return text
    return f"{text}\n\n{line}" if _WORD.search(text) else line


def needs_translation(text: str, language: str, asked_in: str | None) -> bool:
    """Whether a reply is not in the user's language. `asked_in` is the one that its route asked for."""
    if not _WORD.search(text):
        return False
    if len(text) < _DETECTABLE_CHARS and asked_in:
        return base_code(asked_in) != base_code(language)
    return written_in(clip(text, _SAMPLE_CHARS), language) != base_code(language)


def translation_prompt(text: str, language: str) -> str:
    return f"{TRANSLATION_PROMPT.format(language=language_name(language))}\n\n{text}"


class LiveAnswer:
    """Picks the answer out of a free-form response while it streams, leaving the working before it."""

    def __init__(self) -> None:
        self._text = ""
        self._start: int | None = None
        self._shown = ""
        self._is_closed = False

    def feed(self, part: str) -> str:
        """Take in more of the response. Returns what can now be shown."""
        self._text += part
        if self._start is None and ">" in part:
            self._start = self._opening()
        if self._start is None or self._is_closed:
            return ""
        answer, *after = TAG_CLOSES.split(self._text[self._start :], maxsplit=1)
        if after and not self._shown:  # So short, it may be the model's note to itself: `rest` decides.
            self._start = None
            return ""
        self._is_closed = bool(after)
        certain = (answer if after else answer[:-_WITHHELD_CHARS]).strip()
        new = certain[len(self._shown) :]
        self._shown += new
        return new

    def rest(self, final: str) -> str:
        """What is still to be shown of the final text. If the model answered anew, that is all of it."""
        return final.removeprefix(self._shown) if final.startswith(self._shown) else f"\n\n{final}"

    def _opening(self) -> int | None:
        """Where the last answer tag ends, unless it stands in the model's thinking."""
        openings = list(TAG_OPENS.finditer(self._text))
        return openings[-1].end() if openings and TAG_OPENS.search(split_thinking(self._text)[1]) else None
