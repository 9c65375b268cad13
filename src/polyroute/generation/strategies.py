"""How a question is put to a model. English instructions are in conf/strategy, others in languages/."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import yaml
from pydantic import Field, NonNegativeInt, field_validator

from polyroute.backends.backend import Generate
from polyroute.base.components import Component, digest
from polyroute.base.errors import UserError, suggest
from polyroute.chat.calls import Call, Reply, Send, chain
from polyroute.chat.messages import Message
from polyroute.chat.thinking import split_thinking
from polyroute.generation.probabilities import with_option_logprobs
from polyroute.languages import get_language, get_prompts, language_code, spelling_in
from polyroute.records import Question, Response
from polyroute.store import Shard
from polyroute.store.migrate import asks_for_reasoning
from polyroute.tasks import get_task, known_tasks

# A prompt template: the texts of a prompt in one language, by the name of each piece.
Wording = dict[str, str]
_OPTION_LABEL = re.compile(r"[*(]{0,3}([A-Z])(?:[.)]|$)")
# A stretch of a text that only questions with options, or with a passage, are shown.
_CONDITIONAL = re.compile(r"<if (options|passage)>(.*?)</if>", re.DOTALL)
_TRANSLATION_MARKS = "Translation:", " translation:", "<translation>"


class NoLogprobs(UserError):
    """A reply lacks the log-probabilities that its call asked for."""


def layout(question: Question, wording: Wording, labelled: bool = True) -> str:
    """The passage, the question and its options. Users' text is joined, never formatted."""
    passage = [f"{wording['context']}: {question.context}\n"] if question.context else []
    text = f"{wording['question']}: {question.text}" if labelled else question.text
    return "\n".join([*passage, text, *get_task(question.task).option_lines(question)])


def _fitted(text: str, question: Question) -> str:
    """The text with only those of its conditional stretches that apply to the question."""
    has = {"options": question.options, "passage": question.context}
    return _CONDITIONAL.sub(lambda stretch: stretch[2] if has[stretch[1]] else "", text)


def prompt(question: Question, wording: Wording) -> str:
    """The instruction, the task's line and the question, which comes last: small models echo what follows."""
    instruction = wording.get(f"instruction_for.{question.task}", wording["instruction"])
    lead = " ".join(filter(None, (instruction, wording.get(question.task))))
    return f"{_fitted(lead, question)}\n\n{layout(question, wording)}"


@cache
def shipped_texts() -> frozenset[str]:
    """The English instructions of polyroute's own presets, as opposed to a user's."""
    folder = files("polyroute.conf") / "strategy"
    presets = [
        yaml.load(file.read_bytes(), yaml.CBaseLoader)
        for file in folder.iterdir()
        if file.name.endswith(".yaml")
    ]
    return frozenset(each[key] for each in presets for key in ("instruction", "translation") if key in each)


def labels(language: str) -> Wording:
    """The words that introduce a question and its passage, in one language."""
    return get_prompts(language).model_dump(include={"question", "context"})


def standard_wording(instruction: str, language: str, question_language: str) -> Wording:
    """An instruction, with the labels and every task's line in `language`."""
    lines = {name: task.prompt_line(language, question_language) for name, task in known_tasks().items()}
    return {"instruction": instruction, **lines, **labels(language)}


@dataclass(frozen=True)
class Materials:
    """What a strategy reads besides the question: an English version of it, or earlier routes' responses."""

    english: Question | None = None
    earlier: Mapping[str, Response] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str | None:
        if self.english is None and not self.earlier:
            return None
        return digest([self.english and self.english.asked, [each.text for each in self.earlier.values()]])


class Translations(Component):
    """Where a user's English translations are: in the dataset's file, or in `path`, under the same ids."""

    path: Path | None = None
    column: str = "question"
    options: str | list[str] | None = None


