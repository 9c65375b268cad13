"""The graders for responses that no gold can score: a user's function, or a judge model."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import ImportString, PositiveInt, ValidationInfo, field_validator
from tqdm import tqdm

from polyroute.backends.backend import Backend, Generate
from polyroute.base.components import Component, digest
from polyroute.base.errors import UserError
from polyroute.generation.runner import Job
from polyroute.generation.strategies import Strategy, Wording, labels, layout
from polyroute.languages import language_name
from polyroute.reading.verdicts import read_verdict
from polyroute.records import Example, Question, Reference, Response
from polyroute.store import Store
from polyroute.store.grades import JUDGES_FOLDER, read_grades

# By `grade_key` or `agreement_key`. None means that the grader gave no score.
Scores = dict[str, float | None]
_SLOT = re.compile(r"\{(language|question|reference|reply)\}")
_CLOSING_TAG = re.compile(r"</(?=\s*(?:question|reference|reply)\b)", re.IGNORECASE)
log = logging.getLogger(__name__)


class Submission(NamedTuple):
    """The answer that a response gave to an example; None if it gave none."""

    example: Example
    answer: str | None


def graders_in(paths: Iterable[Path]) -> set[str]:
    """The graders whose scores these files hold."""
    return {grader for grader, scores in map(read_grades, set(paths)) if grader and scores}


class FunctionGrader(Component):
    """Scores by a user's `function(question, answer, references)`, which returns 0 to 1, or None."""

    function: ImportString[Callable[[Question, str, tuple[str, ...]], Any]]

    @property
    def name(self) -> str:
        return str(self.model_dump(mode="json")["function"])

    def scores(self, submissions: Mapping[str, Submission]) -> Scores:
        progress = tqdm(submissions.items(), desc="grading", unit=" replies", disable=None)
        return {key: self.score(submission) for key, submission in progress}

    def score(self, submission: Submission) -> float | None:
        example = submission.example
        score = self.function(example.question, submission.answer or "", example.reference.golds)
        score = score.item() if hasattr(score, "item") else score  # NumPy's booleans are no numbers.
        if score is None:
            return None
        if not isinstance(score, Real) or not 0 <= float(score) <= 1:
            raise UserError(
                f"{self.name} returned {score!r:.60} for question {example.id}. It must return a number from "
                "0 to 1, or None. No grade was stored."
            )
        return float(score)


class Verbatim(Strategy):
    """Sends a question's text as the whole prompt."""

    def compose(self, language: str) -> Wording:
        return {}

    async def ask(self, question: Question, generate: Generate) -> Response:
        return await generate(question.text)


def prompt_job(prompts: Mapping[str, str], backend: Backend, store: Store, name: str = "grade") -> Job:
    """The job that asks plain prompts, each given with its language, apart from every route's responses."""
    examples = defaultdict(list)
    for prompt, language in prompts.items():
        examples[language].append(Example(digest(prompt), Question(prompt, language, "open"), Reference("")))
    return Job(Store(store.folder / JUDGES_FOLDER), backend, Verbatim(name=name), "graded", examples)


def replies_of(job: Job) -> dict[str, Response]:
    """By prompt, the replies that a `prompt_job` has so far."""
    stored = (row for shard in job.shards.values() for row in shard.read().rows.values())
    return {example.question.text: response for example, response in stored}


class JudgeGrader(Component):
    """Scores by asking a model. conf/grader/judge.yaml holds the prompt and explains the fields."""

    prompt: str
    no_reference: str
    top_score: PositiveInt
    agreement_prompt: str | None = None

    @field_validator("prompt", "agreement_prompt")
    @classmethod
    def _shows_the_reply(cls, prompt: str | None, field: ValidationInfo) -> str | None:
        if prompt is not None and "{reply}" not in prompt:
            raise UserError(
                f"grader.{field.field_name} must hold {{reply}}, which stands for the reply to grade."
            )
        return prompt

    def name(self, judge: Backend) -> str:
        return f"{judge.name} {digest([self.model_dump(exclude={'agreement_prompt'}), judge.settings()])}"

    def for_agreement(self) -> Self:
        """The judge of how far a reply agrees with another."""
        return self.replace(prompt=self.agreement_prompt or self.prompt)

    def job(self, submissions: Mapping[str, Submission], judge: Backend, store: Store) -> Job:
        """The job that asks the judge. Its calls are stored, priced and capped as those of `generate` are."""
        prompts = {self._render(each): each.example.question.language for each in submissions.values()}
        return prompt_job(prompts, judge, store)

    def scores(self, submissions: Mapping[str, Submission], job: Job) -> Scores:
        """The score of each submission that the job has a reply for."""
        replies = replies_of(job)
        found = {key: replies.get(self._render(submission)) for key, submission in submissions.items()}
        scores = {
            key: read_verdict(reply.text, self.top_score, bool(reply.truncated))
            for key, reply in found.items()
            if reply
        }
        if unreadable := list(scores.values()).count(None):
            log.warning(
                "%d of the judge's replies end in no score from 0 to grader.top_score, so those responses "
                "stay ungraded. Try a higher model.max_tokens, or another judge.",
                unreadable,
            )
        return scores

    def _render(self, submission: Submission) -> str:
        """The prompt, filled in one pass, so that no text can add a slot or close the tag around it."""
        question, golds = submission.example.question, submission.example.reference.golds
        texts = {
            "language": language_name(question.language),
            "question": layout(question, labels("en"), labelled=bool(question.context)),
            "reference": "\n\n".join(golds) or self.no_reference,
            "reply": submission.answer or "",
        }
        return _SLOT.sub(lambda slot: _CLOSING_TAG.sub("< /", texts[slot[1]]), self.prompt)
