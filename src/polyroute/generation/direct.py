"""Strategies that ask for the answer alone, and keep the model's probability for each option."""

from dataclasses import replace
from string import ascii_uppercase

from pydantic import NonNegativeInt, PositiveInt

from polyroute.backends.backend import Generate
from polyroute.chat.calls import Call, Reply
from polyroute.generation.strategies import Strategy, Wording, ask_own_translation, labels, prompt
from polyroute.languages import get_language, get_prompts
from polyroute.records import Question, Response
from polyroute.tasks import get_task, known_tasks, read_answer

# A language's own instruction asks for one letter where there are options.
_WITHOUT_LETTER = "Answer the following question. Give only the answer, with no explanation."


def _wording(written_in: str, question_language: str) -> Wording:
    """A task keeps its line only if that says what to answer: in which language, or in which form."""
    wording = {"instruction": get_prompts(written_in).direct, **labels(written_in)}
    for name, task in known_tasks().items():
        if task.free_form or not task.picks_one_letter:
            wording[name] = task.prompt_line(written_in, question_language)
        if not task.picks_one_letter:
            wording[f"instruction_for.{name}"] = _WITHOUT_LETTER
    return wording


def _is_long(question: Question) -> bool:
    return get_task(question.task).free_form or question.task == "json"


class Direct(Strategy):
    """One short call. With `reverse`, the options are shown last first, and the answer is mapped back."""

    reverse: bool = False
    max_tokens: PositiveInt | None = 16
    top_logprobs: NonNegativeInt = 20

    def compose(self, language: str) -> Wording:
        is_native = self.servable and get_language(language).prompts
        return _wording(language if is_native else "en", language)

    def reply_language(self, language: str) -> str | None:
        return None

    def answering_call(self, call: Call, question: Question) -> Call:
        if _is_long(question):
            return call
        return replace(super().answering_call(call, question), max_tokens=self.max_tokens)

    def shown(self, question: Question) -> Question:
        return replace(question, options=question.options[::-1]) if self.reverse else question

    async def ask(self, question: Question, generate: Generate) -> Response:
        return await generate(prompt(self.shown(question), self.wording_for(question)))

    def _moves_letters(self, question: Question) -> bool:
        return self.reverse and bool(question.options) and get_task(question.task).shows_letters

    def mirrored(self, answer: str, question: Question) -> str:
        """An answer's letters as they are shown, which is also the way back."""
        if not self._moves_letters(question):
            return answer
        letters = ascii_uppercase[: len(question.options)]
        opposite = dict(zip(letters, reversed(letters), strict=True))
        return ",".join(sorted(opposite.get(letter, "?") for letter in answer.split(",")))

    def finish(self, question: Question, response: Response, last: Reply) -> Response:
        shown = self.shown(question)
        response = super().finish(shown, response, last)
        if not self._moves_letters(question):
            return response
        # The reply's own text names the wrong letters now. It stays stored with its call.
        letters = self.mirrored(read_answer(response.text, shown).answer or "", question)
        return replace(response, text=letters, option_logprobs=response.option_logprobs[::-1])


class DirectTranslate(Direct):
    """The model translates in one call, and gives the answer to its translation in another."""

    translation: str
    calls = 2

    def compose(self, language: str) -> Wording:
        return {**_wording("en", language), "translation": self.translation}

    def translates_into(self, language: str) -> str | None:
        return "en"

    async def ask(self, question: Question, generate: Generate) -> Response:
        return await ask_own_translation(self.shown(question), self.wording_for(question), generate)