class Strategy(Component):
    """A way to ask a question. docs/strategies.md explains the fields, which every strategy has."""

    name: str
    # Each language's prompt template as responses were made with it, so that routers outlive an edit.
    pinned: dict[str, Wording] = {}
    system: str | None = None
    wordings: dict[str, Wording] = {}
    shots: NonNegativeInt = 0
    shots_path: Path | None = None
    # The ids of the dataset's questions that serve as shots, and so are never tested on.
    shot_ids: tuple[str, ...] = ()
    asks_english: bool = False
    translations: Translations | None = None
    after: tuple[str, ...] = ()
    top_logprobs: NonNegativeInt = 0
    # Whether the instruction asks to reason before answering. None leaves that to the strategy's class.
    reasoning: bool | None = None
    # Whether to buy again what was stored with an older prompt. It is about one run, so it is not stored.
    ask_anew: bool = Field(default=False, exclude=True)
    # How many calls a response takes.
    calls: ClassVar[int] = 1

    @field_validator("wordings")
    @classmethod
    def _by_code(cls, wordings: dict[str, Wording]) -> dict[str, Wording]:
        return {language_code(language): wording for language, wording in wordings.items()}

    def spec(self) -> dict[str, Any]:
        """The settings as JSON data. An unset `reasoning` is left out, since file names follow from this."""
        spec = super().spec()
        if self.reasoning is None:
            del spec["reasoning"]
        return spec

    @abstractmethod
    def compose(self, language: str) -> Wording:
        """Every text that the strategy uses for questions in one language."""

    def own_wording(self, language: str) -> Wording:
        """The texts that the user gave for a language."""
        return self.wordings.get(language) or self.wordings.get(language.partition("-")[0], {})

    def wording(self, language: str) -> Wording:
        """A language's prompt template: the pinned one, or else the composed texts with the user's own."""
        if pinned := self.pinned.get(spelling_in(language, self.pinned)):
            return pinned
        composed = self.compose(language)
        own = self.own_wording(language)
        for piece in own.keys() - {*composed, "system"}:
            hint = suggest(piece, [*composed, "system"])
            raise UserError(f"strategy={self.name} has no text '{piece}' to reword. {hint}")
        return {**composed, **({"system": self.system} if self.system else {}), **own}

    def wording_for(self, question: Question) -> Wording:
        """The prompt template for a question, with its task's line even if the pinned one lacks that."""
        wording = self.wording(question.language)
        return wording if question.task in wording else {**self.compose(question.language), **wording}

    def pin(self, languages: Iterable[str]) -> Self:
        """The strategy with these languages' prompt templates fixed as they are now."""
        return self.replace(pinned={language: self.wording(language) for language in languages})

    def reply_language(self, language: str) -> str | None:
        """The language that a reply should be in; None if that is up to the model."""
        return "en"

    def translates_into(self, language: str) -> str | None:
        """The language that the model is always told to translate a question into, if there is one."""
        return None

    def reasons(self, language: str) -> bool:
        """Whether the model is told to reason before it answers."""
        return self._reasons_by_default(language) if self.reasoning is None else self.reasoning

    def _reasons_by_default(self, language: str) -> bool:
        return False

    @property
    def servable(self) -> bool:
        """Whether it can be asked a new question, which comes with no English version."""
        return not (self.asks_english or self.translations)

    def counted(self, imported: Response) -> Response:
        """An imported response, with this strategy's number of calls unless its row gave one."""
        unknown = imported.recorded_calls is None and not imported.steps
        return replace(imported, recorded_calls=self.calls) if unknown and self.calls > 1 else imported

    async def ask(self, question: Question, generate: Generate) -> Response:
        return await generate(prompt(question, self.wording_for(question)))

    async def ask_after(
        self, question: Question, earlier: Mapping[str, Response], generate: Generate
    ) -> Response:
        """`ask`, for a strategy that reads the responses of the routes in `after`.

        To ask nothing about a question, return `inherited(...)` of one of them.
        """
        raise UserError(
            f"strategy={self.name} does not read other routes' responses. Leave out strategy.after."
        )

    def answering_call(self, call: Call, question: Question) -> Call:
        """The call that asks for the answer, with what this strategy needs of it."""
        return replace(call, top_logprobs=self.top_logprobs)

    def finish(self, question: Question, response: Response, last: Reply) -> Response:
        """The response, with what the last reply's tokens say about the options."""
        return with_option_logprobs(question, response, last.tokens())

    async def respond(
        self, question: Question, send: Send, materials: Materials | None = None, sample: int = 1
    ) -> Response:
        """Ask through `send`, adding the system prompt to every call and the shots to the answering one."""
        materials = materials or Materials()
        wording, question = self.wording(question.language), materials.english or question
        prompts: Counter[str] = Counter()
        replies: list[Reply] = []

        async def generate(text: str) -> Response:
            is_answering = prompts.total() + 1 >= self.calls
            call = Call(_messages(text, wording, is_answering), sample, repeat=prompts[text])
            call = self.answering_call(call, question) if is_answering else call
            prompts[text] += 1
            replies.append(reply := await send(call))
            if not reply.answers(call):
                raise NoLogprobs(
                    f"strategy={self.name} needs log-probabilities, and {reply.endpoint or 'the model'} sent "
                    "none. Use a provider that returns top_logprobs, such as vLLM or Ollama, or model=local; "
                    "or go without them: strategy.top_logprobs=0."
                )
            return reply.read()

        if self.after:
            response = await self.ask_after(question, materials.earlier, generate)
        else:
            response = await self.ask(question, generate)
        response = self.finish(question, response, replies[-1]) if replies else response
        return replace(response, saw=materials.fingerprint)


def strategy_of(shards: Iterable[Shard]) -> Strategy | None:
    """One route's strategy, with each language's latest prompt template. None if all were imported."""
    oldest_first = sorted(shards, key=lambda shard: shard.last_used)
    if not (specs := [shard.header.prompt for shard in oldest_first if shard.header.prompt]):
        return None
    pinned = {language: wording for spec in specs for language, wording in spec["pinned"].items()}
    # Each language may show other questions as examples, and none of them may be tested on.
    shot_ids = sorted({key for spec in specs for key in spec.get("shot_ids", ())})
    return Strategy.from_spec({**specs[-1], "pinned": pinned, "shot_ids": shot_ids})


