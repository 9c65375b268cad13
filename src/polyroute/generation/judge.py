"""A route that picks among other routes' answers, and is asked only where they differ."""

from collections.abc import Mapping

from pydantic import Field, PositiveInt

from polyroute.backends.backend import Generate
from polyroute.base.components import digest
from polyroute.chat.thinking import split_thinking
from polyroute.generation.strategies import Instructed, Wording, inherited, prompt
from polyroute.reading.measures import clip
from polyroute.records import Question, Response
from polyroute.tasks import get_task, read_answer


def _one_per_answer(question: Question, responses: list[Response]) -> list[Response]:
    """The first response that gives each distinct answer."""
    task, distinct = get_task(question.task), list[tuple[str, Response]]()
    for response in responses:
        answer = read_answer(response.text, question).answer
        if answer is not None and not any(task.agree(answer, other, question) for other, _ in distinct):
            distinct.append((answer, response))
    return [response for _, response in distinct]


class Judge(Instructed):
    """It sees the two ends of each response, `shown_chars` in all. Where they agree, it takes theirs."""

    after: tuple[str, ...] = Field(min_length=2)
    shown_chars: PositiveInt = 3000

    def compose(self, language: str) -> Wording:
        return {**super().compose(language), "candidate": "Response"}

    async def ask_after(
        self, question: Question, earlier: Mapping[str, Response], generate: Generate
    ) -> Response:
        responses = list(earlier.values())
        rivals = _one_per_answer(question, responses)
        if len(rivals) < 2:
            return inherited((rivals or responses)[0])
        wording = self.wording_for(question)
        texts = [clip(split_thinking(each.text)[1], self.shown_chars, "\n[…]\n") for each in rivals]
        # The order is random across questions and fixed for each, so that a rerun makes the same call.
        texts.sort(key=lambda text: digest([question.text, text]))
        shown = [f"{wording['candidate']} {number}:\n{text}" for number, text in enumerate(texts, start=1)]
        return await generate("\n\n".join([prompt(question, wording), *shown]))
