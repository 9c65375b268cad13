"""Strategies that ask for the answer alone, and keep the model's probability for each option."""

from dataclasses import replace
from string import ascii_uppercase

from pydantic import NonNegativeInt, PositiveInt

from polyroute.backends.backend import Generate
from polyroute.calls import Call, Reply
from polyroute.generation.strategies import Strategy, Wording, ask_own_translation, labels, prompt
from polyroute.languages import get_language, get_prompts
from polyroute.records import Question, Response
from polyroute.tasks import get_task, known_tasks, read_answer


def _wording(written_in: str, question_language: str) -> Wording:
    """Only free text keeps its task's line, which names the language to reply in."""
    free_form = {name: task for name, task in known_tasks().items() if task.free_form}
    lines = {name: task.prompt_line(written_in, question_language) for name, task in free_form.items()}
    return {"instruction": get_prompts(written_in).direct, **lines, **labels(written_in)}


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
        if get_task(question.task).free_form:
            return call
        return replace(super().answering_call(call, question), max_tokens=self.max_tokens)

    def shown(self, question: Question) -> Question:
        return replace(question, options=question.options[::-1]) if self.reverse else question

    async def ask(self, question: Question, generate: Generate) -> Response:
        return await generate(prompt(self.shown(question), self.wording(question.language)))

    def finish(self, question: Question, response: Response, last: Reply) -> Response:
        shown = self.shown(question)
        response = super().finish(shown, response, last)
        if shown is question or not question.options:
            return response
        letters = ascii_uppercase[: len(question.options)]
        original = dict(zip(letters, reversed(letters), strict=True))
        # The reply's own text names the wrong letters now. It stays stored with its call.
        letter = original.get(read_answer(response.text, shown).answer or "", "?")
        return replace(response, text=letter, option_logprobs=response.option_logprobs[::-1])


class DirectTranslate(Direct):
    """The model translates in one call, and gives the answer to its translation in another."""

    translation: str
    calls = 2

    def compose(self, language: str) -> Wording:
        return {**_wording("en", language), "translation": self.translation}

    async def ask(self, question: Question, generate: Generate) -> Response:
        return await ask_own_translation(self.shown(question), self.wording(question.language), generate)