def shot_pieces(number: int) -> tuple[str, str]:
    """The names under which a prompt template holds one example's prompt and reply."""
    return f"shot_{number}_prompt", f"shot_{number}_reply"


def _messages(text: str, wording: Wording, with_shots: bool) -> tuple[Message, ...]:
    turns = [("system", wording["system"])] if wording.get("system") else []
    number = 1
    while with_shots and shot_pieces(number)[0] in wording:
        turns += zip(("user", "assistant"), (wording[piece] for piece in shot_pieces(number)), strict=True)
        number += 1
    return tuple({"role": role, "content": content} for role, content in (*turns, ("user", text)))


def inherited(earlier: Response) -> Response:
    """The response of a route that had nothing to ask: an earlier route's, at no cost."""
    return replace(
        earlier, prompt_tokens=0, completion_tokens=0, latency=0.0, cost=0.0, steps=(), recorded_calls=0
    )


class Native(Strategy):
    """Instruction and reasoning in the question's language."""

    style: Literal["native", "scot"] = "native"

    def compose(self, language: str) -> Wording:
        """A language without a file needs only the user's own instruction; its other texts are English."""
        is_users_own = not get_language(language).prompts and "instruction" in self.wordings.get(language, {})
        written_in = "en" if is_users_own else language
        return standard_wording(getattr(get_prompts(written_in), self.style), written_in, language)

    def reply_language(self, language: str) -> str | None:
        return language

    def _reasons_by_default(self, language: str) -> bool:
        return "instruction" not in self.own_wording(language)


class Instructed(Strategy):
    """One English instruction for every language. `<language>` in it stands for the language to reason in."""

    instruction: str
    language: str = "en"

    def compose(self, language: str) -> Wording:
        name = get_language(language_code(self.language)).name
        return standard_wording(self.instruction.replace("<language>", name), "en", language)

    def reply_language(self, language: str) -> str | None:
        return language_code(self.language)

    def _instruction_for(self, language: str) -> str:
        return self.own_wording(language).get("instruction", self.instruction)

    def translates_into(self, language: str) -> str | None:
        instruction = self._instruction_for(language)
        return self.language if any(mark in instruction for mark in _TRANSLATION_MARKS) else None

    def _reasons_by_default(self, language: str) -> bool:
        instruction = self._instruction_for(language)
        return instruction in shipped_texts() or asks_for_reasoning(instruction)


def translation_failed(translation: str, question: Question) -> bool:
    """Whether a model that was to translate wrote nothing, or opens with an option, as small ones do."""
    if not translation:
        return True
    label = _OPTION_LABEL.match(translation)
    return bool(label and label[1] in question.lettered and not _OPTION_LABEL.match(question.text))


async def ask_own_translation(question: Question, wording: Wording, generate: Generate) -> Response:
    """One call translates, another answers the translation. A passage that is to be quoted stays as it is."""
    kept = question.context if get_task(question.task).quotes_passage else None
    shown = replace(question, context=None) if kept else question
    source = layout(shown, wording, labelled=False)
    first = await generate(f"{_fitted(wording['translation'], shown)}\n\n{source}")
    translation = split_thinking(first.text)[1]
    text = source if translation_failed(translation, question) else translation
    english = Question(text, "en", question.task, context=kept)
    return chain([first, await generate(prompt(english, wording))])


class SelfTranslate(Instructed):
    """The model translates in one call, and answers its translation in another."""

    translation: str
    calls = 2

    def compose(self, language: str) -> Wording:
        return {**super().compose(language), "translation": self.translation}

    def translates_into(self, language: str) -> str | None:
        return "en"

    async def ask(self, question: Question, generate: Generate) -> Response:
        return await ask_own_translation(question, self.wording_for(question), generate)


class PromptRouting(Instructed):
    """The model says whether to translate, and is then asked as by Native or Translate."""

    decision: str
    calls = 2

    def compose(self, language: str) -> Wording:
        texts = standard_wording(get_prompts(language).native, language, language)
        native = {f"native.{piece}": text for piece, text in texts.items()}
        return {**super().compose(language), **native, "decision": self.decision}

    def reply_language(self, language: str) -> str | None:
        return None

    def translates_into(self, language: str) -> str | None:
        return None

    async def ask(self, question: Question, generate: Generate) -> Response:
        wording = self.wording_for(question)
        first = await generate(f"{wording['decision']}\n\n{layout(question, wording)}")
        reply, verdict = split_thinking(first.text)[1], re.compile(r"\b(NATIVE|TRANSLATE)\b")
        verdicts = verdict.findall(reply) or verdict.findall(reply.upper())
        # A reply that names neither goes to Translate, the paper's stronger route.
        if verdicts[-1:] == ["NATIVE"]:
            wording = {piece.removeprefix("native."): text for piece, text in wording.items() if "." in piece}
        return chain([first, await generate(prompt(question, wording))])
