"""The graders for responses that no gold can score: a user's function, or a judge model."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from pydantic import ImportString, PositiveInt, ValidationInfo, field_validator
from tqdm import tqdm

from polyroute.backends.backend import Backend, Generate
from polyroute.base.components import Component, digest
from polyroute.base.errors import UserError
from polyroute.chat.messages import message_text, tool_calls_text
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
# Above this score, two replies count as agreeing.
AGREEING = 0.5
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
        named: Any = self.function if hasattr(self.function, "__name__") else type(self.function)
        return f"{named.__module__}.{named.__name__}"

    def scores(self, submissions: Mapping[str, Submission]) -> Scores:
        progress = tqdm(submissions.items(), desc="grading", unit=" replies")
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


def conversation_of(question: Question) -> str:
    """What a logged request held besides the question: its instructions, passages and earlier turns."""
    messages = orjson.loads(question.request)["messages"] if question.request else []
    if messages and message_text(messages[-1]).strip() == question.text.strip():
        messages.pop()
    return "\n\n".join(
        f"{each.get('role')}: {message_text(each)}{tool_calls_text(each)}" for each in messages
    )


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

    def for_agreement(self) -> "AgreementJudge":
        """The judge of how far a reply agrees with another."""
        return AgreementJudge(**self.model_dump()).replace(prompt=self.agreement_prompt or self.prompt)

    def job(self, submissions: Mapping[str, Submission], judge: Backend, store: Store) -> Job:
        """The job that asks the judge. Its calls are stored, priced and capped as those of `generate` are."""
        prompts = {
            prompt: each.example.question.language
            for each in submissions.values()
            for prompt in self.prompts(each)
        }
        return prompt_job(prompts, judge, store)

    def scores(self, submissions: Mapping[str, Submission], job: Job) -> Scores:
        """The score of each submission that the job has every reply for. Of several, the lowest counts."""
        replies, scores, contradictions = replies_of(job), Scores(), 0
        for key, submission in submissions.items():
            prompts = self.prompts(submission)
            if not all(prompt in replies for prompt in prompts):
                continue
            read = [
                read_verdict(replies[p].text, self.top_score, bool(replies[p].truncated)) for p in prompts
            ]
            marks = [mark for mark in read if mark is not None]
            scores[key] = min(marks) if len(marks) == len(prompts) else None
            if marks and min(marks) <= AGREEING < max(marks):
                contradictions += 1
        if contradictions:
            log.info(
                "On %d of %d pairs, the judge's verdict changed with the order. They count as disagreements.",
                contradictions,
                len(scores),
            )
        if unreadable := list(scores.values()).count(None):
            log.warning(
                "%d of the judge's replies end in no score from 0 to grader.top_score, so those responses "
                "stay ungraded. Try a higher model.max_tokens, or another judge.",
                unreadable,
            )
        return scores

    def _templates(self) -> list[str]:
        return [self.prompt]

    def prompts(self, submission: Submission) -> list[str]:
        """Each template, filled in one pass, so that no text can add a slot or close the tag around it."""
        question, golds = submission.example.question, submission.example.reference.golds
        asked = layout(question, labels("en"), labelled=bool(question.context))
        if earlier := conversation_of(question):
            asked = f"{earlier}\n\nThe message to answer:\n{asked}"
        texts = {
            "language": language_name(question.language),
            "question": asked,
            "reference": "\n\n".join(golds) or self.no_reference,
            "reply": submission.answer or "",
        }
        return [
            _SLOT.sub(lambda slot: _CLOSING_TAG.sub("< /", texts[slot[1]]), template)
            for template in self._templates()
        ]


class AgreementJudge(JudgeGrader):
    """Compares a reply with the reference route's in both orders, since a model may favour one position."""

    def name(self, judge: Backend) -> str:
        return f"{super().name(judge)} in both orders"

    def _templates(self) -> list[str]:
        """The prompt, and the same with the two replies' paragraphs swapped, or else the replies alone."""
        if "{reference}" not in self.prompt:
            return [self.prompt]
        paragraphs = self.prompt.split("\n\n")
        one, other = (
            next(at for at, text in enumerate(paragraphs) if slot in text)
            for slot in ("{reference}", "{reply}")
        )
        if one == other:
            pieces = (piece.replace("{reference}", "{reply}") for piece in self.prompt.split("{reply}"))
            return [self.prompt, "{reference}".join(pieces)]
        paragraphs[one], paragraphs[other] = paragraphs[other], paragraphs[one]
        return [self.prompt, "\n\n".join(paragraphs)]
